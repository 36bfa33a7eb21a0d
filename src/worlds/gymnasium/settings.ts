// What a user may say of a Gymnasium environment: settings, which are JSON, and functions.
import { z } from 'zod';
import type { Advice, Facts, RewardDesign } from '../../core/simulator.js';
import { EXTRAS, type Keys } from './families.js';

const keywords = z.record(z.string(), z.json());

export const gymnasiumSettings = z.object({
  python: z.string().min(1).optional().describe('A Python of your own that has Gymnasium; nothing is installed'),
  extra: z.enum(EXTRAS).optional().describe('The packages to install; by default, those that the id needs'),
  kwargs: keywords.optional().describe('Keyword arguments for gymnasium.make, as JSON'),
  wrappers: z
    .array(z.union([z.string(), z.tuple([z.string(), keywords])]))
    .optional()
    .describe('From the innermost: "Name" in gymnasium.wrappers or "module:Name", or ["Name", {keywords}]'),
  copies: z.int().min(1).max(256).default(8).describe('Copies of the environment, whose steps are batched'),
  maxSteps: z.int().min(1).optional().describe("The longest episode; by default the environment's limit, or 1000"),
  scoreRange: z
    .tuple([z.number(), z.number()])
    .refine(([low, high]) => low < high, 'the low score must come first')
    .optional()
    .describe("A poor score and a very good one; by default a random policy's, and the reward threshold"),
});

export type GymnasiumSettings = z.output<typeof gymnasiumSettings>;
export type GivenSettings = z.input<typeof gymnasiumSettings>;

/** What only a program can give. */
export interface GymnasiumHooks {
  /** `import.meta.url` of the file whose default export this is. Worker threads need it for `score` and `rewardDesign`. */
  file?: string;
  /** The held-out measure of an episode, from the facts of its steps. By default, the sum of its rewards. */
  score?(episode: readonly Facts[]): number;
  /** For a simulated driver. */
  advise?(observation: readonly number[], facts: Facts): Advice;
  keyboard?: Keys;
  /** In place of what is read from the environment. `facts` adds to the descriptions. */
  rewardDesign?: Partial<RewardDesign>;
}
