// One pass of policy gradient: rows become prefix trees, and each batch that has an advantage becomes an optimiser step.
import { z } from 'zod';
import { at, groupBy, mean, slices, sum } from '../core/arrays.js';
import type { Generation } from '../core/model.js';
import type { Engine, EngineInfo, OptimizerSettings, TokenChance } from '../engine/engine.js';
import { type LossSettings, lossSettings, tokenLoss, tokenWeights } from './loss.js';
import { decisionsOf, type PackedChunk, pack } from './packing.js';
import { scoreTokens } from './scoring.js';

/** What training needs of an engine. A server may not tell all that a step on this machine does. */
export interface TrainingEngine extends Pick<Engine, 'forward' | 'backward' | 'clearCache' | 'save' | 'restore'> {
  readonly info: Pick<EngineInfo, 'chunkTokens' | 'treeDepth'>;
  step(optimizer: OptimizerSettings): Promise<{ gradNorm?: number; reusedShare?: number; peakMegabytes?: number }>;
}

export const optimizerSettings = z.object({
  learningRate: z.number().positive().optional().describe("AdamW's rate; by default 2e-4 for LoRA and 1e-5 for full"),
  beta1: z.number().min(0).lt(1).default(0.9).describe("Adam's decay of the mean gradient"),
  beta2: z.number().min(0).lt(1).default(0.999).describe("Adam's decay of the squared gradient"),
  weightDecay: z.number().min(0).default(0.01).describe("AdamW's weight decay"),
  maxGradNorm: z.number().positive().default(1).describe("The gradient's norm is clipped to this"),
});

export const updateSettings = z.object({
  ...optimizerSettings.shape,
  ...lossSettings.shape,
  rowsPerUpdate: z.int().min(1).optional().describe('Rows in one optimiser step; by default, all of them'),
});

export type UpdateSettings = z.output<typeof updateSettings>;

/** One training sequence: an episode's generations, or a single one. Its own weights override the update's. */
export interface Row extends Partial<Pick<LossSettings, 'klWeight' | 'entropyWeight'>> {
  generations: readonly Generation[];
  /** One for all, or one for each token of the generations in turn. */
  advantage: number | readonly number[];
  /** For each token, the distribution to move toward in its place, by cross-entropy times the advantage. */
  softTargets?: readonly (readonly TokenChance[])[];
  /** That of all the generations together, under whatever policy gave them. */
  behaviourLogprob?: number;
}

/** Whether the row could move the weights. */
export const hasSignal = ({ generations, advantage }: Row): boolean =>
  generations.length > 0 && [advantage].flat().some((value) => value !== 0);

/** The row's generations, each with its own part of what the row has for every token. */
export function turnsOf({ generations, advantage, softTargets }: Row) {
  let end = 0;
  return generations.map((generation) => {
    const start = end;
    end += generation.tokens.length;
    const advantages =
      typeof advantage === 'number' ? generation.tokens.map(() => advantage) : advantage.slice(start, end);
    return { generation, advantages, softTargets: softTargets?.slice(start, end) };
  });
}

/** Means over the tokens that were computed. With no signal there are none, and only `updates` is given. */
export type UpdateMetrics = Record<string, number> & { updates: number };

type Item = ReturnType<typeof turnsOf>[number] & { weight: number; settings: LossSettings };

/** The cap on importance weights where some are needed and the settings give none. */
export const IMPORTANCE_CAP = 2;

/** Scales the advantage of each row that another policy gave by min(π/μ, cap), which the gradient takes as a constant. */
async function reweighted(engine: TrainingEngine, rows: readonly Row[], cap = IMPORTANCE_CAP): Promise<Row[]> {
  const logged = rows.map((row) => (row.behaviourLogprob !== undefined && hasSignal(row) ? row.generations : []));
  const scores = await scoreTokens(engine, logged);
  return rows.map((row, index) => {
    const { advantage, behaviourLogprob, generations } = row;
    if (behaviourLogprob === undefined) return row;
    const weight = Math.min(Math.exp(sum(at(scores, index).map(({ logprob }) => logprob)) - behaviourLogprob), cap);
    return {
      ...row,
      advantage: typeof advantage === 'number' ? weight * advantage : advantage.map((value) => weight * value),
      // Or the gap to the sampler would be corrected for a second time.
      generations: generations.map(({ logprobs: _, ...generation }) => generation),
    };
  });
}

function plan(rows: readonly Row[], settings: LossSettings, engine: TrainingEngine): PackedChunk<Item>[] {
  const lengths = rows.map((row) => sum(row.generations.map((generation) => decisionsOf(generation).length)));
  const weights = tokenWeights(lengths, settings.aggregation);
  const items = rows.flatMap((row, index) => {
    const { klWeight = settings.klWeight, entropyWeight = settings.entropyWeight } = row;
    // Such a row already counts in the denominators, and has no gradient to add.
    if (!hasSignal(row) && klWeight === 0 && entropyWeight === 0) return [];
    const shared = { weight: at(weights, index), settings: { ...settings, klWeight, entropyWeight } };
    return turnsOf(row).map((turn) => ({ ...turn, ...shared }));
  });
  return pack(items, engine.info);
}

