// Finds the model that a name stands for, and starts it: in the local engine, on a server, or the user's own.
import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { InputError } from '../core/errors.js';
import type { Model } from '../core/model.js';
import type { OnProgress } from '../core/progress.js';
import { deriveSeed } from '../core/random.js';
import { checkDevice, type Engine, type EngineOptions, inspectEngine, startEngine } from '../engine/engine.js';
import { cachedSampling } from '../engine/reply-cache.js';
import type { Inbox } from '../human/inbox.js';
import type { AiSdkLanguageModel } from '../models/hosted/ai-sdk.js';
import { hostedSettings } from '../models/hosted/settings.js';
import { findModel } from '../models/local/files.js';
import { localModel } from '../models/local/model.js';
import { loadTokenizer } from '../models/local/tokenizer.js';
import { isHosted, toModel } from '../models/open.js';
import { cacheFolder } from '../platform/paths.js';
import { localTrainer, type Trainer } from '../training/trainer.js';
import { RunFolder } from './folder/folder.js';
import type { RunRecord } from './folder/format.js';
import { isProposerName, openProposer } from './proposers.js';
import type { RunSettings } from './settings.js';

export const DEFAULT_MODEL = 'HuggingFaceTB/SmolLM2-135M-Instruct';

export interface ModelOptions {
  /**
   * A Hugging Face id; the folder of a model, an adapter or a run; `openai:<name>`; one of the AI SDK's; or your own `Model`.
   * `manual` asks a person, and `replay:<run>` answers from a recording. Default `HuggingFaceTB/SmolLM2-135M-Instruct`.
   */
  model?: string | Model | AiSdkLanguageModel;
  /** The server of an `openai:` model. Default `OPENAI_BASE_URL`. Its key is read from `OPENAI_API_KEY`. */
  baseUrl?: string;
  /** `auto` (the default), `cpu`, `cuda`, `cuda:N` or `mps`. */
  device?: string;
  onProgress?: OnProgress;
  signal?: AbortSignal;
}

/** A running model, with the means to train it if it was started for that. */
export interface Policy {
  model: Model;
  /** For a local model, while its weights are those it was loaded with: the same, with its replies cached on disk. */
  cached?: Model;
  trainer?: Trainer;
  /** Known only for a local model. */
  parameters?: number;
  /** For a local model that only samples. */
  setAdapter?: Engine['setAdapter'];
  concurrency: number;
  close(): Promise<void>;
}

/** A model that has been found and checked. Nothing slow to start has been started. */
export interface PolicySource {
  record: RunRecord['model'];
  start(seed: number): Promise<Policy>;
}

/** Whether the engine runs the model, and so could train it. */
export function isLocal(model: ModelOptions['model'] = DEFAULT_MODEL): boolean {
  return typeof model === 'string' && !isHosted(model) && !isProposerName(model);
}

/** Any model that the engine does not run. */
async function openOther(
  given: NonNullable<ModelOptions['model']>,
  options: ModelOptions & { inbox?: Inbox },
  settings: RunSettings,
) {
  const hosted = { settings: hostedSettings.parse(settings), onProgress: options.onProgress };
  if (typeof given !== 'string') return { model: toModel(given, hosted) };
  if (isProposerName(given)) return { model: await openProposer(given, options) };
  const baseUrl = options.baseUrl ?? process.env.OPENAI_BASE_URL;
  if (given === 'openai:') throw new InputError('Name the model after "openai:", as the server knows it.');
  if (!baseUrl)
    throw new InputError(`${given} needs --base-url or OPENAI_BASE_URL, such as http://localhost:11434/v1.`);
  const model = toModel(given, { ...hosted, baseUrl });
  // The rest of the URL might be a secret, and this goes in a run folder.
  const { origin, pathname } = new URL(baseUrl);
  return { model, baseUrl: origin + pathname };
}

/** `trainedBy` names the method that will change the model's weights, if one will. */
export async function findPolicy(
  options: ModelOptions & Pick<EngineOptions, 'serves'> & { inbox?: Inbox },
  settings: RunSettings,
  trainedBy?: string,
): Promise<PolicySource> {
  const { model: given = DEFAULT_MODEL, device = 'auto', onProgress, signal } = options;
  checkDevice(device);
  if (typeof given !== 'string' || !isLocal(given)) {
    if (trainedBy) {
      const name = typeof given === 'string' ? given : toModel(given).name;
      const fix = 'Give a Hugging Face id or a folder.';
      throw new InputError(`${trainedBy} changes weights, which ${name} does not offer. ${fix}`);
    }
    const { model, baseUrl } = await openOther(given, options, settings);
    const policy = { model, concurrency: settings.concurrency ?? 8, close: async () => {} };
    return { record: { name: model.name, baseUrl }, start: async () => policy };
  }
  if (options.baseUrl !== undefined) {
    throw new InputError(`--base-url is for a model on a server, named as in --model openai:${given}.`);
  }

  if (trainedBy && settings.dtype === 'int8') {
    throw new InputError(`${trainedBy} changes weights, and dtype=int8 is for sampling alone. Leave it out.`);
  }

  const run = new RunFolder(given);
  const location = run.exists ? (await run.required('weights')).path : given;
  const trainable = trainedBy !== undefined;
  async function vet(folder: string): Promise<void> {
    await loadTokenizer(folder);
    await inspectEngine({ device, trains: trainable, folder, name: String(given) }, { onProgress, signal });
  }
  const files = await findModel(location, { onProgress, signal, vet });
  const tokenizer = await loadTokenizer(files.folder);
  const name = existsSync(given) ? resolve(given) : given;
  const { thinking, finetune } = settings;

  async function start(seed: number): Promise<Policy> {
    onProgress?.({ kind: 'note', message: `Loading ${name}` });
    const weights = { ...files, seed: deriveSeed(seed, 'weights'), trainable, serves: options.serves };
    const engine = await startEngine({ ...settings, ...weights, device, onProgress, signal });
    const { info } = engine;
    const path =
      info.treeDepth > 0 ? '' : '; this architecture cannot share prefixes, so it takes the slower flat path';
    onProgress?.({ kind: 'note', message: `Running on ${info.device} in ${info.dtype}${path}` });
    const contextTokens = Math.min(settings.contextTokens ?? info.contextTokens, info.contextTokens);
    const parts = {
      name,
      tokenizer,
      thinking,
      contextTokens,
      cacheTokens: info.cacheTokens,
      isTrained: trainable,
      serves: options.serves,
    };
    const identity = JSON.stringify([files.fingerprint, files.modified, info.build, info.dtype, trainable && finetune]);
    const sample = cachedSampling(engine.sample, identity, join(cacheFolder(), 'replies.sqlite'));
    return {
      model: localModel({ ...parts, engine }),
      cached: localModel({ ...parts, engine: { ...engine, sample } }),
      trainer: trainable
        ? localTrainer({ engine, tokenizer, name: location, files, finetune, contextTokens, thinking })
        : undefined,
      parameters: info.parameters,
      setAdapter: trainable ? undefined : engine.setAdapter,
      concurrency: settings.concurrency ?? 128,
      close: () => engine.close(),
    };
  }
  return { record: { name, fingerprint: files.fingerprint }, start };
}
