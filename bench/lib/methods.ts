import type { World } from '../../src/core/environment.js';
import { resolveSettings } from '../../src/core/settings.js';
import type { Episode, Method } from '../../src/index.js';
import type { Attempt } from '../../src/rollout/attempt.js';
import type { Learner, MethodContext, Step } from '../../src/runs/method.js';
import { openEnvironment } from '../../src/runs/tasks.js';

export const TUNING_SEED = 100;

/** The environment with its validation tasks in the test's place. */
export function forTuning<Given extends World>(environment: Given): Given {
  return {
    ...environment,
    async tasks({ settings }) {
      const { splits } = await openEnvironment({ environment, settings });
      return { ...splits, test: splits.validation };
    },
  };
}

export type Ways = Record<string, Episode[]>;
type Scorer = (attempts: readonly Attempt[], tools: Pick<Step, 'rollout'>) => Promise<Ways>;

/** The arms of one seed have the same weights until their first update, so one score of those weights serves them all. */
export interface SharedStart {
  scores?: Promise<Ways>;
}

export function startWith({ definition, settings }: Method, context: MethodContext): Learner | Promise<Learner> {
  return definition.start({ ...context, settings: resolveSettings(definition.settings, settings, definition.name) });
}

/** The method, with another evaluation in place of its own. */
export function scoredAs(
  method: Method,
  shared: SharedStart,
  scorerFor: (context: MethodContext) => Promise<Scorer>,
): Method {
  const start = async (context: MethodContext): Promise<Learner> => {
    const learner = await method.definition.start(context);
    const score = await scorerFor(context);
    let trained = context.state !== undefined;
    return {
      step: (step) =>
        learner.step({
          ...step,
          async learn(...given) {
            const metrics = await step.learn(...given);
            trained ||= metrics.updates > 0;
            return metrics;
          },
        }),
      save: async (folder) => (await learner.save?.(folder)) ?? null,
      close: () => learner.close?.(),
      lesson: () => learner.lesson?.(),
      evaluate(attempts, tools) {
        if (trained) return score(attempts, tools);
        shared.scores ??= score(attempts, tools);
        return shared.scores;
      },
    };
  };
  return { ...method, definition: { ...method.definition, start } };
}
