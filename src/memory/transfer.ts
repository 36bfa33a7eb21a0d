// Imports and exports: entries with their histories, and logged chats.
import type { z } from 'zod';
import { at, clamp, sum } from '../core/arrays.js';
import { InputError } from '../core/errors.js';
import { fieldsOf } from '../core/json.js';
import type { ToolDescriptions } from '../core/model.js';
import { describeTools } from '../core/tools.js';
import { withLastCorrections } from './chats.js';
import { type Context, cleanText } from './context.js';
import { firstStanding } from './evidence.js';
import { check, inputs } from './input.js';
import { lastTaskOf, taskOf } from './lessons/work.js';
import { isOperators, sharingOfText } from './privacy/sharing.js';
import { choicesOf } from './recall.js';
import { type ChatDraft, checkLength, type EntryDraft, pages } from './store/store.js';
import { cleanCorrection, cleanTools, cleanTranscript } from './transcript.js';
import type { ChatRecord, EntryRecord, ImportResult } from './types.js';
import { digestOf, newId, unitIn } from './units.js';

export const FORMAT = 'seasoned-memory';
const VERSION = 1;
const BATCH = 1024;
/** Each transaction rewrites much of the index of digests, so a long import moves on to larger ones. */
const LARGEST_BATCH = 16_384;

type GivenEntry = z.output<typeof inputs.entryRecord>;
/** `opening` is what its id is made from, which a correction must not change. */
type GivenChat = z.output<typeof inputs.chatRecord> & { task: string; opening: string };
type ToolCleaner = (tools: ToolDescriptions) => Promise<ToolDescriptions>;

export async function draftEntries(context: Context, given: readonly GivenEntry[]): Promise<EntryDraft[]> {
  const { redact, settings, now } = context;
  const intents = await Promise.all(given.map(({ intent }) => redact(intent)));
  const lessons = await Promise.all(given.map(({ lesson }) => redact(lesson)));
  const embeddings = await context.embeddings.many(intents);
  const first = firstStanding(settings);
  return given.map(({ id = newId(), scope, source, createdAt, history, pinned, retiredAt, ...known }, index) => {
    const { utility = first.utility, baseline = first.baseline } = known;
    const outcomes = Math.max(known.outcomes ?? 0, history.length);
    const totalReward = sum(history.map(({ reward }) => reward)) + utility * (outcomes - history.length);
    const text = { intent: at(intents, index), lesson: at(lessons, index), embedding: at(embeddings, index) };
    const standing = { utility, outcomes, totalReward, baseline, absences: 0 };
    const sharing = known.sharing ?? (isOperators(source) ? {} : sharingOfText(text.lesson));
    const time = createdAt ? Date.parse(createdAt) : now();
    return { id, scope, source, sharing, history, standing, createdAt: time, pinned, retiredAt, ...text };
  });
}

async function draftChat(context: Context, chat: GivenChat, cleanedTools: ToolCleaner): Promise<ChatDraft> {
  checkLength('The transcript', chat.messages);
  const clean = (text: string): Promise<string> => cleanText(context, text);
  const { scope, unit, reward } = chat;
  const [task, transcript] = [await clean(chat.task), await cleanTranscript(chat.messages, clean)];
  const feedback = chat.feedback === undefined ? undefined : await clean(chat.feedback);
  const correction = await cleanCorrection(chat.correct, clean);
  const opening = chat.opening === chat.task ? task : await clean(chat.opening);
  const id = chat.id ?? digestOf(opening, transcript, reward, feedback, unit);
  const [tools, choices] = [chat.tools && (await cleanedTools(chat.tools)), await choicesOf(context, chat)];
  const choosing = choices && { choices, explore: false };
  return { scope, id, unit, task, transcript, reward, feedback, correction, tools, choosing };
}

/** Most chats of a log have the same tools, which are cleaned once. */
function toolCleaner(context: Context): ToolCleaner {
  const cleaned = new Map<string, Promise<ToolDescriptions>>();
  return (tools) => {
    const key = digestOf(describeTools(tools));
    const result = cleaned.get(key) ?? cleanTools(tools, (text) => cleanText(context, text));
    cleaned.set(key, result);
    return result;
  };
}

