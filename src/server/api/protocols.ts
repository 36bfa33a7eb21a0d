// Where three chat protocols keep the few things that a memory needs: the words, the calls and the ids.
// Nothing here checks or rebuilds a request, so whatever else it holds passes through.
import { fieldsOf, itemsOf, type JsonObject } from '../../core/json.js';
import type { Message, ToolDescriptions } from '../../core/model.js';
import { toCall } from '../../models/hosted/protocol.js';
import { update, valueAt } from './json-edits.js';

export const stringOf = (value: unknown): string => (typeof value === 'string' ? value : '');
export const objectsIn = (value: unknown): JsonObject[] => itemsOf(value).map(fieldsOf);

/** Pictures, files and reasoning are left out. */
export function textOf(content: unknown, separator = '\n'): string {
  const texts = objectsIn(content).map(({ text, refusal }) => stringOf(text ?? refusal));
  return stringOf(content) || texts.filter(Boolean).join(separator);
}

/** A reply, as far as it has come. */
export class Heard {
  text = '';
  #calls: { place: unknown; id: unknown; name: unknown; input: string }[] = [];
  /** Set where the reply came, or was repeated, in one piece. */
  whole?: Message[];

  /** A piece of a call. Some servers give every call the same place, so a new id starts a new one too. */
  call(place: unknown, { id, name, input }: JsonObject): void {
    const open = this.#calls.findLast((call) => call.place === place);
    if (open && (!id || id === open.id)) open.input += stringOf(input);
    else if (name) this.#calls.push({ place, id, name, input: stringOf(input) });
  }

  get messages(): Message[] {
    const toolCalls = this.#calls.map(({ id, name, input }) => toCall(id, name, input));
    const messages = this.whole ?? [{ role: 'assistant', content: this.text, toolCalls }];
    return messages.filter(({ content, toolCalls }) => content !== '' || toolCalls?.length);
  }
}

export interface Protocol {
  path: string;
  operationId: string;
  summary: string;
  /** How the ids of its replies start. */
  idPrefix: string;
  /** The upstream keeps each reply under its id, and a request may leave out what it has been told before. */
  isStateful?: true;
  /** The field of a request that holds the chat, and the type of a text part there. */
  list: string;
  textType: string;
  /** Paths in a request: to the system prompt, the output's schema, and the ids that came from replies. */
  system?: string;
  schema: string;
  sentIds: readonly string[];
  /** Paths in an answer: to the texts of a whole one, and to what an event has in common with a whole one. */
  texts: string;
  heading: string;
  /** One item of the chat. */
  read(item: JsonObject): Message[];
  /** These two take a whole answer, or one event. */
  hear(data: JsonObject, heard: Heard): void;
  withCallIds(data: JsonObject, mark: (id: unknown) => string): JsonObject;
  /** The request to send in place of one that was refused because of our notes. The task is item `start`. */
  mend?(body: JsonObject, start: number, refusal: string): JsonObject | undefined;
}

function spoken({ role, content }: JsonObject): Message[] {
  if (role === 'system' || role === 'developer') return [{ role: 'system', content: textOf(content) }];
  if (role === 'assistant') return [{ role, content: textOf(content, '') }];
  return role === 'user' ? [{ role, content: textOf(content) }] : [];
}

const result = (id: unknown, content: unknown): Message => ({
  role: 'tool',
  content: textOf(content),
  toolCallId: stringOf(id),
});

function chatCall({ id, function: given, custom }: JsonObject): JsonObject {
  const { name, arguments: json, input = json } = fieldsOf(given ?? custom);
  return { id, name, input };
}

