// A strong writer's one run of an arm: asked for through `manual` once, and replayed from its recording ever after.
import { existsSync } from 'node:fs';
import { copyFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { OnProgress } from '../../src/core/progress.js';
import { manualModel } from '../../src/human/inbox.js';
import type { TrainOptions, TrainResult } from '../../src/index.js';
import { JOURNAL, REPLAY } from '../../src/runs/folder/journal.js';
import type { Grid } from './cells.js';

const EXAMPLES = fileURLToPath(new URL('../../examples', import.meta.url));

const onProgress: OnProgress = (progress) => {
  if (progress.kind !== 'work') console.error(progress.message);
};

/**
 * Runs an arm with the writer of `<recording>.model-written.jsonl`. Where that is missing and `isAsked`, prompts appear in the
 * grid's inbox, and the replies become the recording. The arms share that inbox, so a request that two make is answered once.
 */
export function strongWriter(grid: Grid, isAsked = false, recordings = EXAMPLES) {
  const manual = manualModel({ folder: join(grid.out, 'inbox'), onProgress });
  return async <Figures extends object>(
    name: string,
    recording: string,
    options: TrainOptions,
    read: (result: TrainResult) => Promise<Figures>,
  ): Promise<Figures | undefined> => {
    const file = join(recordings, `${recording}.model-written.jsonl`);
    if (existsSync(file)) return grid.run(name, { ...options, model: REPLAY + file, onProgress }, read);
    if (!isAsked) return undefined;
    return grid.run(name, { ...options, model: manual, onProgress }, async (result) => {
      const figures = await read(result);
      await copyFile(join(result.run, JOURNAL), file);
      return figures;
    });
  };
}
