// The samples that define tasks and train, of today's manual and of the last release's.
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { generateText, stepCountIs, tool } from 'ai';
import { expect, it, onTestFinished, vi } from 'vitest';
import { z } from 'zod';
import {
  a2c,
  cartpole,
  covolve,
  defineEnvironment,
  driving,
  evaluate,
  maze,
  revolve,
  rule,
  train,
} from '../../dist/index.js';
import { learnt } from '../control/support.js';
import { cliJson, metricsOf } from '../support/cli.js';
import { startOpenAiServer } from '../support/openai-server.js';
import { scriptedModel } from '../support/scripted-model.js';
import { temporaryTree } from '../support/temporary-tree.js';
import { tinyModel } from '../support/tiny-models.js';
import { blocksOf, read, root } from './manuals.js';
import { samplesWith } from './sample.js';

const fresh = (): string => join(temporaryTree(), 'run');
/** Options that make a sample's run short. */
const briefly = async () =>
  `model: ${JSON.stringify(await tinyModel('llama'))}, steps: 1, out: ${JSON.stringify(fresh())}`;

it.each(samplesWith('never told the rule'))("trains the README's example (%s)", async (_, sample) => {
  const swap = { "model: 'HuggingFaceTB/SmolLM2-135M-Instruct'": await briefly() };
  const { gain } = await sample.run({ swap, take: ['gain'] });
  expect(gain.n).toBe(50);
});

it.each(samplesWith('tickets.csv'))(
  'trains on a file, reports each step and scores the run (%s)',
  { tags: 'slow' },
  async (_, sample) => {
    const log = vi.fn();
    const { episodes, mean } = await sample.run({
      given: { console: { log } },
      swap: {
        "'tickets.csv'": JSON.stringify(join(root, 'examples/tickets/train.csv')),
        'minutes: 5': await briefly(),
      },
      take: ['episodes', 'mean'],
    });
    expect(log).toHaveBeenCalledWith('train', 1, expect.any(Number));
    expect(mean).toBeCloseTo(episodes.filter(({ reward }) => reward === 1).length / episodes.length);
  },
);

it.each(samplesWith('// my-env.ts'))('defines a task of one turn (%s)', async (_, sample) => {
  const refunds = (await sample.run()).default;
  expect((await evaluate({ environment: refunds, model: scriptedModel(() => 'Yes') })).mean).toBe(0.5);
});

it.each(samplesWith('Guess my digit'))('defines a game (%s)', async (_, sample) => {
  const guessing = (await sample.run()).default;
  const model = scriptedModel(({ messages }) => (messages.at(-1)?.content === 'Higher.' ? '9' : '8'));
  expect((await evaluate({ environment: guessing, model })).mean).toBeCloseTo(2 / 3);
});

it.each(samplesWith('checklistJudge('))('grades by a weighted checklist (%s)', async (_, sample) => {
  const { baseUrl, close } = await startOpenAiServer(({ body }) =>
    JSON.stringify({ passed: body.messages[1].content.includes('order number') }),
  );
  onTestFinished(close);
  const environment = (await sample.run({ swap: { 'http://localhost:11434/v1': baseUrl } })).default;
  const { mean } = await evaluate({ environment, model: scriptedModel(() => 'Which one?'), split: 'train' });
  expect(mean).toBe(0.75);
});

it.each(samplesWith('z.toJSONSchema('))('asks for a reply that fits a schema (%s)', async (_, sample) => {
  const model = scriptedModel(({ schema }) => JSON.stringify(schema));
  const { text } = await sample.run({ given: { z, model, messages: [] }, take: ['text'] });
  expect(JSON.parse(text)).toMatchObject({ type: 'object', required: ['city', 'days'] });
});

const orders = { test: [{ id: 'a', prompt: 'Where is order 7?', status: 'sent' }] };
const looksUp = () =>
  scriptedModel(({ messages }) =>
    messages.length > 1
      ? `It was ${messages.at(-1)?.content}.`
      : { text: '', toolCalls: [{ id: '1', name: 'order', arguments: { id: '7' } }] },
  );

it.each(samplesWith('openShop('))('gives each episode its tools, and cleans them up (%s)', async (_, sample) => {
  const shop = { find: (id: string) => (id === '7' ? 'sent' : 'unknown'), close: vi.fn() };
  const environment = (await sample.run({ given: { tasks: orders, openShop: () => shop } })).default;
  expect((await evaluate({ environment, model: looksUp() })).mean).toBe(1);
  expect(shop.close).toHaveBeenCalledOnce();
});

