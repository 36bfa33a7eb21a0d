// The memory's public types. docs/reference/memory.md describes them in use.

import type { Instructions } from '../core/instructions.js';
import type { Message, ToolCall, ToolDescriptions } from '../core/model.js';
import type { Score } from '../core/statistics.js';
import type { EmbedderSource, ModelSource } from '../models/open.js';
import type { MemoryPreset, MemorySettings } from './settings.js';
import type { Version } from './versions/types.js';

export interface MemoryOptions {
  /** `file:agent.db`, a plain path, `:memory:`, or a `postgres://` URL. */
  url: string;
  /** Default: all-MiniLM-L6-v2, run in this process. */
  embedder?: EmbedderSource;
  /** Writes the lessons. Without one, a lesson is a compact record of the episode. */
  model?: ModelSource;
  /**
   * Runs on all text before it is stored, embedded or sent to a model. `false` turns the default off. The store notes
   * that one of your own is in use, and takes no text from a process without one, until the exported `redact` is given.
   */
  redact?: ((text: string) => string | Promise<string>) | false;
  preset?: MemoryPreset;
  /** `maxEntries`, `expiryDays` and `transcriptDays` are kept in the store, and hold for every process. */
  settings?: Partial<MemorySettings>;
  /**
   * Replaces how lessons are written. Return nothing to learn no lesson from an episode. The store notes that it is in
   * use, and processes without one leave lessons to those that have it, until `false` is given.
   */
  writeLesson?: ((episode: LessonEpisode) => string | undefined | Promise<string | undefined>) | false;
  /** Replaces how recalled entries, best first, become text. */
  render?(entries: readonly RecalledEntry[]): string;
  /** Hears of failed recalls and failed background work. Default: a process warning. */
  onError?(error: Error): void;
  /** How long a recall may take. Default 5,000; may be `Infinity`. */
  deadlineMs?: number;
  /** How long a write waits for another process to finish its own. Default 30,000. */
  lockTimeoutMs?: number;
  /** Embeds every entry again with `embedder` while opening. Utilities are kept. */
  reembed?: boolean;
  /** The clock, in milliseconds since 1970. */
  now?(): number;
}

/** Where an entry came from. */
export interface EntrySource {
  kind: 'added' | 'episode';
  /** The recall whose episode taught it. */
  recall?: string;
  unit?: string;
  reward?: number;
  /** Which of its recall's `choices` got that reward. */
  choice?: string;
  /** Set where it is a correction: the choice that was wrong, and a digest of the answer that was. */
  corrects?: { choice?: string; answer?: string };
}

/** What other units may be shown of an entry, as was decided while its episode was at hand. */
export interface Sharing {
  /** The operator has shared it whole. */
  everyone?: true;
  /** The names of its tools and their arguments. */
  steps?: string;
  /** For a written lesson: digests of the wordings that three units must have before it crosses. */
  phrases?: string[];
  /** Who it counts as among those three, where that is not its unit. Null for nobody. */
  witness?: string | null;
}

export interface Entry {
  id: string;
  scope: string;
  /** The task that it applies to. Only this is embedded. Empty in a recall where it is another unit's words. */
  intent: string;
  lesson: string;
  /** A running average, from 0 to 1, of the rewards that followed when it was shown. */
  utility: number;
  /** How many rewards that average has seen. */
  outcomes: number;
  /** The same average for the recalls in which it was a candidate and was left out. */
  baseline: number;
  source: EntrySource;
  /** ISO 8601, as all times are. */
  createdAt: string;
  /** It is shown first wherever it is similar enough, and is never hidden, retired or evicted. */
  pinned?: true;
  /** When a correction contradicted it, or a rewind took it back. It is kept, and no longer shown. */
  retiredAt?: string;
}

export interface RecalledEntry extends Entry {
  similarity: number;
}

/** One reward in an entry's history, with the utility that it left. */
export interface EntryOutcome {
  at: string;
  reward: number;
  utility: number;
}

export interface SearchResult {
  /** Best first. */
  entries: RecalledEntry[];
  /** The block to put before the user's message. Empty when there is nothing to show. */
  text: string;
  /** With `choices`: the one to give. A recall's may be one that is worth trying, and a search's is the best known. */
  suggestion?: string;
  /** Each choice's estimated reward. */
  scores?: Record<string, number>;
  /** A probability for each of the `choices`, in order, to add to a model's logits. Absent until any has an outcome. */
  prior?: number[];
  /** With `exceptOwn`: how many of the nearest entries that left out. */
  excluded?: number;
}

export interface Recall extends SearchResult {
  id: string;
  /** Whether it fell in the control group, whose notes are withheld, but for the pinned. */
  control: boolean;
  /** The version that is to answer: `base`, unless one was trained for its `model`. Absent if the store failed. */
  version?: string;
  /** Those of that version, if it has any. `withInstructions` puts them into a chat. */
  instructions?: Instructions;
  /** Set when it is empty because the store or the embedder failed, or missed the deadline. */
  error?: Error;
}

interface Scoped {
  /** Default "default". */
  scope?: string;
}

