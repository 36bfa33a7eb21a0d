// @module-tag slow
import { execFileSync } from 'node:child_process';
import { beforeAll, expect, it } from 'vitest';
import { range } from '../../src/core/arrays.js';
import { createRandom } from '../../src/core/random.js';
import {
  acrobot,
  acrobotAt,
  cartpole,
  cartpoleAt,
  mountainCar,
  mountainCarAt,
  pendulum,
  pendulumAt,
} from '../../src/worlds/classic-control.js';
import { pythonWith } from '../../src/worlds/gymnasium/simulator.js';
import { beside } from './gymnasium/support.js';

let python: string;
beforeAll(async () => {
  python = await pythonWith('classic');
}, 300_000);

const spansOf = (rows: number[][]): number[] =>
  rows[0].flatMap((_, column) => [Math.min, Math.max].map((end) => end(...rows.map((row) => row[column]))));

// Each step begins in Gymnasium's state, as a chaotic swing would otherwise magnify the last digit.
it.each([
  ['CartPole-v1', cartpole, cartpoleAt, true],
  ['MountainCar-v0', mountainCar, mountainCarAt, true],
  ['Acrobot-v1', acrobot, acrobotAt, true],
  ['Pendulum-v1', pendulum, pendulumAt, false],
])("matches Gymnasium's %s step for step", (name, { simulator }, trialAt, canEnd) => {
  const recorded = execFileSync(python, [beside('record.py'), name], { encoding: 'utf8', maxBuffer: 2 ** 26 });
  const { steps, starts, maxSteps } = JSON.parse(recorded);
  expect([maxSteps, steps.length > 500, steps.some(({ ended }) => ended)]).toEqual([simulator.maxSteps, true, canEnd]);
  for (const { state, action, observation, reward, ended } of steps) {
    const trial = trialAt(state);
    const ours = trial.step(Array.isArray(action) ? [action[0] / 2] : action);
    const gaps = [...trial.observe().map((value, place) => value - observation[place]), ours.reward - reward];
    expect([Math.max(...gaps.map(Math.abs)) < 2e-6, ours.ending !== undefined], JSON.stringify(state)).toEqual([
      true,
      ended,
    ]);
  }

  const theirs = spansOf(starts.map((state) => trialAt(state).observe()));
  const own = spansOf(range(300).map((seed) => simulator.start(createRandom(seed), undefined).observe()));
  for (const [place, end] of own.entries())
    expect(Math.abs(end - theirs[place])).toBeLessThanOrEqual(0.08 * Math.abs(end));
});
