// ALFWorld's unseen games, from one warm start that has met notes and skills: do MemRL and Evolving-RL add to it?
import { join } from 'node:path';
import { at } from '../../src/core/arrays.js';
import { isScored, replyOf, type ScoredEpisode } from '../../src/core/episode.js';
import { createRandom } from '../../src/core/random.js';
import { resolveSettings } from '../../src/core/settings.js';
import { fill } from '../../src/core/text.js';
import { compactPrompts } from '../../src/environments/compact-prompts.js';
import {
  alfworld,
  type Conversation,
  defineMethod,
  type Environment,
  type Episode,
  evolvingRl,
  type Method,
  memrl,
  type Task,
} from '../../src/index.js';
import { carriedOver } from '../../src/memory/lessons/work.js';
import { bySimilarity } from '../../src/methods/evolving-rl/skills.js';
import { askAbout, fieldsOf, promptSettings } from '../../src/methods/lessons.js';
import { noteOf } from '../../src/methods/memrl.js';
import { LOCAL_EMBEDDER } from '../../src/models/embedders/local.js';
import { toEmbedder } from '../../src/models/open.js';
import type { Attempt } from '../../src/rollout/attempt.js';
import { runEpisode } from '../../src/rollout/episode.js';
import { resolveRunSettings } from '../../src/runs/settings.js';
import { startWith, type Ways } from '../lib/methods.js';
import { type Arm, type Cells, gridOf, RUN, type Scores, type Scoring, scoresOf, worldOf } from './cells.js';
import { type Table, tableOf } from './table.js';

const HELD_OUT = ['look_at_obj_in_light', 'pick_two_obj_and_place'];
const WORLD = { compact: true, wording: 'move', maxSteps: 20, heldOutTypes: HELD_OUT };
const WARM_STEPS = 130;
/** About as many wins as MemRL will hold. With more, a note has the game's own goal, and the model learns to copy it. */
const REMEMBERED = 40;
const BUDGET = { tokens: 50_000 };
const SKILLS = { keepLessons: false, lessonTokens: 48, poolTasks: 2000 };
/** At the paper's 16 sources, 8 skills and 4 tasks, one step would use the whole budget. */
const EVOLVING = {
  ...SKILLS,
  tasksPerStep: 1,
  groupSize: 3,
  transferTasks: 2,
  learningRate: 1e-4,
  klWeight: 0,
  extractorEntropyWeight: 0,
};
const GRID = gridOf([3e-5, 2, 6], [1e-4, 2, 6]);

const settingsWith = (change: object) => resolveSettings(alfworld.settings, { ...WORLD, ...change }, 'alfworld');

/** All of a game's recorded win, however long. */
async function commandsOf(task: Task): Promise<string[]> {
  const scope = { settings: settingsWith({ maxSteps: 1000 }), random: createRandom(0) };
  const { messages = [] } = (await (alfworld as Environment).demonstrate?.(task, scope)) ?? {};
  return messages.flatMap(({ role, content }) => (role === 'assistant' ? content : []));
}

/** The episode of a player who follows the recording, so that its prompts are those that a method makes. */
async function replayed(attempt: Attempt): Promise<ScoredEpisode> {
  const commands = await commandsOf(attempt.task);
  const generate = async () => ({
    text: commands.shift() ?? 'look',
    stop: 'end' as const,
    usage: { input: 0, output: 0 },
  });
  const context = {
    environment: alfworld as Environment,
    settings: settingsWith({}),
    limits: resolveRunSettings(RUN),
    seed: [],
  };
  const episode = await runEpisode({ ...context, model: { name: 'recording', generate } }, attempt, 0);
  if (!isScored(episode)) throw new Error(`The game ${attempt.task.id} could not be replayed: ${episode.error}`);
  return episode;
}

/** What carries over of a win, less the search for the thing, which differs from room to room. */
async function skillOf(task: Task): Promise<string> {
  const steps = carriedOver(await commandsOf(task));
  return steps
    .slice(
      Math.max(
        steps.findLastIndex((step) => step.startsWith('take ')),
        0,
      ),
    )
    .join(', ');
}

type Chat = Conversation['messages'];

const chatOf = ({ calls }: Episode): Chat => {
  const last = at(calls, calls.length - 1);
  return [...(last.sent ?? last.messages), replyOf(last)];
};

async function thenWritingSkill(task: Task): Promise<Chat> {
  const episode = await replayed({ task });
  const asked = askAbout(episode, compactPrompts.lesson, fieldsOf(task, episode, promptSettings.parse({})));
  return [...asked, { role: 'assistant', content: await skillOf(task) }];
}

async function withNote(task: Task, from: Task): Promise<Chat> {
  const text = noteOf(from.prompt, carriedOver(await commandsOf(from)).join('\n'));
  return chatOf(await replayed({ task, recall: async () => ({ text }) }));
}

