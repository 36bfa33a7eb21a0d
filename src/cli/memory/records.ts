/** The files that `seasoned memory import` reads: our own export, tables of lessons, and logged chats with outcomes. */
import { isDeepStrictEqual } from 'node:util';
import { groupBy } from '../../core/arrays.js';
import { InputError, suggest } from '../../core/errors.js';
import { fieldsOf, isObject, itemsOf } from '../../core/json.js';
import { counted } from '../../core/text.js';
import { isAnswer, type Messages, toMessages, unstringify } from '../../data/chat.js';
import { CHAT_NAMES, chatIn, isGeneration, REPLY_NAMES, readLog, rewardColumns, rewardOf } from '../../data/logs.js';
import { findSplitFiles } from '../../data/splits.js';
import { type Fields, fieldNamed, placeOf, quote, type ReadOptions } from '../../data/table.js';
import { cellOf, flatten } from '../../environments/dataset/columns.js';
import { withLastCorrections } from '../../memory/chats.js';
import { choicesIn } from '../../memory/choices.js';
import { isSuccess } from '../../memory/evidence.js';
import { check, inputs } from '../../memory/input.js';
import { lastTaskOf, startOfTask, taskOf, withoutClosing } from '../../memory/lessons/work.js';
import { FORMAT, readRecord } from '../../memory/transfer.js';
import type { ChatRecord, ImportRecord, NewEntry } from '../../memory/types.js';
import { unitIn } from '../../memory/units.js';
import { fromOpenAiTools } from '../../models/tools.js';
import { correctionColumn, correctionIn } from './corrections.js';

/** In order of preference. */
const REWARD_COLUMNS = ['reward', 'score', 'success', 'reward_info.reward'];
const ENTRY_COLUMNS = ['intent', 'lesson'];
/** The memory's own default for `successReward`. */
export const SUCCESS_REWARD = 0.5;

export interface RecordOptions extends Pick<ReadOptions, 'encoding'> {
  /** The field that holds a chat's outcome. */
  rewardField?: string;
  /** The field that holds its right answer. */
  correctionField?: string;
  /** What the agent picked from, in the chats that do not say. */
  choices?: string[];
  warn(message: string): void;
}

/** Where a file keeps its chats' outcomes and right answers. */
interface Layout extends Pick<RecordOptions, 'choices' | 'correctionField'> {
  outcomes: readonly string[];
  correction: string | undefined;
  /** Hears why a chat's correction was not learnt. */
  onDoubt(doubt: string, place: string): void;
}

/** What a chat lacks, that nothing can be learnt from it. */
type Lack = 'reward' | 'reply';

const unitOf = (fields: Fields): string | undefined => unitIn({ ...fields, metadata: unstringify(fields.metadata) });

function textIn(fields: Fields, column: string, place: string): string | undefined {
  const cell = cellOf(fields, column) ?? '';
  if (typeof cell === 'object') throw new InputError(`${place}: "${column}" is not text. Make it text, or remove it.`);
  return String(cell).trim() || undefined;
}

function toEntry(fields: Fields, place: string): NewEntry {
  const [intent, lesson, scope] = [...ENTRY_COLUMNS, 'scope'].map((column) => textIn(fields, column, place));
  const unit = check(inputs.name.optional(), unitOf(fields), `${place}: the unit`);
  if (intent && lesson) return { ...check(inputs.add, { intent, lesson, scope }, place), ...(unit && { unit }) };
  throw new InputError(`${place} has no ${intent ? 'lesson' : 'intent'}. Fill it in, or remove the record.`);
}

/** Undefined for a chat that was never scored, which is not the same as 0. */
function rewardIn(flat: Fields, place: string, { outcomes, correction }: Layout): number | undefined {
  const column = outcomes.find((name) => cellOf(flat, name) !== undefined);
  // A trace has a score only once it is given one, and a log of corrections needs none.
  if (column === undefined && (isGeneration(flat) || correction !== undefined)) return undefined;
  if (column === undefined) {
    const fix = 'Add it, from 0 to 1 (null if it was never scored), or name another field with --reward-field.';
    throw new InputError(`${place}: this chat has no ${quote(outcomes[0] ?? '')}. ${fix}`);
  }
  const cell = cellOf(flat, column) ?? '';
  const written = (typeof cell === 'object' ? JSON.stringify(cell) : String(cell)).trim();
  const reward = rewardOf(cell);
  if (reward === undefined || (reward >= 0 && reward <= 1)) return reward;
  throw new InputError(`${place}: "${column}" is ${quote(written)}. Give a number from 0 to 1, or true or false.`);
}

