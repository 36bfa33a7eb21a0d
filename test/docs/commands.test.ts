// Every `seasoned` command that a manual shows, in a shell sample or at the head of an example.
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { findEnvironment, findMethod } from '../../src/cli/catalog.js';
import { assign } from '../../src/cli/flags.js';
import { createProgram } from '../../src/cli/program.js';
import { resolveSettings } from '../../src/core/settings.js';
import { withPreset } from '../../src/runs/options.js';
import { replaySettings } from '../../src/runs/replay/index.js';
import { runSettings } from '../../src/runs/settings.js';
import { commandsIn, type Manual, manuals, projectOf, wordsOf } from './manuals.js';

const linesIn = (path: string, text: string): string[] =>
  path.endsWith('.md') ? commandsIn(text) : (text.match(/(?<=^\/\/.* seasoned )train .+/gm) ?? []);

const commandsOf = ({ files }: Manual) =>
  Object.entries(files).flatMap(([path, text]) =>
    linesIn(path, text).map((line) => ({ path, line: line.replace(' --help', '').replace(/\s+/g, ' ').trim() })),
  );

/** Reads a command line as the program does, and stops where it would begin to work. */
async function parsed(line: string) {
  const stop = new Error('The command was understood.');
  let found = { name: '', operands: [] as string[], flags: {} as { set?: string[]; preset?: string } };
  await createProgram({} as never)
    .hook('preAction', (_, command) => {
      found = { name: command.name(), operands: command.args, flags: command.opts() };
      throw stop;
    })
    .parseAsync(wordsOf(line), { from: 'user' })
    .catch((error) => error === stop || Promise.reject(error));
  return found;
}

describe.each(manuals)('$name', (manual) => {
  const commands = commandsOf(manual);
  const located = (name: string): string => (/^(\.\/)?examples\//.test(name) ? join(projectOf(manual), name) : name);

  it('shows commands', () => expect(commands.length).toBeGreaterThan(50));

  // Most need data, a server or minutes, so they are checked up to the point of reading those.
  it.each(commands)('$path: seasoned $line', async ({ line }) => {
    const { name, operands, flags } = await parsed(line);
    expect(line.split(' ')).toContain(name);
    if (!['train', 'eval', 'tasks', 'play', 'replay'].includes(name)) return;
    const [methodName, environmentName] =
      name === 'train' ? [operands[0], operands[1] ?? 'dataset'] : [undefined, operands[0]];
    // A run folder or a file of the reader's own brings settings that cannot be known here.
    if (!environmentName || /^\.\/(?!examples)/.test(environmentName)) return;
    const environment = (await findEnvironment(located(environmentName))).value;
    const method = methodName && (await findMethod(located(methodName))).value;
    const run = name === 'replay' ? replaySettings : runSettings;
    const schemas = { env: environment.settings, method: method?.definition.settings, run };
    for (const [owner, values] of Object.entries(assign(flags.set, schemas))) {
      if (Object.keys(values).length > 0) resolveSettings(schemas[owner], values, owner);
    }
    if (method) withPreset({ method, environment, preset: flags.preset });
  });
});
