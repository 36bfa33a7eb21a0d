import { groupBy } from '../../core/arrays.js';
import { isObject } from '../../core/json.js';
import type { ToolCall, ToolDescriptions } from '../../core/model.js';
import type { Fields } from '../data/table.js';

function typeOf(value: unknown): string {
  if (value === null) return 'null';
  return Array.isArray(value) ? 'array' : typeof value;
}

function membersOf(objects: readonly Fields[]): Fields {
  const members = [...groupBy(objects.flatMap(Object.entries), ([name]) => name)];
  return {
    properties: Object.fromEntries(members.map(([name, uses]) => [name, schemaOf(uses.map(([, value]) => value))])),
    required: members.filter(([, uses]) => uses.length === objects.length).map(([name]) => name),
  };
}

/** Names and types only. A list of the values seen would give answers away. */
function schemaOf(values: readonly unknown[]): Fields {
  const types = [...new Set(values.map(typeOf))];
  const objects = values.filter(isObject);
  return {
    ...(types.length > 0 && { type: types.length === 1 ? types[0] : types }),
    ...(objects.length > 0 && membersOf(objects)),
    ...(types.includes('array') && { items: schemaOf(values.filter(Array.isArray).flat()) }),
  };
}

/** Tools whose schemas fit all of these calls that can be read. An argument is required if every call has it. */
export function inferTools(calls: readonly ToolCall[]): ToolDescriptions {
  const readable = calls.filter((call) => isObject(call.arguments) && /^\P{C}+$/u.test(call.name));
  const entries = [...groupBy(readable, ({ name }) => name)]
    // In the order of first use, the list would hint at the first chat's calls.
    .sort(([left], [right]) => (left < right ? -1 : 1))
    .map(([name, uses]) => [name, { inputSchema: schemaOf(uses.map((call) => call.arguments)) }]);
  return Object.fromEntries(entries);
}
