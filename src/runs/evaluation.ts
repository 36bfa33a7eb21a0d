// One evaluation: runs the attempts, and sums their rewards up as scores with intervals.
import { at, groupBy, mean, range } from '../core/arrays.js';
import type { Task } from '../core/environment.js';
import { type Episode, isScored, meanMetrics, type ScoredEpisode } from '../core/episode.js';
import { RunError } from '../core/errors.js';
import type { Usage } from '../core/model.js';
import type { OnProgress } from '../core/progress.js';
import { imaginedIfAny, rateOf, type Score, scoreOf } from '../core/statistics.js';
import { isSmall } from '../environments/compact-prompts.js';
import type { AnyRolloutContext, Attempt } from '../rollout/attempt.js';
import { wasCutOff } from '../rollout/hosted.js';
import { wholeAttempts } from '../rollout/rehearsal.js';
import { commonestError, countTools, type Rollout, rolloutOn, type ToolCounts, usageOf } from '../rollout/rollout.js';
import type { Scored, TaskScore } from './folder/scores.js';
import type { Learner } from './method.js';
import type { Policy } from './policy.js';
import type { RunSettings } from './settings.js';

export interface Evaluation extends Scored {
  /** Scores for each way of evaluating, and for seen and unseen families, where there are several. */
  parts: Record<string, Scored>;
  /** The means of the environment's own metrics. */
  metrics: Record<string, number>;
  /** The environment's own rates, if it has any. */
  rates?: Record<string, Score>;
  /** Episodes left out because they could not be scored. */
  unscored: number;
  /** With a memory or skills: how many tasks were shown something. */
  recalled?: number;
  /** With a memory or skills: how many tasks had lessons that were learnt from themselves, which they were not shown. */
  overlap?: number;
  usage: Usage;
  /** Totals over all that were run, where there were tools. */
  tools?: ToolCounts;
  /** All that were run, which for some methods is more than those that were scored. */
  episodes: Episode[];
}

interface EvaluationPlan {
  context: AnyRolloutContext;
  tasks: readonly Task[];
  /** The training tasks, which tell whether families are held out. */
  trained: readonly Task[];
  settings: RunSettings;
  policy: Pick<Policy, 'concurrency' | 'parameters'> | undefined;
  label: string;
  learner?: Pick<Learner, 'evaluate'>;
  onProgress?: OnProgress;
}

function checkScored(episodes: readonly Episode[], onProgress: OnProgress | undefined): void {
  const unscored = episodes.filter((episode) => !isScored(episode));
  if (unscored.length === episodes.length) {
    throw new RunError(`No episode could be scored. ${commonestError(unscored) ?? ''}`.trim());
  }
  const overruns = episodes.filter((episode) => isScored(episode) && episode.stop !== 'done');
  const cutOff = episodes.filter((episode) => isScored(episode) && episode.calls.some(wasCutOff));
  for (const [odd, fate] of [
    [unscored, `could not be scored and are left out. ${commonestError(unscored)}`],
    [overruns, `overran a limit and count as failures. ${commonestError(overruns)}`],
    [cutOff, 'were scored on a reply that was cut off. For longer replies, raise maxTokens.'],
  ] as const) {
    const message = `${odd.length} of ${episodes.length} episodes ${fate}`;
    if (odd.length > 0) onProgress?.({ kind: 'warning', message });
  }
}

