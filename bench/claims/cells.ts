// The cells of the claims: each trains a language model, and keeps its scores task by task.
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { at, groupBy, mean, range } from '../../src/core/arrays.js';
import { isScored } from '../../src/core/episode.js';
import { RunError } from '../../src/core/errors.js';
import { defineMethod, type Environment, type Episode, grpo, type Method, type Task, train } from '../../src/index.js';
import { writeWhole } from '../../src/platform/files.js';
import type { Attempt } from '../../src/rollout/attempt.js';
import type { Rollout } from '../../src/rollout/rollout.js';
import { RunFolder } from '../../src/runs/folder/folder.js';
import type { Budget } from '../../src/runs/folder/format.js';
import type { TaskScore } from '../../src/runs/folder/scores.js';
import type { Learner, MethodContext, ReportRow } from '../../src/runs/method.js';
import type { GivenRunSettings } from '../../src/runs/settings.js';
import { fixedSample, openEnvironment } from '../../src/runs/tasks.js';
import { type CacheOptions, cached } from '../lib/cells.js';
import { MACHINE } from '../lib/figures.js';
import { TUNING_SEED } from '../lib/methods.js';
import { shareOut } from '../lib/running.js';

/** An environment whose tasks have been read. */
export interface World {
  environment: Environment;
  settings: object;
}

/** Scores task by task, for each way of scoring. */
export type Scores = Record<string, TaskScore[]>;

export interface Scoring {
  /** One greedy attempt at each test task. */
  attempts: Attempt[];
  rollout: Rollout;
  learner: Learner;
  context: MethodContext;
  world: World;
  seed: number;
}

export interface Arm {
  /** As in `erl/banking77/grpo`. */
  name: string;
  /** With `isTuning`, its test tasks are validation tasks. */
  world(isTuning: boolean): Promise<World>;
  /** With none, the model is scored as it starts. */
  method?: Method;
  budget?: Budget;
  /** The arm whose weights it starts from, which every seed shares. */
  from?: Arm;
  runSettings?: GivenRunSettings;
  /** Whatever else its scores depend on, such as its world's settings. */
  fixed?: object;
  score?(scoring: Scoring): Promise<Scores>;
}

export interface Cell {
  /** What was asked for, so that a file is never taken for that of other settings. */
  plan: unknown;
  model: string;
  machine: string;
  spent: { steps: number; seconds: number; tokens: number };
  /** Graded episodes in training. */
  episodes: number;
  report?: ReportRow[];
  scores: Scores;
}

export interface CellOptions extends CacheOptions {
  model: string;
  device?: string;
  seeds: number;
  jobs?: number;
  /** One step, and four test tasks. */
  small?: boolean;
}

/** Capped, so that many cells can share a machine or a GPU. */
const ENGINE = { threads: 1, samplingMegabytes: 3000, chunkTokens: 2048 };
/** The result is the last step, so that no method is saved by its start. A run may be paused for any time. */
export const RUN = { ...ENGINE, validateEvery: 0, checkpointEvery: 5, episodeSeconds: 86_400, testTasks: 1 };

/** Reads an environment's tasks once for all cells, and keeps a fixed sample of those that are scored. */
export function worldOf(
  given: World & { data?: string },
  scored: number,
  keeps: (task: Task) => boolean = () => true,
): Arm['world'] {
  let opening: ReturnType<typeof openEnvironment> | undefined;
  return async (isTuning) => {
    opening ??= openEnvironment(given);
    const { train, validation, test, practice } = (await opening).splits;
    const tasks = {
      train: train.filter(keeps),
      practice,
      test: fixedSample((isTuning ? validation : test).filter(keeps), scored),
    };
    return { environment: { ...given.environment, tasks }, settings: given.settings };
  };
}

/** An episode that could not be scored would leave its task out of one arm alone, so it stops the cell. */
export function scoresOf(
  episodes: readonly Episode[] = [],
  value = ({ reward }: Episode): number => reward ?? 0,
): TaskScore[] {
  const unscored = episodes.find((episode) => !isScored(episode));
  if (unscored) throw new RunError(`The task ${unscored.task} could not be scored: ${unscored.error}`);
  return [...groupBy(episodes, ({ task }) => task)].map(([task, own]) => ({ task, value: mean(own.map(value)) }));
}

const plainly = async ({ attempts, rollout }: Scoring): Promise<Scores> => ({
  plain: scoresOf(await rollout(attempts)),
});

const untrained = defineMethod({ name: 'untrained', needs: [], start: () => ({ step: async () => {} }) });

/** The method, which is scored only after training: the table has a row for the start. */
function scoredAtEnd(method: Method, score: (...given: [Learner, MethodContext, Rollout]) => Promise<void>): Method {
  async function start(context: MethodContext): Promise<Learner> {
    const learner = await method.definition.start(context);
    let hasBegun = context.state !== undefined;
    return {
      ...learner,
      check: undefined,
      step(step) {
        hasBegun = true;
        return learner.step(step);
      },
      save: async (folder) => (await learner.save?.(folder)) ?? {},
      async evaluate(attempts, { rollout }) {
        if (hasBegun) await score(learner, context, rollout);
        return rollout(attempts);
      },
    };
  }
  return { ...method, definition: { ...method.definition, start } };
}

