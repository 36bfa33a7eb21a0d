/**
 * ERL beside GRPO on small Frozen Lake boards, with a pretrained model and equal training time.
 * npm run bench -- frozen-lake [--model ID] [--minutes 30] [--seed N] [--dtype bf16] [--out DIR]
 * The two run side by side on half of the cores each, so that they meet the same machine.
 */
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { formatScore, table } from '../src/cli/terminal.js';
import { erl, frozenLake, grpo, train } from '../src/index.js';
import { PAPER_RULES } from '../src/methods/erl.js';
import { compare } from '../src/runs/compare.js';
import { flag, readFlags } from './lib/flags.js';
import { runBenchmark } from './lib/running.js';

await runBenchmark(async () => {
  const flags = readFlags({
    model: flag.text,
    minutes: flag.minutes.default(30),
    seed: flag.seed.default(0),
    dtype: flag.dtype,
    out: flag.text,
  });
  const { model, minutes, seed, dtype, out = join('runs', 'frozen-lake') } = flags;
  const threads = Math.max(1, Math.floor(availableParallelism() / 2));
  const results = await Promise.all(
    [grpo({ tasksPerStep: 2 }), erl({ ...PAPER_RULES, keepLessons: false, check: false })].map((method) =>
      train({
        method,
        environment: frozenLake,
        settings: { minSize: 2, maxSize: 3 },
        runSettings: { threads, dtype, validateEvery: 0 },
        out: join(out, method.definition.name, `seed-${seed}`),
        resume: true,
        model,
        minutes,
        seed,
      }),
    ),
  );
  const arms = await compare(results.map(({ run }) => run));
  const rows = arms.map(({ method, before, after, gain, versusFirst }) => [
    method,
    ...[before, after].map((score) => formatScore(score)),
    ...[gain, versusFirst].map((score) => formatScore(score, true)),
  ]);
  console.log(table([['method', 'before', 'after', 'gain', 'less GRPO'], ...rows]));
  return { benchmark: 'frozen-lake', minutes, arms, lesson: results.at(-1)?.lesson };
});
