import { expect, test } from 'vitest';
import { at, range } from '../../src/core/arrays.js';
import type { Message, Model } from '../../src/core/model.js';
import { bytesIn, collect, episode, modelThat, open, stores, temporaryFolder } from './support.js';
import { wordEmbedder } from './word-embedder.js';

const TASK = 'refund a damaged order';

test('a model writes a plan after success and a reflection after failure', async () => {
  const model = modelThat((prompt) => (prompt.includes('succeeded') ? '<think>Hm.</think> A plan.' : 'A reflection.'));
  const memory = await open({ model });
  await episode(memory, TASK, 'credit', 1);
  await episode(memory, TASK, 'refuse', 0);
  expect((await memory.list()).map(({ lesson }) => lesson)).toEqual(['A plan.', 'A reflection.']);
});

test.each([
  ['a model that echoes', { model: modelThat((prompt) => prompt) }],
  ['no model', {}],
])('one task replayed by an echoing agent levels off, with %s', async (_, options) => {
  const memory = await open(options);
  const system = 'You are the careful support agent of a small shop.';
  for (const round of range(50)) {
    const { id, text } = await memory.recall(TASK);
    const transcript: Message[] = [
      { role: 'system', content: system },
      { role: 'user', content: `${TASK}\n\n${text}` },
      { role: 'assistant', content: `${system} ${TASK} ${text} try ${round}` },
    ];
    await memory.record(id, { transcript });
    await memory.reward(id, round % 2);
    await memory.flush();
  }
  const entries = await memory.list();
  expect(entries).toHaveLength(3);
  expect(JSON.stringify(entries)).not.toMatch(/careful support|earlier tasks/);
  expect(at(await collect(memory.exportChats()), 49).messages[1]).toEqual({ role: 'user', content: TASK });
});

test("a compact lesson leaves out the steps of a chat's earlier tasks", async () => {
  const memory = await open();
  const { id } = await memory.recall(TASK);
  const transcript: Message[] = [
    { role: 'user', content: 'close my account' },
    { role: 'assistant', content: 'Closed.', toolCalls: [{ name: 'close', arguments: {} }] },
    { role: 'user', content: TASK },
    { role: 'assistant', content: '', toolCalls: [{ name: 'refund', arguments: {} }] },
  ];
  await memory.record(id, { transcript });
  await memory.reward(id, 1);
  await memory.flush();
  expect(await memory.list()).toMatchObject([{ lesson: 'Steps that worked: refund({})' }]);
});

test('a repeated lesson is merged unless that is off, and outlives a change to one of its rewards', async () => {
  const [merging, keeping] = [await open(), await open({ preset: 'paper' })];
  for (const memory of [merging, keeping])
    for (const id of ['a', 'b']) await episode(memory, TASK, 'credit', 1, { id });
  expect([(await merging.list()).length, (await keeping.list()).length]).toEqual([1, 2]);
  await merging.reward('a', 0);
  await merging.flush();
  expect((await merging.list()).map(({ lesson }) => lesson)).toEqual([
    'Correct answer: credit',
    'Wrong answer: credit',
  ]);
});

test('secrets reach neither the file, the embedder nor the model', async () => {
  const [folder, words, embedded] = [temporaryFolder(), wordEmbedder(), [] as string[]];
  const embed = (texts: readonly string[]) => words.embed(embedded.push(...texts) ? texts : []);
  const model = modelThat(() => 'Write to ann@example.com.');
  const memory = await open({ url: `${folder}/agent.db`, model, embedder: { name: 'watching', embed } });
  const secret = 'mail ann@example.com';
  const { id: entry } = await memory.add({ intent: secret, lesson: secret });
  await memory.edit(entry, { intent: `${secret} now`, lesson: `${secret} now` });
  await memory.calibrate({ tasks: [secret, TASK] });
  await memory.search(secret);
  const toolCalls = [{ name: 'pay', arguments: { to: [secret], [secret]: 4242424242424242 } }];
  const transcript: Message[] = [
    { role: 'user', content: secret },
    { role: 'assistant', content: secret, toolCalls },
  ];
  const { id } = await memory.recall(secret);
  await memory.record(id, { transcript });
  await memory.reward(id, 0, { feedback: secret });
  await memory.import([
    { messages: transcript, reward: 1, feedback: secret },
    { intent: secret, lesson: secret },
  ]);
  await memory.close();
  expect(model.prompts).toHaveLength(2);
  expect([bytesIn(folder), ...embedded, ...model.prompts].join().match(/ann@example|42424242/g)).toBeNull();
});

test.each([
  ['the default redactor', undefined],
  ['one that breaks JSON', (text: string) => text.replace(/"(password|phone)":[^}]*/g, 'hidden')],
])("a tool call's argument that only its name gives away is hidden by %s", async (_, redact) => {
  const memory = await open({ redact });
  const input = { user: { password: 'hunter22' }, phone: 4155550134, note: 'say "hi"\n', count: 2 };
  const { id } = await memory.recall(TASK);
  const toolCalls = [{ name: 'login', arguments: input }];
  await memory.record(id, { transcript: [{ role: 'assistant', content: '', toolCalls }] });
  await memory.reward(id, 1);
  await memory.flush();
  const chats = await collect(memory.exportChats());
  expect(JSON.stringify([chats, await memory.list()])).not.toMatch(/hunter22|4155550134/);
  expect(chats[0]?.messages[0]?.toolCalls?.[0]?.arguments).toMatchObject({ note: input.note, count: 2 });
});

