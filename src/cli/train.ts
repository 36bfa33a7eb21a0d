// `seasoned train` and `seasoned resume`.
import { join, resolve } from 'node:path';
import { range } from '../core/arrays.js';
import { InputError } from '../core/errors.js';
import { isRound } from '../loop/folders.js';
import { openMemory } from '../memory/open.js';
import { existingMemory } from '../memory/store/open.js';
import { runsAt } from '../runs/compare.js';
import { RunFolder } from '../runs/folder/folder.js';
import type { Budget } from '../runs/folder/format.js';
import type { TrainOptions } from '../runs/options.js';
import { runSettings } from '../runs/settings.js';
import { newRunPath, type Sources, type TrainResult, trainFrom } from '../runs/train.js';
import { findEnvironment, findMethod } from './catalog.js';
import type { CommandContext, EnvironmentFlags, ModelFlags } from './context.js';
import { assign } from './flags.js';
import { printResults, shortPath } from './results.js';

type ResumeFlags = EnvironmentFlags &
  ModelFlags &
  Budget &
  Partial<Record<'proposer' | 'writer' | 'trainer' | 'queue', string>>;
type TrainFlags = ResumeFlags & { preset?: string; memory?: string; skills?: string; seeds?: number; out?: string };

function runOne(
  options: TrainOptions & { out: string },
  sources: Sources,
  context: CommandContext,
): Promise<TrainResult> {
  const folder = new RunFolder(options.out);
  context.adviseOnError(() => (folder.exists ? `To go on: seasoned resume ${shortPath(folder.path)}` : undefined));
  return trainFrom({ ...options, onProgress: context.onProgress, signal: context.interruptible() }, sources);
}

/** A memory that is open only while it is read. */
const listing = (url: string): TrainOptions['memory'] => ({
  async list(options) {
    const memory = await openMemory({ url: existingMemory(url) });
    return memory.list(options).finally(() => memory.close());
  },
});

export async function trainCommand(
  methodName: string,
  environmentName: string | undefined,
  flags: TrainFlags,
  context: CommandContext,
): Promise<void> {
  const method = await findMethod(methodName);
  if (environmentName === undefined && flags.data === undefined) {
    throw new InputError(`Name an environment, or give --data: seasoned train ${methodName} dataset --data FILE.`);
  }
  const environment = await findEnvironment(environmentName ?? 'dataset');
  const { definition } = method.value;
  const set = assign(flags.set, { env: environment.value.settings, method: definition.settings, run: runSettings });
  const options = {
    ...flags,
    memory: flags.memory === undefined ? undefined : listing(flags.memory),
    method: { definition, settings: { ...(method.value.settings as object), ...set.method } },
    environment: environment.value,
    settings: set.env,
    runSettings: set.run,
  };
  const sources = { method: method.source, environment: environment.source };
  const out = flags.out ?? newRunPath(definition.name, environment.value.name ?? 'environment');
  if (flags.seeds === undefined)
    return printResults(out, [await runOne({ ...options, out }, sources, context)], flags.json);

  // The same command, given the same --out, finishes whichever seeds are left.
  const message = `If this stops, repeat the command with --out ${shortPath(resolve(out))}`;
  context.onProgress({ kind: 'note', message });
  const results: TrainResult[] = [];
  for (const seed of range(flags.seeds).map((offset) => (flags.seed ?? 0) + offset)) {
    context.onProgress({ kind: 'note', message: `Seed ${seed}` });
    results.push(await runOne({ ...options, seed, out: join(out, `seed-${seed}`), resume: true }, sources, context));
  }
  printResults(out, results, flags.json);
}

async function resumeOne(folder: RunFolder, flags: ResumeFlags, context: CommandContext): Promise<TrainResult> {
  const record = await folder.readRecord();
  const sources = { method: record.method.source, environment: record.environment.source };
  if (isRound(record)) {
    const who = '`seasoned improve` or `seasoned serve --learn` resumes it, given the same --memory and --out';
    throw new InputError(`${folder.path} is a round of the loop. If it was cut short, ${who}.`);
  }
  const find = async <T>(finder: (name: string) => Promise<T>, { name, source }: { name: string; source?: string }) =>
    finder(source ?? name).catch((error) => {
      if (source) throw error;
      throw new InputError(
        `${name} was defined in the program that began this run. Call train() again with resume: true.`,
      );
    });
  const { definition } = (await find(findMethod, record.method)).value;
  const environment = (await find(findEnvironment, record.environment)).value;
  const set = assign(flags.set, { env: environment.settings, method: definition.settings, run: runSettings });
  const options = {
    ...flags,
    method: { definition, settings: { ...record.method.settings, ...set.method } },
    environment,
    data: flags.data ?? record.environment.data,
    settings: { ...record.environment.settings, ...set.env },
    runSettings: { ...record.settings, ...set.run },
    // Where a model only writes programs, either flag names it.
    model: flags.model ?? (flags.proposer === undefined || record.proposer ? record.model.name : undefined),
    proposer: flags.proposer ?? record.proposer?.name,
    baseUrl: flags.baseUrl ?? record.model.baseUrl ?? record.proposer?.baseUrl,
    trainer: flags.trainer ?? record.model.trainer,
    device: flags.device ?? record.device,
    seed: record.seed,
  };
  return runOne({ ...options, out: folder.path, resume: true }, sources, context);
}

export async function resumeCommand(path: string, flags: ResumeFlags, context: CommandContext): Promise<void> {
  const results: TrainResult[] = [];
  for (const folder of await runsAt(path)) results.push(await resumeOne(folder, flags, context));
  printResults(path, results, flags.json);
}
