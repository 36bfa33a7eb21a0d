// The routes that show how a store's scope is faring, change its live version, and correct its failures.
import { Hono } from 'hono';
import { HTTPException } from 'hono/http-exception';
import pLimit from 'p-limit';
import { z } from 'zod';
import { tryJson } from '../../core/json.js';
import { versionNamed } from '../../loop/describe.js';
import { hasStoresEmbedder } from '../../memory/context.js';
import { check, inputs } from '../../memory/input.js';
import { contextOf } from '../../memory/memory.js';
import type { Memory } from '../../memory/types.js';
import { BASE } from '../../memory/versions/types.js';
import type { Corrected, Failure, Live } from './api.js';
import type { Memories } from './memory-routes.js';
import { bodyOf, queryOf } from './runs.js';

const MOST_FAILURES = 20;

const store = z.object({ memory: z.string() });
const scoped = store.extend({ scope: inputs.name });
/** `status` and `live` are what the person saw: the version's status, and the live version's id. */
const change = scoped.extend({
  id: inputs.name,
  action: z.enum(['approve', 'promote', 'rollBack']),
  status: z.string(),
  live: z.string(),
});
/** `replaces` is the correction that the person saw, if any. */
const correction = scoped.extend({ id: inputs.name, text: inputs.text, replaces: z.unknown().optional() });
/** `ids` is a list in JSON. */
const held = scoped.extend({ ids: z.string().transform(tryJson).pipe(inputs.name.array().max(MOST_FAILURES)) });
const call = z.object({ name: z.string(), arguments: z.unknown() });

function failuresIn(memory: Memory, scope: string, id?: string): Promise<Failure[]> {
  const { store, settings, now } = contextOf(memory);
  return store.failures({ scope, id, limit: MOST_FAILURES, successReward: settings.successReward, now: now() });
}

async function liveOf(memory: Memory, scope: string): Promise<Live> {
  return {
    ...(await contextOf(memory).store.timeline({ scope })),
    versions: await memory.versions({ scope }),
    report: await memory.report({ scope, limit: 0 }),
    failures: await failuresIn(memory, scope),
  };
}

/** What an action does depends on the versions' state, which the gate may have changed since the page was drawn. */
async function changeVersion(memory: Memory, { scope, id, action, ...seen }: z.output<typeof change>): Promise<void> {
  const versions = await memory.versions({ scope });
  const { status } = versionNamed(versions, id, scope);
  const live = versions.find((version) => version.status === 'live')?.id ?? BASE;
  if (status !== seen.status || live !== seen.live) {
    const now = id === live ? `${id} is now live` : `The status of ${id} is now "${status}", and ${live} is live`;
    throw new HTTPException(409, { message: `${now}. Nothing was changed: look again.` });
  }
  await memory[action](id, { scope });
}

/** The reward and the feedback stay as they were given. */
async function correct(memory: Memory, { scope, id, text, replaces }: z.output<typeof correction>): Promise<Corrected> {
  const [failure] = await failuresIn(memory, scope, id);
  if (!failure) throw new HTTPException(404, { message: 'That reply has been rated again, or is no longer kept.' });
  if (JSON.stringify(failure.correction) !== JSON.stringify(replaces)) {
    throw new HTTPException(409, { message: 'Somebody has corrected it since you read it, so yours was not saved.' });
  }
  const right = (failure.reply?.toolCalls && call.safeParse(tryJson(text)).data) || text.trim();
  const [context, said] = [contextOf(memory), check(inputs.rewarding, { correct: right }, 'The correction')];
  await context.pending.track(context.episodes.reward({ id, scope }, failure.reward, { correct: said.correct }, true));
  return { isLearnt: (await hasStoresEmbedder(context)) && !(await context.store.guards()).ownWriter };
}

export function liveRoutes(memories: Memories): Hono {
  // In turn, so that each change is checked against what the last one left.
  const [versionsInTurn, correctionsInTurn] = [pLimit(1), pLimit(1)];
  return new Hono()
    .get('/scopes', async (context) =>
      context.json(await contextOf(memories.toChange(queryOf(store, context).memory)).store.scopesInUse()),
    )
    .get('/scope', async (context) => {
      const { memory, scope } = queryOf(scoped, context);
      return context.json(await liveOf(memories.toChange(memory), scope));
    })
    .get('/failures', async (context) => {
      const { memory, scope, ids } = queryOf(held, context);
      const found = await Promise.all(ids.map((id) => failuresIn(memories.toChange(memory), scope, id)));
      return context.json(found.flat());
    })
    .post('/version', async (context) => {
      const asked = await bodyOf(change, context);
      await versionsInTurn(() => changeVersion(memories.toChange(asked.memory), asked));
      return context.json({ id: asked.id });
    })
    .post('/correction', async (context) => {
      const asked = await bodyOf(correction, context);
      return context.json(await correctionsInTurn(() => correct(memories.toChange(asked.memory), asked)));
    });
}
