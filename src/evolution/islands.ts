// An island model's choices. An island is a list of members' ids, and their fitness is passed in, as it may change.
import { tokenizer } from 'acorn';
import { distance } from 'fastest-levenshtein';
import { at, mean, range, softmax } from '../core/arrays.js';
import type { Random } from '../core/random.js';

/** Without comments and layout, and with every name but a property's made the same, so that renaming changes nothing. */
function tokensOf(source: string): string[] {
  const texts = [...tokenizer(source, { ecmaVersion: 2023 })].map(({ type, start, end }) => ({
    type: type.label,
    text: source.slice(start, end),
  }));
  return texts.map(({ type, text }, place) => (type === 'name' && texts[place - 1]?.text !== '.' ? 'name' : text));
}

/** The share of tokens that must change to make one program into the other, from 0 to 1. */
export function distanceBetween(first: string, second: string): number {
  const [left, right] = [tokensOf(first), tokensOf(second)];
  // The library compares strings, so each distinct token becomes one character.
  const letters = new Map([...new Set([...left, ...right])].map((token, code) => [token, String.fromCharCode(code)]));
  const spelt = (tokens: string[]): string => tokens.map((token) => letters.get(token)).join('');
  return distance(spelt(left), spelt(right)) / Math.max(left.length, right.length, 1);
}

export type Islands = string[][];
export type Fitness = (id: string) => number;

export const isEmpty = (islands: Islands): boolean => islands.flat().length === 0;

function drawn<T>(items: readonly T[], worthOf: (item: T) => number, temperature: number, random: Random): T {
  let rest = random();
  const place = softmax(items.map(worthOf), temperature).findIndex((chance) => {
    rest -= chance;
    return rest < 0;
  });
  return at(items, place === -1 ? items.length - 1 : place);
}

/** The fittest comes first. Of equals, the earlier leads. */
export const ranked = <T>(members: readonly T[], fitness: (member: T) => number): T[] =>
  members.toSorted((left, right) => fitness(right) - fitness(left));

interface Breeding {
  crossover: number;
  temperature: number;
  /** A second parent is then drawn by its distance from the first, with the weight `diversity`, and by its fitness. */
  mating?: { diversity: number; distance(first: string, second: string): number };
}

/** One parent for a mutation, or two for a crossover. Where no island has two members, it is a mutation. */
export function chooseParents(
  islands: Islands,
  fitness: Fitness,
  { crossover, temperature, mating }: Breeding,
  random: Random,
) {
  const count = random() < crossover && islands.some(({ length }) => length > 1) ? 2 : 1;
  const fit = range(islands.length).filter((place) => at(islands, place).length >= count);
  const island = drawn(fit, (place) => mean(at(islands, place).map(fitness)), temperature, random);
  const first = drawn(at(islands, island), fitness, temperature, random);
  if (count === 1) return { island, parents: [first] };
  const others = at(islands, island).filter((id) => id !== first);
  const appeal = (id: string): number =>
    mating ? (1 - mating.diversity) * fitness(id) + mating.diversity * mating.distance(first, id) : fitness(id);
  return { island, parents: [first, drawn(others, appeal, temperature, random)] };
}

/** A child joins if it is at least as fit as the island's mean, and one over the cap then loses its worst. */
export function admit(members: readonly string[], child: string, fitness: Fitness, cap: number): string[] {
  // The mean of equal numbers may round to just above them.
  if (members.length > 0 && fitness(child) < mean(members.map(fitness)) - 1e-12) return [...members];
  return ranked([...members, child], fitness).slice(0, cap);
}

/** Empty islands are founded by all the children. After that, each child must be admitted to its island. */
export function populate(
  islands: Islands,
  children: readonly { id: string; island: number }[],
  fitness: Fitness,
  cap: number,
): void {
  const isFounding = isEmpty(islands);
  for (const { id, island } of children) {
    const members = at(islands, island);
    islands[island] = isFounding ? [...members, id] : admit(members, id, fitness, cap);
  }
}

/** Each island of the weaker half keeps only its best, and is sent one member, never the best, of a stronger island. */
export function migrate(islands: Islands, fitness: Fitness, temperature: number, random: Random): Islands {
  const next = islands.map((members) => ranked(members, fitness));
  const bestOf = ([best]: string[]): number => (best === undefined ? -Number.MAX_VALUE : fitness(best));
  const fromWeakest = random.shuffle(next).sort((left, right) => bestOf(left) - bestOf(right));
  for (const weak of fromWeakest.splice(0, Math.floor(next.length / 2))) {
    weak.splice(1);
    const donors = fromWeakest.filter(({ length }) => length > 1);
    if (donors.length === 0) continue;
    const donor = random.pick(donors);
    weak.push(...donor.splice(donor.indexOf(drawn(donor.slice(1), fitness, temperature, random)), 1));
  }
  return next;
}
