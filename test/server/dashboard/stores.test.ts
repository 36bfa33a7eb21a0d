// The Memory and Live pages, on stores that an agent is using.
import { readFileSync } from 'node:fs';
import { request } from 'node:http';
import { createServer } from 'node:https';
import { join } from 'node:path';
import type { Page } from 'playwright-core';
import { describe, expect, it, onTestFinished } from 'vitest';
import { findChromium } from '../../../scripts/lib/chromium.js';
import { type MemoryOptions, openMemory } from '../../../src/memory/index.js';
import type { Live } from '../../../src/server/dashboard/api.js';
import { collect } from '../../memory/support.js';
import { wordEmbedder } from '../../memory/word-embedder.js';
import { selfSigned } from '../../support/certificates.js';
import { freePort } from '../../support/ports.js';
import { hasPostgres, PASSWORD, usePostgres } from '../../support/postgres.js';
import { temporaryTree } from '../../support/temporary-tree.js';
import { eventually, having, textsOf, useBrowser } from './browser.js';
import { writeLiveStore } from './live-store.js';
import { MARKUP, startUi } from './runs.js';

const newFile = (): string => join(temporaryTree(), 'agent.db');

async function openAgent(url: string, options: Partial<MemoryOptions> = { embedder: wordEmbedder() }) {
  const memory = await openMemory({ url, ...options });
  onTestFinished(memory.close);
  return memory;
}

const press = (page: Page, name: string) => page.getByRole('button', { name, exact: true }).click();

async function editTo(page: Page, lesson: string): Promise<void> {
  await press(page, 'Edit');
  await page.getByRole('textbox', { name: 'Lesson' }).fill(lesson);
  await press(page, 'Save');
}

