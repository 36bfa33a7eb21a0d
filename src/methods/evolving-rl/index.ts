/**
 * Evolving-RL (arXiv 2605.10663). One model plays an extractor, which turns an episode into a written skill, and a
 * solver, which tries related tasks with it. A skill is rewarded by how the solver then does, and those same episodes
 * train the solver.
 *
 * Departures from the authors' code: a task never retrieves itself; the skill follows the task in the user's message;
 * letters outside ASCII pass the audit unless `asciiOnly` is set, and a lone move fails it; and the skills that worked
 * are kept in a Seasoned memory, which is all that a frozen model learns. The prompts are our own. For small models,
 * `rawSkill` adds a skill that they did not write.
 *
 *     seasoned train evolving-rl hotpotqa --data hotpot_train.json --preset single-gpu
 */
import { z } from 'zod';
import { at, groupBy, mean, range, sum } from '../../core/arrays.js';
import type { Task } from '../../core/environment.js';
import { type Episode, isScored, type ScoredEpisode } from '../../core/episode.js';
import { InputError } from '../../core/errors.js';
import type { Conversation, Message, Sampling } from '../../core/model.js';
import { withoutReasoning } from '../../core/reasoning.js';
import { fill } from '../../core/text.js';
import { compactPrompts } from '../../environments/compact-prompts.js';
import { toEmbedder } from '../../models/open.js';
import type { Attempt } from '../../rollout/attempt.js';
import type { Rollout } from '../../rollout/rollout.js';
import { defineMethod, type Lesson, type MethodContext, type Preset, type TrainingRow } from '../../runs/method.js';
import { fixedSample } from '../../runs/tasks.js';
import { groupAdvantages, shareWithoutSignal } from '../../training/advantages.js';
import { checkNotes, failuresOf, guidanceCheck, shareOfSuccess } from '../guidance-check.js';
import {
  askAbout,
  compared,
  episodeTemplate,
  fieldsOf,
  guidanceTemplate,
  isCompact,
  keepingSettings,
  openLessonStore,
  promptSettings,
  updateShapeWith,
} from '../lessons.js';
import { byFamily, bySimilarity, faultOf, isMove, rawSkillOf, renderSkill } from './skills.js';

const count = z.int().min(1);

export const evolvingSettings = z.object({
  tasksPerStep: count.default(2).describe('Source tasks in one step'),
  groupSize: count.default(8).describe('Skills written for each source (N)'),
  transferTasks: count.default(4).describe('Other tasks that each skill is tried on (K)'),
  temperature: z.number().positive().default(1).describe('Sampling temperature in training'),
  topP: z.number().gt(0).max(1).default(0.9).describe('Top-p in training'),
  lessonTokens: count.optional().describe('Longest skill; by default 32 if compact, and else 1,536'),
  trainExtractor: z.boolean().default(true).describe('Train the writing of skills'),
  trainSolver: z.boolean().default(true).describe('Train the episodes that use them'),
  extractorWeight: z.number().min(0).default(0.2).describe("Scales the extractor's advantages"),
  solverWeight: z.number().min(0).default(1).describe("Scales the solver's advantages"),
  extractorEntropyWeight: z.number().default(-0.03).describe("entropyWeight for the extractor's rows"),
  solverCredit: z
    .enum(['episode', 'call'])
    .default('episode')
    .describe("Reward whole episodes, or each call by the environment's callRewards"),
  retrieval: z.enum(['similarity', 'family']).default('similarity').describe('How related tasks are found'),
  poolTasks: count.default(2000).describe('The most training tasks that are embedded for retrieval'),
  testSkills: z
    .enum(['auto', 'fresh', 'kept', 'irrelevant'])
    .default('auto')
    .describe('From the nearest task, the memory, or the farthest task; auto is kept for a frozen model, else fresh'),
  asciiOnly: z.boolean().default(false).describe('The audit also refuses letters and digits outside ASCII'),
  rawSkill: z
    .boolean()
    .optional()
    .describe(
      "Also try the source's feedback, or what won, as a skill, and imitate it where it leads; by default, with compact prompts",
    ),
  refuseMoves: z
    .boolean()
    .default(true)
    .describe('The audit also refuses a skill that is one move of an episode of several'),
  ...guidanceCheck.shape,
  ...promptSettings.shape,
  lessonPrompt: episodeTemplate('for a skill'),
  guidancePrompt: guidanceTemplate('that shows a skill'),
  ...keepingSettings.shape,
  ...updateShapeWith({
    klWeight: 0.01,
    clipLow: 0.1,
    clipHigh: 0.15,
    beta2: 0.98,
    weightDecay: 0.1,
    aggregation: 'seq-mean-token-mean',
  }),
});

