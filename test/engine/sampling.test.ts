import { afterAll, beforeAll, expect, it, onTestFinished, vi } from 'vitest';
import { groupBy, range, sum } from '../../src/core/arrays.js';
import { OverrunError } from '../../src/core/errors.js';
import type { Model } from '../../src/core/model.js';
import type { Engine, SampleRequest } from '../../src/engine/engine.js';
import { type LocalRequest, localModel } from '../../src/models/local/model.js';
import { type ChatTokenizer, loadTokenizer } from '../../src/models/local/tokenizer.js';
import { runReference, tinyEngine } from '../support/engine.js';
import { near } from '../support/numbers.js';
import { tinyModel } from '../support/tiny-models.js';

let engine: Engine;
let tokenizer: ChatTokenizer;
let model: Model;
const batches: number[] = [];
const messages = [{ role: 'user' as const, content: 'Say something.' }];
const request = (fields: Partial<SampleRequest>): SampleRequest => ({
  ...{ context: [5, 6, 7], maxTokens: 1, temperature: 1, topP: 1, topK: 0, seed: 0, stopTokens: [] },
  ...fields,
});

beforeAll(async () => {
  // A cache this small makes large batches run in several waves.
  engine = await tinyEngine('llama', { trainable: false, samplingMegabytes: 0.2 });
  tokenizer = await loadTokenizer(await tinyModel('llama'));
  const sample = (requests: readonly SampleRequest[]) => {
    batches.push(requests.length);
    return engine.sample(requests);
  };
  model = localModel({ name: 'tiny', engine: { sample }, tokenizer, contextTokens: 100, cacheTokens: 1000 });
});

afterAll(() => engine.close());

async function frequencies(fields: Partial<SampleRequest>, draws = 3000) {
  const samples = await engine.sample(range(draws).map((seed) => request({ ...fields, seed })));
  const groups = [...groupBy(samples, ({ tokens }) => String(tokens)).values()];
  return groups
    .map((group) => ({ seen: group.length / draws, stated: Math.exp(sum(group[0].logprobs)) }))
    .sort((left, right) => right.stated - left.stated);
}

it('draws choices as often as their log-probabilities say, and those sum to 1', async () => {
  const choices = [
    [10, 2],
    [10, 11, 2],
    [10, 11, 12, 2],
    [20, 21, 2],
  ];
  const outcomes = await frequencies({ choices, maxTokens: 4, temperature: 3 });
  expect(outcomes).toHaveLength(4);
  expect(sum(outcomes.map(({ stated }) => stated))).toBeCloseTo(1, 5);
  for (const { seen, stated } of outcomes) expect(Math.abs(seen - stated)).toBeLessThan(0.03);
});

it('samples each batch from its own choices, whichever sets it has kept', async () => {
  const [a, b, c] = [[[10, 2]], [[11, 2]], [[12, 2]]];
  for (const sets of [[a, b], [b, c, a], [undefined], [c], [a, c]]) {
    const samples = await engine.sample(sets.map((choices) => request({ choices, maxTokens: 2 })));
    for (const [index, set] of sets.entries()) if (set) expect(samples[index].tokens).toEqual(set[0]);
  }
});

it('keeps the likeliest tokens under top-k and top-p, and only the likeliest when greedy', async () => {
  const temperature = 0.3;
  const all = (await frequencies({ temperature })).map(({ stated }) => stated);
  const topK = await frequencies({ temperature, topK: 3 });
  expect(topK.map(({ stated }) => stated)).toEqual(near(all.slice(0, 3), 5));
  expect(Math.abs(topK[0].seen - all[0] / sum(all.slice(0, 3)))).toBeLessThan(0.03);
  expect(await frequencies({ temperature, topP: all[0] + all[1] / 2 })).toHaveLength(2);
  const [greedy, likeliest] = await engine.sample([
    request({ temperature: 0, seed: 1 }),
    request({ topK: 1, seed: 2 }),
  ]);
  expect(greedy.tokens).toEqual(likeliest.tokens);
});

it('samples the same from a seed alone, in a batch beyond its cache, and from a warm cache', async () => {
  const contexts = range(60).map((index) => range(30 + (index % 7)).map((at) => 5 + at + (at > 20 ? index % 5 : 0)));
  const requests = contexts.map((context, seed) => request({ context, seed, maxTokens: 20 }));
  expect(engine.info.cacheTokens).toBeLessThan(60 * 20);
  const together = await engine.sample(requests);
  for (const index of [0, 31, 31, 59]) {
    const [alone] = await engine.sample([requests[index]]);
    expect(alone).toEqual({ ...together[index], logprobs: near(together[index].logprobs, 4) });
  }
});

it('computes only the new tokens of each turn, and several tokens a pass where a lone reply repeats earlier text', {
  tags: 'slow',
}, async () => {
  const tokens = [...range(8), ...range(8)];
  expect(await runReference(new URL('counted_sampling.py', import.meta.url))).toEqual({
    // At the fourth turn the cache holds only two, which go on. The third is read again.
    allGoOn: [30, 30, 30, 60],
    oneEnds: [30, 30, 30, 20],
    repeating: { passes: 4, tokens },
    misleading: { passes: 12, tokens },
  });
});

