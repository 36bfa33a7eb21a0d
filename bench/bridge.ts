/**
 * PPO on LunarLander-v3 and SAC on InvertedPendulum-v5, through the bridge to Gymnasium, beside Stable-Baselines3 with
 * the same networks, settings, steps and starts.
 * npm run bench -- bridge [--seeds 5] [--only REGEX] [--list] [--out DIR]
 * Cells are `ppo/seasoned/seed-0` and so on, and `ppo/speed`, which alone reads the wall clock and needs an idle machine.
 */
import { table } from '../src/cli/terminal.js';
import { spacesOf } from '../src/control/rule.js';
import { createRandom } from '../src/core/random.js';
import { gymnasium } from '../src/index.js';
import { startsOf } from '../src/worlds/define-simulator.js';
import { resetSeedOf } from '../src/worlds/gymnasium/simulator.js';
import { cellFlags, type Grid, openGrid } from './lib/cells.js';
import { standardRule, standardSettings, startTraining } from './lib/controllers.js';
import { MACHINE } from './lib/figures.js';
import { readFlags } from './lib/flags.js';
import { runBenchmark } from './lib/running.js';
import { runSb3, sb3Speed } from './lib/sb3.js';
import { withSimulator } from './lib/simulators.js';
import { compareArms } from './lib/table.js';

/** Settings and budgets were chosen on the validation starts, with Seasoned alone and a seed that no table has. */
const TASKS = [
  {
    method: 'ppo',
    id: 'LunarLander-v3',
    target: 200,
    copies: 16,
    steps: 204_800,
    timed: { warmUp: 4096, steps: 32_768 },
    given: {
      batch: 128,
      rolloutBatches: 32,
      epochs: 8,
      learningRate: 3e-3,
      discount: 0.999,
      traceDecay: 0.98,
      entropyWeight: 0.005,
    },
  },
  {
    method: 'sac',
    id: 'InvertedPendulum-v5',
    target: 950,
    copies: 1,
    steps: 10_000,
    timed: { warmUp: 600, steps: 1200 },
    given: { learningRate: 3e-3, targetRate: 0.02 },
  },
] as const;
type Task = (typeof TASKS)[number];

/** Until it reaches the target, a controller is scored on the validation starts after each such part of its budget. */
const PARTS = 10;

/** Seconds are of processor time in training. `score` is the last step's, on the test starts. */
interface Figures {
  score: number;
  seconds: number;
  reached: { steps: number; seconds: number } | null;
}

function jobOf({ method, id, copies, steps, given }: Task) {
  return { method, id, copies, steps, settings: standardSettings(method, { ...given, settleSteps: steps }) };
}

function withTraining<Result>(
  task: Task,
  seed: number,
  use: (training: Awaited<ReturnType<typeof startTraining>>) => Promise<Result>,
) {
  return withSimulator(gymnasium(task.id, { copies: task.copies }), async (simulator) =>
    use(await startTraining(simulator, standardRule(task.method, jobOf(task).settings, spacesOf(simulator)), seed)),
  );
}

const ours = (task: Task, seed: number): Promise<Figures> =>
  withTraining(task, seed, async ({ run, score, spent }) => {
    let reached: Figures['reached'] = null;
    while (spent.steps < task.steps) {
      await run(task.steps / PARTS);
      if (!reached && (await score('validation')) >= task.target)
        reached = { steps: spent.steps, seconds: spent.seconds };
    }
    return { score: await score('test'), seconds: spent.seconds, reached };
  });

function theirs(task: Task, seed: number): Promise<Figures> {
  const [validation, test] = (['validation', 'test'] as const).map((split) =>
    startsOf({ name: task.id }, split).map((start) => resetSeedOf(createRandom(start.seed))),
  );
  return runSb3(jobOf(task), { seed, goal: { target: task.target, every: task.steps / PARTS, validation, test } });
}

/** Steps a second, early in training. */
async function speeds(task: Task) {
  const { warmUp, steps } = task.timed;
  const seasoned = await withTraining(task, 0, async ({ run, spent }) => {
    await run(warmUp);
    const before = spent.wallSeconds;
    await run(steps);
    return steps / (spent.wallSeconds - before);
  });
  const stableBaselines = await sb3Speed({ ...jobOf(task), steps }, warmUp);
  return { seasoned, stableBaselines, ratio: seasoned / stableBaselines };
}

async function measure(grid: Grid, task: Task) {
  const { method, id, target, timed } = task;
  const plan = { ...jobOf(task), target };
  const cellsOf = (arm: string, train: typeof ours) =>
    Promise.all(grid.seeds.map((seed) => grid.cell(`${method}/${arm}/seed-${seed}`, plan, () => train(task, seed))));
  const [own, peer] = [await cellsOf('seasoned', ours), await cellsOf('sb3', theirs)];
  const speed = await grid.cell(`${method}/speed`, { ...plan, timed }, () => speeds(task));

  const compare = (what: string, read: (cell: Figures) => number | undefined) =>
    compareArms(`${method} on ${id}: ${what}`, 'Seasoned', {
      Seasoned: own.map((cell) => cell && read(cell)),
      'Stable-Baselines3': peer.map((cell) => cell && read(cell)),
    });
  const tables = [
    compare('final return', ({ score }) => score),
    compare('processor seconds', ({ seconds }) => seconds),
    compare(`steps to ${target}`, ({ reached }) => reached?.steps),
    compare(`processor seconds to ${target}`, ({ reached }) => reached?.seconds),
  ];
  if (speed) {
    const { seasoned, stableBaselines, ratio } = speed;
    const row = [method, seasoned.toFixed(0), stableBaselines.toFixed(0), ratio.toFixed(1)];
    console.log(`${table([['steps a second', 'Seasoned', 'Stable-Baselines3', 'ratio'], row])}\n`);
  }
  return { method, id, tables, ratio: speed?.ratio };
}

await runBenchmark(async () => {
  const { jobs: _, ...flags } = cellFlags(5);
  const grid = openGrid('bridge', { ...readFlags(flags), jobs: 1 });
  const figures = [];
  for (const task of TASKS) figures.push(await measure(grid, task));
  const ratios = figures.flatMap(({ ratio }) => ratio ?? []);
  const ratio = ratios.length === TASKS.length ? Math.min(...ratios) : undefined;
  return { benchmark: 'bridge', ratio, figures, machine: MACHINE };
});
