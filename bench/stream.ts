/**
 * Accuracy for each outcome: real messages arrive as traffic, and each is answered before its verdict is known.
 * docs/results/stream.md has the method.
 * npm run bench -- stream --data PATH [--out DIR] [--only REGEX] [--seeds 5] [--tuning] [--dtype bf16] [--threads N]
 * PATH holds the folders banking77 and snips. Finished cells in --out are reused, so empty it when the code changes.
 * --only picks "scenario/arm" by name. --tuning plays intents 11 to 40 in place of the reported ones.
 */
import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { formatScore, table } from '../src/cli/terminal.js';
import { at, mean, range } from '../src/core/arrays.js';
import { InputError } from '../src/core/errors.js';
import { gainOf, overSeeds, type Score, scoreOf } from '../src/core/statistics.js';
import { DEFAULT_MODEL, findPolicy, type Policy } from '../src/runs/policy.js';
import { runSettings } from '../src/runs/settings.js';
import { stored } from './lib/cells.js';
import { flag, readFlags } from './lib/flags.js';
import { runBenchmark } from './lib/running.js';
import { type MemoryArm, namesAlone, noMemory, withMemory } from './stream/agents.js';
import { afterPolicyChange, isEverCalledHelpful, shareShown } from './stream/harm.js';
import {
  type Agent,
  type Briefing,
  cachedEmbedder,
  play,
  readCorpus,
  type Scenario,
  withLabels,
} from './stream/traffic.js';
import { type Configuration, GRID, startVowpal } from './stream/vowpal.js';

const flags = readFlags({
  data: flag.text,
  out: flag.text,
  only: flag.text,
  seeds: flag.count.default(5),
  tuning: flag.switch,
  dtype: flag.dtype,
  threads: flag.count.optional(),
});

/** In these a model reads the notes, and is given no suggestion. */
const READERS = {
  similarity: { preset: 'similarity' },
  paper: { preset: 'paper' },
  notes: { settings: { suggest: false } },
} satisfies Record<string, MemoryArm>;
type Arm = 'no-memory' | 'names' | keyof typeof READERS | 'vowpal' | 'suggestion' | 'model';

const LEARNERS: Arm[] = ['vowpal', 'suggestion', 'model'];
const SHORT = { verdicts: 256, scoredOn: 'held-out' } as const;
const LONG = { verdicts: 1000, scoredOn: 'late' } as const;
const SCENARIOS: Record<string, Scenario & { arms: Arm[] }> = {
  ten: { ...SHORT, arms: ['no-memory', 'names', 'similarity', 'paper', ...LEARNERS] },
  nameless: { ...SHORT, hidesNames: true, arms: ['names', ...LEARNERS] },
  snips: { ...SHORT, arms: ['no-memory', 'names', ...LEARNERS] },
  all: { ...SHORT, verdicts: 3000, arms: ['names', 'vowpal', 'suggestion'] },
  clean: { ...LONG, arms: LEARNERS },
  flipped: { ...LONG, flipped: 0.15, arms: ['similarity', 'paper', 'notes', ...LEARNERS] },
  swapped: { ...LONG, swapAt: 500, arms: LEARNERS },
  complaints: { ...LONG, complaints: 0.05, arms: ['names', 'suggestion'] },
  corrected: { ...LONG, swapAt: 500, corrects: true, arms: LEARNERS },
};
const RIVALS: Partial<Record<Arm, Arm>> = {
  paper: 'similarity',
  notes: 'similarity',
  suggestion: 'vowpal',
  model: 'vowpal',
};
const NO_EFFECT_RUNS = 200;

const observed = (values: readonly number[]) => values.map((value) => ({ value }));

/** Held-out messages are the same for every seed, so their spread is added. Late ones differ, and the seeds' holds it. */
function scoreOver(seeds: number[][], { scoredOn }: Scenario, kind: 'after' | 'gain'): Score {
  const score = kind === 'gain' ? gainOf : scoreOf;
  if (scoredOn === 'late' || flags.tuning) return score(observed(seeds.map(mean)));
  return overSeeds(
    seeds.map((values) => score(observed(values))),
    kind,
  );
}

