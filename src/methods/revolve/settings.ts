import { z } from 'zod';
import { sandboxSettings } from '../../evolution/limits.js';
import { dqnSettings } from '../control/dqn.js';
import { count, share } from '../control/settings.js';
import { template } from '../lessons/prompting.js';

const { stepLength: _, settleSteps: __, ...learner } = dqnSettings.shape;

/** Of the baselines, which keep one population. */
export const searchSettings = z.object({
  children: count.max(256).default(8).describe('Rewards that are written, and trained on, in a generation'),
  islandSize: count.default(4).describe('Members that an island keeps'),
  fitness: z
    .enum(['formula', 'people', 'simulated'])
    .default('formula')
    .describe("The simulator's formula, ratings in the dashboard, or a simulated rater's"),
  ranking: z.enum(['bradley-terry', 'elo']).default('bradley-terry').describe('How ratings become fitness'),
  pairs: count.default(24).describe('Ratings that a generation waits for'),
  fitnessEpisodes: count.default(6).describe('Episodes for the formula'),
  ratedEpisodes: count.default(3).describe('How many of those a rater sees'),
  trainSteps: count.default(12_000).describe('Simulator steps for which each controller is trained'),
  repairs: z.int().min(0).default(3).describe('Further tries after a program fails'),
  temperature: z.number().min(0).default(1).describe('Of the model that writes programs'),
  programTokens: count.default(4096).describe('Longest reply of that model'),
  firstPrompt: template('for a first reward', ['guide']),
  mutationPrompt: template('for a mutation', ['guide', 'parents']),
  crossoverPrompt: template('for a crossover', ['guide', 'parents']),
  ...learner,
  // Many are trained, so each must be quick.
  twins: z.boolean().default(false).describe('Two networks, whose lower estimate is the target'),
  ...sandboxSettings.shape,
});

export const revolveSettings = searchSettings.extend({
  islands: count.max(64).default(3).describe('Populations that breed apart'),
  crossover: share.default(0.5).describe('The share of children that have two parents'),
  migration: share.default(0.3).describe('The chance of a migration after a generation'),
  selectionTemperature: z.number().positive().default(0.1).describe('Of the draws of islands and parents by fitness'),
});

export type SearchSettings = z.output<typeof searchSettings>;
