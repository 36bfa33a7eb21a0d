// Everything on the road but the learner's car. It follows a script, and takes no care of anyone.

import { clamp } from '../../../core/arrays.js';
import { LANE_WIDTH, STEP_SECONDS } from './car.js';
import type { RouteLevel } from './level.js';

export const SIGHT = 60;
const YELLOW_SECONDS = 2;
const HARD_BRAKING = 8;
const PULLING_AWAY = 2.5;
const KERBS = { right: -3.5, left: LANE_WIDTH + 3.5 };

export type Colour = 'green' | 'yellow' | 'red';

export function colourOf({ green, red, phase }: RouteLevel['lights'][number], time: number): Colour {
  const into = (time + phase) % (green + YELLOW_SECONDS + red);
  if (into < green) return 'green';
  return into < green + YELLOW_SECONDS ? 'yellow' : 'red';
}

/** It sets off as it comes into sight, so that the learner meets it however fast it drives. */
export class OtherCar {
  along: number;
  speed: number;
  readonly offset: number;
  readonly isParked: boolean;
  #moving = false;
  #stood = 0;

  constructor(private readonly script: RouteLevel['cars'][number]) {
    this.along = script.at;
    this.speed = script.speed;
    this.offset = script.oncoming ? LANE_WIDTH : 0;
    this.isParked = script.speed === 0;
  }

  step(learnerAlong: number): void {
    const { at, speed, stop, oncoming } = this.script;
    this.#moving ||= this.along - learnerAlong <= SIGHT;
    if (!this.#moving) return;
    const isStopping = stop !== undefined && Math.abs(this.along - at) >= stop.after && this.#stood < stop.seconds;
    if (isStopping && this.speed === 0) this.#stood += STEP_SECONDS;
    const change = (isStopping ? -HARD_BRAKING : PULLING_AWAY) * STEP_SECONDS;
    this.speed = clamp(this.speed + change, 0, speed);
    this.along += (oncoming ? -1 : 1) * this.speed * STEP_SECONDS;
  }
}

/** Waits on the kerb until the learner is within `notice`, and then crosses. */
export class Walker {
  readonly along: number;
  offset: number;
  /** Across the road. */
  speed = 0;

  constructor(private readonly script: RouteLevel['walkers'][number]) {
    this.along = script.at;
    this.offset = KERBS[script.from];
  }

  get hasCrossed(): boolean {
    return this.offset < KERBS.right || this.offset > KERBS.left;
  }

  step(learnerAlong: number): void {
    const { notice, from, speed } = this.script;
    if (this.along - learnerAlong <= notice) this.speed = from === 'right' ? speed : -speed;
    this.offset += this.speed * STEP_SECONDS;
  }
}
