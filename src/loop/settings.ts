// The settings of the loop: when it trains, what it may spend, and what its gate demands.
import { availableParallelism } from 'node:os';
import { z } from 'zod';
import { searchSettings } from '../memory/instructions/search.js';
import { runSettings } from '../runs/settings.js';

/** Fewer examples than this leave too few both to train on and to test. */
export const FEWEST_EXAMPLES = 40;

export const loopSettings = z.object({
  errorRate: z
    .number()
    .gt(0)
    .max(0.5)
    .default(0.05)
    .describe("The chance that any of a scope's canaries is ever promoted although it is no better"),
  margin: z.number().gt(0).max(0.5).default(0.02).describe('How much mean reward a student may lose'),
  unratedReward: z
    .number()
    .min(0)
    .max(1)
    .optional()
    .describe('What a reply that nobody rates earns in a canary: 1 where users only complain. Default: it is left out'),
  approval: z.boolean().default(false).describe("A candidate's canary waits for `seasoned versions approve`"),
  firstRound: z.int().min(FEWEST_EXAMPLES).default(240).describe('Outcomes before a server begins its first round'),
  roundExamples: z
    .int()
    .min(FEWEST_EXAMPLES)
    .default(4000)
    .describe('The most examples in a round; the newest are used'),
  passes: z.number().min(1).max(10).default(2).describe('How often a round goes through its examples'),
  cpuShare: z.number().gt(0).max(1).default(0.5).describe("The share of the machine's cores that rounds may use"),
  learningRate: z
    .number()
    .positive()
    .optional()
    .describe("The highest rate of a round; by default, it follows the model's size"),
  ...runSettings.pick({ loraRank: true, loraAlpha: true, trainerModel: true }).shape,
  roundSteps: z.int().min(1).default(12).describe('The most steps of edits in a round of instructions'),
  ...searchSettings.shape,
});

export type LoopSettings = z.output<typeof loopSettings>;

/** A round's threads, and for a share of less than one core, how long to rest for each second of work. */
export function budgetOf(
  { cpuShare }: LoopSettings,
  cores = availableParallelism(),
): { threads: number; rest: number } {
  return { threads: Math.max(Math.floor(cpuShare * cores), 1), rest: Math.max(1 / (cpuShare * cores) - 1, 0) };
}
