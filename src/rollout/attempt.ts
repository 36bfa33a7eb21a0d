// What a method asks of an episode, what the episodes of a step share, and the middleware between.
import type { Environment, Task, World } from '../core/environment.js';
import type { Episode, ModelCall, Rehearsal } from '../core/episode.js';
import type { GenerateRequest, Model, Sampling, ToolCall } from '../core/model.js';

/** What a memory has for a task. */
export interface Notes {
  text: string;
  prior?: readonly number[];
}

/** One episode that a method asks for. */
export interface Attempt {
  task: Task;
  /** What it is for, such as `retry`. Default `attempt`. */
  role?: string;
  /** A memory, skill or reflection, which is appended to the first user message of every call. */
  guidance?: string;
  /** Called once, with the first request's `choices`. Its text goes before the task in every call, and its prior into the first. */
  recall?(choices: readonly string[] | undefined): Promise<Notes>;
  /** Puts the guidance in place of the environment's `replaceable` text, in calls whose system prompt has it. */
  replace?: boolean;
  /** The choices of each call, given the environment's and the call's index. The record keeps the environment's. */
  choices?(offered: readonly string[] | undefined, call: number): readonly string[] | undefined;
  /** An aside: this one call is made in place of the environment's. Set the episode's `reward` to train on it. */
  ask?: GenerateRequest;
  /** The episode that led to this one, for the record. */
  from?: Episode;
  /** For calls that do not set their own. */
  sampling?: Sampling;
  /** It intercepts the environment's model and tool calls, the first outermost. For built-in methods only. */
  middleware?: readonly MiddlewareFactory[];
}

/** What middleware can do out of the environment's sight. */
export interface MiddlewareContext {
  /** A model call that is recorded among the episode's `rehearsals`. */
  ask(role: Rehearsal['role'], request: GenerateRequest): Promise<Rehearsal>;
  /** Makes every later model and tool call fail, as the policy's own overrun. */
  abandon(why: string): void;
}

export interface Middleware {
  /** Answers the environment with one of the replies that `next` gave. The others stay rehearsals. */
  reply(request: GenerateRequest, next: (request: GenerateRequest) => Promise<ModelCall>): Promise<ModelCall>;
  /** Gives a tool's result. With this, no real tool is run. */
  imagine?(call: ToolCall): Promise<unknown>;
}

/** Each episode gets middleware of its own. */
export type MiddlewareFactory = (context: MiddlewareContext) => Middleware;

/** What the episodes of one step or evaluation share. */
export interface RolloutContext {
  environment: Environment;
  /** The environment's settings. */
  settings: unknown;
  model: Model;
  limits: { episodeSeconds: number; maxCalls: number; maxTokens: number };
  /** Names the run and the step, from which every seed in the episode is derived. */
  seed: readonly (string | number)[];
  signal?: AbortSignal;
  onWarning?(message: string): void;
}

/** The same for any run, including one in which no language model acts. */
export type AnyRolloutContext = Omit<RolloutContext, 'environment' | 'model'> & {
  environment: World;
  model: Model | undefined;
};
