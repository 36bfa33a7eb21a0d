import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { type Memory, type MemoryOptions, type Model, openMemory } from '../../src/memory/index.js';
import { wordEmbedder } from './word-embedder.js';

export function temporaryFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), 'seasoned-memory-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export const temporaryFile = (): string => join(temporaryFolder(), 'agent.db');

/** Where tests get the URL of a new store. postgres.test.ts replaces both, and runs them again. */
export const stores = { private: async () => ':memory:', shared: async () => temporaryFile() };

/** Closes with the test, which fails on any background error unless it listens for them itself. */
export async function open(options: Partial<MemoryOptions> = {}): Promise<Memory> {
  const errors: Error[] = [];
  const defaults = { url: options.url ?? (await stores.private()), embedder: wordEmbedder(), deadlineMs: Infinity };
  const memory = await openMemory({ ...defaults, onError: (error) => errors.push(error), ...options });
  onTestFinished(async () => {
    await memory.close();
    expect(errors).toEqual([]);
  });
  return memory;
}

export async function episode(
  memory: Memory,
  task: string,
  answer: string,
  reward: number,
  options: { scope?: string; unit?: string; id?: string } = {},
) {
  const recall = await memory.recall(task, options);
  await memory.record(recall.id, { scope: options.scope, transcript: answer });
  await memory.reward(recall.id, reward, { scope: options.scope });
  await memory.flush();
  return recall;
}

export async function collect<T>(items: AsyncIterable<T>): Promise<T[]> {
  const all: T[] = [];
  for await (const item of items) all.push(item);
  return all;
}

/** The bytes of the store's file and of its log. */
export const bytesIn = (folder: string): string =>
  readdirSync(folder)
    .filter((name) => !name.endsWith('-shm'))
    .map((name) => readFileSync(join(folder, name), 'latin1'))
    .join('');

export function modelThat(reply: (prompt: string) => string | Promise<string>): Model & { prompts: string[] } {
  const prompts: string[] = [];
  return {
    name: 'scripted',
    prompts,
    async generate({ messages }) {
      const prompt = messages.map(({ content }) => content).join('\n');
      prompts.push(prompt);
      return { text: await reply(prompt), stop: 'end', usage: { input: 300, output: 100 } };
    },
  };
}

export const TASK = 'refund a damaged order';
export const ENTRY = { intent: TASK, lesson: 'ask for a photo' };

export async function filled(): Promise<string> {
  const url = await stores.shared();
  const memory = await open({ url });
  await memory.add(ENTRY);
  await memory.reward((await memory.recall(TASK)).id, 1);
  await memory.close();
  return url;
}
