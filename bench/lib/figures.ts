import { cpus } from 'node:os';
import { at } from '../../src/core/arrays.js';

export const MACHINE = `${cpus().length} × ${cpus()[0]?.model.trim()}`;

export const threeDigits = (value: number): number => Number(value.toPrecision(3));

/** The nearest of the values themselves, with nothing interpolated. */
export function quantile(values: readonly number[], share: number): number {
  const sorted = values.toSorted((left, right) => left - right);
  return at(sorted, Math.round(share * (sorted.length - 1)));
}
