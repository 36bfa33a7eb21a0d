// What models have replied before any training, so that runs from the same start do not each pay to score it.
import { createCipheriv, createHash } from 'node:crypto';
import { mkdirSync } from 'node:fs';
import { dirname } from 'node:path';
import { at } from '../core/arrays.js';
import { type Database, loadSqlite } from '../platform/sqlite.js';
import type { Engine, Sample, SampleRequest } from './engine.js';

const MOST_REPLIES = 50_000;

/** Of all that decides a reply. One half finds the reply and the other encrypts it, so the file alone tells nothing. */
function digestOf(model: string, { seed, ...request }: SampleRequest): { id: Buffer; key: Buffer } {
  const decisive = JSON.stringify([model, request, request.temperature === 0 ? 0 : seed]);
  const digest = createHash('sha512').update(decisive).digest();
  return { id: digest.subarray(0, 32), key: digest.subarray(32) };
}

/** Encrypts and decrypts alike. A key is for one reply, so it needs no nonce. */
const ciphered = (key: Buffer, data: Uint8Array): Buffer =>
  createCipheriv('aes-256-ctr', key, Buffer.alloc(16)).update(data);

/** Undefined where the file is damaged, busy or read-only, as a cache must never fail a run. */
async function inFile<Result>(file: string, work: (database: Database) => Result): Promise<Result | undefined> {
  let database: Database | undefined;
  try {
    mkdirSync(dirname(file), { recursive: true });
    database = new (await loadSqlite()).DatabaseSync(file, { timeout: 1000 });
    database.exec('BEGIN IMMEDIATE; CREATE TABLE IF NOT EXISTS replies (id BLOB UNIQUE, reply BLOB)');
    const result = work(database);
    database.exec('COMMIT');
    return result;
  } catch {
    return undefined;
  } finally {
    database?.close();
  }
}

/** `model` must change with the weights and with how they are computed. Only the newest replies are kept. */
export function cachedSampling(
  sample: Engine['sample'],
  model: string,
  file: string,
  mostReplies = MOST_REPLIES,
): Engine['sample'] {
  return async (requests) => {
    const calls = requests.map((request) => ({ request, ...digestOf(model, request) }));
    const found = await inFile(file, (database) => {
      const find = database.prepare('SELECT reply FROM replies WHERE id = ?');
      return calls.map(({ id, key }): Sample | undefined => {
        const row = find.get(id) as { reply: Uint8Array } | undefined;
        return row && JSON.parse(ciphered(key, row.reply).toString());
      });
    });
    const missing = calls.filter((_, index) => !found?.[index]);
    const fresh = missing.length > 0 ? await sample(missing.map(({ request }) => request)) : [];
    await inFile(file, (database) => {
      const add = database.prepare('INSERT OR IGNORE INTO replies VALUES (?, ?)');
      for (const [index, { id, key }] of missing.entries()) {
        if (!at(fresh, index).fault) add.run(id, ciphered(key, Buffer.from(JSON.stringify(fresh[index]))));
      }
      database.prepare('DELETE FROM replies WHERE rowid <= (SELECT max(rowid) FROM replies) - ?').run(mostReplies);
    });
    let next = 0;
    return calls.map((_, index) => found?.[index] ?? at(fresh, next++));
  };
}
