// Trains a controller on a reward program, and measures it. The program is in the sandbox, and sees only the facts.
import { z } from 'zod';
import { type Agent, controllerOf, DivergedError, type StoredController } from '../../control/agent.js';
import { spacesOf, traceRule } from '../../control/rule.js';
import { type ControlEpisode, Runner, withEpisodes } from '../../control/runner.js';
import { at, mean, range } from '../../core/arrays.js';
import { describeIssues, InputError } from '../../core/errors.js';
import { createRandom, deriveSeed } from '../../core/random.js';
import type { Facts, Opinion, Simulator } from '../../core/simulator.js';
import { type RewardResult, rewardResult } from '../../evolution/archive.js';
import { checked, ProgramError } from '../../evolution/program.js';
import type { Thread } from '../../evolution/thread.js';
import type { Clip } from '../../human/ratings.js';
import { startsOf } from '../../worlds/define-simulator.js';
import { dqnRule } from '../deep-rl/dqn.js';
import { newAgent } from '../deep-rl/learner.js';
import { sacRule } from '../deep-rl/sac.js';
import type { SearchSettings } from './settings.js';

type TrainingThread = Thread<Simulator, SearchSettings>;

export interface Job {
  /** Without one, the reward is the simulator's own. */
  program: string | undefined;
  seed: number;
  /** All the controllers of a run are judged on the same starts. */
  runSeed: number;
}

/** Judges a controller that has been trained already. */
export interface Judging extends Pick<Job, 'runSeed'> {
  controller: StoredController;
}

export interface Trained {
  result: RewardResult;
  controller: StoredController;
  clips?: Clip[];
}

const STEPS_A_BEAT = 20;
const TRACE_POINTS = 10;
const MOST_COMPONENTS = 32;
const amount = z.number().min(-1e9).max(1e9);
const payment = z.object({ total: amount, components: z.record(z.string().max(60), amount) });

export function untrainedAgent(simulator: Simulator, settings: SearchSettings, seed: number): Agent {
  const spaces = spacesOf(simulator);
  const given = { ...settings, stepLength: settings.trainSteps, settleSteps: settings.trainSteps };
  const rule = traceRule((tracer) => (spaces.isDiscrete ? dqnRule : sacRule)(tracer, spaces, given), spaces);
  return newAgent(rule, seed);
}

/** Picks up to `most` items, evenly spaced, with the first and the last among them. */
export function spaced<T>(items: readonly T[], most: number): T[] {
  if (items.length <= most) return [...items];
  return range(most).map((place) => at(items, Math.round((place * (items.length - 1)) / (most - 1))));
}

/** Adds up each component of a reward, episode by episode. */
class RewardTotals {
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
  summary(steps: number): Pick<RewardResult, 'traces' | 'ceilingShare'> {
    const shown = spaced(this.episodes.slice(0, Math.max(this.episodes.length - 1, 1)), TRACE_POINTS);
    const traces = [...this.#names].map((name) => [name, shown.map((sums) => sums.get(name) ?? 0)]);
    return { traces: Object.fromEntries(traces), ceilingShare: this.#highest.steps / steps };
  }
}

const measurements = rewardResult
  .pick({ formula: true, validation: true })
  .extend({ opinions: rewardResult.shape.opinion.unwrap().array() });

/** The mean appeal, and the tags that most of the episodes earn. */
export function overall(opinions: readonly Opinion[]): Opinion | undefined {
  if (opinions.length === 0) return undefined;
  const common = (kind: 'good' | 'bad'): string[] =>
    [...new Set(opinions.flatMap((one) => one[kind]))].filter(
      (tag) => 2 * opinions.filter((one) => one[kind].includes(tag)).length > opinions.length,
    );
  return { appeal: mean(opinions.map(({ appeal }) => appeal)), good: common('good'), bad: common('bad') };
}

/** Judges a controller: by the simulator's formula or opinion, by clips for people, and on held-out starts. */
async function measure(controller: StoredController, seed: number, { worlds, settings, beat }: TrainingThread) {
  const simulator = at(worlds, 0);
  const act = controllerOf(controller);
  const { fitness, opinion } = simulator.rewardDesign ?? {};
  async function play(episode: ControlEpisode, isRecorded = false) {
    const { trial } = episode;
    const scenery = isRecorded ? await trial.scenery?.() : undefined;
    const picture = async () => (scenery ? structuredClone((await trial.draw?.()) ?? []) : []);
    const [facts, frames] = [[] as Facts[], [await picture()]];
    await episode.finish(act, async () => {
      facts.push({ ...trial.facts?.() });
      frames.push(await picture());
      // Episodes are played side by side, so the first to end may take as long as all of them.
      if (facts.length % STEPS_A_BEAT === 0) beat();
    });
    beat();
    return { facts, score: episode.score, clip: scenery && { scenery, frames, ending: episode.ending } };
  }
  const starts = range(settings.fitnessEpisodes).map((index) => ({ seed: deriveSeed(seed, 'fitness', index) }));
  const episodes = await withEpisodes(simulator, starts, (episode, index) =>
    play(episode, index < settings.ratedEpisodes && settings.fitness === 'people'),
  );
  const validation = await withEpisodes(simulator, startsOf(simulator, 'validation'), (episode) => play(episode));
  const rated = episodes.slice(0, settings.ratedEpisodes);
  const { data, error } = measurements.safeParse({
    formula: fitness && mean(episodes.map(({ facts }) => fitness(facts))),
    opinions: settings.fitness === 'simulated' ? rated.map(({ facts }) => opinion?.(facts)) : [],
    validation: mean(validation.map(({ score }) => score)),
  });
  if (data) {
    const { opinions, ...metrics } = data;
    return { metrics: { ...metrics, opinion: overall(opinions) }, clips: rated.flatMap(({ clip }) => clip ?? []) };
  }
  throw new InputError(
    `The fitness() or opinion() of ${simulator.name} gave a wrong result (${describeIssues(error)}).`,
  );
}

export async function trainOn({ program, seed, runSeed }: Job, thread: TrainingThread): Promise<Trained> {
  const { worlds, settings, sandbox, beat } = thread;
  const agent = untrainedAgent(at(worlds, 0), settings, seed);
  const runner = await Runner.open(at(worlds, 0), agent, seed);
  const [random, totals] = [createRandom(seed, 'training'), new RewardTotals()];
  async function playEpisode(call?: (facts: unknown) => unknown): Promise<void> {
    const { episode } = runner;
    const reward = call && (() => totals.pay(call(episode.trial.facts?.())));
    while (!episode.isOver && agent.steps < settings.trainSteps) {
      await runner.take({ proposed: runner.propose(random), reward }, random);
    }
  }
  try {
    while (agent.steps < settings.trainSteps) {
      const session = { entry: 'reward', seed: deriveSeed(seed, totals.episodes.push(new Map())) };
      if (program === undefined) await playEpisode();
      else await sandbox.run({ ...session, program }, playEpisode);
      beat();
    }
  } catch (error) {
    throw error instanceof DivergedError ? new ProgramError(error.message) : error;
  } finally {
    runner.close();
  }
  const controller = agent.freeze();
  const { metrics, clips } = await measure(controller, runSeed, thread);
  return { result: { ...totals.summary(settings.trainSteps), ...metrics }, controller, clips };
}

/** This runs in a thread. */
export const doJob = async (job: Job | Judging, thread: TrainingThread) =>
  'controller' in job ? (await measure(job.controller, job.runSeed, thread)).metrics : trainOn(job, thread);
