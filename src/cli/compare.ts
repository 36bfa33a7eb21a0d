// `seasoned compare`: with --env it scores versions, runs and models on the same tasks, and pairs each with the first.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { at } from '../core/arrays.js';
import { type Defer, InputError, withCleanUp } from '../core/errors.js';
import type { OnProgress } from '../core/progress.js';
import { fingerprintFor, writeAdapter } from '../loop/adapters.js';
import { versionNamed } from '../loop/describe.js';
import { DEFAULT_SCOPE } from '../memory/input.js';
import { instructionsFile } from '../memory/instructions/files.js';
import { contextOf } from '../memory/memory.js';
import type { Memory } from '../memory/types.js';
import {
  BASE,
  fingerprintOf,
  type Version,
  type VersionInstructions,
  type VersionWeights,
} from '../memory/versions/types.js';
import { temporaryFolder, writeWhole } from '../platform/files.js';
import { runsAt } from '../runs/compare.js';
import type { Evaluation } from '../runs/evaluation.js';
import { pairedGain } from '../runs/folder/scores.js';
import { findPolicy, isLocal } from '../runs/policy.js';
import { isProposerName } from '../runs/proposers.js';
import { resolveRunSettings, runSettings } from '../runs/settings.js';
import { fingerprintsOf, haveSameTasks, openEnvironment, withTestSplit } from '../runs/tasks.js';
import { findEnvironment } from './catalog.js';
import type { CommandContext } from './context.js';
import {
  type Assigned,
  type EvalFlags,
  type EvalPlan,
  planEvaluation,
  readingSettings,
  scorePlan,
  summaryOf,
} from './eval.js';
import { assign } from './flags.js';
import { withMemory } from './memory/store.js';
import { printRuns, shortPath } from './results.js';
import { formatScore, print, printJson, table } from './terminal.js';

interface CompareFlags extends Omit<EvalFlags, 'run' | 'skills'> {
  env?: string;
  scope?: string;
}

/** One row of the table. A `student` is a version too. */
interface Subject {
  name: string;
  kind: 'version' | 'student' | 'run' | 'model';
  /** The model that it runs on. */
  model: string;
  /** What `eval` would be given. */
  flags: Pick<EvalFlags, 'run' | 'model' | 'memory' | 'baseUrl' | 'instructions'>;
  sharedNotes?: boolean;
}

type Comparing = CommandContext & { flags: CompareFlags; defer: Defer };

const isVersionId = (name: string): boolean => name === BASE || /^v\d+$/.test(name);

/** Checks a model and downloads what it lacks, so that a wrong name is not found only after others have been scored. */
async function findModelNamed(model: string, { flags, onProgress, interruptible }: Comparing) {
  const baseUrl = isLocal(model) ? undefined : flags.baseUrl;
  const options = { model, baseUrl, device: flags.device, onProgress, signal: interruptible() };
  const found = isProposerName(model) ? undefined : await findPolicy(options, resolveRunSettings({}));
  return { flags: { model, baseUrl }, files: found?.record.fingerprint };
}

async function baseAmong(versions: readonly Version[], comparing: Comparing): Promise<Subject> {
  const { weights, instructions } = versions.findLast(fingerprintOf) ?? {};
  const model = comparing.flags.model ?? weights?.student?.teacher ?? (weights ?? instructions)?.model;
  if (model === undefined) throw new InputError(`No version has weights that name the model of ${BASE}. Give --model.`);
  const { flags } = await findModelNamed(model, comparing);
  return { name: BASE, kind: 'version', model, flags: { ...flags, memory: comparing.flags.memory } };
}

async function trainedVersion(
  memory: Memory,
  { scope, id }: Version,
  weights: VersionWeights,
  comparing: Comparing,
): Promise<Subject> {
  const { model, student, sharedNotes } = weights;
  const { files } = await findModelNamed(model, comparing);
  if (fingerprintFor(files, student?.teacher) !== weights.fingerprint)
    throw new InputError(`The files of ${model} have changed since ${id} was trained for them.`);
  const folder = await temporaryFolder(comparing.defer);
  await writeAdapter(folder, await contextOf(memory).store.versionFiles({ scope, id }));
  // A student is served the request as it came, with no notes.
  const flags = { model: folder, memory: student ? undefined : comparing.flags.memory };
  return { name: id, kind: student ? 'student' : 'version', model, flags, sharedNotes };
}

