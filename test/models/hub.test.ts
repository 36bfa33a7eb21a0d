import { createHash } from 'node:crypto';
import { mkdir, mkdtemp, readdir, readFile, rm, utimes, writeFile } from 'node:fs/promises';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { InputError } from '../../src/core/errors.js';
import type { Progress } from '../../src/core/progress.js';
import { findPython } from '../../src/engine/install.js';
import { findModel } from '../../src/models/local/files.js';
import { fetchFromHub, type HubOptions } from '../../src/models/local/hub.js';
import { startCli } from '../support/cli.js';
import { serveOnLoopback } from '../support/openai-server.js';
import { tinyModel } from '../support/tiny-models.js';

const ID = 'owner/tiny';
const COMMIT = 'c0ffee'.padEnd(40, '0');
const WEIGHTS = 'model.safetensors';

/** Returns something truthy where it has dealt with the request. */
type Interference = (request: IncomingMessage, response: ServerResponse, file: Buffer | undefined) => unknown;

/** A hub that serves the tiny Llama, with `changes` to its files, and lists them on two pages. */
async function setUp(changes: Record<string, string | undefined> = {}, interfere?: Interference) {
  const source = await tinyModel('llama');
  const files = new Map<string, Buffer>();
  for (const name of await readdir(source)) files.set(name, await readFile(join(source, name)));
  for (const [name, text] of Object.entries(changes)) {
    if (text === undefined) files.delete(name);
    else files.set(name, Buffer.from(text));
  }
  const tree = [...files].map(([path, bytes]) => {
    const lfs = path === WEIGHTS ? { oid: createHash('sha256').update(bytes).digest('hex') } : undefined;
    return { type: 'file', path, size: bytes.length, lfs };
  });

  const requests: IncomingMessage[] = [];
  const server = await serveOnLoopback((request, response) => {
    requests.push(request);
    const url = request.url ?? '';
    const file = files.get(url.replace(`/${ID}/resolve/${COMMIT}/`, ''));
    if (interfere?.(request, response, file)) return;
    const start = Number(/\d+/.exec(request.headers.range ?? '0'));
    const link = `<${server.url}/more>; rel="next"`;
    if (file) response.writeHead(start ? 206 : 200).end(file.subarray(start));
    else if (url === `/api/models/${ID}`) response.end(JSON.stringify({ sha: COMMIT }));
    else if (url.includes('/tree/')) response.writeHead(200, { link }).end(JSON.stringify(tree.slice(0, 2)));
    else if (url === '/more') response.end(JSON.stringify(tree.slice(2)));
    else response.writeHead(401).end();
  });
  const root = await mkdtemp(join(tmpdir(), 'seasoned-hub-'));
  onTestFinished(server.close);
  onTestFinished(() => rm(root, { recursive: true }));

  const env = { HF_ENDPOINT: server.url, HF_HOME: join(root, 'hf'), SEASONED_CACHE: join(root, 'cache') };
  const optionsWith = (more?: HubOptions) => ({ sleep: async () => {}, ...more, env: { ...env, ...more?.env } });
  return {
    files,
    requests,
    root,
    optionsWith,
    folder: join(root, 'cache', 'models', 'owner--tiny', COMMIT),
    find: (more?: HubOptions) => findModel(ID, optionsWith(more)),
    forWeights: () => requests.filter(({ url }) => url?.endsWith(WEIGHTS)),
  };
}

/** Interferes with the first `times` requests for the weights. */
function onWeights(times: number, act: (response: ServerResponse, file: Buffer) => unknown): Interference {
  let left = times;
  return ({ url }, response, file) => {
    if (!file || !url?.endsWith(WEIGHTS) || left-- <= 0) return false;
    act(response, file);
    return true;
  };
}

