import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it, vi } from 'vitest';
import { at, range, sum } from '../../src/core/arrays.js';
import { OverrunError } from '../../src/core/errors.js';
import {
  defineEnvironment,
  erl,
  evaluate,
  InputError,
  type Model,
  type Progress,
  train,
  workshop,
} from '../../src/index.js';
import { compact, full, PAPER_RULES, rowsOf } from '../../src/methods/erl.js';
import { exportSkills } from '../../src/runs/export.js';
import { RunFolder } from '../../src/runs/folder/folder.js';
import { lossSettings, tokenLoss, tokenWeights } from '../../src/training/loss.js';
import { near } from '../support/numbers.js';
import { scriptedModel } from '../support/scripted-model.js';
import { temporaryTree } from '../support/temporary-tree.js';
import { episodeWith, followsNotes, sentBy, startMethod, useWordEmbedder } from './support.js';

const embedder = useWordEmbedder();
const everything = { trainReflections: true, distillation: true };

function chainsWith(rewards: [first: number | null, retry?: number | null][]) {
  return rewards.map(([first, retry]) => ({
    task: { id: 't', prompt: '' },
    slot: 0,
    attempt: episodeWith(first),
    ...(retry !== undefined && { reflection: episodeWith(retry), retry: episodeWith(retry) }),
  }));
}

describe('rows', () => {
  it("give the authors' advantages and loss", () => {
    const advantages = rowsOf(chainsWith([[1], [0, 1], [0, 0], [0, 1]]), everything).map((row) => row.advantage);
    const stage = [0.5773, -1.1547, 0.5773];
    expect(advantages).toEqual(near([1.5, -0.5, -0.5, -0.5, ...stage, ...stage, 1, 0, 1], 3));

    const lengths = [10, 20, 20, 20, 30, 30, 30, 10, 20, 10, 10, 20, 10];
    const lossOf = (advantage: number) =>
      tokenLoss({ current: -1, old: -1, entropy: 0 }, advantage, lossSettings.parse({})).value;
    const weights = tokenWeights(lengths, 'seq-mean-token-sum');
    const loss = sum(advantages.map((advantage, row) => lossOf(advantage) * at(lengths, row) * at(weights, row)));
    expect(loss).toBeCloseTo(0.5036, 3);
  });

  it('give a lone retry its reward, weigh distillation by it, and leave out what was not scored', () => {
    const rows = rowsOf(chainsWith([[0, 0.8], [0, null], [null]]), everything);
    expect(rows.map((row) => row.advantage)).toEqual(near([0, 0, 0.8, 0.8, 0.8], 4));
    expect(rows.map((row) => 'unguided' in row)).toEqual([false, false, false, false, true]);
  });
});

