// The app's frame: its tabs, and the page that the address names.
import type { ComponentChildren } from 'preact';
import { useErrorBoundary, useRef } from 'preact/hooks';
import { messageOf } from '../src/core/errors.js';
import type { Overview } from '../src/server/dashboard/api.js';
import { DrivePage } from './control/drive-page.js';
import { InboxPage } from './control/inbox-page.js';
import { RewardsPage, RulesPage } from './control/population-pages.js';
import { EpisodePage } from './episodes/episode-page.js';
import { EpisodesPage } from './episodes/episodes-page.js';
import { EvolutionPage } from './evolution/evolution-page.js';
import { Notice, Pending } from './lib/elements.js';
import { useArrival } from './lib/place.js';
import { hrefOf, PAGES, type Page, runsOn, useRoute } from './lib/route.js';
import { POLL_MS, useApi } from './lib/server.js';
import { capitalised } from './lib/words.js';
import { LivePage } from './live/live-page.js';
import { MemoryPage } from './memory/memory-page.js';
import { RunsPage } from './runs/runs-page.js';

const COMPONENTS = {
  runs: RunsPage,
  episodes: EpisodesPage,
  episode: EpisodePage,
  evolution: EvolutionPage,
  rewards: RewardsPage,
  rules: RulesPage,
  drive: DrivePage,
  inbox: InboxPage,
  live: LivePage,
  memory: MemoryPage,
};

function Contained({ children }: { children: ComponentChildren }) {
  const [error] = useErrorBoundary();
  return error ? <Notice tone="bad">This page cannot be shown: {messageOf(error)}</Notice> : children;
}

function isOffered(page: Page, overview: Overview | undefined): boolean {
  if (['runs', 'episodes', 'memory'].includes(page)) return true;
  if (!overview || page === 'episode') return false;
  return page === 'live' ? overview.memories.some(({ run }) => !run) : runsOn(overview, page).length > 0;
}

export function App() {
  const route = useRoute();
  const { data: overview, error } = useApi<Overview>('overview', {}, { everyMs: POLL_MS });
  const main = useArrival(route);
  const Shown = COMPONENTS[route.page];
  const current = route.page === 'episode' ? 'episodes' : route.page;
  const tabs = PAGES.filter((page) => isOffered(page, overview));
  // A tab leads back to the view that was left there.
  const views = useRef(new Map<Page, URLSearchParams>()).current.set(route.page, route.params);
  return (
    <>
      <header class="masthead">
        <a class="brand" href={hrefOf('runs')}>
          <img src="icon.svg" alt="" width="22" height="22" />
          <span>Seasoned</span>
        </a>
        <nav aria-label="Pages">
          {tabs.map((page) => (
            <a
              key={page}
              href={hrefOf(page, {}, page === route.page ? undefined : views.get(page))}
              aria-current={page === current ? 'page' : undefined}
            >
              {capitalised(page)}
            </a>
          ))}
        </nav>
      </header>
      <main ref={main} tabIndex={-1}>
        {(error || !overview) && <Pending error={error} />}
        {overview && (
          <Contained key={route.page}>
            <Shown overview={overview} route={route} />
          </Contained>
        )}
      </main>
    </>
  );
}
