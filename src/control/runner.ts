// Plays episodes of a simulator, and runs an agent through one after another.
import { isDeepStrictEqual } from 'node:util';
import { at, mean, range } from '../core/arrays.js';
import { InputError } from '../core/errors.js';
import { createRandom, deriveSeed, type Random } from '../core/random.js';
import type { AsyncTrial, Awaitable, ControlAction, Simulator, Transition } from '../core/simulator.js';
import { type Agent, type Controller, toAction } from './agent.js';
import type { StoredStep } from './replay-buffer.js';

/** Names an episode. With the actions so far it names a moment in it. */
export interface Start {
  seed: number;
  /** By default, the simulator's first. */
  scene?: string;
}

/** Goes on at once where there is nothing to wait for. Promises would add a fifth to a step of the quickest simulators. */
function whenReady<Value, Result>(
  value: Awaitable<Value>,
  next: (value: Value) => Awaitable<Result>,
): Awaitable<Result> {
  return value instanceof Promise ? value.then(next) : next(value);
}

/** An episode of a simulator, whose answers are checked and whose steps are counted. */
export class ControlEpisode {
  readonly actions: ControlAction[] = [];
  observation: number[];
  total = 0;
  ending: string | undefined;
  #isTruncated = false;
  #isClosed = false;

  private constructor(
    private readonly simulator: Simulator,
    readonly start: Start,
    readonly trial: AsyncTrial,
  ) {
    if (typeof trial?.observe !== 'function' || typeof trial.step !== 'function') {
      throw this.#wrong('start() must return the functions `observe` and `step`');
    }
    this.observation = this.#observe();
  }

  /** Starts an episode, and takes these actions in it. The caller must `close` it. */
  static async begin(simulator: Simulator, start: Start, actions: readonly ControlAction[] = []) {
    const trial = await simulator.start(createRandom(start.seed), start.scene ?? simulator.scenes?.[0]);
    const episode = new ControlEpisode(simulator, start, trial);
    for (const action of actions) if (!episode.isOver) await episode.step(action);
    return episode;
  }

  get isOver(): boolean {
    return this.ending !== undefined || this.#isTruncated || this.actions.length >= this.simulator.maxSteps;
  }

  get score(): number {
    const score = this.trial.score?.() ?? this.total;
    if (!Number.isFinite(score)) throw this.#wrong(`score() must be a finite number, and was ${score}`);
    return score;
  }

  step(action: ControlAction): Awaitable<Transition> {
    this.actions.push(action);
    return whenReady(this.trial.step(Array.isArray(action) ? [...action] : action), (given) => this.#accept(given));
  }

  #accept(transition: Transition): Transition {
    const ending = transition?.ending ?? undefined;
    if (!Number.isFinite(transition?.reward) || !(ending === undefined || typeof ending === 'string')) {
      throw this.#wrong(
        `step() must return a finite \`reward\`, and any \`ending\` as text. It returned ${JSON.stringify(transition)}`,
      );
    }
    if (['done', 'terminated'].some((flag) => flag in transition)) {
      throw this.#wrong("step() ends an episode with `ending: 'a few words'`, and has no `done` or `terminated`");
    }
    this.total += transition.reward;
    this.ending = ending;
    this.#isTruncated = transition.truncated === true;
    this.observation = this.#observe();
    return { reward: transition.reward, ending };
  }

  /** Checks that what `advise` or `byKeys` gave is one of the discrete actions. */
  choice(action: unknown, from: string): number {
    const { choices = 0 } = this.simulator.actions;
    if (typeof action === 'number' && Number.isInteger(action) && action >= 0 && action < choices) return action;
    throw this.#wrong(`the action from ${from}() must be a whole number from 0 to ${choices - 1}, and was ${action}`);
  }

  /** Plays on to the end, which `afterStep` may watch. */
  async finish(controller: Controller, afterStep?: (episode: this) => unknown): Promise<this> {
    while (!this.isOver) {
      const stepping = this.step(controller(this.observation));
      if (stepping instanceof Promise) await stepping;
      if (afterStep) await afterStep(this);
    }
    return this;
  }

  /** A runner that fails to start an episode still holds the last one, which it has closed. */
  close(): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.trial.close?.();
  }

  /** It makes a copy, as a simulator may go on to change the array that it gave. */
  #observe(): number[] {
    const numbers = Array.from(this.trial.observe() ?? []);
    if (numbers.length === this.simulator.observations && numbers.every(Number.isFinite)) return numbers;
    throw this.#wrong(`observe() must give ${this.simulator.observations} finite numbers, and gave [${numbers}]`);
  }

  #wrong(rule: string): InputError {
    return new InputError(`In the simulator ${this.simulator.name}, ${rule}.`);
  }
}

