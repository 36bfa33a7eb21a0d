// Applies privacy/sharing.ts to the tables: counts the units behind each wording, and shows rows as a reader may see them.
import type { Message } from '../../../core/model.js';
import { oneLine } from '../../../core/text.js';
import { parseRecord } from '../../lessons/text.js';
import { withoutSystem, workOn } from '../../lessons/work.js';
import * as privacy from '../../privacy/sharing.js';
import type { Entry, Sharing } from '../../types.js';
import { type Candidacy, type Found, type Reader, taskDigest } from '../store.js';
import { type EntryRow, entryOf, entryRows, namedEntryRow, type RecallRow, SELECT_ENTRIES, scopeRow } from './rows.js';
import { pack, type Query, type Tables, unpack } from './tables.js';

const REVIEW_BATCH = 500;

/** Steps from one witness to the next, since one of them may have thousands of entries with a wording. */
async function hasQuorum(db: Tables, scope: number, wording: string): Promise<boolean> {
  const sql = 'SELECT witness FROM wordings WHERE scope = ? AND wording = ? AND witness > ? ORDER BY witness LIMIT 1';
  const witnesses: string[] = [];
  while (!privacy.isQuorum(witnesses)) {
    const next = await db.get<{ witness: string }>(sql, scope, wording, witnesses.at(-1) ?? '');
    if (!next) return false;
    witnesses.push(next.witness);
  }
  return true;
}

const COMMON = 'FROM common_wordings WHERE scope = ? AND wording = ?';

export async function addWordings(
  db: Tables,
  { key, scope }: Pick<EntryRow, 'key' | 'scope'>,
  entry: Pick<Entry, 'intent' | 'lesson' | 'source'>,
  sharing: Sharing,
): Promise<void> {
  if (privacy.isOperators(entry.source)) return;
  for (const { wording, witness } of privacy.wordingsOf(entry, sharing)) {
    await db.run('INSERT INTO wordings VALUES (?, ?, ?, ?)', scope, wording, witness, key);
    if (!(await db.get(`SELECT 1 ${COMMON}`, scope, wording)) && (await hasQuorum(db, scope, wording))) {
      await db.run('INSERT INTO common_wordings VALUES (?, ?)', scope, wording);
    }
  }
}

export async function dropWordings(db: Tables, key: number): Promise<void> {
  const sql = 'DELETE FROM wordings WHERE entry = ? RETURNING scope, wording';
  for (const { scope, wording } of await db.all<{ scope: number; wording: string }>(sql, key)) {
    if ((await db.get(`SELECT 1 ${COMMON}`, scope, wording)) && !(await hasQuorum(db, scope, wording))) {
      await db.run(`DELETE ${COMMON}`, scope, wording);
    }
  }
}

export const sharingIn = (row: EntryRow): Sharing => unpack<Sharing | undefined>(row.sharing) ?? {};

export const audiencesOf = ({ unit }: Reader): string[] => [privacy.EVERYONE, privacy.audienceOfUnit(unit)];

/** Each row that the reader may see any of, by key. `isChoice` takes the place of the reader's choices in a replay. */
export async function viewsOf(
  db: Tables,
  rows: readonly EntryRow[],
  reader: Reader,
  isChoice?: (key: number) => boolean,
): Promise<Map<number, Pick<Found, 'entry' | 'view'>>> {
  const views = new Map<number, Pick<Found, 'entry' | 'view'>>();
  const audiences = audiencesOf(reader);
  const others = rows.flatMap((row) => {
    if (row.audience === null) return [];
    if (!audiences.includes(row.audience)) return { row, entry: entryOf(row), sharing: sharingIn(row) };
    views.set(row.key, { entry: entryOf(row) });
    return [];
  });
  const choices = new Set(reader.choices?.map((choice) => choice.trim()));
  for (const scope of new Set(others.map(({ row }) => row.scope))) {
    const here = others.filter(({ row }) => row.scope === scope);
    const asked = new Set(here.flatMap(({ entry, sharing }) => privacy.wordingsAskedOf(entry, sharing)));
    const sql = `SELECT wording FROM common_wordings WHERE scope = ? AND wording IN ${db.dialect.list}`;
    const found = await db.all<{ wording: string }>(sql, scope, JSON.stringify([...asked]));
    const common = new Set(found.map(({ wording }) => wording));
    for (const { row, entry, sharing } of here) {
      const viewer = { ...reader, common, isChoice: (answer: string) => isChoice?.(row.key) ?? choices.has(answer) };
      const shared = privacy.sharedView(entry, sharing, viewer);
      if (shared) views.set(row.key, { entry: shared.entry, view: shared.isChoice ? 'choice' : 'shared' });
    }
  }
  return views;
}

