// A scope's versions: listing them, and every change of which one is live.
import { InputError, suggest } from '../../../core/errors.js';
import { digestOf } from '../../units.js';
import { type Evidence, liftIn, summaryOf } from '../../versions/gate.js';
import type { CanaryTerms, StoredVersion } from '../../versions/store.js';
import { BASE, FATES, type Fate, type Version, type VersionStatus } from '../../versions/types.js';
import { inScope } from './rows.js';
import { pack, type Query, type Result, type Tables, unpack, VERSION_FILES } from './tables.js';

export interface VersionRow {
  scope: string;
  id: string;
  number: number;
  parent: string | null;
  kind: Version['kind'];
  status: VersionStatus;
  share: number;
  created_at: number;
  decided_at: number | null;
  fate: Fate | null;
  forgotten: number;
  read_to: number;
  trained_to: number;
  trained_on: string | null;
  artifact: string | null;
  offline: string | null;
  trial: string | null;
  releases: string | null;
}

/** A time that a version went live. `decided_at` cannot say, as it moves on when the version retires. */
export interface Release {
  at: number;
  isRollBack: boolean;
}

/** A canary as far as it has come. `cursor` is the key of the last draw in its evidence. */
export interface Trial {
  terms: CanaryTerms;
  evidence: Evidence;
  cursor: number;
  /** When it began, where that was not as soon as its version was made. */
  approvedAt?: number;
}

/** All but `round`, which is long. */
const SELECT_VERSIONS = `SELECT scope, id, number, parent, kind, status, share, created_at, decided_at, fate, forgotten,
  read_to, trained_to, trained_on, artifact, offline, trial, releases FROM versions`;

/** How many adapters are kept besides those in service: for a roll-back, and for a look at what failed. */
const KEPT = { retired: 2, rejected: 1 };

export const versionRow = (db: Tables, scope: string, id: string): Promise<VersionRow | undefined> =>
  db.get(`${SELECT_VERSIONS} WHERE scope = ? AND id = ?`, scope, id);

/** A scope has at most one of each, which an index enforces. */
export async function activeRows(db: Tables, scope: string): Promise<Partial<Record<VersionStatus, VersionRow>>> {
  const sql = `${SELECT_VERSIONS} WHERE scope = ? AND status IN ('candidate', 'canary', 'live')`;
  return Object.fromEntries((await db.all<VersionRow>(sql, scope)).map((row) => [row.status, row]));
}

export const artifactIn = (row: VersionRow | undefined): Pick<Version, 'weights' | 'instructions'> =>
  row ? { [row.kind === 'instructions' ? 'instructions' : 'weights']: unpack(row.artifact) } : {};

/** Only a candidate whose round is over has an artifact. */
export const awaitsApproval = ({ status, artifact }: VersionRow): boolean =>
  status === 'candidate' && artifact !== null;

function versionOf(row: VersionRow, canaryShare: number): StoredVersion {
  const { id, scope, kind, status } = row;
  const trial = unpack<Trial | undefined>(row.trial);
  return {
    ...{ id, kind, status, share: status === 'live' ? 1 - canaryShare : row.share },
    lift: trial ? liftIn(trial.evidence) : null,
    scope,
    parent: row.parent ?? undefined,
    createdAt: new Date(row.created_at).toISOString(),
    fate: row.fate ?? undefined,
    decidedAt: row.decided_at === null ? undefined : new Date(row.decided_at).toISOString(),
    trainedOn: unpack(row.trained_on),
    ...artifactIn(row),
    offline: unpack(row.offline),
    canary: trial && summaryOf(trial.evidence, trial.terms),
    awaitsApproval: awaitsApproval(row) || undefined,
    needsReplacing: (status === 'live' && row.forgotten === 1) || undefined,
    readTo: row.read_to,
    trainedTo: row.trained_to,
  };
}

export async function versions(db: Tables, { scope }: Query<'versions'>): Result<'versions'> {
  const sql = `${SELECT_VERSIONS} WHERE ${inScope('scope', scope)} ORDER BY scope, number`;
  const rows = await db.all<VersionRow>(sql, scope ?? null);
  const shares = new Map(rows.flatMap((row) => (row.status === 'canary' ? [[row.scope, row.share]] : [])));
  return rows.map((row) => versionOf(row, shares.get(row.scope) ?? 0));
}

