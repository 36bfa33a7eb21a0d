// The Python engine as TypeScript sees it: its settings, its operations on tokens, and how it is started.
import { totalmem } from 'node:os';
import { z } from 'zod';
import { InputError } from '../core/errors.js';
import type { OnProgress } from '../core/progress.js';
import { findPython } from './install.js';
import { EngineProcess } from './process.js';

export const engineSettings = z.object({
  finetune: z.enum(['lora', 'full']).default('lora').describe('Train a LoRA adapter, or every weight'),
  loraRank: z.int().min(1).default(16).describe('Rank of the adapter, which covers all linear layers'),
  loraAlpha: z.int().min(1).default(32).describe('The adapter is scaled by loraAlpha / loraRank'),
  dtype: z
    .enum(['auto', 'fp32', 'bf16', 'int8'])
    .default('auto')
    .describe('Number format; auto is bf16 on CUDA, else fp32, or int8 under serve'),
  activationCheckpointing: z
    .enum(['auto', 'always', 'never'])
    .default('auto')
    .describe('Recompute activations to save memory; auto does so for sequences longer than chunkTokens'),
  chunkTokens: z.int().min(1).optional().describe('Tokens in one training pass; by default, what fits in memory'),
  samplingMegabytes: z.number().positive().optional().describe("Cap on the sampler's key-value cache"),
  reuseMegabytes: z
    .number()
    .min(0)
    .optional()
    .describe("Cap on the sampler's results that LoRA training on a CPU reuses; 0 for none"),
  threads: z.int().min(1).optional().describe('CPU threads; by default, one a core'),
});

export interface EngineOptions extends z.output<typeof engineSettings> {
  folder: string;
  adapter?: string;
  device: string;
  seed: number;
  /** False for a model that is only sampled from. */
  trainable: boolean;
  /** Whether people wait for single replies, so that `auto` may mean int8. */
  serves?: boolean;
  onProgress?: OnProgress;
  signal?: AbortSignal;
}

export interface EngineInfo {
  device: string;
  dtype: 'fp32' | 'bf16' | 'int8';
  /** Changes with the engine's source, its libraries and the kind of device. A server has none. */
  build?: string;
  contextTokens: number;
  /** How many tokens fit the sampler's cache. */
  cacheTokens: number;
  chunkTokens: number;
  parameters: number;
  /** The longest sequence that may share a tree with others; 0 for a model that needs the flat path. */
  treeDepth: number;
  warnings: string[];
}

export interface SampleRequest {
  context: readonly number[];
  maxTokens: number;
  temperature: number;
  topP: number;
  /** 0 for no limit. */
  topK: number;
  seed: number;
  stopTokens: readonly number[];
  /** No choice may be a prefix of another. */
  choices?: readonly (readonly number[])[];
  /** A weight for each choice. At a fork, each way on has the log of its choices' largest added to its logit. */
  prior?: readonly number[];
  /** A JSON Schema that the reply must fit, and where in the context that reply starts. */
  schema?: { json: string; start: number };
  /** One that was added by this name, in place of any that the model was loaded with. */
  adapter?: string;
}

export interface Sample {
  tokens: number[];
  logprobs: number[];
  stop: 'end' | 'length';
  /** Why the request's schema cannot be honoured. There are then no tokens. */
  fault?: string;
}

/** The token that follows a node, and the distribution that it was drawn from. */
export interface Target {
  node: number;
  token: number;
  temperature: number;
  allowed?: readonly number[];
}

/** A prefix tree in depth-first order. A root's parent is -1. */
export interface Chunk {
  tokens: number[];
  parents: number[];
  targets: Target[];
}

/** One number of each kind for every target of a chunk: values, or the loss's derivatives by them. */
export interface PerTarget {
  logprobs: number[];
  entropies: number[];
}

/** A token that could stand in some place of a reply. */
export interface TokenChance {
  token: number;
  probability: number;
}

export interface TargetScores extends PerTarget {
  /** Where they were asked for: the likeliest tokens in each target's place, in order. */
  likeliest?: TokenChance[][];
}

export interface OptimizerSettings {
  learningRate: number;
  beta1: number;
  beta2: number;
  weightDecay: number;
  maxGradNorm: number;
}

export interface Engine {
  readonly info: EngineInfo;
  sample(requests: readonly SampleRequest[]): Promise<Sample[]>;
  /** For an engine that only samples: takes a PEFT adapter that requests may then name, or with no files drops it. */
  setAdapter(name: string, files: Record<'config' | 'weights', Uint8Array> | undefined): Promise<void>;
  /** Empties the sampler's cache. With `willTrain`, what is sampled from now on is kept for training to reuse. */
  clearCache(willTrain?: boolean): Promise<void>;
  /** `train` holds the graph for `backward`; `initial` uses the weights that training started from. */
  forward(chunk: Chunk, mode: 'train' | 'current' | 'initial', likeliest?: number): Promise<TargetScores>;
  backward(derivatives: PerTarget): Promise<void>;
  step(optimizer: OptimizerSettings): Promise<{ gradNorm: number; reusedShare: number; peakMegabytes: number }>;
  save(folder: string): Promise<void>;
  restore(folder: string): Promise<void>;
  close(): Promise<void>;
}

