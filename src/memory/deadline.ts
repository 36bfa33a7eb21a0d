import { RunError } from '../core/errors.js';

export const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Rejects on time even if the work ignores its signal. `what` opens the error. */
export async function within<T>(ms: number, what: string, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const controller = new AbortController();
  if (ms > LONGEST_TIMER_MS) return work(controller.signal);
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<never>((_, reject) => {
    timer = setTimeout(() => {
      const error = new RunError(`${what} missed its deadline of ${ms} ms.`);
      reject(error);
      controller.abort(error);
    }, ms);
  });
  try {
    return await Promise.race([work(controller.signal), late]);
  } finally {
    clearTimeout(timer);
  }
}
