// What passes between a client and a hosted model, and what stays on its own side.
import { once } from 'node:events';
import { request } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { rewritten, update } from '../../src/server/api/json-edits.js';
import { toolsOf } from '../../src/server/api/protocols.js';
import { eventsIn } from '../../src/server/api/relay.js';
import { seededMemory, TASK } from '../integrations/support.js';
import { all, ask } from './serve-support.js';
import { asking, eventsOf, KEY, PATHS, PROTOCOL_NAMES, startProxy } from './upstream.js';

const STREAM = { 'content-type': 'text/event-stream' };
const ODD_JSON = '{"9":12345678901234567890, "1":1.0,"e":"\\u00e9"}';

const send = (url: string, body: object | string, headers = {}) =>
  fetch(url, { method: 'POST', headers, body: typeof body === 'string' ? body : JSON.stringify(body) });

it('writes any change to JSON, and keeps the text of all that it leaves', () => {
  const property = fc.property(fc.jsonValue(), fc.jsonValue(), fc.string(), fc.nat(3), (kept, next, key, indent) => {
    const fields = { list: [kept, { [key]: kept, at: kept }, 'ODD'], odd: 'ODD', more: ['ODD'] };
    const text = JSON.stringify(fields, null, indent).replaceAll('"ODD"', ODD_JSON);
    const before = JSON.parse(text);
    const changed = update(before, 'list', (list) => list.with(1, { ...list[1], at: next }));
    const after = update(changed, 'more', (list) => [next, ...list]);
    const written = rewritten(text, before, after);
    expect(JSON.parse(written)).toEqual(JSON.parse(JSON.stringify(after)));
    expect(written.split(ODD_JSON)).toHaveLength(4);
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

it('finds the events of a stream wherever its bytes are cut, and loses no byte', async () => {
  const lines = fc.array(fc.stringMatching(/^[a-z:é☃😀]{1,6}$/u), { minLength: 1, maxLength: 3 });
  const cuts = fc.array(fc.integer({ min: 1, max: 9 }), { maxLength: 40, size: 'max' });
  const newlines = fc.constantFrom('\n', '\r\n', '\r');
  const property = fc.asyncProperty(fc.array(lines), newlines, cuts, async (events, newline, sizes) => {
    const text = events.map((event) => [...event, '', ''].join(newline)).join('');
    async function* chunks() {
      let rest = Buffer.from(text);
      for (const size of [...sizes, Infinity]) {
        yield rest.subarray(0, size);
        rest = rest.subarray(size);
      }
    }
    const found = (await all(eventsIn(chunks()))).flat();
    expect(found.join('')).toBe(text);
    expect(found.map((event) => event.trim()).filter(Boolean)).toEqual(events.map((event) => event.join(newline)));
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});

it.each(PROTOCOL_NAMES)('keeps long numbers and the order of keys in %s, both ways', async (protocol) => {
  const body = `{"id":"x","odd":${ODD_JSON}}`;
  const memory = { memory: await seededMemory(), scope: 'ann' };
  const { url, requests } = await startProxy(() => ({ status: 200, body }), memory);
  const sent = JSON.stringify(asking(protocol, TASK, { odd: 'ODD' })).replace('"ODD"', ODD_JSON);
  const answer = await (await send(`${url}/v1${PATHS[protocol]}`, sent)).text();
  expect([requests[0].text, answer]).toEqual(Array(2).fill(expect.stringContaining(ODD_JSON)));
  expect([requests[0].text, answer]).toEqual([expect.stringContaining('of ann'), expect.stringContaining('entryIds')]);
});

it.each(PROTOCOL_NAMES)('passes on each event of %s before the next is written', async (protocol) => {
  const events = eventsOf(protocol, { pieces: ['One', 'two'], hasComments: true });
  let writeNext = (): unknown => undefined;
  const { url } = await startProxy(() => (response) => {
    const left = [...events];
    writeNext = () => (left.length > 0 ? response.write(left.shift()) : response.end());
    response.writeHead(200, STREAM);
    writeNext();
  });
  const { body } = await send(`${url}/v1${PATHS[protocol]}`, asking(protocol, 'Hi', { stream: true }));
  const got: string[] = [];
  for await (const chunk of body) {
    got.push(Buffer.from(chunk).toString());
    writeNext();
  }
  expect(got).toEqual(events);
});

it('reads no faster than its client does', async () => {
  const [event, most] = [`data: "${'a'.repeat(100_000)}"\n\n`, 1000];
  let written = 0;
  const { url } = await startProxy(() => (response) => {
    const more = () => ++written < most && response.write(event, (error) => error || more());
    response.writeHead(200, STREAM);
    more();
  });
  const client = request(`${url}/v1/chat/completions`, { method: 'POST' }).end(JSON.stringify(ask('Hi')));
  await once(client, 'response');
  for (let seen = 0; seen !== written; await sleep(300)) seen = written;
  expect(written).toBeLessThan(most / 2);
  client.destroy();
});

it.each([false, true])('hangs up on the upstream when its client does, with stream=%s', async (stream) => {
  const client = new AbortController();
  let closed: Promise<unknown> | undefined;
  const { chat, warnings } = await startProxy(() => (response) => {
    closed = once(response, 'close');
    return stream ? response.writeHead(200, STREAM).write(eventsOf('chat', {})[0]) : client.abort();
  });
  const reply = chat.create({ ...ask('Hi'), stream }, { signal: client.signal });
  if (stream) for await (const _ of await reply) break;
  else await expect(reply).rejects.toThrow(/aborted/);
  await closed;
  expect(warnings).toEqual([]);
});

it("keeps each side's key, cookies and account on its side, and passes the protocols' own headers", async () => {
  const headers = { 'retry-after': '3', 'x-request-id': 'r1', 'set-cookie': 'a=1', 'openai-organization': 'acme' };
  const { url, requests } = await startProxy(() => ({ status: 200, headers, body: { echo: KEY } }));
  const own = { authorization: 'Bearer mine', 'x-api-key': 'mine', cookie: 'mine', 'openai-project': 'mine' };
  const betas = { 'anthropic-beta': 'a,b', 'idempotency-key': 'once' };
  const response = await send(`${url}/v1/messages?beta=true&key=mine`, asking('messages', 'Hi'), { ...own, ...betas });
  expect(JSON.stringify(requests)).not.toContain('mine');
  expect(requests).toMatchObject([
    { path: '/v1/messages?beta=true', headers: { ...betas, 'x-api-key': KEY, 'anthropic-version': '2023-06-01' } },
  ]);
  expect(Object.keys(headers).map((name) => response.headers.get(name))).toEqual(['3', 'r1', null, null]);
  expect(await response.json()).toEqual({ echo: '[key]' });
});

it.each([400, 402, 403, 404, 429, 500, 529])("passes on an upstream's %i as it is, and once", async (status) => {
  const body = { type: 'error', error: { message: 'No.', type: 'theirs', code: 'insufficient_quota' } };
  const memory = { memory: await seededMemory() };
  const { chat, anthropic, requests } = await startProxy(() => ({ status, body }), memory);
  for (const stream of [false, true]) {
    await expect(chat.create({ ...ask('Hi'), stream })).rejects.toMatchObject({ status, error: body.error });
    const message = anthropic.messages.create({ ...ask('Hi'), max_tokens: 9, stream });
    await expect(message).rejects.toMatchObject({ status, error: body });
  }
  expect(requests).toHaveLength(4);
});

it("answers 502 where the fault is this server's key, address or connection", async () => {
  const answers = [
    { status: 401, body: { error: { message: `Wrong key ${KEY}` } } },
    { status: 307, headers: { location: '/v1/elsewhere' }, body: 'Moved' },
    (response) => response.destroy(),
  ];
  const { chat, warnings, requests } = await startProxy((_, index) => answers[index]);
  for (const cause of ['401: Wrong key [key]', '307: Moved', 'The connection to']) {
    const message = expect.stringContaining(cause);
    await expect(chat.create(ask('Hi'))).rejects.toMatchObject({ status: 502, code: 'upstream_error', message });
  }
  expect([warnings.length, requests.length, warnings.join().includes(KEY)]).toEqual([3, 3, false]);
});

it.each(PROTOCOL_NAMES)('ends a stream of %s that breaks with an error that its client throws', async (protocol) => {
  const start = `${eventsOf(protocol, {})[0]}data: {"half`;
  const { client, anthropic } = await startProxy(() => (response) => {
    response.writeHead(200, STREAM).write(start, () => response.socket?.end());
  });
  const route = { chat: client.chat.completions, responses: client.responses, messages: anthropic.messages }[protocol];
  await expect(all(await route.create(asking(protocol, 'Hi', { stream: true })))).rejects.toThrow('The connection to');
});

it('passes on embeddings under their own model, counts of tokens, and kept responses', async () => {
  const embedded = { data: [{ index: 0, embedding: Buffer.from(Float32Array.of(0.5, 1).buffer).toString('base64') }] };
  const { client, anthropic, requests } = await startProxy(
    ({ path }) => (path === '/v1/responses' ? 'Soon.' : { status: 200, body: embedded }),
    { memory: await seededMemory(), scope: 'ann' },
  );
  expect((await client.embeddings.create({ model: 'small', input: TASK })).data[0].embedding).toEqual([0.5, 1]);
  await anthropic.messages.countTokens(ask(TASK));
  await client.conversations.create({});
  const { id } = await client.responses.create({ model: 'any', input: TASK });
  for (const method of ['retrieve', 'cancel', 'delete']) await client.responses[method](id);
  expect(requests.map(({ method, path, body }) => [method, path, body?.model])).toEqual([
    ['POST', '/v1/embeddings', 'small'],
    ['POST', '/v1/messages/count_tokens', 'big'],
    ['POST', '/v1/conversations', undefined],
    ['POST', '/v1/responses', 'big'],
    ['GET', '/v1/responses/resp_upstream', undefined],
    ['POST', '/v1/responses/resp_upstream/cancel', undefined],
    ['DELETE', '/v1/responses/resp_upstream', undefined],
  ]);
  expect(requests[0].body.input).toBe(TASK);
  await expect(client.get('/responses/..%2Ffiles')).rejects.toMatchObject({ status: 404 });
  await expect(client.files.list()).rejects.toMatchObject({ status: 404 });
  expect(requests).toHaveLength(7);
});

it('refuses a body that is too large, whether or not it states its length', async () => {
  const { url, requests } = await startProxy(() => 'Fine.');
  const text = JSON.stringify(ask('a'.repeat(1_000_000)));
  for (const headers of [{ 'content-length': text.length }, { 'transfer-encoding': 'chunked' }]) {
    const sent = request(`${url}/v1/chat/completions`, { method: 'POST', headers, agent: false });
    const [response] = await once(sent.on('error', () => {}).end(text), 'response');
    expect(response.statusCode).toBe(413);
  }
  expect(requests).toEqual([]);
});

it('refuses only a body that is no object, or a wrong `seasoned`', async () => {
  const { url, post, requests } = await startProxy(() => 'Fine.', { memory: await seededMemory() });
  const misspelt = post('/responses', { seasoned: { scpoe: 'ann' } });
  await expect(misspelt).rejects.toMatchObject({ status: 400, param: 'seasoned.scpoe' });
  for (const body of ['{', '[]', 'null']) expect((await send(`${url}/v1/messages`, body)).status).toBe(400);
  expect(requests).toEqual([]);

  const odd = [null, 7, 'text', [null, 7, { role: 'user' }, { role: 'user', content: [null, { text: 7 }] }]];
  for (const path of Object.values(PATHS)) {
    for (const value of odd) {
      const body = { messages: value, input: value, tools: value, tool_choice: value, metadata: value, user: value };
      expect([path, value, (await send(`${url}/v1${path}`, body)).status]).toEqual([path, value, 200]);
    }
  }
});

it("drops earlier tasks' thinking where Claude refuses it for having lost their notes", async () => {
  const message =
    'messages.1.content.0: Invalid `signature` in `thinking` block. The block is bound to a different conversation.';
  const { anthropic, requests } = await startProxy(
    ({ text }) => (text.includes('Earlier thought') ? { status: 400, body: { error: { message } } } : 'Soon.'),
    { memory: await seededMemory() },
  );
  const thinking = (thinking: string) => ({ type: 'thinking', thinking, signature: 'signed' });
  const messages = [
    { role: 'user', content: 'Hi' },
    { role: 'assistant', content: [thinking('Earlier thought'), { type: 'text', text: 'Hello' }] },
    { role: 'user', content: TASK },
    { role: 'assistant', content: [thinking('Present thought'), { type: 'tool_use', id: 'a', name: 't', input: {} }] },
    { role: 'user', content: [{ type: 'tool_result', tool_use_id: 'a', content: 'Oslo' }] },
  ];
  expect((await anthropic.messages.create({ model: 'any', max_tokens: 9, messages })).content[0].text).toBe('Soon.');
  expect(requests[1].body.messages).toEqual(
    messages.with(1, { role: 'assistant', content: [{ type: 'text', text: 'Hello' }] }),
  );
});

it("adds a run's instructions once to a chat, also to one that the upstream keeps", async () => {
  const { client, requests } = await startProxy(() => 'Soon.', undefined, 'Name the city.');
  const { id } = await client.responses.create({ model: 'any', input: TASK });
  await client.responses.create({ model: 'any', input: 'And now?', previous_response_id: id });
  expect(requests.map(({ body }) => body.input)).toEqual([`${TASK}\n\nName the city.`, 'And now?']);
});

it("logs each protocol's tools with their schemas, and none that is nameless or may not be called", () => {
  const [name, schema] = ['track', { type: 'object', required: ['order'] }];
  const [chat, messages] = [
    { type: 'function', function: { name, parameters: schema } },
    { name, input_schema: schema },
  ];
  for (const tools of [[chat], [messages], [chat.function, { type: 'web_search' }]])
    expect(toolsOf({ tools })).toEqual({ track: { inputSchema: schema } });
  for (const tool_choice of ['none', { type: 'none' }])
    expect(toolsOf({ tools: [messages], tool_choice })).toBeUndefined();
});
