// The table of the chosen runs' test scores, before and after.
import { at, mean } from '../../src/core/arrays.js';
import { counted } from '../../src/core/text.js';
import type { Spent } from '../../src/runs/folder/format.js';
import type { Run, RunGroup } from '../../src/server/dashboard/api.js';
import { Imagined, ScoreText, Scroller } from '../lib/elements.js';
import { hrefOf, pageOf } from '../lib/route.js';
import { capitalised, compact, duration } from '../lib/words.js';
import type { Shown } from './curves.js';

/** A row's figures, which for several runs are their means. With one run, it links to that run's own work. */
function Figures({ runs, scores }: { runs: Run[]; scores: Pick<RunGroup, 'before' | 'after' | 'gain'> }) {
  const { id } = at(runs, 0);
  const page = pageOf(at(runs, 0));
  const spent = (name: keyof Spent): number => mean(runs.map((run) => run.spent[name]));
  return (
    <>
      {(['before', 'after', 'gain'] as const).map((when) => (
        <td key={when}>
          <ScoreText score={scores[when]} isChange={when === 'gain'} />
        </td>
      ))}
      <td class="number">{scores.before?.n ?? '–'}</td>
      <td class="muted spent">
        <span>{counted(Math.round(spent('steps')), 'step')} ·</span>{' '}
        {spent('tokens') > 0 && <span>{compact(spent('tokens'))} tokens ·</span>}{' '}
        <span>{duration(spent('seconds'))}</span>
      </td>
      <td>
        {runs.length === 1 && (
          <a href={hrefOf(page, { run: id })} aria-label={`${capitalised(page)} of ${id}`}>
            {capitalised(page)}
          </a>
        )}
      </td>
    </>
  );
}

function Rows({ group, colour }: Shown) {
  const { runs, name } = group;
  const { imagined } = at(runs, 0);
  const finished = runs.filter(({ record }) => record.after).length;
  const pooled = finished > 0 && finished < runs.length ? `${finished} of ${runs.length}` : `mean of ${runs.length}`;
  return (
    <>
      <tr class={imagined.heldOut ? 'imagined' : undefined}>
        <th scope="row">
          <span class="swatch" style={{ '--series': colour }} />
          {name} {imagined.heldOut && <Imagined />}
          {runs.length > 1 && <small>{pooled} seeds</small>}
        </th>
        <Figures runs={runs} scores={group} />
      </tr>
      {runs.length > 1 &&
        runs.map((run) => (
          <tr key={run.id} class={imagined.heldOut ? 'member imagined' : 'member'}>
            <th scope="row">{run.id.split('/').at(-1)}</th>
            <Figures runs={[run]} scores={run.record} />
          </tr>
        ))}
    </>
  );
}

export function ScoreTable({ shown }: { shown: Shown[] }) {
  return (
    <Scroller label="Test scores" class="card">
      <table class="scores">
        <thead>
          <tr>
            <th>Test reward, with its 95% interval</th>
            <th>Before</th>
            <th>After</th>
            <th>Gain</th>
            <th class="number">Tasks</th>
            <th colSpan={2}>Spent</th>
          </tr>
        </thead>
        <tbody>
          {shown.map((one) => (
            <Rows key={one.group.id} {...one} />
          ))}
        </tbody>
      </table>
    </Scroller>
  );
}
