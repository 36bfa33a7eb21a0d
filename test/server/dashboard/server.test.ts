import { once } from 'node:events';
import { appendFileSync, cpSync, mkdirSync, readFileSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { get as httpGet, type IncomingMessage } from 'node:http';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { mean, range } from '../../../src/core/arrays.js';
import { grpo, train } from '../../../src/index.js';
import { RunFolder } from '../../../src/runs/folder/folder.js';
import type { Curves, EpisodePage, Overview } from '../../../src/server/dashboard/api.js';
import { episodeFilter, searchEpisodes } from '../../../src/server/dashboard/episodes.js';
import { type DashboardOptions, startDashboard } from '../../../src/server/dashboard/index.js';
import { MOST_POINTS } from '../../../src/server/dashboard/metrics.js';
import { FoundRun } from '../../../src/server/dashboard/runs.js';
import { episodeWith } from '../../methods/support.js';
import { startCli } from '../../support/cli.js';
import { scriptedModel } from '../../support/scripted-model.js';
import { temporaryTree } from '../../support/temporary-tree.js';
import { sayingYes, startUi, withoutEngine } from './runs.js';

const basics = { environment: sayingYes('Well?'), model: scriptedModel(() => 'yes'), steps: 2 };
const writeRun = (out: string, seed = 0, groupSize = 2) =>
  train({ ...basics, method: withoutEngine(grpo({ tasksPerStep: 2, groupSize })), seed, out });

async function serve(folder: string, options: Partial<DashboardOptions> = {}) {
  const server = await startUi({ folders: [folder], ...options });
  onTestFinished(server.close);
  const read = async <T>(path: string) => (await (await server.ask(path)).json()) as T;
  return { ...server, read, overview: () => read<Overview>('overview') };
}

it('groups runs that differ only in seed, at any depth, and keeps repeats and other settings apart', async () => {
  const folder = temporaryTree();
  const runs = [
    ['a/b/seed-0', 0],
    ['a/b/seed-1', 1],
    ['one', 0],
    ['two', 1],
    ['again', 0],
    ['wider', 2, 3],
  ] as const;
  for (const [path, seed, groupSize] of runs) await writeRun(join(folder, path), seed, groupSize);
  const { groups } = await (await serve(folder)).overview();
  expect(groups.map(({ name, runs }) => [name, runs.map(({ id }) => id)])).toEqual([
    ['wider', ['wider']],
    ['again', ['again']],
    ['one + two', ['one', 'two']],
    ['a/b', ['a/b/seed-0', 'a/b/seed-1']],
  ]);
});

it('groups seeds that ran on different numbers of workers, as compare does', async () => {
  const folder = temporaryTree();
  for (const seed of [0, 1]) {
    const path = join((await writeRun(join(folder, `run-${seed}`), seed)).run, 'run.json');
    const record = JSON.parse(readFileSync(path, 'utf8'));
    record.method.settings.workers = seed + 1;
    writeFileSync(path, JSON.stringify(record));
  }
  const { groups } = await (await serve(folder)).overview();
  expect(groups.map(({ runs }) => runs.length)).toEqual([2]);
});

it('shows what it can of damaged and killed runs', async () => {
  const folder = temporaryTree({ 'broken/run.json': '{"format":1,' });
  const { run } = await writeRun(join(folder, 'run'));
  const [record, metrics] = [join(run, 'run.json'), join(run, 'metrics.jsonl')];
  writeFileSync(record, readFileSync(record, 'utf8').replace('"finished"', '"running"'));
  appendFileSync(metrics, '{"kind":"tra');
  appendFileSync(join(run, 'episodes/train/000001.jsonl'), 'null\n{"task":"t","role":"r","sample":0,"reward":1}\n');
  const { overview, read, ask } = await serve(folder);

  const { groups, unreadable } = await overview();
  expect(unreadable).toEqual([{ id: 'broken', reason: expect.stringContaining('Cannot read run.json') }]);
  expect(groups[0]?.runs).toMatchObject([{ status: 'interrupted', spent: { steps: 2 } }]);
  expect(groups[0]?.runs[0]).not.toHaveProperty('damagedLine');
  appendFileSync(metrics, '\n{}\n');
  expect((await overview()).groups[0]?.runs).toMatchObject([{ damagedLine: 5 }]);

  const { rows, damaged } = await read<EpisodePage>('episodes?run=run');
  expect([rows.length, damaged]).toEqual([8, 2]);
  const wrong = ['episode?run=run&step=1&line=4', 'episodes?run=run&minReward=high', 'curves?run=absent'];
  expect(await Promise.all(wrong.map(async (path) => (await ask(path)).status))).toEqual([404, 400, 404]);
});

it("thins a long run's curves to means, which end where the run does", async () => {
  const { run } = await writeRun(join(temporaryTree(), 'run'));
  const steps = 4 * MOST_POINTS;
  const lineAt = (step: number) => ({
    kind: 'train',
    step,
    seconds: step,
    tokens: step,
    values: { reward: step, ...(step === 2 && { kl: 7 }) },
  });
  writeFileSync(
    join(run, 'metrics.jsonl'),
    range(steps)
      .map((index) => `${JSON.stringify(lineAt(index + 1))}\n`)
      .join(''),
  );
  const { train: points } = await (await serve(run)).read<Curves>('curves?run=run');
  expect([points.length, points[0]?.values, points.at(-1)?.step]).toEqual([MOST_POINTS, { reward: 2.5, kl: 7 }, steps]);
  expect(mean(points.map(({ values }) => values.reward ?? 0))).toBe((steps + 1) / 2);
});

it.each(['newest', 'oldest'])('finds each match once, %s first, however early its pages stop', async (order) => {
  const folder = new RunFolder(temporaryTree());
  // A result with a key of this name is what the short reading of a line could trip on.
  const toolUses = [{ name: 'log', input: {}, output: { a: 1, calls: [] }, afterCalls: 0 }];
  const episodes = range(4).map((sample) => episodeWith(sample % 2, { sample, toolUses, advantage: sample }));
  for (const step of [1, 2, 3]) await folder.writeEpisodes('train', step, episodes);
  const pages: EpisodePage[] = [];
  do {
    const filter = episodeFilter.parse({ order, minReward: 1, firstStep: 2, ...pages.at(-1)?.next });
    pages.push(await searchEpisodes(new FoundRun('run', folder.path), filter, -1));
  } while (pages.at(-1)?.next);
  const found = pages.flatMap(({ rows }) => rows.map(({ step, advantage }) => `${step}:${advantage}`));
  expect([pages.length, found.join(' ')]).toEqual([8, order === 'newest' ? '3:1 3:3 2:1 2:3' : '2:1 2:3 3:1 3:3']);
});

it('finds episodes by their words in any order and case, never by the names of their parts, and the unscored', async () => {
  const folder = new RunFolder(temporaryTree());
  const saying = (content: string, reward: number | null, sample: number) => {
    const call = {
      messages: [{ role: 'user' as const, content }],
      text: 'Fine',
      stop: 'end' as const,
      usage: { input: 1, output: 1 },
    };
    return { ...episodeWith(0, { sample, calls: [call] }), reward };
  };
  await folder.writeEpisodes('train', 1, [saying('Ärger mit "der" Post', 1, 0), saying('A user of the Post', null, 1)]);
  const found = async (filter: object) =>
    (await searchEpisodes(new FoundRun('run', folder.path), episodeFilter.parse(filter))).rows
      .map(({ sample }) => sample)
      .join();
  const texts = ['post ärger', '"post ärger"', '"the post"', 'user', 'messages', 'FINE'];
  expect(await Promise.all(texts.map((text) => found({ text })))).toEqual(['0', '', '1', '1', '', '0,1']);
  expect([await found({ outcome: 'scored' }), await found({ outcome: 'unscored' })]).toEqual(['0', '1']);
});

describe('what it lets out', () => {
  it.skipIf(process.platform === 'win32')('is no file outside its folders, by dots or by links', async () => {
    const folder = temporaryTree();
    const { run: outside } = await writeRun(join(folder, 'outside'));
    mkdirSync(join(outside, 'checkpoints/000002/learnt'));
    writeFileSync(join(outside, 'checkpoints/000002/learnt/memory.db'), 'private');
    const record = JSON.parse(readFileSync(join(outside, 'run.json'), 'utf8'));
    const artifacts = [{ kind: 'memory', file: 'memory.db' }];
    writeFileSync(join(outside, 'run.json'), JSON.stringify({ ...record, artifacts }));
    const linked = [
      'run.json',
      'metrics.jsonl',
      'episodes',
      'episodes/train/000002.jsonl',
      'checkpoints/000002/learnt',
    ];
    for (const [place, path] of linked.entries()) {
      const run = join(folder, `given/${place}`);
      cpSync(outside, run, { recursive: true });
      renameSync(join(run, path), join(run, 'moved'));
      symlinkSync(join(outside, path), join(run, path));
    }
    symlinkSync(outside, join(folder, 'given/link'));
    const { overview, ask, url, headers } = await serve(join(folder, 'given'));

    const { groups, unreadable, memories } = await overview();
    expect(groups.map(({ id }) => id).sort()).toEqual(['2', '3', '4']);
    expect(unreadable.map(({ reason }) => reason)).toEqual(Array(2).fill(expect.stringContaining('is a link out')));
    expect(memories.map(({ id }) => id)).toEqual(['run:1', 'run:2', 'run:3']);
    const statuses = {
      'episode?run=3&step=1&line=0': 200,
      'episode?run=3&step=2&line=0': 400,
      'episodes?run=2': 400,
      'episodes?run=3&phase=../../../outside/episodes/train': 400,
      'curves?run=1': 400,
      'curves?run=link': 404,
      'curves?run=../outside': 404,
      'memory/entries?memory=run:4': 400,
      'memory/entries?memory=run:../outside': 404,
      '../..%2f..%2fpackage.json': 404,
    };
    for (const [path, status] of Object.entries(statuses))
      expect([path, (await ask(path)).status]).toEqual([path, status]);
    const [response] = (await once(
      httpGet(url, { path: '/../../package.json', headers }),
      'response',
    )) as IncomingMessage[];
    expect(response?.resume().statusCode).toBe(404);
  });

  it('goes only to those with the token, from its own pages, with bodies of a sane size', async () => {
    const token = 'a-secret-of-some-length';
    const { ask, link } = await serve(temporaryTree(), { token });
    expect(link).not.toContain(token);
    const headers = { authorization: `Bearer ${token}` };
    const answers = [
      await ask('overview', { headers }),
      await ask('overview', { headers: {} }),
      await ask('overview', { headers: { ...headers, origin: 'http://other.example' } }),
      await ask('memory/entry', { headers, method: 'PATCH', body: 'x'.repeat(2 ** 20 + 1) }),
    ];
    expect(answers.map(({ status }) => status)).toEqual([200, 401, 403, 413]);
    await expect(startDashboard({ host: '0.0.0.0', port: 0 })).rejects.toThrow('needs a token');
  });

  it('needs a token of its own making on loopback, even before there is a memory to guard', async () => {
    const [{ ask }, other] = [await serve(temporaryTree()), await serve(temporaryTree())];
    const answers = [
      await ask('overview'),
      await ask('overview', { headers: {} }),
      await ask('overview', { headers: other.headers }),
      await ask('memory/entries?memory=run:later', { headers: {} }),
      await ask('memory/entry', { headers: {}, method: 'DELETE', body: '{}' }),
    ];
    expect(answers.map(({ status }) => status)).toEqual([200, 401, 401, 401, 401]);
  });
});

describe('the command', () => {
  it.each(['ui --port 0', 'ui --port 0 --json'])('%s prints a link that opens the app, until Ctrl-C', async (words) => {
    const { child, ended } = startCli(temporaryTree(), [words]);
    const printed = String((await once(child.stdout, 'data'))[0]);
    const link = words.includes('--json') ? JSON.parse(printed).url : /http\S+/.exec(printed)?.[0];
    expect(link).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/\?token=\w{32,}$/);
    const headers = { cookie: (await fetch(link, { redirect: 'manual' })).headers.get('set-cookie') ?? '' };
    const ask = (path: string) => fetch(new URL(path, link), { headers });
    expect(await (await ask('/api/overview')).json()).toMatchObject({ folders: ['runs'], groups: [] });
    expect(await (await ask('/licenses.md')).text()).toMatch(/@observablehq\/plot.*preact/s);
    child.kill('SIGINT');
    expect((await ended).code).toBe(0);
  });

  it.each([
    [{ folders: ['absent'] }, 'There is no folder absent'],
    [{ folders: ['package.json'] }, 'is a file'],
    [{ memories: ['absent.db'] }, 'There is no memory at'],
  ])('refuses %j', async (options, message) => {
    await expect(startDashboard({ ...options, port: 0 })).rejects.toMatchObject({
      name: 'InputError',
      message: expect.stringContaining(message),
    });
  });
});
