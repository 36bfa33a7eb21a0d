import { once } from 'node:events';
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { range } from '../../src/core/arrays.js';
import { createRandom } from '../../src/core/random.js';
import {
  defineEnvironment,
  evaluate,
  type GenerateRequest,
  InputError,
  type Method,
  memrl,
  memrlPaper,
  noMemory,
  type Outcome,
  similarityOnly,
  train,
} from '../../src/index.js';
import { openMemory } from '../../src/memory/index.js';
import { memoryPresets, settingsOf } from '../../src/memory/settings.js';
import { Epochs, memrlSettings } from '../../src/methods/memrl.js';
import { memorySettingsOf } from '../../src/runs/memory.js';
import { wordEmbedder } from '../memory/word-embedder.js';
import { cli, cliJson, metricsOf, startCli } from '../support/cli.js';
import { completion, type Loopback, serveOnLoopback } from '../support/openai-server.js';
import { scriptedModel } from '../support/scripted-model.js';

const COLOURS = ['red', 'green', 'blue'];
const embedder = 'openai:words';
const settings = { embedder, threshold: 0.5 };
const root = mkdtempSync(join(tmpdir(), 'seasoned-memrl-'));
let runs = 0;
const newFolder = (): string => join(root, `run-${runs++}`);

/** Tasks of one kind share most of their words, and their answer. */
const tasks = (split: string, count: number) =>
  range(count).map((index) => ({
    id: `${split}-${index}`,
    prompt: `${`kind${index % 3} `.repeat(3)}${split}${index}`,
    answer: COLOURS[index % 3],
  }));

/** Copies the first answer that it is shown, and otherwise guesses. */
function copyOrGuess({ messages, seed = 0, temperature }: Pick<GenerateRequest, 'messages' | 'seed' | 'temperature'>) {
  const prompt = messages.at(-1)?.content ?? '';
  if (prompt.includes('Attempt:')) return prompt.includes('succeeded') ? 'Do the same.' : 'Try another.';
  return /Correct answer: (\w+)/.exec(prompt)?.[1] ?? (temperature ? createRandom(seed).pick(COLOURS) : 'red');
}

function colours(score = (right: boolean, _id: string): Outcome => ({ reward: Number(right) })) {
  return defineEnvironment({
    tasks: { train: tasks('train', 12), test: tasks('test', 6) },
    async run({ id, prompt, answer }, { model }) {
      return score((await model.generate({ messages: [{ role: 'user', content: prompt }] })).text === answer, id);
    },
  });
}

async function trained(method: Method, steps: number, environment = colours(), out = newFolder()) {
  const model = scriptedModel(copyOrGuess);
  return { ...(await train({ method, environment, model, steps, out, resume: true })), model };
}

const openLearnt = (run: string) => openMemory({ url: join(run, 'learnt', 'memory.db'), embedder });

async function entriesOf(run: string) {
  const memory = await openLearnt(run);
  const entries = await memory.list().finally(() => memory.close());
  return entries.map(({ id: _, createdAt: __, ...entry }) => entry);
}

let server: Loopback;
let onChat = (): unknown => {};
beforeAll(async () => {
  server = await serveOnLoopback(async (request, response) => {
    const body = (await json(request)) as GenerateRequest & { input?: string[] };
    const vectors = body.input && (await wordEmbedder().embed(body.input));
    if (!vectors) await onChat();
    const data = vectors?.map((vector, index) => ({ index, embedding: [...vector] }));
    response.setHeader('content-type', 'application/json');
    response.end(JSON.stringify(data ? { data } : completion(copyOrGuess(body))));
  });
  vi.stubEnv('OPENAI_BASE_URL', `${server.url}/v1`);
  vi.stubEnv('OPENAI_API_KEY', '');
});
afterAll(async () => {
  vi.unstubAllEnvs();
  await server.close();
  rmSync(root, { recursive: true, force: true });
});

