// A simulator: a world of numeric observations and actions, for a small network.
import type { Scenery, Shape } from './domain.js';
import type { OnProgress } from './progress.js';
import type { Random } from './random.js';

/** A discrete action, as the index of one of the `choices`, or a continuous one, as a number from -1 to 1 for each of the `dials`. */
export type ControlAction = number | number[];
export type Actions = { choices: number; dials?: undefined } | { dials: number; choices?: undefined };
/** The least and the most of each part of an action. */
export type Bounds = Record<'low' | 'high', number[]>;
/** Named measurements of one step, which a reward program reads. */
export type Facts = Record<string, number>;

export interface Transition {
  reward: number;
  /** A few words on why the episode is over. Running out of steps is not an ending. */
  ending?: string;
  /** The episode is cut short here, in a state that still has a future. */
  truncated?: boolean;
}

export interface Advice<Action = ControlAction> {
  action: Action;
  /** Whether someone who was watching would step in now. */
  isUrgent: boolean;
}

/** One episode. The same start and actions must always lead to the same place, as that is how it is restored. */
export interface Trial<Action = ControlAction> {
  /** What the controller sees. It learns best from numbers of about -1 to 1. */
  observe(): number[];
  step(action: Action): Transition;
  /** The held-out measure of the episode so far, which no method trains on. By default, the sum of its rewards. */
  score?(): number;
  /** With these two, the dashboard shows it. */
  scenery?(): Scenery;
  draw?(): Shape[];
  /** For a simulated driver. */
  advise?(): Advice<Action>;
  /** The action of a person who holds these of the simulator's `keyboard` keys. */
  byKeys?(held: readonly string[], proposed: Action): Action;
  /** Of the latest step, for `rewardDesign`. */
  facts?(): Facts;
}

export type Awaitable<T> = T | Promise<T>;

/** An episode of a simulator that answers in its own time, such as another process. */
export interface AsyncTrial<Action = ControlAction> extends Omit<Trial<Action>, 'step' | 'scenery' | 'draw'> {
  step(action: Action): Awaitable<Transition>;
  scenery?(): Awaitable<Scenery>;
  draw?(): Awaitable<Shape[]>;
  /** Called when nothing more will be asked of this episode. */
  close?(): void;
}

export interface Opinion {
  /** A gap of 1 is preferred 73% of the time. */
  appeal: number;
  /** Among the `aspects`. */
  good: string[];
  bad: string[];
}

/** What it takes to evolve a reward for a simulator. An episode is given as the facts of its steps. */
export interface RewardDesign {
  /** For the model that writes rewards, and for raters: the task, how it ends and the style that is wanted. */
  task: string;
  /** What each of the `facts()` means. */
  facts: Record<string, string>;
  /** The reward program that the mutator starts from. */
  first: string;
  /** The checklist that raters tick. */
  aspects: string[];
  /** From 0 to 1. */
  fitness?(episode: readonly Facts[]): number;
  /** For a simulated rater. */
  opinion?(episode: readonly Facts[]): Opinion;
}

export interface Simulator<Action = ControlAction> {
  name: string;
  description?: string;
  /** `import.meta.url` of the file whose default export this is, for methods that load it in worker threads. */
  file?: string;
  /** How many numbers `observe()` gives. */
  observations: number;
  actions: Actions;
  /** What its actions stand for in the program that it drives. An exported controller gives those. */
  ownActions?: Bounds;
  maxSteps: number;
  /** The worth of a reward one step later, unless a method is given its own. Default 0.99. */
  discount?: number;
  /** A poor score and a very good one, which stand for 0 and 1 when learning rules are compared over simulators. */
  scoreRange?: readonly [low: number, high: number];
  /** Training uses the first alone, and all are tested. */
  scenes?: readonly string[];
  /** False where the same start and actions may lead elsewhere. A resumed run then begins new episodes. */
  repeats?: boolean;
  /** How many episodes are played side by side, so that their steps can be batched. Above 1, it needs `repeats: false`. */
  copies?: number;
  start(random: Random, scene: string | undefined): Awaitable<AsyncTrial<Action>>;
  /** What each key does, by its `KeyboardEvent.code`, and how long a step lasts for a person. */
  keyboard?: { keys: Record<string, string>; stepSeconds: number };
  rewardDesign?: RewardDesign;
  /** Of one that came from a `SimulatorSource`: the settings with which a worker thread opens its own, and its end. */
  settings?: object;
  close?(): unknown;
}

export interface OpenContext {
  settings: unknown;
  /** The method compares scores, so a `scoreRange` is worth the time that it takes to find. */
  needsRange?: boolean;
  onProgress?: OnProgress;
  signal?: AbortSignal;
}

/** A simulator that must be started, and is known only then. Whoever opens it closes it. */
export interface SimulatorSource extends Pick<Simulator, 'name' | 'file'> {
  open(context: OpenContext): Promise<Simulator>;
}

export const isSource = (given: object): given is SimulatorSource => 'open' in given && !('start' in given);
