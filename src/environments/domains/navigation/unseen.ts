import { range } from '../../../core/arrays.js';
import type { Random } from '../../../core/random.js';
import type { FieldLevel, Wall } from './world.js';

const [WIDTH, HEIGHT, THICKNESS] = [420, 320, 10];

const between = (random: Random, low: number, high: number): number => low + random.int(high - low + 1);

function across(random: Random, walls: Wall[]): FieldLevel {
  const [start, goal] = [between(random, 30, HEIGHT - 30), between(random, 30, HEIGHT - 30)];
  return { width: WIDTH, height: HEIGHT, start: { x: 20, y: start }, goal: { x: WIDTH - 20, y: goal }, walls };
}

/** Many small posts. */
function forest(random: Random): FieldLevel {
  const post = (): Wall => {
    const side = between(random, 12, 28);
    return { x: between(random, 45, WIDTH - 75), y: between(random, 0, HEIGHT - side), width: side, height: side };
  };
  return across(random, range(26).map(post));
}

/** Two walls from side to side, with one gap each. */
function gaps(random: Random): FieldLevel {
  const walls = [130, 280].flatMap((x) => {
    const [top, gap] = [between(random, 40, HEIGHT - 100), between(random, 40, 60)];
    return [
      { x, y: 0, width: THICKNESS, height: top },
      { x, y: top + gap, width: THICKNESS, height: HEIGHT - top - gap },
    ];
  });
  return across(random, walls);
}

/** A cup that opens towards the start, on the straight way to the goal. */
function trap(random: Random): FieldLevel {
  const level = across(random, []);
  const [x, depth, half] = [between(random, 200, 260), between(random, 30, 80), between(random, 35, 70)];
  const y = Math.round((level.start.y + level.goal.y) / 2);
  const arms = [y - half, y + half - THICKNESS].map((top) => ({
    x: x - depth,
    y: top,
    width: depth,
    height: THICKNESS,
  }));
  return { ...level, walls: [{ x, y: y - half, width: THICKNESS, height: 2 * half }, ...arms] };
}

/** Walls that reach in from above and below in turn. */
function slalom(random: Random): FieldLevel {
  const first = random.int(2);
  const walls = range(3).map((index) => {
    const height = between(random, 130, 200);
    return { x: 100 + 105 * index, y: index % 2 === first ? 0 : HEIGHT - height, width: THICKNESS, height };
  });
  return across(random, walls);
}

export const unseen = { forest, gaps, trap, slalom };
