// What the memory asks of a database.

import { at, sum } from '../../core/arrays.js';
import { InputError } from '../../core/errors.js';
import type { Message, ToolDescriptions } from '../../core/model.js';
import { counted } from '../../core/text.js';
import type { Advice, ChoiceOutcome } from '../choices.js';
import { isHarmful, type Standing } from '../evidence.js';
import type { Draw, TrackRecord } from '../lift.js';
import type { Passage, Quotation } from '../privacy/quotes.js';
import type { MemorySettings } from '../settings.js';
import type {
  ChatRecord,
  Correction,
  Entry,
  EntryOutcome,
  Erased,
  ListOptions,
  MemoryReport,
  RecalledEntry,
  Rewound,
  Sharing,
} from '../types.js';
import { digestOf } from '../units.js';
import type { Assignment, VersionStore, Visitor } from '../versions/store.js';
import type { DEFAULT_GUARDS } from './retention.js';

const MOST_CHARACTERS = 50_000_000;

/** Refuses, before the long wait for its redaction, more text than one row should hold. */
export function checkLength(what: string, texts: readonly { content: string }[]): void {
  if (sum(texts.map(({ content }) => content.length)) <= MOST_CHARACTERS) return;
  throw new InputError(`${what} is longer than ${counted(MOST_CHARACTERS, 'character')}. Give a part of it.`);
}

/** A learned entry of the same unit, for the same task. */
interface Sibling {
  key: number;
  standing: Standing;
  /** A digest of what its episode showed. */
  gist: string;
}

/** How much of a task is embedded and kept. It is within the input limit of the common hosted models. */
export const INTENT_CHARACTERS = 6000;
const LESSONS_PER_TASK = 3;
const OUTCOMES_PER_CHOICE = 10;

/** Tasks are the same only if their text is: sums that differ by a digit can have all but equal vectors. */
export const taskDigest = (task: string): string => digestOf(task.trim().normalize());

/** Into an entry that says the same, or into a new one that evicts the least useful of too many. */
export function fileLesson(
  lesson: { gist: string; success: boolean },
  siblings: readonly Sibling[],
): { mergeInto: number; revive: boolean } | { evict: number[] } {
  const duplicate = siblings.find(({ gist }) => gist === lesson.gist);
  // What had stopped working has just worked again, so it gets another trial.
  if (duplicate) return { mergeInto: duplicate.key, revive: lesson.success && isHarmful(duplicate.standing) };
  const ranked = siblings.toSorted(
    (left, right) => right.standing.utility - left.standing.utility || right.key - left.key,
  );
  return { evict: ranked.slice(LESSONS_PER_TASK - 1).map(({ key }) => key) };
}

/** Each outcome of a choice is evidence with a time of its own, so none merges, and the oldest of too many go. */
export const fileOutcome = (oldestFirst: readonly Pick<Sibling, 'key'>[]): { evict: number[] } => ({
  evict: oldestFirst.slice(0, 1 - OUTCOMES_PER_CHOICE).map(({ key }) => key),
});

export const DEFAULT_SCOPE = 'default';
/** The least similarity of a candidate, which suits the default embedder. */
export const DEFAULT_THRESHOLD = 0.3;

/** SQLite's name for a database with no file. */
export const IN_MEMORY = ':memory:';

export const closedError = (): InputError => new InputError('The memory is closed. Open it again.');

/** A vector with its model's name. A store refuses one that it cannot compare with its own. */
export interface Embedding {
  embedder: string;
  vector: Float32Array;
}

export interface EntryDraft extends Pick<Entry, 'id' | 'scope' | 'intent' | 'lesson' | 'source'> {
  sharing: Sharing;
  createdAt: number;
  standing: Standing;
  history: EntryOutcome[];
  embedding: Embedding;
  pinned?: boolean;
  retiredAt?: string;
}

/** How much of another unit's entry is shown: what crosses, or that and an answer that was among the choices. */
type View = 'shared' | 'choice';

export interface Found {
  key: number;
  similarity: number;
  standing: Standing;
  /** As its reader may see it. */
  entry: Entry;
  /** Undefined where that is whole. */
  view?: View;
  isCorrection: boolean;
}

export interface Reader extends Pick<MemorySettings, 'successReward'> {
  unit: string | undefined;
  choices?: readonly string[];
}

