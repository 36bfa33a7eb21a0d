import { codeOf } from './errors.js';
import { counted } from './text.js';

/** The longest string that 64-bit Node can hold. */
export const MOST_CHARACTERS = 2 ** 29 - 24;

export const longerThan = (most: number): string => `longer than ${counted(most, 'character')}`;

/** Whether an error is V8's or Node's refusal to make a longer one. */
export const isTooLong = (error: unknown): boolean =>
  (error instanceof RangeError && error.message === 'Invalid string length') || codeOf(error) === 'ERR_STRING_TOO_LONG';

/** Finds the lines in text that comes in pieces. */
export class LineSplitter {
  /** What has come since the last line's end. */
  rest = '';

  constructor(private readonly most = MOST_CHARACTERS) {}

  /** The lines that a piece ends, or undefined as soon as one passes the limit. */
  add(piece: string): string[] | undefined {
    const lines = piece.split('\n');
    if (lines.some(({ length }, index) => length + (index === 0 ? this.rest.length : 0) > this.most)) return undefined;
    lines[0] = this.rest + lines[0];
    this.rest = lines.pop() ?? '';
    return lines;
  }
}
