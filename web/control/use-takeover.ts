import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { messageOf } from '../../src/core/errors.js';
import type { TakeoverView } from '../../src/server/dashboard/api.js';
import { send } from '../lib/server.js';

const [POLL_MS, RETRY_MS] = [40, 1000];

/** Tells a run which keys are down, and keeps its latest picture. A hidden page falls silent, which stops the car. */
export function useTakeover(run: string): {
  view?: TakeoverView;
  error?: string;
  go(): void;
  leave(): Promise<unknown>;
} {
  const [state, setState] = useState<{ view?: TakeoverView; error?: string }>({});
  const isGoing = useRef(false);

  useLayoutEffect(() => {
    const [held, tapped, stop] = [new Set<string>(), new Set<string>(), new AbortController()];
    let view: TakeoverView | undefined;
    function onKeyDown(event: KeyboardEvent): void {
      const isIn = (selector: string) => event.target instanceof Element && event.target.closest(selector);
      if (!view || view.phase === 'over' || isIn('dialog')) return;
      if (event.code === 'Enter' && view.phase === 'ready' && !isIn('a, button')) isGoing.current = true;
      if (!Object.hasOwn(view.keys, event.code)) return;
      // Between windows too, when a key that is still held would scroll the page or change the run.
      event.preventDefault();
      held.add(event.code);
      tapped.add(event.code);
    }
    async function exchange(): Promise<void> {
      const keyState = { held: [...new Set([...held, ...tapped])], go: isGoing.current, episode: view?.episode };
      tapped.clear();
      isGoing.current = false;
      const next = await send<TakeoverView>('POST', 'control/takeover', { run, ...keyState });
      view = { ...next, scenery: next.scenery ?? (next.episode === view?.episode ? view?.scenery : undefined) };
      setState({ view });
    }
    async function poll(): Promise<void> {
      if (stop.signal.aborted) return;
      const failure = document.hidden ? undefined : await exchange().catch(messageOf);
      if (failure) setState(view?.phase === 'over' ? { view } : { error: failure });
      setTimeout(poll, failure ? RETRY_MS : POLL_MS);
    }
    // The list that this run was chosen from would take the arrow keys until the run has answered.
    if (document.activeElement instanceof HTMLSelectElement) document.activeElement.blur();
    addEventListener('keydown', onKeyDown, stop);
    addEventListener('keyup', ({ code }) => held.delete(code), stop);
    document.addEventListener('visibilitychange', () => held.clear(), stop);
    addEventListener('blur', () => held.clear(), stop);
    void poll();
    return () => stop.abort();
  }, [run]);

  return {
    ...state,
    go() {
      isGoing.current = true;
    },
    leave: () => send('POST', 'control/takeover', { run, held: [], leave: true }),
  };
}
