import { createRequire, isBuiltin } from 'node:module';
import { join } from 'node:path';
import type * as Sdk from 'ai';
import { describe, expect, it, vi } from 'vitest';
import { z } from 'zod';
import { at } from '../../src/core/arrays.js';
import { type DropInOptions, memoryMiddleware, recallOf, type TaskOptions } from '../../src/integrations/ai-sdk.js';
import type { Memory } from '../../src/memory/index.js';
import { isAnonymous } from '../../src/memory/units.js';
import { temporaryTree } from '../support/temporary-tree.js';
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

const versions = [
  { major: 6, library: 'ai', specification: 'v3', skipped: false },
  { major: 7, library: 'ai-7', specification: 'v4', skipped: tooOldFor('AI SDK 7') },
] as const;

for (const { major, library, specification, skipped } of versions) {
  describe.skipIf(skipped).each(['generateText', 'streamText'] as const)(`AI SDK ${major}, %s`, (entryPoint) => {
    async function agentOf(memory: Memory, options?: DropInOptions, before?: Parameters<typeof scriptedModel>[1]) {
      const sdk: typeof Sdk = await import(library);
      const base = scriptedModel(specification, before);
      const model = sdk.wrapLanguageModel({ model: base as never, middleware: memoryMiddleware(memory, options) });
      const track = sdk.tool({ inputSchema: z.object({ step: z.number() }), execute: (input) => input });

      async function ask(
        seasoned?: TaskOptions,
        messages: Sdk.ModelMessage[] = [{ role: 'user', content: TASK }],
        steps = 5,
      ) {
        const call = {
          model,
          messages,
          tools: { track },
          [major === 6 ? 'system' : 'instructions']: 'Be brief.',
          stopWhen: (loop: { steps: unknown[] }) => loop.steps.length >= steps,
          providerOptions: { acme: { effort: 'low' }, ...(seasoned && { seasoned }) },
        };
        const failures: unknown[] = [];
        const result = await sdk[entryPoint]({ ...call, onError: ({ error }) => void failures.push(error) });
        const text = await Promise.resolve(result.text).catch((error) => Promise.reject(failures[0] ?? error));
        const metadata = await result.providerMetadata;
        return { text, metadata, recall: recallOf(metadata), messages: (await result.response).messages };
      }
      return { ask, calls: base.calls, sdk };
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

    it("takes its choices from an enum output or else the tools, and one reward for a conversation's turns", async () => {
      const memory = await seededMemory();
      const sdk: typeof Sdk = await import(library);
      const base = scriptedModel(specification);
      const model = sdk.wrapLanguageModel({ model: base as never, middleware: memoryMiddleware(memory) });
      const tool = sdk.tool({ inputSchema: z.object({ step: z.number() }), execute: (input) => input });
      async function ask(seasoned: TaskOptions, output?: Sdk.Output.Output) {
        const call = { model, prompt: TASK, tools: { refund: tool, track: tool }, providerOptions: { seasoned } };
        return recallOf(await (await sdk[entryPoint]({ ...call, output })).providerMetadata);
      }

      expect((await ask({ conversation: 'first' }))?.suggestion).toBeUndefined();
      await memory.flush();
      await memory.reward({ conversation: 'first' }, 1);
      await memory.flush();
      expect((await ask({}))?.suggestion).toBe('track');
      expect(JSON.stringify(base.calls.at(-1)?.prompt)).toMatch(/Best choice on similar tasks: track.*my parcel/);
      const labelled = await ask({}, sdk.Output.choice({ options: ['billing', 'parcel'] }));
      expect([labelled?.suggestion, Object.keys(labelled?.scores ?? {})]).toEqual(['parcel', ['billing', 'parcel']]);
    });

    it('gives an id whose reward credits what was shown, and learns from a transcript without it', async () => {
      const memory = await seededMemory();
      const { recall, metadata } = await (await agentOf(memory, { scope: 'ann' })).ask();
      await memory.reward(recall?.id ?? '', 1, { scope: 'ann' });
      await memory.flush();

      const [shown, learnt] = await memory.list({ scope: 'ann' });
      expect(recall).toEqual({ id: expect.any(String), entries: [shown?.id], control: false, version: 'base' });
      expect(metadata?.acme).toEqual({ kept: true });
      expect(shown?.outcomes).toBe(1);
      expect(learnt).toMatchObject({ intent: TASK, lesson: expect.stringContaining('It comes today.') });
      expect((await chatsIn(memory)).map(({ messages }) => messages)).toEqual([TRANSCRIPT]);
    });

    it("takes the caller's id, scopes, unit and task, and keeps them from the provider", async () => {
      const memory = await seededMemory();
      const { ask, calls } = await agentOf(memory, { scope: 'unused' });
      const options = { id: 'message-1', scope: 'ann', alsoRead: ['bob'], unit: 'user-9', task: TASK };
      await ask(options, [{ role: 'user', content: 'Yes please' }]);
      await memory.reward('message-1', 0, { scope: 'ann' });

      expect(await chatsIn(memory)).toMatchObject([{ id: 'message-1', scope: 'ann', unit: 'user-9', task: TASK }]);
      expect(lessonsIn(at(calls, 2)).sort()).toEqual(['Lesson of ann', 'Lesson of bob']);
      expect(at(calls, 2).providerOptions).toEqual({ acme: { effort: 'low' } });
      expect(JSON.stringify(calls)).not.toMatch(/seasoned|message-1|user-9/);
    });

    it('keeps apart identical prompts that run at once, whether or not they share a scope or an id', async () => {
      const memory = await seededMemory();
      const recall = vi.spyOn(memory, 'recall');
      const record = vi.spyOn(memory, 'record');
      const shared = { scope: 'ann' };
      const users = [shared, shared, { scope: 'ann', id: 'same' }, { scope: 'bob', id: 'same' }];
      const { ask, calls } = await agentOf(memory, {}, rendezvous(users.length));
      const results = await Promise.all(users.map((user) => ask(user)));

      expect(recall).toHaveBeenCalledTimes(4);
      expect(new Set(results.map((result) => result.recall?.id)).size).toBe(3);
      expect(calls.flatMap(lessonsIn).filter((lesson) => lesson === 'Lesson of bob')).toHaveLength(3);
      for (const [index, { scope }] of users.entries()) {
        const own = at(results, index).recall;
        expect(own?.entries).toEqual((await memory.list({ scope })).map(({ id }) => id));
        expect(record.mock.calls.filter(([id, options]) => id === own?.id && options.scope === scope)).toHaveLength(3);
      }
    });

    it('goes on with a task in another process, and starts a new one at the next user message', async () => {
      const memory = await seededMemory();
      const asked = { role: 'user', content: TASK } as const;
      const first = await (await agentOf(memory)).ask({ scope: 'ann' }, [asked], 1);
      await memory.add({ scope: 'ann', intent: TASK, lesson: 'Lesson of later' });

      const { ask, calls } = await agentOf(memory);
      const history = [asked, ...JSON.parse(JSON.stringify(first.messages))];
      const second = await ask({ scope: 'ann' }, history);
      expect(second.recall).toEqual(first.recall);
      expect(calls.flatMap(lessonsIn)).toEqual(['Lesson of ann', 'Lesson of ann']);

      const third = await ask({ scope: 'ann' }, [...history, asked]);
      expect(third.recall?.id).not.toBe(first.recall?.id);
      expect(third.recall?.entries).toHaveLength(2);
    });

    it('keeps to one recall when the SDK retries a step', async () => {
      const memory = await seededMemory();
      const { ask, calls, sdk } = await agentOf(memory, {}, () => {
        const busy = { message: 'Busy', url: '', requestBodyValues: {}, statusCode: 429 };
        if (calls.length % 2 === 1) throw new sdk.APICallError({ ...busy, responseHeaders: { 'retry-after-ms': '1' } });
      });
      await ask({ scope: 'ann', id: 'm' });
      expect(calls.flatMap(lessonsIn)).toHaveLength(6);
      expect((await memory.report()).waiting).toBe(1);
    });

    it.each(['hang', 'throw'] as const)(
      'answers, says why and still learns when the embedder is to %s',
      async (fault) => {
        const [embedder, onError] = [faultyEmbedder(), vi.fn()];
        const memory = await seededMemory({ embedder, onError: () => {} });
        embedder.fault = fault;
        const { ask, calls } = await agentOf(memory, { onError, deadlineMs: 200 }, () => delete embedder.fault);
        const { text, recall } = await ask({ scope: 'ann', id: 'm' });

        expect(text).toBe('It comes today.');
        expect(onError).toHaveBeenCalledOnce();
        expect(recall?.error).toBe(onError.mock.lastCall?.[0].message);
        expect(calls.flatMap(lessonsIn)).toEqual([]);
        await memory.reward('m', 1, { scope: 'ann' });
        await memory.flush();
        expect((await memory.list({ scope: 'ann' })).map(({ outcomes }) => outcomes)).toEqual([0, 0]);
      },
    );

    it('answers while another program holds the store locked', async () => {
      const url = join(temporaryTree(), 'agent.db');
      const onError = vi.fn();
      const memory = await seededMemory({ url, onError, deadlineMs: 200, lockTimeoutMs: 600_000 });
      const driver = isBuiltin('node:sqlite') ? 'node:sqlite' : '@photostructure/sqlite';
      const other = new (createRequire(import.meta.url)(driver).DatabaseSync)(url);
      other.exec('BEGIN IMMEDIATE');
      const { text, recall } = await (await agentOf(memory)).ask({ scope: 'ann' }).finally(() => other.close());

      expect(text).toBe('It comes today.');
      expect(recall).toMatchObject({ entries: [], error: expect.stringContaining('200') });
      expect(onError).toHaveBeenCalledOnce();
    });

    it('answers when the memory closes mid-task or before it, even if onError throws', async () => {
      const memory = await seededMemory();
      const warning = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
      const onError = vi.fn(() => expect.unreachable());
      const { ask } = await agentOf(memory, { onError }, () => memory.close());
      expect((await ask()).text).toBe('It comes today.');
      expect(onError).toHaveBeenCalledTimes(3);
      expect(await ask()).toMatchObject({
        text: 'It comes today.',
        recall: { error: expect.stringContaining('closed') },
      });
      expect(onError).toHaveBeenCalledTimes(4);
      expect(warning).toHaveBeenLastCalledWith(expect.stringContaining('closed'), 'SeasonedMemoryWarning');
      warning.mockRestore();
    });

    it('takes each task with no unit for a stranger of its own', async () => {
      const memory = await seededMemory();
      const { ask } = await agentOf(memory);
      for (const { recall } of [await ask(), await ask()]) await memory.reward(recall?.id ?? '', 1);
      const units = (await chatsIn(memory)).map(({ unit }) => unit);
      expect([units.map(isAnonymous), new Set(units).size]).toEqual([[true, true], 2]);
    });

    it("shows a unit its own answers, and others' only from among its choices", async () => {
      const memory = await seededMemory();
      const { ask, calls } = await agentOf(memory);
      await ask({ id: 'm', unit: 'ann' });
      await memory.reward('m', 1);
      await memory.flush();
      const isShown = async (options: TaskOptions, agent = { ask, calls }) => {
        await agent.ask(options);
        return JSON.stringify(agent.calls.at(-1)).includes('It comes today.');
      };
      const choices = ['It comes today.', 'It is lost.'];
      expect([await isShown({ unit: 'ann' }), await isShown({ unit: 'bob' }), await isShown({})]).toEqual([
        true,
        false,
        false,
      ]);
      expect([await isShown({ choices }), await isShown({}, await agentOf(memory, { choices }))]).toEqual([true, true]);
    });

    it.each([
      ['another unit', { unit: 'bob' }, TASK],
      ['a stranger', {}, TASK],
      ['another task', { unit: 'ann' }, 'Where is my refund?'],
    ])('goes on without memory when %s reuses the id of an open task', async (_, who, content) => {
      const [memory, onError] = [await seededMemory(), vi.fn()];
      await memory.add({ intent: TASK, lesson: 'Lesson of private', unit: 'ann' });
      const { ask, calls } = await agentOf(memory, { onError });
      const [own, asked] = [{ id: 'm', unit: 'ann' }, { role: 'user', content: TASK } as const];
      const first = await ask(own, [asked], 1);
      const record = vi.spyOn(memory, 'record');

      // One starts in the middle of its loop, and one at the beginning.
      for (const earlier of [first.messages, []]) {
        const { text, recall } = await ask({ id: 'm', ...who }, [{ role: 'user', content }, ...earlier]);
        expect([text, recall?.entries, recall?.error]).toEqual(['It comes today.', [], expect.stringContaining('"m"')]);
      }
      expect([calls.slice(1).flatMap(lessonsIn), record.mock.calls, onError.mock.calls.length]).toEqual([[], [], 2]);

      expect((await ask(own, [asked, ...first.messages])).recall).toEqual(first.recall);
      expect(calls.slice(-2).flatMap(lessonsIn)).toEqual(['Lesson of private', 'Lesson of private']);
      await memory.reward('m', 1);
      expect(await chatsIn(memory)).toMatchObject([{ unit: 'ann', messages: TRANSCRIPT }]);
    });

    it('records nothing under the id of another unit, even where the recall failed before that was seen', async () => {
      const [memory, onError] = [await seededMemory(), vi.fn()];
      const { ask } = await agentOf(memory, { onError });
      await ask({ id: 'm', unit: 'ann' });
      const late = { id: 'm', control: false, entries: [], text: '', error: new Error('Late') };
      vi.spyOn(memory, 'recall').mockResolvedValue(late);
      await ask({ id: 'm', unit: 'bob' }, [{ role: 'user', content: 'I am Bob.' }]);
      await memory.reward('m', 1);
      expect(await chatsIn(memory)).toMatchObject([{ unit: 'ann', messages: TRANSCRIPT }]);
    });

    it("keeps the last tool's result when the next call fails", async () => {
      const memory = await seededMemory();
      const { ask, calls } = await agentOf(memory, {}, () => calls.length === 3 && Promise.reject(new Error('Down')));
      await ask({ id: 'm' }).catch(() => {});
      await memory.reward('m', 0);
      expect((await chatsIn(memory)).map(({ messages }) => messages)).toEqual([TRANSCRIPT.slice(0, -1)]);
    });

    it('keeps an answer when another try at its task fails at once', async () => {
      const memory = await seededMemory();
      const { ask, calls } = await agentOf(memory, {}, () => calls.length === 4 && Promise.reject(new Error('Down')));
      await ask({ id: 'm' });
      await expect(ask({ id: 'm' })).rejects.toThrow('Down');
      await memory.reward('m', 1);
      expect((await chatsIn(memory)).map(({ messages }) => messages)).toEqual([TRANSCRIPT]);
    });

    it('refuses a misspelt option, and passes over a prompt with no text', async () => {
      const { ask } = await agentOf(await seededMemory());
      await expect(ask({ scop: 'ann' } as never)).rejects.toThrow('Did you mean "scope"?');
      const picture = { type: 'file', data: new Uint8Array([1]), mediaType: 'image/png' } as const;
      expect(await ask({}, [{ role: 'user', content: [picture] }])).toMatchObject({ recall: undefined });
    });
  });

  it.skipIf(skipped).each(ENDINGS)(`AI SDK ${major} learns from a stream that %s`, async (ending) => {
    const [sdk, memory]: [typeof Sdk, Memory] = [await import(library), await seededMemory()];
    const { model, abortSignal, end } = haltingModel(specification, ending);
    const { textStream } = sdk.streamText({
      model: sdk.wrapLanguageModel({ model, middleware: memoryMiddleware(memory) }),
      ...{ prompt: TASK, abortSignal, providerOptions: { seasoned: { id: 'm' } }, onError: () => {} },
    });
    const failure = await textStream
      .pipeTo(new WritableStream({ write: vi.fn().mockImplementationOnce(end) }))
      .catch((error) => error);
    if (ending === 'breaks') expect(failure.message).toContain('connection was lost');
    expect(await lessonOfComplaint(memory)).toEqual([CUT_LESSON]);
  });
}

it('goes on with a loop whose prompt has been trimmed of its task', async () => {
  const memory = await seededMemory();
  const [recall, middleware] = [vi.spyOn(memory, 'recall'), memoryMiddleware(memory)];
  const call = { type: 'tool-call', toolName: 'track' };
  const step = (prompt) =>
    middleware.wrapGenerate({ params: { prompt }, model: { doGenerate: async () => ({ content: [call] }) } });
  const { id } = recallOf((await step([{ role: 'user', content: TASK }])).providerMetadata) ?? {};
  const next = await step([{ role: 'assistant', content: [{ ...call, providerOptions: { seasoned: { id } } }] }]);
  expect([recallOf(next.providerMetadata)?.id, recall.mock.calls.length]).toEqual([id, 1]);
});

it('learns from a stream that its reader cancels, and passes the cancellation on', async () => {
  const [memory, cancel] = [await seededMemory(), vi.fn()];
  const start = (stream) => stream.enqueue({ type: 'text-delta', delta: 'Drop every index' });
  const { stream } = await memoryMiddleware(memory).wrapStream({
    params: { prompt: [{ role: 'user', content: TASK }], providerOptions: { seasoned: { id: 'm' } } },
    model: { doStream: async () => ({ stream: new ReadableStream({ start, cancel }) }) },
  });
  for await (const _ of stream) break;
  expect([cancel.mock.calls.length, await lessonOfComplaint(memory)]).toEqual([1, [CUT_LESSON]]);
});

it('refuses a memory that was not awaited', () => {
  expect(() => memoryMiddleware(Promise.resolve() as never)).toThrow('await openMemory');
});

it("refuses a misspelt option of its own, which would put a tenant's lessons in the default scope", async () => {
  const memory = await seededMemory();
  expect(() => memoryMiddleware(memory, { scpe: 'ann' } as never)).toThrow('Did you mean "scope"?');
  expect(() => memoryMiddleware(memory, { alsoRead: 'bob' } as never)).toThrow('alsoRead');
  expect(() => memoryMiddleware(memory, { scope: undefined, deadlineMs: Infinity })).not.toThrow();
});
