// What a reward for the course may read, and how the driving that it teaches is judged. None of it is the held-out score.
import { clamp, mean, sum } from '../../../core/arrays.js';
import type { Facts, Opinion, RewardDesign } from '../../../core/simulator.js';
import { type DriveFacts, MAX_STEPS, RANGE } from './drive.js';

const facts: Record<keyof DriveFacts, string> = {
  speed: 'm/s, from 0 to 15',
  offset: "metres left of the centre of the car's own lane. The road runs from -2.5 to 6.5",
  heading: "radians left of the road's direction",
  bend: "the road's curvature in 1/m, within 0.035 either way",
  steering: 'the wheel, from -1 (right) to 1 (left)',
  steeringSpread: 'the standard deviation of the last four values of steering',
  throttle: '1 if it was on, and 0 if off, which slows the car',
  obstacle: `metres to the next parked car, at most ${RANGE}, and below 0 while beside it`,
  crashed: '1 on the step that ends in a crash, and otherwise 0',
  step: `counted from 1, up to ${MAX_STEPS}`,
};

const first = `const PACE_WEIGHT = 0.5;
const WANTED_SPEED = 8;
const SPEED_TOLERANCE = 6;
const LANE_WEIGHT = 0.5;
const LANE_TOLERANCE = 2;
const SMOOTH_WEIGHT = 0.2;
const CRASH_COST = 1;

function pace({ speed }) {
  return PACE_WEIGHT * Math.exp(-(((speed - WANTED_SPEED) / SPEED_TOLERANCE) ** 2));
}

function lane({ offset }) {
  return LANE_WEIGHT * Math.exp(-Math.abs(offset) / LANE_TOLERANCE);
}

function smoothness({ steeringSpread }) {
  return -SMOOTH_WEIGHT * steeringSpread;
}

function crash({ crashed }) {
  return -CRASH_COST * crashed;
}

function reward(now) {
  const components = { pace: pace(now), lane: lane(now), smoothness: smoothness(now), crash: crash(now) };
  return { total: components.pace + components.lane + components.smoothness + components.crash, components };
}
`;

/** REvolve's automatic fitness of one step. */
export function stepFitness({ speed, offset, crashed }: Pick<DriveFacts, 'speed' | 'offset' | 'crashed'>): number {
  if (crashed) return -1;
  const astray = Math.max(Math.abs(offset) - 0.25, 0);
  if (speed < 2 || astray > 4) return 0;
  const offPace = Math.max(7 - speed, speed - 12.5, 0);
  return (Math.max(1 - offPace / 5.5, 0) + clamp(2 - astray, 0, 1)) / 2;
}

const ASPECTS = ['avoiding crashes', 'speed', 'keeping to the lane', 'smooth steering'] as const;

/** Each aspect gets a mark from 0 to 1. The rater minds crashes most, and is fussier than the fitness about steering. */
function opinion(episode: readonly Facts[]): Opinion {
  const steps = episode as readonly DriveFacts[];
  const lasted = steps.length / MAX_STEPS;
  const pace = Math.max(1 - Math.abs(mean(steps.map(({ speed }) => speed)) - 9.5) / 7, 0);
  const lane = mean(steps.map(({ offset }) => Math.exp(-Math.abs(offset) / 2)));
  const smoothness = Math.exp(-2 * mean(steps.map(({ steeringSpread }) => steeringSpread)));
  const marks = [lasted, pace, lane, smoothness];
  return {
    // Standing still is safe, central and smooth, and earns nothing for it.
    appeal: pace * (2 + lasted * (4 + 4 * lane + 2 * smoothness)),
    good: ASPECTS.filter((_, place) => (marks[place] ?? 0) > 0.75),
    bad: ASPECTS.filter((_, place) => (marks[place] ?? 0) < 0.5),
  };
}

export const rewardDesign: RewardDesign = {
  task: `A car starts at rest on a winding two-lane road, and has ${MAX_STEPS} steps of 0.25 s. Cars are parked in its lane now
and then, and nothing comes the other way. It clears a parked car when its offset is 1.9 or more. An episode ends at once if
it hits one or leaves the road. It should drive briskly at about 10 m/s, steer smoothly, keep to the middle of its own lane,
and leave the lane only to pass.`,
  facts,
  first,
  aspects: [...ASPECTS],
  // Over the whole time allowed, so that what a crash cuts off counts as 0.
  fitness: (episode) => Math.max(sum((episode as readonly DriveFacts[]).map(stepFitness)) / MAX_STEPS, 0),
  opinion,
};
