// `seasoned improve` and `seasoned versions`.
import { resolve } from 'node:path';
import { InputError, withCleanUp } from '../../core/errors.js';
import { paragraphs } from '../../core/instructions.js';
import { percent } from '../../core/text.js';
import { readText } from '../../data/text.js';
import { writeAdapter } from '../../loop/adapters.js';
import { describeVersion, examplesOf, instructionsFileOf, versionNamed } from '../../loop/describe.js';
import { loopSettings } from '../../loop/settings.js';
import { DEFAULT_SCOPE } from '../../memory/input.js';
import { instructionsSkill } from '../../memory/instructions/files.js';
import { contextOf } from '../../memory/memory.js';
import { memorySettings } from '../../memory/settings.js';
import type { Memory } from '../../memory/types.js';
import { FATES, type Version } from '../../memory/versions/types.js';
import type { GgufOptions } from '../../models/gguf/index.js';
import { fitToWholeModel } from '../../models/local/adapters.js';
import { claimFolder, namesIn, temporaryFolder } from '../../platform/files.js';
import { writeNew, writeSkills } from '../../runs/export.js';
import type { CommandContext } from '../context.js';
import { assign } from '../flags.js';
import { embedderOf, type MemoryFlags, withMemory } from '../memory/store.js';
import { formatScore, plain, print, printJson, table } from '../terminal.js';
import { modelSettings } from './plan.js';

interface LoopFlags extends MemoryFlags {
  student?: string;
  writer?: string;
  trainer?: string;
  device?: string;
  out?: string;
  seed?: number;
}

/** The exit status that tells CI of a worse candidate. 1 and 2 are errors. */
const WORSE = 3;

export async function improveCommand(flags: LoopFlags & { model: string }, context: CommandContext): Promise<void> {
  const { improve } = await import('../../loop/improve.js');
  const set = assign(flags.set, { loop: loopSettings, memory: memorySettings, model: modelSettings });
  const forMemory = Object.entries(set.memory).map(([key, value]) => `${key}=${value}`);
  // --model is the one to train here, and writes no lessons.
  const opening = { ...flags, model: undefined, set: forMemory };
  const result = await withMemory(opening, context, { embedder: embedderOf(flags, context) }, (memory) => {
    const { onProgress } = context;
    return improve({
      ...flags,
      memory,
      settings: set.loop,
      runSettings: set.model,
      onProgress,
      signal: context.interruptible(),
    });
  });
  if (flags.json) printJson(result);
  else print([...result.versions.map(describeVersion), result.waiting ?? []].flat().join('\n'));
  if (result.isWorse) process.exitCode = WORSE;
}

export async function addCommand(file: string, flags: LoopFlags & { model: string }, context: CommandContext) {
  const { addInstructions } = await import('../../loop/instructions/add.js');
  const [text, { loop: settings }] = [await readText(file), assign(flags.set, { loop: loopSettings })];
  const version = await withMemory({ ...flags, model: undefined, set: [] }, context, {}, (memory) =>
    addInstructions({ ...flags, memory, text, settings }, file),
  );
  if (flags.json) printJson(version);
  else print(describeVersion(version));
}

function printVersions(versions: readonly Version[], { json }: LoopFlags): void {
  if (json) {
    for (const version of versions) printJson(version);
    return;
  }
  const rows = versions.map((version) => {
    const { id, kind, status, share, lift, fate, needsReplacing } = version;
    const told = version.awaitsApproval ? 'it waits for approval' : fate ? FATES[fate] : '';
    const why = needsReplacing ? `${FATES.forgotten}, so the next round replaces it` : told;
    const examples = version.trainedOn ? String(examplesOf(version)) : '-';
    return [id, kind, status, percent(share), examples, formatScore(lift ?? undefined, true), why];
  });
  print(table([['id', 'kind', 'status', 'share', 'examples', 'lift (95% interval)', 'why'], ...rows]));
}

function detailsOf({
  kind,
  parent,
  createdAt,
  decidedAt,
  weights,
  instructions,
  trainedOn,
  offline,
  canary,
  lift,
}: Version): string[][] {
  const armOf = (name: 'canary' | 'live'): string | undefined =>
    canary &&
    `${canary[name].units} units, ${canary[name].rated} rated, mean reward ${canary[name].meanReward?.toFixed(3) ?? '-'}`;
  const { model } = weights ?? instructions ?? {};
  const details = {
    Kind: kind,
    Parent: parent,
    Made: createdAt,
    Decided: decidedAt,
    Model: weights?.student
      ? plain(`${weights.model}, a student of ${weights.student.teacher}`)
      : model && plain(model),
    "Other units' notes": weights && (weights.sharedNotes ? 'shown' : 'not shown, as it did better without them'),
    'Trained on':
      trainedOn &&
      `${trainedOn.corrections} corrections, ${trainedOn.rewarded} rewarded replies, ${trainedOn.inferred} of the memory's answers and ${trainedOn.unrated} of a teacher's, from ${trainedOn.units} units`,
    'Left out as private': trainedOn && kind === 'weights' ? String(trainedOn.private) : undefined,
    Run: trainedOn?.run,
    'Offline gain': offline?.gain ? `${formatScore(offline.gain, true)} on ${offline.gain.n} examples` : undefined,
    'Its arm': armOf('canary'),
    "Its parent's arm": armOf('live'),
    Lift: lift ? formatScore(lift, true) : undefined,
    Evidence: canary && `${canary.wealth.toFixed(1)} of the ${Math.round(1 / canary.errorRate)} that promotion needs`,
  };
  return Object.entries(details).flatMap(([name, value]) => (value === undefined ? [] : [[name, value]]));
}

