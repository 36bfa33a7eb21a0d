// Small helpers for lists of items and of numbers.
/** Indexes a list where the caller knows the index to be valid, and fails loudly if it is not. */
export function at<T>(items: ArrayLike<T>, index: number): T {
  const item = items[index];
  if (item === undefined) throw new RangeError(`No item at index ${index} of ${items.length}.`);
  return item;
}

export function range(length: number): number[] {
  return Array.from({ length }, (_, index) => index);
}

export function sum(values: readonly number[]): number {
  return values.reduce((total, value) => total + value, 0);
}

/** The mean, or 0 for no values. */
export function mean(values: readonly number[]): number {
  return values.length === 0 ? 0 : sum(values) / values.length;
}

export function groupBy<T, K>(items: Iterable<T>, keyOf: (item: T) => K): Map<K, T[]> {
  const groups = new Map<K, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

export function slices<T>(items: readonly T[], size: number): T[][] {
  return range(Math.ceil(items.length / size)).map((index) => items.slice(index * size, (index + 1) * size));
}

export function clamp(value: number, low: number, high: number): number {
  return Math.min(Math.max(value, low), high);
}

/** The standard deviation of these values themselves, and not of what they are a sample of. */
export function deviation(values: readonly number[]): number {
  const centre = mean(values);
  return Math.sqrt(mean(values.map((value) => (value - centre) ** 2)));
}

export function sameInAnyOrder<T>(left: readonly T[], right: readonly T[], same: (one: T, other: T) => boolean) {
  const unmatched = [...right];
  const isMatched = (item: T): boolean => {
    const index = unmatched.findIndex((other) => same(item, other));
    return index >= 0 && unmatched.splice(index, 1).length > 0;
  };
  return left.length === right.length && left.every(isMatched);
}

/** How many items at their start two lists, or two texts, have in common. */
export function sharedLength<T>(left: ArrayLike<T>, right: ArrayLike<T>): number {
  let length = 0;
  while (length < left.length && left[length] === right[length]) length++;
  return length;
}

export function softmax(scores: readonly number[], temperature: number): number[] {
  const highest = Math.max(...scores);
  const weights = scores.map((score) => Math.exp((score - highest) / temperature));
  const total = sum(weights);
  return weights.map((weight) => weight / total);
}
