/**
 * EnvACE beside GRPO on the workshop through tools, from the same pretrained weights and on the same budget.
 * npm run bench -- envace [--model ID] [--seeds 3] [--jobs N] [--out DIR]
 * Finished runs in --out are reused.
 */
import { basename, join } from 'node:path';
import { formatScore, table } from '../src/cli/terminal.js';
import { at, mean, range, sum } from '../src/core/arrays.js';
import { overSeeds, type Score } from '../src/core/statistics.js';
import { envace, grpo, type Method, type Metrics, type TrainResult, train } from '../src/index.js';
import { RunFolder } from '../src/runs/folder/folder.js';
import { pairedGain, partsOver } from '../src/runs/folder/scores.js';
import { DEFAULT_MODEL } from '../src/runs/policy.js';
import { probedWorkshop, scoredEveryWay, WORLD } from './envace/scoring.js';
import { flag, readFlags } from './lib/flags.js';
import type { SharedStart } from './lib/methods.js';
import { runBenchmark, shareOut } from './lib/running.js';

// Fixed after trials on another seed, by their training reward.
const BUDGET = { steps: 32, tokens: 37_000 };
const SHARED = {
  tasksPerStep: 4,
  groupSize: 12,
  learningRate: 3e-4,
  entropyWeight: 0.1,
  advantage: 'sample-z',
} as const;
const LOOKAHEAD = { ...SHARED, imitationWeight: 0.3, replay: 0, callBaseline: false };
const ARMS = {
  lookahead: envace(LOOKAHEAD),
  'pooled baseline': envace({ ...LOOKAHEAD, baseline: 'pooled' }),
  rehearsed: envace({ ...SHARED, mode: 'rehearsed' }),
  GRPO: grpo(SHARED),
};

async function costOf({ run }: TrainResult): Promise<{ calls: number; tokens: number }> {
  const steps: Metrics[] = [];
  for await (const line of new RunFolder(run).readMetrics()) if (line.kind === 'train') steps.push(line);
  return { calls: sum(steps.map(({ values }) => values.realToolCalls ?? 0)), tokens: steps.at(-1)?.tokens ?? 0 };
}

async function gainFromRehearsing({ run }: TrainResult): Promise<Score> {
  const { parts } = await new RunFolder(run).readScores('after');
  return pairedGain(parts['success alone'] ?? [], parts['success after 2 rehearsals'] ?? []);
}

await runBenchmark(async () => {
  const flags = readFlags({
    model: flag.text,
    seeds: flag.count.default(3),
    jobs: flag.count.optional(),
    out: flag.text,
  });
  const { model = DEFAULT_MODEL, out = join('runs', 'envace', basename(model)) } = flags;
  const seeds = range(flags.seeds);
  const inTurn = shareOut(flags.jobs);
  const runSettings = { threads: 1, validateEvery: 0, concurrency: 512, testTasks: 40 };
  const shared = { model, environment: probedWorkshop, settings: WORLD, runSettings, ...BUDGET, resume: true };
  // A new adapter changes nothing, so the model is scored once for all arms and seeds.
  const start: SharedStart = {};

  async function runArm([arm, given]: [string, Method]) {
    const runs = seeds.map((seed) => {
      const folder = join(out, arm.toLowerCase().replace(' ', '-'), `seed-${seed}`);
      return inTurn(`${arm}, seed ${seed}`, () =>
        train({ ...shared, method: scoredEveryWay(given, start), seed, out: folder }),
      );
    });
    const results = await Promise.all(runs);
    const costs = await Promise.all(results.map(costOf));
    const [realToolCalls, tokens] = [mean(costs.map(({ calls }) => calls)), mean(costs.map(({ tokens }) => tokens))];
    return {
      arm,
      realToolCalls,
      twoLessNone: overSeeds(await Promise.all(results.map(gainFromRehearsing)), 'gain'),
      tokens,
      parts: partsOver(results) ?? {},
      bySeed: results.map(({ parts = {} }) => parts),
    };
  }

  const rows = await Promise.all(Object.entries(ARMS).map(runArm));
  for (const name of Object.keys(at(rows, 0).parts)) {
    const lines = rows.map(({ arm, parts, bySeed }) => [
      arm,
      ...[parts[name]?.before, parts[name]?.after].map((score) => formatScore(score)),
      formatScore(parts[name]?.gain, true),
      bySeed.map((seed) => seed[name]?.after.mean.toFixed(2)).join(' '),
    ]);
    console.log(`${table([[name, 'before (95% interval)', 'after', 'gain', 'after, by seed'], ...lines])}\n`);
  }
  const gains = rows.map(({ arm, twoLessNone }) => [arm, formatScore(twoLessNone, true)]);
  console.log(`${table([['success', 'after 2 rehearsals, less alone'], ...gains])}\n`);
  const costs = rows.map(({ arm, realToolCalls, tokens }) => [arm, realToolCalls.toFixed(0), tokens.toFixed(0)]);
  console.log(table([['in training', 'real tool calls', 'distinct tokens'], ...costs]));
  return { benchmark: 'envace', model, seeds, ...BUDGET, figures: rows.map(({ bySeed: _, ...row }) => row) };
});
