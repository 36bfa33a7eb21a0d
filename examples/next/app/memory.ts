import { type Memory, openMemory } from 'seasoned/memory';

export const scope = 'help-desk';

let opening: Promise<Memory> | undefined;

/** Opened by an instance's first request, since a build has no database. After a failure, the next request tries again. */
export function getMemory(): Promise<Memory> {
  const url = process.env.DATABASE_URL;
  if (!url) throw new Error('Set DATABASE_URL to a PostgreSQL database with pgvector.');
  opening ??= openMemory({ url, embedder: 'openai:text-embedding-3-small' }).catch((error) => {
    opening = undefined;
    throw error;
  });
  return opening;
}
