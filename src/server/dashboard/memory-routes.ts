// The routes that read and change memories: those that were named, and read-only copies of those that runs keep.
import { statSync } from 'node:fs';
import { basename } from 'node:path';
import { Hono } from 'hono';
import { HTTPException } from 'hono/http-exception';
import { z } from 'zod';
import { InputError } from '../../core/errors.js';
import { openMemory } from '../../memory/open.js';
import { existingMemory, fileOf } from '../../memory/store/open.js';
import type { ChatRecord, Memory } from '../../memory/types.js';
import { serverName } from '../../platform/postgres.js';
import { openCopy, runAround } from '../../runs/memory.js';
import type { EntryPast, MemoryPage, MemorySource, MemorySummary } from './api.js';
import { bodyOf, type FoundRun, queryOf, type RunFinder, termsOf, unusedName } from './runs.js';

const [NAMED, KEPT] = ['store:', 'run:'];
/** Each has a thread and a file. */
const MOST_COPIES = 4;

/** The memory in the checkpoint that is the run's result. Unlike a live run's own file, it is whole and never changes. */
async function savedMemoryOf(run: FoundRun): Promise<{ file: string; step: number } | undefined> {
  await Promise.all([run.own('run.json'), run.own('checkpoints')]);
  const saved = await run.folder.saved('memory').catch(() => undefined);
  return saved && { file: await run.own(saved.path), step: saved.step };
}

/** A copy that failed to open has nothing to close. */
const discard = async (opening: Promise<Memory>): Promise<void> => (await opening.catch(() => undefined))?.close();

export class Memories {
  readonly #named = new Map<string, Memory>();
  readonly #copies = new Map<string, Promise<Memory>>();

  constructor(private readonly finder: RunFinder) {}

  async add(url: string, onError?: (error: Error) => void): Promise<void> {
    const file = fileOf(existingMemory(url));
    if (file !== undefined && runAround(file)) {
      throw new InputError(
        `${file} is part of a run, and must not be changed. Name the run: seasoned ui ${runAround(file)}`,
      );
    }
    const name = file === undefined ? serverName(url) : basename(file);
    this.#named.set(unusedName(name, this.#named), await openMemory({ url, onError }));
  }

  async list(runs: readonly FoundRun[]): Promise<MemorySource[]> {
    const kept = runs.map(async (run) => {
      const saved = await savedMemoryOf(run).catch(() => undefined);
      return saved ? [{ id: KEPT + run.id, name: run.id, run: { id: run.id, step: saved.step } }] : [];
    });
    const named = [...this.#named.keys()].map((name) => ({ id: NAMED + name, name }));
    return [...named, ...(await Promise.all(kept)).flat()];
  }

  async toRead(id: string): Promise<Memory> {
    if (!id.startsWith(KEPT)) return this.toChange(id);
    const saved = await savedMemoryOf(await this.finder.named(id.slice(KEPT.length)));
    if (!saved) throw new HTTPException(404, { message: 'This run has saved no memory.' });
    const version = `${saved.file} ${statSync(saved.file).mtimeMs}`;
    const copy = this.#copies.get(version) ?? openCopy(saved.file);
    // A map keeps the order of insertion, so this puts the least recently used first.
    this.#copies.delete(version);
    this.#copies.set(version, copy);
    copy.catch(() => this.#copies.delete(version));
    for (const [old, opening] of [...this.#copies].slice(0, -MOST_COPIES)) {
      this.#copies.delete(old);
      await discard(opening);
    }
    return copy;
  }

  toChange(id: string): Memory {
    if (id.startsWith(KEPT)) throw new HTTPException(403, { message: "A run's memory cannot be changed here." });
    const memory = id.startsWith(NAMED) && this.#named.get(id.slice(NAMED.length));
    if (!memory) throw new HTTPException(404, { message: `There is no memory ${JSON.stringify(id)}.` });
    return memory;
  }

  async close(): Promise<void> {
    await Promise.all([...this.#named.values()].map((memory) => memory.close()));
    await Promise.all([...this.#copies.values()].map(discard));
  }
}

const PAGE = 25;

const filter = z.object({ memory: z.string(), scope: z.string().optional() });
const listing = filter.extend({
  id: z.string().optional(),
  search: z.string().optional(),
  order: z.enum(['oldest', 'newest', 'most-useful', 'least-useful']).default('most-useful'),
  page: z.coerce.number().int().min(0).default(0),
});
const entry = filter.extend({ scope: z.string(), id: z.string() });

async function chatOf(memory: Memory, scope: string, recall: string): Promise<ChatRecord | undefined> {
  for await (const chat of memory.exportChats({ scope })) if (chat.id === recall) return chat;
  return undefined;
}

/** Nothing here needs an embedder, so any store can be opened with no network. */
export function memoryRoutes(memories: Memories): Hono {
  return new Hono()
    .get('/summary', async (context) => {
      const { memory: name, scope } = queryOf(filter, context);
      const memory = await memories.toRead(name);
      const summary: MemorySummary = { scopes: await memory.scopes(), report: await memory.report({ scope }) };
      return context.json(summary);
    })
    .get('/entries', async (context) => {
      const { memory, page, search, ...filters } = queryOf(listing, context);
      const options = { ...filters, containing: termsOf(search) };
      const found = await (await memories.toRead(memory)).list({ ...options, offset: page * PAGE, limit: PAGE + 1 });
      return context.json({ entries: found.slice(0, PAGE), hasMore: found.length > PAGE } satisfies MemoryPage);
    })
    .get('/entry', async (context) => {
      const { memory: name, scope, id, recall } = queryOf(entry.extend({ recall: z.string().optional() }), context);
      const memory = await memories.toRead(name);
      const history = await memory.history(id, { scope });
      const origin = recall === undefined ? undefined : await chatOf(memory, scope, recall);
      return context.json({ history, origin } satisfies EntryPast);
    })
    .patch('/entry', async (context) => {
      const { memory, id, ...changes } = await bodyOf(
        entry.extend({ lesson: z.string(), replaces: z.string().optional() }),
        context,
      );
      return context.json(await memories.toChange(memory).edit(id, changes));
    })
    .delete('/entry', async (context) => {
      const {
        memory: name,
        scope,
        id,
        quoted,
      } = await bodyOf(entry.extend({ quoted: z.string().optional() }), context);
      const memory = memories.toChange(name);
      const [found] = await memory.list({ scope, id });
      if (found && quoted !== undefined && quoted !== found.lesson) {
        throw new HTTPException(409, {
          message: 'The lesson has been changed since you read it, so it was not forgotten.',
        });
      }
      const erased = await memory.forget({ id, scope });
      if (erased.entries === 0) throw new HTTPException(404, { message: 'That entry is no longer there.' });
      return context.json(erased);
    });
}