type EvolvingSettings = z.output<typeof evolvingSettings>;

// Each set of prompts has a `parse`, which gives the skill in the extractor's reply, or nothing.

const compact = {
  ...compactPrompts,
  lessonTokens: 32,
  parse: (reply: string) => withoutReasoning(reply) || undefined,
};

const full = {
  lesson: `Below is one episode of an agent at work. Turn it into a skill that will help with other tasks of its kind.

<goal>
{task}
</goal>

<episode>
{transcript}
</episode>

Result: {outcome}, with reward {reward}.
Feedback: {feedback}

Claim only what the episode supports. Leave out names and ids that belong to this task alone, and say when the skill \
applies. If anything went wrong, say how to avoid it.

You may think briefly first. End with one JSON object. It needs "name", and "description": what the skill does, and \
when. Add whichever of these help:
- "overview", "when_to_use", "when_not_to_use", "inputs", "decision_rules", "output_requirements": lists of sentences
- "workflow": 2 to 8 objects, each with "goal", "action", "strategy" and "done_when"
- "errors": objects with "error", "cause" and "response"
- "metadata": an object with "category", "task_type", "abstraction" and "outcome"`,
  guidance: `This skill came from a similar task. Judge whether it applies here, and follow it as far as it does.
<skill>
{lesson}
</skill>`,
  lessonTokens: 1536,
  parse: (reply: string) => renderSkill(withoutReasoning(reply)),
};

const model = 'Qwen/Qwen2.5-7B-Instruct';
const paper = {
  prompts: 'full',
  tasksPerStep: 16,
  learningRate: 1e-6,
  asciiOnly: true,
  refuseMoves: false,
  rawSkill: false,
} as const;
const limits = { contextTokens: 16_384, maxTokens: 512, validateEvery: 25 };
const environments = {
  alfworld: { reasoning: true, heldOutTypes: ['look_at_obj_in_light', 'pick_two_obj_and_place'] },
  mind2web: { view: 'page', stopAtError: true },
};

const presets: Record<string, Preset<z.input<typeof evolvingSettings>>> = {
  paper: {
    description: "The paper's settings for ALFWorld, which train every weight of a 7B model. Not run at that scale",
    model,
    settings: paper,
    runSettings: { ...limits, finetune: 'full' },
    environments,
    budget: { steps: 150 },
  },
  'paper-mind2web': {
    description: "The paper's settings for Mind2Web, with a reward for each call. Not run at that scale",
    model,
    settings: { ...paper, solverCredit: 'call', extractorWeight: 0.1, extractorEntropyWeight: 0, topP: 0.85 },
    runSettings: { ...limits, contextTokens: 32_768, maxTokens: 4096, finetune: 'full' },
    environments,
    budget: { steps: 200 },
  },
  'single-gpu': {
    description: "The paper's model with LoRA and smaller steps. Not run at that scale",
    model,
    settings: { prompts: 'full', tasksPerStep: 4, learningRate: 2e-5 },
    runSettings: { ...limits, loraRank: 32, loraAlpha: 32 },
    environments: { alfworld: environments.alfworld },
  },
  workshop: {
    description: 'For a small model that was warm-started on workshop',
    settings: { retrieval: 'family', learningRate: 6e-4, rawSkill: false },
    runSettings: { testTasks: 96, validateEvery: 0 },
    environments: { workshop: { families: 64, heldOut: 'families' } },
    budget: { tokens: 20_000 },
  },
};

