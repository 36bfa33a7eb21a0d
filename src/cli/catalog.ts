// The methods and environments that the command line can name, built in or in a user's file.

import { existsSync } from 'node:fs';
import { basename, dirname, extname, resolve } from 'node:path';
import { defineEnvironment, type Environment, type World } from '../core/environment.js';
import { InputError, messageOf, suggest } from '../core/errors.js';
import * as library from '../index.js';
import * as aiSdk from '../integrations/ai-sdk.js';
import { methods } from '../methods/registry.js';
import { importUserFile } from '../platform/user-file.js';
import type { Method } from '../runs/method.js';
import { GYM_PREFIX, worldNamed } from '../worlds/gymnasium/index.js';

/** Every world that the library exports. */
export const environments = new Map(
  Object.values(library).flatMap((value) => ('tasks' in value ? [[String(value.name), value as World] as const] : [])),
);

/** A method or environment, with the name or absolute path that finds it again. */
interface Found<T> {
  value: T;
  source: string;
}

/** A user's file gets this very library as `seasoned`. */
async function importDefault(name: string, kind: string, known: Iterable<string>): Promise<Found<unknown>> {
  if (!/\.[cm]?[jt]sx?$/.test(name)) {
    const own = `Your own ${kind} is named by its .ts or .js file.`;
    throw new InputError(`There is no ${kind} "${name}". ${suggest(name, [...known])} ${own}`);
  }
  const source = resolve(name);
  if (!existsSync(source)) throw new InputError(`There is no ${kind} file ${source}.`);
  try {
    const loaded = await importUserFile<{ default?: unknown }>(source, { seasoned: library, 'seasoned/ai-sdk': aiSdk });
    return { value: loaded.default ?? loaded, source };
  } catch (error) {
    throw new InputError(`Cannot load ${source}: ${messageOf(error).split('\nRequire stack')[0]}`);
  }
}

export async function findEnvironment(name: string): Promise<Found<World>> {
  const builtIn = name.startsWith(GYM_PREFIX) ? worldNamed(name) : environments.get(name);
  if (builtIn) return { value: builtIn, source: name };
  if (/^[\w-]+-v\d+$/.test(name)) throw new InputError(`Name a Gymnasium environment as ${GYM_PREFIX}${name}.`);
  const { value, source } = await importDefault(name, 'environment', environments.keys());
  const world = value as World;
  if (typeof (world as Environment).run !== 'function' && !('simulator' in world || 'suite' in world)) {
    throw new InputError(`${source} must \`export default defineEnvironment({ tasks, run })\`.`);
  }
  const stem = basename(source, extname(source));
  const fallback = stem === 'index' ? basename(dirname(source)) : stem;
  const named = { ...world, name: world.name ?? fallback };
  return { value: 'run' in named ? defineEnvironment(named) : named, source };
}

/** A file may export a method with or without its settings. */
export async function findMethod(name: string): Promise<Found<Method>> {
  const builtIn = methods.get(name);
  const { value, source } = builtIn
    ? { value: builtIn, source: name }
    : await importDefault(name, 'method', methods.keys());
  const { definition, settings } = value as Partial<Method>;
  if (!definition) throw new InputError(`${source} must \`export default defineMethod({ name, start })\`.`);
  return { value: { definition, settings }, source };
}
