// Tasks, tools and environments, and the other kinds of world that a method can train on.
import type { Domain } from './domain.js';
import { InputError } from './errors.js';
import type { Conversation, Model, ToolCall, ToolDescription } from './model.js';
import type { OnProgress } from './progress.js';
import type { Random } from './random.js';
import type { Schema } from './settings.js';
import type { Simulator, SimulatorSource } from './simulator.js';

/** One problem. Add any fields that your environment needs. */
export interface Task {
  id: string;
  prompt: string;
  /** Related tasks. Where test families are absent from training, intervals are taken over families. */
  family?: string;
}

export const splitNames = ['train', 'validation', 'test'] as const;
export type SplitName = (typeof splitNames)[number];
/** `practice` tasks are never trained on or scored. A method may try them at test time, to prepare for a new family. */
export type Splits<T extends Task = Task> = { [Name in SplitName | 'practice']?: readonly T[] };

export interface Outcome {
  reward: number;
  success?: boolean;
  /** What the agent may learn from. With `correction`, the only way for a gold answer to reach a prompt. */
  feedback?: string;
  /** The right answer or call, as a user would give it after a wrong one. `replay` sends it with the reward. */
  correction?: string | Pick<ToolCall, 'name' | 'arguments'>;
  metrics?: Record<string, number>;
  /** One reward for each model call, in order, for methods that credit single calls. */
  callRewards?: number[];
}

/** A tool that throws has failed, which leaves the episode unscored. To refuse a call, return a message. */
export interface Tool<Input = never, Output = unknown> extends ToolDescription {
  execute?(input: Input, options: never): Output | Promise<Output>;
}

export type Tools = Record<string, Tool>;

/** The result of a call that broke its tool's schema, and so never reached it. */
export class Refusal {
  constructor(readonly error: string) {}
}

/** A tool within an episode. Its result may be `{ error }` for a bad call, or imagined, so it has no known type. */
export interface EpisodeTool<Given = unknown> extends ToolDescription {
  execute(input: unknown, options?: unknown): Promise<unknown>;
  /** It was given no `execute`. */
  readonly declaredOnly?: true;
  /** The model writes its results. */
  readonly imagined?: true;
  /** Never set. It carries the type of the tool that was given. */
  readonly '~given'?: Given;
}

export type EpisodeTools<T = Record<string, unknown>> = { [Name in keyof T]: EpisodeTool<T[Name]> };

/** A call with the result that it really gave. */
export interface RecordedCall extends ToolCall {
  result: unknown;
}

export const pieceNames = ['player', 'goal', 'box', 'hole', 'wall'] as const;

/** A board that the dashboard draws. The model never sees it. */
export interface Picture {
  /** Each string is a row, with one character for each cell. */
  rows: readonly string[];
  /** What to draw on a character's cell, lowest first. An entry holds until a later picture replaces it. */
  legend?: Record<string, readonly (typeof pieceNames)[number][]>;
}

/** What an episode gives its environment and tools. */
export interface EpisodeScope<Settings> {
  settings: Settings;
  /** Seeded by group, so that rival attempts at a task face the same world. */
  random: Random;
  /** Aborts when the episode ends, for whatever reason. */
  signal: AbortSignal;
  /** Registers a clean-up to run when the episode ends, for whatever reason. */
  defer(cleanUp: () => unknown): void;
  /** Adds a picture to the episode's record, which keeps it however the episode ends. */
  draw(picture: Picture): void;
  /** Stops the episode's clock while it waits for its turn at something that episodes share. A run always gives it. */
  untimed?<T>(wait: () => Promise<T>): Promise<T>;
}

export interface EpisodeContext<Settings = unknown, T extends Tools = Tools> extends EpisodeScope<Settings> {
  /** The model under training. Every call is recorded. */
  model: Model;
  tools: EpisodeTools<T>;
}

export interface TaskSource<Settings> {
  /** The path given as `--data`. */
  data: string | undefined;
  settings: Settings;
  /** For telling the user how their data was understood. */
  onProgress: OnProgress;
}

/** What every kind of world has: its tasks, and how their scores are summed up. */
export interface TaskSet<T extends Task = Task, Settings = unknown, Given = unknown> {
  name?: string;
  description?: string;
  /** A schema of an object, from Zod for example, that `--set` is checked against. */
  settings?: Schema<Given, Settings>;
  tasks: Splits<T> | { load(source: TaskSource<Settings>): Splits<T> | Promise<Splits<T>> }['load'];
  /** What a task stands for beyond its own JSON, so that `resume` notices a change in it. A shared part is read once. */
  contents?(task: T): readonly unknown[];
  /** Set where its tasks are people's own words. A run then keeps their scores, and none of their episodes. */
  confidential?: boolean;
  /** Set where a family's tasks are learnt or missed together, so that intervals are always taken over families. */
  clusterByFamily?: boolean;
  /** Shares that an evaluation reports, each the sum of one metric over the sum of another. An overrun is 0 of 1. */
  rates?: Record<string, readonly [part: string, whole: string]>;
}

