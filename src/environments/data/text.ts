import { isUtf8 } from 'node:buffer';
import { open, readFile, stat } from 'node:fs/promises';
import { gunzipSync } from 'node:zlib';
import { codeOf, InputError, messageOf } from '../../core/errors.js';
import { errorAt, type ReadOptions } from './table.js';

/** About the longest string that Node can hold. */
const MAX_TEXT_BYTES = 2 ** 29;
const SAVE_AS_CSV = 'Save the sheet as "CSV UTF-8".';
const UNPACK = 'Unpack it first; only gzip is read directly.';
const EXPORT = 'Export it as CSV or JSONL.';

/** How files that are mistaken for data begin, read as Latin-1. */
const OTHER_FORMATS: [matches: (head: string) => boolean, what: string, fix: string][] = [
  [
    (head) => head.startsWith('PK\x03\x04'),
    'a zip archive or a workbook (.xlsx, .ods)',
    `Unpack it, or save the sheet as "CSV UTF-8".`,
  ],
  [(head) => head.startsWith('\xd0\xcf\x11\xe0'), 'an Excel workbook (.xls)', SAVE_AS_CSV],
  [(head) => head.startsWith('PAR1\x15'), 'a Parquet file', EXPORT],
  [(head) => head.startsWith('ARROW1') || head.startsWith('\xff\xff\xff\xff'), 'an Arrow file', EXPORT],
  [(head) => head.startsWith('SQLite format 3'), 'an SQLite database', EXPORT],
  [(head) => head.startsWith('%PDF-'), 'a PDF document', EXPORT],
  [(head) => head.startsWith('{\\rtf'), 'a rich text (RTF) document', 'Save it as plain text.'],
  [(head) => head.startsWith('\xfd7zXZ'), 'compressed with xz', UNPACK],
  [(head) => head.startsWith('\x28\xb5\x2f\xfd'), 'compressed with Zstandard', UNPACK],
  [(head) => /^BZh\d1AY/.test(head), 'compressed with bzip2', UNPACK],
  [(head) => head.startsWith('ustar', 257) && head.includes('\0'), 'a tar archive', UNPACK],
  [(head) => head.startsWith('version https://git-lfs'), 'a Git LFS pointer, not the data', 'Run `git lfs pull`.'],
];

/** Windows-1252's bytes 0x80 to 0x9F. Node 20's TextDecoder reads them as Latin-1, which turns € into a control code. */
const WINDOWS_1252 = '€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8dŽ\x8f\x90‘’“”•–—˜™š›œ\x9džŸ';

/** `decodeText` leaves this error to its caller, who knows the limit. */
export const unpacksTooFar = (error: unknown): boolean => codeOf(error) === 'ERR_BUFFER_TOO_LARGE';

function decompress(bytes: Buffer, file: string, maxOutputLength: number): Buffer {
  if (bytes[0] !== 0x1f || bytes[1] !== 0x8b) return bytes;
  try {
    return gunzipSync(bytes, { maxOutputLength });
  } catch (error) {
    if (unpacksTooFar(error)) throw error;
    throw new InputError(`${file} is a damaged or incomplete gzip file (${messageOf(error)}). Fetch it again.`);
  }
}

/** Without a byte-order mark, UTF-16 shows itself by the zero byte on one side of each ASCII character. */
function utf16Order(bytes: Buffer): 'le' | 'be' | undefined {
  if (bytes[0] === 0xff && bytes[1] === 0xfe) return 'le';
  if (bytes[0] === 0xfe && bytes[1] === 0xff) return 'be';
  const units = Math.min(bytes.length >> 1, 2048);
  const isAscii = (code: number): boolean => code >= 9 && code < 127;
  let [little, big] = [0, 0];
  for (let unit = 0; unit < units; unit++) {
    if (isAscii(bytes.readUInt16LE(unit * 2))) little++;
    if (isAscii(bytes.readUInt16BE(unit * 2))) big++;
  }
  // Text in other scripts has little ASCII, but is then not valid UTF-8 either.
  const enough = Math.max(3, isUtf8(bytes) ? units / 4 : units / 200);
  if (little >= enough && little > 2 * big) return 'le';
  return big >= enough && big > 2 * little ? 'be' : undefined;
}

function isUtf32(head: string): boolean {
  return head.startsWith('\xff\xfe\0\0') || head.startsWith('\0\0\xfe\xff') || /^(\0{3}[^\0]|[^\0]\0{3}){2}/.test(head);
}

function looksBinary(head: string): boolean {
  const isControl = (character: string): boolean => character < '\x09' || (character > '\x0d' && character < '\x1a');
  return [...head].filter(isControl).length > Math.max(3, head.length / 20);
}

