import { at } from '../core/arrays.js';
import type { Random } from '../core/random.js';
import type { Priorities } from './rule.js';

export const priorityOf = (error: number, { offset, exponent }: Priorities): number =>
  (Math.abs(error) + offset) ** exponent;

/** Importance weights, of which the largest is 1. The number and the total of all priorities cancel out. */
export function importanceOf(priorities: readonly number[], correction: number): number[] {
  const least = Math.min(...priorities);
  return priorities.map((priority) => (least / priority) ** correction);
}

/** Draws places in proportion to their priorities, in logarithmic time. */
export class SumTree {
  readonly #leaves: number;
  /** Node n is the sum of nodes 2n and 2n + 1. It is summed afresh at each change, so no error builds up. */
  readonly #sums: Float64Array;

  constructor(size: number) {
    this.#leaves = 2 ** Math.ceil(Math.log2(size));
    this.#sums = new Float64Array(2 * this.#leaves);
  }

  set(place: number, priority: number): void {
    const sums = this.#sums;
    sums[this.#leaves + place] = priority;
    for (let node = (this.#leaves + place) >> 1; node > 0; node >>= 1) {
      sums[node] = (sums[2 * node] as number) + (sums[2 * node + 1] as number);
    }
  }

  /** One from each of `count` equal slices of the total. */
  draw(count: number, random: Random): number[] {
    const sums = this.#sums;
    const places: number[] = [];
    while (places.length < count) {
      let [node, rest] = [1, ((places.length + random()) / count) * at(sums, 1)];
      while (node < this.#leaves) {
        const left = sums[2 * node] as number;
        // Rounding must not lead into an empty branch.
        const goesRight = rest >= left && (sums[2 * node + 1] as number) > 0;
        if (goesRight) rest -= left;
        node = 2 * node + Number(goesRight);
      }
      places.push(node - this.#leaves);
    }
    return places;
  }
}
