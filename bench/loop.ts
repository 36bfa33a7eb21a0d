/**
 * The loop on real requests with simulated ratings, and its gate in simulation. docs/results/loop.md has the method.
 * Each finished run is kept in --out, and is not made again. With --tuning, other requests stand in for the test's.
 * npm run bench -- loop --data DIR [--table snips|banking|student|gate|soak] [--only PATTERN] [--seeds 3] [--jobs N]
 */
import { join } from 'node:path';
import { at, mean, range } from '../src/core/arrays.js';
import { InputError } from '../src/core/errors.js';
import { overSeeds, scoreOf } from '../src/core/statistics.js';
import { examplesOf } from '../src/loop/describe.js';
import { loopSettings } from '../src/loop/settings.js';
import { makeFolder } from '../src/platform/files.js';
import { pairedGain, type TaskScore } from '../src/runs/folder/scores.js';
import { stored } from './lib/cells.js';
import { MACHINE } from './lib/figures.js';
import { flag, readFlags } from './lib/flags.js';
import { runBenchmark, shareOut } from './lib/running.js';
import { SCENARIOS, simulateMany } from './loop/simulation.js';
import { type Job, type Outcome, served, supervised } from './loop/traffic.js';
import { cachedEmbedder, readCorpus } from './stream/traffic.js';

const TABLES = ['snips', 'banking', 'student', 'gate', 'soak'] as const;
const flags = readFlags({
  data: flag.text,
  table: flag.oneOf(TABLES),
  only: flag.text,
  seeds: flag.count.default(3),
  jobs: flag.count.optional(),
  out: flag.text,
  tuning: flag.switch,
});
const out = flags.out ?? join('runs', flags.tuning ? 'loop-tuning' : 'loop');
await makeFolder(out);
const embedder = await cachedEmbedder(out);
const inTurn = shareOut(flags.jobs);

type Source = Pick<Job, 'data' | 'settings' | 'requests'>;

function folderOf(name: string): string {
  if (!flags.data) throw new InputError('Give --data, a folder that holds snips/ and banking77/.');
  return join(flags.data, name);
}

const snips = (): Source => ({ data: folderOf('snips'), settings: { corrections: true }, requests: 2000 });

async function banking(requests: number): Promise<Source> {
  const [data, first] = [folderOf('banking77'), flags.tuning ? 10 : 0];
  const { labels } = await readCorpus(data, 'text', 'category');
  return { data, settings: { labels: labels.slice(first, first + 10) }, requests };
}

/** The outcomes of an arm's seeds. With --only, one that does not match and has not been run is left out. */
async function arm(
  name: string,
  source: Source,
  seeds: number,
  run: (job: Job) => Promise<Outcome>,
): Promise<Outcome[]> {
  const outcomes = range(seeds).map(async (seed): Promise<Outcome[]> => {
    const [label, scoredOn] = [`${name}-${seed}`, flags.tuning ? ('validation' as const) : ('test' as const)];
    const job = { ...source, seed, folder: join(out, label), scoredOn, embedder };
    const measure = async () => (new RegExp(flags.only ?? '').test(label) ? inTurn(label, () => run(job)) : undefined);
    const outcome = await stored(`${job.folder}.json`, measure);
    return outcome ? [outcome] : [];
  });
  return (await Promise.all(outcomes)).flat();
}

type Part = 'test' | 'traffic' | 'weights' | 'teacher';
const partOf = (outcomes: readonly Outcome[], part: Part): TaskScore[][] =>
  outcomes.flatMap((one) => (one[part] ? [one[part]] : []));

function scoresOf(outcomes: readonly Outcome[], part: Part = 'test') {
  const seeds = partOf(outcomes, part).map(scoreOf);
  return seeds.length > 0 ? { ...overSeeds(seeds, 'after'), seeds: seeds.map((score) => score.mean) } : undefined;
}

