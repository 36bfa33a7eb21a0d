// A memory as runs use it: its settings, its file in a run's folder, and what it shows a task that is being scored.

import { copyFile, mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { basename, dirname, join, resolve } from 'node:path';
import pLimit from 'p-limit';
import { z } from 'zod';
import { clamp } from '../core/arrays.js';
import type { Task } from '../core/environment.js';
import type { Episode, ScoredEpisode } from '../core/episode.js';
import { InputError, messageOf, RunError } from '../core/errors.js';
import { instructionsOf, type Rule, withInstructions } from '../core/instructions.js';
import type { Model } from '../core/model.js';
import type { OnProgress } from '../core/progress.js';
import { oneLine } from '../core/text.js';
import type { Skill } from '../memory/lessons/skill-folders.js';
import { taskOf } from '../memory/lessons/work.js';
import { openMemory } from '../memory/open.js';
import { redact } from '../memory/privacy/redact.js';
import { type MemoryPreset, type MemorySettings, memorySettings, settingsOf } from '../memory/settings.js';
import type { Memory, SearchOptions } from '../memory/types.js';
import { LOCAL_EMBEDDER } from '../models/embedders/local.js';
import { toEmbedder } from '../models/open.js';
import type { Attempt, Notes } from '../rollout/attempt.js';
import type { Rollout } from '../rollout/rollout.js';
import { LEARNT, RunFolder } from './folder/folder.js';

/** The settings of a memory that a run trains or scores. They are the memory's own, with a preset's as defaults. */
export function storeSettings(preset: MemoryPreset) {
  const [{ shape }, values] = [memorySettings, settingsOf(preset)];
  const fromPreset = <Key extends Exclude<keyof MemorySettings, 'threshold' | 'controlShare'>>(key: Key) => {
    const { description = '' } = shape[key];
    return (shape[key].unwrap() as z.ZodType).default(values[key]).describe(description) as (typeof shape)[Key];
  };
  return z.object({
    successReward: shape.successReward,
    redact: z.boolean().default(true).describe('Take keys, emails, phone and card numbers out of what is stored'),
    threshold: shape.threshold.describe('Least similarity of a candidate; by default, calibrated'),
    candidates: shape.candidates,
    show: shape.show.unwrap().default(1).describe('The most lessons that a task is shown'),
    // The memory calls it maxTokens, which is the name of a run's limit on replies.
    recallTokens: shape.maxTokens,
    embedder: z.string().default(LOCAL_EMBEDDER).describe('Or openai:<name>, at OPENAI_BASE_URL'),
    utilityWeight: fromPreset('utilityWeight'),
    learningRate: fromPreset('learningRate'),
    initialUtility: fromPreset('initialUtility'),
    headStart: fromPreset('headStart'),
    baseline: fromPreset('baseline'),
    fairTrial: fromPreset('fairTrial'),
    mergeDuplicates: fromPreset('mergeDuplicates'),
    hideHarmful: fromPreset('hideHarmful'),
    maxShortfall: fromPreset('maxShortfall'),
    minSpread: fromPreset('minSpread'),
    suggest: fromPreset('suggest'),
    controlShare:
      values.controlShare === undefined ? shape.controlShare : shape.controlShare.default(values.controlShare),
    maxEntries: fromPreset('maxEntries'),
    lessonTokens: fromPreset('lessonTokens'),
  });
}
type StoreSettings = z.output<ReturnType<typeof storeSettings>>;

export function memorySettingsOf(settings: StoreSettings): Partial<MemorySettings> {
  const shared = Object.entries(settings).filter(([key]) => key in memorySettings.shape);
  return { ...Object.fromEntries(shared), maxTokens: settings.recallTokens };
}

/** A memory for measuring: it waits as long as a recall takes, where one in production would go without. */
export function openStore(
  url: string,
  settings: StoreSettings,
  onProgress: OnProgress,
  model?: Model,
): Promise<Memory> {
  return openMemory({
    url,
    model,
    embedder: toEmbedder(settings.embedder, { onProgress }),
    // The run's budget is the only cap on lessons, as one that went by the calendar would not repeat.
    settings: { ...memorySettingsOf(settings), lessonTokensPerDay: Number.MAX_SAFE_INTEGER },
    redact: settings.redact ? undefined : false,
    deadlineMs: Number.POSITIVE_INFINITY,
    onError: ({ message }) => onProgress({ kind: 'warning', message }),
  });
}

/** The name of a method's memory in its folder. */
export const STORE = 'memory.db';

/** The run that a memory's file belongs to, as its method's or a checkpoint's. */
export function runAround(file: string): string | undefined {
  if (basename(dirname(file)) !== LEARNT) return undefined;
  return ['../..', '../../../..'].map((up) => resolve(file, up)).find((folder) => new RunFolder(folder).exists);
}

/** Opens a temporary copy of a checkpoint's memory, since SQLite changes any file that it opens. `close` deletes it. */
export async function openCopy(file: string): Promise<Memory> {
  const folder = await mkdtemp(join(tmpdir(), 'seasoned-'));
  const discard = () => rm(folder, { recursive: true, force: true });
  try {
    await copyFile(file, join(folder, STORE));
    const memory = await openMemory({ url: join(folder, STORE) });
    return { ...memory, close: () => memory.close().finally(discard) };
  } catch (error) {
    await discard();
    throw error;
  }
}

/** The part of a `Memory` that changes nothing. */
export interface Searchable {
  search(
    task: string,
    options?: Pick<SearchOptions, 'exceptOwn' | 'choices'>,
  ): Promise<Notes & { entries?: readonly { intent: string }[]; excluded?: number }>;
}

export type OpenSearchable = Searchable & Pick<Memory, 'close'>;

/** What a task is shown, and whether something that was learnt from the task itself had to be left out. */
interface NotesFromOthers extends Notes {
  overlaps: boolean;
}

type Choices = readonly string[] | undefined;

const ifAny = <T extends z.ZodType>(schema: T) => schema.optional().catch(undefined);
const turns = z.array(z.object({ role: z.enum(['system', 'user', 'assistant', 'tool']), content: z.string() }));
/** A `dataset` task's fields. Other environments may use these names for something else. */
const rowFields = z.object({
  options: ifAny(z.array(z.string())),
  chat: ifAny(z.object({ messages: turns })),
  context: ifAny(turns),
});

const loosely = (text: string): string => oneLine(redact(text)).normalize().toLowerCase();

/**
 * The texts that a task's lessons may be filed under. An import files a chat under its first request and a question
 * without its options, where the prompt is the last request with them.
 */
function wordingsOf(task: Task): string[] {
  const { options, chat, context } = rowFields.parse(task);
  const question = options ? task.prompt.split('\n\n').slice(0, -1).join('\n\n') : '';
  return [...new Set([task.prompt, taskOf(chat?.messages ?? context ?? []) ?? '', question])].filter((text) =>
    text.trim(),
  );
}

/** The lessons that were learnt from none of these tasks. */
export function notLearntFrom(tasks: readonly Task[], lessons: readonly Skill[]): Skill[] {
  const own = new Set(tasks.flatMap(wordingsOf).map(loosely));
  return lessons.filter(({ intent }) => !own.has(loosely(intent)));
}

/** The letters of a question's options stand for something else in every task, so nothing can be learnt of them. */
export const lastingChoices = (task: Task, choices: Choices): Choices =>
  rowFields.parse(task).options ? undefined : choices;

/** Searches for a task under each of its wordings, less what was learnt from it. */
export async function notesFromOthers(memory: Searchable, task: Task, offered?: Choices): Promise<NotesFromOthers> {
  const [wordings, choices] = [wordingsOf(task), lastingChoices(task, offered)];
  const results = [];
  for (const wording of wordings) results.push(await memory.search(wording, { exceptOwn: true, choices }));
  const overlapping = results.filter(({ excluded }) => excluded);
  const { text = '', entries = [], prior } = overlapping[0] ?? results[0] ?? {};
  // A search leaves out one exact wording. Where the task's own entry may still be in the block, none of that is shown.
  const own = new Set(wordings.map(loosely));
  const mayLeak = overlapping.length > 1 || entries.some(({ intent }) => own.has(loosely(intent)));
  return mayLeak ? { text: '', overlaps: true } : { text, prior, overlaps: overlapping.length > 0 };
}

/** The attempt, with these rules in every one of its calls. */
export function instructed(attempt: Attempt, rules: readonly Rule[]): Attempt {
  if (rules.length === 0 || attempt.ask) return attempt;
  const shown = instructionsOf(rules);
  return {
    ...attempt,
    middleware: [
      ...(attempt.middleware ?? []),
      () => ({ reply: (request, next) => next({ ...request, messages: withInstructions(request.messages, shown) }) }),
    ],
  };
}

/** A learner's `evaluate` that shows each task its guidance. Tasks are looked up in turn, so that a seeded run repeats. */
export function guidedBy(guidanceFor: (task: Task) => Promise<string>) {
  return async (attempts: readonly Attempt[], { rollout }: { rollout: Rollout }): Promise<Episode[]> => {
    const found = new Map<Task, string>();
    for (const { task, ask, guidance } of attempts) {
      if (!ask && !guidance && task.prompt.trim() && !found.has(task)) found.set(task, await guidanceFor(task));
    }
    return rollout(
      attempts.map((attempt) =>
        attempt.ask || attempt.guidance ? attempt : { ...attempt, guidance: found.get(attempt.task) },
      ),
    );
  };
}

/** The same for a memory, whose notes depend on the choices that a task turns out to have. Equal attempts share them. */
export function recallingBy(notesFor: (task: Task, choices: Choices) => Promise<Notes>) {
  return (attempts: readonly Attempt[], { rollout }: { rollout: Rollout }): Promise<Episode[]> => {
    const [found, inTurn] = [new Map<Task, Promise<Notes>>(), recallQueue()];
    const recallFor = (task: Task) => (choices: Choices) => {
      const notes = found.get(task) ?? inTurn(() => notesFor(task, choices));
      found.set(task, notes);
      return notes;
    };
    const isPlain = ({ task, ask, guidance }: Attempt): boolean => !ask && !guidance && task.prompt.trim() !== '';
    return rollout(
      attempts.map((attempt) => (isPlain(attempt) ? { ...attempt, recall: recallFor(attempt.task) } : attempt)),
    );
  };
}

/**
 * Makes recalls one at a time, so that a seeded run repeats, and lets those that waited go on together, so that their
 * calls share a batch. A memory that fails stops the run, and does not pass for a fault of one episode.
 */
export function recallQueue(): (recall: () => Promise<Notes>) => Promise<Notes> {
  const inTurn = pLimit(1);
  return async (recall) => {
    const notes = await inTurn(recall).catch((cause) => {
      throw cause instanceof InputError ? cause : new RunError(`The memory failed: ${messageOf(cause)}`, { cause });
    });
    return inTurn(() => notes);
  };
}

export const rewardRange = z.object({
  minReward: z.number().default(0).describe("The environment's lowest reward, which the memory sees as 0"),
  maxReward: z.number().default(1).describe("The environment's highest reward, which the memory sees as 1"),
});

/** What a sum of rewards may be out by. */
const ROUNDING = 1e-9;

/** The reward as the memory takes it, from 0 to 1. */
export function rewardOf(
  { task, reward }: ScoredEpisode,
  { minReward, maxReward }: z.output<typeof rewardRange>,
): number {
  const share = (reward - minReward) / (maxReward - minReward);
  if (share >= -ROUNDING && share <= 1 + ROUNDING) return clamp(share, 0, 1);
  throw new InputError(
    `Task ${task} gave the reward ${reward}, which is not from ${minReward} to ${maxReward}. ` +
      "Start again with the environment's range, as in --set minReward=-1 --set maxReward=10.",
  );
}
