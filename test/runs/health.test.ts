import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { mean, range } from '../../src/core/arrays.js';
import { createRandom } from '../../src/core/random.js';
import { shapesOf } from '../../src/core/settings.js';
import { scoreOf } from '../../src/core/statistics.js';
import {
  defineEnvironment,
  defineMethod,
  erl,
  evolvingRl,
  grpo,
  type Method,
  train,
  workshop,
} from '../../src/index.js';
import type { Metrics } from '../../src/runs/folder/format.js';
import { Health, NO_TRENDS, warningsOf, withLine } from '../../src/runs/health.js';
import type { Policy } from '../../src/runs/policy.js';
import { resolveRunSettings } from '../../src/runs/settings.js';
import { takeStep } from '../../src/runs/step.js';
import { openEnvironment, TaskStream } from '../../src/runs/tasks.js';
import { followsNotes, startMethod } from '../methods/support.js';
import { scriptedModel } from '../support/scripted-model.js';
import { temporaryTree } from '../support/temporary-tree.js';

/** The warnings of a run of one step, whose trainer always reports an update, so that only the rows can tell. */
async function warningsOfStep(method: Method, answer: typeof followsNotes): Promise<string[]> {
  const scripted = scriptedModel(answer);
  const generation = { context: [1], tokens: [2], temperature: 1 };
  const model: Policy['model'] = {
    name: scripted.name,
    generate: async (request) => ({ ...(await scripted.generate(request)), generation }),
  };
  const trainer = {
    contextTokens: 8,
    clearCache() {},
    render: () => [],
    rerender: () => generation,
    update: () => ({ updates: 1 }),
  } as unknown as Policy['trainer'];
  const opened = await openEnvironment({ environment: workshop });
  const { learner } = await startMethod(method, workshop, model);
  const warnings: string[] = [];
  const health = new Health((message) => warnings.push(message));
  const { values, silent } = await takeStep({
    index: 1,
    learner,
    policy: { model, trainer, concurrency: 8, close: async () => {} },
    context: { ...opened, model, limits: resolveRunSettings({}), seed: [0] },
    tasks: new TaskStream(opened.splits.train, 0),
    ownSettings: Object.keys(shapesOf(method.definition.settings)),
  });
  const spent = { step: 1, seconds: 1, tokens: 1 };
  health.read({ kind: 'train', ...spent, values: { ...values, silent: Number(silent) } });
  health.read({ kind: 'test', ...spent, values: {} });
  return warnings;
}

it.each([
  ['grpo', grpo({ klWeight: 0.1, tasksPerStep: 1 })],
  ['erl', erl({ keepLessons: false })],
  ['evolving-rl', evolvingRl({ keepLessons: false, retrieval: 'family' })],
])('says that %s has no signal when nothing earns a reward', async (_, method) => {
  expect(await warningsOfStep(method, () => 'saw saw saw')).toEqual([expect.stringContaining('No learning signal')]);
});

it('says nothing where only distillation teaches', async () => {
  expect(await warningsOfStep(erl({ keepLessons: false, tasksPerStep: 4 }), followsNotes)).toEqual([]);
});

type Values = Metrics['values'];
const line = (kind: Metrics['kind'], step: number, values: Values): Metrics => ({
  kind,
  step,
  seconds: 0,
  tokens: 0,
  values,
});
const steps = (count: number, valuesAt: (share: number) => Values): Metrics[] =>
  range(count).map((index) => line('train', index + 1, valuesAt(index / count)));
const heldOut = (kind: Metrics['kind'], step: number, share: number, tasks = 100): Metrics => {
  const { mean: reward, low, high } = scoreOf(range(tasks).map((task) => ({ value: Number(task < share * tasks) })));
  return line(kind, step, { reward, low, high });
};
const kindsOf = (lines: Metrics[]): string[] => warningsOf(lines.reduce(withLine, NO_TRENDS)).map(({ kind }) => kind);

describe('no signal', () => {
  const silent = (count: number, reward = 0) => steps(count, () => ({ reward, updates: 0 }));

  it.each([
    [[], 'sft.'],
    [['temperature', 'limit'], 'sft, or a higher temperature.'],
    [['entropyWeight', 'groupSize', 'temperature'], 'sft, or a higher groupSize, temperature or entropyWeight.'],
  ])("advises only the method's own settings, of %j", (own, ending) => {
    const [warning] = warningsOf(silent(5).reduce(withLine, NO_TRENDS), own);
    expect(warning?.message.split('a warm start with ')[1]).toBe(ending);
  });

  it("knows a memory with no reward, EnvACE's stuck actor, and success that is only imagined", () => {
    const kinds = (values: Values) => kindsOf(steps(20, () => values));
    expect([kinds({ reward: 0 }), kinds({ reward: 0, 'reward.retry': 0.5 })]).toEqual([['no signal'], []]);
    expect(kinds({ reward: 0.3, updates: 1, actorUpdates: 0 })).toEqual(['no signal']);
    expect(kinds({ reward: 1, updates: 0, imagined: 1 })).toEqual(['no signal']);
  });

  it('is a collapse too where entropy was falling when it was last measured', () => {
    const falling = [1, 0.6, 0.1].map((entropy, step) => line('train', step, { reward: 0.3, updates: 1, entropy }));
    expect(kindsOf([...falling, ...silent(20, 0.3)])).toEqual(['no signal', 'collapse']);
  });

  it('takes five silent steps, or all those of a run that has ended', () => {
    expect([4, 5].map((count) => kindsOf(silent(count)))).toEqual([[], ['no signal']]);
    expect(kindsOf([...silent(2), heldOut('test', 2, 0)])).toEqual(['no signal']);
    expect(kindsOf([heldOut('test', 0, 0), ...silent(2)])).toEqual([]);
  });

  it('ends with the first step that teaches, and is no fault where everything is solved', () => {
    expect(kindsOf([...silent(9), line('train', 10, { reward: 0.1, updates: 1 })])).toEqual([]);
    expect(kindsOf(silent(9, 1))).toEqual(['solved']);
  });
});

