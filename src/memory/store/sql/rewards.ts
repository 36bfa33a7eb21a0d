// A recall's reward: stores it, and updates the evidence on its candidates and on its scope's lift.
import { mean } from '../../../core/arrays.js';
import { InputError } from '../../../core/errors.js';
import type { Message } from '../../../core/model.js';
import { corrected, type Standing, stepOf, withChangedReward, withReward, worthOf } from '../../evidence.js';
import { isIdle } from '../../lessons/work.js';
import { withOutcome } from '../../lift.js';
import type { Candidacy, Learning } from '../store.js';
import { lifetimeOf } from './guards.js';
import { claimRecalls, mayWrite, reviseWithoutEpisode, taughtBy } from './lessons.js';
import { expiredError, hasExpired, requireRecalls } from './recalls.js';
import { undoRetiring } from './retiring.js';
import { type RecallRow, type StandingRow, standingOf, updateRecord, WORTH } from './rows.js';
import type { Result } from './tables.js';
import { pack, type Query, type Tables, unpack } from './tables.js';

type Outcome = Omit<Query<'reward'>, 'target'>;

/** Once rewarded, a candidate remembers which of its entry's steps that was. */
export type Credited = Candidacy & { step?: number };

/** When a recall's outcome was changed or came late, and its reward until then. A rewind needs these. */
export interface Change {
  at: number;
  from: number | null;
}

/** Two rewards that took their entries in different orders could each wait for the other. */
const inLockOrder = (candidates: Credited[]): Credited[] => candidates.toSorted((left, right) => left.key - right.key);

/** Returns the new standing, unless the entry has gone. */
async function updateStanding(
  db: Tables,
  { key, shown }: Candidacy,
  now: number,
  update: (standing: Standing) => Standing,
): Promise<Standing | undefined> {
  const select = 'SELECT utility, outcomes, total_reward, baseline, absences, gist FROM entries WHERE key = ?';
  const row = await db.get<StandingRow & { gist: string | null }>(select, key);
  if (!row) return undefined;
  const next = update(standingOf(row));
  const worth = shown ? worthOf(next.utility, row.gist === null, now) : null;
  const sql = `UPDATE entries SET utility = ?, outcomes = ?, total_reward = ?, baseline = ?, absences = ?,
    worth = coalesce(${WORTH}, worth) WHERE key = ?`;
  await db.run(sql, next.utility, next.outcomes, next.totalReward, next.baseline, next.absences, worth, key);
  return next;
}

async function count(db: Tables, recall: RecallRow, { reward, settings, now }: Outcome): Promise<void> {
  const rate = settings.learningRate;
  const credited = unpack<Credited[]>(recall.candidates);
  for (const candidate of inLockOrder(credited)) {
    const { key, shown } = candidate;
    const next = await updateStanding(db, candidate, now, (standing) => withReward(standing, shown, reward, rate));
    if (!next) continue;
    if (shown)
      await db.run('INSERT INTO outcomes VALUES (?, ?, ?, ?, ?)', key, next.outcomes, now, reward, next.utility);
    candidate.step = stepOf(next, shown);
  }
  const sql = 'UPDATE recalls SET candidates = ?, rate = ?, rewarded_at = ?, expires_at = NULL WHERE key = ?';
  await db.run(sql, pack(credited), rate, Math.round(now), recall.key);
}

export async function recount(
  db: Tables,
  recall: RecallRow,
  { reward, settings, now }: Learning & { reward: number },
): Promise<void> {
  const change = reward - (recall.reward ?? 0);
  const rate = recall.rate ?? settings.learningRate;
  for (const candidate of inLockOrder(unpack<Credited[]>(recall.candidates))) {
    const { key, shown, step } = candidate;
    if (step === undefined) continue;
    await updateStanding(db, candidate, now, (standing) => withChangedReward(standing, { shown, step }, change, rate));
    if (!shown) continue;
    await db.run('UPDATE outcomes SET reward = ? WHERE entry = ? AND step = ?', reward, key, step);
    const since = 'SELECT step, utility FROM outcomes WHERE entry = ? AND step >= ?';
    for (const later of await db.all<{ step: number; utility: number }>(since, key, step)) {
      const utility = corrected(later.utility, change, later.step - step, rate);
      if (utility === later.utility) continue;
      await db.run('UPDATE outcomes SET utility = ? WHERE entry = ? AND step = ?', utility, key, later.step);
    }
  }
}

/** The turns of a conversation were drawn for together, so they count as one outcome, at their mean reward. */
async function track(db: Tables, recall: RecallRow, reward: number): Promise<void> {
  const { scope, conversation, draw, control, control_share: share, reward: old } = recall;
  if (share === null) return;
  const sql = 'SELECT reward FROM recalls WHERE conversation = ? AND draw = ? AND key <> ? AND reward IS NOT NULL';
  const rows = conversation && draw ? await db.all<{ reward: number }>(sql, conversation, draw, recall.key) : [];
  const others = rows.map((row) => row.reward);
  const before = old === null ? others : [...others, old];
  await updateRecord(db, scope, (record) => ({
    ...withOutcome(
      record,
      { control: control === 1, share },
      mean([...others, reward]),
      before.length > 0 ? mean(before) : undefined,
    ),
    rewarded: record.rewarded + Number(old === null),
  }));
}

