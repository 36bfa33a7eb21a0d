import { z } from 'zod';
import { sandboxSettings } from '../../evolution/limits.js';
import { template } from '../lessons/prompting.js';

const count = z.int().min(1);

export const covolveSettings = z.object({
  candidates: count.optional().describe('Policies proposed in a generation; by default 4, or 16 with the mutator'),
  builderCandidates: count
    .optional()
    .describe('Builders proposed in a generation; by default 4, or 6 with the mutator'),
  repairs: z.int().min(0).default(3).describe('Further tries after a program fails its smoke run'),
  episodes: z.int().min(4).default(16).describe('Episodes for one payoff, and for scoring one candidate'),
  finalists: count
    .default(4)
    .describe('Policies that are scored in full, after all have played a third of the episodes'),
  leastSuccess: z
    .number()
    .min(0)
    .max(1)
    .default(0.2)
    .describe('Builders on which the agent wins less than this are passed over, if another will do'),
  temperature: z.number().min(0).default(1).describe('Of the model that writes programs'),
  programTokens: count.default(8192).describe('Longest reply of that model'),
  policyPrompt: template('for a policy', ['guide', 'policy', 'builder', 'results', 'level']),
  builderPrompt: template('for a builder', ['guide', 'builder', 'agent', 'results']),
  ...sandboxSettings.shape,
});

/** For the baselines that aim straight at one hard builder. */
export const aimedSettings = covolveSettings.extend({
  target: z.string().optional().describe('A covolve run, or a folder of its seeds, whose last builder is aimed at'),
  hardenings: count
    .default(10)
    .describe('Without a target, the rounds in which one is evolved against the first policy'),
});

export type CovolveSettings = z.output<typeof covolveSettings>;
export type AimedSettings = z.output<typeof aimedSettings>;
