import { at, slices } from '../core/arrays.js';
import type { Embedder } from '../core/embedder.js';
import { abridge } from '../core/text.js';
import type { Embedding, Store } from './store.js';

/** Within the input limit of the common hosted models. */
export const INTENT_CHARACTERS = 6000;
const EMBEDDING_BATCH = 256;
const RECENT_TEXTS = 512;

/** Remembers recent tasks, since each is embedded for its recall and would be again for its lesson. */
export class Embeddings {
  private readonly recent = new Map<string, Embedding>();

  constructor(private readonly embedder: Embedder) {}

  get name(): string {
    return this.embedder.name;
  }

  async one(text: string, signal?: AbortSignal): Promise<Embedding> {
    const embedding = at(await this.many([text], signal), 0);
    this.recent.set(abridge(text, INTENT_CHARACTERS), embedding);
    const [oldest = ''] = this.recent.keys();
    if (this.recent.size > RECENT_TEXTS) this.recent.delete(oldest);
    return embedding;
  }

  async many(texts: readonly string[], signal?: AbortSignal): Promise<Embedding[]> {
    const inputs = texts.map((text) => abridge(text, INTENT_CHARACTERS));
    const known = inputs.map((input) => this.recent.get(input));
    const missing = inputs.filter((_, index) => !known[index]);
    const vectors: Float32Array[] = [];
    for (const batch of slices(missing, EMBEDDING_BATCH))
      vectors.push(...(await this.embedder.embed(batch, { signal })));
    let next = 0;
    return known.map((embedding) => embedding ?? { embedder: this.name, vector: at(vectors, next++) });
  }

  clear(): void {
    this.recent.clear();
  }
}

/** Others go on using the old vectors until the last step, and a crash costs only the batch under way. */
export async function reembed(store: Store, embeddings: Embeddings): Promise<void> {
  const embedder = embeddings.name;
  do {
    for (let after = 0; ; ) {
      const page = await store.unstagedPage({ embedder, after, limit: EMBEDDING_BATCH });
      if (page.length === 0) break;
      const fresh = await embeddings.many(page.map(({ item }) => item.intent));
      const staged = page.map(({ key, item }, index) => ({
        key,
        revision: item.revision,
        embedding: at(fresh, index),
      }));
      await store.stageVectors({ staged });
      after = at(page, page.length - 1).key;
    }
  } while (!(await store.adoptStaged({ embedder })));
}