export async function versionFiles(db: Tables, { scope, id }: Query<'versionFiles'>): Result<'versionFiles'> {
  const sql = 'SELECT name, bytes FROM version_files WHERE scope = ? AND version = ? ORDER BY name, part';
  const parts = await db.all<{ name: string; bytes: Uint8Array }>(sql, scope, id);
  const wholeOf = (name: string) => Buffer.concat(parts.flatMap((part) => (part.name === name ? [part.bytes] : [])));
  return Object.fromEntries([...new Set(parts.map(({ name }) => name))].map((name) => [name, wholeOf(name)]));
}

/** Lineage is kept for exactly as long as there are weights to erase. */
async function dropWeights(db: Tables, { scope, id }: Pick<VersionRow, 'scope' | 'id'>): Promise<void> {
  for (const table of ['version_files', 'lineage'])
    await db.run(`DELETE FROM ${table} WHERE scope = ? AND version = ?`, scope, id);
  db.dialect.remnants?.add(VERSION_FILES);
  await db.run('UPDATE versions SET artifact = NULL WHERE scope = ? AND id = ?', scope, id);
}

async function prune(db: Tables, scope: string): Promise<void> {
  const sql = `${SELECT_VERSIONS} WHERE scope = ? AND status = ? AND artifact IS NOT NULL
    ORDER BY decided_at DESC, number DESC`;
  for (const [status, count] of Object.entries(KEPT))
    for (const row of (await db.all<VersionRow>(sql, scope, status)).slice(count)) await dropWeights(db, row);
}

async function move(db: Tables, row: VersionRow, status: VersionStatus, fate: Fate | null, now: number): Promise<void> {
  const sql = `UPDATE versions SET status = ?, share = 0, fate = ?, decided_at = ?, round = NULL, worker = NULL
    WHERE scope = ? AND id = ?`;
  await db.run(sql, status, fate, Math.round(now), row.scope, row.id);
  const isUnsafe = row.forgotten === 1 || fate === 'forgotten' || fate === 'recites';
  if (status !== 'live' && (isUnsafe || (row.status === 'candidate' && row.artifact === null)))
    await dropWeights(db, row);
}

export async function reject(db: Tables, row: VersionRow, fate: Fate, now: number): Promise<void> {
  await move(db, row, 'rejected', fate, now);
  await prune(db, row.scope);
}

/** With `undone`, the version that was live is rejected for that reason. Otherwise it retires. */
export async function makeLive(
  db: Tables,
  row: VersionRow,
  fate: Fate | null,
  now: number,
  undone?: Fate,
): Promise<void> {
  const { live, canary, candidate } = await activeRows(db, row.scope);
  // What is under test must not overturn this choice.
  for (const other of [canary, candidate])
    if (other && other.id !== row.id) await move(db, other, 'rejected', 'superseded', now);
  if (live?.id !== row.id) {
    if (live) await move(db, live, undone ? 'rejected' : 'retired', undone ?? live.fate, now);
    await move(db, row, 'live', fate, now);
    const release: Release = { at: Math.round(now), isRollBack: undone !== undefined };
    const releases = [...(unpack<Release[] | undefined>(row.releases) ?? []), release];
    await db.run('UPDATE versions SET releases = ? WHERE scope = ? AND id = ?', pack(releases), row.scope, row.id);
  }
  // Only now, or the version that goes live could be pruned on its way.
  await prune(db, row.scope);
}

/** Puts the last version that served, of those that still can, in the live version's place. */
export async function fallBack(db: Tables, live: VersionRow, undone: Fate, now: number): Promise<void> {
  const sql = `${SELECT_VERSIONS} WHERE scope = ? AND status = 'retired' AND (artifact IS NOT NULL OR id = '${BASE}')
    ORDER BY decided_at DESC, number DESC LIMIT 1`;
  const row = await db.get<VersionRow>(sql, live.scope);
  if (row) await makeLive(db, row, row.fate, now, undone);
}

export async function requireVersion(db: Tables, scope: string, id: string): Promise<VersionRow> {
  const row = await versionRow(db, scope, id);
  if (row) return row;
  const known = (await versions(db, { scope })).map((version) => version.id);
  const hint = known.length > 0 ? suggest(id, known) : 'No round has been run in it.';
  throw new InputError(`The scope "${scope}" has no version "${id}". ${hint}`);
}

