// Which tasks to try as examples. A small model leans toward the answers that it is shown most, so each kind gets its turn.
import { groupBy, mean, range } from '../../core/arrays.js';
import { isExample, type Rule } from '../../core/instructions.js';
import { tokensOf } from './files.js';
import { bestFirst, cosineOf, kindOf, type Result } from './results.js';

/** So that length decides where a task has no others of its kind. */
const LEAST_TYPICAL = 0.05;

export interface Candidate {
  rule: Rule;
  source: Result;
}

/** How much more it resembles the other tasks of its kind than the rest, for each token that it takes. */
function worthOf({ rule, source }: Candidate, results: readonly Result[]): number {
  const nearness = (isAlike: boolean): number => {
    const some = results.filter((other) => other !== source && (kindOf(other) === kindOf(source)) === isAlike);
    return some.length > 0 ? mean(some.map(({ task }) => cosineOf(rule.text, task))) : 0;
  };
  return (nearness(true) - nearness(false) + LEAST_TYPICAL) / tokensOf([rule]);
}

/** The kinds with the fewest examples come first, and of those the ones that fail most. Each kind's best is its first. */
export function rankedExamples(rules: readonly Rule[], results: readonly Result[]): Candidate[] {
  const fresh = results.flatMap((source): Candidate[] =>
    source.example && !rules.some(({ text }) => text === source.example?.text)
      ? [{ rule: { ...source.example, label: source.label, effects: [] }, source }]
      : [],
  );
  const distinct = [...new Map(fresh.map((one) => [one.rule.text, one])).values()];
  const kinds = [...groupBy(distinct, ({ source }) => kindOf(source))].map(([kind, own]) => ({
    held: rules.filter((rule) => isExample(rule) && (rule.label ?? rule.reply) === kind).length,
    failures: results.filter((result) => result.hasFailed && kindOf(result) === kind).length,
    best: bestFirst(own, (one) => worthOf(one, results)),
  }));
  const inOrder = bestFirst(kinds, ({ failures }) => failures);
  const rounds = range(Math.max(0, ...kinds.map(({ held, best }) => held + best.length)));
  return rounds.flatMap((round) => inOrder.flatMap(({ held, best }) => best[round - held] ?? []));
}
