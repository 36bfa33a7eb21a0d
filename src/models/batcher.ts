import { setTimeout as sleep } from 'node:timers/promises';
import { at } from '../core/arrays.js';

interface Waiting<Request, Result> {
  request: Request;
  signal: AbortSignal | undefined;
  resolve(result: Result): void;
  reject(error: unknown): void;
}

/** Episodes that do a little I/O between calls arrive spread out; this lets them catch one batch. */
const LINGER_MS = 3;
const MOST_LINGERS = 30;

/** Gathers calls made at about the same time, or while the last batch ran, and runs them together in a fixed order. */
export function batcher<Request, Result>(
  run: (requests: Request[]) => Promise<Result[]>,
  compare: (left: Request, right: Request) => number,
): (request: Request, signal?: AbortSignal) => Promise<Result> {
  const queue: Waiting<Request, Result>[] = [];
  let draining = false;

  async function drain(): Promise<void> {
    draining = true;
    while (queue.length > 0) {
      for (let lingers = 0, seen = -1; lingers < MOST_LINGERS && seen !== queue.length; lingers++) {
        seen = queue.length;
        await sleep(LINGER_MS);
      }
      const batch = queue.splice(0).filter(({ signal, reject }) => {
        if (signal?.aborted) reject(signal.reason);
        return !signal?.aborted;
      });
      batch.sort((left, right) => compare(left.request, right.request));
      try {
        const results = await run(batch.map(({ request }) => request));
        for (const [index, { resolve }] of batch.entries()) resolve(at(results, index));
      } catch (error) {
        for (const { reject } of batch) reject(error);
      }
    }
    draining = false;
  }

  return (request, signal) =>
    new Promise((resolve, reject) => {
      queue.push({ request, signal, resolve, reject });
      if (!draining) void drain();
    });
}
