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
    .optional()
    .describe('Builders on which the agent wins less are a last choice; by default 0.2, or 0.65 with the mutator'),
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

/** The mutator's tries are cheap, and its steps are small, so it needs levels near to what it can already win. */
export const PROPOSER_DEFAULTS = {
  model: { candidates: 4, builderCandidates: 4, leastSuccess: 0.2 },
  mutator: { candidates: 16, builderCandidates: 6, leastSuccess: 0.65 },
};

export type CovolveSettings = z.output<typeof covolveSettings>;
