// From a memory's URL to its store.

import { existsSync, statSync } from 'node:fs';
import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { InputError, messageOf } from '../../core/errors.js';
import { isPostgres } from '../../platform/postgres.js';
import { openSqliteStore } from './sqlite/client.js';
import { IN_MEMORY, type Store } from './store.js';

const EXAMPLE = 'Give a SQLite file, as in "file:agent.db", or a "postgres://" URL.';

function pathOf(url: string): string {
  // One letter before a colon is a Windows drive. The rest is not shown, as it may hold a password.
  const scheme = /^([a-z][a-z\d+.-]+):/i.exec(url)?.[1]?.toLowerCase() ?? 'file';
  if (scheme !== 'file') throw new InputError(`A memory cannot be kept at a "${scheme}:" URL. ${EXAMPLE}`);
  try {
    const path = /^file:\/\//i.test(url) ? fileURLToPath(url) : url.replace(/^file:/i, '');
    if (path.trim() === '') throw new Error('it names no file');
    return path === IN_MEMORY ? path : resolve(path);
  } catch (error) {
    throw new InputError(`The memory's URL "${url}" cannot be read: ${messageOf(error)}. ${EXAMPLE}`);
  }
}

/** The file that a memory's URL names. Undefined for a server's. */
export const fileOf = (url: string): string | undefined => (isPostgres(url) ? undefined : pathOf(url));

/** Opening a store creates it, so a misspelt path would otherwise pass for an empty memory. */
export function existingMemory(url: string): string {
  const file = fileOf(url);
  if (file === undefined || (existsSync(file) && statSync(file).size > 0)) return url;
  throw new InputError(`There is no memory at ${file}. Check the path, or start one with \`seasoned memory add\`.`);
}

/** A bare name may have a colon, as a time does. */
export const destinationOf = (name: string): { url: string } | { path: string } =>
  isPostgres(name) ? { url: name } : { path: /^file:/i.test(name) ? pathOf(name) : resolve(name) };

async function openPostgresStore(url: string, lockTimeoutMs: number): Promise<Store> {
  const { operationsOf } = await import('./sql/operations.js');
  const server = await (await import('./postgres/transactions.js')).connect(url, lockTimeoutMs);
  return {
    ...operationsOf(server),
    async copyTo(target) {
      const copy = await openSqliteStore({ path: IN_MEMORY, lockTimeoutMs });
      await copy
        .copyFrom({ url })
        .then(() => copy.copyTo(target))
        .finally(() => copy.close());
    },
    close: () => server.close(),
  };
}

/** Loads only the driver that the URL needs. */
export async function openStore(url: string, lockTimeoutMs: number): Promise<Store> {
  return isPostgres(url)
    ? openPostgresStore(url, lockTimeoutMs)
    : openSqliteStore({ path: pathOf(url), lockTimeoutMs });
}