/** Calls `use` with an episode for each start, as many at once as the simulator has copies, and returns what it gives. */
export async function withEpisodes<Result>(
  simulator: Simulator,
  starts: readonly Start[],
  use: (episode: ControlEpisode, index: number) => Result | Promise<Result>,
): Promise<Result[]> {
  const results: Result[] = [];
  const waiting = starts.entries();
  async function playInTurn(): Promise<void> {
    for (const [index, start] of waiting) {
      const episode = await ControlEpisode.begin(simulator, start);
      try {
        results[index] = await use(episode, index);
      } finally {
        episode.close();
      }
    }
  }
  await Promise.all(range(simulator.copies ?? 1).map(playInTurn));
  return results;
}

/** A controller's score from each start. */
export const scoresOf = (
  simulator: Simulator,
  controller: Controller,
  starts: readonly Start[],
  afterStep?: (episode: ControlEpisode) => void,
): Promise<number[]> =>
  withEpisodes(simulator, starts, async (episode) => (await episode.finish(controller, afterStep)).score);

const PROBE_STEPS = 20;

/** Resuming and counterfactuals replay an episode, which would silently go wrong if it did not repeat. */
export async function checkRepeats(simulator: Simulator): Promise<void> {
  if (simulator.repeats === false) return;
  const { choices, dials = 0 } = simulator.actions;
  const [first, second] = await withEpisodes(simulator, [{ seed: 0 }, { seed: 0 }], async (episode) => {
    const random = createRandom('probe');
    const seen: unknown[] = [episode.observation];
    while (!episode.isOver && episode.actions.length < PROBE_STEPS) {
      const action = choices ? random.int(choices) : range(dials).map(() => 2 * random() - 1);
      seen.push(await episode.step(action), episode.observation);
    }
    return seen;
  });
  if (isDeepStrictEqual(first, second)) return;
  throw new InputError(
    `The simulator ${simulator.name} does not repeat. Draw from the \`random\` that start() is given, and keep no state between episodes, or give it \`repeats: false\`.`,
  );
}

/** Where a runner resumes: the episode, counted from 0, and the actions to replay in it. */
export interface Position {
  episode: number;
  actions: ControlAction[];
}

interface Move {
  proposed: number[];
  /** A driver's action, taken in its place. */
  takeover?: ControlAction;
  /** A reward to learn from in place of the simulator's own. */
  reward?(episode: ControlEpisode): number;
}

/** Runs an agent in a simulator, one episode after another in each of its copies. */
export class Runner {
  readonly #episodes: ControlEpisode[] = [];
  /** The number of the next episode to begin. */
  #begun: number;
  readonly #returns: number[] = [];
  readonly #lengths: number[] = [];

  private constructor(
    readonly simulator: Simulator,
    readonly agent: Agent,
    private readonly seed: number,
    firstEpisode: number,
  ) {
    this.#begun = firstEpisode;
  }

  static async open(simulator: Simulator, agent: Agent, seed: number, position?: Position): Promise<Runner> {
    const runner = new Runner(simulator, agent, seed, position?.episode ?? 0);
    runner.#episodes.push(await runner.#begin(position?.actions));
    return runner;
  }

