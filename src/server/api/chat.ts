// A request's chat in any protocol: its messages, the keys in its ids, and the paragraphs that are added to it.
import { randomInt } from 'node:crypto';
import { range } from '../../core/arrays.js';
import { type Instructions, openingLength, paragraphs } from '../../core/instructions.js';
import { fieldsOf, itemsOf, type JsonObject } from '../../core/json.js';
import type { Message } from '../../core/model.js';
import { update } from './json-edits.js';
import { taskIdIn } from './memory-routes.js';
import { objectsIn, type Protocol, textOf } from './protocols.js';

const ALPHABET = 'abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789';
/** With this, one of OpenAI's ids still has the 40 characters that it takes back, should a chat leave this server. */
const KEY = /_sz[a-zA-Z\d]{8}$/;

export const randomLetters = (count: number): string =>
  range(count)
    .map(() => ALPHABET[randomInt(ALPHABET.length)])
    .join('');

export const newKey = (): string => `_sz${randomLetters(8)}`;

/** An id as the upstream gave it. */
export function unmarked(id: unknown): unknown {
  if (typeof id !== 'string') return id;
  const task = taskIdIn(id);
  return task ? id.slice(0, -`--${task}`.length) : id.replace(KEY, '');
}

/** Whether a request, an item or a part says where the upstream's cache of the prompt is to end. */
function marksCache(given: unknown): boolean {
  const { cache_control, prompt_cache_breakpoint, content, output } = fieldsOf(given);
  return Boolean(cache_control ?? prompt_cache_breakpoint) || itemsOf(content ?? output).some(marksCache);
}

/** A request's chat, and the changes that may be made to it. */
export class Chat {
  /** The request, with the upstream's own ids. */
  body: JsonObject;
  #items?: Message[][];

  constructor(
    readonly protocol: Protocol,
    readonly given: JsonObject,
  ) {
    this.body = protocol.sentIds.reduce((body, path) => update(body, path, unmarked), given);
  }

  #read(body: JsonObject): Message[][] {
    const list = body[this.protocol.list];
    if (typeof list === 'string') return [[{ role: 'user', content: list }]];
    let last: Message | undefined;
    return objectsIn(list).map((item) => {
      const messages = this.protocol.read(item);
      // A tool's picture often comes as a user's message of no words, which must not end the task.
      if (last?.role === 'tool' && messages[0]?.role === 'user' && messages[0].content.trim() === '') return [];
      last = messages.at(-1) ?? last;
      return messages;
    });
  }

  /** The messages of each item, before anything was added. They are read only if they are needed. */
  get items(): Message[][] {
    this.#items ??= this.#read(this.body);
    return this.#items;
  }

  get messages(): Message[] {
    const system = this.protocol.system ? textOf(this.body[this.protocol.system]) : '';
    return [...(system ? [{ role: 'system' as const, content: system }] : []), ...this.items.flat()];
  }

  /** The places of the items in which the user speaks, which leaves out those that bring a tool's result. */
  get turns(): number[] {
    return this.items.flatMap(([first], index) => (first?.role === 'user' ? [index] : []));
  }

  /** The key in the calls and results that follow an item. */
  keyAfter(index: number): string | undefined {
    const work = this.#read(this.given).slice(index + 1);
    const ids = work.flat().flatMap(({ toolCallId, toolCalls = [] }) => [toolCallId, ...toolCalls.map(({ id }) => id)]);
    return ids.map((id) => KEY.exec(id ?? '')?.[0]).find(Boolean);
  }

  /**
   * Adds a paragraph to an item. The next turn will come without it, so a prompt that was cached with it would never be
   * read again. Where the client marks what to cache, the paragraph is therefore a last part, behind any mark.
   */
  add(index: number | undefined, text: string, wanted: 'before' | 'after'): void {
    if (index === undefined || !this.items[index]) return;
    const { list, textType: type, isStateful } = this.protocol;
    const isCached = [this.given, ...itemsOf(this.given[list])].some(marksCache);
    const isFirst = wanted === 'before' && !isCached;
    const added = isFirst ? `${text}\n\n` : `\n\n${text}`;
    // The request's own mark stands for one on its last part, which would now be ours.
    const mark = !isStateful && index === this.items.length - 1 && this.body.cache_control;
    const grown = (content: unknown): unknown => {
      const isText = typeof content === 'string';
      if (isText && !(isCached && Array.isArray(this.body[list]))) return isFirst ? added + content : content + added;
      const parts = isText ? [{ type, text: content }] : itemsOf(content);
      if (isFirst) return [{ type, text: added }, ...parts];
      const last = mark ? parts.slice(-1).map((part) => ({ cache_control: mark, ...fieldsOf(part) })) : parts.slice(-1);
      return [...parts.slice(0, -1), ...last, { type, text: added }];
    };
    this.body = update(mark ? { ...this.body, cache_control: undefined } : this.body, list, (items) =>
      Array.isArray(items) ? items.with(index, update(items[index], 'content', grown)) : grown(items),
    );
  }
}

/**
 * A request with instructions. They follow the client's own system prompt and any cache mark on it, and are the same in
 * every request, so all that the upstream had cached is still read, and they are cached with whatever follows them.
 */
export function instructedBody(
  protocol: Protocol,
  body: JsonObject,
  instructions: Instructions | undefined,
): JsonObject {
  if (!instructions?.system) return body;
  const { list, textType: type } = protocol;
  // A conversation that the upstream keeps would get the examples again with each turn, so there they stay text.
  const asText = body.conversation ? instructions.examples.map(({ role, content }) => `${role}: ${content}`) : [];
  const examples = body.conversation || body.previous_response_id ? [] : instructions.examples;
  const text = paragraphs(instructions.system, asText.join('\n'));
  const grown = (content: unknown): unknown =>
    Array.isArray(content) ? [...content, { type, text: `\n\n${text}` }] : paragraphs(textOf(content), text);

  const items = typeof body[list] === 'string' ? [{ role: 'user', content: body[list] }] : itemsOf(body[list]);
  const length = openingLength(items.map((item) => fieldsOf(item).role));
  const [opening, rest] = [items.slice(0, length), [...examples, ...items.slice(length)]];
  if (protocol.system) {
    return { ...update(body, protocol.system, grown), ...(examples.length > 0 && { [list]: [...opening, ...rest] }) };
  }
  const last = update(fieldsOf(opening.pop() ?? { role: 'system' }), 'content', grown);
  return { ...body, [list]: [...opening, last, ...rest] };
}

/** A chat in which the calls of one reply are one message, and a result has its tool's name, as templates need. */
export function tidied(messages: readonly Message[]): Message[] {
  const [names, tidy] = [new Map<string | undefined, string>(), [] as Message[]];
  for (const { toolCalls = [], ...message } of messages) {
    for (const { id, name } of toolCalls) names.set(id, name);
    const last = tidy.at(-1);
    if (toolCalls.length === 0)
      tidy.push(message.role === 'tool' ? { ...message, name: names.get(message.toolCallId) } : message);
    else if (last?.role !== 'assistant' || message.content !== '') tidy.push({ ...message, toolCalls: [...toolCalls] });
    else if (last.toolCalls) last.toolCalls.push(...toolCalls);
    else last.toolCalls = [...toolCalls];
  }
  return tidy;
}
