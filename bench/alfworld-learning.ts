/**
 * A small pretrained model on ALFWorld's unseen games: as it comes, and after MemRL or Evolving-RL from a warm start.
 * npm run bench -- alfworld-learning --data PATH [--model ID] [--warm-minutes 30] [--minutes 45] [--seed N]
 *   [--dtype bf16] [--arm base|memrl|evolving-rl] [--jobs N] [--out DIR]
 * Each run has one thread. Finished runs in --out are reused.
 */
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { engineSettings } from '../src/engine/engine.js';
import { alfworld, evaluate, evolvingRl, InputError, type Method, memrl, sft, train } from '../src/index.js';
import { justScore } from '../src/runs/scores.js';
import { runBenchmark, shareOut } from './lib/running.js';

const BASE = 'base';
const methods: Record<string, Method> = {
  memrl: memrl(),
  // At the paper's 16 sources, 8 skills and 4 tasks, one step would use the whole budget.
  'evolving-rl': evolvingRl({ tasksPerStep: 1, groupSize: 4, transferTasks: 2, keepLessons: false }),
};

await runBenchmark(async () => {
  const text = { type: 'string' } as const;
  const texts = { data: text, model: text, minutes: text, seed: text, dtype: text, arm: text, jobs: text, out: text };
  const { values: flags } = parseArgs({ options: { ...texts, 'warm-minutes': text } });
  const arms = [...Object.keys(methods), BASE].filter((arm) => arm === (flags.arm ?? arm));
  if (arms.length === 0) throw new InputError('--arm is base, memrl or evolving-rl.');
  const { data, model, out = join('runs', 'alfworld') } = flags;
  const [warmMinutes, minutes] = [Number(flags['warm-minutes'] ?? 30), Number(flags.minutes ?? 45)];
  const seed = Number(flags.seed ?? 0);
  const inTurn = shareOut(Number(flags.jobs ?? availableParallelism()));
  const runSettings = {
    dtype: engineSettings.shape.dtype.parse(flags.dtype),
    threads: 1,
    validateEvery: 0,
    checkpointEvery: 500,
    // Room for every test game at once, so that no step is computed twice.
    samplingMegabytes: 4000,
    concurrency: 134,
  };
  const heldOutTypes = ['look_at_obj_in_light' as const, 'pick_two_obj_and_place' as const];
  const settings = { compact: true, wording: 'move' as const, maxSteps: 20, heldOutTypes };
  const shared = { environment: alfworld, data, model, settings, runSettings, seed };
  const keptIn = (name: string) => ({ out: join(out, name, `seed-${seed}`), resume: true });

  let warmStart: Promise<{ run: string }> | undefined;
  const measure = async (arm: string): Promise<object> => {
    const method = methods[arm];
    if (!method) return inTurn(arm, async () => justScore(await evaluate(shared)));
    warmStart ??= inTurn('warm start', () =>
      train({
        ...shared,
        ...keptIn('warm-start'),
        method: sft({ tasksPerStep: 4, learningRate: 6e-4 }),
        // Each method scores the warm start on every game before its first step.
        runSettings: { ...runSettings, testTasks: 1 },
        minutes: warmMinutes,
      }),
    );
    const { run } = await warmStart;
    return inTurn(arm, () => train({ ...shared, ...keptIn(arm), method, model: run, minutes }));
  };
  const figures = Object.fromEntries(await Promise.all(arms.map(async (arm) => [arm, await measure(arm)])));
  return { benchmark: 'alfworld-learning', warmMinutes, minutes, seed, figures };
});
