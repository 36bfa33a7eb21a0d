/**
 * A SIMULATION: the memory is the real one, but the tasks, the embedder and the agent are made up.
 *
 * Tasks fall into families, which come in look-alike pairs, and each family has one right procedure. The memory starts
 * with advice of which 30% is wrong, and halfway through half of the families change their procedure.
 *
 * Usage: npm run bench -- memory-simulation [--first-seed 1] [--seeds 20]
 * Seeds 1 to 20 are the ones reported. Tune on seeds from 1000 up.
 */
import { at, mean, range } from '../src/core/arrays.js';
import { createRandom, type Random } from '../src/core/random.js';
import { gainOf, scoreOf } from '../src/core/statistics.js';
import { type Embedder, type MemoryOptions, openMemory, type RecalledEntry } from '../src/memory/index.js';
import { flag, readFlags } from './lib/flags.js';
import { runBenchmark } from './lib/running.js';

const FAMILIES = 12;
const PROCEDURES = 6;
const EPISODES = 600;
const ADVICE_PER_FAMILY = 10;
const MISLEADING_SHARE = 0.3;
/** Each family has this many wordings, so some tasks come again. */
const WORDINGS = 40;
const DIMENSION = 64;
/** How often the agent takes up advice that it is shown, and how often it botches even the right procedure. */
const TRUST = 0.85;
const SLIP = 0.1;

const ARMS = {
  default: {},
  paper: { preset: 'paper' },
  similarity: { preset: 'similarity' },
  noMemory: { settings: { threshold: 1 } },
  // The paper's first utility of 0, read literally, though its failures mostly score -1 and ours score 0.
  paperStartingAtZero: { preset: 'paper', settings: { initialUtility: 0 } },
  withoutBaseline: { settings: { baseline: false } },
  withoutFairTrial: { settings: { fairTrial: false } },
  withoutMerging: { settings: { mergeDuplicates: false } },
  withoutHiding: { settings: { hideHarmful: false } },
  withoutHeadStart: { settings: { headStart: 0 } },
  withoutMaxShortfall: { settings: { maxShortfall: 1 } },
  withoutMinSpread: { settings: { minSpread: 0 } },
} satisfies Record<string, Pick<MemoryOptions, 'preset' | 'settings'>>;

const taskText = (seed: number, family: number, wording: number): string => `task ${seed} ${family} ${wording}`;

function direction(...name: (string | number)[]): number[] {
  const random = createRandom('direction', ...name);
  return range(DIMENSION).map(() => random() - 0.5);
}

/** Cosines are about 0.75 within a family, 0.6 between look-alikes and 0 otherwise. */
function vectorOf(text: string): Float32Array {
  const [seed = 0, family = 0] = text.split(' ').slice(1).map(Number);
  const [pair, own, noise] = [direction('pair', seed, family >> 1), direction('family', seed, family), direction(text)];
  const vector = pair.map((value, index) => 0.775 * value + 0.387 * at(own, index) + 0.5 * at(noise, index));
  const length = Math.hypot(...vector);
  return Float32Array.from(vector, (value) => value / length);
}

const embedder: Embedder = { name: 'simulated', embed: async (texts) => texts.map(vectorOf) };

const otherThan = (procedure: number, random: Random): number =>
  (procedure + 1 + random.int(PROCEDURES - 1)) % PROCEDURES;

function worldOf(seed: number) {
  const random = createRandom('world', seed);
  const changing = random.shuffle(range(FAMILIES)).slice(0, FAMILIES / 2);
  const families = range(FAMILIES).map((family) => {
    const before = random.int(PROCEDURES);
    const after = changing.includes(family) ? otherThan(before, random) : before;
    return { before, after, skill: 0.2 + 0.4 * random() };
  });
  const count = FAMILIES * ADVICE_PER_FAMILY;
  const misleading = new Set(random.shuffle(range(count)).slice(0, Math.round(count * MISLEADING_SHARE)));
  const advice = range(count).map((index) => {
    const family = index % FAMILIES;
    const { before } = at(families, family);
    const procedure = misleading.has(index) ? otherThan(before, random) : before;
    return { intent: taskText(seed, family, WORDINGS + index), lesson: `Correct answer: procedure ${procedure}` };
  });
  return { seed, scope: `seed ${seed}`, families, advice };
}

