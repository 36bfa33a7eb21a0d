// For files that are longer than a JavaScript string may be, which are read an object at a time.
import { isUtf8 } from 'node:buffer';
import { createReadStream } from 'node:fs';
import { pipeline, Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { codeOf, InputError, messageOf } from '../../core/errors.js';
import { parseJson } from './json.js';
import { type DataRecord, errorAt, type Fields, quote, type ReadOptions } from './table.js';
import { decodeText, readText, unreadable } from './text.js';

const CHUNK_BYTES = 2 ** 20;
const MOST_MEGABYTES = 500;
const MOST_DEPTH = 100;
const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const NEWLINE = 0x0a;
const [OPEN, CLOSE, OPEN_LIST, CLOSE_LIST] = Buffer.from('{}[]');
/** Commas, spaces, and the byte-order mark at each seam of files that were joined. */
const SEPARATORS = new Set(Buffer.from(', \t\r\ufeff'));
const CUT_OFF = 'Was the file cut off? Fetch it again.';

export interface StreamOptions extends Pick<ReadOptions, 'warn'> {
  /** Hears how many bytes of the file, as it is on disk, have just been read. */
  onBytes?(count: number): void;
  /** The size of the largest object. */
  mostMegabytes?: number;
}

interface Piece {
  line: number;
  bytes: Buffer;
}

/** The next bare quote or line break. Nearly every byte passes through this loop, so it does nothing else. */
function endOfText(chunk: Buffer, from: number): number {
  let offset = from;
  for (const { length } = chunk; offset < length; offset++) {
    const byte = chunk[offset];
    if (byte === BACKSLASH) offset++;
    else if (byte === QUOTE || byte === NEWLINE) break;
  }
  return offset;
}

/** Takes a file's chunks in order, and cuts out the objects of a JSON array or of JSON Lines. */
export class ObjectSplitter {
  #parts: Buffer[] = [];
  #size = 0;
  #depth = 0;
  #line = 1;
  #startLine = 1;
  #inList = false;
  #inString = false;
  /** 1 where the last chunk ended on a backslash. */
  #skip = 0;

  constructor(
    private readonly file: string,
    private readonly mostMegabytes = MOST_MEGABYTES,
  ) {}

  *take(chunk: Buffer): Generator<Piece> {
    for (let offset = 0; offset < chunk.length; ) {
      const start = this.#depth === 0 ? this.#findStart(chunk, offset) : offset;
      if (start === chunk.length) return;
      offset = this.#findEnd(chunk, start);
      this.#parts.push(chunk.subarray(start, offset));
      this.#size += offset - start;
      if (this.#size > this.mostMegabytes * 2 ** 20) {
        const problem = `the object that starts here is larger than ${this.mostMegabytes} MB`;
        throw errorAt(this.file, this.#startLine, `${problem}. Save the records as a JSON array or as JSON Lines.`);
      }
      if (this.#depth > 0) return;
      const bytes = Buffer.concat(this.#parts);
      [this.#parts, this.#size] = [[], 0];
      yield { line: this.#startLine, bytes };
    }
  }

  finish(): void {
    if (this.#depth > 0)
      throw errorAt(this.file, this.#startLine, `the object that starts here never ends. ${CUT_OFF}`);
    if (this.#inList) throw errorAt(this.file, this.#line, `the list of records has no closing "]". ${CUT_OFF}`);
  }

  #findStart(chunk: Buffer, from: number): number {
    let offset = from;
    for (; offset < chunk.length && chunk[offset] !== OPEN; offset++) {
      const byte = chunk[offset] ?? 0;
      if (byte === NEWLINE) this.#line++;
      else if (byte === (this.#inList ? CLOSE_LIST : OPEN_LIST)) this.#inList = !this.#inList;
      else if (!SEPARATORS.has(byte)) {
        const [found = ''] = chunk.toString('utf8', offset, offset + 20).split(/[\r\n]/);
        throw errorAt(
          this.file,
          this.#line,
          `expected a record, in braces, where it says ${quote(found)}. Remove that.`,
        );
      }
    }
    this.#startLine = this.#line;
    return offset;
  }

  /** Just past the object, or the end of the chunk. */
  #findEnd(chunk: Buffer, from: number): number {
    let offset = from + this.#skip;
    while (offset < chunk.length) {
      if (this.#inString) offset = endOfText(chunk, offset);
      if (offset >= chunk.length) break;
      const byte = chunk[offset++];
      if (byte === QUOTE) this.#inString = !this.#inString;
      else if (this.#inString) throw errorAt(this.file, this.#line, `a string does not end on its line. ${CUT_OFF}`);
      else if (byte === NEWLINE) this.#line++;
      else if ((byte === CLOSE || byte === CLOSE_LIST) && --this.#depth === 0) break;
      else if ((byte === OPEN || byte === OPEN_LIST) && ++this.#depth > MOST_DEPTH) {
        throw errorAt(this.file, this.#line, `the JSON is nested more than ${MOST_DEPTH} deep. Flatten it.`);
      }
    }
    this.#skip = Math.max(0, offset - chunk.length);
    return offset - this.#skip;
  }
}

/** The same chunks, and a look at the first. */
async function peeked(source: AsyncIterable<Buffer>): Promise<{ head: Buffer; chunks: AsyncIterable<Buffer> }> {
  const iterator = source[Symbol.asyncIterator]();
  const head: Buffer = (await iterator.next()).value ?? Buffer.alloc(0);
  async function* chunks(): AsyncGenerator<Buffer> {
    try {
      yield head;
      yield* { [Symbol.asyncIterator]: () => iterator };
    } finally {
      await iterator.return?.();
    }
  }
  return { head, chunks: chunks() };
}

function gunzipped(chunks: AsyncIterable<Buffer>): Readable {
  // A failure reaches whoever reads the last stream, so the callback has nothing to do.
  return pipeline(Readable.from(chunks, { highWaterMark: 1 }), createGunzip({ chunkSize: CHUNK_BYTES }), () => {});
}

/** The file as UTF-8. Its start is enough to refuse most foreign files, however large they are. */
async function* chunksOf(file: string, { warn, onBytes }: StreamOptions): AsyncGenerator<Buffer> {
  const stream = createReadStream(file, { highWaterMark: CHUNK_BYTES });
  async function* counted(): AsyncGenerator<Buffer> {
    for await (const chunk of stream as AsyncIterable<Buffer>) {
      onBytes?.(chunk.length);
      yield chunk;
    }
  }
  try {
    const raw = await peeked(counted());
    const isGzip = raw.head[0] === 0x1f && raw.head[1] === 0x8b;
    const { head, chunks } = isGzip ? await peeked(gunzipped(raw.chunks)) : raw;
    const start = head.toString('latin1', 0, 4096);
    if (/^(?:\xef\xbb\xbf)*\s*(?:\[|\{(?!\\rtf))/.test(start) && !start.includes('\0')) return yield* chunks;

    const text = decodeText(head.subarray(0, 4096), file).trim();
    if (text !== '' && !/^[[{]/.test(text)) {
      const what = text.startsWith('<')
        ? 'a web page or XML'
        : `not JSON: it starts ${quote(text.split('\n')[0] ?? '')}`;
      throw new InputError(`${file} is ${what}. Give a JSON array of records, or JSON Lines.`);
    }
    yield Buffer.from(await readText(file, { warn }));
  } catch (error) {
    const code = codeOf(error);
    if (!code?.startsWith('Z_')) throw code === undefined ? error : unreadable(file, error);
    throw new InputError(`${file} is a damaged or incomplete gzip file (${messageOf(error)}). Fetch it again.`);
  } finally {
    stream.destroy();
  }
}

function parsePiece({ line, bytes }: Piece, file: string, { warn }: StreamOptions): Fields {
  try {
    if (isUtf8(bytes)) return JSON.parse(bytes.toString());
  } catch {
    // Ours forgives NaN and trailing commas, and says where anything else is wrong.
  }
  return parseJson(decodeText(bytes, file, { warn, firstLine: line }), file, line).values[0] as Fields;
}

/** The objects of a JSON array or of JSON Lines, gzipped or not, with one in memory at a time. */
export async function* streamObjects(file: string, options: StreamOptions = {}): AsyncGenerator<DataRecord> {
  const splitter = new ObjectSplitter(file, options.mostMegabytes);
  for await (const chunk of chunksOf(file, options)) {
    for (const piece of splitter.take(chunk)) yield { line: piece.line, fields: parsePiece(piece, file, options) };
  }
  splitter.finish();
}
