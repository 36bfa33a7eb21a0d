import { json } from 'node:stream/consumers';
import { expect, onTestFinished } from 'vitest';
import { openMemory } from '../../dist/memory/index.js';
import { at, sum } from '../../src/core/arrays.js';
import { deriveSeed } from '../../src/core/random.js';
import type { Embedder, Memory, MemoryOptions } from '../../src/memory/index.js';
import { serveOnLoopback } from '../support/openai-server.js';

// The build, as a user has it. From source, each store's thread would take a second to compile.
export { openMemory };

/** Whether a library that needs Node 22 must be skipped here, which it then says. */
export function tooOldFor(library: string): boolean {
  const [major = 0, minor = 0] = process.versions.node.split('.').map(Number);
  const isTooOld = major < 22 || (major === 22 && minor < 13);
  if (isTooOld) console.warn(`Skipping ${library}, which needs Node 22.13 or later; this is ${process.versions.node}.`);
  return isTooOld;
}

/** Texts are alike as far as they share words. */
export function wordVector(text: string): number[] {
  const counts = Array.from({ length: 128 }, () => 0);
  for (const word of text.toLowerCase().match(/\p{L}+/gu) ?? ['']) {
    const slot = deriveSeed(word) % counts.length;
    counts[slot] = at(counts, slot) + 1;
  }
  const length = Math.sqrt(sum(counts.map((count) => count * count)));
  return counts.map((count) => count / length);
}

export const wordEmbedder: Embedder = {
  name: 'openai:words',
  embed: async (texts) => texts.map((text) => Float32Array.from(wordVector(text))),
};

/** Serves `wordEmbedder` until the test ends, and gives the flags that name it. */
export async function serveEmbedder(): Promise<{ flags: string[]; refuse: boolean }> {
  const { url, close } = await serveOnLoopback(async (request, response) => {
    const { input } = (await json(request)) as { input: string[] };
    if (server.refuse) return response.writeHead(403).end('{"error":"The quota is used up."}');
    response.end(JSON.stringify({ data: input.map((text, index) => ({ index, embedding: wordVector(text) })) }));
  });
  onTestFinished(close);
  const server = { flags: ['--embedder', wordEmbedder.name, '--base-url', `${url}/v1`], refuse: false };
  return server;
}

export const TASK = 'Where is my parcel?';

/** A real memory, in which the scopes "ann" and "bob" each hold one lesson for `TASK`. */
export async function seededMemory(options: Partial<MemoryOptions> = {}): Promise<Memory> {
  const memory = await openMemory({ url: ':memory:', embedder: wordEmbedder, deadlineMs: Infinity, ...options });
  onTestFinished(() => memory.close());
  for (const scope of ['ann', 'bob'])
    await memory.add({ scope, intent: 'Where is my order?', lesson: `Lesson of ${scope}` });
  return memory;
}

/** A memory whose live version has a rule and an example for `scriptedModel`, and how every call must then open. */
export async function instructedMemory() {
  const memory = await seededMemory();
  const text = '# Instructions\n## Rules\n1. Track it first.\n## Examples\n{"user": "Hi", "assistant": "Hello"}';
  await (await import('../../dist/loop/instructions/add.js')).addInstructions({
    memory,
    model: 'openai:scripted',
    text,
  });
  await memory.promote('v1');
  const opening = [
    { role: 'system', content: expect.stringMatching(/^Be brief\.\n\nRules:\n- Track it first\./) },
    { role: 'user', content: [{ type: 'text', text: 'Hi' }] },
    { role: 'assistant', content: [{ type: 'text', text: 'Hello' }] },
  ];
  async function logged() {
    await memory.flush();
    const { store, now } = (await import('../../dist/memory/memory.js')).contextOf(memory);
    return store.loggedPage({ scope: 'default', now: now(), unrated: true, before: 1e9, limit: 9 });
  }
  return { memory, opening, logged };
}

/** An embedder that works until `fault` is set. */
export function faultyEmbedder(): Embedder & { fault?: 'hang' | 'throw' } {
  const embedder: ReturnType<typeof faultyEmbedder> = {
    name: wordEmbedder.name,
    async embed(texts, { signal } = {}) {
      if (embedder.fault === 'throw') throw new Error('The embedder is down.');
      if (embedder.fault === 'hang') await new Promise((_, reject) => signal?.addEventListener('abort', reject));
      return wordEmbedder.embed(texts);
    },
  };
  return embedder;
}

export async function chatsIn(memory: Memory, scope?: string) {
  const chats = [];
  for await (const chat of memory.exportChats({ scope })) chats.push(chat);
  return chats;
}

