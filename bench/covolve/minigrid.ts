// Shows MiniGrid's whole grid to an agent of the `maze` domain, in that domain's letters.
import type { ControlEpisode } from '../../src/control/runner.js';
import { at, range } from '../../src/core/arrays.js';
import { mazeAction } from '../../src/worlds/maze/world.js';

export type Act = (now: object, map: object) => unknown;

/** MiniGrid's numbers for its objects. Its first six actions, and its directions, are in the maze's order. */
const [WALL, DOOR, KEY, GOAL, AGENT] = [2, 4, 5, 8, 10];
const COLOURS = 'abcdef';

function letterOf([object, colour = 0, state = 0]: readonly number[]): string {
  if (object === DOOR) return `/+${COLOURS.charAt(colour).toUpperCase()}`.charAt(state);
  if (object === KEY) return COLOURS.charAt(colour);
  return object === WALL ? '#' : object === GOAL ? 'G' : '.';
}

/** The observation is a square of (object, colour, state), column by column. The agent hides the cell that it is on. */
export function readGrid(observation: readonly number[], before = '') {
  const width = Math.sqrt(observation.length / 3);
  const cells = range(width * width).map((place) => {
    const first = 3 * ((place % width) * width + Math.floor(place / width));
    return observation.slice(first, first + 3);
  });
  const place = cells.findIndex(([object]) => object === AGENT);
  const grid = cells.map((cell, index) => (index === place ? (before[index] ?? '.') : letterOf(cell))).join('');
  return { width, grid, x: place % width, y: Math.floor(place / width), facing: at(at(cells, place), 2) };
}

/**
 * Whether the agent reaches the goal. A key on the floor blocks the way in MiniGrid, and not in the maze, whose agents drop one
 * in the doorway that it opened. With `hidesUsedKeys` they are not told that they still hold it.
 */
export async function wins(episode: ControlEpisode, act: Act, maxSteps: number, hidesUsedKeys: boolean) {
  const first = readGrid(episode.observation);
  const map = { width: first.width, height: first.width, maxSteps };
  for (let seen = first; !episode.isOver; seen = readGrid(episode.observation, seen.grid)) {
    const { width: _, ...now } = seen;
    const held = [...COLOURS].find((key) => first.grid.includes(key) && !now.grid.includes(key));
    const carrying = held && (!hidesUsedKeys || now.grid.includes(held.toUpperCase())) ? held : null;
    let action: string;
    try {
      action = mazeAction.parse(act({ ...now, carrying, step: episode.actions.length }, map));
    } catch {
      return false;
    }
    await episode.step((mazeAction.options as string[]).indexOf(action));
  }
  return episode.total > 0;
}