interface DecodeOptions extends ReadOptions {
  /** Where the bytes start, if they are a part of the file. */
  firstLine?: number;
}

/** Decodes line by line, so that one line pasted from elsewhere does not garble the UTF-8 around it. */
function decodeLegacy(bytes: Buffer, file: string, { warn, firstLine = 1 }: DecodeOptions): string {
  const lines = bytes.toString('latin1').split(/\r\n|\r|\n/);
  const isLegacy = lines.map((line) => !isUtf8(Buffer.from(line, 'latin1')));
  const faultyLine = firstLine + isLegacy.indexOf(true);

  // Western text has accents here and there. Cyrillic, Greek and East Asian encodings give whole words of them.
  const legacy = lines.filter((_, index) => isLegacy[index]).join('\n');
  const lengthOf = (pattern: RegExp): number => (legacy.match(pattern) ?? []).join('').length;
  if (lengthOf(/[\x80-\xff]{4,}|(?:[\x81-\x83].){3,}/g) > lengthOf(/[\x80-\xff]/g) / 2) {
    throw errorAt(file, faultyLine, 'the encoding is not UTF-8, UTF-16 or Windows-1252. Save the file as UTF-8.');
  }
  warn?.(`${file} is not UTF-8 (see line ${faultyLine}), and was read as Windows-1252.`);
  return lines
    .map((line, index) =>
      isLegacy[index]
        ? line.replace(/[\x80-\x9f]/g, (byte) => WINDOWS_1252.charAt(byte.charCodeAt(0) - 0x80))
        : Buffer.from(line, 'latin1').toString('utf8'),
    )
    .join('\n');
}

function refuseOtherFormats(head: string, file: string): void {
  const other = OTHER_FORMATS.find(([matches]) => matches(head));
  if (other) throw new InputError(`${file} is ${other[1]}. ${other[2]}`);
}

function decode(bytes: Buffer, file: string, options: DecodeOptions): string {
  const head = bytes.toString('latin1', 0, 1024);
  refuseOtherFormats(head, file);
  if (isUtf32(head)) throw new InputError(`${file} is encoded as UTF-32. Save it as UTF-8.`);

  const order = utf16Order(bytes);
  if (order) {
    // Buffer drops a last odd byte, such as the line feed that a Unix tool appends.
    const whole = Buffer.from(bytes.subarray(0, bytes.length & ~1));
    return (order === 'be' ? whole.swap16() : whole).toString('utf16le');
  }
  if (looksBinary(head)) throw new InputError(`${file} is a binary file, not text. ${EXPORT}`);
  if (isUtf8(bytes)) return bytes.toString('utf8');
  return decodeLegacy(head.startsWith('\xef\xbb\xbf') ? bytes.subarray(3) : bytes, file, options);
}

/** The text in a file's bytes, whatever their compression and encoding, with `\n` line ends. `file` names it in errors. */
export function decodeText(
  bytes: Buffer,
  file: string,
  options: DecodeOptions = {},
  maxBytes = MAX_TEXT_BYTES,
): string {
  return decode(decompress(bytes, file, maxBytes), file, options)
    .replace(/(?<!\r)\r+\n|\r/g, '\n')
    .replace(/^\uFEFF+/gm, '') // Files that were joined have a byte-order mark at each seam.
    .replaceAll('\0', '');
}

/** Says what a failed attempt to open a path means. */
export function unreadable(path: string, error: unknown): InputError {
  const code = codeOf(error);
  if (code === 'ENOENT' || code === 'ENOTDIR') return new InputError(`${path} does not exist. Check the path.`);
  if (code === 'EISDIR') return new InputError(`${path} is a folder. Name a file in it.`);
  if (code === 'EACCES' || code === 'EPERM') return new InputError(`${path} may not be read. Check its permissions.`);
  return new InputError(`${path} cannot be read (${messageOf(error)}).`);
}

export async function headOf(file: string): Promise<Buffer> {
  const handle = await open(file);
  try {
    const { buffer: head, bytesRead } = await handle.read(Buffer.alloc(512));
    return head.subarray(0, bytesRead);
  } finally {
    await handle.close();
  }
}

export async function readText(file: string, options: ReadOptions = {}): Promise<string> {
  try {
    if ((await stat(file)).size <= MAX_TEXT_BYTES) return decodeText(await readFile(file), file, options);
    refuseOtherFormats((await headOf(file)).toString('latin1'), file);
  } catch (error) {
    const code = codeOf(error);
    const isTooLarge = unpacksTooFar(error) || code === 'ERR_STRING_TOO_LONG' || code === 'ERR_FS_FILE_TOO_LARGE';
    if (!isTooLarge) throw code === undefined ? error : unreadable(file, error);
  }
  throw new InputError(`${file} holds more than 512 MB of text. Use a part of it.`);
}
