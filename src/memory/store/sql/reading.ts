// The queries behind lists, exports and the report.
import type { Message, ToolDescriptions } from '../../../core/model.js';
import { folded } from '../../../core/text.js';
import type { Draw } from '../../lift.js';
import { audienceOfUnit, EVERYONE, isOperators } from '../../privacy/sharing.js';
import type { Correction, Entry, EntryOutcome, ListOptions } from '../../types.js';
import type { Summary } from '../store.js';
import {
  type EntryRow,
  entryOf,
  inScope,
  namedEntryRow,
  type RecallRow,
  SELECT_ENTRIES,
  trackRecordOf,
} from './rows.js';
import { sharingIn } from './sharing.js';
import { type Query, type Result, type Tables, unpack, type Value } from './tables.js';

const ORDERS = {
  oldest: 'e.key',
  newest: 'e.key DESC',
  'most-useful': 'utility DESC, outcomes DESC, e.key',
  'least-useful': 'utility, outcomes DESC, e.key',
};

/** A database may know the case of ASCII letters alone, so it is told that of the other letters that are looked for. */
function holding({ dialect }: Tables, part: string, bind: (value: Value) => string): string {
  const wanted = folded(part);
  const forms = [...new Set([...part, ...wanted.toUpperCase(), ...wanted.toUpperCase().toLowerCase()])];
  const swaps = forms
    .filter((letter) => letter > '\x7f' && folded(letter) !== letter)
    .map((letter) => `${bind(letter)}, ${bind(folded(letter))}`);
  const textOf = (column: string): string =>
    swaps.reduce((text, swap) => `replace(${text}, ${swap})`, `lower(${dialect.unpacked(column)})`);
  const parameter = bind(wanted);
  return `(${['intent', 'lesson'].map((column) => dialect.contains(textOf(column), parameter)).join(' OR ')})`;
}

export async function listEntries(db: Tables, query: ListOptions & { minOutcomes?: number }): Promise<Entry[]> {
  const { scope, id, shownTo, containing = [], minOutcomes = 0 } = query;
  const { order = 'oldest', limit = Number.MAX_SAFE_INTEGER, offset = 0 } = query;
  const values: Value[] = [scope ?? null, minOutcomes, limit, offset];
  const bind = (value: Value): string => `?${values.push(value)}`;
  const conditions = [
    `${inScope('s.name', scope)} AND outcomes >= ?2`,
    ...(id === undefined ? [] : [`id = ${bind(id)}`]),
    ...(shownTo === undefined ? [] : [`audience IN (${bind(audienceOfUnit(shownTo ?? undefined))}, '${EVERYONE}')`]),
    ...[containing].flat().flatMap((part) => (part === '' ? [] : holding(db, part, bind))),
  ];
  const sql = `${SELECT_ENTRIES} WHERE ${conditions.join(' AND ')} ORDER BY ${ORDERS[order]} LIMIT ?3 OFFSET ?4`;
  return (await db.all<EntryRow>(sql, ...values)).map(entryOf);
}

async function historyOf(db: Tables, entry: number): Promise<EntryOutcome[]> {
  const sql = 'SELECT at, reward, utility FROM outcomes WHERE entry = ? ORDER BY step';
  const rows = await db.all<{ at: number; reward: number; utility: number }>(sql, entry);
  return rows.map(({ at, reward, utility }) => ({ at: new Date(at).toISOString(), reward, utility }));
}

export async function history(db: Tables, { scope, id }: Query<'history'>): Promise<EntryOutcome[]> {
  return historyOf(db, (await namedEntryRow(db, scope, id)).key);
}