describe('downloads', () => {
  it('fetch only what is needed, with progress and the token, and only once', async () => {
    const hub = await setUp({ 'README.md': '', 'consolidated.safetensors': 'x', 'onnx/model.onnx': 'x' });
    const heard: Progress[] = [];
    const found = await hub.find({ env: { HF_TOKEN: 'made-up' }, onProgress: (progress) => heard.push(progress) });

    const source = await tinyModel('llama');
    expect(found).toEqual({ ...(await findModel(source)), folder: hub.folder, modified: found.modified });
    expect((await readdir(found.folder)).sort()).toEqual((await readdir(source)).sort());
    expect(heard.at(-1)).toSatisfy((last) => last.kind === 'work' && last.done === last.total && last.total > 0);
    expect(new Set(hub.requests.map(({ headers }) => headers.authorization))).toEqual(new Set(['Bearer made-up']));

    hub.requests.length = 0;
    expect(await hub.find()).toEqual(found);
    expect(hub.requests).toEqual([]);
  });

  it('work from a mirror that lists branches only', async () => {
    const hub = await setUp(
      {},
      ({ url }, response) => url?.includes(`/tree/${COMMIT}`) && response.writeHead(404).end(),
    );
    expect((await hub.find()).folder).toBe(hub.folder);
    expect(await readFile(join(hub.folder, WEIGHTS))).toEqual(hub.files.get(WEIGHTS));
  });

  it('let the caller pick files, but never offer a name that leaves the folder', async () => {
    const hub = await setUp({ 'onnx/model.onnx': 'graph', '../up': 'x', '/top': 'x', 'a\\b': 'x', 'C:c': 'x' });
    const picked = await fetchFromHub(
      ID,
      ({ names }) => names.filter((name) => !/json|jinja|safe/.test(name)),
      hub.optionsWith(),
    );
    expect(await readdir(picked)).toEqual(['onnx']);
    expect(await readFile(join(picked, 'onnx', 'model.onnx'), 'utf8')).toBe('graph');
    expect(hub.requests.filter(({ url }) => !/^\/(api|more)/.test(url ?? ''))).toHaveLength(1);
    await expect(fetchFromHub(ID, () => ['../up'], hub.optionsWith())).rejects.toThrow('has no ../up');
  });

  it('do not pass the token to a host they are redirected to', async () => {
    const tokens: unknown[] = [];
    const storage = await serveOnLoopback((request, response) => {
      tokens.push(request.headers.authorization);
      response.end(hub.files.get(WEIGHTS));
    });
    onTestFinished(storage.close);
    const hub = await setUp(
      {},
      onWeights(1, (response) => response.writeHead(302, { location: storage.url }).end()),
    );
    await hub.find({ env: { HF_TOKEN: 'made-up' } });
    expect(tokens).toEqual([undefined]);
  });

  it('use the token that `hf auth login` saved, once the hub asks for one', async () => {
    const hub = await setUp({}, ({ url, headers }, response) => {
      const isRefused = url?.endsWith(WEIGHTS) && headers.authorization !== 'Bearer made-up';
      return isRefused && response.writeHead(401, { 'x-error-code': 'GatedRepo' }).end();
    });
    await mkdir(join(hub.root, 'hf'));
    await writeFile(join(hub.root, 'hf', 'token'), 'made-up\n');
    await writeFile(join(hub.root, 'other'), 'expired');
    await expect(hub.find({ env: { HF_HUB_DISABLE_IMPLICIT_TOKEN: '1' } })).rejects.toThrow('run `hf auth login`');
    await expect(hub.find({ env: { HF_TOKEN: 'wrong' } })).rejects.toThrow('check that HF_TOKEN may');
    await expect(hub.find({ env: { HF_TOKEN_PATH: join(hub.root, 'other') } })).rejects.toThrow('login` saved may');
    hub.requests.length = 0;
    expect((await hub.find()).folder).toBe(hub.folder);
    expect(hub.requests[0]?.headers.authorization).toBeUndefined();
  });

  it('can run side by side', async () => {
    const hub = await setUp();
    const [first, second] = await Promise.all([hub.find(), hub.find()]);
    expect(second).toEqual(first);
    expect(await readFile(join(hub.folder, WEIGHTS))).toEqual(hub.files.get(WEIGHTS));
  });

  it('replace a file that was cut short on disk, and clear away abandoned drafts', async () => {
    const hub = await setUp();
    const found = await hub.find();
    for (const name of [WEIGHTS, 'old.partial', 'live.partial']) await writeFile(join(hub.folder, name), 'cut');
    await utimes(join(hub.folder, 'old.partial'), 0, 0);
    expect(await hub.find()).toEqual({ ...found, modified: expect.any(Array) });
    expect((await readdir(hub.folder)).filter((name) => name.endsWith('.partial'))).toEqual(['live.partial']);
  });
});

