// The queries that show an operator how a scope is faring.
import { clamp } from '../../../core/arrays.js';
import type { Message } from '../../../core/model.js';
import { BASE } from '../../versions/types.js';
import type { Choosing, Timeline } from '../store.js';
import { KEPT, RATED } from './rounds.js';
import type { RecallRow } from './rows.js';
import { type Query, type Result, type Tables, unpack } from './tables.js';
import type { Release } from './versions.js';

const MOST_RECALLS = 100_000;
const MOST_POINTS = 60;
/** The mean of fewer would be mostly noise. */
const RECALLS_A_POINT = 20;

export async function timeline(db: Tables, { scope }: Query<'timeline'>): Promise<Timeline> {
  const latest = `(SELECT key, created_at, reward FROM recalls WHERE scope = ? AND reward IS NOT NULL AND rewound IS NULL
    AND created_at IS NOT NULL AND control_share IS NOT NULL ORDER BY key DESC LIMIT ${MOST_RECALLS}) latest`;
  const count = await db.number(`SELECT count(*) FROM ${latest}`, scope);
  const points = clamp(Math.floor(count / RECALLS_A_POINT), 1, MOST_POINTS);
  const rewards = await db.all<Timeline['rewards'][number]>(
    `SELECT max(created_at) AS at, avg(reward) AS mean, count(*) AS count
      FROM (SELECT created_at, reward, ntile(${points}) OVER (ORDER BY created_at, key) AS part FROM ${latest}) parts
      GROUP BY part ORDER BY part`,
    scope,
  );
  const sql = 'SELECT id, releases FROM versions WHERE scope = ? AND releases IS NOT NULL ORDER BY number';
  const releases = (await db.all<{ id: string; releases: string }>(sql, scope)).flatMap(({ id, releases }) =>
    unpack<Release[]>(releases).map((release) => ({ id, ...release })),
  );
  return { rewards, releases: releases.sort((left, right) => left.at - right.at) };
}

export async function failures(db: Tables, query: Query<'failures'>): Result<'failures'> {
  const { scope, now, successReward, limit, id } = query;
  const sql = `SELECT id, created_at, reward, version, task, transcript, choices, feedback, correction ${KEPT} AND ${RATED}
    AND reward <= ?3 AND reward < 1 AND task IS NOT NULL AND (?5 = '' OR id = ?5)
    ORDER BY key DESC LIMIT ?4`;
  type Row = RecallRow & { created_at: number | null; reward: number };
  return (await db.all<Row>(sql, scope, now, successReward, limit, id ?? '')).map((row) => ({
    id: row.id,
    at: row.created_at ?? undefined,
    reward: row.reward,
    version: row.version ?? BASE,
    task: unpack(row.task),
    reply: unpack<Message[] | undefined>(row.transcript)?.findLast(({ role }) => role === 'assistant'),
    choices: unpack<Choosing | undefined>(row.choices)?.choices,
    feedback: unpack(row.feedback),
    correction: unpack(row.correction),
  }));
}

export async function scopesInUse(db: Tables): Promise<string[]> {
  const sql =
    'SELECT name FROM scopes WHERE entries > 0 OR record IS NOT NULL UNION SELECT scope FROM versions ORDER BY 1';
  return (await db.all<{ name: string }>(sql)).map(({ name }) => name);
}
