/**
 * Learnt instructions beside their rivals, with a real model and simulated corrections. docs/results/instructions.md has
 * the method. Each finished cell is kept in --out, and is not made again. With --tuning, validation tasks stand in for the test's.
 * npm run bench -- instructions --data DIR [--only PATTERN] [--seeds 3] [--jobs 12] [--device D] [--threads N] [--manual]
 */
import { join } from 'node:path';
import { mean, range } from '../src/core/arrays.js';
import { InputError } from '../src/core/errors.js';
import type { Model } from '../src/core/model.js';
import { createRandom } from '../src/core/random.js';
import { overSeeds, scoreOf } from '../src/core/statistics.js';
import { loadTasks } from '../src/environments/dataset/index.js';
import { datasetSettings } from '../src/environments/dataset/task.js';
import { makeFolder } from '../src/platform/files.js';
import { pairedGain } from '../src/runs/folder/scores.js';
import { findPolicy, type Policy } from '../src/runs/policy.js';
import { resolveRunSettings } from '../src/runs/settings.js';
import { type Cell, gepa, type Job, memory, ours, randomExamples, start } from './instructions/arms.js';
import { inRoles, remembering, strongWriter } from './instructions/models.js';
import { stored } from './lib/cells.js';
import { MACHINE } from './lib/figures.js';
import { flag, readFlags } from './lib/flags.js';
import { runBenchmark, shareOut } from './lib/running.js';
import { cachedEmbedder } from './stream/traffic.js';

const TABLES = {
  banking: { folder: 'banking77', settings: { firstLabels: 10 } },
  snips: { folder: 'snips', settings: { answer: 'family', ignore: ['answer'] } },
  calls: { folder: 'snips', settings: {} },
};
/** Each seed has test tasks of its own. */
const TEST_TASKS = 100;
const WRITER_TOKENS = { own: 10_000, strong: 24_000 };

const flags = readFlags({
  ...{ data: flag.text, only: flag.text, out: flag.text, model: flag.text, device: flag.text },
  ...{ seeds: flag.count.default(3), jobs: flag.count.default(12), threads: flag.count.optional() },
  ...{ tuning: flag.switch, manual: flag.switch },
});
const { model: name = 'HuggingFaceTB/SmolLM2-360M-Instruct', device, threads } = flags;
const out = flags.out ?? join('runs', flags.tuning ? 'instructions-tuning' : 'instructions');
await makeFolder(out);
const [embedder, inTurn] = [await cachedEmbedder(out), shareOut(flags.jobs)];

let policy: Promise<Policy> | undefined;
async function startModel(): Promise<Model> {
  policy ??= findPolicy({ model: name, device }, resolveRunSettings({ threads })).then((found) => found.start(0));
  return (await policy).model;
}
const roles = inRoles(await remembering(startModel, name, join(out, 'replies.jsonl')));

/** With --only, a cell that does not match and has not been run is left out. */
const cell = (label: string, run: () => Promise<Cell | undefined>): Promise<Cell | undefined> =>
  stored(join(out, `${label}.json`), async () => (new RegExp(flags.only ?? '').test(label) ? run() : undefined));

async function seedOf(table: keyof typeof TABLES, seed: number): Promise<Record<string, Cell | undefined>> {
  if (!flags.data) throw new InputError('Give --data, a folder that holds snips/ and banking77/.');
  const settings = datasetSettings.parse({ ...TABLES[table].settings, corrections: true });
  const splits = await loadTasks({ data: join(flags.data, TABLES[table].folder), settings, onProgress() {} });
  const held = createRandom('test').shuffle(splits[flags.tuning ? 'validation' : 'test'] ?? []);
  const test = held.slice(flags.tuning ? 0 : seed * TEST_TASKS).slice(0, TEST_TASKS);
  if (test.length < TEST_TASKS) throw new InputError(`${table} has too few test tasks for ${flags.seeds} seeds.`);
  const train = createRandom('train', seed).shuffle(splits.train ?? []);

  const labelOf = (arm: string): string => `${table}-${arm}-${seed}`;
  const jobOf = (arm: string): Job => ({
    ...{ train, test, settings, seed, embedder, folder: join(out, labelOf(arm)) },
    ...{ ...roles, writerTokens: WRITER_TOKENS.own },
  });
  const own = (arm: string, run: (job: Job) => Promise<Cell>) =>
    cell(labelOf(arm), () => inTurn(labelOf(arm), () => run(jobOf(arm))));
  // It mostly waits for its writer, and so takes no turn.
  const strong = (arm: string, run: (job: Job) => Promise<Cell>) =>
    cell(labelOf(arm), async () => {
      const inbox = flags.manual ? join(out, 'inbox', labelOf(arm)) : undefined;
      const writer = seed === 0 ? await strongWriter(labelOf(arm), train, inbox) : undefined;
      return writer && run({ ...jobOf(arm), writer, writerTokens: WRITER_TOKENS.strong });
    });
  const learnt = own('ours', ours);
  const cells = {
    ...{ start: own('start', start), random: own('random', randomExamples), gepa: own('gepa', gepa) },
    ...{ memory: own('memory', memory), ours: learnt },
    both: learnt.then((first) => first && own('both', (job) => memory(job, first))),
    ...{ 'strong-gepa': strong('strong-gepa', gepa), 'strong-ours': strong('strong-ours', ours) },
  };
  return Object.fromEntries(await Promise.all(Object.entries(cells).map(async ([arm, made]) => [arm, await made])));
}

function summaryOf(seeds: readonly Record<string, Cell | undefined>[], arm: string) {
  const cells = seeds.flatMap((seed) => seed[arm] ?? []);
  if (cells.length === 0) return undefined;
  const leadOver = (rival: string) => {
    const leads = seeds.flatMap(({ [arm]: own, [rival]: other }) =>
      own && other ? pairedGain(other.test, own.test) : [],
    );
    return rival === arm || leads.length === 0 ? undefined : overSeeds(leads, 'gain');
  };
  const scores = cells.map(({ test }) => scoreOf(test));
  const costs = (['calls', 'writerTokens', 'addedTokens'] as const).map((cost) => [
    cost,
    mean(cells.map((one) => one[cost])),
  ]);
  const rivals = arm.endsWith('ours') ? ['random', arm.replace('ours', 'gepa')] : arm === 'both' ? ['memory'] : [];
  return {
    test: { ...overSeeds(scores, 'after'), seeds: scores.map((score) => score.mean) },
    leads: Object.fromEntries(['start', ...rivals].map((rival) => [rival, leadOver(rival)])),
    ...Object.fromEntries(costs),
  };
}

await runBenchmark(async () => {
  const tables = (Object.keys(TABLES) as (keyof typeof TABLES)[]).map(async (table) => {
    const seeds = await Promise.all(range(flags.seeds).map((seed) => seedOf(table, seed)));
    return [table, Object.fromEntries(Object.keys(seeds[0] ?? {}).map((arm) => [arm, summaryOf(seeds, arm)]))];
  });
  const figures = await Promise.all(tables).finally(async () => (await policy)?.close());
  return { benchmark: 'instructions', machine: MACHINE, model: name, ...Object.fromEntries(figures) };
});
