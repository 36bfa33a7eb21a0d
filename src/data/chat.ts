// Reads chat messages in the forms of OpenAI, ShareGPT, Anthropic and OpenTelemetry.
import { InputError } from '../core/errors.js';
import { fieldsOf, isObject } from '../core/json.js';
import type { Conversation, Message, ToolCall } from '../core/model.js';
import { withoutReasoning } from '../core/reasoning.js';
import { parseJson } from './json.js';
import type { Fields } from './table.js';

export type Messages = Conversation['messages'];

const ROLES: Record<Message['role'], string[]> = {
  system: ['system', 'developer'],
  user: ['user', 'human'],
  assistant: ['assistant', 'gpt', 'function_call'],
  tool: ['tool', 'function', 'observation'],
};
const CALLS = ['tool_use', 'tool_call'];
const RESULTS = ['tool_result', 'tool_call_response'];
const REASONING = ['thinking', 'redacted_thinking', 'reasoning'];

export function isMessage(value: unknown): value is Fields {
  const has = (name: string): boolean => name in fieldsOf(value);
  return (has('role') && ['content', 'tool_calls', 'parts'].some(has)) || (has('from') && has('value'));
}

export const isChat = (value: unknown): value is unknown[] => Array.isArray(value) && value.slice(0, 2).some(isMessage);

/** A reply that says or does something, and is more than context. */
export const isAnswer = ({ role, content, toolCalls, weight }: Messages[number]): boolean =>
  role === 'assistant' && weight !== 0 && Boolean(withoutReasoning(content) || toolCalls);

/** JSON that was stored in a string, as tool arguments and CSV cells are. Anything else comes back as it is. */
export function unstringify(value: unknown): unknown {
  if (typeof value !== 'string' || !/^\s*[[{]/.test(value)) return value;
  try {
    const { values } = parseJson(value, 'text');
    return values.length === 1 ? values[0] : value;
  } catch {
    return value;
  }
}

function textOfPart(part: unknown): string | undefined {
  const { type, text, refusal, content } = fieldsOf(part);
  return [part, text, refusal, type === 'text' && content].find((found) => typeof found === 'string');
}

function textOf(content: unknown, role: Message['role'], place: string): string {
  if (typeof content !== 'object' || content === null) return String(content ?? '');
  const parts: unknown[] = [content].flat();
  const isData = role === 'tool' && !(parts.length > 0 && parts.every((part) => isObject(part) && 'text' in part));
  if (isData) return JSON.stringify(content);
  const other = parts.find((part) => textOfPart(part) === undefined);
  if (other === undefined) return parts.map(textOfPart).join('\n');
  throw new InputError(`${place} has a part of type "${fieldsOf(other).type}", and only text can be read. Remove it.`);
}

function toToolCall(call: unknown, place: string): ToolCall {
  const outer = fieldsOf(call);
  const { name, input, args, arguments: given = input ?? args } = isObject(outer.function) ? outer.function : outer;
  if (typeof name !== 'string') throw new InputError(`${place} has a tool call with no name. Add "function.name".`);
  return { ...(typeof outer.id === 'string' ? { id: outer.id } : {}), name, arguments: unstringify(given || {}) };
}

function toResult(content: unknown, toolCallId: unknown, name: unknown, place: string): Message {
  return {
    role: 'tool',
    content: textOf(content, 'tool', place),
    ...(typeof toolCallId === 'string' ? { toolCallId } : {}),
    ...(typeof name === 'string' ? { name } : {}),
  };
}

function weightOf({ weight }: Fields, place: string): { weight?: 0 | 1 } {
  if (weight === undefined || weight === null) return {};
  if (['0', 'false'].includes(String(weight))) return { weight: 0 };
  if (['1', 'true'].includes(String(weight))) return { weight: 1 };
  throw new InputError(`${place} has the weight ${JSON.stringify(weight)}. Use 0 (context only) or 1 (learn from it).`);
}

/** One message becomes several where it carries the results of tools. */
export function toMessage(given: unknown, place: string): Messages {
  if (!isObject(given)) throw new InputError(`${place} is not an object. Write {"role": "…", "content": "…"}.`);
  const roleName = given.role ?? given.from;
  const spelling = String(roleName).trim().toLowerCase();
  const role = (Object.keys(ROLES) as Message['role'][]).find((name) => ROLES[name].includes(spelling));
  if (!role) {
    const problem = roleName === undefined ? 'has no role' : `has the role ${JSON.stringify(roleName)}`;
    throw new InputError(`${place} ${problem}. Use system, developer, user, assistant or tool.`);
  }
  const body = given.content ?? given.value ?? given.parts ?? given.refusal;
  const partsOf = (types: string[]): Fields[] =>
    [body].flat().filter((part): part is Fields => types.includes(String(fieldsOf(part).type)));
  const results = partsOf(RESULTS).map((part) =>
    toResult(part.content ?? part.response ?? part.result, part.tool_use_id ?? part.id, part.name, place),
  );
  if (role === 'tool') return results[0] ? results : [toResult(body, given.tool_call_id, given.name, place)];

  const notText = new Set<unknown>(partsOf([...CALLS, ...RESULTS, ...REASONING]));
  const rest = notText.size > 0 ? [body].flat().filter((part) => !notText.has(part)) : body;
  const content = spelling === 'function_call' ? '' : textOf(rest, role, place);
  if (role !== 'assistant') return results[0] && !content ? results : [...results, { role, content }];
  const written = typeof body === 'string' ? withoutReasoning(body) : body;
  const listed = spelling === 'function_call' ? written : (given.tool_calls ?? given.function_call ?? []);
  const toolCalls = [unstringify(listed), partsOf(CALLS)].flat().map((call) => toToolCall(call, place));
  return [{ role, content, ...(toolCalls.length > 0 ? { toolCalls } : {}), ...weightOf(given, place) }, ...results];
}

/** `place` opens any error, as in "chats.jsonl, line 3". */
export function toMessages(messages: unknown, place: string): Messages {
  if (!Array.isArray(messages)) {
    throw new InputError(`${place}: the messages are not a list. Write [{"role": "…", "content": "…"}, …].`);
  }
  return messages.flatMap((message, index) => toMessage(message, `${place}: message ${index + 1}`));
}

/** Converts a row's `tools` into the function descriptions that chat templates take. */
export function toTools(tools: unknown, place: string): object[] {
  const list = unstringify(tools || []);
  if (!Array.isArray(list) || !list.every(isObject)) {
    throw new InputError(`${place}: "tools" is not a list of function descriptions. Correct or remove it.`);
  }
  return list.map(({ input_schema: parameters, ...tool }) =>
    'function' in tool ? tool : { type: 'function', function: parameters ? { ...tool, parameters } : tool },
  );
}
