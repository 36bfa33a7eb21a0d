// Reads JSON and JSON Lines with line numbers and exact integers: whole, or an object at a time from a huge file.

import { createReadStream } from 'node:fs';
import { pipeline } from 'node:stream';
import { isDeepStrictEqual } from 'node:util';
import { createGunzip } from 'node:zlib';
import { createScanner, printParseErrorCode, visit } from 'jsonc-parser';
import { at } from '../core/arrays.js';
import { messageOf } from '../core/errors.js';
import { type DataRecord, errorAt, type Fields, quote, type ReadOptions } from './table.js';
import { decoderFor, headOf, isGzip, unreadable } from './text.js';

const MAX_DEPTH = 500;
const CUT_OFF = 'the JSON that starts here never ends. Was the file cut off?';

/** An integer that a number would round stays a string of digits. */
export function exactNumber(digits: string): number | string {
  const wouldRound = !Number.isSafeInteger(Number(digits)) && /^-?\d+(\.0+)?$/.test(digits);
  return wouldRound ? digits.replace(/\.0+$/, '') : Number(digits);
}

/** Python writes NaN and Infinity, which JSON lacks. */
function withNulls(text: string): string {
  const [scanner, tokens] = [createScanner(text), [] as string[]];
  while (scanner.getPosition() < text.length) {
    scanner.scan();
    const token = text.slice(scanner.getTokenOffset(), scanner.getPosition());
    if (token === 'Infinity' && tokens.at(-1) === '-') tokens.pop();
    tokens.push(token === 'NaN' || token === 'Infinity' ? 'null' : token);
  }
  return tokens.join('');
}

