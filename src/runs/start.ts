// Starts a method's learner in its world: afresh, from given lessons, or as it was at a checkpoint.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { World } from '../core/environment.js';
import { type Defer, describeIssues, InputError } from '../core/errors.js';
import type { OnProgress } from '../core/progress.js';
import { resolveSettings } from '../core/settings.js';
import { isSource, type Simulator, type SimulatorSource } from '../core/simulator.js';
import { counted } from '../core/text.js';
import type { Skill } from '../memory/lessons/skill-folders.js';
import { openMemory } from '../memory/open.js';
import { digestOf } from '../memory/units.js';
import { type EmbedderSource, toEmbedder } from '../models/open.js';
import type { Rollout } from '../rollout/rollout.js';
import { defineSimulator, defineSuite } from '../worlds/define-simulator.js';
import { artifactOf, declarations } from './folder/artifacts.js';
import { type Checkpoint, restoreLearnt } from './folder/folder.js';
import type { RunRecord } from './folder/format.js';
import { notesFromOthers, notLearntFrom, recallingBy } from './memory.js';
import type { AnyDefinition, LanguageContext, Learner, Method, ProgramContext, RunContext } from './method.js';
import type { OpenEnvironment } from './tasks.js';

/** The world as the method, or else a language model, meets it. A world of several kinds has other tasks for each. */
export function worldFor(method: AnyDefinition | undefined, world: World): World {
  const { name, needs = [] } = method ?? {};
  const refusal = (does: string, what: string) => new InputError(`${name} ${does}, and needs ${what}.`);
  if (needs.includes('suite')) {
    if ('suite' in world) return world;
    if ('simulator' in world) {
      const suite = defineSuite({ name: world.simulator.name, simulators: [world] });
      return isSource(world.simulator) ? { ...suite, settings: world.settings } : suite;
    }
    throw refusal('searches for a learning rule', 'simulators: classic-control, any one simulator, or a defineSuite()');
  }
  if (needs.includes('simulator')) {
    if ('simulator' in world)
      return 'run' in world && !isSource(world.simulator) ? defineSimulator(world.simulator) : world;
    const simulators = 'driving, cartpole, mountain-car, acrobot, pendulum, gym:ID, or one from defineSimulator()';
    throw refusal('trains a small network', `a simulator: ${simulators}`);
  }
  if (needs.includes('domain') && !('domain' in world)) {
    throw refusal('evolves programs', 'a domain for them: maze, navigation, driving, or one from defineDomain()');
  }
  if ('run' in world) return world;
  const [what, how] =
    'suite' in world ? ['a suite of simulators', 'discovery'] : ['a simulator', 'dqn, ppo, a2c or sac'];
  throw new InputError(
    `${world.name} is ${what}, in which no language model acts. Train on it with ${how}, and score that with --run.`,
  );
}

/** The part of a method's context that its world decides. */
async function worldContext({ opened, method, onProgress, signal }: Start, defer: Defer): Promise<object> {
  const { environment: world, settings, splits } = opened;
  async function open(given: Simulator | SimulatorSource): Promise<Simulator> {
    if (!isSource(given)) return given;
    const needsRange = method.definition.needs?.includes('programs');
    const simulator = await given.open({ settings, needsRange, onProgress, signal });
    defer(() => simulator.close?.());
    return simulator;
  }
  if ('suite' in world) {
    const suite: Simulator[] = [];
    for (const given of world.suite) suite.push(await open(given));
    return { suite };
  }
  if (!('run' in world)) return { simulator: await open(world.simulator) };
  const { gradesTranscript, simulated, isFailure, confidential } = world;
  const language: LanguageContext = {
    practice: splits.practice,
    replaceable: world.replaceable?.({ settings }),
    recorded: (task) => world.recorded?.(task, { settings }) ?? [],
    tools: world.tools && { gradesTranscript, simulated, isFailure },
    confidential,
  };
  return 'domain' in world ? { ...language, domain: world.domain } : language;
}

export interface Start extends Pick<RunContext, 'model' | 'folder' | 'training' | 'seed' | 'inbox' | 'signal'> {
  method: Method;
  opened: OpenEnvironment;
  record: Pick<RunRecord, 'artifacts'>;
  checkpoint: Checkpoint | undefined;
  programs?: ProgramContext;
  /** A new run starts from these, and finds them with `embedder`. */
  lessons?: readonly Skill[];
  embedder?: EmbedderSource;
  onProgress: OnProgress | undefined;
}

