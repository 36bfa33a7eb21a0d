import { readFile } from 'node:fs/promises';
import type { z } from 'zod';
import { InputError, messageOf } from '../core/errors.js';
import { describeIssues } from './checks.js';

/** Checks a stored value, whose `format` may be at most `format`. `place` names it in errors. */
export function parseVersioned<T>(value: unknown, place: string, schema: z.ZodType<T>, format: number): T {
  const found = (value as { format?: unknown } | null | undefined)?.format;
  if (typeof found === 'number' && found > format) {
    throw new InputError(`${place} has format ${found}, from a newer Seasoned. Upgrade to open it.`);
  }
  const result = schema.safeParse(value);
  if (!result.success) throw new InputError(`${place} is damaged (${describeIssues(result.error)}).`);
  return result.data;
}

export async function readVersioned<T>(path: string, schema: z.ZodType<T>, format: number): Promise<T> {
  let value: unknown;
  try {
    value = JSON.parse((await readFile(path, 'utf8')).replace(/^\uFEFF/, ''));
  } catch (error) {
    throw new InputError(`Cannot read ${path}: ${messageOf(error)}`);
  }
  return parseVersioned(value, path, schema, format);
}
