// Whether a formula gives a wanted answer: a quantity, an equation, an inequality, or a tuple, interval or set of them.

import { runInNewContext } from 'node:vm';
import { sameInAnyOrder } from '../../../core/arrays.js';
import { parseNumber, sameNumber } from '../numbers.js';
import { lettersIn, MAX_FORMULA_LENGTH, quantityOf, sameUnit, toLatex } from './notation.js';
import type * as Values from './values.js';

/** A string is a single quantity. `form` is "=", "<", "≤", ":", "list", "set", "matrix" or a pair of brackets. */
type Formula = string | { form: string; parts: Formula[] };

export interface Reading {
  /** Whether a reply may write 2,5 for 2.5 even where that could be read in another way. */
  decimalComma?: boolean;
  /** Whether the order of a list without brackets matters. */
  isOrdered?: boolean;
  /** What was asked. Copying a formula from it does not answer it. */
  question?: string;
}

const MAX_PARTS = 40;
/** The parser backtracks, so its work doubles with each bracket around a mistake. Real answers take milliseconds. */
const TIMEOUT_MS = 2000;
/** A decimal stands for the exact value that it rounds, once it has this many places and significant digits. */
const ROUNDED_DIGITS = 6;
const NAME = /^(?:\\(?!pi|frac|sqrt|infty)[a-z]+|\p{L})'*(?:_\w|_\{\w+\})?(?:\([\p{L}, ]+\))?$/u;

/** The pieces between the separators that stand outside all brackets, and those separators. */
function splitAt(text: string, separators: string): { pieces: string[]; signs: string[] } {
  const [pieces, signs] = [[''], [] as string[]];
  let depth = 0;
  for (const [token] of text.matchAll(/\\begin|\\end|./gsu)) {
    if (token === '\\begin' || '([{⟦'.includes(token)) depth++;
    if (token === '\\end' || ')]}⟧'.includes(token)) depth--;
    if (depth === 0 && separators.includes(token)) {
      pieces.push('');
      signs.push(token);
    } else pieces[pieces.length - 1] += token;
  }
  return { pieces: pieces.map((piece) => piece.trim()), signs };
}

/** An inequality in one variable becomes the interval that it describes. */
function readInequality(sides: string[], signs: string[]): Formula | undefined {
  if (signs.every((sign) => '>≥'.includes(sign))) {
    return readInequality(sides.toReversed(), signs.map((sign) => (sign === '>' ? '<' : '≤')).reverse());
  }
  if (!signs.every((sign) => '<≤'.includes(sign))) return undefined;
  const variable = sides.findIndex((side) => NAME.test(side) && side !== 'e');
  const bounds = sides.filter((_, index) => index !== variable);
  const isInterval =
    variable >= 0 && (sides.length === 2 ? !/[^e ]/.test(lettersIn(bounds.join(' '))) : variable === 1);
  if (!isInterval || sides.length > 3) return { form: signs.join(''), parts: sides };
  const form = (signs[variable - 1] === '≤' ? '[' : '(') + (signs[variable] === '≤' ? ']' : ')');
  return { form, parts: [sides[variable - 1] ?? '-\\infty', sides[variable + 1] ?? '\\infty'] };
}

function readBracketed(text: string): Formula | undefined {
  const cells = /^\\begin\{[pb]?matrix\}(.*)\\end\{[pb]?matrix\}$/.exec(text)?.[1];
  if (cells !== undefined) {
    const rows = cells.split('\\\\').flatMap((row) => (row.trim() ? [row.split('&').map((cell) => cell.trim())] : []));
    const isVector = rows.length === 1 || rows.every((row) => row.length === 1);
    return isVector
      ? { form: '()', parts: rows.flat() }
      : { form: 'matrix', parts: rows.map((parts) => ({ form: '()', parts })) };
  }
  const [, opening = '', inside = '', closing = ''] = /^(\\?\{|[([])(.*?)(\\?\}|[)\]])$/.exec(text) ?? [];
  // In "(1, 2) + (3, 4)" the first bracket does not reach the end.
  if (!opening || splitAt(`${opening}${inside.replace(/[)\]}]/g, '$&\0')}${closing}`, '\0').signs.length > 0)
    return undefined;
  const items = inside.trim() ? splitAt(inside, ',').pieces : [];
  if (opening === '\\{' || (opening === '{' && items.length !== 1)) return { form: 'set', parts: itemsOf(items) };
  return items.length > 1 ? { form: opening + closing, parts: items.map(read) } : undefined;
}

