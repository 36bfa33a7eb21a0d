// The probabilities of given tokens, with no gradient.
import { at } from '../core/arrays.js';
import type { Generation } from '../core/model.js';
import type { Engine, EngineInfo, TokenChance } from '../engine/engine.js';
import { pack } from './packing.js';

export interface ScoreOptions {
  /** `initial` is the frozen weights that the run started from. Default `current`. */
  weights?: 'current' | 'initial';
  /** How many of the likeliest tokens to list for each place. Default 0. */
  likeliest?: number;
}

/** One token of a reply, at the temperature and among the choices that it was sampled with. */
export interface TokenScore {
  token: number;
  logprob: number;
  entropy: number;
  /** In order, from the likeliest. */
  likeliest: TokenChance[];
}

type Scorer = Pick<Engine, 'forward'> & { readonly info: Pick<EngineInfo, 'chunkTokens' | 'treeDepth'> };

/** For each row, a score for every token of its generations in turn. A token that the choices forced is certain. */
export async function scoreTokens(
  engine: Scorer,
  rows: readonly (readonly Generation[])[],
  { weights = 'current', likeliest: count = 0 }: ScoreOptions = {},
): Promise<TokenScore[][]> {
  const certain = (token: number): TokenScore => {
    return { token, logprob: 0, entropy: 0, likeliest: count > 0 ? [{ token, probability: 1 }] : [] };
  };
  const items = rows.map((row) => row.map((generation) => ({ generation, scores: generation.tokens.map(certain) })));
  for (const chunk of pack(items.flat(), engine.info)) {
    const { logprobs, entropies, likeliest } = await engine.forward(chunk, weights, count);
    for (const { item, position, target } of chunk.uses) {
      const [logprob, entropy] = [at(logprobs, target), at(entropies, target)];
      Object.assign(at(item.scores, position), { logprob, entropy, likeliest: likeliest?.[target] ?? [] });
    }
  }
  return items.map((row) => row.flatMap(({ scores }) => scores));
}
