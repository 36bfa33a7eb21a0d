// What the methods that write lessons share: settings for prompts, asking about an episode, and a store that keeps the
// lessons that worked and finds them again for a frozen model.
import { join } from 'node:path';
import { z } from 'zod';
import { at, groupBy, mean } from '../core/arrays.js';
import type { Task } from '../core/environment.js';
import { chatsOf, type Episode, isScored, type ModelCall, replyOf, type ScoredEpisode } from '../core/episode.js';
import { InputError } from '../core/errors.js';
import type { Message } from '../core/model.js';
import { warnOnce } from '../core/progress.js';
import { withoutAskedReasoning, withoutReasoning } from '../core/reasoning.js';
import { abridge, fill, placeholdersOf } from '../core/text.js';
import { isSmall } from '../environments/compact-prompts.js';
import { LOCAL_EMBEDDER } from '../models/embedders/local.js';
import { withCallsAsText } from '../models/tools.js';
import { STORE } from '../runs/memory.js';
import type { Learner, Lesson, MethodContext } from '../runs/method.js';
import { SKILL_RANKING, SkillStore } from '../runs/skills.js';
import { groupAdvantages } from '../training/advantages.js';
import { type UpdateSettings, updateSettings } from '../training/update.js';
import { shareOfSuccess } from './guidance-check.js';

/** The update's settings, with a paper's own values as their defaults. */
export function updateShapeWith(defaults: Partial<UpdateSettings>): typeof updateSettings.shape {
  const changed = Object.entries(defaults).map(([key, value]) => {
    const setting = updateSettings.shape[key as keyof UpdateSettings];
    return [key, (setting.unwrap() as z.ZodType).default(value).describe(setting.description ?? '')];
  });
  return { ...updateSettings.shape, ...Object.fromEntries(changed) };
}

/** A row for each scored episode of a group, with its advantage over the others. */
export function compared(group: readonly Episode[], settings: Parameters<typeof groupAdvantages>[1]) {
  const episodes = group.filter(isScored);
  const rewards = episodes.map(({ reward }) => reward);
  return groupAdvantages(rewards, settings).map((advantage, index) => ({ episode: at(episodes, index), advantage }));
}

/** What the model said in a call, with its tool calls written out. */
export const replyText = (call: ModelCall): string => withCallsAsText(replyOf(call)).content;

/** Whether an episode is one answer, taken from a list of choices. */
export const isOneChoice = ({ calls }: Episode): boolean => calls.length === 1 && calls[0]?.choices !== undefined;

const EPISODE_FIELDS = ['task', 'transcript', 'replies', 'reward', 'outcome', 'feedback'];

export const promptSettings = z.object({
  prompts: z.enum(['auto', 'full', 'compact']).default('auto').describe('auto is compact for local models under 1B'),
  transcriptCharacters: z.int().min(100).default(24_000).describe('A longer transcript loses its middle'),
  successReward: z.number().default(1).describe('An episode with at least this reward has succeeded'),
});
type PromptSettings = z.output<typeof promptSettings>;

/** A setting that replaces one prompt. A misspelt placeholder would silently drop its line, so it is refused. */
export function template(what: string, names: readonly string[]) {
  const listed = names.map((name) => `{${name}}`).join(' ');
  return z
    .string()
    .min(1)
    .refine((text) => placeholdersOf(text).every((name) => names.includes(name)), `its placeholders are ${listed}`)
    .optional()
    .describe(`Your own prompt ${what}, with any of ${listed}`);
}

export const episodeTemplate = (what: string, ...more: string[]) => template(what, [...EPISODE_FIELDS, ...more]);

export const guidanceTemplate = (what: string) =>
  template(what, ['lesson']).refine((text) => text?.includes('{lesson}') ?? true, 'it must hold {lesson}');

export function isCompact({ settings, model }: MethodContext<Pick<PromptSettings, 'prompts'>>): boolean {
  if (settings.prompts !== 'auto') return settings.prompts === 'compact';
  return isSmall(model.parameters);
}

/** What a template may say about an episode. */
export function fieldsOf(task: Task, episode: ScoredEpisode, settings: PromptSettings, keepReasoning = false) {
  // A model that forgets to close <reason> has still acted, so that text stays.
  const said = (text: string): string => (keepReasoning ? text : withoutAskedReasoning(text) || withoutReasoning(text));
  const turns = chatsOf(episode.calls)
    .flat()
    .map(withCallsAsText)
    .filter(({ role }) => role !== 'system')
    .map(({ role, content }) => (role === 'assistant' ? `Agent: ${said(content)}` : `World: ${content}`));
  const outcome = (episode.success ?? episode.reward >= settings.successReward) ? 'success' : 'failure';
  const reward = String(Number(episode.reward.toPrecision(4)));
  const shortened = (text: string): string => abridge(text, settings.transcriptCharacters);
  return {
    task: task.prompt,
    transcript: shortened(turns.join('\n\n')),
    replies: shortened(episode.calls.map((call) => said(replyText(call))).join(', ')),
    reward,
    outcome,
    feedback: episode.feedback || episode.error || `That was a ${outcome}, with reward ${reward}.`,
  };
}