const GIVEN_STORE = 'given.db';

const withIds = (lessons: readonly Skill[]) => lessons.map((one) => ({ ...one, id: digestOf(one.intent, one.lesson) }));

/**
 * A method that keeps a memory goes on from the given lessons. It takes all of its memory for its own work, and would
 * show a held-out task that task's own answer, so such lessons are left out.
 */
async function addLessons(start: Start, file: string, embedder: EmbedderSource | undefined): Promise<void> {
  const { method, opened, folder, lessons = [], onProgress } = start;
  const url = join(folder, file);
  if (!existsSync(url)) {
    throw new InputError(`${method.definition.name} opens no ${file} in its folder, so it cannot start from lessons.`);
  }
  const usable = notLearntFrom([...opened.splits.validation, ...opened.splits.test], lessons);
  const message = `Left out ${counted(lessons.length - usable.length, 'lesson')} from validation or test tasks`;
  if (usable.length < lessons.length) onProgress?.({ kind: 'note', message });
  const memory = await openMemory({ url, embedder: toEmbedder(embedder, { onProgress }), deadlineMs: Infinity });
  await memory.import(withIds(usable)).finally(() => memory.close());
}

/** Any other method is shown them in every attempt. They become part of its result, whose scores were made with them. */
async function showingLessons(learner: Learner, start: Start, defer: Defer): Promise<Learner> {
  const embedder = toEmbedder(start.embedder ?? artifactOf(start.record, 'memory')?.embedder, start);
  const memory = await openMemory({ url: join(start.folder, GIVEN_STORE), embedder, deadlineMs: Infinity });
  defer(() => memory.close());
  await memory.import(withIds(start.lessons ?? []));
  // With no choices there is no prior, under which a reply could not be trained on.
  const guided = recallingBy((task) => notesFromOthers(memory, task));
  const showing =
    (rollout: Rollout): Rollout =>
    (attempts) =>
      guided(attempts, { rollout });
  return {
    artifacts: [...(learner.artifacts ?? []), { kind: 'memory', file: GIVEN_STORE, embedder: embedder.name }],
    asks: learner.asks,
    check: learner.check?.bind(learner),
    step: (step) => learner.step({ ...step, rollout: showing(step.rollout) }),
    evaluate: (attempts, { rollout }) =>
      learner.evaluate?.(attempts, { rollout: showing(rollout) }) ?? guided(attempts, { rollout }),
    save: (copy) => memory.copyTo(join(copy, GIVEN_STORE)).then(() => learner.save?.(copy)),
    report: learner.report?.bind(learner),
    lesson: learner.lesson?.bind(learner),
  };
}

/** Whatever `folder` held is replaced. A learner that only scores gets a temporary one, so the run is left as it is. */
export async function startLearner(start: Start, defer: Defer): Promise<Learner> {
  const { method, opened, record, checkpoint, programs, lessons, embedder, onProgress = () => {}, ...given } = start;
  const { definition } = method;
  await restoreLearnt(checkpoint, given.folder);
  const learner = await definition.start({
    ...given,
    ...(await worldContext(start, defer)),
    ...programs,
    settings: resolveSettings(definition.settings, method.settings, definition.name),
    tasks: opened.splits.train,
    state: checkpoint?.state.method,
    onProgress,
  });
  defer(() => learner.close?.());
  const { artifacts, asks } = learner;
  const { error } = declarations.safeParse({ artifacts, asks, curves: definition.curves });
  if (error) throw new InputError(`${definition.name} describes what it learns wrongly (${describeIssues(error)}).`);
  if (artifacts?.length && !learner.save) {
    throw new InputError(`${definition.name} declares artifacts, and has no save(folder) to write them.`);
  }
  const own = artifactOf(learner, 'memory');
  if (own && lessons) await addLessons(start, own.file, own.embedder ?? embedder);
  const wasGiven = lessons || artifactOf(record, 'memory')?.file === GIVEN_STORE;
  return wasGiven && !own ? showingLessons(learner, start, defer) : learner;
}