describe('epoch figures', () => {
  test('follow their definitions, across a restart', () => {
    const outcomes = fc.array(fc.option(fc.boolean(), { nil: undefined }), { minLength: 5, maxLength: 5 });
    const property = fc.property(fc.array(outcomes, { maxLength: 5 }), (history) => {
      let epochs = new Epochs(5);
      for (const [task, solved] of history.flatMap((epoch) => [...epoch.entries()])) {
        epochs.observe(String(task), solved);
        epochs = new Epochs(5, JSON.parse(JSON.stringify(epochs.save())));
      }
      const share = (part: number[], whole: number[]) => (whole.length > 0 ? part.length / whole.length : null);
      const expected = history.map((epoch, index) => {
        const where = (holds: (task: number) => unknown) => range(5).filter(holds);
        const soFar = history.slice(0, index + 1);
        const [scored, failed] = [where((task) => epoch[task] !== undefined), where((task) => epoch[task] === false)];
        const [solved, seen] = [where((task) => epoch[task]), where((t) => soFar.some((e) => e[t] !== undefined))];
        const ever = where((task) => soFar.some((earlier) => earlier[task]));
        const forgotten = failed.filter((task) => history[index - 1]?.[task]);
        return {
          epoch: index + 1,
          tasks: scored.length,
          successRate: share(solved, scored),
          cumulativeSuccessRate: share(ever, seen),
          forgettingRate: index === 0 ? null : share(forgotten, failed),
        };
      });
      expect(epochs.report()).toEqual(expected);
    });
    fc.assert(property, { seed: 1 });
  });
});

describe('training', () => {
  test.each(Object.entries({ memrl, memrlPaper, similarityOnly }))('%s transfers its lessons', async (_, method) => {
    // A task whose notes are withheld is guessed at, and the last epoch is to be without a miss.
    const { run, before, after, report } = await trained(method({ ...settings, controlShare: 0 }), 10);
    expect([before.mean, after.mean]).toEqual([1 / 3, 1]);
    expect(report?.map((row) => row.tasks)).toEqual([12, 12, 12, 12, 12]);
    expect(metricsOf(run).findLast(({ kind }) => kind === 'train')?.values).toMatchObject({
      epoch: 5,
      successRate: 1,
      cumulativeSuccessRate: 1,
    });
    const entries = await entriesOf(run);
    expect(entries.filter(({ intent, lesson }) => /test|Wrong|<memory>/.test(intent + lesson))).toEqual([]);
    expect(entries.length > 12).toBe(method !== memrl);
  });

  test('every task of a step reads the memory as it was before the step', async () => {
    // Every task is won, and has a relative in its own step whose lesson it could be shown.
    const environment = colours(() => ({ reward: 1 }));
    const { model } = await trained(memrlPaper({ ...settings, tasksPerStep: 6, show: 6 }), 2, environment);
    const named = model.requests
      .filter(({ temperature }) => temperature)
      .map(
        ({ messages }) =>
          messages
            .at(-1)
            ?.content.match(/train\d+/g)
            ?.reverse() ?? [],
      );
    const [first, second] = [named.slice(0, 6), named.slice(6)];
    expect(first.map((names) => names.slice(1))).toEqual(range(6).map(() => []));

    const kindOf = (name: string): number => Number(name.slice('train'.length)) % 3;
    const relativesOf = (task: string) => first.flat().filter((name) => kindOf(name) === kindOf(task));
    expect(second.map((names) => names.slice(1).sort())).toEqual(second.map(([task]) => relativesOf(task).sort()));
    expect(second.flat().length).toBeGreaterThan(6);
  });

  test.each(['paper', 'similarity'] as const)('the %s arm turns off all that its preset does', (preset) => {
    const used = settingsOf('default', memorySettingsOf(memrlSettings(preset).parse({})));
    expect(used).toMatchObject(memoryPresets[preset]);
  });

  test('a model that always gives one choice is led to the others by the failures, in a run and in `evaluate`', async () => {
    const environment = defineEnvironment({
      tasks: { train: tasks('train', 12), test: tasks('test', 6) },
      async run({ prompt, answer }, { model }) {
        const { text } = await model.generate({ messages: [{ role: 'user', content: prompt }], choices: COLOURS });
        return { reward: Number(text === answer) };
      },
    });
    // As a hosted model reads the block, and as a local one takes the prior.
    const byBlock = ({ messages }) => /(?:Best choice.*|trying): (\w+)/.exec(messages.at(-1).content)?.[1] ?? 'red';
    const byPrior = ({ prior = [1] }) => COLOURS[prior.indexOf(Math.max(...prior))];
    for (const model of [scriptedModel(byBlock), scriptedModel(byPrior)]) {
      const run = (method: Method) => train({ method, environment, model, steps: 8, out: newFolder() });
      const [ours, paper] = [await run(memrl(settings)), await run(memrlPaper(settings))];
      expect([ours.after.mean, paper.after.mean]).toEqual([1, 1 / 3]);
      const memory = await openLearnt(ours.run);
      expect((await evaluate({ environment, model, memory }).finally(memory.close)).mean).toBe(1);
    }
  });

  test('no-memory shows nothing and gains nothing', async () => {
    const { gain, report, model } = await trained(noMemory(), 4);
    expect([gain.mean, report?.length]).toEqual([0, 2]);
    expect(JSON.stringify(model.requests)).not.toContain('memory');
  });

  test('the learnt store works with openMemory, and evaluation leaves it as it is', async () => {
    const { run } = await trained(memrl({ embedder }), 10);
    const learnt = await entriesOf(run);
    const memory = await openLearnt(run);
    const score = await evaluate({ environment: colours(), model: scriptedModel(copyOrGuess), memory });
    expect([score.mean, (await memory.report()).waiting]).toEqual([1, 0]);
    await memory.close();
    expect(await entriesOf(run)).toEqual(learnt);
  });

  test('an unscored episode moves no utility and teaches nothing', async () => {
    let broken = false;
    const environment = colours((right, id) => {
      if (broken && id.startsWith('train')) throw new Error('The grader is down.');
      return { reward: Number(right) };
    });
    const method = memrl({ ...settings, failureLessons: true });
    const { run } = await trained(method, 2, environment);
    const learnt = await entriesOf(run);
    broken = true;
    await expect(trained(method, 3, environment, run)).rejects.toThrow(/grader is down/);
    expect(learnt.some(({ outcomes }) => outcomes > 0)).toBe(true);
    expect(await entriesOf(run)).toEqual(learnt);
  });

  test("the model's lessons count in the budget", async () => {
    const { run } = await trained(memrl({ ...settings, lessons: 'model', failureLessons: true }), 1);
    expect(new Set((await entriesOf(run)).map(({ lesson }) => lesson))).toEqual(
      new Set(['Do the same.', 'Try another.']),
    );
    expect(metricsOf(run).at(-1)?.tokens).toBe(8 * 2 * 12);
  });

  test('rewards outside 0 to 1 need their range', async () => {
    const environment = colours((right) => ({ reward: right ? 10 : -1 }));
    await expect(trained(memrl(settings), 1, environment)).rejects.toThrow(/not from 0 to 1.*--set minReward/);
    const { after } = await trained(memrl({ ...settings, minReward: -1, maxReward: 10 }), 10, environment);
    expect(after.mean).toBe(10);
  });

  test('a start that fails leaves the folder fit for another', async () => {
    const out = newFolder();
    await expect(trained(memrl({ embedder: 'nothing' }), 1, colours(), out)).rejects.toThrow(InputError);
    expect((await trained(memrl(settings), 1, colours(), out)).run).toBe(out);
  });
});

