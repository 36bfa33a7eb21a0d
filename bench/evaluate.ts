/**
 * A training run of one step, which is nearly all evaluation, beside the last release's. docs/results/evaluation.md has the method.
 * npm run bench -- evaluate --data PATH [--job frozen-lake|snips]   (PATH holds the folder snips)
 */
import { join } from 'node:path';
import { InputError } from '../src/core/errors.js';
import { findPython } from '../src/engine/install.js';
import { findModel } from '../src/models/local/files.js';
import { DEFAULT_MODEL } from '../src/runs/policy.js';
import { MACHINE } from './lib/figures.js';
import { flag, readFlags } from './lib/flags.js';
import { builtRelease, RELEASE } from './lib/release.js';
import { inTemporaryFolder, runBenchmark } from './lib/running.js';
import { MAIN } from './lib/serving.js';
import { timedTraining } from './lib/timed-run.js';

const TEST_TASKS = 100;

await runBenchmark(async () => {
  const { data, job } = readFlags({ data: flag.text, job: flag.oneOf(['frozen-lake', 'snips']) });
  if (!data && job !== 'frozen-lake') throw new InputError('Give --data, a folder that holds snips.');
  const jobs = { 'frozen-lake': ['frozen-lake'], snips: ['dataset', '--data', join(data ?? '', 'snips')] };
  const release = join(await builtRelease(), 'dist/cli/main.js');
  const [python, { folder: model }] = [await findPython({}), await findModel(DEFAULT_MODEL)];

  const results = [];
  for (const [name, environment] of Object.entries(jobs).filter(([name]) => name === (job ?? name))) {
    const result = await inTemporaryFolder(async (folder) => {
      const timed = async (main: string, out: string, cache: string, settings = [`testTasks=${TEST_TASKS}`]) => {
        const args = [
          'grpo',
          ...environment,
          '--model',
          model,
          '--steps',
          '1',
          ...settings.flatMap((one) => ['--set', one]),
        ];
        const env = { SEASONED_PYTHON: python, SEASONED_CACHE: join(folder, cache) };
        const { before, after, gain, ...costs } = await timedTraining(main, args, join(folder, out), env);
        const run = { ...costs, before: before.mean, after: after.mean };
        console.error(name, out, JSON.stringify(run));
        return run;
      };
      const first = await timed(MAIN, 'first', 'cache');
      const later = await timed(MAIN, 'later', 'cache');
      const released = await timed(release, 'released', 'released-cache');
      // Only its first test is compared, so the rest is kept short.
      const tenth = await timed(MAIN, 'tenth', 'tenth-cache', [
        `testTasks=${TEST_TASKS / 10}`,
        'validateEvery=0',
        'tasksPerStep=1',
      ]);
      return {
        ratio: released.seconds / first.seconds,
        laterRatio: released.seconds / later.seconds,
        oneEvaluationRatio: released.firstTestSeconds / first.firstTestSeconds,
        ...{ first, later, [RELEASE]: released },
        tenfoldTime: first.firstTestSeconds / tenth.firstTestSeconds,
      };
    });
    results.push([name, result]);
  }
  return { benchmark: 'evaluate', machine: MACHINE, ...Object.fromEntries(results) };
});
