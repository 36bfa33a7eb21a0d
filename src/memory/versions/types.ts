// A scope's versions, as users see them. docs/guides/loop.md describes them in use.
import type { Rule } from '../../core/instructions.js';
import type { Score } from '../../core/statistics.js';

/** The model as it was given. Every scope starts with it, and can go back to it. */
export const BASE = 'base';

export type VersionKind = 'base' | 'instructions' | 'weights';
export type VersionStatus = 'candidate' | 'canary' | 'live' | 'retired' | 'rejected';

/** Why a version was promoted or rejected. */
export const FATES = {
  better: 'it beat the live version in its canary',
  'no-worse': 'its canary showed it to be within the margin of the live version',
  replacement: 'it replaced a version that was trained on a forgotten unit',
  promoted: 'it was promoted by hand',
  'worse-offline': 'it was worse than the live version on later traffic',
  'no-better-offline': 'it was no better than the live version on later traffic',
  'no-edit': 'no edit to the live instructions held on other tasks',
  recites: "it recited a unit's private text",
  unsure: 'it was sure of too few requests',
  worse: 'it was worse than the live version in its canary',
  'less-rated': 'its replies were rated less often, and earned less, in its canary',
  'no-better': 'its canary ended with no gain shown',
  'rolled-back': 'it was rolled back by hand',
  forgotten: 'it was trained on a unit that has been forgotten',
  superseded: 'the live version or the model changed, or the memory was rewound, while it was being tested',
} as const;
export type Fate = keyof typeof FATES;

/** The fates that say that a version would do harm. */
export const HARMFUL: readonly Fate[] = ['worse-offline', 'recites', 'worse', 'less-rated'];

export interface VersionWeights {
  /** What the adapter is for: the model's name, and a digest of its files and of any teacher's name. */
  model: string;
  fingerprint: string;
  /** Whether it is shown what other units taught the memory. Its own unit's and the operator's notes it always is. */
  sharedNotes: boolean;
  /** Set where it answers in a hosted model's place, when it is sure. */
  student?: {
    teacher: string;
    /** The least log-probability of a reply that it may give. */
    threshold: number;
    maxTokens: number;
    /** Digests of the system prompts, tools and choices that it was trained under. */
    setups: string[];
  };
}

export interface VersionInstructions {
  /** The hosted model that they are for: as it was named, and as `hostedFingerprint` gives that. */
  model: string;
  fingerprint: string;
  rules: Rule[];
}

/** A hosted model is known by its own name, whichever client reaches it: `openai:claude-x` is `anthropic:claude-x`. */
export const hostedFingerprint = (name: string): string => `hosted:${name.slice(name.indexOf(':') + 1)}`;

/** That of the model for which a version was made, while it can still serve. */
export const fingerprintOf = (version: Pick<Version, 'weights' | 'instructions'> | undefined): string | undefined =>
  (version?.weights ?? version?.instructions)?.fingerprint;

/** How many examples of each kind it was trained on, and from how many units. */
export interface TrainedOn {
  corrections: number;
  rewarded: number;
  /** Tasks whose answer the memory worked out, and a teacher's replies that nobody rated. */
  inferred: number;
  unrated: number;
  units: number;
  /** Examples that were left out for their private text. */
  private: number;
  /** The name of its round's run folder, which only weights have. */
  run?: string;
}

/** Its scores on later traffic that it was not trained on. */
export interface OfflineEvidence {
  candidate: number;
  live: number;
  /** Paired by example. Null where no reply could be judged. */
  gain: Score | null;
  /** For a student: the share of that traffic that it was sure of. */
  taken?: number;
}

interface CanaryArm {
  units: number;
  rated: number;
  meanReward: number | null;
}

export interface CanaryEvidence {
  canary: CanaryArm;
  live: CanaryArm;
  /** Its own share of the scope's error rate. It is promoted when `wealth` reaches the inverse. */
  errorRate: number;
  margin: number;
  wealth: number;
}

export interface Version {
  /** `base`, `v1`, `v2` and so on. */
  id: string;
  scope: string;
  kind: VersionKind;
  status: VersionStatus;
  /** The share of new conversations that it gets. */
  share: number;
  /** Its mean reward less its parent's, in its canary. Null until each has two rated units. */
  lift: Score | null;
  /** The version that was live when it was made. */
  parent?: string;
  createdAt: string;
  fate?: Fate;
  decidedAt?: string;
  trainedOn?: TrainedOn;
  /** Absent until it is trained, and once its adapter has been deleted. */
  weights?: VersionWeights;
  /** The same, for the kind `instructions`. */
  instructions?: VersionInstructions;
  offline?: OfflineEvidence;
  canary?: CanaryEvidence;
  /** It is a candidate that has passed the offline gate, and its canary starts once a person approves it. */
  awaitsApproval?: true;
  /** It is live, and was trained on a unit that has since been forgotten. The next round replaces it. */
  needsReplacing?: true;
}
