// What a method is: its definition, the context that it starts with, its learner, and what one step may do.
import type { Domain } from '../core/domain.js';
import type { RecordedCall, Rehearsable, Task } from '../core/environment.js';
import type { Episode, Rehearsal } from '../core/episode.js';
import { InputError } from '../core/errors.js';
import type { Conversation, GenerateRequest, Message, Reply } from '../core/model.js';
import type { OnProgress } from '../core/progress.js';
import type { Random } from '../core/random.js';
import { resolveSettings, type Schema } from '../core/settings.js';
import type { Simulator } from '../core/simulator.js';
import type { TokenChance } from '../engine/engine.js';
import type { OpenPool } from '../evolution/pool.js';
import type { Inbox } from '../human/inbox.js';
import type { Attempt } from '../rollout/attempt.js';
import type { Rollout } from '../rollout/rollout.js';
import type { ScoreOptions, TokenScore } from '../training/scoring.js';
import type { UpdateMetrics, UpdateSettings } from '../training/update.js';
import type { Artifact, Asked, Curve } from './folder/artifacts.js';
import type { Budget } from './folder/format.js';
import type { GivenRunSettings } from './settings.js';

/** Replies of the model: an episode's, one call's, or those of a conversation that it did not sample. */
export type Replies =
  | {
      episode: Episode;
      /** The index of one of its `calls`, or one of its `rehearsals`. */
      call?: number | Rehearsal;
      /** Takes the replies as if the attempt had had no guidance and no choices of its own, so that it comes to need none. */
      unguided?: boolean;
      /** Takes them as if the attempt had had this guidance in place of its own. */
      guidance?: string;
      /** Takes them as if each had followed other messages. It is given the environment's, with any `guidance` above. */
      context?(messages: readonly Message[]): readonly Message[];
    }
  | {
      conversation: Conversation;
      /** What its last reply was chosen from. Only that reply is then taken, and only where the choices part. */
      choices?: readonly string[];
    };

/** One for all of a row's tokens, or one for each. */
export type AnyAdvantage = number | readonly number[];

/** What to train on. A list has one item for each token of the replies, as `score` gives them. */
export type TrainingRow<Advantage extends AnyAdvantage = number> = Replies & {
  advantage: Advantage;
  /** The distribution to move toward in each token's place, by cross-entropy times the advantage. */
  softTargets?: readonly (readonly TokenChance[])[];
  /** Log μ, where another policy gave these replies with probability μ. The advantage is scaled by min(π/μ, importanceCap). */
  behaviourLogprob?: number;
  /** Overrides the update's own, for methods whose roles differ. */
  klWeight?: number;
  entropyWeight?: number;
};

/** What a method can do within one step. The loop records every episode and counts every token. */
export interface Step {
  /** Counted from 1. */
  index: number;
  random: Random;
  /** Whether the budget is now spent, counting this step so far, so that no step will follow. */
  isLast(): boolean;
  /** The next training tasks, all different. */
  nextTasks(count: number): Task[];
  rollout: Rollout;
  /** Asks the model something outside any episode, such as to write a lesson. */
  generate(request: GenerateRequest): Promise<Reply>;
  /** Asks the model that writes programs or rules, and keeps the exchange. Absent where programs change by random edits. */
  propose?(request: GenerateRequest): Promise<Reply>;
  /** Needs `demonstrations`. */
  demonstrate(task: Task): Promise<Conversation>;
  /** Scores every token of each row's replies, and changes nothing. A row that overruns the context has no scores. Needs `weights`. */
  score(rows: readonly Replies[], options?: ScoreOptions): Promise<(TokenScore[] | undefined)[]>;
  /** One pass of policy gradient over the rows, which does nothing if none has an advantage. Needs `weights`. */
  learn(rows: readonly TrainingRow<AnyAdvantage>[], settings?: Partial<UpdateSettings>): Promise<UpdateMetrics>;
}

/** What a method may use before its first step. Nothing that it does with these is recorded, or counted in the budget. */
export type CheckTools = Pick<Step, 'rollout' | 'demonstrate'>;

/** Null stands for a figure that is not defined. */
export type ReportRow = Record<string, number | null>;

export interface Lesson {
  /** The prompt of the task that it was written for. */
  task: string;
  text: string;
}

/** A method at work in one run. */
export interface Learner<State = unknown> {
  /** Called before the first step, to warn through `onProgress` of a run that is unlikely to learn. */
  check?(tools: CheckTools): Promise<void>;
  /** Any numbers that it returns join the step's metrics. */
  step(step: Step): Promise<Record<string, number> | undefined> | Promise<void>;
  /**
   * One episode for each attempt, without learning from them. By default they are simply run. Several named lists are
   * each reported, and the first is the score.
   */
  evaluate?(
    attempts: readonly Attempt[],
    context: { rollout: Rollout },
  ): Promise<Episode[] | Record<string, Episode[]>>;
  /**
   * What it has learnt outside the weights, as JSON and as any files that it writes in `folder`, which is empty.
   * A resumed run gets them back as `state` and in its own `folder`.
   */
  save?(folder: string): State | Promise<State>;
  /** Which of those files `serve`, `export` and the dashboard can use, and as what. */
  artifacts?: readonly Artifact[];
  /** What it waits for a person to give in the dashboard. */
  asks?: Asked;
  /** The rows of a table, for the run's result and closing output. */
  report?(): ReportRow[];
  /** Something that the model wrote and that worked, for the run's result and closing output. */
  lesson?(): Lesson | undefined;
  /** Called when the run ends, however it ends. */
  close?(): unknown;
}