it.each<[string, (share: number) => Values, string[]]>([
  ['a reward that rises and falls away', (share) => ({ reward: share < 0.7 ? share : 0.05 }), ['collapse']],
  ['costs that grow again', (share) => ({ reward: share < 0.7 ? -10 + 10 * share : -10 }), ['collapse']],
  ['entropy that dies with nothing gained', (share) => ({ reward: 0.25, entropy: 0.0001 ** share }), ['collapse']],
  ['a slight decline', (share) => ({ reward: 0.8 - 0.2 * share }), []],
  ['entropy that dies as the reward rises', (share) => ({ reward: 0.7 * share, entropy: 0.0001 ** share }), []],
  ['a run that solves everything', (share) => ({ reward: 1, entropy: 0.0001 ** share }), []],
  ['imitation, which has no reward', (share) => ({ entropy: 0.0001 ** share }), []],
])('judges %s', (_, valuesAt, kinds) => {
  expect(kindsOf(steps(60, valuesAt))).toEqual(kinds);
});

it.each([
  [[], '0.05.'],
  [['klWeight', 'limit', 'learningRate'], '0.05. Try a lower learningRate, or a higher klWeight.'],
])("advises only the method's own settings after a collapse, of %j", (own, ending) => {
  const lines = steps(60, (share) => ({ reward: share < 0.7 ? share : 0.05 }));
  const [warning] = warningsOf(lines.reduce(withLine, NO_TRENDS), own);
  expect(warning?.message.split(' to ')[1]).toBe(ending);
});

it.each([
  ['stay where they were', 0.2, 0.22, 100, ['no transfer']],
  ['fall', 0.3, 0.1, 100, ['no transfer']],
  ['rise too', 0.2, 0.6, 100, []],
  ['began as high as training has come', 0.85, 0.85, 100, []],
  ['are too few to tell', 0, 0, 1, []],
])('judges a gain in training where held-out scores %s', (_, before, after, tasks, kinds) => {
  const training = steps(40, (share) => ({ reward: 0.2 + 0.7 * share }));
  for (const kind of ['validation', 'test'] as const) {
    expect(kindsOf([heldOut(kind, 0, before, tasks), ...training, heldOut(kind, 40, after, tasks)])).toEqual(kinds);
  }
});

it('does not take the noise of a steady run for trouble, though it looks after every step', () => {
  const alarmed = range(120).filter((seed) => {
    const random = createRandom('noise', seed);
    const [chance, episodes] = [random.pick([0.05, 0.2, 0.5]), random.pick([2, 8, 32])];
    const draw = (count: number): number => mean(range(count).map(() => Number(random() < chance)));
    let trends = withLine(NO_TRENDS, heldOut('validation', 0, draw(64), 64));
    return range(300).some((step) => {
      trends = withLine(trends, line('train', step + 1, { reward: draw(episodes) }));
      if (step % 20 === 19) trends = withLine(trends, heldOut('validation', step + 1, draw(64), 64));
      return warningsOf(trends).length > 0;
    });
  });
  expect(alarmed.length).toBeLessThanOrEqual(2);
});

it('tells the terminal of a collapse once, from a peak that came before the run was resumed', async () => {
  const environment = defineEnvironment({
    tasks: { train: [{ id: 'a', prompt: 'A' }], test: [{ id: 'b', prompt: 'B' }] },
    run: async () => ({ reward: 0 }),
  });
  const start = () => ({ step: async ({ index }: { index: number }) => ({ reward: index <= 12 ? 0.8 : 0 }) });
  const warnings: string[] = [];
  const options: Parameters<typeof train>[0] = {
    method: defineMethod({ name: 'falling', needs: [], start })(),
    environment,
    model: scriptedModel(() => ''),
    out: join(temporaryTree(), 'run'),
    resume: true,
    onProgress: (progress) => void (progress.kind === 'warning' && warnings.push(progress.message)),
  };
  await train({ ...options, steps: 12 });
  expect(warnings).toEqual([]);
  await train({ ...options, steps: 30 });
  expect(warnings).toEqual([expect.stringContaining('collapsed: its training reward fell from 0.80')]);
});
