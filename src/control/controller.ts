import { at, clamp } from '../core/arrays.js';
import { InputError } from '../core/errors.js';
import { createRandom } from '../core/random.js';
import type { ControlAction } from '../core/simulator.js';
import { Machine } from './machine/machine.js';
import type { Spaces } from './rule.js';
import type { Graph } from './tracing/graph.js';

/** A trained policy: a graph whose one routine is `act`. */
export interface StoredController {
  spaces: Spaces;
  graph: Graph;
}

/** Gives the best action for an observation. */
export type Controller = (observation: readonly number[]) => ControlAction;

/** Whatever a rule gives, a simulator gets one of its own actions. */
export function toAction({ isDiscrete, actions }: Spaces, cells: ArrayLike<number>): ControlAction {
  if (isDiscrete) return clamp(Math.round(at(cells, 0)) || 0, 0, actions - 1);
  return Array.from(cells, (cell) => clamp(cell || 0, -1, 1));
}

export function controllerOf({ spaces, graph }: StoredController): Controller {
  const random = createRandom('controller');
  const { inputs, outputs, run } = new Machine(graph, random).routine('act');
  return (observation) => {
    if (observation?.length !== spaces.observations) {
      throw new InputError(
        `This controller takes ${spaces.observations} numbers, and was given ${observation?.length}.`,
      );
    }
    inputs.observation?.set(observation);
    run(random);
    return toAction(spaces, outputs.action ?? []);
  };
}
