import { at } from '../../core/arrays.js';
import type { RemoteAdapter } from './adapter.js';
import { isNear, PUSHED, push, reductionOf, STILL, someTokens } from './probe.js';

interface Check {
  name: string;
  passed: boolean;
  detail: string;
}

/** Room for bf16 and for different kernels. A score that is one token out of place misses by far more. */
const MOST_GAP = 0.25;
const NUDGE = { ...STILL, learningRate: 1e-3, beta1: 0, beta2: 0 };

async function samplerAgrees(adapter: RemoteAdapter, name: string): Promise<Check> {
  const context = someTokens(9);
  const sampler = await adapter.publish();
  const sample = await sampler({ context, maxTokens: 8, temperature: 1, topP: 1, topK: 0, seed: 0, stopTokens: [] });
  const scores = at(await adapter.pass([{ tokens: [...context, ...sample.tokens] }]), 0).slice(context.length - 1);
  const gap = Math.max(...scores.map((score, index) => Math.abs(score - at(sample.logprobs, index))));
  const detail = `The sampler's and the trainer's differ by at most ${gap.toPrecision(2)} over ${scores.length} tokens.`;
  return { name, passed: scores.length > 0 && gap < MOST_GAP, detail };
}

async function scale(adapter: RemoteAdapter): Promise<Check> {
  const name = 'Gradient scale';
  const reduction = await reductionOf(adapter);
  if (!reduction)
    return { name, passed: false, detail: 'The server reports no norm, so its loss is taken to be a sum, unchecked.' };
  const norms: number[] = [];
  for (const advantage of [1, 3]) {
    await push(adapter, advantage);
    norms.push((await adapter.step(STILL)) ?? Number.NaN);
  }
  const ratio = at(norms, 1) / at(norms, 0);
  const kind = reduction === 'sum' ? 'a sum' : 'a mean, which is undone';
  return {
    name,
    passed: isNear(ratio, 3),
    detail: `Its loss is ${kind}. Three times the advantage gave ${ratio.toFixed(2)} times the gradient.`,
  };
}

async function sign(adapter: RemoteAdapter): Promise<Check> {
  const score = async (): Promise<number> => at(at(await adapter.pass([{ tokens: someTokens(9) }]), 0), PUSHED);
  const moves: number[] = [];
  for (const advantage of [-1, 1]) {
    const before = await score();
    await push(adapter, advantage);
    await adapter.step(NUDGE);
    moves.push((await score()) - before);
  }
  const [down, up] = [at(moves, 0), at(moves, 1)];
  const detail = `A penalty moved a log-probability by ${down.toPrecision(2)}, and a reward by ${up.toPrecision(2)}.`;
  return { name: 'Gradient sign', passed: down < 0 && up > 0, detail };
}

/** Tries what training relies on, on an adapter that is then of no use. */
export async function* checkServer(scratch: RemoteAdapter): AsyncGenerator<Check> {
  yield samplerAgrees(scratch, 'Log-probabilities');
  yield scale(scratch);
  yield sign(scratch);
  yield samplerAgrees(scratch, 'After training');
}
