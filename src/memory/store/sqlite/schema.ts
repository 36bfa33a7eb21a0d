// The tables of a SQLite store, and their migrations.

import { InputError } from '../../../core/errors.js';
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
  `
  -- Each value is JSON: the settings that guard data, and the readings of the clock.
  CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);

  -- Audience says who is shown an entry whole, and sharing what others may see. Both are null, which shows it to
  -- nobody, until the entry has been reviewed. Task is a digest of the task's text. A stale vector is to be made again.
  ALTER TABLE entries ADD audience TEXT;
  ALTER TABLE entries ADD sharing TEXT;
  ALTER TABLE entries ADD task TEXT;
  ALTER TABLE entries ADD stale INTEGER NOT NULL DEFAULT 0;
  UPDATE entries SET audience = 'everyone', sharing = '{}' WHERE source = '{"kind":"added"}';
  UPDATE entries SET stale = 1 WHERE (SELECT name FROM embedder) = 'all-MiniLM-L6-v2';
  CREATE INDEX entries_by_audience ON entries (scope, audience);
  CREATE INDEX entries_by_task ON entries (scope, task) WHERE gist IS NOT NULL;
  CREATE INDEX entries_to_review ON entries (key) WHERE audience IS NULL;
  CREATE INDEX entries_to_refresh ON entries (scope) WHERE stale = 1;

  -- Digests of what each entry says and of who said it, and the wordings that enough units have.
  CREATE TABLE wordings (
    scope INTEGER, wording TEXT, witness TEXT, entry INTEGER, PRIMARY KEY (scope, wording, witness, entry)
  ) WITHOUT ROWID;
  CREATE INDEX wordings_by_entry ON wordings (entry);
  CREATE TABLE common_wordings (scope INTEGER, wording TEXT, PRIMARY KEY (scope, wording)) WITHOUT ROWID;

  -- A recall keeps its task's vector until its lesson is written.
  ALTER TABLE recalls ADD created_at INTEGER;
  ALTER TABLE recalls ADD rewarded_at INTEGER;
  ALTER TABLE recalls ADD vector BLOB;
  CREATE INDEX recalls_by_time ON recalls (created_at) WHERE created_at IS NOT NULL;

  -- A retired entry keeps its vector, has no code, and names the recall whose correction retired it.
  -- A scope's record is the JSON of lift.ts's running sums.
  ALTER TABLE entries ADD pinned INTEGER NOT NULL DEFAULT 0;
  ALTER TABLE entries ADD retired_at INTEGER;
  ALTER TABLE entries ADD retired_by INTEGER;
  CREATE INDEX entries_pinned ON entries (scope) WHERE pinned = 1;
  ALTER TABLE scopes ADD record TEXT;

  -- Draw names what a recall's group was drawn for, and tokens are those that its notes added. Turns counts the recalls
  -- that share its reward, where that was given to its conversation. An expired recall has an expires_at of 0.
  ALTER TABLE recalls ADD conversation TEXT;
  ALTER TABLE recalls ADD choices TEXT;
  ALTER TABLE recalls ADD correction TEXT;
  ALTER TABLE recalls ADD draw TEXT;
  ALTER TABLE recalls ADD tokens INTEGER;
  ALTER TABLE recalls ADD turns INTEGER;
  CREATE INDEX recalls_by_id_alone ON recalls (id);
  CREATE INDEX recalls_by_conversation ON recalls (conversation) WHERE conversation IS NOT NULL;

  -- Rewound is when a rewind took a recall back, after which nothing may be learnt from it. For that, changes lists
  -- its earlier rewards, and edge is what it added to its scope's record by overruling a suggestion.
  ALTER TABLE recalls ADD rewound INTEGER;
  ALTER TABLE recalls ADD changes TEXT;
  ALTER TABLE recalls ADD edge REAL;

  -- A recall's version. During a canary, trial is that one's id, trial_draw names the draw, and probability is set on the
  -- recall that made it. Thread is a digest of a nameless chat so far. Saved_tokens is set where a student answered.
  ALTER TABLE recalls ADD version TEXT;
  ALTER TABLE recalls ADD trial TEXT;
  ALTER TABLE recalls ADD trial_draw TEXT;
  ALTER TABLE recalls ADD probability REAL;
  ALTER TABLE recalls ADD thread TEXT;
  ALTER TABLE recalls ADD tools TEXT;
  ALTER TABLE recalls ADD saved_tokens INTEGER;
  CREATE INDEX recalls_by_trial ON recalls (scope, trial, key) WHERE probability IS NOT NULL;
  CREATE INDEX recalls_by_trial_draw ON recalls (trial_draw) WHERE trial_draw IS NOT NULL;
  CREATE INDEX recalls_by_thread ON recalls (thread) WHERE thread IS NOT NULL;
  CREATE INDEX recalls_spent ON recalls (key) WHERE version IS NOT NULL AND task IS NULL;
  CREATE INDEX recalls_with_text ON recalls (scope, key) WHERE wipe_at IS NOT NULL;
  CREATE INDEX recalls_rated ON recalls (scope, key)
    WHERE wipe_at IS NOT NULL AND (correction IS NOT NULL OR reward IS NOT NULL);

  -- Share is a canary's. Read_to and trained_to are keys of recalls. Round is a candidate's plan, which one worker holds.
  CREATE TABLE versions (
    scope TEXT, id TEXT, number INTEGER NOT NULL, parent TEXT, kind TEXT NOT NULL, status TEXT NOT NULL,
    share REAL NOT NULL DEFAULT 0, created_at INTEGER NOT NULL, decided_at INTEGER, fate TEXT,
    forgotten INTEGER NOT NULL DEFAULT 0, read_to INTEGER NOT NULL DEFAULT 0, trained_to INTEGER NOT NULL DEFAULT 0,
    trained_on TEXT, artifact TEXT, offline TEXT, trial TEXT, worker TEXT, held_until INTEGER, round TEXT,
    PRIMARY KEY (scope, id)
  );
  CREATE UNIQUE INDEX versions_active ON versions (scope, status) WHERE status IN ('candidate', 'canary', 'live');
  CREATE TABLE version_files (
    scope TEXT, version TEXT, name TEXT, part INTEGER, bytes BLOB NOT NULL, PRIMARY KEY (scope, version, name, part)
  );
  -- Digests of the units that each version was trained on.
  CREATE TABLE lineage (scope TEXT, version TEXT, unit TEXT, PRIMARY KEY (unit, scope, version)) WITHOUT ROWID;
  CREATE INDEX lineage_by_version ON lineage (scope, version);

  -- Digests of the scopes and units whose deleted rows may have left stale copies. Format 1 kept no such list, so its
  -- own are zeroed now, in the way of transactions.ts.
  CREATE TABLE remnants (digest TEXT PRIMARY KEY) WITHOUT ROWID;
  CREATE TABLE kept AS SELECT * FROM entries; DELETE FROM entries; INSERT INTO entries SELECT * FROM kept; DROP TABLE kept;
  CREATE TABLE kept AS SELECT * FROM recalls; DELETE FROM recalls; INSERT INTO recalls SELECT * FROM kept; DROP TABLE kept;
  `,
  // The JSON of the times that each version went live.
  'ALTER TABLE versions ADD releases TEXT',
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
  // Format 1 left its files open to other users. After this, their mode is the owner's to choose.
  if (found < 2) db.makePrivate();
  await db.write(() => {
    for (const step of migrations.slice(versionOf(db, migrations.length))) db.exec(step);
    db.exec(`PRAGMA application_id = ${APPLICATION_ID}; PRAGMA user_version = ${migrations.length}`);
  });
}
