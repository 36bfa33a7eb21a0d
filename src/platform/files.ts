// Files on disk: private modes, reading, atomic writes and locks.
import { randomUUID } from 'node:crypto';
import { createReadStream, lstatSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { chmod, lstat, mkdir, mkdtemp, open, readdir, readFile, rename, rm, stat, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { codeOf, type Defer, InputError, messageOf } from '../core/errors.js';

/** Stores, runs and exports hold users' words, so they are for their owner alone. SQLite's log takes its file's mode. */
export const PRIVATE_FILE = { mode: 0o600 };
export const PRIVATE_FOLDER = { mode: 0o700, recursive: true };
const STICKY = 0o1000;

/** A folder's entries, or none if it does not exist. */
export function namesIn(folder: string): Promise<string[]> {
  return readdir(folder).catch((error) => {
    if (codeOf(error) === 'ENOENT') return [];
    throw new InputError(`Cannot use ${folder} as a folder: ${messageOf(error)}`);
  });
}

/** A folder that exists keeps its mode. */
export async function makeFolder(folder: string): Promise<void> {
  await mkdir(folder, PRIVATE_FOLDER).catch((error) => {
    throw new InputError(`Cannot make the folder ${folder}: ${messageOf(error)}`);
  });
}

/** Another user's mount point refuses, and so does a file system that has no modes. */
const setMode = (path: string, mode: number): Promise<void> =>
  chmod(path, mode).catch((error) => {
    if (!['EPERM', 'ENOTSUP', 'ENOSYS', 'ENOENT'].includes(codeOf(error) ?? '')) throw error;
  });

/** Closes what others wrote, such as the engine or an earlier release. Links are not followed. */
export async function makePrivate(path: string): Promise<void> {
  const found = await lstat(path).catch(() => undefined);
  // The dashboard may have just renamed a draft.
  if (!found || found.isSymbolicLink()) return;
  if (found.mode & 0o077) await setMode(path, found.mode & 0o700);
  if (found.isDirectory()) for (const name of await readdir(path)) await makePrivate(join(path, name));
}

/** Makes a private folder to fill. One that holds more than `own`, or is shared as /tmp is, keeps its mode. */
export async function claimFolder(folder: string, own: readonly string[] = []): Promise<void> {
  await makeFolder(folder);
  const names = await namesIn(folder);
  const isShared = names.some((name) => !own.includes(name)) || (await stat(folder)).mode & STICKY;
  if (!isShared) await setMode(folder, PRIVATE_FOLDER.mode);
  for (const name of names) if (own.includes(name)) await makePrivate(join(folder, name));
}

const MOST_MEGABYTES = 500;

/** A file's text. The error names the cause alone, and the caller names the file. */
export async function readWhole(path: string): Promise<string> {
  if ((await stat(path)).size > MOST_MEGABYTES * 2 ** 20) throw new Error(`it is larger than ${MOST_MEGABYTES} MB.`);
  return readFile(path, 'utf8');
}

/** A file's lines, streamed. A missing file has none. Only a line feed ends one, since JSON may hold U+2028. */
export async function* linesOf(path: string, start = 0): AsyncGenerator<string> {
  let rest = '';
  try {
    for await (const piece of createReadStream(path, { encoding: 'utf8', start })) {
      const lines = (piece as string).split('\n');
      lines[0] = rest + lines[0];
      rest = lines.pop() ?? '';
      yield* lines;
    }
  } catch (error) {
    if (codeOf(error) !== 'ENOENT') throw new InputError(`Cannot read ${path}: ${messageOf(error)}`);
  }
  if (rest !== '') yield rest;
}

/**
 * Has `fill` make a file or folder under a draft's name, and then renames it, so that it appears whole or not at all.
 * `write-file-atomic` takes only a string or a buffer, and so cannot write a stream, a checkpoint or a database.
 */
export async function writeAtomically(
  path: string,
  fill: (draft: string) => unknown,
  draft = `${path}.${randomUUID()}.partial`,
): Promise<void> {
  try {
    await fill(draft);
    await rename(draft, path);
  } catch (error) {
    // On a full disk, a draft left behind would hold the very room that is short.
    await rm(draft, { recursive: true, force: true }).catch(() => {});
    throw error;
  }
}

/** Writes a private file that survives a power cut. The draft's name is fixed, so the next write clears what a kill left. */
export async function writeWhole(
  path: string,
  text: Iterable<string> | AsyncIterable<string | Uint8Array>,
): Promise<void> {
  await mkdir(dirname(path), PRIVATE_FOLDER);
  await writeAtomically(path, (draft) => writeFile(draft, text, { ...PRIVATE_FILE, flush: true }), `${path}.partial`);
}

/** Makes a private folder, and defers its removal. */
export async function temporaryFolder(defer: Defer): Promise<string> {
  const folder = await mkdtemp(join(tmpdir(), 'seasoned-'));
  defer(() => rm(folder, { recursive: true, force: true }));
  return folder;
}

export async function flushFile(path: string): Promise<void> {
  const file = await open(path, 'a', PRIVATE_FILE.mode);
  await file.sync().finally(() => file.close());
}

export async function flushFolder(folder: string): Promise<void> {
  for (const entry of await readdir(folder, { withFileTypes: true })) {
    await (entry.isDirectory() ? flushFolder : flushFile)(join(folder, entry.name));
  }
}

/** When a process started, where the system tells, since its id may since have gone to another. Null if it has ended. */
function startOf(pid: number): string | null {
  try {
    process.kill(pid, 0);
  } catch (error) {
    if (codeOf(error) !== 'EPERM') return null;
  }
  try {
    const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').at(-1)?.split(' ') ?? [];
    return fields[0] === 'Z' ? null : (fields[19] ?? '');
  } catch {
    return '';
  }
}

/** The process that a lock's text names, if it is still there. */
export function holderOf(lock: string): number | undefined {
  const [pid, start] = lock.split(' ');
  return Number(pid) > 0 && startOf(Number(pid)) === start ? Number(pid) : undefined;
}

/**
 * Takes a lock file for this process, or returns the process that holds it. A dead process holds nothing.
 * `proper-lockfile` goes by a timer instead, so a killed run could not resume at once, and a suspended one would lose its lock.
 */
export function tryLock(path: string): { release(): void } | { holder: number } {
  const release = (): void => rmSync(path, { force: true });
  for (;;) {
    try {
      writeFileSync(path, `${process.pid} ${startOf(process.pid)}`, { ...PRIVATE_FILE, flag: 'wx' });
      return { release };
    } catch (error) {
      if (codeOf(error) !== 'EEXIST') throw error;
    }
    try {
      const lock = readFileSync(path, 'utf8');
      const holder = holderOf(lock);
      if (holder !== undefined) return { holder };
      const isBeingWritten = lock === '' && Math.abs(Date.now() - statSync(path).mtimeMs) < 1000;
      if (!isBeingWritten) release();
    } catch (error) {
      // The holder has just let go, unless the path is a link that leads nowhere.
      if (codeOf(error) !== 'ENOENT' || lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink()) throw error;
    }
  }
}

/** Keeps a second process out of a run's folder, and returns the release. */
export function lockFolder(folder: string): () => void {
  const path = join(folder, 'lock');
  let lock: ReturnType<typeof tryLock>;
  try {
    lock = tryLock(path);
  } catch (error) {
    throw new InputError(`Cannot write in ${folder}: ${messageOf(error)}`);
  }
  if ('release' in lock) return lock.release;
  throw new InputError(
    `${folder} is in use by process ${lock.holder}. Stop that first; if it is not a run, delete ${path}.`,
  );
}
