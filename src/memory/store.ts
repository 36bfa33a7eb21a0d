import { InputError } from '../core/errors.js';
import type { Message } from '../core/model.js';
import type { Neighbour } from './filing.js';
import type { Tally } from './lift.js';
import type { ChatRecord, Entry, EntryOutcome, EntrySource, ListOptions, RecalledEntry } from './types.js';
import type { Standing } from './utility.js';

/** SQLite's name for a database with no file. */
export const IN_MEMORY = ':memory:';

export const closedError = (): InputError => new InputError('The memory is closed. Open it again.');

/** A vector with its model's name. A store refuses one that it cannot compare with its own. */
export interface Embedding {
  embedder: string;
  vector: Float32Array;
}

export interface EntryDraft {
  id: string;
  scope: string;
  intent: string;
  lesson: string;
  source: EntrySource;
  createdAt: number;
  standing: Standing;
  history: EntryOutcome[];
  embedding: Embedding;
}

export interface Found extends Neighbour {
  entry: Entry;
}

export interface NearestQuery {
  embedding: Embedding;
  scopes: readonly string[];
  count: number;
  /** For every scope. Without it, a scope has its calibrated threshold, or else `defaultThreshold`. */
  threshold: number | undefined;
  defaultThreshold: number;
}

export interface RecallName {
  scope: string;
  id: string;
}

/** A candidate as it stood at the recall. It holds no text, so that erasing an entry leaves none behind. */
export interface Candidacy extends Pick<RecalledEntry, 'similarity' | 'utility' | 'outcomes' | 'baseline'> {
  key: number;
  shown: boolean;
}

export interface RecallDraft extends RecallName {
  unit: string | undefined;
  task: string;
  control: boolean;
  controlShare: number;
  /** Those shown come first, best first. */
  candidates: Candidacy[];
  /** When it is dropped, if it has no reward by then. */
  expiresAt: number;
  /** When its text is dropped. */
  wipeAt: number;
}

export interface SavedRecall {
  control: boolean;
  entries: RecalledEntry[];
}

export interface ChatDraft extends RecallName, Pick<RecallDraft, 'unit' | 'task' | 'wipeAt'> {
  transcript: Message[];
  reward: number;
  feedback: string | undefined;
}

export interface LessonJob extends RecallName {
  key: number;
  /** Rises when the outcome changes, which voids a lesson under way. */
  version: number;
  unit: string | undefined;
  task: string;
  transcript: Message[];
  reward: number;
  feedback: string | undefined;
}

export interface LessonDraft extends EntryDraft {
  gist: string;
  success: boolean;
  merge: boolean;
}

export interface Moment {
  now: number;
}

export interface Capped extends Moment {
  maxEntries: number;
}

/** Keys rise, so a reader continues after the last one that it saw. */
interface PageQuery {
  scope: string | undefined;
  after: number;
  limit: number;
}

export type Page<T> = { key: number; item: T }[];

export interface Summary {
  entries: number;
  rewarded: number;
  waiting: number;
  tallies: Tally[];
  mostUseful: Entry[];
  leastUseful: Entry[];
}

/**
 * Each operation is one transaction that many processes may run at once, takes and returns plain data, and has
 * committed when it resolves. A store holds no formula: it calls those of utility.ts and filing.ts.
 */
export interface Store {
  /** Throws if the store holds another model's vectors. */
  checkEmbedder(query: { embedder: string }): Promise<void>;
  /** This and `addEntry` skip a draft whose id or text is in its scope already. */
  addEntries(query: Capped & { drafts: EntryDraft[] }): Promise<{ added: number; evicted: number }>;
  addEntry(query: Capped & { draft: EntryDraft }): Promise<Entry>;
  editEntry(
    query: { scope: string; id: string; lesson?: string; intent?: { text: string; embedding: Embedding } } & Moment,
  ): Promise<Entry>;
  listEntries(query: ListOptions): Promise<Entry[]>;
  entryPage(query: PageQuery): Promise<Page<Entry & { history: EntryOutcome[] }>>;
  history(query: { scope: string; id: string }): Promise<EntryOutcome[]>;
  scopes(): Promise<{ scope: string; entries: number }[]>;

  /** Most similar first. */
  nearest(query: NearestQuery): Promise<Found[]>;
  /** The vectors of a scope's newest entries. */
  sampleVectors(query: { scope: string; limit: number }): Promise<Float32Array[]>;
  setThreshold(query: { scope: string; threshold: number }): Promise<void>;
  /** Entries with no new vector from this model yet. */
  unstagedPage(
    query: Omit<PageQuery, 'scope'> & { embedder: string },
  ): Promise<Page<{ intent: string; revision: number }>>;
  stageVectors(query: { staged: { key: number; revision: number; embedding: Embedding }[] }): Promise<void>;
  /** Puts the staged vectors in use, all at once, unless an entry lacks one. */
  adoptStaged(query: { embedder: string }): Promise<boolean>;

  findRecall(query: RecallName & Moment): Promise<SavedRecall | undefined>;
  /** Saves nothing, and returns the earlier recall, if one has this id. */
  saveRecall(query: Moment & { draft: RecallDraft }): Promise<SavedRecall | undefined>;
  /** Notes that a recall reached its caller too late, so that its entries were not shown after all. */
  withdrawRecall(query: RecallName): Promise<void>;
  /** This and `reward` say whether a lesson has fallen due. */
  record(query: RecallName & Moment & { transcript: Message[] }): Promise<boolean>;
  reward(query: RecallName & Moment & { reward: number; feedback: string | undefined; rate: number }): Promise<boolean>;
  /** Returns how many were new. Their lessons fall due. */
  addChats(query: { drafts: ChatDraft[] }): Promise<number>;
  chatPage(query: PageQuery & Moment & { minReward: number }): Promise<Page<ChatRecord>>;

  /** Takes due lessons until `until`, when they fall due again unless they are finished. */
  claimLessons(query: Moment & { until: number; limit: number }): Promise<LessonJob[]>;
  /** Does nothing for a job that was finished, changed or forgotten meanwhile. */
  finishLesson(query: Capped & { key: number; version: number; draft: LessonDraft | undefined }): Promise<void>;
  /** Adds to a day's tokens, unless that would pass the cap. */
  spendTokens(query: { day: number; tokens: number; cap: number }): Promise<boolean>;

  forget(query: { scope?: string; id?: string; unit?: string }): Promise<{ entries: number; recalls: number }>;
  /** Drops a batch of expired recalls and old transcripts, and says whether more may remain. */
  sweep(query: Moment): Promise<boolean>;
  summary(query: Moment & { scope: string | undefined; limit: number }): Promise<Summary>;
  /** To a new file, or to a server that holds no memory yet. */
  copyTo(target: { path: string } | { url: string }): Promise<void>;
  close(): Promise<void>;
}
