// What an evolved reward may read of a Gymnasium environment, and what its writer is told.
import { sum } from '../../core/arrays.js';
import type { ControlAction, Facts, RewardDesign } from '../../core/simulator.js';

/** The answer to `reset` or `step`. Of the `info`, only its numbers come. */
export type StepAnswer = [observation: number[], reward: number, terminated: boolean, truncated: boolean, info: Facts];

const numbered = (name: string, values: readonly number[]): [string, number][] =>
  values.map((value, place) => [`${name}${place}`, value]);

/** An `info` entry that this step lacks is 0, so that a reward never reads `undefined`. */
export function factsOf(
  [observation, reward, terminated, truncated, info]: StepAnswer,
  action: ControlAction,
  infoNames: readonly string[],
): Facts {
  return {
    ...Object.fromEntries(infoNames.map((name) => [name, 0])),
    ...info,
    ...Object.fromEntries(numbered('observation', observation)),
    ...(Array.isArray(action) ? Object.fromEntries(numbered('action', action)) : { action }),
    reward,
    terminated: Number(terminated),
    truncated: Number(truncated),
  };
}

const MANUAL_CHARACTERS = 6000;

/** Gymnasium's own environments explain themselves in their docstrings, which end on matters for their callers. */
function taskOf(id: string, manual: string): string {
  const [about = ''] = manual.split(/^#+ *(?:Arguments|Version History|Credits|References|Vectorized)/im);
  return `Do well in the Gymnasium environment ${id}.\n\n${about.slice(0, MANUAL_CHARACTERS)}`.trim();
}

interface Described {
  id: string;
  manual: string;
  observations: number;
  dials: number | undefined;
  info: readonly string[];
  scoreRange: readonly [number, number] | undefined;
  score?(episode: readonly Facts[]): number;
}

/** The score on a logistic curve, which is 0.12 and 0.88 at the ends of its range, and so can tell good from best. */
function fitnessOver([low, high]: readonly [number, number], score: Described['score']): RewardDesign['fitness'] {
  return (episode) => {
    const reached = score?.(episode) ?? sum(episode.map(({ reward = 0 }) => reward));
    return 1 / (1 + Math.exp(2 - (4 * (reached - low)) / (high - low)));
  };
}

export function rewardDesignOf(described: Described, given: Partial<RewardDesign> = {}): RewardDesign {
  const { id, manual, observations, dials, info, scoreRange, score } = described;
  const series = (name: string, count: number): string => (count > 1 ? `${name}0 to ${name}${count - 1}` : `${name}0`);
  return {
    task: taskOf(id, manual),
    first: 'function reward(now) {\n  const own = 1.0 * now.reward;\n  return { total: own, components: { own } };\n}',
    aspects: ['doing the task', 'speed', 'smoothness'],
    fitness: scoreRange && fitnessOver(scoreRange, score),
    ...given,
    facts: {
      [series('observation', observations)]: 'the observation after the step, flattened',
      ...(dials ? { [series('action', dials)]: 'the action, scaled to run from -1 to 1' } : { action: 'the action' }),
      reward: "the environment's own reward for the step",
      terminated: '1 if the episode has reached an end state, and else 0',
      truncated: '1 if the episode was cut short, as by its time limit, and else 0',
      ...Object.fromEntries(info.map((name) => [name, "from the step's info"])),
      ...given.facts,
    },
  };
}
