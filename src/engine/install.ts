// Finds the engine's Python, and on first use installs its packages into a virtual environment in the cache.
import { spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { codeOf, messageOf, RunError } from '../core/errors.js';
import type { OnProgress } from '../core/progress.js';
import { tryLock } from '../platform/files.js';
import { cacheFolder, pythonFolder } from '../platform/paths.js';
import { checkNamedPython, findBasePython, type Interpreter, type SearchOptions } from './interpreters.js';

export interface InstallOptions extends SearchOptions {
  onProgress?: OnProgress;
}

/** A virtual environment in the cache folder, which may not exist yet. */
export interface Venv {
  name: string;
  requirements: string;
  folder: string;
  python: string;
}

/** Each set of requirements has a folder of its own, so that an upgrade never disturbs a run in progress. */
export function venvFor(name: string, requirements: string, env?: NodeJS.ProcessEnv): Venv {
  const pins = readFileSync(requirements, 'utf8').replaceAll('\r\n', '\n');
  const folder = join(cacheFolder(env), `${name}-${createHash('sha256').update(pins).digest('hex').slice(0, 12)}`);
  const python = join(folder, process.platform === 'win32' ? 'Scripts/python.exe' : 'bin/python');
  return { name, requirements, folder, python };
}

const readyMarker = (venv: Venv): string => join(venv.folder, 'ready');

/** The interpreter is a link, which dangles if the Python that made it has since been removed. */
export function isReady(venv: Venv): boolean {
  return existsSync(readyMarker(venv)) && existsSync(venv.python);
}

function adviceFor({ name }: Venv, output: string): string {
  if (/No space left|ENOSPC|EDQUOT|quota exceeded|not enough space/i.test(output)) {
    return 'The disk is full. Free some space, or set SEASONED_CACHE and TMPDIR to folders on a larger disk.';
  }
  if (/EACCES|EPERM|EROFS|ENOTDIR|EEXIST|Permission denied/.test(output)) {
    return 'Set SEASONED_CACHE to a folder that you can write to.';
  }
  if (/Retrying|ConnectionError|ProxyError|SSLError|timed out/i.test(output)) {
    return "pip could not reach its package index. Check your connection and pip's proxy settings, then try again.";
  }
  if (name !== 'engine') return 'Try again, or name a Python of your own that already has these packages.';
  return 'Try again, or set SEASONED_PYTHON to a Python that already has torch, transformers and peft.';
}

function failure(venv: Venv, output: readonly string[]): RunError {
  const lines = output.map((line) => `  ${line.slice(0, 300)}`).join('\n');
  return new RunError(
    `Could not install the ${venv.name} into ${venv.folder}:\n${lines}\n${adviceFor(venv, output.join())}`,
  );
}

/** Waits for the right to install `venv`, and returns the release. */
async function lock(venv: Venv, { onProgress, signal }: InstallOptions): Promise<() => void> {
  const message = `Waiting for another process that is installing the ${venv.name}.`;
  for (let tries = 0; ; tries++) {
    const taken = tryLock(`${venv.folder}.lock`);
    if ('release' in taken) return taken.release;
    if (tries === 0) onProgress?.({ kind: 'note', message });
    await sleep(250, undefined, { signal });
  }
}

/** The few of pip's lines that tell a person why they are waiting: what was asked for, and large downloads. */
export function pipNote(line: string): string | undefined {
  const requested = /^Collecting (\S+) \(from -r /.exec(line);
  if (requested) return `Fetching ${requested[1]}`;
  const large = /^\s*Downloading (?:\S*\/)?([^\s/-]+)-\S+ \((\d{2,}[\d.]* MB|[\d.]+ GB)\)/.exec(line);
  if (large) return `Downloading ${large[1]} (${large[2]})`;
  if (line.startsWith('Installing collected packages:')) return `Unpacking ${line.split(',').length} packages`;
  return undefined;
}

/** Package indexes carry secrets as a URL's user, password, query or a long opaque part of its path. */
export function withoutCredentials(line: string): string {
  return line.replace(/\b[a-z][a-z\d+]*:\/\/\S+/gi, (url) =>
    url
      .replace(/\/\/.*@/, '//****@')
      .replace(/\?.*/, '?****')
      .replace(/\/[\w-]{16,}(?=\/)/g, '/****'),
  );
}

const LINES_QUOTED = 12;

async function build(venv: Venv, base: string, { env, signal, onProgress }: InstallOptions): Promise<void> {
  const note = (message?: string): void => void (message && onProgress?.({ kind: 'note', message }));

  /** Runs a module under python/supervised.py, which ends when its input closes: on an abort, or at our own death. */
  async function run(python: string, ...args: string[]): Promise<void> {
    signal?.throwIfAborted();
    // Isolated mode keeps pip from counting packages on PYTHONPATH as installed.
    const flags = ['-I', '-u', '-X', 'utf8'];
    const child = spawn(python, [...flags, join(pythonFolder, 'supervised.py'), ...args], { env, windowsHide: true });
    const output: string[] = [];
    for (const stream of [child.stdout, child.stderr]) {
      createInterface(stream).on('line', (written) => {
        const line = withoutCredentials(written);
        if (line.trim()) output.push(line);
        note(pipNote(line));
      });
    }
    const stop = (): void => void child.stdin.destroy();
    signal?.addEventListener('abort', stop);
    const [code, killedBy] = await once(child, 'close').finally(() => signal?.removeEventListener('abort', stop));
    signal?.throwIfAborted();
    if (killedBy) output.push(`The process was ended by ${killedBy}.`);
    if (code !== 0) throw failure(venv, output.slice(-LINES_QUOTED));
  }

  note(`Installing the ${venv.name} into ${venv.folder}. This happens once, and can take a few minutes.`);
  // pip trusts what an interrupted install left behind, so start afresh. Its own cache spares the downloads.
  await rm(venv.folder, { recursive: true, force: true, maxRetries: 5 });
  await run(base, 'venv', venv.folder);
  const quietly = ['--no-input', '--disable-pip-version-check', '--progress-bar=off', '--no-color'];
  await run(venv.python, 'pip', 'install', ...quietly, '--no-user', '-r', venv.requirements);
  await writeFile(readyMarker(venv), '');
  note(`Installed the ${venv.name}.`);
}

/** Installs `venv` unless it is ready, and returns its interpreter. Safe to interrupt, and to call from many processes. */
export async function ensureVenv(venv: Venv, options: InstallOptions = {}): Promise<string> {
  if (isReady(venv)) return venv.python;
  const base = await findBasePython(options, venv.name === 'engine' ? undefined : `Installing the ${venv.name}`);
  try {
    await mkdir(dirname(venv.folder), { recursive: true });
    const release = await lock(venv, options);
    try {
      if (!isReady(venv)) await build(venv, base.path, options);
    } finally {
      release();
    }
  } catch (error) {
    options.signal?.throwIfAborted();
    throw codeOf(error) ? failure(venv, [messageOf(error)]) : error;
  }
  return venv.python;
}

const requirements = join(pythonFolder, 'requirements.txt');

/** An interpreter with the engine's packages: the one `SEASONED_PYTHON` names, or our own, installed on first use. */
export async function findPython(options: InstallOptions = {}): Promise<string> {
  const named = (options.env ?? process.env).SEASONED_PYTHON;
  if (named) return (await checkNamedPython(named, requirements, options)).path;
  return ensureVenv(venvFor('engine', requirements, options.env), options);
}

interface InstallReport {
  /** The Python that `SEASONED_PYTHON` names, or else the one that an install would start from. */
  python: Interpreter | { problem: string };
  source: 'SEASONED_PYTHON' | 'cache';
  /** Whether `findPython` would answer without installing anything. */
  installed: boolean;
  /** The value of `SEASONED_PYTHON`, or the folder where the engine is or would be installed. */
  location: string;
}

/** What `findPython` would find. Installs nothing, and reports problems instead of throwing them. */
export async function inspectInstall(options: SearchOptions = {}): Promise<InstallReport> {
  const asProblem = (error: unknown): { problem: string } => {
    options.signal?.throwIfAborted();
    return { problem: messageOf(error) };
  };
  const named = (options.env ?? process.env).SEASONED_PYTHON;
  if (named) {
    const python = await checkNamedPython(named, requirements, options).catch(asProblem);
    return { python, source: 'SEASONED_PYTHON', installed: 'path' in python, location: named };
  }
  const venv = venvFor('engine', requirements, options.env);
  const python = await findBasePython(options).catch(asProblem);
  return { python, source: 'cache', installed: isReady(venv), location: venv.folder };
}
