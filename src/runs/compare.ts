// Sets runs side by side, and pools those that differ only in their seed.
import { join } from 'node:path';
import { at, groupBy, mean } from '../core/arrays.js';
import { overSeeds, type Score } from '../core/statistics.js';
import { namesIn } from '../platform/files.js';
import { RunFolder } from './folder/folder.js';
import type { RunRecord, Spent } from './folder/format.js';
import { type Change, pairedGain, partsOver, type TaskScore } from './folder/scores.js';
import { fixedSettingsOf } from './settings.js';
import { haveSameTasks } from './tasks.js';

interface Run {
  path: string;
  record: RunRecord;
  after: TaskScore[];
}

/** Runs that differ only in their seed. Scores are absent until a run has finished. */
export interface Arm {
  runs: string[];
  method: string;
  environment: string;
  model: string;
  /** The person whose part a script played. */
  simulated?: string;
  seeds: number[];
  status: RunRecord['status'];
  /** The mean over seeds. */
  spent: Spent;
  before?: Score;
  after?: Score;
  gain?: Score;
  parts?: Record<string, Change>;
  /** Its `after` minus the first arm's, paired by task. Absent where their test tasks differ. */
  versusFirst?: Score;
}

/** The run at a path, or the runs directly inside it, as `--seeds` leaves them. */
export async function runsAt(path: string): Promise<RunFolder[]> {
  const folder = new RunFolder(path);
  if (folder.exists) return [folder];
  const names = (await namesIn(folder.path)).sort((left, right) => left.localeCompare(right, 'en', { numeric: true }));
  const inside = names.map((name) => new RunFolder(join(path, name))).filter(({ exists }) => exists);
  return inside.length > 0 ? inside : [folder];
}

function armKey({ path, record }: Run): string {
  if (record.status !== 'finished') return path;
  const { method, environment, model, proposer, budget } = record;
  const { settings, fingerprints, contents } = environment;
  const what = [method.name, method.source, settings, fingerprints, contents, model, proposer];
  return JSON.stringify([what, fixedSettingsOf(record), budget]);
}

/** Why two arms have no paired difference. */
export type Unpaired = 'other tasks' | 'unfinished' | 'imagined' | 'other seeds';

function versus(runs: readonly Run[], first: readonly Run[]): Score | Unpaired {
  const [one, other] = [at(runs, 0).record, at(first, 0).record];
  if (!haveSameTasks(one.environment, other.environment, 'test')) return 'other tasks';
  if (!one.after || !other.after || [...runs, ...first].some(({ record }) => !record.after)) return 'unfinished';
  if (one.after.imagined !== other.after.imagined) return 'imagined';
  const bySeed = new Map(first.map((run) => [run.record.seed, run]));
  const pairs = runs.flatMap((run) => {
    const rival = first.length === 1 ? first[0] : bySeed.get(run.record.seed);
    return rival ? [pairedGain(rival.after, run.after)] : [];
  });
  return pairs.length === runs.length ? overSeeds(pairs, 'gain') : 'other seeds';
}

async function readRun(folder: RunFolder): Promise<Run> {
  const record = await folder.readRecord();
  return { path: folder.path, record, after: record.after ? (await folder.readScores('after')).tasks : [] };
}

/** The `versusFirst` of one arm's runs against another's, or why there is none. */
export async function pairedDifference(
  runs: readonly RunFolder[],
  first: readonly RunFolder[],
): Promise<Score | Unpaired> {
  return versus(await Promise.all(runs.map(readRun)), await Promise.all(first.map(readRun)));
}

function armOf(runs: readonly Run[], first: readonly Run[]): Arm {
  const records = runs.map(({ record }) => record);
  const { method, environment, model, status, simulated } = at(records, 0);
  const pooled = (name: 'before' | 'after' | 'gain'): Score | undefined => {
    const scores = records.flatMap((record) => record[name] ?? []);
    return scores.length > 0 ? overSeeds(scores, name) : undefined;
  };
  const spent = (name: keyof Spent): number => mean(records.map((record) => record.spent[name]));
  const difference = runs === first ? undefined : versus(runs, first);
  return {
    runs: runs.map(({ path }) => path),
    method: method.name,
    environment: environment.name,
    model: model.name,
    simulated,
    seeds: records.map(({ seed }) => seed),
    status,
    spent: { steps: spent('steps'), seconds: spent('seconds'), tokens: spent('tokens') },
    before: pooled('before'),
    after: pooled('after'),
    gain: pooled('gain'),
    parts: partsOver(records),
    versusFirst: typeof difference === 'object' ? difference : undefined,
  };
}

/**
 * Compares runs, or folders of seeds, with the first. It gives the figures of `seasoned compare`.
 *
 * @example
 * const [baseline, other] = await compare(['runs/grpo', 'runs/erl']);
 * console.log(other?.versusFirst);
 */
export async function compare(paths: readonly string[]): Promise<Arm[]> {
  const runs = new Map<string, Run>();
  for (const folder of (await Promise.all(paths.map(runsAt))).flat()) runs.set(folder.path, await readRun(folder));
  // A second run of one seed is a repeat and not a new sample, so it goes in an arm of its own.
  const repeats = groupBy(runs.values(), (run) => `${armKey(run)} ${run.record.seed}`);
  const repeatOf = (run: Run) => repeats.get(`${armKey(run)} ${run.record.seed}`)?.indexOf(run);
  const arms = [...groupBy(runs.values(), (run) => `${armKey(run)} ${repeatOf(run)}`).values()];
  return arms.map((arm) => armOf(arm, at(arms, 0)));
}
