/**
 * Experiential Reinforcement Learning (arXiv 2602.13949). After a failure the model writes itself better instructions
 * and tries again under them. Attempts, reflections and retries are each compared within their group, and good retries
 * are also trained without the reflection, so that the finished model needs none.
 *
 * Departures from the authors' code: a reflection is one row, not two; a reflection that does not fit the context
 * keeps its first attempt; memories are assigned in turn and saved; and the lessons that worked are kept in a Seasoned
 * memory, which is all that a frozen model learns. The prompts are our own. Four more are for small models, and the
 * paper's presets undo them: `fallback`, `excludeFailed`, `replay` and no `memory`.
 *
 *     seasoned train erl sokoban --preset single-gpu
 */
import { z } from 'zod';
import { at, groupBy, range, slices } from '../core/arrays.js';
import type { Task } from '../core/environment.js';
import { type Episode, isScored, meanReward, type ScoredEpisode } from '../core/episode.js';
import { InputError } from '../core/errors.js';
import type { Random } from '../core/random.js';
import { withoutReasoning } from '../core/reasoning.js';
import { fill, placeholdersOf } from '../core/text.js';
import { compactPrompts } from '../environments/compact-prompts.js';
import type { Attempt } from '../rollout/attempt.js';
import type { Rollout } from '../rollout/rollout.js';
import {
  type CheckTools,
  defineMethod,
  type Lesson,
  type MethodContext,
  type Preset,
  type TrainingRow,
} from '../runs/method.js';
import { shareWithoutSignal } from '../training/advantages.js';
import { BalancedBuffer, type Example } from '../training/buffer.js';
import { failuresOf, guidanceCheck, shareIn, shareOfSuccess, verdictOnFeedback } from './guidance-check.js';
import {
  askAbout,
  compared,
  episodeTemplate,
  fieldsOf,
  guidanceTemplate,
  isCompact,
  isOneChoice,
  keepingSettings,
  openLessonStore,
  promptSettings,
  replyText,
  updateShapeWith,
} from './lessons.js';

/** The line with {memory} is left out until a lesson has worked, and must not take the rest of the prompt with it. */
function standsWithoutMemory(prompt: string | undefined): boolean {
  if (!prompt?.includes('{memory}')) return true;
  const lines = prompt.split('\n');
  const rest = lines.filter((line) => !line.includes('{memory}')).join('\n');
  return rest.trim() !== '' && placeholdersOf(prompt).every((name) => name === 'memory' || rest.includes(`{${name}}`));
}

const erlSettings = z.object({
  tasksPerStep: z.int().min(1).default(2).describe('Tasks in one step'),
  groupSize: z.int().min(1).default(4).describe('First attempts at each task'),
  temperature: z.number().positive().default(0.7).describe('Sampling temperature of attempts and retries'),
  reflectionTemperature: z.number().positive().default(0.5).describe('Sampling temperature of reflections'),
  reflectionTopP: z.number().gt(0).max(1).default(0.9).describe('Top-p of reflections'),
  lessonTokens: z.int().min(1).optional().describe('Longest reflection; by default 32 if compact, and else 2,048'),
  reflection: z.boolean().default(true).describe('false retries with the raw record of the attempt, and no memory'),
  memory: z
    .boolean()
    .optional()
    .describe('Show each reflection an earlier one that worked; by default, with full prompts'),
  memorySlots: z.int().min(1).default(16).describe('Separate memories, which the attempts use in turn'),
  distillation: z.boolean().default(true).describe('Train good retries as if they had needed no reflection'),
  trainReflections: z.boolean().default(true).describe("Reward each reflection with its retry's reward"),
  fallback: z
    .boolean()
    .optional()
    .describe('Where a lesson fails too, try once more with the raw feedback; by default, with compact prompts'),
  excludeFailed: z.boolean().default(true).describe("Take the task's failed answers out of a raw retry's choices"),
  replay: z.int().min(0).default(8).describe('Earlier wins that are distilled beside the new, balanced over families'),
  ...guidanceCheck.shape,
  ...promptSettings.shape,
  lessonPrompt: episodeTemplate('for a reflection', 'memory').refine(
    standsWithoutMemory,
    'give {memory} a line of its own, as that line is left out while there is no memory',
  ),
  guidancePrompt: guidanceTemplate('that shows a reflection'),
  retryPrompt: episodeTemplate('for a retry with the raw feedback, as in the fallback'),
  ...keepingSettings.shape,
  ...updateShapeWith({ klWeight: 0.001, dualClip: 3, aggregation: 'seq-mean-token-sum' }),
});

