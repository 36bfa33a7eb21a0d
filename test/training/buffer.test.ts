import fc from 'fast-check';
import { expect, it } from 'vitest';
import { groupBy, range, sum } from '../../src/core/arrays.js';
import { createRandom } from '../../src/core/random.js';
import { BalancedBuffer } from '../../src/training/buffer.js';

const examplesOf = (kinds: string[], age: string) =>
  kinds.map((kind, index) => ({ kind, item: `${kind} ${age} ${index}` }));

it('gives every fresh example, replays none twice, and weighs the kinds alike', () => {
  const kinds = fc.array(fc.constantFrom('a', 'a', 'a', 'b', 'c'));
  const property = fc.property(kinds, kinds, fc.nat(12), (old, fresh, replays) => {
    const buffer = new BalancedBuffer(examplesOf(old, 'old'));
    const batch = buffer.batch(examplesOf(fresh, 'new'), replays, createRandom(replays));
    expect(new Set(batch.map(({ item }) => item)).size).toBe(fresh.length + Math.min(replays, old.length));
    expect([batch.filter(({ item }) => item.includes('new')).length, buffer.length]).toEqual([
      fresh.length,
      old.length + fresh.length,
    ]);
    const byKind = [...groupBy(batch, ({ item }) => item[0]).values()];
    for (const members of byKind)
      expect(sum(members.map(({ weight }) => weight))).toBeCloseTo(batch.length / byKind.length, 9);
  });
  fc.assert(property, { seed: 1 });
});

it('replays a rare kind as often as a common one', () => {
  const kept = examplesOf(['rare', ...range(50).map(() => 'common')], 'old');
  const drawn = range(200).flatMap((seed) => new BalancedBuffer(kept).batch([], 1, createRandom(seed)));
  expect(drawn.filter(({ item }) => item.startsWith('rare')).length / 200).toBeCloseTo(0.5, 0.8);
});

it('makes room by dropping the oldest of the commonest kind', () => {
  const examples = examplesOf(['b', 'a', 'a', 'a'], 'old');
  const buffer = new BalancedBuffer(examples, 3 * JSON.stringify(examples[0]).length);
  expect(buffer.save().map(({ item }) => item)).toEqual(['b old 0', 'a old 2', 'a old 3']);
});
