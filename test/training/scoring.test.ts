// What a method can ask beyond plain policy gradient, through the public step and a real engine.
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { expect, it } from 'vitest';
import { at, range, sum } from '../../src/core/arrays.js';
import { defineEnvironment, defineMethod, type Step, type TokenScore, train } from '../../src/index.js';
import { startMethod } from '../methods/support.js';
import { cliJson, metricsOf } from '../support/cli.js';
import { near } from '../support/numbers.js';
import { scriptedModel } from '../support/scripted-model.js';
import { temporaryTree } from '../support/temporary-tree.js';
import { tinyModel } from '../support/tiny-models.js';

const COLOURS = ['red', 'green', 'blue'];
const messages = [{ role: 'user' as const, content: 'Which label?' }];
const task = { id: 'a', prompt: 'Which label?' };
const environment = defineEnvironment({
  tasks: { train: [task], test: [{ id: 'b', prompt: 'Which?' }] },
  async run(_, { model }) {
    await model.generate({ messages, choices: COLOURS });
    await model.generate({ messages, maxTokens: 3 });
    return { reward: 1 };
  },
});
const choosing = (content: string) => ({
  conversation: { messages: [...messages, { role: 'assistant' as const, content }] },
  choices: COLOURS,
});
const logprobsOf = (tokens: TokenScore[]) => tokens.map(({ logprob }) => logprob);
const chancesOf = async (score: Step['score']) =>
  (await score(COLOURS.map(choosing))).map((tokens) => Math.exp(sum(logprobsOf(tokens))));

async function inOneStep(step: (step: Step) => Promise<void>, runSettings = {}) {
  const method = defineMethod({ name: 'probe', start: () => ({ step }) })();
  const options = { method, environment, model: await tinyModel('llama'), steps: 1, out: temporaryTree() };
  await train({ ...options, runSettings: { threads: 1, ...runSettings } });
}

it('scores given tokens as they were sampled, under other contexts, and under the starting weights', () =>
  inOneStep(async ({ rollout, score, learn }) => {
    const guidance = 'The answer is yes.';
    const [episode, guided] = await rollout([
      { task, sampling: { temperature: 0.7 } },
      { task, guidance },
    ]);
    const sampled = ({ calls }) =>
      near(
        calls.flatMap(({ generation }) => generation.logprobs),
        4,
      );
    const context = () => [{ role: 'user' as const, content: `Which label?\n\n${guidance}` }];
    const rows = [
      { episode },
      { episode: guided, guidance },
      { episode: guided, context },
      { episode: guided, unguided: true },
    ];
    const scores = (await score(rows)).map(logprobsOf);
    expect(scores.slice(0, 3)).toEqual([sampled(episode), sampled(guided), sampled(guided)]);
    expect(scores[3]).not.toEqual(sampled(guided));

    const [tokens] = await score([{ episode }], { likeliest: 1000 });
    for (const { token, logprob, entropy, likeliest } of tokens) {
      const chances = likeliest.map(({ probability }) => probability);
      expect(chances).toEqual(chances.toSorted((left, right) => right - left));
      expect([sum(chances), -sum(chances.map((chance) => chance * Math.log(chance)))]).toEqual(near([1, entropy], 3));
      expect(likeliest.find((one) => one.token === token)?.probability).toBeCloseTo(Math.exp(logprob), 5);
    }

    await learn([{ episode, advantage: 1 }], { learningRate: 1e-2 });
    const [[now], [frozen]] = await Promise.all([score([{ episode }]), score([{ episode }], { weights: 'initial' })]);
    expect(logprobsOf(frozen)).toEqual(sampled(episode));
    expect(sum(logprobsOf(now))).toBeGreaterThan(sum(logprobsOf(frozen)) + 0.01);
  }));

it('weighs a logged choice by its probability, and learns a soft target', { tags: 'slow' }, () =>
  inOneStep(async ({ score, learn }) => {
    const chances = await chancesOf(score);
    expect(sum(chances)).toBeCloseTo(1, 5);
    const normOf = async (behaviour?: number) => {
      const row = { ...choosing('red'), advantage: 1, behaviourLogprob: behaviour && Math.log(behaviour) };
      return (await learn([row], { learningRate: 1e-12 })).gradNorm;
    };
    const plain = await normOf();
    expect([(await normOf(0.9)) / plain, (await normOf(1e-9)) / plain]).toEqual(near([at(chances, 0) / 0.9, 2], 3));

    const wanted = [0.1, 0.2, 0.7];
    const scored = await score(COLOURS.map(choosing));
    const fork = at(scored, 0).findIndex(({ logprob }) => logprob < 0);
    const target = scored.map((tokens, colour) => ({ token: at(tokens, fork).token, probability: at(wanted, colour) }));
    const row = { ...choosing('red'), advantage: 1, softTargets: at(scored, 0).map(() => target) };
    for (const _ of range(60)) await learn([row], { learningRate: 1e-3, beta1: 0.5 });
    expect(await chancesOf(score)).toEqual(near(wanted, 1));
  }),
);

