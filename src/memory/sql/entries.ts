import { digestOf } from '../digest.js';
import type { EntryDraft } from '../store.js';
import type { Entry } from '../types.js';
import { worthOf } from '../utility.js';
import { type EntryRow, entryOf, namedEntryRow, scopeKey } from './rows.js';
import { pack, type Query, type Result, type Tables, unpack } from './tables.js';
import { admit, dropVector, putVectors, revise } from './vectors.js';

const textDigest = (intent: string, lesson: string): string => digestOf(intent.trim(), lesson.trim());

export async function insertEntry(
  db: Tables,
  scope: number,
  draft: EntryDraft,
  gist: string | null,
  now: number,
): Promise<number> {
  const { id, intent, lesson, source, standing, history } = draft;
  const revision = await revise(db, scope, 1);
  const key = await db.number(
    `INSERT INTO entries (scope, id, revision, utility, outcomes, total_reward, baseline, absences, worth, copies,
      created_at, digest, gist, unit, source, intent, lesson) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 1, ?, ?, ?, ?, ?, ?, ?)
      RETURNING key`,
    ...[scope, id, revision],
    ...[standing.utility, standing.outcomes, standing.totalReward, standing.baseline, standing.absences],
    ...[worthOf(standing.utility, gist === null, now), draft.createdAt, textDigest(intent, lesson), gist],
    ...[source.unit ?? null, pack(source), pack(intent), pack(lesson)],
  );
  await putVectors(db, [{ key, scope, revision, vector: draft.embedding.vector }]);
  for (const [index, { at, reward, utility }] of history.entries()) {
    const step = standing.outcomes - history.length + index + 1;
    await db.run('INSERT INTO outcomes VALUES (?, ?, ?, ?, ?)', key, step, Date.parse(at), reward, utility);
  }
  return key;
}

export async function removeEntry(db: Tables, key: number): Promise<void> {
  const row = await db.get<EntryRow>('SELECT key, scope, revision FROM entries WHERE key = ?', key);
  if (!row) return;
  await dropVector(db, row);
  await db.run('DELETE FROM outcomes WHERE entry = ?', key);
  await db.run('DELETE FROM entries WHERE key = ?', key);
}

/** Evicts until one more entry fits, so that a new entry is never the one to go. Returns how many went. */
export async function makeRoom(db: Tables, scope: number, maxEntries: number): Promise<number> {
  const excess = (await db.number('SELECT entries FROM scopes WHERE key = ?', scope)) + 1 - maxEntries;
  if (excess <= 0) return 0;
  const sql = 'SELECT key FROM entries WHERE scope = ? ORDER BY worth, key LIMIT ?';
  for (const { key } of await db.all<{ key: number }>(sql, scope, excess)) await removeEntry(db, key);
  return excess;
}

/** The id of the entry that a draft would repeat. A record with a past of its own repeats only its own id. */
async function originalOf(db: Tables, scope: number, draft: EntryDraft): Promise<string | undefined> {
  const byId = await db.get<{ id: string }>('SELECT id FROM entries WHERE scope = ? AND id = ?', scope, draft.id);
  if (byId || draft.source.kind === 'episode' || draft.standing.outcomes > 0) return byId?.id;
  const sql = 'SELECT id FROM entries WHERE scope = ? AND digest = ? AND gist IS NULL ORDER BY key LIMIT 1';
  return (await db.get<{ id: string }>(sql, scope, textDigest(draft.intent, draft.lesson)))?.id;
}

export async function addEntries(db: Tables, { drafts, maxEntries, now }: Query<'addEntries'>): Result<'addEntries'> {
  const totals = { added: 0, evicted: 0 };
  const scopes = new Map<string, number>();
  let dimension: number | undefined;
  for (const draft of drafts) {
    if (draft.embedding.vector.length !== dimension) await admit(db, draft.embedding);
    dimension = draft.embedding.vector.length;
    const scope = scopes.get(draft.scope) ?? (await scopeKey(db, draft.scope));
    scopes.set(draft.scope, scope);
    if ((await originalOf(db, scope, draft)) !== undefined) continue;
    totals.evicted += await makeRoom(db, scope, maxEntries);
    await insertEntry(db, scope, draft, draft.source.kind === 'episode' ? digestOf(draft.lesson) : null, now);
    totals.added++;
  }
  return totals;
}

export async function addEntry(db: Tables, { draft, ...cap }: Query<'addEntry'>): Promise<Entry> {
  await addEntries(db, { drafts: [draft], ...cap });
  const original = await originalOf(db, await scopeKey(db, draft.scope), draft);
  return entryOf(await namedEntryRow(db, draft.scope, original ?? draft.id));
}

export async function editEntry(db: Tables, { scope, id, intent, lesson, now }: Query<'editEntry'>): Promise<Entry> {
  const row = await namedEntryRow(db, scope, id);
  if (intent) {
    await admit(db, intent.embedding);
    await dropVector(db, row);
    row.revision = await revise(db, row.scope, 1);
    await putVectors(db, [{ ...row, vector: intent.embedding.vector }]);
  }
  const text = { intent: intent?.text ?? unpack<string>(row.intent), lesson: lesson ?? unpack<string>(row.lesson) };
  // With no gist it is a person's own: no later lesson or changed reward replaces it.
  await db.run(
    'UPDATE entries SET revision = ?, intent = ?, lesson = ?, digest = ?, gist = NULL, worth = ? WHERE key = ?',
    ...[row.revision, pack(text.intent), pack(text.lesson), textDigest(text.intent, text.lesson)],
    ...[worthOf(row.utility, true, now), row.key],
  );
  return entryOf(await namedEntryRow(db, scope, id));
}
