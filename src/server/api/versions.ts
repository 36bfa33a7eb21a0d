// Serves a scope's versions: each request is answered by the version that its recall names, or by a student that is sure.
import { z } from 'zod';
import { InputError, messageOf, OverrunError } from '../../core/errors.js';
import type { Message } from '../../core/model.js';
import type { Warn } from '../../core/progress.js';
import type { Loaded } from '../../loop/adapters.js';
import { setupOf } from '../../loop/examples.js';
import { inputs } from '../../memory/input.js';
import { contextOf } from '../../memory/memory.js';
import { BASE } from '../../memory/versions/types.js';
import type { Chat } from './chat.js';
import { type ServedMemory, type ServedVersions, scopesFor } from './memory-routes.js';
import { chat as completions, toolsOf } from './protocols.js';
import type { Outgoing, Reply } from './relay.js';
import { ApiError, type Exchange, type Route, route } from './route.js';

/** Does the work with a version. If that cannot be loaded, as when it has just been erased, the base version answers. */
export async function withVersion<T>(
  { adapters }: ServedVersions,
  { scope, version }: { scope: string; version: string },
  warn: Warn,
  work: (loaded: Loaded) => Promise<T>,
): Promise<T> {
  let isLoaded = false;
  return adapters
    .with(scope, version, (loaded) => {
      isLoaded = true;
      return work(loaded);
    })
    .catch((error) => {
      if (isLoaded) throw error;
      warn(`${version} could not be loaded, so ${BASE} answers. ${messageOf(error)}`);
      return work({});
    });
}

/**
 * The student's reply, if it is sure of one. It reads the request as it came, with no notes, as it was trained. It takes
 * only chat completions: the next request of another protocol may name a reply that the teacher never gave.
 */
export async function studentsReply(
  { memory, versions }: ServedMemory,
  { adapter, weights }: Loaded,
  chat: Chat,
  { choices, ...outgoing }: Outgoing & { choices?: readonly string[] },
  exchange: Exchange,
): Promise<{ reply: Reply; tokens: number } | undefined> {
  const [student, terms] = [versions?.student, weights?.student];
  if (!student || !terms || outgoing.protocol !== completions) return undefined;
  // The log has the app's words as they were redacted.
  const { redact } = contextOf(memory);
  const system = chat.messages.filter(({ role }) => role === 'system');
  const redacted = await Promise.all(
    system.map(async (one): Promise<Message> => ({ ...one, content: await redact(one.content) })),
  );
  if (!terms.setups.includes(setupOf(redacted, toolsOf(outgoing.body), choices))) return undefined;
  return student.answerIfSure({ ...outgoing, adapter }, exchange, terms).catch((error) => {
    exchange.signal.throwIfAborted();
    // What the student cannot honour, such as a picture, is the teacher's as a matter of course.
    if (!(error instanceof ApiError || error instanceof InputError || error instanceof OverrunError))
      contextOf(memory).report(error);
    return undefined;
  });
}

const score = z.object({ mean: z.number(), low: z.number(), high: z.number(), n: z.int() });

const versionsRoute = {
  path: '/v1/versions',
  operationId: 'listVersions',
  summary: "List a scope's versions, oldest first",
  query: z.strictObject({ scope: inputs.name.optional().describe('Default "default"') }),
  result: z.object({
    versions: z.array(
      z.looseObject({
        id: z.string(),
        kind: z.enum(['base', 'instructions', 'weights']),
        status: z.enum(['candidate', 'canary', 'live', 'retired', 'rejected']),
        share: z.number().describe('The share of new conversations that it gets'),
        lift: score.nullable().describe("Its mean reward less its parent's, in its canary"),
      }),
    ),
    isLearning: z.boolean().describe('Whether this server has a round under way or due, or outcomes still to look at'),
  }),
};

export const versionsPath = versionsRoute.path;

export const versionRoutes = (served: ServedMemory): Route[] => [
  route(versionsRoute, async (asked) => {
    const { scope } = scopesFor(asked, served);
    const isLearning = served.versions?.schedule.isBusy(scope) ?? false;
    // Where a model's folder lies is no business of a client's, and nor is the prompt.
    const versions = (await served.memory.versions({ scope })).map(
      ({ weights: _, instructions: __, ...version }) => version,
    );
    return { versions, isLearning };
  }),
];
