// Which version a recall gets, and how the outcomes of those draws decide a canary.
import { instructionsOf } from '../../../core/instructions.js';
import { createRandom } from '../../../core/random.js';
import { ANONYMOUS, digestOf, isAnonymous } from '../../units.js';
import { type Ruling, rulingOn, shareFor, withDraw } from '../../versions/gate.js';
import type { Assignment, Visitor } from '../../versions/store.js';
import { BASE, hostedFingerprint } from '../../versions/types.js';
import { DAY_MS } from '../retention.js';
import type { SavedRecall } from '../store.js';
import { pack, type Query, type Result, type Tables, unpack } from './tables.js';
import { activeRows, artifactIn, makeLive, reject, type Trial, type VersionRow, versionRow } from './versions.js';

/** After this long a silence a conversation takes the live version, or one that lasts for months would never improve. */
const SILENCE_MS = 3_600_000;
/** A canary that nobody rates must not serve untested for ever. */
const LONGEST_MS = 30 * DAY_MS;
const DRAWS_AT_A_TIME = 2000;
/** A draw lasts for one recall for every so many units, or a scope with few of them would never reach a ruling. */
const UNITS_A_RECALL = 20;
/** A unit with more than this many times the average unit's draws gets no more, or it could decide a canary alone. */
const FAIR_SHARES = 3;

interface Turn {
  version: string | null;
  trial: string | null;
  trial_draw: string | null;
  created_at: number;
}
const SELECT_TURN = 'SELECT version, trial, trial_draw, created_at FROM recalls';

/** Only a unit's own turns count, or it could vote in another's draw. A stranger's nameless chat has a new unit each turn. */
function lastTurnOf(db: Tables, visitor: Visitor): Promise<Turn | undefined> | undefined {
  const { scope, unit, conversation, previous, earlierThread } = visitor;
  const links = Object.entries({ conversation, id: previous, thread: earlierThread });
  const [column, name] = links.find(([, value]) => value !== undefined) ?? [];
  if (name === undefined) return undefined;
  const [isOwn, owner] = isAnonymous(unit)
    ? ['unit LIKE ?3', `${ANONYMOUS}%`]
    : ["coalesce(unit, '') = ?3", unit ?? ''];
  // A turn with no version came before the first round, or else failed before it was given one.
  const sql = `${SELECT_TURN} WHERE ${column} = ?1 AND scope = ?2 AND ${isOwn} AND (version IS NOT NULL
    OR created_at <= (SELECT created_at FROM versions WHERE scope = ?2 AND id = '${BASE}')) ORDER BY key DESC LIMIT 1`;
  return db.get(sql, name, scope, owner);
}

/** A person's standing draw in this canary, unless it is time for another. */
async function drawOfUnit(db: Tables, { scope, unit }: Visitor, canary: VersionRow): Promise<Turn | undefined> {
  if (unit === undefined || isAnonymous(unit)) return undefined;
  const { terms, evidence } = unpack<Trial>(canary.trial);
  const span = Math.ceil(terms.units / UNITS_A_RECALL);
  const ofUnit = `${SELECT_TURN} WHERE unit = ? AND scope || '' = ?`;
  const turns = await db.all<Turn>(`${ofUnit} ORDER BY key DESC LIMIT ?`, unit, scope, span);
  const last = turns.find(({ trial }) => trial === canary.id);
  if (last && turns.filter(({ trial_draw }) => trial_draw === last.trial_draw).length < span) return last;
  if (terms.units <= FAIR_SHARES) return undefined;
  const fair = Math.floor((FAIR_SHARES * (evidence.rated.canary.count + evidence.rated.live.count)) / terms.units);
  const sql = `${ofUnit} AND trial = ? AND probability IS NOT NULL ORDER BY key DESC LIMIT ?`;
  const draws = await db.all<Turn>(sql, unit, scope, canary.id, fair + 1);
  return draws.length > fair ? draws[0] : undefined;
}

