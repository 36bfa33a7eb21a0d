// `seasoned eval`: scores a model, a run, a memory or skills on one split.
import { resolve } from 'node:path';
import { z } from 'zod';
import type { SplitName } from '../core/environment.js';
import { InputError, messageOf } from '../core/errors.js';
import { resolveSettings } from '../core/settings.js';
import { counted } from '../core/text.js';
import { existingMemory } from '../memory/store/open.js';
import { type EvaluateOptions, evaluateWith, type Learnt } from '../runs/evaluate.js';
import type { Evaluation } from '../runs/evaluation.js';
import { artifactOf } from '../runs/folder/artifacts.js';
import { RunFolder } from '../runs/folder/folder.js';
import { justScore } from '../runs/folder/scores.js';
import { type OpenSearchable, openStore, storeSettings } from '../runs/memory.js';
import { runSettings } from '../runs/settings.js';
import { findEnvironment, findMethod } from './catalog.js';
import type { CommandContext, EnvironmentFlags, ModelFlags } from './context.js';
import { assign } from './flags.js';
import { formatScore, print, printJson, table } from './terminal.js';

export interface EvalFlags extends EnvironmentFlags, ModelFlags {
  run?: string;
  memory?: string;
  skills?: string;
  instructions?: string;
  split?: SplitName;
}

export const readingSettings = storeSettings('default').extend({
  scope: z.string().min(1).default('default'),
  unit: z.string().min(1).optional(),
});
const skillSettings = readingSettings.pick({ embedder: true });

/** A run's method, so that it is scored as it was in training. Weights can also be scored without a method that is gone. */
async function learntIn(run: RunFolder, context: CommandContext): Promise<Learnt | undefined> {
  const [record, checkpoint] = [await run.readRecord(), await run.resultCheckpoint()];
  if (!checkpoint) return undefined;
  const [{ name, source, settings }, frozen] = [record.method, !artifactOf(record, 'weights')];
  try {
    const { definition } = (await findMethod(source ?? name)).value;
    return { method: { definition, settings }, record, checkpoint, frozen };
  } catch (error) {
    if (frozen && source) throw error;
    if (frozen)
      throw new InputError(`${name} was defined in the program that began this run, so only that can score it.`);
    const message = `The weights are scored without ${name}, which cannot be loaded. ${messageOf(error)}`;
    context.onProgress({ kind: 'warning', message });
    return undefined;
  }
}

interface Reading {
  url: string;
  settings: unknown;
  sharedNotes?: boolean;
}

async function openFrozen(
  { url, settings: given, sharedNotes }: Reading,
  context: CommandContext,
): Promise<OpenSearchable> {
  const { scope, unit, ...settings } = resolveSettings(readingSettings, given, '--memory');
  const memory = await openStore(existingMemory(url), settings, context.onProgress);
  const scopes = (await memory.scopes()).filter(({ entries }) => entries > 0);
  const held = scopes.find((one) => one.scope === scope)?.entries ?? 0;
  const hidden = held - (await memory.list({ scope, shownTo: unit ?? null })).length;
  if (hidden > 0) {
    const message =
      `${hidden} of ${counted(held, 'entry', 'entries')} are private to ${unit === undefined ? 'units' : `others than "${unit}"`}, ` +
      'so tasks see only what crosses between units, such as labels and the names of tools.' +
      (unit === undefined ? ' To score as one of them, use --set unit=ID.' : '');
    context.onProgress({ kind: 'note', message });
  }
  if (held === 0) {
    const others = scopes[0] === undefined ? '' : ` Name another, as in --set scope=${scopes[0].scope}.`;
    context.onProgress({ kind: 'warning', message: `The memory has nothing in the scope "${scope}".${others}` });
  }
  return {
    search: (task, options) => memory.search(task, { ...options, scope, unit, sharedNotes }),
    close: () => memory.close(),
  };
}

export function summaryOf({ unscored, recalled, overlap, usage, tools, metrics, rates, ...score }: Evaluation): object {
  const ifAny = (values: object) => (Object.keys(values).length > 0 ? values : undefined);
  const parts = ifAny(Object.fromEntries(Object.entries(score.parts).map(([name, part]) => [name, justScore(part)])));
  return { ...justScore(score), unscored, recalled, overlap, usage, tools, metrics: ifAny(metrics), rates, parts };
}

