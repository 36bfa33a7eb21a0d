// Turns an answer's lists of accepted values into patterns, by the rules of the benchmark's AST checker.

import { isObject } from '../../core/json.js';
import type { Fields } from '../data/table.js';
import type { ValueSchema } from './functions.js';
import type { Pattern, Slot, Slots } from './patterns.js';

/** Among accepted values, this one says that the argument may be left out. */
const OMITTED = '';

/** JavaScript has one kind of number, so `integer` and `number` differ only in the values that are accepted. */
export function hasType(value: unknown, type: string | undefined): boolean {
  if (type === 'array') return Array.isArray(value);
  if (type === 'object') return isObject(value);
  return type === undefined || typeof value === (type === 'integer' ? 'number' : type);
}

/** Strings are normalised one level into a list or dict, and no deeper. */
function member(value: unknown): Pattern {
  return typeof value === 'string' ? { text: value } : { exact: value };
}

/** Each key of a dict has its own list of accepted values. */
function dict(fields: Fields): Pattern {
  const slots = Object.entries(fields).map(([key, listed]): [string, Slot] => {
    const values: unknown[] = [listed].flat();
    return [key, { accepted: values.map(member), optional: values.length === 0 || values.includes(OMITTED) }];
  });
  return { slots: new Map(slots) };
}

function patternOf(value: unknown, { items }: ValueSchema): Pattern {
  if (isObject(value)) return dict(value);
  if (!Array.isArray(value)) return member(value);
  return { items: value.map((item) => (items?.type === 'object' && isObject(item) ? dict(item) : member(item))) };
}

function slotOf(listed: readonly unknown[], schema: ValueSchema, isRequired: boolean): Slot {
  const values = listed.filter((value) => value !== OMITTED);
  const [first] = values;
  // An answer of another type than the schema's, such as a variable's name for a list, must be matched exactly.
  const isLiteral = first !== undefined && !hasType(first, schema.type);
  const mayOmit = listed.length === 0 || listed.includes(OMITTED);
  // The checker also takes the mark itself as a value: an empty string, or an empty list.
  if (mayOmit && (schema.type === 'string' || typeof first === 'string')) values.push('');
  else if (mayOmit && schema.type === 'array' && !isLiteral) values.push([]);
  const accepted = values.map((value) => (isLiteral ? { exact: value } : patternOf(value, schema)));
  return { accepted, optional: mayOmit && !(isRequired && accepted.length > 0) };
}

/** An argument must suit both the answer and the schema. Where no call could, the answer decides. */
export function slotsOf(answer: Record<string, unknown[]>, { properties = {}, required = [] }: ValueSchema): Slots {
  const slots = Object.entries(answer).map(([key, listed]): [string, Slot] => [
    key,
    slotOf(listed, properties[key] ?? {}, required.includes(key)),
  ]);
  return new Map(slots.filter(([key, { optional }]) => Object.hasOwn(properties, key) || !optional));
}
