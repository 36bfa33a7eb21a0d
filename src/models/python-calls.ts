import { itemsOf } from '../core/json.js';
import type { ToolCall } from '../core/model.js';
import { shallowJson } from './bounded.js';

/** A quote that never closes runs to the end, so that the quotes inside it are not each tried again. */
const TOKEN =
  /"(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.)*'?|[\p{L}_][\p{L}\w.-]*\s*[(=]|[\p{L}\w.+-]+|,\s*(?=[)\]}])|[^\s,]/gsu;
const WORDS = new Map([
  ['True', 'true'],
  ['False', 'false'],
  ['None', 'null'],
]);

function jsonString(literal: string): string {
  const escaped = (match: string): string =>
    match === "\\'" ? "'" : match.length > 1 ? match : JSON.stringify(match).slice(1, -1);
  return `"${literal.slice(1, -1).replace(/\\.|["\n\t]/gs, escaped)}"`;
}

/** A list such as `[f(a=1), g(b='x')]`, as LFM2 and Llama write calls. It is rewritten as JSON, and never run. */
export function pythonCalls(text: string): ToolCall[] | undefined {
  const closers: string[] = [];
  const json = text.replace(TOKEN, (token) => {
    if (/^["']./s.test(token)) return jsonString(token);
    if (token === ')') return closers.pop() ?? token;
    if (token.startsWith(',')) return '';
    const word = JSON.stringify(token.slice(0, -1).trim());
    if (token.length > 1 && token.endsWith('=')) return `${word}:`;
    if (!token.endsWith('(')) return WORDS.get(token) ?? token;
    closers.push(token === '(' ? ']' : '}}');
    return token === '(' ? '[' : `{"name":${word},"arguments":{`;
  });
  const calls = itemsOf(shallowJson(json)) as Partial<ToolCall>[];
  return calls.length > 0 && calls.every((call) => typeof call?.name === 'string') ? (calls as ToolCall[]) : undefined;
}
