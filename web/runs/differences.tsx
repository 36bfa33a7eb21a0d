// Each chosen run's test score less the first's, paired by task as `seasoned compare` pairs them.
import type { Score } from '../../src/core/statistics.js';
import { counted } from '../../src/core/text.js';
import type { Difference, Run, RunGroup, Unpaired } from '../../src/server/dashboard/api.js';
import { Imagined, ScoreText } from '../lib/elements.js';
import { savedVersion, useApi } from '../lib/server.js';
import type { Shown } from './curves.js';

const REASONS: Record<Unpaired, string> = {
  'other tasks': 'Its test tasks differ, so the two scores cannot be compared.',
  unfinished: 'There is no difference to show until both have finished.',
  imagined: 'One score is imagined and the other real, so they cannot be compared.',
  'other seeds': 'It has a seed that the first lacks, so they cannot be paired.',
};

/** Those whose scores the table pools. */
function scoredIn({ runs }: RunGroup): Run[] {
  const finished = runs.filter(({ record }) => record.after);
  return finished.length > 0 ? finished : runs;
}

/** Seeds are paired too, so where the first has more, the difference is not that of the table's means. */
function verdictOn({ low, high, n }: Score, own: readonly Run[], others: readonly Run[]): string {
  const verdict = low > 0 ? 'Better' : high < 0 ? 'Worse' : 'Within chance';
  const seeds = own.map(({ record }) => record.seed).join(' and ');
  return `${verdict}, on ${counted(n, 'task')}${own.length < others.length ? `, against seed ${seeds} alone` : ''}.`;
}

function Row({ group, colour, first }: Shown & { first: RunGroup }) {
  const [own, others] = [scoredIn(group), scoredIn(first)];
  const query = { run: own.map(({ id }) => id), first: others.map(({ id }) => id) };
  const version = [...own, ...others].map(savedVersion).join();
  const { data, error } = useApi<Difference>('difference', query, { version });
  return (
    <div>
      <dt>
        <span class="swatch" style={{ '--series': colour }} />
        {group.name}
      </dt>
      <dd>
        {typeof data === 'object' ? (
          <>
            <ScoreText score={data} isChange /> {data.imagined && <Imagined />}{' '}
            <span class="muted">{verdictOn(data, own, others)}</span>
          </>
        ) : (
          <span class="muted">{error ?? (data && REASONS[data])}</span>
        )}
      </dd>
    </div>
  );
}

export function Differences({ shown: [first, ...others] }: { shown: Shown[] }) {
  if (!first || others.length === 0) return null;
  return (
    <section class="card differences" aria-label="Paired differences">
      <h3>
        Against {first.group.name}
        <small>After training, paired by task. Go by this, and not by whether the intervals above overlap.</small>
      </h3>
      <dl>
        {others.map((one) => (
          <Row key={one.group.id} {...one} first={first.group} />
        ))}
      </dl>
    </section>
  );
}