/** One skill, and the solver's episode with it on each of its source's transfer tasks. */
interface TriedSkill {
  extraction: Episode;
  /** The skill as the solver saw it. */
  text: string;
  valid: boolean;
  episodes: Episode[];
  /** Of a skill that the model did not write: the chat in which it would have. */
  imitation?: Conversation;
}

const Z_SCORES = { advantage: 'population-z' } as const;

/** A call that overran the context ended its episode before the environment could reward it. */
function callRewardsOf({ callRewards, calls, stop, reward }: ScoredEpisode): number[] {
  if (stop !== 'done') return calls.map(() => reward);
  if (callRewards?.length === calls.length) return callRewards;
  throw new InputError('solverCredit=call needs an environment that returns one of `callRewards` for each model call.');
}

/**
 * How well each of a source's skills carried over. One is unscored only if it was tried and no episode could be scored.
 * An invalid one earns 0, or where rewards are negative as little as the worst of its rivals.
 */
export function transferRewards(
  skills: readonly Pick<TriedSkill, 'valid' | 'episodes'>[],
  credit: EvolvingSettings['solverCredit'],
): (number | null)[] {
  const earned = skills.map(({ episodes }) => {
    const scored = episodes.filter(isScored);
    if (episodes.length > 0 && scored.length === 0) return null;
    return mean(scored.map((episode) => (credit === 'call' ? sum(callRewardsOf(episode)) : episode.reward)));
  });
  const floor = Math.min(0, ...earned.filter((reward) => reward !== null));
  return earned.map((reward, index) => (reward === null || at(skills, index).valid ? reward : floor));
}

/** Compares the calls that share an index. One left alone gets -1 if wrong, and else what its previous call got. */
export function callAdvantages(episodes: readonly (readonly number[])[]): number[][] {
  const advantages = episodes.map((): number[] => []);
  for (const call of range(Math.max(0, ...episodes.map(({ length }) => length)))) {
    const rivals = range(episodes.length).filter((index) => call < at(episodes, index).length);
    const rewards = rivals.map((index) => at(at(episodes, index), call));
    const scores = groupAdvantages(rewards, Z_SCORES);
    for (const [place, index] of rivals.entries()) {
      const own = at(advantages, index);
      const alone = at(rewards, place) > 0 ? (own.at(-1) ?? 1) : -1;
      own.push(rivals.length > 1 ? at(scores, place) : alone);
    }
  }
  return advantages;
}

const weighted = (group: readonly Episode[], weight: number) =>
  compared(group, Z_SCORES).map((row) => ({ ...row, advantage: weight * row.advantage }));

function solverRows(skills: readonly TriedSkill[], { solverCredit, solverWeight }: EvolvingSettings): TrainingRow[] {
  if (solverCredit === 'episode') {
    const byTask = range(skills[0]?.episodes.length ?? 0).map((task) =>
      skills.map(({ episodes }) => at(episodes, task)),
    );
    return byTask.flatMap((group) => weighted(group, solverWeight));
  }
  const episodes = skills.flatMap((skill) => skill.episodes).filter(isScored);
  return callAdvantages(episodes.map(callRewardsOf)).flatMap((scores, index) =>
    scores.map((score, call) => ({ episode: at(episodes, index), call, advantage: solverWeight * score })),
  );
}

/** The rows of one source. Skills are compared with each other, and so are the episodes that they led to. */
export function rowsOf(skills: readonly TriedSkill[], settings: EvolvingSettings): TrainingRow[] {
  const extractions = skills.map(({ extraction }) => extraction);
  const extractor = weighted(extractions, settings.extractorWeight).map(({ episode, advantage }): TrainingRow => {
    const conversation = at(skills, extractions.indexOf(episode)).imitation;
    // Text that the model would never write has no probability worth lowering.
    if (conversation) return { conversation, advantage: Math.max(advantage, 0), klWeight: 0 };
    return { episode, advantage, entropyWeight: settings.extractorEntropyWeight };
  });
  return [...(settings.trainExtractor ? extractor : []), ...(settings.trainSolver ? solverRows(skills, settings) : [])];
}

