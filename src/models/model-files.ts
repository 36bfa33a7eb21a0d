import { existsSync } from 'node:fs';
import { readdir, stat } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { InputError, messageOf } from '../core/errors.js';
import { fieldsOf, itemsOf, type JsonObject } from '../core/json.js';
import { fingerprintOf } from './fingerprint.js';
import { type ChooseFiles, fetchFromHub, type HubOptions, isHubId, type Repository, repositoryAt } from './hub.js';
import { readJson } from './json-files.js';

export interface ModelFiles {
  /** A Transformers model, with its tokenizer. */
  folder: string;
  /** A PEFT LoRA adapter to put on it. */
  adapter?: string;
  /** Changes when the configuration, tokenizer or weights do, but not when they are moved. */
  fingerprint: string;
}

export const ADAPTER_CONFIG = 'adapter_config.json';
export const ADAPTER_WEIGHTS = 'adapter_model.safetensors';
const WEIGHTS = 'model.safetensors';
const WEIGHTS_INDEX = 'model.safetensors.index.json';
const OPTIONAL_FILES = [
  'generation_config.json',
  'tokenizer_config.json',
  'special_tokens_map.json',
  'chat_template.jinja',
  'chat_template.json',
];
const ENCODER_TYPES = /bert|^(electra|mpnet|t5|mt5|bart|vit|clip|whisper|wav2vec2)$/;
const EXAMPLE = 'HuggingFaceTB/SmolLM2-135M-Instruct';

/** Finds a causal language model or a LoRA adapter by folder or Hugging Face id, and downloads what is missing. */
export async function findModel(name: string, options: HubOptions = {}): Promise<ModelFiles> {
  const choose: ChooseFiles = (repository) =>
    repository.names.includes(ADAPTER_CONFIG) ? chooseAdapter(name, repository) : chooseModel(name, repository);
  const found = await locate(name, choose, options);
  if (!found.paths.includes(join(found.folder, ADAPTER_CONFIG))) {
    return { folder: found.folder, fingerprint: await fingerprintOf(found.paths) };
  }

  const baseName = String((await readJson(join(found.folder, ADAPTER_CONFIG)))?.base_model_name_or_path);
  const besideAdapter = resolve(found.folder, baseName);
  try {
    const source = existsSync(besideAdapter) ? besideAdapter : baseName;
    const base = await locate(source, (repository) => chooseModel(baseName, repository), options);
    const fingerprint = await fingerprintOf([...base.paths, ...found.paths]);
    return { folder: base.folder, adapter: found.folder, fingerprint };
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    throw new InputError(`"${name}" is an adapter for the model that its ${ADAPTER_CONFIG} names. ${error.message}`);
  }
}

/** The tokenizer and configuration of a model that runs elsewhere. */
export async function findWithoutWeights(name: string, options: HubOptions = {}): Promise<ModelFiles> {
  const { folder, paths } = await locate(name, (repository) => chooseModel(name, repository, false), options);
  return { folder, fingerprint: await fingerprintOf(paths) };
}

async function locate(name: string, choose: ChooseFiles, options: HubOptions) {
  const folder = await folderOf(name, choose, options);
  const names = await readdir(folder).catch((error) => {
    throw new InputError(`Cannot read the model folder ${folder}: ${messageOf(error)}`);
  });
  const chosen = await choose(repositoryAt(folder, names));
  return { folder, paths: chosen.map((file) => join(folder, file)) };
}

