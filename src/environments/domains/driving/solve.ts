import { clamp } from '../../../core/arrays.js';
import { WON } from '../../../core/domain.js';
import { CAR, LANE_WIDTH, STEP_SECONDS } from './car.js';
import type { Controls, RouteLevel } from './level.js';
import { Route, type View } from './world.js';

interface Style {
  cruise: number;
  /** Its speed on passing someone who stands at the kerb. */
  wary: number;
}

const STYLES: Style[] = [
  { cruise: 11, wary: 6 },
  { cruise: 14, wary: 4 },
  { cruise: 14, wary: 14 },
  { cruise: 8, wary: 5 },
];
const BRAKING = 4;

/** The speed from which it can slow to `final` within `distance`. */
const approach = (distance: number, final = 0): number => Math.sqrt(final ** 2 + 2 * BRAKING * Math.max(distance, 0));
const cornering = (bend: number): number => Math.sqrt((0.75 * CAR.grip) / Math.abs(bend));

/** It sees what a policy sees and no more, so a level that it wins is a fair one. */
export function carefully(view: View, { cruise, wary }: Style): Controls {
  const { speed, offset, heading, bend, nextBend, light, ahead, oncoming, walkers } = view;
  const lag = speed * STEP_SECONDS;
  const limits = [cruise, cornering(bend)];
  if (nextBend) limits.push(approach(nextBend.distance - lag, cornering(nextBend.bend)));
  if (light && light.colour !== 'green' && speed ** 2 < 2 * CAR.brakes * light.distance + 1) {
    limits.push(approach(light.distance - lag - 1));
  }
  for (const walker of walkers.filter(({ distance }) => distance > 0)) {
    const isClear = (walker.offset - offset) * Math.sign(walker.speed) > 1.5;
    if (!isClear) limits.push(approach(walker.distance - lag - 1.5, walker.speed === 0 ? wary : 0));
  }
  const isObstacle = ahead !== null && (ahead.parked || (ahead.speed > 0 && ahead.speed < 4)) && ahead.distance < 22;
  const passes = isObstacle && (offset > 1 || oncoming === null);
  if (ahead && offset < 2.2) limits.push(approach(ahead.distance - lag - (passes ? 1 : 9), ahead.speed * 0.6));
  if (passes && offset < 2.2) limits.push(8);

  const wanted = clamp(0.15 * ((passes ? LANE_WIDTH : 0) - offset), -0.4, 0.4) * Math.min(1, 6 / speed);
  const turn = bend + (wanted - heading) / Math.max(2 * lag, 2.5);
  const change = (Math.min(...limits) - speed) / STEP_SECONDS;
  return {
    steer: Math.atan(turn * CAR.wheelbase) / CAR.steering,
    throttle: change / CAR.power,
    brake: -change / CAR.brakes,
  };
}

/** The drive of the first of a few careful drivers that gets through. */
export function solveRoute(level: RouteLevel): Controls[] | undefined {
  for (const style of STYLES) {
    const route = new Route(level);
    const actions: Controls[] = [];
    let ending: string | undefined;
    while (ending === undefined && actions.length < route.maxSteps) {
      const action = carefully(route.observe(), style);
      actions.push(action);
      ending = route.step(action);
    }
    if (ending === WON) return actions;
  }
  return undefined;
}
