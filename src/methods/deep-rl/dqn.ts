/**
 * Double DQN (van Hasselt et al., 2016) with dueling heads (Wang et al., 2016) and prioritised replay (Schaul et al.,
 * 2016). With `twins`, two networks learn from one target, which takes the lower of their target copies.
 *
 *   seasoned train dqn cartpole
 */
import { z } from 'zod';
import { adam, type Network, network } from '../../control/autodiff/networks.js';
import type { Tensor } from '../../control/autodiff/tensor.js';
import type { Tracer } from '../../control/autodiff/tracer.js';
import type { NStepColumn, ReplaySchedule, Rule, Spaces, Steps } from '../../control/rule.js';
import { at, range } from '../../core/arrays.js';
import { defineMethod } from '../../runs/method.js';
import { controlMethod, startRule } from './learner.js';
import {
  count,
  discountOf,
  falling,
  networkSettings,
  rateAt,
  replayScheduleOf,
  replaySettings,
  share,
  widthsOf,
} from './settings.js';

export const dqnSettings = networkSettings({ learningRate: 2e-3, batch: 32, settleSteps: 50_000 }).extend({
  ...replaySettings({ updateEvery: 2, targetRate: 0.05 }),
  twins: z.boolean().default(true).describe('Two networks, whose lower estimate is the target'),
  exploreSteps: count.default(5000).describe('Simulator steps over which ε-greedy exploration falls to leastExploring'),
  leastExploring: share.default(0.05).describe('The final ε: the share of actions that stay random'),
  priorityExponent: share.default(0.5).describe('The exponent α of prioritised replay; 0 samples uniformly'),
  priorityCorrection: share.default(0.4).describe('The exponent β of its importance-sampling weights'),
  maxGradNorm: z.number().positive().default(1.5).describe('The norm to which the gradient is clipped'),
});

type DqnSettings = z.output<typeof dqnSettings>;

/** What a method built on DQN may change. */
interface DqnChanges {
  takeovers?: ReplaySchedule['takeovers'];
  /** The weight of each action's value in the prediction. By default, 1 for the action that was taken. */
  credit?(batch: Steps, clock: Tensor): Tensor;
  /** A further loss for each row, from a network's values. */
  penalty?(values: Tensor, batch: Steps): Tensor;
  /** With this, the error against the return over so many steps is a loss too. */
  nStep?: number;
  /** Added to each row's error, for its priority alone. */
  bonus?(batch: Steps): Tensor;
}

/** A network's first output is the state's value, and the rest are advantages. */
function duelingValues(outputs: Tensor): Tensor {
  const advantages = outputs.slice(1);
  return advantages.add(outputs.slice(0, 1).sub(advantages.mean(1)));
}

export function dqnRule(
  tracer: Tracer,
  spaces: Spaces,
  settings: DqnSettings,
  changes: DqnChanges = {},
): Rule<NStepColumn> {
  const { priorityExponent: exponent, priorityCorrection: correction } = settings;
  const widths = widthsOf(settings, spaces.observations, spaces.actions + 1);
  const online = range(settings.twins ? 2 : 1).map(() => network(tracer, widths));
  const targets = online.map((one) => one.copy());
  const variables = online.flatMap((one) => one.variables);
  const optimise = adam(tracer, variables, { maxNorm: settings.maxGradNorm });
  const valuesOf = (one: Network, observation: Tensor): Tensor => duelingValues(one(observation));
  const act = (observation: Tensor): Tensor => at(online, 0)(observation).slice(1).argmax();
  const discount = discountOf(settings, spaces);
  function futureOf(next: Tensor): Tensor {
    const best = act(next);
    return targets.map((one) => valuesOf(one, next).pick(best)).reduce((a, b) => a.min(b));
  }

  return {
    schedule: {
      ...replayScheduleOf(settings),
      priorities: exponent > 0 ? { exponent, correction, offset: 0.01 } : undefined,
      takeovers: changes.takeovers,
      nStep: changes.nStep ? { steps: changes.nStep, discount } : undefined,
    },
    act,
    explore(observation, clock) {
      const isRandom = tracer.uniform(1, 1).lt(falling(clock, settings.exploreSteps, settings.leastExploring));
      return act(observation).toward(tracer.uniform(1, spaces.actions).argmax(), isRandom);
    },
    learn(steps, clock) {
      const { observation, action, reward, next, ended, weight } = steps;
      const tdTarget = reward.add(futureOf(next).mul(ended.not()).mul(discount)).detach();
      const nStepTarget =
        changes.nStep && steps.nStepReward.add(futureOf(steps.nStepNext).mul(steps.nStepDiscount)).detach();
      const credit = changes.credit?.(steps, clock) ?? action.oneHot(spaces.actions);
      const fits = online.map((one) => {
        const values = valuesOf(one, observation);
        const predicted = values.mul(credit).sum(1);
        const error = tdTarget.sub(predicted);
        const loss = error.square().add(changes.penalty?.(values, steps) ?? 0);
        return { error: error.abs(), loss: nStepTarget ? loss.add(nStepTarget.sub(predicted).square()) : loss };
      });
      const loss = fits.map((fit) => fit.loss.mul(weight).mean()).reduce((a, b) => a.add(b));
      const gradNorm = optimise(loss, rateAt(clock, settings));
      for (const [index, target] of targets.entries()) target.follow(at(online, index), settings.targetRate);
      const error = fits.map((fit) => fit.error).reduce((a, b) => a.max(b));
      return { loss, gradNorm, value: tdTarget.mean(), error: error.add(changes.bonus?.(steps) ?? 0) };
    },
  };
}

/**
 * Trains a controller for a simulator with discrete actions.
 * @example await train({ method: dqn({ width: 128 }), environment: cartpole });
 */
export const dqn = defineMethod({
  ...controlMethod(50),
  name: 'dqn',
  description: 'Dueling double DQN with prioritised replay, for a simulator with discrete actions',
  settings: dqnSettings,
  start: startRule('dqn', dqnRule, 'choices'),
});
