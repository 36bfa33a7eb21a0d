/**
 * Offers a memory with default settings more recalls than it can serve, and counts those served in time.
 * docs/results/memory-speed.md has the method.
 * npm run bench -- memory-load [--times 4] [--seconds 60] [--entries 200]
 */
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { range } from '../src/core/arrays.js';
import { createRandom } from '../src/core/random.js';
import type { Memory } from '../src/memory/index.js';
import { MACHINE, quantile, threeDigits } from './lib/figures.js';
import { flag, readFlags } from './lib/flags.js';
import { inTemporaryFolder, runBenchmark } from './lib/running.js';

/** The memory's default. */
const DEADLINE_MS = 5000;
/** Enough to keep the embedder and the store busy, and too few to be refused. */
const CALLERS = 4;
const CAPACITY_SECONDS = 15;

const OPENINGS = ['I cannot find', 'Please cancel', 'I was charged twice for', 'How do I return', 'When will I get'];
const THINGS = ['the blue kettle', 'my winter boots', 'a desk lamp', 'the garden chairs', 'two train tickets'];
const DETAILS = [
  'It was meant as a birthday present.',
  'I wrote to you last week and have heard nothing since.',
  'The page shows an error each time that I try.',
];

const random = createRandom('memory-load');
let made = 0;

/** Model-written, of one to three sentences. The number makes each distinct, so that no cache can answer it. */
function nextTask(): string {
  const request = `${random.pick(OPENINGS)} ${random.pick(THINGS)} from order ${10_000 + made++}.`;
  return [request, ...random.shuffle(DETAILS).slice(0, random.int(3))].join(' ');
}

interface Outcome {
  served: boolean;
  ms: number;
  endedAt: number;
}

/** Timed from when it was due, so that a busy process cannot hide a wait. */
async function recall(memory: Memory, due = performance.now()): Promise<Outcome> {
  const { error } = await memory.recall(nextTask(), { unit: `customer-${made}` });
  const endedAt = performance.now();
  return { served: !error && endedAt - due <= DEADLINE_MS, ms: endedAt - due, endedAt };
}

/** Recalls a second, from callers that each wait for one before making the next. */
async function measureCapacity(memory: Memory, seconds: number): Promise<number> {
  const started = performance.now();
  let served = 0;
  const caller = async (): Promise<void> => {
    while (performance.now() - started < seconds * 1000) if ((await recall(memory)).served) served++;
  };
  await Promise.all(range(CALLERS).map(caller));
  return served / ((performance.now() - started) / 1000);
}

/** Poisson arrivals that wait for nothing. */
async function offer(memory: Memory, rate: number, until: number): Promise<Outcome[]> {
  const gap = (): number => (-1000 * Math.log(1 - random())) / rate;
  const outcomes: Promise<Outcome>[] = [];
  for (let due = performance.now(); due < until; due += gap()) {
    if (due > performance.now()) await sleep(due - performance.now());
    outcomes.push(recall(memory, due));
  }
  return Promise.all(outcomes);
}

function timesOf(outcomes: readonly Outcome[]) {
  const ms = (share: number): number =>
    threeDigits(
      quantile(
        outcomes.map((outcome) => outcome.ms),
        share,
      ),
    );
  return { n: outcomes.length, ...(outcomes.length > 0 && { medianMs: ms(0.5), p95Ms: ms(0.95), mostMs: ms(1) }) };
}

async function main(): Promise<object> {
  const { times, seconds, entries } = readFlags({
    times: flag.minutes.default(4),
    seconds: flag.count.default(60),
    entries: flag.count.default(200),
  });
  const built = new URL('../dist/memory/index.js', import.meta.url).href;
  const { openMemory }: typeof import('../src/memory/index.js') = await import(built);

  return inTemporaryFolder(async (folder) => {
    // Each refusal is counted below, and would otherwise be a warning too.
    const memory = await openMemory({ url: join(folder, 'memory.db'), onError: () => {} });
    try {
      console.error(`Filling a scope with ${entries} entries`);
      await memory.import(
        range(entries).map((index) => ({ intent: nextTask(), lesson: `Follow procedure ${index}.` })),
      );
      console.error('Measuring capacity');
      const capacity = await measureCapacity(memory, Math.min(seconds, CAPACITY_SECONDS));
      console.error(`Offering ${threeDigits(times * capacity)} recalls a second for ${seconds} s`);
      const until = performance.now() + seconds * 1000;
      const outcomes = await offer(memory, times * capacity, until);

      const served = outcomes.filter((outcome) => outcome.served);
      // What the queue serves after the last arrival would flatter the rate.
      const servedPerSecond = served.filter(({ endedAt }) => endedAt <= until).length / seconds;
      return {
        benchmark: 'memory-load',
        machine: MACHINE,
        tasks: 'model-written',
        ...{ entries, times, seconds, capacity, servedPerSecond },
        served: timesOf(served),
        refused: timesOf(outcomes.filter((outcome) => !outcome.served)),
        shareOfCapacity: servedPerSecond / capacity,
      };
    } finally {
      await memory.close();
    }
  });
}

await runBenchmark(main);
