// What a run's metrics say is going wrong. The terminal and the dashboard both fold `withLine` over the metrics and
// call `warningsOf`, so they agree, and neither keeps more than a few numbers however long the run is.
import { at, mean } from '../core/arrays.js';
import { isScored } from '../core/episode.js';
import { RunError } from '../core/errors.js';
import { commonestError } from '../rollout/rollout.js';
import type { Metrics } from './folder/format.js';
import type { StepResult } from './step.js';

export interface Warning {
  /** `solved` is a lack of signal that is no fault. */
  kind: 'no signal' | 'solved' | 'collapse' | 'no transfer';
  message: string;
}

/** One training metric so far. */
interface Trend {
  count: number;
  /** The first and the latest `WINDOW` values. */
  first: number[];
  latest: number[];
  /** The highest mean of a full window. */
  peak: number;
  lowest: number;
  /** The sum of squared changes from one step to the next, which measures noise whatever the trend. */
  jitter: number;
}

/** A held-out split's first and latest scores, with the training reward as it stood at the latest. */
interface HeldOut {
  first: Metrics;
  latest: Metrics;
  training: Trend;
}

export interface Trends {
  steps: number;
  /** How many of the latest steps in a row taught nothing. */
  silentSteps: number;
  /** No weights have been updated, and nothing has earned a reward that a memory could learn from. */
  barren: boolean;
  /** The model wrote the results that its training reward rests on. */
  imagined: boolean;
  reward: Trend;
  entropy: Trend;
  /** The share of attempts that succeeded. */
  solved: Trend;
  validation?: HeldOut;
  test?: HeldOut;
}

const WINDOW = 10;
const MOST_SILENT_STEPS = 5;
const ALL_BUT_SOLVED = 0.9;
/** Far past the usual 2, since a run is judged again after every step, and against the luckiest of its windows. */
const STANDARD_ERRORS = 4.5;
/** In nats: a choice between two tokens that goes the same way 99 times in 100. */
const NO_ENTROPY = 0.05;

const NO_TREND: Trend = { count: 0, first: [], latest: [], peak: -Infinity, lowest: Infinity, jitter: 0 };
export const NO_TRENDS: Trends = {
  steps: 0,
  silentSteps: 0,
  barren: true,
  imagined: false,
  reward: NO_TREND,
  entropy: NO_TREND,
  solved: NO_TREND,
};

function withValue(trend: Trend, value: number | undefined): Trend {
  if (value === undefined) return trend;
  const latest = [...trend.latest, value].slice(-WINDOW);
  return {
    count: trend.count + 1,
    first: trend.count < WINDOW ? latest : trend.first,
    latest,
    peak: latest.length === WINDOW ? Math.max(trend.peak, mean(latest)) : trend.peak,
    lowest: Math.min(trend.lowest, value),
    jitter: trend.jitter + (value - (trend.latest.at(-1) ?? value)) ** 2,
  };
}

const isSilent = ({ silent, updates, actorUpdates }: Metrics['values']): boolean =>
  silent === 1 || updates === 0 || actorUpdates === 0;

const hasReward = (values: Metrics['values']): boolean =>
  Object.keys(values).some((name) => name.startsWith('reward') && values[name] !== 0);

export function withLine(trends: Trends, line: Metrics): Trends {
  const { kind, values } = line;
  if (kind !== 'train') {
    return { ...trends, [kind]: { first: trends[kind]?.first ?? line, latest: line, training: trends.reward } };
  }
  // These warnings, and their advice, are about language models.
  if (values.simulatorSteps !== undefined) return trends;
  const isShare = values.reward !== undefined && values.reward <= 1;
  return {
    ...trends,
    steps: trends.steps + 1,
    silentSteps: isSilent(values) ? trends.silentSteps + 1 : 0,
    barren: trends.barren && values.updates === undefined && !hasReward(values),
    imagined: values.imagined === 1,
    reward: withValue(trends.reward, values.reward),
    entropy: withValue(trends.entropy, values.entropy),
    solved: withValue(trends.solved, values.success ?? (isShare ? values.reward : undefined)),
  };
}

