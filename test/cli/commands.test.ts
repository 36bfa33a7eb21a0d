import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { ProgressView, table } from '../../src/cli/terminal.js';
import { cli, cliJson, jsonLines, startCli } from '../support/cli.js';
import { startOpenAiServer } from '../support/openai-server.js';
import { temporaryTree } from '../support/temporary-tree.js';

const files = {
  'sums.ts': `
    import { defineEnvironment } from 'seasoned';
    import { z } from 'zod';
    export default defineEnvironment({
      settings: z.object({ terms: z.array(z.number()).default([1]).describe('What to add'), temperature: z.string().optional() }),
      tasks: ({ settings }) => {
        console.log('chatter');
        const all = settings.terms.map((n: number) => ({ id: 'n' + n, prompt: n + '+1', answer: String(n + 1) }));
        return { train: all, test: all };
      },
      async run(task, { model }) {
        const { text } = await model.generate({ messages: [{ role: 'user', content: task.prompt }] });
        return { reward: Number(text === task.answer) };
      },
    });`,
  'idle.js': `
    import { defineMethod } from 'seasoned';
    export default defineMethod({
      name: 'idle',
      needs: [],
      start: () => ({ async step({ nextTasks, rollout }) { await rollout(nextTasks(1).map((task) => ({ task }))); } }),
    });`,
  'broken.ts': 'export default {',
  'empty.ts': 'export const x = 1;',
  'replies.json': '\uFEFF["2"]',
  'none.json': '[]',
  'numbers.json': '[2]',
};

it.each([
  ['train gpro frozen-lake', 'Choose from: grpo, sft'],
  ['train grpo frozenlake', 'Did you mean "frozen-lake"?'],
  ['train grpo frozen-lake --set learningRat=1', 'Did you mean "learningRate"?'],
  ['train grpo frozen-lake --set groupSize=many', 'groupSize cannot be "many"'],
  ['train grpo frozen-lake --set groupSize', 'key=value'],
  ['train grpo frozen-lake --set dtype=fp8', 'dtype cannot be "fp8"'],
  ['train grpo frozen-lake --steps 0', 'whole number above 0'],
  ['train grpo sums.ts --device tpu', 'no device "tpu"'],
  ['train grpo sums.ts --model ./nowhere', 'no model folder'],
  ['train grpo sums.ts --model openai:x', 'changes weights'],
  ['train grpo sums.ts --data sums.csv', 'reads no data'],
  ['train grpo sums.ts --out replies.json', 'as a folder'],
  ['train sft sums.ts', 'no demonstrate()'],
  ['train grpo dataset --data nowhere.csv', 'nowhere.csv'],
  ['eval sums.ts --model openai:x', '--base-url'],
  ['tasks broken.ts', 'Cannot load'],
  ['tasks empty.ts', 'export default'],
  ['tasks missing.ts', 'no environment file'],
  ['tasks sums.ts --split validation', 'no validation tasks'],
  ['play sums.ts --task n9', 'no task "n9"'],
  ['play sums.ts --task n1 --replies numbers.json', 'array of strings'],
  ['resume nowhere', 'is not a run'],
  ['compare .', 'is not a run'],
  ['export nowhere --as peft', 'is not a run'],
])('refuses `%s` with exit 2, before it installs or writes anything', { tags: 'slow' }, async (command, cause) => {
  const folder = temporaryTree(files);
  const env = { SEASONED_CACHE: join(folder, 'cache'), SEASONED_PYTHON: '', OPENAI_BASE_URL: '', HF_HUB_OFFLINE: '1' };
  const { code, stderr } = await startCli(folder, [command], env).ended;
  expect([code, stderr]).toEqual([2, expect.stringContaining(cause)]);
  expect(stderr).not.toMatch(/^\s+at /m);
  expect(readdirSync(folder).sort()).toEqual(Object.keys(files).sort());
});

it("lists a user's tasks as JSON alone, with typed settings, and shows those in the help", async () => {
  const folder = temporaryTree(files);
  const { stdout } = await cli(folder, 'tasks sums.ts --set terms=4,5 --split test --json');
  expect(jsonLines(stdout)).toEqual([
    { id: 'n4', prompt: '4+1', answer: '5', split: 'test' },
    { id: 'n5', prompt: '5+1', answer: '6', split: 'test' },
  ]);
  const help = await cli(folder, 'train grpo sums.ts --help');
  expect([help.code, help.stdout]).toEqual([
    0,
    expect.stringMatching(/groupSize=8.*terms=\[1\] +What to add.*loraRank=16/s),
  ]);
});

