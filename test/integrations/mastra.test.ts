import { text } from 'node:stream/consumers';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { z } from 'zod';
import { at } from '../../src/core/arrays.js';
import { type DropInOptions, memoryProcessor, recallOf, type TaskOptions } from '../../src/integrations/mastra.js';
import type { Memory } from '../../src/memory/index.js';
import { isAnonymous } from '../../src/memory/units.js';
import { startOpenAiServer } from '../support/openai-server.js';
import {
  CUT_LESSON,
  chatsIn,
  ENDINGS,
  faultyEmbedder,
  haltingModel,
  instructedMemory,
  lessonOfComplaint,
  lessonsIn,
  rendezvous,
  scriptedModel,
  seededMemory,
  TASK,
  TRANSCRIPT,
  tooOldFor,
} from './support.js';

vi.stubEnv('MASTRA_TELEMETRY_DISABLED', '1');
vi.stubEnv('MASTRA_OFFLINE', '1');

describe.skipIf(tooOldFor('Mastra')).each(['generate', 'stream'] as const)('a Mastra agent, %s', (entryPoint) => {
  async function agentOf(memory: Memory, options?: DropInOptions, before?: Parameters<typeof scriptedModel>[1]) {
    const { Agent } = await import('@mastra/core/agent');
    const { MockMemory } = await import('@mastra/core/memory');
    const { RequestContext } = await import('@mastra/core/request-context');
    const { createTool } = await import('@mastra/core/tools');
    const inputSchema = z.object({ step: z.number() });
    const [model, threads] = [scriptedModel('v3', before), new MockMemory()];
    const agent = new Agent({
      id: 'shop',
      name: 'Shop',
      instructions: 'Be brief.',
      model: model as never,
      memory: threads,
      tools: {
        track: createTool({ id: 'track', description: 'Tracks', inputSchema, execute: async (input) => input }),
      },
      inputProcessors: [memoryProcessor(memory, options)],
    });

    async function ask(seasoned?: TaskOptions, thread: string = crypto.randomUUID()) {
      const requestContext = new RequestContext();
      if (seasoned) requestContext.set('seasoned', seasoned);
      const result = await agent[entryPoint](TASK, { requestContext, memory: { thread, resource: 'user' } });
      return { text: await result.text, recall: recallOf(requestContext) };
    }
    return { ask, calls: model.calls, threads };
  }

  it("opens every step with the live version's instructions, and logs the chat without them, with its tools", async () => {
    const { memory, opening, logged } = await instructedMemory();
    const { ask, calls } = await agentOf(memory);
    expect((await ask()).recall?.version).toBe('v1');
    expect(calls.map(({ prompt }) => prompt.slice(0, 3))).toMatchObject([opening, opening, opening]);
    const tools = { track: { inputSchema: { properties: { step: { type: 'number' } } } } };
    expect(await logged()).toMatchObject([{ transcript: TRANSCRIPT, tools }]);
  });

  it('recalls once for a tool loop, and only ever extends the prompt, even as the memory changes', async () => {
    const memory = await seededMemory();
    const recall = vi.spyOn(memory, 'recall');
    const write = () => memory.add({ scope: 'ann', intent: TASK, lesson: `Lesson of step${calls.length}` });
    const { ask, calls } = await agentOf(memory, {}, write);

    expect((await ask({ scope: 'ann' })).text).toBe('It comes today.');
    expect(recall).toHaveBeenCalledOnce();
    expect(calls.map(lessonsIn)).toEqual([['Lesson of ann'], ['Lesson of ann'], ['Lesson of ann']]);
    expect(at(calls, 0).prompt[0]).toEqual({ role: 'system', content: 'Be brief.' });
    for (const step of [1, 2]) expect(at(calls, step).prompt.slice(0, -2)).toEqual(at(calls, step - 1).prompt);
  });

  it('takes its choices from the tools or an enum output, and its thread for the conversation', async () => {
    const { Agent } = await import('@mastra/core/agent');
    const { RequestContext } = await import('@mastra/core/request-context');
    const { createTool } = await import('@mastra/core/tools');
    const memory = await seededMemory();
    await (await agentOf(memory)).ask(undefined, 'first');
    await memory.flush();
    await memory.reward({ conversation: 'first' }, 1);
    await memory.flush();

    const inputSchema = z.object({ step: z.number() });
    const toolOf = (id: string) => createTool({ id, description: id, inputSchema, execute: async (input) => input });
    const agent = new Agent({
      ...{ id: 'shop', name: 'Shop', instructions: 'Be brief.', model: scriptedModel('v3') as never },
      tools: { refund: toolOf('refund'), track: toolOf('track') },
      inputProcessors: [memoryProcessor(memory)],
    });
    async function suggested(options: object) {
      const requestContext = new RequestContext();
      await (await agent[entryPoint](TASK, { requestContext, ...options })).text;
      return recallOf(requestContext)?.suggestion;
    }
    expect(await suggested({})).toBe('track');
    const schema = z.object({ team: z.enum(['billing', 'parcel']) });
    const structuredOutput = { schema, errorStrategy: 'fallback', fallbackValue: { team: 'billing' } };
    expect(await suggested({ structuredOutput })).toBe('parcel');
  });

  it('gives an id to reward, and keeps the recalled text out of the transcript and the thread', async () => {
    const memory = await seededMemory();
    const { ask, threads } = await agentOf(memory, { scope: 'ann' });
    const { recall } = await ask(undefined, 'thread-1');
    await memory.reward(recall?.id ?? '', 1, { scope: 'ann' });
    await memory.flush();

    const [shown, learnt] = await memory.list({ scope: 'ann' });
    expect(recall).toEqual({ id: expect.any(String), entries: [shown?.id], control: false, version: 'base' });
    expect(shown?.outcomes).toBe(1);
    expect(learnt).toMatchObject({ intent: TASK, lesson: expect.stringContaining('It comes today.') });
    expect((await chatsIn(memory)).map(({ messages }) => messages)).toEqual([TRANSCRIPT]);
    const saved = JSON.stringify(await threads.recall({ threadId: 'thread-1' }));
    expect(saved).toContain(TASK);
    expect(saved).not.toContain('Lesson of');
    expect((await ask(undefined, 'thread-1')).recall?.id).not.toBe(recall?.id);
  });

  it('keeps apart identical prompts that run at once', async () => {
    const memory = await seededMemory();
    const users = [
      { scope: 'ann', id: 'same', unit: 'a' },
      { scope: 'bob', id: 'same', unit: 'b' },
      { scope: 'bob', id: 'other', unit: 'c' },
    ];
    const { ask, calls } = await agentOf(memory, {}, rendezvous(users.length));
    const results = await Promise.all(users.map((user) => ask(user)));

    expect(calls.flatMap(lessonsIn).filter((lesson) => lesson === 'Lesson of ann')).toHaveLength(3);
    for (const [index, { scope, id }] of users.entries()) {
      const entries = (await memory.list({ scope, limit: 1 })).map((entry) => entry.id);
      expect(at(results, index).recall).toEqual({ id, entries, control: false, version: 'base' });
      await memory.reward(id, 1, { scope });
    }
    const chats = await chatsIn(memory);
    for (const user of users) expect(chats).toContainEqual(expect.objectContaining({ ...user, messages: TRANSCRIPT }));
  });

  it('takes each thread with no unit for a stranger, even under one resource', async () => {
    const memory = await seededMemory();
    const { ask } = await agentOf(memory);
    for (const [id, thread] of Object.entries({ a: 'first', b: 'first', c: 'second' })) {
      await ask({ id }, thread);
      await memory.reward(id, 1);
    }
    const { a, b, c } = Object.fromEntries((await chatsIn(memory)).map(({ id, unit }) => [id, unit]));
    expect([[a, c].map(isAnonymous), a === b, a === c]).toEqual([[true, true], true, false]);
  });

  it("goes on without memory, and records nothing, under another unit's id", async () => {
    const [memory, onError] = [await seededMemory(), vi.fn()];
    const { ask, calls } = await agentOf(memory, { scope: 'ann', onError });
    await ask({ id: 'm', unit: 'first' });
    const record = vi.spyOn(memory, 'record');
    const { text, recall } = await ask({ id: 'm', unit: 'second' });
    expect([text, recall?.error]).toEqual(['It comes today.', expect.stringContaining('"m"')]);
    expect([calls.slice(3).flatMap(lessonsIn), record.mock.calls, onError.mock.calls.length]).toEqual([[], [], 1]);
  });

  it.each(['hang', 'throw'] as const)('answers, and says why, when the embedder is to %s', async (fault) => {
    const [embedder, onError] = [faultyEmbedder(), vi.fn()];
    const memory = await seededMemory({ embedder, onError, deadlineMs: 200 });
    embedder.fault = fault;
    const { text, recall } = await (await agentOf(memory)).ask({ scope: 'ann' });
    expect(text).toBe('It comes today.');
    expect(onError).toHaveBeenCalledOnce();
    expect(recall).toMatchObject({ entries: [], error: onError.mock.lastCall?.[0].message });
  });
});

