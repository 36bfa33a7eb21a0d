import { defineDomain } from '../define.js';
import { builder, policy } from './programs.js';
import { solveField } from './solve.js';
import { unseen } from './unseen.js';
import { Field, fieldLevel, move } from './world.js';

export default defineDomain({
  name: 'navigation',
  description: 'A disc that moves freely among walls, for evolved programs',
  file: import.meta.url,
  guide: {
    rules: `A disc of radius 8 moves in a field with rectangular walls. y points down.
It wins when its centre is within 3 of the goal on both axes, within (width + height) / 3 steps.
An action is [dx, dy]. Each part is clamped to -1..1 and multiplied by 8.
A move that would end with the disc overlapping a wall or the field's edge is cancelled, and still costs a step.
A wall is { x, y, width, height }, where x and y are its top left corner.`,
    policy: `now = { x, y, blocked, step }. blocked says that the last move was cancelled.
map = { width, height, goal: { x, y }, walls, radius, speed, maxSteps }. Return [dx, dy].`,
    level: `Return { width, height, start: { x, y }, goal: { x, y }, walls }, with a width from 100 to 1100, a height from 100 to 900
and at most 200 walls. The disc must fit at the start and at the goal.
The solver searches a lattice of pitch 4, so keep passages at least 20 wide.`,
  },
  first: { policy, builder },
  level: fieldLevel,
  action: move,
  start: (level) => new Field(level),
  solve: solveField,
  unseen,
});
