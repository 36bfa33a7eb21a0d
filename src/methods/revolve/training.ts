// Trains a controller on a reward program, and measures it. The program is in the sandbox, and sees only the facts.
import { z } from 'zod';
import { type Apprentice, DivergedError } from '../../control/apprentice.js';
import type { StoredController } from '../../control/controller.js';
import type { Outing } from '../../control/outing.js';
import { Practice } from '../../control/practice.js';
import { spacesOf, traceRule } from '../../control/rule.js';
import { at, range } from '../../core/arrays.js';
import { createRandom, deriveSeed } from '../../core/random.js';
import type { Simulator } from '../../core/simulator.js';
import { checked } from '../../evolution/playing.js';
import { ProgramError } from '../../evolution/program.js';
import type { Sandbox } from '../../evolution/sandbox.js';
import type { Clip } from '../../runs/ratings.js';
import { dqnRule } from '../control/dqn.js';
import { newApprentice } from '../control/learner.js';
import { sacRule } from '../control/sac.js';
import type { Result } from './archive.js';
import { measure } from './measuring.js';
import type { SearchSettings } from './settings.js';

export interface Workshop {
  simulator: Simulator;
  settings: SearchSettings;
  /** The run's. All of its controllers are judged on the same starts. */
  seed: number;
}

export interface Job {
  /** Without one, the reward is the simulator's own. */
  program: string | undefined;
  seed: number;
}

export interface Trained {
  result: Result;
  controller: StoredController;
  clips?: Clip[];
}

const TRACE_POINTS = 10;
const MOST_COMPONENTS = 32;
const amount = z.number().min(-1e9).max(1e9);
const payment = z.object({ total: amount, components: z.record(z.string().max(60), amount) });

export function apprenticeFor({ simulator, settings }: Workshop, seed: number): Apprentice {
  const spaces = spacesOf(simulator);
  const given = { ...settings, stepLength: settings.trainSteps, settleSteps: settings.trainSteps };
  const rule = traceRule((tracer) => (spaces.isDiscrete ? dqnRule : sacRule)(tracer, spaces, given), spaces);
  return newApprentice(rule, seed);
}

/** Up to so many, evenly spaced, with the first and the last among them. */
export function spaced<T>(items: readonly T[], most: number): T[] {
  if (items.length <= most) return [...items];
  return range(most).map((place) => at(items, Math.round((place * (items.length - 1)) / (most - 1))));
}

/** Adds up what a program pays. */
class Ledger {
  readonly episodes: Map<string, number>[] = [];
  readonly #names = new Set<string>();
  #highest = { total: -Infinity, steps: 0 };

  pay(given: unknown): number {
    const { total, components } = checked(payment, given, 'reward');
    const sums = at(this.episodes, this.episodes.length - 1);
    for (const [name, value] of Object.entries(components)) {
      sums.set(name, (sums.get(name) ?? 0) + value);
      if (this.#names.add(name).size > MOST_COMPONENTS)
        throw new ProgramError(`It has more than ${MOST_COMPONENTS} components.`);
    }
    if (total > this.#highest.total) this.#highest = { total, steps: 0 };
    if (total === this.#highest.total) this.#highest.steps++;
    return total;
  }

  /** The last episode was cut short, unless it was the only one. */
  summary(steps: number): Pick<Result, 'traces' | 'ceilingShare'> {
    const shown = spaced(this.episodes.slice(0, Math.max(this.episodes.length - 1, 1)), TRACE_POINTS);
    const traces = [...this.#names].map((name) => [name, shown.map((sums) => sums.get(name) ?? 0)]);
    return { traces: Object.fromEntries(traces), ceilingShare: this.#highest.steps / steps };
  }
}

export async function trainOn(
  workshop: Workshop,
  sandbox: Sandbox,
  { program, seed }: Job,
  beat: () => void,
): Promise<Trained> {
  const { trainSteps } = workshop.settings;
  const apprentice = apprenticeFor(workshop, seed);
  const practice = new Practice(workshop.simulator, apprentice, seed);
  const [random, ledger] = [createRandom(seed, 'training'), new Ledger()];
  const playEpisode = (reward?: (outing: Outing) => number): void => {
    const { outing } = practice;
    while (!outing.isOver && apprentice.steps < trainSteps)
      practice.take({ proposed: practice.propose(random), reward }, random);
  };
  sandbox.renew();
  try {
    while (apprentice.steps < trainSteps) {
      const session = { entry: 'reward', seed: deriveSeed(seed, ledger.episodes.push(new Map())) };
      if (program === undefined) playEpisode();
      else
        await sandbox.run({ ...session, program }, (call) =>
          playEpisode(({ trial }) => ledger.pay(call(trial.facts?.()))),
        );
      beat();
    }
  } catch (error) {
    throw error instanceof DivergedError ? new ProgramError(error.message) : error;
  }
  const controller = apprentice.freeze();
  const { figures, clips } = measure(workshop, controller, beat);
  return { result: { ...ledger.summary(trainSteps), ...figures }, controller, clips };
}
