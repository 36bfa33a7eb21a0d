// A Tinker server as an engine, so that losses, packing and prompts are the same code as on one machine.
import pLimit from 'p-limit';
import { at } from '../../core/arrays.js';
import { RunError } from '../../core/errors.js';
import type { Chunk, Engine, Sample, SampleRequest } from '../../engine/engine.js';
import { batcher } from '../../models/local/batching.js';
import type { TrainingEngine } from '../update.js';
import type { Datum, RemoteAdapter, Sampler } from './adapter.js';
import { type Reduction, reductionOf } from './probe.js';
import type { Session } from './session.js';
import { choose, type Layout, layOut, likeliestOf, type ScoreNext, slopesOf, valuesOf } from './targets.js';

interface RemoteEngine extends TrainingEngine, Pick<Engine, 'sample'> {
  /** Undefined if the server gave no means to find out, and so is taken to sum. */
  readonly reduction: Reduction | undefined;
  /** Readies the latest weights for sampling now, and not when a sample is next wanted. */
  publish(): Promise<unknown>;
}

export interface Checkpoints {
  save(adapter: RemoteAdapter, folder: string): Promise<void>;
  read(folder: string): Promise<{ path: string }>;
}

interface Options {
  seed: number;
  contextTokens: number;
  checkpoints: Checkpoints;
  onWarning(message: string): void;
}

/** Nothing is shared between sequences on a server, so a chunk only bounds what is held here at once. */
const CHUNK_TOKENS = 100_000;
const SAMPLES_AT_ONCE = 256;

/** Undoes the mean that a server takes over each sequence's tokens, and over the step's sequences. */
function asSum(data: readonly Required<Datum>[]): Datum[] {
  return data.map(({ tokens, loss: { logprobs, advantages } }) => ({
    tokens,
    loss: { logprobs, advantages: advantages.map((advantage) => advantage * advantages.length * data.length) },
  }));
}

export async function remoteEngine(
  session: Session,
  { seed, contextTokens, checkpoints, onWarning }: Options,
): Promise<RemoteEngine> {
  const scratch = await session.adapter(seed);
  const reduction = await reductionOf(scratch);
  await scratch.unload();

  let adapter = await session.adapter(seed);
  let reference: ReturnType<Session['adapter']> | undefined;
  let sampler: Promise<Sampler> | undefined;
  let held: { chunk: Chunk; layout: Layout; scores: number[][] } | undefined;
  const gradient: Required<Datum>[] = [];
  /** A sampler is replaced only between batches. */
  const betweenBatches = pLimit(1);
  const publish = (): Promise<Sampler> => {
    sampler ??= adapter.publish();
    return sampler;
  };

  const forks = new Map<string, Promise<number[]>>();
  const scoreForks = batcher<number[][], number[]>(
    async (batch) => {
      const scores = await adapter.pass(batch.flat().map((tokens) => ({ tokens })));
      return batch.map(({ length }) => scores.splice(0, length).map((row) => at(row, row.length - 1)));
    },
    (left, right) => (String(left) < String(right) ? -1 : 1),
  );
  const scoreNext: ScoreNext = (context, tokens) => {
    const key = `${context} ${tokens}`;
    const scores = forks.get(key) ?? scoreForks(tokens.map((token) => [...context, token]));
    forks.set(key, scores);
    return scores;
  };
  async function sampleOne(request: SampleRequest, free: Sampler | undefined): Promise<Sample> {
    if (request.choices) return choose(request, request.choices, scoreNext);
    return (free as Sampler)(request);
  }
  const changed = (): void => {
    sampler = undefined;
    forks.clear();
  };

  return {
    reduction,
    info: { chunkTokens: CHUNK_TOKENS, treeDepth: contextTokens },
    publish: () => betweenBatches(publish),
    sample: (requests) =>
      betweenBatches(async () => {
        const free = requests.some(({ choices }) => !choices) ? await publish() : undefined;
        return pLimit(SAMPLES_AT_ONCE).map(requests, (request) => sampleOne(request, free));
      }),
    clearCache: async () => forks.clear(),
    async forward(chunk, mode, count) {
      if (chunk.targets.some(({ allowed, temperature }) => !allowed && temperature !== 1 && temperature !== 0)) {
        onWarning('The trainer scores text at temperature 1, so the gradient for another temperature is an estimate.');
      }
      if (mode === 'initial') reference ??= session.adapter(seed);
      const scorer = (mode === 'initial' && (await reference)) || adapter;
      const layout = layOut(chunk);
      const scores = await scorer.pass(layout.sequences.map((tokens) => ({ tokens })));
      if (mode === 'train') held = { chunk, layout, scores };
      const values = valuesOf(chunk.targets, layout, scores);
      return count ? { ...values, likeliest: likeliestOf(chunk.targets, layout, scores, count) } : values;
    },
    async backward(derivatives) {
      if (!held) throw new RunError('backward() must follow a forward() for training.');
      const { chunk, layout, scores } = held;
      held = undefined;
      // With the scores that it just gave, the server's ratio is 1, and the gradient is that of our own loss.
      for (const [index, slopes] of slopesOf(chunk.targets, layout, scores, derivatives).entries()) {
        const loss = { logprobs: at(scores, index), advantages: slopes.map((slope) => -slope) };
        if (slopes.some(Boolean)) gradient.push({ tokens: at(layout.sequences, index), loss });
      }
    },
    async step(optimizer) {
      const data = gradient.splice(0);
      if (data.length === 0) return { gradNorm: 0 };
      await adapter.pass(reduction === 'mean' ? asSum(data) : data);
      const gradNorm = await adapter.step(optimizer);
      changed();
      return { gradNorm };
    },
    save: (folder) => checkpoints.save(adapter, folder),
    async restore(folder) {
      const checkpoint = await checkpoints.read(folder);
      if (adapter.isUsed) {
        await adapter.unload();
        adapter = await session.adapter(seed);
      }
      await adapter.load(checkpoint.path);
      changed();
    },
  };
}
