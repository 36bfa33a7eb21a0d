/**
 * Whether the 8-bit weights that `serve` uses score as the exact ones do. docs/results/serving.md has the method.
 * npm run bench -- int8 --data PATH [--out DIR]   (PATH holds the folders snips and banking77)
 */
import { join } from 'node:path';
import { mean } from '../src/core/arrays.js';
import { InputError } from '../src/core/errors.js';
import { dataset, evaluate, sft, train } from '../src/index.js';
import { pairedGain } from '../src/runs/folder/scores.js';
import { flag, readFlags } from './lib/flags.js';
import { runBenchmark } from './lib/running.js';

await runBenchmark(async () => {
  const { data, out = join('runs', 'int8') } = readFlags({ data: flag.text, out: flag.text });
  if (!data) throw new InputError('Give --data, a folder that holds snips and banking77.');
  const snips = { environment: dataset, data: join(data, 'snips') };
  // Untrained, the model gets none of SNIPS right, and any two formats would agree.
  const training = { method: sft({ learningRate: 1e-3 }), steps: 75, runSettings: { testTasks: 1, validateEvery: 0 } };
  const { run } = await train({ ...snips, ...training, out, resume: true });
  const jobs = {
    banking77: { environment: dataset, data: join(data, 'banking77'), settings: { firstLabels: 10 } },
    snips: { ...snips, model: run },
  };
  const results = [];
  for (const [name, job] of Object.entries(jobs)) {
    const scored = (dtype: 'fp32' | 'int8') =>
      evaluate({ ...job, runSettings: { dtype, testTasks: 400, maxTokens: 96 } });
    const [exact, rounded] = [await scored('fp32'), await scored('int8')];
    const changed = mean(exact.tasks.map(({ value }, index) => Number(value !== rounded.tasks[index]?.value)));
    results.push([
      name,
      { fp32: exact.mean, int8: rounded.mean, difference: pairedGain(exact.tasks, rounded.tasks), changed },
    ]);
  }
  return { benchmark: 'int8', ...Object.fromEntries(results) };
});