function printEvaluation(result: Evaluation, split: SplitName, about: EvalPlan['about']): void {
  const { usage, tools, metrics, rates, n, recalled, overlap } = result;
  const parts = Object.entries(result.parts);
  if (parts.length > 0) print(`${table(parts.map(([name, part]) => [name, formatScore(part), `${part.n} tasks`]))}\n`);
  print(`Mean reward ${formatScore(result)} on ${n} ${split} tasks, with its 95% interval`);
  if (about.step !== undefined) print(`That is the run's result, step ${about.step}`);
  if (recalled !== undefined) print(`${counted(recalled, 'task was', 'tasks were')} shown a lesson`);
  if (overlap)
    print(`${counted(overlap, 'task')} had lessons that were learnt from the same task, and those were left out`);
  if (about.simulated) print(`It was trained with a simulated ${about.simulated}`);
  for (const [name, rate] of Object.entries(rates ?? {})) print(`Rate ${name} ${formatScore(rate)}`);
  for (const [name, value] of Object.entries(metrics)) print(`Mean ${name} ${value.toFixed(3)}`);
  if (tools) {
    print(
      `${tools.realToolCalls} real tool calls, ${tools.badToolCalls} bad ones, ${tools.imaginedResults} imagined results`,
    );
  }
  print(`${usage.input} tokens read, ${usage.output} written`);
}

/** `--set`, shared out. `method` is for the memory, the skills or the run's method, whichever guides the model. */
export type Assigned = Record<'env' | 'run' | 'method', Record<string, unknown>>;

/** One evaluation, as far as it can be checked without loading a model. */
export interface EvalPlan {
  options: Omit<EvaluateOptions, 'memory'>;
  learnt?: Learnt;
  memory?: Reading;
  /** Whether it is a run on the tasks that it was trained on. */
  isOwn: boolean;
  about: { step?: number; simulated?: string };
}

export async function planEvaluation(
  name: string | undefined,
  flags: EvalFlags,
  context: CommandContext,
  assigned?: Assigned,
): Promise<EvalPlan> {
  const run = flags.run === undefined ? undefined : new RunFolder(flags.run);
  const record = await run?.readRecord();
  const trainedOn = record && (record.environment.source ?? record.environment.name);
  const wanted = name ?? trainedOn;
  if (wanted === undefined) throw new InputError('Name an environment, as in: seasoned eval frozen-lake.');
  const { value: environment, source } = await findEnvironment(wanted);
  const shown = flags.memory === undefined ? flags.skills && '--skills' : '--memory';
  const stored = run && (await learntIn(run, context));
  if (stored?.frozen && shown) {
    throw new InputError(`${flags.run} trained no weights to use with ${shown}. Give either --run or ${shown}.`);
  }
  const learnt = shown ? undefined : stored;
  if (record?.after?.imagined && !learnt && 'run' in environment && environment.tools && !environment.simulated) {
    throw new InputError(
      `${flags.run} was scored without running its tools, and this would run them. To allow it, use --model in place of --run.`,
    );
  }
  const method =
    flags.memory === undefined
      ? (learnt?.method.definition.settings ?? (shown ? skillSettings : undefined))
      : readingSettings;
  const set = assigned ?? assign(flags.set, { env: environment.settings, run: runSettings, method });

  // On its own tasks a run is scored as it was in training, so that its held-out rows stay held out.
  const sameData = flags.data === undefined || resolve(flags.data) === record?.environment.data;
  const inherited = source === trainedOn && sameData ? record?.environment : undefined;
  const options = {
    ...flags,
    environment,
    embedder: flags.skills === undefined ? undefined : resolveSettings(skillSettings, set.method, '--skills').embedder,
    data: flags.data ?? inherited?.data,
    settings: { ...inherited?.settings, ...set.env },
    runSettings: { ...record?.settings, ...set.run },
    model: learnt?.frozen ? record?.model.name : (flags.run ?? flags.model),
    baseUrl: flags.baseUrl ?? record?.model.baseUrl,
    seed: flags.seed ?? record?.seed,
    onProgress: context.onProgress,
    signal: context.interruptible(),
  };
  if (learnt) learnt.method = { ...learnt.method, settings: { ...record?.method.settings, ...set.method } };
  const memory = flags.memory === undefined ? undefined : { url: flags.memory, settings: set.method };
  const about = { step: stored?.checkpoint.state.spent.steps, simulated: record?.simulated };
  return { options, learnt, memory, isOwn: inherited !== undefined, about };
}

export async function scorePlan(plan: EvalPlan, context: CommandContext): Promise<Evaluation> {
  const memory = plan.memory && (await openFrozen(plan.memory, context));
  return evaluateWith({ ...plan.options, memory }, plan.learnt).finally(() => memory?.close());
}

export async function evalCommand(name: string | undefined, flags: EvalFlags, context: CommandContext): Promise<void> {
  const plan = await planEvaluation(name, flags, context);
  const result = await scorePlan(plan, context);
  if (flags.json) printJson({ ...plan.about, ...summaryOf(result) });
  else printEvaluation(result, flags.split ?? 'test', plan.about);
}
