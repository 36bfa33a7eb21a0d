/**
 * Rules that discovery found on classic control are frozen, and trained in three Gymnasium environments that no search
 * met, beside standard learners that are tuned for each. Every arm has equal steps, and then equal processor seconds.
 * npm run bench -- transfer [--manual] [--seeds 5] [--only REGEX] [--list] [--out DIR]
 * Cells are `search`, `LunarLander-v3/steps/ppo/tuning-0`, `LunarLander-v3/seconds/recorded/seed-0` and so on.
 */
import { readFile } from 'node:fs/promises';
import { type Spaces, spacesOf, type TracedRule } from '../src/control/rule.js';
import { at } from '../src/core/arrays.js';
import { fittestOf } from '../src/evolution/export.js';
import { classicControl, discovery, discoveryBestOfN, gymnasium, type Method, type TrainResult } from '../src/index.js';
import { RunFolder } from '../src/runs/folder/folder.js';
import { cellFlags, type Grid, openGrid } from './lib/cells.js';
import { type Standard, standardRule, startTraining, suits, writtenRule } from './lib/controllers.js';
import { MACHINE } from './lib/figures.js';
import { flag, readFlags } from './lib/flags.js';
import { TUNING_SEED } from './lib/methods.js';
import { runBenchmark } from './lib/running.js';
import { withSimulator } from './lib/simulators.js';
import { type BySeed, compareArms } from './lib/table.js';
import { strongWriter } from './lib/writer.js';

const IS_DISCRETE = { 'LunarLander-v3': true, 'InvertedPendulum-v5': false, 'Reacher-v5': false };
/** The steps are those of a search's own trainings. */
const BUDGETS = { steps: 16_000, seconds: 8 };
type Budget = keyof typeof BUDGETS;

const SEARCH = { children: 6, survivors: 2, islands: 1, ruleSteps: 8000, trainings: 1, rematches: 2, refinements: 0 };
const GENERATIONS = 3;
/** As in the recorded search, up to the refining of its winner's constants. */
const WRITER = { children: 3, survivors: 2, rematches: 0, refinements: 0 };
const WRITER_GENERATIONS = 4;

const withRates = (rates: number[], others: object[]): object[] =>
  rates.flatMap((learningRate) => others.map((other) => ({ learningRate, ...other })));
const GRIDS: Record<Standard, object[]> = {
  ppo: withRates([1e-3, 3e-3], [{ rolloutBatches: 8 }, { rolloutBatches: 32 }]),
  a2c: withRates([1e-3, 5e-3], [{ batch: 32 }, { batch: 128 }]),
  dqn: withRates([5e-4, 2e-3], [{ updateEvery: 1 }, { updateEvery: 4 }]),
  sac: withRates([1e-3, 3e-3], [{ targetRate: 0.0075 }, { targetRate: 0.02 }]),
};

/** A rule's source, or a standard learner's settings. */
type Learner = { source: string } | { name: Standard; given: object };

const trace = (learner: Learner, steps: number, spaces: Spaces): TracedRule | Promise<TracedRule> =>
  'source' in learner
    ? writtenRule(learner.source, steps, spaces)
    : standardRule(learner.name, { ...learner.given, settleSteps: steps }, spaces);

/** The clock is read after about so many steps. */
const STRIDE = 250;

/** `planned` is the number of steps for which schedules are set. The tuning seed is scored on the validation starts. */
function trained(id: string, learner: Learner, budget: Budget, planned: number, seed: number) {
  return withSimulator(gymnasium(id), async (simulator) => {
    const rule = await trace(learner, planned, spacesOf(simulator));
    const { run, score, spent } = await startTraining(simulator, rule, seed);
    const { kind, size } = rule.schedule;
    if (budget === 'steps') await run(BUDGETS.steps);
    else
      while (spent.seconds < BUDGETS.seconds) await run(kind === 'rollout' ? size * Math.ceil(STRIDE / size) : STRIDE);
    const { steps, seconds } = spent;
    return { score: await score(seed === TUNING_SEED ? 'validation' : 'test'), steps, seconds };
  });
}

