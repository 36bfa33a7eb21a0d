/**
 * MemRL (arXiv 2601.03192): the model stays frozen. Each task recalls lessons by similarity and utility, its reward
 * moves the utility of those that it was shown, and its episode becomes a new lesson.
 *
 * Departures in every arm: by default a lesson is a record of a success, where the paper has the model write one after
 * every episode; one is shown; and training samples at temperature 1. `memrl` also has the memory's own changes, such as
 * its suggestion among a task's choices, which `memrl-paper` turns off. docs/methods/memrl.md lists them.
 */

import { join } from 'node:path';
import { z } from 'zod';
import { mean, sum } from '../core/arrays.js';
import type { Task } from '../core/environment.js';
import { chatsOf, type Episode, isScored, type ScoredEpisode } from '../core/episode.js';
import { InputError } from '../core/errors.js';
import type { Message, Model } from '../core/model.js';
import type { OnProgress } from '../core/progress.js';
import { withoutReasoning } from '../core/reasoning.js';
import { HIGHEST_THRESHOLD, isSuccess } from '../memory/evidence.js';
import { DEFAULT_SCOPE } from '../memory/input.js';
import { carriedOver } from '../memory/lessons/work.js';
import { renderBlock } from '../memory/render.js';
import { type MemoryPreset, memorySettings } from '../memory/settings.js';
import type { Memory, Recall, RecalledEntry } from '../memory/types.js';
import type { Attempt } from '../rollout/attempt.js';
import {
  lastingChoices,
  memorySettingsOf,
  openStore,
  recallingBy,
  recallQueue,
  rewardOf,
  rewardRange,
  STORE,
  storeSettings,
} from '../runs/memory.js';
import {
  type CheckTools,
  defineMethod,
  type Learner,
  type ReportRow,
  type RunContext,
  type Step,
} from '../runs/method.js';
import { checkNotes, failuresOf, guidanceCheck } from './guidance-check.js';
import { isOneChoice, replyText } from './lessons.js';

/** What every arm has, with or without a memory. */
const epochSettings = z.object({
  tasksPerStep: z.int().min(1).default(8).describe('Tasks in one step; all read the memory as it was before the step'),
  temperature: z.number().min(0).default(1).describe('Sampling temperature in training, which is how it explores'),
  ...rewardRange.shape,
  successReward: memorySettings.shape.successReward,
});

export function memrlSettings(preset: MemoryPreset) {
  return z.object({
    ...epochSettings.shape,
    lessons: z.enum(['record', 'model']).default('record').describe('Keep what was done, or have the model sum it up'),
    failureLessons: z.boolean().default(false).describe('Write lessons after failures too; small models copy them'),
    wholeRecords: z
      .boolean()
      .default(preset !== 'default')
      .describe('Keep every command, and not only what carries over'),
    ...guidanceCheck.shape,
    ...storeSettings(preset).shape,
  });
}

type EpochSettings = z.output<typeof epochSettings>;
type MemrlSettings = z.output<ReturnType<typeof memrlSettings>>;

/** Counts for one pass over the training tasks. Only `attempted` includes unscored episodes. */
interface Tally {
  attempted: number;
  scored: number;
  solved: number;
  /** Failures at tasks that the epoch before had solved. */
  forgotten: number;
  /** Tasks scored, and tasks solved, in this epoch or an earlier one. */
  seen: number;
  ever: number;
}

interface EpochsState {
  tallies: Tally[];
  /** For each task with a score: its id, and the last epoch in which it was solved, or 0. */
  lastSolved: [string, number][];
  hasTurns?: boolean;
}

/** MemRL's runtime figures. An epoch that is under way is reported on the tasks that it has reached. */
export class Epochs {
  readonly #tallies: Tally[];
  readonly #lastSolved: Map<string, number>;
  /** Whether an episode has taken several calls. The first call's choice is then a move, and no answer to the task. */
  hasTurns: boolean;

  constructor(
    private readonly tasks: number,
    state?: EpochsState,
  ) {
    this.#tallies = state?.tallies ?? [];
    this.#lastSolved = new Map(state?.lastSolved);
    this.hasTurns = state?.hasTurns ?? false;
  }

  /** How many tasks can be taken before an epoch ends. */
  get remaining(): number {
    return this.tasks - ((this.#tallies.at(-1)?.attempted ?? 0) % this.tasks);
  }

  /** `solved` is undefined for an unscored episode. */
  observe(task: string, solved: boolean | undefined): void {
    let now = this.#tallies.at(-1);
    if (!now || now.attempted === this.tasks) {
      now = { seen: 0, ever: 0, ...now, attempted: 0, scored: 0, solved: 0, forgotten: 0 };
      this.#tallies.push(now);
    }
    now.attempted++;
    if (solved === undefined) return;
    const [epoch, last] = [this.#tallies.length, this.#lastSolved.get(task) ?? 0];
    this.#lastSolved.set(task, solved ? epoch : last);
    now.scored++;
    now.seen = this.#lastSolved.size;
    now.solved += Number(solved);
    now.ever += Number(solved && last === 0);
    now.forgotten += Number(!solved && last > 0 && last === epoch - 1);
  }

  report(): ReportRow[] {
    const share = (part: number, whole: number): number | null => (whole > 0 ? part / whole : null);
    return this.#tallies.map(({ scored, solved, forgotten, seen, ever }, index) => ({
      epoch: index + 1,
      tasks: scored,
      successRate: share(solved, scored),
      cumulativeSuccessRate: share(ever, seen),
      forgettingRate: index === 0 ? null : share(forgotten, scored - solved),
    }));
  }

