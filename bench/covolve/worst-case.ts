// The worst case of COvolve's agents, on levels that no search has seen. The payoffs would flatter the equilibrium, which is fitted to them.
import { at, groupBy, range, sum } from '../../src/core/arrays.js';
import type { Domain } from '../../src/core/domain.js';
import { deriveSeed } from '../../src/core/random.js';
import { Arena, type Round } from '../../src/evolution/arena.js';
import { failureOf, sandboxSettings } from '../../src/evolution/program.js';
import { successOf, weightsOf } from '../../src/methods/covolve/game.js';
import type { Archive } from './searches.js';

type Agent = Pick<Archive, 'policies' | 'mixture'>;
type Searches = { equilibrium: Archive; newest?: Archive; uniform?: Archive; bestOfN?: Archive };

/**
 * Deals so many episodes to the policies by their weights. Each agent then plays a level once, so a mixture's score is as
 * noisy as a single policy's, and the least of many scores is as biased for both.
 */
export function dealt(mixture: readonly number[], episodes: number): number[] {
  const reached = mixture.map((_, index) => sum(mixture.slice(0, index + 1)));
  return range(episodes).map((episode) => reached.findIndex((weight) => weight > (episode + 0.5) / episodes));
}

/** Seeds at which the builder fails are passed over. */
async function levelsOf(arena: Arena, builder: string, count: number, seed: number): Promise<Round[]> {
  const seeds = range(2 * count).map((index) => deriveSeed(seed, 'worst case', index));
  const draw = async (some: number[]): Promise<Round[]> =>
    (await arena.build(builder, some)).map(({ level }, index) => ({ level, seed: at(some, index) }));
  const drawn = await draw(seeds.slice(0, count)).catch(failureOf);
  if (!('error' in drawn)) return drawn;
  const singly = await Promise.all(seeds.map((one) => draw([one]).catch(failureOf)));
  return singly.flatMap((rounds) => ('error' in rounds ? [] : rounds)).slice(0, count);
}

async function successOn(arena: Arena, { policies, mixture }: Agent, rounds: readonly Round[]): Promise<number> {
  const players = dealt(mixture, rounds.length);
  const shares = [...groupBy(rounds.entries(), ([index]) => at(players, index))];
  const plays = shares.map(([player, own]) =>
    arena.play(
      at(policies, player).source,
      own.map(([, round]) => round),
    ),
  );
  return successOf((await Promise.all(plays)).flat());
}

/** Each agent's least success over the builders of its `own` run, and over those of `all` the runs. */
export async function forgettingIn(
  domain: Domain,
  { equilibrium, newest, uniform, bestOfN }: Searches,
  levels: number,
  seed: number,
) {
  const reweighted = (mixture: number[]): Archive => ({ ...equilibrium, mixture });
  const { length } = equilibrium.policies;
  const searches: Record<string, Archive> = {
    equilibrium,
    ...(newest && { 'newest, its own search': newest }),
    ...(uniform && { 'uniform, its own search': uniform }),
    // It was aimed at the last of these builders.
    ...(bestOfN && { 'best-of-N': { ...bestOfN, builders: equilibrium.builders } }),
  };
  const agents = {
    ...searches,
    "newest of the equilibrium's archive": reweighted(weightsOf('newest', length)),
    "uniform over the equilibrium's archive": reweighted(weightsOf('uniform', length)),
  };
  const arena = new Arena(domain, sandboxSettings.parse({ workers: 1 }));
  const [own, all]: [Record<string, number>, Record<string, number>] = [{}, {}];
  try {
    for (const builder of new Set(
      Object.values(searches).flatMap(({ builders }) => builders.map((one) => one.source)),
    )) {
      const rounds = await levelsOf(arena, builder, levels, seed);
      for (const [name, agent] of Object.entries(agents)) {
        const isOwn = agent.builders.some(({ source }) => source === builder);
        if (!isOwn && !(name in searches)) continue;
        const success = await successOn(arena, agent, rounds);
        if (isOwn) own[name] = Math.min(own[name] ?? 1, success);
        if (name in searches) all[name] = Math.min(all[name] ?? 1, success);
      }
    }
  } finally {
    await arena.close();
  }
  return { own, all };
}
