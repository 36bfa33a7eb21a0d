import { at } from '../../core/arrays.js';
import type { Episode } from '../../core/episode.js';
import { deriveSeed } from '../../core/random.js';
import type { LevelTask } from '../../environments/domains/define.js';
import type { Arena } from '../../evolution/arena.js';
import { expected } from '../../evolution/equilibrium.js';
import type { Attempt } from '../../runs/attempt.js';
import type { Archive } from './archive.js';

/** Scores agents on held-out levels. A reward is the chance that the agent's draw wins, so the draw adds no noise. */
export class Scorer {
  readonly #wins = new Map<string, Promise<number[]>>();

  constructor(
    private readonly arena: Arena,
    private readonly seed: number,
  ) {}

  /** An episode for each attempt, for each of the named mixtures of `policies`. */
  async score(policies: Archive['policies'], mixtures: Record<string, number[]>, attempts: readonly Attempt[]) {
    const tasks = attempts.map(({ task }) => task as LevelTask);
    const samples = tasks.map((task, index) => index - tasks.indexOf(task));
    const rounds = tasks.map(({ id, level }, index) => ({
      level,
      seed: deriveSeed(this.seed, id, at(samples, index)),
    }));
    const wins = await Promise.all(
      policies.map(({ id, source }, index) => {
        if (!Object.values(mixtures).some((weights) => weights[index])) return rounds.map(() => 0);
        const key = JSON.stringify([id, rounds.map(({ seed }) => seed)]);
        const played = () => this.arena.play(source, rounds).then((plays) => plays.map(({ won }) => Number(won)));
        const known = this.#wins.get(key) ?? played();
        this.#wins.set(key, known);
        return known;
      }),
    );
    const episodesOf = (weights: readonly number[]): Episode[] =>
      tasks.map(({ id: task, kind }, index) => {
        const chance = expected(
          weights,
          wins.map((row) => at(row, index)),
        );
        // The weights' sum may be a rounding away from 1.
        const reward = Math.round(chance * 1e9) / 1e9;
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
    return Object.fromEntries(Object.entries(mixtures).map(([name, weights]) => [name, episodesOf(weights)]));
  }
}