/** A correction needs its task. Once the recall has lost that, its lesson may still have it. */
async function withTask(db: Tables, recall: RecallRow, now: number): Promise<RecallRow> {
  if (recall.task !== null) return recall;
  const task = (await taughtBy(db, recall))?.intent;
  if (task === undefined) {
    throw new InputError(
      `The recall "${recall.id}" has lost its task, so it cannot be corrected. Add the lesson instead.`,
    );
  }
  await db.run(
    'UPDATE recalls SET task = ?, wipe_at = ? WHERE key = ?',
    task,
    (await lifetimeOf(db, now)).wipeAt,
    recall.key,
  );
  return { ...recall, task };
}

/**
 * The lesson that a recall has taught stays as it is until the one that follows from the new outcome is ready.
 * Says whether that has fallen due. A late reward counts for nothing, and only its correction is kept.
 */
async function rewardOne(
  db: Tables,
  row: RecallRow,
  outcome: Outcome,
  turns: number | null,
  isLate: boolean,
): Promise<boolean> {
  const { reward, feedback, now } = outcome;
  const isRepeated = row.reward === reward;
  const isKnown = (given: unknown, stored: string | null): boolean => given === undefined || pack(given) === stored;
  if (
    isRepeated &&
    turns === row.turns &&
    isKnown(feedback, row.feedback) &&
    isKnown(outcome.correction, row.correction)
  )
    return false;
  const recall = outcome.correction === undefined ? row : await withTask(db, row, now);
  if (isLate || row.reward !== null) {
    const changes = [...(unpack<Change[] | undefined>(row.changes) ?? []), { at: now, from: row.reward }];
    await db.run('UPDATE recalls SET changes = ? WHERE key = ?', pack(changes), row.key);
  }

  if (!isLate && !isRepeated) await (recall.reward === null ? count : recount)(db, recall, outcome);
  if (!isLate && !isRepeated) await track(db, recall, reward);
  const isWiped = recall.task === null;
  const entry = isWiped ? await reviseWithoutEpisode(db, recall, outcome) : recall.lesson_entry;
  // A reward that now calls the answer right takes back an earlier correction of it.
  const correction = pack(outcome.correction) ?? (reward === 1 && !isRepeated ? null : recall.correction);
  if (recall.correction !== null && correction !== recall.correction) await undoRetiring(db, recall);
  const isDue = recall.transcript !== null || (correction ?? recall.correction) !== null;
  await db.run(
    `UPDATE recalls SET reward = ?, feedback = ?, correction = ?, turns = ?, lesson_due_at = ?,
      lesson_version = lesson_version + 1, lesson_writer = NULL, lesson_entry = ? WHERE key = ?`,
    // Once the text has been wiped, the recall keeps none again.
    ...[
      isLate ? null : reward,
      isWiped ? null : pack(feedback),
      correction,
      turns,
      isDue ? 0 : null,
      entry,
      recall.key,
    ],
  );
  return isDue;
}

const didWork = ({ task, transcript, turns }: RecallRow): boolean =>
  task === null ? turns !== null : !isIdle(unpack(task), unpack<Message[] | undefined>(transcript) ?? []);

/** A try that got no answer and was made again, as after a rate limit, is not a turn of its own. */
const wasRetried = ({ task, transcript }: RecallRow, later: readonly RecallRow[]): boolean =>
  task !== null && transcript === null && later.some((row) => row.task === task);

export async function reward(db: Tables, { target, onlyCorrects, ...outcome }: Query<'reward'>): Result<'reward'> {
  // A rewound recall may still be under way in a running app, so its reward is no error.
  const rows = (await requireRecalls(db, target)).filter(({ rewound }) => rewound === null);
  if (rows.length === 0) return { isDue: false };
  const isChat = 'conversation' in target;
  // One person's words could otherwise be filed under another's task.
  if (isChat && new Set(rows.map(({ unit }) => unit)).size > 1) {
    throw new InputError(
      `Several units have a conversation "${target.conversation}". Reward each recall by its id, and give each chat a name of its own.`,
    );
  }
  const working = isChat ? rows.filter((row, index) => didWork(row) && !wasRetried(row, rows.slice(index + 1))) : rows;
  const last = working.at(-1);
  if (!last && outcome.correction !== undefined)
    throw new InputError('No turn is left to correct. Give the id of its recall.');

  // A turn's own reward says more of it than the chat's does.
  const sharing = isChat ? working.filter((row) => row.reward === null || row.turns !== null) : [];
  let isDue = false;
  for (const row of working) {
    // Words are about the last answer, and would be wrong as a lesson for every task of the chat.
    const own = row === last ? { ...outcome } : { ...outcome, feedback: undefined, correction: undefined };
    const turns = onlyCorrects ? row.turns : sharing.includes(row) ? sharing.length : null;
    if (onlyCorrects || (isChat && turns === null)) {
      own.reward = row.reward ?? own.reward;
      own.feedback ??= unpack(row.feedback);
    }
    const isLate = await hasExpired(db, row, outcome.now);
    if (isLate && own.correction === undefined && row === last) throw expiredError(row);
    if (isLate && own.correction === undefined) continue;
    isDue = (await rewardOne(db, row, own, turns, isLate)) || isDue;
  }
  const { claim } = outcome;
  const isUrgent = last && isDue && outcome.correction !== undefined && claim && (await mayWrite(db, claim));
  return { isDue, job: isUrgent ? (await claimRecalls(db, [last.key], claim))[0] : undefined };
}