/** Settings that guard data. They are kept in the store, so that a process that was opened without them obeys them. */
export interface Guards extends Partial<typeof DEFAULT_GUARDS> {
  ownRedactor?: boolean;
  ownWriter?: boolean;
}

/** What a recall must know before it embeds its task. */
export interface Survey {
  guards: Guards;
  isEmpty: boolean;
  /** The scopes that have stale vectors. */
  stale: string[];
  /** The scopes that have pinned entries. */
  pinned: string[];
  /** The first scope's. */
  record: TrackRecord;
  /** The arm that the conversation was drawn in the last hour. */
  arm?: Arm;
  saved?: SavedRecall;
  assignment?: Assignment;
}

export interface NearestQuery {
  embedding: Embedding;
  scopes: readonly string[];
  pinnedIn: readonly string[];
  count: number;
  /** For every scope. Without it, a scope has its calibrated threshold, or else the default. */
  threshold: number | undefined;
  reader: Reader;
  /** Asks for the outcomes of these choices among so many of the nearest entries, however far those are. */
  choosing?: { choices: readonly string[]; neighbours: number };
  /** Entries for the task with this text are left out. */
  except?: string;
}

export interface RecallName {
  scope: string;
  id: string;
}

/** A recall, or the turns of a chat. With no scope, it is looked for in all. */
export type RecallTarget = { scope?: string } & ({ id: string } | { conversation: string });

/** A recall's group, and the probability that it had of the control group. */
export interface Arm extends Pick<Draw, 'control' | 'share'> {
  /** Names the draw. Without it, the group is that of the recall's unit. */
  draw?: string;
}

/** A recall's choices, redacted, and what the memory made of them. */
export interface Choosing {
  choices: string[];
  explore: boolean;
  advice?: Advice;
  /** Its version is not told the advice in words. */
  isUntold?: true;
}

/** A candidate as it stood at the recall. It holds no text, so that erasing an entry leaves none behind. */
export interface Candidacy extends Pick<RecalledEntry, 'similarity' | 'utility' | 'outcomes' | 'baseline'> {
  key: number;
  shown: boolean;
  view?: View;
}

type RecallQuery = { scope?: string; id: string } & Moment & Pick<Reader, 'successReward'>;

export interface RecallDraft {
  unit: string | undefined;
  task: string;
  conversation: string | undefined;
  arm: Arm;
  assignment: Assignment | undefined;
  /** A digest of what its user has said so far, by which the chat's next turn finds its version. */
  thread: string | undefined;
  choosing: Choosing | undefined;
  /** An estimate of those in its block. */
  tokens: number;
  /** Those shown come first, best first. */
  candidates: Candidacy[];
  /** Kept for its lesson, which then need not wait for the embedder. */
  embedding: Embedding | undefined;
}

export interface SavedRecall {
  unit: string | undefined;
  /** Undefined once its text has been dropped. */
  task: string | undefined;
  control: boolean;
  /** Undefined where its scope had no versions, or it failed before it was given one. */
  version: string | undefined;
  entries: RecalledEntry[];
  choosing: Choosing | undefined;
}

export interface Recorded {
  unit?: string;
  transcript: Message[];
  tools?: ToolDescriptions;
  savedTokens?: number;
}

export interface ChatDraft extends RecallName, Pick<RecallDraft, 'unit' | 'task'> {
  transcript: Message[];
  reward: number;
  feedback: string | undefined;
  correction: Correction | undefined;
  tools?: ToolDescriptions;
  choosing: Choosing | undefined;
}

/** Others leave a lesson alone until `until`, when it falls due again unless it is finished. */
export interface Claim {
  until: number;
  ownWriter: boolean;
}

export interface LessonJob extends ChatDraft {
  key: number;
  /** Rises when the outcome changes, which voids a lesson under way. */
  version: number;
  imported: boolean;
  /** Its reward was for a chat of several tasks. */
  sharesReward: boolean;
  /** The first task of its conversation, where it is a later one. */
  opening?: string;
  embedding: Embedding | undefined;
}

export interface LessonDraft extends EntryDraft {
  /** Digests of its whole task, and of what its episode showed. */
  task: string;
  gist: string;
  /** Where the agent overruled the suggestion, what that earned above the suggestion's estimate. */
  edge?: number;
}

export interface Moment {
  now: number;
}

export interface Learning extends Moment {
  settings: MemorySettings;
}

