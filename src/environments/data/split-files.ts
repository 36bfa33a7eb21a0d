import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { type SplitName, splitNames } from '../../core/environment.js';
import { InputError } from '../../core/errors.js';
import { unreadable } from './text.js';

const READABLE = /\.(csv|tsv|tab|json|jsonl|ndjson)(\.gz)?$/i;
/** Opened only where a split has nothing better, so that the reader can say what is wrong with them. */
export const UNREADABLE = /\.(parquet|arrow|xlsx?|ods|zip|xz|bz2|zst)$/i;

const SPLIT_WORDS: Record<SplitName, string[]> = {
  train: ['train', 'training', 'trainset'],
  validation: ['validation', 'valid', 'val', 'dev', 'devset'],
  test: ['test', 'testing', 'testset'],
};

export interface SplitFile {
  file: string;
  /** Absent where the data is one file, which the caller has to divide. */
  split?: SplitName;
}

/** The split that a word such as `dev` stands for. */
export function splitNamed(word: string): SplitName | undefined {
  return splitNames.find((split) => SPLIT_WORDS[split].includes(word.trim().toLowerCase()));
}

/** Whether the folder around what the user named is a split's. One called `dev` more likely holds their projects. */
export const isSplitAround = (folder: string): boolean => !/^dev$/i.test(folder) && splitNamed(folder) !== undefined;

/** In `test_data_train.csv` and its like, the last such word is the one that differs between files. */
export function splitOfFile(name: string): SplitName | undefined {
  const words = name.replace(/([a-z])([A-Z])/g, '$1 $2').split(/[^a-zA-Z]+/);
  return words.map(splitNamed).findLast((split) => split !== undefined);
}

function filesOfSplit(split: SplitName, names: readonly string[], folder: string): string[] {
  const named = names.filter((name) => splitOfFile(name) === split);
  const readable = named.filter((name) => READABLE.test(name));
  if (readable.length === 0) return named.filter((name) => UNREADABLE.test(name)).slice(0, 1);

  const exact = readable.filter((name) => splitNamed(name.replace(READABLE, '')));
  const chosen = exact.length > 0 ? exact : readable;
  const areShards = new Set(chosen.map((name) => name.replace(/(?<![v\d])\d+/gi, '0'))).size === 1;
  if (areShards) return chosen;
  throw new InputError(`${folder} has several ${split} files (${chosen.join(', ')}). Keep one, or name one as --data.`);
}

/** The file at `path`, or the train, validation and test files of the folder there, in that order. */
export async function findSplitFiles(path: string, isWanted = (_name: string) => true): Promise<SplitFile[]> {
  let names: string[];
  try {
    if (!(await stat(path)).isDirectory()) return [{ file: path }];
    const entries = await readdir(path, { withFileTypes: true });
    // macOS and Office leave hidden twins, such as ._train.csv, beside the real files.
    names = entries.filter((entry) => !entry.isDirectory() && !/^[.~]/.test(entry.name)).map(({ name }) => name);
  } catch (error) {
    throw unreadable(path, error);
  }
  names = names.filter(isWanted).sort();

  const files = splitNames.flatMap((split) =>
    filesOfSplit(split, names, path).map((name) => ({ split, file: join(path, name) })),
  );
  if (files.length > 0) return files;
  const data = names.filter((name) => READABLE.test(name));
  if (data.length === 1) return data.map((name) => ({ file: join(path, name) }));
  const example = data[0] === undefined ? '' : `, such as ${join(path, data[0])}`;
  throw new InputError(
    `${path} has no CSV, TSV, JSON or JSONL file named train, validation or test. Name one file as --data${example}.`,
  );
}