const shown = (value: number): string => value.toFixed(2);
const isLongEnough = ({ count }: Trend): boolean => count >= 2 * WINDOW;
const riseOf = ({ first, latest }: Trend): number => mean(latest) - mean(first);
/** The most that two windows' means would differ by chance. */
const chanceOf = ({ jitter, count }: Trend): number => STANDARD_ERRORS * Math.sqrt(jitter / (count - 1) / WINDOW);
const solvesEverything = ({ solved }: Trends): boolean =>
  mean(solved.latest.slice(-MOST_SILENT_STEPS)) >= ALL_BUT_SOLVED;
const trainingReward = ({ imagined }: Trends): string => `${imagined ? 'imagined ' : ''}training reward`;

/** What to try, which names only settings that the method has, and so may be nothing. */
function advice(
  ownSettings: readonly string[],
  changes: { lower?: string[]; higher: string[] },
  ...others: string[]
): string {
  const either = new Intl.ListFormat('en-GB', { type: 'disjunction' });
  const ofSettings = Object.entries(changes).flatMap(([direction, names]) => {
    const own = names.filter((name) => ownSettings.includes(name));
    return own.length > 0 ? `a ${direction} ${either.format(own)}` : [];
  });
  const all = [...others, ...ofSettings];
  return all.length > 0 ? ` Try ${all.join(', or ')}.` : '';
}

function noSignal(trends: Trends, ownSettings: readonly string[]): string | undefined {
  if (trends.barren && isLongEnough(trends.reward)) {
    return 'No learning signal: nothing has earned a reward yet. Try `choices`, a stronger model or easier tasks.';
  }
  // A run that ends before the usual limit is judged on the steps that it had.
  const hasEnded = (trends.test?.latest.step ?? 0) > 0;
  const limit = hasEnded ? Math.min(trends.steps, MOST_SILENT_STEPS) : MOST_SILENT_STEPS;
  if (trends.silentSteps < Math.max(limit, 1)) return undefined;
  if (solvesEverything(trends) && trends.imagined) {
    return 'No learning signal in the latest steps, as every attempt succeeds in imagination. Check it against real tools.';
  }
  if (solvesEverything(trends)) {
    return 'No learning signal in the latest steps, as the model already solves its tasks. It needs harder ones.';
  }
  return (
    'No learning signal in the latest steps: the attempts at each task all earn the same reward.' +
    advice(ownSettings, { higher: ['groupSize', 'temperature', 'entropyWeight'] }, '`choices` or a warm start with sft')
  );
}

function rewardCollapse(trends: Trends, ownSettings: readonly string[]): string | undefined {
  const { reward } = trends;
  if (!isLongEnough(reward)) return undefined;
  const now = mean(reward.latest);
  const height = reward.peak - Math.min(reward.lowest, 0);
  if (reward.peak - now <= Math.max(height / 2, chanceOf(reward))) return undefined;
  return (
    `The run has collapsed: its ${trainingReward(trends)} fell from ${shown(reward.peak)} to ${shown(now)}.` +
    advice(ownSettings, { lower: ['learningRate'], higher: ['klWeight'] })
  );
}

/** A model that has grown sure of itself and better with it has only converged. */
function entropyCollapse(trends: Trends, ownSettings: readonly string[]): string | undefined {
  const { entropy, reward } = trends;
  // Without a signal nothing is computed, so entropy is last seen as it falls.
  const isStuck = trends.silentSteps >= MOST_SILENT_STEPS && entropy.count > 1;
  if (!(isStuck || isLongEnough(entropy)) || !isLongEnough(reward) || solvesEverything(trends)) return undefined;
  const [start, now] = isStuck
    ? [at(entropy.first, 0), mean(entropy.latest.slice(-1))]
    : [mean(entropy.first), mean(entropy.latest)];
  const floor = isStuck ? start / 4 : Math.min(NO_ENTROPY, start / 10);
  if (now >= floor || riseOf(reward) > chanceOf(reward) / 2) return undefined;
  return (
    `The run has collapsed onto the same replies: entropy fell from ${shown(start)} to ${shown(now)}, and the ` +
    `reward did not rise.${advice(ownSettings, { lower: ['learningRate'], higher: ['entropyWeight', 'temperature'] })}`
  );
}

