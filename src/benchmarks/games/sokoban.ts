// Sokoban as in Experiential Reinforcement Learning (arXiv 2602.13949), and on level files such as Boxoban's (Guez et
// al., 2018). As in the paper, a game that can no longer be won goes on until its moves run out.
import { z } from 'zod';
import { defineEnvironment, type SplitName, type Splits, type Task, type TaskSource } from '../../core/environment.js';
import { InputError } from '../../core/errors.js';
import { benchmarkSplits, describeSizes } from '../../data/splits.js';
import { encodingSetting } from '../../data/table.js';
import { leavesTraining } from '../loading.js';
import { dealMaps, describeTurn, gridGame, gridSettings, MOST_MOVES, type Move } from './grid-game.js';
import { loadLevels } from './sokoban-files.js';
import { distinctMaps, MAX_POSITIONS, positionOf, shortestWin } from './sokoban-levels.js';

const PAPER_MOVES = 8;
/** A level from a file gets as many moves as a run allows model calls by default. */
const FILE_MOVES = 100;

const side = z.int().min(5).max(12);
const share = z.number().min(0).lt(1);
const schema = z
  .object({
    minSize: side.default(6).describe('The shortest side of a generated board, walls included'),
    maxSize: side.default(8).describe('The longest side of a generated board, walls included'),
    ...gridSettings,
    maxMoves: z.int().min(1).max(MOST_MOVES).optional().describe('Moves in an episode: 8, or 100 with --data'),
    maxLevels: z.int().min(1).default(10_000).describe('With --data, the most levels to read for a split'),
    testShare: share.default(0.1).describe('With --data, the share held out for test if it has none'),
    validationShare: share.default(0.1).describe('With --data, the share held out for validation if it has none'),
    encoding: encodingSetting,
  })
  .refine(({ minSize, maxSize }) => minSize <= maxSize, 'minSize must not be more than maxSize')
  .refine(...leavesTraining);
type Settings = z.output<typeof schema>;

export interface SokobanTask extends Task {
  /** The board in XSB symbols, one row a line. */
  map: string;
  maxMoves: number;
}

function taskOn(map: string, maxMoves: number): Omit<SokobanTask, 'id'> {
  return { prompt: describeTurn(positionOf(map), maxMoves), map, maxMoves };
}

function makeTasks(source: TaskSource<Settings>): Splits<SokobanTask> {
  const { maxMoves = PAPER_MOVES } = source.settings;
  // A larger budget makes the same levels easier, and does not bring in longer ones.
  const longest = Math.min(maxMoves, PAPER_MOVES);
  const make = (count: number) => distinctMaps(count, longest, source.settings).map((map) => taskOn(map, maxMoves));
  return dealMaps('sokoban', make, source);
}

async function readTasks(path: string, { settings, onProgress }: TaskSource<Settings>): Promise<Splits<SokobanTask>> {
  const levels = await loadLevels(path, settings, (message) => onProgress({ kind: 'warning', message }));
  const given: Record<SplitName, SokobanTask[]> = { train: [], validation: [], test: [] };
  for (const { id, map, split } of levels) given[split].push({ id, ...taskOn(map, settings.maxMoves ?? FILE_MOVES) });
  const splits = benchmarkSplits(given, { ...settings, seed: settings.mapSeed, questionOf: ({ map }) => map });
  onProgress({ kind: 'note', message: `Read ${path}. Levels: ${describeSizes(splits)}.` });
  return splits;
}

function solve({ id, map, maxMoves }: SokobanTask): Move[] {
  const win = shortestWin(map, maxMoves);
  if (typeof win !== 'string') return win;
  const problem =
    win === 'none'
      ? `it cannot be won in ${maxMoves} moves. Raise maxMoves, or remove the level`
      : `a search of ${MAX_POSITIONS.toLocaleString('en-US')} positions found no win. Remove the level`;
  throw new InputError(`The sokoban level "${id}" cannot be demonstrated: ${problem}.`);
}

/**
 * Sokoban, on generated levels or on the level files that `data` names.
 * @example await train({ method: erl(), environment: sokoban, data: 'boxoban-levels/unfiltered' });
 */
export const sokoban = defineEnvironment({
  name: 'sokoban',
  description: "Push boxes onto goals without being told the rules, on generated levels or Boxoban's",
  settings: schema,
  tasks: (source: TaskSource<Settings>) =>
    source.data === undefined ? makeTasks(source) : readTasks(source.data, source),
  ...gridGame<SokobanTask, Settings>({
    legend: { A: ['player'], a: ['goal', 'player'], B: ['box'], b: ['goal', 'box'], C: ['goal'], E: ['wall'] },
    start: ({ map }) => positionOf(map),
    maxMoves: ({ maxMoves }) => maxMoves,
    aim: 'getting every box onto a goal',
    solve,
    explain: (plan) => `I am A. Going ${plan} pushes every B onto a C.`,
  }),
});
