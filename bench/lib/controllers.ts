// Trains a controller by any traced rule, on a clock of processor time, which other work on the machine hardly moves.
import { Agent, controllerOf } from '../../src/control/agent.js';
import { type Spaces, type TracedRule, traceRule } from '../../src/control/rule.js';
import { Runner, scoresOf } from '../../src/control/runner.js';
import { mean } from '../../src/core/arrays.js';
import { createRandom } from '../../src/core/random.js';
import type { Simulator } from '../../src/core/simulator.js';
import { toProgram } from '../../src/evolution/program.js';
import { a2cSettings, actorCriticRule, ppoSettings } from '../../src/methods/deep-rl/actor-critic.js';
import { dqnRule, dqnSettings } from '../../src/methods/deep-rl/dqn.js';
import type { RuleOf } from '../../src/methods/deep-rl/learner.js';
import { sacRule, sacSettings } from '../../src/methods/deep-rl/sac.js';
import { traceAlone } from '../../src/methods/discovery/evaluator.js';
import { discoverySettings } from '../../src/methods/discovery/settings.js';
import { startsOf } from '../../src/worlds/define-simulator.js';
import { processorSeconds } from './memory.js';

const STANDARD = {
  ppo: { schema: ppoSettings, rule: actorCriticRule },
  a2c: { schema: a2cSettings, rule: actorCriticRule },
  dqn: { schema: dqnSettings, rule: dqnRule },
  sac: { schema: sacSettings, rule: sacRule },
};
export type Standard = keyof typeof STANDARD;

/** Whether a standard learner can take this kind of action. */
export const suits = (name: Standard, isDiscrete: boolean): boolean => name !== (isDiscrete ? 'sac' : 'dqn');

export const standardSettings = (name: Standard, given: object): object => STANDARD[name].schema.parse(given);

export const standardRule = (name: Standard, given: object, spaces: Spaces): TracedRule =>
  traceRule(
    (tracer) => (STANDARD[name].rule as RuleOf<unknown>)(tracer, spaces, standardSettings(name, given)),
    spaces,
  );

const SEARCH = discoverySettings.parse({});
/** A rule that was sized for the searched simulators may compute more on one that has more inputs. */
const LIMITS = { ...SEARCH, ban: false, ruleOperations: 10 * SEARCH.ruleOperations };

/** A rule that is given as a program, for a budget of so many steps. */
export const writtenRule = (source: string, steps: number, spaces: Spaces): Promise<TracedRule> =>
  traceAlone(toProgram(source), { ...spaces, steps, width: SEARCH.width }, LIMITS);

/** An agent that has learnt nothing. `spent` counts its training alone, so run one at a time. */
export async function startTraining(simulator: Simulator, rule: TracedRule, seed: number) {
  const agent = new Agent(rule, createRandom(seed, 'weights'));
  const [runner, random] = [await Runner.open(simulator, agent, seed), createRandom(seed, 'training')];
  const spent = { steps: 0, seconds: 0, wallSeconds: 0 };
  return {
    spent,
    async run(steps: number): Promise<void> {
      const [processor, wall] = [processorSeconds(), performance.now()];
      await runner.run(steps, random);
      spent.steps += steps;
      spent.seconds += processorSeconds() - processor;
      spent.wallSeconds += (performance.now() - wall) / 1000;
    },
    /** The mean score of its greedy actions. */
    score: async (split: 'validation' | 'test'): Promise<number> =>
      mean(await scoresOf(simulator, controllerOf(agent.freeze()), startsOf(simulator, split))),
    close: () => runner.close(),
  };
}