const withSigns = (text: string): string[] =>
  /[±∓]/.test(text)
    ? ['+-', '-+'].map(([one = '', other = '']) => text.replaceAll('±', one).replaceAll('∓', other))
    : [text];

const itemsOf = (items: string[]): Formula[] => items.flatMap(withSigns).map(read);

/** "y = 2, x = 1" is the point (1, 2), while "x = 2, x = 1" lists two solutions. */
function asPoint(items: readonly Formula[]): Formula | undefined {
  const named = items.flatMap((item) => (typeof item !== 'string' && item.form === '=' ? [item.parts] : []));
  const values = new Map(named.map(([name, value = '']) => [String(name), value]));
  const names = [...values.keys()].filter((name) => /^\p{L}$/u.test(name)).sort();
  return names.length === items.length ? { form: '()', parts: names.map((name) => values.get(name) ?? '') } : undefined;
}

function read(text: string): Formula {
  // A comma between groups of three digits, or the one comma of "x = 2,5", is part of a number.
  const joined = text.replace(/(?<![\d,.] ?)\d{1,3}(?:,\d{3})+(?![\d,])/g, (number) => number.replaceAll(',', '\0'));
  const items = splitAt(joined, ',∪').pieces.map((item) => item.replaceAll('\0', ','));
  if (items.length > 1 || /[±∓]/.test(text)) {
    const parts = itemsOf(items);
    return asPoint(parts) ?? { form: text.includes('∪') ? 'set' : 'list', parts };
  }

  const member = splitAt(text, '∈').pieces;
  if (member.length > 1) return read(member.at(-1) ?? '');
  const sides = splitAt(text, '=').pieces;
  if (sides.length > 1) return { form: '=', parts: [sides[0] ?? '', read(sides.at(-1) ?? '')] };
  const { pieces, signs } = splitAt(text, '<>≤≥');
  if (signs.length > 0) return readInequality(pieces, signs) ?? text;
  const terms = splitAt(text, ':').pieces;
  if (terms.length > 1 && terms.every((term) => /\d/.test(term))) return { form: ':', parts: terms };
  return readBracketed(text) ?? text;
}

const spelling = (latex: string): string => latex.replace(/\{(\w)\}/g, '$1').replace(/(?<!\d) | (?!\d)|^\+/g, '');
const numbersIn = (text: string): string[] => text.replace(/(?<=\d),(?=\d{3})/g, '').match(/\d+(?:\.\d+)?/g) ?? [];

/** Half a unit in the last place of a long decimal. */
function roundingOf(number: string | undefined): string | undefined {
  const places = number?.split('.')[1]?.length ?? 0;
  const significant = number?.replace(/\D/g, '').replace(/^0+/, '').length ?? 0;
  return Math.min(places, significant) >= ROUNDED_DIGITS ? `5e-${places + 1}` : undefined;
}

