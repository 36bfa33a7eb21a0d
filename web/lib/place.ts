// Keeps a reader's place, so that going back to a view finds it as it was left.
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { Route } from './route.js';

/** A page that is not tall enough by then has changed. */
const RESTORING_MS = 5000;

const heights = new Map<string, number>();

function viewOf(hash: string): string {
  const [path, search] = hash.split('?');
  const params = new URLSearchParams(search);
  params.sort();
  return `${path}?${params}`;
}

history.scrollRestoration = 'manual';
addEventListener('hashchange', ({ oldURL }) => heights.set(viewOf(new URL(oldURL).hash), scrollY));

/** A page grows as its parts load, so this tries again until it is there, or the reader takes over. */
function scrollBackTo(top: number): () => void {
  const stop = new AbortController();
  const observer = new ResizeObserver(() => {
    scrollTo(0, top);
    if (Math.abs(scrollY - top) < 1) stop.abort();
  });
  stop.signal.addEventListener('abort', () => observer.disconnect());
  for (const event of ['wheel', 'pointerdown', 'keydown']) addEventListener(event, () => stop.abort(), stop);
  setTimeout(() => stop.abort(), RESTORING_MS);
  observer.observe(document.body);
  return () => stop.abort();
}

/** A new page takes the focus, as it would after a real navigation, and one that was seen before is scrolled back. */
export function useArrival({ page, params }: Route) {
  const main = useRef<HTMLElement>(null);
  const place = page === 'episode' ? String(params) : page;
  const previous = useRef(place);
  useLayoutEffect(() => {
    if (previous.current === place) return;
    previous.current = place;
    main.current?.focus({ preventScroll: true });
    return scrollBackTo(heights.get(viewOf(location.hash)) ?? 0);
  }, [place]);
  return main;
}

const kept = new Map<string, { key: string; value: unknown }>();

/** State that outlasts its page. Each `name` keeps the value of its latest `key` alone. */
export function useKept<T>(name: string, key: string, first: T) {
  const [value, setValue] = useState(() => {
    const found = kept.get(name);
    return found?.key === key ? (found.value as T) : first;
  });
  kept.set(name, { key, value });
  return [value, setValue] as const;
}
