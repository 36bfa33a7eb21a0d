import { at } from '../../core/arrays.js';
import { InputError } from '../../core/errors.js';
import { isObject } from '../../core/json.js';
import { isChat } from './chat.js';
import { parseJson } from './json.js';
import { type DataRecord, errorAt, type Fields, quote, type Table } from './table.js';

type Entry = { value: unknown; key?: string };

const PART_OF_CHAT = /^(tools|functions|checklists?)$/i;

const isRecordList = (value: unknown): value is unknown[] =>
  Array.isArray(value) && value.some(isObject) && !isChat(value);

/** One value a row, as pandas and Hugging Face write a column: a list, or an object keyed by row number. */
function isColumn(value: unknown): value is object {
  if (typeof value !== 'object' || value === null || isChat(value)) return false;
  const rows = Object.keys(value);
  return rows.length > 0 && rows.every((row) => /^\d+$/.test(row));
}

function transpose(columns: Fields): Entry[] {
  const rows = new Map<string, [string, unknown][]>();
  for (const [name, column] of Object.entries(columns)) {
    for (const [row, value] of Object.entries(column as object)) {
      const cells = rows.get(row) ?? [];
      cells.push([name, value]);
      rows.set(row, cells);
    }
  }
  return [...rows.values()].map((cells) => ({ value: Object.fromEntries(cells) }));
}

/** The records in a file that holds one JSON value. */
function unwrap(root: unknown, file: string): Entry[] {
  if (Array.isArray(root) && !isChat(root)) return root.map((value) => ({ value }));
  if (!isObject(root)) return [{ value: root }];

  const members = Object.entries(root);
  const isOneChat = members.some(([, value]) => isChat(value));
  const lists = members.filter(([name, value]) => isRecordList(value) && !(isOneChat && PART_OF_CHAT.test(name)));
  if (lists.length === 1) return unwrap(at(lists, 0)[1], file);
  if (lists.length > 1) {
    const names = lists.map(([name]) => quote(name)).slice(0, 5);
    const fix = 'Save each as its own file, such as train.json and test.json in one folder.';
    throw new InputError(`${file} holds several lists of records (${names.join(', ')}). ${fix}`);
  }
  if (members.length > 1 && members.every(([, value]) => isColumn(value))) return transpose(root);
  const isKeyed = members.every(([, value]) => isObject(value) || value === null);
  return isKeyed ? members.map(([key, value]) => ({ key, value })) : [{ value: root }];
}

/** The records of JSON Lines, a JSON array, an object keyed by id, or an object that wraps one array. */
export function parseJsonRecords(text: string, file: string): Table {
  const { values, lines, lineOf } = parseJson(text, file);
  const [first] = values;
  const isOneLine = /\.(jsonl|ndjson)(\.gz)?$/i.test(file) && isObject(first) && !text.trim().includes('\n');
  const isWrapped = values.length === 1 && !isOneLine;
  const entries = isWrapped ? unwrap(first, file) : values.map((value): Entry => ({ value }));

  const records = entries.flatMap(({ value, key }, index): DataRecord[] => {
    const line = lineOf.get(value) ?? at(lines, isWrapped ? 0 : index);
    if (value === null) return [];
    if (isChat(value)) return [{ line, fields: { messages: value } }];
    if (isObject(value)) return [{ line, fields: value, ...(key === undefined ? {} : { key }) }];
    const kind = Array.isArray(value) ? 'list' : typeof value;
    const fix = 'Write each record as an object, such as {"prompt": "…", "answer": "…"}.';
    throw errorAt(file, line, `record ${index + 1} is a ${kind}. ${fix}`);
  });
  return { file, records: records.sort((left, right) => left.line - right.line) };
}
