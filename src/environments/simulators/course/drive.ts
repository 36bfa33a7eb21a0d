import { clamp, deviation } from '../../../core/arrays.js';
import type { Scenery, Shape } from '../../../core/domain.js';
import type { Advice, Transition, Trial } from '../../../core/simulator.js';
import { STEP_SECONDS } from '../../domains/driving/car.js';
import type { RouteLevel } from '../../domains/driving/level.js';
import { carefully } from '../../domains/driving/solve.js';
import { Route, type View } from '../../domains/driving/world.js';

export const MAX_STEPS = 200;
/** The wheel has this many notches to each side, and each goes with the throttle off and on. */
const NOTCHES = 4;
export const CHOICES = 2 * (2 * NOTCHES + 1);
const FULL_LOCK = 0.28;
const [THROTTLE, ENGINE_BRAKE] = [0.6, 0.25];
const [CRUISE, SPEED_LIMIT] = [10, 12];
/** How far ahead bends and parked cars are felt. */
export const RANGE = 40;

export type DriveFacts = Record<
  | 'speed'
  | 'offset'
  | 'heading'
  | 'bend'
  | 'steering'
  | 'steeringSpread'
  | 'throttle'
  | 'obstacle'
  | 'crashed'
  | 'step',
  number
>;

const actionOf = (notch: number, throttle: boolean): number =>
  2 * (clamp(Math.round(notch), -NOTCHES, NOTCHES) + NOTCHES) + Number(throttle);
const nearness = (thing: { distance: number } | null): number => Math.max(1 - (thing?.distance ?? RANGE) / RANGE, 0);

/** Fifty seconds on a road with parked cars. */
export class Drive implements Trial<number> {
  readonly #route: Route;
  #view: View;
  /** The last four, from -1 to 1. */
  readonly #steering = [0, 0, 0, 0];
  #last = { throttle: 0, crashed: 0, step: 0 };
  #goodMetres = 0;

  constructor(level: RouteLevel) {
    this.#route = new Route(level);
    this.#view = this.#route.observe();
  }

  observe(): number[] {
    const { speed, offset, heading, bend, nextBend, ahead } = this.#view;
    const coming = 40 * (nextBend?.bend ?? 0) * nearness(nextBend);
    return [speed / 5 - 1.5, offset / 2, 4 * heading, 40 * bend, coming, 2 * nearness(ahead), this.#wheel];
  }

  step(action: number): Transition {
    const [steering, throttle] = [(Math.floor(action / 2) - NOTCHES) / NOTCHES, action % 2];
    const pedals = { throttle: throttle * THROTTLE, brake: (1 - throttle) * ENGINE_BRAKE };
    const ending = this.#route.step({ steer: steering * FULL_LOCK, ...pedals });
    this.#view = this.#route.observe();
    this.#steering.shift();
    this.#steering.push(steering);
    this.#last = { throttle, crashed: Number(ending !== undefined), step: this.#last.step + 1 };
    if (ending !== undefined) return { reward: -1, ending };

    const { speed, offset, ahead } = this.#view;
    const isInPlace = Math.abs(offset) <= 1 || (ahead !== null && ahead.distance < 20);
    if (isInPlace && speed <= SPEED_LIMIT) this.#goodMetres += speed * STEP_SECONDS;
    const pace = Math.max(1 - Math.abs(speed - CRUISE) / CRUISE, 0);
    return { reward: pace * (0.3 + 0.7 * Math.exp(-(offset ** 2))) - 0.1 * deviation(this.#steering) };
  }

  /** Metres driven within the limit and in lane or passing, as a share of what the limit allows. */
  score(): number {
    return this.#goodMetres / (SPEED_LIMIT * MAX_STEPS * STEP_SECONDS);
  }

  facts(): DriveFacts {
    const { speed, offset, heading, bend, ahead } = this.#view;
    const obstacle = Math.min(ahead?.distance ?? RANGE, RANGE);
    return {
      speed,
      offset,
      heading,
      bend,
      obstacle,
      steering: this.#wheel,
      steeringSpread: deviation(this.#steering),
      ...this.#last,
    };
  }

  advise(): Advice<number> {
    const { speed, offset, heading, ahead } = this.#view;
    const { steer, throttle } = carefully(this.#view, { cruise: CRUISE, wary: CRUISE });
    const inASecond = offset + speed * Math.sin(heading);
    const gap = ahead?.distance ?? RANGE;
    const isAstray =
      gap < 16 ? inASecond < 2.3 || inASecond > 5.5 : inASecond < -1.5 || inASecond > (gap < 25 ? 5.5 : 2);
    return {
      action: actionOf((steer / FULL_LOCK) * NOTCHES, throttle > 0),
      isUrgent: isAstray || speed > SPEED_LIMIT || (speed < 4 && this.#last.throttle === 0),
    };
  }

  /** A held arrow turns the wheel by a notch a step, and otherwise it stays. The pedal is the agent's unless one is pressed. */
  byKeys(held: readonly string[], proposed: number): number {
    const turn = Number(held.includes('ArrowLeft')) - Number(held.includes('ArrowRight'));
    const throttle = !held.includes('ArrowDown') && (held.includes('ArrowUp') || proposed % 2 === 1);
    return actionOf(held.includes('Space') && turn === 0 ? 0 : this.#wheel * NOTCHES + turn, throttle);
  }

  scenery(): Scenery {
    return { ...this.#route.scenery(), follow: 1.5 * RANGE };
  }

  draw(): Shape[] {
    return this.#route.draw();
  }

  get #wheel(): number {
    return this.#steering.at(-1) ?? 0;
  }
}
