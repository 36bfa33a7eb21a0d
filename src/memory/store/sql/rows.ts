// The rows of the tables, and the look-ups of them that most operations need.

import { InputError } from '../../../core/errors.js';
import type { Standing } from '../../evidence.js';
import { NO_RECORD, type TrackRecord } from '../../lift.js';
import type { Entry } from '../../types.js';
import { pack, slots, type Tables, unpack } from './tables.js';

export interface EntryRow {
  key: number;
  scope: number;
  scope_name: string;
  id: string;
  revision: number;
  utility: number;
  outcomes: number;
  total_reward: number;
  baseline: number;
  absences: number;
  created_at: number;
  copies: number;
  pinned: number;
  retired_at: number | null;
  retired_by: number | null;
  gist: string | null;
  /** Both are null until an entry of format 1 has been reviewed. */
  audience: string | null;
  sharing: string | null;
  source: string;
  intent: string;
  lesson: string;
}

export interface RecallRow {
  key: number;
  scope: string;
  id: string;
  unit: string | null;
  control: number;
  control_share: number | null;
  expires_at: number | null;
  reward: number | null;
  rate: number | null;
  changes: string | null;
  rewound: number | null;
  lesson_due_at: number | null;
  lesson_version: number;
  lesson_entry: number | null;
  candidates: string;
  conversation: string | null;
  draw: string | null;
  turns: number | null;
  choices: string | null;
  correction: string | null;
  task: string | null;
  feedback: string | null;
  transcript: string | null;
  tools: string | null;
  version: string | null;
  saved_tokens: number | null;
  vector: Uint8Array | null;
}

interface ScopeRow {
  key: number;
  entries: number;
  threshold: number | null;
  record: string | null;
}

export const SELECT_ENTRIES = `
  SELECT e.key, e.scope, s.name AS scope_name, id, e.revision, utility, outcomes, total_reward, baseline, absences,
    created_at, copies, pinned, retired_at, retired_by, gist, audience, sharing, source, intent, lesson
  FROM entries e JOIN scopes s ON s.key = e.scope`;

/** A worth that is given as a parameter. A retired entry's is a whole unit less, so that it is evicted first. */
export const WORTH = 'CAST(? AS DOUBLE PRECISION) - CASE WHEN retired_at IS NULL THEN 0 ELSE 1 END';

/** Those that still exist, by key. */
export async function entryRows(db: Tables, wanted: { key: number }[]): Promise<Map<number, EntryRow>> {
  if (wanted.length === 0) return new Map();
  const sql = `${SELECT_ENTRIES} WHERE e.key IN ${slots(wanted.length)}`;
  const rows = await db.all<EntryRow>(sql, ...wanted.map(({ key }) => key));
  return new Map(rows.map((row) => [row.key, row]));
}

export async function namedEntryRow(db: Tables, scope: string, id: string): Promise<EntryRow> {
  const row = await db.get<EntryRow>(`${SELECT_ENTRIES} WHERE s.name = ? AND e.id = ?`, scope, id);
  if (!row) throw new InputError(`The scope "${scope}" has no entry "${id}". Check the id and the scope.`);
  return row;
}

export const scopeRow = (db: Tables, name: string): Promise<ScopeRow | undefined> =>
  db.get('SELECT key, entries, threshold, record FROM scopes WHERE name = ?', name);

/** Creates the scope if need be. */
export async function scopeKey(db: Tables, name: string): Promise<number> {
  return (await scopeRow(db, name))?.key ?? db.number('INSERT INTO scopes (name) VALUES (?) RETURNING key', name);
}

export const trackRecordOf = async (db: Tables, scope: string): Promise<TrackRecord> =>
  unpack<TrackRecord | undefined>((await scopeRow(db, scope))?.record ?? null) ?? NO_RECORD;

export async function updateRecord(
  db: Tables,
  scope: string,
  update: (record: TrackRecord) => TrackRecord,
): Promise<void> {
  const record = pack(update(await trackRecordOf(db, scope)));
  await db.run('UPDATE scopes SET record = ? WHERE key = ?', record, await scopeKey(db, scope));
}

export function entryOf(row: EntryRow): Entry {
  const { id, scope_name: scope, utility, outcomes, baseline } = row;
  const [intent, lesson] = [unpack<string>(row.intent), unpack<string>(row.lesson)];
  const createdAt = new Date(row.created_at).toISOString();
  const entry: Entry = {
    id,
    scope,
    intent,
    lesson,
    utility,
    outcomes,
    baseline,
    source: unpack(row.source),
    createdAt,
  };
  if (row.pinned) entry.pinned = true;
  if (row.retired_at !== null) entry.retiredAt = new Date(row.retired_at).toISOString();
  return entry;
}

export type StandingRow = Pick<EntryRow, 'utility' | 'outcomes' | 'total_reward' | 'baseline' | 'absences'>;

export function standingOf({ utility, outcomes, total_reward, baseline, absences }: StandingRow): Standing {
  return { utility, outcomes, totalReward: total_reward, baseline, absences };
}

/** An SQL condition with one parameter, `?1`, that keeps one scope's rows, or all where the parameter is null. */
export const inScope = (column: string, scope: string | undefined): string =>
  scope === undefined ? 'CAST(?1 AS TEXT) IS NULL' : `${column} = ?1`;