/** What an environment may add, so that a model can stand in for its tools. */
export interface Rehearsable<T extends Task = Task, Settings = unknown> {
  /** Real calls and results for a training task, which ground a model that imagines results. */
  recorded?(task: T, context: { settings: Settings }): readonly RecordedCall[];
  /** Set where the reward depends on the chat alone, and not on what the tools changed. Only then can all results be imagined. */
  gradesTranscript?: boolean;
  /** Set where `run` catches a rehearsal that broke off, and scores what came before it. Otherwise that is a failure. */
  scoresAbandoned?: boolean;
  /** Set where the tools touch nothing outside the episode, so that an evaluation may run them unasked. */
  simulated?: boolean;
  /** Whether a result, real or imagined and perhaps cut short, says that the call failed. By default, if it opens with `error`. */
  isFailure?(result: string): boolean;
}

/** A world in which a language model acts. */
export interface Environment<T extends Task = Task, Settings = unknown, U extends Tools = Tools, Given = unknown>
  extends TaskSet<T, Settings, Given>,
    Rehearsable<T, Settings> {
  /** Made afresh for each episode. */
  tools?(task: T, scope: EpisodeScope<Settings>): U | Promise<U>;
  run(task: T, context: EpisodeContext<Settings, U>): Outcome | Promise<Outcome>;
  /** A good conversation for a training task, for supervised warm starts. */
  demonstrate?(
    task: T,
    scope: Pick<EpisodeScope<Settings>, 'settings' | 'random'>,
  ): Conversation | Promise<Conversation>;
  /** The part of the system prompt, word for word, that a method may replace. Leave the reply format out of it. */
  replaceable?(context: { settings: Settings }): string;
  /** The person whom it stands in for under these settings, such as `corrector`. A run's results say so. */
  simulates?(settings: Settings): string | undefined;
  /** The reward of an episode that overran its context or its calls. Default 0. */
  failureReward?: number;
  /** The metrics of such an episode. A mean leaves out the episodes that lack its metric, which would flatter the model. */
  failureMetrics?(task: T, context: { settings: Settings }): Record<string, number>;
}

/** From `defineDomain`: a world for evolved programs. To a language model it is a coding task. */
export type DomainWorld<T extends Task = Task> = Environment<T> & { domain: Domain };
/** From `defineSimulator`: a world for a small network. */
export type SimulatorWorld<T extends Task = Task> = TaskSet<T> & { simulator: Simulator };
/** From `gymnasium`: the same, for a simulator that must be started. */
export type SimulatorSourceWorld<T extends Task = Task, Given = unknown> = TaskSet<T, unknown, Given> & {
  simulator: SimulatorSource;
};
/** From `defineSuite`: the worlds for a learning rule. */
export type SuiteWorld<T extends Task = Task> = TaskSet<T> & { suite: readonly (Simulator | SimulatorSource)[] };

/** Each kind's own part of a world. */
export type WorldParts = Pick<DomainWorld, 'domain'> &
  Pick<SimulatorWorld | SimulatorSourceWorld, 'simulator'> &
  Pick<SuiteWorld, 'suite'>;

/** Anything that a method can be trained on. One world may be of several kinds, as `driving` is. */
export type World<Given = unknown> =
  | Environment<Task, unknown, Tools, Given>
  | DomainWorld
  | SimulatorWorld
  | SimulatorSourceWorld<Task, Given>
  | SuiteWorld;

/**
 * Declares a world in which a language model acts, and infers the types of its tasks, settings and tools.
 * @example
 * export default defineEnvironment({ tasks: { train, test }, async run({ prompt, answer }, { model }) {
 *   const { text } = await model.generate({ messages: [{ role: 'user', content: prompt }] });
 *   return { reward: Number(text === answer) } } });
 */
export function defineEnvironment<T extends Task, Settings = unknown, U extends Tools = Tools, Given = unknown>(
  environment: Environment<T, Settings, U, Given>,
): Environment<T, Settings, U, Given> {
  if (typeof environment?.run !== 'function') {
    throw new InputError('An environment needs a `run(task, { model })` function that returns `{ reward }`.');
  }
  if (!environment.tasks || Array.isArray(environment.tasks)) {
    throw new InputError('An environment needs `tasks: { train, test }`, or a function that returns them.');
  }
  return environment;
}