describe('a step', () => {
  const start = (settings: Parameters<typeof erl>[0], answer = followsNotes) =>
    startMethod(
      erl({ ...PAPER_RULES, keepLessons: false, tasksPerStep: 1, groupSize: 2, ...settings }),
      workshop,
      scriptedModel(answer),
    );
  const kindsOf = (rows: { episode: { role: string }; unguided?: boolean }[]) => [
    ...new Set(rows.map(({ episode, unguided }) => (unguided ? 'distilled' : episode.role))),
  ];

  it('reflects on a failure, retries under the reflection alone, and rewards it with the retry', async () => {
    const { rows, episodes, metrics } = await (await start({})).step();
    const [attempt, reflection, retry] = ['attempt', 'reflection', 'retry'].map((role) =>
      episodes.find((e) => e.role === role),
    );
    expect([attempt?.reward, reflection?.reward, retry?.reward]).toEqual([0, 1, 1]);
    expect(sentBy(reflection)).toContain(attempt?.feedback);
    expect(sentBy(retry)).toBe(`${sentBy(attempt)}\n\nTip: ${reflection?.calls[0]?.text}`);
    expect(retry?.from).toMatchObject({ role: 'reflection' });
    expect(metrics).toEqual({ rewardAfterReflection: 1, retried: 1, groupsWithoutSignal: 0 });
    expect(kindsOf(rows)).toEqual(['attempt', 'reflection', 'retry', 'distilled']);
  });

  it.each([
    [{ distillation: false }, ['attempt', 'reflection', 'retry']],
    [{ trainReflections: false }, ['attempt', 'retry', 'distilled']],
    [{ reflection: false }, ['attempt', 'retry', 'distilled']],
    [{ successReward: 0 }, ['attempt']],
  ])('with %o trains %o', async (settings, kinds) => {
    expect(kindsOf((await (await start(settings)).step()).rows)).toEqual(kinds);
  });

  it.each([
    [{}, 1],
    [{ successReward: 0.5 }, 0],
  ])('with %o retries a share of %d of attempts that earn half', async (settings, retried) => {
    const environment = defineEnvironment({
      tasks: { train: [{ id: 'a', prompt: 'Go.' }] },
      async run({ prompt }, { model }) {
        await model.generate({ messages: [{ role: 'user', content: prompt }] });
        return { reward: 0.5, feedback: 'Half right.' };
      },
    });
    const method = erl({ keepLessons: false, tasksPerStep: 1, groupSize: 2, ...settings });
    const { step } = await startMethod(
      method,
      environment,
      scriptedModel(() => 'Gone.'),
    );
    expect((await step()).metrics.retried).toBe(retried);
  });

  it('without reflection retries with the raw feedback', async () => {
    const { episodes } = await (await start({ reflection: false })).step();
    expect(episodes.map(({ role }) => role)).toEqual(['attempt', 'attempt', 'retry', 'retry']);
    expect(sentBy(episodes[2])).toContain(`You tried: saw drill glue\n${episodes[0]?.feedback}`);
  });

  it.each([true, false, undefined])(
    'shows a lesson that worked to the next reflection alone (memory=%s)',
    async (memory) => {
      const { step } = await start({ memory, memorySlots: 1, groupSize: 1 });
      const lesson = (await step(1)).episodes[1]?.calls[0]?.text;
      const { episodes } = await step(2);
      expect(episodes.map((episode) => sentBy(episode).includes(`Old tip: ${lesson}`))).toEqual([
        false,
        memory === true,
        false,
      ]);
    },
  );

  it('does not remember a lesson that failed', async () => {
    const { step } = await start({ memorySlots: 1, groupSize: 1 }, () => 'saw saw saw');
    await step(1);
    expect(sentBy((await step(2)).episodes[1])).not.toContain('Old tip');
  });

  it('keeps the first attempt when its reflection does not fit the context', async () => {
    const { step } = await start({}, ({ messages }) => {
      if (messages.length > 2) throw new OverrunError('context', 'Too long.');
      return 'saw drill glue';
    });
    expect(kindsOf((await step()).rows)).toEqual(['attempt']);
  });

  it('with the full prompts replaces only what the environment lets it, and keeps a $ as text', async () => {
    const reflect = 'Hm. <prompt> Spend $& wisely. </prompt> <prompt>No.</prompt>';
    const { step } = await start({ prompts: 'full' }, ({ messages }) => (messages.length === 1 ? reflect : 'saw'));
    const { episodes } = await step();
    expect(sentBy(episodes[2])).toContain('>You run a workshop.</earlier_instructions>');
    expect(sentBy(episodes[4])).toBe(sentBy(episodes[0]).split('You run a workshop.').join('Spend $& wisely.'));
  });

  it('records why a reflection held no lesson, and still rewards it with the retry', async () => {
    const { episodes } = await (await start({ prompts: 'full' }, () => 'Try harder.')).step();
    expect(episodes[2]).toMatchObject({ role: 'reflection', reward: 0, error: expect.stringContaining('<prompt>') });
  });

  it('takes your own prompts, and refuses a placeholder that it does not know', async () => {
    const { episodes } = await (await start({ lessonPrompt: 'You said {replies}. Why?' })).step();
    expect(sentBy(episodes[2])).toMatch(/You said saw drill glue\. Why\?$/);
    expect(() => erl({ lessonPrompt: '{feedbak}' })).toThrow(/placeholders are .*\{feedback\}/);
  });
});

