import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir, readdir, rename, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join, resolve, sep } from 'node:path';
import { sum } from '../core/arrays.js';
import { InputError } from '../core/errors.js';
import { fieldsOf, itemsOf, type JsonObject, tryJson } from '../core/json.js';
import type { OnProgress } from '../core/progress.js';
import { cacheFolder } from '../engine/paths.js';
import { type ClientOptions, HubClient, type HubFile, isCommit, type Listing, sizeOf } from './hub-client.js';
import { readJson, readOptional } from './json-files.js';

/** A model's files, on the hub or on disk. */
export interface Repository {
  /** Paths with forward slashes. */
  names: readonly string[];
  /** Reads a small file, downloading it if need be. */
  readJson(name: string): Promise<JsonObject | undefined>;
  /** True where another tool made this copy, and may have left out a file of this name that the hub has. */
  mayLack?(name: string): boolean;
}

/** Names the files that are needed, or throws where the repository will not do, before anything large is fetched. */
export type ChooseFiles = (repository: Repository) => string[] | Promise<string[]>;

export interface HubOptions extends ClientOptions {
  onProgress?: OnProgress;
}

export function isHubId(name: string): boolean {
  return /^(\w[\w.-]*\/)?\w([\w.-]*\w)?$/.test(name) && !/--|\.\./.test(name);
}

const isOffline = (env: NodeJS.ProcessEnv): boolean => /^(1|true|yes|on)$/i.test(env.HF_HUB_OFFLINE ?? '');

export function repositoryAt(folder: string, names: readonly string[]): Repository {
  return { names, readJson: (name) => readJson(join(folder, name)) };
}

/** A folder that holds the chosen files of a hub model, all from one commit. A complete copy needs no network. */
export async function fetchFromHub(id: string, choose: ChooseFiles, options: HubOptions = {}): Promise<string> {
  if (!isHubId(id)) throw new InputError(`"${id}" is not a Hugging Face id, which looks like "owner/name".`);
  const env = options.env ?? process.env;
  const home = join(cacheFolder(env), 'models', id.replace('/', '--'));
  const copy = (await findOwnCopy(home, choose)) ?? (await findSharedCopy(id, choose, env));
  if (copy) return copy;
  if (isOffline(env)) {
    throw new InputError(
      `There is no folder "${id}" and no complete download of that model, and HF_HUB_OFFLINE is set. ` +
        'Unset it to download the model, or name a model folder.',
    );
  }
  return download(id, home, choose, options);
}

async function download(id: string, home: string, choose: ChooseFiles, options: HubOptions): Promise<string> {
  const client = new HubClient(id, options);
  const listing = await client.list();
  const folder = join(home, listing.commit);
  const missing = (names: readonly string[]): Promise<HubFile[]> => missingFiles(folder, listing, names);

  const chosen = await choose({
    names: listing.files.map(({ name }) => name),
    async readJson(name) {
      for (const file of await missing([name])) await client.download(listing.commit, file, join(folder, name));
      return listing.files.some((file) => file.name === name) ? readJson(join(folder, name)) : undefined;
    },
  });
  const unlisted = chosen.find((name) => !listing.files.some((file) => file.name === name));
  if (unlisted) throw new InputError(`"${id}" has no ${unlisted}. Choose another model.`);

  const files = (await missing(chosen)).sort((left, right) => left.size - right.size);
  const total = sum(files.map(({ size }) => size));
  const megabytes = (bytes: number): number => Math.ceil(bytes / 1e6);
  let finished = 0;
  for (const file of files) {
    await client.download(listing.commit, file, join(folder, file.name), (bytes) => {
      const done = finished + bytes;
      const detail = `${megabytes(done)} of ${megabytes(total)} MB`;
      options.onProgress?.({ kind: 'work', label: `Downloading ${id}`, done, total, detail });
    });
    finished += file.size;
  }

  await mkdir(home, { recursive: true });
  const draft = join(home, `${randomUUID()}.part`);
  await writeFile(draft, JSON.stringify(listing));
  await rename(draft, join(home, 'listing.json'));
  return folder;
}

async function missingFiles(folder: string, listing: Listing, names: readonly string[]): Promise<HubFile[]> {
  const files = listing.files.filter(({ name }) => names.includes(name));
  const sizes = await Promise.all(files.map(({ name }) => sizeOf(join(folder, name))));
  return files.filter(({ size }, index) => sizes[index] !== size);
}

/** The chosen files, or undefined where a copy on disk is too incomplete to choose from. */
async function tryChoosing(choose: ChooseFiles, folder: string, repository: Repository): Promise<string[] | undefined> {
  try {
    const chosen = await choose(repository);
    return chosen.every((name) => existsSync(join(folder, name))) ? chosen : undefined;
  } catch (error) {
    if (error instanceof InputError) return undefined;
    throw error;
  }
}

/** The saved listing pins the commit, so that a change on the hub never alters a model between runs. */
async function findOwnCopy(home: string, choose: ChooseFiles): Promise<string | undefined> {
  const saved = fieldsOf(tryJson((await readOptional(join(home, 'listing.json'))) ?? ''));
  if (!isCommit(saved.commit)) return undefined;
  const listing = { commit: saved.commit, files: itemsOf(saved.files) as HubFile[] };
  const folder = join(home, listing.commit);
  const names = listing.files.map(({ name }) => name);
  const chosen = await tryChoosing(choose, folder, repositoryAt(folder, names));
  return chosen && (await missingFiles(folder, listing, chosen)).length === 0 ? folder : undefined;
}

/** Looks in the cache of Hugging Face's own tools, which we read but never write. */
async function findSharedCopy(id: string, choose: ChooseFiles, env: NodeJS.ProcessEnv): Promise<string | undefined> {
  const hfHome = env.HF_HOME || join(env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'huggingface');
  const home = resolve(env.HF_HUB_CACHE || join(hfHome, 'hub'), `models--${id.replace('/', '--')}`);
  const commit = (await readOptional(join(home, 'refs', 'main')).catch(() => undefined))?.trim();
  if (!isCommit(commit)) return undefined;
  const folder = join(home, 'snapshots', commit);
  const paths = await readdir(folder, { recursive: true }).catch(() => []);
  const names = paths.map((path) => path.replaceAll(sep, '/'));
  const mayLack = (name: string): boolean =>
    !isOffline(env) && !names.includes(name) && !existsSync(join(home, '.no_exist', commit, name));
  return (await tryChoosing(choose, folder, { ...repositoryAt(folder, names), mayLack })) && folder;
}