async function instructedVersion(
  id: string,
  { model: named, rules }: VersionInstructions,
  comparing: Comparing,
): Promise<Subject> {
  // It may have been named for a provider of the AI SDK, and a command reaches a hosted model in one way only.
  const model = named.replace(/^([^:]*:)?/, 'openai:');
  const instructions = join(await temporaryFolder(comparing.defer), 'instructions.md');
  await writeWhole(instructions, instructionsFile(rules));
  const { flags } = await findModelNamed(model, comparing);
  return { name: id, kind: 'version', model, flags: { ...flags, instructions, memory: comparing.flags.memory } };
}

async function versionsNamed(
  ids: readonly string[],
  scope: string,
  comparing: Comparing,
): Promise<Map<string, Subject>> {
  return withMemory({ memory: comparing.flags.memory }, comparing, {}, async (memory) => {
    const versions = await memory.versions({ scope });
    const named = ids.map((id) => {
      const version = versionNamed(versions, id, scope);
      if (fingerprintOf(version) || id === BASE) return version;
      if (version.status === 'candidate')
        throw new InputError(`${id} is still being trained, so it has no ${version.kind} yet.`);
      throw new InputError(
        `${id} has no ${version.kind} to score. Only the versions in service and the newest few keep theirs.`,
      );
    });
    const subjects = new Map<string, Subject>();
    for (const version of named) {
      const { id, weights, instructions } = version;
      if (weights) subjects.set(id, await trainedVersion(memory, version, weights, comparing));
      else if (instructions) subjects.set(id, await instructedVersion(id, instructions, comparing));
      else subjects.set(id, await baseAmong(versions, comparing));
    }
    return subjects;
  });
}

/** A run, each run in a folder of seeds, or else a model. */
async function subjectsAt(name: string, comparing: Comparing): Promise<Subject[]> {
  if (isVersionId(name) && !existsSync(name)) throw new InputError(`Name the memory that has ${name}, with --memory.`);
  const runs = (await runsAt(name)).filter(({ exists }) => exists);
  if (runs.length === 0)
    return [{ name, kind: 'model', model: name, flags: (await findModelNamed(name, comparing)).flags }];
  return Promise.all(
    runs.map(async (run): Promise<Subject> => {
      const { model } = await run.readRecord();
      const flags = { run: run.path, baseUrl: model.baseUrl && comparing.flags.baseUrl };
      return { name: shortPath(run.path), kind: 'run', model: model.name, flags };
    }),
  );
}

/** The first run that was trained on these tasks sets the terms for all, so that its held-out rows stay held out. */
async function plansFor(subjects: readonly Subject[], set: Assigned, comparing: Comparing): Promise<EvalPlan[]> {
  const { env, data, device, seed, split = 'test' } = comparing.flags;
  const plans: EvalPlan[] = [];
  for (const { flags, sharedNotes } of subjects) {
    const own = { ...set, method: flags.memory === undefined ? {} : set.method };
    const plan = await planEvaluation(env, { data, device, seed, split, ...flags }, comparing, own);
    plans.push({ ...plan, memory: plan.memory && { ...plan.memory, sharedNotes } });
  }
  const lead = plans.find(({ isOwn }) => isOwn)?.options;
  const testTasks = resolveRunSettings(lead?.runSettings ?? set.run).testTasks;
  for (const { options, isOwn } of plans) {
    Object.assign(options, { seed: seed ?? lead?.seed, runSettings: { ...options.runSettings, testTasks } });
    if (lead && !isOwn) Object.assign(options, { data: lead.data, settings: lead.settings });
  }

  const tasks = [];
  for (const plan of plans.filter(({ isOwn }) => isOwn))
    tasks.push({
      ...fingerprintsOf(withTestSplit(await openEnvironment(plan.options))),
      ...at(subjects, plans.indexOf(plan)),
    });
  const [first, ...others] = tasks;
  const odd = first && others.find((other) => !haveSameTasks(first, other, split));
  if (odd) {
    const fix = 'Give tasks that neither was trained on, with --data or --set.';
    throw new InputError(`${first.name} and ${odd.name} have different ${split} tasks. ${fix}`);
  }
  return plans;
}

