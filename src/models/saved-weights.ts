import { existsSync } from 'node:fs';
import { copyFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { isHubId } from './hub.js';
import { readJson } from './json-files.js';
import { ADAPTER_CONFIG, type ModelFiles } from './model-files.js';

const TOKENIZER_FILES = [
  'tokenizer.json',
  'tokenizer_config.json',
  'special_tokens_map.json',
  'chat_template.jinja',
  'chat_template.json',
];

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
  for (const file of TOKENIZER_FILES) {
    if (existsSync(join(files.folder, file))) await copyFile(join(files.folder, file), join(folder, file));
  }
}
