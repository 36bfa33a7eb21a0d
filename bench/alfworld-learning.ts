/**
 * A small pretrained model on ALFWorld's unseen games: as it comes, after a warm start, and after MemRL or Evolving-RL from there.
 * npm run bench -- alfworld-learning --data PATH [--model ID] [--warm-minutes 20] [--minutes 45] [--seed N]
 *   [--dtype bf16] [--arm base|warm-start|memrl|evolving-rl] [--jobs N] [--out DIR]
 * Each run has one thread. Finished runs and scores in --out are reused.
 */
import { join } from 'node:path';
import { scoreOf } from '../src/core/statistics.js';
import { alfworld, evolvingRl, type Method, memrl, sft, train } from '../src/index.js';
import { evaluateWith, type Learnt } from '../src/runs/evaluate.js';
import { RunFolder } from '../src/runs/folder/folder.js';
import type { TestScores } from '../src/runs/folder/format.js';
import { pairedGain, taskScoresOf } from '../src/runs/folder/scores.js';
import { stored } from './lib/cells.js';
import { flag, readFlags } from './lib/flags.js';
import { runBenchmark, shareOut } from './lib/running.js';

/** At the paper's 16 sources, 8 skills and 4 tasks, one step would use the whole budget. */
const EVOLVING = {
  tasksPerStep: 1,
  groupSize: 4,
  transferTasks: 2,
  keepLessons: false,
  rawSkill: false,
  refuseMoves: false,
  check: false,
};
const methods: Record<string, { trained: Method; scored: Method; frozen: boolean }> = {
  // Each source of a test skill costs a game, so the test draws them from a smaller pool.
  'evolving-rl': { trained: evolvingRl(EVOLVING), scored: evolvingRl({ ...EVOLVING, poolTasks: 12 }), frozen: false },
  memrl: { trained: memrl(), scored: memrl(), frozen: true },
};
const ARMS = [...Object.keys(methods), 'warm-start', 'base'];

await runBenchmark(async () => {
  const flags = readFlags({
    data: flag.text,
    model: flag.text,
    'warm-minutes': flag.minutes.default(20),
    minutes: flag.minutes.default(45),
    seed: flag.seed.default(0),
    dtype: flag.dtype,
    arm: flag.oneOf(ARMS),
    jobs: flag.count.optional(),
    out: flag.text,
  });
  const { data, 'warm-minutes': warmMinutes, minutes, seed, dtype, out = join('runs', 'alfworld') } = flags;
  const arms = flags.arm ? [flags.arm] : ARMS;
  const inTurn = shareOut(flags.jobs);
  const runSettings = {
    dtype,
    threads: 1,
    validateEvery: 0,
    checkpointEvery: 10,
    // Room for every test game at once, so that no step is computed twice.
    samplingMegabytes: 6000,
    concurrency: 134,
  };
  const heldOutTypes = ['look_at_obj_in_light' as const, 'pick_two_obj_and_place' as const];
  const settings = { compact: true, wording: 'move' as const, maxSteps: 20, heldOutTypes };
  const shared = { environment: alfworld, data, settings, runSettings, seed };

  /** Scoring costs about as much as training, so each model is scored once, apart from its run. */
  const trained = async (arm: string, method: Method, model: string | undefined, budget: number): Promise<string> => {
    const options = { ...shared, method, model, minutes: budget, runSettings: { ...runSettings, testTasks: 1 } };
    return (await inTurn(arm, () => train({ ...options, out: join(out, arm, `seed-${seed}`), resume: true }))).run;
  };
  const scored = (arm: string, model: string | undefined, learnt?: Learnt): Promise<TestScores> =>
    stored(join(out, 'scores', `${arm}-${seed}.json`), async () =>
      taskScoresOf(await inTurn(`scoring ${arm}`, () => evaluateWith({ ...shared, model }, learnt))),
    );

  let warming: Promise<string> | undefined;
  async function measure(arm: string): Promise<TestScores> {
    if (arm === 'base') return scored(arm, flags.model);
    warming ??= trained('warm-start', sft({ tasksPerStep: 4, learningRate: 6e-4 }), flags.model, warmMinutes);
    const [warm, method] = [await warming, methods[arm]];
    if (!method) return scored(arm, warm);
    const run = await trained(arm, method.trained, warm, minutes);
    const folder = new RunFolder(run);
    const [record, checkpoint] = [await folder.readRecord(), await folder.latestCheckpoint()];
    return scored(
      arm,
      method.frozen ? warm : run,
      checkpoint && { ...method, method: method.scored, record, checkpoint },
    );
  }

  const scores = new Map(await Promise.all(arms.map(async (arm) => [arm, await measure(arm)] as const)));
  const warmStart = scores.get('warm-start');
  const figures = [...scores].flatMap(([arm, { tasks, parts }]) =>
    Object.entries({ all: tasks, ...parts }).map(([part, some]) => {
      const overWarmStart = warmStart && pairedGain(warmStart.tasks, some);
      return { arm, part, ...scoreOf(some), overWarmStart };
    }),
  );
  return { benchmark: 'alfworld-learning', warmMinutes, minutes, seed, figures };
});
