// COvolve's searches with the mutator, as cells that hold their archives.
import { dirname } from 'node:path';
import { RunError } from '../../src/core/errors.js';
import { type Archives, readArchive } from '../../src/evolution/archive.js';
import { covolve, covolveBestOfN, covolveNewest, covolveUniform, type Method, type maze } from '../../src/index.js';
import { RunFolder } from '../../src/runs/folder/folder.js';
import type { Grid } from '../lib/cells.js';

export type Archive = Archives['policies'];

export const SETTINGS = { candidates: 12, builderCandidates: 4, workers: 1 };
export const GENERATIONS = 8;

export async function archiveOf({ run }: { run: string }): Promise<Archive> {
  const archive = await readArchive('policies', dirname((await new RunFolder(run).required('population')).path));
  if (!archive) throw new RunError(`${run} has no archive.`);
  return archive;
}

/** Best-of-N is aimed at the last builder of the equilibrium's search, which must have been run. */
export function searchesOf(grid: Grid, environment: typeof maze, seed: number) {
  const cellOf = (arm: string): string => `${environment.name}/${arm}/seed-${seed}`;
  const search = (arm: string, method: Method) => () =>
    grid.run(cellOf(arm), { method, environment, seed, steps: GENERATIONS, runSettings: { testTasks: 1 } }, archiveOf);
  return {
    cellOf,
    equilibrium: search('equilibrium', covolve(SETTINGS)),
    newest: search('newest', covolveNewest(SETTINGS)),
    uniform: search('uniform', covolveUniform(SETTINGS)),
    bestOfN: search('best-of-n', covolveBestOfN({ ...SETTINGS, target: grid.folderOf(cellOf('equilibrium')) })),
  };
}