describe('for a small model', () => {
  const choices = ['red', 'green', 'blue'];
  const colours = (answers: string[], more = {}) =>
    defineEnvironment({
      tasks: { train: answers.map((answer, id) => ({ id: `${id}`, prompt: `Colour ${id}?`, answer })) },
      async run({ prompt, answer }, { model }) {
        const { text } = await model.generate({ messages: [{ role: 'user', content: prompt }], choices });
        return { reward: Number(text === answer), feedback: `It is ${answer}.` };
      },
      ...more,
    });
  /** It follows feedback, and writes useless lessons. */
  const forgetful = () =>
    scriptedModel(({ messages, choices }) =>
      choices ? (/It is (\w+)/.exec(messages[0].content)?.[1] ?? choices[0]) : 'Hm.',
    );
  const start = (environment, settings = {}, model = forgetful(), state?: unknown) =>
    startMethod(erl({ keepLessons: false, tasksPerStep: 1, groupSize: 2, ...settings }), environment, model, {}, state);
  const distilledIn = ({ rows }) =>
    rows.filter(({ unguided }) => unguided).map(({ episode, advantage }) => [episode.calls[0].text, advantage]);

  it('falls back on the raw feedback, without the failed answer, and gives the lesson no credit for that', async () => {
    const model = forgetful();
    const { episodes } = await (await start(colours(['blue']), { groupSize: 1 }, model)).step();
    expect(episodes.map(({ role, reward }) => `${role} ${reward}`)).toEqual([
      'attempt 0',
      'reflection 0',
      'retry 0',
      'fallback 1',
    ]);
    expect(model.requests.map((request) => request.choices)).toEqual([choices, undefined, choices, ['green', 'blue']]);
    expect([sentBy(episodes[3]), episodes[3].calls[0].choices]).toEqual(['Colour 0?\n\nIt is blue.', choices]);
  });

  it('distils nothing until there are wins to mix, and then gives each answer an equal say', async () => {
    const { step } = await start(colours(['green', 'blue', 'blue', 'blue']), { replay: 3 });
    const steps = [await step(1), await step(2), await step(3), await step(4)].map(distilledIn);
    expect(steps.map(({ length }) => length)).toEqual([0, 0, 3, 4]);
    expect(steps[3].toSorted()).toEqual([...range(3).map(() => ['blue', 2 / 3]), ['green', 2]]);
  });

  it.each([
    [false, 2],
    [true, 1],
  ])('with confidential=%s resumes to distil %i wins', async (confidential, count) => {
    const environment = colours(['blue'], { confidential });
    const first = await start(environment);
    await first.step();
    const state = JSON.parse(JSON.stringify(await first.learner.save?.('')));
    expect(distilledIn(await (await start(environment, {}, forgetful(), state)).step(2))).toHaveLength(count);
  });

  it('resumes from a checkpoint that has no wins', async () => {
    const { step } = await start(colours(['blue']), {}, forgetful(), { memories: { 2: 'Blue.' } });
    expect(distilledIn(await step(2))).toEqual([['blue', 1]]);
  });
});

it('refuses a prompt that would lose its lesson, or its own text while there is no memory', () => {
  expect(() => erl({ guidancePrompt: 'Follow the tip.' })).toThrow('must hold {lesson}');
  for (const lessonPrompt of ['Improve on {memory}.', '{feedback} Earlier: {memory}\nWrite a tip.']) {
    expect(() => erl({ lessonPrompt })).toThrow('a line of its own');
  }
  expect(() => erl({ lessonPrompt: '{feedback}\nEarlier: {memory}', guidancePrompt: 'Do: {lesson}' })).not.toThrow();
});

