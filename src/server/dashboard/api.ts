// What the dashboard's server sends and its app reads. JSON writes a score's infinite bound as null.
import type { Episode } from '../../core/episode.js';
import type { Score } from '../../core/statistics.js';
import type { Archives, Candidate, Program, StoredReplay } from '../../evolution/archive.js';
import type { Feedback, Rating } from '../../evolution/preferences.js';
import type { Clip, Round } from '../../human/ratings.js';
import type { TakeoverView } from '../../human/takeover.js';
import type { Failure, Timeline } from '../../memory/store/store.js';
import type { ChatRecord, Entry, EntryOutcome, MemoryReport } from '../../memory/types.js';
import type { Version } from '../../memory/versions/types.js';
import type { Unpaired } from '../../runs/compare.js';
import type { StoredEpisode } from '../../runs/folder/episodes.js';
import type { Metrics, RunRecord, Spent } from '../../runs/folder/format.js';
import type { Change } from '../../runs/folder/scores.js';

export type {
  Candidate,
  Clip,
  Failure,
  Program,
  Rating,
  Round,
  StoredReplay,
  TakeoverView,
  Timeline,
  Unpaired,
  Version,
};

export type Phase = Metrics['kind'];

export interface Run {
  /** Its path from the folder that was given. */
  id: string;
  /** As a command would name it, where the dashboard was started. */
  path: string;
  record: RunRecord;
  /** `interrupted` is a run that says it is running or waiting, and whose process has gone. */
  status: RunRecord['status'] | 'interrupted';
  /** A round of the loop, which `seasoned resume` does not take. */
  isRound: boolean;
  /** As of the latest metrics, where the record's is as of the latest checkpoint. */
  spent: Spent;
  /** Changes whenever the metrics do. */
  version: string;
  warnings: { kind: string; message: string }[];
  /** Which of its rewards are for events that the model made up. */
  imagined: { training: boolean; heldOut: boolean };
  /** How many episodes could not be scored. */
  unscored: Record<Phase, number>;
  /** How many prompts in its inbox have no reply. */
  prompts: number;
  /** The first line of `metrics.jsonl` that cannot be read. */
  damagedLine?: number;
}

/** Runs that differ only in their seed, and have the same budget. The scores pool those that have finished. */
export interface RunGroup {
  id: string;
  name: string;
  runs: Run[];
  before?: Score;
  after?: Score;
  gain?: Score;
  parts?: Record<string, Change>;
}

/** A group's test score less another's, paired by task. */
export type Difference = Score | Unpaired;

export interface MemorySource {
  id: string;
  name: string;
  /** The run that keeps it, and the step of the checkpoint that is shown. Such a memory cannot be changed. */
  run?: { id: string; step: number };
}

export interface Overview {
  folders: string[];
  /** Newest first. */
  groups: RunGroup[];
  unreadable: { id: string; reason: string }[];
  memories: MemorySource[];
}

/** A long run's lines are means of neighbouring steps. */
export type Curves = Record<Phase, Metrics[]>;

/** What is known of an episode without its calls. With its phase, `step` and `line` name it. */
export interface EpisodeHead
  extends Pick<
    Episode,
    'task' | 'role' | 'way' | 'sample' | 'reward' | 'advantage' | 'from' | 'aside' | 'imagined' | 'error'
  > {
  step: number;
  line: number;
}

export interface EpisodeRow extends EpisodeHead {
  prompt: string;
  reply: string;
}

export interface EpisodePage {
  rows: EpisodeRow[];
  /** Lines that were passed over because they cannot be read. */
  damaged: number;
  /** Where to go on. A search that is taking long stops early, with a page that is short or empty. */
  next?: { step: number; line: number };
}

/** An episode that was shown a lesson, against what its task earned otherwise. */
export interface GuidedEpisode {
  episode: EpisodeHead;
  baseline?: {
    reward: number;
    from: 'other first attempts' | 'rival lessons' | 'the same task without it' | 'the same task before training';
  };
}

/** An episode's place among the others of its step. */
export interface Relations {
  /** What led to it, itself, and what followed for as long as that is one episode. */
  story: EpisodeHead[];
  /** What followed the story's end, where that is several episodes. */
  branches: EpisodeHead[];
  /** The story's reflection or skill, with every episode that was shown it. */
  lesson?: { episode: EpisodeHead; guided: GuidedEpisode[] };
  /** The episodes of its task and role, itself among them. Of a large group, only the nearest. */
  group: EpisodeHead[];
  groupSize: number;
}

/** What an episode was shown that came from no episode of its own step. */
export interface Recalled extends GuidedEpisode {
  /** The run's memory, and the entries in it that were shown. */
  memory?: MemorySource;
  entries: Entry[];
}

export interface EpisodeView extends Relations {
  recalled?: Recalled;
  /** Those of the story and the group, by line. */
  episodes: Record<number, StoredEpisode>;
}

/** Who or what rewrote a run's programs. `name` is the model's, or the path of the recorded replies. */
export interface Author {
  kind: 'model' | 'mutator' | 'manual' | 'replay';
  name: string;
}

export type Archive = Archives['policies'];

export interface Evolution {
  author: Author;
  /** Absent before the first checkpoint. */
  archive?: Archive;
}

/** Those of one generation. */
export interface Candidates {
  candidates: Candidate[];
  /** Lines, of any generation, that cannot be read. */
  damaged: number;
}

/** A cell of the payoffs. */
export type Pairing = Pick<StoredReplay, 'policy' | 'builder'>;

export interface ReplayList {
  /** Oldest first. */
  pairings: Pairing[];
  damaged: number;
}

export interface MemoryPage {
  entries: Entry[];
  hasMore: boolean;
}

export interface MemorySummary {
  scopes: { scope: string; entries: number }[];
  report: MemoryReport;
}

export interface EntryPast {
  history: EntryOutcome[];
  /** The episode that taught it, while its transcript is kept. */
  origin?: ChatRecord;
}

/** How one scope of a store is faring. */
export interface Live extends Timeline {
  /** Oldest first. */
  versions: Version[];
  report: MemoryReport;
  failures: Failure[];
}

export type VersionAction = 'approve' | 'promote' | 'rollBack';

/** `isLearnt` is false where the lesson is left to the agent's own process. */
export interface Corrected {
  isLearnt: boolean;
}

/** A request of a `manual` run. */
export interface Prompt {
  name: string;
  text: string;
}

/** An evolved reward or learning rule. */
export interface Member {
  id: string;
  generation: number;
  parents: string[];
  source?: string;
  fitness: number;
  /** Its island now, or -1. */
  livesOn: number;
  heldOut?: number;
  /** Figures from the start of training to its end. */
  traces: Record<string, number[]>;
  feedback?: Feedback;
}

export interface Population {
  author: Author;
  members: Member[];
  /** The member that `export` writes. */
  winner?: string;
  failures: string[];
}

/** There is a `round` while a run wants ratings, and a `pair` until it has enough. */
export interface Question {
  round?: Round;
  done: number;
  pair?: [string, string];
}
