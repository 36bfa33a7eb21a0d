/**
 * Times a whole recall with the default embedder, beside the last release and beside mem0 with the same embedder.
 * docs/results/memory-speed.md has the method.
 * npm run bench -- whole-recall [--entries 100000] [--stores DIR] [--build-only] [--no-mem0]
 * --stores keeps the stores for another run.
 */
import { fork } from 'node:child_process';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { root } from '../scripts/lib/processes.js';
import { at, range, sum } from '../src/core/arrays.js';
import { toEmbedder } from '../src/models/open.js';
import { cacheFolder } from '../src/platform/paths.js';
import { MACHINE, quantile, threeDigits } from './lib/figures.js';
import { flag, readFlags } from './lib/flags.js';
import { builtRelease, RELEASE } from './lib/release.js';
import { inTemporaryFolder, runBenchmark } from './lib/running.js';
import { installMem0, MEM0_VERSION } from './recall/mem0.js';
import { CorpusAround, type Side, storeFor } from './whole-recall/stores.js';
import { LENGTHS, type Length, taskWriter } from './whole-recall/tasks.js';
import type { Job, Timings } from './whole-recall/trial.js';

const ROUNDS = 3;
/** Tasks in a round. */
const COUNTS: Record<Length, number> = { short: 100, medium: 2, long: 5, longest: 1 };
/** Its searches take many seconds, so it skips the last round. It keeps nothing between searches that needs warming. */
const MEM0_ROUNDS = 2;
const MEM0_COUNTS: Record<Length, number> = { short: 1, medium: 0, long: 1, longest: 0 };
const REAL_VECTORS = 200;
const GROWTH = 10;

const flags = readFlags({
  entries: flag.count.default(100_000),
  stores: flag.text,
  'build-only': flag.switch,
  'no-mem0': flag.switch,
});
const lengths = Object.keys(LENGTHS) as Length[];
const writeTask = taskWriter();
const buildOf = (clone: string): Side => ({ build: pathToFileURL(join(clone, 'dist/memory/index.js')).href });

async function start(name: string, job: Job) {
  const child = fork(new URL('whole-recall/trial.js', import.meta.url), { execArgv: [] });
  const ask = (message: Job | string[]) =>
    new Promise<Timings>((succeed, fail) => {
      child.removeAllListeners('exit').once('exit', () => fail(new Error(`${name} failed: see the messages above.`)));
      child.once('message', succeed).send(message);
    });
  await ask(job);
  const isMem0 = 'mem0' in job;
  const [firstMs] = isMem0 ? [] : (await ask([writeTask('short')])).ms;
  const rounds: Record<Length, Timings[]> = { short: [], medium: [], long: [], longest: [] };
  return {
    name,
    child,
    ask,
    firstMs,
    rounds,
    counts: isMem0 ? MEM0_COUNTS : COUNTS,
    lastRound: isMem0 ? MEM0_ROUNDS : ROUNDS,
  };
}
type Arm = Awaited<ReturnType<typeof start>>;

const timesOf = (rounds: readonly Timings[]): number[] => rounds.flatMap(({ ms }) => ms);
const medianOf = (rounds: readonly Timings[]): number => quantile(timesOf(rounds), 0.5);
const peakOf = ({ rounds }: Arm): number =>
  Math.max(...lengths.flatMap((length) => rounds[length]).map(({ peakMb }) => peakMb));

/** A figure for each length of task that the arm was given. */
const byLength = <T>({ rounds }: Arm, figure: (rounds: Timings[], length: Length) => T) =>
  Object.fromEntries(
    lengths.flatMap((length) => (rounds[length].length ? [[length, figure(rounds[length], length)]] : [])),
  );

function summarise(arm: Arm, ours: Arm) {
  const figures = byLength(arm, (rounds, length) => ({
    n: timesOf(rounds).length,
    medianMs: threeDigits(medianOf(rounds)),
    p95Ms: threeDigits(quantile(timesOf(rounds), 0.95)),
    cpuMs: threeDigits(sum(rounds.map(({ cpuMs }) => cpuMs)) / timesOf(rounds).length),
    overOurs: threeDigits(medianOf(rounds) / medianOf(ours.rounds[length])),
    byRound: rounds.map((round, index) => threeDigits(medianOf([round]) / medianOf([at(ours.rounds[length], index)]))),
  }));
  return { firstMs: arm.firstMs && threeDigits(arm.firstMs), peakMb: threeDigits(peakOf(arm)), ...figures };
}

async function measure(home: string) {
  const { entries } = flags;
  const sides: [name: string, side: Side, entries: number][] = [
    ['seasoned', buildOf(root), entries],
    ['tenth', buildOf(root), Math.ceil(entries / GROWTH)],
    ['release', buildOf(await builtRelease()), entries],
  ];
  if (!flags['no-mem0']) sides.push(['mem0', { mem0: await installMem0(cacheFolder()) }, entries]);
  const real = await toEmbedder().embed(range(REAL_VECTORS).map((index) => writeTask(index % 10 ? 'short' : 'long')));
  const jobs = new Map<string, Job>();
  for (const [name, side, size] of sides) {
    const corpus = new CorpusAround(size, real);
    const path = await storeFor(join(home, `${name}-${size}`), side, corpus);
    jobs.set(name, { ...side, path, scope: corpus.scopeOf(0) });
  }
  if (flags['build-only']) return { benchmark: 'whole-recall', built: home };

  const arms: Arm[] = [];
  for (const [name, job] of jobs) arms.push(await start(name, job));
  for (const round of range(ROUNDS)) {
    console.error(`Round ${round + 1} of ${ROUNDS}`);
    for (const length of lengths) {
      const tasks = range(COUNTS[length]).map(() => writeTask(length));
      for (const { ask, rounds, counts, lastRound } of arms)
        if (counts[length] > 0 && round < lastRound) rounds[length].push(await ask(tasks.slice(0, counts[length])));
    }
  }
  for (const { child } of arms) child.disconnect();

  const [ours, tenth, release] = [at(arms, 0), at(arms, 1), at(arms, 2)];
  const over = (arm: Arm, length: Length): number => medianOf(arm.rounds[length]) / medianOf(ours.rounds[length]);
  return {
    ...{ benchmark: 'whole-recall', machine: MACHINE, entries, vectors: 'synthetic', tasks: 'model-written' },
    peers: { release: RELEASE, mem0: jobs.has('mem0') ? MEM0_VERSION : undefined },
    ...Object.fromEntries(arms.map((arm) => [arm.name, summarise(arm, ours)])),
    growth: {
      entries: GROWTH,
      time: byLength(ours, (_, length) => threeDigits(1 / over(tenth, length))),
      memory: threeDigits(peakOf(ours) / peakOf(tenth)),
    },
    peakMb: threeDigits(peakOf(ours)),
    ratio: threeDigits(Math.min(over(release, 'short'), over(release, 'long'))),
  };
}

await runBenchmark(() => (flags.stores ? measure(resolve(flags.stores)) : inTemporaryFolder(measure)));
