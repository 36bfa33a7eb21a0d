// Follows a run's `metrics.jsonl`. Each line is read once, and folded into summaries of a fixed size.
import { stat } from 'node:fs/promises';
import { metricsIn, type Spent } from '../../runs/format.js';
import { linesOf } from '../../runs/lines.js';
import { NO_TRENDS, withLine } from '../../runs/warnings.js';
import { Thinned } from './curves.js';

class Digest {
  readonly curves = { train: new Thinned(), validation: new Thinned(), test: new Thinned() };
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
