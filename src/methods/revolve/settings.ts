// The settings of REvolve and its baselines, and the prompts that they may replace.

import { z } from 'zod';
import type { RewardDesign } from '../../core/simulator.js';
import { percent } from '../../core/text.js';
import type { RewardMember } from '../../evolution/archive.js';
import type { Feedback } from '../../evolution/preferences.js';
import { fenced, type SandboxSettings, sandboxGuide, sandboxSettings } from '../../evolution/program.js';
import { dqnSettings } from '../deep-rl/dqn.js';
import { count, share } from '../deep-rl/settings.js';
import { breedingPromptSettings, proposerSettings } from '../program-search.js';

const { stepLength: _, settleSteps: __, ...learner } = dqnSettings.shape;

/** These are all that the baselines have, as they keep one population. */
export const searchSettings = z.object({
  children: count.max(256).default(8).describe('Rewards that are written, and trained on, in a generation'),
  islandSize: count.default(4).describe('Members that an island keeps'),
  fitness: z
    .enum(['formula', 'people', 'simulated'])
    .default('formula')
    .describe("The simulator's formula, ratings in the dashboard, or a simulated rater's"),
  ranking: z.enum(['bradley-terry', 'elo']).default('bradley-terry').describe('How ratings become fitness'),
  pairs: count.default(24).describe('Ratings that a generation waits for'),
  rematches: z
    .int()
    .min(0)
    .default(2)
    .describe("With the formula, further trainings in a generation for the fittest rewards, against a seed's luck"),
  fitnessEpisodes: count.default(6).describe('Episodes for the formula'),
  ratedEpisodes: count.default(3).describe('How many of those a rater sees'),
  trainSteps: count.default(12_000).describe('Simulator steps for which each controller is trained'),
  ...proposerSettings(4096),
  ...breedingPromptSettings,
  ...learner,
  // Many are trained, so each must be quick.
  twins: z.boolean().default(false).describe('Two networks, whose lower estimate is the target'),
  ...sandboxSettings.shape,
});

export const revolveSettings = searchSettings.extend({
  islands: count.max(64).default(3).describe('Populations that breed apart'),
  crossover: share.default(0.5).describe('The share of children that have two parents'),
  migration: share.default(0.3).describe('The chance of a migration after a generation'),
  selectionTemperature: z
    .number()
    .positive()
    .default(0.1)
    .describe('Temperature of the draws of islands and parents by fitness'),
});

export type SearchSettings = z.output<typeof searchSettings>;

const REPLY = 'Then give the whole program in one code block.';
const READING =
  'A trace is what a component summed to in episodes from the start of training to its end. ' +
  'One that stays level is one that the agent could not move.';

export const prompts = {
  first: `{guide}\n\nSay in a few lines which components you will use. ${REPLY}`,
  mutation: `{guide}\n\nHere is a reward that was tried. ${READING}\n\n{parents}\n\nChange exactly one component: rescale it, rewrite it, remove it or add it. Name it and give your reason. ${REPLY}`,
  crossover: `{guide}\n\nHere are two rewards that were tried. ${READING}\n\n{parents}\n\nWrite one reward from the components that worked in each. Say what you take from which, and why. ${REPLY}`,
  repair: 'That program failed. {error}\n\nMend it, and give the whole program in one code block.',
};

export function rewardGuide(
  { task, facts }: RewardDesign,
  limits: SandboxSettings & { trainSteps: number; discount: number },
): string {
  return [
    `Design the reward for a reinforcement-learning agent, which will train on it from nothing for ${limits.trainSteps} steps at a discount of ${limits.discount}. Its task:`,
    task,
    'Write a function reward(now), which is called after each step and returns { total, components }. The agent is paid the total, and components has a number for each named part of it. `now` has these numbers and no others:',
    Object.entries(facts)
      .map(([name, meaning]) => `- ${name}: ${meaning}`)
      .join('\n'),
    'Keep each component bounded, give each scale a named constant, and do not set two components against each other. The program starts afresh in each episode, and its top-level variables last from step to step.',
    sandboxGuide(limits, 'an episode'),
  ].join('\n\n');
}

const short = (value: number): number => Number(value.toPrecision(3));

export function describeParent(
  { source = '', traces, ceilingShare }: RewardMember,
  fitness: number,
  { good, bad, comments }: Feedback,
): string {
  return [
    fenced(source),
    `Fitness, from 0 to 1: ${fitness.toFixed(2)}`,
    ...Object.entries(traces).map(([name, sums]) => `Trace of ${name}: ${sums.map(short).join(', ')}`),
    ceilingShare > 0.2 &&
      `The total stood at its very highest in ${percent(ceilingShare)} of steps, where it tells the agent nothing.`,
    good.length > 0 && `Raters liked: ${good.join(' and ')}.`,
    bad.length > 0 && `Raters found fault with: ${bad.join(' and ')}.`,
    // As JSON, nothing in a comment can pass for a part of the request.
    ...comments.map((comment) => `A rater wrote: ${JSON.stringify(comment)}`),
  ]
    .filter(Boolean)
    .join('\n');
}
