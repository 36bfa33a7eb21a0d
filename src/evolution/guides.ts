import type { Domain } from '../core/domain.js';
import type { SandboxSettings } from './limits.js';

export function sandboxGuide({ programOperations, programMegabytes }: SandboxSettings, span: string): string {
  return (
    'The program is strict-mode JavaScript that stands alone: no imports, files, network, timers, Date or ' +
    `structuredClone. Math.random() is seeded. It runs in a slow interpreter, with ${programMegabytes} MB and ` +
    `${programOperations} operations (loop turns, branches and calls) for ${span}.`
  );
}

export const fenced = (program: string): string => `\`\`\`js\n${program.trimEnd()}\n\`\`\``;

/** What a model must know to write a policy. */
export function policyGuide({ guide }: Domain, limits: SandboxSettings): string {
  const contract =
    'Write a policy: a function act(now, map) that is called at each step and returns an action. ' +
    'The program starts afresh in each episode, and its top-level variables last from step to step.';
  return [guide.rules, contract, guide.policy, sandboxGuide(limits, 'all the steps of an episode together')].join(
    '\n\n',
  );
}

/** What a model must know to write a builder. */
export function builderGuide({ guide }: Domain, limits: SandboxSettings): string {
  const contract =
    'Write a level builder: a function build() that returns a random level. The program starts afresh for each. ' +
    'You cannot change the rules. A level counts only if a built-in solver wins it within the limit.';
  return [guide.rules, contract, guide.level, sandboxGuide(limits, 'each level')].join('\n\n');
}
