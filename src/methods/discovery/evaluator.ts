// Scores learning rules, by training each in a suite's simulators on every core.
import type { Assignment } from '../../control/autodiff/kit.js';
import type { TracedRule } from '../../control/rule.js';
import { at, clamp, mean, range } from '../../core/arrays.js';
import type { Episode } from '../../core/episode.js';
import { InputError } from '../../core/errors.js';
import { deriveSeed } from '../../core/random.js';
import type { Simulator } from '../../core/simulator.js';
import type { Training } from '../../evolution/archive.js';
import { inOrder, type Jobs, openThreads, Pool } from '../../evolution/pool.js';
import { failureOf } from '../../evolution/program.js';
import type { TrainingTask } from '../../worlds/define-simulator.js';
import type { RuleLimits, SearchSettings } from './settings.js';
import type { Job } from './training.js';

const ENTRY = 'methods/discovery/training';
const SMOKE_STEPS = 600;
export const CHECKPOINTS = 8;

/** It leaves the policy as it was made. */
const NO_LEARNING = `function rule(kit) {
  return { schedule: { kind: 'rollout', size: 1, batch: 1, epochs: 1 }, explore: () => kit.randomAction(1), learn: () => ({}) };
}`;

function normalised(score: number, { scoreRange: [low, high] = [0, 1] }: Pick<Simulator, 'scoreRange'>): number {
  return clamp((score - low) / (high - low), 0, 1);
}

/** It traces in a thread, whose watchdog ends a source that never returns. */
export function traceAlone(source: string, assignment: Assignment, settings: RuleLimits): Promise<TracedRule> {
  const pool = new Pool<Job>({ entry: ENTRY, worlds: [], settings });
  return pool.run<TracedRule>({ source, assignment }).finally(() => pool.close());
}

/** A rule's failure rejects with a `ProgramError`, except in a test. */
export class RuleEvaluator {
  readonly #pool: Jobs<Job>;
  readonly #tests = new Map<string, Promise<Episode>>();

  constructor(
    readonly simulators: readonly Simulator[],
    private readonly settings: SearchSettings,
    private readonly seed: number,
    openPool = openThreads,
  ) {
    const worlds = simulators.map(({ name, file, settings: own, scoreRange }) => {
      if (file && scoreRange) return { kind: 'simulator', name, file, settings: own } as const;
      throw new InputError(
        `To score rules in it, the simulator ${name} needs ${file ? '' : '`file: import.meta.url` and '}a \`scoreRange\`.`,
      );
    });
    this.#pool = openPool({ entry: ENTRY, worlds, settings });
  }

  /** All rules meet the same seeds, and each stage has its own. `done` is how many of them the rule has already met. */
  run(source: string, stage: 'smoke' | 'short' | 'full', done = 0): Promise<Training[]> {
    const { ruleSteps, trainings } = this.settings;
    const short = Math.floor(ruleSteps / 4);
    const budget = {
      smoke: { steps: SMOKE_STEPS, planned: short },
      short: { steps: short },
      full: { steps: ruleSteps },
    }[stage];
    const plans = range(stage === 'full' ? trainings : 1).map((index) => ({
      ...budget,
      seed: deriveSeed(this.seed, stage, done + index),
      checkpoints: stage === 'smoke' ? 1 : CHECKPOINTS,
    }));
    return inOrder(
      this.simulators.flatMap((_, world) => plans.map((plan) => this.#pool.run<Training>({ source, world, plan }))),
    );
  }

  /** As in the paper, a simulator's seeds are averaged before its score is brought into range. */
  fitnessOf(trainings: readonly Training[]): number {
    const shares = this.simulators.map(({ name, scoreRange }) => {
      const scores = trainings.filter(({ simulator }) => simulator === name).map((one) => one[this.settings.measure]);
      return normalised(mean(scores), { scoreRange });
    });
    return mean(shares);
  }

  /** A test is one training from a seed that no search met. Without a source, it scores the untrained policy. */
  test(source: string | undefined, task: TrainingTask): Promise<Episode> {
    const key = JSON.stringify([source, task.id]);
    const episode = this.#tests.get(key) ?? this.#test(source, task);
    this.#tests.set(key, episode);
    return episode;
  }

  close(): Promise<void> {
    return this.#pool.close();
  }

  async #test(source: string | undefined, { id, simulator }: TrainingTask): Promise<Episode> {
    const world = this.simulators.findIndex(({ name }) => name === simulator);
    const [steps, checkpoints] = source === undefined ? [1, 1] : [this.settings.ruleSteps, CHECKPOINTS];
    const plan = { steps, checkpoints, seed: deriveSeed(this.seed, id) };
    const training = await this.#pool.run<Training>({ source: source ?? NO_LEARNING, world, plan }).catch(failureOf);
    if (source === undefined && 'error' in training) {
      throw new InputError(`Even an untrained policy fails, so lower width or raise ruleOperations. ${training.error}`);
    }
    const share = (score: number): number => normalised(score, at(this.simulators, world));
    const outcome =
      'error' in training
        ? { reward: 0, feedback: training.error, metrics: { failed: 1, bestCheckpoint: 0 } }
        : { reward: share(training.final), metrics: { failed: 0, bestCheckpoint: share(training.best) } };
    return { task: id, sample: 0, role: 'rule', stop: 'done', calls: [], toolUses: [], ...outcome };
  }
}
