// Makes environments of a simulator, and of a suite of simulators.
import { isAbsolute } from 'node:path';
import { pathToFileURL } from 'node:url';
import { range } from '../core/arrays.js';
import type { SimulatorSourceWorld, SimulatorWorld, SuiteWorld, Task } from '../core/environment.js';
import { InputError } from '../core/errors.js';
import { deriveSeed } from '../core/random.js';
import type { ControlAction, Simulator } from '../core/simulator.js';

/** A fixed start. Training draws starts of its own, so the one `train` task stands for all of those. */
export interface StartTask extends Task {
  seed: number;
  scene?: string;
}

type Split = 'train' | 'validation' | 'test';

export function bySplit<Tasks>(tasksOf: (split: Split) => Tasks): Record<Split, Tasks> {
  return { train: tasksOf('train'), validation: tasksOf('validation'), test: tasksOf('test') };
}

/** Names the first thing that a user's definition lacks. */
export function checkNeeds(what: string, needs: [met: unknown, need: string][]): void {
  const [, missing] = needs.find(([met]) => !met) ?? [];
  if (missing) throw new InputError(`${what} needs ${missing}.`);
}

export const fileUrlOf = (file?: string) => (file && isAbsolute(file) ? pathToFileURL(file).href : file);

/** The number of starts in each scene. */
const STARTS = { train: 1, validation: 10, test: 30 };

export function startsOf({ name, scenes = [] }: Pick<Simulator, 'name' | 'scenes'>, split: Split): StartTask[] {
  const used = split === 'test' ? scenes : scenes.slice(0, 1);
  return (used.length > 0 ? used : [undefined]).flatMap((scene) =>
    range(STARTS[split]).map((index) => {
      const id = [split, scene?.replaceAll(' ', '-'), index].filter((part) => part !== undefined).join('-');
      return { id, prompt: `An episode of ${name}${scene ? `: ${scene}` : ''}.`, seed: deriveSeed(id), scene };
    }),
  );
}

function checkSimulator(simulator: Simulator): void {
  const isCount = (value: unknown): boolean => Number.isInteger(value) && (value as number) > 0;
  const { choices, dials } = simulator?.actions ?? {};
  const { discount = 1, scenes = [], scoreRange = [0, 1], copies = 1 } = simulator ?? {};
  checkNeeds('A simulator', [
    [typeof simulator?.name === 'string', 'a `name`'],
    [isCount(simulator?.observations), '`observations`, the count of numbers that observe() gives'],
    [isCount(choices) !== isCount(dials), '`actions: { choices }` or `actions: { dials }`, with a count'],
    [isCount(simulator?.maxSteps), '`maxSteps`, a whole number above 0'],
    [discount >= 0 && discount <= 1, 'any `discount` to be from 0 to 1'],
    [Array.isArray(scenes) && scenes.every((scene) => typeof scene === 'string'), 'any `scenes` to be a list of names'],
    [scoreRange[0] < scoreRange[1], 'any `scoreRange` to be [low, high]'],
    [isCount(copies), 'any `copies` to be a whole number above 0'],
    [copies === 1 || simulator.repeats === false, '`repeats: false`, to have several `copies`'],
    [typeof simulator?.start === 'function', 'a function `start(random)` that returns `{ observe, step }`'],
  ]);
}

/**
 * Makes an environment for the methods that train a small network. `choices` are discrete actions, and `dials` continuous.
 * @example defineSimulator({ name: 'coin', observations: 1, actions: { choices: 2 }, maxSteps: 1, start });
 */
export function defineSimulator<Action extends ControlAction = number>(
  given: Simulator<Action>,
): SimulatorWorld<StartTask> {
  checkSimulator(given);
  const { name, description, file } = given;
  // The file is hidden from a spread, or a simulator made from this one would be swapped for it in worker threads.
  const hidden = { value: fileUrlOf(file), enumerable: false };
  const simulator: Simulator = Object.defineProperty({ ...given }, 'file', hidden);
  return { name, description, simulator, tasks: () => bySplit((split) => startsOf(simulator, split)) };
}

/** One training of a learning rule, from nothing. */
export interface TrainingTask extends Task {
  simulator: string;
}

interface Suite {
  name: string;
  description?: string;
  /** Environments from `defineSimulator`, each of which is the default export of its file, or from `gymnasium`. */
  simulators: readonly (SimulatorWorld | SimulatorSourceWorld)[];
}

/** The number of seeds on each simulator. A search draws seeds of its own, for which the one `train` task stands. */
const SEEDS = { train: 1, validation: 1, test: 20 };

/**
 * Makes an environment for methods that search for a rule which learns in all of several simulators.
 * @example export default defineSuite({ name: 'swings', simulators: [acrobot, pendulum] });
 */
export function defineSuite({ name, description, simulators: given }: Suite): SuiteWorld<TrainingTask> {
  const suite = Array.isArray(given)
    ? given.flatMap((world: Suite['simulators'][number]) => world?.simulator ?? [])
    : [];
  if (typeof name !== 'string' || suite.length === 0 || new Set(suite.map((one) => one.name)).size !== given.length) {
    throw new InputError('A suite needs a `name`, and `simulators`: a list of simulators with different names.');
  }
  const tasksOf = (split: Split): TrainingTask[] =>
    suite.flatMap(({ name: simulator }) =>
      range(SEEDS[split]).map((index) => ({
        id: `${split}-${simulator}-${index}`,
        prompt: `Learn ${simulator}.`,
        simulator,
      })),
    );
  return { name, description, suite, tasks: bySplit(tasksOf) };
}
