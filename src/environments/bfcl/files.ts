// Finds the benchmark's files by their names, and reads their records.
import { readdir, stat } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { at, groupBy } from '../../core/arrays.js';
import { InputError } from '../../core/errors.js';
import { isObject } from '../../core/json.js';
import { parseJson } from '../data/json.js';
import { type DataRecord, errorAt, type ReadOptions } from '../data/table.js';
import { readText, unreadable } from '../data/text.js';
import { CATEGORIES, categoryNamed, refusalOf } from './categories.js';

const NAME = /^BFCL_v(\d+)_(\w+)\.jsonl?(?:\.gz)?$/i;
const EXAMPLE = 'BFCL_v4_simple_python.json';

export interface CategoryFile {
  file: string;
  category: string;
  version: number;
}

function identify(file: string): CategoryFile | undefined {
  const [, version, name] = NAME.exec(basename(file)) ?? [];
  return name === undefined ? undefined : { file, category: categoryNamed(name), version: Number(version) };
}

/** The newest version comes first, and a plain file before its gzipped twin. */
async function listFolder(folder: string): Promise<CategoryFile[]> {
  const names = await readdir(folder).catch((error) => Promise.reject(unreadable(folder, error)));
  const files = names.sort().flatMap((name) => identify(join(folder, name)) ?? []);
  return files.sort((left, right) => right.version - left.version);
}

/** One file for each category in a folder, gradable or not, or else the gradable file that `path` names. */
export async function findQuestionFiles(path: string): Promise<CategoryFile[]> {
  const found = await stat(path).catch((error) => Promise.reject(unreadable(path, error)));
  if (found.isDirectory()) {
    const files = [...groupBy(await listFolder(path), ({ category }) => category).values()].map((same) => at(same, 0));
    if (files.length > 0) return files;
    throw new InputError(
      `${path} has no file named like ${EXAMPLE}. Name the folder that does, such as bfcl_eval/data.`,
    );
  }
  const named = identify(path);
  if (!named) throw new InputError(`${path} is not named for a BFCL category. Give it a name such as ${EXAMPLE}.`);
  if (!CATEGORIES.has(named.category)) throw new InputError(`${path}: ${refusalOf(named.category)}`);
  return [named];
}

export async function findAnswerFile({ file, category, version }: CategoryFile): Promise<string> {
  const folder = join(dirname(file), 'possible_answer');
  const files = (await stat(folder).catch(() => undefined)) ? await listFolder(folder) : [];
  const twin = files.find((other) => other.category === category && other.version === version);
  if (twin) return twin.file;
  const expected = join(folder, basename(file).replace(/\.gz$/i, ''));
  throw new InputError(`${file} has no answers. Copy the benchmark's file of them to ${expected}.`);
}

/** JSON Lines or one array. The general reader would take a lone question for a wrapper around its functions. */
export async function readLines(file: string, options: ReadOptions): Promise<DataRecord[]> {
  const { values, lines, lineOf } = parseJson(await readText(file, options), file);
  const records = values.flatMap((value, index) =>
    [value].flat().map((fields): DataRecord => {
      const line = lineOf.get(fields) ?? at(lines, index);
      if (isObject(fields)) return { line, fields };
      throw errorAt(file, line, 'a record is not an object. Write one {"id": …} object a line.');
    }),
  );
  if (records.length === 0) throw new InputError(`${file} has no records. Fetch it again.`);
  return records;
}
