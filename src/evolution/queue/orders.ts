// A job and its pool's options, in terms that mean the same on another machine. They never name a file to load.
import { createHash } from 'node:crypto';
import { readFileSync, statSync } from 'node:fs';
import { createRequire } from 'node:module';
import { hostname } from 'node:os';
import { basename } from 'node:path';
import { fileURLToPath } from 'node:url';
import { InputError } from '../../core/errors.js';
import { builtFile, ownModule, type PoolOptions } from '../pool.js';

export interface Order {
  version: string;
  /** `PoolOptions` as JSON, with a label for each file. */
  setup: string;
  job: unknown;
}

const OWN_ENTRY = /^(evolution\/arena|methods\/(revolve|discovery)\/training)$/;
const OWN_WORLD = /^worlds(\/[\w-]+)+$/;
const { version: VERSION } = createRequire(import.meta.url)('../../../package.json');

const RELATIVE_IMPORT = /\b(?:from|import|require)\s*\(?\s*['"](\.\.?\/[^'"\n]+)['"]/g;

/** The file that an import names, as TypeScript lets it be spelt. */
function imported(name: string, by: string): string[] {
  const spellings = [
    name,
    name.replace(/js$/, 'ts'),
    ...['.ts', '.js', '/index.ts', '/index.js'].map((end) => name + end),
  ];
  const file = spellings
    .map((one) => new URL(one, by))
    .find((url) => statSync(url, { throwIfNoEntry: false })?.isFile());
  return file && !ownModule(file.href) ? [file.href] : [];
}

/** The digest covers a file and all that it imports by relative paths. */
export function digestOf(file: string): string {
  const hash = createHash('sha256');
  const files = new Set([file]);
  for (const one of files) {
    // Git may check a file out with other line ends on another machine.
    const text = readFileSync(new URL(one), 'utf8').replaceAll('\r\n', '\n');
    hash.update(text);
    for (const [, name = ''] of text.matchAll(RELATIVE_IMPORT)) for (const next of imported(name, one)) files.add(next);
  }
  return hash.digest('hex');
}

/** Seasoned's own files go by their place in it, and a user's by their content. */
const labelOf = (file: string): string => ownModule(file) ?? `${digestOf(file)} ${basename(fileURLToPath(file))}`;

export function ordersFor({ worlds, ...options }: PoolOptions): (job: unknown) => Order {
  const setup = JSON.stringify({ ...options, worlds: worlds.map((one) => ({ ...one, file: labelOf(one.file) })) });
  return (job) => ({ version: VERSION, setup, job });
}

const namesCode = (settings: object): boolean => ['python', 'wrappers', 'kwargs'].some((key) => key in settings);

/** `files` are the user's files that this worker was started with, by their digests. */
export function poolOptionsOf({ version, setup }: Order, files: ReadonlyMap<string, string>): PoolOptions {
  const worker = `The worker on ${hostname()}`;
  if (version !== VERSION) throw new InputError(`${worker} has Seasoned ${VERSION}, and the run has ${version}.`);
  const { entry, worlds, settings }: PoolOptions = JSON.parse(setup);
  if (!OWN_ENTRY.test(entry)) throw new InputError(`${worker} runs only the evaluations of Seasoned's own methods.`);
  function fileOf(label: string): string {
    const [digest = '', ...name] = label.split(' ');
    const file = OWN_WORLD.test(label) ? builtFile(label) : files.get(digest);
    if (file) return file;
    throw new InputError(
      `${worker} lacks the run's ${name.join(' ')}. Start every worker with a copy of that file and of those it imports.`,
    );
  }
  // Settings can name a program or a module to run, and so can an id.
  const unsafe = worlds.find(({ name, settings = {} }) => /^gym:.*:/.test(name) || namesCode(settings));
  if (unsafe) throw new InputError(`${worker} takes no python, wrappers, kwargs or module for ${unsafe.name}.`);
  return { entry, worlds: worlds.map((one) => ({ ...one, file: fileOf(one.file) })), settings };
}
