// Writes a chart's points as CSV.
import { counted } from '../../src/core/text.js';
import { type ChartData, labelOf } from './series.js';

type Cell = string | number | undefined;

/** A spreadsheet runs a cell that opens like a formula, even in quotes. Some split cells at a semicolon or tab too. */
function cellOf(value: Cell): string {
  if (typeof value !== 'string') return String(value ?? '');
  const inert = value.replace(/(^|[;\t\r\n])(?=[\s"]*[=+\-@＝＋－＠])/g, "$1'");
  return /[",;\t\r\n]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}

export function csvOf({ title, xLabel, xIsDate, series, events = [] }: ChartData): string {
  const placeOf = (x: number): Cell => (xIsDate ? new Date(x).toISOString() : x);
  const rows = series.flatMap((one) =>
    one.points.map((point): Cell[] => {
      const { x, raw, seeds } = point;
      const { y, low, high } = raw ?? point;
      const band = low === undefined ? '' : seeds ? `range of ${counted(seeds, 'seed')}` : '95% interval';
      return [labelOf(one), placeOf(x), y, raw && point.y, low, high, band];
    }),
  );
  const header = ['series', xLabel, title, 'smoothed', 'low', 'high', 'band'];
  const moments = events.map(({ x, label }) => [label, placeOf(x), ...header.slice(2).map(() => '')]);
  return [header, ...rows, ...moments].map((row) => `${row.map(cellOf).join(',')}\r\n`).join('');
}
