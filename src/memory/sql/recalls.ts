import { InputError } from '../../core/errors.js';
import type { Candidacy, Moment, RecallName, SavedRecall } from '../store.js';
import { entryOf, entryRows, type RecallRow } from './rows.js';
import { pack, type Query, type Tables, unpack } from './tables.js';

async function liveRecall(db: Tables, { scope, id, now }: RecallName & Moment): Promise<RecallRow | undefined> {
  const sql = 'SELECT * FROM recalls WHERE scope = ? AND id = ? AND (expires_at IS NULL OR expires_at > ?)';
  return db.get(sql, scope, id, now);
}

export async function requireRecall(db: Tables, name: RecallName & Moment): Promise<RecallRow> {
  const row = await liveRecall(db, name);
  if (row) return row;
  throw new InputError(
    `The scope "${name.scope}" has no recall "${name.id}". ` +
      'Give the scope that it was made in. A recall also ends when it is forgotten, or expires with no reward.',
  );
}

export async function findRecall(db: Tables, name: Query<'findRecall'>): Promise<SavedRecall | undefined> {
  const recall = await liveRecall(db, name);
  if (!recall) return undefined;
  const shown = unpack<Candidacy[]>(recall.candidates).filter((candidate) => candidate.shown);
  const rows = await entryRows(db, shown);
  const entries = shown.flatMap(({ key, similarity, utility, outcomes, baseline }) => {
    const row = rows.get(key);
    return row ? { ...entryOf(row), utility, outcomes, baseline, similarity } : [];
  });
  return { control: recall.control === 1, entries };
}

export async function saveRecall(db: Tables, { draft, now }: Query<'saveRecall'>): Promise<SavedRecall | undefined> {
  const { scope, id } = draft;
  const earlier = await findRecall(db, { scope, id, now });
  if (earlier) return earlier;
  // It may replace an expired recall that has not been swept yet.
  await db.run('DELETE FROM recalls WHERE scope = ? AND id = ?', scope, id);
  await db.run(
    `INSERT INTO recalls (scope, id, unit, control, control_share, expires_at, wipe_at, candidates, task)
      VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)`,
    ...[scope, id, draft.unit ?? null, Number(draft.control), draft.controlShare],
    ...[draft.expiresAt, draft.wipeAt, pack(draft.candidates), pack(draft.task)],
  );
  return undefined;
}

export async function withdrawRecall(db: Tables, { scope, id }: Query<'withdrawRecall'>): Promise<void> {
  await db.run("UPDATE recalls SET candidates = '[]' WHERE scope = ? AND id = ? AND reward IS NULL", scope, id);
}

/** A later transcript replaces an earlier one, but only the first brings a lesson due. */
export async function record(db: Tables, query: Query<'record'>): Promise<boolean> {
  const recall = await requireRecall(db, query);
  if (recall.task === null) return false;
  const due = recall.reward !== null && recall.transcript === null;
  const sql = 'UPDATE recalls SET transcript = ?, lesson_due_at = ? WHERE key = ?';
  await db.run(sql, pack(query.transcript), due ? 0 : recall.lesson_due_at, recall.key);
  return due;
}

export async function addChats(db: Tables, { drafts }: Query<'addChats'>): Promise<number> {
  const sql = `INSERT INTO recalls (scope, id, unit, reward, wipe_at, lesson_due_at, task, feedback, transcript)
    VALUES (?, ?, ?, ?, ?, 0, ?, ?, ?) ON CONFLICT DO NOTHING`;
  let added = 0;
  for (const { scope, id, unit, reward, wipeAt, task, feedback, transcript } of drafts) {
    added += await db.run(sql, scope, id, unit ?? null, reward, wipeAt, pack(task), pack(feedback), pack(transcript));
  }
  return added;
}
