import { sharedLength } from '../core/arrays.js';
import type { Message } from '../core/model.js';
import { type ChatOptions, type ChatTemplate, MARKER } from './chat-template.js';

const THOUGHT = /^\s*<think>(.*?)<\/think>\s*/s;

/** What a template writes before and after the text of a reply that follows `before`. */
export function frameOfReply(template: ChatTemplate, before: readonly Message[], options: ChatOptions = {}) {
  const text = template([...before, { role: 'assistant', content: MARKER }], { ...options, open: false });
  const [head = '', tail = ''] = text.split(MARKER);
  return { head, tail };
}

/** The text that a model must write after the prompt for `before` in order to say `reply`, with what closes the turn. */
export function turnText(
  template: ChatTemplate,
  before: readonly Message[],
  reply: Message,
  options: ChatOptions,
): string {
  const prompt = template(before, { ...options, open: true });
  const closedWith = (message: Message): string => template([...before, message], { ...options, open: false });
  const answer = { ...reply, content: reply.content.replace(THOUGHT, '') };

  // With thinking off, the prompt has already closed an empty thought, and only the answer can follow.
  const closed = closedWith(/<\/think>\s*$/.test(prompt) ? answer : reply);
  if (closed.startsWith(prompt)) return closed.slice(prompt.length);

  // The template writes a finished turn differently from an open one, so find the reply by where a marker lands.
  const rewritten = closedWith(answer);
  const text = rewritten.slice(sharedLength(frameOfReply(template, before, options).head, rewritten));
  const thought = THOUGHT.exec(reply.content);
  if (/<think>\s*$/.test(prompt)) return `${thought?.[1]?.trim() ?? ''}\n</think>\n\n${text}`;
  return /<\/think>\s*$/.test(prompt) ? text : (thought?.[0] ?? '') + text;
}
