import { groupBy } from '../../core/arrays.js';
import type { SplitName } from '../../core/environment.js';
import { deriveSeed } from '../../core/random.js';

interface HoldOutRule<T> {
  testShare: number;
  validationShare: number;
  seed: number;
  /** What a task asks. Tasks that ask the same stay together. */
  questionOf(task: T): string;
  /** The label of tasks that ask the same. Each label gets its share of each split. */
  labelOf?(tasks: readonly T[]): string | undefined;
}

/** Groups of equal questions, shuffled by content rather than position, with each label spread evenly along the list. */
function shuffledGroups<T>(tasks: readonly T[], { seed, questionOf, labelOf }: HoldOutRule<T>): T[][] {
  const groups = [...groupBy(tasks, questionOf)]
    .map(([question, members]) => ({ question, members, draw: deriveSeed('hold-out', seed, question) }))
    .sort((left, right) => left.draw - right.draw || (left.question < right.question ? -1 : 1));
  return [...groupBy(groups, ({ members }) => labelOf?.(members)).values()]
    .flatMap((stratum) => stratum.map((group, rank) => ({ ...group, position: (rank + 0.5) / stratum.length })))
    .sort((left, right) => left.position - right.position || left.draw - right.draw)
    .map(({ members }) => members);
}

/** Cuts shares of the tasks off for test and validation. Training keeps at least one, and test comes next. */
export function holdOut<T>(tasks: readonly T[], rule: HoldOutRule<T>): Record<SplitName, T[]> {
  const groups = shuffledGroups(tasks, rule).reverse();
  const cut = (share: number, least: number): Set<T> => {
    const wanted = share === 0 ? 0 : Math.max(least, Math.round(tasks.length * share));
    const taken = new Set<T>();
    while (taken.size < wanted && groups.length > 1) for (const task of groups.pop() ?? []) taken.add(task);
    return taken;
  };
  const test = cut(rule.testShare, 1);
  const validation = cut(rule.validationShare, 0);
  return {
    train: tasks.filter((task) => !test.has(task) && !validation.has(task)),
    validation: tasks.filter((task) => validation.has(task)),
    test: tasks.filter((task) => test.has(task)),
  };
}

/** A benchmark with no public test split reports on its validation split. What is then missing is cut from train. */
export function benchmarkSplits<T>(given: Record<SplitName, T[]>, rule: HoldOutRule<T>): Record<SplitName, T[]> {
  const [test, validation] = given.test.length > 0 ? [given.test, given.validation] : [given.validation, []];
  const cut = holdOut(given.train, {
    ...rule,
    testShare: test.length > 0 ? 0 : rule.testShare,
    validationShare: validation.length > 0 ? 0 : rule.validationShare,
  });
  return { train: cut.train, validation: [...validation, ...cut.validation], test: [...test, ...cut.test] };
}

/** Follows `describeSizes`, where the test tasks are not the data's own. */
export function originOfTest(given: Record<SplitName, readonly unknown[]>, test: readonly unknown[]): string {
  if (given.test.length > 0 || test.length === 0) return '';
  return given.validation.length > 0 ? ' (the validation files)' : ' (held out)';
}

/** As in "80 train, 20 test". */
export function describeSizes(splits: Record<SplitName, readonly unknown[]>): string {
  return Object.entries(splits)
    .flatMap(([split, { length }]) => (length > 0 ? `${length.toLocaleString('en-US')} ${split}` : []))
    .join(', ');
}
