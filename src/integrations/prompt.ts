/**
 * The prompt that AI SDK providers receive, and Mastra's too. Its parts are described here and not imported, so that
 * our types hold for each version of those libraries, and need none of them installed.
 */

import { type Instructions, openingLength, paragraphs } from '../core/instructions.js';
import { fieldsOf, shallowJson } from '../core/json.js';
import type { Message, ToolCall } from '../core/model.js';

export interface Part {
  type: string;
  text?: string;
  toolCallId?: string;
  toolName?: string;
  input?: unknown;
  /** A tool's result is `output` in a prompt, and `result` in a reply. */
  output?: unknown;
  result?: unknown;
  providerOptions?: Record<string, unknown>;
}

export interface PromptMessage {
  role: Message['role'];
  content: string | readonly Part[];
}

export function partsOf({ content }: PromptMessage): readonly Part[] {
  return typeof content === 'string' ? [{ type: 'text', text: content }] : content;
}

/** Where the latest task starts, or -1. What follows is the agent's work on it. */
export function taskIndex(prompt: readonly PromptMessage[]): number {
  return prompt.findLastIndex(({ role }) => role === 'user');
}

function textOf(parts: readonly Part[], separator: string): string {
  return parts.flatMap(({ type, text }) => (type === 'text' && text ? [text] : [])).join(separator);
}

function userText(message: PromptMessage | undefined): string | undefined {
  return message?.role === 'user' ? textOf(partsOf(message), '\n') : undefined;
}

export function taskText(prompt: readonly PromptMessage[]): string {
  return userText(prompt[taskIndex(prompt)]) ?? '';
}

/**
 * Puts text at the start of the user's message that says `asked`, or else of their last. All before it stays as it was,
 * and so stays in the provider's cache.
 */
export function beforeTask<M extends PromptMessage>(prompt: readonly M[], text: string, asked?: string): M[] {
  if (!text) return [...prompt];
  const found = asked === undefined ? -1 : prompt.findLastIndex((message) => userText(message) === asked);
  const target = found === -1 ? taskIndex(prompt) : found;
  return prompt.map((message, index) =>
    // Some providers join the parts of a message with nothing between them.
    index === target ? { ...message, content: [{ type: 'text', text: `${text}\n\n` }, ...partsOf(message)] } : message,
  );
}

/** What the user said before the latest task. */
export const earlierTasks = (prompt: readonly PromptMessage[]): string[] =>
  prompt.slice(0, Math.max(taskIndex(prompt), 0)).flatMap((message) => userText(message) ?? []);

/** Puts instructions after the app's own system prompt. One with options, which may mark a cache, is left as it is. */
export function instructedPrompt<M extends PromptMessage>(
  prompt: readonly M[],
  instructions: Instructions | undefined,
): M[] {
  if (!instructions?.system) return [...prompt];
  const length = openingLength(prompt.map(({ role }) => role));
  const last = prompt[length - 1];
  const own = typeof last?.content === 'string' && !fieldsOf(last).providerOptions ? last.content : undefined;
  const added = [
    { role: 'system', content: paragraphs(own, instructions.system) },
    ...instructions.examples.map(({ role, content: text }) => ({ role, content: [{ type: 'text', text }] })),
  ];
  return [...prompt.slice(0, own === undefined ? length : length - 1), ...(added as M[]), ...prompt.slice(length)];
}

function resultText({ output, result }: Part): string {
  const { type, value, reason } = fieldsOf(output);
  if (type === 'execution-denied') return `Denied. ${reason ?? ''}`.trim();
  if (type === 'content' && Array.isArray(value)) return textOf(value, '\n');
  const data = output === undefined ? result : value;
  const text = typeof data === 'string' ? data : JSON.stringify(data ?? null);
  return String(type).startsWith('error') ? `Error: ${text}` : text;
}

function toToolCall({ toolCallId, toolName = '', input = {} }: Part): ToolCall {
  return {
    id: toolCallId,
    name: toolName,
    arguments: typeof input === 'string' ? (shallowJson(input) ?? input) : input,
  };
}

/** The text, tool calls and tool results of a chat. Files and reasoning are left out. */
export function toTranscript(prompt: readonly PromptMessage[]): Message[] {
  return prompt.flatMap((message): Message[] => {
    const [{ role }, parts] = [message, partsOf(message)];
    const content = textOf(parts, role === 'assistant' ? '' : '\n');
    const toolCalls = parts.filter(({ type }) => type === 'tool-call').map(toToolCall);
    const results = parts
      .filter(({ type }) => type === 'tool-result')
      .map((part): Message => {
        return { role: 'tool', content: resultText(part), toolCallId: part.toolCallId, name: part.toolName };
      });
    if (toolCalls.length > 0) return [{ role, content, toolCalls }, ...results];
    return content ? [{ role, content }, ...results] : results;
  });
}
