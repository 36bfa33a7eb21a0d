import type { StandardSchemaV1 } from '@standard-schema/spec';
import { type Domain, type Scenery, type Shape, type Simulation, WON } from '../core/domain.js';
import { failureOf, ProgramError } from './program.js';

export const OUT_OF_TIME = 'ran out of time';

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
  const shown = JSON.stringify(value);
  throw new ProgramError(
    `It returned a wrong ${what}${shown.length < 80 ? `, ${shown}` : ''} (${problems.join('; ')}).`,
  );
}

/** An episode in progress, so that how far it came is still known when its policy fails. */
export class Playing {
  #steps = 0;
  #ending: string | undefined;

  constructor(readonly simulation: Simulation) {}

  toEnd(choose: () => unknown, afterStep?: () => void): Play {
    while (this.#ending === undefined && this.#steps < this.simulation.maxSteps) {
      this.#ending = this.simulation.step(choose());
      this.#steps++;
      afterStep?.();
    }
    return this.#ended(this.#ending ?? OUT_OF_TIME, this.#ending === WON);
  }

  broken(error: unknown): Play {
    return { ...this.#ended(failureOf(error).error, false), broke: true };
  }

  #ended(ending: string, won: boolean): Play {
    return { won, ending, progress: won ? 1 : (this.simulation.progress?.() ?? 0), steps: this.#steps };
  }
}

/** The length of the domain's own solution, if it has one that really wins within the limit. */
export function solutionLength(domain: Domain, level: unknown): number | undefined {
  const simulation = domain.start(level);
  for (const [index, action] of (domain.solve(level) ?? []).slice(0, simulation.maxSteps).entries()) {
    const ending = simulation.step(checked(domain.action, action, 'action in its solution'));
    if (ending !== undefined) return ending === WON ? index + 1 : undefined;
  }
  return undefined;
}
