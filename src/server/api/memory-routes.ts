// The routes that recall, record, reward, report and forget, within the scopes that the server keeps to.

import { z } from 'zod';
import { MOST_LISTED_CHOICES } from '../../core/model.js';
import type { Adapters } from '../../loop/adapters.js';
import type { Schedule } from '../../loop/schedule.js';
import { DEFAULT_SCOPE, inputs } from '../../memory/input.js';
import { transcriptSchema } from '../../memory/transcript.js';
import type { ForgetTarget, Memory, Recall, RecallOptions } from '../../memory/types.js';
import { BASE } from '../../memory/versions/types.js';
import { traced, type Visit } from './monitor.js';
import type { Student } from './relay.js';
import { ApiError, optional, type Route, route } from './route.js';

interface Scopes {
  scope?: string;
  alsoRead?: readonly string[];
}

/** What a server needs to apply the adapters or instructions that are made for its model. */
export interface ServedVersions {
  /** The model, as a recall is told of it. */
  fingerprint: string;
  adapters: Adapters;
  schedule: Schedule;
  /** Set where the adapters are a student's, and not the served model's own. */
  student?: Student;
}

/** With a `scope`, no request reaches past that and `alsoRead`. */
export interface ServedMemory extends Scopes {
  memory: Memory;
  /** A run that trained its model with skills after the task has them served there too. */
  followsTask?: boolean;
  versions?: ServedVersions;
}

/** The scopes that a request works in. */
export function scopesFor(asked: Scopes, served: Scopes): Required<Scopes> {
  const { scope = served.scope ?? DEFAULT_SCOPE, alsoRead = served.alsoRead ?? [] } = asked;
  const isReadable = (name: string): boolean => name === served.scope || Boolean(served.alsoRead?.includes(name));
  if (served.scope !== undefined && !(scope === served.scope && alsoRead.every(isReadable))) {
    throw new ApiError(403, `This server keeps to the scope "${served.scope}". Leave out scope and alsoRead.`);
  }
  return { scope, alsoRead };
}

/** The task's id at the end of a Response's, which also has to name that response to the upstream. */
export const taskIdIn = (id: string): string | undefined => /--(resp_[\w-]{20})$/.exec(id)?.[1];

/** A recall, of which the log, the metrics and the trace hear. */
export async function recall(
  { memory }: ServedMemory,
  task: string,
  options: RecallOptions,
  visit: Visit,
): Promise<Recall> {
  const recalled = await traced('recall', () => memory.recall(task, options));
  const { id, text, entries, control, version, error } = recalled;
  const outcome = error ? 'failed' : control ? 'withheld' : text ? 'shown' : 'empty';
  visit.note({ id, recall: outcome, entries: entries.length, ...(version !== BASE && { version }) });
  return recalled;
}

const { name, text, reward } = inputs;

export const recallOptions = {
  id: optional(name).describe(
    'Your own id for the task. Within a scope it gives the same recall, and is refused for another task or unit',
  ),
  scope: optional(name).describe('Where lessons are read and written. Default "default"'),
  alsoRead: optional(z.array(name).max(100)).describe('Further scopes to read'),
  unit: optional(name).describe("The person, who alone is shown their own words. Default: the scope's owner"),
  choices: optional(z.array(z.string()).min(1).max(MOST_LISTED_CHOICES)).describe(
    "The answers that the agent picks from. Every unit's outcomes with them count towards a suggestion",
  ),
  explore: optional(z.boolean()).describe('With false, only a choice that has worked is suggested'),
  conversation: optional(name).describe('Names the chat, so that one reward can be given for all its turns'),
};

export const recallOutcome = {
  id: z.string().describe('For record and reward'),
  control: z.boolean().describe('Whether it fell in the control group, which gets no lessons'),
  version: z.string().optional().describe('The version that is to answer. It is absent if the store failed'),
  suggestion: z.string().optional().describe('With choices: the one to give, which may be one that is worth trying'),
  scores: z.record(z.string(), z.number()).optional().describe("With choices: each one's estimated reward"),
  error: z.string().optional().describe('Why it is empty, if the store or the embedder failed'),
};

const ofRecall = {
  id: name.describe("A recall's id, or a reply's"),
  scope: optional(name).describe('The scope that the recall was made in. Default: whichever has it'),
};

/** An entry without its source, which may name another user. */
const entry = z.object({
  id: z.string(),
  scope: z.string(),
  intent: z.string().describe("Empty where it is another unit's words"),
  lesson: z.string(),
  utility: z.number(),
  outcomes: z.int(),
  similarity: z.number(),
});

const recallRoute = {
  path: '/v1/recall',
  operationId: 'recall',
  summary: 'Get lessons from similar tasks, and an id to reward',
  body: z.strictObject({
    task: text.describe('The task, as it was asked'),
    ...recallOptions,
    model: optional(z.string()).describe(
      'The model that will answer, if you can apply the adapters or instructions that were made for it',
    ),
    limit: optional(inputs.search.shape.limit.unwrap()).describe('The most entries to return'),
  }),
  result: z.object({
    ...recallOutcome,
    text: z.string().describe("The block to put before the user's message. Empty when there is nothing to show"),
    entries: z.array(entry).describe('Best first'),
    instructions: z
      .object({
        system: z.string().describe('For the end of the system prompt'),
        examples: z
          .array(z.object({ role: z.enum(['user', 'assistant']), content: z.string() }))
          .describe('Messages to follow it'),
      })
      .optional()
      .describe('Those of the version, if it has any'),
  }),
};