describe.skipIf(tooOldFor('Mastra'))("a Mastra agent's stream", () => {
  async function streamOf(
    memory: Memory,
    config: { model: never; outputProcessors?: never },
    abortSignal?: AbortSignal,
  ) {
    const { Agent } = await import('@mastra/core/agent');
    const { RequestContext } = await import('@mastra/core/request-context');
    const inputProcessors = [memoryProcessor(memory)];
    const agent = new Agent({ id: 'shop', name: 'Shop', instructions: 'Be brief.', inputProcessors, ...config });
    const requestContext = new RequestContext();
    requestContext.set('seasoned', { id: 'm' });
    return (await agent.stream(TASK, { requestContext, abortSignal })).textStream;
  }

  it.each(ENDINGS)('teaches a lesson when it %s', async (ending) => {
    const memory = await seededMemory();
    const { model, abortSignal, end } = haltingModel('v3', ending);
    const stream = await streamOf(memory, { model }, abortSignal);
    await stream.pipeTo(new WritableStream({ write: vi.fn().mockImplementationOnce(end) })).catch(() => {});
    expect(await lessonOfComplaint(memory)).toEqual([CUT_LESSON]);
  });

  it("comes whole through Mastra's own model router", async () => {
    const chunk = { choices: [{ delta: { content: 'Drop every index' }, finish_reason: 'stop' }] };
    const headers = { 'content-type': 'text/event-stream' };
    const { baseUrl, close } = await startOpenAiServer(() => ({ headers, body: `data: ${JSON.stringify(chunk)}\n\n` }));
    onTestFinished(close);
    const memory = await seededMemory();
    const stream = await streamOf(memory, { model: { id: 'local/any', url: baseUrl, apiKey: 'none' } as never });
    expect([await text(stream), await lessonOfComplaint(memory)]).toEqual(['Drop every index', [CUT_LESSON]]);
  });

  it('is recorded once, as its output processors left it', async () => {
    const memory = await seededMemory();
    const record = vi.spyOn(memory, 'record');
    const { model, end } = haltingModel('v3', 'just stops');
    const processOutputStream = async ({ part }) =>
      part.type === 'text-delta' ? { ...part, payload: { ...part.payload, text: 'Hidden' } } : part;
    const stream = await streamOf(memory, { model, outputProcessors: [{ id: 'hide', processOutputStream }] as never });
    await stream.pipeTo(new WritableStream({ write: end }));
    expect(record.mock.calls.map(([, { transcript }]) => transcript.at(-1))).toEqual([
      { role: 'assistant', content: 'Hidden' },
    ]);
  });
});
