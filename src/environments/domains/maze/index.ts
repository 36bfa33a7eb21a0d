import { defineDomain } from '../define.js';
import { builder, policy } from './programs.js';
import { solveMaze } from './solve.js';
import { unseen } from './unseen.js';
import { Maze, mazeAction, mazeLevel } from './world.js';

export default defineDomain({
  name: 'maze',
  description: 'A grid with keys and doors, for evolved programs',
  file: import.meta.url,
  guide: {
    rules: `An agent on a grid wins by stepping on the goal within width x height actions.
Cells: # wall, . floor, G goal, + closed door, / open door, a-f keys, A-F locked doors (key a opens door A).
It can walk on floor, keys, open doors and the goal. Outside the grid is wall.
"left" and "right" turn it. "forward" moves it one cell.
"pickup" takes the key in the cell ahead, if it holds none. "drop" puts its key on the floor (.) ahead.
"toggle" opens the door ahead. A locked one opens only while the agent holds its key, which it keeps.
An action that cannot be done still costs a step.`,
    policy: `now = { grid, x, y, facing, carrying, step }. grid is one string, and cell (x, y) is grid[y * map.width + x].
facing is 0 east (+x), 1 south (+y), 2 west or 3 north; "right" adds 1. carrying is a key's letter, or null.
map = { width, height, maxSteps }. Return "left", "right", "forward", "pickup", "drop" or "toggle".`,
    level: `Return { rows, facing }: 5 to 31 strings of one length, from 5 to 31, and a direction from 0 to 3.
Rows hold only # . + a-f A-F, one S (the start) and one G.
The solver goes to the goal if it can, and otherwise fetches the nearest key whose door it can reach, and opens that.`,
  },
  first: { policy, builder },
  level: mazeLevel,
  action: mazeAction,
  start: (level) => new Maze(level),
  solve: solveMaze,
  unseen,
});
