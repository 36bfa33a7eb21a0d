// A* search for a win in the fewest moves.
import { at, sum } from '../../core/arrays.js';
import { MOVES, type Move } from '../grid-game.js';
import { cellsWith, isBox, isGoal, isPlayer, offsetsOf } from './level.js';

/** Bounds the search's time and memory. */
export const MAX_POSITIONS = 2_000_000;

interface Node {
  player: number;
  /** One character for each box's cell, sorted, so that equal positions have equal keys. */
  boxes: string;
  used: number;
  /** The pushes still needed, at the least. */
  needed: number;
  move?: Move;
  parent?: Node;
}

/** The pushes that take a lone box from each cell to its nearest goal. Cells from which none does are left out. */
function pushesToGoal(map: string, offsets: readonly number[]): Map<number, number> {
  const pushes = new Map(cellsWith(map, isGoal).map((cell) => [cell, 0]));
  const isOpen = (cell: number): boolean => !'#\n'.includes(map.charAt(cell));
  for (const [cell, count] of pushes) {
    for (const offset of offsets) {
      const from = cell + offset;
      if (!pushes.has(from) && isOpen(from) && isOpen(from + offset)) pushes.set(from, count + 1);
    }
  }
  return pushes;
}

function movesTo(last: Node): Move[] {
  const moves: Move[] = [];
  for (let node: Node | undefined = last; node?.move; node = node.parent) moves.unshift(node.move);
  return moves;
}

/** `none` is a proof that no win fits in `maxMoves`, and `unknown` means that the search gave up. */
export function shortestWin(map: string, maxMoves: number, maxPositions = MAX_POSITIONS): Move[] | 'none' | 'unknown' {
  const offsets = offsetsOf(map);
  const pushes = pushesToGoal(map, Object.values(offsets));
  const pushesFrom = (cell: number): number => pushes.get(cell) ?? Number.POSITIVE_INFINITY;
  const character = String.fromCharCode;

  // One list for each length that a win through a node has at the least.
  const queues: Node[][] = Array.from({ length: maxMoves + 1 }, () => []);
  const fewestMoves = new Map<string, number>();
  const add = (node: Node): void => {
    if (node.used + node.needed > maxMoves) return;
    const key = character(node.player) + node.boxes;
    if ((fewestMoves.get(key) ?? Number.POSITIVE_INFINITY) <= node.used) return;
    fewestMoves.set(key, node.used);
    at(queues, node.used + node.needed).push(node);
  };
  const expand = (parent: Node, move: Move): void => {
    const player = parent.player + offsets[move];
    let { boxes, needed } = parent;
    if (map[player] === '#') return;
    if (boxes.includes(character(player))) {
      const beyond = player + offsets[move];
      if (!pushes.has(beyond) || boxes.includes(character(beyond))) return;
      boxes = boxes
        .split('')
        .with(boxes.indexOf(character(player)), character(beyond))
        .sort()
        .join('');
      needed += pushesFrom(beyond) - pushesFrom(player);
    }
    add({ player, boxes, used: parent.used + 1, needed, move, parent });
  };

  const boxes = cellsWith(map, isBox);
  const needed = sum(boxes.map(pushesFrom));
  add({ player: at(cellsWith(map, isPlayer), 0), boxes: character(...boxes), used: 0, needed });
  for (const queue of queues) {
    for (let node = queue.pop(); node; node = queue.pop()) {
      if (node.needed === 0) return movesTo(node);
      if (fewestMoves.size > maxPositions) return 'unknown';
      for (const move of MOVES) expand(node, move);
    }
  }
  return 'none';
}
