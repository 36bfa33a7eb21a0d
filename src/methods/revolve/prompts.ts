import type { RewardDesign } from '../../core/simulator.js';
import { fenced, sandboxGuide } from '../../evolution/guides.js';
import type { SandboxSettings } from '../../evolution/limits.js';
import type { Tags } from '../../evolution/preferences.js';
import type { Individual } from './archive.js';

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
  { source = '', traces, ceilingShare }: Individual,
  fitness: number,
  { good, bad }: Tags,
): string {
  return [
    fenced(source),
    `Fitness, from 0 to 1: ${fitness.toFixed(2)}`,
    ...Object.entries(traces).map(([name, sums]) => `Trace of ${name}: ${sums.map(short).join(', ')}`),
    ceilingShare > 0.2 &&
      `The total stood at its very highest in ${Math.round(100 * ceilingShare)}% of steps, where it tells the agent nothing.`,
    good.length > 0 && `Raters liked: ${good.join(' and ')}.`,
    bad.length > 0 && `Raters found fault with: ${bad.join(' and ')}.`,
  ]
    .filter(Boolean)
    .join('\n');
}
