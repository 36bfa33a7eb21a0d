import { sum } from '../core/arrays.js';
import { InputError } from '../core/errors.js';
import { isTooLong, longerThan, MOST_CHARACTERS } from '../core/long-text.js';
import type { Message } from '../core/model.js';

const refusal = (what: string): InputError =>
  new InputError(`${what} is ${longerThan(MOST_CHARACTERS)} as JSON, and cannot be stored. Give a part of it.`);

/** Text is stored as JSON, whose length is known only once it is written. Any other error is passed on. */
export const explainLength = (error: unknown): unknown =>
  isTooLong(error) ? refusal('A task, lesson or transcript') : error;

/** Spares the long wait for the redaction of a transcript that could not be stored. */
export function checkLength(transcript: readonly Message[]): void {
  if (sum(transcript.map(({ content }) => content.length)) > MOST_CHARACTERS) throw refusal('The transcript');
}
