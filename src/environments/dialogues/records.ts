// Reads logged chats: each is divided into user turns, with its tools, its reward and its checklists.

import { groupBy } from '../../core/arrays.js';
import type { RecordedCall, SplitName } from '../../core/environment.js';
import { InputError } from '../../core/errors.js';
import { paragraphs } from '../../core/instructions.js';
import { fieldsOf, isObject } from '../../core/json.js';
import type { Conversation, Message, ToolCall, ToolDescriptions } from '../../core/model.js';
import { toMessage, toMessages, toTools, unstringify } from '../../data/chat.js';
import { CHAT_NAMES, chatIn, REPLY_NAMES, REWARD_NAMES, readLog, rewardColumns, rewardOf } from '../../data/logs.js';
import { findSplitFiles } from '../../data/splits.js';
import { type DataRecord, type Fields, fieldNamed, placeOf, quote, type ReadOptions } from '../../data/table.js';
import { readCalls } from '../../models/read-calls.js';
import { type ChecklistItem, checkChecklist, itemSchema } from '../judge.js';

/** One logged assistant message. A call that the log never answers has an undefined result. */
export interface Step {
  text: string;
  calls: RecordedCall[];
  weight?: 0 | 1;
}

/** What the user said, and what the logged assistant did about it. Only the last step may be without calls. */
export interface Turn {
  user: string;
  steps: Step[];
  checklist?: ChecklistItem[];
}

export function loggedCalls({ steps }: Turn): RecordedCall[] {
  return steps.flatMap(({ calls }) => calls);
}

type LoggedMessage = Conversation['messages'][number] & { checklist?: ChecklistItem[] };

function stepOf({ content, toolCalls, weight }: LoggedMessage): Step {
  const read = !toolCalls && content.includes('<tool_call>') ? readCalls(content, {}) : { text: content, toolCalls };
  return { text: read.text, calls: (read.toolCalls ?? []).map((call) => ({ ...call, result: undefined })), weight };
}

/** Logs reuse ids or have none, so a result is looked for among the latest calls only: by id, by name, then in order. */
function answer(step: Step | undefined, { toolCallId, name, content }: Message, place: string): void {
  const open = step?.calls.filter(({ result }) => result === undefined) ?? [];
  const call = open.find(({ id }) => id && id === toolCallId) ?? open.find((each) => each.name === name) ?? open[0];
  if (!call) throw new InputError(`${place} is a tool result that answers no call. Add the call, or remove it.`);
  call.result = content;
}

/** A reply without calls would end the turn, so one that the assistant follows up opens its next message. */
function addStep({ steps }: Turn, step: Step): void {
  if (steps.at(-1)?.calls.length === 0) step.text = paragraphs(steps.pop()?.text, step.text);
  steps.push(step);
}

/** The last turn has no steps if the user had the last word. What the assistant said before any user is left out. */
function splitTurns(messages: readonly LoggedMessage[], place: string): { system: string; turns: Turn[] } {
  const turns: Turn[] = [];
  let system = '';
  let latest: Step | undefined;
  for (const [index, message] of messages.entries()) {
    const { role, content, checklist } = message;
    const current = turns.at(-1);
    if (role === 'tool') answer(latest, message, `${place}: message ${index + 1}`);
    else if (role === 'assistant') {
      latest = stepOf(message);
      if (current) addStep(current, latest);
    } else if (role === 'system' && !current) system = paragraphs(system, content);
    else if (current?.steps.length === 0) current.user = paragraphs(current.user, content);
    else turns.push({ user: content, steps: [] });

    const turn = turns.at(-1);
    if (turn && checklist) turn.checklist = [...(turn.checklist ?? []), ...checklist];
  }
  return { system, turns };
}

interface Log {
  /** Its file, line and number, which open any error about it. */
  place: string;
  id: string | undefined;
  taskId: string | undefined;
  trial: string | undefined;
  reward: number | undefined;
  system: string;
  /** The turns that the assistant answered. */
  turns: Turn[];
  tools: ToolDescriptions | undefined;
  checklist: ChecklistItem[] | undefined;
}

function textOf(value: unknown): string | undefined {
  return ['string', 'number', 'bigint'].includes(typeof value) ? String(value).trim() || undefined : undefined;
}

