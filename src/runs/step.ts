// One step of a method: what it may do, and the figures of what it did.
import pLimit from 'p-limit';
import { groupBy, mean, sum } from '../core/arrays.js';
import { type Episode, everyCallOf, isScored, meanMetrics, meanReward } from '../core/episode.js';
import { InputError } from '../core/errors.js';
import type { GenerateRequest, Generation, Model, Reply } from '../core/model.js';
import { createRandom, deriveSeed } from '../core/random.js';
import { resolveSettings } from '../core/settings.js';
import type { AnyRolloutContext } from '../rollout/attempt.js';
import { checkRequest } from '../rollout/checks.js';
import { countTools, rolloutOn, usageOf } from '../rollout/rollout.js';
import { distinctTokens } from '../training/packing.js';
import type { Trainer } from '../training/trainer.js';
import { hasSignal } from '../training/update.js';
import type { Learner, Step } from './method.js';
import type { Models } from './models.js';
import { scoredRowOf, scoreOptions, trainerRowOf, updateSettingsOf } from './rows.js';
import type { TaskStream } from './tasks.js';

export interface StepResult {
  episodes: Episode[];
  /** What the step adds to the token budget. */
  tokens: number;
  values: Record<string, number>;
  /** It learnt, but no row had an advantage. */
  silent: boolean;
}

interface StepPlan extends Models {
  index: number;
  learner: Learner;
  context: AnyRolloutContext;
  tasks: TaskStream;
  /** The names of the method's settings. */
  ownSettings: readonly string[];
  /** Whether the budget is spent, with this step's time so far and these tokens. */
  isSpent(tokens: number): boolean;
}

export function withPrefix(prefix: string, values: Record<string, number>): Record<string, number> {
  return Object.fromEntries(Object.entries(values).map(([name, value]) => [`${prefix}.${name}`, value]));
}

/** Outcomes are those of the role that came first, since a retry says little of the model alone. */
function episodeValues(all: readonly Episode[]): Record<string, number> {
  if (all.length === 0) return {};
  const episodes = all.filter(({ aside }) => !aside);
  const scored = episodes.filter(isScored);
  const { input, output } = usageOf(all);
  const roles = groupBy(all.filter(isScored), ({ role }) => role);
  const otherRoles = [...roles].filter(([role]) => role !== episodes[0]?.role);
  const first = roles.get(episodes[0]?.role ?? '') ?? [];
  const successes = first.flatMap(({ success }) => (success === undefined ? [] : Number(success)));
  return {
    ...(first.length > 0 && { reward: meanReward(first) }),
    ...(successes.length > 0 && { success: mean(successes) }),
    ...withPrefix('environment', meanMetrics(first)),
    ...Object.fromEntries(otherRoles.map(([role, members]) => [`reward.${role}`, meanReward(members)])),
    ...(first.some(({ imagined }) => imagined) && { imagined: 1 }),
    episodes: episodes.length,
    unscored: episodes.length - scored.length,
    overruns: scored.filter(({ stop }) => stop !== 'done').length,
    ...countTools(episodes),
    inputTokens: input,
    outputTokens: output,
  };
}

/** Gives a method the model and the tasks for one step, and accounts for what it did with them. */
export async function takeStep(plan: StepPlan): Promise<StepResult> {
  const { index, learner, policy, proposer, context, tasks, ownSettings, isSpent } = plan;
  const episodes: Episode[] = [];
  const trained: Generation[] = [];
  const asides: Reply[] = [];
  const proposals: Reply[] = [];
  let asked = 0;
  let signalled = false;
  let learnt: Record<string, number> = {};
  const rollout = rolloutOn(context, policy?.concurrency);

  // The engine holds one pass at a time.
  const inTurn = pLimit(1);

  function trainerFor(caller: string): Trainer {
    if (policy?.trainer) return policy.trainer;
    throw new InputError(`A method that calls ${caller} must have 'weights' among its needs, and no frozen model.`);
  }

  function tokensSoFar(): number {
    const calls = [...episodes.flatMap(everyCallOf), ...asides];
    const generations = new Set([...calls.flatMap(({ generation }) => generation ?? []), ...trained]);
    const used = (replies: Reply[]): number => sum(replies.map(({ usage }) => usage.input + usage.output));
    return (generations.size > 0 ? distinctTokens([...generations]) : used(calls)) + used(proposals);
  }

  async function ask(model: Model | undefined, given: GenerateRequest, replies: Reply[]): Promise<Reply> {
    if (!model) throw new InputError('This run has no language model to ask. Give one as --model.');
    const request = checkRequest(given);
    const reply = await model.generate({
      ...request,
      maxTokens: request.maxTokens ?? context.limits.maxTokens,
      seed: request.seed ?? deriveSeed(...context.seed, 'generate', asked++),
    });
    replies.push(reply);
    return reply;
  }

  const step: Step = {
    index,
    random: createRandom(...context.seed, 'method'),
    isLast: () => isSpent(tokensSoFar()),
    nextTasks: (count) => tasks.take(count),
    async rollout(attempts) {
      const batch = await rollout(attempts);
      episodes.push(...batch);
      return batch;
    },
    generate: (request) => ask(context.model, request, asides),
    propose: proposer && ((request) => ask(proposer, request, proposals)),
    async demonstrate(task) {
      const { environment, settings, seed } = context;
      if (!('run' in environment && environment.demonstrate)) {
        throw new InputError('This environment has no demonstrate() function.');
      }
      return environment.demonstrate(task, { settings, random: createRandom(...seed, 'demonstration', task.id) });
    },
    async score(given, options) {
      const trainer = trainerFor('score()');
      const checked = resolveSettings(scoreOptions, options, 'score()');
      const rows = given.map((row) => scoredRowOf(row, trainer, context.onWarning));
      const generations = rows.map((row) => row ?? []);
      trained.push(...generations.flat());
      const scores = await inTurn(() => trainer.score(generations, checked));
      return rows.map((row, place) => row && scores[place]);
    },
    async learn(given, settings = {}) {
      const trainer = trainerFor('learn()');
      const checked = updateSettingsOf(settings, ownSettings);
      const rows = given.map((row) => trainerRowOf(row, trainer, context.onWarning));
      signalled ||= rows.some(hasSignal);
      trained.push(...rows.flatMap(({ generations }) => generations));
      const metrics = await inTurn(() => trainer.update(rows, checked));
      learnt = { ...learnt, ...metrics, updates: (learnt.updates ?? 0) + metrics.updates };
      return metrics;
    },
  };

  if (index === 1 && learner.check) {
    // It has seeds of its own, so that a run learns the same with it and without.
    const aside = rolloutOn({ ...context, seed: [...context.seed, 'check'] }, policy?.concurrency);
    await learner.check({ rollout: aside, demonstrate: step.demonstrate });
  }
  await policy?.trainer?.clearCache(true);
  const own = (await learner.step(step)) ?? {};
  const silent = learnt.updates !== undefined && !signalled;
  return { episodes, tokens: tokensSoFar(), values: { ...episodeValues(episodes), ...learnt, ...own }, silent };
}
