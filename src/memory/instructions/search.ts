// One step of the search for instructions: propose edits, score each by its transfer, and validate those that pass.
// A run and a round of the loop both use it, each with tasks of its own.
import { z } from 'zod';
import { groupBy, mean, range, sum } from '../../core/arrays.js';
import { isExample, type Rule } from '../../core/instructions.js';
import type { Random } from '../../core/random.js';
import { rankedExamples } from './examples.js';
import { tokensOf } from './files.js';
import { bestFirst, differences, kindOf, likeness, type Result } from './results.js';
import { type Edit, editRequest, readEdits, type Writer } from './writer.js';

const count = z.int().min(1);

export const searchSettings = z.object({
  tasksPerStep: count.default(32).describe('New tasks in a step, on which its edits are validated together'),
  edits: count.default(3).describe("The most of the writer's edits that a step tries"),
  transferTasks: count.default(4).describe('Other tasks on which each edit is scored'),
  instructionTokens: count.default(1000).describe('The most tokens that the rules and examples may add to a prompt'),
  writerTokens: z.int().min(0).default(100_000).describe('The most tokens that the writer may read and write in all'),
  examples: z.boolean().default(true).describe('Try tasks with their right replies as examples, besides rules'),
});
export type SearchSettings = z.output<typeof searchSettings>;

export interface Search {
  rules: Rule[];
  /** The newest tasks first, as they went under `rules`. The next edits come from these, and are scored on them. */
  results: Result[];
  /** The writer's calls in a row that gave no edit worth keeping, and the steps for which it now rests. */
  misses: number;
  rest: number;
}

export const searchFrom = (rules: Rule[] = []): Search => ({ rules, results: [], misses: 0, rest: 0 });

export interface SearchContext {
  settings: SearchSettings;
  random: Random;
  writer: Writer;
  /** The ids of the next tasks. */
  next(count: number): string[];
  /** Those that could not be scored are left out. */
  attempt(ids: readonly string[], rules: readonly Rule[], role: string): Promise<Result[]>;
  /** Whether a rule that has transferred to `others` may be kept. `read` is what its writer was shown. */
  admits?(rule: Rule, read: readonly Result[], others: readonly Result[]): Promise<boolean>;
}

/** An edit, and the tasks that it came from. */
interface Proposal extends Edit {
  sources: readonly Result[];
  /** Whether it is an example for which something else must go. */
  displaces?: boolean;
}

/** A rule is judged on its latest effects, and keeps more of them for its report. */
const EFFECTS = { judged: 12, kept: 64 };

export function hasStoppedPaying({ effects }: Rule): boolean {
  const latest = effects.slice(-EFFECTS.judged);
  return sum(latest) < 0 || (latest.length === EFFECTS.judged && sum(latest) === 0);
}

/** The rules, less those that earn the least for their length, until they fit. */
export function withinBudget(rules: readonly Rule[], budget: number): Rule[] {
  const worth = (rule: Rule): number => sum(rule.effects) / (rule.effects.length + 1) / tokensOf([rule]);
  const fitting = rules.filter((rule) => tokensOf([rule]) <= budget);
  if (tokensOf(fitting) <= budget) return fitting;
  const least = fitting.reduce((worst, rule) => (worth(rule) <= worth(worst) ? rule : worst));
  return withinBudget(fitting.toSpliced(fitting.indexOf(least), 1), budget);
}

/** Additions go last, so that a cached prompt is read again only from there. */
const edited = (rules: readonly Rule[], edits: readonly Edit[]): Rule[] => [
  ...rules.filter((rule) => !edits.some(({ remove }) => remove === rule)),
  ...edits.flatMap(({ add }) => add ?? []),
];

/** One failure of each kind, the commonest kind first, then a second of each, and so on. */
function typicalFailures(results: readonly Result[]): Result[] {
  const failures = results.filter(({ hasFailed }) => hasFailed);
  const kinds = bestFirst([...groupBy(failures, kindOf).values()], ({ length }) => length);
  return range(kinds[0]?.length ?? 0).flatMap((place) => kinds.flatMap((kind) => kind[place] ?? []));
}

/**
 * While there is room, a step tries as many as a third of its tasks: a few examples alone would draw every reply to their
 * own answers, and fail validation. After that it tries `edits`, each in the place of what earns least.
 */
function exampleProposals({ rules, results }: Search, { tasksPerStep, edits, instructionTokens }: SearchSettings) {
  const ranked = rankedExamples(rules, results).slice(0, Math.max(Math.ceil(tasksPerStep / 3), edits));
  const fits = (count: number): boolean =>
    tokensOf([...rules, ...ranked.slice(0, count).map(({ rule }) => rule)]) <= instructionTokens;
  return ranked.flatMap(({ rule, source }, index): Proposal[] =>
    fits(index + 1) || index < edits ? [{ add: rule, sources: [source], displaces: !fits(index + 1) }] : [],
  );
}

