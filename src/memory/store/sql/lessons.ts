// The queue of lessons to write, and the filing of each one that is written.

import { hostname } from 'node:os';
import { clamp } from '../../../core/arrays.js';
import { codeOf } from '../../../core/errors.js';
import type { Message } from '../../../core/model.js';
import { firstStanding, headStartLeft, isSuccess, worthOf } from '../../evidence.js';
import { withNewOutcome } from '../../lessons/text.js';
import { withOverride } from '../../lift.js';
import type { Correction, EntrySource } from '../../types.js';
import { digestOf, newId } from '../../units.js';
import {
  type Choosing,
  type Claim,
  fileLesson,
  fileOutcome,
  type Learning,
  type LessonDraft,
  type LessonJob,
  taskDigest,
} from '../store.js';
import { insertEntry, makeRoom, reinstate, removeEntry, rewriteEntry } from './entries.js';
import { guards } from './guards.js';
import { type EntryRow, entryOf, entryRows, type RecallRow, scopeKey, standingOf, updateRecord } from './rows.js';
import { sharingIn } from './sharing.js';
import { floatsOf, type Query, type Tables, unpack } from './tables.js';
import { admit, embedderName, embeddingOf } from './vectors.js';

const HOST = `@${hostname()}`;

/** How a claim or a lease names this process. `own` tells apart those that it holds at once. */
export const processName = (own = ''): string => `${process.pid} ${own}${HOST}`;

/** A wrong guess costs only work done twice: a lesson or a version is still stored once. */
export function hasDied(writer: string): boolean {
  if (!writer.endsWith(HOST)) return false;
  try {
    // Signal 0 sends nothing, and only asks whether the process exists.
    process.kill(Number.parseInt(writer, 10), 0);
    return false;
  } catch (error) {
    return codeOf(error) === 'ESRCH';
  }
}

/** The app's own writer may exist to keep things out, so no other process stands in for it. */
export const mayWrite = async (db: Tables, { ownWriter }: Claim): Promise<boolean> =>
  ownWriter || !(await guards(db)).ownWriter;

export async function dueKeys(db: Tables, { now, limit, ...claim }: Query<'claimLessons'>): Promise<number[]> {
  if (!(await mayWrite(db, claim))) return [];
  const due = 'SELECT key FROM recalls WHERE lesson_due_at <= ? ORDER BY lesson_due_at, key LIMIT ?';
  const keys = (await db.all<{ key: number }>(due, now, limit)).map(({ key }) => key);
  if (keys.length > 0) return keys;
  const claimed = 'SELECT key, lesson_writer AS writer FROM recalls WHERE lesson_due_at > ?';
  const abandoned = (await db.all<{ key: number; writer: string }>(claimed, now)).filter(({ writer }) =>
    hasDied(writer),
  );
  return abandoned.slice(0, limit).map(({ key }) => key);
}

function jobOf(row: RecallRow, embedder: string | undefined): LessonJob {
  const { key, scope, id, lesson_version: version } = row;
  const [task, transcript] = [unpack<string>(row.task), unpack<Message[] | undefined>(row.transcript) ?? []];
  const outcome = {
    reward: row.reward ?? 0,
    feedback: unpack<string | undefined>(row.feedback),
    correction: unpack<Correction | undefined>(row.correction),
  };
  const asked = { choosing: unpack<Choosing | undefined>(row.choices), sharesReward: (row.turns ?? 1) > 1 };
  const embedding = row.vector && embedder ? { embedder, vector: floatsOf(row.vector) } : undefined;
  const origin = { unit: row.unit ?? undefined, imported: row.control_share === null };
  return { key, scope, id, version, task, transcript, embedding, ...origin, ...asked, ...outcome };
}

async function openingOf(db: Tables, { conversation, scope, unit, key }: RecallRow): Promise<string | undefined> {
  if (conversation === null || unit === null) return undefined;
  const sql = `SELECT task FROM recalls WHERE conversation = ? AND scope = ? AND unit = ? AND key < ?
    AND task IS NOT NULL ORDER BY key LIMIT 1`;
  return unpack((await db.get<RecallRow>(sql, conversation, scope, unit, key))?.task ?? null);
}

