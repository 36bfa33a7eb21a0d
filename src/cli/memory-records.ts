/** The files that `seasoned memory import` reads: our own export, tables of lessons, and logged chats with outcomes. */
import { InputError } from '../core/errors.js';
import { isObject } from '../core/json.js';
import { isChat, toMessages, unstringify } from '../environments/data/chat.js';
import { readRecords } from '../environments/data/records.js';
import { findSplitFiles } from '../environments/data/split-files.js';
import { type Fields, placeOf, quote } from '../environments/data/table.js';
import { cellOf, flatten } from '../environments/dataset/columns.js';
import { check, inputs } from '../memory/input.js';
import { FORMAT, readRecord } from '../memory/transfer.js';
import type { ChatRecord, ImportRecord, NewEntry } from '../memory/types.js';
import { parseNumber } from './assignments.js';

/** Each list is in order of preference. */
const CHAT_COLUMNS = ['messages', 'traj', 'trajectory', 'transcript', 'conversations', 'conversation', 'chat'];
const REWARD_COLUMNS = ['reward', 'score', 'success'];
const ENTRY_COLUMNS = ['intent', 'lesson'];
const OUTCOME_WORDS = new Map(Object.entries({ true: 1, yes: 1, false: 0, no: 0 }));

export interface RecordOptions {
  /** The field that holds a chat's outcome. */
  rewardField?: string;
  warn(message: string): void;
}

function textIn(fields: Fields, column: string, place: string): string | undefined {
  const cell = cellOf(fields, column) ?? '';
  if (typeof cell === 'object') throw new InputError(`${place}: "${column}" is not text. Make it text, or remove it.`);
  return String(cell).trim() || undefined;
}

function toEntry(fields: Fields, place: string): NewEntry {
  const [intent, lesson, scope] = [...ENTRY_COLUMNS, 'scope'].map((column) => textIn(fields, column, place));
  if (intent && lesson) return check(inputs.add, { intent, lesson, scope }, place);
  throw new InputError(`${place} has no ${intent ? 'lesson' : 'intent'}. Fill it in, or remove the record.`);
}

/** Undefined for a chat that was never scored, which is not the same as 0. */
function rewardIn(fields: Fields, place: string, field: string | undefined): number | undefined {
  const flat = flatten(fields);
  const column = (field ? [field] : REWARD_COLUMNS).find((name) => cellOf(flat, name) !== undefined);
  if (column === undefined) {
    const fix = 'Add it, from 0 to 1 (null if it was never scored), or name another field with --reward-field.';
    throw new InputError(`${place}: this chat has no ${quote(field ?? 'reward')}. ${fix}`);
  }
  const cell = cellOf(flat, column) ?? '';
  const written = (typeof cell === 'object' ? JSON.stringify(cell) : String(cell)).trim();
  if (written === '') return undefined;
  // No reward has thousands, so a comma can only be a decimal mark.
  const number = parseNumber(written.replace(',', '.').replace(/(?<!\s)\s*%$/, 'e-2'));
  const reward = number ?? OUTCOME_WORDS.get(written.toLowerCase());
  if (reward !== undefined && reward >= 0 && reward <= 1) return reward;
  throw new InputError(`${place}: "${column}" is ${quote(written)}. Give a number from 0 to 1, or true or false.`);
}

function toChat(chat: unknown, fields: Fields, place: string, rewardField?: string): ChatRecord | undefined {
  const messages = toMessages(chat, place);
  const reward = rewardIn(fields, place, rewardField);
  if (reward === undefined) return undefined;
  // Other logs keep a task's number or name under "task", and a metric under "recall". Ours have all three as text.
  const isOurs = ['recall', 'task', 'scope'].every((column) => typeof fields[column] === 'string');
  const id = isOurs ? textIn(fields, 'recall', place) : undefined;
  const task = id === undefined ? undefined : textIn(fields, 'task', place);
  if (!task && !messages.some(({ role, content }) => role === 'user' && content.trim())) {
    throw new InputError(`${place}: this chat has no user message to take its task from. Add one, or remove the chat.`);
  }
  const [scope, unit] = ['scope', 'unit'].map((column) => textIn(fields, column, place));
  const remark = cellOf(fields, 'feedback');
  const feedback =
    isObject(remark) || Array.isArray(remark) ? JSON.stringify(remark) : textIn(fields, 'feedback', place);
  return check(inputs.chatRecord, { messages, reward, id, task, scope, unit, feedback }, place);
}

function chatIn(fields: Fields): unknown {
  const named = CHAT_COLUMNS.map((column) => unstringify(cellOf(fields, column))).filter(Boolean);
  const others = Object.values(fields).map(unstringify).filter(isChat);
  return named.find(isChat) ?? (others.length === 1 ? others[0] : named[0]);
}

function toRecord(fields: Fields, place: string, rewardField?: string): ImportRecord | undefined {
  if (fields.format === FORMAT) return readRecord(fields, place);
  const chat = cellOf(fields, 'lesson') ? undefined : chatIn(fields);
  if (chat !== undefined) return toChat(chat, fields, place, rewardField);
  if (ENTRY_COLUMNS.some((column) => cellOf(fields, column) !== undefined)) return toEntry(fields, place);
  const found = Object.keys(fields).slice(0, 10).map(quote).join(', ') || 'no fields';
  throw new InputError(
    `${place} has ${found}. A lesson needs "intent" and "lesson", and a chat needs "messages" and "reward".`,
  );
}

/** A folder stands for its only data file. Any other is left for the reader to refuse. */
async function fileAt(path: string): Promise<string> {
  const [found] = await findSplitFiles(path).catch(() => []);
  return found && found.split === undefined ? found.file : path;
}

/** Reads and checks a whole file, so that a bad one is refused before anything is stored. */
export async function readImport(path: string, { rewardField, warn }: RecordOptions): Promise<ImportRecord[]> {
  const file = await fileAt(path);
  const expectedColumns = [...ENTRY_COLUMNS, ...CHAT_COLUMNS, ...REWARD_COLUMNS];
  const table = await readRecords(file, { expectedColumns, warn });
  const read = table.records.map(({ fields, line }) => {
    const place = placeOf(file, line);
    return { place, record: toRecord(fields, place, rewardField) };
  });
  const records = read.flatMap(({ record }) => record ?? []);
  if (records.length === 0) throw new InputError(`${file}: no chat has a reward. Fill some in, from 0 to 1.`);
  const unscored = read.filter(({ record }) => !record);
  if (unscored[0]) warn(`Left out the chats with no reward: ${unscored.length}, the first at ${unscored[0].place}.`);
  return records;
}
