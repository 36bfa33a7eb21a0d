// Adding, changing and removing entries, with the vectors and wordings that go with them.

import { InputError } from '../../../core/errors.js';
import { worthOf } from '../../evidence.js';
import { audienceOf, isOperators, sharingOfEdit } from '../../privacy/sharing.js';
import type { Entry } from '../../types.js';
import { digestOf, isAnonymous } from '../../units.js';
import { type Embedding, type EntryDraft, type Guards, taskDigest } from '../store.js';
import { excessOver, guards } from './guards.js';
import { type EntryRow, entryOf, namedEntryRow, scopeKey, WORTH } from './rows.js';
import { addWordings, dropWordings, sharingIn } from './sharing.js';
import { pack, type Query, type Result, type Tables } from './tables.js';
import { admit, dropVector, embeddingOf, putVectors, replaceVector, revise } from './vectors.js';

const textDigest = (intent: string, lesson: string): string => digestOf(intent.trim(), lesson.trim());

/** An entry with no `gist` is a person's own: no later lesson or changed reward replaces it. */
export async function insertEntry(
  db: Tables,
  scope: number,
  draft: EntryDraft & { gist: string | null; task?: string },
  now: number,
): Promise<number> {
  const { id, intent, lesson, source, sharing, standing, history, gist, task = taskDigest(intent) } = draft;
  const revision = await revise(db, scope, 1);
  const retiredAt = draft.retiredAt === undefined ? null : Date.parse(draft.retiredAt);
  const worth = worthOf(standing.utility, gist === null, now) - Number(retiredAt !== null);
  const key = await db.number(
    `INSERT INTO entries (scope, id, revision, utility, outcomes, total_reward, baseline, absences, worth, copies,
      created_at, digest, gist, task, unit, audience, sharing, source, intent, lesson, pinned, retired_at)
      VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 1, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING key`,
    ...[scope, id, revision],
    ...[standing.utility, standing.outcomes, standing.totalReward, standing.baseline, standing.absences],
    ...[worth, draft.createdAt, textDigest(intent, lesson), gist, task],
    ...[source.unit ?? null, audienceOf(source, sharing), pack(sharing), pack(source), pack(intent), pack(lesson)],
    ...[draft.pinned ? 1 : 0, retiredAt],
  );
  await putVectors(db, [{ key, scope, revision, retired_at: retiredAt, vector: draft.embedding.vector }]);
  await addWordings(db, { key, scope }, draft, sharing);
  for (const [index, { at, reward, utility }] of history.entries()) {
    const step = standing.outcomes - history.length + index + 1;
    await db.run('INSERT INTO outcomes VALUES (?, ?, ?, ?, ?)', key, step, Date.parse(at), reward, utility);
  }
  return key;
}

/** Changes what an entry says, and keeps its id, its standing and its history. Its vector is the caller's to change. */
export async function rewriteEntry(
  db: Tables,
  row: EntryRow,
  next: Pick<EntryDraft, 'intent' | 'lesson' | 'source' | 'sharing'> & { gist: string | null },
  now: number,
): Promise<void> {
  const { intent, lesson, source, sharing, gist } = next;
  await db.run(
    `UPDATE entries SET intent = ?, lesson = ?, source = ?, sharing = ?, audience = ?, digest = ?, gist = ?,
      worth = ${WORTH} WHERE key = ?`,
    ...[pack(intent), pack(lesson), pack(source), pack(sharing), audienceOf(source, sharing)],
    ...[textDigest(intent, lesson), gist, worthOf(row.utility, gist === null, now), row.key],
  );
  if (pack(intent) !== row.intent)
    await db.run('UPDATE entries SET task = ? WHERE key = ?', taskDigest(intent), row.key);
  await dropWordings(db, row.key);
  await addWordings(db, row, next, sharing);
}

/** Puts a retired entry back among those that are searched. With an embedding, any entry gets that as its vector. */
export async function reinstate(db: Tables, row: EntryRow, given?: Embedding): Promise<void> {
  const embedding = given ?? (row.retired_at === null ? undefined : await embeddingOf(db, row.key));
  if (!embedding) return;
  await db.run('UPDATE entries SET retired_at = NULL WHERE key = ?', row.key);
  await replaceVector(db, { ...row, retired_at: null }, embedding);
}

