// An environment of the real Gymnasium package as a world. Python starts only when a run opens it.
import { z } from 'zod';
import type { SimulatorSourceWorld } from '../../core/environment.js';
import { InputError } from '../../core/errors.js';
import { resolveSettings, type Schema } from '../../core/settings.js';
import type { SimulatorSource } from '../../core/simulator.js';
import { bySplit, fileUrlOf, type StartTask, startsOf } from '../define-simulator.js';
import { type GivenSettings, type GymnasiumHooks, type GymnasiumSettings, gymnasiumSettings } from './settings.js';

export const GYM_PREFIX = 'gym:';

/**
 * Makes a world of a Gymnasium environment, for the methods that train a small network.
 * @example await train({ method: ppo(), environment: gymnasium('LunarLander-v3'), steps: 300 });
 */
export function gymnasium(
  id: string,
  { file, score, advise, keyboard, rewardDesign, ...given }: GivenSettings & GymnasiumHooks = {},
): SimulatorSourceWorld<StartTask, GivenSettings> {
  if (typeof id !== 'string' || !/^[\w.:/-]+$/.test(id)) {
    throw new InputError(`${JSON.stringify(id)} is no Gymnasium id. One looks like CartPole-v1.`);
  }
  const name = GYM_PREFIX + id;
  resolveSettings(gymnasiumSettings, given, name);
  // As defaults, they are recorded in the run and checked when it resumes.
  const shapes = Object.entries<z.ZodType>(gymnasiumSettings.shape).map(([key, shape]) => {
    const value = given[key as keyof GivenSettings];
    return [key, value === undefined ? shape : shape.default(value)];
  });
  const settings = z.object(Object.fromEntries(shapes)) as Schema as Schema<GivenSettings, GymnasiumSettings>;
  const hooks = { score, advise, keyboard, rewardDesign };
  // Without these, a worker thread needs only the name and the settings.
  const loadedFrom = fileUrlOf(file) ?? (score || rewardDesign ? undefined : import.meta.url);
  const simulator: SimulatorSource = {
    name,
    file: loadedFrom,
    async open(context) {
      const { openGymnasium } = await import('./simulator.js');
      const resolved = resolveSettings(settings, context.settings, name);
      return openGymnasium({ ...context, id, name, settings: resolved }, { ...hooks, file: loadedFrom });
    },
  };
  const description = `Gymnasium's ${id}, run by Python`;
  return { name, description, settings, simulator, tasks: bySplit((split) => startsOf({ name }, split)) };
}

/** How the command line and worker threads find a world by its name. */
export const worldNamed = (name: string) => gymnasium(name.slice(GYM_PREFIX.length));
