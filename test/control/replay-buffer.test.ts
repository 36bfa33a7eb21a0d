import fc from 'fast-check';
import { expect, it } from 'vitest';
import { importanceOf, priorityOf, ReplayBuffer, type StoredStep, SumTree } from '../../src/control/replay-buffer.js';
import { range, sum } from '../../src/core/arrays.js';
import { createRandom } from '../../src/core/random.js';
import { near } from '../support/numbers.js';

const priorities = { exponent: 0.9, correction: 0.4, offset: 0.01 };
const stepOf = (reward: number) => ({ reward: [reward] }) as StoredStep;

it('gives errors of 1.007 and 0.1 their priorities and weights', () => {
  const both = [1.007, -0.1].map((error) => priorityOf(error, priorities));
  expect(both).toEqual(near([1.0153, 0.1372], 4));
  expect(importanceOf(both, 0.4)).toEqual(near([0.449, 1], 3));
});

it('draws each index as often as its share, to within the two slices at its ends', () => {
  fc.assert(
    fc.property(fc.array(fc.nat(50), { minLength: 1, maxLength: 40 }), (weights) => {
      fc.pre(sum(weights) > 0);
      const tree = new SumTree(weights.length);
      for (const [index, weight] of weights.entries()) tree.set(index, weight);
      const drawn = tree.draw(500, createRandom(...weights));
      for (const [index, weight] of weights.entries()) {
        const count = drawn.filter((one) => one === index).length;
        expect(Math.abs(count - (500 * weight) / sum(weights))).toBeLessThan(weight === 0 ? 1 : 2);
      }
    }),
    { seed: 4 },
  );
});

it('gives a new step the highest priority so far', () => {
  const buffer = new ReplayBuffer({ reward: 1 }, 4, { exponent: 1, correction: 1, offset: 0 });
  for (const reward of [0, 1]) buffer.add(stepOf(reward));
  buffer.reprioritise([0, 1], Float32Array.of(4, 2));
  buffer.add(stepOf(2));
  expect(buffer.draw(5, createRandom())).toEqual({ rows: [0, 0, 1, 2, 2], weights: [0.5, 0.5, 1, 0.5, 0.5] });
});

it('overwrites the oldest steps, and never a leading demonstration', () => {
  const buffer = new ReplayBuffer({ reward: 1 }, 6);
  for (const reward of range(11)) buffer.add(stepOf(reward), [0, 1, 3].includes(reward));
  expect([...buffer.columns.reward]).toEqual([0, 1, 10, 7, 8, 9]);
});

it('sums an n-step return over its own episode alone, wherever the ring wraps or is pinned', () => {
  const kinds = fc.array(fc.constantFrom('on', 'on', 'on', 'ended', 'truncated', 'abandoned'), {
    minLength: 1,
    maxLength: 30,
  });
  const property = fc.property(kinds, fc.nat(4), fc.integer({ min: 1, max: 5 }), (history, pinned, steps) => {
    const buffer = new ReplayBuffer({ observation: 1, next: 1, reward: 1, ended: 1, last: 1 }, 8);
    for (const [time, kind] of history.entries()) {
      const flags = { ended: [Number(kind === 'ended')], last: [Number(kind === 'ended' || kind === 'truncated')] };
      const next = [kind === 'abandoned' ? -1 : time + 1];
      buffer.add({ observation: [time], next, reward: [time], ...flags } as StoredStep, time < pinned);
    }
    const stored = [...buffer.columns.observation.slice(0, buffer.fill.rows)];
    const [nStepReward, nStepNext, nStepDiscount] = range(3).map(() => new Float32Array(stored.length));
    buffer.gatherNStep(range(stored.length), { steps, discount: 0.5 }, { nStepReward, nStepNext, nStepDiscount });
    for (const [row, first] of stored.entries()) {
      let last = first;
      while (last - first + 1 < steps && history[last] === 'on' && stored.includes(last + 1)) last++;
      const count = last - first + 1;
      expect([nStepReward[row], nStepNext[row], nStepDiscount[row]]).toEqual([
        sum(range(count).map((later) => (first + later) / 2 ** later)),
        history[last] === 'abandoned' ? -1 : last + 1,
        history[last] === 'ended' ? 0 : 0.5 ** count,
      ]);
    }
  });
  fc.assert(property, { seed: 5, numRuns: 300 });
});
