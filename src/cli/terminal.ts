// What the commands print: text, JSON, tables and the progress bar.
import type { OnProgress, Progress } from '../core/progress.js';
import type { Score } from '../core/statistics.js';

const writeOut = process.stdout.write.bind(process.stdout);

/** Data and models can write anything, and none of it may drive the terminal. */
export function plain(text: string): string {
  return text.replace(/[^\P{Cc}\n\t]/gu, '');
}

export function print(text: string): void {
  writeOut(`${plain(text)}\n`);
}

export function printJson(value: unknown): void {
  writeOut(`${JSON.stringify(value)}\n`);
}

/** Sends whatever else would be printed, such as an environment's `console.log`, to standard error. */
export function reserveOutput(): void {
  process.stdout.write = process.stderr.write.bind(process.stderr);
}

export async function flushOutput(): Promise<void> {
  await new Promise((resolve) => writeOut('', resolve));
  await new Promise((resolve) => process.stderr.write('', resolve));
}

export function table(rows: readonly (readonly string[])[]): string {
  const widths: number[] = [];
  for (const row of rows)
    for (const [column, { length }] of row.entries()) widths[column] = Math.max(widths[column] ?? 0, length);
  return rows
    .map((row) =>
      row
        .map((cell, column) => cell.padEnd(widths[column] ?? 0))
        .join('  ')
        .trimEnd(),
    )
    .join('\n');
}

export function formatScore(score: Score | undefined, signed = false): string {
  if (!score) return '-';
  const number = (value: number): string => `${signed && value >= 0 ? '+' : ''}${value.toFixed(3)}`;
  const interval = Number.isFinite(score.low) ? `${number(score.low)} to ${number(score.high)}` : 'no interval';
  return `${number(score.mean)} (${interval})${score.imagined ? ' imagined' : ''}`;
}

export function formatDuration(seconds: number): string {
  const whole = Math.round(seconds);
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  if (hours > 0) return `${hours}h ${minutes}m`;
  return minutes > 0 ? `${minutes}m ${whole % 60}s` : `${whole}s`;
}

const BAR_WIDTH = 16;
const ERASE_LINE = '\r\x1b[K';

interface Output {
  write(text: string): unknown;
  isTTY?: boolean;
  columns?: number;
}

/** Shows progress as a live bar in a terminal, and as a line every ten seconds in a log. */
export class ProgressView {
  #work: { label: string; since: number; from: number; shownAt: number; endsAt?: number } | undefined;
  #bar = '';

  constructor(
    private readonly output: Output = process.stderr,
    private readonly now: () => number = () => performance.now(),
  ) {}

  readonly show: OnProgress = (progress) => {
    if (progress.kind === 'work') return this.#showWork(progress);
    const text = `${progress.kind === 'warning' ? 'Warning: ' : ''}${plain(progress.message)}\n`;
    this.output.write(this.#bar ? ERASE_LINE + text + this.#bar : text);
  };

  clear(): void {
    if (this.#bar) this.output.write(ERASE_LINE);
    this.#bar = '';
  }

  #showWork({ label, done, total, atOnce, detail }: Progress & { kind: 'work' }): void {
    const [share, now] = [total > 0 ? done / total : 1, this.now()];
    if (this.#work?.label !== label) this.#work = { label, since: now, from: share, shownAt: Number.NEGATIVE_INFINITY };
    const work = this.#work;
    // The first of many that began together has taken nearly the time of them all, so only whole batches give a rate.
    if (share > work.from && (atOnce === undefined || done % atOnce === 0)) {
      work.endsAt = now + ((now - work.since) / (share - work.from)) * (1 - share);
    }
    if (share < 1 && now - work.shownAt < (this.output.isTTY ? 50 : 10_000)) return;
    work.shownAt = now;

    const bar = '#'.repeat(Math.floor(share * BAR_WIDTH)).padEnd(BAR_WIDTH, '-');
    const left = ((work.endsAt ?? now) - now) / 1000;
    const time = share < 1 && left > 0 ? `${formatDuration(left)} left` : '';
    const line = plain([`${label} [${bar}]`, time, detail].filter(Boolean).join('  '));
    if (this.output.isTTY) {
      this.#bar = line.slice(0, (this.output.columns || 80) - 1);
      this.output.write(ERASE_LINE + this.#bar);
      if (share >= 1) this.clear();
    } else this.output.write(`${line}\n`);
    if (share >= 1) this.#work = undefined;
  }
}
