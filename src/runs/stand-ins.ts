// What `--model` may name in place of a language model.
import { existsSync } from 'node:fs';
import { mkdtemp } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { InputError } from '../core/errors.js';
import type { Model } from '../core/model.js';
import type { OnProgress } from '../core/progress.js';
import { type Inbox, MANUAL, manualModel } from './inbox.js';
import { REPLAY, replayModel } from './journal.js';

/** No model at all: a method that evolves programs changes them at random. */
export const MUTATOR = 'mutator';

const holdsModel = (folder: string): boolean =>
  ['config.json', 'adapter_config.json', 'run.json'].some((file) => existsSync(join(folder, file)));

/** A model's folder keeps its name, whatever that is. */
export function isStandIn(model: unknown): boolean {
  if (typeof model !== 'string') return false;
  return (model === MANUAL || model === MUTATOR || model.startsWith(REPLAY)) && !holdsModel(model);
}

export interface StandInOptions {
  /** By default, a new temporary folder. */
  inbox?: Inbox;
  onProgress?: OnProgress;
  signal?: AbortSignal;
}

export async function standInModel(name: string, { inbox, onProgress, signal }: StandInOptions): Promise<Model> {
  if (name.startsWith(REPLAY)) return replayModel(name.slice(REPLAY.length), onProgress);
  if (name === MANUAL) {
    const folder = inbox?.folder ?? (await mkdtemp(join(tmpdir(), 'seasoned-inbox-')));
    return manualModel({ ...inbox, folder, onProgress, signal });
  }
  const refusal = 'The mutator only changes programs, for a method such as covolve. Give a language model as --model.';
  return { name, generate: () => Promise.reject(new InputError(refusal)) };
}
