import { at, range } from '../../src/core/arrays.js';
import { createRandom } from '../../src/core/random.js';
import { dot } from '../../src/memory/evidence.js';

export const DIMENSION = 384;
const TOPICS = 100;
const ENTRIES_PER_QUESTION = 50;
/** Shares of a vector's variance. So unrelated texts score about 0.2, one topic's 0.5, and one question's 0.8. */
const SHARES = { everything: 0.2, topic: 0.3, question: 0.3, wording: 0.2 };

/** Adds a seeded, roughly normal vector to a copy of another. */
export function spread(around: Float32Array, part: keyof typeof SHARES, ...name: (string | number)[]): Float32Array {
  const random = createRandom('recall benchmark', part, ...name);
  const scale = 2 * Math.sqrt(SHARES[part] / DIMENSION);
  return around.map((value) => value + scale * (random() + random() + random() - 1.5));
}

export function unit(vector: Float32Array): Float32Array {
  const length = Math.sqrt(dot(vector, vector));
  return vector.map((value) => value / length);
}

export interface Query {
  text: string;
  scope: string;
  vector: Float32Array;
}

export const intentOf = (entry: number): string =>
  `Case ${entry}: the customer asks why a payment is still pending, and what they can do about it.`;
export const entryOf = (intent: string): number => Number.parseInt(intent.slice('Case '.length), 10);
export const LESSON =
  'Look up the date of the payment before anything else. Within three working days it is normal, so say when it ' +
  'should clear. After that, open a dispute and give the customer its number.';

/** Synthetic entries, dealt out to the scopes in turn, so that no scope's entries lie together. */
export class Corpus {
  private readonly questions: Float32Array[];

  constructor(
    readonly entries: number,
    readonly scopes: number,
  ) {
    const centre = spread(new Float32Array(DIMENSION), 'everything');
    const topics = range(TOPICS).map((topic) => spread(centre, 'topic', topic));
    this.questions = range(Math.ceil(entries / ENTRIES_PER_QUESTION)).map((question) =>
      spread(at(topics, question % TOPICS), 'question', question),
    );
  }

  scopeOf(entry: number): string {
    return `scope-${entry % this.scopes}`;
  }

  questionOf(entry: number): number {
    return createRandom('question of', entry).int(this.questions.length);
  }

  /** An entry's vector, or with another `wording` that of a new way to ask its question. */
  vectorOf(entry: number, wording = 'stored'): Float32Array {
    return unit(spread(at(this.questions, this.questionOf(entry)), 'wording', entry, wording));
  }

  queries(count: number): Query[] {
    return range(count).map((index) => {
      const entry = createRandom('query', index).int(this.entries);
      const text = `Query ${index}: why has my payment not gone through yet?`;
      return { text, scope: this.scopeOf(entry), vector: this.vectorOf(entry, text) };
    });
  }

  /** Each query's nearest entries in its scope, by a plain float scan. */
  nearest(queries: readonly Query[], count: number): number[][] {
    const searches = queries.map((query) => ({ ...query, best: [] as { entry: number; score: number }[] }));
    for (let entry = 0; entry < this.entries; entry++) {
      const [scope, vector] = [this.scopeOf(entry), this.vectorOf(entry)];
      for (const { best, vector: query } of searches.filter((search) => search.scope === scope)) {
        const score = dot(vector, query);
        if (score <= (best[count - 1]?.score ?? Number.NEGATIVE_INFINITY)) continue;
        best.push({ entry, score });
        best.sort((left, right) => right.score - left.score).splice(count);
      }
    }
    return searches.map(({ best }) => best.map(({ entry }) => entry));
  }
}