export async function claimLessons(db: Tables, query: Query<'claimLessons'>): Promise<LessonJob[]> {
  return claimRecalls(db, await dueKeys(db, query), query);
}

export async function claimRecalls(db: Tables, keys: readonly number[], { until }: Claim): Promise<LessonJob[]> {
  const sql = 'UPDATE recalls SET lesson_due_at = ?, lesson_writer = ? WHERE key = ? RETURNING *';
  const claimed: RecallRow[] = [];
  for (const key of keys) claimed.push(...(await db.all<RecallRow>(sql, until, processName(), key)));
  const embedder = await embedderName(db);
  const jobs: LessonJob[] = [];
  for (const row of claimed) jobs.push({ ...jobOf(row, embedder), opening: await openingOf(db, row) });
  return jobs;
}

/** The choice or the corrected answer that an entry is an outcome of, if it is one. */
const evidenceFor = ({ choice, corrects }: EntrySource, gist: string): string | undefined =>
  choice ?? (corrects && gist);

async function file(db: Tables, draft: LessonDraft, { settings, now }: Learning): Promise<number> {
  const scope = await scopeKey(db, draft.scope);
  const sql = `SELECT key, utility, outcomes, total_reward, baseline, absences, gist, source FROM entries
    WHERE scope = ? AND task = ? AND coalesce(unit, '') = ? AND gist IS NOT NULL AND retired_at IS NULL ORDER BY key`;
  const rows = settings.mergeDuplicates
    ? await db.all<EntryRow & { gist: string }>(sql, scope, draft.task, draft.source.unit ?? '')
    : [];
  const subject = evidenceFor(draft.source, draft.gist);
  const siblings = rows
    .filter((row) => evidenceFor(unpack(row.source), row.gist) === subject)
    .map((row) => ({ key: row.key, gist: row.gist, standing: standingOf(row) }));
  const success = isSuccess(draft.source.reward ?? 0, settings.successReward);
  const place = subject === undefined ? fileLesson({ gist: draft.gist, success }, siblings) : fileOutcome(siblings);
  if ('mergeInto' in place) {
    await db.run('UPDATE entries SET copies = copies + 1 WHERE key = ?', place.mergeInto);
    const { utility, baseline } = draft.standing;
    const revive = 'UPDATE entries SET utility = ?, baseline = ?, worth = ? WHERE key = ?';
    if (place.revive) await db.run(revive, utility, baseline, worthOf(utility, false, now), place.mergeInto);
    return place.mergeInto;
  }
  await admit(db, draft.embedding);
  for (const key of place.evict) await removeEntry(db, key);
  await makeRoom(db, scope, await guards(db));
  return insertEntry(db, scope, draft, now);
}

/** Leaves an entry and its history as if its episode had had the new reward from the start. */
async function revise(db: Tables, row: EntryRow, draft: LessonDraft, { settings, now }: Learning): Promise<void> {
  const old = entryOf(row);
  const change = (draft.source.reward ?? 0) - (old.source.reward ?? 0);
  const shifted = (utility: number, outcomes: number): number =>
    clamp(utility + headStartLeft(settings, change, outcomes), 0, 1);
  const utility = shifted(row.utility, row.outcomes);
  await db.run('UPDATE entries SET utility = ? WHERE key = ?', utility, row.key);
  const sql = 'SELECT step, utility FROM outcomes WHERE entry = ?';
  for (const past of change === 0 ? [] : await db.all<{ step: number; utility: number }>(sql, row.key)) {
    const next = shifted(past.utility, past.step);
    if (next === past.utility) continue;
    await db.run('UPDATE outcomes SET utility = ? WHERE entry = ? AND step = ?', next, row.key, past.step);
  }
  // The operator shared the words that they read, and not whatever comes to replace them.
  const everyone = draft.lesson === old.lesson ? sharingIn(row).everyone : undefined;
  const sharing = { ...draft.sharing, everyone };
  if (draft.source.corrects) await reinstate(db, row);
  await rewriteEntry(db, { ...row, utility }, { ...draft, intent: old.intent, sharing }, now);
}

