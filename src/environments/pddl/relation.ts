// The facts of one predicate, as a sorted list that is never changed in place. States share the lists that are equal.

/** Objects, by number. */
export type Tuple = readonly number[];
export type Relation = readonly Tuple[];
/** A relation for each predicate, by number. */
export type State = readonly Relation[];

/** Over the first `length` places. */
export function compareTuples(left: Tuple, right: Tuple, length = left.length): number {
  for (let place = 0; place < length; place++) {
    const difference = (left[place] as number) - (right[place] as number);
    if (difference !== 0) return difference;
  }
  return 0;
}

export function relationOf(tuples: Relation): Relation {
  const sorted = tuples.toSorted(compareTuples);
  return sorted.filter((tuple, index) => index === 0 || compareTuples(tuple, sorted[index - 1] as Tuple) !== 0);
}

/** Where the tuples that start with `tuple` begin, or would. */
export function firstFrom(relation: Relation, tuple: Tuple): number {
  let low = 0;
  for (let high = relation.length; low < high; ) {
    const middle = (low + high) >>> 1;
    if (compareTuples(relation[middle] as Tuple, tuple, tuple.length) < 0) low = middle + 1;
    else high = middle;
  }
  return low;
}

export function contains(relation: Relation, tuple: Tuple): boolean {
  const found = relation[firstFrom(relation, tuple)];
  return found !== undefined && compareTuples(found, tuple) === 0;
}

export function withTuple(relation: Relation, tuple: Tuple, present: boolean): Relation {
  if (contains(relation, tuple) === present) return relation;
  const index = firstFrom(relation, tuple);
  return present ? relation.toSpliced(index, 0, tuple) : relation.toSpliced(index, 1);
}
