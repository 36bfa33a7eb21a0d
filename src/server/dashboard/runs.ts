// Finds runs, and is the only way from a request to a file: a request names a run that was found, never a path.
import { readdir, realpath, stat } from 'node:fs/promises';
import { basename, join, relative, resolve, sep } from 'node:path';
import type { Context } from 'hono';
import { HTTPException } from 'hono/http-exception';
import { z } from 'zod';
import { describeIssues, InputError } from '../../core/errors.js';
import { RunFolder } from '../../runs/folder/folder.js';

const DEEPEST = 6;

export class FoundRun {
  readonly folder: RunFolder;

  constructor(
    readonly id: string,
    path: string,
    /** Its path by way of the folder that was given. */
    readonly givenPath = path,
  ) {
    this.folder = new RunFolder(path);
  }

  /** Returns the path, unless a link takes it out of the run's folder. */
  async own(path: string): Promise<string> {
    const wanted = resolve(this.folder.path, path);
    const real = await realpath(wanted).catch(() => wanted);
    if (real.startsWith(this.folder.path + sep)) return wanted;
    throw new InputError(`${relative(this.folder.path, wanted)} is a link out of the run's folder, so it is not read.`);
  }

  /** The same for a path in its inbox, where the dashboard also writes. */
  async inInbox(...parts: string[]): Promise<string> {
    // A file that is not there yet would hide a link above it.
    for (const depth of parts.keys()) await this.own(join('inbox', ...parts.slice(0, depth)));
    return this.own(join('inbox', ...parts));
  }
}

/** Links are not followed, and a run's own folders are not searched. */
async function runsUnder(folder: string, depth: number): Promise<string[]> {
  const entries = await readdir(folder, { withFileTypes: true }).catch(() => []);
  if (entries.some(({ name }) => name === 'run.json')) return [folder];
  if (depth === 0) return [];
  const inside = entries.filter((entry) => entry.isDirectory() && !/^(\.|node_modules$)/.test(entry.name));
  return (await Promise.all(inside.map(({ name }) => runsUnder(join(folder, name), depth - 1)))).flat();
}

export async function checkFolder(folder: string): Promise<void> {
  const found = await stat(folder).catch(() => undefined);
  if (!found) throw new InputError(`There is no folder ${folder}. Name a run, or a folder that has runs in it.`);
  if (!found.isDirectory()) throw new InputError(`${folder} is a file. Name a folder, or give a memory with --memory.`);
}

/** `name`, or else the first of "name (2)", "name (3)" and so on that is free. */
export function unusedName(name: string, taken: { has(name: string): boolean }): string {
  let free = name;
  for (let copy = 2; taken.has(free); copy++) free = `${name} (${copy})`;
  return free;
}

export class RunFinder {
  #runs = new Map<string, FoundRun>();

  constructor(readonly folders: readonly string[]) {}

  /** Looks afresh, since runs come and go. */
  async all(): Promise<FoundRun[]> {
    const runs = new Map<string, FoundRun>();
    const seen = new Set<string>();
    const rootNames = new Set<string>();
    for (const given of this.folders) {
      const root = await realpath(given).catch(() => resolve(given));
      const rootName = unusedName(basename(root), rootNames);
      rootNames.add(rootName);
      for (const path of await runsUnder(root, DEEPEST)) {
        if (seen.has(path)) continue;
        const prefix = this.folders.length > 1 || path === root ? rootName : '';
        const id = unusedName(join(prefix, relative(root, path)).replaceAll(sep, '/'), runs);
        runs.set(id, new FoundRun(id, path, join(given, relative(root, path))));
        seen.add(path);
      }
    }
    this.#runs = runs;
    return [...runs.values()];
  }

  async named(id: string): Promise<FoundRun> {
    if (!this.#runs.has(id)) await this.all();
    const run = this.#runs.get(id);
    if (!run) throw new HTTPException(404, { message: `There is no run ${JSON.stringify(id)}.` });
    return run;
  }

  /** The run that a request's query names. */
  askedFor(context: Context): Promise<FoundRun> {
    return this.named(queryOf(named, context).run);
  }
}

/** The words of a search, and any phrases that it has in double quotes. */
export const termsOf = (search = ''): string[] =>
  [...search.matchAll(/"([^"]*)"|\S+/g)].map(([word, phrase]) => phrase ?? word).filter((term) => term.trim() !== '');

/** The fields of a request that names a run. */
export const named = z.object({ run: z.string() });

export function checked<T>(schema: z.ZodType<T>, given: unknown): T {
  const result = schema.safeParse(given);
  if (!result.success) throw new InputError(`The request is wrong (${describeIssues(result.error)}).`);
  return result.data;
}

export function queryOf<T>(schema: z.ZodType<T>, { req }: Context): T {
  return checked(schema, req.query());
}

export async function bodyOf<T>(schema: z.ZodType<T>, { req }: Context): Promise<T> {
  return checked(schema, await req.json().catch(() => undefined));
}
