// A skill as the full prompt asks for it: one JSON object, which the solver is shown as Markdown.

import { isObject, type JsonObject, tryJson } from '../../core/json.js';
import { oneLine } from '../../core/text.js';

const SECTIONS = {
  metadata: 'About',
  overview: 'Overview',
  when_to_use: 'When to use',
  when_not_to_use: 'When not to use',
  inputs: 'Inputs to identify',
  workflow: 'Workflow',
  decision_rules: 'Decision rules',
  errors: 'Errors',
  output_requirements: 'Output requirements',
};
const FIELDS = ['name', 'description', ...Object.keys(SECTIONS)];
const MAX_DEPTH = 4;

function objectIn(text: string): JsonObject[] {
  const value = tryJson(text);
  return isObject(value) ? [value] : [];
}

/** The outermost balanced braces. One that never closes, as prose may have, hides nothing after it. */
function bracedSpans(text: string): string[] {
  const open: number[] = [];
  const spans: [start: number, end: number][] = [];
  // An escaped quote opens nothing, or each one in a string that never closes would be read to the line's end.
  const token = /[{}]|(?<!\\)"(?:[^"\\\n]|\\.)*"/g;
  for (let match = token.exec(text); match; match = token.exec(text)) {
    if (match[0] === '{') open.push(match.index);
    // Outside braces a quotation mark is prose, and opens no string.
    else if (open.length === 0) token.lastIndex = match.index + 1;
    else if (match[0] === '}') {
      const start = open.pop() ?? 0;
      while ((spans.at(-1)?.[0] ?? -1) > start) spans.pop();
      spans.push([start, token.lastIndex]);
    }
  }
  return spans.map(([start, end]) => text.slice(start, end));
}

/** Of the objects in a reply, the one with the most known fields, then the longest, then the last. */
function bestObject(reply: string): JsonObject | undefined {
  const fenced = [...reply.matchAll(/```(?:json)?(.*?)```/gis)].map(([, block = '']) => block.trim());
  const candidates = [...fenced, ...bracedSpans(reply)].flatMap((text) =>
    objectIn(text).map((fields) => ({
      fields,
      known: FIELDS.filter((name) => name in fields).length,
      size: text.length,
    })),
  );
  return objectIn(reply)[0] ?? candidates.sort((a, b) => a.known - b.known || a.size - b.size).at(-1)?.fields;
}

function inline(value: unknown, depth = 0): string {
  if (typeof value !== 'object') return oneLine(String(value ?? ''));
  if (value === null || depth === MAX_DEPTH) return '';
  const parts = Object.entries(value).flatMap(([key, item]) => {
    const text = inline(item, depth + 1);
    if (text === '') return [];
    return Array.isArray(value) ? text : `${oneLine(key.replaceAll('_', ' '))}: ${text}`;
  });
  return parts.join('; ');
}

/** The skill in a reply, as Markdown, if it has a name and a description. */
export function renderSkill(reply: string): string | undefined {
  const fields = bestObject(reply) ?? {};
  const [name, description] = [fields.name, fields.description].map((text) =>
    typeof text === 'string' ? oneLine(text) : '',
  );
  if (!name || !description) return undefined;
  const sections = Object.entries(SECTIONS).flatMap(([key, heading]) => {
    const items = [fields[key]]
      .flat()
      .map((item) => inline(item))
      .filter(Boolean);
    const lines = items.map((item, index) => `${key === 'workflow' ? `${index + 1}.` : '-'} ${item}`);
    return lines.length > 0 ? `## ${heading}\n\n${lines.join('\n')}` : [];
  });
  return [`# ${name}`, description, ...sections].join('\n\n');
}
