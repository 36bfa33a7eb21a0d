// The Runs page, which sets the chosen runs side by side.
import type { RunGroup } from '../../src/server/dashboard/api.js';
import { colourAt } from '../charts/series.js';
import { Empty, Missing } from '../lib/elements.js';
import type { PageProps } from '../lib/route.js';
import { Differences } from './differences.js';
import { RunCharts } from './run-charts.js';
import { RunDetails } from './run-details.js';
import { NoRuns, RunList } from './run-list.js';
import { RunNotices } from './run-notices.js';
import { ScoreTable } from './score-table.js';

const FIRST_SHOWN = 4;

/** The newest runs on the newest run's environment, since rewards of different environments do not compare. */
function firstChoice(groups: readonly RunGroup[]): string[] {
  const environmentOf = (group: RunGroup | undefined) => group?.runs[0]?.record.environment.name;
  const alike = groups.filter((group) => environmentOf(group) === environmentOf(groups[0]));
  return alike.slice(0, FIRST_SHOWN).map(({ id }) => id);
}

/** A run that is hidden leaves a gap for the next one, so the others keep their colours. */
function toggled(slots: readonly string[], id: string): string[] {
  if (slots.includes(id)) return slots.with(slots.indexOf(id), '');
  return slots.includes('') ? slots.with(slots.indexOf(''), id) : [...slots, id];
}

export function RunsPage({ overview, route }: PageProps) {
  const { groups, unreadable } = overview;
  // A run's group changes as seeds are added or resumed, so any member stands for it.
  const groupIdOf = (id: string): string => groups.find(({ runs }) => runs.some((run) => run.id === id))?.id ?? id;
  const asked = route.params.has('show') ? route.params.getAll('show').map(groupIdOf) : firstChoice(groups);
  const slots = asked.map((id, slot) => (asked.indexOf(id) === slot ? id : ''));
  const missing = slots.filter((id) => id !== '' && ![...groups, ...unreadable].some((found) => found.id === id));
  if (groups.length + unreadable.length + missing.length === 0) return <NoRuns overview={overview} />;
  const shown = slots.flatMap((id, slot) =>
    groups.filter((group) => group.id === id).map((group) => ({ group, colour: colourAt(slot) })),
  );
  return (
    <div class="with-sidebar">
      <RunList overview={overview} shown={shown} onToggle={(id) => route.set({ show: toggled(slots, id) })} />
      <div class="stack">
        {missing.map((id) => (
          <Missing key={id} what="run" name={id} />
        ))}
        {groups.length === 0 && <NoRuns overview={overview} />}
        {groups.length > 0 && shown.length === 0 && (
          <Empty title="No run is chosen">Tick one to see its curves, or several to compare them.</Empty>
        )}
        {shown.length > 0 && (
          <>
            <h1 class="unseen">Runs</h1>
            <ScoreTable shown={shown} />
            <Differences shown={shown} />
            {shown.map(({ group }) => (
              <RunNotices key={group.id} group={group} />
            ))}
            <RunCharts shown={shown} route={route} />
            {shown.map((one) => (
              <RunDetails key={one.group.id} {...one} />
            ))}
          </>
        )}
      </div>
    </div>
  );
}
