import { expect, it, onTestFinished } from 'vitest';
import { range } from '../../src/core/arrays.js';
import { frozenLake, grpo, train } from '../../src/index.js';
import { tinyEngine } from '../support/engine.js';
import { near } from '../support/numbers.js';
import { temporaryTree } from '../support/temporary-tree.js';
import { tinyModel } from '../support/tiny-models.js';

async function started(...[kind, options]: Parameters<typeof tinyEngine>) {
  const engine = await tinyEngine(kind, { trainable: false, ...options });
  onTestFinished(() => engine.close());
  return engine;
}

it.runIf(process.arch === 'x64')(
  'serves 16-bit weights at 8 bits, alike alone and in a batch, and close to the exact ones',
  {
    tags: 'slow',
  },
  async () => {
    const rounded = await started('llama-bf16', { serves: true });
    const exact = await started('llama-bf16', { serves: true, dtype: 'fp32' });
    expect([rounded.info.dtype, exact.info.dtype]).toEqual(['int8', 'fp32']);
    const requests = range(5).map((seed) => ({
      ...{ context: [5, 6, 7 + seed], maxTokens: 20, temperature: 1, topP: 1, topK: 0, seed, stopTokens: [] },
    }));
    const together = await rounded.sample(requests);
    for (const [index, request] of requests.entries()) {
      const [alone] = await rounded.sample([request]);
      expect(alone).toEqual({ ...together[index], logprobs: near(together[index].logprobs, 4) });
      const tokens = [...request.context, ...alone.tokens];
      const targets = alone.tokens.map((token, place) => ({ node: place + 2, token, temperature: 1 }));
      const { logprobs } = await exact.forward(
        { tokens, parents: tokens.map((_, node) => node - 1), targets },
        'current',
      );
      const worst = Math.max(...logprobs.map((logprob, place) => Math.abs(logprob - alone.logprobs[place])));
      expect([worst > 1e-4, worst < 0.2]).toEqual([true, true]);
    }
  },
);

it('keeps fp32 weights exact, and refuses int8 where it cannot be had', { tags: 'slow' }, async () => {
  expect((await started('llama', { serves: true })).info.dtype).toBe('fp32');
  await expect(started('gpt2', { dtype: 'int8' })).rejects.toThrow('dtype=int8 is for Llama, Mistral and Qwen');
  const options = {
    method: grpo(),
    environment: frozenLake,
    model: await tinyModel('llama'),
    out: `${temporaryTree()}/run`,
  };
  await expect(train({ ...options, runSettings: { dtype: 'int8' } })).rejects.toThrow('int8 is for sampling alone');
});
