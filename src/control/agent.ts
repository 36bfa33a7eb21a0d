// An agent that learns by a traced rule, and the frozen controller that it leaves.
import { at, clamp, range, slices } from '../core/arrays.js';
import { InputError, RunError } from '../core/errors.js';
import { createRandom, type Random } from '../core/random.js';
import type { ControlAction } from '../core/simulator.js';
import type { Graph } from './autodiff/graph.js';
import { mapValues } from './autodiff/tracer.js';
import { type Fill, gather, ReplayBuffer, type StoredStep } from './replay-buffer.js';
import { columnsOf, type RolloutSchedule, type Spaces, type TracedRule } from './rule.js';
import { type Callable, Machine } from './wasm/machine.js';

/** A trained policy: a graph whose one routine is `act`. */
export interface StoredController {
  spaces: Spaces;
  graph: Graph;
}

/** Gives the greedy action for an observation. */
export type Controller = (observation: readonly number[]) => ControlAction;

/** Whatever a rule gives, a simulator gets one of its own actions. */
export function toAction({ isDiscrete, actions }: Spaces, cells: ArrayLike<number>): ControlAction {
  if (isDiscrete) return clamp(Math.round(at(cells, 0)) || 0, 0, actions - 1);
  return Array.from(cells, (cell) => clamp(cell || 0, -1, 1));
}

export function controllerOf({ spaces, graph }: StoredController): Controller {
  const random = createRandom('controller');
  const { inputs, outputs, run } = new Machine(graph, random).routine('act');
  return (observation) => {
    if (observation?.length !== spaces.observations) {
      throw new InputError(
        `This controller takes ${spaces.observations} numbers, and was given ${observation?.length}.`,
      );
    }
    inputs.observation?.set(observation);
    run(random);
    return toAction(spaces, outputs.action ?? []);
  };
}

/** An action, a weight or a metric is no longer finite. */
export class DivergedError extends RunError {}

interface AgentState {
  steps: number;
  updates: number;
  fill: Fill;
}

/** A traced rule at work: it proposes actions, is told what came of them, and learns on its schedule. */
export class Agent {
  steps = 0;
  updates = 0;
  readonly buffer: ReplayBuffer;
  readonly #machine: Machine;
  readonly #explore: Callable;
  readonly #learn: Callable;
  readonly #logged: [name: string, cells: Float32Array][];
  /** The sums of the single numbers that `learn` has returned, over `count` updates. */
  #metrics = { count: 0, sums: {} as Record<string, number> };

  constructor(
    readonly rule: TracedRule,
    random: Random,
  ) {
    const { graph, schedule, spaces } = rule;
    this.#machine = new Machine(graph, random);
    this.#explore = this.#machine.routine('explore');
    this.#learn = this.#machine.routine('learn');
    this.#learn.inputs.weight?.fill(1);
    const priorities = schedule.kind === 'replay' ? schedule.priorities : undefined;
    this.buffer = new ReplayBuffer(columnsOf(spaces), schedule.size, priorities);
    this.#logged = Object.entries(this.#learn.outputs).filter(([name, { length }]) => length === 1 && name !== 'error');
  }

  explore(observation: readonly number[], random: Random): number[] {
    const { inputs, outputs, run } = this.#explore;
    inputs.observation?.set(observation);
    inputs.clock?.fill(this.steps);
    run(random);
    return this.#finite('action', Array.from(outputs.action ?? []));
  }

  remember(step: StoredStep, random: Random): void {
    const { schedule } = this.rule;
    this.steps++;
    if (schedule.kind === 'rollout') {
      this.buffer.add(step);
      if (this.steps % schedule.size === 0) this.#learnRollout(schedule, random);
      return;
    }
    const isTakeover = step.takenOver[0] === 1;
    if (isTakeover || schedule.takeovers !== 'only')
      this.buffer.add(step, isTakeover && schedule.takeovers === 'first');
    if (this.steps > schedule.after && this.steps % schedule.every === 0) this.replay(schedule.updates, random);
  }

  /** Learns from stored steps, once there are enough for a batch. */
  replay(updates: number, random: Random): void {
    const [{ buffer }, { schedule }] = [this, this.rule];
    for (let done = 0; done < updates && buffer.fill.rows >= schedule.batch; done++) {
      const { rows, weights } = buffer.draw(schedule.batch, random);
      gather(buffer.columns, buffer.size, rows, this.#learn.inputs);
      if (schedule.kind === 'replay' && schedule.nStep) buffer.gatherNStep(rows, schedule.nStep, this.#learn.inputs);
      if (weights) this.#learn.inputs.weight?.set(weights);
      this.#update(random);
      const { error } = this.#learn.outputs;
      if (error) buffer.reprioritise(rows, error);
    }
  }

  /** The means of what `learn` has returned since this was last called. */
  takeMetrics(): Record<string, number> {
    const { count, sums } = this.#metrics;
    this.#metrics = { count: 0, sums: {} };
    return mapValues(sums, (total) => total / count);
  }

  /** The greedy policy as it is now, without anything that only learning needs. */
  freeze(): StoredController {
    const { observations, actions, isDiscrete, ownActions } = this.rule.spaces;
    const graph = this.#machine.frozen('act');
    for (const { values = [] } of graph.nodes) this.#finite('weight', values);
    return { spaces: { observations, actions, isDiscrete, ...(ownActions && { ownActions }) }, graph };
  }

  get state(): AgentState {
    return { steps: this.steps, updates: this.updates, fill: this.buffer.fill };
  }

  get arrays(): Float32Array[] {
    return [...this.#machine.variables, ...this.buffer.arrays];
  }

  /** `read` fills the `arrays`, whose lengths follow from the state. */
  restore({ steps, updates, fill }: AgentState, read: (arrays: Float32Array[]) => void): void {
    [this.steps, this.updates, this.buffer.fill] = [steps, updates, { ...fill }];
    read(this.arrays);
    this.buffer.reindex();
  }

  #learnRollout({ size, batch, epochs }: RolloutSchedule, random: Random): void {
    const review = this.rule.graph.routines.review && this.#machine.routine('review');
    if (review) gather(this.buffer.columns, size, range(size), review.inputs);
    review?.run(random);
    // The outputs are copied, as the next routine to run may use the same memory.
    const reviewed = Object.entries(review?.outputs ?? {}).map(([name, cells]) => [name, cells.slice()]);
    const columns = { ...this.buffer.columns, ...Object.fromEntries(reviewed) };
    for (let epoch = 0; epoch < epochs; epoch++) {
      for (const rows of slices(random.shuffle(range(size)), batch).filter(({ length }) => length === batch)) {
        gather(columns, size, rows, this.#learn.inputs);
        this.#update(random);
      }
    }
  }

  #update(random: Random): void {
    this.#learn.inputs.clock?.fill(this.steps);
    this.#learn.run(random);
    this.updates++;
    this.#metrics.count++;
    const { sums } = this.#metrics;
    for (const [name, cells] of this.#logged) sums[name] = (sums[name] ?? 0) + at(this.#finite(name, cells), 0);
  }

  #finite<Cells extends ArrayLike<number>>(name: string, cells: Cells): Cells {
    for (let index = 0; index < cells.length; index++) {
      if (Number.isFinite(cells[index])) continue;
      throw new DivergedError(
        `Learning diverged: its ${name} was ${cells[index]} at simulator step ${this.steps}. A lower learning rate may help.`,
      );
    }
    return cells;
  }
}
