import { expect, it, onTestFinished, vi } from 'vitest';
import { dealt } from '../../bench/covolve/worst-case.js';
import { cached } from '../../bench/lib/cells.js';
import { compareArms } from '../../bench/lib/table.js';
import { temporaryTree } from '../support/temporary-tree.js';

it('measures a cell once, only where it is asked for, and never passes it off for other settings', async () => {
  const [out, measure] = [temporaryTree(), vi.fn(async () => ({ score: 1 }))];
  expect(await cached({ out, only: /^b/ }, 'a/seed-0', { steps: 1 }, measure)).toBeUndefined();
  expect(await cached({ out }, 'a/seed-0', { steps: 1 }, measure)).toMatchObject({ score: 1 });
  expect(await cached({ out, only: /^b/ }, 'a/seed-0', { steps: 1 }, measure)).toMatchObject({ score: 1 });
  await expect(cached({ out }, 'a/seed-0', { steps: 2 }, measure)).rejects.toThrow('other settings');
  expect(measure).toHaveBeenCalledOnce();
});

it('pairs a lead by seed, over the seeds that both arms have', () => {
  const log = vi.spyOn(console, 'log').mockImplementation(() => {});
  onTestFinished(() => log.mockRestore());
  const { rows } = compareArms('', 'a', { a: [10, 50, 90, undefined], b: [8, undefined, 86, 5], c: [] });
  expect(rows.map(({ score }) => score?.mean)).toEqual([50, 33, undefined]);
  expect(rows[1].lead).toEqual({ mean: 3, low: expect.closeTo(-9.706, 2), high: expect.closeTo(15.706, 2), n: 2 });
});

it("deals episodes to a mixture's policies by their weights", () => {
  expect(dealt([0.25, 0, 0.75], 8)).toEqual([0, 0, 2, 2, 2, 2, 2, 2]);
});