type Context = MethodContext<EvolvingSettings, { latest?: Lesson }>;

function checkSettings(context: Context): void {
  const { settings, tasks, model } = context;
  if (settings.rawSkill && !isCompact(context)) {
    throw new InputError(
      'rawSkill teaches skills of plain text, and the full prompts ask for JSON. Use prompts=compact.',
    );
  }
  if (tasks.length < 2) throw new InputError('evolving-rl tries each skill on other tasks, so it needs two or more.');
  const stray = settings.retrieval === 'family' ? tasks.find(({ family }) => family === undefined) : undefined;
  if (stray) {
    throw new InputError(`retrieval=family needs families, and the task "${stray.id}" has none. Use similarity.`);
  }
  if (settings.testSkills === 'kept' && !settings.keepLessons) {
    throw new InputError('testSkills=kept needs keepLessons=true.');
  }
  if (!model.frozen && !settings.trainExtractor && !settings.trainSolver) {
    throw new InputError('Neither role would be trained. To learn in the memory alone, use --set frozen=true.');
  }
}

/**
 * Trains one model to write skills that carry over to other tasks, and to use them.
 * @example await train({ method: evolvingRl({ retrieval: 'family' }), environment: workshop, model: 'runs/warm' });
 */
export const evolvingRl = defineMethod({
  name: 'evolving-rl',
  description: 'Learn to write skills that carry over to other tasks, and to use them',
  needs: ['optional-weights'],
  settings: evolvingSettings,
  presets,

  async start(context: Context) {
    checkSettings(context);
    const { settings, model, onProgress } = context;
    const prompts = isCompact(context) ? compact : full;
    const embeds = settings.retrieval === 'similarity';
    const retrieve = embeds ? bySimilarity(toEmbedder(settings.embedder, { onProgress })) : byFamily;
    const pool = embeds ? fixedSample(context.tasks, settings.poolTasks) : context.tasks;
    const testsKept = settings.testSkills === 'kept' || (settings.testSkills === 'auto' && model.frozen);
    const triesRaw = !model.frozen && (settings.rawSkill ?? prompts === compact);
    const store = await openLessonStore(context, { compact, full }, !testsKept);

    const solving = (lesson: string | undefined): Partial<Attempt> => ({
      role: 'solver',
      ...(lesson && { guidance: fill(settings.guidancePrompt ?? prompts.guidance, { lesson }) }),
    });

    const askFor = (task: Task, from: ScoredEpisode): Message[] =>
      askAbout(from, settings.lessonPrompt ?? prompts.lesson, fieldsOf(task, from, settings, true));

    /** A small model's first skills say nothing, so none would earn more than another. This one may, and shows it how. */
    function rawSkill(task: Task, from: ScoredEpisode): TriedSkill[] {
      const text = rawSkillOf(from, from.success ?? from.reward >= settings.successReward);
      if (!text) return [];
      const asked = askFor(task, from).map((message) => ({ ...message, weight: 0 as const }));
      const imitation = { messages: [...asked, { role: 'assistant' as const, content: text }] };
      // The source stands in for the extraction, so that the record shows where the solver's episodes came from.
      return [{ extraction: { ...from }, text, valid: true, episodes: [], imitation }];
    }

    /** Tries each source with no skill, and writes skills from what happened. One that fails the audit is still returned. */
    async function extract(sources: readonly Task[], count: number, sampling: Sampling | undefined, rollout: Rollout) {
      const episodes = await rollout(sources.map((task) => ({ task, role: 'source', sampling })));
      const asks = episodes.flatMap((from, index) => {
        if (!isScored(from)) return [];
        const task = at(sources, index);
        const ask = {
          messages: askFor(task, from),
          ...sampling,
          maxTokens: settings.lessonTokens ?? prompts.lessonTokens,
        };
        return range(count).map(() => ({ task, role: 'skill', from, ask }));
      });
      const skills = (await rollout(asks)).flatMap((extraction, index) =>
        extraction.calls.map(({ text: reply }): TriedSkill & { task: Task; from: ScoredEpisode } => {
          const { task, from } = at(asks, index);
          const parsed = prompts.parse(reply);
          extraction.error = parsed === undefined ? 'It holds no skill.' : faultOf(parsed, settings.asciiOnly);
          if (parsed && settings.refuseMoves && isMove(parsed, from)) extraction.error ??= 'It is only a move.';
          return { task, from, extraction, text: parsed ?? reply.trim(), valid: !extraction.error, episodes: [] };
        }),
      );
      const bySource = groupBy(skills, ({ from }): Episode => from);
      return episodes.map((episode) => bySource.get(episode) ?? []);
    }

    /** Writes a skill for each held-out task, from an episode on the nearest or the farthest task of the pool. */
    async function freshSkills(tasks: readonly Task[], sampling: Sampling | undefined, rollout: Rollout) {
      const relatives = await retrieve(tasks, [...pool, ...fixedSample(context.practice, settings.poolTasks)]);
      const wanted = relatives.map(({ near, farthest }) => (settings.testSkills === 'irrelevant' ? farthest : near[0]));
      const found = wanted.filter((task) => task !== undefined);
      // A greedy model would write the same skill each time that it met a source.
      const sources = sampling?.temperature === 0 ? [...new Set(found)] : found;
      const written = groupBy((await extract(sources, 1, sampling, rollout)).flat(), ({ task }) => task);
      return wanted.map((task) => {
        const skills = (task && written.get(task)) ?? [];
        return (skills.length > 1 ? skills.pop() : skills[0])?.text;
      });
    }

    const sampling = { temperature: settings.temperature, topP: settings.topP };
    return {
      ...store.learner,

      async check(tools) {
        const rules = { sampling, shareOf: shareOfSuccess(settings) };
        await checkNotes(context, await failuresOf(context, tools, rules), tools, { ...rules, showing: solving });
      },

      async step({ nextTasks, rollout, learn }) {
        const sources = nextTasks(settings.tasksPerStep);
        const written = await extract(sources, settings.groupSize, sampling, rollout);
        const groups = written.map((skills): TriedSkill[] => {
          const [first] = skills;
          return first && triesRaw ? [...skills, ...rawSkill(first.task, first.from)] : skills;
        });
        const relatives = await retrieve(sources, pool);

        const transfers = groups.flatMap((skills, index) => {
          const tasks = at(relatives, index).near.slice(0, settings.transferTasks);
          return skills.flatMap((skill) => tasks.map((task) => ({ skill, task })));
        });
        const episodes = await rollout(
          transfers.map(({ skill, task }) => ({ task, from: skill.extraction, sampling, ...solving(skill.text) })),
        );
        for (const [index, { skill }] of transfers.entries()) skill.episodes.push(at(episodes, index));
        for (const skills of groups) {
          const rewards = transferRewards(skills, settings.solverCredit);
          for (const [index, { extraction }] of skills.entries()) extraction.reward = at(rewards, index);
        }

        await store.keep(written.map((skills) => skills.filter(({ valid }) => valid)));
        const rows = groups.map((skills) => rowsOf(skills, settings));
        if (!model.frozen) await learn(rows.flat(), settings);
        return {
          groupsWithoutSignal: shareWithoutSignal(rows),
          validSkills: mean(written.flat().map(({ valid }) => Number(valid))),
        };
      },

      /** Where no skill results, the episode without one counts for both. */
      async evaluate(attempts, { rollout }) {
        const plain = await rollout(attempts);
        const tasks = attempts.map(({ task }) => task);
        const skills = testsKept ? await store.find(tasks) : await freshSkills(tasks, attempts[0]?.sampling, rollout);
        const helped = range(attempts.length).filter((index) => skills[index]);
        const episodes = await rollout(helped.map((index) => ({ ...at(attempts, index), ...solving(skills[index]) })));
        const withSkills = [...plain];
        for (const [place, index] of helped.entries()) withSkills[index] = at(episodes, place);
        return { 'with skills': withSkills, 'without skills': plain };
      },
    };
  },
});
