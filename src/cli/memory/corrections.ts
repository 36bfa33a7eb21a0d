// The right answer that a log gives beside a chat: which field holds it, and whether it finds fault with the reply.
// A wrong one is worse than none, so a value that may mean something else is not learnt.
import { fieldsOf, isObject } from '../../core/json.js';
import type { Message } from '../../core/model.js';
import { withoutReasoning } from '../../core/reasoning.js';
import { callKey } from '../../core/tools.js';
import { isAnswer, type Messages, toMessages, unstringify } from '../../data/chat.js';
import { messagesIn, rewardOf, UNRATED } from '../../data/logs.js';
import type { Fields } from '../../data/table.js';
import { cellOf } from '../../environments/dataset/columns.js';
import { answerOf, dataIn, isProse } from '../../loop/examples.js';
import { choiceIn } from '../../memory/choices.js';
import { correctReply } from '../../memory/transcript.js';
import type { Correction } from '../../memory/types.js';

/** In order of preference. */
const CORRECTION_COLUMNS = ['correction', 'correct', 'correct_answer', 'corrected_output'];
const NO_VALUE = /^(nil|undefined|tbd|todo|n\.a\.?|\\N|[(<[](none|null|empty|blank|na)[)>\]]|[\p{Pd}_.?"']*)$/iu;
const MIDDLING = /^(partial(ly)?|partly|mostly|unsure|unclear|maybe|ok(ay)?)$/i;
/** The types of the parts that a model's reply is made of. */
const PART = /^((output_)?text|tool_use|thinking|reasoning)$/;

/** Why a value was not learnt. Each ends a warning. */
const DOUBTS = {
  placeholder: 'the value is a placeholder or a verdict. If it is a real answer, name it with --choice',
  form: 'the value is not one answer or one call',
  success: 'the chat succeeded in other words. Name the field with --correction-field to learn it all the same',
  unanswered: "the chat's last request has no reply, so it is unclear which reply is meant",
  earlier: 'the agent gave it to an earlier request, so it is unclear which reply is meant',
  contained: 'the reply holds it among other words, and no outcome says whether that was right',
};

/** `right` is the answer, and `isGiven` says that the agent gave it. A blank cell has neither it nor a doubt. */
export interface Finding {
  right?: Correction;
  isGiven?: boolean;
  doubt?: string;
}

/** A chat up to its last reply that matters. `start` is where the request for that reply is. */
interface Corrected {
  messages: Messages;
  start: number;
  choices: readonly string[];
  isRated: boolean;
  /** Whether it is a success, which a field that the user did not name may not overrule. */
  isSettled: boolean;
}

const isFilled = (cell: unknown): boolean => (typeof cell === 'string' ? cell.trim() : (cell ?? '')) !== '';

function isPlaceholder(cell: unknown): boolean {
  const value = unstringify(cell) ?? '';
  if (typeof value === 'object') return Object.values(value).every((part) => !isFilled(part) || isHollow(part));
  return [UNRATED, NO_VALUE].some((form) => form.test(String(value).trim()));
}

const isHollow = (part: unknown): boolean => typeof part === 'object' && isPlaceholder(part);

/** The kind of verdict that a cell could be. */
function verdictKind(cell: unknown): 'boolean' | 'number' | 'word' | undefined {
  const text = typeof cell === 'object' ? '' : String(cell).trim().replace(/\.$/, '');
  if (/^(true|false)$/i.test(text)) return 'boolean';
  const reward = MIDDLING.test(text) ? 0.5 : (rewardOf(text) ?? Number.NaN);
  return reward >= 0 && reward <= 1 ? (/\d/.test(text) ? 'number' : 'word') : undefined;
}

/** A verdict is an answer where the agent's own reply is of its kind, as it is in a task of true or false. */
function isVerdict(text: string, reply: string): boolean {
  const kind = verdictKind(text);
  if (kind === 'number') return !/\d/.test(reply);
  return kind !== undefined && kind !== verdictKind(/\p{L}+/u.exec(reply)?.[0] ?? '');
}

/** `records` are flattened. Many logs keep a verdict under `correct`, and a flag under `correction`. */
export function correctionColumn(records: readonly Fields[], warn: (message: string) => void): string | undefined {
  const columns = CORRECTION_COLUMNS.flatMap((name) => {
    const cells = records.map((fields) => cellOf(fields, name)).filter(isFilled);
    const kinds = cells.filter((cell) => !isPlaceholder(cell)).map(verdictKind);
    const answers = kinds.filter((kind) => kind === undefined).length;
    if (name !== 'correct' || (answers > kinds.length / 2 && !kinds.includes('boolean')))
      return cells.length > 0 ? { name, answers } : [];
    if (answers > 0)
      warn('"correct" holds verdicts. If its other values are answers, give --correction-field correct.');
    return [];
  });
  return (columns.find(({ answers }) => answers > 0) ?? columns[0])?.name;
}

/** A tool call in any provider's form, as `toMessages` takes it. */
function callIn(value: unknown): Fields | undefined {
  const outer = fieldsOf(value);
  const call = fieldsOf(outer.function ?? outer.function_call ?? outer.functionCall ?? outer);
  const { name = call.toolName, arguments: given = call.args } = call;
  const isCall = given !== undefined || call !== outer || /^tool.(use|call)$/.test(String(call.type));
  return isCall && typeof name === 'string' ? { name, arguments: given ?? call.input } : undefined;
}

const isPart = (value: unknown): boolean =>
  isObject(value) && PART.test(String(value.type)) && (value.type !== 'text' || 'text' in value);

/** A cell as messages, if it has those, calls or the parts of a reply. */
function saidIn(cell: unknown): unknown[] | undefined {
  const value = unstringify(cell);
  const { tool_calls: listed = fieldsOf(value).toolCalls } = fieldsOf(value);
  const items = [listed ?? value].flat();
  const calls = items.map(callIn);
  if (calls.length > 0 && calls.every(Boolean)) return [{ role: 'assistant', tool_calls: calls }];
  const isParts = items.every(isPart);
  return messagesIn(cell) ?? (isParts && items.length > 0 ? [{ role: 'assistant', content: items }] : undefined);
}

/** Text, one tool call, or the assistant's message with either. Other JSON is the answer as it stands. */
function answerIn(cell: unknown, place: string): Correction | undefined {
  const said = saidIn(cell);
  if (!said) return typeof cell === 'object' ? JSON.stringify(cell) : String(cell).trim();
  const { role, content = '', toolCalls: [call, another] = [] } = toMessages(said, place).at(-1) ?? {};
  if (role !== 'assistant' || another) return undefined;
  return call ? { name: call.name, arguments: call.arguments } : content.trim();
}

/** The choice that an answer names, where it says no more than that. */
function choiceNamed(right: Correction, choices: readonly string[]): string | undefined {
  const reply = correctReply(right);
  const isBare = !isProse(reply) && Object.keys(dataIn(reply) ?? {}).length <= 1;
  return typeof right === 'string' && (isBare || choices.includes(right)) ? choiceIn(reply, choices) : undefined;
}

/** Some logs have the right answer beside every chat, also where the agent gave it. */
function wasGiven(right: Correction, replies: readonly Message[], choices: readonly string[]): boolean {
  const [last, calls] = [replies.at(-1), replies.flatMap(({ toolCalls = [] }) => toolCalls)];
  if (last && answerOf(last) === answerOf(correctReply(right))) return true;
  if (typeof right !== 'string') return calls.some((call) => callKey(call) === callKey(right));
  const choice = choiceNamed(right, choices);
  return choice !== undefined && choice === choiceIn({ content: last?.content ?? '', toolCalls: calls }, choices);
}

const wordsOf = (text: string): string =>
  ` ${
    text
      .toLowerCase()
      .match(/[\p{L}\p{N}]+/gu)
      ?.join(' ') ?? text
  } `;

export function correctionIn(cell: unknown, chat: Corrected, place: string): Finding {
  if (!isFilled(cell)) return {};
  const right = answerIn(cell, place);
  if (right === undefined) return { doubt: DOUBTS.form };
  const { messages, start, choices, isRated, isSettled } = chat;
  const [earlier, replies] = [messages.slice(0, start).filter(isAnswer), messages.slice(start).filter(isAnswer)];
  const reply = withoutReasoning(replies.at(-1)?.content ?? '');
  const isFreeText = typeof right === 'string' && choiceNamed(right, choices) === undefined;
  if (isFreeText && (isPlaceholder(right) || isVerdict(right, reply))) return { doubt: DOUBTS.placeholder };
  if (wasGiven(right, replies, choices)) return { right, isGiven: true };
  if (isSettled) return { doubt: DOUBTS.success };
  if (replies.length === 0 && earlier.length > 0) return { doubt: DOUBTS.unanswered };
  if (earlier.some((one) => wasGiven(right, [one], choices))) return { doubt: DOUBTS.earlier };
  if (isFreeText && !isRated && wordsOf(reply).includes(wordsOf(right))) return { doubt: DOUBTS.contained };
  return { right };
}
