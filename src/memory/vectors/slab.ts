import { PAGE_BYTES } from '../../core/wasm.js';
import { createKernel, LANES } from './kernel.js';
import { codeLength, quantiseQuery } from './quantise.js';

const MOST_PAGES = 65_536;
const CELL_BYTES = 4;
/** Codes scored in one call of the kernel: few enough that their cells stay in the processor's cache. */
const BATCH = 2048;

/** Codes in numbered slots of WebAssembly memory, which holds the query, then a batch of cells, then the slots. */
export class Slab {
  private readonly kernel = createKernel();
  private readonly stride: number;
  private readonly cellsStart: number;
  private readonly slotsStart: number;
  private bytes = new Uint8Array(this.kernel.memory.buffer);

  constructor(private readonly dimension: number) {
    this.stride = codeLength(dimension);
    this.cellsStart = Math.ceil(dimension / LANES) * LANES * Int16Array.BYTES_PER_ELEMENT;
    this.slotsStart = this.cellsStart + BATCH * CELL_BYTES;
    this.reserve(0);
  }

  write(slot: number, code: Uint8Array): void {
    if (code.length !== this.stride) {
      throw new RangeError(`A code of ${this.dimension} numbers has ${this.stride} bytes, not ${code.length}.`);
    }
    this.reserve(slot + 1);
    this.bytes.set(code, this.slotsStart + slot * this.stride);
  }

  /** Sets the query for `scan`, and gives the factor that turns its scores into dot products. */
  aim(query: Float32Array): number {
    if (query.length !== this.dimension) {
      throw new RangeError(`The query has ${query.length} numbers, but the vectors have ${this.dimension}.`);
    }
    return quantiseQuery(query, new Int16Array(this.bytes.buffer, 0, this.dimension));
  }

  /** Scores the slots, and reports those that reach the bar. `onHit` answers with the new bar. */
  scan(lists: readonly (readonly number[])[], onHit: (slot: number, score: number) => number): void {
    const { cellsStart, slotsStart, stride, kernel } = this;
    const addresses = new Uint32Array(this.bytes.buffer, cellsStart, BATCH);
    const scores = new Float32Array(this.bytes.buffer, cellsStart, BATCH);
    let bar = Number.NEGATIVE_INFINITY;
    for (const slots of lists) {
      for (let first = 0; first < slots.length; first += BATCH) {
        const count = Math.min(BATCH, slots.length - first);
        for (let cell = 0; cell < count; cell++)
          addresses[cell] = slotsStart + (slots[first + cell] as number) * stride;
        kernel.score(cellsStart, cellsStart + count * CELL_BYTES, cellsStart);
        for (let cell = 0; cell < count; cell++) {
          const score = scores[cell] as number;
          if (score >= bar) bar = onHit(slots[first + cell] as number, score);
        }
      }
    }
  }

  private reserve(slots: number): void {
    // The kernel reads a little past the last code.
    const needed = Math.ceil((this.slotsStart + slots * this.stride + LANES) / PAGE_BYTES);
    const held = this.bytes.length / PAGE_BYTES;
    if (needed <= held) return;
    if (needed > MOST_PAGES) {
      throw new RangeError(`No more than ${slots - 1} vectors of ${this.dimension} numbers fit in the index's 4 GB.`);
    }
    // Doubling costs nothing: the system supplies a page only once it is written to.
    this.kernel.memory.grow(Math.min(Math.max(needed, 2 * held), MOST_PAGES) - held);
    this.bytes = new Uint8Array(this.kernel.memory.buffer);
  }
}