/** It follows one piece of advice, any as likely as another. On its own it avoids what it is told has failed. */
function act(entries: readonly RecalledEntry[], right: number, skill: number, random: Random): number {
  const said = (label: string): number[] =>
    entries.filter(({ lesson }) => lesson.startsWith(label)).map(({ lesson }) => Number(lesson.at(-1)));
  const [advised, warned] = [said('Correct'), said('Wrong')];
  const guess = (): number => (random() < skill ? right : otherThan(right, random));
  if (random() >= TRUST) return guess();
  if (advised.length > 0) return random.pick(advised);
  const first = guess();
  return warned.includes(first) ? guess() : first;
}

/** Each seed's share of successes. Every arm meets the same tasks and the same luck. */
async function simulate(arm: Pick<MemoryOptions, 'preset' | 'settings'>, seeds: number[]): Promise<number[]> {
  const errors: Error[] = [];
  const onError = (error: Error): number => errors.push(error);
  const fixed = { url: ':memory:', embedder, redact: false, deadlineMs: Infinity, now: () => 0, onError } as const;
  const memory = await openMemory({ ...fixed, ...arm });
  const worlds = seeds.map(worldOf);
  for (const { advice, scope } of worlds) await memory.import(advice, { scope });

  const play = async ({ seed, scope, families }: ReturnType<typeof worldOf>, episode: number): Promise<number> => {
    const random = createRandom('episode', seed, episode);
    const [family, wording, slips] = [random.int(FAMILIES), random.int(WORDINGS), random() < SLIP];
    const { before, after, skill } = at(families, family);
    const right = episode < EPISODES / 2 ? before : after;
    const recall = await memory.recall(taskText(seed, family, wording), { scope });
    const answer = act(recall.entries, right, skill, random);
    const reward = Number(answer === right && !slips);
    await memory.record(recall.id, { scope, transcript: `procedure ${answer}` });
    await memory.reward(recall.id, reward, { scope });
    return reward;
  };
  const rounds: number[][] = [];
  for (const episode of range(EPISODES)) {
    rounds.push(await Promise.all(worlds.map((world) => play(world, episode))));
    await memory.flush();
  }
  await memory.close();
  if (errors.length > 0) throw at(errors, 0);
  return seeds.map((_, index) => mean(rounds.map((rewards) => at(rewards, index))));
}

const flags = readFlags({ 'first-seed': flag.seed.default(1), seeds: flag.count.default(20) });
const seeds = range(flags.seeds).map((index) => flags['first-seed'] + index);
const results = new Map<string, number[]>();

function gain(of: string, over: string) {
  const [left = [], right = []] = [results.get(of), results.get(over)];
  return gainOf(left.map((value, index) => ({ value: value - at(right, index) })));
}

await runBenchmark(async () => {
  for (const [name, arm] of Object.entries(ARMS)) {
    const rates = await simulate(arm, seeds);
    results.set(name, rates);
    const { mean: lead, low, high } = gain('default', name);
    const [rate, ...gap] = [mean(rates), lead, low, high].map((value) => value.toFixed(3));
    const comparison = name === 'default' ? '' : `  the default leads by ${gap[0]} (${gap[1]} to ${gap[2]})`;
    console.error(`${name.padEnd(20)} ${rate}${comparison}`);
  }

  const rivals = Object.keys(ARMS).filter((name) => name !== 'default');
  return {
    simulation: true,
    firstSeed: at(seeds, 0),
    seeds: seeds.length,
    episodes: EPISODES,
    success: Object.fromEntries(
      [...results].map(([name, rates]) => [name, scoreOf(rates.map((value) => ({ value })))]),
    ),
    defaultOver: Object.fromEntries(rivals.map((name) => [name, gain('default', name)])),
    paperOverSimilarity: gain('paper', 'similarity'),
  };
});