function scoreAll(ways: [string, Episode[]][], { context, tasks, trained }: EvaluationPlan) {
  const trainedFamilies = new Set(trained.map(({ family }) => family));
  const isUnseen = ({ family }: Pick<Task, 'family'>): boolean =>
    family !== undefined && trained.length > 0 && !trainedFamilies.has(family);
  const byTask = (episodes: readonly Episode[], measure: (episode: ScoredEpisode) => number): TaskScore[] =>
    [...groupBy(episodes.filter(isScored), ({ task }) => task)].map(([task, samples]) => ({
      task,
      value: mean(samples.map(measure)),
      cluster: context.environment.clusterByFamily || isUnseen(at(samples, 0)) ? at(samples, 0).family : undefined,
      ...imaginedIfAny(samples),
    }));
  const score = (episodes: readonly Episode[]): Scored => {
    const scores = byTask(episodes, ({ reward }) => reward);
    return { ...scoreOf(scores), tasks: scores };
  };
  const main = at(ways, 0)[1];
  const rates = Object.entries(context.environment.rates ?? {}).flatMap(([name, [part, whole]]) => {
    // An episode that overran may have no metrics, and leaving it out would flatter the model.
    const wholes = byTask(main, ({ metrics, stop }) => metrics?.[whole] ?? Number(stop !== 'done'));
    const counts = byTask(main, ({ metrics }) => metrics?.[part] ?? 0)
      .map((task, index) => ({ ...task, whole: at(wholes, index).value }))
      .filter((task) => task.whole > 0);
    return counts.length > 0 ? [[name, rateOf(counts)] as const] : [];
  });
  const isMixed = new Set(tasks.map(isUnseen)).size > 1;
  const parts = ways.flatMap(([way, episodes]) => {
    const kindOf = (episode: Episode): string => (isUnseen(episode) ? 'unseen families' : 'seen families');
    const groups = groupBy(episodes.filter(isScored), (episode) =>
      [way, isMixed && kindOf(episode)].filter(Boolean).join(', '),
    );
    return [...groups].filter(([name]) => name !== '').map(([name, members]) => [name, score(members)] as const);
  });
  return {
    ...score(main),
    parts: Object.fromEntries(parts),
    ...(rates.length > 0 && { rates: Object.fromEntries(rates) }),
  };
}

function rehearsedFirst(attempt: Attempt, { settings, policy }: EvaluationPlan): Attempt {
  if (settings.rehearsals === 0 || attempt.ask) return attempt;
  const rehearsing = wholeAttempts({ ...settings, compact: isSmall(policy?.parameters) });
  return { ...attempt, middleware: [rehearsing, ...(attempt.middleware ?? [])] };
}

export async function runEvaluation(plan: EvaluationPlan): Promise<Evaluation> {
  const { tasks, settings, label, learner, onProgress } = plan;
  const sampling = { temperature: settings.evalTemperature, topP: settings.evalTopP, topK: settings.evalTopK };
  const attempts = tasks.flatMap((task) => range(settings.evalSamples).map(() => ({ task, sampling })));
  const episodes: Episode[] = [];
  const bar = { kind: 'work' as const, label, done: 0, total: 0, atOnce: plan.policy?.concurrency };
  const run = rolloutOn(plan.context, plan.policy?.concurrency, () => onProgress?.({ ...bar, done: ++bar.done }));
  const rollout: Rollout = async (batch) => {
    // A method may evaluate in stages, and each gets a bar of its own.
    const role = batch[0]?.role;
    if (bar.done === bar.total) Object.assign(bar, { label: role ? `${label}: ${role}` : label, done: 0, total: 0 });
    bar.total += batch.length;
    if (batch.length > 0) onProgress?.({ ...bar });
    const finished = await run(batch.map((attempt) => rehearsedFirst(attempt, plan)));
    for (const episode of finished) episodes.push(episode);
    return finished;
  };
  const result = await (learner?.evaluate ? learner.evaluate(attempts, { rollout }) : rollout(attempts));

  const ways: [string, Episode[]][] = Array.isArray(result) ? [['', result]] : Object.entries(result);
  // An episode that stands in for the main way too is named for its own, which comes later.
  for (const [way, members] of ways) if (way) for (const episode of members) episode.way = way;
  const main = ways[0]?.[1] ?? [];
  checkScored(main, onProgress);
  if (settings.rehearsals > 0 && !episodes.some(({ rehearsals }) => rehearsals)) {
    onProgress?.({ kind: 'warning', message: 'Nothing was rehearsed, as no model call was given tools.' });
  }
  const unscored = main.filter((episode) => !isScored(episode)).length;
  const costs = { usage: usageOf(episodes), tools: countTools(episodes) };
  return { ...scoreAll(ways, plan), metrics: meanMetrics(main), unscored, ...costs, episodes };
}
