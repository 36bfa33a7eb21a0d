// What the shared SQL needs of a database. A new kind of store supplies `Transactions`, over `Tables` with its `Dialect`.
import { slices } from '../../../core/arrays.js';
import type { Store } from '../store.js';

export type Value = string | number | null | Uint8Array;
export type Awaitable<T> = T | Promise<T>;
export type Query<Name extends keyof Store> = Parameters<Store[Name]>[0];
export type Result<Name extends keyof Store> = ReturnType<Store[Name]>;

export interface Placed {
  key: number;
  scope: number;
  revision: number;
  retired_at?: number | null;
}

/** Narrows a search to the entries of some audiences, or to the pinned ones. */
export type Among = string[] | 'pinned';

export interface Stored {
  key: number;
  vector: Float32Array;
}

/** The tables whose keys are never used twice. */
export const KEYED_TABLES = ['scopes', 'entries', 'recalls'] as const;
type KeyedTable = (typeof KEYED_TABLES)[number];
/** The table of adapters. Among the remnants, it says that one has been deleted. */
export const VERSION_FILES = 'version_files';

/** Reads the nearest `most` of a search's vectors, or all of them. They come among others, and in any order. */
export type Shortlist = (most?: number) => Stored[];

/** What each database does its own way. */
export interface Dialect {
  encode(vector: Float32Array): Value;
  decode(stored: Value): Float32Array;
  /** Finds a scope's `count` nearest vectors above the bar. Retired entries are left out. */
  shortlist(scope: string, vector: Float32Array, count: number, bar: number, among?: Among): Awaitable<Shortlist>;
  /** An index of the dialect's own, to be told of each change to the vectors. */
  index?: {
    add(entry: Placed, vector: Float32Array): void;
    remove(entry: Placed, removedAt: number): void;
    removeScope(scope: number): void;
    outdate(): void;
  };
  /** Where deleting can leave a stale copy on the disk: the scopes and units that may have one since the last erasure. */
  remnants?: { add(name: string): void; has(name: string | undefined): boolean };
  /** What follows `IN` for one parameter that is a JSON list of texts. */
  list: string;
  /** The SQL for a packed column's text, and for the condition that one text holds another. */
  unpacked(column: string): string;
  contains(text: string, part: string): string;
  lastKey(table: KeyedTable): Awaitable<number>;
  continueAfter(table: KeyedTable, key: number): Awaitable<unknown>;
}

/** Free text is stored as JSON, because drivers cut a string at NUL and garble half a surrogate pair. */
export const pack = (value: unknown): string | null => (value === undefined ? null : JSON.stringify(value));
export const unpack = <T>(stored: string | null): T => (stored === null ? undefined : JSON.parse(stored)) as T;

/** Copies, as a driver's bytes may not be aligned. */
export const floatsOf = (bytes: Value): Float32Array => new Float32Array(new Uint8Array(bytes as Uint8Array).buffer);
export const bytesOf = (vector: Float32Array): Uint8Array =>
  new Uint8Array(vector.buffer, vector.byteOffset, vector.byteLength);

export const slots = (count: number): string => `(${Array(count).fill('?').join(', ')})`;

const ROWS_PER_INSERT = 500;

interface Statements {
  all(sql: string, ...values: Value[]): Awaitable<unknown[]>;
  /** Returns how many rows changed. */
  run(sql: string, ...values: Value[]): Awaitable<number>;
}

/** A memory's tables inside one transaction. Its SQL must suit both databases, with `?` or `?1` for parameters. */
export class Tables {
  constructor(
    /** For errors. It holds no password. */
    readonly name: string,
    private readonly statements: Statements,
    readonly dialect: Dialect,
  ) {}

  async all<Row>(sql: string, ...values: Value[]): Promise<Row[]> {
    return (await this.statements.all(sql, ...values)) as Row[];
  }

  async get<Row>(sql: string, ...values: Value[]): Promise<Row | undefined> {
    return (await this.all<Row>(sql, ...values))[0];
  }

  /** The only number that a query selects, or 0. */
  async number(sql: string, ...values: Value[]): Promise<number> {
    return Number(Object.values((await this.get<object>(sql, ...values)) ?? {})[0] ?? 0);
  }

  async run(sql: string, ...values: Value[]): Promise<number> {
    return this.statements.run(sql, ...values);
  }

  /** `into` names a table and its columns. */
  async insertRows(into: string, rows: Value[][]): Promise<void> {
    for (const some of slices(rows, ROWS_PER_INSERT)) {
      await this.run(`INSERT INTO ${into} VALUES ${some.map(({ length }) => slots(length)).join()}`, ...some.flat());
    }
  }
}

export type Work<T> = (db: Tables) => Promise<T>;

export interface Writing {
  /** It need not wait for the disk. */
  quick?: boolean;
  /** Doing it twice would count twice, so it is not tried again when its commit is in doubt. */
  once?: boolean;
  /** It is long, so other writers wait for it. */
  alone?: boolean;
}

/** Work sees no other's changes while it runs. After a conflict or a lost connection it may be run again. */
export interface Transactions {
  read<T>(work: Work<T>): Promise<T>;
  write<T>(work: Work<T>, how?: Writing): Promise<T>;
  /** A write that leaves as little of what it deletes on the disk as the database allows. */
  erase<T>(work: Work<T>): Promise<T>;
}
