// The replay buffer, with uniform or prioritised sampling (Schaul et al., 2016). It also holds on-policy rollouts.
import { at, range, sum } from '../core/arrays.js';
import type { Random } from '../core/random.js';
import { mapValues } from './autodiff/tracer.js';
import type { NStep, Priorities, Steps } from './rule.js';
import { MOST_MEGABYTES } from './wasm/machine.js';

export const priorityOf = (error: number, { offset, exponent }: Priorities): number =>
  (Math.abs(error) + offset) ** exponent;

/** Importance-sampling weights, of which the largest is 1. The number and the total of all priorities cancel out. */
export function importanceOf(priorities: readonly number[], correction: number): number[] {
  const least = Math.min(...priorities);
  return priorities.map((priority) => (least / priority) ** correction);
}

/** Draws indices in proportion to their priorities, in logarithmic time. */
export class SumTree {
  readonly #leaves: number;
  /** Node n is the sum of nodes 2n and 2n + 1. It is summed afresh at each change, so no error builds up. */
  readonly #sums: Float64Array;

  constructor(size: number) {
    this.#leaves = 2 ** Math.ceil(Math.log2(size));
    this.#sums = new Float64Array(2 * this.#leaves);
  }

  set(index: number, priority: number): void {
    const sums = this.#sums;
    sums[this.#leaves + index] = priority;
    for (let node = (this.#leaves + index) >> 1; node > 0; node >>= 1) {
      sums[node] = (sums[2 * node] as number) + (sums[2 * node + 1] as number);
    }
  }

  /** Draws one from each of `count` equal slices of the total. */
  draw(count: number, random: Random): number[] {
    const sums = this.#sums;
    const indices: number[] = [];
    while (indices.length < count) {
      let [node, rest] = [1, ((indices.length + random()) / count) * at(sums, 1)];
      while (node < this.#leaves) {
        const left = sums[2 * node] as number;
        // Rounding must not lead into an empty branch.
        const goesRight = rest >= left && (sums[2 * node + 1] as number) > 0;
        if (goesRight) rest -= left;
        node = 2 * node + Number(goesRight);
      }
      indices.push(node - this.#leaves);
    }
    return indices;
  }
}

export type StoredStep = Record<keyof Steps, ArrayLike<number>>;
type Columns = Record<string, Float32Array>;

export interface Fill {
  rows: number;
  /** Where the next step goes. */
  cursor: number;
  /** The leading rows that are never overwritten. */
  pinned: number;
  highestPriority: number;
}

/** Copies these rows of each column that `to` also has. */
export function gather(from: Columns, size: number, rows: readonly number[], to: Columns): void {
  for (const name in from) {
    const [source, target] = [from[name] as Float32Array, to[name]];
    if (!target) continue;
    const width = source.length / size;
    let cell = 0;
    for (const row of rows) {
      for (let column = 0; column < width; column++) target[cell++] = source[row * width + column] as number;
    }
  }
}

/** Keeps the latest steps in a ring, with an array for each column. */
export class ReplayBuffer {
  readonly columns: Columns;
  fill: Fill = { rows: 0, cursor: 0, pinned: 0, highestPriority: 1 };
  readonly #priority: Float32Array;
  readonly #tree: SumTree | undefined;

  constructor(
    widths: Record<string, number>,
    readonly size: number,
    private readonly priorities?: Priorities,
  ) {
    const megabytes = Math.ceil((4 * size * sum(Object.values(widths))) / 2 ** 20);
    if (megabytes > MOST_MEGABYTES)
      throw new RangeError(`Its stored steps need ${megabytes} MB, and may have ${MOST_MEGABYTES}.`);
    this.columns = mapValues(widths, (width) => new Float32Array(width * size));
    this.#priority = new Float32Array(priorities ? size : 0);
    this.#tree = priorities && new SumTree(size);
  }

  /** At most half of the ring is ever pinned. */
  add(step: StoredStep, pins = false): void {
    const { fill } = this;
    for (const name in step) {
      const cells = step[name as keyof StoredStep];
      this.columns[name]?.set(cells, fill.cursor * cells.length);
    }
    this.#setPriority(fill.cursor, fill.highestPriority);
    if (pins && fill.pinned === fill.rows && fill.pinned < Math.floor(this.size / 2)) fill.pinned++;
    fill.rows = Math.max(fill.rows, fill.cursor + 1);
    fill.cursor = fill.cursor + 1 < this.size ? fill.cursor + 1 : fill.pinned;
  }

  drawUniformly(count: number, random: Random): number[] {
    return range(count).map(() => random.int(this.fill.rows));
  }

  draw(count: number, random: Random): { rows: number[]; weights?: number[] } {
    if (!this.#tree || !this.priorities) return { rows: this.drawUniformly(count, random) };
    const rows = this.#tree.draw(count, random);
    const drawn = rows.map((row) => at(this.#priority, row));
    return { rows, weights: importanceOf(drawn, this.priorities.correction) };
  }

  /** Writes the `NStepColumn`s of these rows. A return is shorter where its episode, or what is stored of it, stops. */
  gatherNStep(rows: readonly number[], { steps, discount }: NStep, to: Columns): void {
    const { reward, next, ended } = this.columns as Record<keyof Steps, Float32Array>;
    const ends = rows.map((first, index) => {
      let [row, total, weight] = [first, at(reward, first), discount];
      for (let taken = 1; taken < steps; taken++) {
        const following = this.#following(row);
        if (following === undefined) break;
        [row, total, weight] = [following, total + weight * at(reward, following), weight * discount];
      }
      to.nStepReward?.fill(total, index, index + 1);
      to.nStepDiscount?.fill(at(ended, row) ? 0 : weight, index, index + 1);
      return row;
    });
    gather({ nStepNext: next }, this.size, ends, to);
  }

  reprioritise(rows: readonly number[], errors: Float32Array): void {
    if (!this.priorities) return;
    for (const [index, row] of rows.entries()) {
      const priority = priorityOf(at(errors, index), this.priorities);
      this.#setPriority(row, priority);
      this.fill.highestPriority = Math.max(this.fill.highestPriority, priority);
    }
  }

  /** Views of all that is stored. To restore them: set `fill`, write into them, and `reindex`. */
  get arrays(): Float32Array[] {
    const all = [...Object.values(this.columns), this.#priority];
    return all.map((cells) => cells.subarray(0, (cells.length / this.size) * this.fill.rows));
  }

  reindex(): void {
    for (const row of range(this.fill.rows)) this.#tree?.set(row, at(this.#priority, row));
  }

  /** The row of an episode's next step. Its neighbour may be another's, after a resume or beside the pinned rows. */
  #following(row: number): number | undefined {
    const { observation, next, last } = this.columns as Record<keyof Steps, Float32Array>;
    const { rows, cursor, pinned } = this.fill;
    const [width, after] = [next.length / this.size, row + 1 < this.size ? row + 1 : pinned];
    const newest = cursor === pinned ? rows - 1 : cursor - 1;
    if (last[row] || row === newest) return undefined;
    for (let cell = 0; cell < width; cell++) {
      if (next[row * width + cell] !== observation[after * width + cell]) return undefined;
    }
    return after;
  }

  #setPriority(row: number, priority: number): void {
    if (!this.#tree) return;
    this.#priority[row] = priority;
    this.#tree.set(row, at(this.#priority, row));
  }
}
