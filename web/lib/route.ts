// All that is being looked at is in the address, so that any view can be reloaded, shared or gone back to.
import { useEffect, useState } from 'preact/hooks';
import type { Overview, Run } from '../../src/server/dashboard/api.js';

/** In the order of their tabs. `episode` has none. */
export const PAGES = [
  'runs',
  'episodes',
  'episode',
  'evolution',
  'rewards',
  'rules',
  'drive',
  'inbox',
  'live',
  'memory',
] as const;
export type Page = (typeof PAGES)[number];
export type Query = Record<string, string | number | readonly string[] | undefined>;

export interface Route {
  page: Page;
  params: URLSearchParams;
  get(name: string): string | undefined;
  /** Changes parameters without adding to the browser's history. */
  set(changes: Query): void;
  /** The same, but the other parameters go. */
  reset(query: Query): void;
}

export interface PageProps {
  overview: Overview;
  route: Route;
}

const POPULATION_PAGES = { policies: 'evolution', rewards: 'rewards', rules: 'rules' } as const;

/** Where a run's own work is shown, going by what it says that it learns and asks for. */
export function pageOf({ record }: Run): Page {
  const population = record.artifacts.find((artifact) => artifact.kind === 'population');
  if (population) return POPULATION_PAGES[population.of];
  return record.asks === 'takeovers' ? 'drive' : 'episodes';
}

export const runsIn = ({ groups }: Overview): Run[] => groups.flatMap(({ runs }) => runs);

/** Whether a person writes its model's replies. */
const isManual = ({ record, prompts }: Run): boolean =>
  prompts > 0 || [record.model.name, record.proposer?.name].includes('manual');

/** The runs whose work is shown on a page. */
export const runsOn = (overview: Overview, page: Page): Run[] =>
  runsIn(overview).filter((run) => (page === 'inbox' ? isManual(run) : pageOf(run) === page));

/**
 * What a parameter names, and never another in its place. Where the address has none, `first` is written into it, so
 * that the view holds still and a bookmark opens the same one.
 */
export function chosenBy<Item extends { id: string }>(
  route: Route,
  name: string,
  items: readonly Item[],
  first = items[0],
): Item | undefined {
  const id = route.get(name);
  if (id === undefined && first) route.set({ [name]: first.id });
  return id === undefined ? first : items.find((item) => item.id === id);
}

export function paramsOf(query: Query, base?: URLSearchParams): URLSearchParams {
  const params = new URLSearchParams(base);
  for (const [name, value] of Object.entries(query)) {
    params.delete(name);
    if (value !== '') for (const item of [value ?? []].flat()) params.append(name, String(item));
  }
  return params;
}

export function hrefOf(page: Page, query: Query = {}, base?: URLSearchParams): string {
  return `#/${page}?${paramsOf(query, base)}`.replace(/\?$/, '');
}

export function useRoute(): Route {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const follow = (): void => setHash(location.hash);
    addEventListener('hashchange', follow);
    follow();
    return () => removeEventListener('hashchange', follow);
  }, []);
  const [path, search] = hash.split('?');
  const page = PAGES.find((name) => path === `#/${name}`) ?? 'runs';
  const params = new URLSearchParams(search);
  function show(query: Query, keepsRest: boolean): void {
    const [now, rest] = location.hash.split('?');
    // The page may have been left already, as by a search that was still being typed.
    if (now !== path) return;
    history.replaceState(null, '', hrefOf(page, query, new URLSearchParams(keepsRest ? rest : '')));
    setHash(location.hash);
  }
  return {
    page,
    params,
    get: (name) => params.get(name) ?? undefined,
    set: (changes) => show(changes, true),
    reset: (query) => show(query, false),
  };
}
