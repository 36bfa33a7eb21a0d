import { mkdir, mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { range, sum } from '../../src/core/arrays.js';
import type { Generation } from '../../src/core/model.js';
import { createRandom } from '../../src/core/random.js';
import type { Engine, EngineOptions } from '../../src/engine/engine.js';
import { type Row, type UpdateSettings, update, updateSettings } from '../../src/training/update.js';
import { runReference, tinyEngine } from '../support/engine.js';
import { type TinyKind, tinyModel } from '../support/tiny-models.js';

interface Case {
  kind: TinyKind;
  path: 'tree' | 'window' | 'flat';
  /** How many of the trained tokens have their products from the sampler. */
  reuses?: 'all' | 'some' | 'none';
  sharedTokens?: number;
  engine?: Partial<EngineOptions>;
  settings?: Partial<UpdateSettings>;
  tolerance?: number;
  /** Gives the rows more than one advantage each. */
  varied?: boolean;
}

const everyTerm = { klWeight: 0.5, entropyWeight: 0.1, importanceCap: 2, dualClip: 1.1, clipLow: 0.05, clipHigh: 0.05 };
const cases: Record<string, Case> = {
  'Llama with LoRA, on enough rows for oneDNN to take the adapter': {
    kind: 'llama',
    path: 'tree',
    reuses: 'all',
    sharedTokens: 260,
  },
  'Llama with biases, published in 16 bits, with KL, checkpointing and little room for reuse': {
    kind: 'llama-bf16',
    path: 'tree',
    reuses: 'some',
    engine: { reuseMegabytes: 0.5, activationCheckpointing: 'always' },
    settings: { klWeight: 0.5 },
  },
  'Llama with a cache so small that the sampler prunes it': {
    kind: 'llama',
    path: 'tree',
    reuses: 'all',
    engine: { samplingMegabytes: 0.1, reuseMegabytes: 50 },
  },
  'Qwen3 with every loss term, in two updates and small chunks': {
    kind: 'qwen3',
    path: 'tree',
    reuses: 'some',
    engine: { chunkTokens: 175 },
    settings: { ...everyTerm, rowsPerUpdate: 6, aggregation: 'seq-mean-token-mean' },
  },
  'Qwen3 with advantages for each token, soft targets and behaviour probabilities, beside every loss term': {
    kind: 'qwen3',
    path: 'tree',
    reuses: 'some',
    settings: { ...everyTerm, rowsPerUpdate: 6 },
    varied: true,
  },
  'Llama fully fine-tuned, with KL and activation checkpointing': {
    kind: 'llama',
    path: 'tree',
    reuses: 'none',
    engine: { finetune: 'full', activationCheckpointing: 'always' },
    settings: { klWeight: 0.5, aggregation: 'seq-mean-token-sum' },
  },
  'Qwen3 in bf16': {
    kind: 'qwen3',
    path: 'tree',
    reuses: 'all',
    sharedTokens: 260,
    engine: { dtype: 'bf16' },
    tolerance: 0.2,
  },
  'Llama fully fine-tuned in bf16': {
    kind: 'llama',
    path: 'tree',
    reuses: 'none',
    engine: { dtype: 'bf16', finetune: 'full' },
    tolerance: 0.2,
  },
  'Granite, which scales its logits, with checkpointing and little room for reuse': {
    kind: 'granite',
    path: 'tree',
    reuses: 'some',
    sharedTokens: 260,
    engine: { reuseMegabytes: 0.5, activationCheckpointing: 'always' },
  },
  'GPT-2, with learnt positions': { kind: 'gpt2', path: 'tree', reuses: 'all' },
  'Gemma 3, with a sliding window': { kind: 'gemma3', path: 'window' },
  'Mistral, with a sliding window': { kind: 'mistral', path: 'window' },
  'LFM2, a hybrid with convolutions': { kind: 'lfm2', path: 'flat', reuses: 'none' },
  'Qwen3.5, a hybrid with linear attention': {
    kind: 'qwen3.5',
    path: 'flat',
    reuses: 'none',
    engine: { chunkTokens: 100 },
  },
};

const choices = [
  [10, 11, 2],
  [10, 12, 13, 14, 2],
  [10, 12, 13, 15, 2],
  [20, 2],
];

/** Two-turn episodes: short ones that fit a sliding window, and long ones that span several attention blocks. */
async function sampleRows(engine: Engine, round: number, sharedTokens = 140): Promise<Row[]> {
  const random = createRandom(round);
  const words = (count: number) => range(count).map(() => 5 + random.int(400));
  const shared = words(sharedTokens);
  const prompts = [words(2), [...shared, ...words(9)], [...shared, ...words(4)]];
  const turn = async (contexts: number[][], limited: (index: number) => boolean): Promise<Generation[]> => {
    const requests = contexts.map((context, index) => ({
      ...{ context, maxTokens: 5, temperature: index % 2 ? 0.6 : 1.3, topP: index % 3 ? 1 : 0.9, topK: 0 },
      ...{ seed: random.int(1e9), stopTokens: [2], choices: limited(index) ? choices : undefined },
    }));
    return (await engine.sample(requests)).map((sample, index) => ({ ...requests[index], ...sample }));
  };
  const first = await turn(
    range(12).map((index) => prompts[index % 3]),
    (index) => index % 4 === 0,
  );
  // Every fifth history is rewritten, as a template that drops reasoning would.
  const histories = first.map(({ context, tokens }, index) => [...context, ...tokens.slice(index % 5 ? 0 : 1), 7, 8]);
  const second = await turn(histories, (index) => index % 4 === 1);
  return first.map((generation, index) => ({
    generations: [generation, second[index]],
    advantage: index % 6 === 5 ? 0 : random() * 2 - 1,
    ...(index === 3 && { entropyWeight: -0.2 }),
  }));
}

/** Rows in turn get an advantage for each token, soft targets, and a behaviour probability on either side of the cap. */
function vary(row: Row, index: number): Row {
  const random = createRandom('varied', index);
  const tokens = row.generations.flatMap((generation) => generation.tokens);
  const sampled = sum(row.generations.flatMap(({ logprobs }) => logprobs));
  const chancesAt = (token: number) => [token, 10, 12, 20, 99].map((token) => ({ token, probability: random() / 2 }));
  return {
    ...row,
    ...(index % 2 === 0 && { advantage: tokens.map(() => random() * 2 - 1) }),
    ...(index % 3 === 0 && { softTargets: tokens.map(chancesAt) }),
    ...(index % 5 < 2 && { behaviourLogprob: sampled + (index % 5 ? 0.5 : -3) }),
  };
}

let scratch: string;
beforeAll(async () => {
  scratch = await mkdtemp(join(tmpdir(), 'seasoned-gradients-'));
});
afterAll(() => rm(scratch, { recursive: true, force: true }));

interface Result {
  treeDepth: number;
  metrics: Record<string, number>;
  gradientError: number;
  samplerError: number;
}

/** Updates each case's model, and then has one process of stock Transformers check them all. */
async function resultsOf(some: Case[]): Promise<Result[]> {
  const folder = await mkdtemp(join(scratch, 'cases-'));
  const [jobs, results] = [[], []];
  for (const { kind, sharedTokens, engine: options, settings: given, varied } of some) {
    const engine = await tinyEngine(kind, options);
    try {
      const settings = { ...updateSettings.parse({ ...given, beta1: 0, maxGradNorm: 1e9 }), learningRate: 1e-3 };
      const [before, after] = ['before', 'after'].map((when) => join(folder, `${jobs.length}-${when}`));
      await Promise.all([mkdir(before), mkdir(after)]);
      await engine.clearCache(true);
      // A first update moves the adapter off zero, and the weights away from the KL term's.
      await update(engine, await sampleRows(engine, 0), settings);
      await engine.save(before);
      const sampled = await sampleRows(engine, 1, sharedTokens);
      const rows = varied ? sampled.map(vary) : sampled;
      results.push({ treeDepth: engine.info.treeDepth, metrics: await update(engine, rows, settings) });
      await engine.save(after);
      jobs.push({ model: await tinyModel(kind), before, after, rows, settings });
    } finally {
      await engine.close();
    }
  }
  await writeFile(join(folder, 'jobs.json'), JSON.stringify(jobs));
  const references = await runReference(new URL('flat_reference.py', import.meta.url), join(folder, 'jobs.json'));
  return results.map((result, index) => ({ ...result, ...references[index] }));
}

it('moves no weight without an advantage, whatever KL or entropy term is on', { tags: 'slow' }, async () => {
  const engine = await tinyEngine('llama');
  onTestFinished(() => engine.close());
  const settings = { ...updateSettings.parse({ klWeight: 0.5, entropyWeight: 0.1 }), learningRate: 1e-3 };
  const rows = await sampleRows(engine, 0);
  const flat = rows.map((row) => ({ ...row, advantage: 0 }));
  const cancelling = [0.1, 0.2, -0.3].map((advantage) => ({ ...rows[0], advantage }));
  const unchosen = [...flat, { generations: [], advantage: 1 }];
  const weights = async () => {
    const folder = await mkdtemp(join(scratch, 'weights-'));
    await engine.save(folder);
    return readFile(join(folder, 'weights', 'adapter_model.safetensors'), 'base64');
  };
  const start = await weights();
  // After a real step, Adam has momentum and the KL term has a gradient.
  expect((await update(engine, rows, settings)).updates).toBe(1);
  const moved = await weights();
  for (const batch of [flat, cancelling, unchosen])
    expect(await update(engine, batch, settings)).toEqual({ updates: 0 });
  expect([moved === start, moved === (await weights())]).toEqual([false, true]);
  const halves = { ...settings, rowsPerUpdate: rows.length };
  expect((await update(engine, [...flat, ...rows, ...flat], halves)).updates).toBe(1);
});

it('denies reuse to a model that runs one layer twice, and the tree to one that ignores positions', {
  tags: 'slow',
}, async () => {
  const { plain, shared, deaf } = await runReference(
    new URL('probed_models.py', import.meta.url),
    await tinyModel('granite'),
  );
  expect(plain).toMatchObject({ tree: true, reuse: true });
  expect([shared, deaf]).toEqual([
    { ...plain, reuse: false },
    { ...plain, tree: false, reuse: false },
  ]);
});

it('multiplies by frozen weights as exactly as fp32 does, however they are held', { tags: 'slow' }, async () => {
  const errors = Object.entries<number>(await runReference(new URL('projection_errors.py', import.meta.url)));
  expect([errors.length, errors.filter(([, error]) => error > 1e-6)]).toEqual([38, []]);
});

function compare(named: [string, Case][]): void {
  let results: Result[];
  beforeAll(async () => {
    results = await resultsOf(named.map(([, test]) => test));
  });

  const rows = named.map(([name, test], index) => ({ name, ...test, index }));
  describe.each(rows)('$name', ({ path, reuses, index, settings, tolerance = 2e-4 }) => {
    it(`takes the ${path} path`, () => {
      expect(results[index].treeDepth).toBe({ tree: 2 ** 30, window: 8, flat: 0 }[path]);
    });

    if (reuses) {
      it(`reuses ${reuses} of the sampler's work`, () => {
        expect({ 0: 'none', 1: 'all' }[results[index].metrics.reusedShare] ?? 'some').toBe(reuses);
      });
    }

    it("has autograd's gradient on the flat batch", () => {
      expect(results[index].gradientError).toBeLessThan(tolerance);
      if (settings?.klWeight) expect(results[index].metrics.kl).toBeGreaterThan(1e-3);
      if (settings?.rowsPerUpdate) expect(results[index].metrics.clipped).toBeGreaterThan(0.05);
    });

    it("samples with the trainer's and the stock model's log-probabilities", () => {
      expect(results[index].metrics.samplerGap).toBeLessThan(tolerance);
      expect(results[index].samplerError).toBeLessThan(tolerance * 2);
    });
  });
}

const [usual, ...others] = Object.entries(cases);
describe('the usual case', () => compare([usual]));
describe('the other models and settings', { tags: 'slow' }, () => compare(others));
