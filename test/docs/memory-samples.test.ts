// The samples that use a memory, of today's manual and of the last release's.
import { join } from 'node:path';
import { generateText, tool, wrapLanguageModel } from 'ai';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { z } from 'zod';
import { addInstructions, defineEnvironment, evaluate, improve } from '../../dist/index.js';
import { memoryMiddleware } from '../../dist/integrations/ai-sdk.js';
import * as library from '../../dist/memory/index.js';
import {
  chatsIn,
  lessonsIn,
  scriptedModel as providerModel,
  seededMemory,
  TASK,
  tooOldFor,
  wordEmbedder,
} from '../integrations/support.js';
import { startServe } from '../server/serve-support.js';
import { startOpenAiServer } from '../support/openai-server.js';
import { hasPostgres, usePostgres } from '../support/postgres.js';
import { scriptedModel } from '../support/scripted-model.js';
import { temporaryTree } from '../support/temporary-tree.js';
import { SYSTEM, topicModel, topicTicket } from '../support/topics.js';
import { samplesWith } from './sample.js';

const LESSON = { intent: 'Where is my order?', lesson: 'Lesson of shop' };
const names = { task: TASK, prompt: TASK, scope: 'shop', messageId: 'm1', userId: 'ann' };

/** The library, but that its files are temporary, its embedder is quick, and each store starts with a lesson. */
function withLesson(scope?: string) {
  const folder = temporaryTree();
  const open = async (options) => {
    const url = options.url.replace('file:', `file:${join(folder, '/')}`);
    const memory = await library.openMemory({ embedder: wordEmbedder, deadlineMs: Infinity, ...options, url });
    onTestFinished(() => memory.close());
    return memory;
  };
  const openMemory = async (options) => {
    const memory = await open(options);
    await memory.add({ ...LESSON, scope });
    return memory;
  };
  const outcomes = async () => {
    const entries = await (await open({ url: 'file:agent.db' })).list({ scope });
    return entries.find(({ lesson }) => lesson === LESSON.lesson)?.outcomes;
  };
  return { openMemory, outcomes, modules: { 'seasoned/memory': { ...library, openMemory } } };
}

const track = tool({ inputSchema: z.object({ step: z.number() }) });
const agent = async (prompt: string) => `I read: ${prompt}`;

it.each(samplesWith('memory.reward(recall.id, 1);'))(
  'credits the lesson that an agent was shown (%s)',
  async (_, sample) => {
    const { modules, outcomes } = withLesson();
    const { answer } = await sample.run({ modules, given: { ...names, agent }, take: ['answer'] });
    expect([answer.includes(LESSON.lesson), await outcomes()]).toEqual([true, 1]);
  },
);

it.each(samplesWith('memory.reward(recall.id, 1, { scope })'))('does the same in a scope (%s)', async (_, sample) => {
  const { modules, outcomes } = withLesson('shop');
  const { answer } = await sample.run({
    modules,
    given: { ...names, agent },
    take: ['answer'],
  });
  expect([answer.includes(LESSON.lesson), await outcomes()]).toEqual([true, 1]);
});

it.each(samplesWith('recall.instructions'))('shows an agent the live instructions too (%s)', async (_, sample) => {
  const { openMemory, modules, outcomes } = withLesson('shop');
  const memory = await openMemory({ url: 'file:agent.db' });
  const { id } = await addInstructions({ memory, scope: 'shop', model: 'openai:gpt-5-mini', text: 'Be brief.' });
  await memory.promote(id, { scope: 'shop' });
  const agent = vi.fn(async (_messages: object[]) => 'It comes today.');
  await sample.run({ modules, given: { ...names, agent } });
  expect(JSON.stringify(agent.mock.calls)).toMatch(new RegExp(`Be brief.*${LESSON.lesson}`));
  expect(await outcomes()).toBe(1);
});

it.each(samplesWith('finalTeam'))('imports a log from which a round makes a candidate (%s)', async (_, sample) => {
  const { openMemory, modules } = withLesson();
  const tickets = Array.from({ length: 60 }, (_, index) => {
    const { id: userId, prompt, answer: finalTeam } = topicTicket(index);
    const messages = Object.entries({ system: SYSTEM, user: prompt, assistant: 'red' }).map(([role, content]) => ({
      role,
      content,
    }));
    return { userId, messages, wasRight: finalTeam === 'red', finalTeam };
  });
  expect((await sample.run({ modules, given: { tickets }, take: ['chats'] })).chats).toBe(60);
  const memory = await openMemory({ url: 'file:agent.db', settings: { threshold: 1 } });
  const [model, settings] = [
    { ...topicModel(), name: 'openai:big' },
    { approval: true, roundSteps: 2 },
  ];
  const { versions } = await improve({ memory, model, settings, out: temporaryTree() });
  expect(versions).toMatchObject([{ id: 'v1', awaitsApproval: true, offline: { candidate: 1 } }]);
});

it.each(samplesWith('the correction is optional'))('suggests what it was told is right (%s)', async (_, sample) => {
  const { memory, choices } = await sample.run({ ...withLesson(), given: names, take: ['memory', 'choices'] });
  expect((await memory.search(TASK, { choices, unit: 'bob' })).suggestion).toBe('disputes');
});

