/**
 * The final test return of each standard learner, with its defaults, on the classic simulators.
 * npm run bench -- control-learning [--seeds 5] [--out DIR]
 */
import { table } from '../src/cli/terminal.js';
import { a2c, acrobot, cartpole, dqn, pendulum, ppo, sac } from '../src/index.js';
import { runBenchmark } from './lib/running.js';
import { armRunner } from './lib/seeds.js';

const PAIRS = [
  ...[dqn(), ppo(), a2c()].map((method) => ({ method, environment: cartpole, target: 475 })),
  { method: sac(), environment: pendulum, target: -200 },
  { method: ppo(), environment: acrobot, target: -100 },
];

await runBenchmark(async () => {
  const runArm = armRunner('control-learning', 5);
  const figures = [];
  for (const { method, environment, target } of PAIRS) {
    const arm = `${method.definition.name} on ${environment.name}`;
    const returns = (await runArm(arm, { method, environment, runSettings: { validateEvery: 0 } })).map(
      ({ after }) => after.mean,
    );
    figures.push({ arm, target, returns, reached: returns.filter((value) => value >= target).length });
  }
  console.log(table(figures.map(({ arm, returns }) => [arm, ...returns.map((value) => value.toFixed(0))])));
  return { benchmark: 'control-learning', figures };
});
