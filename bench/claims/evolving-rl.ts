// Evolving-RL's claim: a model that is trained to write and use skills does well on families that it was never trained on.
import { at } from '../../src/core/arrays.js';
import { type Episode, evolvingRl, type Method } from '../../src/index.js';
import { rawSkillOf } from '../../src/methods/evolving-rl/skills.js';
import type { Attempt } from '../../src/rollout/attempt.js';
import { type Rollout, rolloutOn } from '../../src/rollout/rollout.js';
import type { MethodContext, Step } from '../../src/runs/method.js';
import { findPolicy } from '../../src/runs/policy.js';
import { resolveRunSettings } from '../../src/runs/settings.js';
import { openEnvironment } from '../../src/runs/tasks.js';
import { startWith, TUNING_SEED, type Ways } from '../lib/methods.js';
import { type Arm, type Cells, gridOf, RUN, type Scores, type Scoring, scoresOf } from './cells.js';
import { namelessIntents } from './intents.js';
import { type Table, tableOf } from './table.js';

const BUDGET = { tokens: 30_000 };
const SKILLS = { keepLessons: false, lessonTokens: 16 };
const EVOLVING = {
  ...SKILLS,
  tasksPerStep: 4,
  groupSize: 3,
  transferTasks: 4,
  learningRate: 1e-3,
  extractorWeight: 1,
  extractorEntropyWeight: 0,
  klWeight: 0,
};
/** A larger group costs almost no distinct tokens, as its replies are one of a few names. */
const GRID = gridOf([2e-4, 16, 8], [1e-3, 16, 32], [1e-3, 16, 128], [3e-3, 16, 32]);

/** Answers each request for a skill with the source's raw feedback, or its answer where that was right. */
const withRawSkills =
  (rollout: Rollout): Rollout =>
  async (attempts) =>
    attempts.some(({ ask }) => ask) ? attempts.map(rawExtraction) : rollout(attempts);

function rawExtraction({ task, from }: Attempt): Episode {
  const text = (from && rawSkillOf(from, from.reward === 1)) ?? '';
  const calls = [{ text, messages: [], stop: 'end' as const, usage: { input: 0, output: 0 } }];
  return { task: task.id, sample: 0, role: 'skill', aside: true, reward: null, stop: 'done', calls, toolUses: [] };
}

/** The simplest rival: no extractor at all, and a solver that is trained on raw feedback. */
function solverOfRawSkills(): Method {
  const { definition, settings } = evolvingRl({ ...EVOLVING, groupSize: 4, trainExtractor: false, rawSkill: false });
  async function start(context: MethodContext) {
    const learner = await definition.start(context);
    return { ...learner, step: (step: Step) => learner.step({ ...step, rollout: withRawSkills(step.rollout) }) };
  }
  return { settings, definition: { ...definition, name: 'solver-of-raw-skills', start } };
}

/** Greedy episodes are the same each time, so each batch is run once. */
function remembered(rollout: Rollout): Rollout {
  const known = new Map<string, Promise<Episode[]>>();
  return (attempts) => {
    const key = JSON.stringify(attempts.map(({ task, role, guidance }) => [task.id, role, guidance]));
    const episodes = known.get(key) ?? rollout(attempts);
    known.set(key, episodes);
    return episodes;
  };
}

/** Gives each attempt the skill that was written for a task of another intent. */
function misled(attempts: readonly Attempt[]): Attempt[] {
  return attempts.map((attempt, index) => {
    const other = [...attempts.slice(index), ...attempts].find(({ task }) => task.family !== attempt.task.family);
    return { ...attempt, guidance: other?.guidance };
  });
}

/** Scoring costs as much as training, so an arm is scored only with the kinds of skill that its rows show. */
type Skills = 'own' | 'raw' | 'irrelevant';

