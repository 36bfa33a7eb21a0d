/**
 * ERL beside GRPO on small Frozen Lake boards, with a pretrained model and equal training time.
 * npm run bench -- frozen-lake [--model ID] [--minutes 30] [--seed N] [--dtype bf16] [--out DIR]
 * The two run side by side on half of the cores each, so that they meet the same machine.
 */
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { formatScore, table } from '../src/cli/terminal.js';
import { engineSettings } from '../src/engine/engine.js';
import { erl, frozenLake, grpo, train } from '../src/index.js';
import { compareRuns } from '../src/runs/compare.js';
import { runBenchmark } from './lib/running.js';

await runBenchmark(async () => {
  const text = { type: 'string' } as const;
  const { values: flags } = parseArgs({ options: { model: text, minutes: text, seed: text, dtype: text, out: text } });
  const { model, out = join('runs', 'frozen-lake') } = flags;
  const [minutes, seed] = [Number(flags.minutes ?? 30), Number(flags.seed ?? 0)];
  const threads = Math.max(1, Math.floor(availableParallelism() / 2));
  const results = await Promise.all(
    [grpo({ tasksPerStep: 2 }), erl({ keepLessons: false })].map((method) =>
      train({
        method,
        environment: frozenLake,
        settings: { minSize: 2, maxSize: 3 },
        runSettings: { threads, dtype: engineSettings.shape.dtype.parse(flags.dtype), validateEvery: 0 },
        out: join(out, method.definition.name, `seed-${seed}`),
        resume: true,
        model,
        minutes,
        seed,
      }),
    ),
  );
  const arms = await compareRuns(results.map(({ run }) => run));
  const rows = arms.map(({ method, before, after, gain, versusFirst }) => [
    method,
    ...[before, after].map((score) => formatScore(score)),
    ...[gain, versusFirst].map((score) => formatScore(score, true)),
  ]);
  console.log(table([['method', 'before', 'after', 'gain', 'less GRPO'], ...rows]));
  return { benchmark: 'frozen-lake', minutes, arms, lesson: results.at(-1)?.lesson };
});
