import { z } from 'zod';
import { clamp } from '../../../core/arrays.js';
import { type Scenery, type Shape, type Simulation, WON } from '../../../core/domain.js';

export const RADIUS = 8;
export const SPEED = 8;
const GOAL_SIDE = 22;

const point = z.object({ x: z.number(), y: z.number() });
const wall = point.extend({ width: z.number().positive(), height: z.number().positive() });
export const fieldLevel = z.object({
  width: z.number().min(100).max(1100),
  height: z.number().min(100).max(900),
  start: point,
  goal: point,
  walls: z.array(wall).max(200),
});

export type Point = z.output<typeof point>;
export type Wall = z.output<typeof wall>;
export type FieldLevel = z.output<typeof fieldLevel>;
export type Move = [number, number];

export function touches({ x, y, width, height }: Wall, atX: number, atY: number): boolean {
  return (atX - clamp(atX, x, x + width)) ** 2 + (atY - clamp(atY, y, y + height)) ** 2 < RADIUS ** 2;
}

export const isInside = ({ width, height }: FieldLevel, x: number, y: number): boolean =>
  x >= RADIUS && y >= RADIUS && x <= width - RADIUS && y <= height - RADIUS;

export const isFree = (level: FieldLevel, { x, y }: Point): boolean =>
  isInside(level, x, y) && !level.walls.some((one) => touches(one, x, y));

export const move = z.tuple([z.number(), z.number()]);

export class Field implements Simulation<Move> {
  readonly map: unknown;
  readonly maxSteps: number;
  #place: Point;
  #blocked = false;
  #steps = 0;
  #nearest: number;

  constructor(private readonly level: FieldLevel) {
    const { start, ...shown } = level;
    this.maxSteps = Math.floor((level.width + level.height) / 3);
    this.map = { ...shown, radius: RADIUS, speed: SPEED, maxSteps: this.maxSteps };
    this.#place = start;
    this.#nearest = this.#distanceFrom(start);
  }

  observe(): unknown {
    return { x: this.#place.x, y: this.#place.y, blocked: this.#blocked, step: this.#steps };
  }

  /** A move is shorter than the disc is wide, so checking its end is enough to keep it from passing through a wall. */
  step([dx, dy]: Move): string | undefined {
    this.#steps++;
    const moved = (from: number, by: number): number => Math.round((from + clamp(by, -1, 1) * SPEED) * 100) / 100;
    const next = { x: moved(this.#place.x, dx), y: moved(this.#place.y, dy) };
    this.#blocked = !isFree(this.level, next);
    if (this.#blocked) return undefined;
    this.#place = next;
    this.#nearest = Math.min(this.#nearest, this.#distanceFrom(next));
    const { goal } = this.level;
    return Math.max(Math.abs(next.x - goal.x), Math.abs(next.y - goal.y)) <= GOAL_SIDE / 2 - RADIUS ? WON : undefined;
  }

  progress(): number {
    return 1 - this.#nearest / Math.max(this.#distanceFrom(this.level.start), 1);
  }

  scenery(): Scenery {
    const { width, height, walls, goal } = this.level;
    const shapes = walls.map(
      (one): Shape => ({
        ...one,
        kind: 'rect',
        x: one.x + one.width / 2,
        y: one.y + one.height / 2,
        colour: '#7b8495',
      }),
    );
    const target: Shape = { kind: 'rect', ...goal, width: GOAL_SIDE, height: GOAL_SIDE, colour: '#2f9e44' };
    return { width, height, shapes: [...shapes, target] };
  }

  draw(): Shape[] {
    return [{ kind: 'circle', ...this.#place, radius: RADIUS, colour: this.#blocked ? '#d1495b' : '#1c7ed6' }];
  }

  #distanceFrom({ x, y }: Point): number {
    return Math.hypot(x - this.level.goal.x, y - this.level.goal.y);
  }
}
