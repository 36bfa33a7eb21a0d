// A round's candidate, from its lease to its files, and the log that it is trained and tested on.
import { range, slices } from '../../../core/arrays.js';
import { InputError } from '../../../core/errors.js';
import type { Message } from '../../../core/model.js';
import { EVERYONE } from '../../privacy/sharing.js';
import { digestOf } from '../../units.js';
import { errorShareOf, FIRST_SHARE, NO_EVIDENCE } from '../../versions/gate.js';
import type { CanaryTerms, Logged, RoundPlan } from '../../versions/store.js';
import { BASE } from '../../versions/types.js';
import type { Choosing } from '../store.js';
import { hasDied } from './lessons.js';
import type { RecallRow } from './rows.js';
import { pack, type Query, type Result, slots, type Tables, unpack, type Value } from './tables.js';
import {
  activeRows,
  awaitsApproval,
  fallBack,
  makeLive,
  reject,
  requireVersion,
  type Trial,
  traceOf,
} from './versions.js';

const PART_BYTES = 2 ** 20;
const KEYS_AT_A_TIME = 500;

/** The recalls that still have their text, and that no rewind took back. The first condition is that of an index. */
export const KEPT = 'FROM recalls WHERE wipe_at IS NOT NULL AND scope = ?1 AND wipe_at + 0 > ?2 AND rewound IS NULL';
/** An index's condition too, so that a few ratings are found without reading a flood of unrated replies. */
export const RATED = '(correction IS NOT NULL OR reward IS NOT NULL)';
const withOutcome = (unrated: boolean): string =>
  `(correction IS NOT NULL OR transcript IS NOT NULL)${unrated ? '' : ` AND ${RATED}`}`;

type LoggedRow = RecallRow & { delay: number | null; audience: string | null };

async function logged(db: Tables, condition: string, ...values: Value[]): Promise<Logged[]> {
  const sql = `SELECT key, unit, task, transcript, tools, choices, reward, feedback, correction, version, saved_tokens,
    rewarded_at - created_at AS delay, (SELECT audience FROM entries e WHERE e.key = lesson_entry) AS audience`;
  return (await db.all<LoggedRow>(`${sql} ${KEPT} AND ${condition}`, ...values)).map((row) => ({
    key: row.key,
    unit: row.unit ?? undefined,
    task: unpack(row.task),
    transcript: unpack<Message[] | undefined>(row.transcript) ?? [],
    tools: unpack(row.tools),
    choices: unpack<Choosing | undefined>(row.choices)?.choices,
    reward: row.reward ?? undefined,
    feedback: unpack(row.feedback),
    correction: unpack(row.correction),
    delayMs: row.delay ?? undefined,
    version: row.version ?? BASE,
    byStudent: row.saved_tokens !== null,
    isShared: row.audience === EVERYONE,
  }));
}

export function countLogged(db: Tables, { scope, now, unrated, after, limit }: Query<'countLogged'>): Promise<number> {
  const sql = `SELECT count(*) FROM (SELECT 1 ${KEPT} AND key > ?3 AND ${withOutcome(unrated)} LIMIT ?4) kept`;
  return db.number(sql, scope, now, after, limit);
}

export const loggedPage = (db: Tables, { scope, now, unrated, before, limit }: Query<'loggedPage'>) =>
  logged(db, `key < ?3 AND ${withOutcome(unrated)} ORDER BY key DESC LIMIT ?4`, scope, now, before, limit);

export async function loggedByKey(db: Tables, { scope, now, keys }: Query<'loggedByKey'>): Result<'loggedByKey'> {
  const found: Logged[] = [];
  for (const some of slices(keys, KEYS_AT_A_TIME)) {
    const places = range(some.length).map((index) => `?${index + 3}`);
    found.push(...(await logged(db, `key IN (${places.join()}) ORDER BY key`, scope, now, ...some)));
  }
  return found;
}

export function regressions(db: Tables, { scope, now, limit }: Query<'regressions'>): Result<'regressions'> {
  const rolledBack = "SELECT id FROM versions WHERE scope = ?1 AND fate IN ('worse', 'less-rated', 'rolled-back')";
  const condition = `EXISTS (${rolledBack}) AND version IN (${rolledBack}) AND correction IS NOT NULL AND ${RATED}`;
  return logged(db, `${condition} ORDER BY key DESC LIMIT ?3`, scope, now, limit);
}

/** The units of these recalls, or undefined if any has lost its text. */
async function unitsOf(db: Tables, keys: readonly number[]): Promise<Set<string | null> | undefined> {
  const units = new Set<string | null>();
  for (const some of slices(keys, KEYS_AT_A_TIME)) {
    const sql = `SELECT unit FROM recalls WHERE key IN ${slots(some.length)} AND task IS NOT NULL`;
    const rows = await db.all<{ unit: string | null }>(sql, ...some);
    if (rows.length < some.length) return undefined;
    for (const { unit } of rows) units.add(unit);
  }
  return units;
}

