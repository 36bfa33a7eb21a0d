// The main thread's side of a SQLite store, which passes each operation to worker.ts.
import { writeFileSync } from 'node:fs';
import { Worker } from 'node:worker_threads';
import { InputError, messageOf, RunError } from '../../../core/errors.js';
import { PRIVATE_FILE } from '../../../platform/files.js';
import { closedError, IN_MEMORY, type Store } from '../store.js';

export interface Location {
  path: string;
  lockTimeoutMs: number;
}

/** Both ways of copying to and from a server run in the worker, where a snapshot can be held throughout. */
export interface SqliteStore extends Store {
  copyFrom(query: { url: string }): Promise<void>;
}

export interface Request {
  name: keyof SqliteStore;
  query: unknown;
}

/** Answers come in the order of the requests. The first answers no request, and lists the operations. */
export type Answer = { value: unknown } | { error: string; input: boolean };

function startWorker(location: Location): Worker {
  // Always the built file, which a thread can load as it is. A bundler would try to pack a path that it can work out.
  const entry = new URL(import.meta.url.replace(/[^/]*$/, '../../../../dist/memory/store/sqlite/worker.js'));
  // The host's own flags, such as --input-type or a loader, are not meant for this thread.
  return new Worker(entry, { workerData: location, execArgv: ['--disable-warning=ExperimentalWarning'] });
}

/**
 * Makes a new file private from its first moment. Not in the worker: closing the file there could release the locks
 * that another of this process's threads had just taken.
 */
function createPrivately(path: string): void {
  try {
    if (path !== IN_MEMORY) writeFileSync(path, '', { ...PRIVATE_FILE, flag: 'wx' });
  } catch {
    // It exists, or opening it will say what is wrong.
  }
}

/** One worker, which keeps the process alive only while a call waits for its answer. */
class Connection {
  readonly opened: Promise<unknown>;
  ended: Error | undefined;
  private readonly worker: Worker;
  private readonly owed: { resolve(value: unknown): void; reject(error: Error): void }[] = [];
  private readonly exited: Promise<void>;

  constructor(location: Location) {
    this.worker = startWorker(location);
    this.opened = this.nextAnswer();
    this.worker.on('message', (answer: Answer) => this.settle(answer));
    this.worker.on('error', (error) => this.end(messageOf(error)));
    this.exited = new Promise((resolve) => this.worker.once('exit', () => resolve(this.end('it exited'))));
  }

  async ask(request: Request): Promise<unknown> {
    if (this.ended) throw this.ended;
    this.worker.postMessage(request);
    return this.nextAnswer();
  }

  async close(): Promise<void> {
    if (!this.ended) await this.ask({ name: 'close', query: undefined });
    await this.gone();
  }

  /** The file is released only once the thread has exited. */
  gone(): Promise<void> {
    this.worker.ref();
    return this.exited;
  }

  private nextAnswer(): Promise<unknown> {
    this.worker.ref();
    return new Promise((resolve, reject) => this.owed.push({ resolve, reject }));
  }

  private settle(answer: Answer): void {
    const waiter = this.owed.shift();
    if (this.owed.length === 0) this.worker.unref();
    if ('value' in answer) waiter?.resolve(answer.value);
    else waiter?.reject(new (answer.input ? InputError : RunError)(answer.error));
  }

  private end(cause: string): void {
    const advice = /Cannot find module/.test(cause) ? ' If you use a bundler, mark "seasoned" as external.' : '';
    this.ended ??= new RunError(`The memory's SQLite thread stopped: ${cause}.${advice}`);
    for (const { reject } of this.owed.splice(0)) reject(this.ended);
  }
}

/** SQLite blocks while it waits for a lock or a disk, so it runs in a thread of its own and timers still fire. */
export async function openSqliteStore(location: Location): Promise<SqliteStore> {
  createPrivately(location.path);
  let connection = new Connection(location);
  const names = (await connection.opened.catch(async (error) => {
    await connection.gone();
    throw error;
  })) as (keyof SqliteStore)[];
  let closed = false;

  const ask = async (request: Request): Promise<unknown> => {
    if (closed) throw closedError();
    // A thread that died, of lack of memory say, must not end a server's memory for good.
    if (connection.ended && location.path !== IN_MEMORY) connection = new Connection(location);
    const current = connection;
    await current.opened;
    return current.ask(request);
  };
  const operations = Object.fromEntries(names.map((name) => [name, (query: unknown) => ask({ name, query })]));
  const close = (): Promise<void> => {
    closed = true;
    return connection.close();
  };
  return { ...operations, close } as SqliteStore;
}
