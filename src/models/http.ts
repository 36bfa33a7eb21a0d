// HTTP for hosted models, the hub and trainers: one attempt within limits of time and size, and retries around it.
// `ky` and `openai` retry by the status alone. Here the body decides too, since a 200 may be garbled and a 500 may
// say that the prompt is too long, and an AI SDK model is retried with no request in sight.
import { setTimeout as delay } from 'node:timers/promises';
import { codeOf, InputError, messageOf } from '../core/errors.js';
import type { OnProgress } from '../core/progress.js';
import { counted } from '../core/text.js';
import { proxiedFetch, proxyFor } from './proxy.js';

/** A failure that may pass if the request is made again. */
export class TransientError extends Error {
  override readonly name = 'TransientError';

  constructor(
    message: string,
    readonly hints: { retryAfterMs?: number; unreachable?: boolean; timedOut?: boolean } = {},
  ) {
    super(message);
  }
}

export interface RetryOptions {
  /** Attempts after the first. Default 5. */
  retries?: number;
  /** The most time spent waiting between attempts, in all. Default two minutes. */
  maxWaitMs?: number;
  /** The setting behind the time limit, where that is long. A failure names it, and is tried again only twice. */
  limitName?: string;
  /** Hears of each wait. */
  onProgress?: OnProgress;
  signal?: AbortSignal;
  sleep?: (milliseconds: number, signal?: AbortSignal) => Promise<void>;
  random?: () => number;
}

const FIRST_WAIT_MS = 500;
const LONGEST_BACKOFF_MS = 30_000;
/** Where nothing listens, the address is usually wrong, and the user should hear so soon. */
const FEW_RETRIES = 2;
const UNREACHABLE_CODES = ['ECONNREFUSED', 'ENOTFOUND', 'EHOSTUNREACH', 'ENETUNREACH', 'UND_ERR_CONNECT_TIMEOUT'];

const wait = (milliseconds: number, signal?: AbortSignal): Promise<void> => delay(milliseconds, undefined, { signal });

const QUIET_MS = 5000;
const announcedAt = new WeakMap<OnProgress, number>();

/** Requests that are made together fail together, and one line will do for them all. */
function announce(onProgress: OnProgress, message: string): void {
  if (performance.now() - (announcedAt.get(onProgress) ?? -QUIET_MS) < QUIET_MS) return;
  announcedAt.set(onProgress, performance.now());
  onProgress({ kind: 'note', message });
}

/** Repeats `attempt` while it throws `TransientError`, and then throws a plain `Error`. An abort throws its reason. */
export async function withRetries<T>(attempt: () => Promise<T>, options: RetryOptions = {}): Promise<T> {
  const {
    retries = 5,
    maxWaitMs = 120_000,
    limitName,
    onProgress,
    signal,
    sleep = wait,
    random = Math.random,
  } = options;
  let waited = 0;
  for (let attempts = 1; ; attempts++) {
    signal?.throwIfAborted();
    try {
      return await attempt();
    } catch (error) {
      signal?.throwIfAborted();
      if (!(error instanceof TransientError)) throw error;
      const { retryAfterMs = 0, unreachable, timedOut } = error.hints;
      const isTooSlow = timedOut && limitName;
      const cause = isTooSlow ? `${error.message}, which is ${limitName}` : error.message;
      if (attempts > (unreachable || isTooSlow ? Math.min(retries, FEW_RETRIES) : retries)) {
        throw new Error(`${cause} (gave up after ${counted(attempts, 'attempt')})`);
      }
      const backoff = Math.min(FIRST_WAIT_MS * 2 ** (attempts - 1), LONGEST_BACKOFF_MS) * (0.5 + random() / 2);
      const pause = Math.ceil(Math.max(backoff, retryAfterMs));
      waited += pause;
      if (waited > maxWaitMs) {
        const limit = `the limit of ${maxWaitMs / 1000} s`;
        throw new Error(`${cause} (waiting another ${Math.ceil(pause / 1000)} s would pass ${limit})`);
      }
      if (onProgress) announce(onProgress, `${cause} (trying again in ${Math.ceil(pause / 1000)} s)`);
      await sleep(pause, signal).catch((thrown) => Promise.reject(signal?.aborted ? signal.reason : thrown));
    }
  }
}

export const isTransient = (status: number): boolean => status === 408 || status === 429 || status >= 500;

