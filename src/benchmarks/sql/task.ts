// LifelongAgentBench's DB tasks, and how they are read.
import { basename } from 'node:path';
import { z } from 'zod';
import type { SplitName, Task, TaskSource } from '../../core/environment.js';
import { createRandom } from '../../core/random.js';
import { readRecords } from '../../data/records.js';
import { describeSizes, findSplitFiles } from '../../data/splits.js';
import { placeOf, quote } from '../../data/table.js';
import { checked, inputOf, textField, uniqueIds } from '../loading.js';

export type Cell = string | number | null;
export type Row = Cell[];

export interface SqlTable {
  name: string;
  columns: { name: string; type: string }[];
  rows: Row[];
}

export interface SqlTask extends Task {
  table: SqlTable;
  /** The rows that a question returns, or the hash of the table after a change. */
  expected: { rows: Row[] } | { md5: string };
  /** The benchmark's own statement, in MySQL's dialect. Only a demonstration shows it. */
  reference?: string;
  skills: string[];
}

const rows = z.array(z.array(z.union([z.string(), z.number(), z.null()])));
const name = z.string().min(1);
const column = z.object({ name, type: z.string().regex(/^[a-z][a-z ]*(\([\d, ]+\))?$/i, 'not a column type') });
const tableInfo = z
  .object({ name, column_info_list: z.array(column).min(1), row_list: rows })
  .transform(({ name, column_info_list: columns, row_list: rows }): SqlTable => ({ name, columns, rows }))
  .refine(({ columns, rows }) => rows.every((row) => row.length === columns.length), 'expected a value for each column')
  .refine(
    ({ columns }) => new Set(columns.map(({ name }) => name.toLowerCase())).size === columns.length,
    'two columns have one name',
  );
const record = z.object({
  id: textField.nullish(),
  instruction: z.string().trim().min(1),
  table_info: tableInfo,
  answer_info: z
    .object({ direct: rows.nullish(), md5: z.string().trim().toLowerCase().nullish(), sql: z.string().nullish() })
    .refine(({ direct, md5 }) => direct || md5, 'expected "direct" or "md5"'),
  skill_list: z.array(z.string()).nullish(),
});
const FIX = "Give LifelongAgentBench's DB tasks, with instruction, table_info and answer_info.";

export async function loadTasks(source: TaskSource<{ validationShare: number; encoding?: string }>) {
  const input = inputOf(source, "sql needs --data PATH: LifelongAgentBench's DB tasks, as a JSON file or a folder.");
  // The benchmark's shell tasks lie in the same folder.
  const files = await findSplitFiles(input.path, input, (file) => !/^os_/i.test(basename(file)));
  const splits: Record<SplitName, SqlTask[]> = { train: [], validation: [], test: [] };
  const checkId = uniqueIds();
  for (const { file, split } of files) {
    const tasks = splits[split ?? 'train'];
    for (const { fields, key, line } of (await readRecords(file, input)).records) {
      const place = placeOf(file, line) + (key === undefined ? '' : `, task ${quote(key)}`);
      const data = checked(record, fields, place, FIX);
      const { direct, md5, sql } = data.answer_info;
      const id = key ?? data.id ?? `${split ? `${split}-` : ''}${tasks.length + 1}`;
      checkId(id, place);
      tasks.push({
        id,
        prompt: data.instruction,
        table: data.table_info,
        expected: md5 ? { md5 } : { rows: direct ?? [] },
        ...(sql && { reference: sql }),
        skills: data.skill_list ?? [],
      });
    }
  }

  // The published split has two parts, and its second is the one that results are reported on.
  if (splits.test.length === 0) [splits.test, splits.validation] = [splits.validation, []];
  if (splits.validation.length === 0) {
    const count = Math.floor(splits.train.length * input.settings.validationShare);
    splits.validation = createRandom('sql', 'validation').shuffle(splits.train).slice(0, count);
    splits.train = splits.train.filter((task) => !splits.validation.includes(task));
  }
  input.note(`Read ${files.map(({ file }) => basename(file)).join(', ')}. Tasks: ${describeSizes(splits)}.`);
  return splits;
}
