import type { Environment } from '../core/environment.js';
import { InputError } from '../core/errors.js';
import type { MethodDefinition } from './method.js';
import { isLocal, type ModelOptions } from './policy.js';
import type { Budget, RunSettings } from './settings.js';
import { isStandIn } from './stand-ins.js';

/** Refuses an environment that lacks something, before anything slow has started. */
export function checkNeeds({ name, needs = [] }: MethodDefinition, environment: Environment): void {
  if (needs.includes('demonstrations') && !environment.demonstrate) {
    throw new InputError(`${name} imitates demonstrations, and this environment has no demonstrate() function.`);
  }
  if (needs.includes('domain') && !environment.domain) {
    throw new InputError(
      `${name} evolves programs, and needs a domain for them: maze, navigation, driving, or one from defineDomain().`,
    );
  }
}

/** Whether the run changes the model's weights. */
export function trainsWeights(
  method: MethodDefinition,
  model: ModelOptions['model'],
  { frozen }: RunSettings,
): boolean {
  const { name, needs = ['weights'] } = method;
  if (!needs.includes('weights')) return needs.includes('optional-weights') && !frozen && isLocal(model);
  if (frozen) throw new InputError(`${name} learns only in the weights, so it cannot leave them frozen.`);
  return true;
}

export function checkBudgetEnds({ steps, minutes }: Budget, model: ModelOptions['model']): void {
  if (isStandIn(model) && (steps ?? minutes) === undefined) {
    throw new InputError(`With ${model}, tokens are not counted. Give --steps or --minutes.`);
  }
}
