// The Memory page, for one memory at a time.
import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import { counted } from '../../src/core/text.js';
import type { MemorySource, MemorySummary } from '../../src/server/dashboard/api.js';
import { Empty, Notice } from '../lib/elements.js';
import { Select, Typed } from '../lib/fields.js';
import type { PageProps, Route } from '../lib/route.js';
import { POLL_MS, useApi } from '../lib/server.js';
import { EntryBrowser } from './entry-browser.js';
import { Arms, Lift, Tiles } from './lift.js';
import { MemoryChoice } from './memory-choice.js';

const ORDERS = [
  ['', 'Most useful'],
  ['least-useful', 'Least useful'],
  ['newest', 'Newest'],
  ['oldest', 'Oldest'],
] as const;

function OpenMemory({ source, route, children }: { source: MemorySource; route: Route; children: ComponentChildren }) {
  const [changes, setChanges] = useState(0);
  // A run's memory changes only with its checkpoint.
  const refreshing = { version: `${changes} ${source.run?.step}`, everyMs: source.run ? undefined : POLL_MS };
  const { data: summary } = useApi<MemorySummary>(
    'memory/summary',
    { memory: source.id, scope: route.get('scope') },
    refreshing,
  );
  const scopes = (summary?.scopes ?? []).map(({ scope, entries }) => [scope, `${scope} (${entries})`] as const);
  const bound = (name: string) => ({
    value: route.get(name),
    onChange: (value: string) => route.set({ [name]: value, page: undefined, entry: undefined, of: undefined }),
  });
  return (
    <>
      <search class="filters">
        {children}
        <Select label="Scope" choices={[['', 'Every scope'], ...scopes]} {...bound('scope')} />
        <Typed label="Search" type="text" hint={'Words, or a "phrase"'} {...bound('search')} />
        <Select label="Order" choices={ORDERS} {...bound('order')} />
      </search>
      {summary && !source.run && (
        <Tiles>
          <Lift report={summary.report} />
          <Arms report={summary.report} />
        </Tiles>
      )}
      {summary && source.run && (
        <Notice>
          {counted(summary.report.entries, 'entry', 'entries')}, as the run saved them at step {source.run.step}. They
          cannot be changed here. A run has no control group, so no lift is shown.
        </Notice>
      )}
      <EntryBrowser
        source={source}
        route={route}
        refreshing={refreshing}
        onChanged={() => setChanges((count) => count + 1)}
      />
    </>
  );
}

export function MemoryPage({ overview, route }: PageProps) {
  const empty = (
    <Empty title="No memory to show" command="seasoned ui --memory agent.db">
      Name your agent's store to search, measure and edit it. The lessons that runs of memrl, erl and evolving-rl keep
      appear here by themselves.
    </Empty>
  );
  return (
    <MemoryChoice title="Memory" sources={overview.memories} route={route} empty={empty}>
      {(source, choice) => (
        <OpenMemory source={source} route={route}>
          {choice}
        </OpenMemory>
      )}
    </MemoryChoice>
  );
}
