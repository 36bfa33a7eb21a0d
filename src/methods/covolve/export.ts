import { existsSync } from 'node:fs';
import { dirname } from 'node:path';
import { at } from '../../core/arrays.js';
import { InputError } from '../../core/errors.js';
import { factoryOf, toProgram } from '../../evolution/program.js';
import { makeFolder, writeWhole } from '../../runs/files.js';
import type { RunFolder } from '../../runs/folder.js';
import { type Archive, archiveOf } from './archive.js';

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

/** Writes a run's agent, and returns how many policies it draws from. */
export async function exportAgent(run: RunFolder, out: string): Promise<number> {
  const archive = await archiveOf(run);
  if (existsSync(out)) throw new InputError(`${out} already exists. Choose a new file for --out.`);
  await makeFolder(dirname(out));
  await writeWhole(out, agentModule(archive));
  return archive.mixture.filter((weight) => weight > 0).length;
}