/** Every arm is scored as Evolving-RL is. With `second`, that model is also given the skills. */
async function score(scoring: Scoring, skills: readonly Skills[], second?: Rollout): Promise<Scores> {
  const { attempts, context } = scoring;
  const rollout = remembered(scoring.rollout);
  const learner = await startWith(evolvingRl(SKILLS), {
    ...context,
    model: { ...context.model, frozen: false },
    state: undefined,
  });
  const scored = async (rollout: Rollout) => (await learner.evaluate?.(attempts, { rollout })) as Ways;
  const solvedBy = async (solver: Rollout) =>
    (await scored((batch) => (batch[0]?.role === 'solver' ? solver(batch) : rollout(batch))))['with skills'];
  const raw = (skills.includes('raw') && (await scored(withRawSkills(rollout)))['with skills']) || [];
  // A raw skill ends in the name of the nearest message's intent.
  const copied = raw.map((episode) => {
    const told = at(episode.calls, 0).sent?.at(-1)?.content;
    return { ...episode, reward: Number(told?.endsWith(` ${episode.family}`) ?? false) };
  });
  const ways = {
    ...(skills.includes('own') && (await scored(rollout))),
    'with raw feedback': raw,
    ...(skills.includes('irrelevant') && {
      'with irrelevant skills': await solvedBy((batch) => rollout(misled(batch))),
    }),
    'nearest message': copied,
    ...(second && { 'second model': await solvedBy(second) }),
  };
  const trained = new Set(context.tasks.map(({ family }) => family));
  const parts = Object.entries(ways).flatMap(([way, episodes = []]) => {
    const familyOf = new Map(episodes.map(({ task, family }) => [task, family]));
    const scores = scoresOf(episodes).map((one) => ({ ...one, cluster: familyOf.get(one.task) }));
    return [true, false].map((isSeen) => [
      `${way}, ${isSeen ? 'seen' : 'unseen'}`,
      scores.filter(({ cluster }) => trained.has(cluster) === isSeen),
    ]);
  });
  return Object.fromEntries(parts);
}

/** The second model is the one that the run started from, as it came. */
async function scoreWithSecond(scoring: Scoring, { options: { model, device } }: Cells): Promise<Scores> {
  const { world, seed } = scoring;
  const limits = resolveRunSettings(RUN);
  const policy = await (await findPolicy({ model, device }, limits)).start(seed);
  const context = { ...(await openEnvironment(world)), model: policy.model, limits, seed: [seed] };
  return score(scoring, ['own', 'irrelevant'], rolloutOn(context, policy.concurrency)).finally(() => policy.close());
}

export function evolvingTables(cells: Cells, data: string): Promise<Table>[] {
  const shared = {
    world: (isTuning: boolean) => namelessIntents(data, isTuning),
    budget: BUDGET,
  };
  const armOf = (label: string, method?: Method, skills: Skills[] = ['own']): Arm => ({
    ...shared,
    name: `evolving-rl/${label}`,
    method,
    score: (scoring) => score(scoring, scoring.seed === TUNING_SEED ? ['own'] : skills),
  });
  const run = (label: string, change: object) => cells.seedsOf(armOf(label, evolvingRl({ ...EVOLVING, ...change })));
  const whole = cells.seedsOf({
    ...armOf('evolving-rl', evolvingRl(EVOLVING)),
    score: (scoring) => scoreWithSecond(scoring, cells),
  });
  const rival = cells.tuned(armOf('grpo', undefined, ['own', 'raw']), GRID, 'with skills, unseen');
  const [extractor, solver] = [
    run('extractor-only', { trainSolver: false }),
    run('solver-only', { trainExtractor: false }),
  ];
  const raw = cells.seedsOf(armOf('raw-feedback', solverOfRawSkills(), ['raw']));
  const untrained = cells.seedsOf({ ...armOf('untrained', undefined, ['own', 'raw']), budget: undefined });

  const on = (part: string) =>
    tableOf(`Evolving-RL on ${part} intents`, 'evolving-rl', {
      'evolving-rl': [whole, `with skills, ${part}`],
      'grpo, with skills': [rival, `with skills, ${part}`],
      'grpo, with raw feedback as the skill': [rival, `with raw feedback, ${part}`],
      'grpo, without skills': [rival, `without skills, ${part}`],
      'extractor only': [extractor, `with skills, ${part}`],
      'solver only': [solver, `with skills, ${part}`],
      'a solver trained on raw feedback as the skill': [raw, `with raw feedback, ${part}`],
      'evolving-rl, with irrelevant skills': [whole, `with irrelevant skills, ${part}`],
      'evolving-rl, without skills': [whole, `without skills, ${part}`],
      'untrained, with its own skills': [untrained, `with skills, ${part}`],
      "the nearest message's intent, with no model": [untrained, `nearest message, ${part}`],
    });
  const lifted = tableOf('An untrained model on unseen intents', "evolving-rl's skills", {
    "evolving-rl's skills": [whole, 'second model, unseen'],
    'its own skills': [untrained, 'with skills, unseen'],
    'raw feedback': [untrained, 'with raw feedback, unseen'],
    none: [untrained, 'without skills, unseen'],
  });
  return [on('unseen'), on('seen'), lifted];
}
