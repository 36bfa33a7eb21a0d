// What a record says about a chat: its messages, its reply and its outcome. Datasets, dialogues and imports share this.
import { isDeepStrictEqual } from 'node:util';
import { groupBy } from '../core/arrays.js';
import { fieldsOf, isObject, itemsOf } from '../core/json.js';
import { isChat, isMessage, unstringify } from './chat.js';
import { readRecords } from './records.js';
import {
  columnKey,
  columnsOf,
  type DataRecord,
  type Fields,
  fieldNamed,
  type ReadOptions,
  type Table,
} from './table.js';

/** Each list is in order of preference. */
export const CHAT_NAMES = 'messages traj trajectory transcript conversations conversation dialogue chat'.split(' ');
export const REPLY_NAMES = ['completion', 'output', 'response', 'reply'];
export const REWARD_NAMES = 'reward success kto_tag correct is_correct label score reward_info.reward'.split(' ');
/** The last of each are true and false as spreadsheets write them in other languages. */
const GOOD = /^(true|y(es)?|pass(ed)?|good|correct|success|accepted|desirable|wahr|vrai|vero|verdadei?ro|waar)$/;
const BAD = /^(false|no?|fail(ed|ure)?|bad|incorrect|wrong|rejected|undesirable|falsch|faux|falso|onwaar)$/;
export const UNRATED = /^(#?n\/?a|nan|none|null|unknown|[-?])$/i;

/** A cell's messages, which may be in a request or a response as an API has them. Any other cell has none. */
export function messagesIn(cell: unknown): unknown[] | undefined {
  const value = unstringify(cell);
  const { messages, choices } = fieldsOf(value);
  const found = messages ?? fieldsOf(itemsOf(choices)[0]).message ?? value;
  return isChat(found) ? found : isMessage(found) ? [found] : undefined;
}

/** The messages that a record keeps beside its prompt: `system`, and a `history` of messages or of pairs. */
export function contextIn(fields: Fields, prompt: readonly unknown[]): unknown[] {
  const given = fieldNamed(fields, 'system', 'system_prompt');
  const blocks = unstringify(given);
  const content = fieldsOf(itemsOf(blocks)[0]).type === 'text' ? blocks : given;
  const history = itemsOf(unstringify(fieldNamed(fields, 'history')))
    .flat()
    .map((said, index) => (isObject(said) ? said : { role: index % 2 === 0 ? 'user' : 'assistant', content: said }));
  const earlier = isChat(history) && !isDeepStrictEqual(history, prompt) ? history.map(asContext) : [];
  const hasOwn = [...earlier, ...prompt].some((turn) => /system|developer/i.test(roleOf(turn)));
  return content && !isObject(content) && !hasOwn ? [{ role: 'system', content }, ...earlier] : earlier;
}

const roleOf = (message: unknown): string => String(fieldNamed(fieldsOf(message), 'role', 'from'));
const asContext = (message: unknown): Fields => ({ ...fieldsOf(message), weight: 0 });
const isReply = (message: unknown): boolean => /assistant|gpt|function_call/i.test(roleOf(message));
export const isGeneration = ({ type }: Fields): boolean => typeof type === 'string' && columnKey(type) === 'generation';
export const endsWithReply = (chat: readonly unknown[]): boolean => isReply(chat.at(-1));

/** A record's whole chat, still in its file's form. `reply` is the cell that answers a prompt with no answer yet. */
export function joinChat(fields: Fields, prompt: readonly unknown[], reply: unknown): unknown[] {
  const chosen = fieldNamed(fields, 'rejected') && fieldNamed(fields, 'chosen');
  const cell = chosen ?? (endsWithReply(prompt) ? undefined : reply);
  const content = fieldsOf(itemsOf(cell)[0]).type ? cell : isObject(cell) ? JSON.stringify(cell) : cell;
  const answer = messagesIn(cell) ?? ((cell ?? '') === '' ? [] : [{ role: 'assistant', content }]);
  // Some files repeat the prompt in the reply.
  const isWhole = answer.length > 1 && isDeepStrictEqual(answer.slice(0, prompt.length), prompt);
  if (isWhole || (chosen && answer[0] && !isReply(answer[0]))) return [...contextIn(fields, answer), ...answer];
  // A preference, a trace's score and a missing reply are about the last request alone.
  const isAboutLast = chosen || isGeneration(fields) || cell === '';
  const start = isAboutLast ? prompt.findLastIndex((turn) => /user|human/i.test(roleOf(turn))) : 0;
  const before = prompt.map((turn, index) => (index < start ? asContext(turn) : turn));
  return [...contextIn(fields, prompt), ...before, ...answer];
}

/** The chat of a record whose columns have the usual names. What is under such a name may not be a list. */
export function chatIn(fields: Fields): unknown {
  const named = CHAT_NAMES.map((name) => fieldNamed(fields, name)).filter(Boolean);
  const asked = fieldNamed(fields, 'prompt', 'input');
  const hasReply = isGeneration(fields) || Object.keys(fields).some((name) => REPLY_NAMES.includes(columnKey(name)));
  const reply = fieldNamed(fields, ...REPLY_NAMES, 'chosen') ?? (hasReply ? '' : undefined);
  const others = Object.values(fields).map(unstringify).filter(isChat);
  const listed = [...named, asked].map(messagesIn).find(Boolean);
  if (listed) return joinChat(fields, listed, reply);
  const text = [fieldNamed(fields, 'instruction', 'question'), asked].filter((cell) => typeof cell === 'string');
  const only = others.length === 1 ? others[0] : messagesIn(fields.chosen);
  const said = only || named[0] ? reply || undefined : (reply ?? fieldNamed(fields, 'answer'));
  if (text[0] && said !== undefined) return joinChat(fields, [{ role: 'user', content: text.join('\n\n') }], said);
  return only ? joinChat(fields, only, reply) : unstringify(named[0]);
}

/** The number that a cell gives as an outcome: NaN if it is something else, and undefined if it is blank. */
export function rewardOf(cell: unknown): number | undefined {
  // Langfuse exports the values of a score as a list.
  const [only, ...more] = [unstringify(cell)].flat();
  const text = `${only ?? ''}`.normalize('NFKC').trim().toLowerCase();
  if (text === '') return undefined;
  // No reward has thousands, so a comma can only be a decimal mark.
  const number = Number(text.replace(',', '.').replace(/(?<!\s)\s*%$/, 'e-2'));
  return more.length > 0 ? Number.NaN : GOOD.test(text) ? 1 : BAD.test(text) ? 0 : number;
}

/** The columns that say how good each reply was. KTO's is `label`, which in other files names a class. */
export function rewardColumns(table: Table, names = REWARD_NAMES): string[] {
  const columns = columnsOf(table);
  const isVerdict = (cell: unknown): boolean => [1, 0, -1].includes(rewardOf(cell) ?? 0) || UNRATED.test(`${cell}`);
  return names.filter((name) => {
    const spellings = columns.filter((column) => columnKey(column) === columnKey(name));
    const cells = table.records.flatMap(({ fields }) => spellings.map((column) => fields[column] ?? '')).filter(String);
    if (name === 'label' && !cells.includes(false) && !cells.every(isVerdict)) return false;
    // These two are outcomes even where their words are unknown.
    return ['success', 'kto_tag'].includes(name) ? cells.length > 0 : cells.map(rewardOf).some(Number.isFinite);
  });
}

/** OpenTelemetry's names for the fields that Langfuse has. Others, such as `user.id`, are understood as they are. */
const ATTRIBUTES = new Map([
  ['gen_ai.input.messages', 'input'],
  ['gen_ai.output.messages', 'output'],
  ['gen_ai.system_instructions', 'system'],
  ['gen_ai.tool.definitions', 'tools'],
  ['gen_ai.conversation.id', 'conversation_id'],
  ['gen_ai.evaluation.score.value', 'score'],
]);

/** The spans in a record of OTLP's JSON, each with its attributes as fields. Any other record is its own only span. */
function spansIn(fields: Fields): Fields[] {
  const inner = fields.resourceSpans ?? fields.scopeSpans ?? ('scope' in fields ? fields.spans : undefined);
  if (Array.isArray(inner)) return inner.map(fieldsOf).flatMap(spansIn);
  const { attributes, ...span } = fields;
  const traceId = attributes && fieldNamed({ ...fieldsOf(span.context), ...span }, 'trace_id');
  if (!traceId) return [fields];
  const pairs: [unknown, unknown][] = Array.isArray(attributes)
    ? attributes.map(fieldsOf).map(({ key, value }) => [key, Object.values(fieldsOf(value))[0]])
    : Object.entries(fieldsOf(unstringify(attributes)));
  const own = Object.fromEntries(pairs.map(([key, value]) => [ATTRIBUTES.get(String(key)) ?? key, value]));
  return [{ ...span, ...own, traceId, type: own.input ? 'GENERATION' : 'SPAN' }];
}

const isCall = ({ fields }: DataRecord): boolean => isGeneration(fields) && !!fieldNamed(fields, 'trace_id');

/** A trace's calls to a model, with the user and score of its root. One that a later call continues is part of that. */
function callsOf(trace: readonly DataRecord[]): DataRecord[] {
  const root = trace.find(({ fields }) => !fieldNamed(fields, 'parent_observation_id', 'parent_span_id', 'parent_id'));
  const { input: _, output: __, ...shared } = root && !isCall(root) ? root.fields : ({} as Fields);
  const calls = trace.filter(isCall).map((call) => ({ ...call, chat: messagesIn(call.fields.input) ?? [] }));
  const continues = (later: unknown[], chat: unknown[]): boolean =>
    chat.length > 0 && later.length > chat.length && isDeepStrictEqual(later.slice(0, chat.length), chat);
  return calls.flatMap(({ line, fields, chat }) => {
    const filled = Object.entries(fields).filter(([name, cell]) => (cell ?? '') !== '' || !(name in shared));
    const merged = { tools: fieldsOf(unstringify(fields.input)).tools, ...shared, ...Object.fromEntries(filled) };
    return calls.some((later) => continues(later.chat, chat)) ? [] : { line, fields: merged };
  });
}

/** A file's records. Those of a Langfuse or OpenTelemetry export are its calls to a model. */
export async function readLog(file: string, options: ReadOptions): Promise<Table> {
  const table = await readRecords(file, options);
  const spans = table.records.flatMap(({ line, fields }) => spansIn(fields).map((span) => ({ line, fields: span })));
  if (!spans.some(isCall)) return table;
  const traces = groupBy(spans, ({ fields }) => fieldNamed(fields, 'trace_id'));
  return { ...table, records: [...traces.values()].flatMap(callsOf) };
}
