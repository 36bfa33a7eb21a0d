// `train`: checks a request, makes or resumes the run's folder, starts its models and learner, and runs the loop.
import { existsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { InputError, messageOf, withCleanUp } from '../core/errors.js';
import { resolveSettings } from '../core/settings.js';
import { trainingClock } from '../human/inbox.js';
import type { Skill } from '../memory/lessons/skill-folders.js';
import { digestOf } from '../memory/units.js';
import { lockFolder, makeFolder, namesIn } from '../platform/files.js';
import { LEARNT, RunFolder } from './folder/folder.js';
import { type Chosen, RUN_FORMAT, type RunRecord } from './folder/format.js';
import type { Change } from './folder/scores.js';
import { Loop, shareSpent } from './loop.js';
import { hasPolicy, type Lesson, type ReportRow } from './method.js';
import { findModels } from './models.js';
import { checkLessonOptions, type TrainOptions, withPreset } from './options.js';
import {
  adjustableSandboxSettings,
  adjustableSettings,
  checkSeed,
  resolveBudget,
  resolveRunSettings,
  runSettings,
  withDefaults,
} from './settings.js';
import { readSkills } from './skills.js';
import { startLearner, worldFor } from './start.js';
import { allSplits, fingerprintsOf, haveSameTasks, openEnvironment, tasksOf, withTestSplit } from './tasks.js';

/** What differs between a stored run and a request to continue it, such that the two halves would not be one run. */
function differences(stored: RunRecord, asked: RunRecord): string[] {
  const found: string[] = [];
  const show = (value: unknown): string => JSON.stringify(value) ?? 'unset';
  const compare = (what: string, was: unknown, is: unknown): void => {
    if (!isDeepStrictEqual(was, is)) found.push(`${what} was ${show(was)} and is now ${show(is)}`);
  };
  const compareSettings = (of: (run: RunRecord) => RunRecord['settings'], free: readonly string[]): void => {
    for (const [key, was] of Object.entries(of(stored))) if (!free.includes(key)) compare(key, was, of(asked)[key]);
  };
  compare('the method', stored.method.name, asked.method.name);
  compare('the seed', stored.seed, asked.seed);
  compareSettings((run) => run.method.settings, adjustableSandboxSettings);
  // A server may come back at another address. Its tasks are compared below.
  compareSettings((run) => run.environment.settings, stored.environment.name === 'openenv' ? ['url'] : []);
  compareSettings((run) => run.settings, adjustableSettings);
  if (!stored.model.trainer !== !asked.model.trainer) compare('the trainer', stored.model.trainer, asked.model.trainer);
  else if (stored.model.fingerprint === undefined) compare('the model', stored.model.name, asked.model.name);
  else if (stored.model.fingerprint !== asked.model.fingerprint) found.push(`the files of ${asked.model.name} differ`);
  compare('the proposer', stored.proposer?.name, asked.proposer?.name);
  if (stored.givenLessons !== asked.givenLessons) {
    found.push(
      asked.givenLessons ? 'it did not start from these lessons' : 'it had not yet saved its starting lessons',
    );
  }
  for (const split of allSplits) {
    if (!haveSameTasks(stored.environment, asked.environment, split)) found.push(`the ${split} tasks have changed`);
  }
  return found;
}

/** A run cannot be resumed, as it would no longer be the same run. */
export class ChangedRun extends InputError {}

async function checkResumable(folder: RunFolder, stored: RunRecord, asked: RunRecord): Promise<void> {
  const found = differences(stored, asked);
  if (found.length === 0) return;
  const from = (await folder.saved('weights')) ? ` from its weights with --model ${folder.path}` : '';
  throw new ChangedRun(`Cannot resume ${folder.path}: ${found.join('; ')}. Undo that, or start a new run${from}.`);
}

/** Scores on the test tasks. */
export interface TrainResult extends Change {
  /** The run folder. If the method trained weights, it also works as a `model`. */
  run: string;
  /** The step that is the result, and that `after` scores: the last, unless an earlier one beat it by `lead`. */
  checkpoint: Chosen;
  /** The same for each way of evaluating, such as "without skills", and for seen and unseen families. */
  parts?: Record<string, Change>;
  /** Something that the model wrote and that worked. */
  lesson?: Lesson;
  /** The method's own table, such as MemRL's figures for each epoch. */
  report?: ReportRow[];
  /** The person whose part a script played, such as `driver`. */
  simulated?: string;
}

/** How the command line named the method and the environment, so that `seasoned resume` can find them again. */
export interface Sources {
  method?: string;
  environment?: string;
}

/** A folder under `runs/` that does not exist yet. */
export function newRunPath(method: string, environment: string): string {
  const stamp = new Date().toISOString().slice(0, 19).replace(/[-:]/g, '').replace('T', '-');
  const name = `${method}-${environment}-${stamp}`.replace(/[^\w.-]+/g, '-');
  for (let copy = 1; ; copy++) {
    const path = resolve(join('runs', copy === 1 ? name : `${name}-${copy}`));
    if (!existsSync(path)) return path;
  }
}

async function checkVacant(folder: RunFolder): Promise<void> {
  if (folder.exists) {
    throw new InputError(
      `${folder.path} already holds a run. Continue it with \`seasoned resume\`, or choose another --out.`,
    );
  }
  const names = await namesIn(folder.path);
  // A run that was killed as it started leaves its lock, and perhaps its method's folder.
  const isLeftOver = (name: string): boolean =>
    /^(\..*|lock|run\.json\.partial)$/.test(name) || (name === LEARNT && names.includes('lock'));
  if (!names.every(isLeftOver)) throw new InputError(`${folder.path} is not empty. Choose a new folder for --out.`);
}

/** The lessons that a run is to start from. */
async function lessonsOf({ method, memory, skills }: TrainOptions): Promise<Skill[] | undefined> {
  checkLessonOptions({ memory, skills }, 'list');
  if ((memory || skills !== undefined) && !hasPolicy(method.definition)) {
    throw new InputError(`No language model acts in ${method.definition.name}, so none could read lessons.`);
  }
  if (skills !== undefined) return readSkills(skills);
  // A run's memory is served to everybody, so no unit's own entries may enter it.
  const entries = await memory?.list({ scope: 'default', shownTo: null });
  if (entries?.length === 0) throw new InputError('The memory has no entry for its owner in the scope "default".');
  return entries?.map(({ intent, lesson, utility, outcomes }) => ({ intent, lesson, utility, outcomes }));
}

/** Checks everything that can be checked quickly, and describes the run. It starts nothing and writes nothing. */
async function prepare(options: TrainOptions, sources: Sources) {
  const { method, seed = 0, data, onProgress } = options;
  const { definition } = method;
  const { name, needs = [] } = definition;
  const methodSettings = resolveSettings(definition.settings, method.settings, name);
  const settings = resolveRunSettings(options.runSettings);
  checkSeed(seed);
  const environment = worldFor(definition, options.environment);
  if (needs.includes('demonstrations') && !('run' in environment && environment.demonstrate)) {
    throw new InputError(`${name} imitates demonstrations, and this environment has no demonstrate() function.`);
  }
  if (options.queue !== undefined && !needs.includes('programs')) {
    throw new InputError(`A queue is for running evolved programs, and ${name} has none. Leave out --queue.`);
  }
  const folder = new RunFolder(options.out ?? newRunPath(name, environment.name ?? 'environment'));
  const stored = options.resume && folder.exists ? await folder.readRecord() : undefined;
  if (!stored) await checkVacant(folder);
  const budget = resolveBudget(options, stored?.budget ?? definition.defaults?.budget);

  const opened = withTestSplit(await openEnvironment({ ...options, environment }), onProgress);
  tasksOf(opened, 'train');
  tasksOf(opened, 'test');
  const savedLessons = stored?.givenLessons && (await folder.latestCheckpoint()) ? stored.givenLessons : undefined;
  const lessons = savedLessons ? undefined : await lessonsOf(options);
  const { now, pausing: inbox } = trainingClock({
    folder: join(folder.path, 'inbox'),
    async onWaiting(waiting) {
      if (record.status !== 'running' || options.signal?.aborted) return;
      await folder.writeRecord({ ...record, status: waiting ? 'waiting' : 'running' });
    },
  });
  const models = await findModels({ ...options, inbox, budget }, settings);
  const record: RunRecord = {
    format: RUN_FORMAT,
    createdAt: stored?.createdAt ?? new Date().toISOString(),
    status: 'running',
    seed,
    device: options.device ?? 'auto',
    method: { name, source: sources.method, settings: withDefaults(definition.settings, method.settings) },
    environment: {
      name: opened.name,
      source: sources.environment,
      data: data !== undefined && existsSync(data) ? resolve(data) : data,
      settings: withDefaults(environment.settings, options.settings),
      ...fingerprintsOf(opened),
    },
    ...models.record,
    givenLessons: lessons ? digestOf(lessons) : savedLessons,
    artifacts: stored?.artifacts ?? [],
    curves: definition.curves?.slice(),
    simulated:
      definition.simulates?.(methodSettings) ??
      ('run' in environment ? environment.simulates?.(opened.settings) : undefined),
    settings: withDefaults(runSettings, options.runSettings),
    budget,
    spent: stored?.spent ?? { steps: 0, seconds: 0, tokens: 0 },
    before: stored?.before,
  };
  if (stored) await checkResumable(folder, stored, record);
  return {
    folder,
    stored,
    record,
    opened,
    settings,
    models,
    lessons,
    inbox,
    now,
    ownSettings: Object.keys(methodSettings ?? {}),
  };
}

/**
 * Trains a model or a method on an environment's `train` tasks, and scores it on `test` before and after.
 *
 * @example
 * const { before, after, run } = await train({ method: grpo(), environment: frozenLake, steps: 20 });
 */
export function train<Given>(options: TrainOptions<Given>): Promise<TrainResult> {
  return trainFrom(options, {});
}

export async function trainFrom(given: TrainOptions, sources: Sources): Promise<TrainResult> {
  if (typeof given.method === 'function') {
    throw new InputError('Call the method to give it its settings, as in grpo().');
  }
  const options = withPreset(given);
  const { method, embedder, queue, onProgress, signal } = options;
  const { stored, models, lessons, inbox, ...prepared } = await prepare(options, sources);
  const { folder, record, opened } = prepared;
  if (stored?.before && stored.after && stored.gain && shareSpent(record.budget, stored.spent) >= 1) {
    onProgress?.({ kind: 'note', message: 'This run has spent its budget. Give a larger one to extend it.' });
    const { before, after, gain, parts, lesson, report, simulated } = stored;
    const { checkpoint = { step: stored.spent.steps, lastStep: stored.spent.steps } } = stored;
    return { run: folder.path, before, after, gain, checkpoint, parts, lesson, report, simulated };
  }

  return withCleanUp(async (defer) => {
    await makeFolder(folder.path);
    defer(lockFolder(folder.path));
    const learnt = join(folder.path, LEARNT);
    defer(async () => {
      // Without a record the folder is no run, and must stay fit for another try.
      if (!folder.exists || (await namesIn(learnt)).length === 0) await rm(learnt, { recursive: true, force: true });
    });
    await folder.claim();
    const queues = () => import('../evolution/queue/sender.js');
    const sender = queue === undefined ? undefined : await (await queues()).Sender.open(queue, options);
    defer(() => sender?.close());
    const { policy, proposer } = await models.start(record.seed, folder.path, defer);
    const checkpoint = await folder.latestCheckpoint();

    const model = { name: record.model.name, parameters: policy?.parameters, frozen: !policy?.trainer };
    const programs = { proposer: proposer?.name, openPool: sender?.openPool };
    const start = { method, opened, record, model, programs, seed: record.seed, embedder, onProgress };
    const training = { checkpoint, folder: learnt, training: true, inbox, signal, lessons };
    const learner = await startLearner({ ...start, ...training }, defer);
    record.artifacts = [...(policy?.trainer ? [{ kind: 'weights' as const }] : []), ...(learner.artifacts ?? [])];
    record.asks = learner.asks;
    await folder.writeRecord(record);

    try {
      const loop = new Loop({ ...options, ...prepared, start, checkpoint, learner, policy, proposer });
      const result = { ...(await loop.run()), lesson: learner.lesson?.(), report: learner.report?.() };
      record.status = 'finished';
      await folder.writeRecord({ ...record, ...result });
      return { run: folder.path, ...result, simulated: record.simulated };
    } catch (error) {
      record.status = signal?.aborted ? 'stopped' : 'failed';
      // The disk may be what failed, and the first error is the one to report.
      await folder.writeRecord({ ...record, error: signal?.aborted ? undefined : messageOf(error) }).catch(() => {});
      throw error;
    }
  });
}