const recordRoute = {
  path: '/v1/record',
  operationId: 'record',
  summary: 'Store what the agent did, from which a lesson is written once there is a reward',
  body: z.strictObject({
    ...ofRecall,
    unit: optional(name).describe("With it, another unit's recall is refused"),
    transcript: z.union([z.string(), transcriptSchema], 'must be the answer as text, or a list of messages'),
  }),
  result: z.object({ id: z.string() }),
};

const rewardRoute = {
  path: '/v1/reward',
  operationId: 'reward',
  summary: 'Say how a task turned out. A repeated reward counts once, and a changed one replaces the first',
  body: z
    .strictObject({
      ...ofRecall,
      id: optional(ofRecall.id).describe("A recall's id, or a reply's"),
      conversation: optional(name).describe('In place of id: a whole chat, whose working turns share the reward'),
      reward,
      feedback: optional(z.string()).describe('Why it worked or failed'),
      correct: optional(inputs.correct.unwrap()).describe('The right answer, or the right call as { name, arguments }'),
    })
    .refine(({ id, conversation }) => (id === undefined) !== (conversation === undefined), {
      path: ['id'],
      message: 'give either this or "conversation"',
    }),
  result: z.object({ id: z.string().optional(), conversation: z.string().optional(), reward: z.number() }),
};

const group = z.object({ n: z.int(), units: z.int(), mean: z.number().nullable() });
/** JSON has no infinity. */
const bound = z.number().nullable().catch(null);

/** It leaves out the most and least useful entries, which are their units' words. */
const reportRoute = {
  path: '/v1/report',
  operationId: 'report',
  summary: 'Say whether the memory helps',
  query: z.strictObject({
    scope: name.optional().describe('Default: every scope'),
    since: z
      .union([z.iso.date(), z.iso.datetime({ offset: true })], 'must be a date such as 2026-03-01')
      .optional()
      .describe('Leaves out earlier recalls'),
  }),
  result: z.object({
    entries: z.int(),
    rewarded: z.int(),
    waiting: z.int(),
    tokens: z.number().describe('An estimate of those that notes added to prompts'),
    withholding: z.number().optional().describe('With one scope: the share of its recalls that is now withheld'),
    student: z
      .object({ requests: z.int(), share: z.number(), tokensSaved: z.number() })
      .optional()
      .describe('Once a student has answered'),
    memory: group,
    control: group,
    lift: z.object({ mean: z.number(), low: bound, high: bound }).nullable(),
  }),
};

const forgetRoute = {
  path: '/v1/forget',
  operationId: 'forget',
  summary: 'Erase an entry, a unit or a whole scope for good',
  body: z
    .strictObject({
      scope: optional(name).describe('Default "default" for an id, and every scope for a unit'),
      id: optional(name).describe("An entry's id"),
      unit: optional(name),
      // A unit that is undefined by mistake never arrives, so a scope alone cannot mean all of it.
      all: optional(z.boolean()).describe('With true, the whole of the scope'),
    })
    .refine(({ id, unit, all }) => [id, unit, all].filter(Boolean).length === 1, {
      error: 'must have one of "id", "unit" and "all": true',
    }),
  result: z.object({
    entries: z.int(),
    recalls: z.int(),
    quoting: z.int().optional(),
    versions: z
      .array(z.object({ scope: z.string(), id: z.string(), isLive: z.boolean() }))
      .optional()
      .describe('Those that were trained on it. A live one is replaced by the next round'),
  }),
};

export const memoryPaths = [recallRoute, recordRoute, rewardRoute, reportRoute, forgetRoute].map(({ path }) => path);

export function memoryRoutes(served: ServedMemory): Route[] {
  const { memory } = served;
  /** With no scope named here or by the server, the memory looks in all of them. */
  const scopeOf = (asked: Scopes): string | undefined =>
    (asked.scope ?? served.scope) && scopesFor(asked, served).scope;
  const recallIn = (id: string): string => taskIdIn(id) ?? id;

  function targetOf({ id, unit, ...asked }: z.output<typeof forgetRoute.body>): ForgetTarget {
    const scope = scopeOf(asked);
    if (id !== undefined) return { id, scope };
    if (unit !== undefined) return { unit, scope };
    if (scope !== undefined) return { scope };
    throw new ApiError(400, '"scope": name the one to forget.', { param: 'scope', code: 'invalid_value' });
  }

  return [
    route(recallRoute, async ({ task, ...options }, visit) => {
      const scopes = scopesFor(options, served);
      const recalled = await recall(served, task, { ...options, ...scopes }, visit);
      served.versions?.schedule.stir(scopes.scope);
      return { ...recalled, error: recalled.error?.message };
    }),
    route(recordRoute, async ({ id, unit, transcript, ...asked }, visit) => {
      visit.note({ id: recallIn(id) });
      await memory.record(recallIn(id), { scope: scopeOf(asked), unit, transcript });
      return { id };
    }),
    route(rewardRoute, async ({ id, conversation, reward, feedback, correct, ...asked }, visit) => {
      const target = id === undefined ? { conversation: conversation as string } : recallIn(id);
      visit.note({ id: id && recallIn(id) });
      await memory.reward(target, reward, { scope: scopeOf(asked), feedback, correct });
      visit.note({ reward });
      // Stirring every scope for each reward that names none would cost as much as there are scopes.
      served.versions?.schedule.stir(scopeOf(asked) ?? DEFAULT_SCOPE);
      return { id, conversation, reward };
    }),
    route(reportRoute, ({ since, ...asked }) => memory.report({ scope: scopeOf(asked), since, limit: 0 })),
    route(forgetRoute, (body, { recent }) => {
      const target = targetOf(body);
      return memory.forget(target).finally(() => {
        recent.forget(target);
        served.versions?.schedule.stir(target.scope);
      });
    }),
  ];
}