describe.skipIf(!findChromium())('a store in the dashboard', () => {
  const { open, newPage } = useBrowser();

  it('is edited without redacting old text, undoing another editor, or changing the entry under the buttons', async () => {
    const url = newFile();
    const memory = await openAgent(url, { embedder: wordEmbedder(), redact: false });
    const old = 'Write to help@example.com or call +1 415 555 0132.';
    const { id } = await memory.add({ intent: 'Who can help?', lesson: old });
    const lesson = async () => (await memory.list({ id }))[0]?.lesson;
    const { page } = await open({ memories: [url] }, 'memory?order=newest');
    const shown = page.getByRole('region', { name: 'Entry' }).locator('.guidance .words');

    await editTo(page, `${old} Copy ann@example.com.`);
    await textsOf(shown).toEqual([`${old} Copy [email].`]);

    await press(page, 'Edit');
    await page.getByRole('textbox', { name: 'Lesson' }).fill('Mine.');
    await memory.edit(id, { lesson: 'Theirs.' });
    // The agent pushes the entry off the list's first page meanwhile.
    await memory.import(
      Array.from({ length: 25 }, (_, index) => ({ intent: `Task ${index}`, lesson: `Later ${index}` })),
    );
    await textsOf(page.locator('.entries label').first()).toEqual(having('Later 24'));
    await press(page, 'Save');
    await textsOf(page.getByRole('dialog')).toEqual([expect.stringMatching(/It now reads Theirs\..*has been changed/)]);
    expect(await lesson()).toBe('Theirs.');
    await press(page, 'Replace it with mine');
    await textsOf(shown).toEqual(['Mine.']);

    await press(page, 'Forget');
    await textsOf(page.getByRole('dialog').locator('.words')).toEqual(['Who can help?', 'Mine.']);
    await memory.edit(id, { lesson: 'Mended.' });
    await press(page, 'Forget for good');
    await textsOf(page.getByRole('dialog').locator('.words')).toEqual(['Who can help?', 'Mended.']);
    await press(page, 'Forget for good');
    await textsOf(page.locator('.nothing')).toEqual(having('not in this memory'));
    expect([
      await lesson(),
      (await memory.list()).length,
      await page.getByRole('button', { name: 'Forget' }).count(),
    ]).toEqual([undefined, 25, 0]);
  });

  it('is never shown in place of another, is searched by words, and names a scope that is empty', async () => {
    const url = newFile();
    const memory = await openAgent(url);
    await memory.add({ intent: 'Ärger mit der Post', lesson: 'Entschuldige dich.', scope: 'de' });
    await memory.add({ intent: 'Lost post', lesson: 'Track it.' });
    const { page, go } = await open({ memories: [url] }, 'memory');
    await eventually(() => page.url()).toContain('memory=store%3Aagent.db');
    for (const view of ['memory', 'live']) {
      await go(`${view}?memory=store:${view}.db`);
      await textsOf(page.getByRole('alert')).toEqual(having(`There is no memory store:${view}.db`));
      expect(await page.getByRole('button').count()).toBe(0);
    }
    await go('memory?search=dich+ärger');
    await textsOf(page.locator('.entries label')).toEqual(having('Entschuldige'));
    await go('memory?scope=de');
    await press(page, 'Forget');
    await press(page, 'Forget for good');
    await textsOf(page.locator('.nothing')).toEqual(['The scope "de" has no entries.']);
  });

  async function followsAndSteers(url: string) {
    await writeLiveStore(url);
    const memory = await openAgent(url);
    const { page, server } = await open({ memories: [url] }, 'live');
    const [statuses, marks] = [page.locator('.versions .badge'), page.locator('.chart .event text')];
    await textsOf(statuses).toEqual(['candidate', 'live', 'retired']);
    await textsOf(page.locator('.tiles dd strong')).toEqual([expect.stringMatching(/^0\.\d\d$/), '–', '25%', '1.5K']);
    await textsOf(page.locator('del, ins')).toEqual([
      '-Rule: Late parcels go to billing.',
      `+Rule: Late parcels go to delivery. ${MARKUP}`,
    ]);

    await press(page, 'Approve v2');
    await press(page, 'Yes, approve v2');
    await textsOf(statuses).toEqual(['canary', 'live', 'retired']);
    // The gate promotes it first, and "roll back" would then mean something else.
    await press(page, 'Roll back v2');
    await memory.promote('v2');
    await press(page, 'Yes, roll back v2');
    await textsOf(page.getByRole('alert')).toEqual(having('v2 is now live. Nothing was changed'));
    await press(page, 'Cancel');
    await textsOf(statuses).toEqual(['live', 'retired', 'retired']);
    await press(page, 'Roll back v2');
    await press(page, 'Yes, roll back v2');
    await textsOf(statuses).toEqual(['rejected', 'live', 'retired']);
    await press(page, 'Promote v2');
    await press(page, 'Yes, promote v2');
    await eventually(() => marks.allTextContents()).toEqual(['v1 live', 'v2 live', 'back to v1', 'v2 live']);

    const failure = page.getByRole('article', { name: 'Failure reply-39' });
    await failure.getByRole('textbox').fill('disputes');
    await memory.reward((await memory.recall('A newer failure')).id, 0);
    await page.getByRole('button', { name: 'Refresh the list' }).waitFor();
    await failure.getByRole('button', { name: 'Correct' }).click();
    await textsOf(page.locator('.failures article').first()).toEqual([
      expect.stringMatching(
        /charged twice <img.*billing.*Wrong team: help@example\.com Correction disputes.*own process will write/,
      ),
    ]);
    expect(await page.locator('main :is(img, b)').count()).toBe(0);
    // The dashboard lacks this store's embedder, so the agent writes the lesson.
    await memory.flush();
    expect(await memory.list({ containing: ['charged twice', 'disputes'] })).toHaveLength(1);
    expect((await collect(memory.exportChats())).at(-1)).toMatchObject({
      reward: 0,
      feedback: 'Wrong team: help@example.com',
      correct: 'disputes',
    });
    return { page, server, memory };
  }

  it('takes a forgotten failure off the page, even while somebody is correcting', async () => {
    const url = newFile();
    const memory = await openAgent(url);
    await memory.reward((await memory.recall('A private matter', { unit: 'ann' })).id, 0);
    const { page } = await open({ memories: [url] }, 'live');
    await page.getByLabel('Correction').fill('billing');
    await memory.forget({ unit: 'ann' });
    await textsOf(page.locator('.failures article')).toEqual([]);
  });

  it('is followed, steered and corrected from the Live page, by those alone who have the token', async () => {
    const { server, memory } = await followsAndSteers(newFile());
    const place = { memory: 'store:agent.db', scope: 'default' };
    const bodies = {
      version: { ...place, id: 'v2', action: 'rollBack', status: 'live', live: 'v2' },
      correction: { ...place, id: 'reply-39', text: 'billing' },
    };
    for (const [path, body] of Object.entries(bodies)) {
      const post = async (headers: Record<string, string>, more = {}) =>
        (await server.ask(`live/${path}`, { method: 'POST', headers, body: JSON.stringify({ ...body, ...more }) }))
          .status;
      const { headers } = server;
      const statuses = [
        await post({}),
        await post({ ...headers, origin: 'http://other.example' }),
        await post(headers, { memory: 'run:x' }),
        await post(headers, { live: 'v1' }),
      ];
      expect(statuses).toEqual([401, 403, 403, 409]);
    }
    const { rewards } = (await (await server.ask(`live/scope?${new URLSearchParams(place)}`)).json()) as Live;
    const chats = await collect(memory.exportChats());
    expect(rewards.map(({ count }) => count)).toEqual([21, 20]);
    expect(rewards[0]?.mean).toBeCloseTo(chats.slice(0, 21).filter(({ reward }) => reward).length / 21);
  });

  describe.skipIf(!hasPostgres)('on PostgreSQL', { tags: 'slow' }, () => {
    const postgres = usePostgres();

    it('works on both pages, and shows no password', async () => {
      const { page, server, memory } = await followsAndSteers(await postgres.newDatabase());
      const { id } = await memory.add({ intent: 'Ärger mit der Post', lesson: 'Entschuldige dich.' });
      await page.goto(`${server.url}/#/memory?search=ärger`);
      await editTo(page, 'Bleib ruhig.');
      await eventually(() => memory.list({ id })).toMatchObject([{ lesson: 'Bleib ruhig.' }]);
      const overview = await (await server.ask('overview')).text();
      expect([overview.includes('postgres://127.0.0.1'), overview.includes(PASSWORD)]).toEqual([true, false]);
    });
  });

  it('learns a correction at once with the default embedder, for a paraphrase too', { tags: 'slow' }, async () => {
    const url = newFile();
    const memory = await openAgent(url, {});
    const { id } = await memory.recall('I was charged twice for my order', { choices: ['red team', 'blue team'] });
    await memory.record(id, { transcript: 'red team' });
    await memory.reward(id, 0);
    await memory.flush();
    const { page } = await open({ memories: [url] }, 'live');
    await page.getByLabel('Correction').selectOption('blue team');
    await press(page, 'Correct');
    await page.getByText('The memory learns from it now').waitFor({ timeout: 120_000 });
    expect((await memory.search('You billed me two times for one order')).text).toContain('blue team');
  });

  it('is reached through a TLS proxy on a port of its own, with a token that a browser is asked for', {
    tags: 'slow',
  }, async () => {
    const [url, port, token] = [newFile(), await freePort(), 'a+b/c&d%e#f=some-length'];
    const memory = await openAgent(url);
    await memory.add({ intent: 'Refund', lesson: 'Ask why.' });
    const server = await startUi({ memories: [url], token, allowHost: [`localhost:${port}`] });
    onTestFinished(server.close);
    const { key, cert } = selfSigned(temporaryTree(), 'localhost');
    // As nginx does by default, it sends the server's own name as the Host. It also serves it under a path.
    const proxy = createServer({ key: readFileSync(key), cert: readFileSync(cert) }, (asked, answer) => {
      const headers = { ...asked.headers, host: new URL(server.url).host, 'x-forwarded-proto': 'https' };
      const passed = request(
        server.url + asked.url?.replace(/^\/ui/, ''),
        { method: asked.method, headers, agent: false },
        (given) => given.pipe(answer.writeHead(given.statusCode ?? 502, given.headers)),
      );
      asked.pipe(passed.on('error', () => answer.destroy()));
    }).listen(port, '127.0.0.1');
    onTestFinished(() => proxy.close().closeAllConnections());

    const page = await newPage({ ignoreHTTPSErrors: true });
    await page.goto(`https://localhost:${port}/ui/api/overview`);
    await page.getByLabel('Token').fill(token);
    await press(page, 'Open');
    await page.getByRole('link', { name: 'Memory' }).click();
    await editTo(page, 'Ask when.');
    await eventually(() => memory.list()).toMatchObject([{ lesson: 'Ask when.' }]);
    expect(await page.context().cookies()).toMatchObject([{ secure: true, httpOnly: true }]);
    expect(page.url()).not.toContain('token');
  });
});