/** Undefined where the writer was not asked. */
async function writtenProposals(search: Search, failures: readonly Result[], { settings, writer }: SearchContext) {
  const most = settings.edits;
  // Half of the step's tasks, at least, stay unread, for the edits to be scored on.
  const sources = failures.slice(0, Math.min(2 * most, Math.ceil(search.results.length / 2)));
  const [first] = sources;
  const reply = first && search.rest === 0 && (await writer.ask(editRequest(first.start, search.rules, sources, most)));
  if (!reply) return undefined;
  return readEdits(reply, search.rules, writer.onRefusal)
    .slice(0, most)
    .map((edit): Proposal => ({ ...edit, sources }));
}

/** Tries an edit on the other tasks that are most like its rule, notes the effect on that rule, and says if it passes. */
async function transfers({ rules, results }: Search, proposal: Proposal, context: SearchContext): Promise<boolean> {
  const { add, remove, sources } = proposal;
  const rule = (add ?? remove) as Rule;
  const isOwn = (result: Result): boolean =>
    result.task === rule.text || sources.some(({ id, unit }) => id === result.id || (unit && unit === result.unit));
  const unread = results.filter((result) => !isOwn(result));
  const others = bestFirst(unread, (result) => likeness(rule, result)).slice(0, context.settings.transferTasks);
  const ids = others.map(({ id }) => id);
  const tried = await context.attempt(ids, edited(rules, [proposal]), add ? 'transfer' : 'audit');
  const effects = add ? differences(others, tried) : differences(tried, others);
  rule.effects = [...rule.effects, ...effects].slice(-EFFECTS.kept);
  if (!add) return hasStoppedPaying(rule);
  // An example is known to be right, and few of the tasks that it would mend may be at hand, so where there is
  // room it need only do no harm.
  if (isExample(add)) return proposal.displaces ? sum(effects) > 0 : sum(effects) >= 0;
  return sum(effects) > 0 && ((await context.admits?.(add, sources, others)) ?? true);
}

/** Takes one step, and returns its figures. */
export async function improveRules(search: Search, context: SearchContext): Promise<Record<string, number>> {
  const { settings, random, writer, next, attempt } = context;
  if (search.results.length === 0) search.results = await attempt(next(settings.tasksPerStep), search.rules, 'attempt');

  const failures = typicalFailures(search.results.slice(0, settings.tasksPerStep));
  const written = await writtenProposals(search, failures, context);
  const examples = settings.examples && failures.length > 0 ? exampleProposals(search, settings) : [];
  const proposals = [...(written ?? []), ...examples].filter(
    ({ add }) => !add || tokensOf([add]) <= settings.instructionTokens,
  );
  const unaudited = search.rules.filter((rule) => !proposals.some(({ remove }) => remove === rule));
  if (unaudited.length > 0) proposals.push({ remove: random.pick(unaudited), sources: [] });

  const passed: Proposal[] = [];
  for (const proposal of proposals) if (await transfers(search, proposal, context)) passed.push(proposal);
  // A writer that is too weak for the work is asked less and less often.
  if (written) search.misses = written.some((proposal) => passed.includes(proposal)) ? 0 : search.misses + 1;
  search.rest = written ? 2 ** Math.max(search.misses - 1, 0) - 1 : Math.max(search.rest - 1, 0);

  const candidate = withinBudget(edited(search.rules, passed), settings.instructionTokens);
  const isChanged = candidate.length !== search.rules.length || candidate.some((rule) => !search.rules.includes(rule));
  const ids = next(settings.tasksPerStep);
  const current = await attempt(ids, search.rules, 'attempt');
  const validated = isChanged ? await attempt(ids, candidate, 'validation') : [];
  const gains = differences(current, validated);
  const isKept = gains.length > 0 && sum(gains) >= 0;
  const earlier = search.results.filter(({ id }) => !ids.includes(id)).slice(0, 2 * settings.tasksPerStep);
  Object.assign(search, isKept ? { rules: candidate, results: validated } : { results: [...current, ...earlier] });
  const newest = isKept ? validated : current;
  return {
    // A run would otherwise report the step's first attempts, which are those of an edit on its nearest tasks.
    ...(newest.length > 0 && {
      reward: mean(newest.map(({ reward }) => reward)),
      success: mean(newest.map(({ hasFailed }) => Number(!hasFailed))),
    }),
    ...{ proposed: proposals.length, kept: isKept ? passed.length : 0 },
    ...(gains.length > 0 && { validationGain: mean(gains) }),
    ...{ rules: search.rules.length, instructionTokens: tokensOf(search.rules), writerTokens: writer.spent },
  };
}
