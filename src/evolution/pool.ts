// Worker threads that run evolved programs, under a watchdog. `thread.ts` is the other side.
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { isMainThread, Worker, workerData } from 'node:worker_threads';
import { InputError, messageOf, RunError } from '../core/errors.js';
import { ProgramError, type SandboxSettings } from './program.js';

/** A bundler would try to import a `new URL` of this. */
const PACKAGE = pathToFileURL(join(fileURLToPath(import.meta.url), '../../../')).href;

/** Threads always load the built files. A module is named by its place, as in `evolution/arena`. */
export const builtFile = (module: string): string => `${PACKAGE}dist/${module}.js`;

/** The module that a file's URL names, if the file is one of Seasoned's own. */
export const ownModule = (file: string): string | undefined =>
  file.startsWith(PACKAGE) ? /^(?:src|dist)\/(.+)\.[jt]s\b/.exec(file.slice(PACKAGE.length))?.[1] : undefined;

const failures = { ProgramError, InputError, RunError };
export type Outcome = { result: unknown } | { failure: keyof typeof failures; message: string };
export type Answer = Outcome | 'beat';

export function failureAs(error: unknown): Outcome {
  const name = error instanceof Error && error.name in failures ? error.name : 'RunError';
  return { failure: name as keyof typeof failures, message: messageOf(error) };
}

export function resultOf<Result>(outcome: Outcome): Result {
  if ('failure' in outcome) throw new failures[outcome.failure](outcome.message);
  return outcome.result as Result;
}

export interface PoolOptions {
  /** The module whose `doJob` does each job. */
  entry: string;
  /** Functions cannot be sent to a thread, so it loads each domain or simulator from the file that defines it. */
  worlds: { kind: 'domain' | 'simulator'; name: string; file: string; settings?: object }[];
  /** The method's settings, which have the sandbox's among them. */
  settings: SandboxSettings;
}

/** Where jobs run: in this machine's threads, or on a queue's workers. */
export type Jobs<Job> = Pick<Pool<Job>, 'run' | 'close'>;
export type OpenPool = <Job>(options: PoolOptions) => Jobs<Job>;

export const openThreads: OpenPool = (options) => new Pool(options);

/** Room for QuickJS to reach its own limit on recursion before the thread's. */
const resourceLimits = { stackSizeMb: 32, maxOldGenerationSizeMb: 1024 };
const START_SECONDS = 120;
const WATCHDOG_TICKS = 20;

/** The worker's next answer. After any failure but one that it reports itself, the worker is of no more use. */
function answerOf(worker: Worker, seconds: number): Promise<Outcome | { lost: string }> {
  return new Promise((resolve) => {
    const settle = (answer: Parameters<typeof resolve>[0]): void => {
      clearInterval(watchdog);
      worker.off('message', onMessage).off('error', onError).off('exit', onExit);
      resolve(answer);
    };
    // Ticks are counted, and no clock is read, so that a suspended process loses one tick and not its jobs.
    let ticks = 0;
    const tick = (): unknown => ++ticks > WATCHDOG_TICKS && settle({ lost: `It ran for more than ${seconds} s.` });
    const watchdog = setInterval(tick, (seconds * 1000) / WATCHDOG_TICKS);
    const onMessage = (answer: Answer): void => {
      ticks = 0;
      if (answer !== 'beat') settle(answer);
    };
    const onError = (error: Error): void => settle({ lost: `Its thread crashed: ${error.message}` });
    const onExit = (): void => settle({ lost: 'Its thread ended.' });
    worker.on('message', onMessage).on('error', onError).on('exit', onExit);
  });
}

/** Worker threads that take jobs in turn. One that hangs or dies fails its own job, and is replaced. */
export class Pool<Job> {
  readonly #all = new Set<Worker>();
  readonly #idle: Worker[] = [];
  readonly #waiting: (() => void)[] = [];
  #free: number;
  #closed = false;

  constructor(private readonly options: PoolOptions) {
    if (!isMainThread && workerData?.pooled) {
      throw new InputError('It starts a run as it loads. Keep train() and evaluate() in another file.');
    }
    this.#free = options.settings.workers ?? availableParallelism();
  }

  async run<Result>(job: Job): Promise<Result> {
    if (this.#free-- <= 0) await new Promise<void>((resolve) => this.#waiting.push(resolve));
    try {
      const worker = this.#idle.pop() ?? (await this.#start());
      worker.postMessage(job);
      const answer = await answerOf(worker, this.options.settings.programSeconds);
      if ('lost' in answer) {
        await this.#end(worker);
        throw this.#closed ? new RunError('The sandbox was closed.') : new ProgramError(answer.lost);
      }
      this.#idle.push(worker);
      return resultOf(answer);
    } finally {
      this.#free++;
      this.#waiting.shift()?.();
    }
  }

  async close(): Promise<void> {
    this.#closed = true;
    this.#idle.length = 0;
    await Promise.all([...this.#all].map((worker) => this.#end(worker)));
  }

  async #start(): Promise<Worker> {
    if (this.#closed) throw new RunError('The sandbox was closed.');
    // The host's own flags, such as --input-type or a loader, are not meant for this thread.
    const options = { workerData: { pooled: this.options }, execArgv: [], resourceLimits };
    const worker = new Worker(new URL(builtFile('evolution/thread')), options).on('error', () => {});
    this.#all.add(worker);
    const answer = await answerOf(worker, START_SECONDS);
    if ('result' in answer) return worker;
    await this.#end(worker);
    if ('lost' in answer) throw new RunError(`The sandbox did not start. ${answer.lost}`);
    return resultOf(answer);
  }

  async #end(worker: Worker): Promise<void> {
    this.#all.delete(worker);
    await worker.terminate();
  }
}

/** As `Promise.all`, but the error is that of the first job to fail in order, and not in time. */
export async function inOrder<T>(jobs: readonly Promise<T>[]): Promise<T[]> {
  const failed = (await Promise.allSettled(jobs)).find((job) => job.status === 'rejected');
  if (failed) throw failed.reason;
  return Promise.all(jobs);
}
