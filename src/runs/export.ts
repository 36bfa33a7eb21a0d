// Writes what a run has learnt, and its training episodes, in forms that other tools read. Nothing is overwritten.
import { existsSync } from 'node:fs';
import { cp, readFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { Readable } from 'node:stream';
import { z } from 'zod';
import { readController } from '../control/stored.js';
import { chatsOf, isScored } from '../core/episode.js';
import { InputError } from '../core/errors.js';
import type { Message } from '../core/model.js';
import type { OnProgress } from '../core/progress.js';
import { resolveSettings } from '../core/settings.js';
import { fittestReward, readArchive } from '../evolution/archive.js';
import { type ExportedProgram, fittestOf } from '../evolution/export.js';
import { sandboxSettings } from '../evolution/program.js';
import { instructionsSkill, parseInstructions } from '../memory/instructions/files.js';
import { type Exported, pooled, SKILL_FILE, skillFiles } from '../memory/lessons/skill-folders.js';
import { type GgufOptions, writeGguf } from '../models/gguf/index.js';
import { toOpenAiMessage } from '../models/hosted/protocol.js';
import { fitToWholeModel } from '../models/local/adapters.js';
import { ADAPTER_CONFIG } from '../models/local/files.js';
import { toOpenAiTools } from '../models/tools.js';
import { claimFolder, makeFolder, makePrivate, namesIn, writeWhole } from '../platform/files.js';
import { GYM_PREFIX } from '../worlds/gymnasium/index.js';
import { gymnasiumSettings } from '../worlds/gymnasium/settings.js';
import { wrapperModule } from '../worlds/gymnasium/wrapper.js';
import type { RunFolder } from './folder/folder.js';
import { openCopy } from './memory.js';

async function checkEmpty(folder: string): Promise<void> {
  if ((await namesIn(folder)).length > 0)
    throw new InputError(`${folder} is not empty. Choose a new folder for --out.`);
}

export async function writeNew(file: string, text: string | AsyncIterable<string | Uint8Array>): Promise<void> {
  if (existsSync(file)) throw new InputError(`${file} already exists. Choose a new file for --out.`);
  await makeFolder(dirname(file));
  await writeWhole(file, text);
}

/** Copies the result's weights: a PEFT adapter, or a whole Transformers model if every weight was trained. */
export async function exportWeights(
  run: RunFolder,
  out: string,
  onProgress?: OnProgress,
): Promise<'adapter' | 'model'> {
  const { path } = await run.required('weights');
  await checkEmpty(out);
  await claimFolder(out);
  await cp(path, out, { recursive: true });
  const isAdapter = existsSync(join(out, ADAPTER_CONFIG));
  if (isAdapter) await fitToWholeModel(out, { onProgress });
  for (const name of await namesIn(out)) await makePrivate(join(out, name));
  return isAdapter ? 'adapter' : 'model';
}

/** Writes the result's weights, with an adapter merged into its model, as one GGUF file. */
export async function exportGguf(run: RunFolder, options: Pick<GgufOptions, 'out' | 'precision' | 'onProgress'>) {
  const { path } = await run.required('weights');
  const { settings } = await run.readRecord();
  await writeGguf({ ...options, model: path, thinking: settings.thinking === true });
}

/** Writes Agent Skills folders, and returns how many. */
export async function writeSkills(out: string, skills: readonly Exported[]): Promise<number> {
  await checkEmpty(out);
  await claimFolder(out);
  for (const [name, text] of skillFiles(skills)) await writeWhole(join(out, name, SKILL_FILE), text);
  return skills.length;
}

/** Writes a run's rules as one skill, and its lessons as one each. */
export async function exportSkills(run: RunFolder, out: string, minUtility = 0): Promise<number> {
  const written = await run.saved('instructions');
  const rules = written?.rules ? parseInstructions(await readFile(written.path, 'utf8'), written.path) : [];
  const skills = rules.length > 0 ? [instructionsSkill(rules, (await run.readRecord()).environment.name)] : [];
  const saved = written?.rules ? await run.saved('memory') : await run.required('memory');
  const copy = saved && (await openCopy(saved.path));
  const all = pooled(
    copy
      ? await Readable.from(copy.export())
          .toArray()
          .finally(() => copy.close())
      : [],
  );
  if (skills.length + all.length === 0) {
    const what = saved ? 'lessons' : 'rules';
    throw new InputError(`${run.path}, whose result is step ${(saved ?? written)?.step}, has kept no ${what}.`);
  }
  skills.push(...all.filter(({ utility }) => utility >= minUtility));
  if (skills.length === 0) throw new InputError(`No lesson of ${run.path} has a utility of ${minUtility} or more.`);
  return writeSkills(out, skills);
}

/** Writes the run's instructions or its program, which for a population is the fittest. */
export async function exportText(run: RunFolder, kind: 'instructions' | 'program', outFor: (file: string) => string) {
  const saved = (kind === 'program' && (await run.saved('population'))) || (await run.required(kind));
  const { file, text, policies }: ExportedProgram =
    saved.kind === 'population' ? await fittestOf(saved) : { ...saved, text: await readFile(saved.path, 'utf8') };
  if (text === undefined)
    throw new InputError(`${run.path}, whose result is step ${saved.step}, has no program that worked.`);
  await writeNew(outFor(file), text);
  return { path: outFor(file), policies };
}

/** Writes the result's controller as an ONNX model. */
export async function exportOnnx(run: RunFolder, out: string): Promise<void> {
  const controller = await readController((await run.required('controller')).path);
  const { toOnnx } = await import('../control/onnx.js');
  await writeNew(out, Readable.from([toOnnx(controller)]));
}

/** Writes the fittest reward of a run on a Gymnasium environment, as a Python module with a wrapper. */
export async function exportWrapper(run: RunFolder, out: string): Promise<void> {
  const [{ environment, method }, saved] = [await run.readRecord(), await run.saved('population')];
  if (saved?.of !== 'rewards') throw new InputError(`${run.path} evolved no rewards, as revolve does.`);
  if (!environment.name.startsWith(GYM_PREFIX)) {
    throw new InputError(`The reward of ${run.path} is for ${environment.name}, and not Gymnasium. Try --as code.`);
  }
  const archive = await readArchive('rewards', dirname(saved.path));
  const source = archive && fittestReward(archive)?.source;
  if (!source) throw new InputError(`${run.path}, whose result is step ${saved.step}, has no program that worked.`);
  const module = await wrapperModule({
    source,
    id: environment.name.slice(GYM_PREFIX.length),
    settings: resolveSettings(gymnasiumSettings, environment.settings, environment.name),
    facts: z.array(z.string()).catch([]).parse(saved.settings?.facts),
    megabytes: sandboxSettings.shape.programMegabytes.parse(method.settings.programMegabytes),
  });
  await writeNew(out, module);
}

/** The label goes in the text, where no reader of the file can miss it. */
const labelled = (message: Message): Message =>
  message.imagined ? { ...message, content: `[imagined] ${message.content}` } : message;

/**
 * Writes the scored training episodes as chat JSONL, without guidance, and returns the number of lines.
 * Held-out episodes stay out, since the file may well be trained on.
 */
export async function exportChats(run: RunFolder, out: string, minReward = Number.NEGATIVE_INFINITY): Promise<number> {
  await run.readRecord();
  let count = 0;
  async function* lines(): AsyncGenerator<string> {
    for await (const episode of run.readEpisodes('train')) {
      if (episode.aside || !isScored(episode) || episode.reward < minReward) continue;
      const { task, step, role, sample, reward, imagined } = episode;
      const offered = toOpenAiTools(Object.assign({}, ...episode.calls.map((call) => call.tools)));
      const tools = offered.length > 0 ? offered : undefined;
      for (const chat of chatsOf(episode.calls)) {
        count++;
        const messages = chat.map((message) => toOpenAiMessage(labelled(message)));
        yield `${JSON.stringify({ messages, tools, imagined, reward, task, step, role, sample })}\n`;
      }
    }
    const least = minReward > -Infinity ? ` with a reward of ${minReward} or more` : '';
    if (count === 0) throw new InputError(`${run.path} has no scored training episode${least}.`);
  }
  await writeNew(out, lines());
  return count;
}