function printScores(
  subjects: readonly Subject[],
  results: readonly Evaluation[],
  plans: readonly EvalPlan[],
  flags: CompareFlags,
): void {
  const first = at(results, 0);
  const scored = subjects.map(({ name, kind, model }, index) => {
    const [result, { about }] = [at(results, index), at(plans, index)];
    const isPaired = index > 0 && result.imagined === first.imagined;
    return {
      name,
      kind,
      model,
      ...about,
      result,
      versusFirst: isPaired ? pairedGain(first.tasks, result.tasks) : undefined,
    };
  });
  if (flags.json) {
    printJson(scored.map(({ result, ...rest }) => ({ ...rest, ...summaryOf(result) })));
    return;
  }
  const rows = scored.map(({ name, kind, model, result, versusFirst }) => {
    return [name, kind, shortPath(model), String(result.n), formatScore(result), formatScore(versusFirst, true)];
  });
  print(table([['name', 'kind', 'model', 'tasks', 'mean reward', 'less the first'], ...rows]));
  print(`\nMean ${flags.split ?? 'test'} reward, with 95% intervals. Differences are paired by task.`);
  for (const { name, kind, simulated, result } of scored) {
    if (kind === 'student')
      print(`${name} is a student, and was scored alone: it answered every task, without its teacher.`);
    if (simulated) print(`${name} was trained with a simulated ${simulated}.`);
    if (result.imagined !== first.imagined)
      print(`${name} is not set against the first, as only one of them was imagined.`);
  }
}

/** Every evaluation reads the same tasks, and would say the same of them. */
function withoutRepeats(onProgress: OnProgress): OnProgress {
  const told = new Set<string>();
  return (progress) => {
    if (progress.kind !== 'note' || !told.has(progress.message)) onProgress(progress);
    if (progress.kind === 'note') told.add(progress.message);
  };
}

export async function compareCommand(
  names: readonly string[],
  flags: CompareFlags,
  context: CommandContext,
): Promise<void> {
  if (flags.env === undefined) {
    if (Object.keys(flags).every((flag) => flag === 'json')) return printRuns(names, flags);
    throw new InputError('Name the tasks to score them on, as in --env dataset --data tickets.csv.');
  }
  const ids = flags.memory === undefined ? [] : names.filter(isVersionId);
  if (ids.length === 0 && (flags.memory ?? flags.scope) !== undefined)
    throw new InputError('--memory and --scope are for versions, as in: seasoned compare base v1 --memory agent.db.');
  if (flags.model !== undefined && !ids.includes(BASE))
    throw new InputError(`--model is the model of the version ${BASE}. Name any other among those to compare.`);
  const { value: environment } = await findEnvironment(flags.env);
  const set = assign(flags.set, {
    env: environment.settings,
    run: runSettings,
    method: ids.length > 0 ? readingSettings : undefined,
  });
  const scope = flags.scope ?? String(set.method.scope ?? DEFAULT_SCOPE);
  set.method.scope = scope;

  await withCleanUp(async (defer) => {
    const comparing = { ...context, onProgress: withoutRepeats(context.onProgress), flags, defer };
    const versions = ids.length > 0 ? await versionsNamed(ids, scope, comparing) : undefined;
    const subjects: Subject[] = [];
    for (const name of names) subjects.push(...[versions?.get(name) ?? (await subjectsAt(name, comparing))].flat());
    const [plans, results] = [await plansFor(subjects, set, comparing), [] as Evaluation[]];
    for (const [index, plan] of plans.entries()) {
      context.onProgress({ kind: 'note', message: `Scoring ${at(subjects, index).name}` });
      results.push(await scorePlan(plan, comparing));
    }
    printScores(subjects, results, plans, flags);
  });
}
