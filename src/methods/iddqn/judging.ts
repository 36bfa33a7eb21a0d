/**
 * Did a takeover help? A learnt predictor imagines what the agent would have done alone, and its rewards are set against
 * those that really followed. The simulator can replay the moment, so the same verdict is also reached on the truth.
 */
import type { Apprentice } from '../../control/apprentice.js';
import { type Controller, controllerOf, type StoredController } from '../../control/controller.js';
import { Outing, type Start } from '../../control/outing.js';
import { mean, sum } from '../../core/arrays.js';
import type { Random } from '../../core/random.js';
import type { ControlAction, Simulator } from '../../core/simulator.js';
import type { ReportRow } from '../../runs/method.js';
import { type Foresight, trainPredictor } from './predictor.js';

/** The moment at which a driver who had taken the wheel first overruled the agent, and what followed. */
export interface Takeover {
  start: Start;
  before: ControlAction[];
  proposed: number;
  /** As it was then, before it had learnt from this. */
  agent: StoredController;
  followed: Outcome[];
}

type Outcome = Omit<Foresight, 'next'>;

/** Whether it helped. */
export interface Verdict {
  predicted: boolean;
  real: boolean;
}

/** A crash outweighs all that came before it. */
export const worthOf = (outcomes: readonly Outcome[]): number =>
  outcomes.some(({ crashed }) => crashed) ? -1 : sum(outcomes.map(({ reward }) => reward));

/** The agent's own proposal, and then its best actions, for as many steps as really followed. */
function alone(
  { proposed, followed }: Takeover,
  agent: Controller,
  step: (action: ControlAction) => Foresight,
): Outcome[] {
  const outcomes = [step(proposed)];
  for (let last = outcomes[0]; last && !last.crashed && outcomes.length < followed.length; last = outcomes.at(-1)) {
    outcomes.push(step(agent(last.next)));
  }
  return outcomes;
}

export function judge(
  simulator: Simulator,
  apprentice: Apprentice,
  takeovers: readonly Takeover[],
  random: Random,
): Verdict[] {
  if (takeovers.length === 0) return [];
  const predict = trainPredictor(apprentice.experience, apprentice.rule.spaces, random);
  return takeovers.map((takeover) => {
    const outing = new Outing(simulator, takeover.start, takeover.before);
    const agent = controllerOf(takeover.agent);
    let imagined = outing.observation;
    const predicted = alone(takeover, agent, (action) => {
      const foresight = predict(imagined, action as number);
      imagined = foresight.next;
      return foresight;
    });
    const real = alone(takeover, agent, (action) => {
      const { reward, ending } = outing.step(action);
      return { next: outing.observation, reward, crashed: ending !== undefined };
    });
    const worth = worthOf(takeover.followed);
    return { predicted: worth > worthOf(predicted), real: worth > worthOf(real) };
  });
}

/** `guessRate` is how often one would agree with the truth by always giving its commoner answer. */
export function summaryOf(verdicts: readonly Verdict[]): ReportRow {
  const rate = (holds: (verdict: Verdict) => boolean): number =>
    mean(verdicts.map((verdict) => Number(holds(verdict))));
  const helpedRate = rate(({ real }) => real);
  return {
    takeovers: verdicts.length,
    predictedHelpedRate: rate(({ predicted }) => predicted),
    helpedRate,
    agreementRate: rate(({ predicted, real }) => predicted === real),
    guessRate: Math.max(helpedRate, 1 - helpedRate),
  };
}