export function readRecord(record: unknown, place: string): GivenEntry | GivenChat {
  const fields = fieldsOf(record);
  // First, since a later version may have other fields.
  if (fields.format === FORMAT && fields.version !== VERSION) {
    throw new InputError(`${place} is not in version ${VERSION} of the export format. Upgrade Seasoned to read it.`);
  }
  if (!('messages' in fields || 'intent' in fields)) {
    throw new InputError(`${place} is neither an entry { intent, lesson } nor a chat { messages, reward }.`);
  }
  const unit = unitIn(fields);
  if (!('messages' in fields)) {
    const entry = check(inputs.entryRecord, record, place);
    const isNamed = unit !== undefined && entry.source.unit === undefined;
    return isNamed ? { ...entry, source: { ...entry.source, unit: check(inputs.name, unit, place) } } : entry;
  }
  const chat = check(inputs.chatRecord, { ...fields, unit }, place);
  const opening = chat.task ?? taskOf(chat.messages);
  if (opening === undefined) throw new InputError(`${place} has no user message. Add one, or give its "task".`);
  // A correction stands in place of the last reply, so it answers the last request.
  const task = chat.task ?? (chat.correct === undefined ? opening : lastTaskOf(opening, chat.messages));
  return { ...chat, task, opening };
}

/** A bad record stops it, and earlier batches stay. Importing the corrected records again repeats none of them. */
export async function importRecords(
  context: Context,
  records: Iterable<unknown> | AsyncIterable<unknown>,
  scope: string | undefined,
): Promise<ImportResult> {
  const { store, now } = context;
  const result = { entries: 0, chats: 0, duplicates: 0, evicted: 0 };
  const write = async (drafts: EntryDraft[], chats: ChatDraft[]): Promise<void> => {
    const { added, evicted } = await store.addEntries({ drafts, now: now() });
    const newChats = chats.length > 0 ? await store.addChats({ drafts: chats, now: now() }) : 0;
    result.entries += added;
    result.evicted += evicted;
    result.chats += newChats;
    result.duplicates += drafts.length - added + chats.length - newChats;
  };

  // The store writes one batch while the next is read and embedded.
  let writing = Promise.resolve();
  const send = async (batch: (GivenEntry | GivenChat)[]): Promise<void> => {
    const [entries, logged] = [batch.filter((item) => 'intent' in item), batch.filter((item) => 'messages' in item)];
    const drafts = await draftEntries(context, entries);
    const cleanedTools = toolCleaner(context);
    const chats = await Promise.all(withLastCorrections(logged).map((chat) => draftChat(context, chat, cleanedTools)));
    await writing;
    writing = context.pending.track(write(drafts, chats));
  };

  await store.checkEmbedder({ embedder: context.embeddings.name });
  try {
    const batch: (GivenEntry | GivenChat)[] = [];
    let count = 0;
    for await (const record of records) {
      const item = readRecord(record, `Record ${++count}`);
      const size = 'messages' in item ? BATCH : clamp(count / 2, BATCH, LARGEST_BATCH);
      if (batch.push({ ...item, scope: scope ?? item.scope }) >= size) await send(batch.splice(0));
    }
    if (batch.length > 0) await send(batch);
  } finally {
    await writing;
  }
  return result;
}

export async function* exportEntries({ store }: Context, scope: string | undefined): AsyncIterable<EntryRecord> {
  for await (const page of pages((after) => store.entryPage({ scope, after, limit: BATCH }))) {
    for (const { item } of page) yield { format: FORMAT, version: VERSION, ...item };
  }
}

export async function* exportChats(
  { store, now }: Context,
  scope: string | undefined,
  minReward: number,
): AsyncIterable<ChatRecord> {
  for await (const page of pages((after) => store.chatPage({ scope, minReward, now: now(), after, limit: BATCH }))) {
    for (const { item } of page) yield item;
  }
}
