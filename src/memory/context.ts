// What the parts of one open memory share.
import { InputError } from '../core/errors.js';
import type { Model } from '../core/model.js';
import type { ChoiceNames, Embeddings, Refresher } from './embedding.js';
import { type Render, withoutBlocks } from './render.js';
import type { MemorySettings } from './settings.js';
import type { Guards, Store } from './store/store.js';
import type { Pending } from './timing.js';
import type { LessonEpisode } from './types.js';

export interface Context {
  store: Store;
  embeddings: Embeddings;
  refresher: Refresher;
  names: ChoiceNames;
  settings: MemorySettings;
  model: Model | undefined;
  writeLesson: ((episode: LessonEpisode) => string | undefined | Promise<string | undefined>) | undefined;
  /** Whether this process has a redactor and a lesson writer of the caller's own. */
  own: { redactor: boolean; writer: boolean };
  render: Render;
  deadlineMs: number;
  pending: Pending;
  redact(text: string): Promise<string>;
  /** The same for text that replaces `stored`. The default redactor leaves alone what that had. */
  redactEdit(text: string, stored: string | undefined): Promise<string>;
  /** Tells `onError`, and never throws. */
  report(error: unknown): void;
  now(): number;
}

/** Text as it may be kept: redacted, and without what was recalled into it. */
export const cleanText = ({ redact }: Context, text: string): Promise<string> => redact(withoutBlocks(text));

/** Comes before text is stored. The store is asked each time, since the app may have opened it after this process. */
export async function checkRedactor({ store, own }: Context, known?: Guards): Promise<void> {
  if (own.redactor || !(known ?? (await store.guards())).ownRedactor) return;
  throw new InputError(
    "This memory's text goes through an app's own `redact`, which this process lacks, so nothing was stored. " +
      'Do this from code that opens the memory with that function.',
  );
}

/** A process with another embedder can keep a correction, and leaves its lesson to one that has the store's. */
export const hasStoresEmbedder = ({ store, embeddings }: Context): Promise<boolean> =>
  store.checkEmbedder({ embedder: embeddings.name }).then(
    () => true,
    () => false,
  );
