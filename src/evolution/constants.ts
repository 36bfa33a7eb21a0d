// A program's named numbers, for tuning it without changing its structure.
import { between, type Random } from '../core/random.js';
import { syntaxTreeOf } from './program.js';

interface Constant {
  name: string;
  value: number;
  /** It is written with no point and no exponent, and so may be a count. */
  isWhole: boolean;
  start: number;
  end: number;
}

export type Ranges = Record<string, readonly [low: number, high: number]>;

/** The top-level variables that are given a plain number. */
export function constantsOf(source: string): Constant[] {
  const declared = syntaxTreeOf(source).body.flatMap((node) =>
    node.type === 'VariableDeclaration' ? node.declarations : [],
  );
  return declared.flatMap(({ id, init }) => {
    const text = init ? source.slice(init.start, init.end).replaceAll('_', '') : '';
    if (id.type !== 'Identifier' || !init || !/^-?[\d.]+(e[+-]?\d+)?$/i.test(text)) return [];
    return { name: id.name, value: Number(text), isWhole: /^-?\d+$/.test(text), start: init.start, end: init.end };
  });
}

/** A range that spans a factor of 4 or more is a scale, and is drawn from evenly in its logarithm. */
function drawnFrom([low, high]: Ranges[string], isWhole: boolean, random: Random): string {
  const value =
    low > 0 && high >= 4 * low ? Math.exp(between(random, Math.log(low), Math.log(high))) : between(random, low, high);
  if (isWhole && Number.isInteger(low) && Number.isInteger(high) && high - low > 1) return String(Math.round(value));
  if (isWhole && Number.isInteger(low) && Number.isInteger(high)) return String(random.pick([low, high]));
  const text = String(Number(value.toPrecision(3)));
  return /^-?\d+$/.test(text) ? `${text}.0` : text;
}

export function withConstantsDrawn(source: string, ranges: Ranges, random: Random): string {
  return constantsOf(source).reduceRight((drawn, { name, isWhole, start, end }) => {
    const range = Object.hasOwn(ranges, name) ? ranges[name] : undefined;
    return range ? drawn.slice(0, start) + drawnFrom(range, isWhole, random) + drawn.slice(end) : drawn;
  }, source);
}
