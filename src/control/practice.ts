import { mean } from '../core/arrays.js';
import { deriveSeed, type Random } from '../core/random.js';
import type { ControlAction, Simulator, Transition } from '../core/simulator.js';
import type { Apprentice } from './apprentice.js';
import { toAction } from './controller.js';
import { Outing } from './outing.js';

/** Where practice stands: the episode, counted from 0, and the actions taken in it. */
export interface Position {
  episode: number;
  actions: ControlAction[];
}

interface Move {
  proposed: number[];
  /** A driver's action, taken in its place. */
  takeover?: ControlAction;
  /** In place of the simulator's own reward. */
  reward?(outing: Outing): number;
}

/** An apprentice in a simulator, one episode after another. */
export class Practice {
  outing: Outing;
  #episode: number;
  #returns: number[] = [];
  #lengths: number[] = [];

  constructor(
    readonly simulator: Simulator,
    readonly apprentice: Apprentice,
    private readonly seed: number,
    { episode, actions }: Position = { episode: 0, actions: [] },
  ) {
    this.#episode = episode;
    this.outing = this.#begin(actions);
  }

  get position(): Position {
    return { episode: this.#episode, actions: this.outing.actions };
  }

  propose(random: Random): number[] {
    return this.apprentice.explore(this.outing.observation, random);
  }

  take({ proposed, takeover, reward }: Move, random: Random): Transition {
    const { outing, apprentice } = this;
    const { observation } = outing;
    const transition = outing.step(takeover ?? toAction(apprentice.rule.spaces, proposed));
    const step = {
      observation,
      action: takeover === undefined ? proposed : [takeover].flat(),
      reward: [reward ? reward(outing) : transition.reward],
      next: outing.observation,
      ended: [Number(outing.ending !== undefined)],
      last: [Number(outing.isOver)],
      proposed,
      takenOver: [Number(takeover !== undefined)],
    };
    apprentice.remember(step, random);
    if (outing.isOver) {
      this.#returns.push(outing.total);
      this.#lengths.push(outing.actions.length);
      this.#episode++;
      this.outing = this.#begin([]);
    }
    return transition;
  }

  run(steps: number, random: Random): void {
    for (let taken = 0; taken < steps; taken++) this.take({ proposed: this.propose(random) }, random);
  }

  /** Of what has happened since this was last called. */
  takeFigures(): Record<string, number> {
    const [returns, lengths] = [this.#returns.splice(0), this.#lengths.splice(0)];
    return {
      ...(returns.length > 0 && { reward: mean(returns), episodeLength: mean(lengths) }),
      episodes: returns.length,
      simulatorSteps: this.apprentice.steps,
      ...this.apprentice.takeFigures(),
    };
  }

  #begin(actions: ControlAction[]): Outing {
    return new Outing(this.simulator, { seed: deriveSeed(this.seed, 'episode', this.#episode) }, actions);
  }
}
