import { tokenizer } from 'acorn';
import { editDistance } from '../core/suggest.js';

/** Without comments and layout, and with every name but a property's made the same, so that renaming changes nothing. */
function tokensOf(source: string): string[] {
  const texts = [...tokenizer(source, { ecmaVersion: 2023 })].map(({ type, start, end }) => ({
    type: type.label,
    text: source.slice(start, end),
  }));
  return texts.map(({ type, text }, place) => (type === 'name' && texts[place - 1]?.text !== '.' ? 'name' : text));
}

/** The share of tokens that must change to make one program into the other, from 0 to 1. */
export function distanceBetween(first: string, second: string): number {
  const [left, right] = [tokensOf(first), tokensOf(second)];
  return editDistance(left, right) / Math.max(left.length, right.length, 1);
}
