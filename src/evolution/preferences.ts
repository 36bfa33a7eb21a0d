// From comparisons of pairs to a fitness for each, and to the pair that is most worth comparing next.
import { z } from 'zod';
import { groupBy, sum } from '../core/arrays.js';
import { COMMENT_CHARACTERS, oneLine } from '../core/text.js';

/** An id names a file, so it is plain. */
export const plainId = z.string().regex(/^[\w-]{1,64}$/);
const tags = z.object({ good: z.array(z.string()), bad: z.array(z.string()) });
const comment = z.string().max(COMMENT_CHARACTERS).optional();

export const ratingSchema = z.object({
  id: plainId,
  left: plainId,
  right: plainId,
  winner: z.enum(['left', 'right', 'tie']),
  tags: z.object({ left: tags, right: tags }),
  /** What the rater said of each side, in their own words. */
  comments: z.object({ left: comment, right: comment }).optional(),
  /** When a person gave it. A simulated rater's has none, and says that it is `simulated`. */
  at: z.string().optional(),
  simulated: z.literal(true).optional(),
});

export type Rating = z.output<typeof ratingSchema>;
export type Comparison = Pick<Rating, 'left' | 'right' | 'winner'>;
export type Tags = z.output<typeof tags>;
export type Feedback = Tags & { comments: string[] };

/** Whoever has not been compared stands at 0. */
type Strengths = Map<string, number>;

const LEFT_SHARE = { left: 1, tie: 0.5, right: 0 };
/** A strength has a normal prior, which keeps one that has never lost from running off. */
const PRIOR_VARIANCE = 4;
const MOST_SWEEPS = 1000;
const MOST_COMMENTS = 5;

export const logistic = (gap: number): number => 1 / (1 + Math.exp(-gap));

/** Points above the starting 1500. They depend on the order of the comparisons. */
export function elo(comparisons: readonly Comparison[]): Strengths {
  const points: Strengths = new Map();
  for (const { left, right, winner } of comparisons) {
    const [a = 0, b = 0] = [points.get(left), points.get(right)];
    const change = 32 * (LEFT_SHARE[winner] - 1 / (1 + 10 ** ((b - a) / 400)));
    points.set(left, a + change).set(right, b - change);
  }
  return points;
}

function gamesOf(comparisons: readonly Comparison[]) {
  const sides = comparisons.flatMap(({ left, right, winner }) => [
    { id: left, rival: right, share: LEFT_SHARE[winner] },
    { id: right, rival: left, share: 1 - LEFT_SHARE[winner] },
  ]);
  return groupBy(sides, ({ id }) => id);
}

/** The likeliest strengths, in log-odds. A tie is half a win each. */
export function bradleyTerry(comparisons: readonly Comparison[]): Strengths {
  const strengths: Strengths = new Map();
  const games = gamesOf(comparisons);
  for (let [sweep, moved] = [0, 1]; sweep < MOST_SWEEPS && moved > 1e-9; sweep++) {
    moved = 0;
    for (const [id, played] of games) {
      const own = strengths.get(id) ?? 0;
      const surprise = sum(played.map(({ rival, share }) => share - logistic(own - (strengths.get(rival) ?? 0))));
      // The curvature is at most this, so a step never overshoots.
      const step = (surprise - own / PRIOR_VARIANCE) / (played.length / 4 + 1 / PRIOR_VARIANCE);
      strengths.set(id, own + step);
      moved = Math.max(moved, Math.abs(step));
    }
  }
  return strengths;
}

/** From 0 for the weakest of `ids` to 1 for the strongest, or 0.5 where all are equal. */
export function rescaled(ids: readonly string[], strengths: Strengths): Map<string, number> {
  const values = ids.map((id) => strengths.get(id) ?? 0);
  const [low, span] = [Math.min(...values), Math.max(...values) - Math.min(...values)];
  return new Map(ids.map((id) => [id, span > 1e-6 ? ((strengths.get(id) ?? 0) - low) / span : 0.5]));
}

/**
 * A newcomer and a rival whose result is hardest to call, and whose strengths are least known. Whoever has never been
 * shown comes first, and a pair is repeated only when all have been compared as often.
 */
export function nextPair(newcomers: readonly string[], others: readonly string[], comparisons: readonly Comparison[]) {
  const [strengths, games] = [bradleyTerry(comparisons), gamesOf(comparisons)];
  const doubt = (a: string, b: string): number => {
    const chance = logistic((strengths.get(a) ?? 0) - (strengths.get(b) ?? 0));
    return chance * (1 - chance);
  };
  const variance = (id: string): number =>
    1 / (1 / PRIOR_VARIANCE + sum((games.get(id) ?? []).map(({ rival }) => doubt(id, rival))));
  const pairs = newcomers.flatMap((one, place) =>
    [...others, ...newcomers.slice(place + 1)].map((other) => ({
      pair: [one, other] as [string, string],
      repeats: (games.get(one) ?? []).filter(({ rival }) => rival === other).length,
      isUnseen: Number(!games.has(one) || !games.has(other)),
      information: doubt(one, other) * (variance(one) + variance(other)),
    })),
  );
  return pairs.sort((a, b) => a.repeats - b.repeats || b.isUnseen - a.isUnseen || b.information - a.information)[0]
    ?.pair;
}

/** The two commonest of each kind, less any that is among both. */
export function consensus(opinions: readonly Tags[]): Tags {
  const commonest = (kind: keyof Tags): string[] => {
    const ticks = groupBy(
      opinions.flatMap((tags) => tags[kind]),
      (tag) => tag,
    );
    return [...ticks]
      .sort(([, a], [, b]) => b.length - a.length)
      .slice(0, 2)
      .map(([tag]) => tag);
  };
  const [good, bad] = [commonest('good'), commonest('bad')];
  return { good: good.filter((tag) => !bad.includes(tag)), bad: bad.filter((tag) => !good.includes(tag)) };
}

/** What raters most often ticked for one member, and their latest different comments on it, each as one line. */
export function feedbackOn(ratings: readonly Rating[], id: string): Feedback {
  const sides = ratings.flatMap((rating) =>
    (['left', 'right'] as const)
      .filter((side) => rating[side] === id)
      .map((side) => ({ ...rating.tags[side], comment: oneLine(rating.comments?.[side] ?? '') })),
  );
  const comments = new Set(sides.map(({ comment }) => comment).filter(Boolean));
  return { ...consensus(sides), comments: [...comments].slice(-MOST_COMMENTS) };
}
