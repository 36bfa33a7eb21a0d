import { cp, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, relative } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { InputError } from '../../src/core/errors.js';
import { findModel } from '../../src/models/local/files.js';
import { tinyKinds, tinyModel } from '../support/tiny-models.js';

type Changes = Record<string, string | Buffer | undefined>;

const env = { HF_HUB_OFFLINE: '1' };

/** A copy of the tiny Llama, with files replaced or removed. */
async function copyWith(changes: Changes = {}): Promise<string> {
  const folder = await mkdtemp(join(tmpdir(), 'seasoned model é-'));
  onTestFinished(() => rm(folder, { recursive: true }));
  await cp(await tinyModel('llama'), folder, { recursive: true });
  for (const [name, content] of Object.entries(changes)) {
    await (content === undefined ? rm(join(folder, name)) : writeFile(join(folder, name), content));
  }
  return folder;
}

function safetensors(...tensors: Buffer[]): Buffer {
  let end = 0;
  const entries = tensors.map(({ length }, index) => {
    end += length;
    return [`tensor${index}`, { dtype: 'U8', shape: [length], data_offsets: [end - length, end] }];
  });
  const header = Buffer.from(JSON.stringify(Object.fromEntries(entries)));
  const size = Buffer.alloc(8);
  size.writeBigUInt64LE(BigInt(header.length));
  return Buffer.concat([size, header, ...tensors]);
}

const fingerprintWith = async (changes?: Changes) => (await findModel(await copyWith(changes))).fingerprint;
const config = (fields: object): Changes => ({ 'config.json': JSON.stringify(fields) });
const adapter = (base: string, fields?: object): Changes => ({
  'adapter_config.json': JSON.stringify({ peft_type: 'LORA', base_model_name_or_path: base, ...fields }),
  'adapter_model.safetensors': safetensors(Buffer.from('lora')),
});
const sharded = (shard: string): Changes => ({
  'model.safetensors': undefined,
  'model.safetensors.index.json': JSON.stringify({ weight_map: { tensor0: shard } }),
  'model-1.safetensors': safetensors(Buffer.from('shard')),
});

async function expectRefusal(name: string, message: RegExp): Promise<void> {
  const error = await findModel(name, { env }).catch((caught) => caught);
  expect(error).toBeInstanceOf(InputError);
  expect(error.message).toMatch(message);
}

describe('folders', () => {
  it.each(tinyKinds)('finds tiny %s by a relative path', async (kind) => {
    const folder = await tinyModel(kind);
    expect(await findModel(relative('.', folder))).toMatchObject({ folder, fingerprint: expect.any(String) });
  });

  it.each([
    ['sharded weights', sharded('model-1.safetensors')],
    [
      'a decoder that reads images',
      config({ model_type: 'gemma3', architectures: ['Gemma3ForConditionalGeneration'] }),
    ],
  ])('takes %s', async (_, changes) => {
    const folder = await copyWith(changes);
    expect(await findModel(folder)).toMatchObject({ folder });
  });

  it("resolves an adapter's model, also by a path relative to the adapter", async () => {
    const folder = await copyWith();
    const base = await findModel(folder);
    for (const name of [folder, join('..', relative(tmpdir(), folder))]) {
      const adapterFolder = await copyWith(adapter(name));
      const found = await findModel(adapterFolder);
      expect(found).toMatchObject({ folder, adapter: adapterFolder });
      expect(found.fingerprint).not.toBe(base.fingerprint);
    }
  });

  it.each<[RegExp, Changes]>([
    [/no config\.json/, { 'config.json': undefined }],
    [/GGUF/, { 'config.json': undefined, 'model.gguf': '' }],
    [/config\.json is not valid JSON/, { 'config.json': '[]' }],
    [/no model_type/, config({})],
    [/not a causal/, config({ model_type: 'distilbert' })],
    [/not a causal/, config({ model_type: 't5', architectures: ['T5ForConditionalGeneration'] })],
    [/not a causal/, config({ model_type: 'llama', architectures: ['LlamaForSequenceClassification'] })],
    [/Git LFS pointer/, { 'model.safetensors': 'version 1\noid sha256:00\nsize 12\n' }],
    [/not a safetensors file/, { 'model.safetensors': '' }],
    [/cut short/, { 'model.safetensors': safetensors(Buffer.from('weights')).subarray(0, -1) }],
    [/lacks model-2\.safetensors/, sharded('model-2.safetensors')],
    [/lacks \.\.\/model-1\.safetensors/, sharded('../model-1.safetensors')],
    [/is an adapter.*no model folder/, adapter('./moved/away')],
    [/Set base_model_name_or_path/, adapter('')],
    [/type IA3/, adapter('.', { peft_type: 'IA3' })],
  ])('refuses with %s', async (message, changes) => expectRefusal(await copyWith(changes), message));

  it.each([
    ['./no/such/folder', /no model folder/],
    ['C:\\no\\such\\folder', /no model folder/],
    [' ', /name is empty/],
    ['package.json', /is a file/],
    ['https://huggingface.co/owner/name/tree/main', /by its id, "owner\/name"/],
  ])('refuses the name %j', (name, message) => expectRefusal(name, message));
});

describe('fingerprints', () => {
  it('ignore where a model lies and what lies beside it', async () => {
    expect(await fingerprintWith({ 'README.md': 'notes' })).toBe(await fingerprintWith());
  });

  it('change with the configuration, the tokenizer and the template', async () => {
    const changes = [{}, config({ model_type: 'llama' }), { 'tokenizer.json': '{}' }, { 'chat_template.jinja': '' }];
    expect(new Set(await Promise.all(changes.map(fingerprintWith))).size).toBe(changes.length);
  });

  it('change with one small tensor of a large file', async () => {
    const large = Buffer.alloc(9_000_000);
    const around = (text: string) => ({ 'model.safetensors': safetensors(large, Buffer.from(text), large) });
    expect(await fingerprintWith(around('before'))).not.toBe(await fingerprintWith(around('after!')));
  });
});
