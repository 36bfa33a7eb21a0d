// The scored attempts that a search for instructions works from, and how alike they are.
import type { Rule } from '../../core/instructions.js';
import { wordsOf } from '../privacy/words.js';
import type { Failure } from './writer.js';

/** One scored attempt at a task. */
export interface Result extends Failure {
  id: string;
  reward: number;
  hasFailed: boolean;
  /** The attempt's own system prompt. */
  start: string;
  /** What tasks of its kind have in common, such as their answer. */
  label?: string;
  /** Whose task it is. An edit is scored only on other people's. */
  unit?: string;
  /** The example that it could be, if any. */
  example?: { text: string; reply: string };
}

export const kindOf = ({ label, id }: Result): string => label ?? id;

const keysOf = (text: string): Set<string> => new Set(wordsOf(text).map(({ key }) => key));

/** Of the two texts' sets of words. */
export function cosineOf(left: string, right: string): number {
  const [own, other] = [keysOf(left), keysOf(right)];
  return [...own].filter((key) => other.has(key)).length / Math.sqrt(own.size * other.size || 1);
}

/** The cosine of their words, and 1 more where the rule is of the task's kind or names it. */
export function likeness({ text, reply, label: own = reply }: Rule, { task, answer = '', label }: Result): number {
  const isOfKind = label && (own === undefined ? text.includes(label) : own === label);
  return cosineOf(`${text} ${reply ?? ''}`, `${task} ${answer}`) + Number(Boolean(isOfKind));
}

export const bestFirst = <T>(items: readonly T[], score: (item: T) => number): T[] =>
  items
    .map((item) => ({ item, score: score(item) }))
    .sort((left, right) => right.score - left.score)
    .map(({ item }) => item);

/** Paired by task. */
export function differences(before: readonly Result[], after: readonly Result[]): number[] {
  const rewards = new Map(before.map(({ id, reward }) => [id, reward]));
  return after.flatMap(({ id, reward }) => (rewards.has(id) ? reward - (rewards.get(id) ?? 0) : []));
}
