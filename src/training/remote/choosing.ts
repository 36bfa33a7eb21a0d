import { at, sum } from '../../core/arrays.js';
import { createRandom } from '../../core/random.js';
import type { Sample, SampleRequest } from '../../engine/engine.js';
import { among } from './targets.js';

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
  for (let [open, depth] = [choices, 0]; open.some((choice) => choice.length > depth); depth++) {
    const allowed = [...new Set(open.map((choice) => at(choice, depth)))].sort((a, b) => a - b);
    const scores = allowed.length > 1 ? await scoreNext([...request.context, ...sample.tokens], allowed) : [0];
    const logprobs = among(scores, request.temperature);
    const option = draw(logprobs, request, random());
    sample.tokens.push(at(allowed, option));
    sample.logprobs.push(at(logprobs, option));
    open = open.filter((choice) => choice[depth] === allowed[option]);
  }
  return sample;
}
