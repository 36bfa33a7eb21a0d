// `improve`: one turn of the loop, for cron or CI. It reads the canary, and then runs a round if there is call for one.
import { access, constants } from 'node:fs/promises';
import { resolve } from 'node:path';
import { InputError, messageOf } from '../core/errors.js';
import { resolveSettings } from '../core/settings.js';
import { counted } from '../core/text.js';
import { MANUAL } from '../human/inbox.js';
import { check, inputs } from '../memory/input.js';
import { contextOf } from '../memory/memory.js';
import type { Memory } from '../memory/types.js';
import { fingerprintOf, HARMFUL, hostedFingerprint, type Version } from '../memory/versions/types.js';
import { isHosted, toModel } from '../models/open.js';
import { makeFolder } from '../platform/files.js';
import { findPolicy, isLocal, type ModelOptions } from '../runs/policy.js';
import { isProposerName } from '../runs/proposers.js';
import { checkSeed, type GivenRunSettings, resolveRunSettings } from '../runs/settings.js';
import { fingerprintFor } from './adapters.js';
import { sweepWeights } from './folders.js';
import { isUnfinished, type Learning, liveIn } from './learning.js';
import { runRound } from './round.js';
import { FEWEST_EXAMPLES, type LoopSettings, loopSettings } from './settings.js';

export interface ImproveOptions extends Pick<ModelOptions, 'baseUrl' | 'device' | 'onProgress' | 'signal'> {
  /** From `openMemory`. Its log is learnt from, and its store keeps the versions. */
  memory: Memory;
  /** Default "default". */
  scope?: string;
  /**
   * The model that is served. A Hugging Face id or a folder gets weights. `openai:<name>`, one of the AI SDK's or your own
   * `Model` gets instructions, unless it has a `student`.
   */
  model: NonNullable<ModelOptions['model']>;
  /** What writes those instructions: anything that a run's `model` may be. By default `model`. */
  writer?: ModelOptions['model'];
  /** A local model that learns to answer in the hosted one's place. */
  student?: string;
  /** A Tinker server, to train on in place of the local engine. */
  trainer?: string;
  /** The folder for the rounds' runs. Default `runs`. */
  out?: string;
  seed?: number;
  settings?: Partial<LoopSettings>;
  /** Those that the model is served with, such as `thinking`. */
  runSettings?: GivenRunSettings;
}

export interface Improvement {
  /** The canary that was read or had done harm, and the candidate that was made, as far as there were any. */
  versions: Version[];
  /** Whether one of them was rejected as harmful. */
  isWorse: boolean;
  /** Why no candidate was made. */
  waiting?: string;
}

/** A model whose weights are out of reach, and its writer. */
async function findHosted(options: ImproveOptions): Promise<Pick<Learning, 'model' | 'hosted'>> {
  const { model: given, writer, baseUrl, device, onProgress, signal } = options;
  if (isProposerName(given)) throw new InputError(`${given} is no model that could be served. Give it as the writer.`);
  if (options.trainer !== undefined)
    throw new InputError(
      'A trainer is for weights, and a hosted model gets instructions. Leave it out, or add a student.',
    );
  const model = toModel(given, { baseUrl, onProgress });
  const writing = writer === undefined ? undefined : { model: writer, baseUrl: isLocal(writer) ? undefined : baseUrl };
  if (writing && writer !== MANUAL)
    await findPolicy({ ...writing, device, onProgress, signal }, resolveRunSettings({}));
  const { name } = model;
  return { model: { source: name, name, fingerprint: hostedFingerprint(name) }, hosted: { model, writer: writing } };
}

