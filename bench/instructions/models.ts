// The benchmark's models: one engine that all cells share, and the strong writer with its recording.
import { appendFileSync, existsSync } from 'node:fs';
import { appendFile, writeFile } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { tryJson } from '../../src/core/json.js';
import type { GenerateRequest, Model, Reply } from '../../src/core/model.js';
import { MANUAL, manualModel } from '../../src/human/inbox.js';
import { digestOf } from '../../src/memory/units.js';
import { linesOf } from '../../src/platform/files.js';
import { REPLAY, replayModel } from '../../src/runs/folder/journal.js';

/** Keeps each reply in a file, so that none is computed twice, even after a stop. It still counts as one of its arm's calls. */
export async function remembering(model: () => Promise<Model>, name: string, file: string): Promise<Model> {
  const replies = new Map<string, Promise<Reply>>();
  for await (const line of existsSync(file) ? linesOf(file) : []) {
    const [key, reply] = (tryJson(line) ?? []) as [string?, Reply?];
    if (key && reply) replies.set(key, Promise.resolve(reply));
  }
  async function compute(key: string, request: GenerateRequest): Promise<Reply> {
    const { text, stop, usage } = await (await model()).generate(request);
    appendFileSync(file, `${JSON.stringify([key, { text, stop, usage }])}\n`);
    return { text, stop, usage };
  }
  return {
    name,
    generate({ signal: _, ...request }) {
      const key = digestOf(name, request.messages, request.prior, request.temperature === 0 ? 0 : request.seed);
      const reply = replies.get(key) ?? compute(key, request);
      replies.set(key, reply);
      return reply;
    },
  };
}

/** Long enough for a cell that has been answered to ask again. */
const QUIET_MS = 500;

/** The model in its two roles. A batch lasts as long as its longest reply, so writers wait until all the cells are writing. */
export function inRoles(model: Model): Record<'model' | 'writer', Model> {
  let [busy, quiet] = [0, undefined as Promise<void> | undefined];
  async function untilQuiet(): Promise<void> {
    do await sleep(QUIET_MS);
    while (busy > 0);
    quiet = undefined;
  }
  const generate: Model['generate'] = (request) => {
    busy++;
    return model.generate(request).finally(() => void sleep(QUIET_MS).then(() => busy--));
  };
  const write: Model['generate'] = async (request) => {
    quiet ??= untilQuiet();
    await quiet;
    return generate(request);
  };
  return { model: { ...model, generate }, writer: { ...model, generate: write } };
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