/** An arm's test cells, with the best of its candidates. A frozen rule has one, whose trial only tells its pace. */
async function armCells(grid: Grid, id: string, budget: Budget, arm: string, candidates: readonly Learner[]) {
  function cell(within: Budget, label: string, learner: Learner, planned: number, seed: number) {
    const plan = { learner, budget: BUDGETS[within], planned };
    return grid.cell(`${id}/${within}/${arm}/${label}`, plan, () => trained(id, learner, within, planned, seed));
  }
  const trials = [];
  for (const [place, learner] of candidates.entries()) {
    const tried = (within: Budget, planned: number) => cell(within, `tuning-${place}`, learner, planned, TUNING_SEED);
    const isTuned = candidates.length > 1;
    const paced = isTuned || budget === 'seconds' ? await tried('steps', BUDGETS.steps) : undefined;
    const planned =
      budget === 'steps' ? BUDGETS.steps : paced && Math.round((paced.steps * BUDGETS.seconds) / paced.seconds);
    const score = isTuned ? planned && (await tried(budget, planned))?.score : 0;
    if (planned && score !== undefined) trials.push({ learner, planned, score });
  }
  if (trials.length === 0 || trials.length < candidates.length) return [];
  const { learner, planned } = at(
    trials.toSorted((left, right) => right.score - left.score),
    0,
  );
  return Promise.all(grid.seeds.map((seed) => cell(budget, `seed-${seed}`, learner, planned, seed)));
}

/** The winner of the recorded search, as its last prompt shows it: before its constants were drawn again. */
async function recordedRule(): Promise<string> {
  const recording = await readFile(
    new URL('../examples/classic-control-rules.model-written.jsonl', import.meta.url),
    'utf8',
  );
  const { messages } = JSON.parse(recording.trim().split('\n').at(-1) ?? '');
  return at(/```js\n(.+?)```/s.exec(messages[0].content) ?? [], 1);
}

const winnerOf = async ({ run }: TrainResult) => fittestOf(await new RunFolder(run).required('population'));

/** Each search's winner, beside that of best-of-N from the same writer. */
async function rulesOf(grid: Grid, isAsked: boolean | undefined): Promise<Record<string, string | undefined>> {
  const shared = { environment: classicControl, seed: 0, runSettings: { testTasks: 1 } };
  const search = (name: string, method: Method) => grid.run(name, { ...shared, method, steps: GENERATIONS }, winnerOf);
  const { islands: _, ...unbred } = SEARCH;
  const written = { ...shared, method: discoveryBestOfN(WRITER), steps: WRITER_GENERATIONS };
  const write = strongWriter(grid, isAsked);
  return {
    recorded: await recordedRule(),
    'recorded-best-of-n': (await write('writer-best-of-n', 'classic-control-best-of-n', written, winnerOf))?.text,
    'no-model': (await search('search', discovery(SEARCH)))?.text,
    'no-model-best-of-n': (await search('search-best-of-n', discoveryBestOfN(unbred)))?.text,
  };
}

await runBenchmark(async () => {
  const { jobs: _, ...shape } = cellFlags(5);
  const flags = readFlags({ ...shape, manual: flag.switch });
  const grid = openGrid('transfer', { ...flags, jobs: 1 });
  const rules = await rulesOf(grid, flags.manual);
  const figures = [];
  for (const budget of ['steps', 'seconds'] as const) {
    for (const [id, isDiscrete] of Object.entries(IS_DISCRETE)) {
      const arms: Record<string, Learner[]> = {};
      for (const [arm, source] of Object.entries(rules)) arms[arm] = source === undefined ? [] : [{ source }];
      for (const name of Object.keys(GRIDS) as Standard[]) {
        if (suits(name, isDiscrete)) arms[name] = GRIDS[name].map((given) => ({ name, given }));
      }
      const [scores, costs]: [Record<string, BySeed>, Record<string, BySeed>] = [{}, {}];
      const other = budget === 'steps' ? 'seconds' : 'steps';
      for (const [arm, candidates] of Object.entries(arms)) {
        const cells = await armCells(grid, id, budget, arm, candidates);
        [scores[arm], costs[arm]] = [cells.map((cell) => cell?.score), cells.map((cell) => cell?.[other])];
      }
      const title = `${id}, ${BUDGETS[budget]} ${budget}`;
      figures.push(
        compareArms(`${title}: return`, 'recorded', scores),
        compareArms(`${title}: ${other}`, 'recorded', costs),
      );
    }
  }
  return { benchmark: 'transfer', figures, machine: MACHINE };
});
