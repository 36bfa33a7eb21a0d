import { InputError, toError } from '../core/errors.js';
import { toEmbedder, toModel } from '../models/embedder.js';
import { Embeddings, reembed } from './embedding.js';
import { check, inputs } from './input.js';
import { checkLength } from './length.js';
import { createMemory } from './memory.js';
import { openStore } from './open-store.js';
import type { MemoryOptions } from './options.js';
import { Pending } from './pending.js';
import { redact as defaultRedact } from './redact.js';
import { renderBlock } from './render.js';
import { settingsOf } from './settings.js';
import type { Memory } from './types.js';

const DEADLINE_MS = 5000;
const LOCK_TIMEOUT_MS = 30_000;

const warn = (error: unknown): void => process.emitWarning(String(error), 'SeasonedMemoryWarning');

function reporterOf({ onError = warn }: MemoryOptions): (error: unknown) => void {
  const tell = async (error: unknown) => onError(toError(error));
  return (error) => void tell(error).catch(warn);
}

function redactorOf({ redact = defaultRedact }: MemoryOptions): (text: string) => Promise<string> {
  return async (text) => {
    const redacted = redact ? await redact(text) : text;
    if (typeof redacted !== 'string') throw new InputError('`redact` must return the text that may be kept.');
    return redacted;
  };
}

/** Opens a memory, creating its store if need be. */
export async function openMemory(options: MemoryOptions): Promise<Memory> {
  check(inputs.open, options, 'The options of openMemory');
  const report = reporterOf(options);
  const context = {
    settings: settingsOf(options.preset, options.settings),
    embeddings: new Embeddings(toEmbedder(options.embedder)),
    model: options.model === undefined ? undefined : toModel(options.model),
    writeLesson: options.writeLesson,
    render: options.render ?? renderBlock,
    deadlineMs: options.deadlineMs ?? DEADLINE_MS,
    pending: new Pending(report),
    redact: redactorOf(options),
    // A caller's own redactor may shorten it.
    checkLength: options.redact ? () => {} : checkLength,
    report,
    now: options.now ?? Date.now,
  };
  const store = await openStore(options.url, options.lockTimeoutMs ?? LOCK_TIMEOUT_MS);
  try {
    if (options.reembed) await reembed(store, context.embeddings);
    // With none named, the check waits for the first vector, so that any store can be listed or exported.
    else if (options.embedder !== undefined) await store.checkEmbedder({ embedder: context.embeddings.name });
  } catch (error) {
    await store.close();
    throw error;
  }
  return createMemory({ ...context, store });
}