describe('the command line', () => {
  const rows = [...tasks('train', 12), ...tasks('test', 6)];
  const lines = rows.map(({ id, prompt, answer }) => `${prompt},${answer},${id.split('-')[0]}`);
  writeFileSync(join(root, 'colours.csv'), ['text,label,split', ...lines].join('\n'));
  const data = 'dataset --data colours.csv --set validationShare=0 --model openai:copier';
  const command = `train memrl ${data} --set embedder=${embedder} --steps 8 --set tasksPerStep=4 --set checkpointEvery=3`;

  test('a run that is killed and resumed equals an unbroken one, and its memory can be scored again', {
    tags: 'slow',
  }, async () => {
    const whole = await cliJson(root, command, '--out whole');
    const { child, ended } = startCli(root, [command, '--out killed']);
    let calls = 0;
    // In the sixth step, when the store is two steps ahead of its checkpoint.
    onChat = () => ++calls === 6 + 5 * 4 + 1 && child.kill('SIGKILL') && once(child, 'exit');
    expect((await ended).code).toBeNull();
    onChat = () => {};
    const resumed = await cli(root, 'resume killed');
    expect(resumed.stdout).toMatch(/epoch +tasks +success rate +cumulative success rate +forgetting rate\n1 +12 /);

    const killed = join(root, 'killed');
    const course = (run: string) => metricsOf(run).map(({ seconds: _, ...line }) => line);
    expect(course(killed)).toEqual(course(whole.run));
    expect(await entriesOf(killed)).toEqual(await entriesOf(whole.run));
    expect(JSON.parse(readFileSync(join(killed, 'run.json'), 'utf8')).report).toEqual(whole.report);

    expect(whole.after.mean).toBeGreaterThan(whole.before.mean);
    expect(await cliJson(root, 'eval --run whole')).toMatchObject(whole.after);
    const memory = `--memory file:whole/learnt/memory.db --set embedder=${embedder}`;
    expect(await cliJson(root, 'eval', data, memory)).toMatchObject(whole.after);
  });

  test('eval refuses a memory that does not exist, and makes none', async () => {
    const { code, stderr } = await cli(root, 'eval', data, '--memory typo.db');
    expect([code, existsSync(join(root, 'typo.db'))]).toEqual([2, false]);
    expect(stderr).toMatch(/There is no memory at .*typo\.db/);
  });
});
