// Tools as templates and servers take them: in OpenAI's form, under safe names, or as plain chat where they have none.

import { fieldsOf, isObject, shallowJson } from '../core/json.js';
import type { Message, ToolCall, ToolDescriptions } from '../core/model.js';
import { callText } from '../core/tools.js';

const HOW_TO_CALL = 'To use a tool, reply {"name":…,"arguments":{…}} on a line of its own. The tools:';

/** Function descriptions in OpenAI's form, which chat templates also take. */
export function toOpenAiTools(tools: ToolDescriptions): object[] {
  return Object.entries(tools).map(([name, { description = '', inputSchema }]) => ({
    type: 'function',
    function: { name, description, parameters: inputSchema ?? { type: 'object', properties: {} } },
  }));
}

/** The way back from `toOpenAiTools`. It also reads Anthropic's form, and passes over a provider's own nameless tools. */
export function fromOpenAiTools(tools: readonly object[]): ToolDescriptions {
  const entries = tools.flatMap((tool) => {
    const { name, description, parameters, input_schema } = fieldsOf(fieldsOf(tool).function ?? tool);
    const schema = parameters ?? input_schema;
    const inputSchema = [typeof schema === 'string' ? shallowJson(schema) : schema].find(isObject);
    return typeof name === 'string' ? [[name, { description, inputSchema }]] : [];
  });
  return Object.fromEntries(entries);
}

/** A call that could not be read holds its own text. */
const written = (call: ToolCall): string => (typeof call.arguments === 'string' ? call.arguments : callText(call));

export function withCallsAsText({ toolCalls = [], ...message }: Message): Message {
  return { ...message, content: [message.content, ...toolCalls.map(written)].filter(Boolean).join('\n') };
}

/** Writes the calls that `isPlain` picks as text, and their results as the user's, whose turns still alternate. */
export function withTurnsAsText(
  messages: readonly Message[],
  isPlain: (message: Message, index: number) => boolean = () => true,
): Message[] {
  const turns: Message[] = [];
  let plainCalls = false;
  let afterResult = false;
  for (const [index, message] of messages.entries()) {
    if (message.role === 'assistant') plainCalls = Boolean(message.toolCalls?.length) && isPlain(message, index);
    const isResult: boolean = message.role === 'tool' && plainCalls;
    const content = isResult ? `Result: ${message.content}` : message.content;
    const joins: boolean = afterResult && (isResult || message.role === 'user');
    if (joins) turns.push({ role: 'user', content: `${turns.pop()?.content}\n${content}` });
    else if (isResult) turns.push({ role: 'user', content });
    else turns.push(message.role === 'assistant' && plainCalls ? withCallsAsText(message) : message);
    afterResult = isResult;
  }
  return turns;
}

/** For the forms that take arguments only as an object. */
export function hasUnreadableCall({ toolCalls = [] }: Message): boolean {
  return toolCalls.some((call) => !isObject(call.arguments ?? {}));
}

/** `tools` are in OpenAI's form. */
export function listTools(tools: readonly object[]): string {
  return [HOW_TO_CALL, ...tools.map((tool) => JSON.stringify(fieldsOf(tool).function ?? tool))].join('\n');
}

/** The chat with the tools listed in its system message. */
export function withToolsAsText(messages: readonly Message[], tools: readonly object[]): Message[] {
  const listing = listTools(tools);
  const [first, ...rest] = withTurnsAsText(messages);
  if (first?.role === 'system') return [{ role: 'system', content: `${first.content}\n\n${listing}` }, ...rest];
  return [{ role: 'system', content: listing }, ...(first ? [first] : []), ...rest];
}

/** Servers refuse a call that has no id, no answer after it, or no tools declared beside it. */
function forServer(messages: readonly Message[], declaresTools: boolean): Message[] {
  return withTurnsAsText(messages, (message, index) => {
    const calls = message.toolCalls ?? [];
    const answers = messages.slice(index + 1, index + 1 + calls.length).map(({ toolCallId }) => toolCallId);
    return !declaresTools || hasUnreadableCall(message) || calls.some(({ id }) => !id || !answers.includes(id));
  });
}

/** Servers take names of up to 64 letters, digits, `_` and `-`. Others are sent under an alias, and read back. */
export function aliasesOf(tools: ToolDescriptions = {}): { out(name: string): string; back(alias: string): string } {
  const fitted = (name: string): string => name.replace(/[^\w-]/g, '_').slice(0, 64);
  const names = new Map(Object.keys(tools).flatMap((name) => (fitted(name) === name ? [[name, name]] : [])));
  for (const name of Object.keys(tools).filter((name) => fitted(name) !== name)) {
    let alias = fitted(name);
    for (let copy = 2; names.has(alias); copy++) alias = `${fitted(name).slice(0, 60)}_${copy}`;
    names.set(alias, name);
  }
  const aliases = new Map([...names].map(([alias, name]) => [name, alias]));
  return { out: (name) => aliases.get(name) ?? fitted(name), back: (alias) => names.get(alias) ?? alias };
}

/** A request's messages and tools as a server takes them. */
export function underAliases({ messages, tools }: { messages: readonly Message[]; tools?: ToolDescriptions }) {
  const { out } = aliasesOf(tools);
  const renamed = <T extends { name?: string }>(item: T): T => (item.name ? { ...item, name: out(item.name) } : item);
  return {
    messages: forServer(messages, tools !== undefined).map(
      (message): Message => ({ ...renamed(message), toolCalls: message.toolCalls?.map(renamed) }),
    ),
    tools: tools && Object.fromEntries(Object.entries(tools).map(([name, tool]) => [out(name), tool])),
  };
}
