// The methods of an open memory.

import { at } from '../core/arrays.js';
import { InputError } from '../core/errors.js';
import { createRandom } from '../core/random.js';
import { type Context, checkRedactor } from './context.js';
import { Episodes } from './episodes.js';
import { calibratedThreshold } from './evidence.js';
import { check, DEFAULT_SCOPE, inputs } from './input.js';
import { LessonWriter } from './lessons/writer.js';
import { liftOf, withheldShare } from './lift.js';
import { forget } from './privacy/forgetting.js';
import { search } from './recall.js';
import { destinationOf } from './store/open.js';
import { LONGEST_LEAP_MS } from './store/retention.js';
import { closedError } from './store/store.js';
import { draftEntries, exportChats, exportEntries, importRecords } from './transfer.js';
import type { ForgetTarget, Memory } from './types.js';
import { BASE, type Version } from './versions/types.js';

const CALIBRATION_SAMPLE = 500;

type Inner = Context & { episodes: Episodes };

const contexts = new WeakMap<Memory, Inner>();

/** For the loop, which works on a memory's store and needs more than users do. */
export function contextOf(memory: Memory): Inner {
  const context = contexts.get(memory);
  if (!context) throw new InputError('`memory` must be an open memory, as in await openMemory({ url }).');
  return context;
}

async function versionsIn({ store, now }: Context, scope: string): Promise<Version[]> {
  const stored = (await store.versions({ scope })).map(({ readTo: _, trainedTo: __, ...version }) => version);
  const createdAt = new Date(now()).toISOString();
  return stored.length > 0
    ? stored
    : [{ id: BASE, kind: 'base', status: 'live', share: 1, lift: null, scope, createdAt }];
}

async function calibrate(context: Context, scope: string, tasks: readonly string[] | undefined): Promise<number> {
  const { store, embeddings, redact } = context;
  const sample = tasks && createRandom('calibration').shuffle(tasks).slice(0, CALIBRATION_SAMPLE);
  await store.checkEmbedder({ embedder: embeddings.name });
  const vectors = sample
    ? (await embeddings.many(await Promise.all(sample.map(redact)))).map(({ vector }) => vector)
    : await store.sampleVectors({ scope, limit: CALIBRATION_SAMPLE });
  if (vectors.length < 2) {
    throw new InputError(
      `Calibration needs at least two tasks, and has ${vectors.length}. Give some typical \`tasks\`.`,
    );
  }
  const threshold = calibratedThreshold(vectors);
  await store.setThreshold({ scope, threshold });
  return threshold;
}

function targetOf(given: ForgetTarget): { scope?: string; id?: string; unit?: string } {
  const { scope, id, unit } = check(inputs.forget, given, 'What to forget');
  // `{ scope, id: undefined }` is a slip, and must not be taken for the whole scope.
  const named = ['id', 'unit'].filter((key) => key in given);
  if (id !== undefined && unit === undefined) return { scope: scope ?? DEFAULT_SCOPE, id };
  if (unit !== undefined && id === undefined) return { scope, unit };
  if (scope !== undefined && named.length === 0) return { scope };
  throw new InputError('Name one thing to forget: { id, scope }, { unit } or { scope }, with no undefined id or unit.');
}

