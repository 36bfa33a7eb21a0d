// Gathers concurrent calls into batches, and chooses which go first when the sampler's cache cannot hold them all.
import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { at, sharedLength, sum } from '../../core/arrays.js';
import type { SampleRequest } from '../../engine/engine.js';

/** Episodes that do a little I/O between calls arrive spread out; this puts them in one batch. */
const LINGER_MS = 3;
const MOST_LINGERS = 30;

interface Call<Request, Result> {
  request: Request;
  signal?: AbortSignal;
  isUrgent?: boolean;
  resolve(result: Result): void;
  reject(error: unknown): void;
}

/**
 * Gathers calls made at about the same time, or while the last batch ran, and runs them together in a fixed order.
 * An urgent call waits only for those that are made in the same turn of the event loop. Those that `admit` leaves out
 * wait for the next batch.
 */
export function batcher<Request, Result>(
  run: (requests: Request[]) => Promise<Result[]>,
  compare: (left: Request, right: Request) => number,
  admit = (requests: Request[]): Request[] => requests,
): (request: Request, signal?: AbortSignal, isUrgent?: boolean) => Promise<Result> {
  const queue: Call<Request, Result>[] = [];
  const inTurn = pLimit(1);
  /** Calls that were left out also wait for the last batch's episodes to return, or they would take their place. */
  let expected = 0;

  function enqueue(call: Call<Request, Result>): void {
    // The first call of a batch schedules it, and the rest join it.
    if (queue.push(call) === 1) void inTurn(runBatch);
  }

  async function runBatch(): Promise<void> {
    await setImmediate();
    const mostLingers = queue.some(({ isUrgent }) => isUrgent) ? 0 : MOST_LINGERS;
    for (let lingers = 0, seen = -1; lingers < mostLingers && (seen !== queue.length || seen < expected); lingers++) {
      seen = queue.length;
      await sleep(LINGER_MS);
    }
    for (const { signal, reject } of queue) if (signal?.aborted) reject(signal.reason);
    const waiting = queue.splice(0).filter(({ signal }) => !signal?.aborted);
    waiting.sort((left, right) => compare(left.request, right.request));
    const admitted = new Set(admit(waiting.map(({ request }) => request)));
    const batch: typeof waiting = [];
    for (const call of waiting) {
      if (admitted.has(call.request)) batch.push(call);
      else enqueue(call);
    }
    expected = batch.length < waiting.length ? waiting.length : 0;
    try {
      const results = await run(batch.map(({ request }) => request));
      for (const [index, { resolve }] of batch.entries()) resolve(at(results, index));
    } catch (error) {
      for (const { reject } of batch) reject(error);
    }
  }

  return (request, signal, isUrgent) =>
    new Promise((resolve, reject) => enqueue({ request, signal, isUrgent, resolve, reject }));
}

/**
 * As many as a cache of so many tokens holds, the longest first. Those episodes then go on from the cache to their end.
 * If all took turns, each would push out the others' contexts, and read its own again at every turn.
 */
export function fitting<Request extends Pick<SampleRequest, 'context' | 'maxTokens'>>(
  requests: Request[],
  cacheTokens: number,
): Request[] {
  const sizeOf = ({ context, maxTokens }: Request): number => context.length + maxTokens;
  if (sum(requests.map(sizeOf)) <= cacheTokens) return requests;
  const admitted: Request[] = [];
  let room = cacheTokens;
  for (const request of requests.toSorted((left, right) => right.context.length - left.context.length)) {
    const shared = admitted.reduce((most, other) => Math.max(most, sharedLength(other.context, request.context)), 0);
    room -= sizeOf(request) - shared;
    if (room < 0 && admitted.length > 0) break;
    admitted.push(request);
  }
  return admitted;
}
