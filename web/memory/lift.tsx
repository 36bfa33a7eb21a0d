// Shows a memory's lift over its control group.
import type { ComponentChildren } from 'preact';
import { counted } from '../../src/core/text.js';
import type { MemoryReport, ReportGroup } from '../../src/memory/types.js';
import { ScoreText } from '../lib/elements.js';
import { fixed } from '../lib/words.js';

function verdictOn({ lift }: MemoryReport): string {
  if (lift) return lift.low > 0 ? 'Memory helps.' : lift.high < 0 ? 'Memory does harm.' : 'No effect is shown so far.';
  return 'It needs rewards for two recalls or units whose notes were withheld.';
}

export const Tiles = ({ children }: { children: ComponentChildren }) => <dl class="tiles">{children}</dl>;

export function Tile({
  title,
  figure,
  children,
}: {
  title: string;
  figure: ComponentChildren;
  children: ComponentChildren;
}) {
  return (
    <div class="card">
      <dt>{title}</dt>
      <dd>
        {typeof figure === 'string' ? <strong>{figure}</strong> : figure}
        <p>{children}</p>
      </dd>
    </div>
  );
}

function Group({ title, group: { mean, n, units } }: { title: string; group: ReportGroup }) {
  return (
    <Tile title={title} figure={mean === null ? '–' : fixed(mean)}>
      {counted(n, 'recall')} from {counted(units, 'unit')}
    </Tile>
  );
}

export function Lift({ report }: { report: MemoryReport }) {
  return (
    <Tile
      title="The memory's lift over control"
      figure={report.lift ? <ScoreText score={report.lift} isChange /> : '–'}
    >
      {verdictOn(report)}
    </Tile>
  );
}

export function Arms({ report }: { report: MemoryReport }) {
  return (
    <>
      {report.memory.n > 0 && <Group title="Reward with memory" group={report.memory} />}
      {report.control.n > 0 && <Group title="Reward without it" group={report.control} />}
      <Tile title="Entries" figure={report.entries.toLocaleString('en-US')}>
        {counted(report.rewarded, 'recall')} rewarded, {report.waiting} waiting
      </Tile>
    </>
  );
}
