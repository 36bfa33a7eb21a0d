/**
 * REvolve (arXiv 2406.01309): a model writes reward functions, an agent is trained on each, and islands of them breed by
 * a fitness that comes from people's preferences or from a formula.
 *
 * This follows the paper's abstract, project page and code; the prompts are our own. Departures: rewards are JavaScript
 * and the car is 2D. Islands are founded in rotation, a crossover with no mate is a mutation, and a failed program is
 * shown its error. By default selection is sharper, at one constant temperature, and ratings are fitted by Bradley-Terry
 * on pairs that are chosen to be informative. The fittest rewards are trained again, against a seed's luck. Without a
 * model, children are random edits, which is not this method.
 *
 * Run it with `seasoned train revolve driving --model openai:NAME`.
 */

import { createHash } from 'node:crypto';
import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import type { StoredController } from '../../control/agent.js';
import { ControlEpisode } from '../../control/runner.js';
import { readController, writeControlFile } from '../../control/stored.js';
import { mean, range, sum } from '../../core/arrays.js';
import { InputError } from '../../core/errors.js';
import { deriveSeed, type Random } from '../../core/random.js';
import type { RewardDesign, Simulator } from '../../core/simulator.js';
import {
  type Archives,
  fittestReward,
  membersOf,
  type RewardMember,
  type RewardResult,
  rewardFitness,
} from '../../evolution/archive.js';
import {
  chooseParents,
  type Fitness,
  type Islands,
  isEmpty,
  migrate,
  populate,
  ranked,
} from '../../evolution/islands.js';
import { crossed, editsOf } from '../../evolution/mutator.js';
import { openThreads } from '../../evolution/pool.js';
import { feedbackOn } from '../../evolution/preferences.js';
import { failureOf, toProgram } from '../../evolution/program.js';
import type { Proposer } from '../../evolution/proposers.js';
import { defineMethod, type Learner, type MethodContext, type Step } from '../../runs/method.js';
import { CONTROLLER, scoreController, scoredOnly, simulatorFor } from '../deep-rl/learner.js';
import { discountOf } from '../deep-rl/settings.js';
import {
  breedingPrompt,
  CHILD_FITNESS,
  resumedArchive,
  searchLearner,
  validRate,
  warnOfFailedGeneration,
} from '../program-search.js';
import { keptForRating, peoplesRatings, simulatedRatings } from './raters.js';
import { rejudge, rematch } from './rematch.js';
import {
  describeParent,
  prompts,
  revolveSettings,
  rewardGuide,
  type SearchSettings,
  searchSettings,
} from './settings.js';
import { type Job, type Judging, type Trained, untrainedAgent } from './training.js';

type Context = MethodContext<SearchSettings, unknown, 'programs' | 'simulator'>;

/** With no parents, a child is written afresh. */
type Lineage = Pick<RewardMember, 'island' | 'parents'>;

/** What sets REvolve and its baselines apart. */
interface Variant {
  name: string;
  islands: number;
  /** No program is written: each child trains on the simulator's own reward. */
  ownReward?: boolean;
  /** Chooses for the child at `place` in its generation. */
  lineage(islands: Islands, fitness: Fitness, place: number, random: Random): Lineage;
  migrate?(islands: Islands, fitness: Fitness, random: Random): Islands;
}

/** A checkpoint keeps the living members' controllers in this folder. */
const MEMBERS = 'members';
/** With fewer, a line of bred children gets less far from the first reward than fresh ones do. */
const MOST_EDITS = 10;