it.each(samplesWith('forAiSdk('))('runs an AI SDK agent as an environment (%s)', async (_, sample) => {
  const shopTools = () => ({ order: tool({ inputSchema: z.object({ id: z.string() }), execute: async () => 'sent' }) });
  const grade = (text: string) => Number(text.includes('sent'));
  const { default: environment } = await sample.run({
    given: { defineEnvironment, tasks: orders, shopTools, generateText, stepCountIs, grade },
    wrap: (code) => `${code.replace('\n\n', '\nexport default defineEnvironment({ tasks,\n')}});`,
  });
  expect((await evaluate({ environment, model: looksUp() })).mean).toBe(1);
});

it.each(samplesWith('loadController('))('loads a controller (%s)', async (_, sample) => {
  const { run } = await train({ method: a2c(), environment: cartpole, steps: 1, out: fresh() });
  const setting = { given: { observation: [0, 0, 0, 0] }, swap: { "'runs/NAME'": JSON.stringify(run) } };
  expect([0, 1]).toContain((await sample.run({ ...setting, take: ['action'] })).action);
});

it.each(samplesWith('Acrobot-v1'))('trains in a Gymnasium environment (%s)', async (_, sample) => {
  const swap = {
    'steps: 100': `steps: 1, out: ${JSON.stringify(fresh())}, runSettings: { testTasks: 1, validateEvery: 0 }`,
  };
  expect((await sample.run({ swap, take: ['after'] })).after.mean).toBeGreaterThanOrEqual(-500);
});

it.each(samplesWith('thermostat:'))("trains in a user's own Gymnasium environment (%s)", async (_, sample) => {
  const [module] = blocksOf(read('docs/guides/gymnasium.md'), 'python');
  const folder = temporaryTree({ 'thermostat.py': module, 'world.ts': sample.text });
  const sets = (settings: string): string => settings.replace(/\S+/g, '--set $&');
  const { after } = await cliJson(folder, 'train dqn gym:thermostat:Thermostat-v0 --steps 5', sets('width=16'));
  expect(after.mean).toBeGreaterThan(20);
  const small = sets('children=1 islands=1 trainSteps=600 width=8 workers=1 rematches=0 testTasks=1');
  const { run } = await cliJson(folder, 'train revolve world.ts --steps 1', small);
  expect((await learnt(run, 'rewards.json')).individuals[0].formula).toBeLessThan(1);
});

it.each(samplesWith('function rule('))('trains with a rule (%s)', async (_, sample) => {
  const file = join(temporaryTree({ 'rule.js': sample.text }), 'rule.js');
  const { run } = await train({ method: rule({ file }), environment: cartpole, steps: 1, out: fresh() });
  expect(metricsOf(run).find(({ kind }) => kind === 'train')?.values.gradNorm).toBeGreaterThan(0);
});

const few = { testTasks: 1, validateEvery: 0 };

it.each(samplesWith('function reward('))('trains with a reward (%s)', async (_, sample) => {
  const source = sample.text.trim();
  const method = revolve({
    children: 1,
    islands: 1,
    trainSteps: 300,
    learnAfter: 100,
    width: 8,
    fitnessEpisodes: 1,
    workers: 1,
  });
  const model = scriptedModel(() => `\`\`\`js\n${source}\n\`\`\``);
  const { run } = await train({ method, environment: driving, model, steps: 1, runSettings: few, out: fresh() });
  const { individuals } = await learnt(run, 'rewards.json');
  expect(individuals.at(-1)).toMatchObject({ source: expect.stringContaining(source), formula: expect.any(Number) });
});

it.each(samplesWith('createAgent('))('acts with an exported agent (%s)', { tags: 'slow' }, async (_, sample) => {
  const method = covolve({ candidates: 1, builderCandidates: 1, episodes: 4, workers: 1 });
  const { run } = await train({ method, environment: maze, steps: 1, runSettings: few, out: fresh() });
  await cliJson(run, 'export . --as code --out agent.mjs');
  const [now, map] = [
    { grid: '######.G.##...##...######', x: 1, y: 1, facing: 0, carrying: null, step: 0 },
    { width: 5, height: 5, maxSteps: 25 },
  ];
  const modules = { './agent.mjs': await import(pathToFileURL(join(run, 'agent.mjs')).href) };
  const { action } = await sample.run({ modules, given: { now, map }, take: ['action'] });
  expect(['left', 'right', 'forward', 'pickup', 'drop', 'toggle']).toContain(action);
});
