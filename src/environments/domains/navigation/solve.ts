import { at, clamp } from '../../../core/arrays.js';
import { type FieldLevel, isFree, isInside, type Move, type Point, RADIUS, SPEED, touches } from './world.js';

const PITCH = SPEED / 2;
const [UNSEEN, BLOCKED] = [-1, -2];

/** Breadth-first search on a lattice through the start, with walls grown by the radius. Two lattice steps make a move. */
export function solveField(level: FieldLevel): Move[] | undefined {
  const { start, goal, walls } = level;
  if (!isFree(level, start) || !isFree(level, goal)) return undefined;
  const origin = { x: start.x % PITCH, y: start.y % PITCH };
  const [columns, rows] = [Math.ceil(level.width / PITCH), Math.ceil(level.height / PITCH)];
  const pointOf = (cell: number): Point => ({
    x: origin.x + (cell % columns) * PITCH,
    y: origin.y + Math.floor(cell / columns) * PITCH,
  });
  const line = (value: number, from: number, most: number): number =>
    clamp(Math.round((value - from) / PITCH), 0, most - 1);

  const cameFrom = new Int32Array(columns * rows).fill(UNSEEN);
  for (const wall of walls) {
    const [left, right] = [wall.x - RADIUS, wall.x + wall.width + RADIUS].map((x) => line(x, origin.x, columns));
    const [top, bottom] = [wall.y - RADIUS, wall.y + wall.height + RADIUS].map((y) => line(y, origin.y, rows));
    for (let row = top ?? 0; row <= (bottom ?? 0); row++) {
      for (let column = left ?? 0; column <= (right ?? 0); column++) {
        if (touches(wall, origin.x + column * PITCH, origin.y + row * PITCH))
          cameFrom[row * columns + column] = BLOCKED;
      }
    }
  }

  const first = line(start.y, origin.y, rows) * columns + line(start.x, origin.x, columns);
  const steps = [1, -1, columns, -columns, columns + 1, columns - 1, 1 - columns, -1 - columns];
  const queue = [first];
  cameFrom[first] = first;
  for (const cell of queue) {
    const { x, y } = pointOf(cell);
    if (!isInside(level, x, y)) continue;
    if (Math.max(Math.abs(goal.x - x), Math.abs(goal.y - y)) <= PITCH) {
      const path = [cell];
      while (path[0] !== first) path.unshift(at(cameFrom, at(path, 0)));
      return movesAlong([...path.map(pointOf), goal]);
    }
    for (const step of steps) {
      if (cameFrom[cell + step] !== UNSEEN) continue;
      cameFrom[cell + step] = cell;
      queue.push(cell + step);
    }
  }
  return undefined;
}

function movesAlong(points: readonly Point[]): Move[] {
  const stops = points.filter((_, index) => index % 2 === 0 || index === points.length - 1);
  return stops.slice(1).map(({ x, y }, index) => [(x - at(stops, index).x) / SPEED, (y - at(stops, index).y) / SPEED]);
}
