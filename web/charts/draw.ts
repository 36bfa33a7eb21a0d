// Draws a chart with Observable Plot, for the page and as an SVG file.
import {
  areaY,
  dot,
  gridY,
  line,
  type Markish,
  type PlotOptions,
  plot,
  pointer,
  ruleX,
  text,
  tip,
} from '@observablehq/plot';
import { compact } from '../lib/words.js';
import { type ChartData, labelOf, type Point, type Series } from './series.js';

const HEIGHT = 230;
const FEW_POINTS = 16;
const SAVED = { width: 720, row: 18, style: { background: '#fff', color: '#1b2230', fontSize: '12px' } };

function marksOf({ points, colour, shape, imagined }: Series, dx: number): Markish[] {
  const strokeDasharray = imagined ? '5 4' : undefined;
  const banded = points.filter(({ low }) => low !== undefined);
  const range = { x: 'x', y1: 'low', y2: 'high' };
  const dots = { x: 'x', y: 'y', stroke: colour, fill: imagined ? 'none' : colour };
  if (shape === 'marks') {
    const intervals = ruleX(banded, {
      ...range,
      stroke: colour,
      strokeWidth: 1.5,
      strokeOpacity: 0.7,
      strokeDasharray,
      dx,
    });
    return [intervals, dot(points, { ...dots, symbol: 'diamond2', r: 3, dx })];
  }
  const hasRaw = banded.length === 0 && points.some(({ raw }) => raw !== undefined);
  return [
    areaY(banded, { ...range, fill: colour, fillOpacity: 0.16, className: 'band' }),
    hasRaw
      ? line(points, { x: 'x', y: ({ raw }: Point) => raw?.y, stroke: colour, strokeOpacity: 0.22, strokeWidth: 1 })
      : null,
    line(points, { x: 'x', y: 'y', stroke: colour, strokeWidth: 2, strokeDasharray }),
    points.length <= FEW_POINTS ? dot(points, { ...dots, r: 2 }) : null,
  ];
}

/** Labels take turns on three rows, as events may come close together. */
function eventMarks(events: NonNullable<ChartData['events']>): Markish[] {
  const label = { x: 'x', text: 'label', frameAnchor: 'top', textAnchor: 'end', dx: -4, className: 'event' } as const;
  return events.flatMap((event, place) => [
    ruleX([event], { x: 'x', insetTop: -18, strokeOpacity: 0.6 }),
    text([event], { ...label, dy: 13 * (place % 3) - 17, fontWeight: 600 }),
  ]);
}

function optionsOf(
  { title, xLabel, xIsDate, xEnd = 0, covers = [0], series, events = [] }: ChartData,
  width: number,
): PlotOptions {
  const points = series.flatMap((one) => one.points);
  const heights = [...covers, ...points.flatMap(({ y, low = y, high = y, raw }) => [y, low, high, raw?.y ?? y])];
  const [low, high] = [Math.min(...heights), Math.max(...heights)];
  const isWhole = points.every(({ x }) => Number.isInteger(x));
  const tickFormat = (x: number): string => (isWhole && !Number.isInteger(x) ? '' : compact(x));
  // Runs are tested at the same places, so their marks are moved apart.
  const marked = series.filter(({ shape }) => shape === 'marks');
  const shiftOf = (one: Series): number =>
    (marked.indexOf(one) - (marked.length - 1) / 2) * Math.min(5, 16 / marked.length);
  return {
    width,
    height: HEIGHT,
    marginTop: events.length > 0 ? 22 : 12,
    marginLeft: 42,
    marginRight: 16,
    marginBottom: 38,
    ariaLabel: `${title} against ${xLabel.toLowerCase()}`,
    x: {
      ...(xIsDate ? { type: 'time' } : { tickFormat, domain: [0, Math.max(xEnd, ...points.map(({ x }) => x)) || 1] }),
      label: xLabel,
      labelAnchor: 'center',
      labelArrow: 'none',
      ticks: Math.max(2, width / 110),
      tickSize: 0,
      tickPadding: 8,
      inset: 8,
    },
    y: { domain: [low, high > low ? high : low + 1], nice: 4, ticks: 4, tickSize: 0, tickFormat: compact, label: null },
    marks: [gridY({ ticks: 4 }), eventMarks(events), ...series.flatMap((one) => marksOf(one, shiftOf(one)))],
  };
}

function describe(series: Series, { x, y, low, high }: Point, { xLabel, xIsDate }: ChartData): string {
  const range = low === undefined || high === undefined ? '' : ` (${compact(low)} to ${compact(high)})`;
  const place = xIsDate ? new Date(x).toLocaleString() : Number(x.toFixed(2)).toLocaleString('en-US');
  return `${labelOf(series)}\n${compact(y)}${range}\n${xLabel}: ${place}`;
}

export function drawChart(chart: ChartData, width: number): Element {
  const options = optionsOf(chart, width);
  const all = chart.series.flatMap((one) => one.points.map((point) => ({ ...point, series: one })));
  const title = (point: Point & { series: Series }): string => describe(point.series, point, chart);
  return plot({ ...options, marks: [options.marks, tip(all, pointer({ x: 'x', y: 'y', title, lineHeight: 1.3 }))] });
}

/** A file that stands alone: it has its own title, legend and colours. */
export function svgOf(chart: ChartData): string {
  const options = optionsOf(chart, SAVED.width);
  const marginTop = SAVED.row * (chart.series.length + 2.5);
  const caption = (words: string, row: number, more: object) =>
    text([words], { frameAnchor: 'top-left', dy: SAVED.row * (row + 0.6) - marginTop, ...more });
  const marks = [
    options.marks,
    caption(chart.title, 0, { fontSize: 14, fontWeight: 600 }),
    chart.series.map((one, place) => {
      const key = `${one.shape === 'marks' ? '◆' : '━'} ${labelOf(one)}`;
      return caption(key, place + 1.2, { fill: one.colour });
    }),
  ];
  const figure = plot({ ...options, marks, marginTop, height: 320 + marginTop, style: SAVED.style });
  return new XMLSerializer().serializeToString(figure);
}
