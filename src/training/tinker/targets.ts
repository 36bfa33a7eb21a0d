// Prefix trees and choices on a server that scores only whole sequences.
import { at, sum } from '../../core/arrays.js';
import { InputError } from '../../core/errors.js';
import { createRandom } from '../../core/random.js';
import type { Chunk, PerTarget, Sample, SampleRequest, Target, TokenChance } from '../../engine/engine.js';

/** Where a token's log-probability is found among the scores of the sequences. */
interface Place {
  sequence: number;
  position: number;
}

export interface Layout {
  sequences: number[][];
  /** For each target, the place of its token, or of each token that was allowed. */
  places: Place[][];
}

/** A server knows no trees, and scores only the token that follows. So every branch that is asked about needs a sequence. */
export function layOut({ tokens, parents, targets }: Chunk): Layout {
  const nodes = tokens.map((token, index) => ({ token, parent: at(parents, index) }));
  const known = new Map(nodes.map(({ token, parent }, index) => [`${parent} ${token}`, index]));
  const nodeAt = (parent: number, token: number): number => {
    const index = known.get(`${parent} ${token}`) ?? nodes.push({ token, parent }) - 1;
    known.set(`${parent} ${token}`, index);
    return index;
  };
  const wanted = targets.map(({ node, token, allowed = [token] }) => allowed.map((next) => nodeAt(node, next)));

  const sequences: number[][] = [];
  const placed = new Map<number, Place>();
  // A node comes after its parent, so the deepest are taken first, and cover those above them.
  for (const last of wanted.flat().sort((a, b) => b - a)) {
    if (placed.has(last)) continue;
    const path: number[] = [];
    for (let node = last; node >= 0; node = at(nodes, node).parent) path.push(node);
    for (const [depth, node] of path.reverse().entries()) {
      if (!placed.has(node)) placed.set(node, { sequence: sequences.length, position: depth - 1 });
    }
    sequences.push(path.map((node) => at(nodes, node).token));
  }
  return { sequences, places: wanted.map((options) => options.map((node) => placed.get(node) as Place)) };
}

type Scores = readonly (readonly number[])[];

const scoresAt = (places: readonly Place[], scores: Scores): number[] =>
  places.map(({ sequence, position }) => at(at(scores, sequence), position));

/** Log-probabilities among these options alone. A greedy choice is scored at temperature 1. */
function logSoftmax(scores: readonly number[], temperature: number): number[] {
  const top = scores.reduce((most, score) => Math.max(most, score));
  const scaled = scores.map((score) => (score - top) / (temperature || 1));
  const total = Math.log(sum(scaled.map(Math.exp)));
  return scaled.map((score) => score - total);
}

const entropyOf = (logprobs: readonly number[]): number => -sum(logprobs.map((one) => Math.exp(one) * one));

/** Exact among choices. Over the whole vocabulary the temperature is 1, and the entropy is the token's surprisal. */
export function valuesOf(targets: readonly Target[], { places }: Layout, scores: Scores): PerTarget {
  const values = targets.map(({ token, allowed, temperature }, index) => {
    const own = scoresAt(at(places, index), scores);
    if (!allowed) return { logprob: at(own, 0), entropy: -at(own, 0) };
    const logprobs = logSoftmax(own, temperature);
    return { logprob: at(logprobs, allowed.indexOf(token)), entropy: entropyOf(logprobs) };
  });
  return { logprobs: values.map(({ logprob }) => logprob), entropies: values.map(({ entropy }) => entropy) };
}

export function likeliestOf(
  targets: readonly Target[],
  { places }: Layout,
  scores: Scores,
  count: number,
): TokenChance[][] {
  return targets.map(({ allowed, temperature }, index) => {
    if (!allowed) {
      throw new InputError(
        'A trainer on a server scores only given tokens, so `likeliest` needs replies with choices.',
      );
    }
    return logSoftmax(scoresAt(at(places, index), scores), temperature)
      .map((logprob, option) => ({ token: at(allowed, option), probability: Math.exp(logprob) }))
      .sort((left, right) => right.probability - left.probability)
      .slice(0, count);
  });
}

/** From the loss's derivatives by the targets' values to those by the sequences' scores. */
export function slopesOf(targets: readonly Target[], { places }: Layout, scores: Scores, by: PerTarget): number[][] {
  const slopes = scores.map((row) => row.map(() => 0));
  for (const [index, { token, allowed, temperature }] of targets.entries()) {
    const [byLogprob, byEntropy, own] = [at(by.logprobs, index), at(by.entropies, index), at(places, index)];
    const logprobs = allowed ? logSoftmax(scoresAt(own, scores), temperature) : scoresAt(own, scores);
    const entropy = entropyOf(logprobs);
    for (const [option, { sequence, position }] of own.entries()) {
      const [logprob, row] = [at(logprobs, option), at(slopes, sequence)];
      const chance = Math.exp(logprob);
      // The surprisal's own derivative averages to nothing. The entropy's is estimated by treating it as a reward.
      const slope = allowed
        ? (byLogprob * (Number(allowed[option] === token) - chance) - byEntropy * chance * (logprob + entropy)) /
          (temperature || 1)
        : byLogprob - byEntropy * logprob;
      row[position] = at(row, position) + slope;
    }
  }
  return slopes;
}

/** The log-probability of each of these tokens after a context. */
export type ScoreNext = (context: readonly number[], tokens: readonly number[]) => Promise<number[]>;

function draw(logprobs: readonly number[], { temperature, topK, topP }: SampleRequest, uniform: number): number {
  const ranked = logprobs.map((logprob, option) => ({ option, chance: Math.exp(logprob) }));
  const top = ranked.sort((a, b) => b.chance - a.chance).slice(0, temperature === 0 ? 1 : topK || undefined);
  const firstPast = (mass: number): number => {
    let total = 0;
    const found = top.findIndex(({ chance }) => {
      total += chance;
      return total >= mass;
    });
    return found < 0 ? top.length - 1 : found;
  };
  const massOf = (count: number): number => sum(top.slice(0, count).map(({ chance }) => chance));
  const kept = firstPast(topP * massOf(top.length)) + 1;
  return at(top, firstPast(uniform * massOf(kept))).option;
}

/** A server cannot limit a reply to choices, so at each fork all the ways on are scored, and one is drawn here. */
export async function choose(
  request: SampleRequest,
  choices: readonly (readonly number[])[],
  scoreNext: ScoreNext,
): Promise<Sample> {
  const random = createRandom(request.seed, 'choice');
  const sample: Sample = { tokens: [], logprobs: [], stop: 'end' };
  const weightOf = (choice: readonly number[]): number => request.prior?.[choices.indexOf(choice)] ?? 0;
  for (let [open, depth] = [choices, 0]; open.some((choice) => choice.length > depth); depth++) {
    const allowed = [...new Set(open.map((choice) => at(choice, depth)))].sort((a, b) => a - b);
    const scores = allowed.length > 1 ? await scoreNext([...request.context, ...sample.tokens], allowed) : [0];
    const biasOf = (token: number): number =>
      request.prior ? Math.log(Math.max(...open.filter((choice) => choice[depth] === token).map(weightOf))) : 0;
    const logprobs = logSoftmax(
      scores.map((score, way) => score + biasOf(at(allowed, way))),
      request.temperature,
    );
    const option = draw(logprobs, request, random());
    sample.tokens.push(at(allowed, option));
    sample.logprobs.push(at(logprobs, option));
    open = open.filter((choice) => choice[depth] === allowed[option]);
  }
  return sample;
}
