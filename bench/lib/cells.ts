// A cell is one arm on one seed: work that can be resumed, and then a small file of its figures, which is all that a table reads.
import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { range } from '../../src/core/arrays.js';
import { InputError, messageOf } from '../../src/core/errors.js';
import { type TrainOptions, type TrainResult, train } from '../../src/index.js';
import { writeWhole } from '../../src/platform/files.js';
import { flag } from './flags.js';
import { shareOut } from './running.js';

export const cellFlags = (seeds: number) => ({
  seeds: flag.count.default(seeds),
  jobs: flag.count.optional(),
  only: flag.text,
  list: flag.switch,
  out: flag.text,
});

export interface CacheOptions {
  out: string;
  /** Only cells whose names match are run. Any others are read if they are there. */
  only?: RegExp;
  /** Runs nothing, and prints the names of the cells that are missing. */
  list?: boolean;
}

export function patternOf(text: string | undefined): RegExp | undefined {
  try {
    return text === undefined ? undefined : new RegExp(text);
  } catch (error) {
    throw new InputError(`--only takes a regular expression. ${messageOf(error)}`);
  }
}

/** What a file holds, which `measure` gives if it is not there yet. */
export async function stored<Figures>(path: string, measure: () => Promise<Figures>): Promise<Figures> {
  if (existsSync(path)) return JSON.parse(await readFile(path, 'utf8'));
  const measured = await measure();
  if (measured === undefined) return measured;
  await writeWhole(path, JSON.stringify(measured));
  return stored(path, measure);
}

/** A cell's figures, measured unless they are stored. `plan` is what was asked for, so that no other settings' file is used. */
export async function cached<Figures extends object>(
  { out, only, list }: CacheOptions,
  name: string,
  plan: unknown,
  measure: () => Promise<Figures>,
): Promise<Figures | undefined> {
  const [path, asked] = [join(out, 'cells', `${name}.json`), JSON.parse(JSON.stringify(plan))];
  if (existsSync(path)) {
    const found = JSON.parse(await readFile(path, 'utf8'));
    if (isDeepStrictEqual(found.plan, asked)) return found;
    throw new InputError(`${path} was measured with other settings. Delete it and its run, or give another --out.`);
  }
  if (only && !only.test(name)) return undefined;
  if (list) return void console.error(name);
  const measured = { ...(await measure()), plan: asked };
  await writeWhole(path, JSON.stringify(measured));
  return measured;
}

interface Flags {
  seeds: number;
  jobs?: number;
  only?: string;
  list?: boolean;
  out?: string;
}

/** The cells of a benchmark of small networks or evolved programs. */
export function openGrid(benchmark: string, flags: Flags) {
  const options = { list: flags.list, only: patternOf(flags.only), out: flags.out ?? join('runs', benchmark) };
  const inTurn = shareOut(flags.jobs);
  const folderOf = (name: string): string => join(options.out, 'runs', name);

  const cell = <Figures extends object>(name: string, plan: unknown, measure: () => Promise<Figures>) =>
    cached(options, name, plan, () => inTurn(name, measure));

  /** A run, and what `read` takes from it. Its result is its last step, so that no method is saved by a lucky checkpoint. */
  function run<Figures extends object>(
    name: string,
    given: TrainOptions,
    read: (result: TrainResult) => Promise<Figures>,
  ) {
    const { method, environment, steps, seed } = given;
    const runSettings = { validateEvery: 0, ...given.runSettings };
    const plan = { method: method.definition.name, settings: method.settings, world: environment.name, steps, seed };
    const options = { ...given, runSettings, out: folderOf(name), resume: true };
    return cell(name, { ...plan, runSettings }, async () => read(await train(options)));
  }

  return { seeds: range(flags.seeds), out: options.out, folderOf, cell, run };
}

export type Grid = ReturnType<typeof openGrid>;
