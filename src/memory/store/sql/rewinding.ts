// Puts a scope back to a date: takes back the rewards since, retires what they taught, and restores the evidence.
import { mean } from '../../../core/arrays.js';
import { InputError, suggest } from '../../../core/errors.js';
import { averageBefore, firstStanding, withReward, worthOf } from '../../evidence.js';
import { NO_RECORD, withOutcome, withOverride } from '../../lift.js';
import { pages } from '../store.js';
import { retireEntry, unretire } from './retiring.js';
import { type Change, type Credited, recount } from './rewards.js';
import { type EntryRow, entryOf, type RecallRow, SELECT_ENTRIES, scopeRow, updateRecord, WORTH } from './rows.js';
import { dropWordings, sharingIn } from './sharing.js';
import { pack, type Query, type Result, type Tables, unpack } from './tables.js';
import { rewindTests } from './versions.js';

type Rewinding = Query<'rewind'>;
type Dated = RecallRow & { created_at: number | null; rewarded_at: number | null };

const PAGE = 1000;

/** The rows of a query that ends in a condition, in the order of their keys. */
async function* rowsOf<Row extends { key: number }>(
  db: Tables,
  sql: string,
  key: string,
  ...values: (string | number)[]
) {
  const paged = `${sql} AND ${key} > ? ORDER BY ${key} LIMIT ${PAGE}`;
  for await (const page of pages((after) => db.all<Row>(paged, ...values, after))) yield* page;
}

// The `||` keeps a query on the key's order, where an index by scope would have it sort for every page.
const recallsIn = <Row extends { key: number }>(db: Tables, scope: string, columns: string) =>
  rowsOf<Row>(db, `SELECT ${columns} FROM recalls WHERE scope || '' = ?`, 'key', scope);
const entriesIn = (db: Tables, scope: string) =>
  rowsOf<EntryRow>(db, `${SELECT_ENTRIES} WHERE s.name || '' = ?`, 'e.key', scope);

/** Nothing more is learnt from the recall, and a lesson of it that is under way is void. Returns 1 if that is news. */
function mark(db: Tables, { scope, now }: Rewinding, id: string): Promise<number> {
  const sql = `UPDATE recalls SET rewound = ?, lesson_due_at = NULL, lesson_writer = NULL, vector = NULL,
    lesson_version = lesson_version + 1 WHERE scope = ? AND id = ? AND rewound IS NULL`;
  return db.run(sql, Math.round(now), scope, id);
}

/** Gives each recall the reward that it had at the date. Returns the entries that the others' lessons went into. */
async function rewindRecalls(db: Tables, query: Rewinding) {
  const { scope, date } = query;
  const columns = 'key, id, reward, rate, candidates, changes, created_at, rewarded_at, lesson_entry, rewound';
  const [ids, taught] = [new Set<string>(), new Set<number>()];
  let marked = 0;
  for await (const row of recallsIn<Dated>(db, scope, columns)) {
    const changes = unpack<Change[] | undefined>(row.changes) ?? [];
    const firstChange = changes.find(({ at }) => at > date);
    const isLater = Math.max(row.created_at ?? 0, row.rewarded_at ?? 0) > date;
    if (!isLater && !firstChange) continue;
    const reward = isLater ? null : (firstChange?.from ?? null);
    if (reward !== null) await recount(db, row, { ...query, reward });
    const sql = 'UPDATE recalls SET reward = ?, changes = ? WHERE key = ?';
    await db.run(sql, reward, pack(changes.filter(({ at }) => at <= date)), row.key);
    if (reward === null) await db.run('UPDATE recalls SET edge = NULL WHERE key = ?', row.key);
    ids.add(row.id);
    marked += await mark(db, query, row.id);
    if (row.rewound !== null || row.lesson_entry === null) continue;
    taught.add(row.lesson_entry);
    await db.run('UPDATE entries SET copies = copies - 1 WHERE key = ? AND copies > 1', row.lesson_entry);
  }
  return { ids, taught, marked };
}