export const chat: Protocol = {
  path: '/v1/chat/completions',
  operationId: 'createChatCompletion',
  summary: "Answer a chat in OpenAI's chat completions protocol",
  idPrefix: 'chatcmpl-',
  list: 'messages',
  textType: 'text',
  schema: 'response_format.json_schema.schema',
  sentIds: ['messages.*.tool_calls.*.id', 'messages.*.tool_call_id'],
  texts: 'choices.*.message.content',
  heading: '',
  read(item) {
    if (item.role === 'tool' || item.role === 'function') return [result(item.tool_call_id, item.content)];
    if (item.role !== 'assistant') return spoken(item);
    const calls = objectsIn(item.tool_calls).map(chatCall);
    const toolCalls = calls.map(({ id, name, input }) => toCall(id, name, input));
    return [{ role: 'assistant', content: textOf(item.content, '') + stringOf(item.refusal), toolCalls }];
  },
  hear({ choices }, heard) {
    const { message, delta } = objectsIn(choices).find(({ index }) => !index) ?? {};
    if (message && !delta) heard.whole = chat.read({ ...fieldsOf(message), role: 'assistant' });
    const { content, refusal, tool_calls } = fieldsOf(delta);
    heard.text += textOf(content, '') + stringOf(refusal);
    for (const call of objectsIn(tool_calls)) heard.call(call.index, chatCall(call));
  },
  withCallIds: (data, mark) =>
    // The later pieces of a streamed call have no id.
    update(update(data, 'choices.*.message.tool_calls.*.id', mark), 'choices.*.delta.tool_calls.*.id', (id) =>
      id ? mark(id) : id,
    ),
};

export const responses: Protocol = {
  path: '/v1/responses',
  operationId: 'createResponse',
  summary: "Answer a chat in OpenAI's Responses protocol",
  idPrefix: 'resp_',
  isStateful: true,
  list: 'input',
  textType: 'input_text',
  system: 'instructions',
  schema: 'text.format.schema',
  sentIds: ['input.*.call_id', 'previous_response_id', 'prompt_cache_options.comparison_response_id'],
  texts: 'output.*.content.*.text',
  heading: 'response',
  read(item) {
    const { type, call_id: id, name = type } = item;
    if (!id) return spoken(item);
    if (stringOf(type).endsWith('_output')) return [result(id, item.output)];
    const toolCalls = [toCall(id, name, item.arguments ?? item.input ?? item.action)];
    return [{ role: 'assistant', content: '', toolCalls }];
  },
  hear(data, heard) {
    const output = objectsIn(fieldsOf(data.response ?? data).output);
    if (output.length > 0) heard.whole = output.flatMap(responses.read);
    if (/^response\.(output_text|refusal)\.delta$/.test(stringOf(data.type))) heard.text += stringOf(data.delta);
    const { call_id: id, name, arguments: input } = fieldsOf(data.item);
    if (id && data.type === 'response.output_item.done') heard.call(id, { id, name, input });
  },
  withCallIds: (data, mark) =>
    ['output.*.call_id', 'response.output.*.call_id', 'item.call_id', 'call_id'].reduce(
      (marked, path) => update(marked, path, (id) => (id ? mark(id) : id)),
      data,
    ),
};

const blocksOf = (content: unknown, type: string): JsonObject[] =>
  objectsIn(content).filter((block) => block.type === type);

