// Follows a run's `metrics.jsonl`. Each line is read once, and folded into summaries of a fixed size.

import { stat } from 'node:fs/promises';
import { slices } from '../../core/arrays.js';
import { linesOf } from '../../platform/files.js';
import { type Metrics, metricsIn, type Spent } from '../../runs/folder/format.js';
import { NO_TRENDS, withLine } from '../../runs/health.js';

/** About one for each pixel of a chart. */
export const MOST_POINTS = 600;

/** Neighbouring lines, placed at the last of them. A line need not have every value. */
interface Bucket {
  last: Metrics;
  totals: Map<string, { sum: number; count: number }>;
}

function add({ totals }: Bucket, name: string, sum: number, count: number): void {
  const total = totals.get(name) ?? { sum: 0, count: 0 };
  total.sum += sum;
  total.count += count;
  totals.set(name, total);
}

function merge(earlier: Bucket, later: Bucket): Bucket {
  for (const [name, { sum, count }] of earlier.totals) add(later, name, sum, count);
  return later;
}

/** Keeps any number of lines in at most `MOST_POINTS` means, by doubling the lines in each whenever it is full. */
class Thinned {
  #buckets: Bucket[] = [];
  #width = 1;
  #lines = 0;

  push(line: Metrics): void {
    if (this.#lines === this.#width * MOST_POINTS) {
      this.#buckets = slices(this.#buckets, 2).map((pair) => pair.reduce(merge));
      this.#width *= 2;
    }
    const place = Math.floor(this.#lines++ / this.#width);
    const bucket = { last: line, totals: this.#buckets[place]?.totals ?? new Map() };
    for (const [name, value] of Object.entries(line.values)) add(bucket, name, value, 1);
    this.#buckets[place] = bucket;
  }

  means(): Metrics[] {
    return this.#buckets.map(({ last, totals }) => ({
      ...last,
      values: Object.fromEntries([...totals].map(([name, { sum, count }]) => [name, sum / count])),
    }));
  }
}

class Digest {
  readonly curves = { train: new Thinned(), validation: new Thinned(), test: new Thinned() };
  readonly unscored = { train: 0, validation: 0, test: 0 };
  trends = NO_TRENDS;
  spent: Spent = { steps: 0, seconds: 0, tokens: 0 };
  damagedLine: number | undefined;
  /** Changes whenever the file does. */
  version = '';
  bytes = 0;
  #lines = 0;
  #last = '';

  add(text: string): void {
    const line = metricsIn(text);
    this.bytes += Buffer.byteLength(text) + 1;
    this.#lines++;
    this.#last = text;
    if (!line) {
      if (text.trim() !== '') this.damagedLine ??= this.#lines;
      return;
    }
    this.curves[line.kind].push(line);
    this.unscored[line.kind] += line.values.unscored ?? 0;
    this.trends = withLine(this.trends, line);
    this.spent = { steps: line.step, seconds: line.seconds, tokens: line.tokens };
  }

  /** A resumed run cuts the file back, and may since have written past where it ended. */
  async isStartOf(file: string): Promise<boolean> {
    if (this.#lines === 0) return true;
    const start = this.bytes - Buffer.byteLength(this.#last) - 1;
    for await (const text of linesOf(file, start)) return text === this.#last;
    return false;
  }
}

async function updated(known: Digest | undefined, file: string): Promise<Digest> {
  const { size = 0, mtimeMs } = (await stat(file).catch(() => undefined)) ?? {};
  const version = `${size}-${mtimeMs}`;
  if (known?.version === version) return known;
  const digest = known && (await known.isStartOf(file)) ? known : new Digest();
  for await (const text of linesOf(file, digest.bytes)) {
    // A line without its end is still being written, unless it is whole.
    if (digest.bytes + Buffer.byteLength(text) >= size && !metricsIn(text)) break;
    digest.add(text);
  }
  digest.version = version;
  return digest;
}

export class MetricsReader {
  readonly #digests = new Map<string, Promise<Digest>>();

  /** Reads of one file take turns. */
  read(file: string): Promise<Digest> {
    const earlier = Promise.resolve(this.#digests.get(file)).catch(() => undefined);
    const digest = earlier.then((known) => updated(known, file));
    this.#digests.set(file, digest);
    return digest;
  }
}
