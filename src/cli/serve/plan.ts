// Decides what `seasoned serve` is to serve, from its flags and from a run's artifacts.
import { readFile } from 'node:fs/promises';
import { sep } from 'node:path';
import { InputError } from '../../core/errors.js';
import { type Instructions, instructionsOf } from '../../core/instructions.js';
import { parseInstructions } from '../../memory/instructions/files.js';
import { fileOf } from '../../memory/store/open.js';
import { isHosted } from '../../models/open.js';
import { artifactOf } from '../../runs/folder/artifacts.js';
import { RunFolder, type Saved } from '../../runs/folder/folder.js';
import type { RunRecord } from '../../runs/folder/format.js';
import { runAround } from '../../runs/memory.js';
import { isLocal } from '../../runs/policy.js';
import { runSettings } from '../../runs/settings.js';
import type { ListenFlags } from '../context.js';

/** The settings of a local model that a server takes. */
export const modelSettings = runSettings.pick({
  contextTokens: true,
  thinking: true,
  dtype: true,
  samplingMegabytes: true,
  threads: true,
});

export interface ServeFlags extends ListenFlags {
  run?: string;
  /** These two are false after --no-model and --no-memory. */
  model?: string | false;
  memory?: string | false;
  baseUrl?: string;
  device?: string;
  scope?: string;
  alsoRead?: string[];
  embedder?: string;
  lessonModel?: string;
  log?: string;
  learn?: boolean;
  student?: string;
  writer?: string;
  trainer?: string;
  out?: string;
  seed?: number;
  set?: string[];
}

export interface ServePlan {
  /** Its `settings` are those that the run was made with. */
  model?: { name: string; baseUrl?: string; settings?: object };
  /** It starts as a copy of `saved`, a run's. With no `url`, that copy is temporary. */
  memory?: { url?: string; saved?: Saved<'memory'> };
  instructions?: string | Instructions;
  /** The step that is the run's result. */
  step?: number;
}

/** The model of a run that trained no weights. */
function frozenModelOf(record: RunRecord, guides: boolean, flags: ServeFlags): ServePlan['model'] {
  const { name, baseUrl, fingerprint } = record.model;
  if (!guides && (artifactOf(record, 'population') ?? artifactOf(record, 'program'))) {
    throw new InputError('This run evolved programs, and no model to serve. `seasoned export --as code` writes them.');
  }
  if (!guides && artifactOf(record, 'controller')) {
    throw new InputError('This run trained a controller, and no model to serve. loadController() loads it.');
  }
  if (baseUrl === undefined && fingerprint === undefined) {
    throw new InputError(`${name} was defined in the program that began this run. Give --model, or --no-model.`);
  }
  return { name, baseUrl: flags.baseUrl ?? baseUrl, settings: record.settings };
}

/** What a run adds to the flags' own choice of model and memory. */
async function planRun(run: RunFolder, flags: ServeFlags): Promise<ServePlan> {
  const [record, checkpoint] = [await run.readRecord(), await run.resultCheckpoint()];
  if (!checkpoint) throw new InputError(`The run ${run.path} has no checkpoint yet, so there is nothing to serve.`);
  const [saved, written] = [await run.saved('memory'), await run.saved('instructions')];
  const text = written && (await readFile(written.path, 'utf8'));
  const instructions = text && written.rules ? instructionsOf(parseInstructions(text, written.path)) : text;
  const plan: ServePlan = { instructions, step: checkpoint.state.spent.steps };
  if (flags.model === undefined) {
    const trained = (await run.saved('weights')) && { name: run.path, settings: record.settings };
    plan.model = trained ?? frozenModelOf(record, Boolean(saved ?? written), flags);
  }
  if (flags.memory === false) return plan;
  // Where the run's model is left out or replaced, what else it learnt is all that it is named for.
  const isNeeded = flags.model === false || (flags.model !== undefined && !written);
  if (isNeeded && !saved) throw new InputError(`The run ${run.path} kept no memory. Leave out --model and --no-model.`);
  if (saved && (isNeeded || flags.memory || !saved.unscored)) plan.memory = { url: flags.memory, saved };
  return plan;
}

function checkLoopFlags(
  { learn, student, writer, trainer, out, seed }: ServeFlags,
  { model, memory }: ServePlan,
): void {
  const [idle] = Object.entries({ writer, trainer, out, seed }).find(([, value]) => value !== undefined) ?? [];
  if (idle && !learn) throw new InputError(`--${idle} is for the rounds of --learn. Add that, or leave it out.`);
  const flag = learn ? '--learn' : student === undefined ? undefined : '--student';
  if (!flag) return;
  if (!memory?.url || !model)
    throw new InputError(`${flag} needs a --model, and a --memory to keep its log and versions.`);
  if (student !== undefined && (isLocal(model.name) || !isLocal(student))) {
    throw new InputError('--student is a local model that learns from a hosted --model, named as in openai:NAME.');
  }
}

/** A flag that would do nothing shows that the user expects something else. */
function checkFlags(flags: ServeFlags, { model, memory }: ServePlan): void {
  if (!model && !memory) throw new InputError('Say what to serve: --memory agent.db, --model M or --run DIR.');
  const { scope, alsoRead, embedder, lessonModel, device, baseUrl } = flags;
  const forMemory = { scope, 'also-read': alsoRead, embedder, 'lesson-model': lessonModel };
  const [idle] = Object.entries(forMemory).find(([, value]) => value !== undefined) ?? [];
  if (idle && !memory) throw new InputError(`--${idle} is for a memory, and none is served. Add --memory agent.db.`);
  checkLoopFlags(flags, { model, memory });
  if (device !== undefined && (flags.student ?? flags.writer) === undefined && !(model && isLocal(model.name))) {
    throw new InputError('--device is for a local model, and none is served.');
  }
  const named = [model?.name, lessonModel, embedder ?? memory?.saved?.embedder];
  if (baseUrl !== undefined && !named.some(isHosted)) {
    throw new InputError('--base-url is for a model or embedder on a server, named as in --model openai:llama3.2.');
  }
}

export async function planServing(flags: ServeFlags): Promise<ServePlan> {
  const run = flags.run === undefined ? undefined : new RunFolder(flags.run);
  const url = flags.memory ?? (run ? undefined : process.env.SEASONED_MEMORY);
  const file = url && fileOf(url);
  if (file && (runAround(file) || (run && file.startsWith(run.path + sep)))) {
    throw new InputError(`Serving would change ${file}, which is part of the run. Name a new file outside it.`);
  }
  const plan = {
    model: flags.model ? { name: flags.model, baseUrl: flags.baseUrl } : undefined,
    memory: url ? { url } : undefined,
    ...(run && (await planRun(run, flags))),
  };
  checkFlags(flags, plan);
  return plan;
}