export async function removeEntry(db: Tables, key: number): Promise<void> {
  const sql = 'SELECT key, scope, revision, unit FROM entries WHERE key = ?';
  const row = await db.get<EntryRow & { unit: string | null }>(sql, key);
  if (!row) return;
  if (row.unit !== null && !isAnonymous(row.unit)) db.dialect.remnants?.add(row.unit);
  await dropVector(db, row);
  await dropWordings(db, key);
  await db.run('DELETE FROM outcomes WHERE entry = ?', key);
  await db.run('DELETE FROM entries WHERE key = ?', key);
}

/** Evicts until one more entry fits, so that a new entry is never the one to go. Returns how many went. */
export async function makeRoom(db: Tables, scope: number, cap: Guards): Promise<number> {
  const excess = excessOver(cap, await db.number('SELECT entries FROM scopes WHERE key = ?', scope));
  if (excess === 0) return 0;
  const sql = 'SELECT key FROM entries WHERE scope = ? AND pinned = 0 ORDER BY worth, key LIMIT ?';
  const evicted = await db.all<{ key: number }>(sql, scope, excess);
  for (const { key } of evicted) await removeEntry(db, key);
  return evicted.length;
}

/** The id of the entry that a draft would repeat. A record with a past of its own repeats only its own id. */
async function originalOf(db: Tables, scope: number, draft: EntryDraft): Promise<string | undefined> {
  const byId = await db.get<{ id: string }>('SELECT id FROM entries WHERE scope = ? AND id = ?', scope, draft.id);
  if (byId || draft.source.kind === 'episode' || draft.standing.outcomes > 0) return byId?.id;
  // The `||` keeps it off the index by audience, where each record of an import would be compared with all before it.
  const sql = "SELECT id FROM entries WHERE scope = ? AND digest = ? AND gist IS NULL AND audience || '' = ? LIMIT 1";
  const audience = audienceOf(draft.source, draft.sharing);
  return (await db.get<{ id: string }>(sql, scope, textDigest(draft.intent, draft.lesson), audience))?.id;
}

export async function addEntries(db: Tables, { drafts, now }: Query<'addEntries'>): Result<'addEntries'> {
  const totals = { added: 0, evicted: 0 };
  const [scopes, cap] = [new Map<string, number>(), await guards(db)];
  let dimension: number | undefined;
  for (const draft of drafts) {
    if (draft.embedding.vector.length !== dimension) await admit(db, draft.embedding);
    dimension = draft.embedding.vector.length;
    const scope = scopes.get(draft.scope) ?? (await scopeKey(db, draft.scope));
    scopes.set(draft.scope, scope);
    if ((await originalOf(db, scope, draft)) !== undefined) continue;
    totals.evicted += await makeRoom(db, scope, cap);
    const gist = draft.source.kind === 'episode' ? digestOf(draft.lesson) : null;
    await insertEntry(db, scope, { ...draft, gist }, now);
    totals.added++;
  }
  return totals;
}

export async function addEntry(db: Tables, { draft, now }: Query<'addEntry'>): Promise<Entry> {
  await addEntries(db, { drafts: [draft], now });
  const original = await originalOf(db, await scopeKey(db, draft.scope), draft);
  const row = await namedEntryRow(db, draft.scope, original ?? draft.id);
  // Adding again what a correction had retired is the operator's word that it holds.
  const isSettled = row.retired_at === null && (row.pinned === 1 || !draft.pinned);
  return isSettled ? entryOf(row) : editEntry(db, { scope: draft.scope, id: row.id, pinned: draft.pinned, now });
}

export async function editEntry(db: Tables, query: Query<'editEntry'>): Promise<Entry> {
  const { scope, id, intent, lesson, pinned, replaces, now } = query;
  const row = await namedEntryRow(db, scope, id);
  const old = entryOf(row);
  if (replaces !== undefined && replaces !== old.lesson)
    throw new InputError('The lesson has been changed since you read it, so your edit was not saved.');
  await db.run('UPDATE entries SET pinned = ? WHERE key = ?', Number(pinned ?? row.pinned), row.key);
  await reinstate(db, row, intent?.embedding);
  const isKept = lesson === undefined || lesson === old.lesson || isOperators(old.source);
  const sharing = isKept ? sharingIn(row) : sharingOfEdit(old, sharingIn(row), lesson);
  const text = { intent: intent?.text ?? old.intent, lesson: lesson ?? old.lesson };
  // New words say for themselves which choice they are for.
  const { choice: _, corrects: __, ...origin } = old.source;
  const source = text.lesson === old.lesson ? old.source : origin;
  await rewriteEntry(db, row, { ...text, source, sharing, gist: null }, now);
  return entryOf(await namedEntryRow(db, scope, id));
}
