import { BINARIES, cellCount, type Node, type Operation, type Size } from './graph.js';

type Fit = (node: Node, left: Size, right: Size) => boolean;

const is = (size: Size, rows: number, columns: number): boolean => size.rows === rows && size.columns === columns;
const same: Fit = (node, left, right) => [left, right].every((side) => is(side, node.rows, node.columns));
const repeated: Fit = (node, left, right) =>
  [left, right].every(({ rows, columns }) => [1, node.rows].includes(rows) && [1, node.columns].includes(columns));

/** Each operation, with how many sources it has and what their sizes must be. */
const FITS: [readonly Operation[], number, Fit][] = [
  [['input', 'variable', 'uniform', 'normal'], 0, ({ values }) => values === undefined],
  [['constant'], 0, (node) => [1, cellCount(node)].includes(node.values?.length ?? 0)],
  [['exp', 'log', 'tanh', 'sqrt', 'abs', 'floor', 'sin', 'cos', 'settle', 'detach', 'loss'], 1, same],
  [['discounted', 'assigned'], 2, same],
  [BINARIES, 2, repeated],
  [['matmul'], 2, (node, left, right) => left.columns === right.rows && is(node, left.rows, right.columns)],
  [['sum'], 1, (node, left) => is(node, 1, left.columns) || is(node, left.rows, 1)],
  [['top'], 1, (node, left) => node.rows === left.rows && node.columns <= left.columns],
  [['reshape'], 1, (node, left) => cellCount(node) === cellCount(left)],
  [['transpose'], 1, (node, left) => is(node, left.columns, left.rows)],
  [
    ['slice'],
    1,
    ({ rows, columns, values: [first = -1] = [] }, left) =>
      rows === left.rows && Number.isInteger(first) && first >= 0 && first + columns <= left.columns,
  ],
  [['concat'], 2, (node, left, right) => left.rows === right.rows && is(node, left.rows, left.columns + right.columns)],
  [['take'], 2, (node, left, right) => is(node, cellCount(right), left.columns)],
  [['scatter'], 2, (node, left, right) => is(left, cellCount(right), node.columns)],
];

export function fitsItsSources(node: Node, sources: readonly (Node | undefined)[]): boolean {
  const [, count, fits] = FITS.find(([ops]) => ops.includes(node.op)) ?? [];
  const [left = node, right = left] = sources;
  return sources.length === count && sources.every(Boolean) && fits?.(node, left, right) === true;
}