it('samples the same alone, where it guesses ahead, as beside another, where it does not', async () => {
  const context = range(40).map((at) => 5 + (at % 7));
  for (const temperature of [0, 0.05, 1]) {
    const asked = request({ context, temperature, maxTokens: 60, seed: 3 });
    const [together] = await engine.sample([asked, { ...asked, seed: 4 }]);
    await engine.clearCache();
    const [first] = await engine.sample([{ ...asked, maxTokens: 30 }]);
    const [second] = await engine.sample([{ ...asked, context: [...context, ...first.tokens], maxTokens: 30 }]);
    expect([...first.tokens, ...second.tokens]).toEqual(together.tokens);
    expect([...first.logprobs, ...second.logprobs]).toEqual(near(together.logprobs, 3));
  }
});

it('samples the same from many long, unrelated contexts together as from each alone', { tags: 'slow' }, async () => {
  const roomy = await tinyEngine('llama', { trainable: false });
  onTestFinished(() => roomy.close());
  // Some keys are seen by all, some by a third, and the rest by one.
  const contexts = range(40).map((index) => [
    5,
    6,
    ...range(9).map((at) => 7 + (index % 3) + at),
    ...range(70 + index).map((at) => 7 + ((index * (at + 1)) % 97)),
  ]);
  const requests = contexts.map((context, seed) => request({ context, seed, maxTokens: 4 }));
  const together = await roomy.sample(requests);
  for (const [index, asked] of requests.entries()) {
    const [alone] = await engine.sample([asked]);
    expect(alone).toEqual({ ...together[index], logprobs: near(together[index].logprobs, 4) });
  }
});

it('ends at a stop token, and otherwise says that it was cut off', async () => {
  const [long] = await engine.sample([request({ maxTokens: 6 })]);
  const [short] = await engine.sample([request({ maxTokens: 6, stopTokens: [long.tokens[2]] })]);
  expect([long.stop, long.tokens.length]).toEqual(['length', 6]);
  expect([short.stop, short.tokens]).toEqual(['end', long.tokens.slice(0, 3)]);
});

it('runs concurrent calls as one batch, and returns choices as they were given', async () => {
  const choices = ['yes', 'yes, but', ' née ☃ '];
  batches.length = 0;
  const replies = await Promise.all(
    range(200).map((seed) => model.generate({ messages, choices, seed, temperature: 9 })),
  );
  expect(batches).toEqual([200]);
  expect(new Set(replies.map(({ text }) => text))).toEqual(new Set(choices));
});

it('cuts a reply at a stop string, and keeps the ids that were sampled', async () => {
  const whole = await model.generate({ messages, seed: 3, maxTokens: 60 });
  const stop = whole.text.slice(-40).match(/[a-z]{3,}/)?.[0] ?? '';
  const cut = await model.generate({ messages, seed: 3, maxTokens: 60, stop: [stop] });
  expect(cut).toMatchObject({ text: whole.text.split(stop)[0], stop: 'end' });
  const ids = cut.generation?.tokens ?? [];
  expect(ids.length).toBeGreaterThan(16);
  expect(ids).toEqual(whole.generation?.tokens.slice(0, ids.length));
  // Random bytes do not survive decoding, so training on re-encoded text would be wrong.
  expect(tokenizer.encode(whole.text)).not.toEqual(whole.generation?.tokens);
});

it('stops at the end of the context, and refuses a prompt that fills it', async () => {
  const { usage, stop } = await model.generate({ messages, seed: 3, maxTokens: 500 });
  expect([usage.input + usage.output, stop]).toEqual([100, 'length']);
  const long = [{ role: 'user' as const, content: 'word '.repeat(200) }];
  await expect(model.generate({ messages: long })).rejects.toBeInstanceOf(OverrunError);
  const encoded = vi.spyOn(tokenizer, 'demonstrated');
  await expect(model.generate({ messages, choices: ['word '.repeat(1e6)] })).rejects.toBeInstanceOf(OverrunError);
  const forced: LocalRequest = {
    messages,
    tools: Object.fromEntries(range(50).map((n) => [`t${n}`, {}])),
    mustCall: true,
  };
  await expect(model.generate(forced)).rejects.toBeInstanceOf(OverrunError);
  expect(encoded).not.toHaveBeenCalled();
});

it("gives a base model's choices the tokens that its demonstrations have, and its replies no leading space", async () => {
  const plain = await loadTokenizer(await tinyModel('gpt2'));
  const [{ tokens }] = plain.demonstrated({ messages: [...messages, { role: 'assistant', content: 'left' }] });
  const sample = async ([{ choices }]: readonly SampleRequest[]) => [
    { tokens: [...(choices?.[0] ?? tokens)], logprobs: [], stop: 'end' as const },
  ];
  const base = localModel({ name: 'base', engine: { sample }, tokenizer: plain, contextTokens: 99, cacheTokens: 99 });
  expect(plain.decode(tokens)).toBe(' left');
  expect(await base.generate({ messages, choices: ['left'] })).toMatchObject({ text: 'left', generation: { tokens } });
  expect(await base.generate({ messages })).toMatchObject({ text: 'left' });
});
