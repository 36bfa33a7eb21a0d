import { availableParallelism } from 'node:os';
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';
import { InputError, messageOf, RunError } from '../core/errors.js';
import { ProgramError } from './program.js';

const failures = { ProgramError, InputError, RunError };
export type Outcome = { result: unknown } | { failure: keyof typeof failures; message: string };
type Answer = Outcome | 'beat';

export function failureAs(error: unknown): Outcome {
  const name = error instanceof Error && error.name in failures ? error.name : 'RunError';
  return { failure: name as keyof typeof failures, message: messageOf(error) };
}

export function resultOf<Result>(outcome: Outcome): Result {
  if ('failure' in outcome) throw new failures[outcome.failure](outcome.message);
  return outcome.result as Result;
}

export interface PoolOptions {
  /** The module that calls `serve`. */
  entry: URL;
  /** What its `start` is given. */
  data: unknown;
  size?: number;
  /** How long a job may go without a beat. */
  seconds: number;
}

/** Where jobs run: in this machine's threads, or on a queue's workers. */
export type Jobs<Job> = Pick<Pool<Job>, 'run' | 'close'>;
export type OpenPool = <Job>(options: PoolOptions) => Jobs<Job>;

export const openThreads: OpenPool = (options) => new Pool(options);

/** Room for QuickJS to reach its own limit on recursion before the thread's. */
const resourceLimits = { stackSizeMb: 32, maxOldGenerationSizeMb: 1024 };
const START_SECONDS = 120;
const WATCHDOG_TICKS = 20;

function startWorker({ entry, data }: PoolOptions): Worker {
  // The host's own flags, such as --input-type or a loader, are not meant for this thread.
  const options = { workerData: { pooled: data }, execArgv: [], resourceLimits };
  if (!entry.pathname.endsWith('.ts')) return new Worker(entry, options);
  const source = JSON.stringify(entry.href);
  const jiti = `require('node:module').createRequire(${source})('jiti').createJiti(${source}, { interopDefault: false })`;
  return new Worker(`${jiti}.import(${source})`, { ...options, eval: true });
}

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
    this.#free = options.size ?? availableParallelism();
  }

  async run<Result>(job: Job): Promise<Result> {
    if (this.#free-- <= 0) await new Promise<void>((resolve) => this.#waiting.push(resolve));
    try {
      const worker = this.#idle.pop() ?? (await this.#start());
      worker.postMessage(job);
      const answer = await answerOf(worker, this.options.seconds);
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
    const worker = startWorker(this.options).on('error', () => {});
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
  await Promise.allSettled(jobs);
  const results: T[] = [];
  for (const job of jobs) results.push(await job);
  return results;
}

/** A worker's side. `beat` tells the watchdog that a job has moved on to its next episode. */
export async function serve<Data, Job>(
  start: (data: Data, beat: () => void) => Promise<(job: Job) => Promise<unknown>>,
): Promise<void> {
  const send = (answer: Answer): void => parentPort?.postMessage(answer);
  const fail = (error: unknown): void => send(failureAs(error));
  try {
    const work = await start(workerData.pooled, () => send('beat'));
    parentPort?.on('message', (job: Job) =>
      work(job)
        .then((result) => send({ result }))
        .catch(fail),
    );
    send({ result: 'ready' });
  } catch (error) {
    fail(error);
  }
}