function rewardIn(fields: Fields, columns: readonly string[], place: string): number | undefined {
  const given =
    fieldNamed(fields, 'reward', 'success') ??
    fieldsOf(fieldNamed(fields, 'reward_info')).reward ??
    fieldNamed(fields, ...columns);
  const reward = rewardOf(given);
  if (reward === undefined || Number.isFinite(reward)) return reward;
  const text = typeof given === 'object' ? JSON.stringify(given) : String(given);
  throw new InputError(`${place} has the reward ${quote(text)}. Give a number such as 0.5, or leave it out.`);
}

function toolsOf(fields: Fields, place: string): ToolDescriptions | undefined {
  const entries = toTools(fieldNamed(fields, 'tools', 'functions'), place).map((tool, index) => {
    const described = fieldsOf(fieldsOf(tool).function);
    const { name, description } = described;
    const inputSchema = unstringify(fieldNamed(described, 'parameters', 'input_schema'));
    if (typeof name !== 'string' || name === '' || !isObject(inputSchema ?? {})) {
      throw new InputError(`${place}: tool ${index + 1} is wrong. Write {"name": "…", "parameters": {a JSON Schema}}.`);
    }
    return [name, { ...(typeof description === 'string' && { description }), inputSchema }];
  });
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

const OTHER_NAMES: Record<string, string> = { focus: 'focus_on', required: 'required_for_next_turn' };

/** Files spell the fields their own way, as `pass_condition`, and have others besides. */
function knownFields(item: Fields): Fields {
  const entries = Object.keys(itemSchema.shape).map((name) => [
    name,
    fieldNamed(item, name, OTHER_NAMES[name] ?? name),
  ]);
  const known = Object.fromEntries(entries.filter(([, value]) => value !== undefined));
  return typeof known.weight === 'string' ? { ...known, weight: Number(known.weight) } : known;
}

/** The checklist in a field, or undefined where there is none. `name` opens any error. */
function readChecklist(given: unknown, name: string): ChecklistItem[] | undefined {
  const items: unknown[] = [unstringify(given) ?? []].flat();
  if (items.length === 0) return undefined;
  return checkChecklist(
    items.map((item) => (isObject(item) ? knownFields(item) : item)),
    name,
  );
}

/** A list of lists has a checklist for each turn, and is handed out. Any other is the whole chat's, and is returned. */
function placeChecklists(given: unknown, turns: readonly Turn[], place: string): ChecklistItem[] | undefined {
  if (!Array.isArray(given) || !given.some(Array.isArray)) {
    const whole = readChecklist(given, `${place}: the checklist`);
    if (!whole || !turns.some(({ checklist }) => checklist)) return whole;
    throw new InputError(`${place} has checklists both for the whole chat and for its turns. Keep one kind.`);
  }
  const answered = turns.filter(({ steps }) => steps.length > 0).length;
  if (given.length !== answered && given.length !== turns.length) {
    const counts = `${given.length} checklists for ${answered} answered user turns`;
    throw new InputError(`${place} has ${counts}. Give one for each turn, with [] for a turn that has none.`);
  }
  for (const [index, turn] of turns.entries()) {
    turn.checklist ??= readChecklist(given[index], `${place}: the checklist of turn ${index + 1}`);
  }
  return undefined;
}

/** `number` counts from 1. It names the record, since many files are all on one line. */
function logOf({ fields, key, line }: DataRecord, number: number, file: string, rewardColumns: string[]): Log {
  const place = `${placeOf(file, line)}, chat ${number}`;
  const chat = chatIn(fields);
  if (chat === undefined) {
    throw new InputError(`${place} has no messages. Put them under "messages", as [{"role": "…", "content": "…"}, …].`);
  }
  const messages = (Array.isArray(chat) ? chat : toMessages(chat, place)).flatMap((given, index) => {
    const own = fieldNamed(fieldsOf(given), 'checklist');
    const checklist = readChecklist(own, `${place}: the checklist of message ${index + 1}`);
    const parts = toMessage(given, `${place}: message ${index + 1}`);
    return parts.map((message, part) => ({ ...message, checklist: part === 0 ? checklist : undefined }));
  });
  const { system, turns } = splitTurns(messages, place);
  return {
    place,
    id: textOf(fieldNamed(fields, 'id', 'conversation_id', 'uuid') ?? key),
    taskId: textOf(fieldNamed(fields, 'task_id')),
    trial: textOf(fieldNamed(fields, 'trial')),
    reward: rewardIn(fields, rewardColumns, place),
    // A system prompt from a field of its own is trimmed, as the other fields are.
    system: system === fields.system ? system.trim() : system || (textOf(fields.system) ?? ''),
    turns: turns.filter(({ steps }) => steps.length > 0),
    tools: toolsOf(fields, place),
    checklist: placeChecklists(unstringify(fieldNamed(fields, 'checklist', 'checklists')), turns, place),
  };
}

export type NamedLog = Log & { id: string; split: SplitName };
type FoundLog = Log & { split: SplitName | undefined };

/** `trials` are the logs of the same task, and `number` counts within the split. */
function idOf(log: FoundLog, trials: readonly Log[], number: number): string {
  const { id, taskId, trial, split } = log;
  if (id) return id;
  if (!taskId) return split ? `${split}-${number}` : String(number);
  if (trial) return `${taskId}-${trial}`;
  return trials.length > 1 ? `${taskId}-${trials.indexOf(log)}` : taskId;
}

/** Every chat in a file, or in a folder's train, validation and test files. */
export async function readLogs(path: string, options: ReadOptions): Promise<NamedLog[]> {
  let logs: FoundLog[] = [];
  const expectedColumns = ['id', 'prompt', 'input', ...CHAT_NAMES, ...REPLY_NAMES, ...REWARD_NAMES];
  for (const { file, split } of await findSplitFiles(path, options)) {
    const table = await readLog(file, { ...options, expectedColumns });
    const columns = rewardColumns(table);
    logs = logs.concat(table.records.map((record, index) => ({ ...logOf(record, index + 1, file, columns), split })));
  }
  const byTask = groupBy(logs, ({ taskId }) => taskId);
  const owners = new Map<string, string>();
  return [...groupBy(logs, ({ split }) => split).values()].flatMap((members) =>
    members.map((log, index) => {
      const { place, taskId, split } = log;
      const trials = byTask.get(taskId) ?? [];
      if (taskId && trials[0]?.split !== split) {
        const problem = `the task ${quote(taskId)} is also in the ${trials[0]?.split} split`;
        throw new InputError(`${place}: ${problem}. Keep its trials in one file, or give each task its own task_id.`);
      }
      const id = idOf(log, trials, index + 1);
      const owner = owners.get(id);
      if (owner) throw new InputError(`${place}: the id ${quote(id)} is taken, by ${owner}. Remove or rename one.`);
      owners.set(id, place);
      return { ...log, id, split: split ?? 'train' };
    }),
  );
}

function typeOf(value: unknown): string {
  if (value === null) return 'null';
  return Array.isArray(value) ? 'array' : typeof value;
}

function membersOf(objects: readonly Fields[]): Fields {
  const members = [...groupBy(objects.flatMap(Object.entries), ([name]) => name)];
  return {
    properties: Object.fromEntries(members.map(([name, uses]) => [name, schemaOf(uses.map(([, value]) => value))])),
    required: members.filter(([, uses]) => uses.length === objects.length).map(([name]) => name),
  };
}

/** The schema has names and types only. A list of the values seen would give answers away. */
function schemaOf(values: readonly unknown[]): Fields {
  const types = [...new Set(values.map(typeOf))];
  const objects = values.filter(isObject);
  return {
    ...(types.length > 0 && { type: types.length === 1 ? types[0] : types }),
    ...(objects.length > 0 && membersOf(objects)),
    ...(types.includes('array') && { items: schemaOf(values.filter(Array.isArray).flat()) }),
  };
}

/** Tools whose schemas fit all of these calls that can be read. An argument is required if every call has it. */
export function inferTools(calls: readonly ToolCall[]): ToolDescriptions {
  const readable = calls.filter((call) => isObject(call.arguments) && /^\P{C}+$/u.test(call.name));
  const entries = [...groupBy(readable, ({ name }) => name)]
    // In the order of first use, the list would hint at the first chat's calls.
    .sort(([left], [right]) => (left < right ? -1 : 1))
    .map(([name, uses]) => [name, { inputSchema: schemaOf(uses.map((call) => call.arguments)) }]);
  return Object.fromEntries(entries);
}