function checkServable({ id, kind, status, artifact, fate }: VersionRow): void {
  if (id === BASE || artifact !== null) return;
  if (status === 'candidate') throw new InputError(`${id} is still being trained. Try again when its round is over.`);
  if (fate === 'no-edit') throw new InputError(`${id} has nothing to serve: ${FATES[fate]}.`);
  const why = fate === 'forgotten' || fate === 'recites' ? FATES[fate] : 'only the newest few are kept';
  throw new InputError(`${id} can no longer serve. Its ${kind} were deleted: ${why}.`);
}

export async function promote(db: Tables, { scope, id, now }: Query<'promote'>): Promise<void> {
  if (id === BASE && !(await activeRows(db, scope)).live) return;
  const row = await requireVersion(db, scope, id);
  checkServable(row);
  await makeLive(db, row, id === BASE ? null : 'promoted', now);
}

/** Undoes a canary or the live version, or goes back to a retired one. */
export async function rollBack(db: Tables, { scope, id, now }: Query<'rollBack'>): Promise<void> {
  const { live, canary } = await activeRows(db, scope);
  if (id === BASE && !live) return;
  const row = id === undefined ? (canary ?? live) : await requireVersion(db, scope, id);
  if (!row || (row.id === BASE && row.status === 'live' && id === undefined))
    throw new InputError(`The scope "${scope}" is on its base version, so there is nothing to roll back.`);
  if (row.status === 'retired' || row.id === BASE) {
    checkServable(row);
    await makeLive(db, row, row.fate, now, live?.id === BASE ? undefined : 'rolled-back');
  } else if (row.status === 'live') await fallBack(db, row, 'rolled-back', now);
  else if (row.status !== 'rejected') await reject(db, row, 'rolled-back', now);
}

/** A version under test must not be promoted on examples or rewards that a rewind has just taken back. */
export async function rewindTests(db: Tables, { scope, now }: Query<'rewind'>): Promise<void> {
  const { canary, candidate } = await activeRows(db, scope);
  const sql = 'SELECT 1 FROM recalls WHERE scope = ? AND rewound = ? AND (key <= ? OR trial = ?) LIMIT 1';
  for (const row of [canary, candidate])
    if (row && (await db.get(sql, scope, Math.round(now), row.trained_to, row.id)))
      await reject(db, row, 'superseded', now);
}

/** The live version's id, if it was trained on what has been forgotten. */
export async function toBeReplaced(db: Tables, { scope }: { scope: string }): Promise<string | undefined> {
  const { live } = await activeRows(db, scope);
  return live?.forgotten ? live.id : undefined;
}

/** A unit as lineage names it. The name itself must go when the unit is forgotten. */
export const traceOf = (unit: string | null): string => digestOf('lineage', unit);

export const trainedOnUnit = (scope: string | undefined): string =>
  `SELECT scope, version FROM lineage WHERE ${inScope('scope', scope)} AND unit = ?2`;

/** A unit that is forgotten or, with `key`, one that has lost words from that recall or a later one. */
export interface Holder {
  scope: string | undefined;
  unit: string | null;
  key?: number;
}

/** Deletes the versions that were trained on it, but for a live one, which is marked to be replaced. Returns all. */
export async function forgetLineage(db: Tables, { scope, unit, key }: Holder, now: number) {
  const trained = await db.all<{ scope: string; version: string }>(trainedOnUnit(scope), scope ?? null, traceOf(unit));
  const found: { scope: string; id: string; isLive: boolean }[] = [];
  for (const { scope, version: id } of trained) {
    const row = await requireVersion(db, scope, id);
    if (row.trained_to < (key ?? 0)) continue;
    found.push({ scope, id, isLive: row.status === 'live' });
    await db.run('UPDATE versions SET forgotten = 1 WHERE scope = ? AND id = ?', scope, id);
    if (key === undefined)
      await db.run('DELETE FROM lineage WHERE scope = ? AND version = ? AND unit = ?', scope, id, traceOf(unit));
    if (row.status === 'candidate' || row.status === 'canary') await reject(db, row, 'forgotten', now);
    else if (row.status !== 'live') await dropWeights(db, row);
  }
  return found;
}
