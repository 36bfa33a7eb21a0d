import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it, onTestFinished, vi } from 'vitest';
import { range, sum } from '../../src/core/arrays.js';
import { batcher, fitting } from '../../src/models/local/batching.js';

// These follow the fake clock, so that a busy machine cannot split a batch.
vi.mock('node:timers/promises', () => ({
  setTimeout: (ms) => new Promise((resolve) => setTimeout(resolve, ms)),
  setImmediate: () => new Promise((resolve) => setImmediate(resolve)),
}));

const asking = (token: number, length: number, prefix: number[] = []) => ({
  context: [...prefix, ...range(length).map(() => token)],
  maxTokens: 2,
});
type Asked = ReturnType<typeof asking>;

function batchesWithin(cacheTokens: number) {
  const batches: Asked[][] = [];
  const call = batcher<Asked, number>(
    async (requests) => {
      batches.push(requests);
      return requests.map(({ context }) => context.length);
    },
    (left, right) => left.context[0] - right.context[0],
    (requests) => fitting(requests, cacheTokens),
  );
  return { batches, call };
}

it('counts a shared prefix once, and admits one that is too long by itself', () => {
  const alike = range(5).map((token) => asking(token, 8, range(50)));
  expect(fitting(alike, 100)).toHaveLength(5);
  expect(fitting(alike, 80)).toEqual(alike.slice(0, 3));
  expect(fitting([asking(1, 5), asking(2, 200)], 100)).toEqual([asking(2, 200)]);
});

it('plays the episodes that fit to their end, so that few contexts are read twice', async () => {
  const { batches, call } = batchesWithin(250);
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const playing = Promise.all(
    range(8).map(async (episode) => {
      for (const turn of range(10)) {
        expect(await call(asking(episode, 10 * (turn + 1)))).toBe(10 * (turn + 1));
        // A tool, which takes longer than a batch usually waits.
        await sleep(10);
      }
    }),
  );
  await Promise.all([playing, vi.runAllTimersAsync()]);
  // The worst case, in which the cache keeps only the last batch.
  const read = batches.flatMap((batch, index) =>
    batch.map(({ context }) =>
      batches[index - 1]?.some((last) => last.context[0] === context[0]) ? 10 : context.length,
    ),
  );
  for (const batch of batches) expect(sum(batch.map(({ context }) => context.length + 2))).toBeLessThanOrEqual(250);
  // Reading each token once is 800, and reading every context from the third turn on is 4,320.
  expect(sum(read)).toBeLessThan(1200);
});
