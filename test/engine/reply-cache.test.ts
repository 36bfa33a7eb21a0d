import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import type { Sample, SampleRequest } from '../../src/engine/engine.js';
import { cachedSampling } from '../../src/engine/reply-cache.js';
import { temporaryTree } from '../support/temporary-tree.js';

const request = (fields: Partial<SampleRequest> = {}): SampleRequest => ({
  ...{ context: [5, 6], maxTokens: 4, temperature: 0, topP: 1, topK: 0, seed: 0, stopTokens: [] },
  ...fields,
});

/** Each reply of the engine is the next number, so a repeated one came from the cache. */
function setUp(mostReplies?: number) {
  const file = join(temporaryTree(), 'cache', 'replies.sqlite');
  let count = 0;
  const sample = async (requests: readonly SampleRequest[]): Promise<Sample[]> =>
    requests.map(() => ({ tokens: [count++, 31337], logprobs: [-1, -2], stop: 'end' }));
  const ask = async (requests: SampleRequest[], model = 'a') =>
    (await cachedSampling(sample, model, file, mostReplies)(requests)).map(({ tokens }) => tokens[0]);
  return { file, ask };
}

it('answers from the file only where the model and all that decides the reply are the same', async () => {
  const { ask } = setUp();
  expect(await ask([request(), request({ temperature: 1 })])).toEqual([0, 1]);
  const others = [{ context: [5, 7] }, { maxTokens: 5 }, { choices: [[1]] }, { temperature: 1, seed: 1 }].map(request);
  expect(await ask([...others, request({ seed: 9 }), request({ temperature: 1 })])).toEqual([2, 3, 4, 5, 0, 1]);
  expect(await ask([request()], 'b')).toEqual([6]);
});

it('holds no reply that can be read without its prompt, and only the newest', async () => {
  const { file, ask } = setUp(2);
  const requests = [1, 2, 3].map((token) => request({ context: [token] }));
  await ask(requests);
  expect(readFileSync(file, 'latin1')).not.toMatch(/31337|tokens/);
  expect(await ask(requests)).toEqual([3, 1, 2]);
});

it('samples afresh where the file is damaged', async () => {
  const { file, ask } = setUp();
  await ask([request()]);
  writeFileSync(file, 'not a database, though it was one');
  expect(await ask([request()])).toEqual([1]);
});
