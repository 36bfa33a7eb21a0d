import type { Tensor } from './tensor.js';
import type { Tracer } from './tracer.js';

/** Over actions, with one for each row. */
export interface Distribution {
  mode(): Tensor;
  sample(): Tensor;
  logprob(action: Tensor): Tensor;
  entropy(): Tensor;
}

const LOG_ROOT_TAU = Math.log(2 * Math.PI) / 2;

export function categorical(tracer: Tracer, logits: Tensor): Distribution {
  const logs = logits.logSoftmax();
  return {
    mode: () => logits.argmax(),
    // The largest of the logits plus Gumbel noise is a draw from their softmax.
    sample: () => logits.sub(tracer.uniform(logits.rows, logits.columns).log().neg().log()).argmax(),
    logprob: (action) => logs.pick(action),
    entropy: () => logs.exp().mul(logs).sum(1).neg(),
  };
}

/** Gradients pass through its samples. */
export function gaussian(tracer: Tracer, centre: Tensor, logSpread: Tensor): Distribution {
  const spread = logSpread.exp();
  return {
    mode: () => centre,
    sample: () => centre.add(tracer.normal(centre.rows, centre.columns).mul(spread)),
    logprob: (action) => action.sub(centre).div(spread).square().mul(-0.5).sub(logSpread.add(LOG_ROOT_TAU)).sum(1),
    entropy: () =>
      logSpread
        .spread(centre)
        .add(LOG_ROOT_TAU + 0.5)
        .sum(1),
  };
}
