import { z } from 'zod';
import { sum } from '../../../core/arrays.js';

// Metres, seconds and radians. `at` is a distance along the road, and left is positive.
const between = (low: number, high: number) => z.number().min(low).max(high);
const at = between(20, 2000);

const stretch = z.object({ length: between(5, 500), bend: between(-0.08, 0.08).default(0) });
const light = z.object({ at, green: between(4, 60), red: between(1, 20), phase: between(0, 100).default(0) });
const car = z.object({
  at,
  speed: between(0, 14),
  oncoming: z.boolean().default(false),
  stop: z.object({ after: between(0, 500), seconds: between(0, 15) }).optional(),
});
const walker = z.object({ at, from: z.enum(['left', 'right']), speed: between(0.5, 4), notice: between(5, 60) });

export const lengthOf = (road: readonly { length: number }[]): number => sum(road.map(({ length }) => length));

export const routeLevel = z.object({
  road: z
    .array(stretch)
    .max(100)
    .refine((road) => lengthOf(road) >= 100 && lengthOf(road) <= 2000, 'must be 100 to 2000 m long in all'),
  lights: z.array(light).max(20).default([]),
  cars: z.array(car).max(60).default([]),
  walkers: z.array(walker).max(60).default([]),
});

export const controls = z.object({ steer: z.number(), throttle: z.number(), brake: z.number() });

export type RouteLevel = z.output<typeof routeLevel>;
export type Controls = z.output<typeof controls>;
