/**
 * ERL and Evolving-RL beside GRPO on the workshop, from the same warm start and at equal distinct tokens.
 * npm run bench -- workshop [--model ID] [--dtype bf16] [--table erl|evolving-rl] [--arm NAME] [--seed N]
 *   [--jobs N] [--tune] [--out DIR]
 * Without --model it trains a tiny model from nothing, and adds the ablations. Finished runs in --out are reused.
 */
import { basename, join } from 'node:path';
import { range } from '../src/core/arrays.js';
import { InputError, type Method, sft, train, workshop } from '../src/index.js';
import { flag, readFlags } from './lib/flags.js';
import { forTuning, type SharedStart, TUNING_SEED } from './lib/methods.js';
import { runBenchmark, shareOut } from './lib/running.js';
import { scoredBothWays, type Table, tablesOf } from './workshop/arms.js';
import { figuresOf } from './workshop/figures.js';
import { pretrained, tiny } from './workshop/recipes.js';
import { makeTinyModel } from './workshop/tiny-model.js';

/** Small enough for many runs to share one device. */
const SHARING = { samplingMegabytes: 1000, chunkTokens: 2048 };

await runBenchmark(async () => {
  const flags = readFlags({
    model: flag.text,
    dtype: flag.dtype,
    table: flag.text,
    arm: flag.text,
    seed: flag.seed.optional(),
    jobs: flag.count.optional(),
    tune: flag.switch,
    out: flag.text,
  });
  const recipe = flags.model ? pretrained : tiny;
  const armsOf = (table: Table): [string, Method][] =>
    Object.entries(flags.tune ? table.grid : { ...table.arms, ...(recipe.ablations ? table.ablations : {}) }).filter(
      ([arm]) => arm === (flags.arm ?? arm),
    );
  const tables = tablesOf(recipe).filter((table) => table.name === (flags.table ?? table.name) && armsOf(table)[0]);
  if (tables.length === 0) throw new InputError('--table is erl or evolving-rl, and --arm names one of its rows.');
  const seeds = flags.tune ? [TUNING_SEED] : flags.seed === undefined ? range(recipe.seeds) : [flags.seed];
  const out = flags.out ?? join('runs', 'workshop', basename(flags.model ?? 'tiny'));
  const inTurn = shareOut(flags.jobs);
  const shared = { environment: flags.tune ? forTuning(workshop) : workshop, resume: true };
  const runSettings = {
    ...recipe.runSettings,
    dtype: flags.dtype,
    threads: 1,
    validateEvery: 0,
    checkpointEvery: 500,
    concurrency: 512,
    ...SHARING,
  };

  const model = flags.model ?? (await makeTinyModel(join(out, 'base')));
  const warmStarts = new Map<number, Promise<string>>();
  const warmStartFor = (runSeed: number): Promise<string> => {
    const seed = flags.tune ? runSeed : runSeed % recipe.warmStarts;
    const { steps, ...settings } = recipe.warmStart;
    const folder = join(out, 'warm-start', `seed-${seed}`);
    const options = { ...shared, runSettings: { ...runSettings, testTasks: 8 }, model, steps, seed, out: folder };
    const work = async () => (await train({ ...options, method: sft(settings) })).run;
    const warmStart = warmStarts.get(seed) ?? inTurn(`warm start, seed ${seed}`, work);
    warmStarts.set(seed, warmStart);
    return warmStart;
  };
  const runTable = async (table: Table): Promise<Map<string, string[]>> => {
    const starts = seeds.map((seed): { seed: number } & SharedStart => ({ seed }));
    const runs = armsOf(table).map(async ([arm, given]): Promise<[string, string[]]> => {
      const paths = starts.map(async (start) => {
        const { seed } = start;
        const model = await warmStartFor(seed);
        const method = scoredBothWays(given, table, start);
        const options = { ...shared, method, settings: table.settings, runSettings };
        const folder = join(out, table.name, arm.toLowerCase().replace(/[^\w.]+/g, '-'), `seed-${seed}`);
        const work = () => train({ ...options, model, seed, tokens: recipe.tokens[table.name], out: folder });
        return (await inTurn(`${table.name}: ${arm}, seed ${seed}`, work)).run;
      });
      return [arm, await Promise.all(paths)];
    });
    return new Map(await Promise.all(runs));
  };

  const finished = await Promise.all(tables.map(async (table) => ({ table, runs: await runTable(table) })));
  const figures = [];
  for (const { table, runs } of finished) figures.push(await figuresOf(table, runs));
  return { benchmark: 'workshop', model: flags.model ?? 'tiny, trained here', seeds, tokens: recipe.tokens, figures };
});
