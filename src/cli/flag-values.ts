import { InvalidArgumentError } from 'commander';
import { parseNumber } from './assignments.js';

export function numeric(expected: string, fits: (value: number) => boolean): (text: string) => number {
  return (text) => {
    const value = parseNumber(text);
    if (value === undefined || !fits(value)) throw new InvalidArgumentError(`Give ${expected}.`);
    return value;
  };
}

export const count = numeric('a whole number above 0', (value) => Number.isSafeInteger(value) && value > 0);
export const whole = numeric('a whole number, 0 or more', (value) => Number.isSafeInteger(value) && value >= 0);
export const positive = numeric('a number above 0', (value) => Number.isFinite(value) && value > 0);

/** An unset shell variable must not turn one scope into the default or into all of them, or serve something else. */
export function filled(text: string): string {
  if (text.trim() === '') throw new InvalidArgumentError('It cannot be empty.');
  return text;
}

export const repeated = (text: string, all: string[] = []): string[] => [...all, text];
export const repeatedFilled = (text: string, all?: string[]): string[] => repeated(filled(text), all);
