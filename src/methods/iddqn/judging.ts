/**
 * Did a takeover help? A learnt predictor imagines what the agent would have done alone, and its rewards are set against
 * those that really followed. The simulator can replay the moment, so the same verdict is also reached on the truth.
 */

import { type Agent, controllerOf, type StoredController } from '../../control/agent.js';
import { adam, network } from '../../control/autodiff/networks.js';
import type { Tensor } from '../../control/autodiff/tensor.js';
import { Tracer } from '../../control/autodiff/tracer.js';
import { gather } from '../../control/replay-buffer.js';
import { columnsOf, type Spaces, sized } from '../../control/rule.js';
import { ControlEpisode, type Start } from '../../control/runner.js';
import { Machine } from '../../control/wasm/machine.js';
import { at, mean, sum } from '../../core/arrays.js';
import type { Random } from '../../core/random.js';
import type { ControlAction, Simulator } from '../../core/simulator.js';
import type { ReportRow } from '../../runs/method.js';
import { falling } from '../deep-rl/settings.js';

interface Outcome {
  reward: number;
  /** The episode ended, well or badly. Checkpoints store it under this name. */
  crashed: boolean;
  /** The episode went no further, as also at a time limit. */
  isOver?: boolean;
}

/** What an action leads to from an observation. */
type Dynamics = (observation: number[], action: number) => Promise<Outcome & { next: number[] }>;

const [BATCH, WIDTH, UPDATES, LEARNING_RATE] = [64, 64, 2000, 0.01];

function tracePredictor(spaces: Spaces): Tracer {
  const { observations, actions } = spaces;
  const tracer = new Tracer();
  const net = network(tracer, [observations + actions, WIDTH, WIDTH, observations + 3]);
  const optimise = adam(tracer, net.variables);
  const predict = ({ observation, action }: Record<'observation' | 'action', Tensor>) => {
    const outputs = net(observation.concat(action.oneHot(actions)));
    const next = observation.add(outputs.slice(0, observations));
    const column = (place: number): Tensor => outputs.slice(observations + place, observations + place + 1);
    return { next, reward: column(0), endReward: column(1), ends: column(2) };
  };

  tracer.trace('predict', sized(columnsOf(spaces), 1), predict);
  tracer.trace('fit', { ...sized(columnsOf(spaces), BATCH), clock: { rows: 1, columns: 1 } }, (real) => {
    const { next, reward, endReward, ends } = predict(real);
    // An ending's reward is a cliff that would blur its neighbours', so it has an output of its own.
    const misfit = next.sub(real.next).abs().sum(1).add(reward.toward(endReward, real.ended).sub(real.reward).abs());
    const crossEntropy = ends.softplus().sub(ends.mul(real.ended));
    optimise(misfit.add(crossEntropy).mean(), falling(real.clock, UPDATES, 0.02).mul(LEARNING_RATE));
    return {};
  });
  return tracer;
}

/** Fits a new model of the simulator to the agent's replay buffer. */
function trainPredictor({ buffer, rule }: Agent, random: Random): Dynamics {
  const machine = new Machine(tracePredictor(rule.spaces).graph, random);
  const [fit, { inputs, outputs, run }] = [machine.routine('fit'), machine.routine('predict')];
  for (let update = 0; update < UPDATES; update++) {
    gather(buffer.columns, buffer.size, buffer.drawUniformly(BATCH, random), fit.inputs);
    fit.inputs.clock?.fill(update);
    fit.run(random);
  }
  return async (observation, action) => {
    inputs.observation?.set(observation);
    inputs.action?.fill(action);
    run(random);
    const { next = [], reward = [], endReward = [], ends = [] } = outputs;
    const crashed = at(ends, 0) > 0;
    return { next: Array.from(next), reward: at(crashed ? endReward : reward, 0), crashed };
  };
}

/** The moment at which a driver first overruled the agent, and what followed. */
export interface Takeover {
  start: Start;
  before: ControlAction[];
  /** What the agent saw, by which a replay is known to have come to the same moment. */
  observation?: number[];
  proposed: number;
  /** The agent as it was then, before it had learnt from this. */
  agent: StoredController;
  followed: Outcome[];
}

/** Whether a takeover helped, by the predictor and by the simulator. */
export interface Verdict {
  predicted: boolean;
  real: boolean;
}

/** An ending, be it a crash or a landing, outweighs all that came before it. */
export const returnOf = (outcomes: readonly Outcome[]): number =>
  outcomes.find(({ crashed }) => crashed)?.reward ?? sum(outcomes.map(({ reward }) => reward));

/** Whether the takeover earned more than the agent's own proposal and then its greedy actions would have. */
async function helped({ proposed, agent, followed }: Takeover, observation: number[], dynamics: Dynamics) {
  const controller = controllerOf(agent);
  let latest = await dynamics(observation, proposed);
  const outcomes = [latest];
  while (!latest.crashed && !latest.isOver && outcomes.length < followed.length) {
    latest = await dynamics(latest.next, controller(latest.next) as number);
    outcomes.push(latest);
  }
  return returnOf(followed) > returnOf(outcomes);
}

/** A takeover whose moment the simulator cannot replay gets no verdict. */
export async function judge(simulator: Simulator, agent: Agent, takeovers: readonly Takeover[], random: Random) {
  const verdicts: Verdict[] = [];
  if (takeovers.length === 0) return verdicts;
  const predict = trainPredictor(agent, random);
  for (const takeover of takeovers) {
    const episode = await ControlEpisode.begin(simulator, takeover.start, takeover.before);
    const { observation } = episode;
    const simulate: Dynamics = async (_, action) => {
      const { reward, ending } = await episode.step(action);
      return { next: episode.observation, reward, crashed: ending !== undefined, isOver: episode.isOver };
    };
    // By value, as a checkpoint stores −0 as 0.
    if ((takeover.observation ?? []).every((value, place) => value === observation[place])) {
      const predicted = await helped(takeover, observation, predict);
      verdicts.push({ predicted, real: await helped(takeover, observation, simulate) });
    }
    episode.close();
  }
  return verdicts;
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