async function withSkill(task: Task, from: Task): Promise<Chat> {
  return chatOf(await replayed({ task, guidance: fill(compactPrompts.guidance, { lesson: await skillOf(from) }) }));
}

/** Teaches games in each form that the methods will show them in. */
const warmStart = defineMethod({
  name: 'warm-start',
  start({ tasks: all }) {
    const retrieve = bySimilarity(toEmbedder(LOCAL_EMBEDDER));
    const nearest = async (task: Task, pool: readonly Task[]) => at(at(await retrieve([task], pool), 0).near, 0);
    return {
      async step({ index, nextTasks, learn }) {
        const tasks = nextTasks(4);
        const remembered = createRandom('notes', index).shuffle(all).slice(0, REMEMBERED);
        const chats = [
          await thenWritingSkill(at(tasks, 0)),
          await thenWritingSkill(at(tasks, 1)),
          await withNote(at(tasks, 2), await nearest(at(tasks, 2), remembered)),
          await withSkill(at(tasks, 3), await nearest(at(tasks, 3), all)),
        ];
        // The rate falls over the last third, or any arm might gain merely by taking smaller steps.
        const learningRate = 6e-4 * Math.min(1, (3 * (WARM_STEPS + 1 - index)) / WARM_STEPS);
        await learn(
          chats.map((messages) => ({ conversation: { messages }, advantage: 1 })),
          { learningRate },
        );
      },
    };
  },
});

function byType(way: string, episodes: readonly Episode[] = []): Scores {
  const ofTrainedTypes = episodes.filter(({ family = '' }) => !HELD_OUT.includes(family));
  // A task has several games, which differ only in where things start.
  const byTask = (some: readonly Episode[]) =>
    scoresOf(some).map((one) => ({ ...one, cluster: one.task.split('/')[0] }));
  return { [way]: byTask(episodes), [`${way}, trained types`]: byTask(ofTrainedTypes) };
}

const plainly = async ({ attempts, rollout }: Scoring) => byType('plain', await rollout(attempts));

const withMemory = async ({ attempts, rollout, learner }: Scoring) =>
  byType('plain', (await learner.evaluate?.(attempts, { rollout })) as Episode[]);

async function withSkills({ attempts, rollout, context }: Scoring): Promise<Scores> {
  const learner = await startWith(evolvingRl(SKILLS), {
    ...context,
    model: { ...context.model, frozen: false },
    state: undefined,
  });
  const ways = (await learner.evaluate?.(attempts, { rollout })) as Ways;
  return { ...byType('plain', ways['without skills']), ...byType('with skills', ways['with skills']) };
}

export function alfworldTables(cells: Cells, data: string): Promise<Table>[] {
  const world = worldOf({ environment: alfworld as Environment, data: join(data, 'alfworld'), settings: WORLD }, 134);
  // As many games at once as the sampler's cache holds, so that no step is computed twice.
  const shared = { world, runSettings: { concurrency: 48 }, fixed: { ...WORLD, ...SKILLS } };
  const from = { ...shared, name: 'alfworld/warm-start', method: warmStart(), budget: { steps: WARM_STEPS } };
  const armOf = (label: string, score: Arm['score'], method?: Method): Arm => ({
    ...shared,
    name: `alfworld/${label}`,
    from,
    budget: BUDGET,
    score,
    method,
  });
  const warm = cells.seedsOf({ ...armOf('warm-start', withSkills), budget: undefined });
  const greedy = cells.seedsOf(armOf('memrl', withMemory, memrl({ temperature: 0 })));
  const sampled = cells.seedsOf(armOf('memrl-sampled', withMemory, memrl()), 1);
  const evolved = cells.seedsOf(armOf('evolving-rl', withSkills, evolvingRl(EVOLVING)));
  const rival = cells.tuned(armOf('grpo', plainly), GRID);

  return Object.entries({ 'all unseen games': '', 'those of trained types': ', trained types' }).flatMap(
    ([title, part]) => {
      const rows: Parameters<typeof tableOf>[2] = {
        'memrl, trained at temperature 0': [greedy, `plain${part}`],
        'memrl, trained at temperature 1': [sampled, `plain${part}`],
        'evolving-rl': [evolved, `with skills${part}`],
        'evolving-rl, without skills': [evolved, `plain${part}`],
        grpo: [rival, `plain${part}`],
        'warm start': [warm, `plain${part}`],
        'warm start, with its own skills': [warm, `with skills${part}`],
      };
      return ['memrl, trained at temperature 0', 'evolving-rl', 'evolving-rl, without skills'].map((leader) =>
        tableOf(`ALFWorld, ${title}`, leader, rows),
      );
    },
  );
}