/** Where a chat's first replies are only context, its task is the request that the others answer. */
function taskAfterContext(messages: Messages, answerAt: number): string | undefined {
  const before = messages.slice(0, answerAt);
  return before.some(({ weight }) => weight === 0)
    ? before.findLast(({ role }) => role === 'user')?.content
    : undefined;
}

/** The tools and the choices of a chat's request. With no choices named, they are implied as they are for `serve`. */
function offerIn(fields: Fields, layout: Layout): Pick<ChatRecord, 'tools' | 'choices'> {
  const request = { ...fieldsOf(unstringify(fieldNamed(fields, 'input', 'prompt'))), ...fields };
  const listIn = (...names: string[]): readonly unknown[] => itemsOf(unstringify(fieldNamed(request, ...names)));
  const tools = fromOpenAiTools(listIn('tools', 'functions').filter(isObject));
  const [names, own] = [Object.keys(tools), listIn('choices').filter((choice) => typeof choice === 'string')];
  const { schema } = fieldsOf(fieldsOf(unstringify(fieldNamed(request, 'response_format'))).json_schema);
  const choices = own.length > 0 ? own : (layout.choices ?? choicesIn(schema, names).choices);
  return { ...(names.length > 0 && { tools }), ...(choices && { choices }) };
}

function toChat(chat: unknown, fields: Fields, place: string, layout: Layout): ChatRecord | Lack {
  const [messages, flat, offer] = [toMessages(chat, place), flatten(fields), offerIn(fields, layout)];
  const { choices = [] } = offer;
  const askedAt = messages.findIndex(({ role }) => role === 'user');
  const answerAt = messages.findIndex((message, index) => index > askedAt && isAnswer(message));
  // Other logs keep a task's number or name under "task", and a metric under "recall". Ours have all three as text.
  const isOurs = ['recall', 'task', 'scope'].every((column) => typeof fields[column] === 'string');
  const id = isOurs ? textIn(fields, 'recall', place) : undefined;
  const named = id === undefined ? taskAfterContext(messages, answerAt) : textIn(fields, 'task', place);
  const [rated, first] = [rewardIn(flat, place, layout), named ?? taskOf(messages) ?? ''];
  const last = id === undefined ? lastTaskOf(first, messages) : first;
  const start = startOfTask(messages, last);
  const isSettled = layout.correctionField === undefined && isSuccess(rated ?? 0, SUCCESS_REWARD);
  const { right, isGiven, doubt } = correctionIn(
    cellOf(flat, layout.correction),
    { messages: withoutClosing(messages, start), start, choices, isRated: rated !== undefined, isSettled },
    place,
  );
  if (doubt) layout.onDoubt(doubt, place);
  const correct = isGiven ? undefined : right;
  const reward = rated ?? (right === undefined ? undefined : Number(correct === undefined));
  if (reward === undefined) return 'reward';
  // A right answer speaks of the last request alone. The memory knows that of a corrected chat that names no task.
  const isAboutLast = rated === undefined || (correct !== undefined && named !== undefined);
  const task = isAboutLast && last !== first ? last : named;
  if (!task && !messages.some(({ role, content }) => role === 'user' && content.trim())) {
    throw new InputError(`${place}: this chat has no user message to take its task from. Add one, or remove the chat.`);
  }
  const [scope, unit] = [textIn(fields, 'scope', place), textIn(fields, 'unit', place) ?? unitOf(fields)];
  const remark = cellOf(fields, 'feedback');
  const feedback =
    isObject(remark) || Array.isArray(remark) ? JSON.stringify(remark) : textIn(fields, 'feedback', place);
  if (answerAt === -1 && !feedback && !correct) return 'reply';
  return check(inputs.chatRecord, { messages, reward, id, task, scope, unit, feedback, correct, ...offer }, place);
}