/** Lineage is written before any training, so that a unit that is forgotten in mid-round voids it. */
export async function beginRound(db: Tables, query: Query<'beginRound'>): Result<'beginRound'> {
  const { scope, worker, until, latest, draft } = query;
  const [now, { live, canary, candidate }] = [Math.round(query.now), await activeRows(db, scope)];
  const number = (await db.number('SELECT max(number) FROM versions WHERE scope = ?', scope)) + 1;
  const keys = draft.plan.train.map(({ key }) => key);
  const isNext = latest === (number === 1 ? BASE : `v${number - 1}`);
  const other = candidate ?? canary;
  // Erasure waits neither for a canary nor for a person.
  const isFree = !other || (live?.forgotten && (other === canary || awaitsApproval(other)));
  const units = isNext && isFree && (await unitsOf(db, keys));
  if (!units) return undefined;

  if (other) await reject(db, other, 'superseded', now);
  const into = 'versions (scope, id, number, parent, kind, status, created_at';
  if (!live) await db.insertRows(`${into})`, [[scope, BASE, 0, null, 'base', 'live', now]]);
  const born = await db.number('SELECT created_at FROM versions WHERE scope = ? AND id = ?', scope, BASE);
  const id = `v${number}`;
  // Several stores and scopes may keep their rounds in one folder.
  const run = `round-${digestOf(scope, born).replace(/\W|_/g, '').slice(0, 8)}-${id}`;
  const trainedOn = draft.trainedOn ? pack({ ...draft.trainedOn, ...(draft.kind === 'weights' && { run }) }) : null;
  await db.insertRows(`${into}, read_to, trained_to, trained_on, round, worker, held_until)`, [
    [
      ...[scope, id, number, live?.id ?? BASE, draft.kind, 'candidate', now, draft.readTo],
      ...[keys.reduce((most, key) => Math.max(most, key), 0), trainedOn, pack(draft.plan)],
      ...[worker, Math.round(until)],
    ],
  ]);
  await db.insertRows(
    'lineage (scope, version, unit)',
    [...units].map((unit) => [scope, id, traceOf(unit)]),
  );
  return id;
}

export async function holdRound(db: Tables, query: Query<'holdRound'>): Result<'holdRound'> {
  const { scope, id, worker, until, now, writerTokens } = query;
  const sql = `SELECT round, worker, held_until FROM versions
    WHERE scope = ? AND id = ? AND status = 'candidate' AND artifact IS NULL`;
  const row = await db.get<{ round: string; worker: string; held_until: number }>(sql, scope, id);
  if (!row || (row.worker !== worker && row.held_until > now && !hasDied(row.worker))) return undefined;
  const plan = { ...unpack<RoundPlan>(row.round), ...(writerTokens && { writerTokens }) };
  const hold = 'UPDATE versions SET worker = ?, held_until = ?, round = ? WHERE scope = ? AND id = ?';
  await db.run(hold, worker, Math.round(until), pack(plan), scope, id);
  return plan;
}

async function startCanary(db: Tables, scope: string, id: string, terms: CanaryTerms, approvedAt?: number) {
  const earlier = await db.number('SELECT count(trial) FROM versions WHERE scope = ?', scope);
  const errorRate = terms.errorRate * errorShareOf(earlier + 1);
  const trial: Trial = { terms: { ...terms, errorRate }, evidence: NO_EVIDENCE, cursor: 0, approvedAt };
  const start = `UPDATE versions SET status = 'canary', share = ?, trial = ?, round = NULL, worker = NULL
    WHERE scope = ? AND id = ?`;
  await db.run(start, FIRST_SHARE, pack(trial), scope, id);
}

export async function finishRound(db: Tables, { scope, id, worker, result, now }: Query<'finishRound'>): Promise<void> {
  const { candidate } = await activeRows(db, scope);
  const isHeld = await db.get('SELECT 1 FROM versions WHERE scope = ? AND id = ? AND worker = ?', scope, id, worker);
  if (candidate?.id !== id || !isHeld) return;
  const artifact = result?.weights ?? result?.instructions;
  if (!result || !artifact) return reject(db, candidate, result?.fate ?? 'superseded', now);

  const { files = {}, offline, fate, terms } = result;
  for (const [name, bytes] of Object.entries(fate === 'recites' ? {} : files)) {
    for (const part of range(Math.ceil(bytes.length / PART_BYTES))) {
      const piece = bytes.subarray(part * PART_BYTES, (part + 1) * PART_BYTES);
      await db.run('INSERT INTO version_files VALUES (?, ?, ?, ?, ?)', scope, id, name, part, piece);
    }
  }
  // Instructions hold only what three units have in common, which the erasure of one leaves alone everywhere else too.
  if (result.instructions) await db.run('DELETE FROM lineage WHERE scope = ? AND version = ?', scope, id);
  const trained = { ...candidate, artifact: pack(artifact) };
  const update = 'UPDATE versions SET artifact = ?, offline = ?, round = ?, worker = NULL WHERE scope = ? AND id = ?';
  await db.run(update, trained.artifact, offline ? pack(offline) : null, pack({ terms }), scope, id);
  if (fate === 'replacement') return makeLive(db, trained, fate, now);
  if (fate) return reject(db, trained, fate, now);
  if (!result.needsApproval) await startCanary(db, scope, id, terms);
}

export async function approve(db: Tables, { scope, id, now }: Query<'approve'>): Promise<void> {
  const row = await requireVersion(db, scope, id);
  if (row.status === 'canary') return;
  if (!awaitsApproval(row)) {
    const state = row.status === 'candidate' ? 'still being trained' : row.status;
    throw new InputError(`${id} is ${state}. Only a candidate that waits for approval can be approved.`);
  }
  const kept = await db.get<{ round: string }>('SELECT round FROM versions WHERE scope = ? AND id = ?', scope, id);
  await startCanary(db, scope, id, unpack<{ terms: CanaryTerms }>(kept?.round ?? null).terms, now);
}

export async function withdrawLive(db: Tables, { scope, now }: Query<'withdrawLive'>): Promise<void> {
  const { live } = await activeRows(db, scope);
  if (live?.forgotten) await fallBack(db, live, 'forgotten', now);
}
