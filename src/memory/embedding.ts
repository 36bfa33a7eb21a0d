// Vectors for tasks: making them, and making them again when the embedder or the text has changed.

import { LRUCache } from 'lru-cache';
import { at, slices } from '../core/arrays.js';
import { InputError } from '../core/errors.js';
import type { Embedder, EmbedOptions } from '../core/model.js';
import { abridge } from '../core/text.js';
import { isPlainEnglish } from '../models/embedders/passages.js';
import { asWords } from './choices.js';
import { FORGOTTEN } from './privacy/quotes.js';
import { type Embedding, INTENT_CHARACTERS, type Page, pages, type Store } from './store/store.js';
import type { Pending } from './timing.js';

const EMBEDDING_BATCH = 256;
/** Small, since closing the memory waits for the batch under way. */
const REFRESH_BATCH = 32;
const RECENT_TEXTS = 512;

/** Remembers recent tasks, since traffic repeats itself. */
export class Embeddings {
  private readonly recent = new LRUCache<string, Embedding>({ max: RECENT_TEXTS });

  constructor(private readonly embedder: Embedder) {}

  get name(): string {
    return this.embedder.name;
  }

  async one(text: string, options?: EmbedOptions): Promise<Embedding> {
    const embedding = at(await this.many([text], options), 0);
    this.recent.set(abridge(text, INTENT_CHARACTERS), embedding);
    return embedding;
  }

  async many(texts: readonly string[], options: EmbedOptions = {}): Promise<Embedding[]> {
    const inputs = texts.map((text) => abridge(text, INTENT_CHARACTERS));
    const known = inputs.map((input) => this.recent.get(input));
    const missing = inputs.filter((_, index) => !known[index]);
    const vectors: Float32Array[] = [];
    for (const batch of slices(missing, EMBEDDING_BATCH)) vectors.push(...(await this.embedder.embed(batch, options)));
    let next = 0;
    return known.map((embedding) => embedding ?? { embedder: this.name, vector: at(vectors, next++) });
  }

  clear(): void {
    this.recent.clear();
  }
}

const KEPT_NAMES = 10_000;

/** Callers' choices as they may be stored, and the vectors of their names. The same few come with every task. */
export class ChoiceNames {
  private readonly redacted = new Map<string, string>();
  private readonly vectors = new Map<string, Promise<Float32Array>>();
  private hasWarned = false;

  constructor(
    private readonly parts: {
      embeddings: Embeddings;
      redact(text: string): Promise<string>;
      report(error: Error): void;
    },
  ) {}

  /** Undefined where redaction makes two the same, as nothing could then tell which of them an agent chose. */
  async clean(choices: readonly string[]): Promise<string[] | undefined> {
    if (this.redacted.size > KEPT_NAMES) this.clear();
    const cleaned: string[] = [];
    for (const choice of choices) {
      cleaned.push(this.redacted.get(choice) ?? (await this.parts.redact(choice)));
      this.redacted.set(choice, at(cleaned, cleaned.length - 1));
    }
    if (new Set(cleaned).size === new Set(choices).size) return cleaned;
    const same = cleaned.find((choice, index) => cleaned.indexOf(choice) !== index);
    if (!this.hasWarned)
      this.parts.report(
        new InputError(`Several choices are "${same}" once redacted, so none is suggested. Give them names.`),
      );
    this.hasWarned = true;
    return undefined;
  }

  /** It goes on when its caller has stopped waiting, so that the next recall finds the vectors made. */
  vectorsOf(cleaned: readonly string[]): Promise<Float32Array[]> {
    const missing = [...new Set(cleaned)].filter((choice) => !this.vectors.has(choice));
    const made = this.parts.embeddings.many(missing.map((choice) => asWords(choice).trim() || '(nothing)'));
    made.catch(() => missing.map((choice) => this.vectors.delete(choice)));
    for (const [index, choice] of missing.entries())
      this.vectors.set(
        choice,
        made.then((all) => at(all, index).vector),
      );
    return Promise.all(cleaned.map((choice) => this.vectors.get(choice) as Promise<Float32Array>));
  }

  clear(): void {
    this.redacted.clear();
    this.vectors.clear();
  }
}

type Intents = Page<{ intent: string; revision: number }>;

async function embedded(page: Intents, embeddings: Embeddings) {
  const fresh = await embeddings.many(page.map(({ item }) => item.intent));
  return page.map(({ key, item }, index) => ({ key, revision: item.revision, embedding: at(fresh, index) }));
}

/** Others go on using the old vectors until the last step, and a crash costs only the batch under way. */
export async function reembed(store: Store, embeddings: Embeddings): Promise<void> {
  const embedder = embeddings.name;
  do {
    for await (const page of pages((after) => store.unstagedPage({ embedder, after, limit: EMBEDDING_BATCH }))) {
      await store.stageVectors({ staged: await embedded(page, embeddings) });
    }
  } while (!(await store.adoptStaged({ embedder })));
}

/**
 * Embeds again the entries that are marked stale: those whose task lost a forgotten unit's words, and those of
 * format 1, whose default embedder read only short English text rightly.
 */
export class Refresher {
  private readonly running = new Map<string, { since: number; done: Promise<void> }>();
  private isStopped = false;

  constructor(private readonly parts: { store: Store; embeddings: Embeddings; pending: Pending }) {}

  /** `since` is when the scope's refresh began, on the clock of `performance.now()`. */
  refresh(scope: string): { since: number; done: Promise<void> } {
    const known = this.running.get(scope);
    if (known) return known;
    const done = this.work(scope).finally(() => this.running.delete(scope));
    this.parts.pending.start(done);
    const started = { since: performance.now(), done };
    this.running.set(scope, started);
    return started;
  }

  /** What is left is done by the next process that reads the scope. */
  stop(): void {
    this.isStopped = true;
  }

  private async work(scope: string): Promise<void> {
    const { store, embeddings } = this.parts;
    await store.checkEmbedder({ embedder: embeddings.name });
    do {
      const page = await store.stalePage({ scope, limit: EMBEDDING_BATCH });
      if (page.length === 0) return;
      const isRight = ({ item }: Intents[number]) => isPlainEnglish(item.intent) && !item.intent.includes(FORGOTTEN);
      const kept = page.filter(isRight).map(({ key, item }) => ({ key, revision: item.revision }));
      const fresh = await embedded(page.filter((entry) => !isRight(entry)).slice(0, REFRESH_BATCH), embeddings);
      await store.refreshVectors({ entries: [...kept, ...fresh] });
    } while (!this.isStopped);
  }
}