interface ScopeFilter {
  /** Default: every scope. */
  scope?: string;
}

interface FindOptions extends Scoped {
  /** The person that it is for, whose words are shown to nobody else. Default: the scope's one owner. */
  unit?: string;
  /** The answers or tools that the agent picks from. Every unit's outcomes with them count towards a suggestion. */
  choices?: readonly string[];
  /** Further scopes to read. Lessons are only ever written to `scope`. */
  alsoRead?: readonly string[];
  /** The most entries to return, in place of the `show` setting. */
  limit?: number;
}

export interface SearchOptions extends FindOptions {
  /** Leaves out what was learnt from this very task, as an evaluation must. */
  exceptOwn?: boolean;
  /** With false, the block has nothing that other units taught, as for a version whose `weights.sharedNotes` is false. */
  sharedNotes?: boolean;
}

export interface RecallOptions extends FindOptions {
  /** Your own id, such as a message's. Within a scope it gives the same recall, and is refused for another task or unit. */
  id?: string;
  /** Names the chat that it is a turn of, so that one reward can be given for all of that. No two chats may share it. */
  conversation?: string;
  /** With false, only a choice that has worked is suggested, as suits tools that have effects. */
  explore?: boolean;
  /** The model that will answer, if the caller can apply the adapters or instructions that were made for it. `version` says which. */
  model?: string;
  /** Keeps a chat with no `conversation` on one version: the id of its last recall, or else its user's earlier messages. */
  follows?: string | readonly string[];
  deadlineMs?: number;
}

/** The right answer, or the right call. */
export type Correction = string | Pick<ToolCall, 'name' | 'arguments'>;

export interface RecordOptions extends ScopeFilter {
  /** With it, another unit's recall is refused. */
  unit?: string;
  /** The agent's messages, or just its answer. */
  transcript: string | readonly Message[];
  /** What it could call, so that weights are trained on the prompt that they will be served. */
  tools?: ToolDescriptions;
  /** Set where a student answered: the tokens that its teacher was spared. */
  savedTokens?: number;
}

export interface RewardOptions {
  /** Default: whichever scope has the recall. */
  scope?: string;
  feedback?: string;
  /** It is a lesson by the time that `reward` resolves, and is kept even when the reward comes too late. */
  correct?: Correction;
}

export interface ListOptions extends ScopeFilter {
  /** Only the entries that this unit is shown whole, or with null the owner. Default: everybody's. */
  shownTo?: string | null;
  /** Only the entry with this id. */
  id?: string;
  /** Only entries whose intent or lesson has this text, or each of these, in either case. */
  containing?: string | readonly string[];
  /** Default "oldest". */
  order?: 'oldest' | 'newest' | 'most-useful' | 'least-useful';
  limit?: number;
  offset?: number;
}

export interface EntryChanges extends Scoped {
  intent?: string;
  lesson?: string;
  pinned?: boolean;
  /** The lesson as you read it. If somebody has changed it since, the edit is refused. */
  replaces?: string;
}

/** One entry; everything from one unit (in every scope, unless one is named); or a whole scope. */
export type ForgetTarget = { id: string; scope?: string } | { unit: string; scope?: string } | { scope: string };

/** How much was forgotten. Both counts are 0 if nothing matched. */
export interface Erased {
  entries: number;
  recalls: number;
  /** Other units' entries and recalls that lost a quotation, if any did. */
  quoting?: number;
  /** Those that were trained on it, if any were. Their weights are deleted, but for a live one's, which the next round replaces. */
  versions?: { scope: string; id: string; isLive: boolean }[];
}

/** What a rewind did. */
export interface Rewound {
  /** Entries that were learnt after the date, and are no longer shown. */
  retired: number;
  /** Entries that later corrections had retired. */
  restored: number;
  /** Later entries that stay, because they were added, edited or pinned. */
  kept: number;
  /** Outcomes that were taken out of entries' histories. */
  outcomes: number;
  /** Recalls from which nothing more is learnt. */
  recalls: number;
}

/** What a lesson is written from. It is already redacted, and holds no system message and no recalled text. */
export interface LessonEpisode {
  task: string;
  transcript: Message[];
  reward: number;
  success: boolean;
  feedback?: string;
  /** Where this is set, the rest is the episode as it should have gone, with a reward of 1. */
  correct?: Correction;
  /** Which of its recall's `choices` the agent made. */
  choice?: string;
}

/** One line of an export. */
export interface EntryRecord extends Entry {
  format: 'seasoned-memory';
  version: 1;
  history: EntryOutcome[];
  sharing?: Sharing;
}

/** A logged chat with its outcome. */
export interface ChatRecord extends Scoped {
  messages: readonly Message[];
  reward: number;
  /** Default: the first user message that is more than a greeting, or with `correct` the last request. */
  task?: string;
  feedback?: string;
  correct?: Correction;
  /** The tools that the agent had, as `record` takes them. The loop asks the task again with these. */
  tools?: ToolDescriptions;
  /** What the agent picked from, as `recall` takes them. */
  choices?: readonly string[];
  /** Default: a digest of the chat, so that importing it again changes nothing. */
  id?: string;
  unit?: string;
}

