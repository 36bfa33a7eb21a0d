// The benchmark's models: one engine that all cells share, and the strong writer with its recording.
import { existsSync } from 'node:fs';
import { appendFile, writeFile } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import type { Model, Reply } from '../../src/core/model.js';
import { MANUAL, manualModel } from '../../src/human/inbox.js';
import { digestOf } from '../../src/memory/units.js';
import { REPLAY, replayModel } from '../../src/runs/folder/journal.js';

/** A request that has been made before is not computed again. It still counts as one of its arm's calls. */
export function remembering(model: () => Promise<Model>, name: string): Model {
  const replies = new Map<string, Promise<Reply>>();
  return {
    name,
    generate({ signal: _, seed, ...request }) {
      const key = digestOf(request.messages, request.prior, request.temperature === 0 ? 0 : seed);
      const reply = replies.get(key) ?? model().then((started) => started.generate({ ...request, seed }));
      replies.set(key, reply);
      return reply;
    },
  };
}

export const recordingOf = (cell: string): string =>
  fileURLToPath(new URL(`${cell}.model-written.jsonl`, import.meta.url));

/** The recorded writer, if there is one. With an `inbox`, a new one answers there, and replaces the recording. */
export async function strongWriter(cell: string, inbox?: string): Promise<Model | undefined> {
  const file = recordingOf(cell);
  if (inbox === undefined)
    return existsSync(file) ? { ...(await replayModel(file, undefined)), name: REPLAY } : undefined;
  const manual = manualModel({ folder: inbox });
  await writeFile(file, '');
  return {
    name: MANUAL,
    async generate(request) {
      const reply = await manual.generate(request);
      // The requests hold the data set's own text, and follow from the seed, so only the replies are kept.
      await appendFile(
        file,
        `${JSON.stringify({ format: 1, model: MANUAL, seed: request.seed, messages: [], ...reply })}\n`,
      );
      return reply;
    },
  };
}
