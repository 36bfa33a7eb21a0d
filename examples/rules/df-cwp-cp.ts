// DF-CWP-CP, one of the two rules discovered in arXiv 2603.28416, model-written from the paper's description of it.
// It backpropagates through three imagined steps, each trusted as far as its models are confident. The bonus for
// control needs a second derivative. The sizes of the networks, the weights and the rates are our own.
// npx seasoned train rule cartpole --set file=examples/rules/df-cwp-cp.ts
import type { LearningRule, RuleKit, Tensor } from 'seasoned';

const HORIZON = 3;
const DECAY = 0.9;
const ENDING_COST = 2.0;
const DOUBT_COST = 0.1;
const CONTROL_BONUS = 0.05;
const FAST_PULL = 0.05;
const SLOW_PULL = 0.01;
const CALM = 0.001;
const RATE = 0.003;

export function rule(kit: RuleKit): LearningRule {
  const { policy, observations, actions } = kit;
  // The change of state, the reward and the ending, and then a confidence in each.
  const world = kit.network([observations + actions, 48, 48, observations + 5]);
  const [fast, slow] = [policy.copy(), policy.copy()];
  const usualReward = kit.variable(kit.constant(0));
  // The usual size of each observation, of its change and of the reward's swing, so that the model works near 1.
  const sizes = kit.variable(kit.constant(1, 1, 2 * observations + 1));
  const stateSize = (): Tensor => sizes.value.slice(0, observations);
  const changeSize = (): Tensor => sizes.value.slice(observations, 2 * observations);
  const swingSize = (): Tensor => sizes.value.slice(2 * observations);
  const fitWorld = kit.adam(world.variables, { maxNorm: 5 });
  const fitPolicy = kit.adam(policy.variables, { maxNorm: 1 });

  function predict(state: Tensor, encoded: Tensor): Record<'next' | 'reward' | 'ending' | 'confidence', Tensor> {
    const outputs = world(state.div(stateSize()).concat(encoded));
    return {
      next: state.add(outputs.slice(0, observations).mul(changeSize())),
      reward: outputs.slice(observations, observations + 1),
      ending: outputs.slice(observations + 1, observations + 2),
      confidence: outputs.slice(observations + 2).sigmoid(),
    };
  }

  function dreamScore(start: Tensor, first: Tensor): Tensor {
    let [state, score, weights] = [start, kit.constant(0), 0];
    for (let step = 0; step < HORIZON; step++) {
      const { next, reward, ending, confidence } = predict(state, step === 0 ? first : kit.soften(policy(state)));
      const trust = confidence.slice(0, 1).mul(confidence.slice(1, 2)).mul(confidence.slice(2)).detach();
      const worth = reward
        .mul(swingSize().tanh())
        .sub(ending.sigmoid().mul(ENDING_COST))
        .sub(trust.not().mul(DOUBT_COST));
      score = score.add(
        worth
          .mul(trust)
          .tanh()
          .mul(DECAY ** step),
      );
      [state, weights] = [next, weights + DECAY ** step];
    }
    return score.div(weights);
  }

  return {
    schedule: { kind: 'replay', size: 50_000, batch: 32, after: 300, every: 4, updates: 1 },
    explore: (observation) => kit.choose(policy(observation)).toward(kit.randomAction(1), kit.uniform(1, 1).lt(0.2)),
    learn({ observation, action, reward, next, ended }, clock) {
      const rate = clock.div(kit.steps).not().max(0.1).mul(RATE);
      usualReward.set(usualReward.value.toward(reward.mean(), 0.1));
      const swing = reward.sub(usualReward.value);
      sizes.set(
        sizes.value.toward(
          observation.concat(next.sub(observation)).concat(swing).abs().mean(0).mul(2).add(1e-4),
          0.02,
        ),
      );
      const guess = predict(observation, kit.encode(action));
      const errors = [
        guess.next.sub(next).div(changeSize()).square().mean(1),
        guess.reward.sub(swing.div(swingSize().max(0.05))).square(),
        guess.ending.softplus().sub(guess.ending.mul(ended)),
      ].reduce((all, one) => all.concat(one));
      const loss = errors.add(guess.confidence.sub(errors.detach().neg().exp()).square()).mean();
      fitWorld(loss, rate);

      const outputs = policy(observation);
      const first = kit.soften(outputs);
      const score = dreamScore(observation, first);
      const [sensitivity = first] = kit.gradient(score, [first]);
      const control = sensitivity.square().sum(1).add(1e-8).sqrt().tanh();
      const pull = outputs
        .sub(fast(observation))
        .square()
        .mul(FAST_PULL)
        .add(outputs.sub(slow(observation)).square().mul(SLOW_PULL))
        .add(outputs.square().mul(CALM));
      const gradNorm = fitPolicy(pull.mean(1).sub(score).sub(control.mul(CONTROL_BONUS)).mean(), rate);
      fast.follow(policy, 0.1);
      slow.follow(policy, 0.01);
      return { loss, gradNorm };
    },
  };
}
