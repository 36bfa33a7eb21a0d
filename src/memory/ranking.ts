import { at, deviation, mean } from '../core/arrays.js';
import type { MemorySettings } from './settings.js';
import { isHarmful, type Standing } from './utility.js';

interface Contender {
  similarity: number;
  standing: Standing;
}

const TRIAL_BONUS = 0.2;
/** A baseline is itself a noisy average, so only part of it is subtracted. */
const BASELINE_WEIGHT = 0.5;
/** Below this a deviation is rounding, not a difference. */
const TINY = 1e-9;

function zScores(values: readonly number[], minSpread: number): number[] {
  const centre = mean(values);
  const spread = Math.max(deviation(values), minSpread);
  return values.map((value) => (spread < TINY ? 0 : (value - centre) / spread));
}

function creditOf({ utility, baseline, outcomes }: Standing, settings: MemorySettings): number {
  const bonus = settings.fairTrial ? TRIAL_BONUS / Math.sqrt(1 + outcomes) : 0;
  return utility - (settings.baseline ? BASELINE_WEIGHT * baseline : 0) + bonus;
}

/** Each candidate's score: a blend of its similarity and its credit, both as z-scores within the pool. */
export function scoresOf(pool: readonly Contender[], settings: MemorySettings): number[] {
  const similarities = zScores(
    pool.map(({ similarity }) => similarity),
    0,
  );
  const credits = zScores(
    pool.map(({ standing }) => creditOf(standing, settings)),
    settings.minSpread,
  );
  const weight = settings.utilityWeight;
  return similarities.map((similarity, index) => (1 - weight) * similarity + weight * at(credits, index));
}

/** The candidates that may be shown, best first. Ties keep the pool's order. */
export function rank<T extends Contender>(pool: readonly T[], settings: MemorySettings): T[] {
  const allowed = settings.hideHarmful ? pool.filter(({ standing }) => !isHarmful(standing)) : pool;
  return scoresOf(allowed, settings)
    .map((score, index) => ({ score, contender: at(allowed, index) }))
    .sort((left, right) => right.score - left.score)
    .map(({ contender }) => contender);
}

/** A free place is no reason to show an entry that has done clearly worse than the first. */
export function withoutLaggards<T extends Contender>(ranked: readonly T[], maxShortfall: number): T[] {
  const bar = (ranked[0]?.standing.utility ?? 0) - maxShortfall - TINY;
  return ranked.filter(({ standing }) => standing.outcomes === 0 || standing.utility >= bar);
}

/**
 * The pool among the nearest entries, which come most similar first. Hidden entries take no place in it, or enough
 * of them would shut out every other. They still come along, as their baselines decide when they may return.
 */
export function poolOf<T extends Contender>(nearest: readonly T[], size: number, hideHarmful: boolean): T[] {
  let places = size;
  return nearest.filter(({ standing }) => {
    if (places === 0) return false;
    if (!(hideHarmful && isHarmful(standing))) places--;
    return true;
  });
}

export function dot(left: Float32Array, right: Float32Array): number {
  let total = 0;
  for (let index = 0; index < left.length; index++) total += (left[index] as number) * (right[index] as number);
  return total;
}

const CALIBRATION_QUANTILE = 0.8;
/** Where many tasks are the same, the quantile is 1, which no entry could exceed. */
export const HIGHEST_THRESHOLD = 0.99;

/** The similarity that only a fifth of all pairs exceed. Needs two vectors. */
export function calibratedThreshold(vectors: readonly Float32Array[]): number {
  const pairs = vectors.flatMap((left, index) => vectors.slice(0, index).map((right) => dot(left, right)));
  const sorted = Float64Array.from(pairs).sort();
  const place = CALIBRATION_QUANTILE * (sorted.length - 1);
  const [below, above] = [at(sorted, Math.floor(place)), at(sorted, Math.ceil(place))];
  return Math.min(below + (above - below) * (place % 1), HIGHEST_THRESHOLD);
}