/** Keys rise, so a reader continues after the last one that it saw. */
interface PageQuery {
  scope: string | undefined;
  after: number;
  limit: number;
}

export type Page<T> = { key: number; item: T }[];

/** Reads rows in the order of their keys, a page at a time, until none is left. */
export async function* pages<Row extends { key: number }>(
  read: (after: number) => Promise<Row[]>,
): AsyncGenerator<Row[]> {
  for (let page = await read(0); page.length > 0; page = await read(at(page, page.length - 1).key)) yield page;
}

export interface PassageQuery extends PageQuery {
  table: 'entries' | 'recalls';
  /** Default: every unit's. */
  unit?: string;
}

export interface StoredPassage extends Passage, Pick<PassageQuery, 'table'> {
  key: number;
  scope: string;
  unit: string | undefined;
  /** A recall's own id, or that of the recall that taught an entry. */
  recall: string | undefined;
  isOperators: boolean;
  /** The keys of the entries that a recall showed whole. */
  shownWhole: number[];
}

export interface Quoting extends Pick<StoredPassage, 'table' | 'key'> {
  quotation: Quotation;
}

interface Revised {
  key: number;
  revision: number;
}

export interface Summary extends Omit<MemoryReport, 'memory' | 'control' | 'lift'> {
  /** Oldest first. */
  draws: Draw[];
  record?: TrackRecord;
}

/** A reply that was no success, while its text is kept. */
export interface Failure {
  id: string;
  /** A recall from a store of format 1 has no time. */
  at?: number;
  reward: number;
  version: string;
  task: string;
  reply?: Message;
  choices?: string[];
  feedback?: string;
  correction?: Correction;
}

/** How a scope has fared. Times are in milliseconds since 1970. */
export interface Timeline {
  /** The mean rewards of consecutive recalls, each placed at the last of them. */
  rewards: { at: number; mean: number; count: number }[];
  /** Each time that a version went live, oldest first. */
  releases: { at: number; id: string; isRollBack: boolean }[];
}

export interface RetireQuery
  extends Moment,
    Pick<NearestQuery, 'embedding' | 'threshold'>,
    Pick<RecallDraft, 'unit' | 'task'> {
  scope: string;
  /** The key of the recall that was corrected. */
  recall: number;
  /** Digests of the answer that was given, if it was recorded, and of the lesson that it would have made as a success. */
  given: { answer: string; gist: string } | undefined;
  /** A digest of the right answer. */
  right: string;
  /** Whether that is one of the recall's choices. */
  isChoice: boolean;
}

/**
 * Each operation is one transaction that many processes may run at once, takes and returns plain data, and has
 * committed when it resolves. A store holds no formula: it calls those of evidence.ts and the like.
 */
export interface Store extends VersionStore {
  guards(): Promise<Guards>;
  /** Keeps those that are given, and returns all. */
  setGuards(query: Moment & { given: Guards }): Promise<Guards>;
  /** Decides who may see a batch of entries of format 1, and says whether more may remain. Until then, nobody does. */
  reviewEntries(): Promise<boolean>;
  share(query: { scope: string; id: string | undefined }): Promise<number>;

  /** Throws if the store holds another model's vectors. */
  checkEmbedder(query: { embedder: string }): Promise<boolean>;
  /** This and `addEntry` skip a draft whose id or text is in its scope already. */
  addEntries(query: Moment & { drafts: EntryDraft[] }): Promise<{ added: number; evicted: number }>;
  addEntry(query: Moment & { draft: EntryDraft }): Promise<Entry>;
  editEntry(
    query: {
      scope: string;
      id: string;
      lesson?: string;
      pinned?: boolean;
      replaces?: string;
      intent?: { text: string; embedding: Embedding };
    } & Moment,
  ): Promise<Entry>;
  listEntries(query: ListOptions): Promise<Entry[]>;
  /** The entries in use, as far as the scope's owner may see them, and without those that then lack a task. */
  ownersView(query: { scope: string; successReward: number }): Promise<Entry[]>;
  entryPage(query: PageQuery): Promise<Page<Entry & { history: EntryOutcome[]; sharing?: Sharing }>>;
  history(query: { scope: string; id: string }): Promise<EntryOutcome[]>;
  scopes(): Promise<{ scope: string; entries: number }[]>;

