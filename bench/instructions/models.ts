// The benchmark's models: one engine that all cells share, and the strong writer with its recording.
import { appendFileSync, existsSync } from 'node:fs';
import { appendFile, writeFile } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import type { Task } from '../../src/core/environment.js';
import { tryJson } from '../../src/core/json.js';
import type { GenerateRequest, Model, Reply } from '../../src/core/model.js';
import { MANUAL, manualModel } from '../../src/human/inbox.js';
import { digestOf } from '../../src/memory/units.js';
import { linesOf } from '../../src/platform/files.js';
import { replayModel } from '../../src/runs/folder/journal.js';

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

/** A shorter message may be in a reply by chance. */
const SHORTEST_QUOTATION = 12;

/**
 * The recorded writer, if there is one. With an `inbox`, a new one answers there, and replaces the recording. That holds
 * none of the data set: no request, and a task's id wherever a reply quotes that task.
 */
export async function strongWriter(cell: string, tasks: readonly Task[], inbox?: string): Promise<Model | undefined> {
  const file = fileURLToPath(new URL(`${cell}.model-written.jsonl`, import.meta.url));
  if (inbox === undefined) {
    const [recorded, prompts] = [
      existsSync(file) && (await replayModel(file, undefined)),
      new Map(tasks.map(({ id, prompt }) => [id, prompt])),
    ];
    if (!recorded) return undefined;
    const restored = (text: string): string => text.replace(/⟦(.+?)⟧/g, (_, id: string) => prompts.get(id) ?? '');
    return {
      name: recorded.name,
      generate: (request) => recorded.generate(request).then((reply) => ({ ...reply, text: restored(reply.text) })),
    };
  }
  const manual = manualModel({ folder: inbox });
  const quotable = tasks
    .filter(({ prompt }) => prompt.length >= SHORTEST_QUOTATION)
    .sort((left, right) => right.prompt.length - left.prompt.length);
  await writeFile(file, '');
  return {
    name: MANUAL,
    async generate(request) {
      const reply = await manual.generate(request);
      const text = quotable.reduce((rest, { id, prompt }) => rest.replaceAll(prompt, () => `⟦${id}⟧`), reply.text);
      await appendFile(
        file,
        `${JSON.stringify({ format: 1, model: MANUAL, seed: request.seed, messages: [], ...reply, text })}\n`,
      );
      return reply;
    },
  };
}
