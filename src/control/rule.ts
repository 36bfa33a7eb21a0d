// A learning rule is tensor code and a schedule. It is traced once, and never sees a simulator.
import type { Bounds, Simulator } from '../core/simulator.js';
import type { Graph, Size } from './autodiff/graph.js';
import type { Tensor } from './autodiff/tensor.js';
import { mapValues, Tracer } from './autodiff/tracer.js';

export interface Spaces {
  observations: number;
  /** How many discrete actions there are, or how many dimensions a continuous one has. */
  actions: number;
  /** A discrete action is one column, which holds its index. A continuous one has a column for each dimension. */
  isDiscrete: boolean;
  /** The simulator's own discount, if it has one. */
  discount?: number;
  ownActions?: Bounds;
}

export interface Priorities {
  exponent: number;
  /** The exponent of the importance weights. */
  correction: number;
  offset: number;
}

/** Past `after` steps, `updates` batches are drawn from the latest `size` steps at `every` so many. */
export interface ReplaySchedule {
  kind: 'replay';
  size: number;
  batch: number;
  after: number;
  every: number;
  updates: number;
  /** Prioritised replay draws by the `error` that `learn` returns for each row. */
  priorities?: Priorities;
  /** `only` stores nothing else. `first` never drops those that come before all other steps. */
  takeovers?: 'only' | 'first';
  /** `learn` is also given the `NStepColumn`s, over so many steps. */
  nStep?: NStep;
}

export interface NStep {
  steps: number;
  discount: number;
}

/** An n-step return is `nStepReward` + `nStepDiscount` × the value of `nStepNext`. That discount is 0 after an ending. */
export type NStepColumn = 'nStepReward' | 'nStepNext' | 'nStepDiscount';

/** Each `size` steps are reviewed in order, learnt from in shuffled batches `epochs` times, and dropped. */
export interface RolloutSchedule {
  kind: 'rollout';
  size: number;
  batch: number;
  epochs: number;
}

/**
 * A row for each step. `ended` is 1 where the episode terminated, and `last` also where it was truncated.
 * Where a driver had `takenOver`, `action` is the driver's, and `proposed` is still the rule's.
 */
export type Steps = Record<keyof ReturnType<typeof columnsOf>, Tensor>;

export interface Rule<Reviewed extends string = never> {
  schedule: ReplaySchedule | RolloutSchedule;
  /** Gives the greedy action, which is the one that is scored. */
  act(observation: Tensor): Tensor;
  /** `clock` is the number of steps so far. */
  explore(observation: Tensor, clock: Tensor): Tensor;
  /** Computes further columns, such as advantages, for a whole rollout. */
  review?(rollout: Steps): Record<Reviewed, Tensor>;
  /** Sets variables. The single numbers that it returns are logged. */
  learn(batch: Steps & Record<Reviewed | 'weight', Tensor>, clock: Tensor): Record<string, Tensor>;
}

type RuleMaker<Reviewed extends string = never> = (tracer: Tracer, spaces: Spaces) => Rule<Reviewed>;

export interface TracedRule {
  spaces: Spaces;
  schedule: Rule['schedule'];
  graph: Graph;
}

export function spacesOf({ observations, actions, discount, ownActions }: Simulator): Spaces {
  return {
    observations,
    actions: actions.choices ?? actions.dials,
    isDiscrete: actions.choices !== undefined,
    discount,
    ...(ownActions && { ownActions }),
  };
}

/** The width of each thing that is stored of a step. */
export function columnsOf({ observations, actions, isDiscrete }: Spaces) {
  const action = isDiscrete ? 1 : actions;
  return {
    observation: observations,
    action,
    reward: 1,
    next: observations,
    ended: 1,
    last: 1,
    proposed: action,
    takenOver: 1,
  };
}

/** The sizes of so many rows of these columns. */
export const sized = <Name extends string>(widths: Record<Name, number>, rows: number): Record<Name, Size> =>
  mapValues(widths, (columns) => ({ rows, columns }));

export function traceRule<Reviewed extends string>(make: RuleMaker<Reviewed>, spaces: Spaces): TracedRule {
  const tracer = new Tracer();
  const rule = make(tracer, spaces);
  const { schedule } = rule;
  const widths = columnsOf(spaces);
  const acting = sized({ observation: spaces.observations, clock: 1 }, 1);

  tracer.trace('act', { observation: acting.observation }, ({ observation }) => ({ action: rule.act(observation) }));
  tracer.trace('explore', acting, ({ observation, clock }) => ({ action: rule.explore(observation, clock) }));
  const review = schedule.kind === 'rollout' ? rule.review?.bind(rule) : undefined;
  const reviewed = review ? tracer.trace('review', sized(widths, schedule.size), review) : {};
  const extra = mapValues(reviewed as Record<Reviewed, Tensor>, ({ columns }) => columns);
  const hasNStep = schedule.kind === 'replay' && schedule.nStep;
  const ahead = hasNStep ? { nStepReward: 1, nStepNext: spaces.observations, nStepDiscount: 1 } : {};
  const batch = {
    ...sized({ ...widths, ...extra, ...(ahead as object), weight: 1 }, schedule.batch),
    clock: acting.clock,
  };
  tracer.trace('learn', batch, (inputs) => rule.learn(inputs, inputs.clock));
  return { spaces, schedule, graph: tracer.graph };
}
