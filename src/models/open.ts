// Turns what a user gives as a model or an embedder, by name or as an object, into one of ours.
import { InputError } from '../core/errors.js';
import { fieldsOf } from '../core/json.js';
import type { Embedder, Model } from '../core/model.js';
import type { OnProgress } from '../core/progress.js';
import { resolveSettings } from '../core/settings.js';
import { checked, openAiEmbedder, type RawEmbedder } from './embedders/hosted.js';
import { LOCAL_EMBEDDER, localEmbedder } from './embedders/local.js';
import { type AiSdkEmbeddingModel, type AiSdkLanguageModel, aiSdkEmbedder, aiSdkModel } from './hosted/ai-sdk.js';
import { type EndpointOptions, openAiModel } from './hosted/openai.js';
import { type GivenHostedSettings, hostedSettings } from './hosted/settings.js';

/** Your own `Embedder`, an AI SDK embedding model, `openai:<name>`, or the default, `all-MiniLM-L6-v2`. */
export type EmbedderSource = Embedder | AiSdkEmbeddingModel | string;
/** Your own `Model`, an AI SDK language model, or `openai:<name>`. */
export type ModelSource = Model | AiSdkLanguageModel | string;

interface SourceOptions {
  /** The server of an `openai:` name. Default `OPENAI_BASE_URL`. */
  baseUrl?: string;
  /** Default `OPENAI_API_KEY`. */
  apiKey?: string;
  /** Hears of the default embedder's download, of retries, and of settings that a server refuses. */
  onProgress?: OnProgress;
  env?: NodeJS.ProcessEnv;
}

const HOSTED = 'openai:';
export const isHosted = (given: unknown): given is `${typeof HOSTED}${string}` =>
  typeof given === 'string' && given.startsWith(HOSTED);

/** Whether it has this method and this name, since callers in JavaScript can pass anything. */
function has<T>(given: unknown, method: keyof T & string, name: keyof T & string): given is T {
  const fields = fieldsOf(given);
  return typeof fields[method] === 'function' && typeof fields[name] === 'string' && fields[name] !== '';
}

function serverOf(given: string, { env = process.env, ...options }: SourceOptions): EndpointOptions {
  const baseUrl = options.baseUrl ?? env.OPENAI_BASE_URL;
  if (!baseUrl) {
    // A run's --base-url is its model's, and does not reach its embedder.
    const fix = 'baseUrl' in options ? 'Give one, or set OPENAI_BASE_URL' : 'Set OPENAI_BASE_URL';
    throw new InputError(`${given} needs a base URL, such as http://localhost:11434/v1. ${fix}.`);
  }
  const { apiKey = env.OPENAI_API_KEY, onProgress } = options;
  return { name: given.slice(HOSTED.length), baseUrl, apiKey, onProgress };
}

const describe = (given: unknown): string => (typeof given === 'string' ? JSON.stringify(given) : 'What was given');

function sourceOf(given: unknown, options: SourceOptions): RawEmbedder {
  if (given === LOCAL_EMBEDDER) return localEmbedder(options);
  if (isHosted(given)) return openAiEmbedder(serverOf(given, options));
  if (has<AiSdkEmbeddingModel>(given, 'doEmbed', 'modelId')) return aiSdkEmbedder(given);
  if (has<Embedder>(given, 'embed', 'name')) return given;
  throw new InputError(
    `${describe(given)} is not an embedder. Give "${LOCAL_EMBEDDER}", "openai:<name>", ` +
      'an embedding model made by an AI SDK provider, or { name, embed(texts) }.',
  );
}

/** It downloads, loads and sends nothing until the first text. Whatever the source, its vectors are checked. */
export function toEmbedder(given: EmbedderSource = LOCAL_EMBEDDER, options: SourceOptions = {}): Embedder {
  return checked(sourceOf(given, options));
}

/**
 * A hosted model with settings of its own, for wherever a model is taken: a memory's lessons, a judge or a run.
 * @example
 * const model = toModel('openai:gpt-5-mini', { settings: { extraBody: { reasoning_effort: 'low' } } });
 */
export function toModel(given: ModelSource, options: SourceOptions & { settings?: GivenHostedSettings } = {}): Model {
  const settings = resolveSettings(hostedSettings, options.settings, 'a hosted model');
  if (isHosted(given)) return openAiModel({ ...serverOf(given, options), ...settings });
  if (has<AiSdkLanguageModel>(given, 'doGenerate', 'modelId')) {
    return aiSdkModel(given, { ...settings, onProgress: options.onProgress });
  }
  if (has<Model>(given, 'generate', 'name')) return given;
  throw new InputError(
    `${describe(given)} is not a language model. Give "openai:<name>", ` +
      'a language model made by an AI SDK provider, or { name, generate(request) }.',
  );
}
