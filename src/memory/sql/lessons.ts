import { hostname } from 'node:os';
import { codeOf } from '../../core/errors.js';
import type { Message } from '../../core/model.js';
import { DUPLICATE_SIMILARITY, fileLesson } from '../filing.js';
import type { Capped, LessonDraft, LessonJob } from '../store.js';
import { insertEntry, makeRoom, removeEntry } from './entries.js';
import { nearest } from './nearest.js';
import { type RecallRow, scopeKey } from './rows.js';
import { type Query, type Tables, unpack } from './tables.js';
import { admit } from './vectors.js';

const NEIGHBOURS = 20;
const HOST = `@${hostname()}`;

/** A wrong guess costs only a second call of the model: a lesson is still stored once. */
function hasDied(writer: string): boolean {
  if (!writer.endsWith(HOST)) return false;
  try {
    // Signal 0 sends nothing, and only asks whether the process exists.
    process.kill(Number.parseInt(writer, 10), 0);
    return false;
  } catch (error) {
    return codeOf(error) === 'ESRCH';
  }
}

export async function dueKeys(db: Tables, { now, limit }: Query<'claimLessons'>): Promise<number[]> {
  const due = 'SELECT key FROM recalls WHERE lesson_due_at <= ? ORDER BY lesson_due_at, key LIMIT ?';
  const keys = (await db.all<{ key: number }>(due, now, limit)).map(({ key }) => key);
  if (keys.length > 0) return keys;
  const claimed = 'SELECT key, lesson_writer AS writer FROM recalls WHERE lesson_due_at > ?';
  const abandoned = (await db.all<{ key: number; writer: string }>(claimed, now)).filter(({ writer }) =>
    hasDied(writer),
  );
  return abandoned.slice(0, limit).map(({ key }) => key);
}

function jobOf(row: RecallRow): LessonJob {
  const { key, scope, id, lesson_version: version } = row;
  const [task, transcript] = [unpack<string>(row.task), unpack<Message[]>(row.transcript)];
  const outcome = { reward: row.reward ?? 0, feedback: unpack<string | undefined>(row.feedback) };
  return { key, scope, id, version, unit: row.unit ?? undefined, task, transcript, ...outcome };
}

export async function claimLessons(db: Tables, query: Query<'claimLessons'>): Promise<LessonJob[]> {
  const sql = 'UPDATE recalls SET lesson_due_at = ?, lesson_writer = ? WHERE key = ? RETURNING *';
  const claimed: RecallRow[] = [];
  for (const key of await dueKeys(db, query)) {
    claimed.push(...(await db.all<RecallRow>(sql, query.until, `${process.pid}${HOST}`, key)));
  }
  return claimed.map(jobOf);
}

async function file(db: Tables, draft: LessonDraft, { maxEntries, now }: Capped): Promise<number> {
  const { embedding } = draft;
  const bar = { threshold: DUPLICATE_SIMILARITY, defaultThreshold: DUPLICATE_SIMILARITY };
  const neighbours = draft.merge
    ? await nearest(db, { embedding, scopes: [draft.scope], count: NEIGHBOURS, ...bar })
    : [];
  const place = fileLesson(draft, neighbours);
  if ('mergeInto' in place) {
    await db.run('UPDATE entries SET copies = copies + 1 WHERE key = ?', place.mergeInto);
    return place.mergeInto;
  }
  await admit(db, embedding);
  for (const key of place.replace) await removeEntry(db, key);
  const scope = await scopeKey(db, draft.scope);
  await makeRoom(db, scope, maxEntries);
  return insertEntry(db, scope, draft, draft.gist, now);
}

export async function finishLesson(db: Tables, query: Query<'finishLesson'>): Promise<void> {
  const { key, version, draft } = query;
  const open = 'SELECT 1 FROM recalls WHERE key = ? AND lesson_version = ? AND lesson_due_at IS NOT NULL';
  if (!(await db.get(open, key, version))) return;
  const entry = draft ? await file(db, draft, query) : null;
  await db.run(
    'UPDATE recalls SET lesson_due_at = NULL, lesson_writer = NULL, lesson_entry = ? WHERE key = ?',
    entry,
    key,
  );
}

export async function spendTokens(db: Tables, { day, tokens, cap }: Query<'spendTokens'>): Promise<boolean> {
  const total = (await db.number('SELECT tokens FROM spending WHERE day = ?', day)) + tokens;
  if (total > cap) return false;
  await db.run(
    'INSERT INTO spending VALUES (?, ?) ON CONFLICT (day) DO UPDATE SET tokens = excluded.tokens',
    day,
    total,
  );
  return true;
}
