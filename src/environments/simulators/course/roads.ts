import { at, sum } from '../../../core/arrays.js';
import { between, type Random } from '../../../core/random.js';
import type { RouteLevel } from '../../domains/driving/level.js';

/** Longer than can be driven in an episode. */
const LENGTH = 800;

/** Stretches of [metres, curvature], which repeat, and the gaps between parked cars. */
export const ROADS = {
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
export function levelOf(name: keyof typeof ROADS, random: Random): RouteLevel {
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