/** A prompt that quotes the transcript opens a new chat. Any other goes on from the episode's last reply. */
export function askAbout(
  episode: ScoredEpisode,
  prompt: string,
  fields: Record<string, string | undefined>,
): Message[] {
  const last = placeholdersOf(prompt).includes('transcript') ? undefined : episode.calls.at(-1);
  return [
    ...(last ? [...last.messages, withCallsAsText(replyOf(last))] : []),
    { role: 'user', content: fill(prompt, fields) },
  ];
}

export const keepingSettings = z.object({
  keepLessons: z.boolean().default(true).describe("Put the lessons that worked in the run's memory"),
  minUtility: z
    .number()
    .default(0.5)
    .describe('A lesson is kept if its mean reward is at least this share of a success'),
  embedder: z.string().default(LOCAL_EMBEDDER).describe('Or openai:<name>, at OPENAI_BASE_URL'),
});
type Settings = z.output<typeof keepingSettings> & PromptSettings & { guidancePrompt?: string };

/** A lesson, with the episodes that were shown it. */
interface TriedLesson {
  task: Task;
  text: string;
  episodes: readonly Episode[];
}

/** The best of a task's rival lessons, if it is good enough. Equal texts are pooled, so that no lucky copy wins. */
function bestOf(rivals: readonly TriedLesson[], { minUtility, successReward }: Settings) {
  const pooled = [...groupBy(rivals, ({ text }) => text)].map(([lesson, copies]) => {
    const scored = copies.flatMap(({ episodes }) => episodes).filter(isScored);
    const utility = mean(scored.map(shareOfSuccess({ successReward })));
    return { intent: at(copies, 0).task.prompt, lesson, utility, outcomes: scored.length };
  });
  const good = pooled.filter(({ utility, outcomes }) => outcomes > 0 && utility >= minUtility);
  return good.sort((left, right) => right.utility - left.utility)[0];
}

/**
 * Opens the run's store of lessons. It keeps each task's best, so that they outlast the step and can be given to other
 * models. `unscored` says that the run is evaluated without them.
 */
export async function openLessonStore(
  { settings, model, folder, state, tasks: trainingTasks, onProgress }: MethodContext<Settings, { latest?: Lesson }>,
  sets: Record<'compact' | 'full', { guidance: string }>,
  unscored: boolean,
) {
  const { keepLessons, embedder, prompts, guidancePrompt, minUtility, successReward } = settings;
  if (model.frozen && !keepLessons) {
    throw new InputError('This model is frozen, so with keepLessons=false nothing would be learnt.');
  }
  const path = join(folder, STORE);
  if (model.frozen && !state) {
    onProgress({ kind: 'note', message: `The model is frozen, so lessons go only to ${path}` });
  }
  const store = keepLessons ? await SkillStore.open(path, embedder, onProgress) : undefined;
  const trained = new Set(trainingTasks);
  const warn = warnOnce(onProgress);
  let latest = state?.latest;
  let hasTried = false;

  // A served memory shows one lesson at a time in the method's own words, and only the method can write more.
  const served = {
    settings: SKILL_RANKING,
    template: guidancePrompt ?? sets[prompts === 'compact' ? 'compact' : 'full'].guidance,
    compactTemplate: guidancePrompt ?? sets[prompts === 'full' ? 'full' : 'compact'].guidance,
    learnsFrom: 'none' as const,
  };

  return {
    /** Takes one list of rival lessons for each task. */
    async keep(groups: readonly (readonly TriedLesson[])[]): Promise<void> {
      const kept = groups.flatMap((rivals) => bestOf(rivals, settings) ?? []);
      const last = kept.at(-1);
      if (last) latest = { task: last.intent, text: last.lesson };
      hasTried = true;
      await store?.keep(kept);
    },

    /** The kept lesson for each task, and never a training task's own. They are looked up in turn, so that a run repeats. */
    async find(tasks: readonly Task[]): Promise<(string | undefined)[]> {
      if (hasTried && !latest) {
        warn(
          'No lesson has been kept, so there is none to show. One is kept when the episodes that try it earn ' +
            `${minUtility} (minUtility) of a reward of ${successReward} (successReward).`,
        );
      }
      const found = new Map<Task, string | undefined>();
      for (const task of new Set(tasks)) found.set(task, (await store?.search(task.prompt, trained.has(task)))?.text);
      return tasks.map((task) => found.get(task));
    },

    /** The parts of a learner that follow from the store. */
    learner: {
      artifacts: store ? [{ kind: 'memory', file: STORE, embedder, ...served, unscored }] : [],
      async save(checkpoint: string) {
        await store?.copyTo(join(checkpoint, STORE));
        return { latest };
      },
      lesson: () => latest,
      close: () => store?.close(),
    } satisfies Partial<Learner>,
  };
}
