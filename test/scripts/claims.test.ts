// The harness of `npm run bench -- claims`, on a tiny model, and the worlds that its tables rest on.
import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { openCells, worldOf } from '../../bench/claims/cells.js';
import { probedPlanbench, probesOf } from '../../bench/claims/envace.js';
import { namelessIntents } from '../../bench/claims/intents.js';
import { figuresOf } from '../../bench/claims/table.js';
import { defineEnvironment, grpo } from '../../src/index.js';
import { rolloutOn } from '../../src/rollout/rollout.js';
import { resolveRunSettings } from '../../src/runs/settings.js';
import { openEnvironment } from '../../src/runs/tasks.js';
import { scriptedModel } from '../support/scripted-model.js';
import { temporaryTree } from '../support/temporary-tree.js';
import { tinyModel } from '../support/tiny-models.js';

const data = process.env.SEASONED_TEST_DATA;

it('tunes on validation tasks, reuses a copied cell without its run, and refuses one of other settings', {
  tags: 'slow',
}, async () => {
  const tasksOf = (split: string) => [{ id: split, prompt: 'Which label?' }];
  const environment = defineEnvironment({
    tasks: { train: tasksOf('train'), validation: tasksOf('validation'), test: tasksOf('test') },
    async run({ prompt }, { model }) {
      const { text } = await model.generate({
        messages: [{ role: 'user', content: prompt }],
        choices: ['red', 'green'],
      });
      return { reward: Number(text === 'green') };
    },
  });
  const options = { out: temporaryTree(), model: await tinyModel('llama'), seeds: 1, jobs: 1 };
  const arm = { name: 'colours', world: worldOf({ environment, settings: {} }, 1), budget: { steps: 1 } };
  const grid = { slow: grpo({ learningRate: 1e-4 }), fast: grpo({ learningRate: 1e-3 }) };
  expect(await openCells({ ...options, only: /tuning-slow/ }).tuned(arm, grid)).toEqual([]);

  const pathOf = (label: string) => join(options.out, `cells/colours/tuning-${label}.json`);
  const slow = JSON.parse(readFileSync(pathOf('slow'), 'utf8'));
  expect([slow.scores.plain[0].task, slow.episodes]).toEqual(['validation', 8]);
  const better = { plain: [{ task: 'validation', value: 2 }] };
  writeFileSync(
    pathOf('fast'),
    JSON.stringify({ ...slow, plan: { ...slow.plan, settings: grid.fast.settings }, scores: better }),
  );
  const cells = await openCells(options).tuned(arm, grid);
  expect(cells).toMatchObject([
    { plan: { settings: { learningRate: 1e-3 }, seed: 0 }, scores: { plain: [{ task: 'test' }] } },
  ]);

  rmSync(join(options.out, 'runs'), { recursive: true });
  expect([await openCells(options).tuned(arm, grid), existsSync(join(options.out, 'runs'))]).toEqual([cells, false]);
  await expect(openCells(options).seedsOf({ ...arm, method: grid.slow })).rejects.toThrow(/other settings/);
});

it('pairs a lead by seed and task, and leaves out a seed that only one arm has', () => {
  const cellWith = (...values: number[]) => ({
    spent: {},
    scores: { plain: values.map((value, task) => ({ task: `${task}`, value })) },
  });
  const rows = { a: [[cellWith(1, 1), cellWith(0, 0)]], b: [[cellWith(1, 0), undefined]], start: [[cellWith(0, 0)]] };
  const figures = figuresOf({ title: '', leader: 'a', rows });
  expect(figures.map(({ bySeed, lead }) => [bySeed, lead?.mean, lead?.n])).toEqual([
    [[1, 0], undefined, undefined],
    [[0.5], 0.5, 2],
    [[0], 0.5, 2],
  ]);
});

describe.runIf(data)('with SEASONED_TEST_DATA', () => {
  it('trains on 57 intents, never offers the other 20 in training, and tunes without them', async () => {
    const [real, tuning] = await Promise.all(
      [false, true].map(async (isTuning) => (await namelessIntents(data, isTuning)).environment.tasks),
    );
    const namesIn = (tasks) => new Set(tasks.flatMap(({ answer, choices }) => [answer, ...choices]));
    const heldOut = [...new Set(real.practice.map(({ answer }) => answer))];
    expect([namesIn(real.train).size, heldOut.length, namesIn(real.test).size]).toEqual([57, 20, 77]);
    const met = namesIn([...real.train, ...Object.values(tuning).flat()]);
    expect(heldOut.filter((name) => met.has(name))).toEqual([]);
  });

  it('probes each tool with a call that works and one that is refused', async () => {
    const opened = await openEnvironment({
      environment: probedPlanbench,
      data: join(data, 'planbench'),
      settings: { mode: 'tools', maxSteps: 10 },
    });
    const model = scriptedModel(({ choices }) => choices[0]);
    const rollout = rolloutOn({ ...opened, model, limits: resolveRunSettings({}), seed: [] });
    const uses = (await rollout(probesOf(opened.splits.test.slice(0, 10).map((task) => ({ task }))))).map(
      ({ toolUses }) => toolUses.at(-1),
    );
    expect(uses.map(({ name, output }) => [name, output.startsWith('Now:')])).toEqual(
      uses.map((_, index) => [uses[index - (index % 2)].name, index % 2 === 0]),
    );
  });
});
