// The answer reward of Experiential Reinforcement Learning. It normalises as HotpotQA's own script does, deleting ASCII
// punctuation alone, so that scores match published ones. The `dataset` environment's F1 is more forgiving.
import { oneLine } from '../../core/text.js';
import { overlapF1 } from '../dataset/f1.js';

const ASCII_PUNCTUATION = /[!-/:-@[-`{-~]/g;
const ARTICLE = /(?<![\p{L}\p{N}])(?:a|an|the)(?![\p{L}\p{N}])/gu;
const ALL_OR_NOTHING = new Set(['yes', 'no', 'noanswer']);
const LEAST_REWARDED = 0.3;

function normalise(text: string): string {
  const lower = text.normalize().toLowerCase();
  return oneLine(lower.replace(ASCII_PUNCTUATION, '').replace(ARTICLE, ' '));
}

function f1Of(given: string, gold: string): number {
  if (given === gold) return 1;
  if (ALL_OR_NOTHING.has(given) || ALL_OR_NOTHING.has(gold)) return 0;
  return overlapF1(given.split(' '), gold.split(' '));
}

export interface Score {
  reward: number;
  f1: number;
  exact: boolean;
}

/** Against the gold answer that suits it best. */
export function scoreAnswer(answer: string, golds: readonly string[]): Score {
  const wanted = golds.map(normalise);
  const given = normalise(answer);
  const f1 = Math.max(0, ...wanted.map((gold) => f1Of(given, gold)));
  return { reward: f1 >= LEAST_REWARDED ? f1 : 0, f1, exact: wanted.includes(given) };
}
