// What the loop asks of a database: a scope's versions, the rounds that make them, and the log that they learn from.
import type { Instructions } from '../../core/instructions.js';
import type { Message, ToolDescriptions } from '../../core/model.js';
import type { Correction } from '../types.js';
import type { Terms } from './gate.js';
import type {
  Fate,
  OfflineEvidence,
  TrainedOn,
  Version,
  VersionInstructions,
  VersionKind,
  VersionWeights,
} from './types.js';

/** A recall with its outcome, as the log has it. */
export interface Logged {
  key: number;
  unit: string | undefined;
  task: string;
  transcript: Message[];
  tools: ToolDescriptions | undefined;
  choices: string[] | undefined;
  reward: number | undefined;
  feedback: string | undefined;
  correction: Correction | undefined;
  /** How long its reward took. */
  delayMs: number | undefined;
  version: string;
  byStudent: boolean;
  /** The operator has shared its lesson with everybody. */
  isShared: boolean;
}

/** Which recalls a round uses, by key. It holds no text, so that erasing a recall leaves none behind. */
export interface RoundPlan {
  fingerprint: string;
  /** `choice` is the place of the answer that the memory worked out. */
  train: { key: number; choice?: number }[];
  test: number[];
  terms: Omit<CanaryTerms, 'errorRate' | 'margin'>;
  /** What its writer of instructions has spent so far. */
  writerTokens?: number;
}

export interface CanaryTerms extends Terms {
  /** How long after its draw a reward counts. */
  waitMs: number;
  /** How many the log had before the canary, which says how often one of them may be drawn for again. */
  units: number;
  unratedReward?: number;
}

export interface StoredVersion extends Version {
  /** The newest recalls that its round read, and that it was trained on. */
  readTo: number;
  trainedTo: number;
}

/** One process at a time works on a round. Another may take it over once `until` has passed. */
export interface Lease {
  worker: string;
  until: number;
}

interface At {
  scope: string;
  now: number;
}

export interface RoundDraft extends Pick<StoredVersion, 'readTo'> {
  kind: VersionKind;
  plan: RoundPlan;
  /** Absent where a person wrote it. */
  trainedOn?: Omit<TrainedOn, 'run'>;
}

/** What the offline gate made of a candidate. With no fate it goes on to a canary, whose `errorRate` is the scope's. */
export interface RoundResult {
  weights?: VersionWeights;
  files?: Record<string, Uint8Array>;
  instructions?: VersionInstructions;
  offline?: OfflineEvidence;
  fate?: Fate;
  needsApproval?: boolean;
  terms: CanaryTerms;
}

/** What decides a recall's version. */
export interface Visitor extends At {
  id: string;
  unit: string | undefined;
  model: string | undefined;
  conversation: string | undefined;
  /** Where the chat has no name: the id of its last recall, or a digest of what its user has said before. */
  previous: string | undefined;
  earlierThread: string | undefined;
}

export interface Assignment {
  version: string;
  sharedNotes: boolean;
  instructions?: Instructions;
  /** While a canary runs: its id, and the name of the draw that this recall belongs to. */
  trial?: string;
  draw?: string;
  /** The chance of the canary, on the recall that made the draw. */
  probability?: number;
}

export interface LogQuery extends At {
  /** Whether replies that nobody rated count too. */
  unrated: boolean;
}

/** Each operation is one transaction, so a version is never half made, promoted or rolled back. */
export interface VersionStore {
  /** Oldest first. */
  versions(query: { scope: string | undefined }): Promise<StoredVersion[]>;
  versionFiles(query: { scope: string; id: string }): Promise<Record<string, Uint8Array>>;
  /** Adds the draws whose wait is over to a canary's evidence. Returns its id if that decided it. */
  advanceCanary(query: At): Promise<string | undefined>;
  /** Starts the canary of a candidate that waits for this. */
  approve(query: At & { id: string }): Promise<void>;
  promote(query: At & { id: string }): Promise<void>;
  rollBack(query: At & { id: string | undefined }): Promise<void>;

  /** Adds a candidate after the version `latest`, and returns its id, unless another process or an erasure came first. */
  beginRound(query: At & Lease & { latest: string; draft: RoundDraft }): Promise<string | undefined>;
  /** Takes or renews a candidate's lease, unless another process has it or the candidate is no more. */
  holdRound(query: At & Lease & Pick<RoundPlan, 'writerTokens'> & { id: string }): Promise<RoundPlan | undefined>;
  /** Does nothing for a worker that has lost its lease. With no result, the candidate is superseded. */
  finishRound(query: At & Pick<Lease, 'worker'> & { id: string; result?: RoundResult }): Promise<void>;
  /** Takes a live version that needs replacing out of service, when there is nothing to replace it with. */
  withdrawLive(query: At): Promise<void>;

  /** Counts no further than `limit`. */
  countLogged(query: LogQuery & { after: number; limit: number }): Promise<number>;
  /** Newest first. */
  loggedPage(query: LogQuery & { before: number; limit: number }): Promise<Logged[]>;
  loggedByKey(query: At & { keys: readonly number[] }): Promise<Logged[]>;
  /** The newest corrections of versions that were rolled back. */
  regressions(query: At & { limit: number }): Promise<Logged[]>;
}
