import { readdir, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { sum } from '../core/arrays.js';
import type { RunFolder } from './folder.js';

const TRIMMED = ['train', 'validation'] as const;
/** Room for the scores that the run's record gains at the very end. */
const SCORES_BYTES = 4000;

/** A method's working file may go at any moment, as a database's journal does. */
const bytesOf = async (file: string): Promise<number> => (await stat(file).catch(() => undefined))?.size ?? 0;

async function bytesUnder(folder: string): Promise<number> {
  const entries = await readdir(folder, { recursive: true, withFileTypes: true });
  const files = entries.filter((entry) => entry.isFile()).map((entry) => join(entry.parentPath, entry.name));
  return sum(await Promise.all(files.map(bytesOf)));
}

/** Deletes the oldest training and validation episodes until the folder fits. False if it still does not. */
export async function trim(folder: RunFolder, mostBytes: number): Promise<boolean> {
  let bytes = SCORES_BYTES + (await bytesUnder(folder.path));
  if (bytes <= mostBytes) return true;
  const files = await Promise.all(
    TRIMMED.map(async (kind) => (await folder.episodeSteps(kind)).map((step) => ({ kind, step }))),
  );
  for (const { kind, step } of files.flat().sort((left, right) => left.step - right.step)) {
    if (bytes <= mostBytes) break;
    bytes -= await bytesOf(folder.episodeFile(kind, step));
    await rm(folder.episodeFile(kind, step), { force: true });
  }
  return bytes <= mostBytes;
}
