// Whether notes help: how often a scope withholds them, and its lift over the recalls that were shown none. Both rest on
// (z − p)(r − c), for a recall that is shown notes (z = 1) with probability p, where c is the mean of earlier rewards.
// Its mean is p(1 − p) times the lift, however p has followed the evidence.
import { clamp, mean, sum } from '../core/arrays.js';
import { createRandom } from '../core/random.js';
import type { MemoryReport, ReportGroup } from './types.js';

/** The rewarded recalls that one draw put in one group: a unit's, a conversation's, or a single one. */
export interface Draw {
  name: string;
  control: boolean;
  /** The probability that it had of the control group. */
  share: number;
  count: number;
  totalReward: number;
}

/** The same in every process, and a name in the control group stays there as the share grows. */
export const isControl = (name: string, share: number): boolean => createRandom('control', name)() < share;

/** A scope's running sums, in which old recalls fade so that a verdict can change. */
export interface TrackRecord {
  rewarded: number;
  meanReward: number;
  effect: number;
  variance: number;
  /** How often the agent chose other than the suggestion, and what that earned above the suggestion's estimate. */
  overrides: number;
  edge: number;
}

export const NO_RECORD: TrackRecord = { rewarded: 0, meanReward: 0.5, effect: 0, variance: 0, overrides: 0, edge: 0 };

/** A first try must work, so nothing is withheld before this many rewards. */
const FIRST_REWARDS = 50;
const LEAST_SHARE = 0.05;
/** In standard errors. With no evidence either way, a tenth of the notes is withheld. */
const BENEFIT_OF_DOUBT = 1.3;
const [FADING, OVERRIDES_FADING, RECENT_REWARDS] = [0.999, 0.99, 50];

/** The logistic stand-in for the normal distribution function, which is within 0.01 of it. */
const chanceBelow = (z: number): number => 1 / (1 + Math.exp(-1.702 * z));

type Group = Pick<Draw, 'control' | 'share'>;
const surpriseOf = ({ control, share }: Group): number => share - Number(control);

/** `earlier` is the reward that this one replaces. */
export function withOutcome(record: TrackRecord, group: Group, reward: number, earlier?: number): TrackRecord {
  if (earlier !== undefined) return { ...record, effect: record.effect + surpriseOf(group) * (reward - earlier) };
  const [gap, fading] = [reward - record.meanReward, group.share > 0 ? FADING : 1];
  return {
    ...record,
    rewarded: record.rewarded + 1,
    meanReward: record.meanReward + gap / Math.min(record.rewarded + 2, RECENT_REWARDS),
    effect: fading * record.effect + surpriseOf(group) * gap,
    variance: fading ** 2 * record.variance + group.share * (1 - group.share) * gap ** 2,
  };
}

/** Thompson sampling between showing and withholding, which never quite gives up on either. */
export function withheldShare({ rewarded, effect, variance }: TrackRecord): number {
  if (rewarded < FIRST_REWARDS) return 0;
  const z = effect / Math.sqrt(variance + 0.25);
  return clamp(chanceBelow(-z - BENEFIT_OF_DOUBT), LEAST_SHARE, 1 - LEAST_SHARE);
}

export function withOverride(record: TrackRecord, edge: number): TrackRecord {
  return { ...record, overrides: OVERRIDES_FADING * record.overrides + 1, edge: OVERRIDES_FADING * record.edge + edge };
}

/** The chance that the agent does better than the suggestion where the two differ. */
export const trustOf = ({ overrides, edge }: TrackRecord): number =>
  chanceBelow(edge / Math.sqrt(overrides / 4 + 0.25));

const meanRewardOf = ({ totalReward, count }: Draw): number => totalReward / count;

/** Weighting by the chance of the other group keeps the two comparable when the share has changed over time. */
function groupOf(draws: readonly Draw[]): ReportGroup {
  const weightOf = (draw: Draw): number => Math.abs(surpriseOf(draw));
  const total = sum(draws.map((draw) => weightOf(draw) * meanRewardOf(draw)));
  return {
    n: sum(draws.map(({ count }) => count)),
    units: new Set(draws.map(({ name }) => name)).size,
    mean: draws.length > 0 ? total / sum(draws.map(weightOf)) : null,
  };
}

/** The share of its wealth that each bet risks. Large ones decide early, and small ones find a small lift. */
const BETS = [0.9, 0.5, 0.2, 0.06, 0.02, 0.005];
const ERROR_RATE = 0.05;
const PRECISION = 0.002;

/**
 * One end of a confidence sequence: the greatest lift, up to `most`, at which a mixture of bets that the true one is
 * higher has multiplied its stake by 40. By Ville's inequality that is too high with probability under 2.5%, however
 * often it is read.
 */
function lowestLift(oldestFirst: readonly Draw[], rewardOf: (draw: Draw) => number, most: number): number {
  let centre = 0.5;
  const terms = oldestFirst.map((draw, index) => {
    const [gap, spread] = [rewardOf(draw) - centre, draw.share * (1 - draw.share)];
    const worstLoss = Math.max(draw.share * centre, (1 - draw.share) * (1 - centre)) + spread;
    centre += gap / Math.min(index + 2, RECENT_REWARDS);
    return { gain: (surpriseOf(draw) * gap) / worstLoss, weight: spread / worstLoss };
  });
  const wealthOf = (bet: number, lift: number): number =>
    Math.exp(terms.reduce((total, { gain, weight }) => total + Math.log(1 + bet * (gain - lift * weight)), 0));

  let [low, high] = [-1, most];
  while (high - low > PRECISION) {
    const middle = (low + high) / 2;
    if (mean(BETS.map((bet) => wealthOf(bet, middle))) >= 2 / ERROR_RATE) low = middle;
    else high = middle;
  }
  return low;
}

export function liftOf(oldestFirst: readonly Draw[]): Pick<MemoryReport, 'memory' | 'control' | 'lift'> {
  const memory = groupOf(oldestFirst.filter((draw) => !draw.control));
  const control = groupOf(oldestFirst.filter((draw) => draw.control));
  if (Math.min(memory.units, control.units) < 2) return { memory, control, lift: null };
  const gap = (memory.mean ?? 0) - (control.mean ?? 0);
  const low = lowestLift(oldestFirst, meanRewardOf, gap);
  const high = -lowestLift(oldestFirst, (draw) => 1 - meanRewardOf(draw), -gap);
  return { memory, control, lift: { mean: gap, low, high, n: memory.n + control.n } };
}