interface Call {
  prompt: { role: string; content: unknown }[];
  providerOptions?: Record<string, unknown>;
}

/**
 * A provider's model that calls the tool `track` twice and then answers. As some real ones do, it numbers its tool
 * calls afresh in each chat, so their ids tell no two users apart.
 */
export function scriptedModel(specificationVersion: 'v3' | 'v4', before: (call: Call) => unknown = () => {}) {
  const calls: Call[] = [];
  const usage = { inputTokens: { total: 1 }, outputTokens: { total: 1 } };
  async function reply(call: Call) {
    calls.push(call);
    await before(call);
    const work = call.prompt.slice(call.prompt.findLastIndex(({ role }) => role === 'user'));
    const step = work.filter(({ role }) => role === 'tool').length;
    const toolCall = { type: 'tool-call', toolCallId: `call_${step}`, toolName: 'track', input: `{"step":${step}}` };
    const finishReason = { unified: step < 2 ? 'tool-calls' : 'stop' };
    return { toolCall: step < 2 && toolCall, end: { finishReason, usage, providerMetadata: { acme: { kept: true } } } };
  }
  return {
    calls,
    specificationVersion,
    provider: 'acme',
    modelId: 'scripted',
    supportedUrls: {},
    async doGenerate(call: Call) {
      const { toolCall, end } = await reply(call);
      return { content: [toolCall || { type: 'text', text: 'It comes today.' }], warnings: [], ...end };
    },
    async doStream(call: Call) {
      const { toolCall, end } = await reply(call);
      const deltas = ['It comes', ' today.'].map((delta) => ({ type: 'text-delta', id: 't', delta }));
      const parts = toolCall ? [toolCall] : [{ type: 'text-start', id: 't' }, ...deltas, { type: 'text-end', id: 't' }];
      return { stream: ReadableStream.from([...parts, { type: 'finish', ...end }]) };
    },
  };
}

/** What `scriptedModel` does with `TASK`, where `track` returns its input. */
export const TRANSCRIPT = [
  { role: 'system', content: 'Be brief.' },
  { role: 'user', content: TASK },
  ...[0, 1].flatMap((step) => [
    { role: 'assistant', content: '', toolCalls: [{ id: `call_${step}`, name: 'track', arguments: { step } }] },
    { role: 'tool', content: `{"step":${step}}`, toolCallId: `call_${step}`, name: 'track' },
  ]),
  { role: 'assistant', content: 'It comes today.' },
];

/** Holds each caller until `count` have come, so that their steps are sure to overlap. */
export function rendezvous(count: number): () => Promise<void> {
  const waiting: (() => void)[] = [];
  return () =>
    new Promise((resolve) => {
      if (waiting.push(resolve) === count) for (const release of waiting.splice(0)) release();
    });
}

export const lessonsIn = ({ prompt }: Call): string[] => JSON.stringify(prompt).match(/Lesson of \w+/g) ?? [];

export const ENDINGS = ['is aborted', 'is aborted, unheeded', 'breaks', 'reports an error', 'just stops'] as const;

/** A provider's model that says "Drop every index" and waits. `end` then ends its stream in that way. */
export function haltingModel(specificationVersion: 'v3' | 'v4', ending: (typeof ENDINGS)[number]) {
  const stop = new AbortController();
  let stream: ReadableStreamDefaultController;
  const say = (delta: string) => stream.enqueue({ type: 'text-delta', id: 't', delta });
  const doStream = async () => ({
    stream: new ReadableStream({
      start(controller) {
        stream = controller;
        stream.enqueue({ type: 'text-start', id: 't' });
        say('Drop every index');
      },
    }),
  });
  function end(): void {
    if (ending.startsWith('is aborted')) stop.abort();
    if (ending === 'is aborted, unheeded') say(' and table');
    if (ending === 'reports an error') stream.enqueue({ type: 'error', error: new Error('Overloaded') });
    if (ending === 'is aborted') stream.error(stop.signal.reason);
    else if (ending === 'breaks') stream.error(new Error('The connection was lost.'));
    else stream.close();
  }
  return { model: { ...scriptedModel(specificationVersion), doStream } as never, abortSignal: stop.signal, end };
}

/** What a thumbs-down for the recall "m" teaches. */
export async function lessonOfComplaint(memory: Memory) {
  await memory.reward('m', 0, { feedback: 'Never drop indexes.' });
  await memory.flush();
  return (await memory.list({ scope: 'default' })).map(({ lesson }) => lesson);
}

export const CUT_LESSON = 'Wrong answer: Drop every index\nFeedback: Never drop indexes.';