/** The error for a status that is worth another attempt, or undefined for any other. */
export function transientError({ status, headers }: Response, message: string): TransientError | undefined {
  return isTransient(status) ? new TransientError(message, { retryAfterMs: retryAfterOf(headers) }) : undefined;
}

/** How long a server asks to be left alone, from `retry-after-ms`, or `Retry-After` in seconds or as a date. */
export function retryAfterOf(headers: Headers): number | undefined {
  const isNumber = /^\d+(\.\d+)?$/;
  const milliseconds = headers.get('retry-after-ms') ?? '';
  if (isNumber.test(milliseconds)) return Number(milliseconds);
  const value = headers.get('retry-after') ?? '';
  if (isNumber.test(value)) return Number(value) * 1000;
  // Measured on the server's clock where it shows one, since ours may differ.
  const untilDate = Date.parse(value) - (Date.parse(headers.get('date') ?? '') || Date.now());
  return Number.isNaN(untilDate) ? undefined : Math.max(untilDate, 0);
}

/** `fetch` says only "fetch failed", and keeps the reason in `cause`. */
function networkError(url: URL, error: unknown, timedOut: boolean): TransientError {
  let cause = error;
  while (cause instanceof Error && cause.cause) cause = cause.cause;
  const [code, proxy] = [codeOf(cause) ?? '', proxyFor(url)];
  const route = proxy ? `${url.host} through the proxy ${new URL(proxy).host}` : url.host;
  return new TransientError(`The connection to ${route} failed: ${messageOf(cause) || code}`, {
    unreachable: UNREACHABLE_CODES.includes(code),
    timedOut,
  });
}

/** A signal that aborts with `parent`, or when `feed` has not been called for `limitMs`. */
export function watchdog(limitMs: number, parent?: AbortSignal): { signal: AbortSignal; feed(): void; stop(): void } {
  const controller = new AbortController();
  const timer = setTimeout(() => controller.abort(new Error(`timed out after ${limitMs / 1000} s`)), limitMs);
  const follow = (): void => controller.abort(parent?.reason);
  parent?.addEventListener('abort', follow);
  return {
    signal: controller.signal,
    feed: () => timer.refresh(),
    stop() {
      clearTimeout(timer);
      parent?.removeEventListener('abort', follow);
      controller.abort();
    },
  };
}

/** Refuses a key that no header can carry, since `fetch` would quote it in its error. */
export function checkedKey(name: string, given: string | undefined): string | undefined {
  const key = given?.trim() || undefined;
  if (key && /[^ -~]/.test(key)) throw new InputError(`${name} holds a stray character. Copy it again.`);
  return key;
}

const MOST_MEGABYTES = 512;

export interface RequestOptions extends RequestInit {
  /** The time for the whole answer, or with `save`, for each silence. */
  limitMs: number;
  signal?: AbortSignal;
  /** Streams the body of a success elsewhere. What it leaves unread is returned as usual. */
  save?(body: AsyncIterable<Uint8Array>, response: Response): Promise<void> | undefined;
}

export type Answer = { response: Response; bytes: Buffer; text: string };

/** One attempt, whatever its status. A broken connection or a timeout is a `TransientError`. */
export async function request(url: URL, { limitMs, signal: parent, save, ...init }: RequestOptions): Promise<Answer> {
  const { signal, feed, stop } = watchdog(limitMs, parent);
  const fail = (error: unknown): never => {
    throw error instanceof InputError ? error : networkError(url, error, signal.aborted);
  };
  async function* chunksOf(response: Response): AsyncGenerator<Uint8Array> {
    try {
      for await (const chunk of response.body ?? []) {
        if (save) feed();
        yield chunk;
      }
    } catch (error) {
      fail(error);
    }
  }
  try {
    const response = await proxiedFetch(url, { ...init, signal }).catch(fail);
    const body = chunksOf(response);
    if (response.ok) await save?.(body, response);
    const chunks: Uint8Array[] = [];
    let size = 0;
    for await (const chunk of body) {
      chunks.push(chunk);
      size += chunk.length;
      if (size > MOST_MEGABYTES * 2 ** 20) {
        throw new InputError(
          `${url.host}${url.pathname} answered with more than ${MOST_MEGABYTES} MB. Check the address.`,
        );
      }
    }
    const bytes = Buffer.concat(chunks);
    return { response, bytes, text: new TextDecoder().decode(bytes) };
  } finally {
    stop();
  }
}
