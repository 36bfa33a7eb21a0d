// The values that an answer accepts, and whether a model's are among them.
import { at } from '../../core/arrays.js';
import { canonicalJson, isObject } from '../../core/json.js';
import type { Fields } from '../data/table.js';

export type Pattern = { exact: unknown } | { text: string } | { items: Pattern[] } | { slots: Slots };

/** An argument of a call, or a key of a dict. */
export interface Slot {
  accepted: Pattern[];
  optional: boolean;
}

export type Slots = ReadonlyMap<string, Slot>;

export interface Mismatch {
  kind: 'missing' | 'unexpected' | 'wrong';
  key: string;
}

/** The benchmark's rule, under which "April 1, 2024" is "april 1 2024", and "-1.5" is "15". */
function normalise(text: string): string {
  return text
    .replace(/[ ,./_*^-]/g, '')
    .replaceAll("'", '"')
    .toLowerCase();
}

function matches(value: unknown, pattern: Pattern): boolean {
  if ('exact' in pattern) return canonicalJson(value) === canonicalJson(pattern.exact);
  if ('text' in pattern) return typeof value === 'string' && normalise(value) === normalise(pattern.text);
  if ('slots' in pattern) return isObject(value) && mismatches(value, pattern.slots).length === 0;
  if (!Array.isArray(value) || value.length !== pattern.items.length) return false;
  return pattern.items.every((item, index) => matches(value[index], item));
}

export function mismatches(given: Fields, slots: Slots): Mismatch[] {
  const missing = [...slots].filter(([key, { optional }]) => !optional && !Object.hasOwn(given, key));
  const faulty = Object.entries(given).flatMap(([key, value]): Mismatch[] => {
    const slot = slots.get(key);
    if (!slot) return [{ kind: 'unexpected', key }];
    return slot.accepted.some((pattern) => matches(value, pattern)) ? [] : [{ kind: 'wrong', key }];
  });
  return [...missing.map(([key]): Mismatch => ({ kind: 'missing', key })), ...faulty];
}

export function exampleOf(pattern: Pattern): unknown {
  if ('exact' in pattern) return pattern.exact;
  if ('text' in pattern) return pattern.text;
  if ('items' in pattern) return pattern.items.map(exampleOf);
  const needed = [...pattern.slots].filter(([, { optional }]) => !optional);
  return Object.fromEntries(needed.map(([key, { accepted }]) => [key, exampleOf(at(accepted, 0))]));
}
