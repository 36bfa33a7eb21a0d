// The method `rule`, which trains with a learning rule from a file, such as one that a search exported.

import { z } from 'zod';
import { spacesOf, type TracedRule } from '../../control/rule.js';
import { InputError } from '../../core/errors.js';
import type { Simulator } from '../../core/simulator.js';
import { readText } from '../../data/text.js';
import { failureOf, toProgram } from '../../evolution/program.js';
import { defineMethod } from '../../runs/method.js';
import { type ControlContext, controlMethod, simulatorFor, trainAlone } from '../deep-rl/learner.js';
import { count } from '../deep-rl/settings.js';
import { traceAlone } from './evaluator.js';
import { ruleLimits } from './settings.js';

const ruleSettings = z.object({
  file: z.string().min(1).optional().describe('The file of the rule, as `--as code` writes it'),
  ruleSteps: count.default(20_000).describe('The simulator steps that the rule is told it will get'),
  stepLength: count.default(1000).describe('Simulator steps in one step of the run'),
  ...ruleLimits,
});

type RuleSettings = z.output<typeof ruleSettings>;

async function traceFile(
  { file, ruleSteps: steps, ...limits }: RuleSettings,
  simulator: Simulator,
): Promise<TracedRule> {
  if (file === undefined) throw new InputError('Name the rule, as in --set file=rule.js.');
  const text = await readText(file);
  try {
    return await traceAlone(toProgram(text), { ...spacesOf(simulator), steps, width: limits.width }, limits);
  } catch (error) {
    throw new InputError(`The rule in ${file} fails. ${failureOf(error).error}`);
  }
}

/**
 * Trains a controller by the learning rule in a file. The file is traced once, and from then on the run has its graph.
 *
 * @example
 * await train({ method: rule({ file: 'rule.js' }), environment: cartpole, steps: 20 });
 */
export const rule = defineMethod({
  ...controlMethod(20),
  name: 'rule',
  description: 'A learning rule from a file, such as one that was discovered',
  settings: ruleSettings,
  async start(context: ControlContext<RuleSettings>) {
    const simulator = await simulatorFor(context, 'rule');
    return trainAlone(context, () => traceFile(context.settings, simulator));
  },
});
