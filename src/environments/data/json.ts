import { isDeepStrictEqual } from 'node:util';
import { errorAt, quote } from './table.js';

const NUMBER = /-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?/y;
const WORD = /true|false|null|NaN|-?Infinity/y;
const GAP = /\s+|(?:\/\/|#).*|\/\*[\s\S]*?\*\//y;
const MAX_DEPTH = 500;

interface JsonDocument {
  /** One value for JSON, and one a line for JSON Lines. */
  values: unknown[];
  /** The line on which each of `values` starts. */
  lines: number[];
  /** The line on which each object and array near the top starts. */
  lineOf: Map<unknown, number>;
}

/**
 * `JSON.parse` rounds long integers, drops a record whose key repeats, and on Node 20 names no line. This parser keeps
 * such integers as strings of digits. It also takes comments, trailing commas, and Python's NaN and Infinity (as null).
 */
class JsonParser {
  private offset = 0;
  private recordLine = 1;
  private readonly lineOf = new Map<unknown, number>();

  constructor(
    private readonly text: string,
    private readonly file: string,
    private line: number,
  ) {}

  document(): JsonDocument {
    const document: JsonDocument = { values: [], lines: [], lineOf: this.lineOf };
    while (this.peek() !== undefined) {
      this.recordLine = this.line;
      document.lines.push(this.line);
      document.values.push(this.value(0));
      this.take(',');
    }
    return document;
  }

  private value(depth: number): unknown {
    if (depth > MAX_DEPTH)
      throw errorAt(this.file, this.line, `the JSON is nested too deeply, past ${MAX_DEPTH} levels. Flatten it.`);
    const next = this.peek();
    if (next === '"') return this.string();
    if (next !== '{' && next !== '[') return this.scalar();
    const line = this.line;
    this.offset++;
    const value = next === '{' ? this.object(depth) : this.array(depth);
    if (depth <= 2) this.lineOf.set(value, line);
    return value;
  }

  private scalar(): unknown {
    const word = this.match(WORD);
    if (word) return word === 'true' || word === 'false' ? word === 'true' : null;
    const digits = this.match(NUMBER) ?? this.fail('a value');
    const number = Number(digits);
    const wouldRound = !Number.isSafeInteger(number) && /^-?\d+(\.0+)?$/.test(digits);
    return wouldRound ? digits.replace(/\.0+$/, '') : number;
  }

  private string(): string {
    const start = this.offset;
    let end = start + 1;
    while (this.text[end] !== '"') {
      if (end >= this.text.length || this.text[end] === '\n') {
        const fix = 'Close the quote, write line breaks as \\n, or check whether the file was cut off.';
        throw errorAt(this.file, this.line, `a JSON string does not end on its line. ${fix}`);
      }
      end += this.text[end] === '\\' ? 2 : 1;
    }
    this.offset = end + 1;
    const literal = this.text.slice(start, end + 1);
    if (!literal.includes('\\')) return literal.slice(1, -1);
    try {
      return JSON.parse(literal.replaceAll('\t', '\\t'));
    } catch {
      throw errorAt(this.file, this.line, 'a JSON string has a wrong escape. Write each backslash as \\\\.');
    }
  }

  private array(depth: number): unknown[] {
    const items: unknown[] = [];
    this.members(']', () => items.push(this.value(depth + 1)));
    return items;
  }

  private object(depth: number): object {
    const entries = new Map<string, unknown>();
    this.members('}', () => {
      const key = this.peek() === '"' ? this.string() : this.fail('a name in double quotes');
      const line = this.line;
      if (!this.take(':')) this.fail('":"');
      const value = this.value(depth + 1);
      if (entries.has(key) && !isDeepStrictEqual(entries.get(key), value)) {
        throw errorAt(this.file, line, `the key ${quote(key)} appears twice in one object. Rename or remove one.`);
      }
      entries.set(key, value);
    });
    return Object.fromEntries(entries);
  }

  private members(close: string, readMember: () => void): void {
    while (!this.take(close)) {
      readMember();
      if (!this.take(',') && this.peek() !== close) this.fail(`"," or "${close}"`);
    }
  }

  /** The next character after any spaces and comments. */
  private peek(): string | undefined {
    for (let gap = this.match(GAP); gap; gap = this.match(GAP)) {
      for (const character of gap) if (character === '\n') this.line++;
    }
    return this.text[this.offset];
  }

  private take(character: string): boolean {
    const found = this.peek() === character;
    if (found) this.offset++;
    return found;
  }

  private match(pattern: RegExp): string | undefined {
    pattern.lastIndex = this.offset;
    const found = pattern.exec(this.text)?.[0];
    this.offset += found?.length ?? 0;
    return found;
  }

  private fail(expected: string): never {
    const [found = ''] = this.text.slice(this.offset, this.offset + 20).split('\n');
    if (found === '') {
      throw errorAt(this.file, this.recordLine, 'the JSON that starts here never ends. Was the file cut off?');
    }
    const start = this.recordLine === this.line ? '' : `, in the value that starts on line ${this.recordLine}`;
    throw errorAt(this.file, this.line, `invalid JSON${start}. Put ${expected} where it says ${quote(found)}.`);
  }
}

/** Reads one JSON value, or several in a row. `file` names the text in errors. */
export function parseJson(text: string, file: string, firstLine = 1): JsonDocument {
  return new JsonParser(text, file, firstLine).document();
}