await runBenchmark(async () => {
  const { data, out = join('runs', 'stream'), only = '', tuning, dtype, threads } = flags;
  if (!data) throw new InputError('Give --data PATH: a folder that holds the folders banking77 and snips.');
  await mkdir(out, { recursive: true });
  const [seeds, isWanted] = [range(flags.seeds), (name: string) => new RegExp(only).test(name)];
  const [embedder, banking] = [
    await cachedEmbedder(out),
    await readCorpus(join(data, 'banking77'), 'text', 'category'),
  ];
  const snips = await readCorpus(join(data, 'snips'), 'prompt', 'family');
  const started: { policy?: Policy; vowpal?: Awaited<ReturnType<typeof startVowpal>> } = {};

  function corpusOf(scenario: string, seed: number, isTuning = tuning) {
    if (isTuning)
      return scenario === 'all'
        ? withLabels(banking, 10, 40)
        : withLabels(banking, 10 + 10 * (seed % 3), 20 + 10 * (seed % 3));
    return { all: banking, snips }[scenario] ?? withLabels(banking, 0, 10);
  }

  const once = <T>(name: string, work: () => Promise<T>): Promise<T> =>
    stored(join(out, `${name.replaceAll('/', '.')}.json`), async () => {
      const result = await work();
      console.error(`${new Date().toISOString().slice(11, 19)} ${name}`);
      return result;
    });
  async function bySeed<T>(name: string, work: (seed: number) => Promise<T>): Promise<T[]> {
    const results: T[] = [];
    for (const seed of seeds) results.push(await once(`${tuning ? 'tuning/' : ''}${name}/${seed}`, () => work(seed)));
    return results;
  }

  async function model() {
    started.policy ??= await (await findPolicy({}, runSettings.parse({ dtype, threads }))).start(0);
    return started.policy.model;
  }
  async function vowpal() {
    started.vowpal ??= await startVowpal(embedder);
    return started.vowpal;
  }

  /** The best of the grid for this very scenario, on the tuning intents. The memory has one set of defaults for all. */
  async function tuned(name: string, scenario: Scenario): Promise<Configuration> {
    // Thirty intents get as many verdicts each as all 77 do.
    const [trial, draws] = name === 'all' ? [{ ...scenario, verdicts: 1170 }, 1] : [scenario, 3];
    async function accuracyOf(configuration: Configuration): Promise<number> {
      const start = async (given: Briefing) => (await vowpal()).agentFor(given, configuration);
      const results: number[] = [];
      for (const seed of range(draws))
        results.push(mean(await play(corpusOf(name, seed, true), trial, 100 + seed, start)));
      return mean(results);
    }
    const accuracies: number[] = [];
    for (const each of GRID)
      accuracies.push(
        await once(`grid/${name}/${each.flags.replaceAll(' ', '')}/${each.primed}`, () => accuracyOf(each)),
      );
    const best = at(GRID, accuracies.indexOf(Math.max(...accuracies)));
    console.error(`Vowpal Wabbit's best for ${name}: ${JSON.stringify(best)}`);
    return best;
  }

  async function starterOf(
    arm: Arm,
    name: string,
    scenario: Scenario,
  ): Promise<(briefing: Briefing) => Promise<Agent>> {
    if (arm === 'names') return async (briefing) => namesAlone(embedder, briefing);
    if (arm === 'no-memory') return async (briefing) => noMemory(await model(), briefing);
    if (arm === 'suggestion') return (briefing) => withMemory(embedder, briefing, {});
    if (arm !== 'vowpal')
      return async (briefing) => withMemory(embedder, briefing, arm === 'model' ? {} : READERS[arm], await model());
    const configuration = await tuned(name === 'snips' ? 'ten' : name, scenario);
    return async (briefing) => (await vowpal()).agentFor(briefing, configuration);
  }

  const figures: { name: string; score: Score; bySeed?: number[]; rival?: Arm; lead?: Score }[] = [];
  for (const [name, scenario] of Object.entries(SCENARIOS)) {
    const results = new Map<Arm | undefined, number[][]>();
    for (const arm of scenario.arms.filter((arm) => isWanted(`${name}/${arm}`))) {
      const start = await starterOf(arm, name, scenario);
      // An arm that neither learns nor draws gives the same on every seed, unless the seed names the choices.
      const isFixed = arm === 'no-memory' && !tuning;
      const played = (seed: number) => play(corpusOf(name, seed), scenario, tuning ? 100 + seed : seed, start);
      const runs = isFixed ? [await once(`${name}/${arm}`, () => played(0))] : await bySeed(`${name}/${arm}`, played);
      const rival = results.set(arm, runs).get(RIVALS[arm]);
      const gaps =
        rival && runs.map((values, seed) => values.map((value, index) => value - at(at(rival, seed), index)));
      figures.push({
        name: `${name}/${arm}`,
        score: scoreOver(runs, scenario, 'after'),
        bySeed: runs.map(mean),
        ...(gaps && { rival: RIVALS[arm], lead: scoreOver(gaps, scenario, 'gain') }),
      });
    }
  }

  const simulated: Record<string, (seed: number) => Promise<number>> = {
    'policy/owner': (seed) => afterPolicyChange(corpusOf('ten', seed), embedder, seed, false),
    'policy/strangers': (seed) => afterPolicyChange(corpusOf('ten', seed), embedder, seed, true),
    'shown/harmful': (seed) => shareShown(corpusOf('ten', seed), embedder, seed, -0.15),
    'shown/helpful': (seed) => shareShown(corpusOf('ten', seed), embedder, seed, 0.15),
  };
  for (const [name, run] of Object.entries(simulated).filter(([name]) => isWanted(name))) {
    const values = await bySeed(name, run);
    figures.push({ name, score: scoreOf(observed(values)), bySeed: values });
  }
  if (isWanted('false-alarms')) {
    const alarms = await once('false-alarms', async () => range(NO_EFFECT_RUNS).map(isEverCalledHelpful).map(Number));
    figures.push({ name: 'false-alarms', score: scoreOf(observed(alarms)) });
  }
  started.vowpal?.close();
  await started.policy?.close();

  const rows = figures.map(({ name, score, bySeed = [], rival, lead }) => [
    name,
    formatScore(score),
    bySeed.map((value) => value.toFixed(3)).join(' '),
    rival ? `${formatScore(lead, true)} on ${rival}` : '',
  ]);
  console.log(table([['', 'share', 'by seed', 'lead'], ...rows]));
  return { benchmark: 'stream', model: DEFAULT_MODEL, noiseAndDrift: 'injected', tuning, figures };
});