async function folderOf(name: string, choose: ChooseFiles, options: HubOptions): Promise<string> {
  if (name.trim() === '')
    throw new InputError(`The model's name is empty. Give a folder, or an id such as ${EXAMPLE}.`);
  const path = resolve(name.replace(/^~(?=[\\/])/, homedir()));
  const entry = await stat(path).catch(() => undefined);
  if (entry?.isDirectory()) return path;
  if (entry) {
    throw new InputError(`${path} is a file. Name the folder that holds config.json and the model's safetensors.`);
  }
  if (isHubId(name)) return fetchFromHub(name, choose, options);
  const id = /^https?:\/\/(?:huggingface\.co|hf\.co)\/([^/]+\/[^/?#]+)/.exec(name)?.[1];
  if (id) throw new InputError(`Name the model by its id, "${id}", and not by its URL.`);
  throw new InputError(
    `There is no model folder ${path}. Check the path, or give a Hugging Face id such as ${EXAMPLE}.`,
  );
}

async function chooseModel(name: string, repository: Repository, withWeights = true): Promise<string[]> {
  const config = await repository.readJson('config.json');
  if (!config) {
    const isGguf = repository.names.some((file) => file.endsWith('.gguf'));
    const fix = isGguf ? 'GGUF files cannot be trained: use the model they were made from' : `Try ${EXAMPLE}`;
    throw new InputError(`"${name}" has no config.json, so it is not a Transformers model. ${fix}.`);
  }
  checkCausal(name, config);
  const weights = withWeights ? await chooseWeights(name, repository) : [];
  if (!repository.names.includes('tokenizer.json')) {
    throw new InputError(
      `"${name}" has no tokenizer.json. Write one beside the model with Transformers: ` +
        'AutoTokenizer.from_pretrained(model).save_pretrained(folder).',
    );
  }
  // Without this, a chat model whose template was never fetched would pass for a base model.
  if (
    repository.mayLack?.('chat_template.jinja') &&
    !(await repository.readJson('tokenizer_config.json'))?.chat_template
  ) {
    throw new InputError(`This copy of "${name}" may lack its chat template.`);
  }
  const optional = OPTIONAL_FILES.filter((file) => repository.names.includes(file));
  return ['config.json', 'tokenizer.json', ...optional, ...weights];
}

function checkCausal(name: string, config: JsonObject): void {
  if (typeof config.model_type !== 'string') {
    throw new InputError(`The config.json of "${name}" has no model_type. Use a model saved by Transformers.`);
  }
  const architectures = itemsOf(config.architectures).map(String);
  // Decoders that also read images, such as Gemma 3, are named for conditional generation, as T5 is.
  const generates = (architecture: string): boolean =>
    /(ForCausalLM|LMHeadModel)$/.test(architecture) ||
    (architecture.endsWith('ForConditionalGeneration') && !ENCODER_TYPES.test(String(config.model_type)));
  const isCausal = architectures.length > 0 ? architectures.some(generates) : !ENCODER_TYPES.test(config.model_type);
  if (isCausal && !config.is_encoder_decoder) return;
  throw new InputError(
    `"${name}" is a ${architectures[0] ?? config.model_type}, not a causal language model. ` +
      `Choose a decoder that generates text, such as ${EXAMPLE}.`,
  );
}

/** Only what Transformers loads: some repositories hold the same weights a second time under another name. */
async function chooseWeights(name: string, repository: Repository): Promise<string[]> {
  if (repository.names.includes(WEIGHTS)) return [WEIGHTS];
  const weightMap = fieldsOf((await repository.readJson(WEIGHTS_INDEX))?.weight_map);
  const shards = [...new Set(Object.values(weightMap).map(String))].sort();
  if (shards.length === 0) {
    throw new InputError(
      `"${name}" has no ${WEIGHTS}. Weights in other formats are not loaded, because pickles can run code. ` +
        "Convert them with Transformers' save_pretrained, or choose another model.",
    );
  }
  const missing = shards.find((shard) => !repository.names.includes(shard));
  if (missing) throw new InputError(`"${name}" lacks ${missing}, which ${WEIGHTS_INDEX} lists. Fetch the model again.`);
  return [WEIGHTS_INDEX, ...shards];
}

async function chooseAdapter(name: string, repository: Repository): Promise<string[]> {
  const config = fieldsOf(await repository.readJson(ADAPTER_CONFIG));
  if (config.peft_type !== 'LORA') {
    throw new InputError(
      `"${name}" is an adapter of type ${config.peft_type}, not LORA. Merge it into its model first.`,
    );
  }
  if (typeof config.base_model_name_or_path !== 'string' || config.base_model_name_or_path === '') {
    throw new InputError(
      `Set base_model_name_or_path in the ${ADAPTER_CONFIG} of "${name}" to its model's folder or id.`,
    );
  }
  if (!repository.names.includes(ADAPTER_WEIGHTS)) {
    throw new InputError(`"${name}" has no ${ADAPTER_WEIGHTS}. Save the adapter again with PEFT's save_pretrained.`);
  }
  return [ADAPTER_CONFIG, ADAPTER_WEIGHTS];
}
