// SQLite's dialect and transactions, with an erasure that leaves nothing on the disk.
import { RunError } from '../../../core/errors.js';
import { digestOf } from '../../units.js';
import {
  bytesOf,
  type Dialect,
  floatsOf,
  KEYED_TABLES,
  Tables,
  type Transactions,
  VERSION_FILES,
  type Work,
  type Writing,
} from '../sql/tables.js';
import type { Database } from './database.js';
import { codesIn, Finder } from './search.js';

/** In place of a digest among the remnants: the log holds erased text, whoever's it was. */
const IN_THE_LOG = 'log';

function dialectOf(db: Database): Dialect {
  const finder = new Finder(db);
  return {
    encode: bytesOf,
    decode: floatsOf,
    shortlist: (...query) => finder.shortlist(...query),
    index: codesIn(db),
    remnants: {
      add: (name) => db.run('INSERT OR IGNORE INTO remnants VALUES (?)', digestOf(name)),
      has: (name) => db.number('SELECT count(*) FROM remnants WHERE digest IN (?, ?)', digestOf(name), IN_THE_LOG) > 0,
    },
    list: '(SELECT value FROM json_each(?))',
    unpacked: (column) => `${column} ->> '$'`,
    contains: (text, part) => `instr(${text}, ${part})`,
    lastKey: (table) => db.number('SELECT seq FROM sqlite_sequence WHERE name = ?', table),
    continueAfter(table, key) {
      db.run('DELETE FROM sqlite_sequence WHERE name = ?', table);
      db.run('INSERT INTO sqlite_sequence VALUES (?, ?)', table, key);
    },
  };
}

/**
 * SQLite zeroes what it deletes, but not the stale copy that a row can leave when it moves between pages.
 * Emptying a table frees, and so zeroes, all of its pages. Unlike VACUUM, this leaves the bulky vectors alone, and
 * the adapters unless one has been deleted.
 */
function scrub(db: Database, { remnants }: Dialect): void {
  for (const table of [
    ...KEYED_TABLES,
    'versions',
    'lineage',
    ...(remnants?.has(VERSION_FILES) ? [VERSION_FILES] : []),
  ]) {
    db.exec(`CREATE TABLE kept AS SELECT * FROM ${table}; DELETE FROM ${table};
      INSERT INTO ${table} SELECT * FROM kept; DROP TABLE kept`);
  }
  db.exec('DELETE FROM remnants');
}

/** There is one connection, so the caller must let each transaction end before it starts another. */
export function transactionsOf(db: Database): Transactions {
  const tables = new Tables(db.location.path, db, dialectOf(db));
  const write = <T>(work: Work<T>, how?: Writing): Promise<T> => db.write(() => work(tables), { sync: !how?.quick });
  return {
    read: (work) => db.read(() => work(tables)),
    write,
    async erase(work) {
      const erased = await write(async () => {
        const result = await work(tables);
        scrub(db, tables.dialect);
        return result;
      });
      if (db.emptyLog()) return erased;
      await db.write(() => db.run('INSERT OR IGNORE INTO remnants VALUES (?)', IN_THE_LOG));
      throw new RunError(
        `It is forgotten, but a long read by another process keeps old text in ${tables.name}-wal. Forget it again.`,
      );
    },
  };
}
