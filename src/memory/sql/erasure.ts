import { DAY_MS } from '../utility.js';
import { removeEntry } from './entries.js';
import { inScope, scopeRow } from './rows.js';
import type { Query, Result, Tables } from './tables.js';

const SWEEP_BATCH = 1000;
/** How long text outstays its time while its lesson is still to be written. */
const GRACE_MS = DAY_MS;
const WIPE = 'UPDATE recalls SET task = NULL, feedback = NULL, transcript = NULL, wipe_at = NULL, lesson_due_at = NULL';
const EXPIRED = `SELECT key FROM recalls WHERE expires_at <= ?1 LIMIT ${SWEEP_BATCH}`;
const OLD = `SELECT key FROM recalls WHERE wipe_at <= ?1
  AND (lesson_due_at IS NULL OR wipe_at <= ?1 - ${GRACE_MS}) LIMIT ${SWEEP_BATCH}`;

async function forgetScope(db: Tables, name: string): Result<'forget'> {
  const recalls = await db.run('DELETE FROM recalls WHERE scope = ?', name);
  const scope = await scopeRow(db, name);
  if (!scope) return { entries: 0, recalls };
  for (const table of ['vectors', 'staged_vectors', 'outcomes']) {
    await db.run(`DELETE FROM ${table} WHERE entry IN (SELECT key FROM entries WHERE scope = ?)`, scope.key);
  }
  db.dialect.index?.removeScope(scope.key);
  await db.run('DELETE FROM entries WHERE scope = ?', scope.key);
  await db.run('DELETE FROM scopes WHERE key = ?', scope.key);
  return { entries: scope.entries, recalls };
}

async function forgetUnit(db: Tables, unit: string, scope: string | undefined): Result<'forget'> {
  const sql = `SELECT e.key FROM entries e JOIN scopes s ON s.key = e.scope WHERE ${inScope('s.name', scope)} AND unit = ?2`;
  const entries = await db.all<{ key: number }>(sql, scope ?? null, unit);
  for (const { key } of entries) await removeEntry(db, key);
  const recalls = await db.run(
    `DELETE FROM recalls WHERE ${inScope('scope', scope)} AND unit = ?2`,
    scope ?? null,
    unit,
  );
  return { entries: entries.length, recalls };
}

/** The episodes that taught an entry hold the same text, so theirs goes too. Their rewards still count. */
async function forgetEntry(db: Tables, id: string, scope: string): Result<'forget'> {
  const sql = 'SELECT e.key FROM entries e JOIN scopes s ON s.key = e.scope WHERE s.name = ? AND id = ?';
  const entry = await db.get<{ key: number }>(sql, scope, id);
  if (!entry) return { entries: 0, recalls: 0 };
  await removeEntry(db, entry.key);
  return { entries: 1, recalls: await db.run(`${WIPE} WHERE scope = ? AND lesson_entry = ?`, scope, entry.key) };
}

export function forget(db: Tables, { scope, id, unit }: Query<'forget'>): Result<'forget'> {
  if (unit !== undefined) return forgetUnit(db, unit, scope);
  return id !== undefined ? forgetEntry(db, id, scope ?? '') : forgetScope(db, scope ?? '');
}

export async function needsSweep(db: Tables, { now }: Query<'sweep'>): Promise<boolean> {
  return (await db.number(`SELECT EXISTS (${EXPIRED}) OR EXISTS (${OLD})`, now)) > 0;
}

export async function sweep(db: Tables, { now }: Query<'sweep'>): Promise<boolean> {
  const dropped = await db.run(`DELETE FROM recalls WHERE key IN (${EXPIRED})`, now);
  const wiped = await db.run(`${WIPE} WHERE key IN (${OLD})`, now);
  return Math.max(dropped, wiped) === SWEEP_BATCH;
}
