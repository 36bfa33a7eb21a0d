// Chooses what a round trains on and what it is tested on, and fixes the terms of its canary from the log so far.
import { at, clamp, groupBy, mean } from '../core/arrays.js';
import type { Context } from '../memory/context.js';
import type { Memory } from '../memory/types.js';
import type { Logged, RoundDraft, RoundPlan } from '../memory/versions/store.js';
import type { VersionKind } from '../memory/versions/types.js';
import { canJudge, classOf, type Example, exampleOf, type Source } from './examples.js';
import { safeToTrain } from './privacy.js';
import { FEWEST_EXAMPLES, type LoopSettings } from './settings.js';

const PAGE = 200;
/** The newest share of the examples is held out. A student's threshold is set there too, which takes more. */
const HELD_OUT = { share: 0.2, most: 100, mostForStudent: 400 };
const MOST_REGRESSIONS = 200;
/** A unit's examples count up to this many times the average unit's. */
const FAIR_SHARES = 3;
/** With fewer units than this, a busy one is no outlier: it may be the app's one real user. */
const MANY_UNITS = 20;
/** So many times a round's examples are read, at most, to get past a flood from a few units. */
const FARTHEST = 5;
/** The memory's answer is trained on when it expects at least this reward of it. */
const SURE = 0.6;
/** Rated units for a canary. To show that a student is as good as its teacher, to within 2 points, takes thousands. */
export const PATIENCE = { least: 300, most: 2000, student: 12_000 };

type Kind = Exclude<VersionKind, 'base'>;

/** Weights learn their examples by heart, so those must be safe. Instructions are checked once written, and need scores. */
const fitFor = (kind: Kind, examples: readonly Example[]): Example[] =>
  kind === 'weights' ? safeToTrain(examples) : examples.filter(canJudge);

export interface Planning {
  memory: Memory;
  context: Context;
  scope: string;
  settings: LoopSettings;
  fingerprint: string;
  isStudent: boolean;
  /** Default `weights`. */
  kind?: Kind;
  /** The newest recall that may be trained on. */
  trainTo?: number;
  signal?: AbortSignal;
}

const unitsIn = (items: readonly { unit: string | undefined }[]): number => new Set(items.map(({ unit }) => unit)).size;

/** Each unit's first few, so that a handful of busy or hostile ones can neither make a candidate nor pass it. */
export function fairly<T extends { unit: string | undefined }>(items: readonly T[]): T[] {
  const byUnit = [...groupBy(items, ({ unit }) => unit).values()];
  const most = Math.ceil((FAIR_SHARES * items.length) / byUnit.length);
  const isKept = new Set(byUnit.flatMap((own) => own.slice(0, most)));
  const kept = items.filter((item) => isKept.has(item));
  // What has gone had raised the average.
  return kept.length < items.length && byUnit.length >= MANY_UNITS ? fairly(kept) : kept;
}

async function newestLogged(
  { context, scope, settings: { roundExamples } }: Planning,
  unrated: boolean,
  before: number,
): Promise<Logged[]> {
  const found: Logged[] = [];
  const isEnough = (): boolean => unitsIn(found) >= MANY_UNITS && fairly(found).length >= roundExamples;
  for (let isFull = true; isFull && found.length < FARTHEST * roundExamples && !isEnough(); ) {
    const query = { scope, now: context.now(), unrated, before: found.at(-1)?.key ?? before, limit: PAGE };
    const page = await context.store.loggedPage(query);
    found.push(...page);
    isFull = page.length === PAGE;
  }
  return fairly(found).slice(0, roundExamples);
}

/** The choice that the memory is sure of, unless that is the very one that failed here. */
async function inferredFor({ memory, scope, signal }: Planning, example: Example): Promise<string | undefined> {
  const { task, choices, source, served } = example;
  if (!choices) return undefined;
  signal?.throwIfAborted();
  const { suggestion = '', scores = {} } = await memory.search(task, { scope, choices });
  const isSure = (scores[suggestion] ?? 0) >= SURE && !(source === 'failure' && suggestion === served?.content);
  return isSure ? suggestion : undefined;
}

/** The place among its choices of an answer that the memory worked out. */
const placeOf = (example: Example): number | undefined =>
  example.source === 'memory' ? example.offered?.indexOf(classOf(example) ?? '') : undefined;

/** A canary's terms must not depend on its own outcomes, so they come from the traffic before it. */
export function termsOf(
  logged: readonly Logged[],
  trained: number,
  { settings, isStudent }: Pick<Planning, 'settings' | 'isStudent'>,
): RoundPlan['terms'] {
  const { unratedReward } = settings;
  const delays = logged.flatMap(({ delayMs }) => delayMs ?? []).sort((left, right) => left - right);
  const rewards = logged.flatMap(({ reward }) => reward ?? unratedReward ?? []);
  return {
    waitMs: Math.round(Math.max(2 * (delays[Math.floor(0.9 * delays.length)] ?? 600_000), 1000)),
    units: unitsIn(logged),
    // While the log is small, it soon grows enough for a better candidate.
    patience: isStudent && trained >= PATIENCE.most ? PATIENCE.student : clamp(trained, PATIENCE.least, PATIENCE.most),
    meanReward: rewards.length > 0 ? mean(rewards) : 0.5,
    unratedReward,
  };
}

