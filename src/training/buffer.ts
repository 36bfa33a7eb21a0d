// A replay buffer that gives each kind of example equal weight, however rare it is.
import { at, groupBy, sum } from '../core/arrays.js';
import type { Random } from '../core/random.js';

export interface Example<Item> {
  kind: string;
  item: Item;
}

/** Of JSON, since the buffer is saved with every checkpoint. */
const MOST_CHARACTERS = 8_000_000;

export class BalancedBuffer<Item> {
  /** The oldest first. */
  readonly #kept: (Example<Item> & { size: number })[] = [];

  constructor(
    saved: readonly Example<Item>[] = [],
    private readonly capacity = MOST_CHARACTERS,
  ) {
    this.add(saved);
  }

  get length(): number {
    return this.#kept.length;
  }

  /** When it is full, the commonest kind loses its oldest. */
  add(examples: readonly Example<Item>[]): void {
    for (const example of examples) this.#kept.push({ ...example, size: JSON.stringify(example).length });
    for (let total = sum(this.#kept.map(({ size }) => size)); total > this.capacity; ) {
      const kinds = [...groupBy(this.#kept, ({ kind }) => kind).values()];
      const oldest = at(
        kinds.reduce((most, kind) => (kind.length > most.length ? kind : most)),
        0,
      );
      this.#kept.splice(this.#kept.indexOf(oldest), 1);
      total -= oldest.size;
    }
  }

  /**
   * The fresh examples, which are then kept, and up to `replays` earlier ones, each of the kind that the batch has least
   * of. The weights have a mean of 1, and the same sum in every kind.
   */
  batch(fresh: readonly Example<Item>[], replays: number, random: Random): { item: Item; weight: number }[] {
    const unused = groupBy(random.shuffle(this.#kept), ({ kind }) => kind);
    // Or the commonest kinds, which a shuffle is likely to put first, would win the ties.
    const kinds = random.shuffle([...unused.keys()].sort());
    const batch = groupBy(fresh, ({ kind }) => kind);
    const countOf = (kind: string): number => batch.get(kind)?.length ?? 0;
    let size = fresh.length;
    for (; size < fresh.length + replays; size++) {
      const [rarest] = kinds.filter((kind) => unused.get(kind)?.length).sort((a, b) => countOf(a) - countOf(b));
      const example = rarest === undefined ? undefined : unused.get(rarest)?.pop();
      if (!example) break;
      batch.set(example.kind, [...(batch.get(example.kind) ?? []), example]);
    }
    this.add(fresh);
    return [...batch.values()].flatMap((members) =>
      members.map(({ item }) => ({ item, weight: size / batch.size / members.length })),
    );
  }

  save(): Example<Item>[] {
    return this.#kept.map(({ kind, item }) => ({ kind, item }));
  }
}
