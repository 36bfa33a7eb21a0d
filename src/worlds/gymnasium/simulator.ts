// Starts Python, and makes a simulator of the Gymnasium environment in it.
import { at, mean, range } from '../../core/arrays.js';
import type { Shape } from '../../core/domain.js';
import { InputError } from '../../core/errors.js';
import { createRandom, type Random } from '../../core/random.js';
import type { AsyncTrial, Bounds, ControlAction, Facts, OpenContext, Simulator } from '../../core/simulator.js';
import { ensureVenv, venvFor } from '../../engine/install.js';
import { Bridge, PythonError } from './bridge.js';
import { digitKeys, type Extra, familyOf, type Keys, requestOf, requirementsOf } from './families.js';
import { factsOf, rewardDesignOf, type StepAnswer } from './reward-design.js';
import type { GymnasiumHooks, GymnasiumSettings } from './settings.js';

interface Opening extends OpenContext {
  id: string;
  name: string;
  settings: GymnasiumSettings;
}

/** What Python tells of an environment. */
interface Description {
  observations: number;
  actions: Bounds & { choices?: number };
  /** The names of the numbers in a step's `info`. */
  info: string[];
  maxSteps: number;
  threshold: number | null;
  framesASecond: number | null;
  renders: boolean;
  manual: string;
}

const RANDOM_EPISODES = 5;

/** The interpreter that has an extra's packages, which are installed on first use. */
export function pythonWith(extra: Extra, options: Omit<OpenContext, 'settings'> = {}): Promise<string> {
  return ensureVenv(
    { ...venvFor(`gymnasium-${extra}`, requirementsOf(extra)), name: `packages of Gymnasium (${extra})` },
    options,
  );
}

