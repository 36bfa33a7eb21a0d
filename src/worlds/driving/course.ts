// The car and road of the `driving` domain as a simulator for a small network, and what REvolve needs to reward it.
import { at, clamp, deviation, mean, sum } from '../../core/arrays.js';
import type { Scenery, Shape } from '../../core/domain.js';
import { between, type Random } from '../../core/random.js';
import type { Advice, Facts, Opinion, RewardDesign, Simulator, Transition, Trial } from '../../core/simulator.js';
import { carefully, Route, type RouteLevel, STEP_SECONDS, type View } from './world.js';

/** The road is longer than can be driven in an episode. */
const LENGTH = 800;

/** Stretches of [metres, curvature], which repeat, and the gaps between parked cars. */
const ROADS = {
  'training road': {
    stretches: [
      [50, 0],
      [45, 0.018],
      [30, 0],
      [55, -0.022],
      [40, 0],
      [35, 0.026],
      [25, 0],
      [40, -0.012],
    ],
    gaps: [90, 150],
  },
  'unseen road': {
    stretches: [
      [35, 0],
      [30, -0.03],
      [40, 0.014],
      [20, 0],
      [30, 0.032],
      [45, -0.017],
      [60, 0],
      [50, 0.008],
    ],
    gaps: [70, 120],
  },
} as const;

/** Each start joins the road at another of its straights, and finds the cars parked elsewhere. */
function levelOf(name: keyof typeof ROADS, random: Random): RouteLevel {
  const { stretches, gaps } = ROADS[name];
  const all = stretches.map(([length, bend]) => ({ length, bend }));
  const first = all.indexOf(random.pick(all.filter(({ bend }) => bend === 0)));
  const level: RouteLevel = { road: [], cars: [], lights: [], walkers: [] };
  while (sum(level.road.map(({ length }) => length)) < LENGTH)
    level.road.push(at(all, (first + level.road.length) % all.length));
  for (let place = between(random, gaps[0], gaps[1]); place < LENGTH; place += between(random, gaps[0], gaps[1])) {
    level.cars.push({ at: place, speed: 0, oncoming: false });
  }
  return level;
}

const MAX_STEPS = 200;
/** The steering has this many notches to each side, and each goes with the throttle off and on. */
const NOTCHES = 4;
const CHOICES = 2 * (2 * NOTCHES + 1);
const FULL_LOCK = 0.28;
const [THROTTLE, ENGINE_BRAKE] = [0.6, 0.25];
const [CRUISE, SPEED_LIMIT] = [10, 12];
/** How far ahead bends and parked cars are felt. */
const RANGE = 40;

type DriveFacts = Record<keyof typeof facts, number>;

const actionOf = (notch: number, throttle: boolean): number =>
  2 * (clamp(Math.round(notch), -NOTCHES, NOTCHES) + NOTCHES) + Number(throttle);
const nearness = (thing: { distance: number } | null): number => Math.max(1 - (thing?.distance ?? RANGE) / RANGE, 0);

/** Fifty seconds on a road with parked cars. */
class Drive implements Trial<number> {
  readonly #route: Route;
  #view: View;
  /** The last four positions of the steering, from -1 to 1. */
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
    return [speed / 5 - 1.5, offset / 2, 4 * heading, 40 * bend, coming, 2 * nearness(ahead), this.#latestSteering];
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
    const [steering, steeringSpread] = [this.#latestSteering, deviation(this.#steering)];
    return { speed, offset, heading, bend, obstacle, steering, steeringSpread, ...this.#last };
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

  /** A held arrow steers by a notch a step, and otherwise the steering stays. The pedal is the agent's unless one is pressed. */
  byKeys(held: readonly string[], proposed: number): number {
    const turn = Number(held.includes('ArrowLeft')) - Number(held.includes('ArrowRight'));
    const throttle = !held.includes('ArrowDown') && (held.includes('ArrowUp') || proposed % 2 === 1);
    return actionOf(held.includes('Space') && turn === 0 ? 0 : this.#latestSteering * NOTCHES + turn, throttle);
  }

  scenery(): Scenery {
    return { ...this.#route.scenery(), follow: 1.5 * RANGE };
  }

  draw(): Shape[] {
    return this.#route.draw();
  }

  get #latestSteering(): number {
    return this.#steering.at(-1) ?? 0;
  }
}

// What a reward for the course may read, and how the driving that it teaches is judged. None of it is the held-out score.

const facts = {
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

/** REvolve's automatic fitness of one step. The paper's has one mark for 7 to 12.5 m/s, and so cannot tell good from best. */
export function stepFitness({ speed, offset, crashed }: Pick<DriveFacts, 'speed' | 'offset' | 'crashed'>): number {
  if (crashed) return -1;
  const astray = Math.max(Math.abs(offset) - 0.25, 0);
  if (speed < 2 || astray > 4) return 0;
  const pace = speed <= SPEED_LIMIT ? speed / SPEED_LIMIT : Math.max(1 - (speed - SPEED_LIMIT), 0);
  return (pace * (1 + clamp(2 - astray, 0, 1))) / 2;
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
it hits one or leaves the road. It should drive briskly but at no more than ${SPEED_LIMIT} m/s, steer smoothly, keep to the middle of its
own lane, and leave the lane only to pass.`,
  facts,
  first,
  aspects: [...ASPECTS],
  // The mean is over the whole time allowed, so that what a crash cuts off counts as 0.
  fitness: (episode) => Math.max(sum((episode as readonly DriveFacts[]).map(stepFitness)) / MAX_STEPS, 0),
  opinion,
};

export const course: Simulator<number> = {
  name: 'driving',
  observations: 7,
  actions: { choices: CHOICES },
  maxSteps: MAX_STEPS,
  discount: 0.95,
  scenes: Object.keys(ROADS),
  scoreRange: [0, 0.8],
  start: (random, scene) => new Drive(levelOf(scene as keyof typeof ROADS, random)),
  keyboard: {
    keys: {
      ArrowLeft: 'Turn the wheel further left',
      ArrowRight: 'Turn the wheel further right',
      Space: 'Straighten the wheel',
      ArrowUp: 'Throttle',
      ArrowDown: 'Slow down',
    },
    stepSeconds: STEP_SECONDS,
  },
  rewardDesign,
};
