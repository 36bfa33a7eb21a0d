// Learnt instructions: a list of rules and examples, and the opening of a chat that they become.
import type { Message } from './model.js';

/** One line of guidance, or with `reply` an example, whose `text` is the user's message. */
export interface Rule {
  text: string;
  reply?: string;
  /** The kind of task that an example is of, where that is known. */
  label?: string;
  /** The reward with it less the reward without it, on other tasks that are like it. Oldest first. */
  effects: number[];
}

/** What a model is shown. It is the same for every request, so a provider's prompt cache covers it. */
export interface Instructions {
  /** It goes at the end of the system prompt. */
  system: string;
  /** A user's and an assistant's message for each example. They go before the chat's first turn. */
  examples: { role: 'user' | 'assistant'; content: string }[];
}

export const isExample = (rule: Rule): rule is Rule & { reply: string } => rule.reply !== undefined;

const EXAMPLES_FOLLOW = 'The chat opens with examples, which are not from this user.';

export function instructionsOf(rules: readonly Rule[]): Instructions {
  const lines = rules.flatMap((rule) => (isExample(rule) ? [] : `- ${rule.text}`));
  const examples = rules.filter(isExample).flatMap(({ text, reply }): Instructions['examples'] => [
    { role: 'user', content: text },
    { role: 'assistant', content: reply },
  ]);
  const parts = [lines.length > 0 && `Rules:\n${lines.join('\n')}`, examples.length > 0 && EXAMPLES_FOLLOW];
  return { system: parts.filter(Boolean).join('\n\n'), examples };
}

/** How many system messages a chat opens with. */
export function openingLength(roles: readonly unknown[]): number {
  const first = roles.findIndex((role) => role !== 'system' && role !== 'developer');
  return first === -1 ? roles.length : first;
}

export const paragraphs = (...texts: (string | undefined)[]): string => texts.filter(Boolean).join('\n\n');

/**
 * A chat with instructions in it. Its own system prompt stays first, and is otherwise unchanged.
 * @example const sent = withInstructions(messages, recall.instructions);
 */
export function withInstructions(messages: readonly Message[], instructions: Instructions | undefined): Message[] {
  if (!instructions?.system) return [...messages];
  const length = openingLength(messages.map(({ role }) => role));
  const last = messages[length - 1];
  return [
    ...messages.slice(0, Math.max(length - 1, 0)),
    { ...last, role: 'system', content: paragraphs(last?.content, instructions.system) },
    ...instructions.examples,
    ...messages.slice(length),
  ];
}
