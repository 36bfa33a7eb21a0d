import { range } from '../../../core/arrays.js';
import type { Random } from '../../../core/random.js';
import type { RouteLevel } from './level.js';

const EMPTY = { lights: [], cars: [], walkers: [] };

const between = (random: Random, low: number, high: number): number =>
  Math.round((low + random() * (high - low)) * 1000) / 1000;

function corner(random: Random, radius: number, angle = Math.PI / 2): RouteLevel['road'][number] {
  return { length: Math.round(radius * angle), bend: (Math.round(1000 / radius) / 1000) * random.pick([1, -1]) };
}

const straight = (length: number): RouteLevel['road'][number] => ({ length: Math.round(length), bend: 0 });

function walkersAt(random: Random, places: number[], least: number): RouteLevel['walkers'] {
  return places.map((at) => ({
    at: between(random, at - 8, at + 8),
    from: random.pick(['left', 'right', 'right'] as const),
    speed: between(random, 1, 2.5),
    notice: between(random, least, 30),
  }));
}

/** Blocks with square corners, two lights and a crossing. */
function town(random: Random): RouteLevel {
  const road = [straight(70), corner(random, between(random, 16, 28)), straight(70), corner(random, 22), straight(30)];
  const light = (at: number) => ({
    at,
    green: between(random, 6, 12),
    red: between(random, 3, 7),
    phase: random.int(20),
  });
  return { ...EMPTY, road, lights: [light(60), light(160)], walkers: walkersAt(random, [125], 15) };
}

/** One bend after another, with cars coming the other way. */
function mountain(random: Random): RouteLevel {
  const road = range(3).flatMap(() => [
    straight(between(random, 20, 50)),
    corner(random, between(random, 14, 35), 1.6),
  ]);
  const cars = [90, 150, 210].map((at) => ({ at, speed: between(random, 6, 10), oncoming: true }));
  return { ...EMPTY, road, cars };
}

/** People who step out late. */
function school(random: Random): RouteLevel {
  return { ...EMPTY, road: [straight(220)], walkers: walkersAt(random, [60, 120, 180], 10) };
}

/** A parked car to pass, and then one that stops dead. */
function jam(random: Random): RouteLevel {
  const stop = { after: between(random, 60, 110), seconds: between(random, 2, 5) };
  const cars = [
    { at: between(random, 55, 70), speed: 0, oncoming: false },
    { at: between(random, 70, 120), speed: between(random, 7, 12), oncoming: true },
    { at: 150, speed: between(random, 5, 8), oncoming: false, stop },
  ];
  return { ...EMPTY, road: [straight(150), corner(random, 90, 0.6), straight(90)], cars };
}

export const unseen = { town, mountain, school, jam };