it('shows in the help only the settings that apply, and lists the names that it was not given', async () => {
  const folder = temporaryTree();
  const help = async (command: string) => (await cli(folder, command, '--help')).stdout;
  const scoring = await help('eval');
  expect(scoring).toMatch(/evalSamples=1.*Environments.* frozen-lake,/s);
  expect(scoring).not.toMatch(/loraRank|validateEvery|testShare/);
  expect(scoring.split('\n').length).toBeLessThan(70);
  const training = await help('train');
  expect(training).toMatch(/^ {2}grpo +\S/m);
  expect(training).not.toContain('groupSize');
  const controller = await help('train ppo cartpole');
  expect(controller).toMatch(/learningRate=.*validateEvery=/s);
  expect(controller).not.toMatch(/loraRank|maxTokens|Environments/);
});

it('plays from a file or the keyboard, and shows where the replies ran out', async () => {
  const folder = temporaryTree(files);
  const question = { role: 'user', content: '1+1' };
  const won = { reward: 1, messages: [question, { role: 'assistant', content: '2' }], stop: 'done' };
  expect(await cliJson(folder, 'play sums.ts --task n1 --replies replies.json')).toEqual(won);
  expect(await cliJson(folder, 'play sums.ts --task n1 --replies none.json')).toMatchObject({
    reward: 0,
    messages: [question],
  });
  const typed = startCli(folder, ['play sums.ts --task n1 --json']);
  typed.child.stdin.end('2\r\n');
  expect(JSON.parse((await typed.ended).stdout)).toEqual(won);
});

it("runs a user's method on a hosted model over seeds, then resumes, compares and exports", async () => {
  const folder = temporaryTree(files);
  const server = await startOpenAiServer((_, index) =>
    index === 0 ? { status: 429, headers: { 'retry-after': '0' }, body: 'Slow down' } : '2',
  );
  onTestFinished(server.close);
  const task = `sums.ts --set terms=1,2 --model openai:small --base-url ${server.baseUrl}`;
  expect(await cliJson(folder, 'eval', task)).toMatchObject({ mean: 0.5, n: 2, usage: { input: 22, output: 6 } });

  const trained = await cliJson(folder, 'train idle.js', task, '--steps 2 --seeds 2 --out two');
  expect(trained).toMatchObject({ before: { mean: 0.5 }, gain: { mean: 0 }, runs: { length: 2 } });
  await cliJson(join(folder, 'two'), 'resume . --steps 4');
  expect(await cliJson(folder, 'compare two')).toMatchObject([{ seeds: [0, 1], spent: { steps: 4, tokens: 56 } }]);
  expect(await cliJson(folder, 'export two/seed-0 --as jsonl --min-reward 1 --out best.jsonl')).toMatchObject({
    chats: 2,
  });
  const chats = await cli(folder, 'export two/seed-0 --as jsonl --out best.jsonl');
  expect([chats.code, chats.stderr]).toEqual([2, expect.stringContaining('already exists')]);
});

it('explains a missing Python, and installs nothing', async () => {
  const folder = temporaryTree();
  const env = { PATH: folder, SEASONED_CACHE: join(folder, 'cache'), SEASONED_PYTHON: '' };
  const { code, stdout } = await startCli(folder, ['doctor'], env).ended;
  expect([code, stdout]).toEqual([1, expect.stringMatching(/Python +problem .*3\.11/)]);
  expect(existsSync(env.SEASONED_CACHE)).toBe(false);
});

it("shows the time left from this sitting's pace, and keeps text from driving the terminal", () => {
  let [shown, now] = ['', 0];
  const view = new ProgressView({ write: (text) => (shown += text) }, () => now);
  view.show({ kind: 'work', label: 'Training', done: 0.5, total: 1 });
  now = 90_000;
  view.show({ kind: 'work', label: 'Training', done: 0.75, total: 1, detail: 'reward 0.500' });
  view.show({ kind: 'warning', message: 'a\x1b[2Jb\x07' });
  expect(shown.split('\n').slice(1)).toEqual([
    'Training [############----]  1m 30s left  reward 0.500',
    'Warning: a[2Jb',
    '',
  ]);
});

it('gives no time left until a whole batch of episodes that began together has ended', () => {
  let [shown, now] = ['', 0];
  const view = new ProgressView({ write: (text) => (shown += text) }, () => now);
  for (const [seconds, done] of [
    [0, 0],
    [57, 1],
    [90, 60],
    [120, 128],
    [150, 129],
    [400, 130],
  ]) {
    now = seconds * 1000;
    view.show({ kind: 'work', label: 'Test', done, total: 256, atOnce: 128 });
  }
  const times = shown
    .trimEnd()
    .split('\n')
    .map((line) => /\] {2}(.*) left/.exec(line)?.[1]);
  expect(times).toEqual([undefined, undefined, undefined, '2m 0s', '1m 30s', undefined]);
});

it('lays out a table with more rows than a call takes arguments', () => {
  const rows = [...Array.from({ length: 150_000 }, () => ['a', 'b']), ['long']];
  expect(table(rows).split('\n').slice(-2)).toEqual(['a     b', 'long']);
});