function noTransfer(trends: Trends): string | undefined {
  const { validation, test } = trends;
  const heldOut = (test?.latest.step ?? -1) >= (validation?.latest.step ?? 0) ? test : validation;
  if (!heldOut || heldOut.first === heldOut.latest || !isLongEnough(heldOut.training)) return undefined;
  const { training, first, latest } = heldOut;
  const [before, { reward: after, high }] = [first.values.reward, latest.values];
  if (before === undefined || after === undefined || high === undefined) return undefined;
  const [rise, now] = [riseOf(training), mean(training.latest)];
  // Training samples and evaluation is greedy, so a training reward may rise only to where the held-out one began.
  const isLeftBehind = high < now && high - before < rise && after - before < rise / 4;
  if (rise <= chanceOf(training) || !isLeftBehind) return undefined;
  return (
    `The run gains in training but not on held-out tasks: ${trainingReward(trends)} went from ${shown(now - rise)} to ` +
    `${shown(now)}, and ${latest.kind} reward from ${shown(before)} to ${shown(after)}. It may be learning its ` +
    'training tasks by heart, or a flaw in the reward. Read some episodes, and try more varied tasks.'
  );
}

/** `ownSettings` are the names of the method's settings. */
export function warningsOf(trends: Trends, ownSettings: readonly string[] = []): Warning[] {
  const findings = [
    [solvesEverything(trends) && !trends.imagined ? 'solved' : 'no signal', noSignal(trends, ownSettings)],
    ['collapse', rewardCollapse(trends, ownSettings) ?? entropyCollapse(trends, ownSettings)],
    ['no transfer', noTransfer(trends)],
  ] as const;
  return findings.flatMap(([kind, message]) => (message === undefined ? [] : { kind, message }));
}

const MOST_UNSCORED_STEPS = 3;

/** Watches a run's steps, to warn of one that is not learning and to stop one that cannot. */
export class Health {
  readonly #given = new Set<string>();
  #steps = 0;
  #unscoredSteps = 0;
  #trends = NO_TRENDS;
  #cause = '';

  constructor(
    private readonly warn: (message: string) => void,
    private readonly ownSettings: readonly string[] = [],
  ) {}

  observe({ episodes: all }: StepResult): void {
    this.#steps++;
    const episodes = all.filter(({ aside }) => !aside);
    const unscored = episodes.filter((episode) => !isScored(episode));
    this.#cause = commonestError(unscored) ?? '';
    const message = `Some training episodes could not be scored, and are not learnt from. ${this.#cause}`;
    if (unscored.length > 0) this.#warnOnce('unscored', message);
    const failed = commonestError(all.filter(({ aside }) => aside));
    if (failed !== undefined) this.#warnOnce('aside', `The model could not write some of its lessons. ${failed}`);
    this.#unscoredSteps = episodes.length > 0 && unscored.length === episodes.length ? this.#unscoredSteps + 1 : 0;
    this.#judge(MOST_UNSCORED_STEPS);
  }

  /** Takes in the metrics from before a resume, without a word. */
  recall(line: Metrics): void {
    this.#trends = withLine(this.#trends, line);
  }

  /** Gives each kind of warning once, when it first holds. */
  read(line: Metrics): void {
    this.recall(line);
    for (const { kind, message } of warningsOf(this.#trends, this.ownSettings)) this.#warnOnce(kind, message);
  }

  /** A run too short to reach the usual limit is judged on the steps that it had. */
  finish(): void {
    if (this.#steps > 0) this.#judge(this.#steps);
  }

  #warnOnce(kind: string, message: string): void {
    if (!this.#given.has(kind)) this.warn(message);
    this.#given.add(kind);
  }

  #judge(mostUnscored: number): void {
    if (this.#unscoredSteps >= mostUnscored) throw new RunError(`No training episode could be scored. ${this.#cause}`);
  }
}