/** Checks that the simulator has all that this search needs. */
async function designOf(simulator: Simulator, { fitness }: SearchSettings): Promise<RewardDesign & { file: string }> {
  const { name, file, rewardDesign: design } = simulator;
  const { trial } = await ControlEpisode.begin(simulator, { seed: 0 });
  trial.close?.();
  const judged = {
    formula: [
      design?.fitness,
      `${simulator.settings ? 'a `scoreRange`, or ' : ''}\`rewardDesign.fitness\`, or --set fitness=people`,
    ],
    simulated: [design?.opinion, '`rewardDesign.opinion`, for a simulated rater'],
    people: [trial.scenery && trial.draw, 'scenery() and draw(), for people to watch'],
  } as const;
  const needs = [
    [design && trial.facts, '`rewardDesign` and facts(), as driving has'],
    [
      [design?.task, design?.first].every((text) => typeof text === 'string'),
      'the texts `task` and `first` in its `rewardDesign`',
    ],
    [design?.facts && Array.isArray(design.aspects), '`facts` and a list of `aspects` in its `rewardDesign`'],
    [file, '`file: import.meta.url`'],
    judged[fitness],
  ];
  const [, missing] = needs.find(([met]) => !met) ?? [];
  if (missing || !design || !file) throw new InputError(`To evolve a reward, the simulator ${name} needs ${missing}.`);
  try {
    return { ...design, file, first: toProgram(design.first) };
  } catch (error) {
    throw new InputError(`The first reward of ${name} fails. ${failureOf(error).error}`);
  }
}

function metricsOf(archive: Archives['rewards'], children: readonly RewardMember[]): Record<string, number> {
  const [fitness, best] = [rewardFitness(archive), fittestReward(archive)];
  const simulated = archive.ratings.some((rating) => rating.simulated);
  return {
    ...(best && { bestFitness: fitness(best.id), bestScore: best.validation }),
    ...(children.length > 0 && {
      childFitness: mean(children.map(({ id }) => fitness(id))),
      childScore: mean(children.map(({ validation }) => validation)),
    }),
    ...(archive.judge !== 'formula' && { [simulated ? 'simulatedRatings' : 'ratings']: archive.ratings.length }),
  };
}

