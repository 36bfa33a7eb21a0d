// A chart's data, with its smoothing and its pooling over seeds.
import { mean } from '../../src/core/arrays.js';

export interface Point {
  x: number;
  y: number;
  /** A band or an interval. */
  low?: number;
  high?: number;
  /** How many the band spans. Without it, the band is a 95% interval. */
  seeds?: number;
  /** Before smoothing. */
  raw?: Pick<Point, 'y' | 'low' | 'high'>;
}

export interface Series {
  name: string;
  colour: string;
  /** `marks` are not joined. */
  shape: 'line' | 'marks';
  /** Drawn dashed and hollow. */
  imagined?: boolean;
  points: Point[];
}

export interface ChartData {
  title: string;
  xLabel: string;
  /** Then `x` is in milliseconds since 1970. */
  xIsDate?: boolean;
  /** The least that the horizontal axis reaches, so that neighbouring charts line up. */
  xEnd?: number;
  /** The least that the vertical axis covers. */
  covers?: number[];
  series: Series[];
  /** Moments that get a labelled line. */
  events?: { x: number; label: string }[];
}

/** They differ to the colour-blind, and show on both a light and a dark ground. */
const COLOURS = ['#3b7be0', '#e8832a', '#1fa387', '#d6548b', '#8a93a3', '#b59a12', '#38b1d6', '#a5673f'];
const GOLDEN_RATIO = 1.618034;

/** Later ones take hues that never repeat, paler or deeper than those, and keep clear of violet. */
export function colourAt(place: number): string {
  const hue = Math.round(320 + 280 * ((place * GOLDEN_RATIO) % 1)) % 360;
  return COLOURS[place] ?? `hsl(${hue}, 65%, ${place % 2 ? 66 : 40}%)`;
}

export const labelOf = ({ name, imagined }: Series): string => (imagined ? `${name} (imagined)` : name);

/** A centred moving average. */
export function smoothed(points: readonly Point[], reach: number): Point[] {
  return points.map(({ x, y }, place) => {
    const near = points.slice(Math.max(place - reach, 0), place + reach + 1);
    return { x, y: mean(near.map((point) => point.y)), raw: { y } };
  });
}

/** A curve's height between its points, and nothing beyond its ends. */
function heightAt(curve: readonly Point[], x: number, read: (point: Point) => number | undefined): number | undefined {
  const place = curve.findIndex((point) => point.x >= x);
  const [left, right] = [curve[place - 1], curve[place]];
  if (right?.x === x) return read(right);
  const [from, to] = [left && read(left), right && read(right)];
  if (!left || !right || from === undefined || to === undefined) return undefined;
  return from + ((to - from) * (x - left.x)) / (right.x - left.x);
}

export function spreadOf(values: readonly number[]): Omit<Point, 'x'> {
  return { y: mean(values), low: Math.min(...values), high: Math.max(...values), seeds: values.length };
}

/**
 * The mean of seeds, in a band from the lowest to the highest. They spend tokens and time at rates of their own, so it
 * ends with the shortest that has finished.
 */
export function acrossSeeds(curves: readonly Point[][], finished: readonly boolean[] = []): Point[] {
  if (curves.length < 2) return curves[0] ?? [];
  const inOrder = curves
    .filter(({ length }) => length > 0)
    .sort((one, other) => (one.at(-1)?.x ?? 0) - (other.at(-1)?.x ?? 0));
  const leading = inOrder.find((curve) => finished[curves.indexOf(curve)]) ?? inOrder.at(-1) ?? [];
  return leading.map(({ x, raw }) => {
    const spread = (read: (point: Point) => number | undefined) =>
      spreadOf(curves.flatMap((curve) => heightAt(curve, x, read) ?? []));
    return { x, ...spread(({ y }) => y), ...(raw && { raw: spread((point) => point.raw?.y) }) };
  });
}
