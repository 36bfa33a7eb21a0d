// PostgreSQL's dialect, and transactions that outlast conflicts and lost connections.
import { setTimeout as sleep } from 'node:timers/promises';
import type { ClientBase } from 'pg';
import pg from 'pg';
import { codeOf, InputError, messageOf, RunError } from '../../../core/errors.js';
import { causeOf, serverName, unreachable } from '../../../platform/postgres.js';
import { poolOf } from '../../../platform/postgres-pool.js';
import { LONGEST_TIMER_MS } from '../../timing.js';
import { type Dialect, Tables, type Transactions, type Value, type Work, type Writing } from '../sql/tables.js';
import { closedError } from '../store.js';
import { prepareSchema } from './schema.js';

const encode = (vector: Float32Array): string => `[${vector.join()}]`;
const decode = (stored: Value): Float32Array => Float32Array.from(JSON.parse(String(stored)));

/** A scan of one scope, which is exact. An approximate index would miss entries once filtered by scope. */
const NEAREST = `SELECT entry AS key, vector FROM vectors WHERE entry IN (
  SELECT entry FROM vectors JOIN entries e ON e.key = entry WHERE e.scope = (SELECT key FROM scopes WHERE name = ?1)
  AND (?4::text[] IS NULL OR audience = ANY (?4)) AND pinned >= ?5 AND retired_at IS NULL
  ORDER BY vector <#> ?2, entry DESC LIMIT ?3)`;
const SEQUENCE = "pg_get_serial_sequence(?1, 'key')";

function numbered(sql: string): string {
  let position = 0;
  return sql.replace(/\?(\d*)/g, (_, digits: string) => `$${digits || ++position}`);
}

/** Only a search's text can hold NUL, which PostgreSQL refuses. `unpacked` drops it too. */
const withoutNul = (value: Value): Value => (typeof value === 'string' ? value.replaceAll('\0', '') : value);

function tablesOf(client: ClientBase, name: string): Tables {
  const query = (sql: string, values: Value[]) => client.query(numbered(sql), values.map(withoutNul));
  const statements = {
    all: async (sql: string, ...values: Value[]): Promise<unknown[]> => (await query(sql, values)).rows,
    run: async (sql: string, ...values: Value[]): Promise<number> => (await query(sql, values)).rowCount ?? 0,
  };
  const dialect: Dialect = {
    encode,
    decode,
    async shortlist(scope, vector, count, _, among) {
      const values = [scope, encode(vector), count, Array.isArray(among) ? among : null, Number(among === 'pinned')];
      const { rows } = await client.query<{ key: number; vector: Value }>(numbered(NEAREST), values);
      const found = rows.map((row) => ({ key: row.key, vector: decode(row.vector) }));
      return () => found;
    },
    list: '(SELECT json_array_elements_text(?))',
    unpacked: (column) => `unpacked(${column})`,
    contains: (text, part) => `strpos(${text}, ${part}) > 0`,
    lastKey: (table) => db.number(`SELECT pg_sequence_last_value(${SEQUENCE})`, table),
    continueAfter: (table, key) => db.run(`SELECT setval(${SEQUENCE}, ?2)`, table, Math.max(key, 1)),
  };
  const db: Tables = new Tables(name, statements, dialect);
  return db;
}

const RECONNECT_MS = 200;
/** A client that is frozen or cut off in a transaction holds its locks no longer than this. */
const IDLE_LIMIT_MS = 15_000;
/** A network that drops packets would keep a query waiting for a quarter of an hour or more. */
const QUERY_MS = 120_000;

const isConflict = (error: unknown): boolean => /^(40001|40P01|23505)$/.test(codeOf(error) ?? '');

/** The server's own codes for going, coming or being full, or a failure that no server reported. */
function isOutage(error: unknown): boolean {
  if (error instanceof pg.DatabaseError) return /^(08|57P0[123]|53300|25P03)/.test(error.code ?? '');
  return (
    error instanceof Error && ('syscall' in error || 'errors' in error || /connection|timeout/i.test(error.message))
  );
}