/** Paired by task, and by seed unless the rival has only one. */
function leadOf(ahead: readonly TaskScore[][], behind: readonly TaskScore[][]) {
  if (ahead.length === 0 || (behind.length !== 1 && behind.length < ahead.length)) return undefined;
  const seeds = ahead.map((tasks, seed) => pairedGain(behind[seed] ?? at(behind, 0), tasks));
  return { ...overSeeds(seeds, 'gain'), seeds };
}

const fatesOf = (outcomes: readonly Outcome[]): string[][] =>
  outcomes.map(({ versions = [] }) =>
    versions
      .slice(1)
      .map((version) => `${version.id}, ${examplesOf(version)} examples: ${version.status}, ${version.fate}`),
  );

const tables = {
  async snips() {
    const [both, bothOnce, weights, memory, labels] = await Promise.all([
      arm('snips-both', snips(), flags.seeds, (job) => served(job, { passes: loopSettings.parse({}).passes })),
      arm('snips-once', snips(), 1, (job) => served(job, { passes: 1 })),
      arm('snips-weights', snips(), 1, (job) => served(job, { passes: 1, isMute: true })),
      arm('snips-memory', snips(), 1, (job) => served(job, { hasStandIn: true })),
      arm('snips-sft', snips(), 1, supervised),
    ]);
    const none = labels.map(({ untrained = [] }) => ({ test: untrained }));
    const rows = Object.entries({ none, memory, weights, bothOnce, both, sft: labels }).map(([name, outcomes]) => {
      const lead = name === 'both' ? undefined : leadOf(partOf(both, 'test'), partOf(outcomes, 'test'));
      return [
        name,
        {
          test: scoresOf(outcomes),
          traffic: scoresOf(outcomes, 'traffic'),
          leadOfBoth: lead,
          versions: fatesOf(outcomes),
        },
      ];
    });
    return Object.fromEntries(rows);
  },

  async banking() {
    const source = await banking(1000);
    const [loop, memory] = await Promise.all([
      arm('banking-loop', source, flags.seeds, (job) => served(job, { passes: 1, scoresWeights: true })),
      arm('banking-memory', source, flags.seeds, (job) => served(job, {})),
    ]);
    const compared = (part: Part) => ({
      ...{ loop: scoresOf(loop, part), memory: scoresOf(memory, part) },
      lead: leadOf(partOf(loop, part), partOf(memory, part)),
    });
    return {
      test: compared('test'),
      traffic: compared('traffic'),
      weights: scoresOf(loop, 'weights'),
      versions: fatesOf(loop),
    };
  },

  async student() {
    const run = (job: Job): Promise<Outcome> => served(job, { passes: 1, hasTeacher: true });
    const summary = (outcomes: readonly Outcome[]) => ({
      taken: { mean: mean(outcomes.map(({ taken = 0 }) => taken)), seeds: outcomes.map(({ taken }) => taken) },
      ...{ test: scoresOf(outcomes), teacher: scoresOf(outcomes, 'teacher') },
      lead: leadOf(partOf(outcomes, 'test'), partOf(outcomes, 'teacher')),
      ...{ tokensSaved: outcomes.map(({ tokensSaved }) => tokensSaved), versions: fatesOf(outcomes) },
    });
    const arms = await Promise.all([
      arm('student-banking', await banking(Infinity), 1, run),
      arm('student-snips', { ...snips(), settings: {} }, 1, run),
    ]);
    return { banking: summary(arms[0]), snips: summary(arms[1]) };
  },

  gate: async () => Object.fromEntries(Object.entries(SCENARIOS).map(([name, one]) => [name, simulateMany(one, 1000)])),
  soak: async () => (await import('./loop/soak.js')).soak(join(out, 'soak')),
};

await runBenchmark(async () => {
  const figures: Record<string, unknown> = { benchmark: 'loop', machine: MACHINE };
  for (const name of flags.table ? [flags.table] : TABLES) figures[name] = await tables[name]();
  return figures;
});