export type ErlSettings = z.output<typeof erlSettings>;

interface ErlPrompts {
  lesson: string;
  guidance: string;
  retry: string;
  /** Whether a lesson stands in for the environment's own instructions. */
  replaces: boolean;
  lessonTokens: number;
  /** The lesson in a reflection, or nothing. */
  parse(reflection: string): string | undefined;
  /** Why `parse` found nothing. */
  noLesson: string;
}

export const compact: ErlPrompts = {
  ...compactPrompts,
  replaces: false,
  lessonTokens: 32,
  parse: (reflection) => withoutReasoning(reflection) || undefined,
  noLesson: 'It is empty.',
};

export const full: ErlPrompts = {
  lesson: `An agent has just fallen short at a task. Write the instructions that it should have had.

<earlier_instructions note="These may be wrong or incomplete.">{memory}</earlier_instructions>

<attempt>
{transcript}
</attempt>

Result: {outcome}, with reward {reward}.
Feedback: {feedback}

Work out from the attempt how this world behaves and where the agent went wrong. Then write new instructions that \
would serve for any task of this kind, and not only for this one. As far as the evidence goes, say what the symbols \
and terms mean, what each action or tool does, and what wins and what loses. Add a plan, and rules that prevent the \
mistake above. Keep whatever still holds of any earlier instructions, and be brief.

Put the new instructions, and nothing else, between <prompt> and </prompt>.`,
  guidance: '{lesson}',
  retry: `You have tried this task before, and fell short. Do better this time.
<attempt>
{transcript}
</attempt>
Feedback: {feedback}`,
  replaces: true,
  lessonTokens: 2048,
  parse: (reflection) => /<prompt>(.*?)<\/prompt>/is.exec(withoutReasoning(reflection))?.[1]?.trim() || undefined,
  noLesson: 'It has no text between <prompt> and </prompt>, within lessonTokens.',
};

const model = 'Qwen/Qwen3-4B-Instruct-2507';
const evaluation = { evalTemperature: 0.7, evalTopP: 0.8, evalTopK: 20, evalSamples: 4 };
const limits = { contextTokens: 16_384, maxTokens: 2048 };
const environments = {
  'frozen-lake': { reasoning: true },
  sokoban: { reasoning: true },
  hotpotqa: { boxedOnly: true },
};

/** The step as the paper has it. */
export const PAPER_RULES = { memory: true, fallback: false, excludeFailed: false, replay: 0 };

const presets: Record<string, Preset<z.input<typeof erlSettings>>> = {
  paper: {
    description: "The paper's settings, which train every weight of a 4B model. Not run at that scale",
    model,
    settings: {
      ...PAPER_RULES,
      prompts: 'full',
      tasksPerStep: 64,
      rowsPerUpdate: 256,
      memorySlots: 1024,
      learningRate: 1e-6,
    },
    runSettings: { ...evaluation, ...limits, finetune: 'full', validateEvery: 5, validationTasks: 100 },
    environments,
  },
  'single-gpu': {
    description: "The paper's model with LoRA and smaller steps. Not run at that scale",
    model,
    settings: { ...PAPER_RULES, prompts: 'full', tasksPerStep: 8, memorySlots: 32, learningRate: 2e-5 },
    runSettings: { ...evaluation, ...limits, loraRank: 32, loraAlpha: 32 },
    environments,
  },
  workshop: {
    description: 'For a small model that was warm-started on workshop',
    settings: { ...PAPER_RULES, learningRate: 6e-4 },
    runSettings: { validateEvery: 0 },
    environments: { workshop: { heldOut: 'tasks' } },
    budget: { tokens: 42_000 },
  },
};

