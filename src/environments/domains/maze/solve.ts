import { isKey, isLocked, isWalkable, Maze, type MazeAction, type MazeLevel } from './world.js';

/** Each cell that can be reached or touched, nearest first, with the direction of the step into it. */
function explore(maze: Maze): Map<number, number> {
  const entered = new Map([[maze.place, -1]]);
  for (const place of entered.keys()) {
    if (isLocked(maze.cell(place))) continue;
    for (let direction = 0; direction < 4; direction++) {
      const next = maze.beside(place, direction);
      if (maze.cell(next) !== '#' && !entered.has(next)) entered.set(next, direction);
    }
  }
  return entered;
}

/** Walks to the goal if it can, and otherwise opens the nearest door that has a key in reach. It holds one key at a time. */
export function solveMaze(level: MazeLevel): MazeAction[] | undefined {
  const maze = new Maze(level);
  const actions: MazeAction[] = [];
  const act = (action: MazeAction): void => {
    actions.push(action);
    maze.step(action);
  };
  const face = (direction: number): void => {
    while (maze.facing !== direction) act((direction - maze.facing + 4) % 4 === 3 ? 'left' : 'right');
  };
  const ahead = (): string => maze.cell(maze.beside(maze.place, maze.facing));
  /** Ends beside the target, facing it. */
  const approach = (target: number, entered: Map<number, number>): void => {
    const directions: number[] = [];
    for (let place = target; place !== maze.place; ) {
      const direction = entered.get(place) ?? 0;
      directions.unshift(direction);
      place = maze.beside(place, (direction + 2) % 4);
    }
    for (const [index, direction] of directions.entries()) {
      face(direction);
      if (index === directions.length - 1) return;
      if (!isWalkable(ahead())) act('toggle');
      act('forward');
    }
  };
  const pickUp = (): boolean => {
    const { facing } = maze;
    for (let turns = 0; maze.carrying && turns < 3; turns++) {
      act('right');
      if (ahead() === '.') act('drop');
    }
    face(facing);
    const isFree = !maze.carrying;
    act('pickup');
    return isFree;
  };

  while (actions.length <= maze.maxSteps) {
    const entered = explore(maze);
    const find = (fits: (cell: string) => boolean): number | undefined =>
      [...entered.keys()].find((place) => place !== maze.place && fits(maze.cell(place)));
    const doorFor = (key: string | null) => find((cell) => isLocked(cell) && cell.toLowerCase() === key);
    const goal = find((cell) => cell === 'G');
    const target = goal ?? doorFor(maze.carrying) ?? find((cell) => isKey(cell) && doorFor(cell) !== undefined);
    if (target === undefined) return undefined;
    approach(target, entered);
    if (goal !== undefined) return [...actions, 'forward'];
    if (isLocked(ahead())) act('toggle');
    else if (!pickUp()) return undefined;
  }
  return undefined;
}
