// The zero-sum game between COvolve's policies and builders, and the score of its agent on held-out levels.
import { appendFile } from 'node:fs/promises';
import { join } from 'node:path';
import { at, mean, range } from '../../core/arrays.js';
import type { Episode } from '../../core/episode.js';
import { deriveSeed } from '../../core/random.js';
import { type Archives, type Candidate, FILES, type Program, type StoredReplay } from '../../evolution/archive.js';
import type { Arena, Built, Play, Round } from '../../evolution/arena.js';
import { columnsOf, expected, solveGame } from '../../evolution/equilibrium.js';
import { failureOf, ProgramError } from '../../evolution/program.js';
import type { Attempt } from '../../rollout/attempt.js';
import type { LevelTask } from '../../worlds/define-domain.js';

/** How the agent weighs the archive's policies. */
export type AgentKind = 'equilibrium' | 'newest' | 'uniform';

export const successOf = (plays: readonly Play[]): number => mean(plays.map(({ won }) => Number(won)));

export function weightsOf(kind: Exclude<AgentKind, 'equilibrium'>, size: number): number[] {
  return range(size).map((index) => (kind === 'uniform' ? 1 / size : Number(index === size - 1)));
}

interface GameParts {
  arena: Arena;
  agent: AgentKind;
  episodes: number;
  seed: number;
  /** Where replays are written. */
  folder: string;
  /** The first builder was evolved in another run. */
  inherited: boolean;
}

/** A program that was given at the start has no candidate. */
function programOf(id: string, source: string, candidate?: Candidate): Program {
  const { generation = 0, parent, errors = [] } = candidate ?? {};
  return { id, generation, parent, parents: parent ? [parent] : [], source, errors };
}

/** The episodes behind one payoff. */
interface Cell {
  policy: Program;
  builder: Program;
  plays: Play[];
}

/** The two archives, and the zero-sum game between them. Each payoff is measured once, on seeds that picked nothing. */
export class Game {
  readonly #columns = new Map<string, Promise<(Built & Round)[]>>();

  constructor(
    readonly archive: Archives['policies'],
    private readonly parts: GameParts,
  ) {}

  /** A builder's levels, with a seed for the policy on each. `purpose` names the seeds. */
  async draw(builder: string, ...purpose: (string | number)[]): Promise<(Built & Round)[]> {
    const { arena, episodes, seed } = this.parts;
    const seeds = range(episodes).map((index) => deriveSeed(seed, ...purpose, index));
    return (await arena.build(builder, seeds)).map((built, index) => ({ ...built, seed: at(seeds, index) }));
  }