/** With its instructions as a person reviews them, if it has any. */
async function reviewed(
  memory: Memory,
  id: string,
  scope = DEFAULT_SCOPE,
): Promise<{ version: Version; file?: string }> {
  const versions = await memory.versions({ scope });
  const version = versionNamed(versions, id, scope);
  return { version, file: instructionsFileOf(version, versions) };
}

export async function showCommand(id: string, flags: LoopFlags, context: CommandContext): Promise<void> {
  const { version, file } = await withMemory(flags, context, {}, (memory) => reviewed(memory, id, flags.scope));
  if (flags.json) printJson(version);
  else print(paragraphs(describeVersion(version), table(detailsOf(version)), file?.trim()));
}

/** Makes any change, and lists the versions as they then stand. */
export async function versionsCommand(
  flags: LoopFlags,
  context: CommandContext,
  change?: { action: 'approve' | 'promote'; id: string } | { action: 'rollBack'; id: string | undefined },
): Promise<void> {
  const { scope } = flags;
  const versions = await withMemory(flags, context, {}, async (memory) => {
    if (change?.action === 'rollBack') await memory.rollBack(change.id, { scope });
    else if (change) await memory[change.action](change.id, { scope });
    const own = await memory.versions({ scope });
    // An agent that names its scope would seem to have learnt nothing.
    const [other] = scope === undefined && own.length === 1 ? await contextOf(memory).store.versions({ scope }) : [];
    if (other && other.scope !== DEFAULT_SCOPE) {
      const message = `These are the default scope's. Others have versions too, as in --scope ${JSON.stringify(other.scope)}.`;
      context.onProgress({ kind: 'note', message });
    }
    return own;
  });
  printVersions(versions, flags);
}

interface ExportFlags extends LoopFlags, Pick<GgufOptions, 'precision' | 'thinking'> {
  out: string;
  as?: 'peft' | 'gguf' | 'instructions' | 'skills';
}

export async function exportVersionCommand(id: string, flags: ExportFlags, context: CommandContext): Promise<void> {
  const [out, isGguf, { precision, thinking }, { onProgress }] = [
    resolve(flags.out),
    flags.as === 'gguf',
    flags,
    context,
  ];
  if (!isGguf && (precision || thinking)) throw new InputError('--precision and --thinking go with --as gguf.');
  const { version, file, files } = await withMemory(flags, context, {}, async (memory) => {
    const found = await reviewed(memory, id, flags.scope);
    return { ...found, files: await contextOf(memory).store.versionFiles(found.version) };
  });
  const { scope, kind, weights, instructions } = version;
  const { as = kind === 'instructions' ? kind : 'peft' } = flags;
  const isText = as === 'instructions' || as === 'skills';
  if (isText && instructions && file) {
    await (as === 'skills' ? writeSkills(out, [instructionsSkill(instructions.rules, scope)]) : writeNew(out, file));
    return flags.json ? printJson({ path: out }) : print(`Wrote the instructions of ${id} to ${out}`);
  }
  if (isText || !weights) {
    const why = (isText ? weights : instructions)
      ? `It has ${kind}`
      : version.fate === 'no-edit'
        ? `It was rejected: ${FATES[version.fate]}`
        : 'Only the versions in service and the newest few keep theirs';
    throw new InputError(`${id} has no ${isText ? 'instructions' : 'adapter'}. ${why}.`);
  }
  if (!isGguf && (await namesIn(out)).length > 0)
    throw new InputError(`${out} is not empty. Choose a new folder for --out.`);
  await withCleanUp(async (defer) => {
    const folder = isGguf ? await temporaryFolder(defer) : out;
    await claimFolder(folder);
    await writeAdapter(folder, files);
    if (!isGguf) return fitToWholeModel(out, { onProgress });
    const { writeGguf } = await import('../../models/gguf/index.js');
    await writeGguf({ model: folder, out, precision, thinking, onProgress });
  });
  if (flags.json) printJson({ path: out });
  else
    print(`Wrote the ${isGguf ? 'model' : 'adapter'} of ${id} to ${out}. Forgetting a unit does not reach this copy.`);
}