function toRecord(fields: Fields, place: string, layout: Layout): ImportRecord | Lack {
  if (fields.format === FORMAT) return readRecord(fields, place);
  const chat = cellOf(fields, 'lesson') ? undefined : chatIn(fields);
  if (chat !== undefined) return toChat(chat, fields, place, layout);
  if (ENTRY_COLUMNS.some((column) => cellOf(fields, column) !== undefined)) return toEntry(fields, place);
  const filled = Object.keys(fields).filter((name) => (fields[name] ?? '') !== '');
  const found = filled.slice(0, 10).map(quote).join(', ') || 'no fields';
  throw new InputError(
    `${place} has ${found}. A lesson needs "intent" and "lesson", and a chat needs "messages" and "reward".`,
  );
}

/** A folder stands for its only data file. Any other is left for the reader to refuse. */
async function fileAt(path: string, options: ReadOptions): Promise<string> {
  const [found] = await findSplitFiles(path, options).catch(() => []);
  return found && found.split === undefined ? found.file : path;
}

/** `records` are flattened. */
function requireField(records: readonly Fields[], name: string | undefined, flag: string): void {
  if (name === undefined || records.some((fields) => cellOf(fields, name) !== undefined)) return;
  const known = [...new Set(records.flatMap((fields) => Object.keys(fields)))];
  throw new InputError(`No record has the field "${name}" of ${flag}. ${suggest(name, known)}`);
}

/** Where a file corrects one chat in several ways, the last holds. */
function settled(records: readonly ImportRecord[], warn: RecordOptions['warn']): ImportRecord[] {
  const chats = records.filter((record) => 'messages' in record);
  const kept = new Map(withLastCorrections(chats).map((chat, index) => [chats[index], chat]));
  const overruled = chats.filter((chat) => !isDeepStrictEqual(chat.correct, kept.get(chat)?.correct)).length;
  if (overruled > 0) warn(`Corrections that give way to a later one for the same chat: ${overruled}.`);
  return records.map((record) => ('messages' in record && kept.get(record)) || record);
}

/** Reads and checks a whole file, so that a bad one is refused before anything is stored. */
export async function readImport(
  path: string,
  { rewardField, correctionField, choices, encoding, warn }: RecordOptions,
): Promise<ImportRecord[]> {
  const file = await fileAt(path, { warn });
  const expectedColumns = [...ENTRY_COLUMNS, ...CHAT_NAMES, 'prompt', 'input', ...REPLY_NAMES, ...REWARD_COLUMNS];
  const table = await readLog(file, { expectedColumns, encoding, warn });
  const flat = table.records.map(({ fields }) => flatten(fields));
  requireField(flat, rewardField, '--reward-field');
  requireField(flat, correctionField, '--correction-field');
  const correction = correctionField ?? correctionColumn(flat, warn);
  const doubts: { doubt: string; place: string }[] = [];
  const onDoubt = (doubt: string, place: string): void => void doubts.push({ doubt, place });
  const usual = [...REWARD_COLUMNS, ...rewardColumns(table)].filter((name) => name !== correction);
  const outcomes = rewardField ? [rewardField] : usual;
  const read = table.records.map(({ fields, line }) => {
    const place = placeOf(file, line);
    return { place, record: toRecord(fields, place, { outcomes, correction, correctionField, choices, onDoubt }) };
  });
  for (const [doubt, all] of groupBy(doubts, (each) => each.doubt))
    warn(
      `Did not learn the "${correction}" of ${counted(all.length, 'chat')}, the first at ${all[0]?.place}: ${doubt}.`,
    );
  const records = read.flatMap(({ record }) => (typeof record === 'string' ? [] : record));
  if (records.length === 0) {
    const problem = read.some(({ record }) => record === 'reply')
      ? 'no scored chat has a reply, so there is nothing to learn. Add the assistant\'s message, or an "output" field'
      : 'no chat has a reward. Fill some in, from 0 to 1, or name their field with --reward-field';
    throw new InputError(`${file}: ${problem}.`);
  }
  for (const lack of ['reward', 'reply']) {
    const left = read.filter(({ record }) => record === lack);
    if (left[0]) warn(`Left out the chats with no ${lack}: ${left.length}, the first at ${left[0].place}.`);
  }
  return settled(records, warn);
}
