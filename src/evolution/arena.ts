import { slices } from '../core/arrays.js';
import type { Domain } from '../core/domain.js';
import type { SandboxSettings } from './limits.js';
import type { Play, Replay } from './playing.js';
import { inOrder, type Jobs, openThreads } from './pool.js';
import { failureOf } from './program.js';

export interface ArenaData extends Pick<Domain, 'file' | 'name'> {
  limits: SandboxSettings;
}

/** A level, and the seed of the program's `Math.random`. */
export interface Round {
  level?: unknown;
  seed: number;
}

/** A level that can be won, in `solution` steps. */
export interface Built {
  level: unknown;
  solution: number;
}

export type Job = { program: string } & (
  | { kind: 'build' | 'play' | 'smoke'; rounds: Round[] }
  | { kind: 'film'; round: Round }
);

/** Jobs are cut the same way for any number of workers, so the results are the same too. */
const ROUNDS_A_JOB = 8;

/** Runs policies and level builders in a domain, on every core. */
export class Arena {
  readonly #pool: Jobs<Job>;

  constructor({ file, name }: Domain, limits: SandboxSettings, openPool = openThreads) {
    const entry = new URL(import.meta.url.replace(/arena(\.[jt]s).*$/, 'arena-worker$1'));
    const data: ArenaData = { file, name, limits };
    this.#pool = openPool({ entry, data, size: limits.workers, seconds: limits.programSeconds });
  }

  /** A solvable level for each seed. It rejects with a `ProgramError` if the builder fails at any. */
  build(program: string, seeds: readonly number[]): Promise<Built[]> {
    const rounds = seeds.map((seed) => ({ seed }));
    return this.#allOrError('build', program, rounds);
  }

  /** As `play`, but it rejects with a `ProgramError` at the policy's first failure. */
  smoke(program: string, rounds: readonly Round[]): Promise<Play[]> {
    return this.#allOrError('smoke', program, rounds);
  }

  /** A policy's failure loses its episode. One that hangs its thread loses the whole job. */
  async play(program: string, rounds: readonly Round[]): Promise<Play[]> {
    const jobs = slices(rounds, ROUNDS_A_JOB).map((some) =>
      this.#pool.run<Play[]>({ kind: 'play', program, rounds: some }).catch((error) => {
        const lost: Play = { won: false, ending: failureOf(error).error, broke: true, progress: 0, steps: 0 };
        return some.map(() => lost);
      }),
    );
    return (await Promise.all(jobs)).flat();
  }

  /** Nothing, if the domain draws no pictures or the policy hangs. */
  film(program: string, round: Round): Promise<Replay | undefined> {
    return this.#pool.run<Replay | undefined>({ kind: 'film', program, round }).catch((error) => {
      failureOf(error);
      return undefined;
    });
  }

  close(): Promise<void> {
    return this.#pool.close();
  }

  async #allOrError<T>(kind: 'build' | 'smoke', program: string, all: readonly Round[]): Promise<T[]> {
    const jobs = slices(all, ROUNDS_A_JOB).map((rounds) => this.#pool.run<T[]>({ kind, program, rounds }));
    return (await inOrder(jobs)).flat();
  }
}