/** Named settings, for `--preset`. Whatever the user gives comes first. */
export interface Preset<Given = unknown> {
  description: string;
  settings?: Given;
  runSettings?: GivenRunSettings;
  /** Settings for the environments of these names. */
  environments?: Record<string, object>;
  model?: string;
  budget?: Budget;
}

export type Need =
  'weights' | 'optional-weights' | 'demonstrations' | 'programs' | 'writer' | 'domain' | 'simulator' | 'suite';

/** What every method is started with. */
export interface RunContext<Settings = unknown, State = unknown> {
  settings: Settings;
  /** False where a finished run is only being scored, perhaps on another environment. */
  training: boolean;
  /** The run's seed. */
  seed: number;
  /** The training tasks. */
  tasks: readonly Task[];
  /** `parameters` is known only for a local model. */
  model: { name: string; parameters: number | undefined; frozen: boolean };
  state: State | undefined;
  /** For the method's own files, such as a memory. It starts with what `save` last wrote, and nothing else. */
  folder: string;
  /** Where a person's input arrives, in training. Unlike `folder`, it is never put back to a checkpoint. */
  inbox?: Inbox;
  onProgress: OnProgress;
  /** A step that is waiting for a person should give up when this aborts. Any other step runs to its end. */
  signal?: AbortSignal;
}

/** What a method is told of a world in which a language model acts. */
export interface LanguageContext {
  /** Tasks that `evaluate` may try, and `step` may not. */
  practice: readonly Task[];
  /** The environment's text that an attempt with `replace` replaces. */
  replaceable: string | undefined;
  /** The real calls and results that the environment has for a training task. */
  recorded(task: Task): readonly RecordedCall[];
  /** What the environment says of its tools, if it has any. */
  tools: Pick<Rehearsable, 'gradesTranscript' | 'simulated' | 'isFailure'> | undefined;
  /** The tasks are people's own words, so no episode may be saved. */
  confidential?: boolean;
}

export interface ProgramContext {
  /** The name of the model that writes programs or rules. With none, programs change by random edits. */
  proposer: string | undefined;
  /** Runs evolved programs on a queue's workers, if the run has a queue. */
  openPool?: OpenPool;
}

type If<Needed, Wanted extends Need, Then, Else = unknown> = Wanted extends Needed ? Then : Else;

/** A method's `needs` decide which world it is given. */
export type MethodContext<Settings = unknown, State = unknown, Needs extends Need = never> = RunContext<
  Settings,
  State
> &
  If<
    Needs,
    'simulator',
    { simulator: Simulator },
    If<Needs, 'suite', { suite: readonly Simulator[] }, LanguageContext>
  > &
  If<Needs, 'domain', { domain: Domain }> &
  If<Needs, 'writer', Pick<ProgramContext, 'proposer'>> &
  If<Needs, 'programs', ProgramContext>;

export interface MethodDefinition<Settings = unknown, Given = unknown, State = unknown, Needs extends Need = never> {
  name: string;
  description?: string;
  settings?: Schema<Given, Settings>;
  presets?: Record<string, Preset<NoInfer<Given>>>;
  /** Settings for the environments of these names, where neither the user nor a preset gives them. */
  environments?: Record<string, object>;
  /** In place of the usual ones, where neither the user nor a preset gives them. */
  defaults?: Pick<Preset, 'budget' | 'runSettings'>;
  /**
   * Checked before anything starts. By default, `weights`. With `optional-weights`, see `model.frozen`. With `programs`,
   * a proposer writes code, and with `writer` text. With `simulator` or `suite` alone, no language model takes part.
   */
  needs?: readonly Needs[];
  /** Which of the step's numbers the dashboard draws unasked. */
  curves?: readonly Curve[];
  /** The person, such as 'driver', whose part a script plays under these settings. Results are labelled with it. */
  simulates?(settings: NoInfer<Settings>): string | undefined;
  start(context: MethodContext<Settings, State, NoInfer<Needs>>): Learner<State> | Promise<Learner<State>>;
}

/** Any method, whose context is made to fit its needs when it starts. */
export type AnyDefinition = Omit<MethodDefinition, 'needs' | 'start'> & {
  needs?: readonly Need[];
  start(context: RunContext): Learner | Promise<Learner>;
};

/** A method with its settings, ready for `train`. */
export interface Method {
  readonly definition: AnyDefinition;
  readonly settings: unknown;
}

export interface MethodFactory<Given = unknown> {
  (settings?: Given): Method;
  readonly definition: AnyDefinition;
}

/**
 * Defines a way of learning. The result takes the method's settings, and returns what `train` takes as `method`.
 *
 * @example
 * const tryOnce = defineMethod({ name: 'try-once', needs: [], start: () => ({
 *   step: async ({ nextTasks, rollout }) => void (await rollout(nextTasks(8).map((task) => ({ task })))) }) });
 */
export function defineMethod<Settings = unknown, Given = unknown, State = unknown, Needs extends Need = never>(
  definition: MethodDefinition<Settings, Given, State, Needs>,
): MethodFactory<Given> {
  if (typeof definition?.name !== 'string' || typeof definition.start !== 'function') {
    throw new InputError('A method needs a `name`, and a `start()` function that returns `{ step }`.');
  }
  const create = (settings?: Given): Method => {
    resolveSettings(definition.settings, settings, definition.name);
    return { definition, settings };
  };
  return Object.assign(create, { definition });
}

/** Whether a language model acts in the method's episodes, and so is needed to score it. */
export function hasPolicy({ needs = ['weights'] }: AnyDefinition): boolean {
  const trains = needs.includes('weights') || needs.includes('optional-weights');
  return trains || !(needs.includes('programs') || needs.includes('simulator') || needs.includes('suite'));
}
