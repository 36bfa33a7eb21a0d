import type { Message, Model } from '../core/model.js';
import type { Embeddings } from './embedding.js';
import type { MemoryOptions } from './options.js';
import type { Pending } from './pending.js';
import { type Render, withoutBlocks } from './render.js';
import type { MemorySettings } from './settings.js';
import type { Store } from './store.js';
import { DAY_MS } from './utility.js';

/** What the parts of one open memory share. */
export interface Context {
  store: Store;
  embeddings: Embeddings;
  settings: MemorySettings;
  model: Model | undefined;
  writeLesson: MemoryOptions['writeLesson'];
  render: Render;
  deadlineMs: number;
  pending: Pending;
  redact(text: string): Promise<string>;
  /** Throws for a transcript that is sure to be too long to store. */
  checkLength(transcript: readonly Message[]): void;
  /** Tells `onError`, and never throws. */
  report(error: unknown): void;
  now(): number;
}

/** Text as it may be kept: redacted, and without what was recalled into it. */
export const cleanText = ({ redact }: Context, text: string): Promise<string> => redact(withoutBlocks(text));

export const daysFrom = (now: number, days: number): number =>
  Math.min(Math.round(now + days * DAY_MS), Number.MAX_SAFE_INTEGER);
