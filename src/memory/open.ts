// Opens a memory: its store, its embedder, and the settings that guard its data.
import { InputError, toError } from '../core/errors.js';
import { toEmbedder, toModel } from '../models/open.js';
import { ChoiceNames, Embeddings, Refresher, reembed } from './embedding.js';
import { check, inputs } from './input.js';
import { createMemory } from './memory.js';
import { redact as defaultRedact, redactInTurns } from './privacy/redact.js';
import { renderBlock } from './render.js';
import { settingsOf } from './settings.js';
import { openStore } from './store/open.js';
import { checkLength, type Guards } from './store/store.js';
import { Pending, paced } from './timing.js';
import type { Memory, MemoryOptions } from './types.js';

const DEADLINE_MS = 5000;
const LOCK_TIMEOUT_MS = 30_000;

const warn = (error: unknown): void => process.emitWarning(String(error), 'SeasonedMemoryWarning');

function reporterOf({ onError = warn }: MemoryOptions): (error: unknown) => void {
  const tell = async (error: unknown) => onError(toError(error));
  return (error) => void tell(error).catch(warn);
}

function redactorOf({ redact = defaultRedact }: MemoryOptions): (text: string, stored?: string) => Promise<string> {
  return async (text, stored) => {
    checkLength('A task, lesson or feedback', [{ content: text }]);
    if (!redact) return text;
    const redacted = await paced(() => (redact === defaultRedact ? redactInTurns(text, stored) : redact(text)));
    if (typeof redacted !== 'string') throw new InputError('`redact` must return the text that may be kept.');
    return redacted;
  };
}

/** What the options say of the store's guards. One that they do not mention stays as the store has it. */
function guardsOf({ redact, writeLesson, settings = {} }: MemoryOptions, notesWriter: boolean): Guards {
  const { maxEntries, expiryDays, transcriptDays } = settings;
  const ownRedactor = redact ? redact !== defaultRedact : undefined;
  const ownWriter = notesWriter && writeLesson !== undefined ? writeLesson !== false : undefined;
  return { maxEntries, expiryDays, transcriptDays, ownRedactor, ownWriter };
}

async function open(options: MemoryOptions, notesWriter: boolean): Promise<Memory> {
  check(inputs.open, options, 'The options of openMemory');
  const [report, given] = [reporterOf(options), guardsOf(options, notesWriter)];
  const settings = settingsOf(options.preset, options.settings);
  const redact = redactorOf(options);
  const context = {
    embeddings: new Embeddings(toEmbedder(options.embedder)),
    model: options.model === undefined ? undefined : toModel(options.model),
    writeLesson: options.writeLesson || undefined,
    own: { redactor: given.ownRedactor ?? false, writer: given.ownWriter ?? false },
    render: options.render ?? renderBlock,
    deadlineMs: options.deadlineMs ?? DEADLINE_MS,
    pending: new Pending(report),
    redact: (text: string) => redact(text),
    redactEdit: redact,
    report,
    now: options.now ?? Date.now,
  };
  const store = await openStore(options.url, options.lockTimeoutMs ?? LOCK_TIMEOUT_MS);
  try {
    if (options.reembed) await reembed(store, context.embeddings);
    // With none named, the check waits for the first vector, so that any store can be listed or exported.
    else if (options.embedder !== undefined) await store.checkEmbedder({ embedder: context.embeddings.name });
    const { ownRedactor: _, ownWriter: __, ...stored } = await store.setGuards({ given, now: context.now() });
    while (await store.reviewEntries());
    const refresher = new Refresher({ ...context, store });
    return createMemory({
      ...context,
      store,
      refresher,
      names: new ChoiceNames(context),
      settings: { ...settings, ...stored },
    });
  } catch (error) {
    await store.close();
    throw error;
  }
}

/**
 * Opens a memory, creating its store if need be.
 *
 * @example
 * const memory = await openMemory({ url: 'file:agent.db' });
 * const recall = await memory.recall(task, { unit: userId });
 */
export const openMemory = (options: MemoryOptions): Promise<Memory> => open(options, true);

/** For a `writeLesson` of Seasoned's own. It guards nobody's data, so the store takes no note of it. */
export const openWithBuiltInWriter = (options: MemoryOptions): Promise<Memory> => open(options, false);
