// `seasoned serve`: opens the model and the memory of its plan, and serves them until Ctrl-C.

import { existsSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { basename, join, resolve } from 'node:path';
import { Hono } from 'hono';
import { type Defer, InputError, messageOf, withCleanUp } from '../../core/errors.js';
import type { Model } from '../../core/model.js';
import type { OnProgress, Warn } from '../../core/progress.js';
import { resolveSettings } from '../../core/settings.js';
import { fill } from '../../core/text.js';
import { isSmall } from '../../environments/compact-prompts.js';
import { loopSettings } from '../../loop/settings.js';
import { compactLesson } from '../../memory/lessons/text.js';
import { openMemory, openWithBuiltInWriter } from '../../memory/open.js';
import { memorySettings } from '../../memory/settings.js';
import { fileOf } from '../../memory/store/open.js';
import type { LessonEpisode, Memory, MemoryOptions } from '../../memory/types.js';
import { hostedSettings } from '../../models/hosted/settings.js';
import type { LocalModel } from '../../models/local/model.js';
import { isHosted, toEmbedder, toModel } from '../../models/open.js';
import { temporaryFolder } from '../../platform/files.js';
import { serverName } from '../../platform/postgres.js';
import type { ArtifactOf } from '../../runs/folder/artifacts.js';
import { openCopy, STORE } from '../../runs/memory.js';
import { findPolicy, isLocal, type Policy } from '../../runs/policy.js';
import { isProposerName } from '../../runs/proposers.js';
import { resolveRunSettings } from '../../runs/settings.js';
import { serveApp } from '../../server/api/app.js';
import { type HostedChat, hostedChat } from '../../server/api/hosted-chat.js';
import { localChat } from '../../server/api/local-chat.js';
import { createMonitor } from '../../server/api/monitor.js';
import type { Upstream } from '../../server/api/relay.js';
import { listen } from '../../server/listen.js';
import { type CommandContext, untilStopped, version } from '../context.js';
import { assign } from '../flags.js';
import { advising } from '../memory/store.js';
import { printJson } from '../terminal.js';
import { modelSettings, planServing, type ServeFlags, type ServePlan } from './plan.js';
import type { Trainable } from './versions.js';

/** Room for a chat of a million tokens, and with a hosted model for as many pictures as OpenAI takes. */
const MAX_BODY_BYTES = { text: 8 * 2 ** 20, hosted: 50 * 2 ** 20 };

type ServedModel = Pick<Policy, 'model' | 'parameters'> & { chat: Upstream; close?(): unknown; local?: Trainable };

/** One short call, so that a wrong name, key or URL is found now and not by the first client. */
async function testCall(name: string, baseUrl: string | undefined, context: CommandContext, served?: HostedChat) {
  // A warning would be about this call's own fields, and not about what clients send. Notes tell of retries.
  const onProgress: OnProgress = (event) => void (event.kind !== 'warning' && context.onProgress(event));
  // A reply that is cut off in mid-thought is proof enough, so a model that reasons is not given room to finish.
  const model = toModel(name, { baseUrl, onProgress, settings: { reasoningTokens: 0 } });
  const signal = context.interruptible();
  try {
    await model.generate({ messages: [{ role: 'user', content: 'Say OK.' }], maxTokens: 16, signal });
  } catch (error) {
    if (/ answered 40[045]\b/.test(messageOf(error)) && (await served?.answersOtherwise(signal))) return;
    throw signal.aborted ? error : new InputError(`${name} did not answer a test call. ${messageOf(error)}`);
  }
}

/** Finds and checks the model. What it returns does the slow part, which is to start the engine. */
async function findServedModel(
  { name, baseUrl, settings, device }: NonNullable<ServePlan['model']> & { device?: string },
  set: object,
  context: CommandContext,
): Promise<() => Promise<ServedModel>> {
  if (isProposerName(name)) throw new InputError(`${name} is no model that could be served. Name one with --model.`);
  if (!isLocal(name)) {
    const model = toModel(name, {
      baseUrl,
      onProgress: context.onProgress,
      settings: hostedSettings.parse(settings ?? {}),
    });
    const { OPENAI_BASE_URL = '', OPENAI_API_KEY: apiKey } = process.env;
    const chat = hostedChat({ name: name.slice('openai:'.length), baseUrl: baseUrl ?? OPENAI_BASE_URL, apiKey });
    await testCall(name, baseUrl, context, chat);
    return async () => ({ chat, model });
  }
  const options = { model: name, device, onProgress: context.onProgress, signal: context.interruptible() };
  const source = await findPolicy({ ...options, serves: true }, resolveRunSettings({ ...settings, ...set }));
  // Clients have no business with where a folder is.
  const shown = existsSync(name) ? basename(resolve(name)) : name;
  return async () => {
    const policy = await source.start(0);
    const chat = localChat(shown, policy.model as LocalModel);
    return {
      ...policy,
      chat,
      local: { ...policy, chat, name, files: source.record.fingerprint, settings: { ...settings, ...set } },
    };
  };
}

type MemoryUse = Pick<MemoryOptions, 'model' | 'redact' | 'settings' | 'writeLesson' | 'render'>;

/** A choice that failed is kept bare, so that it counts in suggestions and is shown to no model. */
function lessonOfSuccess(episode: LessonEpisode): string | undefined {
  if (episode.success) return compactLesson(episode);
  return episode.choice === undefined ? undefined : compactLesson({ ...episode, feedback: undefined });
}

/** The options under which a run's memory shows what it showed in the run, and learns as it did there. */
function useOf(artifact: ArtifactOf<'memory'>, model: Model | undefined, isCompact: () => boolean): MemoryUse {
  const { settings, redact, template, compactTemplate = template, learnsFrom = 'all', modelWrites } = artifact;
  const use: MemoryUse = { settings, redact: redact === false ? false : undefined };
  if (template !== undefined) {
    const chosen = (): string => (isCompact() && compactTemplate) || template;
    use.render = (entries) => entries.map(({ lesson }) => fill(chosen(), { lesson })).join('\n\n');
  }
  if (modelWrites && model) return { ...use, model };
  if (learnsFrom === 'all') return use;
  if (learnsFrom === 'none') return { ...use, writeLesson: () => undefined };
  return { ...use, writeLesson: lessonOfSuccess };
}

/** A file that exists keeps its entries, and so does a server that has any. */
async function copyIfNew(saved: string, url: string): Promise<void> {
  const file = fileOf(url);
  if (file === ':memory:') throw new InputError("A run's memory is copied to a file. Name one, or leave out --memory.");
  const server = file === undefined ? await openMemory({ url }) : undefined;
  if (server ? (await server.scopes().finally(() => server.close())).length > 0 : file && existsSync(file)) return;
  const copy = await openCopy(saved);
  try {
    // A run's entries come from the operator's training data, so the copy shows them to every unit.
    for (const { scope } of await copy.scopes()) await copy.share({ scope });
    await copy.copyTo(file ?? url);
  } finally {
    await copy.close();
  }
}

function describe({ url, saved }: NonNullable<ServePlan['memory']>): string {
  if (url === undefined) return "The run's memory is a copy, which goes when the server stops. --memory FILE keeps it";
  const file = fileOf(url);
  if (file === undefined || existsSync(file)) return `Using the memory at ${file ?? serverName(url)}`;
  return `Starting a memory at ${file}${saved ? ", as a copy of the run's" : ''}`;
}

async function openServedMemory(
  plan: NonNullable<ServePlan['memory']>,
  use: MemoryUse,
  flags: ServeFlags,
  { onProgress, interruptible, defer }: CommandContext & { defer: Defer },
): Promise<Memory> {
  // In a run, the embedder is at OPENAI_BASE_URL wherever the model is.
  const baseUrl = flags.embedder ? flags.baseUrl : (process.env.OPENAI_BASE_URL ?? flags.baseUrl);
  const embedder = toEmbedder(flags.embedder ?? plan.saved?.embedder, { baseUrl, onProgress });
  const [message, url] = [describe(plan), plan.url ?? join(await temporaryFolder(defer), STORE)];
  if (plan.saved) await copyIfNew(plan.saved.path, url);
  const onError = ({ message }: Error): void => onProgress({ kind: 'warning', message });
  const memory = await openWithBuiltInWriter({ ...use, url, embedder, onError }).catch(
    advising('Name the first with --embedder.'),
  );
  defer(() => memory.close());
  // The default embedder must be fetched and loaded, which would cost the first recall its deadline.
  const signal = interruptible();
  await embedder.embed(['ready'], { signal }).catch((error) => {
    throw signal.aborted ? error : new InputError(`${embedder.name} did not embed a test text. ${messageOf(error)}`);
  });
  onProgress({ kind: 'note', message });
  return memory;
}

/** A log that can no longer be written, as on a full disk, does not stop the server. */
async function openLog(path: string, warn: Warn, defer: Defer): Promise<(line: object) => void> {
  if (path === '-') return printJson;
  const file = await open(path, 'a', 0o600).catch((error) => {
    throw new InputError(`--log cannot be written. ${messageOf(error)}`);
  });
  const stream = file.createWriteStream().on('error', (error) => warn(`The log has stopped. ${error.message}`));
  defer(() => new Promise((resolve) => stream.end(resolve)));
  return (line) => void (stream.writable && stream.write(`${JSON.stringify(line)}\n`));
}

export async function serveCommand(flags: ServeFlags, context: CommandContext): Promise<void> {
  const plan = await planServing(flags);
  if (plan.step !== undefined) context.onProgress({ kind: 'note', message: `The run's result is step ${plan.step}` });
  const set = assign(flags.set, {
    memory: plan.memory && memorySettings,
    model: flags.student !== undefined || (plan.model && isLocal(plan.model.name)) ? modelSettings : undefined,
    loop: flags.learn ? loopSettings : undefined,
  });
  const hosted = isHosted(plan.model?.name) ? plan.model : undefined;
  const address = { ...flags, maxBodyBytes: MAX_BODY_BYTES[hosted ? 'hosted' : 'text'] };
  // A trial, so that a port in use or a missing token is not found only after a model has loaded.
  await (await listen(new Hono(), address)).close();
  const startModel = plan.model && (await findServedModel({ ...plan.model, device: flags.device }, set.model, context));
  const student = flags.student === undefined ? undefined : { name: flags.student, device: flags.device };
  const startStudent = student && (await findServedModel(student, set.model, context));
  resolveSettings(loopSettings, set.loop, 'the loop');

  // The memory opens first, as its faults are quick to find, and closes first, as its last lessons may need the model.
  let served: ServedModel | undefined;
  const model: Model | undefined = plan.model && {
    name: plan.model.name,
    generate: async (request) => served?.model.generate(request) ?? Promise.reject(new Error('It has not started.')),
  };
  const use = plan.memory?.saved ? useOf(plan.memory.saved, model, () => isSmall(served?.parameters)) : {};
  use.settings = { ...use.settings, ...set.memory };
  if (flags.lessonModel !== undefined) {
    await testCall(flags.lessonModel, flags.baseUrl, context);
    use.model = toModel(flags.lessonModel, { baseUrl: flags.baseUrl, onProgress: context.onProgress });
    use.writeLesson = undefined;
  }

  await withCleanUp(async (defer) => {
    const warn = (message: string): void => context.onProgress({ kind: 'warning', message });
    const monitor = createMonitor(flags.log === undefined ? undefined : await openLog(flags.log, warn, defer));
    defer(() => served?.close?.());
    const memory = plan.memory && (await openServedMemory(plan.memory, use, flags, { ...context, defer }));
    served = await startModel?.();
    const trained = (await startStudent?.()) ?? served;
    if (trained !== served) defer(() => trained?.close?.());
    const loop = { flags, settings: set.loop, onProgress: context.onProgress };
    const models = { local: trained?.local, hosted };
    const versions = memory && served && (await (await import('./versions.js')).followVersions(memory, models, loop));
    defer(() => versions?.schedule.close());
    const app = serveApp({
      model: served?.chat,
      instructions: plan.instructions,
      monitor,
      memory: memory && {
        memory,
        scope: flags.scope,
        alsoRead: flags.alsoRead,
        followsTask: use.render !== undefined,
        versions,
      },
      version,
      needsToken: flags.token !== undefined,
      warn,
    });
    const what = [served && `the model ${served.chat.name}`, memory && 'a memory'].filter(Boolean).join(' and ');
    const server = await listen(app, { ...address, watch: monitor.watch });
    await untilStopped(server, `The server of ${what}`, flags, context);
  });
}
