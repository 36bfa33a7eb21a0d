// Says what needs attention in a run: a failure, a wait or a warning.
import { at, groupBy } from '../../src/core/arrays.js';
import { counted } from '../../src/core/text.js';
import type { Phase, Run, RunGroup } from '../../src/server/dashboard/api.js';
import { Notice, Prose, type Tone } from '../lib/elements.js';
import { hrefOf, type Page, pageOf, type Query } from '../lib/route.js';

interface Said {
  tone: Tone;
  text: string;
  command?: string;
  link?: { page: Page; text: string; query?: Query };
}

const PHASES: Record<Phase, string> = { train: 'training', validation: 'validation', test: 'test' };
const ENDS: Partial<Record<Run['status'], string>> = {
  failed: 'failed',
  stopped: 'was stopped',
  interrupted: 'was interrupted',
};

const forShell = (path: string): string => (/^[\w./:\\=-]+$/.test(path) ? path : `'${path.replaceAll("'", "'\\''")}'`);

function waitOf({ status, record, prompts }: Run): Said | undefined {
  if (prompts > 0 || (status === 'waiting' && !record.asks)) {
    const text = `The run is waiting for ${prompts > 1 ? `${prompts} replies` : 'a reply'}.`;
    return { tone: 'warning', text, link: { page: 'inbox', text: 'Answer in the inbox' } };
  }
  if (status !== 'waiting') return undefined;
  return record.asks === 'takeovers'
    ? { tone: 'warning', text: 'The run is waiting for you.', link: { page: 'drive', text: 'Take over' } }
    : { tone: 'warning', text: 'The run is waiting for ratings.', link: { page: 'rewards', text: 'Rate its clips' } };
}

function endOf({ status, record, path, isRound }: Run): Said | undefined {
  if (!ENDS[status]) return undefined;
  const tone = status === 'failed' ? 'bad' : 'plain';
  const end = `${ENDS[status]}. ${(status === 'failed' && record.error) || ''}`;
  if (isRound) {
    const how = 'repeat the `seasoned improve` or `seasoned serve --learn` that began it';
    return { tone, text: `This round of the loop ${end} To go on, ${how}.` };
  }
  // `resume` finds only what is built in, or what a command named.
  const otherwise = record.method.source
    ? ''
    : ', call train() again with `resume: true`, or if all its parts are built in';
  return { tone, text: `The run ${end} To go on${otherwise}:`, command: `seasoned resume ${forShell(path)}` };
}

function unscoredIn(run: Run): Said[] {
  return Object.entries(PHASES).flatMap(([phase, name]): Said[] => {
    const count = run.unscored[phase as Phase];
    const text = `${counted(count, `${name} episode`)} could not be scored. Its figures leave ${count === 1 ? 'that' : 'those'} out.`;
    const query = { phase: phase === 'train' ? undefined : phase, outcome: 'unscored' };
    const link = pageOf(run) === 'episodes' ? ({ page: 'episodes', text: 'See why', query } as const) : undefined;
    return count > 0 ? [{ tone: 'warning', text, link }] : [];
  });
}

function noticesOf(run: Run): Said[] {
  const { warnings, record, damagedLine } = run;
  const { simulated, checkpoint } = record;
  const earlier = `The result is step ${checkpoint?.step}, which did better in validation than the last, step ${checkpoint?.lastStep}.`;
  const damage = `Line ${damagedLine} of metrics.jsonl is damaged. The curves leave out what cannot be read.`;
  return [
    ...[endOf(run), waitOf(run)].filter((said) => said !== undefined),
    ...(damagedLine === undefined ? [] : [{ tone: 'bad', text: damage } as const]),
    ...(checkpoint?.lead ? [{ tone: 'plain', text: earlier } as const] : []),
    ...(simulated ? [{ tone: 'plain', text: `The ${simulated} is simulated.` } as const] : []),
    ...unscoredIn(run),
    ...warnings.map(({ kind, message }) => ({ tone: kind === 'solved' ? 'plain' : 'warning', text: message }) as const),
  ];
}

/** What several seeds have in common is said once. A notice that leads to the page that it is `on` is left out. */
export function RunNotices({ group: { name, runs }, on }: { group: Pick<RunGroup, 'name' | 'runs'>; on?: Page }) {
  const all = runs.flatMap((run) => noticesOf(run).map((said) => ({ ...said, run })));
  const shown = all.filter(({ link }) => !link || link.page !== on);
  const groups = groupBy(shown, ({ text, command, link, run }) => (command || link ? `${run.id} ${text}` : text));
  return (
    <>
      {[...groups].map(([key, alike]) => {
        const { tone, text, command, link, run } = at(alike, 0);
        return (
          <Notice key={key} tone={tone}>
            <strong>
              {name}
              {alike.length < runs.length && `, seed ${alike.map((one) => one.run.record.seed).join(' and ')}`}
            </strong>{' '}
            <Prose text={text} /> {command && <code>{command}</code>}
            {link && <a href={hrefOf(link.page, { run: run.id, ...link.query })}>{link.text}</a>}
          </Notice>
        );
      })}
    </>
  );
}
