import { at, groupBy } from '../../core/arrays.js';
import type { Episode } from '../../core/episode.js';
import { InputError } from '../../core/errors.js';
import { deriveSeed } from '../../core/random.js';
import type { TrainingTask } from '../../environments/simulators/suite.js';
import { failureOf } from '../../evolution/program.js';
import { CHECKPOINTS, type Laboratory } from './laboratory.js';

/** It leaves the policy as it was made. */
const NO_LEARNING = `function rule(kit) {
  return { schedule: { kind: 'rollout', size: 1, batch: 1, epochs: 1 }, explore: () => kit.randomAction(1), learn: () => ({}) };
}`;

/** Each task is one training from a seed that no search met. Its reward is the final score, in the simulator's range. */
export function scorer(laboratory: Laboratory, ruleSteps: number, seed: number) {
  const known = new Map<string, Promise<Episode>>();
  async function score(source: string | undefined, { id, simulator }: TrainingTask): Promise<Episode> {
    const place = laboratory.simulators.findIndex(({ name }) => name === simulator);
    const budget = source === undefined ? { steps: 1, checkpoints: 1 } : { steps: ruleSteps, checkpoints: CHECKPOINTS };
    const training = await laboratory
      .train(source ?? NO_LEARNING, place, { ...budget, seed: deriveSeed(seed, id) })
      .catch(failureOf);
    if (source === undefined && 'error' in training) {
      throw new InputError(`Even an untrained policy fails, so lower width or raise ruleOperations. ${training.error}`);
    }
    const outcome =
      'error' in training
        ? { reward: 0, feedback: training.error, metrics: { failed: 1, bestCheckpoint: 0 } }
        : {
            reward: laboratory.shareOf(place, training.final),
            metrics: { failed: 0, bestCheckpoint: laboratory.shareOf(place, training.best) },
          };
    return { task: id, sample: 0, role: 'rule', stop: 'done', calls: [], toolUses: [], ...outcome };
  }
  const scoreAll = (source: string | undefined, tasks: readonly TrainingTask[]): Promise<Episode[]> =>
    Promise.all(
      tasks.map((task) => {
        const key = JSON.stringify([source, task.id]);
        return known.get(key) ?? (known.set(key, score(source, task)).get(key) as Promise<Episode>);
      }),
    );

  return async (
    best: string | undefined,
    first: string | undefined,
    tasks: readonly TrainingTask[],
  ): Promise<Record<string, Episode[]>> => {
    const [all, founder] = await Promise.all([scoreAll(best, tasks), scoreAll(first, tasks)]);
    const bySimulator = groupBy(all, (episode) => at(tasks, all.indexOf(episode)).simulator);
    return {
      '': all,
      ...(bySimulator.size > 1 && Object.fromEntries(bySimulator)),
      "first generation's best": founder,
    };
  };
}
