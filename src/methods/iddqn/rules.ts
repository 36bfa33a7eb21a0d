import type { Rule, Spaces, Steps } from '../../control/rule.js';
import { adam, network } from '../../control/tracing/networks.js';
import type { Operand, Tensor } from '../../control/tracing/tensor.js';
import type { Tracer } from '../../control/tracing/tracer.js';
import { dqnRule } from '../control/dqn.js';
import { falling, rateAt, widthsOf } from '../control/settings.js';
import type { CloningSettings, DqfdSettings, IddqnSettings } from './settings.js';

/** `weight` for the action that was taken and the rest for the agent's. Where they are the same, that is exactly 1. */
function blended({ action, proposed }: Pick<Steps, 'action' | 'proposed'>, choices: number, weight: Operand): Tensor {
  return proposed.oneHot(choices).toward(action.oneHot(choices), weight);
}

/** The weight is that of the time of replay, and not of the time of the takeover. */
export function iddqnRule(tracer: Tracer, spaces: Spaces, settings: IddqnSettings): Rule {
  return dqnRule(tracer, spaces, settings, {
    credit: (steps, clock) => blended(steps, spaces.actions, settings.blend ?? falling(clock, settings.blendSteps, 0)),
  });
}

/** DQfD (Hester et al., 2018), without its n-step loss and its weight decay. */
export function dqfdRule(tracer: Tracer, spaces: Spaces, settings: DqfdSettings): Rule {
  return dqnRule(tracer, spaces, settings, {
    takeovers: 'first',
    penalty(values, { action, takenOver }) {
      const rivals = values.add(action.oneHot(spaces.actions).not().mul(settings.margin));
      return rivals.pick(rivals.argmax()).sub(values.pick(action)).mul(takenOver);
    },
    bonus: ({ takenOver }) => takenOver,
  });
}

/** Cross-entropy on the driver's actions, with no use of the reward. */
export function cloningRule(tracer: Tracer, { observations, actions }: Spaces, settings: CloningSettings): Rule {
  const policy = network(tracer, widthsOf(settings, observations, actions));
  const optimise = adam(tracer, policy.variables);
  const act = (observation: Tensor): Tensor => policy(observation).argmax();
  const { batch, takeoverSteps } = settings;
  return {
    schedule: {
      kind: 'replay',
      size: Math.max(takeoverSteps, batch),
      batch,
      after: 0,
      every: 1,
      updates: 1,
      takeovers: 'only',
    },
    act,
    explore: act,
    learn({ observation, action }, clock) {
      const loss = policy(observation).logSoftmax().pick(action).mean().neg();
      return { loss, gradNorm: optimise(loss, rateAt(clock, settings)) };
    },
  };
}