async function startPython({ id, name, settings, onProgress, signal }: Opening) {
  const { extra = familyOf(id).extra } = settings;
  const own = settings.python ?? (process.env.SEASONED_GYM_PYTHON || undefined);
  const bridge = new Bridge(own ?? (await pythonWith(extra, { onProgress, signal })), name);
  const stop = (): void => void bridge.close();
  signal?.addEventListener('abort', stop);
  try {
    return { bridge, description: await bridge.call<Description>('open', requestOf(id, settings)) };
  } catch (error) {
    await bridge.close();
    signal?.throwIfAborted();
    if (!(error instanceof PythonError)) {
      throw own ? new InputError(`${(error as Error).message}\nCheck that "${own}" is a Python program.`) : error;
    }
    const advice = own
      ? `Install what it lacks into ${own}.`
      : 'If it needs a package that Seasoned does not install, set `python` to an interpreter that has it.';
    const needsAdvice = error.isMissing || (!own && /doesn't exist\.$|not found/.test(error.reason));
    throw new InputError(
      `Cannot open ${name}. ${error.reason.replace(/(?<![.?])$/, '.')}${needsAdvice ? ` ${advice}` : ''}`,
    );
  } finally {
    signal?.removeEventListener('abort', stop);
  }
}

export const resetSeedOf = (random: Random): number => random.int(2 ** 31);

/** Our actions count from 0, or run from -1 to 1, whatever the environment's do. */
function actionFor(actions: Description['actions'], action: ControlAction): ControlAction {
  if (actions.choices) return at(actions.low, 0) + (action as number);
  return (action as number[]).map((share, place) => {
    const [low, high] = [at(actions.low, place), at(actions.high, place)];
    return low + ((share + 1) / 2) * (high - low);
  });
}

/** An episode has a copy of the environment to itself until it is closed. */
function starter(bridge: Bridge, description: Description, hooks: GymnasiumHooks, keyboard: Keys | undefined) {
  const { actions, info, renders } = description;
  const { score, advise } = hooks;
  const names = [...info, ...Object.keys(hooks.rewardDesign?.facts ?? {})];
  const free: number[] = [];
  let made = 0;

  return async (seed: number): Promise<AsyncTrial> => {
    const copy = free.pop() ?? made++;
    let latest = await bridge.call<StepAnswer>('reset', copy, seed);
    let taken: ControlAction = actions.choices ? 0 : actions.low.map(() => 0);
    const facts = (): Facts => factsOf(latest, taken, names);
    const history: Facts[] = [];
    let isClosed = false;
    const frame = () => bridge.call<{ width: number; height: number; png: string }>('render', copy);
    return {
      observe: () => latest[0],
      async step(action) {
        [latest, taken] = [await bridge.call<StepAnswer>('step', copy, actionFor(actions, action)), action];
        const [, reward, terminated, truncated] = latest;
        if (score) history.push(facts());
        return { reward, ending: terminated ? 'terminated' : undefined, truncated };
      },
      facts,
      score: score && (() => score(history)),
      advise: advise && (() => advise(latest[0], facts())),
      byKeys:
        keyboard &&
        ((held, proposed) => held.map((key) => keyboard.keys[key]?.[0]).at(-1) ?? keyboard.idle ?? proposed),
      ...(renders && {
        scenery: () => frame().then(({ width, height }) => ({ width, height, shapes: [] })),
        draw: async (): Promise<Shape[]> => [{ kind: 'image', ...(await frame()) }],
      }),
      close() {
        if (!isClosed) free.push(copy);
        isClosed = true;
      },
    };
  };
}

/** From a random policy's mean return to the environment's threshold for being solved, if it has one above that. */
async function measureRange(
  begin: (seed: number) => Promise<AsyncTrial>,
  { actions, threshold }: Description,
  maxSteps: number,
): Promise<[number, number] | undefined> {
  if (threshold === null) return undefined;
  async function returnOf(seed: number): Promise<number> {
    const [trial, random] = [await begin(seed), createRandom('random policy', seed)];
    let total = 0;
    for (let steps = 0, isOver = false; steps < maxSteps && !isOver; steps++) {
      const action = actions.choices ? random.int(actions.choices) : actions.low.map(() => 2 * random() - 1);
      const { reward, ending, truncated } = await trial.step(action);
      [total, isOver] = [total + reward, Boolean(ending || truncated)];
    }
    trial.close?.();
    return total;
  }
  const low = Math.round(mean(await Promise.all(range(RANDOM_EPISODES).map(returnOf))));
  return low < threshold ? [low, threshold] : undefined;
}

function keyboardOf(id: string, { actions: { choices } }: Description, given: Keys | undefined): Keys | undefined {
  if (!choices) return undefined;
  const known = familyOf(id).keyboard;
  // A wrapper or a keyword may have changed the actions.
  const fits = known && Object.values(known.keys).every(([action]) => action < choices);
  return given ?? (fits ? known : digitKeys(choices));
}

export async function openGymnasium(opening: Opening, hooks: GymnasiumHooks): Promise<Simulator> {
  const { id, name, settings } = opening;
  const { bridge, description } = await startPython(opening);
  try {
    const { observations, manual, info, framesASecond } = description;
    const { choices, low, high } = description.actions;
    const actions = choices ? { choices } : { dials: low.length };
    const maxSteps = settings.maxSteps ?? description.maxSteps;
    const keyboard = keyboardOf(id, description, hooks.keyboard);
    const begin = starter(bridge, description, hooks, keyboard);
    // A threshold is for the environment's own rewards.
    const isMeasured = opening.needsRange && !hooks.score;
    const scoreRange =
      settings.scoreRange ?? (isMeasured ? await measureRange(begin, description, maxSteps) : undefined);
    const described = { id, manual, observations, dials: actions.dials, info, scoreRange, score: hooks.score };
    return {
      name,
      file: hooks.file,
      settings: { ...settings, scoreRange },
      observations,
      actions,
      ownActions: { low, high },
      maxSteps,
      scoreRange,
      repeats: false,
      copies: settings.copies,
      start: (random) => begin(resetSeedOf(random)),
      keyboard: keyboard && {
        keys: Object.fromEntries(Object.entries(keyboard.keys).map(([key, [, meaning]]) => [key, meaning])),
        stepSeconds: keyboard.stepSeconds ?? 1 / (framesASecond || 10),
      },
      rewardDesign: rewardDesignOf(described, hooks.rewardDesign),
      close: () => bridge.close(),
    };
  } catch (error) {
    await bridge.close();
    throw error;
  }
}
