import { expect, it } from 'vitest';
import { range } from '../../src/core/arrays.js';
import { defineEnvironment, erl, evolvingRl, memrl, type Progress, train } from '../../src/index.js';
import { metricsOf } from '../support/cli.js';
import { scriptedModel } from '../support/scripted-model.js';
import { temporaryTree } from '../support/temporary-tree.js';
import { startMethod, useWordEmbedder } from './support.js';

const embedder = useWordEmbedder();

const codes = (count = 12, corrects = true, choices?: string[]) =>
  defineEnvironment({
    tasks: { train: range(count).map((id) => ({ id: `${id}`, prompt: `Open door ${id}.`, family: 'doors' })) },
    async run({ id, prompt }, { model }) {
      const { text } = await model.generate({ messages: [{ role: 'user', content: prompt }], choices });
      const correction = `code${id}`;
      return { reward: Number(text === correction), feedback: `Say ${correction}.`, ...(corrects && { correction }) };
    },
  });
const echo = ({ messages }) => /code\d+/.exec(messages.at(-1).content)?.[0] ?? 'no';
const models = {
  deaf: () => 'no',
  able: echo,
  forgetful: (request) => (request.messages.length > 1 ? 'Try harder.' : echo(request)),
};
const verdictOf = async (method, model: keyof typeof models, environment = codes()) =>
  (await startMethod(method, environment, scriptedModel(models[model]))).check();

it.each([
  ['able', {}, 'note', /can use feedback.*12 tasks.*100% with its own lesson, 100% with the raw feedback, and 0%/],
  ['deaf', {}, 'warning', /cannot use this feedback.*says what is right.*warm start/],
  ['forgetful', {}, 'note', /lessons lose.* 0% with its own lesson, 100%.*will learn from the raw feedback/],
  ['forgetful', { fallback: false }, 'warning', /lessons lose.*fallback=true/],
  ['forgetful', { reflection: false }, 'note', /can use feedback.*scored 100% with the raw/],
])('erl tells of a model that is %s, with %j, in a %s', async (model, settings, kind, message) => {
  expect(await verdictOf(erl({ keepLessons: false, ...settings }), model)).toEqual({
    kind,
    message: expect.stringMatching(message),
  });
});

it.each([
  ['evolving-rl', evolvingRl({ keepLessons: false, retrieval: 'family' })],
  ['memrl', memrl({ embedder, threshold: 0.5 })],
])('%s tells whether the model follows a note, where an answer is known to put in one', async (_, method) => {
  expect(await verdictOf(method, 'able')).toEqual({
    kind: 'note',
    message: expect.stringMatching(/follows notes.*100%.* 0%/),
  });
  expect(await verdictOf(method, 'deaf')).toEqual({
    kind: 'warning',
    message: expect.stringMatching(/does not follow.*warm start/),
  });
  expect(await verdictOf(method, 'deaf', codes(12, false))).toBeUndefined();
  const demonstrate = ({ id }) => ({ messages: [{ role: 'assistant', content: `code${id}` }] });
  expect(await verdictOf(method, 'able', { ...codes(12, false), demonstrate })).toMatchObject({ kind: 'note' });
  expect(await verdictOf(method, 'deaf', codes(7))).toBeUndefined();
});

it('does not warn where a suggestion steers the model without its reading anything', async () => {
  expect(
    await verdictOf(memrl({ embedder, threshold: 0.5 }), 'deaf', codes(12, true, ['no', 'code1'])),
  ).toBeUndefined();
});

it('checks a hosted model only when asked, once, and changes nothing that the run learns or spends', async () => {
  async function run(check?: boolean) {
    const warnings: string[] = [];
    const onProgress = (event: Progress) => void (event.kind === 'warning' && warnings.push(event.message));
    const method = memrl({ embedder, threshold: 0.5, check });
    const model = scriptedModel(({ seed }) => `code${seed % 12}`);
    const { run } = await train({ method, environment: codes(30), model, steps: 2, out: temporaryTree(), onProgress });
    return {
      warned: warnings.filter((text) => text.includes('follow notes')).length,
      steps: metricsOf(run).map(({ tokens, values }) => ({ tokens, values })),
    };
  }
  const [plain, checked] = [await run(), await run(true)];
  expect([plain.warned, checked]).toEqual([0, { warned: 1, steps: plain.steps }]);
});
