// Scores a model, a memory or a finished run on one split, and writes nothing.

import type { SplitName, Task } from '../core/environment.js';
import { withCleanUp } from '../core/errors.js';
import { readText } from '../data/text.js';
import { requireInstructions } from '../memory/instructions/files.js';
import { temporaryFolder } from '../platform/files.js';
import type { Notes } from '../rollout/attempt.js';
import { type Evaluation, runEvaluation } from './evaluation.js';
import type { Checkpoint } from './folder/folder.js';
import type { RunRecord } from './folder/format.js';
import { guidedBy, instructed, notesFromOthers, recallingBy, type Searchable } from './memory.js';
import { hasPolicy, type Learner, type Method } from './method.js';
import { checkLessonOptions, type SharedOptions } from './options.js';
import { findPolicy } from './policy.js';
import { checkSeed, resolveRunSettings } from './settings.js';
import { openSkills } from './skills.js';
import { startLearner, worldFor } from './start.js';
import { fixedSample, openEnvironment, tasksOf, withTestSplit } from './tasks.js';

export interface EvaluateOptions<Given = unknown> extends SharedOptions<Given> {
  /** Default `test`. */
  split?: SplitName;
  /** From `openMemory`. Each task is shown what it has from other tasks, and it learns nothing. */
  memory?: Searchable;
  /** Rules and examples for every task: a file as `export --as instructions` writes it, or with a rule on each line. */
  instructions?: string;
}

/** A method as a run left it. */
export interface Learnt {
  method: Method;
  record: RunRecord;
  checkpoint: Checkpoint;
  frozen: boolean;
}

/**
 * Scores a model on one split of an environment, as `train` does before and after. It writes nothing.
 *
 * @example
 * const { mean, low, high } = await evaluate({ environment: frozenLake, model: 'runs/lake' });
 */
export function evaluate<Given>(options: EvaluateOptions<Given>): Promise<Evaluation> {
  return evaluateWith(options);
}

export async function evaluateWith(options: EvaluateOptions, learnt?: Learnt): Promise<Evaluation> {
  const { split = 'test', seed = 0, memory, onProgress = () => {}, signal } = options;
  const settings = resolveRunSettings(options.runSettings);
  checkSeed(seed);
  checkLessonOptions(options, 'search');
  const environment = worldFor(learnt?.method.definition, options.environment);
  const opened = withTestSplit(await openEnvironment({ ...options, environment }), onProgress);
  const tasks = fixedSample(tasksOf(opened, split), settings.testTasks);
  const file = options.instructions;
  const rules = file === undefined ? [] : requireInstructions(await readText(file), file);
  const instructing = (evaluate?: Learner['evaluate']): Pick<Learner, 'evaluate'> => ({
    evaluate(attempts, context) {
      const given = attempts.map((attempt) => instructed(attempt, rules));
      return evaluate?.(given, context) ?? context.rollout(given);
    },
  });
  // Evolved programs run without the model that wrote them.
  const source = learnt && !hasPolicy(learnt.method.definition) ? undefined : await findPolicy(options, settings);

  return withCleanUp(async (defer) => {
    const skills =
      options.skills === undefined ? undefined : await openSkills(options.skills, options.embedder, onProgress);
    defer(() => skills?.close());
    const policy = await source?.start(seed);
    defer(() => policy?.close());
    const onWarning = (message: string): void => onProgress({ kind: 'warning', message });
    const context = { ...opened, model: policy?.model, limits: settings, seed: [seed, split], signal, onWarning };
    const plan = { context, tasks, trained: opened.splits.train, settings, policy, label: 'Evaluating', onProgress };
    if (learnt) {
      const { frozen, ...saved } = learnt;
      const model = { name: policy?.model.name ?? saved.record.model.name, parameters: policy?.parameters, frozen };
      const copy = { folder: await temporaryFolder(defer), training: false };
      const learner = await startLearner({ ...saved, ...copy, opened, model, seed, onProgress }, defer);
      return runEvaluation({ ...plan, learner });
    }
    const shown = memory ?? skills;
    if (!shown) return runEvaluation({ ...plan, learner: instructing() });
    const counts = { recalled: 0, overlap: 0 };
    const notesFor = async (task: Task, choices?: readonly string[]): Promise<Notes> => {
      const { overlaps, ...notes } = await notesFromOthers(shown, task, choices);
      if (notes.text) counts.recalled++;
      if (overlaps) counts.overlap++;
      return notes;
    };
    const evaluate = memory ? recallingBy(notesFor) : guidedBy(async (task) => (await notesFor(task)).text);
    return { ...(await runEvaluation({ ...plan, learner: instructing(evaluate) })), ...counts };
  });
}
