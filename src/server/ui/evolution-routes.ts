import { type Context, Hono } from 'hono';
import { z } from 'zod';
import { candidatesOf, evolutionOf } from './evolution-files.js';
import { pairing, replayOf, replaysOf } from './replays.js';
import { named, queryOf } from './requests.js';
import type { RunFinder } from './run-finder.js';

const dated = z.object({ generation: z.coerce.number().int() });

/** Each file has its own route, so that one which is damaged does not hide the others. */
export function evolutionRoutes(finder: RunFinder): Hono {
  const runOf = (context: Context) => finder.named(queryOf(named, context).run);
  return new Hono()
    .get('/archive', async (context) => context.json(await evolutionOf(await runOf(context))))
    .get('/candidates', async (context) =>
      context.json(await candidatesOf(await runOf(context), queryOf(dated, context).generation)),
    )
    .get('/replays', async (context) => context.json(await replaysOf(await runOf(context))))
    .get('/replay', async (context) => context.json(await replayOf(await runOf(context), queryOf(pairing, context))));
}
