import pg from 'pg';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { range } from '../../src/core/arrays.js';
import { MIGRATIONS, prepareSchema } from '../../src/memory/store/postgres/schema.js';
import { cliJson } from '../support/cli.js';
import { hasPostgres, PASSWORD, sql, usePostgres } from '../support/postgres.js';
import { collect, ENTRY, episode, filled, open, stores, TASK, temporaryFile, temporaryFolder } from './support.js';

describe.skipIf(!hasPostgres)('on PostgreSQL', { tags: 'slow' }, () => {
  const server = usePostgres();
  stores.shared = server.newDatabase;
  stores.private = server.newDatabase;

  describe('the contract of a store', async () => {
    await import('./memory.test.js');
    await import('./lessons.test.js');
    await import('./outcomes.test.js');
    await import('./sharing.test.js');
    await import('./privacy.test.js');
    await import('./retention.test.js');
    await import('./rewind.test.js');
    await import('./sequences.test.js');
    await import('./versions.test.js');
  });

  async function connected(url: string): Promise<pg.Client> {
    const client = new pg.Client(url);
    await client.connect();
    onTestFinished(() => client.end());
    return client;
  }

  test('sixteen clients lose and double-count nothing while the server crashes twice', async () => {
    const [url, rounds] = [await server.newDatabase(), 12];
    const clock = { ahead: 0 };
    const options = { url, preset: 'similarity' as const, now: () => Date.now() + clock.ahead, lockTimeoutMs: 120_000 };
    const clients = await Promise.all(range(16).map(() => open(options)));
    const [first] = clients;
    const shared = await first.add({ scope: 'shared', ...ENTRY });
    let finished = 0;
    const working = clients.map(async (memory, client) => {
      for (const round of range(rounds)) {
        const id = `${client}-${round}`;
        await memory.add({ scope: 'added', intent: id, lesson: id });
        await memory.recall(TASK, { id, scope: id, alsoRead: ['shared'] });
        await memory.record(id, { scope: id, transcript: id });
        await memory.reward(id, 1, { scope: id });
        finished++;
      }
    });
    const total = 16 * rounds;
    for (const share of [0.2, 0.5]) {
      await vi.waitUntil(() => finished > share * total, { timeout: 120_000, interval: 1 });
      await server.crash();
      expect(finished).toBeLessThan(total);
      await server.start();
    }
    await Promise.all(working);
    await Promise.all(clients.map((memory) => memory.flush()));
    // A lesson whose claim was committed unheard falls due again.
    clock.ahead = 600_000;
    await first.flush();

    expect(await first.list({ scope: 'shared' })).toMatchObject([{ outcomes: total }]);
    expect(await first.history(shared.id, { scope: 'shared' })).toHaveLength(total);
    expect(await first.list({ scope: 'added' })).toHaveLength(total);
    expect(await first.report()).toMatchObject({ rewarded: total, entries: 2 * total + 1 });
    const taught = (await first.list()).flatMap(({ source }) => source.recall ?? []);
    expect(new Set(taught).size).toBe(total);
  });

  test('a write whose commit is not heard of counts once', async () => {
    const memory = await open({ url: await filled() });
    const { id } = await memory.recall(TASK);
    await memory.flush();
    const { query } = pg.Client.prototype;
    const spy = vi.spyOn(pg.Client.prototype, 'query').mockImplementation(async function (this: pg.Client, ...given) {
      const result = await query.apply(this, given);
      if (given[0] !== 'COMMIT') return result;
      spy.mockRestore();
      throw new Error('Connection terminated unexpectedly');
    });
    await memory.reward(id, 1);
    expect(pg.Client.prototype.query).toBe(query);
    expect(await memory.list()).toMatchObject([{ outcomes: 2 }]);
  });

  test('rewards that are not awaited land in order', async () => {
    const memory = await open({ url: await filled() });
    const { id } = await memory.recall(TASK);
    await Promise.all(range(11).map((tenths) => memory.reward(id, tenths / 10)));
    const [entry] = await collect(memory.export());
    expect(entry.history.map(({ reward }) => reward)).toEqual([1, 1]);
  });

  test('while the server is down or locked, a recall is empty and a write says that nothing was written', async () => {
    const url = await filled();
    const memory = await open({ url, lockTimeoutMs: 50, onError: () => {} });
    await server.crash();
    const [recall, refusal] = [await memory.recall(TASK), await memory.add({ ...ENTRY, lesson: 'down' }).catch(String)];
    await server.start();
    expect([recall.text, refusal]).toEqual(['', expect.stringMatching(/cannot be reached.*Nothing was written/)]);
    const other = await connected(url);
    await other.query('BEGIN; LOCK seasoned.version IN EXCLUSIVE MODE');
    await expect(memory.add({ ...ENTRY, lesson: 'locked' })).rejects.toThrow(/locked for 50 ms. Nothing was written/);
    await other.query('ROLLBACK');
    await memory.flush();
    expect(await memory.list()).toHaveLength(1);
  });

  test('a store moves here and back whole, with what is still under way', async () => {
    const [file, url, back] = [temporaryFile(), await server.newDatabase(), temporaryFile()];
    const options = { preset: 'similarity' as const, now: () => 1e12 };
    const source = await open({ url: file, ...options });
    await source.import(range(1200).map((index) => ({ intent: `task ${index}`, lesson: '\0 \ud800 é' })));
    await source.calibrate();
    await source.add({ ...ENTRY, scope: 'b' });
    const rewarded = await episode(source, TASK, 'credit', 1, { scope: 'b', unit: 'ann' });
    const gone = await source.add({ ...ENTRY, lesson: 'gone', scope: 'b' });
    const waiting = await source.recall(TASK, { scope: 'b' });
    await source.forget({ scope: 'b', id: gone.id });

    expect(await cliJson(temporaryFolder(), `memory copy ${url} --memory ${file}`)).toEqual({ entries: 1202 });
    await expect(source.copyTo(url)).rejects.toThrow('holds a memory already');
    const moved = await open({ url, ...options });
    await moved.copyTo(back);
    const future = async (memory) => {
      await memory.add({ ...ENTRY, lesson: 'takes no key of the entry that is gone', scope: 'b' });
      await memory.reward(waiting.id, 1, { scope: 'b' });
      await memory.reward(rewarded.id, 0.9, { scope: 'b' });
      await memory.flush();
      const nameless = (entries) => entries.map(({ id, ...entry }) => entry);
      const found = (await memory.search('task 7', { limit: 5 })).entries;
      const { mostUseful, leastUseful, ...report } = await memory.report();
      return [nameless(await collect(memory.export())), await collect(memory.exportChats()), found, report];
    };
    const expected = await future(source);
    expect(await future(moved)).toEqual(expected);
    expect(await future(await open({ url: back, ...options }))).toEqual(expected);
  });

  test('migrates all the way or not at all, and refuses what is newer or not its own', async () => {
    const url = await filled();
    const [client, next] = [await connected(url), [...MIGRATIONS, 'ALTER TABLE entries ADD note text']];
    await expect(prepareSchema(client, 'it', [...next, 'not SQL'])).rejects.toThrow('syntax');
    await client.query('ROLLBACK');
    expect(await (await open({ url })).list()).toHaveLength(1);
    await prepareSchema(client, 'it', next);
    await expect(open({ url })).rejects.toThrow(new RegExp(`has schema ${next.length}.*Upgrade`));

    const foreign = await server.newDatabase();
    await sql(foreign, 'CREATE SCHEMA seasoned; CREATE TABLE seasoned.spices ()');
    await expect(open({ url: foreign })).rejects.toThrow("another program's tables");
  });

  test('needs no more rights than a schema of its own, wherever pgvector is', async () => {
    const url = await server.newDatabase();
    await sql(url, 'CREATE ROLE app LOGIN; CREATE SCHEMA seasoned AUTHORIZATION app; CREATE TABLE entries ()');
    const asApp = url.replace('tester', 'app');
    await expect(open({ url: asApp })).rejects.toThrow(/lacks pgvector.*CREATE EXTENSION vector/);
    await sql(url, 'CREATE SCHEMA "Ext"; CREATE EXTENSION vector SCHEMA "Ext"; GRANT USAGE ON SCHEMA "Ext" TO app');
    const memory = await open({ url: asApp });
    await memory.add(ENTRY);
    expect((await memory.search(TASK)).entries).toHaveLength(1);
  });

  test('a wrong URL is refused without its password', async () => {
    const urls = [server.urlOf('missing'), server.urlOf('postgres').replace(PASSWORD, `a#/${PASSWORD}`)];
    const refusals = await Promise.all(urls.map((url) => open({ url }).catch(String)));
    expect(refusals).toEqual([expect.stringMatching(/"missing" does not exist/), expect.stringMatching(/URL-encoded/)]);
    expect(refusals.join()).not.toContain(PASSWORD);
  });
});