/** One first attempt, and all that came of it. */
interface AttemptChain {
  task: Task;
  /** Which memory it reads and writes. */
  slot: number;
  attempt: Episode;
  reflection?: Episode;
  /** What the retry was told. */
  lesson?: string;
  retry?: Episode;
  /** A retry with the raw feedback, after one with a lesson has failed. */
  fallback?: Episode;
}
type Failure = AttemptChain & { attempt: ScoredEpisode };

/** The rows of one task's chains. Each stage is a group of its own, and a distilled row is weighted by its reward. */
export function rowsOf(
  chains: readonly AttemptChain[],
  { trainReflections, distillation }: Pick<ErlSettings, 'trainReflections' | 'distillation'>,
): TrainingRow[] {
  const attempts = chains.map(({ attempt }) => attempt);
  const reflections = trainReflections ? chains.flatMap(({ reflection }) => reflection ?? []) : [];
  const retries = chains.flatMap(({ retry }) => retry ?? []).filter(isScored);
  const fallbacks = chains.flatMap(({ fallback }) => fallback ?? []).filter(isScored);
  const rows = [attempts, reflections, retries, fallbacks].flatMap((stage) => compared(stage, { groupOfOne: 'raw' }));
  const distilled = [...retries, ...fallbacks].map((episode) => ({
    episode,
    unguided: true,
    advantage: Math.max(episode.reward, 0),
  }));
  return distillation ? [...rows, ...distilled] : rows;
}

/** Before any is distilled. */
const FEWEST_WINS = 4;

const repliesOf = ({ calls }: Episode): string => calls.map(replyText).join('\n');

/** An episode with only what distillation reads, since it is kept and saved. */
function slimmed({ task, sample, role, reward, stop, calls }: ScoredEpisode): ScoredEpisode {
  const kept = calls.map(({ sent: _, generation, ...call }) => ({
    ...call,
    generation: generation && { context: [], tokens: generation.tokens, temperature: generation.temperature },
  }));
  return { task, sample, role, reward, stop, calls: kept, toolUses: [] };
}

/** The different retries that earned something. A task with no family is of a kind with those that have its answer. */
function winsIn(chains: readonly AttemptChain[]): Example<ScoredEpisode>[] {
  const wins = chains.flatMap(({ retry, fallback }) =>
    [retry, fallback].flatMap((episode) => (episode && isScored(episode) && episode.reward > 0 ? episode : [])),
  );
  const different = new Map(wins.map((win) => [JSON.stringify([win.task, repliesOf(win)]), win]));
  return [...different.values()].map((win) => ({ kind: win.family ?? repliesOf(win), item: slimmed(win) }));
}

/** Leaves out answers that have failed, unless none would be left. A failed first move of several may have been right. */
function without(failures: readonly Episode[]): Attempt['choices'] {
  const failed = new Set(failures.filter(isOneChoice).map(repliesOf));
  return (offered, call) => {
    const left = call === 0 ? offered?.filter((choice) => !failed.has(choice)) : offered;
    return left?.length ? left : offered;
  };
}

interface State {
  /** Absent in a run that had no replay. */
  wins?: Example<ScoredEpisode>[];
  /** The last lesson that worked, by slot. */
  memories: Record<number, string>;
  latest?: Lesson;
}

/**
 * Reflects on each failure, retries, and trains the good retries as if they had needed no reflection.
 * @example await train({ method: erl(), environment: sokoban, preset: 'single-gpu' });
 */
