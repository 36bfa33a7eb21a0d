import { InputError } from '../../core/errors.js';

export type Fields = Record<string, unknown>;

export interface DataRecord {
  /** The line of the file on which the record starts. */
  line: number;
  /** Its key, in a JSON object of records. */
  key?: string;
  fields: Fields;
}

export interface Table {
  file: string;
  records: DataRecord[];
  /** Of a CSV or TSV file. */
  delimiter?: string;
}

export interface ReadOptions {
  /** Column names that the caller looks for. They tell the header from any title rows above it. */
  expectedColumns?: readonly string[];
  /** Hears of guesses that the user should know about. */
  warn?: (message: string) => void;
}

/** What is left of a column's name without case, spaces and punctuation: `Task ID` and `task_id` are one name. */
export function columnKey(name: string): string {
  const folded = name.normalize('NFKC').toLowerCase();
  return folded.replace(/[^\p{L}\p{M}\p{N}]/gu, '') || folded.trim();
}

export function placeOf(file: string, line: number): string {
  return `${file}, line ${line}`;
}

export function errorAt(file: string, line: number, problem: string): InputError {
  return new InputError(`${placeOf(file, line)}: ${problem}`);
}

/** A value in quotes, short enough for a one-line message. */
export function quote(text: string): string {
  return JSON.stringify(text.length > 40 ? `${text.slice(0, 40)}…` : text);
}
