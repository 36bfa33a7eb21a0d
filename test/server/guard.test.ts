import { request } from 'node:http';
import { text } from 'node:stream/consumers';
import { Hono } from 'hono';
import { expect, it, onTestFinished } from 'vitest';
import { guard } from '../../src/server/guard.js';
import { type ListenOptions, listen } from '../../src/server/listen.js';

const token = 'a-secret-of-some-length';
const routes = () => new Hono().all('/', async (context) => context.text(`Got ${(await context.req.text()).length}`));

async function start(options: Partial<ListenOptions> = {}) {
  const server = await listen(routes(), { port: 0, maxBodyBytes: 10, ...options });
  onTestFinished(server.close);
  // `fetch` will not send a Host of our choosing.
  const ask = (headers: Record<string, string> = {}, path = '/', body?: string) =>
    new Promise<{ status?: number; body: string; cookie?: string }>((resolve, reject) => {
      const options = { headers, method: body ? 'POST' : 'GET', agent: false };
      const sent = request(server.url + path, options, async (response) => {
        resolve({
          status: response.statusCode,
          body: await text(response),
          cookie: response.headers['set-cookie']?.[0],
        });
      });
      sent.on('error', reject).end(body);
    });
  return { ...server, ask };
}

it.each([
  [{}, 200],
  [{ host: 'localhost:9000', origin: 'http://localhost:9000' }, 200],
  [{ host: '[::1]:9000' }, 200],
  [{ host: 'mine.example' }, 200],
  [{ origin: 'https://mine.example' }, 200],
  [{ 'sec-fetch-site': 'cross-site', 'sec-fetch-dest': 'document' }, 200],
  [{ host: 'other.example' }, 403],
  [{ host: '127.0.0.1.other.example' }, 403],
  [{ origin: 'http://other.example' }, 403],
  [{ origin: 'http://127.0.0.1:1' }, 403],
  [{ origin: 'null' }, 403],
  [{ 'sec-fetch-site': 'same-site', 'sec-fetch-dest': 'script' }, 403],
])('on loopback answers %j with %i', async (headers, status) => {
  const { ask, url } = await start({ allowHost: ['mine.example'], token });
  expect([
    url.startsWith('http://127.0.0.1:'),
    (await ask({ ...headers, authorization: `Bearer ${token}` })).status,
  ]).toEqual([true, status]);
});

it('elsewhere also answers to an address, and still to no strange name', async () => {
  const app = new Hono().use(guard({ host: '0.0.0.0', token })).route('/', routes());
  const statusFor = async (host: string) =>
    (await app.request('/', { headers: { host, authorization: `Bearer ${token}` } })).status;
  expect([await statusFor('192.0.2.7:80'), await statusFor('other.example')]).toEqual([200, 403]);
});

it('takes its token as a bearer, or from a link by way of a cookie', async () => {
  const { ask } = await start({ token });
  const { status, cookie = '' } = await ask({}, `/?token=${token}`);
  expect([status, cookie]).toEqual([302, expect.stringContaining('HttpOnly')]);
  expect(cookie).not.toContain(token);
  const tries = [
    { authorization: `Bearer ${token}` },
    { cookie },
    {},
    { authorization: 'Bearer wrong' },
    { cookie: 'seasoned=' },
  ];
  const answers = await Promise.all(tries.map((headers) => ask(headers)));
  expect(answers.map(({ status }) => status)).toEqual([200, 200, 401, 401, 401]);
});

it.each([{}, { 'transfer-encoding': 'chunked' }])('limits a body sent with %j', async (headers) => {
  const { ask } = await start();
  expect((await ask(headers, '/', 'x'.repeat(10))).body).toBe('Got 10');
  expect(await ask(headers, '/', 'x'.repeat(11))).toMatchObject({
    status: 413,
    body: expect.stringMatching('10 bytes'),
  });
});

it('does not start beyond loopback without a token, with a short one, or on a port in use', async () => {
  await expect(start({ host: '0.0.0.0' })).rejects.toThrow(/needs a token/);
  await expect(start({ allowHost: ['mine.example'] })).rejects.toThrow(/needs a token/);
  await expect(start({ token: 'short' })).rejects.toThrow(/at least 16/);
  await expect(start({ port: Number(new URL((await start()).url).port) })).rejects.toThrow(/in use/);
});

it('takes a token with signs in it, pasted into the address or encoded', async () => {
  const signs = 'a+b/c&d%e=of-some-length';
  const { ask } = await start({ token: signs });
  const tries = [signs, encodeURIComponent(signs), signs.replace('+', '-')];
  expect(await Promise.all(tries.map(async (given) => (await ask({}, `/?token=${given}`)).status))).toEqual([
    302, 302, 401,
  ]);
});

it('answers to an allowed name with a port, and to pages of that port alone', async () => {
  const { ask } = await start({ allowHost: ['Mine.example:8443', 'plain.example:443'], token });
  const tries = [
    { host: 'mine.example:8443', origin: 'https://mine.example:8443' },
    { origin: 'https://mine.example:8443' },
    { origin: 'https://plain.example' },
    { origin: 'https://mine.example:9000' },
    { origin: 'https://mine.example' },
  ];
  const answers = await Promise.all(tries.map((headers) => ask({ ...headers, authorization: `Bearer ${token}` })));
  expect(answers.map(({ status }) => status)).toEqual([200, 200, 200, 403, 403]);
  await expect(start({ allowHost: ['https://mine.example'], token })).rejects.toThrow('takes a name or name:port');
});

it('gives a browser its errors as a page, in which text stays text', async () => {
  const { ask } = await start({ token });
  const accept = 'text/html,application/xhtml+xml,*/*;q=0.8';
  expect(await ask({ accept })).toMatchObject({ status: 401, body: expect.stringContaining('<input name="token"') });
  expect((await ask({ accept, authorization: `Bearer ${token}` }, '/%3Cb%3E')).body).toContain('&lt;b&gt;');
});
