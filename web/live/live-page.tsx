// The Live page, which follows one scope of a store while its agent is at work.
import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import { sum } from '../../src/core/arrays.js';
import { counted, percent } from '../../src/core/text.js';
import type { Live, Timeline } from '../../src/server/dashboard/api.js';
import { Chart } from '../charts/chart.js';
import { type ChartData, colourAt } from '../charts/series.js';
import { Empty, Missing, Notice, Pending } from '../lib/elements.js';
import { Select } from '../lib/fields.js';
import { chosenBy, type PageProps, type Route } from '../lib/route.js';
import { POLL_MS, useApi } from '../lib/server.js';
import { compact, fixed } from '../lib/words.js';
import { Lift, Tile, Tiles } from '../memory/lift.js';
import { MemoryChoice } from '../memory/memory-choice.js';
import { Failures } from './failures.js';
import type { Place } from './version-actions.js';
import { Versions } from './versions.js';

function chartOf({ rewards, releases }: Timeline): ChartData {
  const points = rewards.map(({ at, mean }) => ({ x: at, y: mean }));
  return {
    title: 'Reward over time',
    xLabel: 'Time',
    xIsDate: true,
    covers: [0, 1],
    series: [{ name: 'reward', colour: colourAt(0), shape: 'line', points }],
    events: releases.map(({ at, id, isRollBack }) => ({ x: at, label: isRollBack ? `back to ${id}` : `${id} live` })),
  };
}

function Figures({ live: { rewards, report } }: { live: Live }) {
  const [latest, { student }] = [rewards.at(-1), report];
  return (
    <Tiles>
      <Tile title="Latest reward" figure={latest ? fixed(latest.mean) : '–'}>
        {latest && `Over the last ${counted(latest.count, 'rated reply', 'rated replies')}. `}
        {report.waiting.toLocaleString('en-US')} not yet rated.
      </Tile>
      <Lift report={report} />
      <Tile title="Traffic saved" figure={percent(student?.share ?? 0)}>
        {student
          ? `A student answered ${counted(student.requests, 'request')} for its teacher.`
          : 'No student has answered.'}
      </Tile>
      <Tile title="Tokens saved" figure={compact(student?.tokensSaved ?? 0)}>
        {student && "By the student's count. "}Notes added about {compact(report.tokens)}.
      </Tile>
    </Tiles>
  );
}

function Scope({ memory, scope, route }: { memory: string; scope: string; route: Route }) {
  const [changes, setChanges] = useState(0);
  const { data: live, error } = useApi<Live>('live/scope', { memory, scope }, { everyMs: POLL_MS, version: changes });
  if (!live) return <Pending error={error} />;
  const place: Place = { memory, scope, onChanged: () => setChanges((count) => count + 1) };
  const each = Math.round(sum(live.rewards.map(({ count }) => count)) / live.rewards.length);
  return (
    <>
      {error && <Notice tone="bad">{error}</Notice>}
      <Figures live={live} />
      {live.rewards.length > 0 ? (
        <Chart
          chart={chartOf(live)}
          note={`Each point is the mean of about ${counted(each, 'rated reply', 'rated replies')}, of any version. Traffic changes too, so judge a version by its canary`}
        />
      ) : (
        <p class="card nothing">
          {live.report.rewarded > 0
            ? 'The rewards so far were stored without their times, and cannot be drawn.'
            : 'No reply has been rated yet.'}
        </p>
      )}
      <Versions versions={live.versions} place={place} route={route} />
      <Failures failures={live.failures} place={place} />
    </>
  );
}

function Store({ memory, route, children }: { memory: string; route: Route; children: ComponentChildren }) {
  const { data, error } = useApi<string[]>('live/scopes', { memory }, { everyMs: POLL_MS });
  const scopes = (data ?? []).map((id) => ({ id }));
  const scope = chosenBy(
    route,
    'scope',
    scopes,
    scopes.find(({ id }) => id === 'default'),
  )?.id;
  const named = route.get('scope');
  return (
    <>
      <div class="filters">
        {children}
        <Select
          label="Scope"
          value={scope}
          choices={scopes.map(({ id }) => [id, id])}
          onChange={(id) => route.set({ scope: id, version: undefined })}
        />
      </div>
      {!data && <Pending error={error} />}
      {scope !== undefined && <Scope key={scope} memory={memory} scope={scope} route={route} />}
      {data && scope === undefined && named !== undefined && <Missing what="scope" name={named} />}
      {data?.length === 0 && named === undefined && (
        <p class="card nothing">Nothing has been learnt or rated in this store yet.</p>
      )}
    </>
  );
}

export function LivePage({ overview, route }: PageProps) {
  const empty = (
    <Empty title="No store to follow" command="seasoned ui --memory agent.db">
      Name your agent's store to follow its rewards, versions and failures.
    </Empty>
  );
  return (
    <MemoryChoice title="Live" sources={overview.memories.filter(({ run }) => !run)} route={route} empty={empty}>
      {({ id }, choice) => (
        <Store memory={id} route={route}>
          {choice}
        </Store>
      )}
    </MemoryChoice>
  );
}