export async function entryPage(db: Tables, { scope, after, limit }: Query<'entryPage'>): Result<'entryPage'> {
  const sql = `${SELECT_ENTRIES} WHERE ${inScope('s.name', scope)} AND e.key > ?2 ORDER BY e.key LIMIT ?3`;
  const page: Awaited<Result<'entryPage'>> = [];
  for (const row of await db.all<EntryRow>(sql, scope ?? null, after, limit)) {
    const [entry, sharing] = [entryOf(row), sharingIn(row)];
    const history = row.outcomes > 0 ? await historyOf(db, row.key) : [];
    const hasSharing = !isOperators(entry.source) && row.sharing !== null;
    page.push({ key: row.key, item: { ...entry, history, ...(hasSharing && { sharing }) } });
  }
  return page;
}

export async function chatPage(db: Tables, query: Query<'chatPage'>): Result<'chatPage'> {
  // The `||` and the plus keep it on the key's order, where another index would have it sort for every page.
  const sql = `SELECT * FROM recalls WHERE ${inScope("scope || ''", query.scope)} AND key > ?2 AND +wipe_at > ?4
    AND rewound IS NULL AND coalesce(reward, 0) >= ?3
    AND (correction IS NOT NULL OR (reward IS NOT NULL AND transcript IS NOT NULL)) ORDER BY key LIMIT ?5`;
  const rows = await db.all<RecallRow>(sql, query.scope ?? null, query.after, query.minReward, query.now, query.limit);
  return rows.map(({ key, id, scope, unit, reward, task, feedback, transcript, correction, tools }) => {
    const optional = {
      ...(unit !== null && { unit }),
      ...(feedback !== null && { feedback: unpack<string>(feedback) }),
      ...(correction !== null && { correct: unpack<Correction>(correction) }),
      ...(tools !== null && { tools: unpack<ToolDescriptions>(tools) }),
    };
    const messages = unpack<Message[] | undefined>(transcript) ?? [];
    return { key, item: { id, scope, task: unpack<string>(task), messages, reward: reward ?? 0, ...optional } };
  });
}

export async function scopes(db: Tables): Result<'scopes'> {
  return db.all('SELECT name AS scope, entries FROM scopes WHERE entries > 0 ORDER BY name');
}

export async function summary(db: Tables, { scope, limit, since, now }: Query<'summary'>): Promise<Summary> {
  const [name, start] = [scope ?? null, since ?? 0];
  // Format 1 did not note when a recall was made.
  const recalls = `FROM recalls WHERE ${inScope('scope', scope)} AND coalesce(created_at, 0) >= ?2`;
  const draws = await db.all<Omit<Draw, 'control'> & { control: number }>(
    `SELECT coalesce(draw, unit, id) AS name, control, control_share AS share, count(*) AS count,
      sum(reward) AS "totalReward" ${recalls} AND control_share > 0 AND reward IS NOT NULL GROUP BY 1, 2, 3 ORDER BY min(key)`,
    ...[name, start],
  );
  const sql = `SELECT count(*) AS recalls, count(saved_tokens) AS requests, sum(saved_tokens) AS tokens ${recalls}`;
  const student = await db.get<Record<'recalls' | 'requests' | 'tokens', number>>(
    `${sql} AND control_share IS NOT NULL`,
    name,
    start,
  );
  return {
    ...(student?.requests && {
      student: {
        requests: student.requests,
        share: student.requests / student.recalls,
        tokensSaved: Number(student.tokens),
      },
    }),
    entries: await db.number(`SELECT sum(entries) FROM scopes WHERE ${inScope('name', scope)}`, name),
    rewarded: await db.number(`SELECT count(reward) ${recalls} AND control_share IS NOT NULL`, name, start),
    waiting: await db.number(`SELECT count(*) ${recalls} AND expires_at > ?3 AND rewound IS NULL`, name, start, now),
    tokens: await db.number(`SELECT sum(tokens) ${recalls}`, name, start),
    draws: draws.map((draw) => ({ ...draw, control: draw.control === 1 })),
    record: scope === undefined ? undefined : await trackRecordOf(db, scope),
    mostUseful: await listEntries(db, { scope, limit, order: 'most-useful', minOutcomes: 1 }),
    leastUseful: await listEntries(db, { scope, limit, order: 'least-useful', minOutcomes: 1 }),
  };
}
