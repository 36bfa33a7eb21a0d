import { createReadStream } from 'node:fs';
import { codeOf, InputError, messageOf } from '../core/errors.js';
import { LineSplitter, longerThan, MOST_CHARACTERS } from '../core/long-text.js';

/** A file's lines, without ever holding all of it. A file that is not there has none. */
export async function* linesOf(path: string, start = 0, most = MOST_CHARACTERS): AsyncGenerator<string> {
  const splitter = new LineSplitter(most);
  try {
    for await (const piece of createReadStream(path, { encoding: 'utf8', start })) {
      const lines = splitter.add(piece);
      if (!lines) throw new Error(`it has a line ${longerThan(most)}.`);
      yield* lines;
    }
  } catch (error) {
    if (codeOf(error) !== 'ENOENT') throw new InputError(`Cannot read ${path}: ${messageOf(error)}`);
  }
  if (splitter.rest !== '') yield splitter.rest;
}