export interface NewEntry extends Scoped {
  intent: string;
  lesson: string;
  /** Keeps it to this person. Without one it is the operator's, and is shown to everybody in the scope. */
  unit?: string;
  pinned?: boolean;
}

export type ImportRecord = NewEntry | EntryRecord | ChatRecord;

interface ImportOptions {
  /** Puts every record in this scope, whichever it names itself. */
  scope?: string;
}

export interface ImportResult {
  entries: number;
  chats: number;
  /** Records that were there already. */
  duplicates: number;
  /** Entries that `maxEntries` pushed out to make room for imported entries. */
  evicted: number;
}

export interface ReportGroup {
  /** Rewarded recalls. */
  n: number;
  units: number;
  mean: number | null;
}

export interface MemoryReport {
  entries: number;
  /** Recalls that have a reward, and that still wait for one. Imported chats are neither. */
  rewarded: number;
  waiting: number;
  /** An estimate of the tokens that notes added to prompts. */
  tokens: number;
  /** With one scope: the share of its recalls that is now withheld. */
  withholding?: number;
  /** Once a student has answered: how many recalls, their share of all, and the tokens by the student's own count. */
  student?: { requests: number; share: number; tokensSaved: number };
  /** The two groups hold only recalls that might have fallen in either. */
  memory: ReportGroup;
  control: ReportGroup;
  /** Mean reward with memory less that without, with a 95% interval that holds however often it is read. Null until each group has two units. */
  lift: Score | null;
  /** Among entries with outcomes. */
  mostUseful: Entry[];
  leastUseful: Entry[];
}

export interface Memory {
  readonly settings: Readonly<MemorySettings>;
  /** Adds an entry, or returns the one that already has this text. */
  add(entry: NewEntry): Promise<Entry>;
  /** Throws only for wrong arguments. After a failure or the deadline it is empty, with `error` set. */
  recall(task: string, options?: RecallOptions): Promise<Recall>;
  /** What `recall` would show, with nothing written, no control group and no deadline. */
  search(task: string, options?: SearchOptions): Promise<SearchResult>;
  /** Stores what the agent did. */
  record(id: string, options: RecordOptions): Promise<void>;
  /** From 0 to 1, for one recall or a whole chat. A repeated reward counts once, and a changed one replaces the first. */
  reward(target: string | { conversation: string }, reward: number, options?: RewardOptions): Promise<void>;
  list(options?: ListOptions): Promise<Entry[]>;
  scopes(): Promise<{ scope: string; entries: number }[]>;
  /** An entry's outcomes, oldest first. */
  history(id: string, options?: Scoped): Promise<EntryOutcome[]>;
  /** Changes an entry's text or pins it, and keeps its utility. Either brings a retired entry back. */
  edit(id: string, changes: EntryChanges): Promise<Entry>;
  /** Erases for good, and says how much. */
  forget(target: ForgetTarget): Promise<Erased>;
  /** Takes back what a scope has learnt since a date, as in `rewind('2026-03-01', { scope: 'support' })`. */
  rewind(date: Date | string, options?: Scoped): Promise<Rewound>;
  /** Shows one entry whole to everybody in its scope, or with no `id` all that have no unit. Says how many were not yet. */
  share(target: Scoped & { id?: string }): Promise<number>;
  /** Sets and returns a scope's threshold, from typical tasks or else from its own entries. */
  calibrate(options?: Scoped & { tasks?: readonly string[] }): Promise<number>;
  import(records: Iterable<ImportRecord> | AsyncIterable<ImportRecord>, options?: ImportOptions): Promise<ImportResult>;
  export(options?: ScopeFilter): AsyncIterable<EntryRecord>;
  /** Rewarded or corrected transcripts that are still kept, without the recalled text. */
  exportChats(options?: ScopeFilter & { minReward?: number }): AsyncIterable<ChatRecord>;
  /** Writes a consistent copy of the store to a new SQLite file, or to a `postgres://` URL with no memory yet. */
  copyTo(target: string): Promise<void>;
  /** `limit` is the length of each list of entries. Default 5. `since` leaves out earlier recalls. */
  report(options?: ScopeFilter & { limit?: number; since?: Date | string }): Promise<MemoryReport>;
  /** A scope's versions, oldest first. One that has had no round has only `base`. */
  versions(options?: Scoped): Promise<Version[]>;
  /** Starts the canary of a candidate that waits for a person's approval. */
  approve(id: string, options?: Scoped): Promise<void>;
  /** Makes a version live, whatever the gate said of it. */
  promote(id: string, options?: Scoped): Promise<void>;
  /** Rejects a canary or the live version, or goes back to a retired one. By default it is the canary, or else the live one. */
  rollBack(id?: string, options?: Scoped): Promise<void>;
  /** Waits for pending writes, and writes every lesson that is due. */
  flush(): Promise<void>;
  /** Waits for this process's pending writes and lessons, then closes the store. */
  close(): Promise<void>;
}