/**
 * Writers run side by side, and the server undoes one whose result would depend on another's. That one runs again
 * alone, so it cannot starve. Nothing is kept in a session, so a pooler may hand each transaction any connection.
 */
class Server implements Transactions {
  constructor(
    private readonly pool: pg.Pool,
    private readonly name: string,
    private readonly settings: string,
    private readonly patienceMs: number,
  ) {}

  read<T>(work: Work<T>): Promise<T> {
    return this.persist(work, () => `BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; ${this.settings}`);
  }

  write<T>(work: Work<T>, { once, alone }: Writing = {}): Promise<T> {
    // A writer that is alone needs no checks, and the server's can still blame it for one that has just committed.
    const begin = (hasClashed: boolean): string =>
      alone || hasClashed
        ? `BEGIN ISOLATION LEVEL READ COMMITTED; ${this.settings}; LOCK version IN EXCLUSIVE MODE`
        : `BEGIN ISOLATION LEVEL SERIALIZABLE; ${this.settings}; LOCK version IN ROW SHARE MODE`;
    return this.persist(work, begin, once);
  }

  erase<T>(work: Work<T>): Promise<T> {
    return this.write(work, { alone: true });
  }

  close(): Promise<void> {
    return this.pool.end();
  }

  private async persist<T>(work: Work<T>, begin: (hasClashed: boolean) => string, once = false): Promise<T> {
    if (this.pool.ending) throw closedError();
    const deadline = performance.now() + this.patienceMs;
    let [hasClashed, mayBeWritten] = [false, false];
    for (;;) {
      let [client, isCommitting]: [pg.PoolClient | undefined, boolean] = [undefined, false];
      try {
        client = await this.pool.connect();
        await client.query(begin(hasClashed));
        const result = await work(tablesOf(client, this.name));
        isCommitting = true;
        await client.query('COMMIT');
        client.release();
        return result;
      } catch (error) {
        if (client) await abandon(client, error);
        mayBeWritten ||= isCommitting && isOutage(error);
        if (isConflict(error) && !hasClashed) hasClashed = true;
        else if (isOutage(error) && !(once && mayBeWritten) && performance.now() < deadline) await sleep(RECONNECT_MS);
        else throw this.explain(error, mayBeWritten);
      }
    }
  }

  private explain(error: unknown, mayBeWritten: boolean): unknown {
    if (!(error instanceof pg.DatabaseError) && !isOutage(error)) return error;
    const outcome = mayBeWritten ? 'It may or may not have been written' : 'Nothing was written';
    if (codeOf(error) === '55P03') {
      return new RunError(`Another client kept ${this.name} locked for ${this.patienceMs} ms. ${outcome}; try again.`);
    }
    if (!isOutage(error)) return new RunError(`The memory at ${this.name} failed: ${messageOf(error)}`);
    return new RunError(`${this.name} cannot be reached (${causeOf(error)}). ${outcome}; try again.`);
  }
}

async function abandon(client: pg.PoolClient, cause: unknown): Promise<void> {
  const isSound = !isOutage(cause) && (await client.query('ROLLBACK').catch(() => undefined));
  client.release(!isSound);
}

/** A wrong URL fails at once. Later, an operation waits up to `patienceMs` for a lock or for the server to return. */
export async function connect(url: string, patienceMs: number): Promise<Server> {
  const name = serverName(url);
  const pool = poolOf(url, { query_timeout: Math.min(patienceMs + QUERY_MS, LONGEST_TIMER_MS) });
  try {
    const client = await pool.connect();
    const path = await prepareSchema(client, name).finally(() => client.release());
    const settings = `${path}; SET LOCAL lock_timeout = ${Math.max(patienceMs, 1)};
      SET LOCAL idle_in_transaction_session_timeout = ${IDLE_LIMIT_MS}; SET LOCAL extra_float_digits = 1`;
    return new Server(pool, name, settings, patienceMs);
  } catch (error) {
    await pool.end();
    throw error instanceof InputError ? error : unreachable(name, error);
  }
}
