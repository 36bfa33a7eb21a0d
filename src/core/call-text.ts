// Tool calls and their results as text.
import { canonicalJson } from './json.js';
import type { ToolCall } from './model.js';

/** A tool's result as a model reads it. */
export function resultText(output: unknown): string {
  if (typeof output === 'string') return output;
  return JSON.stringify(output ?? null, (_, value) => (typeof value === 'bigint' ? String(value) : value)) ?? 'null';
}

/** The bare form of a call, which every model may write and which `choices` can hold. */
export function callText({ name, arguments: input }: ToolCall): string {
  return JSON.stringify({ name, arguments: input ?? {} });
}

/** An episode's calls are numbered from 1. Nine letters and digits are the only form that Mistral's templates take. */
export const callId = (number: number): string => `call${String(number).padStart(5, '0')}`;

/** Equal for calls that are the same but for their ids and the order of their keys. */
export function callKey({ name, arguments: input }: ToolCall): string {
  return canonicalJson([name, input ?? {}]);
}
