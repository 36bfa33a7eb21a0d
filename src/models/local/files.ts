// Finds the files of a model or an adapter, refuses those that cannot be trained, and fingerprints the rest.
import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { copyFile, type FileHandle, open, readdir, stat, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { basename, join, resolve } from 'node:path';
import { range } from '../../core/arrays.js';
import { InputError, messageOf } from '../../core/errors.js';
import { fieldsOf, isObject, itemsOf, type JsonObject, tryJson } from '../../core/json.js';
import {
  type ChooseFiles,
  fetchFromHub,
  type HubOptions,
  isHubId,
  type Repository,
  readJson,
  repositoryAt,
} from './hub.js';

const BLOCK_BYTES = 1024;
export const LARGEST_HEADER = 100_000_000;
const READ_WHOLE_UP_TO = 16_000_000;

async function readAt(file: FileHandle, position: number, length: number): Promise<Buffer> {
  const { buffer, bytesRead } = await file.read(Buffer.alloc(length), 0, length, position);
  return buffer.subarray(0, bytesRead);
}

/** The header of a safetensors file and three blocks of each tensor, so that a change to a single layer shows. */
async function sampleWeights(file: FileHandle): Promise<Buffer[]> {
  const { size } = await file.stat();
  const headerSize = size < 8 ? 0 : Number((await readAt(file, 0, 8)).readBigUInt64LE());
  const header = await readAt(file, 8, headerSize <= Math.min(size, LARGEST_HEADER) ? headerSize : 0);
  const tensors = tryJson(header.toString());
  if (!isObject(tensors)) throw new Error('it is not a safetensors file, and may be a Git LFS pointer');

  const spans = Object.values(tensors).map((tensor) => {
    const [start = 0, end = 0] = itemsOf(fieldsOf(tensor).data_offsets).map(Number);
    return { start: 8 + headerSize + start, length: end - start };
  });
  if (spans.some(({ start, length }) => start + length > size)) throw new Error('it is cut short');
  if (size <= READ_WHOLE_UP_TO) return [await readAt(file, 0, size)];
  const blocks = spans.flatMap(({ start, length }) =>
    range(3).map((third) => readAt(file, start + Math.floor((length * third) / 3), BLOCK_BYTES)),
  );
  return [header, ...(await Promise.all(blocks))];
}

/** A hash of files' names and contents, wherever they lie. Large weights are sampled, and damaged ones are refused. */
async function fingerprintOf(paths: readonly string[]): Promise<string> {
  const hash = createHash('sha256');
  for (const path of paths) {
    let file: FileHandle | undefined;
    try {
      file = await open(path);
      hash.update(`${basename(path)}\0${(await file.stat()).size}\0`);
      for (const part of path.endsWith('.safetensors') ? await sampleWeights(file) : [await file.readFile()]) {
        hash.update(part);
      }
    } catch (error) {
      throw new InputError(`Cannot use ${path}: ${messageOf(error)}. Copy or download the model again.`);
    } finally {
      await file?.close();
    }
  }
  return hash.digest('hex').slice(0, 16);
}

export interface ModelFiles {
  /** A Transformers model, with its tokenizer. */
  folder: string;
  /** A PEFT LoRA adapter to put on it. */
  adapter?: string;
  /** Changes when the configuration, tokenizer or weights do, but not when they are moved. */
  fingerprint: string;
  /** When each file was last written. It tells apart weights that differ only where the fingerprint does not look. */
  modified: number[];
}

async function identityOf(paths: readonly string[]): Promise<Pick<ModelFiles, 'fingerprint' | 'modified'>> {
  const fingerprint = await fingerprintOf(paths);
  return { fingerprint, modified: await Promise.all(paths.map(async (path) => (await stat(path)).mtimeMs)) };
}

export const ADAPTER_CONFIG = 'adapter_config.json';
export const ADAPTER_WEIGHTS = 'adapter_model.safetensors';
export const WEIGHTS = 'model.safetensors';
export const WEIGHTS_INDEX = 'model.safetensors.index.json';
const TOKENIZER_EXTRAS = [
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
    return { folder: found.folder, ...(await identityOf(found.paths)) };
  }

  const { baseName, source } = await baseOf(found.folder);
  try {
    const base = await locate(source, (repository) => chooseModel(baseName, repository), options);
    return { folder: base.folder, adapter: found.folder, ...(await identityOf([...base.paths, ...found.paths])) };
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    throw new InputError(`"${name}" is an adapter for the model that its ${ADAPTER_CONFIG} names. ${error.message}`);
  }
}

/** An adapter's model as it names it, and where to look for that. */
async function baseOf(adapter: string): Promise<{ baseName: string; source: string }> {
  const baseName = String((await readJson(join(adapter, ADAPTER_CONFIG)))?.base_model_name_or_path);
  const besideAdapter = resolve(adapter, baseName);
  return { baseName, source: existsSync(besideAdapter) ? besideAdapter : baseName };
}

/** The config.json of an adapter's model. Nothing else is downloaded. */
export async function findBaseConfig(adapter: string, options: HubOptions = {}): Promise<JsonObject | undefined> {
  const { folder } = await locate((await baseOf(adapter)).source, () => ['config.json'], options);
  return readJson(join(folder, 'config.json'));
}

/** The tokenizer and configuration of a model that runs elsewhere. */
export async function findWithoutWeights(name: string, options: HubOptions = {}): Promise<ModelFiles> {
  const { folder, paths } = await locate(name, (repository) => chooseModel(name, repository, false), options);
  return { folder, ...(await identityOf(paths)) };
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
  const optional = ['generation_config.json', ...TOKENIZER_EXTRAS].filter((file) => repository.names.includes(file));
  return ['config.json', 'tokenizer.json', ...optional, ...weights];
}

function checkCausal(name: string, config: JsonObject): void {
  if (typeof config.model_type !== 'string') {
    throw new InputError(`The config.json of "${name}" has no model_type. Use a model saved by Transformers.`);
  }
  const architectures = itemsOf(config.architectures).map(String);
  const isEncoder = ENCODER_TYPES.test(config.model_type);
  // Decoders that also read images, such as Gemma 3, are named for conditional generation, as T5 is.
  const generates = (architecture: string): boolean =>
    /(ForCausalLM|LMHeadModel)$/.test(architecture) ||
    (architecture.endsWith('ForConditionalGeneration') && !isEncoder);
  const isCausal = architectures.length > 0 ? architectures.some(generates) : !isEncoder;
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

/** The base model's Hugging Face id where it has one, which means the same on any machine, or else its folder. */
async function baseName(name: string, files: ModelFiles): Promise<string> {
  const config = files.adapter ? await readJson(join(files.adapter, ADAPTER_CONFIG)) : undefined;
  const given = String(config?.base_model_name_or_path ?? name);
  return isHubId(given) && !existsSync(given) ? given : files.folder;
}

/** Makes a folder of weights that the engine saved usable alone: an adapter names its base, a model gets a tokenizer. */
export async function completeWeights(folder: string, name: string, files: ModelFiles): Promise<void> {
  const config = await readJson(join(folder, ADAPTER_CONFIG));
  if (config) {
    const named = { ...config, base_model_name_or_path: await baseName(name, files) };
    return writeFile(join(folder, ADAPTER_CONFIG), `${JSON.stringify(named, null, 2)}\n`);
  }
  for (const file of ['tokenizer.json', ...TOKENIZER_EXTRAS]) {
    if (existsSync(join(files.folder, file))) await copyFile(join(files.folder, file), join(folder, file));
  }
}
