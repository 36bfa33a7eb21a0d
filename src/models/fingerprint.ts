import { createHash } from 'node:crypto';
import { type FileHandle, open } from 'node:fs/promises';
import { basename } from 'node:path';
import { range } from '../core/arrays.js';
import { InputError, messageOf } from '../core/errors.js';
import { fieldsOf, isObject, itemsOf, tryJson } from '../core/json.js';

const BLOCK_BYTES = 1024;
const LARGEST_HEADER = 100_000_000;
const READ_WHOLE_UP_TO = 16_000_000;

async function readAt(file: FileHandle, position: number, length: number): Promise<Buffer> {
  const { buffer, bytesRead } = await file.read(Buffer.alloc(length), 0, length, position);
  return buffer.subarray(0, bytesRead);
}

/** The header of a safetensors file and three blocks of each tensor, so that a change to a single layer shows. */
async function sampleWeights(file: FileHandle): Promise<Buffer[]> {
  const { size } = await file.stat();
  const headerSize = size < 8 ? 0 : Number((await readAt(file, 0, 8)).readBigUInt64LE());
  const header = await readAt(file, 8, headerSize <= Math.min(size, LARGEST_HEADER) ? headerSize : 0);
  const tensors = tryJson(header.toString());
  if (!isObject(tensors)) throw new Error('it is not a safetensors file, and may be a Git LFS pointer');

  const spans = Object.values(tensors).map((tensor) => {
    const [start = 0, end = 0] = itemsOf(fieldsOf(tensor).data_offsets).map(Number);
    return { start: 8 + headerSize + start, length: end - start };
  });
  if (spans.some(({ start, length }) => start + length > size)) throw new Error('it is cut short');
  if (size <= READ_WHOLE_UP_TO) return [await readAt(file, 0, size)];
  const blocks = spans.flatMap(({ start, length }) =>
    range(3).map((third) => readAt(file, start + Math.floor((length * third) / 3), BLOCK_BYTES)),
  );
  return [header, ...(await Promise.all(blocks))];
}

/** A hash of files' names and contents, wherever they lie. Large weights are sampled, and damaged ones are refused. */
export async function fingerprintOf(paths: readonly string[]): Promise<string> {
  const hash = createHash('sha256');
  for (const path of paths) {
    let file: FileHandle | undefined;
    try {
      file = await open(path);
      hash.update(`${basename(path)}\0${(await file.stat()).size}\0`);
      for (const part of path.endsWith('.safetensors') ? await sampleWeights(file) : [await file.readFile()]) {
        hash.update(part);
      }
    } catch (error) {
      throw new InputError(`Cannot use ${path}: ${messageOf(error)}. Copy or download the model again.`);
    } finally {
      await file?.close();
    }
  }
  return hash.digest('hex').slice(0, 16);
}