export function checkDevice(device: string): void {
  if (!/^(auto|cpu|mps|cuda(:\d+)?)$/.test(device)) {
    throw new InputError(`There is no device "${device}". Choose auto, cpu, cuda, cuda:N or mps.`);
  }
}

/** Memory to spend on speed. It follows the machine's size and not what is free now, so a resumed run computes the same. */
function affordableMegabytes(most: number): number {
  return Math.min(most, Math.min(totalmem(), process.constrainedMemory() || Infinity) / 2 ** 20 / 8);
}

interface Inspection {
  device: string;
  /** Whether the device is for training, which does not fall back from a GPU to the CPU. */
  trains?: boolean;
  /** A folder with a model's config.json, and the name that the user knows it by. */
  folder?: string;
  name?: string;
}

/**
 * Installs the engine if need be, and checks a device and any model's configuration, without reading weights.
 *
 * @example const { device, warnings } = await inspectEngine({ device: 'auto' });
 */
export async function inspectEngine(
  asked: Inspection,
  { onProgress, signal }: Pick<EngineOptions, 'onProgress' | 'signal'> = {},
): Promise<Pick<EngineInfo, 'device' | 'warnings'>> {
  const child = new EngineProcess(await findPython({ onProgress, signal }));
  try {
    return await firstCall(child, 'inspect', asked, signal);
  } finally {
    await child.close();
  }
}

/** It waits for the engine to start, which takes seconds, so an abort ends the engine. So does a failure. */
async function firstCall<Result>(
  child: EngineProcess,
  op: string,
  fields: object,
  signal?: AbortSignal,
): Promise<Result> {
  const close = (): Promise<void> => child.close();
  signal?.addEventListener('abort', close);
  try {
    signal?.throwIfAborted();
    return await child.call<Result>(op, fields);
  } catch (error) {
    await close();
    throw signal?.aborted ? signal.reason : error;
  } finally {
    signal?.removeEventListener('abort', close);
  }
}

/** Installs the engine if need be, starts it and loads a model. */
export async function startEngine(options: EngineOptions): Promise<Engine> {
  const { onProgress, signal } = options;
  const child = new EngineProcess(await findPython({ onProgress, signal }));
  const fields = {
    folder: options.folder,
    adapter: options.adapter,
    device: options.device,
    dtype: options.dtype,
    seed: options.seed,
    finetune: options.trainable ? options.finetune : undefined,
    lora_rank: options.loraRank,
    lora_alpha: options.loraAlpha,
    checkpointing: options.activationCheckpointing,
    sampling_megabytes: options.samplingMegabytes,
    reuse_megabytes: options.reuseMegabytes,
    usual_reuse_megabytes: affordableMegabytes(Math.min(2048, options.samplingMegabytes ?? Infinity)),
    packed_megabytes: affordableMegabytes(2560),
    chunk_tokens: options.chunkTokens,
    threads: options.threads,
    serves: options.serves,
  };
  const info = await firstCall<EngineInfo>(child, 'load', fields, signal);
  for (const message of info.warnings) onProgress?.({ kind: 'warning', message });
  return engineOver(child, info);
}

const ADAPTER_PART_BYTES = 2 ** 24;

function engineOver(child: EngineProcess, info: EngineInfo): Engine {
  /** The sets of choices that the engine has kept, from the last batch that had any. */
  let kept: SampleRequest['choices'][] = [];
  return {
    info,
    sample(requests) {
      const sets = [...new Set(requests.flatMap(({ choices }) => (choices ? [choices] : [])))];
      const sent = sets.map((set) => (kept.includes(set) ? kept.indexOf(set) : set));
      if (sets.length > 0) kept = sets;
      return child.call('sample', {
        choice_sets: sent,
        requests: requests.map(({ context, maxTokens, topP, topK, stopTokens, choices, prior, ...rest }) => ({
          ...rest,
          choices: choices ? sets.indexOf(choices) : null,
          prior: prior?.map((weight, index) => [choices?.[index], weight]) ?? [],
          tokens: context,
          max_tokens: maxTokens,
          top_p: topP,
          top_k: topK,
          stop_tokens: stopTokens,
        })),
      });
    },
    // It goes down the pipe, since a killed process would leave a file of it where no erasure looks.
    async setAdapter(name, files) {
      const weights = files?.weights ?? new Uint8Array();
      for (let start = 0; start < weights.length; start += ADAPTER_PART_BYTES) {
        const part = Buffer.from(weights.subarray(start, start + ADAPTER_PART_BYTES)).toString('base64');
        await child.call('send_adapter', { name, part });
      }
      await child.call('set_adapter', { name, config: files ? Buffer.from(files.config).toString() : null });
    },
    clearCache: (willTrain = false) => child.call('clear_cache', { will_train: willTrain }),
    forward: ({ tokens, parents, targets }, mode, likeliest) =>
      child.call('forward', { tokens, parents, targets, mode, likeliest }),
    backward: ({ logprobs, entropies }) => child.call('backward', { by_logprob: logprobs, by_entropy: entropies }),
    step: ({ learningRate, beta1, beta2, weightDecay, maxGradNorm }) =>
      child.call('step', {
        learning_rate: learningRate,
        betas: [beta1, beta2],
        weight_decay: weightDecay,
        max_grad_norm: maxGradNorm,
      }),
    save: (folder) => child.call('save', { folder }),
    restore: (folder) => child.call('restore', { folder }),
    close: () => child.close(),
  };
}