export const messages: Protocol = {
  path: '/v1/messages',
  operationId: 'createMessage',
  summary: "Answer a chat in Anthropic's Messages protocol",
  idPrefix: 'msg_',
  list: 'messages',
  textType: 'text',
  system: 'system',
  schema: 'output_config.format.schema',
  sentIds: ['messages.*.content.*.id', 'messages.*.content.*.tool_use_id'],
  texts: 'content.*.text',
  heading: 'message',
  read(item) {
    const results = blocksOf(item.content, 'tool_result').map((block) => result(block.tool_use_id, block.content));
    if (results.length > 0) return [...results, ...spoken(item).filter(({ content }) => content !== '')];
    const toolCalls = blocksOf(item.content, 'tool_use').map(({ id, name, input }) => toCall(id, name, input));
    return spoken(item).map((message) => ({ ...message, toolCalls }));
  },
  hear(data, heard) {
    if (data.content) heard.whole = messages.read({ ...data, role: 'assistant' });
    const [block, delta] = [fieldsOf(data.content_block), fieldsOf(data.delta)];
    heard.text += stringOf(block.text ?? delta.text);
    if (block.type === 'tool_use') heard.call(data.index, { id: block.id, name: block.name });
    if (delta.partial_json) heard.call(data.index, { input: delta.partial_json });
  },
  withCallIds: (data, mark) =>
    // The calls that the upstream runs itself have other types, and their results name them in the same reply.
    ['content.*', 'message.content.*', 'content_block'].reduce(
      (marked, path) =>
        update(marked, path, (block) =>
          valueAt(block, 'type') === 'tool_use' ? update(fieldsOf(block), 'id', mark) : block,
        ),
      data,
    ),
  // Newer models bind their thinking to all that came before it, and an earlier task no longer has its notes.
  mend(body, start, refusal) {
    if (!refusal.includes('bound to a different conversation')) return undefined;
    const isKept = (block: unknown): boolean => !stringOf(valueAt(block, 'type')).endsWith('thinking');
    const mended = objectsIn(body.messages).map((item, index) =>
      index < start ? update(item, 'content', (given) => (Array.isArray(given) ? given.filter(isKept) : given)) : item,
    );
    return { ...body, messages: mended.filter(({ content }) => !Array.isArray(content) || content.length > 0) };
  },
};

export const PROTOCOLS = [chat, responses, messages];

const nameOf = (tool: JsonObject): string => stringOf(fieldsOf(tool.function ?? tool.custom ?? tool).name);
const isNone = (choice: unknown): boolean => (fieldsOf(choice).type ?? choice) === 'none';

/** The tools that the model is free to pick from, in any of the protocols. */
export function toolsIn({ tools, tool_choice: given }: JsonObject): string[] {
  const choice = fieldsOf(given);
  if (isNone(given) || nameOf(choice)) return [];
  return objectsIn(fieldsOf(choice.allowed_tools ?? choice).tools ?? tools)
    .map(nameOf)
    .filter(Boolean);
}

/** The tools that a request describes to its model, in any of the protocols. A provider's own may have no name. */
export function toolsOf({ tools, tool_choice: choice }: JsonObject): ToolDescriptions | undefined {
  const named = isNone(choice) ? [] : objectsIn(tools).filter(nameOf);
  const described = named.map((tool) => {
    const { description, input_schema, parameters = input_schema } = fieldsOf(tool.function ?? tool);
    return [nameOf(tool), { description: description ?? undefined, inputSchema: parameters ?? undefined }];
  });
  return described.length > 0 ? Object.fromEntries(described) : undefined;
}

/** The person that a request names, in any of the protocols. */
export const userIn = (body: JsonObject, protocol: Protocol): string | undefined =>
  stringOf(protocol === messages ? valueAt(body, 'metadata.user_id') : body.safety_identifier || body.user) ||
  undefined;

/** Whether a whole answer ended at its limit of tokens, in any of the protocols. */
export const isCutOff = ({ choices, status, stop_reason }: JsonObject): boolean =>
  status === 'incomplete' || stop_reason === 'max_tokens' || objectsIn(choices)[0]?.finish_reason === 'length';

const countOf = (value: unknown): number => (typeof value === 'number' && value > 0 ? value : 0);

/** The tokens that an answer or an event reports, in any of the protocols. Anthropic counts cached ones apart. */
export function usageIn(data: JsonObject): { input: number; output: number } | undefined {
  const given = data.usage ?? fieldsOf(data.response ?? data.message).usage;
  if (!given) return undefined;
  const usage = fieldsOf(given);
  const cached = countOf(usage.cache_read_input_tokens) + countOf(usage.cache_creation_input_tokens);
  return {
    input: countOf(usage.prompt_tokens) || countOf(usage.input_tokens) + cached,
    output: countOf(usage.completion_tokens ?? usage.output_tokens),
  };
}
