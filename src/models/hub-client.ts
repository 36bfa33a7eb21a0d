import { createHash, randomUUID } from 'node:crypto';
import { createReadStream, existsSync } from 'node:fs';
import { mkdir, open, readdir, rename, rm, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { InputError } from '../core/errors.js';
import { fieldsOf, itemsOf, tryJson } from '../core/json.js';
import { MOST_RESPONSE_MEGABYTES } from './bounded.js';
import {
  isTransientStatus,
  networkError,
  type RetryOptions,
  retryAfterOf,
  TransientError,
  watchdog,
  withRetries,
} from './retry.js';

export interface HubFile {
  name: string;
  size: number;
  /** The hub gives one for large files only. */
  sha256?: string;
}

/** A repository at one commit. */
export interface Listing {
  commit: string;
  files: HubFile[];
}

export interface ClientOptions extends RetryOptions {
  env?: NodeJS.ProcessEnv;
  /** How long a transfer may stay silent before it is tried again. Default 30 s, or `HF_HUB_DOWNLOAD_TIMEOUT`. */
  stallMs?: number;
}

const ABANDONED_AFTER_MS = 3_600_000;

export const isCommit = (text: unknown): text is string => typeof text === 'string' && /^[0-9a-f]{40}$/.test(text);

/** Names come from a server, so only those that stay inside their folder on every system are ever used. */
function isSafeName(name: string): boolean {
  const isDevice = /^(con|prn|aux|nul|com\d|lpt\d)(\.|$)/i;
  return name.split('/').every((part) => /^\w([\w.+=-]*\w)?$/.test(part) && !isDevice.test(part));
}

/** Talks to the hub about one model. */
export class HubClient {
  private readonly endpoint: string;
  private readonly host: string;
  private readonly token: string | undefined;
  private readonly stallMs: number;

  constructor(
    private readonly id: string,
    private readonly options: ClientOptions,
  ) {
    const env = options.env ?? process.env;
    this.endpoint = (env.HF_ENDPOINT || 'https://huggingface.co').replace(/\/+$/, '');
    if (!/^https?:\/\/[^@]+$/.test(this.endpoint) || !URL.canParse(this.endpoint)) {
      throw new InputError('HF_ENDPOINT must be a URL such as https://huggingface.co, with no user name or password.');
    }
    this.host = new URL(this.endpoint).host;
    this.token = env.HF_TOKEN?.trim() || undefined;
    if (this.token && /[^!-~]/.test(this.token))
      throw new InputError('HF_TOKEN holds a stray character. Copy it again.');
    this.stallMs = options.stallMs ?? (Number(env.HF_HUB_DOWNLOAD_TIMEOUT) * 1000 || 30_000);
  }

  async list(): Promise<Listing> {
    const api = `${this.endpoint}/api/models/${this.id}`;
    const commit = fieldsOf((await this.getJson(api)).value).sha;
    if (!isCommit(commit)) throw new Error(`${this.host} named no commit for "${this.id}". Check HF_ENDPOINT.`);

    // Some mirrors list branches only. Each download is still of the commit, and checked against the list.
    const files = await this.filesOf(`${api}/tree/${commit}`).catch((error) =>
      error instanceof InputError ? this.filesOf(`${api}/tree/main`) : Promise.reject(error),
    );
    return { commit, files };
  }

  private async filesOf(tree: string): Promise<HubFile[]> {
    const files: HubFile[] = [];
    let page: string | undefined = `${tree}?recursive=true`;
    while (page?.startsWith(`${this.endpoint}/`)) {
      const { value, next } = await this.getJson(page);
      for (const { type, path, size, lfs } of itemsOf(value).map(fieldsOf)) {
        if (type !== 'file' || typeof path !== 'string' || typeof size !== 'number' || !isSafeName(path)) continue;
        files.push({ name: path, size, sha256: /^[0-9a-f]{64}$/.exec(String(fieldsOf(lfs).oid))?.[0] });
      }
      page = next;
    }
    return files;
  }

  /** The file appears at `target` whole and checked, or not at all. `onBytes` hears how much of it has arrived. */
  async download(commit: string, file: HubFile, target: string, onBytes?: (bytes: number) => void): Promise<void> {
    await mkdir(dirname(target), { recursive: true });
    await removeAbandonedDrafts(dirname(target));
    const url = `${this.endpoint}/${this.id}/resolve/${commit}/${file.name}`;
    const draft = `${target}.${randomUUID()}.part`;
    try {
      await withRetries(async () => {
        await this.continueDraft(url, file, draft, onBytes);
        if (await isIntact(draft, file)) return;
        await rm(draft);
        throw new TransientError(`${file.name} of "${this.id}" arrived damaged: its size or checksum is wrong`);
      }, this.options);
      // Windows refuses to replace a file that another process has just downloaded and opened.
      await rename(draft, target).catch((error) => existsSync(target) || Promise.reject(error));
    } finally {
      await rm(draft, { force: true });
    }
  }

  private async continueDraft(url: string, file: HubFile, draft: string, onBytes?: (bytes: number) => void) {
    const size = await sizeOf(draft);
    if (size === file.size) return;
    await this.get(url, size ? { range: `bytes=${size}-` } : {}, async (response, chunks) => {
      const resumed = response.status === 206;
      let written = resumed ? (size ?? 0) : 0;
      const handle = await open(draft, resumed ? 'a' : 'w');
      try {
        for await (const chunk of chunks) {
          await handle.writeFile(chunk);
          written += chunk.length;
          if (written > file.size) break;
          onBytes?.(written);
        }
      } finally {
        await handle.close();
      }
    });
  }

  private getJson(url: string): Promise<{ value: unknown; next: string | undefined }> {
    const read = async (response: Response, chunks: AsyncIterable<Uint8Array>) => {
      const parts: Uint8Array[] = [];
      let size = 0;
      for await (const chunk of chunks) {
        size += chunk.length;
        if (size > MOST_RESPONSE_MEGABYTES * 2 ** 20) {
          throw new InputError(
            `${this.host} sent a listing of more than ${MOST_RESPONSE_MEGABYTES} MB. Check HF_ENDPOINT.`,
          );
        }
        parts.push(chunk);
      }
      const value = tryJson(Buffer.concat(parts).toString());
      if (value === undefined) throw new TransientError(`${this.host} did not answer with JSON`);
      return { value, next: /<([^>]+)>;\s*rel="next"/.exec(response.headers.get('link') ?? '')?.[1] };
    };
    return withRetries(() => this.get(url, {}, read), this.options);
  }

  private async get<T>(
    url: string,
    headers: Record<string, string>,
    read: (response: Response, chunks: AsyncIterable<Uint8Array>) => Promise<T>,
  ): Promise<T> {
    const { signal, feed, stop } = watchdog(this.stallMs, this.options.signal);
    const fail = (error: unknown): never => {
      throw networkError(this.host, error);
    };
    async function* chunksOf(response: Response): AsyncIterable<Uint8Array> {
      try {
        for await (const chunk of response.body ?? []) {
          feed();
          yield chunk;
        }
      } catch (error) {
        fail(error);
      }
    }
    try {
      // `fetch` drops the token when it is redirected to another host.
      const authorization = this.token && { authorization: `Bearer ${this.token}` };
      const response = await fetch(url, { signal, headers: { ...headers, ...authorization } }).catch(fail);
      if (!response.ok) throw this.refusal(response);
      return await read(response, chunksOf(response));
    } finally {
      stop();
    }
  }

  private refusal({ status, headers }: Response): Error {
    const answered = `${this.host} answered ${status} for "${this.id}"`;
    if (isTransientStatus(status)) return new TransientError(answered, { retryAfterMs: retryAfterOf(headers) });
    const useToken = this.token ? 'check that HF_TOKEN may read it' : 'set HF_TOKEN to a token that may read it';
    if (headers.get('x-error-code') === 'GatedRepo') {
      return new InputError(`"${this.id}" is gated. Accept its terms at ${this.endpoint}/${this.id} and ${useToken}.`);
    }
    if (![401, 403, 404].includes(status)) return new Error(`${answered}.`);
    // The hub answers alike for models that are private and models that do not exist.
    return new InputError(
      `There is no folder "${this.id}", and ${this.host} offers no such model (${status}). ` +
        `Check the spelling; if the model is private or gated, ${useToken}.`,
    );
  }
}

export async function sizeOf(path: string): Promise<number | undefined> {
  return (await stat(path).catch(() => undefined))?.size;
}

async function isIntact(path: string, file: HubFile): Promise<boolean> {
  if ((await sizeOf(path)) !== file.size) return false;
  if (!file.sha256) return true;
  const hash = createHash('sha256');
  for await (const chunk of createReadStream(path, { highWaterMark: 1 << 20 })) hash.update(chunk);
  return hash.digest('hex') === file.sha256;
}

/** A killed process leaves its draft behind. A fresh draft may belong to a live one. */
async function removeAbandonedDrafts(folder: string): Promise<void> {
  for (const name of await readdir(folder)) {
    if (!name.endsWith('.part')) continue;
    const draft = await stat(join(folder, name)).catch(() => undefined);
    if (draft && Date.now() - draft.mtimeMs > ABANDONED_AFTER_MS) await rm(join(folder, name), { force: true });
  }
}
