import { type Experience, gather } from '../../control/experience.js';
import { Machine } from '../../control/machine/machine.js';
import { columnsOf, type Spaces } from '../../control/rule.js';
import { adam, network } from '../../control/tracing/networks.js';
import type { Tensor } from '../../control/tracing/tensor.js';
import { mapValues, Tracer } from '../../control/tracing/tracer.js';
import { at } from '../../core/arrays.js';
import type { Random } from '../../core/random.js';
import { falling } from '../control/settings.js';

export interface Foresight {
  next: number[];
  reward: number;
  crashed: boolean;
}

const [BATCH, WIDTH, UPDATES, LEARNING_RATE] = [64, 64, 2000, 0.01];

function tracePredictor(spaces: Spaces): Tracer {
  const { observations, actions } = spaces;
  const tracer = new Tracer();
  const net = network(tracer, [observations + actions, WIDTH, WIDTH, observations + 2]);
  const optimise = adam(tracer, net.variables);
  const predict = ({ observation, action }: Record<'observation' | 'action', Tensor>) => {
    const outputs = net(observation.concat(action.oneHot(actions)));
    const next = observation.add(outputs.slice(0, observations));
    return { next, reward: outputs.slice(observations, observations + 1), crash: outputs.slice(observations + 1) };
  };
  const rowsOf = (rows: number) =>
    mapValues(columnsOf(spaces), (columns) => ({ rows, columns })) as Record<
      keyof ReturnType<typeof columnsOf>,
      Tensor
    >;

  tracer.trace('predict', rowsOf(1), predict);
  tracer.trace('fit', { ...rowsOf(BATCH), clock: { rows: 1, columns: 1 } }, (real) => {
    const { next, reward, crash } = predict(real);
    // A crash's reward is a cliff that would blur its neighbours', and is never used.
    const misfit = next.sub(real.next).abs().sum(1).add(reward.sub(real.reward).abs().mul(real.ended.not()));
    const crossEntropy = crash.softplus().sub(crash.mul(real.ended));
    optimise(misfit.add(crossEntropy).mean(), falling(real.clock, UPDATES, 0.02).mul(LEARNING_RATE));
    return {};
  });
  return tracer;
}

/** Fits a new model of the simulator to the stored steps. */
export function trainPredictor(experience: Experience, spaces: Spaces, random: Random) {
  const machine = new Machine(tracePredictor(spaces).graph, random);
  const [fit, { inputs, outputs, run }] = [machine.routine('fit'), machine.routine('predict')];
  for (let update = 0; update < UPDATES; update++) {
    gather(experience.columns, experience.size, experience.drawEvenly(BATCH, random), fit.inputs);
    fit.inputs.clock?.fill(update);
    fit.run(random);
  }
  return (observation: readonly number[], action: number): Foresight => {
    inputs.observation?.set(observation);
    inputs.action?.fill(action);
    run(random);
    const { next = [], reward = [], crash = [] } = outputs;
    return { next: Array.from(next), reward: at(reward, 0), crashed: at(crash, 0) > 0 };
  };
}