  /** The current epoch's figures so far. */
  metrics(): Record<string, number> {
    const { tasks: _, ...row } = this.report().at(-1) ?? {};
    return Object.fromEntries(Object.entries(row).flatMap(([name, value]) => (value === null ? [] : [[name, value]])));
  }

  save(): EpochsState {
    return { tallies: this.#tallies, lastSolved: [...this.#lastSolved], hasTurns: this.hasTurns };
  }
}

function openEpochs({
  settings,
  tasks,
  state,
}: Pick<RunContext<EpochSettings>, 'settings' | 'tasks' | 'state'>): Epochs {
  if (settings.minReward >= settings.maxReward) throw new InputError('minReward must be less than maxReward.');
  return new Epochs(tasks.length, state as EpochsState | undefined);
}

/** Whether the memory, which knows only the reward, takes an episode for a success. */
const isWellRewarded = (episode: ScoredEpisode, settings: EpochSettings): boolean =>
  isSuccess(rewardOf(episode, settings), settings.successReward);

/** One attempt at each of the next tasks, which every arm makes alike. A step stops at the end of an epoch. */
async function attemptNext(
  step: Step,
  epochs: Epochs,
  settings: EpochSettings,
  recallFor?: (task: Task, index: number) => Attempt['recall'],
): Promise<Episode[]> {
  const tasks = step.nextTasks(Math.min(settings.tasksPerStep, epochs.remaining));
  const sampling = { temperature: settings.temperature };
  const episodes = await step.rollout(
    tasks.map((task, index) => ({ task, recall: recallFor?.(task, index), sampling })),
  );
  for (const episode of episodes) {
    const byReward = isScored(episode) ? isWellRewarded(episode, settings) : undefined;
    epochs.observe(episode.task, episode.success ?? byReward);
    epochs.hasTurns ||= episode.calls.length > 1;
  }
  return episodes;
}

/** Neither form holds the recalled text. A record keeps only the last reply, which may be a mere "done". */
function transcriptOf({ calls }: ScoredEpisode, { lessons, wholeRecords }: MemrlSettings): Message[] | string {
  if (lessons === 'model') return chatsOf(calls).flat();
  const replies = calls.map((call) => withoutReasoning(replyText(call)));
  return (wholeRecords || replies.length === 1 ? replies : carriedOver(replies)).join('\n');
}

async function takeStep(step: Step, memory: Memory, epochs: Epochs, settings: MemrlSettings) {
  const [recalls, inTurn] = [new Map<number, Recall>(), recallQueue()];
  const recallFor = (task: Task, index: number) => (offered: readonly string[] | undefined) =>
    inTurn(async () => {
      const choices = epochs.hasTurns ? undefined : lastingChoices(task, offered);
      const recall = await memory.recall(task.prompt, { id: `step-${step.index}-${index + 1}`, choices });
      if (recall.error) throw recall.error;
      recalls.set(index, recall);
      return recall;
    });
  const episodes = await attemptNext(step, epochs, settings, recallFor);
  const scored = episodes.flatMap((episode, index) => {
    const recall = recalls.get(index);
    if (!recall || !isScored(episode)) return [];
    const worked = isWellRewarded(episode, settings) && episode.success !== false;
    return { recall, episode, reward: rewardOf(episode, settings), isLesson: worked || settings.failureLessons };
  });

  for (const { recall, episode, reward, isLesson } of scored) {
    // After a full reward, feedback would only lengthen every prompt that shows the lesson.
    await memory.reward(recall.id, reward, { feedback: isLesson && reward < 1 ? episode.feedback : undefined });
  }
  // The memory writes a lesson once it has the transcript too.
  for (const { recall, episode, isLesson } of scored) {
    const isFailedChoice = recall.scores && !epochs.hasTurns && !isWellRewarded(episode, settings);
    if (!isLesson && !isFailedChoice) continue;
    await memory.record(recall.id, { transcript: transcriptOf(episode, settings) });
    // Episodes may have recalled in any order, and their lessons must keep the tasks'. A model writes faster in a batch.
    if (settings.lessons === 'record') await memory.flush();
  }
  await memory.flush();

  const entries = sum((await memory.scopes()).map((scope) => scope.entries));
  return { ...epochs.metrics(), entries, recalled: mean([...recalls.values()].map(({ entries }) => entries.length)) };
}

async function calibrate(memory: Memory, tasks: readonly Task[], onProgress: OnProgress): Promise<void> {
  const threshold = await memory.calibrate({ tasks: tasks.map(({ prompt }) => prompt) });
  const message = 'Many prompts are the same to the embedder, so it cannot tell their lessons apart.';
  if (threshold === HIGHEST_THRESHOLD) onProgress({ kind: 'warning', message });
}

/** A note as the memory would show it. */
export const noteOf = (intent: string, lesson: string): string =>
  renderBlock([{ intent, lesson, createdAt: new Date(0).toISOString() } as RecalledEntry]);

async function check(context: RunContext<MemrlSettings>, tools: CheckTools): Promise<void> {
  const { settings, model } = context;
  const rules = {
    sampling: { temperature: settings.temperature },
    shareOf: (episode: ScoredEpisode) => rewardOf(episode, settings),
  };
  // A suggestion reaches a local model's logits, whether or not it reads the note.
  const isSteered = (episode: Episode): boolean =>
    settings.suggest && model.parameters !== undefined && isOneChoice(episode);
  const failures = (await failuresOf(context, tools, rules)).filter(({ attempt }) => !isSteered(attempt));
  const showing = (answer: string, { prompt }: Task) => ({ recall: async () => ({ text: noteOf(prompt, answer) }) });
  await checkNotes(context, failures, tools, { ...rules, showing });
}

function withMemory(name: string, preset: MemoryPreset, description: string) {
  return defineMethod({
    name,
    description,
    needs: [],
    settings: memrlSettings(preset),
    presets: {
      greedy: {
        description: "The paper's temperature, for games in which a sampled win is full of detours",
        settings: { temperature: 0 },
      },
    },

    async start(context): Promise<Learner<EpochsState>> {
      const { settings, tasks, state, folder, onProgress } = context;
      const blank = tasks.find(({ prompt }) => prompt.trim() === '');
      if (blank) throw new InputError(`${name} finds lessons by a task's prompt. Give task ${blank.id} one.`);
      const epochs = openEpochs({ settings, tasks, state });
      let current: Step | undefined;
      const writer: Model = {
        name: 'The model',
        generate: async (request) => current?.generate(request) ?? Promise.reject(new Error('No step is under way.')),
      };
      const path = join(folder, STORE);
      const memory = await openStore(path, settings, onProgress, settings.lessons === 'model' ? writer : undefined);
      try {
        if (!state && settings.threshold === undefined && tasks.length > 1) await calibrate(memory, tasks, onProgress);
      } catch (error) {
        await memory.close();
        throw error;
      }
      if (!state) onProgress({ kind: 'note', message: `The memory is kept in ${path}` });
      const trained = new Set(tasks);

      return {
        artifacts: [
          {
            kind: 'memory',
            file: STORE,
            embedder: settings.embedder,
            settings: memorySettingsOf(settings),
            redact: settings.redact,
            learnsFrom: settings.failureLessons ? 'all' : 'successes',
            modelWrites: settings.lessons === 'model',
          },
        ],
        check: (tools) => check(context, tools),
        step(step) {
          current = step;
          return takeStep(step, memory, epochs, settings);
        },
        async evaluate(attempts, context) {
          const { withholding = 0 } = await memory.report({ scope: DEFAULT_SCOPE, limit: 0 });
          return recallingBy(async (task, offered) => {
            // A held-out task taught this memory nothing, even if a training task has the same prompt.
            const options = {
              exceptOwn: trained.has(task),
              choices: epochs.hasTurns ? undefined : lastingChoices(task, offered),
            };
            const { text, prior } = await memory.search(task.prompt, options);
            // It is scored as it would mostly be served.
            return { text: withholding > 0.5 ? '' : text, prior };
          })(attempts, context);
        },
        async save(copy) {
          await memory.copyTo(join(copy, STORE));
          return epochs.save();
        },
        report: () => epochs.report(),
        close: () => memory.close(),
      };
    },
  });
}

/**
 * MemRL with the memory's own defaults.
 *
 * @example
 * await train({ method: memrl(), environment: dataset, data: 'tickets.csv', steps: 32 });
 */
export const memrl = withMemory('memrl', 'default', 'A memory that learns from rewards which lessons to show');
/** MemRL as published. It is used as `memrl` is, and so are the two baselines below. */
export const memrlPaper = withMemory('memrl-paper', 'paper', "MemRL with the paper's ranking and filing");
/** Plain retrieval of what has worked. */
export const similarityOnly = withMemory('similarity-only', 'similarity', 'A memory ranked by similarity alone');

/** The same episodes with no memory. */
export const noMemory = defineMethod({
  name: 'no-memory',
  description: "MemRL's episodes and figures, with nothing learnt",
  needs: [],
  settings: epochSettings,

  start({ settings, tasks, state }): Learner<EpochsState> {
    const epochs = openEpochs({ settings, tasks, state });
    return {
      async step(step) {
        await attemptNext(step, epochs, settings);
        return epochs.metrics();
      },
      save: () => epochs.save(),
      report: () => epochs.report(),
    };
  },
});
