import { type Scenery, type Shape, type Simulation, WON } from '../../../core/domain.js';
import { CAR, driven, LANE_WIDTH, type Pose, STEP_SECONDS } from './car.js';
import { type Controls, lengthOf, type RouteLevel } from './level.js';
import { RoadPicture } from './picture.js';
import { type Colour, colourOf, OtherCar, SIGHT, Walker } from './traffic.js';

/** The time allowed is for this mean speed, and a little more. */
const PACE = 5;
const SPARE_SECONDS = 10;
const VERGE = 0.5;
const MOST_WALKERS_SHOWN = 3;

/** What a driver sees. Distances are from the front bumper. */
export interface View extends Omit<Pose, 'along'> {
  bend: number;
  nextBend: { distance: number; bend: number } | null;
  light: { distance: number; colour: Colour } | null;
  ahead: { distance: number; speed: number; parked: boolean } | null;
  oncoming: { distance: number; speed: number } | null;
  walkers: { distance: number; offset: number; speed: number }[];
  metresLeft: number;
  secondsLeft: number;
}

const rounded = (value: number, parts = 100): number => Math.round(value * parts) / parts;

function nearest<T extends { along: number }>(things: readonly T[], fits: (thing: T) => boolean): T | undefined {
  let found: T | undefined;
  for (const thing of things) if (fits(thing) && thing.along < (found?.along ?? Infinity)) found = thing;
  return found;
}

export class Route implements Simulation<Controls> {
  readonly map: { length: number; maxSteps: number };
  readonly maxSteps: number;
  #pose: Pose = { along: 0, offset: 0, heading: 0, speed: 0 };
  #time = 0;
  #cars: OtherCar[];
  #walkers: Walker[];
  #picture: RoadPicture | undefined;
  readonly #stretches: { along: number; bend: number }[];
  readonly #lights: RouteLevel['lights'];

  constructor(private readonly level: RouteLevel) {
    const length = lengthOf(level.road);
    this.maxSteps = Math.floor((length / PACE + SPARE_SECONDS) / STEP_SECONDS);
    this.map = { length, maxSteps: this.maxSteps };
    this.#stretches = level.road.map(({ bend }, index) => ({ along: lengthOf(level.road.slice(0, index)), bend }));
    this.#lights = level.lights.toSorted((left, right) => left.at - right.at);
    this.#cars = level.cars.map((script) => new OtherCar(script));
    this.#walkers = level.walkers.map((script) => new Walker(script)).sort((left, right) => left.along - right.along);
  }

  observe(): View {
    const { along, offset, heading, speed } = this.#pose;
    const front = along + CAR.length / 2;
    const inSight = (place: number): boolean => place - along <= SIGHT;
    const next = this.#stretches.find(
      (stretch) => stretch.along > along && stretch.bend !== 0 && inSight(stretch.along),
    );
    const light = this.#lights.find(({ at }) => at >= front && inSight(at));
    const [ahead, oncoming] = [0, LANE_WIDTH].map((lane) =>
      nearest(this.#cars, (car) => car.offset === lane && inSight(car.along)),
    );
    const gapTo = (car: OtherCar) => ({ distance: rounded(car.along - along - CAR.length), speed: rounded(car.speed) });
    return {
      speed: rounded(speed),
      offset: rounded(offset),
      heading: rounded(heading, 1000),
      bend: this.#bend(),
      nextBend: next ? { distance: rounded(next.along - along), bend: next.bend } : null,
      light: light ? { distance: rounded(light.at - front), colour: colourOf(light, this.#time) } : null,
      ahead: ahead ? { ...gapTo(ahead), parked: ahead.isParked } : null,
      oncoming: oncoming ? gapTo(oncoming) : null,
      walkers: this.#walkers
        .filter((walker) => inSight(walker.along))
        .slice(0, MOST_WALKERS_SHOWN)
        .map((one) => ({ distance: rounded(one.along - front), offset: rounded(one.offset), speed: one.speed })),
      metresLeft: Math.round(this.map.length - along),
      secondsLeft: this.maxSteps * STEP_SECONDS - this.#time,
    };
  }

  step(given: Controls): string | undefined {
    const before = this.#pose;
    this.#pose = driven(before, given, this.#bend());
    this.#time += STEP_SECONDS;
    const { along, offset, heading, speed } = this.#pose;
    for (const other of [...this.#cars, ...this.#walkers]) other.step(along);

    const front = CAR.length / 2;
    const hits = (other: { along: number; offset: number }, length: number, width: number): boolean =>
      Math.abs(other.along - along) < (CAR.length + length) / 2 &&
      Math.abs(other.offset - offset) < (CAR.width + width) / 2;
    const jumps = (light: RouteLevel['lights'][number]): boolean =>
      before.along + front <= light.at && along + front > light.at && colourOf(light, this.#time) === 'red';
    if (this.#cars.some((car) => hits(car, CAR.length, CAR.width))) return 'hit a car';
    // One who walks into a standing car is not hit by it.
    if (speed > 0.5 && this.#walkers.some((walker) => hits(walker, 0.6, 0.6))) return 'hit a pedestrian';
    if (this.#lights.some(jumps)) return 'ran a red light';
    if (Math.abs(offset - LANE_WIDTH / 2) > LANE_WIDTH + VERGE || Math.abs(heading) > Math.PI / 2)
      return 'left the road';

    this.#cars = this.#cars.filter((car) => car.along > along - CAR.length - 1);
    this.#walkers = this.#walkers.filter((walker) => !walker.hasCrossed && walker.along > along - front - 0.3);
    return along >= this.map.length ? WON : undefined;
  }

  progress(): number {
    return Math.min(this.#pose.along / this.map.length, 1);
  }

  scenery(): Scenery {
    return this.#pictured().scenery;
  }

  draw(): Shape[] {
    const picture = this.#pictured();
    return [
      ...this.#lights.map((light) => picture.light(light.at, colourOf(light, this.#time))),
      ...this.#cars.map((car) => picture.car(car, '#e4762d')),
      ...this.#walkers.map((walker) => picture.walker(walker)),
      picture.car(this.#pose, '#1c7ed6'),
    ];
  }

  #bend(): number {
    return this.#stretches.findLast(({ along }) => along <= this.#pose.along)?.bend ?? 0;
  }

  #pictured(): RoadPicture {
    this.#picture ??= new RoadPicture(this.level.road);
    return this.#picture;
  }
}