  /** The episode of the first copy, in which `propose` and `take` act. */
  get episode(): ControlEpisode {
    return at(this.#episodes, 0);
  }

  get position(): Position {
    if (this.simulator.repeats === false) return { episode: this.#begun, actions: [] };
    return { episode: this.#begun - 1, actions: this.episode.actions };
  }

  propose(random: Random): number[] {
    return this.agent.explore(this.episode.observation, random);
  }

  take(move: Move, random: Random): Awaitable<Transition> {
    return this.#move(0, move, (step) => this.agent.remember(step, random));
  }

  /** Takes so many steps in all, shared among the copies. */
  async run(steps: number, random: Random): Promise<void> {
    const { agent, simulator } = this;
    const { schedule, graph } = agent.rule;
    // Exploration with state, such as noise that drifts, can follow only one episode.
    const copies = graph.routines.explore?.updates.length ? 1 : (simulator.copies ?? 1);
    if (copies === 1) {
      for (let taken = 0; taken < steps; taken++) {
        const taking = this.take({ proposed: this.propose(random) }, random);
        if (taking instanceof Promise) await taking;
      }
      return;
    }
    this.#episodes.push(...(await Promise.all(range(copies - this.#episodes.length).map(() => this.#begin()))));
    for (const until = agent.steps + steps; agent.steps < until; ) {
      const untilUpdate = schedule.kind === 'rollout' ? schedule.size - (agent.steps % schedule.size) : copies;
      for (const step of await this.#collect(Math.min(untilUpdate, until - agent.steps), random)) {
        agent.remember(step, random);
      }
    }
  }

  close(): void {
    for (const episode of this.#episodes.splice(0)) episode.close();
  }

  /** The metrics of what has happened since this was last called. */
  takeMetrics(): Record<string, number> {
    const [returns, lengths] = [this.#returns.splice(0), this.#lengths.splice(0)];
    return {
      ...(returns.length > 0 && { reward: mean(returns), episodeLength: mean(lengths) }),
      episodes: returns.length,
      simulatorSteps: this.agent.steps,
      ...this.agent.takeMetrics(),
    };
  }

  /** Each copy's steps follow one another, so in a rollout the last of each is marked as if it were truncated. */
  async #collect(steps: number, random: Random): Promise<StoredStep[]> {
    const copies = this.#episodes.length;
    const stretches = range(Math.min(copies, steps)).map(async (copy) => {
      const stretch: StoredStep[] = [];
      for (let place = copy; place < steps; place += copies) {
        const proposed = this.agent.explore(at(this.#episodes, copy).observation, random);
        await this.#move(copy, { proposed }, (step) => stretch.push(step));
      }
      if (this.agent.rule.schedule.kind === 'rollout') at(stretch, stretch.length - 1).last = [1];
      return stretch;
    });
    // If one fails, the others must still end before their copies are lent again.
    await Promise.allSettled(stretches);
    return (await Promise.all(stretches)).flat();
  }

  #move(copy: number, { proposed, takeover, reward }: Move, keep: (step: StoredStep) => void): Awaitable<Transition> {
    const episode = at(this.#episodes, copy);
    const { observation } = episode;
    return whenReady(episode.step(takeover ?? toAction(this.agent.rule.spaces, proposed)), (transition) => {
      keep({
        observation,
        action: takeover === undefined ? proposed : [takeover].flat(),
        reward: [reward ? reward(episode) : transition.reward],
        next: episode.observation,
        ended: [Number(episode.ending !== undefined)],
        last: [Number(episode.isOver)],
        proposed,
        takenOver: [Number(takeover !== undefined)],
      });
      return episode.isOver ? this.#renew(copy).then(() => transition) : transition;
    });
  }

  async #renew(copy: number): Promise<void> {
    const ended = at(this.#episodes, copy);
    this.#returns.push(ended.total);
    this.#lengths.push(ended.actions.length);
    ended.close();
    this.#episodes[copy] = await this.#begin();
  }

  #begin(actions?: ControlAction[]): Promise<ControlEpisode> {
    return ControlEpisode.begin(this.simulator, { seed: deriveSeed(this.seed, 'episode', this.#begun++) }, actions);
  }
}