/** Checks the options and finds the model. Nothing slow to start is started. */
export async function prepareLearning(options: ImproveOptions): Promise<Learning> {
  const { memory, model, student, out = 'runs', seed = 0, runSettings } = options;
  const [context, settings] = [contextOf(memory), resolveSettings(loopSettings, options.settings, 'the loop')];
  checkSeed(seed);
  if (!model) throw new InputError('Name the model that is served. A version is for that model alone.');
  const common = { ...options, context, out: resolve(out), seed, settings };
  if (student === undefined && !isLocal(model)) return { ...common, ...(await findHosted(options)) };
  if (options.writer !== undefined)
    throw new InputError('A writer is for the instructions of a hosted model, and this trains weights. Leave it out.');
  if (typeof model !== 'string' || (student !== undefined && !isHosted(model)))
    throw new InputError('A student learns from a hosted model. Name that one as the model, as in openai:NAME.');
  const source = student ?? model;
  if (!isLocal(source))
    throw new InputError(`The weights of ${source} cannot be trained. Name a local model as the student.`);
  const { device, trainer, onProgress, signal } = options;
  const served = resolveRunSettings({ ...runSettings, finetune: 'lora', trainerModel: settings.trainerModel });
  const { record } = await findPolicy({ model: source, device, onProgress, signal }, served);
  // A server's first round may be days away, which is too late to hear of a wrong address or folder.
  if (trainer !== undefined)
    await (await import('../runs/tinker-policy.js')).findRemotePolicy(source, trainer, served, { onProgress, signal });
  await makeFolder(out);
  await access(out, constants.W_OK).catch((error) => {
    throw new InputError(`Cannot write in ${out}: ${messageOf(error)}`);
  });
  const teacher = student === undefined ? undefined : model;
  const found = { source, name: record.name, fingerprint: fingerprintFor(record.fingerprint, teacher) };
  return { ...common, model: found, teacher };
}

const isHarmful = ({ fate }: Version): boolean => fate !== undefined && HARMFUL.includes(fate);

/** How many examples have come since the last round read the log, counted up to `limit`. */
export async function newExamples({ context, teacher }: Learning, scope: string, after: number, limit: number) {
  return context.store.countLogged({ scope, now: context.now(), unrated: teacher !== undefined, after, limit });
}

/**
 * Promotes or rolls back a scope's canary if its outcomes decide it. With none running, it makes a candidate from the log,
 * tests that on later traffic, and starts its canary if it passes. A round that was cut short is resumed.
 *
 * @example
 * const { versions, isWorse } = await improve({ memory, model: 'HuggingFaceTB/SmolLM2-135M-Instruct' });
 */
export async function improve(options: ImproveOptions): Promise<Improvement> {
  const { scope } = check(inputs.scoped, { scope: options.scope }, 'The options of improve');
  const learning = await prepareLearning(options);
  const { memory, context } = learning;
  await memory.flush();
  const ids = [await context.store.advanceCanary({ scope, now: context.now() })];
  const stored = await context.store.versions({ scope });
  const last = stored.at(-1);
  // A server decides its canary by itself, and the caller must still hear of one that did harm.
  if (last && isHarmful(last)) ids.push(last.id);
  await sweepWeights(context, learning.out);

  async function step(): Promise<string | undefined> {
    const mustRun = isUnfinished(last) || liveIn(stored)?.needsReplacing;
    if (!mustRun && last?.awaitsApproval) return void ids.push(last.id);
    if (!mustRun && last?.status === 'canary') {
      ids.push(last.id);
      return foreignCanary(last, learning) ?? `The canary of ${last.id} needs more outcomes.`;
    }
    const fresh = await newExamples(learning, scope, last?.readTo ?? 0, FEWEST_EXAMPLES);
    if (!mustRun && fresh < FEWEST_EXAMPLES && !wasCutShort(stored))
      return `The scope "${scope}" has ${counted(fresh, 'new outcome')}, and a round needs ${FEWEST_EXAMPLES}.`;
    const end = await runRound(learning, scope, stored);
    if ('id' in end) return void ids.push(end.id);
    if ('isBusy' in end) return 'Another process is running a round.';
    const fit = learning.hosted ? 'that another reply can be scored against' : 'with no private text';
    return `Only ${counted(end.usable, 'example')} can be trained on: corrections and rewarded replies ${fit}, and a fair share from each unit.`;
  }

  const waiting = await step();
  const versions = (await memory.versions({ scope })).filter(({ id }) => ids.includes(id));
  return { versions, isWorse: versions.some(isHarmful), waiting };
}

/** Says so if a canary was made for another model, as it then gets no traffic from this one and holds up every round. */
export function foreignCanary({ id, status, ...version }: Version, { model }: Learning): string | undefined {
  if (status !== 'canary' || fingerprintOf(version) === model.fingerprint) return undefined;
  return `No round can start during the canary of ${id}, which is for another model. \`seasoned versions rollback ${id}\` ends it.`;
}

/** Whether a version has ended since the last round began, for no fault of its examples. The next then needs no new ones. */
export const wasCutShort = (versions: readonly Version[]): boolean =>
  versions.some(
    ({ fate, decidedAt = '' }) =>
      (fate === 'forgotten' || fate === 'superseded') && decidedAt >= (versions.at(-1)?.createdAt ?? ''),
  );