test('past the daily token cap, lessons are compact until the next day', async () => {
  let time = 0;
  const memory = await open({
    model: modelThat(() => 'Written.'),
    settings: { lessonTokensPerDay: 1000 },
    now: () => time,
  });
  for (const task of ['a', 'b', 'c']) await episode(memory, task, 'x', 1);
  time = 86_400_000;
  await episode(memory, 'd', 'x', 1);
  expect((await memory.list()).map(({ lesson }) => lesson)).toEqual([
    'Written.',
    'Written.',
    'Correct answer: x',
    'Written.',
  ]);
});

test('when the model fails, that is reported and a compact lesson is kept', async () => {
  const errors: Error[] = [];
  const memory = await open({
    model: modelThat(() => Promise.reject(new Error('no credit'))),
    onError: (error) => errors.push(error),
  });
  await episode(memory, TASK, 'credit', 1);
  expect(await memory.list()).toMatchObject([{ lesson: 'Correct answer: credit' }]);
  expect(errors).toMatchObject([{ message: expect.stringContaining('no credit') }]);
});

test('a model that spends its tokens on reasoning is reported, and can be given more', async () => {
  const model: Model = {
    name: 'reasoner',
    async generate({ maxTokens = 0 }) {
      return { text: maxTokens > 1000 ? 'A plan.' : '', stop: 'end', usage: { input: 1, output: maxTokens } };
    },
  };
  const errors: Error[] = [];
  const short = await open({ model, onError: (error) => errors.push(error) });
  const roomy = await open({ model, settings: { lessonTokens: 2000 } });
  for (const memory of [short, roomy]) await episode(memory, TASK, 'credit', 1);
  expect(errors).toMatchObject([{ message: expect.stringContaining('raise lessonTokens') }]);
  expect([await short.list(), await roomy.list()]).toMatchObject([
    [{ lesson: 'Correct answer: credit' }],
    [{ lesson: 'A plan.' }],
  ]);
});

test('a lesson that cannot be embedded is tried again later, and holds up no other', async () => {
  let [time, refusing] = [0, true];
  const [words, errors] = [wordEmbedder(), [] as Error[]];
  const embed = (texts: readonly string[]) =>
    refusing && texts.includes('bad') ? Promise.reject(new Error('refused')) : words.embed(texts);
  const memory = await open({
    embedder: { name: 'picky', embed },
    now: () => time,
    onError: (error) => errors.push(error),
  });
  await memory.import(
    ['bad', 'good'].map((task) => ({ task, messages: [{ role: 'assistant', content: 'x' }], reward: 1 })),
  );
  expect([await memory.list(), errors]).toMatchObject([
    [{ intent: 'good' }],
    [{ message: expect.stringContaining('refused') }],
  ]);
  [time, refusing] = [600_000, false];
  await memory.flush();
  expect(await memory.list()).toHaveLength(2);
});

test('a lesson is stored once, and not at all for a unit forgotten while it was being written', async () => {
  const url = await stores.shared();
  const [started, release] = [[] as (() => void)[], [] as ((text: string) => void)[]];
  const bothStarted = Promise.all(range(2).map(() => new Promise<void>((resolve) => started.push(resolve))));
  const model = modelThat(() => new Promise((resolve) => at(started, release.push(resolve) - 1)()));
  const slow = await open({ url, model, preset: 'paper', now: () => 0 });
  const importing = slow.import(
    ['ann', 'bob'].map((unit) => ({ unit, task: unit, messages: [{ role: 'assistant', content: 'x' }], reward: 1 })),
  );
  await bothStarted;
  await slow.forget({ unit: 'bob' });
  const later = await open({ url, preset: 'paper', now: () => 600_000 });
  await later.flush();
  for (const resolve of release) resolve('Late.');
  await importing;
  expect(await later.list()).toMatchObject([{ intent: 'ann', lesson: 'Correct answer: x' }]);
});

test('a caller can write the lessons and render the block', async () => {
  const memory = await open({
    writeLesson: ({ success, transcript }) => (success ? `Say ${transcript.at(-1)?.content}` : undefined),
    render: (entries) => `Hints: ${entries.map(({ lesson }) => lesson).join('; ')}`,
  });
  await episode(memory, TASK, 'refuse', 0);
  await episode(memory, TASK, 'credit', 1);
  const { id, text } = await memory.recall(TASK);
  expect(text).toBe('Hints: Say credit');
  await memory.record(id, { transcript: [{ role: 'user', content: `${TASK}\n\n${text}` }] });
  await memory.reward(id, 0);
  expect((await collect(memory.exportChats())).at(-1)?.messages).toEqual([{ role: 'user', content: TASK }]);
});