async function startSearch(context: Context, variant: Variant): Promise<Learner> {
  const { settings, seed, folder, inbox, onProgress, openPool = openThreads } = context;
  const simulator = await simulatorFor(context, variant.name);
  if (!context.training) return scoredOnly(simulator, folder);
  const design = await designOf(simulator, settings);
  if (settings.trainSteps <= settings.learnAfter) {
    throw new InputError(`trainSteps must be above learnAfter, ${settings.learnAfter}, or nothing is learnt.`);
  }
  const archive: Archives['rewards'] = (await resumedArchive('rewards', context)) ?? {
    judge: settings.fitness === 'formula' ? 'formula' : settings.ranking,
    islands: range(variant.islands).map(() => []),
    individuals: [],
    ratings: [],
    failures: [],
    history: [],
  };
  const controllers = new Map<string, StoredController>();
  const memberFile = (within: string, id: string): string => join(within, MEMBERS, `${id}.json`);
  for (const id of archive.islands.flat()) controllers.set(id, await readController(memberFile(folder, id)));
  const best = (): StoredController =>
    controllers.get(fittestReward(archive)?.id ?? '') ?? untrainedAgent(simulator, settings, seed).freeze();

  if (settings.fitness === 'simulated')
    onProgress({ kind: 'note', message: 'The rater is simulated. No person is asked.' });
  const people = settings.fitness === 'people' ? inbox : undefined;
  // A rating is of one controller, so it has no rematch. Where all rewards are the same, a rematch is one more child.
  const extra = settings.fitness === 'formula' ? settings.rematches : 0;
  const [childCount, rematches] = variant.ownReward ? [settings.children + extra, 0] : [settings.children, extra];
  const guide = rewardGuide(design, { ...settings, discount: discountOf(settings, simulator) });
  const world = { kind: 'simulator', name: simulator.name, file: design.file, settings: simulator.settings } as const;
  const pool = openPool<Job | Judging>({ entry: 'methods/revolve/training', worlds: [world], settings });

  /** Training is the program's check, so whatever goes wrong in it goes back to the writer. */
  async function breed(lineage: Lineage, generation: number, place: number, fitness: Fitness, propose: Proposer) {
    const childSeed = deriveSeed(seed, generation, place);
    async function train(source?: string) {
      // The id names the program and its training, so that no rating can pass to another child.
      const id = `g${generation}-${createHash('sha256').update(`${childSeed} ${source}`).digest('hex').slice(0, 8)}`;
      const run = () => pool.run<Trained>({ program: source, seed: childSeed, runSeed: seed });
      const { result, controller } = await (people ? keptForRating(people, id, run) : run());
      controllers.set(id, controller);
      return { id, generation, ...lineage, source, ...result };
    }
    if (variant.ownReward) {
      const child = await train().catch(failureOf);
      return 'error' in child ? { errors: [child.error] } : { child, errors: [] };
    }
    const parents = membersOf(archive.individuals, lineage.parents);
    const [parent, mate] = parents;
    // A model writes a fresh child from nothing, and the mutator from the simulator's first reward.
    const source = parent?.source ?? (context.proposer === undefined ? design.first : '');
    const described = parents.map((one) => describeParent(one, fitness(one.id), feedbackOn(archive.ratings, one.id)));
    const { made, errors } = await propose({
      entry: 'reward',
      parent: source,
      vary: (random) => editsOf(mate ? crossed(source, mate.source ?? '', random) : source, MOST_EDITS)(random),
      prompt: breedingPrompt(settings, prompts, guide, described),
      seed: childSeed,
      check: train,
    });
    return { child: made?.checked, errors };
  }

  async function holdRematches(children: readonly RewardMember[]): Promise<void> {
    const contenders = [...membersOf(archive.individuals, archive.islands.flat()), ...children];
    for (let held = 0; held < rematches; held++) {
      const better = await rematch(contenders, ({ id, source }, past) =>
        pool.run<Trained>({ program: source, seed: deriveSeed(seed, id, past), runSeed: seed }),
      );
      if (better) controllers.set(better.id, better.controller);
    }
  }

  /** The formula may have changed since the run stopped, and old members must not compete on another scale. */
  async function judgeResumed(): Promise<void> {
    for (const member of membersOf(archive.individuals, archive.islands.flat())) {
      const controller = controllers.get(member.id);
      if (controller) rejudge(member, (await pool.run<Partial<RewardResult>>({ controller, runSeed: seed })).formula);
    }
  }
  // Where episodes do not repeat, another fitness is only noise.
  let isJudged = settings.fitness !== 'formula' || simulator.repeats === false;

  async function rate(children: readonly RewardMember[], { index: generation, random }: Step): Promise<void> {
    const { task, aspects } = design;
    const ids = { newcomers: children.map(({ id }) => id), others: archive.islands.flat() };
    const stepSeconds = simulator.keyboard?.stepSeconds ?? 0.1;
    const round = { generation, task, aspects, ...ids, wanted: settings.pairs, stepSeconds };
    if (people) archive.ratings = await peoplesRatings(archive, round, people, context);
    else if (settings.fitness === 'simulated') archive.ratings = simulatedRatings(archive, round, random);
  }

  async function generation(step: Step, propose: Proposer): Promise<Record<string, number>> {
    const { index, random } = step;
    if (!isJudged) await judgeResumed();
    isJudged = true;
    const before = rewardFitness(archive);
    const lineages = range(childCount).map((place) => variant.lineage(archive.islands, before, place, random));
    const offspring = await Promise.all(lineages.map((one, place) => breed(one, index, place, before, propose)));
    const children = offspring.flatMap(({ child, errors }) => (child ? { ...child, errors } : []));
    const errors = offspring.flatMap((one) => one.errors);
    archive.individuals.push(...children);
    archive.failures.push(...errors.map((error) => ({ generation: index, error })));
    if (children.length === 0) warnOfFailedGeneration(onProgress, step, errors);
    await holdRematches(children);
    await rate(children, step);

    const [fitness, isFounding] = [rewardFitness(archive), isEmpty(archive.islands)];
    populate(archive.islands, children, fitness, settings.islandSize);
    if (!isFounding && variant.migrate) archive.islands = variant.migrate(archive.islands, fitness, random);
    for (const id of controllers.keys()) if (!archive.islands.flat().includes(id)) controllers.delete(id);
    return { ...metricsOf(archive, children), validRate: validRate(children.length, errors) };
  }

  const learner = searchLearner(context, {
    kind: 'rewards',
    programSettings: { facts: Object.keys(design.facts) },
    archive,
    repairPrompt: variant.ownReward ? undefined : prompts.repair,
    artifacts: [CONTROLLER],
    asks: people && 'ratings',
    generation,
    evaluate: async (attempts) => scoreController(simulator, best(), attempts),
    async save(checkpoint) {
      await writeControlFile(join(checkpoint, CONTROLLER.file), best());
      await mkdir(join(checkpoint, MEMBERS));
      for (const [id, controller] of controllers) await writeControlFile(memberFile(checkpoint, id), controller);
    },
    close: () => pool.close(),
  });
  // The count of steps is a metric, and no column of the closing table.
  const trainings = (): number => sum(archive.individuals.map((one) => one.trainings?.length ?? 1));
  const spent = () => ({ simulatorSteps: trainings() * settings.trainSteps });
  return { ...learner, step: async (step) => ({ ...(await learner.step(step)), ...spent() }) };
}

