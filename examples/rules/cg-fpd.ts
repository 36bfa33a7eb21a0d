// CG-FPD, one of the two rules discovered in arXiv 2603.28416, model-written from the paper's description of it.
// It plans in a learnt latent space by the cross-entropy method, and trains the policy toward the plans' first actions.
// The sizes of the networks and the rates are our own.
// npx seasoned train rule cartpole --set file=examples/rules/cg-fpd.ts
import type { LearningRule, RuleKit, Tensor } from 'seasoned';

const PLANS = 32;
const ELITES = 8;
const ROUNDS = 2;
const HORIZON = 5;
const STARTS = 4;
const LATENT = 16;
const TEMPERATURE = 0.7;
const SURVIVAL = 1.0;
const CONSISTENCY = 0.1;
const RATE = 0.003;

export function rule(kit: RuleKit): LearningRule {
  const { policy, observations, actions } = kit;
  // The usual size of each observation, of its change and of the reward, so that the models work near 1.
  const sizes = kit.variable(kit.constant(1, 1, 2 * observations + 1));
  const encoder = kit.network([observations, LATENT]);
  const encoded = (state: Tensor): Tensor => encoder(state.div(sizes.value.slice(0, observations)));
  const dynamics = kit.network([LATENT + actions, 48, LATENT + 2]);
  const decoder = kit.network([LATENT, observations]);
  const fitWorld = kit.adam(
    [encoder, dynamics, decoder].flatMap(({ variables }) => variables),
    { maxNorm: 5 },
  );
  const fitPolicy = kit.adam(policy.variables, { maxNorm: 1 });
  const counting = (count: number, place: (row: number) => number): Tensor =>
    kit.matrix(
      Array.from({ length: count }, (_, row) => place(row)),
      count,
    );
  const eachPlan = (perStart: Tensor): Tensor =>
    perStart.take(counting(STARTS * PLANS, (row) => Math.floor(row / PLANS)));
  /** Sums each start's `count` rows. */
  const pooled = (rows: Tensor, count: number): Tensor =>
    counting(STARTS * count, (row) => Math.floor(row / count))
      .oneHot(STARTS)
      .transpose()
      .matmul(rows);

  function advance(latent: Tensor, action: Tensor): { next: Tensor; reward: Tensor; ending: Tensor } {
    const outputs = dynamics(latent.concat(kit.encode(action)));
    return {
      next: latent.add(outputs.slice(0, LATENT).mul(0.2)),
      reward: outputs.slice(LATENT, LATENT + 1),
      ending: outputs.slice(LATENT + 1),
    };
  }

  /** A plan is the policy's outputs for each step, side by side. */
  function scoreOf(start: Tensor, plans: Tensor): Tensor {
    let [latent, score] = [start, kit.constant(0)];
    for (let step = 0; step < HORIZON; step++) {
      const { next, reward, ending } = advance(latent, kit.choose(plans.slice(step * actions, (step + 1) * actions)));
      const jump = next.sub(latent).square().mean(1);
      score = score.add(reward).sub(ending.softplus().mul(SURVIVAL)).sub(jump.mul(CONSISTENCY));
      latent = next;
    }
    return score.reshape(STARTS, PLANS);
  }

  function plannedAction(starts: Tensor): Tensor {
    const latent = eachPlan(encoded(starts));
    const own = policy(starts).clamp(-1, 1);
    let centre = Array.from({ length: HORIZON }, () => own).reduce((all, one) => all.concat(one));
    let spread = kit.constant(1.5, STARTS, centre.columns);
    for (let round = 1; ; round++) {
      const plans = eachPlan(centre).add(kit.normal(STARTS * PLANS, centre.columns).mul(eachPlan(spread)));
      const scores = scoreOf(latent, plans);
      if (round === ROUNDS) {
        const centred = scores.sub(scores.mean(1));
        const weights = centred.div(centred.square().mean(1).sqrt().add(1e-6)).div(TEMPERATURE).softmax();
        const firsts = kit.encode(kit.choose(plans.slice(0, actions)));
        return pooled(firsts.mul(weights.reshape(STARTS * PLANS, 1)), PLANS).detach();
      }
      const elites = plans.take(scores.top(ELITES).add(counting(STARTS, (row) => row * PLANS)));
      centre = pooled(elites, ELITES).div(ELITES);
      spread = pooled(elites.square(), ELITES).div(ELITES).sub(centre.square()).max(0.1).sqrt();
    }
  }

  return {
    schedule: { kind: 'replay', size: 50_000, batch: 64, after: 300, every: 4, updates: 1 },
    explore: (observation) => kit.choose(policy(observation).add(kit.normal(1, actions).mul(0.5))),
    learn({ observation, action, reward, next, ended }, clock) {
      const rate = clock.div(kit.steps).not().max(0.1).mul(RATE);
      const change = next.sub(observation);
      sizes.set(sizes.value.toward(observation.concat(change).concat(reward).abs().mean(0).mul(2).add(1e-4), 0.02));
      const latent = encoded(observation);
      const imagined = advance(latent, action);
      const misfits = [
        imagined.next.sub(encoded(next)).mul(5),
        decoder(imagined.next.sub(latent).mul(5)).sub(change.div(sizes.value.slice(observations, 2 * observations))),
        imagined.reward.sub(reward.div(sizes.value.slice(2 * observations))),
      ];
      const crossEntropy = imagined.ending.softplus().sub(imagined.ending.mul(ended)).mean();
      const loss = misfits.reduce((total, misfit) => total.add(misfit.square().mean()), crossEntropy);
      fitWorld(loss, rate);
      const starts = observation.take(counting(STARTS, (row) => row));
      const gap = kit.soften(policy(starts)).sub(plannedAction(starts));
      return { loss, gradNorm: fitPolicy(gap.square().mean(), rate) };
    },
  };
}
