// One connection to a SQLite file, with its errors in the user's terms.
import { chmodSync, existsSync, statSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { InputError, messageOf, RunError } from '../../../core/errors.js';
import { PRIVATE_FILE, writeAtomically } from '../../../platform/files.js';
import { type Database as Driver, loadSqlite, type Statement } from '../../../platform/sqlite.js';
import type { Awaitable, Value } from '../sql/tables.js';
import { IN_MEMORY } from '../store.js';
import type { Location } from './client.js';

const SMALLEST_DATABASE_BYTES = 512;

export const isBusy = (error: unknown): boolean => /database (table )?is locked/.test(messageOf(error));

/** SQLite's errors, in the user's terms. */
export function explain(error: unknown, { path, lockTimeoutMs }: Location): Error {
  if (error instanceof InputError || error instanceof RunError) return error;
  const cause = messageOf(error);
  if (isBusy(error)) {
    return new RunError(`Another process kept ${path} locked for ${lockTimeoutMs} ms. Nothing was written; try again.`);
  }
  if (/not a database|malformed/.test(cause)) {
    return new InputError(`${path} is damaged, or is not a memory (${cause}). Restore a copy, or name another file.`);
  }
  if (/unable to open|readonly database/.test(cause)) {
    return new InputError(`${path} cannot be written (${cause}). Check the permissions of the file and its folder.`);
  }
  return new RunError(`The memory at ${path} failed: ${cause}`);
}

export class Database {
  private readonly statements = new Map<string, Statement>();
  private syncing: boolean | undefined;

  constructor(
    private readonly driver: Driver,
    readonly location: Location,
  ) {}

  exec(sql: string): void {
    this.driver.exec(sql);
  }

  all<Row>(sql: string, ...values: Value[]): Row[] {
    return this.use(sql, (statement) => statement.all(...values)) as Row[];
  }

  /** Reads to the end, since a statement left half-read would hold its snapshot open. */
  get<Row>(sql: string, ...values: Value[]): Row | undefined {
    return this.all<Row>(sql, ...values)[0];
  }

  /** The only number that a query selects, or 0. */
  number(sql: string, ...values: Value[]): number {
    return Number(Object.values(this.get<object>(sql, ...values) ?? {})[0] ?? 0);
  }

  /** Returns how many rows changed. */
  run(sql: string, ...values: Value[]): number {
    return Number(this.use(sql, (statement) => statement.run(...values)).changes);
  }

  read<T>(work: () => Awaitable<T>): Promise<T> {
    return this.transaction('BEGIN', work);
  }

  /**
   * Takes the lock first, so that what the work reads is still true when it writes.
   * Without `sync` it survives a crash but does not wait for the disk: the next write that waits takes it along.
   */
  write<T>(work: () => Awaitable<T>, { sync = true } = {}): Promise<T> {
    if (sync !== this.syncing) this.exec(`PRAGMA synchronous = ${sync ? 'FULL' : 'NORMAL'}`);
    this.syncing = sync;
    return this.transaction('BEGIN IMMEDIATE', work);
  }

  /** Moves the write-ahead log into the file and empties it. False if another process was using it all the while. */
  emptyLog(): boolean {
    // SQLite does not wait for another process's checkpoint as it does for a lock.
    return this.persist(() => this.get<{ busy: number }>('PRAGMA wal_checkpoint(TRUNCATE)')?.busy === 0);
  }

  /** Tries until the attempt succeeds or the lock timeout passes. */
  persist(attempt: () => boolean): boolean {
    const deadline = performance.now() + this.location.lockTimeoutMs;
    while (!attempt()) {
      if (performance.now() > deadline) return false;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
    }
    return true;
  }

  /** Only a file's owner may change its mode, so one that belongs to another user stays as it is. */
  makePrivate(): void {
    if (this.location.path === IN_MEMORY) return;
    for (const file of ['', '-wal', '-shm'].map((suffix) => this.location.path + suffix)) {
      const found = statSync(file, { throwIfNoEntry: false });
      if (found && [0, found.uid].includes(process.getuid?.() ?? 0)) chmodSync(file, PRIVATE_FILE.mode);
    }
  }

  async copyTo(path: string): Promise<void> {
    if (existsSync(path)) throw new InputError(`${path} exists already. Remove it, or name another file for the copy.`);
    checkFolder(path);
    await writeAtomically(path, (draft) => {
      writeFileSync(draft, '', PRIVATE_FILE);
      this.run('VACUUM INTO ?', draft);
    });
  }

  close(): void {
    this.driver.close();
  }

  private use<T>(sql: string, work: (statement: Statement) => T): T {
    const statement = this.statements.get(sql) ?? this.driver.prepare(sql);
    this.statements.set(sql, statement);
    try {
      return work(statement);
    } catch (error) {
      // Some drivers report a statement's last error again on its next use.
      this.statements.delete(sql);
      throw error;
    }
  }

  private async transaction<T>(begin: string, work: () => Awaitable<T>): Promise<T> {
    this.exec(begin);
    try {
      const result = await work();
      this.exec('COMMIT');
      return result;
    } catch (error) {
      try {
        this.exec('ROLLBACK');
      } catch {
        // After some errors, such as a full disk, SQLite has rolled back already.
      }
      throw error;
    }
  }
}

function checkFolder(path: string): void {
  if (!existsSync(dirname(path))) throw new InputError(`There is no folder ${dirname(path)}. Create it first.`);
}

/** The file is not opened here: closing it would release the locks of this process's other connections. */
function checkFile(path: string): void {
  checkFolder(path);
  const found = statSync(path, { throwIfNoEntry: false });
  if (found?.isDirectory()) throw new InputError(`${path} is a folder. Name a file in it, such as agent.db.`);
  // SQLite would take a file of one byte for an empty one, and write over it.
  if (found && found.size > 0 && found.size < SMALLEST_DATABASE_BYTES) throw new Error('file is not a database');
}

export async function openDatabase(location: Location): Promise<Database> {
  if (location.path !== IN_MEMORY) checkFile(location.path);
  const { DatabaseSync } = await loadSqlite();
  const db = new Database(new DatabaseSync(location.path), location);
  db.exec(`PRAGMA busy_timeout = ${Math.round(location.lockTimeoutMs)}`);
  return db;
}