export async function ownersView(db: Tables, { scope, successReward }: Query<'ownersView'>): Promise<Entry[]> {
  const rows = await db.all<EntryRow>(`${SELECT_ENTRIES} WHERE s.name = ? ORDER BY e.key`, scope);
  const views = await viewsOf(db, rows, { unit: undefined, choices: undefined, successReward });
  return [...views.values()].flatMap(({ entry }) => {
    // A written lesson says what it is about, and a record does not.
    const intent = entry.intent || (parseRecord(entry.lesson) ? '' : entry.lesson);
    return intent && !entry.retiredAt ? { ...entry, intent } : [];
  });
}

export async function share(db: Tables, { scope, id }: Query<'share'>): Promise<number> {
  const owners = 'SELECT key, sharing, audience FROM entries WHERE scope = ? AND audience = ?';
  const rows =
    id === undefined
      ? await db.all<EntryRow>(owners, (await scopeRow(db, scope))?.key ?? 0, privacy.audienceOfUnit(undefined))
      : [await namedEntryRow(db, scope, id)];
  const kept = rows.filter(({ audience }) => audience !== privacy.EVERYONE);
  for (const row of kept) {
    const sharing = pack({ ...sharingIn(row), everyone: true });
    await db.run('UPDATE entries SET audience = ?, sharing = ? WHERE key = ?', privacy.EVERYONE, sharing, row.key);
  }
  return kept.length;
}

/** Format 1 showed every entry whole, so an agent may have copied its answer from another unit's. */
async function wasCopied(db: Tables, recall: RecallRow, lesson: string): Promise<boolean> {
  const shown = unpack<Candidacy[]>(recall.candidates).filter(({ shown }) => shown);
  const answer = oneLine(parseRecord(lesson)?.answer ?? lesson).toLowerCase();
  return [...(await entryRows(db, shown)).values()].some(
    (row) => row.audience !== privacy.EVERYONE && oneLine(unpack(row.lesson)).toLowerCase().includes(answer),
  );
}

async function sharingOfOld(db: Tables, entry: Entry, isEdited: boolean): Promise<Sharing> {
  const { scope, lesson, source } = entry;
  if (privacy.isOperators(source)) return {};
  const sql = 'SELECT * FROM recalls WHERE scope = ? AND id = ?';
  const recall = await db.get<RecallRow>(sql, scope, source.recall ?? '');
  const witness = recall && (await wasCopied(db, recall, lesson)) ? { witness: null } : {};
  if (!recall?.transcript) return { ...privacy.sharingOfText(lesson), ...witness };
  const [task, transcript] = [unpack<string>(recall.task), withoutSystem(unpack<Message[]>(recall.transcript))];
  const episode = { task, transcript, feedback: unpack<string | undefined>(recall.feedback) };
  const calls = isEdited ? [] : workOn(task, transcript).calls;
  return {
    ...privacy.sharingOf({ text: lesson, isWritten: !parseRecord(lesson), calls }, episode, source.unit),
    ...witness,
  };
}

const UNREVIEWED = `${SELECT_ENTRIES} WHERE audience IS NULL ORDER BY e.key LIMIT ${REVIEW_BATCH}`;

export const needsReview = async (db: Tables): Promise<boolean> =>
  (await db.get('SELECT 1 FROM entries WHERE audience IS NULL LIMIT 1')) !== undefined;

export async function reviewEntries(db: Tables): Promise<boolean> {
  const rows = await db.all<EntryRow>(UNREVIEWED);
  for (const row of rows) {
    const entry = entryOf(row);
    const sharing = await sharingOfOld(db, entry, row.gist === null);
    await db.run(
      'UPDATE entries SET audience = ?, sharing = ?, task = ? WHERE key = ?',
      ...[privacy.audienceOf(entry.source, sharing), pack(sharing), taskDigest(entry.intent), row.key],
    );
    await addWordings(db, row, entry, sharing);
  }
  return rows.length === REVIEW_BATCH;
}