/** Takes one episode from those that taught an entry. It goes with the last, unless a person has made it their own. */
export async function dropCopy(db: Tables, { key, copies, gist }: EntryRow): Promise<void> {
  if (copies === 1 && gist !== null) await removeEntry(db, key);
  else await db.run('UPDATE entries SET copies = copies - 1 WHERE key = ?', key);
}

/** Returns the entry that a recall's lesson is in now. `earlier` is the one that it taught before its outcome changed. */
async function place(
  db: Tables,
  earlier: EntryRow | undefined,
  draft: LessonDraft | undefined,
  learning: Learning,
): Promise<number | null> {
  if (!earlier) return draft ? file(db, draft, learning) : null;
  const succeeded = (reward = 0): boolean => isSuccess(reward, learning.settings.successReward);
  const agrees = draft && succeeded(draft.source.reward) === succeeded(entryOf(earlier).source.reward);
  const isEdited = earlier.gist === null;
  if (isEdited && agrees && !draft.source.corrects) return earlier.key;
  if (draft && !isEdited && ((agrees && !draft.source.corrects) || earlier.copies === 1)) {
    await revise(db, earlier, draft, learning);
    return earlier.key;
  }
  // Other episodes taught it too, or a person has made it their own, or the writer now draws no lesson.
  await dropCopy(db, earlier);
  return draft ? file(db, draft, learning) : null;
}

/** In format 1 an entry could stand for several units' episodes, and it is then only the first one's to change. */
export async function taughtBy(db: Tables, { lesson_entry: key, unit }: RecallRow): Promise<EntryRow | undefined> {
  const row = key === null ? undefined : (await entryRows(db, [{ key }])).get(key);
  return row && entryOf(row).source.unit === (unit ?? undefined) ? row : undefined;
}

export async function finishLessons(db: Tables, { finished, ...learning }: Query<'finishLessons'>): Promise<void> {
  const open =
    'SELECT lesson_entry, unit FROM recalls WHERE key = ? AND lesson_version = ? AND lesson_due_at IS NOT NULL';
  const close = `UPDATE recalls SET lesson_due_at = NULL, lesson_writer = NULL, vector = NULL, lesson_entry = ?
    WHERE key = ?`;
  for (const { key, version, draft } of finished) {
    const recall = await db.get<RecallRow>(open, key, version);
    if (!recall) continue;
    const edge = recall.lesson_entry === null ? draft?.edge : undefined;
    if (draft && edge !== undefined) {
      await updateRecord(db, draft.scope, (record) => withOverride(record, edge));
      await db.run('UPDATE recalls SET edge = ? WHERE key = ?', edge, key);
    }
    await db.run(close, await place(db, await taughtBy(db, recall), draft, learning), key);
  }
}

/** Once a recall's text has been dropped, a changed outcome works from its lesson alone. Returns that lesson's entry. */
export async function reviseWithoutEpisode(
  db: Tables,
  recall: RecallRow,
  query: Omit<Query<'reward'>, 'target'>,
): Promise<number | null> {
  const { reward, feedback, settings, now } = query;
  const row = await taughtBy(db, recall);
  const embedding = row && (await embeddingOf(db, row.key));
  if (!row || !embedding || row.gist === null || entryOf(row).source.corrects) return recall.lesson_entry;
  const [old, sharing] = [entryOf(row), sharingIn(row)];
  const lesson = sharing.phrases ? old.lesson : withNewOutcome(old.lesson, reward, settings.successReward, feedback);
  const draft: LessonDraft = {
    ...old,
    id: newId(),
    lesson,
    source: { ...old.source, recall: recall.id, reward },
    sharing: { ...sharing, everyone: undefined },
    createdAt: now,
    standing: firstStanding(settings, reward),
    history: [],
    embedding,
    task: taskDigest(old.intent),
    gist: lesson === old.lesson ? row.gist : digestOf(lesson),
  };
  return place(db, row, draft, query);
}

export async function spendTokens(db: Tables, { day, tokens, cap }: Query<'spendTokens'>): Promise<boolean> {
  const total = (await db.number('SELECT tokens FROM spending WHERE day = ?', day)) + tokens;
  if (total > cap) return false;
  const sql = 'INSERT INTO spending VALUES (?, ?) ON CONFLICT (day) DO UPDATE SET tokens = excluded.tokens';
  await db.run(sql, day, total);
  return true;
}
