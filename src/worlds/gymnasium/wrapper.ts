// An evolved reward as a Python module, made from python/gym/evolved_reward.py.
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { factoryOf, toProgram } from '../../evolution/program.js';
import { pythonFolder } from '../../platform/paths.js';
import { requestOf } from './families.js';
import type { GymnasiumSettings } from './settings.js';

interface EvolvedReward {
  source: string;
  id: string;
  settings: GymnasiumSettings;
  /** The names that the program was told of. Any that a step lacks is 0. */
  facts: readonly string[];
  megabytes: number;
}

/** JSON's strings are Python's too, so no text can break out of one. Each line has its own, to be read. */
function literalOf(text: string): string {
  const lines = text.split(/(?<=\n)/).map((line) => `    ${JSON.stringify(line)}\n`);
  return `(\n${lines.join('')})`;
}

export async function wrapperModule({ source, id, settings, facts, megabytes }: EvolvedReward): Promise<string> {
  const read = async (file: string) => (await readFile(join(pythonFolder, 'gym', file), 'utf8')).replaceAll('\r', '');
  const [template, info] = [await read('evolved_reward.py'), await read('seasoned_info.py')];
  // A range, such as `action0 to action3`, is no name.
  const names = facts.filter((name) => !/\d to \w+\d$/.test(name));
  const parts: Record<string, string> = {
    'from seasoned_info import numbers_in\n': '',
    'PROGRAM = ""': `PROGRAM = ${literalOf(factoryOf(`\n${toProgram(source)}`, 'reward'))}`,
    'json.loads("{}")': `json.loads${literalOf(JSON.stringify({ ...requestOf(id, settings), facts: names, megabytes }))}`,
  };
  // In one pass, so that nothing within the program is replaced.
  const filled = template.replace(
    /from seasoned_info .*\n|PROGRAM = ""|json\.loads\("{}"\)/g,
    (part) => parts[part] ?? part,
  );
  return `${filled}\n\n${info.slice(info.indexOf('def '))}`;
}