/** Checks every call's input, and hands the work on. */
export function createMemory(context: Context): Memory {
  const { store, embeddings, settings, pending, redactEdit, now } = context;
  const writer = new LessonWriter(context);
  const episodes = new Episodes(context, writer);
  let closing: Promise<void> | undefined;

  /** Makes a method that `flush` and `close` wait for, and that reports bad input by rejecting. */
  const method =
    <Given extends unknown[], Result>(work: (...given: Given) => Promise<Result>) =>
    async (...given: Given): Promise<Result> => {
      if (closing) throw closedError();
      return pending.track(work(...given));
    };
  const recallId = (id: unknown): string => check(inputs.name, id, "The recall's id");
  const entryId = (id: unknown): string => check(inputs.name, id, "The entry's id");
  const versionId = (id: unknown): string => check(inputs.name, id, "The version's id");
  const scopeIn = (options: unknown, of: string): string => check(inputs.scoped, options, `The options of ${of}`).scope;

  const memory: Memory = {
    settings: Object.freeze(settings),
    add: method(async (given) => {
      const { unit, ...entry } = check(inputs.add, given, 'The entry');
      await checkRedactor(context);
      const source = { kind: 'added' as const, ...(unit !== undefined && { unit }) };
      const drafts = await draftEntries(context, [{ ...entry, source, history: [] }]);
      return store.addEntry({ draft: at(drafts, 0), now: now() });
    }),
    recall: method((task, options = {}) =>
      episodes.recall(check(inputs.text, task, 'The task'), check(inputs.recall, options, 'The options of recall')),
    ),
    search: method((task, options = {}) =>
      search(context, check(inputs.text, task, 'The task'), check(inputs.search, options, 'The options of search')),
    ),
    record: method((id, options) => {
      const { scope, ...recorded } = check(inputs.record, options, 'The options of record');
      return episodes.record({ scope, id: recallId(id) }, recorded);
    }),
    reward: method((given, reward, options = {}) => {
      const { scope, ...said } = check(inputs.rewarding, options, 'The options of reward');
      const target =
        typeof given === 'object' ? check(inputs.conversation, given, 'What to reward') : { id: recallId(given) };
      return episodes.reward({ ...target, scope }, check(inputs.reward, reward, 'The reward'), said);
    }),
    list: method((options = {}) => store.listEntries(check(inputs.list, options, 'The options of list'))),
    scopes: method(() => store.scopes()),
    history: method((id, options = {}) =>
      store.history({ id: entryId(id), ...check(inputs.scoped, options, 'The options of history') }),
    ),
    edit: method(async (id, changes) => {
      const { scope, pinned, replaces, ...given } = check(inputs.edit, changes, 'The changes');
      if (given.intent ?? given.lesson) await checkRedactor(context);
      const [old] = await store.listEntries({ scope, id: entryId(id) });
      const text = given.intent && (await redactEdit(given.intent, old?.intent));
      const lesson = given.lesson && (await redactEdit(given.lesson, old?.lesson));
      if ((text ?? lesson ?? pinned) === undefined)
        throw new InputError('Give a new `intent` or `lesson`, or `pinned`.');
      const intent = text === undefined ? undefined : { text, embedding: await embeddings.one(text) };
      return store.editEntry({ scope, id, intent, lesson, pinned, replaces, now: now() });
    }),
    forget: method((target) => forget(context, targetOf(target))),
    rewind: method((given, options = {}) => {
      const date = new Date(check(inputs.date, given, 'The date to rewind to'));
      const { scope } = check(inputs.scoped, options, 'The options of rewind');
      if (date.getTime() > now())
        throw new InputError(`${date.toISOString()} is in the future. Give a date that has passed.`);
      return store.rewind({ scope, date: date.getTime(), settings, now: now() });
    }),
    share: method((target) => {
      const { scope, id } = check(inputs.share, target, 'What to share');
      if ('id' in target && id === undefined)
        throw new InputError('Give an id to share, or leave `id` out altogether.');
      return store.share({ scope, id });
    }),
    calibrate: method((options = {}) => {
      const { scope, tasks } = check(inputs.calibrate, options, 'The options of calibrate');
      return calibrate(context, scope, tasks);
    }),
    import: method(async (records, options = {}) => {
      const { scope } = check(inputs.filter, options, 'The options of import');
      if (typeof records !== 'object' || !records || !(Symbol.iterator in records || Symbol.asyncIterator in records)) {
        throw new InputError('`import` takes a list or other iterable of records. Read and parse a file first.');
      }
      await checkRedactor(context);
      const result = await importRecords(context, records, scope);
      await writer.run();
      return result;
    }),
    export: (options = {}) => exportEntries(context, check(inputs.filter, options, 'The options of export').scope),
    exportChats(options = {}) {
      const { scope, minReward } = check(inputs.exportChats, options, 'The options of exportChats');
      return exportChats(context, scope, minReward);
    },
    copyTo: method((target) => store.copyTo(destinationOf(check(inputs.name, target, 'The path of the copy')))),
    report: method(async (options = {}) => {
      const { scope, limit, since } = check(inputs.report, options, 'The options of report');
      const start = since === undefined ? undefined : new Date(since).getTime();
      const { draws, record, ...summary } = await store.summary({ scope, limit, since: start, now: now() });
      const withholding = record && (settings.controlShare ?? withheldShare(record));
      return { ...summary, ...(withholding !== undefined && { withholding }), ...liftOf(draws) };
    }),
    versions: method((options = {}) => versionsIn(context, scopeIn(options, 'versions'))),
    approve: method((id, options = {}) =>
      store.approve({ id: versionId(id), scope: scopeIn(options, 'approve'), now: now() }),
    ),
    promote: method((id, options = {}) =>
      store.promote({ id: versionId(id), scope: scopeIn(options, 'promote'), now: now() }),
    ),
    rollBack: method((id, options = {}) =>
      store.rollBack({ id: id === undefined ? id : versionId(id), scope: scopeIn(options, 'rollBack'), now: now() }),
    ),
    async flush() {
      if (closing) return closing;
      await pending.settled();
      if (!closing) pending.start(episodes.upkeep(LONGEST_LEAP_MS));
      await pending.settled();
    },
    close() {
      context.refresher.stop();
      closing ??= pending.settled().then(() => store.close());
      return closing;
    },
  };
  contexts.set(memory, Object.assign(context, { episodes }));
  return memory;
}
