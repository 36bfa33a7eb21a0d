import { existsSync } from 'node:fs';
import { appendFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { tryJson } from '../../core/json.js';
import type { Simulator } from '../../core/simulator.js';
import type { Inbox } from '../../runs/inbox.js';
import { linesOf } from '../../runs/lines.js';
import type { MethodContext } from '../../runs/method.js';
import { parseVersioned } from '../../runs/versioned.js';
import { type Hands, openWheel, type Windscreen } from '../../runs/wheel.js';
import type { Driver, Turn } from './simulated-driver.js';

const TAKEOVERS = 'takeovers.jsonl';
const TAKEOVERS_FORMAT = 1;
/** A page that has been silent this long is closed or hidden, so the car stops for it. */
const ABSENT_MS = 2000;
/** Its keys count as let go sooner, or they would drive for someone who has left. */
const STALE_MS = 400;
const POLL_MS = 25;

const watched = z.object({ step: z.int(), action: z.int().nullable() });

/** What the person did at each step that they watched. A line that a kill cut short is watched again. */
async function readWatched(path: string): Promise<Map<number, number | null>> {
  const actions = new Map<number, number | null>();
  for await (const line of linesOf(path)) {
    const value = tryJson(line);
    if (value === undefined) continue;
    const { step, action } = parseVersioned(value, path, watched, TAKEOVERS_FORMAT);
    actions.set(step, action);
  }
  if (existsSync(path)) await appendFile(path, '\n');
  return actions;
}

/**
 * A person at the dashboard, for whom a window runs in real time. Training repeats exactly, so a resumed run replays
 * what they did since its checkpoint, and does not ask again.
 */
export async function keyboardDriver(
  { keys, stepSeconds }: NonNullable<Simulator['keyboard']>,
  inbox: Inbox,
  { onProgress, signal }: Pick<MethodContext, 'onProgress' | 'signal'>,
): Promise<Driver> {
  const journal = join(inbox.folder, TAKEOVERS);
  const known = await readWatched(journal);
  let phase: Windscreen['phase'] = 'practising';
  let shown: Turn | undefined;
  let [held, heardAt] = [[] as string[], 0];
  const pressed = new Set<string>();
  const pause = (ms: number): Promise<unknown> =>
    sleep(ms, undefined, { signal }).catch(() => signal?.throwIfAborted());

  function answer(hands: Hands): Windscreen {
    const down = hands.held.filter((key) => Object.hasOwn(keys, key));
    for (const key of down) if (!held.includes(key)) pressed.add(key);
    [held, heardAt] = [down, performance.now()];
    if (hands.go && phase === 'ready') phase = 'watching';
    if (!shown) return { phase, keys };
    const { trial, start } = shown.outing;
    const scenery = hands.episode === start.seed ? undefined : trial.scenery?.();
    return { phase, keys, episode: start.seed, scenery, shapes: trial.draw?.(), left: shown.left };
  }

  async function awaitPerson(): Promise<void> {
    phase = 'ready';
    await inbox.onWaiting?.(true);
    onProgress({ kind: 'note', message: 'Waiting for you at the wheel. Run `seasoned ui`, and open Drive.' });
    while (phase === 'ready') await pause(POLL_MS);
    await inbox.onWaiting?.(false);
    pressed.clear();
  }

  return {
    close: await openWheel(inbox.folder, answer),
    rest() {
      [phase, shown] = ['practising', undefined];
    },
    async watch(turn) {
      const { step, outing, proposed, isDemonstration } = turn;
      if (known.has(step)) return known.get(step) ?? undefined;
      shown = turn;
      if (phase === 'practising' || performance.now() - heardAt > ABSENT_MS) await awaitPerson();
      await pause(stepSeconds * 1000);
      // A tap between two steps counts too.
      const used = [...new Set([...pressed, ...(performance.now() - heardAt < STALE_MS ? held : [])])];
      pressed.clear();
      const action =
        used.length > 0 || isDemonstration ? outing.choice(outing.trial.byKeys?.(used, proposed), 'byKeys') : null;
      phase = action === null ? 'watching' : 'taken over';
      await appendFile(journal, `${JSON.stringify({ format: TAKEOVERS_FORMAT, step, action })}\n`, { flush: true });
      return action ?? undefined;
    },
  };
}
