// Which of the benchmark's categories can be graded, and how.
import { suggest } from '../../core/suggest.js';

/** `listed` calls are in a file of answers. The other two need none. */
type Expectation = 'listed' | 'none' | 'any';

export const CATEGORIES: ReadonlyMap<string, Expectation> = new Map([
  ['simple_python', 'listed'],
  ['multiple', 'listed'],
  ['parallel', 'listed'],
  ['parallel_multiple', 'listed'],
  ['irrelevance', 'none'],
  ['live_simple', 'listed'],
  ['live_multiple', 'listed'],
  ['live_parallel', 'listed'],
  ['live_parallel_multiple', 'listed'],
  ['live_irrelevance', 'none'],
  ['live_relevance', 'any'],
]);

const OBSTACLES: [RegExp, string][] = [
  [/^multi_turn/, "it runs the benchmark's simulated services over several turns"],
  [/^(simple_)?java(script)?$|^sql$/, 'its answers are in a language other than Python'],
  [/^memory/, "it runs the benchmark's memory stores"],
  [/^web_search/, 'it searches the web'],
  [/^exec_|^rest$/, 'its calls must be executed'],
  [/^format_sensitivity$/, "it varies the benchmark's own prompts, and has no questions of its own"],
];

/** Version 3's `simple` is version 4's `simple_python`. */
export function categoryNamed(name: string): string {
  return name.toLowerCase().replace(/^simple$/, 'simple_python');
}

/** Why a category that is not in `CATEGORIES` is refused. */
export function refusalOf(category: string): string {
  const known = [...CATEGORIES.keys()];
  const obstacle = OBSTACLES.find(([pattern]) => pattern.test(category))?.[1];
  if (!obstacle) return `bfcl has no category "${category}". ${suggest(category, known)}`;
  return `bfcl cannot grade ${category}, because ${obstacle}. Choose from: ${known.join(', ')}.`;
}
