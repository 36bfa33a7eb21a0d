import { at, range } from './arrays.js';

export function editDistance(left: ArrayLike<string>, right: ArrayLike<string>): number {
  let row = range(right.length + 1);
  for (let i = 0; i < left.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < right.length; j++) {
      next.push(Math.min(at(row, j + 1) + 1, at(next, j) + 1, at(row, j) + (left[i] === right[j] ? 0 : 1)));
    }
    row = next;
  }
  return at(row, right.length);
}

/** The end of an error about an unknown name: the likely one if there is a near miss, or else all of them. */
export function suggest(name: string, known: readonly string[]): string {
  if (known.length === 0) return 'There are none to choose from.';
  const distances = known.map((candidate) => editDistance(name.toLowerCase(), candidate.toLowerCase()));
  const nearest = distances.reduce((least, distance) => Math.min(least, distance));
  if (nearest <= Math.max(1, name.length / 3)) return `Did you mean "${known[distances.indexOf(nearest)]}"?`;
  const more = known.length > 60 ? `, and ${known.length - 60} more` : '';
  return `Choose from: ${known.slice(0, 60).join(', ')}${more}.`;
}
