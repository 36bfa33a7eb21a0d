// A recall's row: making it, finding it again, and giving it a transcript.
import { at } from '../../../core/arrays.js';
import { InputError } from '../../../core/errors.js';
import { choiceIn } from '../../choices.js';
import { workOn } from '../../lessons/work.js';
import { FORGOTTEN } from '../../privacy/quotes.js';
import { correctReply } from '../../transcript.js';
import type { Correction } from '../../types.js';
import { earliestTime, LONGEST_LEAP_MS } from '../retention.js';
import type { Candidacy, ChatDraft, RecallTarget, SavedRecall } from '../store.js';
import { DEFAULT_SCOPE } from '../store.js';
import { clockOf, lifetimeOf } from './guards.js';
import { dropCopy, taughtBy } from './lessons.js';
import { undoRetiring } from './retiring.js';
import { entryOf, entryRows, type RecallRow } from './rows.js';
import { viewsOf } from './sharing.js';
import { bytesOf, pack, type Query, slots, type Tables, unpack } from './tables.js';
import { embedderName } from './vectors.js';

/** Whether a recall can no longer be rewarded. Its task is kept a while longer, for a late correction. */
export async function hasExpired(db: Tables, { expires_at }: RecallRow, now: number): Promise<boolean> {
  return (
    expires_at !== null && expires_at <= now && expires_at <= earliestTime(await clockOf(db, now), now, LONGEST_LEAP_MS)
  );
}

export const expiredError = ({ id }: RecallRow): InputError =>
  new InputError(
    `The recall "${id}" has expired: it had no reward within expiryDays. A correction would still be kept.`,
  );

/** The target's rows in its own scope, oldest first. With none named, that is the default scope or else the only one. */
async function rowsOf(db: Tables, target: RecallTarget): Promise<{ rows: RecallRow[]; scopes: number }> {
  const [column, name] = 'id' in target ? ['id', target.id] : ['conversation', target.conversation];
  const inside = (scope: string) =>
    db.all<RecallRow>(`SELECT * FROM recalls WHERE scope = ? AND ${column} = ? ORDER BY key`, scope, name);
  const rows = await inside(target.scope ?? DEFAULT_SCOPE);
  if (rows.length > 0) return { rows, scopes: 1 };
  const others = await db.all<{ scope: string }>(
    `SELECT DISTINCT scope FROM recalls WHERE ${column} = ? LIMIT 2`,
    name,
  );
  const isFound = target.scope === undefined && others.length === 1;
  return { rows: isFound ? await inside(at(others, 0).scope) : [], scopes: others.length };
}

export async function requireRecalls(db: Tables, target: RecallTarget): Promise<RecallRow[]> {
  const { rows, scopes } = await rowsOf(db, target);
  if (rows.length > 0) return rows;
  const what = 'id' in target ? `recall "${target.id}"` : `conversation "${target.conversation}"`;
  if (scopes > 0 && target.scope === undefined)
    throw new InputError(`Several scopes have a ${what}. Give its \`scope\`.`);
  const absent = target.scope === undefined ? `There is no ${what}` : `The scope "${target.scope}" has no ${what}`;
  const cause =
    scopes > 0
      ? 'It was made in another scope, so give that one.'
      : 'It was never made, was forgotten, or had no reward and is older than transcriptDays.';
  throw new InputError(`${absent}. ${cause}`);
}

export async function findRecall(db: Tables, name: Query<'findRecall'>): Promise<SavedRecall | undefined> {
  const sql = 'SELECT * FROM recalls WHERE scope = ? AND id = ?';
  const recall =
    name.scope === undefined ? (await rowsOf(db, name)).rows[0] : await db.get<RecallRow>(sql, name.scope, name.id);
  if (!recall || (await hasExpired(db, recall, name.now))) return undefined;
  const shown = unpack<Candidacy[]>(recall.candidates).filter((candidate) => candidate.shown);
  const [unit, rows] = [recall.unit ?? undefined, await entryRows(db, shown)];
  const isChoice = (key: number): boolean => shown.some((each) => each.key === key && each.view === 'choice');
  const views = await viewsOf(db, [...rows.values()], { unit, successReward: name.successReward }, isChoice);
  const entries = shown.flatMap(({ key, similarity, utility, outcomes, baseline }) => {
    const view = views.get(key);
    return view ? { ...view.entry, utility, outcomes, baseline, similarity } : [];
  });
  const [control, version] = [recall.control === 1, recall.version ?? undefined];
  return { unit, task: unpack(recall.task), control, version, entries, choosing: unpack(recall.choices) };
}

export async function saveRecall(db: Tables, query: Query<'saveRecall'>): Promise<SavedRecall | undefined> {
  const { scope, id, draft, now } = query;
  const earlier = await findRecall(db, query);
  if (earlier) return earlier;
  // It may replace an expired recall that has not been swept yet.
  await db.run('DELETE FROM recalls WHERE scope = ? AND id = ?', scope, id);
  const { createdAt, expiresAt, wipeAt } = await lifetimeOf(db, now);
  const { embedding, arm, assignment } = draft;
  const { version = null, trial = null, draw = null, probability = null } = assignment ?? {};
  const vector = embedding && embedding.embedder === (await embedderName(db)) ? bytesOf(embedding.vector) : null;
  await db.run(
    `INSERT INTO recalls (scope, id, unit, control, control_share, created_at, expires_at, wipe_at, candidates, task,
      vector, conversation, choices, draw, tokens, version, trial, trial_draw, probability, thread) VALUES ${slots(20)}`,
    ...[scope, id, draft.unit ?? null, Number(arm.control), arm.share],
    ...[createdAt, expiresAt, wipeAt, pack(draft.candidates), pack(draft.task), vector],
    ...[draft.conversation ?? null, pack(draft.choosing), arm.draw ?? null, draft.tokens],
    ...[version, trial, draw, probability, (assignment && draft.thread) ?? null],
  );
  return undefined;
}

