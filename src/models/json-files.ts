import { readFile } from 'node:fs/promises';
import { codeOf, InputError, messageOf } from '../core/errors.js';
import { isObject, type JsonObject } from '../core/json.js';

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