export const erl = defineMethod({
  name: 'erl',
  description: 'Reflect on a failure, retry, and train the good retries in',
  needs: ['optional-weights'],
  settings: erlSettings,
  presets,

  async start(context: MethodContext<ErlSettings, State>) {
    const { settings, model } = context;
    if (model.frozen && !settings.reflection) {
      throw new InputError('This model is frozen, so with reflection=false nothing would be learnt.');
    }
    const store = await openLessonStore(context, { compact, full }, !model.frozen);
    const prompts = isCompact(context) ? compact : full;
    const memories = { ...context.state?.memories };
    const wins = new BalancedBuffer(context.state?.wins);
    const sampling = { temperature: settings.temperature };
    // A frozen model keeps only lessons, and a retry that had none would teach it nothing.
    const fallsBack = settings.reflection && !model.frozen && (settings.fallback ?? prompts === compact);
    // A small model copies an old lesson, which is another task's, in place of the feedback.
    const remembers = settings.memory ?? (prompts === full || settings.lessonPrompt?.includes('{memory}'));
    const replays = settings.distillation && settings.replay > 0;

    const passed = (episode: Episode): boolean => isScored(episode) && episode.reward >= settings.successReward;
    const showing = (lesson: string | undefined): Partial<Attempt> =>
      lesson
        ? { guidance: fill(settings.guidancePrompt ?? prompts.guidance, { lesson }), replace: prompts.replaces }
        : {};

    /** Returns the failures that got a reflection. One with no lesson in it falls back on the memory. */
    async function reflectOn(failures: readonly Failure[], rollout: Rollout): Promise<Failure[]> {
      const { reflectionTemperature: temperature, reflectionTopP: topP } = settings;
      const maxTokens = settings.lessonTokens ?? prompts.lessonTokens;
      const instructions = prompts.replaces ? context.replaceable : undefined;
      const reflections = await rollout(
        failures.map(({ task, attempt, slot }) => {
          const fields = { ...fieldsOf(task, attempt, settings), memory: memories[slot] ?? instructions };
          const messages = askAbout(attempt, settings.lessonPrompt ?? prompts.lesson, fields);
          return { task, role: 'reflection', from: attempt, ask: { messages, temperature, topP, maxTokens } };
        }),
      );
      return failures.filter((chain, index) => {
        const reflection = at(reflections, index);
        const [reply] = reflection.calls;
        if (!reply) return false;
        const lesson = prompts.parse(reply.text);
        if (lesson === undefined) reflection.error = prompts.noLesson;
        Object.assign(chain, { reflection, lesson: lesson ?? memories[chain.slot] });
        return true;
      });
    }

    /** A retry with the attempt's own record and feedback. `chains` tell what else has failed at its task. */
    function rawRetry({ task, attempt }: Failure, chains: readonly AttemptChain[]): Attempt {
      const excludes = settings.excludeFailed && isOneChoice(attempt);
      const tried = chains.flatMap((chain) => (chain.task === task ? [chain.attempt, chain.retry ?? []].flat() : []));
      const choices = excludes ? without(tried.filter((episode) => isScored(episode) && !passed(episode))) : undefined;
      // A small model that is shown its wrong answer gives it again, or one that starts like it.
      const fields = {
        ...fieldsOf(task, attempt, settings),
        ...(excludes && !settings.retryPrompt && { replies: '' }),
      };
      return { task, from: attempt, sampling, choices, guidance: fill(settings.retryPrompt ?? prompts.retry, fields) };
    }

    /** Tries each failure again. Its reflection earns the retry's reward. */
    async function tryAgain(failures: readonly Failure[], rollout: Rollout): Promise<void> {
      const retries = await rollout(
        failures.map((chain) => {
          const { task, reflection, lesson } = chain;
          const retry = reflection
            ? { task, from: reflection, sampling, ...showing(lesson) }
            : rawRetry(chain, failures);
          return { ...retry, role: 'retry' };
        }),
      );
      for (const [index, chain] of failures.entries()) {
        chain.retry = at(retries, index);
        if (chain.reflection) chain.reflection.reward = chain.retry.reward;
      }
    }

    /** A small model's first lessons lose what the feedback said, so this is where its first wins come from. */
    async function fallBack(failures: readonly Failure[], rollout: Rollout): Promise<void> {
      const left = failures.filter(({ retry }) => retry && isScored(retry) && !passed(retry));
      const episodes = await rollout(left.map((chain) => ({ ...rawRetry(chain, failures), role: 'fallback' })));
      for (const [index, chain] of left.entries()) chain.fallback = at(episodes, index);
    }

    /** Nothing is distilled until there are wins to mix, or the first answer to win would take over. */
    function distilled(chains: readonly AttemptChain[], random: Random): TrainingRow[] {
      const fresh = winsIn(chains);
      const isEarly = wins.length + fresh.length < Math.min(FEWEST_WINS, settings.replay, context.tasks.length);
      const batch = wins.batch(fresh, settings.replay, random);
      return isEarly
        ? []
        : batch.map(({ item, weight }) => ({ episode: item, unguided: true, advantage: weight * item.reward }));
    }

    async function check(tools: CheckTools): Promise<void> {
      const rules = { sampling, shareOf: shareOfSuccess(settings) };
      const failures = (await failuresOf(context, tools, rules)).map((failure): Failure => ({ ...failure, slot: 0 }));
      if (failures.length === 0) return;
      const shareOf = (attempts: Attempt[]) => shareIn(attempts, tools, rules);
      const raw = failures.map((chain) => rawRetry(chain, failures));
      // The same choices are left out, so that only the words differ.
      const plain = await shareOf(raw.map(({ task, choices }) => ({ task, choices })));
      const told = await shareOf(raw);
      if (settings.reflection) await reflectOn(failures, tools.rollout);
      const reflected = settings.reflection
        ? await shareOf(failures.map(({ task, lesson }) => ({ task, ...showing(lesson) })))
        : undefined;
      context.onProgress(
        verdictOnFeedback({ failures: failures.length, plain, told, reflected }, fallsBack, model.frozen),
      );
    }

    function remember(chains: readonly AttemptChain[]): Promise<void> {
      const tried = chains.flatMap(({ task, slot, lesson, retry }) =>
        lesson !== undefined && retry && isScored(retry) ? { task, slot, text: lesson, episodes: [retry] } : [],
      );
      for (const { slot, text, episodes } of tried) if (remembers && episodes.every(passed)) memories[slot] = text;
      return store.keep([...groupBy(tried, ({ task }) => task).values()]);
    }

    return {
      ...store.learner,

      check,

      async step({ index, random, nextTasks, rollout, learn }) {
        const tasks = nextTasks(settings.tasksPerStep).flatMap((task) => range(settings.groupSize).map(() => task));
        const attempts = await rollout(tasks.map((task) => ({ task, sampling })));
        const chains = attempts.map((attempt, place): AttemptChain => {
          const slot = ((index - 1) * tasks.length + place) % settings.memorySlots;
          return { task: at(tasks, place), slot, attempt };
        });
        const failures = chains.filter((chain): chain is Failure => isScored(chain.attempt) && !passed(chain.attempt));
        const retried = settings.reflection ? await reflectOn(failures, rollout) : failures;
        await tryAgain(retried, rollout);
        if (fallsBack) await fallBack(retried, rollout);
        await remember(retried);

        const stages = { ...settings, distillation: settings.distillation && !replays };
        const groups = slices(chains, settings.groupSize).map((group) => rowsOf(group, stages));
        if (!model.frozen) await learn([...groups.flat(), ...(replays ? distilled(chains, random) : [])], settings);
        const finals = chains.map(({ attempt, retry }) => (retry && isScored(retry) ? retry : attempt));
        return {
          groupsWithoutSignal: shareWithoutSignal(groups),
          rewardAfterReflection: meanReward(finals),
          retried: retried.length / chains.length,
        };
      },

      /** A trained model gets one plain attempt. A frozen one is shown the kept lesson that fits best. */
      async evaluate(attempts, { rollout }) {
        const lessons = model.frozen ? await store.find(attempts.map(({ task }) => task)) : [];
        return rollout(attempts.map((attempt, index) => ({ ...attempt, ...showing(lessons[index]) })));
      },

      save: async (folder) => ({
        memories,
        wins: context.confidential ? [] : wins.save(),
        ...(await store.learner.save(folder)),
      }),
    };
  },
});
