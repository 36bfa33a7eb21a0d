import { clamp } from '../../../core/arrays.js';
import type { Controls } from './level.js';

export const STEP_SECONDS = 0.25;
export const LANE_WIDTH = 4;
export const CAR = {
  length: 4.2,
  width: 1.9,
  wheelbase: 2.7,
  steering: 0.5,
  power: 3,
  brakes: 6,
  grip: 5,
  topSpeed: 15,
};

/** Measured against the centre of the car's own lane. */
export interface Pose {
  along: number;
  offset: number;
  heading: number;
  speed: number;
}

/** One step of a bicycle model, on a road of curvature `bend`. Past its grip the car turns less than it is steered. */
export function driven(
  { along, offset, heading, speed }: Pose,
  { steer, throttle, brake }: Controls,
  bend: number,
): Pose {
  const acceleration = CAR.power * clamp(throttle, 0, 1) - CAR.brakes * clamp(brake, 0, 1);
  const newSpeed = clamp(speed + acceleration * STEP_SECONDS, 0, CAR.topSpeed);
  const meanSpeed = (speed + newSpeed) / 2;
  const tightest = CAR.grip / Math.max(meanSpeed, 1) ** 2;
  const turn = clamp(Math.tan(CAR.steering * clamp(steer, -1, 1)) / CAR.wheelbase, -tightest, tightest);
  const distance = meanSpeed * STEP_SECONDS;
  const forward = (distance * Math.cos(heading)) / (1 - bend * offset);
  const newHeading = heading + turn * distance - bend * forward;
  return {
    along: along + forward,
    offset: offset + distance * Math.sin((heading + newHeading) / 2),
    heading: newHeading,
    speed: newSpeed,
  };
}
