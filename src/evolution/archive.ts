// What a search stores: a population of policies and level builders, of rewards, or of learning rules.
import { existsSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { z } from 'zod';
import type { Scenery, Shape } from '../core/domain.js';
import { readVersioned } from '../platform/versioned.js';
import { type Fitness, ranked } from './islands.js';
import { bradleyTerry, elo, plainId, ratingSchema, rescaled } from './preferences.js';

const FORMAT = 1;
export const FILES = {
  policies: 'archive.json',
  rewards: 'rewards.json',
  rules: 'rules.json',
  candidates: 'candidates.jsonl',
  replays: 'replays.jsonl',
};

/** Every population is made of these. Each kind adds its own measurements. */
const member = z.object({
  id: plainId,
  generation: z.int(),
  parents: z.array(plainId).default([]),
  /** A member has none if every try failed, or if its reward is the simulator's own. */
  source: z.string().optional(),
  /** Why each failed try at it failed. */
  errors: z.array(z.string()).default([]),
});

/** The metrics of each generation. */
const history = z.array(z.record(z.string(), z.number().nullable()));
/** The ids of each island's living members. */
const islands = z.array(z.array(plainId));

/** Policies are P0, P1…, and builders L0, L1…. The file also names the one parent as `parent`, and once had only that. */
const program = member
  .extend({ source: z.string(), parent: plainId.optional() })
  .overwrite((one) => (one.parent ? { ...one, parents: [one.parent] } : one));

const gameArchive = z
  .object({
    domain: z.string(),
    policies: z.array(program).min(1),
    /** `difficulty` is the mean length of the domain's own solutions, in steps. */
    builders: z.array(program.safeExtend({ difficulty: z.number() })).min(1),
    /** The share of episodes won, with a row for each policy and a column for each builder. */
    payoffs: z.array(z.array(z.number())),
    /** The agent's weight on each policy. */
    mixture: z.array(z.number()),
    /** The builders' side of the equilibrium. */
    builderMixture: z.array(z.number()),
    history,
  })
  .refine(
    ({ policies, builders, payoffs, mixture, builderMixture }) =>
      [payoffs, mixture].every(({ length }) => length === policies.length) &&
      [...payoffs, builderMixture].every(({ length }) => length === builders.length),
    'its payoffs do not fit its programs',
  );

/** A line of `candidates.jsonl` is one proposal of a policy or a builder. It has an `id` if it was archived. */
export const candidateSchema = member
  .omit({ parents: true })
  .partial({ id: true })
  .extend({
    role: z.enum(['policy', 'builder']),
    parent: z.string(),
    /** The share of episodes won where it was chosen among its rivals: by it, or by the agent on it. */
    success: z.number().optional(),
  });

const number = z.number();
const placed = z.object({ colour: z.string(), x: number, y: number });
const shape: z.ZodType<Shape> = z.discriminatedUnion('kind', [
  placed.extend({ kind: z.literal('rect'), width: number, height: number, angle: number.optional() }),
  placed.extend({ kind: z.literal('circle'), radius: number }),
  z.object({ kind: z.literal('line'), colour: z.string(), points: z.array(z.tuple([number, number])), width: number }),
  z.object({ kind: z.literal('image'), png: z.string(), width: number, height: number }),
]);
const scenery: z.ZodType<Scenery> = z.object({
  width: number.positive(),
  height: number.positive(),
  follow: number.positive().optional(),
  shapes: z.array(shape),
});

/** The fields of anything that the dashboard plays. */
export const pictures = { scenery, frames: z.array(z.array(shape)) };

/** A line of `replays.jsonl` is a payoff's first defeat, or else its first episode. */
export const replaySchema = z.object({
  policy: z.string(),
  builder: z.string(),
  won: z.boolean(),
  ending: z.string(),
  broke: z.literal(true).optional(),
  progress: z.number(),
  steps: z.int(),
  ...pictures,
});

/** What came of training on a reward. */
export const rewardResult = z.object({
  /** For each component, its sums in up to ten evenly spaced training episodes. */
  traces: z.record(z.string(), z.array(z.number())),
  /** The share of training steps at which the total was at its highest. */
  ceilingShare: z.number(),
  formula: z.number().optional(),
  opinion: z.object({ appeal: z.number(), good: z.array(z.string()), bad: z.array(z.string()) }).optional(),
  /** The held-out score on the validation starts. The search never sees it. */
  validation: z.number(),
});

const rewardArchive = z.object({
  /** How ratings become fitness, unless that is the formula's. */
  judge: z.enum(['formula', 'bradley-terry', 'elo']),
  individuals: z.array(
    member.extend({
      island: z.int(),
      ...rewardResult.shape,
      /** If it has had rematches, the formula of each training. `formula` is then their mean, and its controller the best. */
      trainings: z.array(z.number()).optional(),
    }),
  ),
  islands,
  ratings: z.array(ratingSchema),
  /** These include the errors of children that never worked, which are not among the individuals. */
  failures: z.array(z.object({ generation: z.int(), error: z.string() })),
  history,
});

const points = z.array(z.number());

const training = z.object({
  simulator: z.string(),
  /** The last policy's score, on other starts than the checkpoints'. */
  final: z.number(),
  /** The highest of the checkpoints' scores, which luck lifts. */
  best: z.number(),
  /** Each has a point for each checkpoint. `loss` and `gradNorm` are what the rule says of itself, if it does. */
  curves: z.object({ score: points, weightNorm: points, loss: points, gradNorm: points }),
});

const rule = member.extend({
  island: z.int(),
  kind: z.enum(['first', 'mutation', 'crossover', 'refinement']),
  /** Its fitness on the short budget. */
  promise: z.number().optional(),
  /** These two come from the full budget, which only survivors get. */
  fitness: z.number().optional(),
  trainings: z.array(training).optional(),
});

const ruleArchive = z.object({ candidates: z.array(rule), islands, history });

export type Program = z.output<typeof program>;
export type Candidate = z.output<typeof candidateSchema>;
export type StoredReplay = z.output<typeof replaySchema>;
export type RewardResult = z.output<typeof rewardResult>;
export type RewardMember = Archives['rewards']['individuals'][number];
export type Training = z.output<typeof training>;
export type RuleMember = z.output<typeof rule>;

/** The keys are what a `population` artifact may be `of`. */
export interface Archives {
  policies: z.output<typeof gameArchive>;
  rewards: z.output<typeof rewardArchive>;
  rules: z.output<typeof ruleArchive>;
}
export type Kind = keyof Archives;

const SCHEMAS: { [K in Kind]: z.ZodType<Archives[K]> } = {
  policies: gameArchive,
  rewards: rewardArchive,
  rules: ruleArchive,
};

export async function readArchive<K extends Kind>(kind: K, folder: string): Promise<Archives[K] | undefined> {
  const path = join(folder, FILES[kind]);
  return existsSync(path) ? readVersioned(path, SCHEMAS[kind], FORMAT) : undefined;
}

export const writeArchive = <K extends Kind>(kind: K, folder: string, archive: Archives[K]): Promise<void> =>
  writeFile(join(folder, FILES[kind]), `${JSON.stringify({ format: FORMAT, ...archive })}\n`);

/** The members that have these ids, in the order of the ids. */
export const membersOf = <Member extends { id: string }>(members: readonly Member[], ids: readonly string[]) =>
  ids.flatMap((wanted) => members.find(({ id }) => id === wanted) ?? []);

/** Ratings are fitted afresh over all generations, so an old reward's fitness changes too. */
export function rewardFitness({ judge, individuals, ratings }: Archives['rewards']): Fitness {
  const ids = individuals.map(({ id }) => id);
  const all =
    judge === 'formula'
      ? new Map(individuals.map(({ id, formula = 0 }) => [id, formula]))
      : rescaled(ids, (judge === 'elo' ? elo : bradleyTerry)(ratings));
  return (id) => all.get(id) ?? 0;
}

/** The fittest reward that still lives on an island. */
export const fittestReward = (archive: Archives['rewards']): RewardMember | undefined =>
  membersOf(archive.individuals, ranked(archive.islands.flat(), rewardFitness(archive)))[0];

/** The fittest of the rules that had the full budget. */
export function fittestRule(rules: readonly RuleMember[]): RuleMember | undefined {
  const scored = rules.filter(({ fitness }) => fitness !== undefined);
  return ranked(scored, ({ fitness = 0 }) => fitness)[0];
}
