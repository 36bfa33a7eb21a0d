// Requests to the dashboard's server, and the hooks that load their answers.
import { useLayoutEffect, useState } from 'preact/hooks';
import { messageOf } from '../../src/core/errors.js';
import type { Run } from '../../src/server/dashboard/api.js';
import { paramsOf, type Query } from './route.js';

async function request<T>(url: string, options: RequestInit): Promise<T> {
  const response = await fetch(`api/${url}`, options).catch(() => {
    throw new Error('The server does not answer. Is `seasoned ui` still running?');
  });
  if (response.status === 401) throw new Error('The server has restarted. Open its link, with the token, again.');
  const body = await response.json();
  if (!response.ok) throw new Error(body.error.message);
  return body;
}

export function get<T>(path: string, query: Query, signal?: AbortSignal): Promise<T> {
  return request(`${path}?${paramsOf(query)}`, { signal });
}

export function send<T>(method: 'POST' | 'PATCH' | 'DELETE', path: string, body: object): Promise<T> {
  return request(path, { method, headers: { 'Content-Type': 'application/json' }, body: JSON.stringify(body) });
}

/** How often a view asks again for what it follows. */
export const POLL_MS = 2000;

export interface Refreshing {
  everyMs?: number;
  /** Loads again when this changes. */
  version?: unknown;
}

interface Loaded<T> {
  data?: T;
  error?: string;
}

/** Loads what `key` names. While it is refreshed the old value stays, but another key's value is never shown. */
export function useLoaded<T>(
  key: string,
  load: (signal: AbortSignal) => Promise<T>,
  { everyMs, version }: Refreshing = {},
): Loaded<T> {
  const [state, setState] = useState<Loaded<T> & { key?: string }>({});
  // A plain effect would wait for a paint before it asked.
  useLayoutEffect(() => {
    const stop = new AbortController();
    let timer: number | undefined;
    async function refresh(): Promise<void> {
      const result: Loaded<T> = await load(stop.signal).then(
        (data) => ({ data }),
        (error) => ({ error: messageOf(error) }),
      );
      if (stop.signal.aborted) return;
      setState((old) => ({ key, data: old.key === key ? old.data : undefined, ...result }));
      if (everyMs) timer = window.setTimeout(refresh, everyMs);
    }
    void refresh();
    return () => {
      stop.abort();
      clearTimeout(timer);
    };
  }, [key, everyMs, version]);
  return state.key === key ? state : {};
}

export function useApi<T>(path: string, query: Query, refreshing?: Refreshing): Loaded<T> {
  return useLoaded(JSON.stringify([path, query]), (signal) => get<T>(path, query, signal), refreshing);
}

/** For a view that follows checkpoints, which come after their step's metrics. */
export const savedVersion = ({ version, status, record }: Run): string => `${version} ${status} ${record.spent.steps}`;

/** Sends one change at a time, and keeps the reason if it fails. */
export function useSending(): { isBusy: boolean; error?: string; attempt(work: () => Promise<unknown>): void } {
  const [state, setState] = useState<{ isBusy: boolean; error?: string }>({ isBusy: false });
  function attempt(work: () => Promise<unknown>): void {
    if (state.isBusy) return;
    setState({ isBusy: true });
    work().then(
      () => setState({ isBusy: false }),
      (error) => setState({ isBusy: false, error: messageOf(error) }),
    );
  }
  return { ...state, attempt };
}
