// Level files in the XSB notation, which Boxoban's are: boards, with comments and blank lines between them.
import { at } from '../../core/arrays.js';
import { errorAt, quote } from '../data/table.js';
import { cellsWith, isBox, isGoal, isPlayer, offsetsOf } from './level.js';

const MAX_SIDE = 100;
const SYMBOLS = 'Use # wall, @ player, $ box, . goal, * box on goal, + player on goal, and a space for floor';
const NUMBER = /^\s*(?:[;#]\s*)?(?:(?:level|maze|title)[\s:#]*)*(\d+)(?:$|:|\s+['"‘“(-])/i;

export interface Level {
  /** The one that the file gives it, or else its position, from 1. */
  number: string;
  line: number;
  map: string;
}

interface Block {
  line: number;
  rows: string[];
}

/** A row begins with a wall. So do some comments, but they have words in them or end in something else. */
function isRow(line: string): boolean {
  if (/^[\s_-]*#/.test(line)) return !/\p{L}{3}|[\p{L}\d][^#*\p{L}\d]*$/u.test(line);
  return /^[\s@+$*._-]*#[\s#@+$*._-]*$/.test(line) || /^[\s_-]*\*[\s*]*$/.test(line);
}

/** The cells that the player could reach if there were no boxes, or nothing if they include the edge. */
function insideOf(map: string, player: number): Set<number> | undefined {
  const offsets = Object.values(offsetsOf(map));
  const inside = new Set([player]);
  for (const cell of inside) {
    if ((map[cell] ?? '\n') === '\n') return undefined;
    for (const offset of offsets) if (map[cell + offset] !== '#') inside.add(cell + offset);
  }
  return inside;
}

function mapOf({ line, rows }: Block, number: string, file: string): string {
  const wrong = (problem: string, row = 0) => errorAt(file, line + row, `level ${number} ${problem}`);
  if (rows.length > MAX_SIDE || rows.some((row) => row.length > MAX_SIDE)) {
    throw wrong(`has more than ${MAX_SIDE} rows or columns. Put a blank line between levels, or remove this one.`);
  }
  // Tabs are harmless only as an indent that every row shares.
  const indent = Math.min(...rows.map((row) => row.search(/\S/)));
  const isShared = rows.every((row) => row.startsWith(at(rows, 0).slice(0, indent)));
  const lines = rows.map((row) => row.slice(isShared ? indent : 0).replace(/[-_\u00a0]/g, ' '));
  for (const [row, text] of lines.entries()) {
    const stray = /[^ #@+$*.]/u.exec(text)?.[0];
    if (stray) throw wrong(`has the symbol ${quote(stray)}. ${SYMBOLS}, one character a cell.`, row);
  }
  const width = Math.max(...lines.map((row) => row.length));
  const map = lines.map((row) => row.padEnd(width)).join('\n');

  const [players, boxes, goals] = [cellsWith(map, isPlayer), cellsWith(map, isBox), cellsWith(map, isGoal)];
  if (players.length !== 1) {
    const fix = 'Give it one, with blank lines between levels and none inside them. Was the file cut off?';
    throw wrong(`has ${players.length} players (@ or +). ${fix}`);
  }
  if (boxes.length === 0 || boxes.length !== goals.length) {
    throw wrong(`needs a goal for each box, and at least one box. Boxes: ${boxes.length}. Goals: ${goals.length}.`);
  }
  const inside = insideOf(map, at(players, 0));
  if (!inside) throw wrong('has a gap in its outer wall. Close it with #, or check whether the file was cut off.');
  // The space round an uneven outline is not floor that the model could use.
  return map.replace(/ /g, (space, cell: number) => (inside.has(cell) ? space : '#'));
}

/** The levels in a file's text, if any. `file` names it in errors. */
export function parseLevels(text: string, file: string): Level[] {
  const blocks: Block[] = [];
  // The level number found before each block, and after the last.
  const numbers: (string | undefined)[] = [];
  const lines = text.split('\n').map((line) => line.trimEnd());
  for (let start = 0; start < lines.length; start++) {
    const line = at(lines, start);
    if (/^[\d#@+$*._| -]+$/.test(line) && /\d#/.test(line) && /^\s*\d/.test(line)) {
      throw errorAt(file, start + 1, 'this row is run-length encoded. Write it out, as in #### for 4#.');
    }
    let end = start;
    while (isRow(lines[end] ?? '')) end++;
    if (end === start) {
      numbers[blocks.length] = NUMBER.exec(line)?.[1] ?? numbers[blocks.length];
      continue;
    }
    const rows = lines.slice(start, end);
    const isDivider = rows.length === 1 && /^\s*(#+|\*+)$/.test(line) && numbers[blocks.length] === undefined;
    if (!isDivider) blocks.push({ line: start + 1, rows });
    start = end - 1;
  }
  // Some collections put each title below its board.
  if (numbers[0] === undefined && numbers[blocks.length] !== undefined) numbers.shift();
  return blocks.map((block, index) => {
    const number = numbers[index] ?? String(index + 1);
    return { number, line: block.line, map: mapOf(block, number, file) };
  });
}
