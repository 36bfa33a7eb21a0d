/**
 * iDDQN beside its rivals, over a sweep of a simulated pilot's skill, at equal simulator steps and equal steps of the pilot's.
 * npm run bench -- iddqn [--world lunar-lander|driving] [--seeds 5] [--jobs N] [--only PATTERN] [--list] [--out DIR]
 */
import lunarLander from '../examples/lunar-lander.js';
import { withEpisodes } from '../src/control/runner.js';
import { at, mean } from '../src/core/arrays.js';
import { createRandom } from '../src/core/random.js';
import {
  cloning,
  defineSimulator,
  dqfd,
  dqn,
  driving,
  hgDagger,
  iddqn,
  type Method,
  type TrainResult,
} from '../src/index.js';
import { driverSettings, simulatedDriver } from '../src/methods/iddqn/drivers.js';
import { startsOf } from '../src/worlds/define-simulator.js';
import { cellFlags, type Grid, openGrid } from './lib/cells.js';
import { flag, readFlags } from './lib/flags.js';
import { forTuning, TUNING_SEED } from './lib/methods.js';
import { runBenchmark } from './lib/running.js';
import { withSimulator } from './lib/simulators.js';
import { compareArms } from './lib/table.js';

/** A pilot is late, or slips, and never both. */
const WORLDS = {
  'lunar-lander': {
    environment: lunarLander,
    steps: 20,
    takeoverSteps: 2000,
    windows: { windowEvery: 1000, windowLength: 600 },
    // Judging costs time, and changes nothing that is learnt.
    horizon: 0,
    // A pilot flies one copy at a time, so DQN does too.
    alone: { copies: 1 },
    delays: [8, 16],
  },
  driving: {
    // As a domain, it would be given its test starts again when it is being tuned.
    environment: defineSimulator(driving.simulator),
    steps: 20,
    takeoverSteps: 1000,
    windows: {},
    horizon: 4,
    alone: {},
    delays: [1, 2],
  },
};
type World = (typeof WORLDS)[keyof typeof WORLDS];
const ERRORS = [0.25, 0.5];

const TUNING_SEEDS = [TUNING_SEED, TUNING_SEED + 1];
/** DQN is tuned first. iDDQN and DQfD take its settings, and each rival then tries two values of one of its own. */
const TRIED = {
  dqn: [
    {},
    { twins: false },
    { twins: false, learningRate: 7e-4 },
    { twins: false, targetRate: 0.01 },
    { twins: false, priorityExponent: 0 },
  ],
  iddqn: [{ blendSteps: 40_000 }, { blendSteps: 160_000 }],
  dqfd: [{ margin: 0.8 }, { margin: 8 }],
  cloning: [{ learningRate: 1e-3 }, { learningRate: 3e-3 }],
};

const labelOf = (settings: object): string => Object.entries(settings).flat().join('-') || 'defaults';
const figuresOf = async ({ after, report }: TrainResult) => ({ score: after.mean, report });

/** The pilot's own mean score, flying every test start alone. */
function skillOf({ environment }: World, pilot: object) {
  return withSimulator(environment, async (simulator) => {
    const scores = await withEpisodes(simulator, startsOf(simulator, 'test'), async (episode) => {
      const attention = { seen: [], holding: 0 };
      const driver = simulatedDriver(simulator.actions.choices ?? 0, driverSettings.parse(pilot), attention);
      const [random, left] = [createRandom(episode.start.seed, 'pilot'), { window: 1, budget: 1 }];
      const turn = { step: 0, episode, proposed: 0, isDemonstration: true, left, random };
      while (!episode.isOver) await episode.step((await driver.watch(turn)) ?? 0);
      return episode.score;
    });
    return { score: mean(scores) };
  });
}

async function measure(grid: Grid, name: string, world: World) {
  const { environment, steps, takeoverSteps, windows, horizon, alone, delays } = world;
  const validating = forTuning(environment);
  const run = (cell: string, method: Method, seed: number) => {
    const settings = method.definition === dqn.definition ? alone : {};
    const scored = TUNING_SEEDS.includes(seed) ? validating : environment;
    return grid.run(`${name}/${cell}/seed-${seed}`, { method, environment: scored, settings, steps, seed }, figuresOf);
  };
  const scoresOf = async (cell: string, method: Method | undefined, seeds = grid.seeds) =>
    method ? Promise.all(seeds.map(async (seed) => (await run(cell, method, seed))?.score)) : [];

  /** The settings with the best mean on validation starts, on seeds of their own. */
  async function tuned(arm: keyof typeof TRIED, methodOf: (settings: object) => Method): Promise<object | undefined> {
    const tried: object[] = TRIED[arm];
    const trials = await Promise.all(
      tried.map((one) => scoresOf(`tuning/${arm}/${labelOf(one)}`, methodOf(one), TUNING_SEEDS)),
    );
    if (trials.flat().includes(undefined)) return undefined;
    const means = trials.map((scores) => mean(scores as number[]));
    console.error(
      `${arm} on validation: ${tried.map((one, place) => `${labelOf(one)} ${at(means, place).toFixed(2)}`).join(', ')}`,
    );
    return at(tried, means.indexOf(Math.max(...means)));
  }

  const settling = { settleSteps: steps * 1000 };
  const learner = await tuned('dqn', (one) => dqn({ ...settling, ...one }));
  if (!learner) return [];
  const methods = {
    iddqn: (own: object) => iddqn({ ...settling, ...learner, takeoverSteps, ...windows, horizon, ...own }),
    dqfd: (own: object) => dqfd({ ...settling, ...learner, takeoverSteps, ...own }),
    'hg-dagger': (own: object) => hgDagger({ ...settling, takeoverSteps, ...windows, ...own }),
    cloning: (own: object) => cloning({ ...settling, takeoverSteps, ...own }),
  };
  const copying = await tuned('cloning', methods.cloning);
  const chosen = {
    iddqn: await tuned('iddqn', methods.iddqn),
    dqfd: await tuned('dqfd', methods.dqfd),
    'hg-dagger': copying,
    cloning: copying,
  };
  const plain = await scoresOf('dqn', dqn({ ...settling, ...learner }));

  const pilots: Record<string, object> = Object.fromEntries([
    ['flawless', {}],
    ...delays.map((driverDelay) => [`late-${driverDelay}`, { driverDelay }]),
    ...ERRORS.map((driverErrors) => [`slips-${100 * driverErrors}`, { driverErrors }]),
  ]);
  const tables = [];
  for (const [label, pilot] of Object.entries(pilots)) {
    const skill = await grid.cell(`${name}/${label}/pilot`, pilot, () => skillOf(world, pilot));
    const rows = (Object.keys(methods) as (keyof typeof methods)[]).map(async (arm) => [
      arm,
      await scoresOf(`${label}/${arm}`, chosen[arm] && methods[arm]({ ...chosen[arm], ...pilot })),
    ]);
    const title = `${name}, simulated pilot ${label} (${skill?.score.toFixed(2) ?? 'not run'})`;
    tables.push(compareArms(title, 'iddqn', { ...Object.fromEntries(await Promise.all(rows)), dqn: plain }));
  }
  return tables;
}

await runBenchmark(async () => {
  const flags = readFlags({ ...cellFlags(5), world: flag.oneOf(Object.keys(WORLDS)) });
  const [grid, tables] = [openGrid('iddqn', flags), [] as object[]];
  for (const [name, world] of Object.entries(WORLDS)) {
    if (name === (flags.world ?? name)) tables.push(...(await measure(grid, name, world)));
  }
  return { benchmark: 'iddqn', driver: 'simulated', tables };
});
