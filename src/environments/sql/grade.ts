import { createHash } from 'node:crypto';
import { orderedColumns } from './order.js';
import type { Cell, Row, SqlTable, SqlTask } from './task.js';

/** MySQL gives an average to four decimal places. */
const TOLERANCE = 1e-4;
const NUMBER = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i;

const md5 = (text: string): string => createHash('md5').update(text).digest('hex');

/** The benchmark's hash: five digits of `MD5(CONCAT_WS(',', …))` for each row, sorted, joined and hashed again. */
export function tableHash({ rows }: Pick<SqlTable, 'rows'>): string {
  const digits = rows.map((row) => md5(row.filter((cell) => cell !== null).join(',')).slice(0, 5));
  return md5(digits.sort().join(','));
}

function sameCell(given: Cell | undefined, expected: Cell | undefined): boolean {
  if (given === expected) return true;
  if (typeof given !== 'number' && typeof expected !== 'number') return false;
  if (!NUMBER.test(String(given)) || !NUMBER.test(String(expected))) return false;
  return Math.abs(Number(given) - Number(expected)) < TOLERANCE;
}

function sameRow(given: Row, expected: Row): boolean {
  return given.length === expected.length && given.every((cell, index) => sameCell(cell, expected[index]));
}

function sameInAnyOrder(given: readonly Row[], expected: readonly Row[]): boolean {
  if (given.length !== expected.length) return false;
  const unmatched = [...expected];
  return given.every((row) => {
    const match = unmatched.findIndex((other) => sameRow(row, other));
    return match !== -1 && unmatched.splice(match, 1).length === 1;
  });
}

/** The same rows, in the order that the task's reference asks for, if it asks for one. */
export function isRightAnswer(given: readonly Row[], expected: readonly Row[], task: SqlTask): boolean {
  if (!sameInAnyOrder(given, expected)) return false;
  const names = task.table.columns.map(({ name }) => name);
  const columns = orderedColumns(task.reference ?? '', names);
  const keyOf = (row: Row = []): Row => (columns === 'all' ? row : columns.map((column) => row[column] ?? null));
  return given.every((row, index) => sameRow(keyOf(row), keyOf(expected[index])));
}
