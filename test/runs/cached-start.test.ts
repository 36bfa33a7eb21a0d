import { existsSync, utimesSync } from 'node:fs';
import { cp } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, it, onTestFinished, vi } from 'vitest';
import { range } from '../../src/core/arrays.js';
import { findPython } from '../../src/engine/install.js';
import { defineEnvironment, sft, train } from '../../src/index.js';
import { temporaryTree } from '../support/temporary-tree.js';
import { tinyModel } from '../support/tiny-models.js';

const sampled = vi.hoisted(() => ({ requests: 0 }));
vi.mock('../../src/engine/engine.js', async (original) => {
  const real = await original<typeof import('../../src/engine/engine.js')>();
  const startEngine = async (options) => {
    const engine = await real.startEngine(options);
    const sample = (requests) => {
      sampled.requests += requests.length;
      return engine.sample(requests);
    };
    return { ...engine, sample };
  };
  return { ...real, startEngine };
});

it("scores a start from an earlier run's replies, but not a trained model, changed weights or confidential tasks", {
  tags: 'slow',
}, async () => {
  const folder = temporaryTree();
  const [model, file] = [join(folder, 'model'), join(folder, 'cache', 'replies.sqlite')];
  await cp(await tinyModel('llama'), model, { recursive: true });
  vi.stubEnv('SEASONED_PYTHON', await findPython({}));
  vi.stubEnv('SEASONED_CACHE', join(folder, 'cache'));
  onTestFinished(() => vi.unstubAllEnvs());
  const tasks = (split: string) => range(5).map((id) => ({ id: `${split}${id}`, prompt: `Say ${split} ${id}.` }));
  let runs = 0;
  async function run({ confidential = false, scale = 1 }) {
    const environment = defineEnvironment({
      name: 'lengths',
      confidential,
      tasks: { train: tasks('train'), test: tasks('test') },
      demonstrate: ({ prompt }) => ({
        messages: [
          { role: 'user', content: prompt },
          { role: 'assistant', content: 'Yes' },
        ],
      }),
      async run({ prompt }, { model }) {
        const { text } = await model.generate({ messages: [{ role: 'user', content: prompt }], maxTokens: 6 });
        return { reward: (scale * text.length) / 1000 };
      },
    });
    sampled.requests = 0;
    const options = { method: sft(), environment, model, steps: 1, seed: runs, runSettings: { validateEvery: 0 } };
    const { before } = await train({ ...options, out: join(folder, `run-${runs++}`) });
    return { before: before.mean, requests: sampled.requests };
  }

  const { before } = await run({ confidential: true });
  expect([before > 0, existsSync(file)]).toEqual([true, false]);
  expect(await run({})).toEqual({ before, requests: 10 });
  // The environment still runs, so a changed reward is never stale.
  expect(await run({ scale: 2 })).toEqual({ before: expect.closeTo(2 * before), requests: 5 });
  utimesSync(join(model, 'model.safetensors'), 1, 1);
  expect(await run({})).toEqual({ before, requests: 10 });
});
