// The Episodes page, which filters a run's episodes.
import type { Run } from '../../src/server/dashboard/api.js';
import { Missing } from '../lib/elements.js';
import { RunSelect, Select, Typed } from '../lib/fields.js';
import { useKept } from '../lib/place.js';
import { chosenBy, hrefOf, type PageProps, pageOf, type Route, runsIn } from '../lib/route.js';
import { useApi } from '../lib/server.js';
import { NoRuns } from '../runs/run-list.js';
import { EpisodeTable } from './episode-table.js';
import { episodeLinks } from './summary.js';

const FILTERS = ['phase', 'order', 'role', 'firstStep', 'lastStep', 'minReward', 'maxReward', 'outcome', 'text'];
const PHASES = [
  ['', 'Training'],
  ['validation', 'Validation'],
  ['test', 'Test'],
] as const;
const OUTCOMES = [
  ['', 'Any'],
  ['scored', 'Scored'],
  ['unscored', 'Unscored'],
] as const;
const ORDERS = [
  ['', 'Newest first'],
  ['oldest', 'Oldest first'],
] as const;

const trainsController = (run: Run): boolean =>
  pageOf(run) !== 'episodes' || run.record.artifacts.some(({ kind }) => kind === 'controller');

function Filters({ run, runs, route }: { run: Run; runs: Run[]; route: Route }) {
  const { data: seen = [] } = useApi<string[]>('roles', { run: run.id, phase: route.get('phase') }, run);
  const roles = [...new Set([...seen, ...route.params.getAll('role')])];
  const bound = (name: string) => ({
    value: route.get(name),
    onChange: (value: string) => route.set({ [name]: value }),
  });
  return (
    <search class="filters">
      <RunSelect runs={runs} value={run.id} onChange={(id) => route.set({ run: id, role: undefined })} />
      <Select
        label="Phase"
        value={route.get('phase')}
        choices={PHASES}
        onChange={(phase) => route.set({ phase, role: undefined })}
      />
      <Select label="Role" choices={[['', 'Any'], ...roles.map((role) => [role, role] as const)]} {...bound('role')} />
      <Typed label="From step" type="number" {...bound('firstStep')} />
      <Typed label="To step" type="number" {...bound('lastStep')} />
      <Typed label="Min reward" type="number" {...bound('minReward')} />
      <Typed label="Max reward" type="number" {...bound('maxReward')} />
      <Select label="Outcome" choices={OUTCOMES} {...bound('outcome')} />
      <Typed label="Containing" type="text" hint={'Words, or a "phrase"'} {...bound('text')} />
      <Select label="Order" choices={ORDERS} {...bound('order')} />
    </search>
  );
}

/** A live run's list holds still while it is read, and offers what has come since. */
function Listing({ run, route, query }: { run: Run; route: Route; query: Record<string, string | undefined> }) {
  const [version, setVersion] = useKept('listed version', JSON.stringify(query), run.version);
  return (
    <>
      {version !== run.version && (
        <button type="button" class="newer" onClick={() => setVersion(run.version)}>
          Now at step {run.spent.steps}: refresh
        </button>
      )}
      <EpisodeTable key={version} version={version} query={query} linkTo={episodeLinks(route, run.id)} />
    </>
  );
}

export function EpisodesPage({ overview, route }: PageProps) {
  const runs = runsIn(overview);
  const run = chosenBy(route, 'run', runs);
  if (!run && route.get('run') === undefined) return <NoRuns overview={overview} />;
  if (!run) {
    return (
      <div class="stack">
        <h1 class="unseen">Episodes</h1>
        <div class="filters">
          <RunSelect runs={runs} value={undefined} onChange={(id) => route.set({ run: id })} />
        </div>
        <Missing what="run" name={route.get('run')} />
      </div>
    );
  }
  const query = { run: run.id, ...Object.fromEntries(FILTERS.map((name) => [name, route.get(name)])) };
  return (
    <div class="stack">
      <h1 class="unseen">Episodes</h1>
      <Filters run={run} runs={runs} route={route} />
      {pageOf(run) === 'evolution' ? (
        <p class="card nothing">
          This run evolves programs, and keeps no episodes.{' '}
          <a href={hrefOf('evolution', { run: run.id })}>See its programs and replays</a>.
        </p>
      ) : trainsController(run) ? (
        <p class="card nothing">This run trains a controller, and keeps no episodes.</p>
      ) : (
        <Listing key={JSON.stringify(query)} run={run} route={route} query={query} />
      )}
    </div>
  );
}
