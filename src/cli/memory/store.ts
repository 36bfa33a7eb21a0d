// The flags of the memory's commands, and the memory that they name.
import { InputError, suggest } from '../../core/errors.js';
import type { Embedder, Model } from '../../core/model.js';
import { counted } from '../../core/text.js';
import { openMemory } from '../../memory/index.js';
import { memorySettings } from '../../memory/settings.js';
import { existingMemory } from '../../memory/store/open.js';
import type { ListOptions, Memory } from '../../memory/types.js';
import { toEmbedder, toModel } from '../../models/open.js';
import type { CommandContext } from '../context.js';
import { assign } from '../flags.js';

/** Each command has some of these. */
export interface MemoryFlags extends Pick<ListOptions, 'order' | 'limit' | 'offset'> {
  unit?: string;
  all?: boolean;
  pin?: boolean;
  choice?: string[];
  since?: string;
  memory?: string;
  scope?: string;
  alsoRead?: string[];
  embedder?: string;
  model?: string;
  baseUrl?: string;
  set?: string[];
  json?: boolean;
}

export const entries = (count: number): string => counted(count, 'entry', 'entries');

export function urlOf({ memory }: MemoryFlags): string {
  if (memory?.trim()) return memory;
  throw new InputError('Name the memory with --memory agent.db, or set SEASONED_MEMORY.');
}

async function warnOfUnknownScope(memory: Memory, scope: string, warn: (message: string) => void): Promise<void> {
  const known = (await memory.scopes()).map((found) => found.scope);
  if (known.length > 0 && !known.includes(scope)) warn(`The scope "${scope}" has no entries. ${suggest(scope, known)}`);
}

export function embedderOf({ embedder, baseUrl }: MemoryFlags, { onProgress }: CommandContext): Embedder {
  return toEmbedder(embedder, { baseUrl, onProgress });
}

export function modelOf({ model, baseUrl }: MemoryFlags, { onProgress }: CommandContext): Model | undefined {
  return model === undefined ? undefined : toModel(model, { baseUrl, onProgress });
}

/** The library's advice on a wrong embedder is for code, so a command gives its own. */
export const advising =
  (advice: string) =>
  (error: unknown): never => {
    throw error instanceof InputError
      ? new InputError(error.message.replace(/Use the first embedder.*/, advice))
      : error;
  };

interface Opening {
  /** Without it, the store must exist already. */
  create?: boolean;
  /** For a command that needs vectors. The others work on any store. */
  embedder?: Embedder;
  reembed?: boolean;
}

/** Opens the memory that the flags name, and closes it after `use`. */
export async function withMemory<T>(
  flags: MemoryFlags,
  context: CommandContext,
  { create, embedder, reembed }: Opening,
  use: (memory: Memory) => Promise<T>,
): Promise<T> {
  const url = urlOf(flags);
  if (!create) existingMemory(url);

  const warn = (message: string): void => context.onProgress({ kind: 'warning', message });
  const memory = await openMemory({
    url,
    embedder,
    model: modelOf(flags, context),
    settings: assign(flags.set, { memory: memorySettings }).memory,
    onError: (error) => warn(error.message),
    reembed,
  }).catch(advising('Name the first with --embedder, or move to the second with `seasoned memory reembed`.'));
  try {
    if (!create && flags.scope !== undefined) await warnOfUnknownScope(memory, flags.scope, warn);
    return await use(memory);
  } finally {
    await memory.close();
  }
}
