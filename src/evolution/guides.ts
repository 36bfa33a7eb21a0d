import type { Domain } from '../core/domain.js';

const SANDBOX =
  'The program is plain JavaScript that stands alone: no imports, files, network, timers or Date. ' +
  'Math.random() is seeded. It runs in a slow interpreter, with a cap on computation.';

export const fenced = (program: string): string => `\`\`\`js\n${program.trimEnd()}\n\`\`\``;

/** What a model must know to write a policy. */
export function policyGuide({ guide }: Domain): string {
  const contract =
    'Write a policy: a function act(now, map) that is called at each step and returns an action. ' +
    'The program starts afresh in each episode, and its top-level variables last from step to step.';
  return [guide.rules, contract, guide.policy, SANDBOX].join('\n\n');
}

/** What a model must know to write a builder. */
export function builderGuide({ guide }: Domain): string {
  const contract =
    'Write a level builder: a function build() that returns a different level on each call. ' +
    'You cannot change the rules. A level counts only if a built-in solver wins it within the limit.';
  return [guide.rules, contract, guide.level, SANDBOX].join('\n\n');
}
