import { InputError } from '../../core/errors.js';
import { type Database, isBusy } from './database.js';

/** "SEAS", which marks a file as a memory. */
const APPLICATION_ID = 0x53454153;

/** The step at index n takes a store from version n to n + 1. A released step never changes: add another. */
export const MIGRATIONS: readonly string[] = [
  `
  CREATE TABLE embedder (only INTEGER PRIMARY KEY CHECK (only = 1), name TEXT NOT NULL, dimension INTEGER NOT NULL);

  -- A scope's revision rises with each vector added or removed. A reader from before its horizon must load it anew.
  CREATE TABLE scopes (
    key INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE, entries INTEGER NOT NULL DEFAULT 0,
    revision INTEGER NOT NULL DEFAULT 0, horizon INTEGER NOT NULL DEFAULT 0, threshold REAL
  );

  -- Copies counts the episodes that taught an entry. Revision is that of its code.
  CREATE TABLE entries (
    key INTEGER PRIMARY KEY AUTOINCREMENT, scope INTEGER NOT NULL, id TEXT NOT NULL, revision INTEGER NOT NULL,
    utility REAL NOT NULL, outcomes INTEGER NOT NULL, total_reward REAL NOT NULL,
    baseline REAL NOT NULL, absences INTEGER NOT NULL, worth REAL NOT NULL, copies INTEGER NOT NULL,
    created_at INTEGER NOT NULL, digest TEXT NOT NULL, gist TEXT, unit TEXT,
    source TEXT NOT NULL, intent TEXT NOT NULL, lesson TEXT NOT NULL
  );
  CREATE INDEX entries_by_scope ON entries (scope);
  CREATE UNIQUE INDEX entries_by_id ON entries (scope, id);
  CREATE INDEX entries_by_digest ON entries (scope, digest);
  CREATE INDEX entries_by_worth ON entries (scope, worth);
  CREATE INDEX entries_by_unit ON entries (unit) WHERE unit IS NOT NULL;

  -- Codes lie together by scope, apart from the floats, so that a scope loads in one short sequential read.
  CREATE TABLE codes (
    scope INTEGER, revision INTEGER, entry INTEGER NOT NULL, code BLOB NOT NULL, PRIMARY KEY (scope, revision)
  ) WITHOUT ROWID;
  CREATE TABLE removals (
    scope INTEGER, revision INTEGER, entry INTEGER NOT NULL, PRIMARY KEY (scope, revision)
  ) WITHOUT ROWID;
  CREATE TABLE vectors (entry INTEGER PRIMARY KEY, vector BLOB NOT NULL);
  CREATE TABLE staged_vectors (entry INTEGER PRIMARY KEY, embedder TEXT NOT NULL, vector BLOB NOT NULL);

  CREATE TABLE outcomes (
    entry INTEGER, step INTEGER, at INTEGER NOT NULL, reward REAL NOT NULL, utility REAL NOT NULL,
    PRIMARY KEY (entry, step)
  ) WITHOUT ROWID;

  -- An imported chat is a recall with no control_share. Each of the three times is null once it no longer applies.
  CREATE TABLE recalls (
    key INTEGER PRIMARY KEY AUTOINCREMENT, scope TEXT NOT NULL, id TEXT NOT NULL, unit TEXT,
    control INTEGER NOT NULL DEFAULT 0, control_share REAL, reward REAL, rate REAL,
    expires_at INTEGER, wipe_at INTEGER, lesson_due_at INTEGER,
    lesson_version INTEGER NOT NULL DEFAULT 0, lesson_writer TEXT, lesson_entry INTEGER,
    candidates TEXT NOT NULL DEFAULT '[]', task TEXT, feedback TEXT, transcript TEXT
  );
  CREATE UNIQUE INDEX recalls_by_id ON recalls (scope, id);
  CREATE INDEX recalls_by_unit ON recalls (unit) WHERE unit IS NOT NULL;
  CREATE INDEX recalls_to_expire ON recalls (expires_at) WHERE expires_at IS NOT NULL;
  CREATE INDEX recalls_to_wipe ON recalls (wipe_at) WHERE wipe_at IS NOT NULL;
  CREATE INDEX recalls_to_learn ON recalls (lesson_due_at) WHERE lesson_due_at IS NOT NULL;

  CREATE TABLE spending (day INTEGER PRIMARY KEY, tokens INTEGER NOT NULL);
  `,
];

function versionOf(db: Database, latest: number): number {
  const { path } = db.location;
  const [owner, version] = [db.number('PRAGMA application_id'), db.number('PRAGMA user_version')];
  const blank = db.number('SELECT count(*) FROM sqlite_master') === 0 && owner === 0 && version === 0;
  if (!blank && owner !== APPLICATION_ID) {
    throw new InputError(`${path} is another program's SQLite database. Give the memory a file of its own.`);
  }
  if (version > latest) {
    throw new InputError(`${path} has schema ${version}, and this Seasoned reads up to ${latest}. Upgrade Seasoned.`);
  }
  return version;
}

function startLog(db: Database): boolean {
  try {
    db.exec('PRAGMA journal_mode = WAL');
    return true;
  } catch (error) {
    // When two processes create one file at once, SQLite refuses one of them without waiting.
    if (isBusy(error)) return false;
    throw error;
  }
}

/** Writes nothing to a file that is not ours, and migrates all the way or not at all. */
export async function prepareSchema(db: Database, migrations: readonly string[]): Promise<void> {
  const found = await db.read(() => versionOf(db, migrations.length));
  db.exec('PRAGMA page_size = 8192; PRAGMA secure_delete = ON; PRAGMA cache_size = -32768');
  db.exec('PRAGMA journal_size_limit = 67108864');
  if (!db.persist(() => startLog(db))) throw new Error('database is locked');
  if (found === migrations.length) return;
  await db.write(() => {
    for (const step of migrations.slice(versionOf(db, migrations.length))) db.exec(step);
    db.exec(`PRAGMA application_id = ${APPLICATION_ID}; PRAGMA user_version = ${migrations.length}`);
  });
}