/** One value, or several in a row, the `lines` on which they start, and the line of each object near the top. */
export function parseJson(text: string, file: string) {
  const bare = text.replace(/(?<=^|\n)[ \t]*#.*/g, '');
  // In brackets, JSON Lines are one array that lacks its commas.
  const source = `[${/NaN|Infinity/.test(bare) ? withNulls(bare) : bare}\n]`;
  const open: { members: Map<unknown, unknown>; line: number; key?: string }[] = [{ members: new Map(), line: 1 }];
  const [lines, lineOf] = [[] as number[], new Map<unknown, number>()];
  let recordLine = 1;

  function begin(_offset: number, _length: number, line: number): void {
    if (open.length === 2) recordLine = line + 1;
    if (open.push({ members: new Map(), line: line + 1 }) <= MAX_DEPTH + 2) return;
    throw errorAt(file, line + 1, `the JSON is nested too deeply, past ${MAX_DEPTH} levels. Flatten it.`);
  }
  function add(value: unknown, line: number): void {
    const { members, key = members.size } = at(open, open.length - 1);
    if (members.has(key) && !isDeepStrictEqual(members.get(key), value)) {
      throw errorAt(file, line, `the key ${quote(String(key))} appears twice in one object. Rename or remove one.`);
    }
    if (open.length === 2) lines.push(line);
    members.set(key, value);
  }
  function end(isArray: boolean): void {
    const { members, line } = at(open.splice(-1), 0);
    const value = isArray ? [...members.values()] : Object.fromEntries(members);
    if (open.length <= 4) lineOf.set(value, line);
    add(value, line);
  }
  function onError(code: number, offset: number, length: number, line: number): void {
    const [fault, found] = [printParseErrorCode(code), source.slice(offset, offset + length)];
    if (fault === 'InvalidCharacter' || (fault === 'CommaExpected' && open.length === 2)) return;
    if (offset >= source.length - 1) throw errorAt(file, recordLine, CUT_OFF);
    const fix = fault === 'UnexpectedEndOfString' ? 'Was the file cut off?' : 'Names and text go in double quotes.';
    const start = line >= recordLine && open.length === 3 ? `, in the value that starts on line ${recordLine}` : '';
    const cause = fault.replace(/\B[A-Z]/g, ' $&').toLowerCase();
    throw errorAt(file, line + 1, `invalid JSON${start} (${cause} at ${quote(found)}). ${fix}`);
  }

  const visitor: Parameters<typeof visit>[1] = {
    onError,
    onObjectBegin: begin,
    onArrayBegin: begin,
    onObjectEnd: () => end(false),
    onArrayEnd: () => end(true),
    onObjectProperty: (key) => Object.assign(at(open, open.length - 1), { key }),
    onLiteralValue: (value, offset, length, line) =>
      add(typeof value === 'number' ? exactNumber(source.slice(offset, offset + length)) : value, line + 1),
  };
  visit(source, visitor, { allowTrailingComma: true });
  return { values: at(open, 0).members.get(0) as unknown[], lines, lineOf };
}

export interface StreamOptions extends ReadOptions {
  /** Hears how many bytes of the file, as it is on disk, have just been read. */
  onBytes?(count: number): void;
  /** The size of the largest object. */
  mostMegabytes?: number;
}

async function* chunksOf(file: string, options: StreamOptions): AsyncGenerator<string> {
  const isPacked = isGzip(await headOf(file));
  const raw = createReadStream(file, { highWaterMark: 2 ** 20 });
  raw.on('data', ({ length }) => options.onBytes?.(length)).pause();
  let decode: Awaited<ReturnType<typeof decoderFor>> | undefined;
  // A failure reaches whoever reads the last stream, so the callback has nothing to do.
  for await (const chunk of isPacked ? pipeline(raw, createGunzip({ chunkSize: 2 ** 20 }), () => {}) : raw) {
    decode ??= await decoderFor(chunk, file, options);
    yield decode(chunk, true);
  }
}

/** The objects of a JSON array or of JSON Lines, gzipped or not, with few in memory at a time. */
export async function* streamObjects(file: string, options: StreamOptions = {}): AsyncGenerator<DataRecord> {
  const { Tokenizer, TokenParser, TokenType } = await import('@streamparser/json');
  const { mostMegabytes = 500 } = options;
  const [tokenizer, parser] = [new Tokenizer({ stringBufferSize: 2 ** 16 }), new TokenParser({ separator: '' })];
  const ready: DataRecord[] = [];
  let [line, start, depth, size, lists] = [1, 1, 0, 0, 0];
  Object.assign(tokenizer, { parseNumber: exactNumber });
  parser.onValue = ({ value, stack }) => stack.length === 0 && ready.push({ line: start, fields: value as Fields });
  tokenizer.onToken = (found) => {
    const opens = Number(found.token === TokenType.LEFT_BRACE || found.token === TokenType.LEFT_BRACKET);
    const change = opens - Number(found.token === TokenType.RIGHT_BRACE || found.token === TokenType.RIGHT_BRACKET);
    if (depth === 0) [start, size] = [line, 0];
    if (depth > 0 || found.token === TokenType.LEFT_BRACE) {
      depth += change;
      parser.write(found);
    } else if (change !== 0) lists += change;
    else if (found.token !== TokenType.COMMA)
      throw new Error(`${quote(String(found.value))} is not a record in braces`);
    if (depth > MAX_DEPTH) throw new Error(`it is nested more than ${MAX_DEPTH} deep`);
  };

  try {
    for await (const chunk of chunksOf(file, options)) {
      size += chunk.length;
      try {
        for (const piece of chunk.match(/[^\n]+\n?|\n/g) ?? []) {
          // Files that were joined have a byte-order mark at each seam.
          tokenizer.write(depth === 0 ? piece.replace(/^\uFEFF/, '') : piece);
          if (piece.endsWith('\n')) line++;
        }
      } catch (error) {
        throw errorAt(file, line, `invalid JSON (${messageOf(error)}). Give a JSON array, or JSON Lines.`);
      } finally {
        // A caller that stops early does not hear of a fault further on.
        yield* ready.splice(0);
      }
      if (size > mostMegabytes * 2 ** 20) throw errorAt(file, start, `the record is larger than ${mostMegabytes} MB.`);
    }
  } catch (error) {
    throw unreadable(file, error);
  }
  if (depth > 0 || lists !== 0) throw errorAt(file, start, CUT_OFF);
}
