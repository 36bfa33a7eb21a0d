import { dot } from '../ranking.js';
import type { Found, NearestQuery } from '../store.js';
import { entryOf, entryRows, scopeRow, standingOf } from './rows.js';
import type { Tables } from './tables.js';
import { checkEmbedder } from './vectors.js';

/** A database's search rounds, so it is asked for a few more than are wanted. */
const SPARE_CANDIDATES = 10;

/** Must come before any write in its transaction, or a rollback would leave an index ahead of the tables. */
export async function nearest(db: Tables, query: NearestQuery): Promise<Found[]> {
  const { embedding, scopes, count, threshold, defaultThreshold } = query;
  await checkEmbedder(db, embedding);
  const hits: { key: number; similarity: number }[] = [];
  for (const scope of new Set(scopes)) {
    const bar = threshold ?? (await scopeRow(db, scope))?.threshold ?? defaultThreshold;
    for (const { key, vector } of await db.dialect.shortlist(scope, embedding.vector, count + SPARE_CANDIDATES, bar)) {
      const similarity = Math.min(dot(vector, embedding.vector), 1);
      if (similarity > bar) hits.push({ key, similarity });
    }
  }
  const best = hits.sort((left, right) => right.similarity - left.similarity || left.key - right.key).slice(0, count);
  const rows = await entryRows(db, best);
  return best.flatMap(({ key, similarity }) => {
    const row = rows.get(key);
    return row ? { key, similarity, standing: standingOf(row), gist: row.gist, entry: entryOf(row) } : [];
  });
}
