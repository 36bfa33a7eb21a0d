import { parseArgs } from 'node:util';
import { z } from 'zod';
import { fail } from '../../scripts/lib/processes.js';
import { messageOf } from '../../src/core/errors.js';
import { engineSettings } from '../../src/engine/engine.js';

const number = (message: string) => z.coerce.number({ error: message });
const oneOf = <Name extends string>(names: readonly Name[]) =>
  z.enum(names, { error: `is one of ${names.join(', ')}` }).optional();

/** The kinds of value that a flag may take. Each message follows the flag's name. */
export const flag = {
  text: z.string().optional(),
  switch: z.boolean().optional(),
  count: number('takes a whole number above 0').int().min(1),
  seed: number('takes a whole number from 0').int().min(0),
  minutes: number('takes a number above 0').positive(),
  dtype: oneOf(engineSettings.shape.dtype.unwrap().exclude(['int8']).options).default('auto'),
  oneOf,
};

/** The command line's flags. A wrong one ends the benchmark with one message, before any work is done. */
export function readFlags<Shape extends z.ZodRawShape>(shape: Shape): z.output<z.ZodObject<Shape>> {
  const kinds = Object.entries(shape).map(([name, kind]) => [
    name,
    { type: kind === flag.switch ? 'boolean' : 'string' },
  ]);
  try {
    return z.object(shape).parse(parseArgs({ options: Object.fromEntries(kinds) }).values);
  } catch (error) {
    const [issue] = error instanceof z.ZodError ? error.issues : [];
    return fail(issue ? `--${issue.path.join()} ${issue.message}.` : messageOf(error), 2);
  }
}
