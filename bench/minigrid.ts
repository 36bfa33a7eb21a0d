/**
 * The agent that COvolve exports from `maze`, in the real MiniGrid, beside best-of-N and the first policy.
 * npm run bench -- minigrid [--seeds 5] [--jobs N] [--only PATTERN] [--list] [--out DIR]
 */
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { withEpisodes } from '../src/control/runner.js';
import { mean, range } from '../src/core/arrays.js';
import { createRandom, deriveSeed } from '../src/core/random.js';
import { agentModule } from '../src/evolution/export.js';
import { gymnasium, maze } from '../src/index.js';
import { type Act, wins } from './covolve/minigrid.js';
import { type Archive, GENERATIONS, SETTINGS, searchesOf } from './covolve/searches.js';
import { cellFlags, openGrid } from './lib/cells.js';
import { readFlags } from './lib/flags.js';
import { inTemporaryFolder, runBenchmark } from './lib/running.js';
import { withSimulator } from './lib/simulators.js';
import { compareArms } from './lib/table.js';

const EPISODES = 20;
const WRAPPERS = ['minigrid.wrappers:FullyObsWrapper', 'minigrid.wrappers:ImgObsWrapper'];
/** DoorKey has the maze's limit of a step for each cell, which is a tenth of its own. MultiRoom has its own. */
const WORLDS = {
  'multi-room': { id: 'MiniGrid-MultiRoom-N6-v0', maxSteps: 120, hidesUsedKeys: false },
  'door-key': { id: 'MiniGrid-DoorKey-16x16-v0', maxSteps: 256, hidesUsedKeys: false },
  'door-key-hidden': { id: 'MiniGrid-DoorKey-16x16-v0', maxSteps: 256, hidesUsedKeys: true },
};
type World = (typeof WORLDS)[keyof typeof WORLDS];

const exported = (archive: Archive): Promise<(random: () => number) => Act> =>
  inTemporaryFolder(async (folder) => {
    const file = join(folder, 'agent.mjs');
    await writeFile(file, agentModule(archive));
    return (await import(pathToFileURL(file).href)).default;
  });

/** Each seed has levels of its own, which its agents share. */
function successesIn({ id, maxSteps, hidesUsedKeys }: World, agents: Record<string, Archive>, seed: number) {
  const starts = range(EPISODES).map((index) => ({ seed: deriveSeed(seed, 'minigrid', index) }));
  return withSimulator(gymnasium(id, { wrappers: WRAPPERS, maxSteps }), async (simulator) => {
    const successes: Record<string, number> = {};
    for (const [name, archive] of Object.entries(agents)) {
      const createAgent = await exported(archive);
      const won = await withEpisodes(simulator, starts, (episode) =>
        wins(episode, createAgent(createRandom(episode.start.seed, 'draw')), maxSteps, hidesUsedKeys),
      );
      successes[name] = mean(won.map(Number));
    }
    return { successes };
  });
}

await runBenchmark(async () => {
  const grid = openGrid('minigrid', readFlags(cellFlags(5)));
  const searched = await Promise.all(
    grid.seeds.map(async (seed) => {
      const search = searchesOf(grid, maze, seed);
      const own = await search.equilibrium();
      const bestOfN = own && (await search.bestOfN());
      if (!own || !bestOfN) return undefined;
      const first = { ...own, mixture: own.mixture.map((_, index) => Number(index === 0)) };
      return { covolve: own, 'best-of-N': bestOfN, 'first policy': first };
    }),
  );
  const tables = [];
  for (const [name, world] of Object.entries(WORLDS)) {
    const plan = { ...world, EPISODES, SETTINGS, GENERATIONS };
    const cells = await Promise.all(
      searched.map(
        (agents, seed) => agents && grid.cell(`${name}/seed-${seed}`, plan, () => successesIn(world, agents, seed)),
      ),
    );
    const rows = ['covolve', 'best-of-N', 'first policy'].map((arm) => [
      arm,
      cells.map((cell) => cell?.successes[arm]),
    ]);
    tables.push(compareArms(name, 'covolve', Object.fromEntries(rows)));
  }
  return { benchmark: 'minigrid', tables };
});