/** GRPO at each setting that tuning tries. */
export const gridOf = (...points: [learningRate: number, tasksPerStep: number, groupSize: number][]) =>
  Object.fromEntries(
    points.map(([learningRate, tasksPerStep, groupSize]) => [
      `${learningRate}-${tasksPerStep}x${groupSize}`,
      grpo({ learningRate, tasksPerStep, groupSize }),
    ]),
  );

const readJson = async (path: string) => JSON.parse(await readFile(path, 'utf8'));

export function openCells(options: CellOptions) {
  const { out, device, small } = options;
  const inTurn = shareOut(options.jobs);
  const starts = new Map<Arm, Promise<string>>();
  const budgetOf = ({ budget }: Arm): Budget => (small || !budget ? { steps: 1 } : budget);

  function planOf(arm: Arm, seed: number): unknown {
    const { method, runSettings, fixed, from } = arm;
    const plan = {
      method: method?.definition.name,
      settings: method?.settings,
      budget: budgetOf(arm),
      runSettings,
      fixed,
      seed,
    };
    return JSON.parse(JSON.stringify({ ...plan, from: from && planOf(from, 0) }));
  }

  /** Trains, or finishes training, and with `score` leaves scores.json in the run's folder. */
  async function run(arm: Arm, name: string, seed: number, score: Arm['score']): Promise<string> {
    const model = arm.from ? await startOf(arm.from) : options.model;
    const [folder, world] = [join(out, 'runs', name), await arm.world(seed === TUNING_SEED)];
    const method = scoredAtEnd(arm.method ?? untrained(), async (learner, context, rollout) => {
      if (!score) return;
      const { test } = (await openEnvironment(world)).splits;
      const attempts = fixedSample(test, small ? 4 : undefined).map((task) => ({ task, sampling: { temperature: 0 } }));
      await writeWhole(
        join(folder, 'scores.json'),
        JSON.stringify(await score({ attempts, rollout, learner, context, world, seed })),
      );
    });
    const shared = { ...world, ...budgetOf(arm), method, model, device, seed, out: folder, resume: true };
    return (await inTurn(name, () => train({ ...shared, runSettings: { ...RUN, ...arm.runSettings } }))).run;
  }

  function startOf(arm: Arm): Promise<string> {
    const start = starts.get(arm) ?? run(arm, `${arm.name}/weights`, 0, undefined);
    starts.set(arm, start);
    return start;
  }

  async function measure(arm: Arm, name: string, seed: number): Promise<Cell> {
    const folder = new RunFolder(await run(arm, name, seed, arm.score ?? plainly));
    const { spent, report } = await folder.readRecord();
    let episodes = 0;
    for await (const { kind, values } of folder.readMetrics()) if (kind === 'train') episodes += values.episodes ?? 0;
    const scores = await readJson(join(folder.path, 'scores.json'));
    const [plan, machine] = [planOf(arm, seed), `${MACHINE}, device ${device ?? 'auto'}`];
    return { plan, model: options.model, machine, spent, episodes, report, scores };
  }

  async function cell(arm: Arm, seed: number): Promise<Cell | undefined> {
    const name = seed === TUNING_SEED ? arm.name : `${arm.name}/seed-${seed}`;
    return cached(options, name, planOf(arm, seed), () => measure(arm, name, seed));
  }

  /** The arm's cells by seed, with a gap for any that has not been run. One that trains nothing has one seed. */
  const seedsOf = (arm: Arm, most = options.seeds): Promise<(Cell | undefined)[]> =>
    Promise.all(range(arm.method && !small ? Math.min(most, options.seeds) : 1).map((seed) => cell(arm, seed)));

  /** Tries each method on a seed of its own, with the arm's whole budget, and gives the best on validation tasks. */
  async function bestOf(arm: Arm, grid: Record<string, Method>, way = 'plain'): Promise<Method | undefined> {
    const tried = Object.entries(grid).slice(0, small ? 1 : undefined);
    const trials = await Promise.all(
      tried.map(([label, method]) => cell({ ...arm, name: `${arm.name}/tuning-${label}`, method }, TUNING_SEED)),
    );
    if (trials.includes(undefined)) {
      if (options.list) console.error(`${arm.name}/seed-N, once it is tuned`);
      return undefined;
    }
    const means = trials.map((trial) => mean(trial?.scores[way]?.map(({ value }) => value) ?? []));
    console.error(
      `${arm.name} on validation: ${tried.map(([label], index) => `${label} ${at(means, index).toFixed(3)}`).join(', ')}`,
    );
    return at(tried, means.indexOf(Math.max(...means)))[1];
  }

  async function seedsWith(arm: Arm, best: Promise<Method | undefined>): Promise<(Cell | undefined)[]> {
    const method = await best;
    return method ? seedsOf({ ...arm, method }) : [];
  }

  const tuned = (arm: Arm, grid: Record<string, Method>, way?: string) => seedsWith(arm, bestOf(arm, grid, way));

  return { options, seedsOf, bestOf, seedsWith, tuned };
}

export type Cells = ReturnType<typeof openCells>;
