import { join } from 'node:path';
import { Apprentice } from '../../control/apprentice.js';
import { type Position, Practice } from '../../control/practice.js';
import { type RuleMaker, spacesOf, traceRule } from '../../control/rule.js';
import { InputError } from '../../core/errors.js';
import { createRandom } from '../../core/random.js';
import type { Actions, Simulator } from '../../core/simulator.js';
import type { Learner, MethodContext } from '../../runs/method.js';
import { CONTROLLER, readApprentice, readController, writeApprentice, writeController } from './files.js';
import { scoreController } from './scoring.js';
import type { NetworkSettings } from './settings.js';

const APPRENTICE = 'apprentice';

export type ControlContext<Settings, State = object> = MethodContext<
  Settings & NetworkSettings,
  State & { position: Position }
>;

/** A controller's method, without what it learns by. */
export const controlMethod = (steps: number) =>
  ({
    needs: ['simulator'],
    defaults: { budget: { steps }, runSettings: { validateEvery: Math.ceil(steps / 20) } },
  }) as const;

export function simulatorFor(
  { simulator }: Pick<MethodContext, 'simulator'>,
  name: string,
  kind?: keyof Actions,
): Simulator {
  if (!simulator) throw new InputError(`${name} needs a simulator.`);
  if (kind === undefined || simulator.actions[kind] !== undefined) return simulator;
  const other = kind === 'choices' ? 'has dials. Try sac or ppo' : 'has choices. Try dqn or ppo';
  throw new InputError(`${name} needs actions that are ${kind}, and ${simulator.name} ${other}.`);
}

/** For a finished run that is only being scored. */
export async function scoredOnly(simulator: Simulator, folder: string): Promise<Learner<never>> {
  const stored = await readController(join(folder, CONTROLLER));
  return { step: async () => {}, evaluate: async (attempts) => scoreController(simulator, stored, attempts) };
}

/** Practice, new or as the latest checkpoint left it, with a learner's means to score and save it. */
export async function openPractice<Reviewed extends string>(
  { seed, state, folder }: ControlContext<unknown>,
  simulator: Simulator,
  rule: RuleMaker<Reviewed>,
) {
  const apprentice = state
    ? await readApprentice(join(folder, APPRENTICE))
    : new Apprentice(traceRule(rule, spacesOf(simulator)), createRandom(seed, 'weights'));
  const practice = new Practice(simulator, apprentice, seed, state?.position);
  const evaluate: Learner['evaluate'] = async (attempts) => scoreController(simulator, apprentice.freeze(), attempts);
  async function save(checkpoint: string): Promise<{ position: Position }> {
    await writeController(join(checkpoint, CONTROLLER), apprentice.freeze());
    await writeApprentice(join(checkpoint, APPRENTICE), apprentice);
    return { position: practice.position };
  }
  return { practice, evaluate, save };
}