/** Undefined in a scope that has no versions. A caller gets only those that were made for its model. */
export async function assign(db: Tables, visitor: Visitor, saved?: SavedRecall): Promise<Assignment | undefined> {
  const { live, canary } = await activeRows(db, visitor.scope);
  if (!live) return undefined;
  const { model = '' } = visitor;
  const useOf = (row: VersionRow | undefined): Assignment | undefined => {
    const [{ weights, instructions }, version] = [artifactIn(row), row?.id ?? BASE];
    if (weights && [weights.model, weights.fingerprint].includes(model))
      return { version, sharedNotes: weights.sharedNotes };
    // A model's own name may have a colon, and may come without its provider's.
    if (!instructions || ![model, `:${model}`].map(hostedFingerprint).includes(instructions.fingerprint))
      return undefined;
    return { version, sharedNotes: true, instructions: instructionsOf(instructions.rules) };
  };
  const given = (row: VersionRow | undefined): Assignment => useOf(row) ?? { version: BASE, sharedNotes: true };
  const tested = useOf(canary) && canary;
  const asBefore = ({ version, trial, trial_draw }: Turn): Assignment => ({
    ...given(version === trial ? tested : live),
    trial: trial ?? undefined,
    draw: trial_draw ?? undefined,
  });
  const ifServing = async (id: string | undefined): Promise<VersionRow | undefined> => {
    const row = id === undefined ? undefined : await versionRow(db, visitor.scope, id);
    return row?.status !== 'rejected' && (id === BASE || useOf(row)) ? row : undefined;
  };

  if (saved) return given((await ifServing(saved.version)) ?? live);
  const last = await lastTurnOf(db, visitor);
  if (last && last.trial === tested?.id) return asBefore(last);
  const kept = last && visitor.now - last.created_at < SILENCE_MS && (await ifServing(last.version ?? BASE));
  if (kept) return given(kept);
  if (!tested) return given(live);
  const standing = await drawOfUnit(db, visitor, tested);
  if (standing) return asBefore(standing);
  // By the conversation, so that two of its turns that come at once agree.
  const draw = digestOf(visitor.unit, visitor.conversation ?? [visitor.id]);
  const isCanary = createRandom('canary', visitor.scope, tested.id, draw)() < tested.share;
  return { ...given(isCanary ? tested : live), trial: tested.id, draw, probability: tested.share };
}

interface DrawRow {
  key: number;
  version: string;
  probability: number;
  created_at: number;
  reward: number | null;
}

const IN_DRAW = `FROM recalls turn
  WHERE turn.trial_draw = drawn.trial_draw AND turn.trial = drawn.trial AND turn.scope || '' = drawn.scope`;

/**
 * The draws whose wait is over, in order. Each is read once, so no later change can touch a bet that is settled.
 * Turns that come at once each believe that they made their conversation's draw, and only the first did.
 */
async function ripeDraws(db: Tables, canary: VersionRow, now: number, limit: number): Promise<DrawRow[]> {
  const { terms, cursor } = unpack<Trial>(canary.trial);
  const sql = `SELECT key, version, probability, created_at, (
      SELECT avg(reward) ${IN_DRAW} AND turn.version = drawn.version AND turn.rewarded_at <= drawn.created_at + ?1
    ) AS reward FROM recalls drawn WHERE scope = ?2 AND trial = ?3 AND probability IS NOT NULL AND key > ?4
    AND NOT EXISTS (SELECT 1 ${IN_DRAW} AND turn.key < drawn.key) ORDER BY key LIMIT ?5`;
  const draws = await db.all<DrawRow>(sql, terms.waitMs, canary.scope, canary.id, cursor, limit);
  const unripe = draws.findIndex(({ created_at }) => created_at + terms.waitMs > now);
  return unripe === -1 ? draws : draws.slice(0, unripe);
}

const isOverdue = (canary: VersionRow, now: number): boolean =>
  now - (unpack<Trial>(canary.trial).approvedAt ?? canary.created_at) > LONGEST_MS;

export async function canAdvance(db: Tables, { scope, now }: Query<'advanceCanary'>): Promise<boolean> {
  const { canary } = await activeRows(db, scope);
  return canary !== undefined && (isOverdue(canary, now) || (await ripeDraws(db, canary, now, 1)).length > 0);
}

export async function advanceCanary(db: Tables, { scope, now }: Query<'advanceCanary'>): Result<'advanceCanary'> {
  const { canary } = await activeRows(db, scope);
  if (!canary) return undefined;
  const trial = unpack<Trial>(canary.trial);
  const { terms } = trial;
  const save = (): Promise<number> => {
    const sql = 'UPDATE versions SET trial = ?, share = ? WHERE scope = ? AND id = ?';
    return db.run(sql, pack(trial), shareFor(trial.evidence, terms), scope, canary.id);
  };
  let ruling: Ruling | undefined;
  for (let isFull = true; isFull && !ruling; await save()) {
    const draws = await ripeDraws(db, { ...canary, trial: pack(trial) }, now, DRAWS_AT_A_TIME);
    isFull = draws.length === DRAWS_AT_A_TIME;
    for (const { key, version, probability, reward } of draws) {
      const draw = { isCanary: version === canary.id, probability, reward: reward ?? terms.unratedReward };
      Object.assign(trial, { evidence: withDraw(trial.evidence, draw, terms), cursor: key });
      ruling = rulingOn(trial.evidence, terms);
      // A reader who comes late has more draws than it needed, and must not give up before it has seen them.
      if (ruling && ruling !== 'no-better') break;
    }
    if (isFull && ruling === 'no-better') ruling = undefined;
  }
  if (isOverdue(canary, now)) ruling ??= 'no-better';
  if (ruling === 'better') await makeLive(db, canary, terms.margin > 0 ? 'no-worse' : 'better', now);
  else if (ruling) await reject(db, canary, ruling, now);
  return ruling && canary.id;
}
