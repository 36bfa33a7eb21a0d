import { at } from '../../core/arrays.js';
import { factoryOf, toProgram } from '../../evolution/program.js';
import type { Archive } from './archive.js';

/** An ES module with no imports. */
export function agentModule({ domain, policies, mixture }: Archive): string {
  const members = policies.flatMap(({ id, source }, index) => {
    const weight = at(mixture, index);
    const start = factoryOf(`\n${toProgram(source)}`, 'act');
    return weight > 0 ? `  { id: ${JSON.stringify(id)}, weight: ${weight}, start: ${start} },` : [];
  });
  return `// Evolved by Seasoned. No person wrote these policies, and here no sandbox holds them: read them before you run them.

export const domain = ${JSON.stringify(domain)};

export const policies = [
${members.join('\n')}
];

/** Draws a policy for one episode, and returns its act(now, map). */
export default function createAgent(random = Math.random) {
  let rest = random();
  return (policies.find(({ weight }) => (rest -= weight) < 0) ?? policies.at(-1)).start();
}
`;
}
