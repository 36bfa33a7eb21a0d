// Before the first step: whether what a method would show the model helps it at all. A small model often cannot use
// feedback or follow a note, and a minute here saves the hour that it takes to find that out by training.

import { z } from 'zod';
import { at, clamp, mean } from '../core/arrays.js';
import type { Task } from '../core/environment.js';
import { isScored, type ScoredEpisode } from '../core/episode.js';
import { InputError } from '../core/errors.js';
import type { Progress } from '../core/progress.js';
import { percent } from '../core/text.js';
import { callText } from '../core/tools.js';
import { withCallsAsText } from '../models/tools.js';
import type { Attempt } from '../rollout/attempt.js';
import type { CheckTools, RunContext } from '../runs/method.js';
import { fixedSample } from '../runs/tasks.js';

export const guidanceCheck = z.object({
  check: z
    .boolean()
    .optional()
    .describe('Try at the start whether guidance helps the model; by default, if it is local'),
});

type Context = Pick<RunContext<z.output<typeof guidanceCheck>>, 'settings' | 'tasks' | 'model' | 'onProgress'>;

interface Failure {
  task: Task;
  attempt: ScoredEpisode;
}

/** How a method samples, and what it takes for a success. */
interface Rules extends Pick<Attempt, 'sampling'> {
  /** An episode's reward as a share of a success. */
  shareOf(episode: ScoredEpisode): number;
}

const TASKS = 24;
const FEWEST_FAILURES = 8;
/** In successes. A lead of one is often luck. */
const CLEAR_LEAD = 2;

const WARM_START = 'a warm start with sft on chats that show guidance being followed, or a larger model';

/** For methods whose `successReward` is on the environment's own scale. */
export const shareOfSuccess =
  ({ successReward }: { successReward: number }): Rules['shareOf'] =>
  ({ reward }) =>
    successReward > 0 ? clamp(reward / successReward, 0, 1) : Number(reward >= successReward);

/** The tasks of a sample that the model fails, or none where the check is off or they are too few to judge by. */
export async function failuresOf(
  { settings, tasks, model, onProgress }: Context,
  { rollout }: CheckTools,
  rules: Rules,
) {
  if (!(settings.check ?? model.parameters !== undefined) || tasks.length < FEWEST_FAILURES) return [];
  onProgress({ kind: 'note', message: 'Checking whether guidance helps this model (--set check=false skips this)' });
  const sample = fixedSample(tasks, TASKS);
  const episodes = await rollout(sample.map((task) => ({ task, sampling: rules.sampling })));
  const failures = episodes.flatMap((attempt, index): Failure[] =>
    isScored(attempt) && !(attempt.success ?? rules.shareOf(attempt) >= 1)
      ? [{ task: at(sample, index), attempt }]
      : [],
  );
  return failures.length < FEWEST_FAILURES ? [] : failures;
}

/** The mean share of a success that some second attempts earn. */
export async function shareIn(attempts: readonly Attempt[], { rollout }: CheckTools, { sampling, shareOf }: Rules) {
  const episodes = await rollout(attempts.map((attempt) => ({ ...attempt, sampling })));
  return mean(episodes.filter(isScored).map(shareOf));
}

/** Near the ceiling there is no room for a lead, and none is needed. */
const helps = (guided: number, plain: number, failures: number): boolean =>
  (guided - plain) * failures >= CLEAR_LEAD - 1e-9 || guided >= 0.9;

/** What second attempts scored: with nothing added, with the raw feedback, and with a lesson where one is written. */
interface Retries {
  failures: number;
  plain: number;
  told: number;
  reflected: number | undefined;
}

export function verdictOnFeedback(retries: Retries, fallsBack: boolean, isFrozen: boolean): Progress {
  const { failures, plain, told, reflected } = retries;
  const withLesson = reflected === undefined ? '' : `${percent(reflected)} with its own lesson, `;
  const found =
    `On ${failures} tasks that it had failed, it scored ${withLesson}${percent(told)} with the raw feedback, ` +
    `and ${percent(plain)} with a plain second try.`;
  if (helps(reflected ?? told, plain, failures))
    return { kind: 'note', message: `The model can use feedback. ${found}` };
  if (!helps(told, plain, failures)) {
    const fix = `Give feedback that says what is right, and not only what was wrong. Failing that, it needs ${WARM_START}.`;
    return { kind: 'warning', message: `The model cannot use this feedback. ${found} ${fix}` };
  }
  const lost = `The model's lessons lose what the feedback says. ${found}`;
  if (fallsBack) return { kind: 'note', message: `${lost} It will learn from the raw feedback until they improve.` };
  const fix = isFrozen ? 'another lessonPrompt, or a larger model' : '--set fallback=true, or reflection=false';
  return { kind: 'warning', message: `${lost} Try ${fix}.` };
}

/** The replies that would have won, where the environment gives a correction or a demonstration. */
async function answerTo({ task, attempt: { correction } }: Failure, { demonstrate }: CheckTools) {
  if (correction !== undefined) return typeof correction === 'string' ? correction : callText(correction);
  try {
    const replies = (await demonstrate(task)).messages.filter(
      ({ role, weight }) => role === 'assistant' && weight !== 0,
    );
    return replies.map((reply) => withCallsAsText(reply).content).join('\n');
  } catch (error) {
    if (error instanceof InputError) return undefined;
    throw error;
  }
}

/** Shows each failed task a note that holds its own answer. A model that is no better for that can use no lesson. */
export async function checkNotes(
  { onProgress }: Context,
  failures: readonly Failure[],
  tools: CheckTools,
  rules: Rules & { showing(answer: string, task: Task): Partial<Attempt> },
): Promise<void> {
  const answers = await Promise.all(failures.map((failure) => answerTo(failure, tools)));
  const noted = failures.flatMap(({ task }, index) => {
    const answer = answers[index];
    return answer ? { ...rules.showing(answer, task), task } : [];
  });
  if (noted.length < FEWEST_FAILURES) return;
  const plain = await shareIn(
    noted.map(({ task }) => ({ task })),
    tools,
    rules,
  );
  const guided = await shareIn(noted, tools, rules);
  const found =
    `On ${noted.length} tasks that it had failed, it scored ${percent(guided)} with a note that held the answer, ` +
    `and ${percent(plain)} with none.`;
  if (helps(guided, plain, noted.length)) onProgress({ kind: 'note', message: `The model follows notes. ${found}` });
  else onProgress({ kind: 'warning', message: `The model does not follow notes. ${found} It needs ${WARM_START}.` });
}
