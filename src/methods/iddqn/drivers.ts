// Who takes over from the agent: a script that follows the simulator's advice, or a person at the dashboard.
import { existsSync } from 'node:fs';
import { appendFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import type { ControlEpisode, Runner } from '../../control/runner.js';
import { InputError } from '../../core/errors.js';
import { tryJson } from '../../core/json.js';
import type { Random } from '../../core/random.js';
import type { Advice, Simulator } from '../../core/simulator.js';
import type { Inbox } from '../../human/inbox.js';
import { type KeyState, serveTakeover, type TakeoverView } from '../../human/takeover.js';
import { linesOf } from '../../platform/files.js';
import { parseVersioned } from '../../platform/versioned.js';
import type { RunContext } from '../../runs/method.js';
import { share } from '../deep-rl/settings.js';

export const driverSettings = z.object({
  driver: z
    .enum(['simulated', 'keyboard'])
    .default('simulated')
    .describe('A simulated driver, or a person in the dashboard'),
  takeoverSteps: z.int().min(0).default(1000).describe('Simulator steps that the driver takes in the whole run'),
  driverDelay: z.int().min(0).max(100).default(0).describe('Steps by which the simulated driver is late'),
  driverErrors: share.default(0).describe("The share of the simulated driver's actions that are random"),
});
export type DriverSettings = z.output<typeof driverSettings>;

/** What a driver is shown before a step. */
interface Turn {
  /** Simulator steps so far. */
  step: number;
  episode: ControlEpisode;
  proposed: number;
  /** The driver must drive, and not only step in. */
  isDemonstration: boolean;
  /** Steps until the window closes, and takeover steps until the budget is spent. */
  left: { window: number; budget: number };
  random: Random;
}

/** The driver has gone, and the run finishes without them. */
export const LEFT = 'left';
type Response = number | undefined | typeof LEFT;

interface Driver<Given = Response> {
  /** Gives the driver's action, if they take over. */
  watch(turn: Turn): Given | Promise<Given>;
  /** The window has closed, perhaps for the last time. */
  rest(isOver: boolean): void;
  close?(): unknown;
}

/** All that the simulated driver remembers, which checkpoints keep. */
export interface Attention {
  /** The advice of the latest steps, from the oldest. */
  seen: Advice<number>[];
  /** Steps for which it will still keep control. */
  holding: number;
}

/** It keeps control this long after the danger has passed. */
const HOLD_STEPS = 4;

/** A simulated driver follows the simulator's advice, late and with slips. */
export function simulatedDriver(
  choices: number,
  settings: DriverSettings,
  attention: Attention,
): Driver<number | undefined> {
  const rest = (): void => void Object.assign(attention, { seen: [], holding: 0 });
  return {
    rest,
    watch({ episode, isDemonstration, random }) {
      if (episode.actions.length === 0) rest();
      const given = episode.trial.advise?.();
      const advice = { action: episode.choice(given?.action, 'advise'), isUrgent: Boolean(given?.isUrgent) };
      attention.seen = [...attention.seen, advice].slice(-settings.driverDelay - 1);
      const [{ action, isUrgent } = advice] = attention.seen;
      attention.holding = isUrgent ? HOLD_STEPS + 1 : Math.max(attention.holding - 1, 0);
      if (attention.holding === 0 && !isDemonstration) return undefined;
      return random() < settings.driverErrors ? random.int(choices) : action;
    },
  };
}

const TAKEOVERS = 'takeovers.jsonl';
const TAKEOVERS_FORMAT = 1;
/** A page that has been silent this long is closed or hidden, so the car stops for it. */
const ABSENT_MS = 2000;
/** Its keys count as let go sooner, or they would drive for someone who has left. */
const STALE_MS = 400;
const POLL_MS = 25;

const watched = z.object({ step: z.int(), action: z.int().nullable(), left: z.literal(true).optional() });

/** What the person did at each step that they watched. A line that a kill cut short is watched again. */
async function readWatched(path: string): Promise<Map<number, Response>> {
  const actions = new Map<number, Response>();
  for await (const line of linesOf(path)) {
    const value = tryJson(line);
    if (value === undefined) continue;
    const { step, action, left } = parseVersioned(value, path, watched, TAKEOVERS_FORMAT);
    actions.set(step, left ? LEFT : (action ?? undefined));
  }
  if (existsSync(path)) await appendFile(path, '\n');
  return actions;
}

/**
 * A person at the dashboard, for whom a window runs in real time. Where the simulator `repeats`, a resumed run replays
 * what they did since its checkpoint, and does not ask again.
 */
export async function keyboardDriver(
  { keys, stepSeconds }: NonNullable<Simulator['keyboard']>,
  inbox: Inbox,
  { onProgress, signal }: Pick<RunContext, 'onProgress' | 'signal'>,
  repeats = true,
): Promise<Driver> {
  const journal = join(inbox.folder, TAKEOVERS);
  const known = repeats ? await readWatched(journal) : new Map<number, never>();
  let phase: TakeoverView['phase'] = 'training';
  let shown: Pick<TakeoverView, 'episode' | 'scenery' | 'shapes' | 'left'> | undefined;
  let [held, heardAt] = [[] as string[], 0];
  let isLeaving = false;
  const pressed = new Set<string>();
  const pause = (ms: number): Promise<unknown> =>
    sleep(ms, undefined, { signal }).catch(() => signal?.throwIfAborted());

  const keep = (line: z.output<typeof watched>): Promise<void> =>
    appendFile(journal, `${JSON.stringify({ format: TAKEOVERS_FORMAT, ...line })}\n`, { flush: true });

  function answer(keyState: KeyState): TakeoverView {
    const down = keyState.held.filter((key) => Object.hasOwn(keys, key));
    for (const key of down) if (!held.includes(key)) pressed.add(key);
    [held, heardAt] = [down, performance.now()];
    if (keyState.go && phase === 'ready') phase = 'watching';
    isLeaving ||= Boolean(keyState.leave);
    if (isLeaving) return { phase: 'over', keys };
    return { phase, keys, ...shown, scenery: keyState.episode === shown?.episode ? undefined : shown?.scenery };
  }

  async function awaitPerson(): Promise<void> {
    phase = 'ready';
    await inbox.onWaiting?.(true);
    onProgress({ kind: 'note', message: 'Waiting for you to drive. Run `seasoned ui`, and open Drive.' });
    while (phase === 'ready' && !isLeaving) await pause(POLL_MS);
    await inbox.onWaiting?.(false);
    pressed.clear();
  }

  return {
    close: await serveTakeover(inbox.folder, answer),
    rest(isOver) {
      [phase, shown] = [isOver ? 'over' : 'training', undefined];
    },
    async watch(turn) {
      const { step, episode, proposed, isDemonstration } = turn;
      if (known.has(step)) return known.get(step);
      const { trial, start } = episode;
      const scenery = shown?.episode === start.seed ? shown.scenery : await trial.scenery?.();
      shown = { episode: start.seed, scenery, shapes: await trial.draw?.(), left: turn.left };
      if (!isLeaving && (phase === 'training' || performance.now() - heardAt > ABSENT_MS)) await awaitPerson();
      if (isLeaving) return keep({ step, action: null, left: true }).then(() => LEFT);
      await pause(stepSeconds * 1000);
      // A tap between two steps counts too.
      const used = [...new Set([...pressed, ...(performance.now() - heardAt < STALE_MS ? held : [])])];
      pressed.clear();
      const action =
        used.length > 0 || isDemonstration ? episode.choice(episode.trial.byKeys?.(used, proposed), 'byKeys') : null;
      phase = action === null ? 'watching' : 'taken over';
      await keep({ step, action });
      return action ?? undefined;
    },
  };
}

/** The driver that the settings name, if the simulator has what that driver needs. */
export async function driverFor(context: RunContext<DriverSettings>, runner: Runner, attention: Attention) {
  const { settings, inbox, onProgress } = context;
  const [{ name, keyboard, actions, repeats }, { trial }] = [runner.simulator, runner.episode];
  if (settings.driver === 'keyboard') {
    if (keyboard && trial.byKeys && trial.scenery && inbox) return keyboardDriver(keyboard, inbox, context, repeats);
    throw new InputError(`A person cannot drive ${name}. It needs \`keyboard\`, and byKeys(), scenery() and draw().`);
  }
  if (!trial.advise) throw new InputError(`${name} has no advise() for a simulated driver to follow. Try driving.`);
  onProgress({ kind: 'note', message: 'The driver is simulated. To drive yourself, add --set driver=keyboard.' });
  return simulatedDriver(actions.choices ?? 0, settings, attention);
}