  survey(query: {
    scopes: readonly string[];
    recall?: RecallQuery;
    visitor?: Visitor;
    chat?: Moment & { conversation: string; unit: string | undefined };
  }): Promise<Survey>;
  /** Most similar first, and the newer of two that are equally so. */
  nearest(query: NearestQuery): Promise<{ found: Found[]; outcomes: ChoiceOutcome[]; excluded: number }>;
  /** The vectors of a scope's newest entries. */
  sampleVectors(query: { scope: string; limit: number }): Promise<Float32Array[]>;
  setThreshold(query: { scope: string; threshold: number }): Promise<void>;
  /** Entries with no new vector from this model yet. */
  unstagedPage(
    query: Omit<PageQuery, 'scope'> & { embedder: string },
  ): Promise<Page<{ intent: string; revision: number }>>;
  stageVectors(query: { staged: (Revised & { embedding: Embedding })[] }): Promise<void>;
  /** Puts the staged vectors in use, all at once, unless an entry lacks one. */
  adoptStaged(query: { embedder: string }): Promise<boolean>;
  stalePage(query: { scope: string; limit: number }): Promise<Page<{ intent: string; revision: number }>>;
  /** An entry with no new embedding keeps its vector. */
  refreshVectors(query: { entries: (Revised & { embedding?: Embedding })[] }): Promise<void>;

  findRecall(query: RecallQuery): Promise<SavedRecall | undefined>;
  /** Saves nothing, and returns the earlier recall, if one has this id. */
  saveRecall(query: RecallQuery & RecallName & { draft: RecallDraft }): Promise<SavedRecall | undefined>;
  /** Notes that a recall reached its caller too late, so that its entries were not shown after all. */
  withdrawRecall(query: RecallName & Pick<RecallDraft, 'choosing'>): Promise<void>;
  /** Says whether a lesson has fallen due. */
  record(query: Moment & Recorded & { scope?: string; id: string }): Promise<boolean>;
  /** A correction's lesson is claimed at once, if the caller may write it. With `onlyCorrects`, the verdict stays as it was given. */
  reward(
    query: Learning &
      Pick<ChatDraft, 'reward' | 'feedback' | 'correction'> & {
        target: RecallTarget;
        claim?: Claim;
        onlyCorrects?: boolean;
      },
  ): Promise<{ isDue: boolean; job?: LessonJob }>;
  /** Retires what a correction contradicts, and returns the digest of the answer that it took to be the wrong one. */
  retire(query: RetireQuery): Promise<string | undefined>;
  rewind(query: Learning & { scope: string; date: number }): Promise<Rewound>;
  /** Returns how many were new or amended. A lesson falls due for a new chat or a new correction. */
  addChats(query: Moment & { drafts: ChatDraft[] }): Promise<number>;
  chatPage(query: PageQuery & Moment & { minReward: number }): Promise<Page<ChatRecord>>;

  claimLessons(query: Moment & Claim & { limit: number }): Promise<LessonJob[]>;
  /** Does nothing for a job that was finished, changed or forgotten meanwhile. */
  finishLessons(query: Learning & { finished: { key: number; version: number; draft?: LessonDraft }[] }): Promise<void>;
  /** Adds to a day's tokens, unless that would pass the cap. */
  spendTokens(query: { day: number; tokens: number; cap: number }): Promise<boolean>;

  passagePage(query: PassageQuery): Promise<StoredPassage[]>;
  /** Writes nothing if nothing matches. */
  forget(query: Moment & { scope?: string; id?: string; unit?: string; quoting: Quoting[] }): Promise<Erased>;
  /** Drops a batch of expired recalls and old transcripts, and says whether more may remain. */
  sweep(query: Moment & { leap: number | undefined }): Promise<boolean>;
  summary(query: Moment & { scope: string | undefined; limit: number; since?: number }): Promise<Summary>;
  timeline(query: { scope: string }): Promise<Timeline>;
  /** Newest first. */
  failures(
    query: Moment & Pick<Reader, 'successReward'> & { scope: string; id?: string; limit: number },
  ): Promise<Failure[]>;
  /** Those with entries, rewards or versions. */
  scopesInUse(): Promise<string[]>;
  /** To a new file, or to a server that holds no memory yet. */
  copyTo(target: { path: string } | { url: string }): Promise<void>;
  close(): Promise<void>;
}
