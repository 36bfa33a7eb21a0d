/**
 * Simulator steps a second on CartPole, learning included, beside Stable-Baselines3 with the same settings.
 * npm run bench -- control [--steps 5]
 * Seasoned has one thread. The peer is timed with one and with one a core, and its better time counts.
 */
import { at } from '../src/core/arrays.js';
import { resolveSettings } from '../src/core/settings.js';
import { cartpole, dqn, type Method, ppo, train } from '../src/index.js';
import { MACHINE } from './lib/figures.js';
import { flag, readFlags } from './lib/flags.js';
import { inTemporaryFolder, runBenchmark } from './lib/running.js';
import { sb3Speed } from './lib/sb3.js';

const STEP_LENGTH = 2048;
const NETWORK = { layers: 2, stepLength: STEP_LENGTH, settleSteps: 0 };
/** Ours is also dueling, double and prioritised, which the peer's is not. */
const DQN = {
  ...NETWORK,
  twins: false,
  batch: 32,
  learningRate: 1e-3,
  replaySize: 30_000,
  learnAfter: 500,
  updateEvery: 4,
};
const EXPLORING = { targetRate: 0.05, exploreSteps: 5000, leastExploring: 0.05 };
const PPO = { ...NETWORK, batch: 64, learningRate: 3e-4, rolloutBatches: 32, epochs: 10 };
const workloads = [64, 256].flatMap((width) => [dqn({ ...DQN, ...EXPLORING, width }), ppo({ ...PPO, width })]);

/** Without the first step, as for the peer. */
async function ourSeconds(method: Method, steps: number): Promise<number> {
  const seconds: number[] = [];
  await inTemporaryFolder((out) =>
    train({
      method,
      environment: cartpole,
      steps: steps + 1,
      runSettings: { validateEvery: 0, testTasks: 1 },
      out,
      onMetrics: (line) => line.kind === 'train' && seconds.push(line.seconds),
    }),
  );
  return at(seconds, steps) - at(seconds, 0);
}

await runBenchmark(async () => {
  const { steps } = readFlags({ steps: flag.count.default(5) });
  const figures = [];
  for (const method of workloads) {
    const job = {
      method: method.definition.name,
      settings: resolveSettings(method.definition.settings, method.settings, 'control') as { width: number },
      id: 'CartPole-v1',
      copies: 1,
      steps: steps * STEP_LENGTH,
    };
    const ours = job.steps / (await ourSeconds(method, steps));
    const theirs = await sb3Speed(job, STEP_LENGTH);
    figures.push({
      method: job.method,
      width: job.settings.width,
      seasoned: ours,
      stableBaselines: theirs,
      ratio: ours / theirs,
    });
    console.error(figures.at(-1));
  }
  return { benchmark: 'control', ratio: Math.min(...figures.map(({ ratio }) => ratio)), figures, machine: MACHINE };
});
