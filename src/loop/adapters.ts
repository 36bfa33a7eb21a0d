// Puts versions' adapters into a running engine, so that one copy of the model serves them all, and keeps
// their instructions at hand.
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { RunError } from '../core/errors.js';
import { type Instructions, instructionsOf } from '../core/instructions.js';
import type { Context } from '../memory/context.js';
import { digestOf } from '../memory/units.js';
import { BASE, fingerprintOf, type Version } from '../memory/versions/types.js';
import { ADAPTER_CONFIG, ADAPTER_WEIGHTS } from '../models/local/files.js';
import { PRIVATE_FILE } from '../platform/files.js';
import type { Policy } from '../runs/policy.js';

type Engine = Pick<Policy, 'setAdapter'>;

/** A model as versions know it. A student's adapters are for one teacher alone. */
export const fingerprintFor = (files: string | undefined, teacher?: string): string =>
  teacher === undefined ? String(files) : digestOf(files, teacher);

export async function loadAdapter(engine: Engine, name: string, files: Record<string, Uint8Array>): Promise<void> {
  const [config, weights] = [files[ADAPTER_CONFIG], files[ADAPTER_WEIGHTS]];
  if (!config || !weights) throw new RunError('Its weights have been deleted.');
  await engine.setAdapter?.(name, { config, weights });
}

/** Writes a version's adapter as PEFT would. */
export async function writeAdapter(folder: string, files: Record<string, Uint8Array>): Promise<void> {
  for (const name of [ADAPTER_CONFIG, ADAPTER_WEIGHTS])
    await writeFile(join(folder, name), files[name] ?? '', PRIVATE_FILE);
}

/** A version that is ready to answer. The base version has no adapter. */
export interface Loaded extends Pick<Version, 'weights'> {
  adapter?: string;
  instructions?: Instructions;
  /** Keeps it loaded until what this returns is called, for work that goes on after its response has begun. */
  hold?(): () => void;
}

interface Held {
  scope: string;
  id: string;
  loading: Promise<Loaded>;
  createdAt?: string;
  users: number;
  usedAt: number;
}

/** An adapter that no request has used for this long gives its memory back. */
const IDLE_MS = 1_800_000;

export class Adapters {
  private readonly held = new Map<string, Held>();
  private count = 0;

  constructor(
    private readonly context: Context,
    private readonly engine: Engine,
  ) {}

  /** Loads a version if need be, and keeps it loaded until `work` is done. */
  async with<T>(scope: string, id: string, work: (version: Loaded) => Promise<T>): Promise<T> {
    if (id === BASE) return work({});
    const key = digestOf(scope, id);
    const held = this.held.get(key) ?? this.load(scope, id);
    this.held.set(key, held);
    const release = this.hold(held);
    try {
      const loaded = await held.loading.catch((error) => {
        if (this.held.get(key) === held) this.held.delete(key);
        throw error;
      });
      return await work(loaded);
    } finally {
      release();
    }
  }

  has = (scope: string): boolean => [...this.held.values()].some((held) => held.scope === scope);

  /** Drops those that are idle, and those of a scope that its `versions` show to have been erased. */
  async tidy(scope?: string, versions: readonly Version[] = []): Promise<void> {
    for (const [key, held] of this.held) {
      // A scope that was forgotten and begun again uses the same ids.
      const isKept = versions.some(
        (version) => version.id === held.id && version.createdAt === held.createdAt && fingerprintOf(version),
      );
      const isOver = (held.scope === scope && !isKept) || this.context.now() - held.usedAt > IDLE_MS;
      if (!isOver || held.users > 0) continue;
      this.held.delete(key);
      const { adapter } = await held.loading;
      if (adapter) await this.engine.setAdapter?.(adapter, undefined);
    }
  }

  private hold(held: Held): () => void {
    held.users++;
    return () => {
      held.users--;
      held.usedAt = this.context.now();
    };
  }

  private load(scope: string, id: string): Held {
    const [{ store, now }, adapter] = [this.context, `version_${++this.count}_`];
    const read = async (): Promise<Loaded> => {
      const version = (await store.versions({ scope })).find((one) => one.id === id);
      held.createdAt = version?.createdAt;
      if (version?.instructions) return { instructions: instructionsOf(version.instructions.rules) };
      await loadAdapter(this.engine, adapter, await store.versionFiles({ scope, id }));
      return { adapter, weights: version?.weights, hold: () => this.hold(held) };
    };
    const held: Held = { scope, id, loading: read(), users: 0, usedAt: now() };
    return held;
  }
}