const shared = {
  curves: [CHILD_FITNESS, { name: 'childScore', title: "Children's held-out score", note: 'Selection never sees it' }],
  needs: ['programs', 'simulator'],
  simulates: ({ fitness }: SearchSettings) => (fitness === 'simulated' ? 'rater' : undefined),
  defaults: { budget: { steps: 12 }, runSettings: { checkpointEvery: 1, validateEvery: 1 } },
} as const;

/**
 * Evolves reward programs for a simulator, and trains a controller on each.
 *
 * @example
 * await train({ method: revolve({ fitness: 'people' }), environment: driving, steps: 12 });
 */
export const revolve = defineMethod({
  ...shared,
  name: 'revolve',
  description: 'Reward programs that evolve on islands, by a formula or by preferences',
  settings: revolveSettings,
  presets: {
    paper: {
      description: "The paper's population, Elo and ratings, with its code's training budget. Give a --model",
      settings: {
        children: 16,
        islands: 13,
        islandSize: 8,
        selectionTemperature: 1,
        fitness: 'people',
        ranking: 'elo',
        pairs: 200,
        trainSteps: 150_000,
      },
      budget: { steps: 7 },
    },
  },
  start(context) {
    const { islands: count, crossover, migration, selectionTemperature: temperature } = context.settings;
    return startSearch(context, {
      name: 'revolve',
      islands: count,
      lineage: (islands, fitness, place, random) =>
        isEmpty(islands)
          ? { island: place % count, parents: [] }
          : chooseParents(islands, fitness, { crossover, temperature }, random),
      migrate: (islands, fitness, random) =>
        random() < migration ? migrate(islands, fitness, temperature, random) : islands,
    });
  },
});

function baseline(name: string, description: string, how: Pick<Variant, 'lineage' | 'ownReward'>) {
  return defineMethod({
    ...shared,
    name,
    description: `A baseline: ${description}`,
    settings: searchSettings,
    start: (context) => startSearch(context, { name, islands: 1, ...how }),
  });
}

const afresh = () => ({ island: 0, parents: [] });

/**
 * A baseline for {@link revolve}, in which every child is a mutation of the best so far.
 *
 * @example
 * await train({ method: revolveGreedy(), environment: driving, steps: 12 });
 */
export const revolveGreedy = baseline('revolve-greedy', 'every child is a mutation of the best so far', {
  lineage: (islands, fitness) => ({ island: 0, parents: ranked(islands.flat(), fitness).slice(0, 1) }),
});
/** A baseline for {@link revolve}, in which every reward is written afresh. */
export const revolveBestOfN = baseline('revolve-best-of-n', 'the best of rewards that are all written afresh', {
  lineage: afresh,
});
/** A baseline for {@link revolve}, in which every controller trains on the simulator's own reward. */
export const revolveFixedReward = baseline(
  'revolve-fixed-reward',
  "the best of as many trainings on the simulator's own reward",
  { lineage: afresh, ownReward: true },
);