export async function withdrawRecall(db: Tables, { scope, id, choosing }: Query<'withdrawRecall'>): Promise<void> {
  const sql =
    "UPDATE recalls SET candidates = '[]', tokens = 0, choices = ? WHERE scope = ? AND id = ? AND reward IS NULL";
  await db.run(sql, pack(choosing), scope, id);
}

/** A later transcript replaces an earlier one, but only the first brings a lesson due. */
export async function record(db: Tables, query: Query<'record'>): Promise<boolean> {
  const recall = at(await requireRecalls(db, query), 0);
  if (await hasExpired(db, recall, query.now)) throw expiredError(recall);
  if (query.unit !== undefined && query.unit !== recall.unit) {
    throw new InputError(`The recall "${query.id}" is another unit's. Give each task an id of its own.`);
  }
  if (recall.task === null) return false;
  const due = recall.reward !== null && recall.transcript === null && recall.rewound === null;
  const sql = 'UPDATE recalls SET transcript = ?, tools = ?, saved_tokens = ?, lesson_due_at = ? WHERE key = ?';
  // A task that a student began stays its own, or its steps would be trained on as its teacher's.
  const { transcript, tools, savedTokens = recall.saved_tokens } = query;
  await db.run(sql, pack(transcript), pack(tools), savedTokens, due ? 0 : recall.lesson_due_at, recall.key);
  return due;
}

/** Notes on a chat's lesson which choices it is evidence of, and leaves its words and its standing alone. */
async function noteChoices(db: Tables, row: RecallRow, { transcript, choosing }: ChatDraft): Promise<void> {
  const entry = await taughtBy(db, row);
  if (!entry || entry.gist === null || !choosing) return;
  const [{ source }, correction] = [entryOf(entry), unpack<Correction | undefined>(row.correction)];
  if (source.recall !== row.id) return;
  const { answer, calls } = workOn(unpack(row.task), transcript, true);
  const made = choiceIn({ content: answer, toolCalls: calls }, choosing.choices);
  const choice = correction === undefined ? made : choiceIn(correctReply(correction), choosing.choices);
  const corrects = source.corrects && { ...source.corrects, choice: made === choice ? undefined : made };
  await db.run('UPDATE entries SET source = ? WHERE key = ?', pack({ ...source, choice, corrects }), entry.key);
}

/** A lesson for another of the chat's requests cannot be revised into the correction's, so it goes. */
async function correctChat(db: Tables, row: RecallRow, { task, correction }: ChatDraft): Promise<void> {
  const isMoved = pack(task) !== row.task;
  const entry = isMoved ? await taughtBy(db, row) : undefined;
  if (entry) await dropCopy(db, entry);
  if (row.correction !== null) await undoRetiring(db, row);
  const sql = `UPDATE recalls SET task = ?, correction = ?, lesson_entry = ?, lesson_due_at = 0,
    lesson_version = lesson_version + 1, lesson_writer = NULL WHERE key = ?`;
  await db.run(sql, pack(task), pack(correction), isMoved ? null : row.lesson_entry, row.key);
}

/** Gives a chat that an earlier import brought its new correction, and the tools or choices that it lacked. */
async function amendChat(db: Tables, draft: ChatDraft): Promise<boolean> {
  const { scope, id, unit = '', reward, transcript, correction, tools, choosing } = draft;
  if (correction === undefined && !tools && !choosing) return false;
  const sql = `SELECT * FROM recalls WHERE scope = ? AND id = ? AND control_share IS NULL AND rewound IS NULL
    AND transcript = ? AND reward = ? AND coalesce(unit, '') = ?`;
  const row = await db.get<RecallRow>(sql, scope, id, pack(transcript), reward, unit);
  if (!row) return false;
  // A log overrules neither what `reward` has said since, nor the erasure of a name.
  const isFinal = row.correction !== null && (row.changes !== null || row.correction.includes(FORGOTTEN));
  const isCorrected = correction !== undefined && pack(correction) !== row.correction && !isFinal;
  const [allTools, allChoices] = [row.tools ?? pack(tools), row.choices ?? pack(choosing)];
  if (!isCorrected && allTools === row.tools && allChoices === row.choices) return false;
  await db.run('UPDATE recalls SET tools = ?, choices = ? WHERE key = ?', allTools, allChoices, row.key);
  if (isCorrected) await correctChat(db, row, draft);
  else if (allChoices !== row.choices) await noteChoices(db, row, draft);
  return true;
}

/** A chat that is amended counts as added. */
export async function addChats(db: Tables, { drafts, now }: Query<'addChats'>): Promise<number> {
  const sql = `INSERT INTO recalls (scope, id, unit, reward, created_at, wipe_at, lesson_due_at, task, feedback,
    transcript, correction, tools, choices) VALUES (?, ?, ?, ?, ?, ?, 0, ?, ?, ?, ?, ?, ?)
    ON CONFLICT (scope, id) DO NOTHING`;
  const { createdAt, wipeAt } = await lifetimeOf(db, now);
  let added = 0;
  for (const draft of drafts) {
    const { scope, id, unit, reward, task, feedback, transcript, correction, tools, choosing } = draft;
    const text = [task, feedback, transcript, correction, tools, choosing].map((value) => pack(value));
    const isNew = (await db.run(sql, scope, id, unit ?? null, reward, createdAt, wipeAt, ...text)) > 0;
    if (isNew || (await amendChat(db, draft))) added++;
  }
  return added;
}
