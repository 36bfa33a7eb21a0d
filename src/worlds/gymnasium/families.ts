// What is known of an environment by its id alone: the packages that it needs, and how a person would play it.
import { join } from 'node:path';
import { pythonFolder } from '../../platform/paths.js';

/** Each has a file of pinned requirements in python/gym, and a virtual environment of its own. */
export const EXTRAS = ['classic', 'box2d', 'mujoco', 'minigrid', 'highway'] as const;
export type Extra = (typeof EXTRAS)[number];

export const requirementsOf = (extra: Extra): string => join(pythonFolder, 'gym', `${extra}.txt`);

/** For each `KeyboardEvent.code`, a discrete action and what it does. `idle` is the action while no key is held. */
export interface Keys {
  keys: Record<string, readonly [action: number, meaning: string]>;
  idle?: number;
  /** By default, that of the environment's frame rate. */
  stepSeconds?: number;
}

interface Family {
  ids: RegExp;
  extra: Extra;
  /** The module that registers these ids. */
  module?: string;
  wrappers?: string[];
  keyboard?: Keys;
}

const FAMILIES: Family[] = [
  {
    ids: /^CartPole-/,
    extra: 'classic',
    keyboard: { keys: { ArrowLeft: [0, 'Push left'], ArrowRight: [1, 'Push right'] } },
  },
  {
    ids: /^(MountainCar|Acrobot)-/,
    extra: 'classic',
    keyboard: { keys: { ArrowLeft: [0, 'Push left'], ArrowRight: [2, 'Push right'] }, idle: 1 },
  },
  {
    ids: /^LunarLander-/,
    extra: 'box2d',
    keyboard: {
      keys: { ArrowUp: [2, 'Main engine'], ArrowLeft: [1, 'Tilt left'], ArrowRight: [3, 'Tilt right'] },
      idle: 0,
    },
  },
  { ids: /^(LunarLanderContinuous|BipedalWalker(Hardcore)?|CarRacing)-/, extra: 'box2d' },
  {
    ids: /^(Ant|HalfCheetah|Hopper|Humanoid(Standup)?|Inverted(Double)?Pendulum|Pusher|Reacher|Swimmer|Walker2d)-/,
    extra: 'mujoco',
  },
  {
    ids: /^(MiniGrid|BabyAI)-/,
    extra: 'minigrid',
    module: 'minigrid',
    // It leaves out the mission, which is text.
    wrappers: ['minigrid.wrappers:ImgObsWrapper'],
    keyboard: {
      keys: {
        ArrowLeft: [0, 'Turn left'],
        ArrowRight: [1, 'Turn right'],
        ArrowUp: [2, 'Forward'],
        KeyP: [3, 'Pick up'],
        KeyD: [4, 'Drop'],
        Space: [5, 'Toggle'],
      },
      idle: 6,
      stepSeconds: 0.3,
    },
  },
  {
    ids: /^(highway(-fast)?|merge|roundabout|exit|two-way|u-turn)-v/,
    extra: 'highway',
    module: 'highway_env',
    keyboard: {
      keys: {
        ArrowUp: [0, 'Left lane'],
        ArrowDown: [2, 'Right lane'],
        ArrowRight: [3, 'Faster'],
        ArrowLeft: [4, 'Slower'],
      },
      idle: 1,
      stepSeconds: 0.5,
    },
  },
  { ids: /^(intersection|parking|racetrack|lane-keeping)-/, extra: 'highway', module: 'highway_env' },
];

/** An id may open with the module that registers it, as in `my_package:Maze-v0`. */
export function familyOf(id: string): Omit<Family, 'ids'> {
  return FAMILIES.find(({ ids }) => ids.test(id.replace(/^.*:/, ''))) ?? { extra: 'classic' };
}

interface Making {
  extra?: Extra;
  kwargs?: object;
  wrappers?: (string | [name: string, keywords: object])[];
  maxSteps?: number;
}

/** All that Python needs to make an environment. */
export function requestOf(id: string, making: Making) {
  const family = familyOf(id);
  const { extra = family.extra, kwargs = {}, wrappers = family.wrappers ?? [], maxSteps } = making;
  return {
    id,
    imports: [FAMILIES.find((one) => one.extra === extra)?.module ?? []].flat(),
    kwargs,
    maxSteps,
    wrappers: wrappers.map((wrapper) => (typeof wrapper === 'string' ? [wrapper, {}] : wrapper)),
  };
}

/** The keys 1 to 9 take the first nine actions. */
export function digitKeys(choices: number): Keys {
  const actions = [...Array(Math.min(choices, 9)).keys()];
  return { keys: Object.fromEntries(actions.map((action) => [`Digit${action + 1}`, [action, `Action ${action}`]])) };
}
