/**
 * REvolve beside best-of-N and the environment's own reward. Each trains as many controllers, for as many steps.
 * The mutator writes the rewards, and on `mountain-car` a recorded writer does too.
 * npm run bench -- revolve [--world mountain-car|highway|driving] [--manual] [--seeds 5] [--jobs N] [--only PATTERN] [--list] [--out DIR]
 */
import { dirname } from 'node:path';
import highway from '../examples/highway.js';
import mountainCar from '../examples/mountain-car.js';
import { controllerOf } from '../src/control/agent.js';
import { scoresOf } from '../src/control/runner.js';
import { mean, range } from '../src/core/arrays.js';
import { deriveSeed } from '../src/core/random.js';
import { fittestReward, readArchive } from '../src/evolution/archive.js';
import { Sandbox } from '../src/evolution/sandbox.js';
import { driving, revolve, revolveBestOfN, revolveFixedReward, type TrainResult } from '../src/index.js';
import { searchSettings } from '../src/methods/revolve/settings.js';
import { trainOn } from '../src/methods/revolve/training.js';
import { RunFolder } from '../src/runs/folder/folder.js';
import { startsOf } from '../src/worlds/define-simulator.js';
import { cellFlags, openGrid } from './lib/cells.js';
import { flag, readFlags } from './lib/flags.js';
import { runBenchmark } from './lib/running.js';
import { withSimulator } from './lib/simulators.js';
import { compareArms } from './lib/table.js';
import { strongWriter } from './lib/writer.js';

const SEARCH = { children: 4, rematches: 1, fitnessEpisodes: 4, workers: 1 };
const FEW = { children: 3, rematches: 0 };
const WORLDS = {
  'mountain-car': {
    environment: mountainCar,
    steps: 5,
    settings: { ...SEARCH, trainSteps: 8000, learnAfter: 200, exploreSteps: 1000 },
  },
  // Its steps are a hundred times as slow, so its searches are the least that has a second generation.
  highway: {
    environment: highway,
    steps: 2,
    settings: { ...SEARCH, ...FEW, trainSteps: 600, learnAfter: 100, exploreSteps: 400, updateEvery: 1, discount: 0.8 },
  },
  driving: { environment: driving, steps: 5, settings: { ...SEARCH, trainSteps: 12_000 } },
};
type World = (typeof WORLDS)[keyof typeof WORLDS];
const ISLANDS = 2;
const WRITER = { children: 3, generations: 4 };
const RETRAININGS = 2;

/** The kept controller was chosen, and may have been lucky. New controllers show what the reward itself teaches. */
function figuresIn({ environment, settings: given }: World, seed: number) {
  return async ({ run, after }: TrainResult) => {
    const archive = await readArchive('rewards', dirname((await new RunFolder(run).required('population')).path));
    const [program, settings] = [archive && fittestReward(archive)?.source, searchSettings.parse(given)];
    const retrained = await withSimulator(environment, async (simulator) => {
      const thread = { worlds: [simulator], settings, sandbox: new Sandbox(settings), beat() {} };
      const scores: number[] = [];
      for (const index of range(RETRAININGS)) {
        const { controller } = await trainOn(
          { program, seed: deriveSeed(seed, 'again', index), runSeed: seed },
          thread,
        );
        scores.push(mean(await scoresOf(simulator, controllerOf(controller), startsOf(simulator, 'test'))));
      }
      return mean(scores);
    });
    const drops = archive?.individuals.flatMap(({ trainings: [first = 0, ...again] = [] }) =>
      again.length > 0 ? first - mean(again) : [],
    );
    return { kept: after.mean, retrained, luck: drops?.length ? mean(drops) : undefined, program };
  };
}

type Cells = Record<string, (Awaited<ReturnType<ReturnType<typeof figuresIn>>> | undefined)[]>;

const FIGURES = {
  kept: 'the kept controller',
  retrained: 'new controllers on the kept reward',
  luck: "a leader's fitness less its rematches'",
} as const;

const tablesOf = (name: string, cells: Cells) =>
  (Object.keys(FIGURES) as (keyof typeof FIGURES)[]).map((figure) => {
    const rows = Object.entries(cells).map(([arm, bySeed]) => [arm, bySeed.map((cell) => cell?.[figure])]);
    return compareArms(`${name}: ${FIGURES[figure]}`, 'revolve', Object.fromEntries(rows));
  });

await runBenchmark(async () => {
  const flags = readFlags({ ...cellFlags(5), world: flag.oneOf(Object.keys(WORLDS)), manual: flag.switch });
  const grid = openGrid('revolve', flags);

  async function withMutator(name: string, world: World) {
    const { environment, steps, settings } = world;
    const arms = {
      revolve: revolve({ ...settings, islands: ISLANDS }),
      'best-of-n': revolveBestOfN(settings),
      'own-reward': revolveFixedReward(settings),
    };
    const rows = Object.entries(arms).map(async ([arm, method]) => {
      const cell = (seed: number) =>
        grid.run(`${name}/${arm}/seed-${seed}`, { method, environment, steps, seed }, figuresIn(world, seed));
      return [arm, await Promise.all(grid.seeds.map(cell))];
    });
    return tablesOf(name, Object.fromEntries(await Promise.all(rows)));
  }

  async function withWriter(name: string, world: World) {
    const [write, settings] = [strongWriter(grid, flags.manual), { ...world.settings, children: WRITER.children }];
    const cells: Cells = {};
    const arms = { revolve: revolve({ ...settings, islands: 1 }), 'best-of-n': revolveBestOfN(settings) };
    for (const [arm, method] of Object.entries(arms)) {
      const options = { method, environment: world.environment, steps: WRITER.generations, seed: 0 };
      cells[arm] = [await write(`writer/${arm}`, `${name}-${arm}`, options, figuresIn(world, 0))];
    }
    return tablesOf('a strong writer', cells);
  }

  const tables = [];
  for (const [name, world] of Object.entries(WORLDS).filter(([name]) => name === (flags.world ?? name))) {
    tables.push(...(await withMutator(name, world)));
    if (name === 'mountain-car') tables.push(...(await withWriter(name, world)));
  }
  return { benchmark: 'revolve', tables };
});
