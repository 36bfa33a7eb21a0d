// How like the log a turn is, from 0 to 1, with no model to judge it.
import { sum } from '../../core/arrays.js';
import { canonicalJson, fieldsOf } from '../../core/json.js';
import type { ToolCall } from '../../core/model.js';
import { overlapF1 } from '../dataset/f1.js';

function f1(given: readonly string[], wanted: readonly string[]): number {
  return given.length + wanted.length === 0 ? 1 : overlapF1(given, wanted);
}

/** Scripts that are written without spaces count by the character. */
function wordsOf(text: string): string[] {
  const folded = text.normalize('NFKC').toLowerCase();
  return (
    folded.replace(/[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]/gu, ' $& ').match(/[\p{L}\p{M}\p{N}]+/gu) ??
    []
  );
}

export function replyLikeness(given: string, logged: string): number {
  return f1(wordsOf(given), wordsOf(logged));
}

function partsOf({ name, arguments: input }: ToolCall): string[] {
  return [name, ...Object.entries(fieldsOf(input)).map(canonicalJson)];
}

/** F1 over calls to the same tool, paired likest first. A pair counts as the F1 over its name and its arguments. */
export function callsLikeness(given: readonly ToolCall[], logged: readonly ToolCall[]): number {
  const pairs = given.flatMap((call, row) =>
    logged.flatMap((other, column) =>
      call.name === other.name ? { row, column, likeness: f1(partsOf(call), partsOf(other)) } : [],
    ),
  );
  const chosen: typeof pairs = [];
  for (const pair of pairs.sort((left, right) => right.likeness - left.likeness)) {
    if (!chosen.some(({ row, column }) => row === pair.row || column === pair.column)) chosen.push(pair);
  }
  return (2 * sum(chosen.map(({ likeness }) => likeness))) / (given.length + logged.length);
}
