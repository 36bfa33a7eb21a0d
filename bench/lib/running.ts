import { availableParallelism } from 'node:os';
import pLimit from 'p-limit';
import { formatDuration } from '../../src/cli/terminal.js';
import { InputError, messageOf, withCleanUp } from '../../src/core/errors.js';
import { temporaryFolder } from '../../src/platform/files.js';

/** Prints a benchmark's figures last, as one JSON line. Wrong data ends it with one message. */
export async function runBenchmark(measure: () => Promise<object>): Promise<void> {
  try {
    const rounded = (_: string, value: unknown) => (typeof value === 'number' ? Number(value.toFixed(4)) : value);
    console.log(JSON.stringify(await measure(), rounded));
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    console.error(messageOf(error));
    process.exit(2);
  }
}

/** Runs at most `jobs` pieces of work at once, in the order that they were given. */
export function shareOut(jobs = availableParallelism()): <T>(label: string, work: () => Promise<T>) => Promise<T> {
  const inTurn = pLimit(jobs);
  return (label, work) =>
    inTurn(async () => {
      const started = performance.now();
      const result = await work();
      console.error(`${label}: done in ${formatDuration((performance.now() - started) / 1000)}`);
      return result;
    });
}

export const inTemporaryFolder = <T>(work: (folder: string) => Promise<T>): Promise<T> =>
  withCleanUp(async (defer) => work(await temporaryFolder(defer)));