/** Retires what was learnt or rewritten after the date, and brings back what was retired since. */
async function rewindEntries(db: Tables, query: Rewinding, recalls: ReadonlySet<string>) {
  const { scope, date, now } = query;
  const counts = { retired: 0, restored: 0, kept: 0, marked: 0 };
  for await (const row of entriesIn(db, scope)) {
    const { recall } = entryOf(row).source;
    const isLater = row.created_at > date || (recall !== undefined && recalls.has(recall));
    const isOperators = row.gist === null || row.pinned === 1;
    if (isLater && !isOperators) {
      if (row.retired_at === null) await retireEntry(db, row, now, null);
      // It is nobody's witness from now on, in an export too, and no correction that is taken back restores it.
      const sharing = pack({ ...sharingIn(row), witness: null });
      await db.run('UPDATE entries SET sharing = ?, retired_by = NULL WHERE key = ?', sharing, row.key);
      await dropWordings(db, row.key);
      counts.retired += Number(row.retired_at === null);
      if (recall !== undefined) counts.marked += await mark(db, query, recall);
    } else if (row.retired_by !== null && (row.retired_at ?? date) > date) {
      await unretire(db, row);
      counts.restored++;
    }
    counts.kept += Number(isLater && isOperators);
  }
  return counts;
}

/** What the recalls, of any scope, tell of an entry. */
interface Past {
  /** The first of its outcomes after the date, and the rate at which that was counted. */
  firstLater?: number;
  rate?: number;
  firstBaseline?: number;
  absences: { step: number; reward: number; rate: number }[];
}

/** Also takes the later steps from the recalls, as their numbers will be used again. */
async function pastsOf(db: Tables, { scope, date, settings }: Rewinding): Promise<Map<number, Past>> {
  const firsts = `SELECT key, (SELECT min(step) FROM outcomes WHERE entry = key AND at > ?) AS step FROM entries
    WHERE scope = (SELECT key FROM scopes WHERE name = ?)`;
  const entries = await db.all<{ key: number; step: number | null }>(firsts, date, scope);
  const pasts = new Map<number, Past>(
    entries.map(({ key, step }) => [key, { firstLater: step ?? undefined, absences: [] }]),
  );
  const counted = 'SELECT key, reward, rate, rewarded_at, candidates FROM recalls WHERE rate IS NOT NULL';
  for await (const { key, reward, rewarded_at, candidates, ...row } of rowsOf<Dated>(db, counted, 'key')) {
    const [credited, rate] = [unpack<Credited[]>(candidates), row.rate ?? settings.learningRate];
    for (const candidate of credited) {
      const [past, { shown, step }] = [pasts.get(candidate.key), candidate];
      if (!past || step === undefined) continue;
      if (step === (shown ? past.firstLater : 1))
        Object.assign(past, shown ? { rate } : { firstBaseline: candidate.baseline });
      if (shown ? step >= (past.firstLater ?? Infinity) : (rewarded_at ?? 0) > date) candidate.step = undefined;
      else if (!shown && reward !== null) past.absences.push({ step, reward, rate });
    }
    const rest = pack(credited);
    if (rest !== candidates) await db.run('UPDATE recalls SET candidates = ? WHERE key = ?', rest, key);
  }
  return pasts;
}

/** Cuts an entry's history at the date, and gives it the utility that it had there. Returns how many outcomes went. */
async function rewindUtility(db: Tables, row: EntryRow, past: Past, { settings, now }: Rewinding): Promise<number> {
  const from = past.firstLater ?? row.outcomes + 1;
  const cut = 'DELETE FROM outcomes WHERE entry = ? AND step >= ? RETURNING step, reward, utility';
  const gone = await db.all<{ step: number; reward: number; utility: number }>(cut, row.key, from);
  const first = gone.find(({ step }) => step === from);
  const last = await db.get<{ utility: number }>(
    'SELECT utility FROM outcomes WHERE entry = ? AND step = ?',
    row.key,
    from - 1,
  );
  const before = first && averageBefore(first.utility, first.reward, past.rate ?? settings.learningRate);
  const utility =
    last?.utility ?? before ?? (first ? firstStanding(settings, entryOf(row).source.reward).utility : row.utility);
  const total = gone.reduce((rest, { reward }) => rest - reward, row.total_reward);
  const sql = `UPDATE entries SET utility = ?, outcomes = ?, total_reward = ?, worth = ${WORTH} WHERE key = ?`;
  await db.run(sql, utility, from - 1, Math.max(total, 0), worthOf(utility, row.gist === null, now), row.key);
  return gone.length;
}

