// The folders of rounds. The store has every adapter that may be kept, and erasure reaches only that, so a folder holds
// weights no longer than its round needs them.
import { existsSync } from 'node:fs';
import { readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { Context } from '../memory/context.js';
import type { Version } from '../memory/versions/types.js';
import { holderOf, namesIn } from '../platform/files.js';
import type { RunRecord } from '../runs/folder/format.js';
import { isUnfinished } from './learning.js';

const ROUND = /^round-[a-zA-Z\d]+-v\d+$/;
/** The folders of so many finished rounds are kept for each scope, for their curves. */
const KEPT_ROUNDS = 20;

/** Whether a run was a round, which only the loop can resume. */
export const isRound = ({ method, environment }: RunRecord): boolean =>
  !method.source && method.name === 'improve' && environment.name === 'log';

const remove = (path: string): Promise<void> => rm(path, { recursive: true, force: true });
const isInUse = async (folder: string): Promise<boolean> =>
  holderOf(await readFile(join(folder, 'lock'), 'utf8').catch(() => '')) !== undefined;

/**
 * Deletes the checkpoints of every round that is neither running nor a candidate's. A forgotten scope leaves no trace by
 * which its rounds could be told from another store's, and a round that loses its checkpoints only starts again.
 */
export async function sweepWeights({ store }: Context, out: string): Promise<void> {
  const idle: string[] = [];
  for (const name of (await namesIn(out)).filter((one) => ROUND.test(one)))
    if (existsSync(join(out, name, 'checkpoints')) && !(await isInUse(join(out, name)))) idle.push(name);
  if (idle.length === 0) return;
  // Read after the folders were, so that none is newer than this list.
  const versions = await store.versions({ scope: undefined });
  const needed = new Set(versions.map((version) => isUnfinished(version) && version.trainedOn?.run));
  for (const name of idle) if (!needed.has(name)) await remove(join(out, name, 'checkpoints'));
}

/** Deletes the folders of all but the newest of a scope's versions. */
export async function pruneRounds(out: string, versions: readonly Version[]): Promise<void> {
  const names = new Set(await namesIn(out));
  for (const { trainedOn } of versions.slice(0, -KEPT_ROUNDS))
    if (trainedOn?.run && names.has(trainedOn.run)) await remove(join(out, trainedOn.run));
}
