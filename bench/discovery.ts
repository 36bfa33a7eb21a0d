/**
 * A search for a learning rule with no model, and its result beside other rules at equal steps, on fresh seeds.
 * npm run bench -- discovery [--seeds 5] [--out DIR] [--rule FILE]
 * `driving` is held out of the search. --rule adds a rule of your own to the table. Finished searches in --out are reused.
 */

import { readFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { formatScore, table } from '../src/cli/terminal.js';
import { type Spaces, spacesOf, type TracedRule } from '../src/control/rule.js';
import { mean, range } from '../src/core/arrays.js';
import { deriveSeed } from '../src/core/random.js';
import { scoreOf } from '../src/core/statistics.js';
import { fittestOf } from '../src/evolution/export.js';
import {
  acrobot,
  cartpole,
  classicControl,
  discovery,
  discoveryBestOfN,
  driving,
  type Method,
  mountainCar,
  pendulum,
  train,
} from '../src/index.js';
import { CHECKPOINTS } from '../src/methods/discovery/evaluator.js';
import { discoverySettings } from '../src/methods/discovery/settings.js';
import { trainRule } from '../src/methods/discovery/training.js';
import { RunFolder } from '../src/runs/folder/folder.js';
import { pairedGain } from '../src/runs/folder/scores.js';
import { type Standard, standardRule, suits, writtenRule } from './lib/controllers.js';
import { flag, readFlags } from './lib/flags.js';
import { runBenchmark } from './lib/running.js';

type Tracing = (spaces: Spaces) => Promise<TracedRule | undefined>;

const STEPS = discoverySettings.parse({}).ruleSteps;
const SHORT = { settleSteps: STEPS };
const SIMULATORS = [cartpole, mountainCar, acrobot, pendulum, driving].map(({ simulator }) => simulator);

const standard =
  (name: Standard, given: object): Tracing =>
  async (spaces) =>
    suits(name, spaces.isDiscrete) ? standardRule(name, given, spaces) : undefined;

const written =
  (source: string): Tracing =>
  (spaces) =>
    writtenRule(source, STEPS, spaces);

await runBenchmark(async () => {
  const flags = readFlags({ seeds: flag.count.default(5), out: flag.text, rule: flag.text });
  async function search(method: Method) {
    const out = join(flags.out ?? join('runs', 'discovery'), method.definition.name);
    const { after, parts } = await train({ method, environment: classicControl, out, resume: true });
    const run = new RunFolder(out);
    const [scores, { spent }] = [await run.readScores('after'), await run.readRecord()];
    const first = "first generation's best";
    const figures = {
      minutes: spent.seconds / 60,
      first: parts?.[first]?.after,
      after,
      gain: pairedGain(scores.parts[first] ?? [], scores.tasks),
    };
    console.log(`${method.definition.name}, less its ${first}: ${formatScore(figures.gain, true)}`);
    const { text = '' } = await fittestOf(await run.required('population'));
    return { figures, source: text };
  }
  const [found, bestOfN] = [await search(discovery()), await search(discoveryBestOfN())];
  const examples = ['cg-fpd', 'df-cwp-cp'].map((name) =>
    fileURLToPath(new URL(`../examples/rules/${name}.ts`, import.meta.url)),
  );
  const rules = new Map([
    ['discovered', written(found.source)],
    ['best-of-N', written(bestOfN.source)],
  ]);
  for (const file of [flags.rule ?? [], examples].flat())
    rules.set(basename(file), written(await readFile(file, 'utf8')));
  for (const name of ['ppo', 'a2c', 'dqn', 'sac'] as const)
    rules.set(name, standard(name, name === 'sac' ? {} : SHORT));

  const seeds = range(flags.seeds).map((seed) => deriveSeed('table', seed));
  const [figures, rows] = [[] as object[], [] as string[][]];
  for (const [name, trace] of rules) {
    const cells: string[] = [];
    for (const simulator of SIMULATORS) {
      const rule = await trace(spacesOf(simulator));
      const trainings = rule
        ? await Promise.all(
            seeds.map((seed) => trainRule(simulator, rule, { steps: STEPS, seed, checkpoints: CHECKPOINTS })),
          )
        : [];
      const [final, best] = [
        scoreOf(trainings.map((one) => ({ value: one.final }))),
        mean(trainings.map((one) => one.best)),
      ];
      cells.push(rule ? `${formatScore(final)}, best ${best.toFixed(2)}` : '-');
      if (rule) figures.push({ rule: name, simulator: simulator.name, final, best });
    }
    rows.push([name, ...cells]);
    console.error(`${name}: done`);
  }
  console.log(table([['', ...SIMULATORS.map(({ name }) => name)], ...rows]));
  return { benchmark: 'discovery', steps: STEPS, search: found.figures, bestOfN: bestOfN.figures, figures };
});
