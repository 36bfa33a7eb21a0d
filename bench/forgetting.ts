/**
 * Does COvolve's equilibrium prevent forgetting? Each search's agent plays fresh levels of every builder that any of the
 * searches kept, and is scored by its worst. The mutator writes the programs, and on `driving` a recorded writer does too.
 * npm run bench -- forgetting [--domain driving|navigation|maze] [--manual] [--seeds 5] [--jobs N] [--only PATTERN] [--list] [--out DIR]
 */
import { covolve, covolveBestOfN, driving, type Method, maze, navigation } from '../src/index.js';
import { archiveOf, GENERATIONS, SETTINGS, searchesOf } from './covolve/searches.js';
import { forgettingIn } from './covolve/worst-case.js';
import { cellFlags, type Grid, openGrid } from './lib/cells.js';
import { flag, readFlags } from './lib/flags.js';
import { runBenchmark } from './lib/running.js';
import { compareArms } from './lib/table.js';
import { strongWriter } from './lib/writer.js';

const DOMAINS = { driving, navigation, maze };
const LEVELS = 32;
const WRITER = { candidates: 2, builderCandidates: 2, workers: 1 };
const WRITER_GENERATIONS = 4;

type WorstCases = Awaited<ReturnType<typeof forgettingIn>>;

async function withMutator(grid: Grid, environment: typeof maze, seed: number) {
  const search = searchesOf(grid, environment, seed);
  const [equilibrium, newest, uniform] = await Promise.all([search.equilibrium(), search.newest(), search.uniform()]);
  const bestOfN = equilibrium && (await search.bestOfN());
  if (!equilibrium || !newest || !uniform || !bestOfN) return undefined;
  return grid.cell(search.cellOf('scores'), { SETTINGS, GENERATIONS, LEVELS }, () =>
    forgettingIn(environment.domain, { equilibrium, newest, uniform, bestOfN }, LEVELS, seed),
  );
}

async function withWriter(grid: Grid, isAsked: boolean | undefined) {
  const write = strongWriter(grid, isAsked);
  const options = { environment: driving, seed: 0, steps: WRITER_GENERATIONS, runSettings: { testTasks: 1 } };
  const search = (arm: string, recording: string, method: Method) =>
    write(`writer/${arm}`, recording, { ...options, method }, archiveOf);
  const equilibrium = await search('equilibrium', 'driving', covolve(WRITER));
  if (!equilibrium) return undefined;
  const aimed = covolveBestOfN({ ...WRITER, target: grid.folderOf('writer/equilibrium') });
  const bestOfN = await search('best-of-n', 'driving-best-of-n', aimed);
  return grid.cell(bestOfN ? 'writer/scores' : 'writer/scores-alone', { WRITER, WRITER_GENERATIONS, LEVELS }, () =>
    forgettingIn(driving.domain, { equilibrium, bestOfN }, LEVELS, 0),
  );
}

function tableOf(title: string, over: keyof WorstCases, cells: readonly (WorstCases | undefined)[]) {
  const arms = Object.keys(cells.find(Boolean)?.[over] ?? { equilibrium: 0 });
  const rows = Object.fromEntries(arms.map((arm) => [arm, cells.map((cell) => cell?.[over][arm])]));
  return compareArms(`${title}: worst over ${over === 'own' ? 'its own' : 'all'} levels`, 'equilibrium', rows);
}

await runBenchmark(async () => {
  const flags = readFlags({ ...cellFlags(5), domain: flag.oneOf(Object.keys(DOMAINS)), manual: flag.switch });
  const grid = openGrid('forgetting', flags);
  const tables = [];
  for (const [name, environment] of Object.entries(DOMAINS).filter(([name]) => name === (flags.domain ?? name))) {
    const cells = await Promise.all(grid.seeds.map((seed) => withMutator(grid, environment, seed)));
    tables.push(tableOf(name, 'own', cells), tableOf(name, 'all', cells));
    if (name === 'driving') tables.push(tableOf('a strong writer', 'own', [await withWriter(grid, flags.manual)]));
  }
  return { benchmark: 'forgetting', tables };
});
