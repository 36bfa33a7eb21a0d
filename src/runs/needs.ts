import type { Environment } from '../core/environment.js';
import { InputError } from '../core/errors.js';
import { defineSimulator } from '../environments/simulators/define.js';
import { defineSuite } from '../environments/simulators/suite.js';
import type { MethodDefinition } from './method.js';
import { isLocal, type ModelOptions } from './policy.js';
import type { Budget, RunSettings } from './settings.js';
import { isStandIn, MUTATOR, NO_MODEL } from './stand-ins.js';

/** What takes the model's place, for a method that can do without one. */
export function usualStandIn({ needs = [] }: MethodDefinition): string | undefined {
  if (needs.includes('programs')) return MUTATOR;
  return needs.includes('simulator') ? NO_MODEL : undefined;
}

/** An environment may be a domain, a simulator and a suite of one, and each has tasks of its own. */
export function environmentFor(method: MethodDefinition | undefined, environment: Environment): Environment {
  const { name, simulator, domain, suite } = environment;
  const { needs = [] } = method ?? {};
  if (needs.includes('suite'))
    return simulator ? defineSuite({ name: simulator.name, simulators: [environment] }) : environment;
  if (needs.includes('simulator')) return simulator && domain ? defineSimulator(simulator) : environment;
  if (domain || needs.includes('domain') || !(simulator || suite)) return environment;
  const [what, how] = suite ? ['a suite of simulators', 'discovery'] : ['a simulator', 'dqn, ppo, a2c or sac'];
  throw new InputError(
    `${name} is ${what}, in which no language model acts. Train on it with ${how}, and score that with --run.`,
  );
}

/** Refuses an environment that lacks something, before anything slow has started. */
export function checkNeeds(method: MethodDefinition, environment: Environment, model: ModelOptions['model']): void {
  const { name, needs = [] } = method;
  if (needs.includes('simulator') && !environment.simulator) {
    throw new InputError(
      `${name} trains a small network, and needs a simulator: driving, cartpole, mountain-car, acrobot, pendulum, or one from defineSimulator().`,
    );
  }
  if (needs.includes('suite') && !environment.suite) {
    throw new InputError(
      `${name} searches for a learning rule, and needs simulators: classic-control, any one simulator, or a defineSuite().`,
    );
  }
  if (usualStandIn(method) === NO_MODEL && model !== NO_MODEL) {
    throw new InputError(`${name} uses no language model. Leave out --model.`);
  }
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
    throw new InputError(
      `With ${model === NO_MODEL ? 'no model' : model}, tokens are not counted. Give --steps or --minutes.`,
    );
  }
}
