import { readFile } from 'node:fs/promises';
import { codeOf, InputError, messageOf } from '../core/errors.js';

export type JsonObject = Record<string, unknown>;

export function isObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** For reading fields of JSON that others wrote: anything but an object has none. */
export function fieldsOf(value: unknown): JsonObject {
  return isObject(value) ? value : {};
}

export function itemsOf(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}

/** A copy in which every string is changed, keys too. */
export function mapStrings<T>(value: T, change: (text: string) => string): T {
  const mapped = (part: unknown): unknown => {
    if (typeof part === 'string') return change(part);
    if (Array.isArray(part)) return part.map(mapped);
    if (!isObject(part)) return part;
    return Object.fromEntries(Object.entries(part).map(([key, item]) => [change(key), mapped(item)]));
  };
  return mapped(value) as T;
}

/** The value, or undefined where the text is not JSON. */
export function tryJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** The text of one of a model's files, or undefined where there is no such file. */
export async function readOptional(path: string): Promise<string | undefined> {
  try {
    return await readFile(path, 'utf8');
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return undefined;
    throw new InputError(`Cannot read ${path}: ${messageOf(error)}`);
  }
}

/** The object in one of a model's JSON files, or undefined where there is no such file. */
export async function readJson(path: string): Promise<JsonObject | undefined> {
  const text = await readOptional(path);
  if (text === undefined) return undefined;
  try {
    const value: unknown = JSON.parse(text);
    if (isObject(value)) return value;
    throw new Error('it holds no object');
  } catch (error) {
    throw new InputError(`${path} is not valid JSON (${messageOf(error)}). Mend it, or fetch the model again.`);
  }
}
