import { InputError } from '../../core/errors.js';
import { fieldsOf, isObject } from '../../core/json.js';
import type { Conversation, Message, ToolCall } from '../../core/model.js';
import { parseJson } from './json.js';
import type { Fields } from './table.js';

const ROLES = new Map<string, Message['role']>([
  ['system', 'system'],
  ['developer', 'system'],
  ['user', 'user'],
  ['human', 'user'],
  ['assistant', 'assistant'],
  ['gpt', 'assistant'],
  ['tool', 'tool'],
  ['function', 'tool'],
]);

/** Whether a value is a list of messages, in OpenAI's form or ShareGPT's. */
export function isChat(value: unknown): value is unknown[] {
  const first: unknown = Array.isArray(value) ? value[0] : undefined;
  if (!isObject(first)) return false;
  return ('role' in first && ('content' in first || 'tool_calls' in first)) || ('from' in first && 'value' in first);
}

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

/** A reply that was cut off while thinking has said nothing. Some chat templates open the thinking themselves. */
export function afterThinking(reply: string): string {
  const last = reply.split(/<\/think(?:ing)?>/i).at(-1) ?? '';
  return last.replace(/<think(?:ing)?>.*/is, '');
}

function textOfPart(part: unknown, place: string): string {
  if (typeof part === 'string') return part;
  const fields = fieldsOf(part);
  const text = fields.text ?? fields.refusal;
  if (typeof text === 'string') return text;
  throw new InputError(`${place} has a part of type "${fields.type}", and only text can be read. Remove that part.`);
}

function textOf(content: unknown, role: Message['role'], place: string): string {
  if (content === null || content === undefined) return '';
  if (typeof content !== 'object') return String(content);
  const parts: unknown[] = Array.isArray(content) ? content : [content];
  const isData = role === 'tool' && !(parts.length > 0 && parts.every((part) => isObject(part) && 'text' in part));
  return isData ? JSON.stringify(content) : parts.map((part) => textOfPart(part, place)).join('\n');
}

function toToolCall(call: unknown, place: string): ToolCall {
  const outer = fieldsOf(call);
  const { name, arguments: given } = isObject(outer.function) ? outer.function : outer;
  if (typeof name !== 'string') throw new InputError(`${place} has a tool call with no name. Add "function.name".`);
  return { ...(typeof outer.id === 'string' ? { id: outer.id } : {}), name, arguments: unstringify(given || {}) };
}

function weightOf({ weight }: Fields, place: string): { weight?: 0 | 1 } {
  if (weight === undefined || weight === null) return {};
  if (['0', 'false'].includes(String(weight))) return { weight: 0 };
  if (['1', 'true'].includes(String(weight))) return { weight: 1 };
  throw new InputError(`${place} has the weight ${JSON.stringify(weight)}. Use 0 (context only) or 1 (learn from it).`);
}

function toMessage(given: unknown, place: string): Conversation['messages'][number] {
  if (!isObject(given)) throw new InputError(`${place} is not an object. Write {"role": "…", "content": "…"}.`);
  const roleName = given.role ?? given.from;
  const role = ROLES.get(String(roleName).trim().toLowerCase());
  if (!role) {
    const problem = roleName === undefined ? 'has no role' : `has the role ${JSON.stringify(roleName)}`;
    throw new InputError(`${place} ${problem}. Use system, developer, user, assistant or tool.`);
  }
  const content = textOf(given.content ?? given.value ?? given.refusal, role, place);
  if (role === 'tool') {
    const { tool_call_id: toolCallId, name } = given;
    return {
      role,
      content,
      ...(typeof toolCallId === 'string' ? { toolCallId } : {}),
      ...(typeof name === 'string' ? { name } : {}),
    };
  }
  if (role !== 'assistant') return { role, content };
  const calls = [unstringify(given.tool_calls ?? given.function_call ?? [])].flat();
  const toolCalls = calls.map((call) => toToolCall(call, place));
  return { role, content, ...(toolCalls.length > 0 ? { toolCalls } : {}), ...weightOf(given, place) };
}

/** Converts OpenAI-style messages. `place` opens any error, as in "chats.jsonl, line 3". */
export function toMessages(messages: unknown, place: string): Conversation['messages'] {
  if (!Array.isArray(messages)) {
    throw new InputError(`${place}: the messages are not a list. Write [{"role": "…", "content": "…"}, …].`);
  }
  return messages.map((message, index) => toMessage(message, `${place}: message ${index + 1}`));
}

/** Converts a row's `tools` into the function descriptions that chat templates take. */
export function toTools(tools: unknown, place: string): object[] {
  const list = unstringify(tools || []);
  if (!Array.isArray(list) || !list.every(isObject)) {
    throw new InputError(`${place}: "tools" is not a list of function descriptions. Correct or remove it.`);
  }
  return list.map((tool) => ('function' in tool ? tool : { type: 'function', function: tool }));
}