describe('a bad transfer', () => {
  it.each<[string, Parameters<typeof onWeights>[1]]>([
    ['is cut', (response, file) => response.write(file.subarray(0, 999), () => response.destroy())],
    ['is damaged', (response, file) => response.end(Buffer.alloc(file.length))],
    ['is too long', (response, file) => response.end(Buffer.concat([file, file]))],
    ['meets a busy server', (response) => response.writeHead(503).end()],
  ])('recovers when it %s', async (_, act) => {
    const hub = await setUp({}, onWeights(1, act));
    await hub.find();
    expect(hub.forWeights()).toHaveLength(2);
    expect(await readFile(join(hub.folder, WEIGHTS))).toEqual(hub.files.get(WEIGHTS));
  });

  it('goes on from where it stalled', async () => {
    const hub = await setUp(
      {},
      onWeights(1, (response, file) => response.write(file.subarray(0, 999))),
    );
    await hub.find({ env: { HF_HUB_DOWNLOAD_TIMEOUT: '0.5' } });
    expect(hub.forWeights().at(-1)?.headers.range).toBe('bytes=999-');
    expect(await readFile(join(hub.folder, WEIGHTS))).toEqual(hub.files.get(WEIGHTS));
  });

  it('leaves no weights behind when it never comes right', async () => {
    const hub = await setUp(
      {},
      onWeights(99, (response, file) => response.end(Buffer.alloc(file.length))),
    );
    await expect(hub.find()).rejects.toThrow(/model\.safetensors.*checksum/);
    expect((await readdir(hub.folder)).filter((name) => name.startsWith(WEIGHTS))).toEqual([]);
  });

  it('can be aborted', async () => {
    const controller = new AbortController();
    const hub = await setUp(
      {},
      onWeights(1, () => controller.abort(new Error('enough'))),
    );
    await expect(hub.find({ signal: controller.signal })).rejects.toThrow(/^enough$/);
  });
});

describe('wrong models fail before their weights are fetched', () => {
  const gate: Interference = (_, response, file) =>
    file && response.writeHead(401, { 'x-error-code': 'GatedRepo' }).end();

  it.each<[RegExp, Record<string, string | undefined>, Interference?]>([
    [/offers no such model.*spelling/, {}, (_, response) => response.writeHead(404).end()],
    [/is gated.*set HF_TOKEN/, {}, gate],
    [/no tokenizer\.json/, { 'tokenizer.json': undefined }],
    [/no model\.safetensors/, { [WEIGHTS]: undefined, 'pytorch_model.bin': 'x' }],
    [/not a causal/, { 'config.json': '{"model_type": "bert", "architectures": ["BertForMaskedLM"]}' }],
    [/config\.json is not valid JSON/, { 'config.json': '{' }],
  ])('%s', async (message, changes, interfere = undefined) => {
    const hub = await setUp(changes, interfere);
    const error = await hub.find().catch((caught) => caught);
    expect(error).toBeInstanceOf(InputError);
    expect(error.message).toMatch(message);
    expect(hub.requests.filter(({ url }) => /\.(safetensors|bin)$/.test(url ?? ''))).toEqual([]);
  });

  it('and with no request at all when offline', async () => {
    const hub = await setUp();
    await expect(hub.find({ env: { HF_HUB_OFFLINE: '1' } })).rejects.toThrow('HF_HUB_OFFLINE is set');
    expect(hub.requests).toEqual([]);
  });
});

describe("Hugging Face's own cache", () => {
  it.each([
    ['is used when it is complete', '', true],
    ['is passed over when it lacks the weights', WEIGHTS, false],
    ['is passed over when it may lack the chat template', 'chat_template.jinja', false],
  ])('%s', async (_, lacking, isUsed) => {
    const hub = await setUp();
    const home = join(hub.root, 'hf', 'hub', 'models--owner--tiny');
    const snapshot = join(home, 'snapshots', COMMIT);
    for (const folder of [snapshot, join(home, 'refs')]) await mkdir(folder, { recursive: true });
    await writeFile(join(home, 'refs', 'main'), COMMIT);
    for (const [name, bytes] of hub.files) if (name !== lacking) await writeFile(join(snapshot, name), bytes);

    expect((await hub.find()).folder).toBe(isUsed ? snapshot : hub.folder);
    expect(hub.requests.length === 0).toBe(isUsed);
  });
});

it('refuses a model that the engine cannot load before it fetches the weights', { tags: ['slow'] }, async () => {
  const config = { model_type: 'pixtral', architectures: ['PixtralForConditionalGeneration'] };
  const hub = await setUp({ 'config.json': JSON.stringify(config) });
  const env = { ...hub.optionsWith().env, SEASONED_PYTHON: await findPython() };
  const { code, stderr } = await startCli(hub.root, ['eval frozen-lake --model', ID], env).ended;
  expect([code, stderr]).toEqual([2, expect.stringMatching(/Cannot load owner\/tiny .*"pixtral"/)]);
  expect(hub.forWeights()).toEqual([]);
});

it("downloads the model that an adapter's folder names", async () => {
  const hub = await setUp();
  await writeFile(
    join(hub.root, 'adapter_config.json'),
    JSON.stringify({ peft_type: 'LORA', base_model_name_or_path: ID }),
  );
  await writeFile(join(hub.root, 'adapter_model.safetensors'), hub.files.get(WEIGHTS) ?? '');
  expect(await findModel(hub.root, hub.optionsWith())).toMatchObject({ folder: hub.folder, adapter: hub.root });
});