it.each(samplesWith('chat-17'))('rewards a conversation (%s)', async (_, sample) => {
  const { openMemory, outcomes } = withLesson();
  await sample.run({ given: { ...names, memory: await openMemory({ url: 'file:agent.db' }) } });
  expect(await outcomes()).toBe(1);
});

it.each(samplesWith('[ssn]'))('adds a redaction to the usual ones (%s)', async (_, sample) => {
  const { modules } = withLesson();
  const { memory } = await sample.run({
    modules,
    given: { url: 'file:a.db' },
    take: ['memory'],
  });
  const { id } = await memory.recall(TASK);
  await memory.record(id, { transcript: 'It is 123-45-6789, says ann@example.com.' });
  await memory.reward(id, 1);
  const kept = JSON.stringify(await chatsIn(memory));
  expect([kept.includes('It is [ssn]'), kept.includes('ann@')]).toEqual([true, false]);
});

it.each(samplesWith('evaluate({ environment, model, memory })'))(
  'scores a model with a frozen memory (%s)',
  async (_, sample) => {
    const environment = defineEnvironment({
      tasks: { test: [{ id: 'a', prompt: TASK }] },
      run: async ({ prompt }, { model }) => ({
        reward: Number((await model.generate({ messages: [{ role: 'user', content: prompt }] })).text),
      }),
    });
    const model = scriptedModel(({ messages }) => String(Number(messages[0].content.includes(LESSON.lesson))));
    const given = { openMemory: withLesson().openMemory, evaluate, environment, model };
    expect((await sample.run({ given, take: ['score'] })).score.mean).toBe(1);
  },
);

it.each(samplesWith('memoryMiddleware(memory)'))('gives an AI SDK model a memory (%s)', async (_, sample) => {
  const { modules, outcomes } = withLesson('shop');
  const yourModel = providerModel('v3');
  await sample.run({ modules, given: { ...names, yourModel, tools: { track } } });
  expect([lessonsIn(yourModel.calls[0]), await outcomes()]).toEqual([[LESSON.lesson], 1]);
});

it.each(samplesWith('recallOf(await result'))('reads back the recall of an AI SDK call (%s)', async (_, sample) => {
  const memory = await withLesson('shop').openMemory({ url: 'file:agent.db' });
  const model = wrapLanguageModel({ model: providerModel('v3'), middleware: memoryMiddleware(memory) });
  const seasoned = { id: 'm1', scope: 'shop', unit: 'ann' };
  const result = await generateText({ model, prompt: TASK, tools: { track }, providerOptions: { seasoned } });
  const { recall } = await sample.run({ given: { result }, take: ['recall'] });
  expect(recall).toMatchObject({ id: 'm1', entries: [expect.anything()] });
});

it.skipIf(tooOldFor('Mastra')).each(samplesWith('memoryProcessor(memory)'))(
  'gives a Mastra agent a memory (%s)',
  async (_, sample) => {
    vi.stubEnv('MASTRA_TELEMETRY_DISABLED', '1').stubEnv('MASTRA_OFFLINE', '1');
    const memory = await seededMemory();
    await memory.add({ ...LESSON, scope: 'shop' });
    const model = providerModel('v3');
    const tools = { track: tool({ inputSchema: z.object({ step: z.number() }), execute: async (input) => input }) };
    const yourConfig = { id: 'shop', name: 'Shop', instructions: 'Be brief.', model, tools };
    const { text } = await sample.run({
      given: { ...names, memory, yourConfig },
      take: ['text'],
    });
    expect([text, lessonsIn(model.calls[0])]).toEqual(['It comes today.', [LESSON.lesson]]);
  },
);

it.each(samplesWith('new OpenAI('))(
  "chats and rewards through OpenAI's client (%s)",
  { tags: 'slow' },
  async (_, sample) => {
    const { baseUrl, close } = await startOpenAiServer(() => 'In Oslo.');
    onTestFinished(close);
    const flags = `--memory agent.db --model openai:big --base-url ${baseUrl}`;
    const { url, post } = await startServe(temporaryTree(), [flags]);
    await sample.run({ given: names, swap: { 'http://127.0.0.1:8787': url } });
    // The last release showed this lesson to any recall. CHANGELOG.md lists the break: now only its unit sees it.
    const scope = sample.text.match(/scope: '(\w+)'/)?.[1];
    const recalled = async () => (await post('/recall', { task: TASK, scope, unit: names.userId })).text;
    await expect.poll(recalled, { timeout: 10_000 }).toContain('In Oslo.');
  },
);

describe.runIf(hasPostgres)('on PostgreSQL', () => {
  const { newDatabase } = usePostgres();
  it.each(samplesWith('postgres://'))('opens a memory (%s)', async (_, sample) => {
    const { memory } = await sample.run({
      given: { openMemory: library.openMemory, embedder: wordEmbedder },
      swap: { 'postgres://app@db.example.com/agents': await newDatabase() },
      take: ['memory'],
    });
    onTestFinished(() => memory.close());
    await memory.add(LESSON);
    expect((await memory.search(TASK)).entries).toHaveLength(1);
  });
});