it(
  "trains an attempt that had its own choices among those, or unguided among the environment's",
  { tags: 'slow' },
  () =>
    inOneStep(async ({ rollout, score }) => {
      const [episode] = await rollout([{ task, choices: (offered) => offered?.slice(2) }]);
      const scores = await score([
        { episode, call: 0 },
        { episode, call: 0, unguided: true },
      ]);
      expect(episode.calls[0]).toMatchObject({ text: 'blue', choices: COLOURS });
      expect(scores.map((tokens) => Math.exp(sum(logprobsOf(tokens))))).toEqual(
        near([1, at(await chancesOf(score), 2)], 5),
      );
    }),
);

it('refuses rows that do not line up, and scores none that overruns the context', { tags: 'slow' }, () =>
  inOneStep(
    async ({ rollout, score, learn }) => {
      const [episode] = await rollout([{ task }]);
      for (const [row, message] of [
        [{ episode, advantage: [1] }, /advantage has 1 item, and its replies have \d+ tokens/],
        [{ episode, advantage: 1, softTargets: [[0.5]] }, /list of \{ token, probability \}/],
        [{ episode, advantage: [Number.NaN] }, /advantage NaN/],
        [{ episode, advantage: 1, behaviourLogprob: 0.3 }, /logarithm/],
        [{ ...choosing('pink'), advantage: 1 }, /one of them/],
      ]) {
        await expect(learn([row])).rejects.toThrow(message);
      }
      await expect(score([{ episode }], { weights: 'frozen' })).rejects.toThrow(/weights cannot be "frozen"/);
      const [long, short] = await score([{ episode, guidance: 'yes '.repeat(200) }, { episode }]);
      expect([long, short.length > 3]).toEqual([undefined, true]);

      // Only the first turn is too long, so the advantages that are left must be the second's.
      let turn = 0;
      const context = (given) => (turn++ % 2 ? given : [{ role: 'user', content: 'yes '.repeat(200) }]);
      const inFirst = range(short.length).map((place) => Number(place < short.length - 3));
      expect((await learn([{ episode, context, advantage: inFirst }])).updates).toBe(0);
      expect((await learn([{ episode, context, advantage: inFirst.map((one) => 1 - one) }])).updates).toBe(1);
    },
    { contextTokens: 128 },
  ),
);

it('stops the run for choices that leave nothing to choose', async () => {
  const method = defineMethod({ name: 'idle', start: () => ({ step: async () => {} }) })();
  const { rollout } = await startMethod(
    method,
    environment,
    scriptedModel(() => 'red'),
  );
  await expect(rollout([{ task, choices: () => [] }])).rejects.toThrow(/choices\(\) must return one string or more/);
});

it.each([true, false])('trains with the example of self-distillation (soft=%s)', { tags: 'slow' }, async (soft) => {
  const example = readFileSync(fileURLToPath(new URL('../../examples/self-distillation.ts', import.meta.url)), 'utf8');
  expect(example.split('\n').length).toBeLessThan(60);
  // No attempt can succeed, so whatever moves the weights comes from the feedback.
  const hopeless = `export default { tasks: { train: [{ id: 'a', prompt: 'a' }], test: [{ id: 'b', prompt: 'b' }] },
    async run({ prompt }, { model }) {
      await model.generate({ messages: [{ role: 'user', content: prompt }], maxTokens: 4 });
      return { reward: 0, feedback: 'The answer is yes.' };
    } };`;
  const folder = temporaryTree({ 'hopeless.ts': hopeless, 'method.ts': example });
  const command = `train method.ts hopeless.ts --steps 1 --set soft=${soft}`;
  const { run } = await cliJson(folder, command, ['--model', await tinyModel('llama')]);
  const { values } = metricsOf(run).find(({ kind }) => kind === 'train');
  expect(values).toMatchObject({ taught: 1, updates: 1 });
  expect(values.gradNorm).toBeGreaterThan(0);
});