/** A lesson that merged into a hidden entry may have reset its standing, so those in `taught` are worked out again too. */
async function rewindStandings(db: Tables, query: Rewinding, taught: ReadonlySet<number>): Promise<number> {
  const pasts = await pastsOf(db, query);
  let outcomes = 0;
  for await (const row of entriesIn(db, query.scope)) {
    const past = pasts.get(row.key) ?? { absences: [] };
    if (past.firstLater !== undefined || taught.has(row.key)) outcomes += await rewindUtility(db, row, past, query);

    // A baseline has no history, and undoing a running average magnifies rounding, so it is counted up again.
    const absences = past.absences.sort((left, right) => left.step - right.step);
    const count = absences.at(-1)?.step ?? 0;
    if (count === row.absences && !(count > 0 && taught.has(row.key))) continue;
    const first = firstStanding(query.settings);
    const { baseline } = absences.reduce((standing, { reward, rate }) => withReward(standing, false, reward, rate), {
      ...first,
      baseline: past.firstBaseline ?? first.baseline,
    });
    await db.run('UPDATE entries SET baseline = ?, absences = ? WHERE key = ?', baseline, count, row.key);
  }
  return outcomes;
}

/** Counts up the scope's track record from the rewards that remain, as rewards.ts did when they came. */
async function rewindRecord(db: Tables, scope: string): Promise<void> {
  const sql = `SELECT conversation, draw, control, control_share, reward, edge FROM recalls
    WHERE scope = ? AND (edge IS NOT NULL OR (rewarded_at IS NOT NULL AND reward IS NOT NULL))
    ORDER BY coalesce(rewarded_at, created_at), key`;
  const chats = new Map<string, number[]>();
  let record = NO_RECORD;
  for (const row of await db.all<RecallRow & { edge: number | null }>(sql, scope)) {
    const { conversation, draw, control, control_share: share, reward, edge } = row;
    if (edge !== null) record = withOverride(record, edge);
    if (reward === null || share === null) continue;
    const chat = conversation && draw && JSON.stringify([conversation, draw]);
    const before = (chat && chats.get(chat)) || [];
    if (chat) chats.set(chat, [...before, reward]);
    const earlier = before.length > 0 ? mean(before) : undefined;
    const next = withOutcome(record, { control: control === 1, share }, mean([...before, reward]), earlier);
    record = { ...next, rewarded: record.rewarded + 1 };
  }
  await updateRecord(db, scope, () => record);
}

async function checkScope(db: Tables, scope: string): Promise<void> {
  if ((await scopeRow(db, scope)) ?? (await db.get('SELECT 1 FROM recalls WHERE scope = ? LIMIT 1', scope))) return;
  const known = (await db.all<{ name: string }>('SELECT name FROM scopes ORDER BY name')).map(({ name }) => name);
  throw new InputError(
    `There is no scope "${scope}" to rewind. ${known.length > 0 ? suggest(scope, known) : 'The memory is empty.'}`,
  );
}

export async function rewind(db: Tables, query: Rewinding): Result<'rewind'> {
  await checkScope(db, query.scope);
  const recalls = await rewindRecalls(db, query);
  const { marked, ...entries } = await rewindEntries(db, query, recalls.ids);
  const outcomes = await rewindStandings(db, query, recalls.taught);
  await rewindRecord(db, query.scope);
  await rewindTests(db, query);
  return { ...entries, outcomes, recalls: recalls.marked + marked };
}
