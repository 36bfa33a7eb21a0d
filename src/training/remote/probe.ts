import { at, range } from '../../core/arrays.js';
import { RunError } from '../../core/errors.js';
import type { RemoteAdapter } from './adapter.js';

/** The protocol sums a loss over tokens and sequences. SkyRL's JAX back end takes the mean of each. */
export type Reduction = 'sum' | 'mean';

export const STILL = { learningRate: 0, beta1: 0.9, beta2: 0.999, weightDecay: 0, maxGradNorm: 1 };
/** Ids that every vocabulary has. */
export const someTokens = (count: number): number[] => range(count).map((index) => 40 + ((index * 7) % 50));
export const PUSHED = 4;

export const isNear = (value: number, expected: number): boolean => Math.abs(value / expected - 1) < 0.1;

/** Adds the gradient of `advantage` times the log-probability of one token, for each of some copies of a sequence. */
export async function push(adapter: RemoteAdapter, advantage: number, length = 9, copies = 1): Promise<void> {
  const tokens = someTokens(length);
  const logprobs = at(await adapter.pass([{ tokens }]), 0);
  const advantages = logprobs.map((_, position) => (position === PUSHED ? advantage : 0));
  await adapter.pass(range(copies).map(() => ({ tokens, push: { logprobs, advantages } })));
}

/** Found from the gradient's norm, so undefined if the server does not tell that. It spoils the adapter's optimiser. */
export async function reductionOf(scratch: RemoteAdapter): Promise<Reduction | undefined> {
  await push(scratch, 1);
  const single = await scratch.step(STILL);
  if (single === undefined) return undefined;
  await push(scratch, 1, 17, 2);
  const ratio = ((await scratch.step(STILL)) ?? Number.NaN) / single;
  if (isNear(ratio, 2)) return 'sum';
  if (isNear(ratio, 1 / 2)) return 'mean';
  throw new RunError(
    `The server's gradient is neither a sum nor a mean: two sequences of twice the length gave ${ratio.toPrecision(3)} times that of one.`,
  );
}