/** A number as `parseNumber` spells it. Brackets and a last dash, which accountants use as a sign, are not one here. */
function numberOf(latex: string, mark: 'point' | 'comma'): string | undefined {
  const plain = latex.replace(/^([+-]?) ?\\frac\{(-?\d+)\}\{(\d+)\}$/, '$1$2/$3');
  return /[(-]$|^\(/.test(plain) ? undefined : parseNumber(plain, mark);
}

function readingsOf(latex: string, { decimalComma }: Reading): string[] {
  const [point, comma] = [numberOf(latex, 'point'), numberOf(latex, 'comma')];
  return (decimalComma ? [point, comma] : [point ?? comma]).filter((number) => number !== undefined);
}

const isDecimal = (number: string | undefined): number is string => number !== undefined && !number.includes('/');

class Comparison {
  private readonly hasVariables: boolean;

  constructor(
    wanted: string,
    private readonly reading: Reading,
    private readonly values: typeof Values,
  ) {
    this.hasVariables = /[^ei ]/.test(lettersIn(quantityOf(wanted, true).latex.replace(/\p{L} ?[=∈]/gu, '')));
  }

  same(wanted: Formula, given: Formula): boolean {
    const [wantedForm, wantedParts] = typeof wanted === 'string' ? ['', []] : [wanted.form, wanted.parts];
    const [givenForm, givenParts] = typeof given === 'string' ? ['', []] : [given.form, given.parts];
    if (Math.max(wantedParts.length, givenParts.length) > MAX_PARTS) return false;
    const isCollection = (form: string): boolean => form === 'list' || form === 'set';
    const inOrder = (): boolean =>
      wantedParts.length === givenParts.length &&
      wantedParts.every((part, index) => this.same(part, givenParts[index] ?? ''));

    if (givenForm === '=' && wantedForm !== '=') return this.same(wanted, givenParts[1] ?? '');
    if (isCollection(wantedForm)) {
      if (wantedForm === 'list' && this.reading.isOrdered) return givenForm === 'list' && inOrder();
      return sameInAnyOrder(wantedParts, isCollection(givenForm) ? givenParts : [given], this.same.bind(this));
    }
    if (isCollection(givenForm)) {
      if (wantedForm === '()' && givenForm === 'list' && inOrder()) return true;
      // "1/2 or 50%" gives one answer twice.
      return givenParts.length > 0 && givenParts.every((part) => this.same(wanted, part));
    }
    if (wantedForm === '=') return this.sameEquation(wantedParts, givenForm === '=' ? givenParts : [undefined, given]);
    if (wantedForm !== givenForm) return false;
    if (typeof wanted === 'string' && typeof given === 'string') return this.sameQuantity(wanted, given);
    return inOrder() || (/^[<≤]$/.test(wantedForm) && this.factor(wantedParts, givenParts) > 0);
  }

  private sameEquation([name, value = '']: Formula[], [left, right = '']: (Formula | undefined)[]): boolean {
    const isNamed = typeof name === 'string' && (NAME.test(name) || /^\([\p{L}, ]+\)$/u.test(name));
    const isSameName = left === undefined || spelling(String(left)) === spelling(String(name));
    if (isNamed && isSameName && this.same(value, right)) return true;
    // "2x = 10" has the solution x = 5, but does not give it.
    if (left === undefined || (isNamed && !this.hasVariables)) return false;
    return this.factor([name ?? '', value], [left, right]) !== 0;
  }

  /** Compares two relations by the differences of their sides. */
  private factor(...relations: Formula[][]): number {
    if (!relations.flat().every((side) => typeof side === 'string')) return 0;
    const [wanted = '', given = ''] = relations.map(([left, right]) => `${left}-(${right})`);
    return this.values.signOfFactor(wanted, given);
  }

  private sameQuantity(wantedText: string, givenText: string): boolean {
    const wanted = quantityOf(wantedText, this.hasVariables);
    const given = quantityOf(givenText, this.hasVariables);
    if (spelling(wantedText) === spelling(givenText)) return true;
    if (!sameUnit(wanted.unit, given.unit) || this.isCopied(wanted.latex, given.latex)) return false;
    if (this.sameSize(wanted.latex, given.latex)) return true;
    // Where a percentage is asked for, the answer 0.5 is 0.5% and not 50%.
    const isPercent = wanted.isPercent || (given.isPercent && /percent/i.test(this.reading.question ?? ''));
    if (isPercent === given.isPercent) return false;
    const hundredth = (latex: string): string =>
      `\\frac{${numberOf(latex, 'point') ?? numberOf(latex, 'comma') ?? latex}}{100}`;
    return wanted.isPercent
      ? this.values.sameValue(hundredth(wanted.latex), given.latex)
      : this.values.sameValue(wanted.latex, hundredth(given.latex));
  }

  private sameSize(wanted: string, given: string): boolean {
    if (spelling(wanted) === spelling(given)) return true;
    const number = numberOf(wanted, 'point');
    const readings = readingsOf(given, this.reading);
    if (number !== undefined && readings.some((reading) => sameNumber(reading, number))) return true;
    const margin =
      isDecimal(number) === isDecimal(readings[0]) ? undefined : (roundingOf(number) ?? roundingOf(readings[0]));
    if (number !== undefined && readings.length > 0 && margin === undefined) return false;
    return this.values.sameValue(number ?? wanted, readings[0] ?? given, margin);
  }

  /** Whether the reply hands back the sum that it was asked to work out, or the expression that it was to rewrite. */
  private isCopied(wanted: string, given: string): boolean {
    const { question = '' } = this.reading;
    const [number, givenNumber] = [wanted, given].map((latex) => numberOf(latex, 'point'));
    const isWhole = number !== undefined && !/[./]/.test(number);
    // Any way to write a number answers, but for the 12/4 or 4/8 of the question where 3 or 1/2 is wanted.
    const isUnreduced = givenNumber?.includes('/') && givenNumber !== number && (isWhole || number?.includes('/'));
    if (spelling(wanted) === spelling(given) || (givenNumber !== undefined && !isUnreduced)) return false;
    if (isUnreduced && givenNumber && question.includes(givenNumber)) return true;
    const [asked, used] = [new Set(numbersIn(question.normalize('NFKD'))), numbersIn(given)];
    const isSum = isWhole && !/^-?[\d.]+ ?\* ?10\^\{\d+\}$/.test(given);
    const isFromQuestion = isSum ? used.some((one) => asked.has(one)) : used.every((one) => asked.has(one));
    if (number !== undefined && (isWhole || !isUnreduced) && used.length > 1 && isFromQuestion) return true;
    const lines = question.split(/\n|\. /).filter((line) => line.length <= 4 * MAX_FORMULA_LENGTH);
    return /[^\d., ]/.test(given) && lines.some((line) => spelling(toLatex(line)).includes(spelling(given)));
  }
}

/** Of "10/3 ≈ 3.33", the side that is written as the wanted answer is: exact or rounded. */
function withoutApproximation(given: string, wanted: string): string {
  const sides = splitAt(given, '≈').pieces;
  const exact = splitAt(sides[0] ?? '', '=').pieces.at(-1) ?? '';
  const isRounded = /^-?[\d.]+$/.test(wanted) || NAME.test(exact) || exact === '';
  return (isRounded ? sides.at(-1) : sides[0]) ?? '';
}

function holdsInTime(check: () => boolean): boolean {
  try {
    return runInNewContext('check()', { check }, { timeout: TIMEOUT_MS });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ERR_SCRIPT_EXECUTION_TIMEOUT') return false;
    throw error;
  }
}

export async function sameMathematics(wanted: string, given: string, reading: Reading = {}): Promise<boolean> {
  if (Math.max(wanted.length, given.length) > MAX_FORMULA_LENGTH) return wanted === given;
  const wantedLatex = toLatex(wanted);
  const latex = withoutApproximation(toLatex(given), wantedLatex);
  // Most replies end here, and then the parser is never loaded.
  const [number, readings] = [numberOf(wantedLatex, 'point'), readingsOf(latex, reading)];
  if (isDecimal(number) && isDecimal(readings[0]) && !(wantedLatex + latex).includes('%')) {
    return readings.some((one) => sameNumber(one, number));
  }
  // Where one number is wanted, "2,5" is that number and no list.
  const isOneNumber = number !== undefined && /^[^,]*\d,\d[^,]*$/.test(latex) && !/[([{].*,/.test(latex);
  const formula = (): Formula => (isOneNumber ? (splitAt(latex, '=').pieces.at(-1) ?? '') : read(latex));
  const comparison = new Comparison(wantedLatex, reading, await import('./values.js'));
  return holdsInTime(() => comparison.same(read(wantedLatex), formula()));
}
