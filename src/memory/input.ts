// What each of the memory's methods accepts, and the errors for what it does not.

import { z } from 'zod';
import { InputError, suggest } from '../core/errors.js';
import { fromOpenAiTools } from '../models/tools.js';
import { DEFAULT_SCOPE } from './store/store.js';
import { LONGEST_TIMER_MS } from './timing.js';
import { transcriptSchema } from './transcript.js';

export { DEFAULT_SCOPE };

/** Unlike free text, a name is compared in the store, where these characters could make two names one. */
const name = z
  .string()
  .min(1, 'must not be empty')
  .max(1000)
  .regex(/^[^\p{Cc}\p{Cs}]*$/u, 'must hold no control characters or broken surrogate pairs');
const text = z.string().regex(/\S/, 'must not be blank');
const reward = z.number('must be a number from 0 to 1').min(0, 'must be from 0 to 1').max(1, 'must be from 0 to 1');
const whole = z.number().int().min(0);
const time = z.iso.datetime({ offset: true });
const deadline = z.custom<number>((value) => typeof value === 'number' && value > 0, 'must be a number above 0');
const callback = z.custom((value) => typeof value === 'function', 'must be a function');

const call = z.object({ name: text, arguments: z.unknown().default({}) });
const correct = z.union([text, call], 'must be the right answer as text, or a call as { name, arguments }').optional();
const tools = z.record(z.string(), z.looseObject({})).optional();
const choices = z.array(z.string()).optional();
const since = z.union([z.date(), z.iso.date(), time], 'must be a Date, or a date such as 2026-03-01');

/** A log has its tools as the request did, in a list. */
const fromListed = (given: unknown): unknown => (Array.isArray(given) ? fromOpenAiTools(given) : given);

const scope = name.default(DEFAULT_SCOPE);
const filter = { scope: name.optional() };
const searching = {
  scope,
  alsoRead: z.array(name).default([]),
  limit: whole.min(1).max(1000).optional(),
  unit: name.optional(),
  choices,
};

/** Strict, because a misspelt `scope` would quietly put one tenant's text among another's. */
export const inputs = {
  name,
  text,
  reward,
  deadline,
  callback,
  correct,
  date: since,
  open: z.strictObject({
    url: z.string('must be text, such as "file:agent.db"'),
    embedder: z.unknown().optional(),
    model: z.unknown().optional(),
    redact: callback.or(z.literal(false)).optional(),
    preset: z.string().optional(),
    settings: z.object({}).optional(),
    writeLesson: callback.or(z.literal(false)).optional(),
    render: callback.optional(),
    onError: callback.optional(),
    deadlineMs: deadline.optional(),
    lockTimeoutMs: whole.max(LONGEST_TIMER_MS).optional(),
    reembed: z.boolean().optional(),
    now: callback.optional(),
  }),
  scoped: z.strictObject({ scope }),
  filter: z.strictObject(filter),
  add: z.strictObject({ scope, intent: text, lesson: text, unit: name.optional(), pinned: z.boolean().optional() }),
  search: z.strictObject({ ...searching, exceptOwn: z.boolean().optional(), sharedNotes: z.boolean().default(true) }),
  recall: z.strictObject({
    ...searching,
    id: name.optional(),
    conversation: name.optional(),
    explore: z.boolean().default(true),
    model: z.string().optional(),
    follows: z.union([name, z.array(z.string())]).optional(),
    deadlineMs: deadline.optional(),
  }),
  record: z.strictObject({
    ...filter,
    unit: name.optional(),
    transcript: transcriptSchema,
    tools,
    savedTokens: whole.optional(),
  }),
  conversation: z.strictObject({ conversation: name }),
  rewarding: z.strictObject({ ...filter, feedback: z.string().optional(), correct }),
  list: z.strictObject({
    ...filter,
    shownTo: name.nullish(),
    id: name.optional(),
    containing: z.union([z.string(), z.array(z.string()).max(100)]).optional(),
    order: z.enum(['oldest', 'newest', 'most-useful', 'least-useful']).optional(),
    limit: whole.optional(),
    offset: whole.optional(),
  }),
  edit: z.strictObject({
    scope,
    intent: text.optional(),
    lesson: text.optional(),
    pinned: z.boolean().optional(),
    replaces: z.string().optional(),
  }),
  forget: z.strictObject({ ...filter, id: name.optional(), unit: name.optional() }),
  share: z.strictObject({ scope, id: name.optional() }),
  calibrate: z.strictObject({ scope, tasks: z.array(text).optional() }),
  exportChats: z.strictObject({ ...filter, minReward: reward.default(0) }),
  report: z.strictObject({ ...filter, limit: whole.default(5), since: since.optional() }),
  // Logs and exports may carry fields of their own.
  entryRecord: z.object({
    scope,
    intent: text,
    lesson: text,
    id: name.optional(),
    utility: reward.optional(),
    outcomes: whole.optional(),
    baseline: reward.optional(),
    source: z
      .object({
        kind: z.enum(['added', 'episode']),
        recall: name.optional(),
        unit: name.optional(),
        reward: reward.optional(),
        choice: z.string().optional(),
        corrects: z.object({ choice: z.string().optional(), answer: name.optional() }).optional(),
      })
      .default({ kind: 'added' }),
    sharing: z
      .object({
        everyone: z.literal(true).optional(),
        steps: z.string().optional(),
        phrases: z.array(name).optional(),
        witness: name.nullish(),
      })
      .optional(),
    createdAt: time.optional(),
    pinned: z.boolean().optional(),
    retiredAt: time.optional(),
    history: z.array(z.object({ at: time, reward, utility: reward })).default([]),
  }),
  chatRecord: z.object({
    scope,
    messages: transcriptSchema,
    reward,
    task: text.optional(),
    feedback: z.string().optional(),
    correct: correct.catch(undefined),
    tools: z.preprocess(fromListed, tools).catch(undefined),
    choices: choices.catch(undefined),
    id: name.optional(),
    unit: name.optional(),
  }),
};

/** `what` opens the error, as in "The options of recall". */
export function check<Schema extends z.ZodType>(schema: Schema, given: unknown, what: string): z.output<Schema> {
  const result = schema.safeParse(given);
  if (result.success) return result.data;
  const problems = result.error.issues.slice(0, 3).map((issue) => {
    if (issue.code === 'unrecognized_keys' && schema instanceof z.ZodObject) {
      const [key = ''] = issue.keys;
      return `there is no "${key}". ${suggest(key, Object.keys(schema.shape))}`;
    }
    const cause = issue.message.replace(/^Invalid input: /, '');
    return issue.path.length > 0 ? `"${issue.path.join('.')}": ${cause}.` : `${cause}.`;
  });
  throw new InputError(`${what}: ${problems.join(' ')}`);
}
