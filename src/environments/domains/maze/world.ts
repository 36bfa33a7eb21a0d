import { z } from 'zod';
import { at, range } from '../../../core/arrays.js';
import { type Scenery, type Shape, type Simulation, WON } from '../../../core/domain.js';

const side = z
  .string()
  .min(5)
  .max(31)
  .regex(/^[#.SG+a-fA-F]*$/, 'has a character other than # . S G + a-f A-F');
const hasOne = (letter: string) => (rows: string[]) => rows.join('').split(letter).length === 2;

export const mazeLevel = z.object({
  rows: z
    .array(side)
    .min(5)
    .max(31)
    .refine((rows) => rows.every((row) => row.length === rows[0]?.length), 'must all have the same length')
    .refine(hasOne('S'), 'must hold exactly one S')
    .refine(hasOne('G'), 'must hold exactly one G'),
  facing: z.int().min(0).max(3).default(0),
});
export const mazeAction = z.enum(['left', 'right', 'forward', 'pickup', 'drop', 'toggle']);

export type MazeLevel = z.output<typeof mazeLevel>;
export type MazeAction = z.output<typeof mazeAction>;

/** East, south, west and north. */
const [DX, DY] = [
  [1, 0, -1, 0],
  [0, 1, 0, -1],
];
const COLOURS = ['#d1495b', '#2e86de', '#e6a700', '#8e5bd6', '#00a6a6', '#e4762d'];

export const isKey = (cell: string): boolean => cell >= 'a' && cell <= 'f';
export const isLocked = (cell: string): boolean => cell >= 'A' && cell <= 'F';
export const isWalkable = (cell: string): boolean => cell === '.' || cell === '/' || cell === 'G' || isKey(cell);

export class Maze implements Simulation<MazeAction> {
  readonly map: { width: number; height: number; maxSteps: number };
  readonly maxSteps: number;
  /** The rows, joined. */
  grid: string;
  place: number;
  facing: number;
  carrying: string | null = null;
  #steps = 0;
  readonly #visited = new Set<number>();
  readonly #first: string;

  constructor({ rows, facing }: MazeLevel) {
    const [width, height] = [at(rows, 0).length, rows.length];
    this.maxSteps = width * height;
    this.map = { width, height, maxSteps: this.maxSteps };
    this.#first = rows.join('');
    this.place = this.#first.indexOf('S');
    this.grid = this.#first.replace('S', '.');
    this.facing = facing;
  }

  /** The next cell in a direction, or -1 outside the grid. */
  beside(place: number, direction: number): number {
    const { width, height } = this.map;
    const [x, y] = [(place % width) + at(DX, direction), Math.floor(place / width) + at(DY, direction)];
    return x < 0 || y < 0 || x >= width || y >= height ? -1 : y * width + x;
  }

  cell(place: number): string {
    return this.grid[place] ?? '#';
  }

  observe(): unknown {
    const { grid, facing, carrying, place, map } = this;
    return { grid, x: place % map.width, y: Math.floor(place / map.width), facing, carrying, step: this.#steps };
  }

  step(action: MazeAction): string | undefined {
    this.#steps++;
    const ahead = this.beside(this.place, this.facing);
    const cell = this.cell(ahead);
    const put = (letter: string): void => {
      this.grid = this.grid.slice(0, ahead) + letter + this.grid.slice(ahead + 1);
    };
    if (action === 'left' || action === 'right') this.facing = (this.facing + (action === 'left' ? 3 : 1)) % 4;
    else if (action === 'forward' && isWalkable(cell)) this.place = ahead;
    else if (action === 'pickup' && isKey(cell) && !this.carrying) {
      this.carrying = cell;
      put('.');
    } else if (action === 'drop' && cell === '.' && this.carrying) {
      put(this.carrying);
      this.carrying = null;
    } else if (action === 'toggle' && (cell === '+' || (isLocked(cell) && cell.toLowerCase() === this.carrying)))
      put('/');
    this.#visited.add(this.place);
    return this.cell(this.place) === 'G' ? WON : undefined;
  }

  /** Mostly the share of doors that are open, and a little for ground covered. */
  progress(): number {
    const count = (text: string, pattern: RegExp): number => text.match(pattern)?.length ?? 0;
    const opened = count(this.grid, /\//g) / (count(this.#first, /[+A-F]/g) + 1);
    return 0.7 * opened + (0.3 * this.#visited.size) / count(this.#first, /[^#]/g);
  }

  scenery(): Scenery {
    const { width, height } = this.map;
    const shapes = range(width * height).flatMap((place): Shape[] => {
      const colour = { '#': '#7b8495', G: '#2f9e44' }[this.cell(place)];
      return colour ? [{ kind: 'rect', ...this.#centre(place), width: 1, height: 1, colour }] : [];
    });
    return { width, height, shapes };
  }

  draw(): Shape[] {
    const colourOf = (cell: string): string => COLOURS['abcdef'.indexOf(cell.toLowerCase())] ?? '#a1887f';
    const things = [...this.grid.matchAll(/[+a-fA-F]/g)].map(({ 0: cell, index }): Shape => {
      const shared = { ...this.#centre(index), colour: colourOf(cell) };
      return isKey(cell)
        ? { kind: 'circle', radius: 0.25, ...shared }
        : { kind: 'rect', width: 1, height: 1, ...shared };
    });
    const { x, y } = this.#centre(this.place);
    const nose = { x: x + at(DX, this.facing) * 0.25, y: y + at(DY, this.facing) * 0.25, radius: 0.17 };
    return [
      ...things,
      { kind: 'circle', x, y, radius: 0.42, colour: '#1c7ed6' },
      { kind: 'circle', ...nose, colour: this.carrying ? colourOf(this.carrying) : '#ffffff' },
    ];
  }

  #centre(place: number): { x: number; y: number } {
    return { x: (place % this.map.width) + 0.5, y: Math.floor(place / this.map.width) + 0.5 };
  }
}