/** A sum that is less than this share of its terms' sizes is only their rounding. */
const ROUNDING = 1e-9;

/** A soft target takes the place of the token that was given, which is left with only the KL and entropy terms. */
const ownAdvantage = ({ advantages, softTargets }: Item, position: number): number =>
  softTargets ? 0 : at(advantages, position);

const softPush = ({ item, position, probability }: PackedChunk<Item>['softUses'][number]): number =>
  item.weight * at(item.advantages, position) * probability;

/** Whether any token is pushed up or down. Equal replies that earned different rewards cancel, and push nothing. */
function hasAdvantage({ uses, softUses }: PackedChunk<Item>): boolean {
  if (softUses.some((use) => softPush(use) !== 0)) return true;
  return [...groupBy(uses, ({ target }) => target).values()].some((sharers) => {
    const pushes = sharers.map(({ item, position }) => item.weight * ownAdvantage(item, position));
    return Math.abs(sum(pushes)) > ROUNDING * sum(pushes.map(Math.abs));
  });
}

type Samples = Record<'logprob' | 'entropy' | 'kl' | 'clipped' | 'samplerGap' | 'gradNorm' | 'reusedShare', number[]>;

/** Adds one chunk's gradient to the engine's, and returns its share of the loss. */
async function accumulate(
  engine: TrainingEngine,
  chunk: PackedChunk<Item>,
  old: readonly number[] | undefined,
  samples: Samples,
): Promise<number> {
  const needsInitial = chunk.uses.some(({ item }) => item.settings.klWeight > 0);
  const initial = needsInitial ? await engine.forward(chunk, 'initial') : undefined;
  const { logprobs, entropies } = await engine.forward(chunk, 'train');
  const derivatives = { logprobs: logprobs.map(() => 0), entropies: logprobs.map(() => 0) };
  let total = 0;
  for (const { item, position, target } of chunk.uses) {
    const scores = {
      current: at(logprobs, target),
      old: at(old ?? logprobs, target),
      initial: initial?.logprobs[target],
      sampled: item.generation.logprobs?.[position],
      entropy: at(entropies, target),
    };
    const loss = tokenLoss(scores, ownAdvantage(item, position), item.settings);
    total += item.weight * loss.value;
    derivatives.logprobs[target] = at(derivatives.logprobs, target) + item.weight * loss.byLogprob;
    derivatives.entropies[target] = at(derivatives.entropies, target) + item.weight * loss.byEntropy;

    samples.logprob.push(scores.current);
    samples.entropy.push(scores.entropy);
    samples.clipped.push(Number(loss.clipped));
    if (initial) samples.kl.push(loss.kl);
    if (scores.sampled !== undefined) samples.samplerGap.push(Math.abs(scores.old - scores.sampled));
  }
  for (const use of chunk.softUses) {
    total -= softPush(use) * at(logprobs, use.target);
    derivatives.logprobs[use.target] = at(derivatives.logprobs, use.target) - softPush(use);
  }
  await engine.backward(derivatives);
  return total;
}

/** One pass over the rows, in one or more optimiser steps. */
export async function update(
  engine: TrainingEngine,
  rows: readonly Row[],
  settings: UpdateSettings & { learningRate: number },
): Promise<UpdateMetrics> {
  const weighted = await reweighted(engine, rows, settings.importanceCap);
  // Adam would scale a lone KL or entropy term up to a full step, and its momentum would replay the last real one.
  const batches = slices(weighted, settings.rowsPerUpdate ?? Math.max(rows.length, 1))
    .map((batch) => plan(batch, settings, engine))
    .filter((chunks) => chunks.some(hasAdvantage));
  if (batches.length === 0) return { updates: 0 };

  // The first batch meets the old weights anyway; the later ones must be scored before those change.
  const old = new Map<PackedChunk<Item>, number[]>();
  for (const chunk of batches.slice(1).flat()) old.set(chunk, (await engine.forward(chunk, 'current')).logprobs);

  const samples: Samples = {
    logprob: [],
    entropy: [],
    kl: [],
    clipped: [],
    samplerGap: [],
    gradNorm: [],
    reusedShare: [],
  };
  let loss = 0;
  let peak = {};
  for (const chunks of batches) {
    for (const chunk of chunks) loss += await accumulate(engine, chunk, old.get(chunk), samples);
    const { gradNorm, reusedShare, peakMegabytes } = await engine.step(settings);
    if (gradNorm !== undefined) samples.gradNorm.push(gradNorm);
    if (reusedShare !== undefined) samples.reusedShare.push(reusedShare);
    if (peakMegabytes !== undefined) peak = { peakMegabytes };
  }
  const means = Object.entries(samples).flatMap(([name, values]) => (values.length > 0 ? [[name, mean(values)]] : []));
  return { updates: batches.length, loss: loss / batches.length, ...Object.fromEntries(means), ...peak };
}
