import type { StandardSchemaV1 } from '@standard-schema/spec';
import { clamp } from '../core/arrays.js';
import { type Domain, type Scenery, type Shape, type Simulation, WON } from '../core/domain.js';
import { failureOf, ProgramError } from './program.js';

const OUT_OF_TIME = 'ran out of time';

/** How one episode went. */
export interface Play {
  won: boolean;
  /** `won`, the domain's reason for the loss, or the program's error. */
  ending: string;
  /** The program threw, broke a cap or chose an illegal action. */
  broke?: true;
  progress: number;
  steps: number;
}

export interface Replay extends Play {
  scenery: Scenery;
  frames: Shape[][];
}

/** What a program returned, as its schema reads it. */
export function checked<T>(schema: StandardSchemaV1<unknown, T>, value: unknown, what: string): T {
  const result = schema['~standard'].validate(value);
  if (result instanceof Promise) throw new Error(`The schema of its ${what} must not be asynchronous.`);
  if (!result.issues) return result.value;
  const problems = result.issues.slice(0, 3).map(({ path = [], message }) => {
    const place = path.map((key) => String(typeof key === 'object' ? key.key : key)).join('.');
    return place ? `${place}: ${message}` : message;
  });
  const json = JSON.stringify(value ?? null);
  const shown = json.length < 80 ? `, ${json}` : '';
  const hint = /\bnull\b/.test(json) ? ' NaN, Infinity and undefined arrive as null.' : '';
  throw new ProgramError(`It returned a wrong ${what}${shown} (${problems.join('; ')}).${hint}`);
}

/** A domain may change the level that it is given, so each use gets a copy. */
export function simulationOf(domain: Domain, level: unknown): Simulation {
  const simulation = domain.start(structuredClone(level));
  if (simulation?.maxSteps > 0 && typeof simulation.observe === 'function' && typeof simulation.step === 'function') {
    return simulation;
  }
  throw new Error('start() must return `maxSteps`, above 0, and the functions `observe` and `step`.');
}

function endingOf(simulation: Simulation, action: unknown): string | undefined {
  const ending = simulation.step(action) ?? undefined;
  if (ending === undefined || typeof ending === 'string') return ending;
  throw new Error(
    `step() must return '${WON}', a reason for a loss, or nothing, and returned ${JSON.stringify(ending)}.`,
  );
}

/** An episode in progress, so that how far it came is still known when its policy fails. */
export class Playing {
  #steps = 0;
  #ending: string | undefined;

  constructor(readonly simulation: Simulation) {}

  toEnd(choose: () => unknown, afterStep?: () => void): Play {
    while (this.#ending === undefined && this.#steps < this.simulation.maxSteps) {
      this.#ending = endingOf(this.simulation, choose());
      this.#steps++;
      afterStep?.();
    }
    return this.#ended(this.#ending ?? OUT_OF_TIME, this.#ending === WON);
  }

  broken(error: unknown): Play {
    return { ...this.#ended(failureOf(error).error, false), broke: true };
  }

  #ended(ending: string, won: boolean): Play {
    const progress = won ? 1 : clamp(this.simulation.progress?.() || 0, 0, 1);
    return { won, ending, progress, steps: this.#steps };
  }
}

/** The length of the domain's own solution, if it has one that really wins within the limit. */
export function solutionLength(domain: Domain, level: unknown): number | undefined {
  const simulation = simulationOf(domain, level);
  const actions = domain.solve(structuredClone(level)) ?? [];
  for (const [index, action] of actions.slice(0, simulation.maxSteps).entries()) {
    const ending = endingOf(simulation, action);
    if (ending !== undefined) return ending === WON ? index + 1 : undefined;
  }
  return undefined;
}
