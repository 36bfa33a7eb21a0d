import { controllerOf, type StoredController } from '../../control/controller.js';
import { Outing } from '../../control/outing.js';
import { type Spaces, spacesOf } from '../../control/rule.js';
import { groupBy } from '../../core/arrays.js';
import type { Episode } from '../../core/episode.js';
import { InputError } from '../../core/errors.js';
import type { Simulator } from '../../core/simulator.js';
import type { StartTask } from '../../environments/simulators/define.js';
import type { Attempt } from '../../runs/attempt.js';

const described = ({ observations, actions, isDiscrete }: Spaces): string =>
  `${observations} observations and ${actions} ${isDiscrete ? 'choices' : 'dials'}`;

function checkFits(spaces: Spaces, simulator: Simulator): void {
  const [had, has] = [described(spaces), described(spacesOf(simulator))];
  if (had !== has) throw new InputError(`This run's controller is for ${had}, and ${simulator.name} has ${has}.`);
}

/** All the episodes, and then each scene's if there are several. */
export function scoreController(
  simulator: Simulator,
  stored: StoredController,
  attempts: readonly Attempt[],
): Record<string, Episode[]> {
  checkFits(stored.spaces, simulator);
  const controller = controllerOf(stored);
  const tasks = attempts.map(({ task }) => task as StartTask);
  const played = tasks.map((task, place) => {
    const { score, total, actions } = new Outing(simulator, task).finish(controller);
    const metrics = { return: total, episodeLength: actions.length };
    const outcome = { reward: score, stop: 'done', metrics } as const;
    const episode: Episode = {
      task: task.id,
      sample: place - tasks.indexOf(task),
      role: 'agent',
      ...outcome,
      calls: [],
      toolUses: [],
    };
    return { scene: task.scene ?? '', episode };
  });
  const scenes = [...groupBy(played, ({ scene }) => scene)];
  const lists = [['', played] as const, ...(scenes.length > 1 ? scenes : [])];
  return Object.fromEntries(lists.map(([name, some]) => [name, some.map(({ episode }) => episode)]));
}