  /** A builder that was sound so far may yet fail on new seeds. The levels of its payoffs then stand in. */
  drawNewest(...purpose: (string | number)[]): Promise<(Built & Round)[]> {
    return this.#drawKept(this.newestBuilder, ...purpose).catch((error) => {
      failureOf(error);
      return this.#column(this.newestBuilder);
    });
  }

  async addPolicy(source: string, candidate?: Candidate): Promise<Program> {
    const { policies, builders, payoffs } = this.archive;
    const policy = programOf(`P${policies.length}`, source, candidate);
    const row = await Promise.all(builders.map((builder) => this.#play(policy, builder)));
    payoffs.push(row.map(({ plays }) => successOf(plays)));
    policies.push(policy);
    if (builders.length > 0) await this.#solve();
    await this.#record(row, policy);
    return policy;
  }

  /** A builder that fails on the fresh seeds rejects with a `ProgramError`, and is not added. */
  async addBuilder(source: string, candidate?: Candidate): Promise<Program> {
    const { policies, builders, payoffs } = this.archive;
    const builder = programOf(`L${builders.length}`, source, candidate);
    const difficulty = mean((await this.#column(builder)).map(({ solution }) => solution));
    const column = await Promise.all(policies.map((policy) => this.#play(policy, builder)));
    for (const [index, row] of payoffs.entries()) row.push(successOf(at(column, index).plays));
    builders.push({ ...builder, difficulty });
    await this.#solve();
    await this.#record(column, this.bestOnNewest());
    return builder;
  }

  get newestBuilder() {
    return at(this.archive.builders, this.archive.builders.length - 1);
  }

  /** The policy that does best on the newest builder. Of equals, it is the newer. */
  bestOnNewest(): Program {
    const column = at(columnsOf(this.archive.payoffs), this.archive.builders.length - 1);
    return at(this.archive.policies, column.lastIndexOf(Math.max(...column)));
  }

  /** The agent's success on each builder. */
  successes(): number[] {
    return columnsOf(this.archive.payoffs).map((column) => expected(this.archive.mixture, column));
  }

  /** An inherited builder cannot be turned away, so seeds at which it fails are passed over, up to one in two. */
  async #drawKept({ source, generation }: Program, ...purpose: (string | number)[]): Promise<(Built & Round)[]> {
    const { arena, episodes, inherited } = this.parts;
    if (!inherited || generation > 0) return this.draw(source, ...purpose);
    const rounds: (Built & Round)[] = [];
    for (let index = 0; rounds.length < episodes; index++) {
      const seed = deriveSeed(this.parts.seed, ...purpose, index);
      try {
        rounds.push({ ...at(await arena.build(source, [seed]), 0), seed });
      } catch (error) {
        if (!(error instanceof ProgramError) || index - rounds.length >= episodes) throw error;
      }
    }
    return rounds;
  }

  #column(builder: Program): Promise<(Built & Round)[]> {
    const { id, source } = builder;
    // A builder that was turned away leaves its id to another.
    const levels = this.#columns.get(id + source) ?? this.#drawKept(builder, 'payoff', id);
    this.#columns.set(id + source, levels);
    return levels;
  }

  async #play(policy: Program, builder: Program): Promise<Cell> {
    return { policy, builder, plays: await this.parts.arena.play(policy.source, await this.#column(builder)) };
  }

  async #solve(): Promise<void> {
    const { agent } = this.parts;
    const { rows, columns } = await solveGame(this.archive.payoffs);
    this.archive.mixture = agent === 'equilibrium' ? rows : weightsOf(agent, rows.length);
    this.archive.builderMixture = columns;
  }

  /** Records each cell's first defeat. Of the cells with none, only `featured` on the newest builder gets a replay. */
  async #record(cells: readonly Cell[], featured: Program): Promise<void> {
    const { arena, folder } = this.parts;
    for (const { policy, builder, plays } of cells) {
      const lost = plays.findIndex(({ won }) => !won);
      if (lost === -1 && (policy.id !== featured.id || builder.id !== this.newestBuilder.id)) continue;
      const replay = await arena.replay(policy.source, at(await this.#column(builder), Math.max(lost, 0)));
      const stored: StoredReplay | undefined = replay && { policy: policy.id, builder: builder.id, ...replay };
      if (stored) await appendFile(join(folder, FILES.replays), `${JSON.stringify(stored)}\n`);
    }
  }
}

/** Scores agents on held-out levels. A reward is the chance that the agent's draw wins, so the draw adds no noise. */
export function scorer(arena: Arena, seed: number) {
  const known = new Map<string, Promise<Play[]>>();
  return async (policies: readonly Program[], weights: readonly number[], attempts: readonly Attempt[]) => {
    const tasks = attempts.map(({ task }) => task as LevelTask);
    const samples = tasks.map((task, index) => index - tasks.indexOf(task));
    const rounds = tasks.map(({ id, level }, index) => ({ level, seed: deriveSeed(seed, id, at(samples, index)) }));
    function playsOf({ id, source }: Program): Promise<Play[]> {
      const key = JSON.stringify([id, rounds.map((round) => round.seed)]);
      const plays = known.get(key) ?? arena.play(source, rounds);
      known.set(key, plays);
      return plays;
    }
    const plays = await Promise.all(policies.map((policy, index) => (weights[index] ? playsOf(policy) : [])));
    return tasks.map(({ id: task, kind }, index): Episode => {
      const wins = plays.map((row) => (row[index]?.won ? 1 : 0));
      // The weights' sum may be a rounding away from 1.
      const reward = Math.round(expected(weights, wins) * 1e9) / 1e9;
      const sample = at(samples, index);
      return {
        task,
        sample,
        role: 'agent',
        reward,
        stop: 'done',
        metrics: { [kind]: reward },
        calls: [],
        toolUses: [],
      };
    });
  };
}