/** A draft, or else how many examples there are to train on, which is too few. */
export async function planRound(planning: Planning): Promise<RoundDraft | { usable: number }> {
  const { context, scope, settings, isStudent, fingerprint, trainTo, kind = 'weights' } = planning;
  const examplesOf = (rows: readonly Logged[]): Example[] =>
    rows.flatMap((row) => exampleOf(row, context.settings.successReward) ?? []);
  // The second read finds rated recalls that a flood of unrated ones would hide.
  const read = async (before = Number.MAX_SAFE_INTEGER): Promise<Logged[]> => {
    const [rated, any] = [await newestLogged(planning, false, before), await newestLogged(planning, true, before)];
    return [...new Map([...rated, ...any].map((row) => [row.key, row])).values()].sort(
      (left, right) => right.key - left.key,
    );
  };
  const logged = await read();
  const regressions = examplesOf(
    await context.store.regressions({ scope, now: context.now(), limit: MOST_REGRESSIONS }),
  );
  const isRegression = new Set(regressions.map(({ key }) => key));
  const usable = (rows: readonly Logged[]): Example[] =>
    fairly(examplesOf(rows).filter(({ key }) => !isRegression.has(key)));
  const isTeachers = ({ source, byStudent }: Example): boolean => isStudent && source === 'unrated' && !byStudent;

  const recent = usable(logged);
  const known = recent.filter((example) => example.source !== 'unrated' || isTeachers(example));
  const size = Math.min(Math.ceil(HELD_OUT.share * known.length), HELD_OUT[isStudent ? 'mostForStudent' : 'most']);
  const later = known.slice(0, size);
  const end = Math.min(later.at(-1)?.key ?? 0, (trainTo ?? Infinity) + 1);
  const rows = trainTo === undefined ? logged : await read(end);
  const earlier = (rows === logged ? recent : usable(rows)).filter(({ key }) => key < end);

  const taught = earlier.filter((one) => one.source === 'correction' || one.source === 'reward' || isTeachers(one));
  const found = fitFor(kind, taught.slice(0, settings.roundExamples));
  let held = Math.min(taught.length, settings.roundExamples) - found.length;
  const rowOf = new Map(rows.map((row) => [row.key, row]));
  for (const example of earlier.filter((one) => ['failure', 'unrated'].includes(one.source) && !isTeachers(one))) {
    const choice = found.length < settings.roundExamples ? await inferredFor(planning, example) : undefined;
    const inferred = choice && exampleOf(rowOf.get(example.key) as Logged, context.settings.successReward, choice);
    if (inferred && inferred.source === 'memory') found.push(inferred);
  }
  // Just what `examplesIn` will give, or a round could give up its plan as soon as it began, again and again.
  const train = fitFor(kind, found);
  held += found.length - train.length;
  if (train.length < FEWEST_EXAMPLES * (1 - HELD_OUT.share)) return { usable: train.length };

  const counted = (source: Source): number => train.filter((example) => example.source === source).length;
  return {
    kind,
    readTo: at(logged, 0).key,
    plan: {
      fingerprint,
      train: train.map((example) => ({ key: example.key, choice: placeOf(example) })),
      // Prose cannot be scored, and a little of it still shows a recital or an empty reply.
      test: [...(later.some(canJudge) ? later : later.slice(0, 20)), ...regressions].map(({ key }) => key),
      terms: termsOf(logged, train.length, planning),
    },
    trainedOn: {
      corrections: counted('correction'),
      rewarded: counted('reward'),
      inferred: counted('memory'),
      unrated: counted('unrated'),
      units: unitsIn(train),
      private: kind === 'weights' ? held : 0,
    },
  };
}

/** The examples of a plan that are still kept. One whose outcome has since been taken back is no longer trained on. */
export async function examplesIn(
  context: Context,
  scope: string,
  plan: RoundPlan,
  kind: Kind = 'weights',
): Promise<Record<'train' | 'test', Example[]>> {
  const inferred = new Map(plan.train.map(({ key, choice }) => [key, choice]));
  const load = async (keys: readonly number[]): Promise<Example[]> =>
    (await context.store.loggedByKey({ scope, keys, now: context.now() })).flatMap((row) => {
      const choice = inferred.get(row.key);
      return (
        exampleOf(row, context.settings.successReward, choice === undefined ? undefined : row.choices?.[choice]) ?? []
      );
    });
  const train = (await load([...inferred.keys()])).filter(({ source }) => source !== 'failure');
  return { train: fitFor(kind, train), test: await load(plan.test) };
}
