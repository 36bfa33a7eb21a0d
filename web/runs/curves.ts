// Turns runs' metrics into charts.
import { at, groupBy, mean } from '../../src/core/arrays.js';
import type { Metrics } from '../../src/runs/folder/format.js';
import type { Curves, Phase, RunGroup } from '../../src/server/dashboard/api.js';
import { acrossSeeds, type ChartData, type Point, type Series, smoothed, spreadOf } from '../charts/series.js';
import { capitalised, inWords, isImagined } from '../lib/words.js';

export const AXES = {
  steps: { label: 'Step', of: ({ step }: Metrics) => step },
  tokens: { label: 'Tokens', of: ({ tokens }: Metrics) => tokens },
  time: { label: 'Minutes', of: ({ seconds }: Metrics) => seconds / 60 },
};

export interface Shown {
  group: RunGroup;
  colour: string;
}

export interface Drawing {
  groups: (Shown & { curves: Curves[] })[];
  axis: (typeof AXES)[keyof typeof AXES];
  smooth: boolean;
}

interface Measure {
  name: string;
  isHeldOut?: boolean;
  title: string;
  note?: string;
  covers?: number[];
}

/** Smoothing reaches this share of a curve each way. */
const REACH = 1 / 25;
const USUAL: Measure[] = [
  { name: 'reward', title: 'Training reward', note: 'Mean reward of first attempts' },
  { name: 'reward', isHeldOut: true, title: 'Held-out reward', note: 'Diamonds are the test; any line is validation' },
  { name: 'entropy', title: 'Entropy', note: 'Near 0, the model has stopped exploring' },
  { name: 'kl', title: 'KL', note: 'How far the model has moved from its start' },
  {
    name: 'groupsWithoutSignal',
    title: 'Groups without signal',
    note: 'Share of tasks that taught nothing',
    covers: [0, 1],
  },
];

export const keyOf = ({ name, isHeldOut }: Measure): string => `${isHeldOut ? 'held-out' : 'train'}:${name}`;

function namesIn({ groups }: Drawing, phases: Phase[]): string[] {
  const lines = groups.flatMap(({ curves }) => curves.flatMap((run) => phases.flatMap((phase) => run[phase])));
  return [...new Set(lines.flatMap(({ values }) => Object.keys(values)))].sort();
}

/** What the runs measured: those that are always drawn, and those that can be asked for. */
export function measuresOf(drawing: Drawing): { usual: Measure[]; others: Measure[] } {
  const heldOut = namesIn(drawing, ['validation', 'test']).filter((name) => !['low', 'high', 'n'].includes(name));
  const all: Measure[] = [
    ...namesIn(drawing, ['train']).map((name) => ({ name, title: capitalised(inWords(name)) })),
    ...heldOut.map((name) => ({ name, isHeldOut: true, title: `Held-out ${inWords(name)}` })),
  ];
  const measured = new Set(all.map(keyOf));
  // Other roles show a method's progress early, and a run that imitates has only its loss to show.
  const telling = all.filter(({ name, isHeldOut }) => {
    return !isHeldOut && (name.startsWith('reward.') || (name === 'loss' && !measured.has('train:reward')));
  });
  const named = drawing.groups.flatMap(({ group }) => group.runs.flatMap(({ record }) => record.curves ?? []));
  const own = [...new Map([...telling, ...named].map((measure) => [measure.name, measure])).values()];
  const usual = USUAL.toSpliced(2, 0, ...own.filter(({ name }) => !USUAL.some((other) => other.name === name))).filter(
    (measure) => measured.has(keyOf(measure)),
  );
  return { usual, others: all.filter((measure) => !usual.map(keyOf).includes(keyOf(measure))) };
}

function pointsOf(lines: readonly Metrics[], name: string, { axis }: Drawing): Point[] {
  return lines.flatMap((line) => {
    const { [name]: y, low, high } = line.values;
    return y === undefined ? [] : { x: axis.of(line), y, ...(name === 'reward' && { low, high }) };
  });
}

/** Seeds' tests are pooled only where they came at the same step. */
function pooledTests(lines: readonly Metrics[], name: string, drawing: Drawing): Point[] {
  return [...groupBy(lines, ({ step }) => step).values()].flatMap((alike) => {
    const points = pointsOf(alike, name, drawing);
    return points.length < 2 ? points : { x: mean(points.map(({ x }) => x)), ...spreadOf(points.map(({ y }) => y)) };
  });
}

function seriesOf({ group, colour, curves }: Drawing['groups'][number], measure: Measure, drawing: Drawing): Series[] {
  const { name, isHeldOut } = measure;
  const seeds = (phase: Phase): Point[][] => curves.map((run) => pointsOf(run[phase], name, drawing));
  const finished = group.runs.map(({ status }) => status === 'finished');
  const marks = at(group.runs, 0).imagined;
  if (isHeldOut) {
    const imagined = isImagined(name) || (marks.heldOut && /^(reward$|environment\b)/.test(name));
    return [
      {
        name: `${group.name}: validation`,
        colour,
        imagined,
        shape: 'line',
        points: acrossSeeds(seeds('validation'), finished),
      },
      {
        name: `${group.name}: test`,
        colour,
        imagined,
        shape: 'marks',
        points: pooledTests(
          curves.flatMap(({ test }) => test),
          name,
          drawing,
        ),
      },
    ];
  }
  const imagined = marks.training && /^(reward|success|environment)\b/.test(name);
  const reach = drawing.smooth ? Math.round(Math.max(...curves.map(({ train }) => train.length)) * REACH) : 0;
  const points = acrossSeeds(
    seeds('train').map((seed) => (reach > 0 ? smoothed(seed, reach) : seed)),
    finished,
  );
  return [{ name: group.name, colour, imagined, shape: 'line', points }];
}

export function chartOf(measure: Measure, drawing: Drawing): ChartData {
  const series = drawing.groups.flatMap((group) => seriesOf(group, measure, drawing));
  const { title, covers } = measure;
  const ends = drawing.groups.flatMap(({ curves }) => curves.flatMap(({ train }) => train.slice(-1)));
  const xEnd = Math.max(0, ...ends.map(drawing.axis.of));
  return { title, covers, xEnd, xLabel: drawing.axis.label, series: series.filter(({ points }) => points.length > 0) };
}
