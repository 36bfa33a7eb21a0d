/**
 * Does COvolve's equilibrium prevent forgetting? Each search's agent plays fresh levels of every builder that any of the
 * searches kept, and is scored by its worst. The mutator writes the programs.
 * npm run bench -- forgetting [--domain maze|navigation|driving] [--seeds 5] [--jobs N] [--only PATTERN] [--list] [--out DIR]
 */
import {
  covolve,
  covolveBestOfN,
  covolveNewest,
  covolveUniform,
  driving,
  type Method,
  maze,
  navigation,
} from '../src/index.js';
import { archiveOf, forgettingIn } from './covolve/worst-case.js';
import { cellFlags, openGrid } from './lib/cells.js';
import { flag, readFlags } from './lib/flags.js';
import { runBenchmark } from './lib/running.js';
import { compareArms } from './lib/table.js';

const DOMAINS = { driving, navigation, maze };
const SETTINGS = { candidates: 12, builderCandidates: 4, workers: 1 };
const GENERATIONS = 8;
const LEVELS = 32;

await runBenchmark(async () => {
  const flags = readFlags({ ...cellFlags(5), domain: flag.oneOf(Object.keys(DOMAINS)) });
  const grid = openGrid('forgetting', flags);

  async function measure(name: string, environment: (typeof DOMAINS)[keyof typeof DOMAINS], seed: number) {
    const cellOf = (arm: string): string => `${name}/${arm}/seed-${seed}`;
    const search = (arm: string, method: Method) =>
      grid.run(
        cellOf(arm),
        { method, environment, seed, steps: GENERATIONS, runSettings: { testTasks: 1 } },
        archiveOf,
      );
    const [equilibrium, newest, uniform] = await Promise.all([
      search('equilibrium', covolve(SETTINGS)),
      search('newest', covolveNewest(SETTINGS)),
      search('uniform', covolveUniform(SETTINGS)),
    ]);
    const target = grid.folderOf(cellOf('equilibrium'));
    const bestOfN = equilibrium && (await search('best-of-n', covolveBestOfN({ ...SETTINGS, target })));
    if (!equilibrium || !newest || !uniform || !bestOfN) return undefined;
    return grid.cell(cellOf('scores'), { SETTINGS, GENERATIONS, LEVELS }, () =>
      forgettingIn(environment.domain, { equilibrium, newest, uniform, bestOfN }, LEVELS, seed),
    );
  }

  const tables = [];
  for (const [name, environment] of Object.entries(DOMAINS).filter(([name]) => name === (flags.domain ?? name))) {
    const cells = await Promise.all(grid.seeds.map((seed) => measure(name, environment, seed)));
    const titles = { own: "its run's levels", all: "all the searches' levels" } as const;
    for (const over of ['own', 'all'] as const) {
      const arms = Object.keys(cells.find(Boolean)?.[over] ?? { equilibrium: 0 });
      const rows = Object.fromEntries(arms.map((arm) => [arm, cells.map((cell) => cell?.[over][arm])]));
      tables.push(compareArms(`${name}: worst case over ${titles[over]}`, 'equilibrium', rows));
    }
  }
  return { benchmark: 'forgetting', tables };
});
