// The default embedder's two models, each in threads of its own, behind a queue and a cache of passages.
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { LRUCache } from 'lru-cache';
import { codeOf, messageOf } from '../../core/errors.js';
import type { EmbedOptions } from '../../core/model.js';
import { fetchFromHub, type HubOptions } from '../local/hub.js';
import type { Passage } from './passages.js';
import { DeadlineQueue, type Runner, type Step } from './queue.js';

export interface LocalModel {
  repository: string;
  weights: string;
  /** A hopeful first guess, so that a cold start refuses only what no machine could do. */
  msPerToken: number;
  /** Multiplies floats and not 16-bit integers, at half the speed. It is the reference for tests and benchmarks. */
  exact?: boolean;
}

export const MODELS = {
  english: { repository: 'Xenova/all-MiniLM-L6-v2', weights: 'onnx/model.onnx', msPerToken: 0.1 },
  multilingual: {
    repository: 'sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2',
    weights: 'model.safetensors',
    msPerToken: 0.2,
  },
} satisfies Record<string, LocalModel>;

export const TOKENIZER = 'tokenizer.json';
/** A run of the model takes about this many tokens' time besides its text. */
const OVERHEAD_TOKENS = 4;
/** They share each passage, and sleep between passages. The rest of a larger machine is left to the application. */
const MOST_THREADS = 4;
/** 6 MB of vectors. */
const CACHED_PASSAGES = 4096;

interface TextStep extends Step {
  text: string;
}

/** It keeps the process alive only while it works, and starts again if it has died. */
export class ModelThread implements Runner<TextStep, Float32Array> {
  private worker: Worker | undefined;
  private readonly queue: DeadlineQueue<TextStep, Float32Array>;
  /** By digest, so that nobody's words stay in the process. */
  private readonly cache = new LRUCache<string, Float32Array>({ max: CACHED_PASSAGES });

  constructor(
    private readonly model: LocalModel,
    readonly folder: string,
  ) {
    this.queue = new DeadlineQueue(this, model.msPerToken);
  }

  get isRunning(): boolean {
    return this.worker !== undefined;
  }

  /** The model's own vectors, in order. They are shared, so the caller must not change them. */
  async embed(passages: readonly Pick<Passage, 'text' | 'length'>[], options?: EmbedOptions): Promise<Float32Array[]> {
    const steps = passages.map(({ text, length }) => {
      const key = createHash('sha256').update(text).digest('base64');
      return { key, text, cost: length + OVERHEAD_TOKENS, known: this.cache.get(key) };
    });
    const missing = steps.filter(({ known }) => !known);
    const fresh = await this.queue.submit(missing, options);
    return steps.map(({ key, known }) => known ?? (fresh.get(key) as Float32Array));
  }

  async prepare(): Promise<void> {
    if (this.worker) return;
    const workerData = {
      tokenizer: join(this.folder, TOKENIZER),
      model: join(this.folder, this.model.weights),
      threads: Math.min(availableParallelism(), MOST_THREADS),
      exact: this.model.exact ?? false,
    };
    // Not `new URL(path, base)`, which has a bundler pack the runtime for those who use a hosted embedder.
    const entry = new URL(import.meta.url.replace(/[^/]*$/, 'worker.mjs'));
    // The application's own flags, such as --input-type, can stop a thread from starting.
    this.worker = new Worker(entry, { workerData, execArgv: [] }).on('error', () => {
      this.worker = undefined;
    });
    // The first answer waits for the load and for the compiler, so it must not count as the model's speed.
    await this.ask('The first text only warms the model up.');
  }

  async run({ key, text }: TextStep): Promise<Float32Array> {
    const vector = await this.ask(text);
    this.cache.set(key, vector);
    return vector;
  }

  private async ask(text: string): Promise<Float32Array> {
    const { worker } = this;
    try {
      if (!worker) throw new Error('its thread has ended');
      const answer = once(worker, 'message');
      worker.ref();
      worker.postMessage(text);
      return (await answer)[0];
    } catch (error) {
      const fix = codeOf(error)?.endsWith('MODULE_NOT_FOUND')
        ? 'If you use a bundler, mark "seasoned" as external.'
        : `If its files are damaged, delete ${this.folder} and they will be fetched again.`;
      const name = this.model.repository.split('/')[1];
      throw new Error(`The embedder ${name} failed: ${messageOf(error)}\n${fix}`, { cause: error });
    } finally {
      worker?.unref();
    }
  }
}

/** By folder, so that all the memories of a process share one copy of a model. */
const threads = new Map<string, ModelThread>();

/** Downloads the model if need be. It is loaded at its first passage. */
export async function openThread(model: LocalModel, options?: HubOptions): Promise<ModelThread> {
  const folder = await fetchFromHub(model.repository, () => [TOKENIZER, model.weights], options);
  const key = model.exact ? `${folder}, exact` : folder;
  const thread = threads.get(key) ?? new ModelThread(model, folder);
  threads.set(key, thread);
  return thread;
}
