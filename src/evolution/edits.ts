// Search-and-replace edits, which spare a model from writing a whole program again.
import { range } from '../core/arrays.js';
import { ProgramError } from './program.js';

/** The search stops at the first divider, so that an edit with no end is read once. */
const EDIT =
  /^([ \t]*)<{5,} ?SEARCH[ \t]*\n((?:(?!^\1={5,}[ \t]*\n).)*?)^\1={5,}[ \t]*\n(.*?)^\1>{5,} ?REPLACE[ \t]*$/ms;
const EDIT_START = /^[ \t]*<{5,} ?SEARCH/gm;

export const countEdits = (text: string): number => text.match(EDIT_START)?.length ?? 0;

/** Pieces that each start with an edit, but for any text before the first. */
export const cutAtEdits = (text: string): string[] => text.split(new RegExp(`(?=${EDIT_START.source})`, 'm'));

export const unindented = (line: string, indent: string): string =>
  line.startsWith(indent) ? line.slice(indent.length) : line;

/** Where these whole lines stand: exactly, or failing that with other indentation. */
function placesOf(search: readonly string[], lines: readonly string[]): number[] {
  const matching = (read: (line?: string) => string | undefined): number[] =>
    range(lines.length).filter((start) => search.every((line, index) => read(line) === read(lines[start + index])));
  const exact = matching((line) => line);
  return exact.length > 0 ? exact : matching((line) => line?.trim());
}

/** Each search must fit one place in the program, as the edits before it have left it. */
export function edited(parent: string, reply: string): string {
  // Each is read apart, so that one with no end is not followed through all the others.
  const edits = cutAtEdits(reply)
    .map((piece) => EDIT.exec(piece))
    .filter((edit) => edit !== null);
  if (edits.length !== countEdits(reply)) {
    throw new ProgramError('An edit lacks its ======= line or its >>>>>>> REPLACE line.');
  }
  let lines = parent.trimEnd().split('\n');
  for (const [index, [, indent = '', ...sides]] of edits.entries()) {
    const [search = [], replacement = []] = sides.map((side) =>
      side
        .split('\n')
        .slice(0, -1)
        .map((line) => unindented(line, indent)),
    );
    const [place, another] = search.join('').trim() === '' ? [] : placesOf(search, lines);
    if (place === undefined) throw new ProgramError(`Edit ${index + 1} matches no lines of the program.`);
    if (another !== undefined) throw new ProgramError(`Edit ${index + 1} matches several places.`);
    lines = lines.slice(0, place).concat(replacement, lines.slice(place + search.length));
  }
  return lines.join('\n');
}