it('finds no lesson in thoughts, or in an empty block', () => {
  expect(compact.parse('<think>Hm.</think> A lesson.')).toBe('A lesson.');
  expect(full.parse('<think><prompt>draft</prompt></think><PROMPT>final</PROMPT>')).toBe('final');
  expect([full.parse('<prompt> </prompt>'), full.parse('<prompt>cut off')]).toEqual([undefined, undefined]);
});

describe('with a hosted model', () => {
  const tasks = (split: string) =>
    ['oak', 'elm', 'ash'].map((tree) => ({ id: `${split}-${tree}`, prompt: `${tree} ${tree} ${tree} ${split}`, tree }));
  const trees = defineEnvironment({
    tasks: { train: tasks('train'), test: tasks('test') },
    async run({ prompt, tree }, { model }) {
      const { text } = await model.generate({ messages: [{ role: 'user', content: prompt }] });
      return { reward: Number(text === tree.toUpperCase()), feedback: `Say ${tree.toUpperCase()}` };
    },
  });
  const model = scriptedModel(({ messages }) => {
    const word = /Say (\w+)/.exec(messages.at(-1)?.content ?? '')?.[1] ?? 'unsure';
    return messages[0]?.content.includes('<attempt>') ? `<prompt>Say ${word}</prompt>` : word;
  });

  it('learns in its memory, resumes with it, and hands it to another model as skills', async () => {
    const [out, skills] = [temporaryTree(), join(temporaryTree(), 'skills')];
    const options = { method: erl({ embedder, tasksPerStep: 1 }), environment: trees, model, out, resume: true };
    expect((await train({ ...options, steps: 1 })).after.mean).toBeCloseTo(1 / 3);
    const { before, after, lesson } = await train({ ...options, steps: 3 });
    expect([before.mean, after.mean]).toEqual([0, 1]);
    expect(lesson?.text).toMatch(/^Say (OAK|ELM|ASH)$/);

    expect(await exportSkills(new RunFolder(out), skills)).toBe(3);
    expect(readdirSync(skills)).toContain('oak-oak-oak-train');
    expect((await evaluate({ environment: trees, model, skills, embedder })).mean).toBe(1);
  });

  it('names the only way to give its embedder a server', async () => {
    const url = process.env.OPENAI_BASE_URL;
    vi.stubEnv('OPENAI_BASE_URL', '');
    const run = train({ method: erl({ embedder }), environment: trees, model, out: temporaryTree() });
    await expect(run.finally(() => vi.stubEnv('OPENAI_BASE_URL', url))).rejects.toThrow('. Set OPENAI_BASE_URL.');
  });

  it('says so when it has kept nothing', async () => {
    const warningsWith = async (model: Model) => {
      const warnings: string[] = [];
      const onProgress = (progress: Progress) => progress.kind === 'warning' && warnings.push(progress.message);
      await train({ method: erl({ embedder }), environment: trees, model, steps: 1, out: temporaryTree(), onProgress });
      return warnings;
    };
    expect(await warningsWith(scriptedModel(() => '<prompt>Guess.</prompt>'))).toEqual([
      expect.stringMatching(/No lesson has been kept.*minUtility/),
    ]);
    expect(await warningsWith(model)).toEqual([]);
  });

  it.each([{ keepLessons: false }, { reflection: false }])(
    'refuses %o, which would learn nothing',
    async (settings) => {
      await expect(train({ method: erl(settings), environment: trees, model, out: temporaryTree() })).rejects.toThrow(
        InputError,
      );
    },
  );

  it("puts a preset's settings beneath your own", async () => {
    const options = { method: erl({ embedder, tasksPerStep: 1 }), environment: trees, model, steps: 1 };
    const { run } = await train({ ...options, preset: 'paper', out: temporaryTree() });
    const record = await new RunFolder(run).readRecord();
    expect(record.method.settings).toMatchObject({ tasksPerStep: 1, memorySlots: 1024, learningRate: 1e-6 });
    expect(record.settings).toMatchObject({ evalSamples: 4 });
    await expect(train({ ...options, preset: 'papr' })).rejects.toThrow(/no preset "papr".*paper/);
  });
});
