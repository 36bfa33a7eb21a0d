import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { InputError } from '../core/errors.js';
import { fieldsOf } from '../core/json.js';
import { warnOnce } from '../core/progress.js';
import { deriveSeed } from '../core/random.js';
import { readJson } from '../models/json-files.js';
import { localModel } from '../models/local.js';
import { ADAPTER_CONFIG, findWithoutWeights } from '../models/model-files.js';
import { loadTokenizer } from '../models/tokenizer.js';
import { overlapping } from '../training/overlap.js';
import { remoteEngine } from '../training/remote/engine.js';
import { TinkerServer } from '../training/remote/server.js';
import { findServed, openSession } from '../training/remote/session.js';
import { localTrainer } from '../training/trainer.js';
import type { ModelOptions, Policy, PolicySource } from './policy.js';
import { remoteCheckpoints } from './remote-checkpoints.js';
import type { RunSettings } from './settings.js';

const REDUCTIONS = {
  sum: '',
  mean: " Its loss is a mean, which is undone. That is the way of SkyRL's JAX back end, which also ignores maxGradNorm.",
  unknown: ' It reports no gradient norm, so its loss is taken to be a sum, as the protocol says.',
};

/** A model that a Tinker server samples and trains. Only its tokenizer is needed here. */
export async function findRemotePolicy(
  given: string,
  trainer: string,
  settings: RunSettings,
  { onProgress, signal }: ModelOptions,
): Promise<PolicySource> {
  const { finetune, thinking, staleness } = settings;
  if (finetune === 'full') throw new InputError('A trainer trains adapters only. Leave out finetune=full.');
  if (['run.json', ADAPTER_CONFIG].some((file) => existsSync(join(given, file)))) {
    throw new InputError(
      `A trainer starts from a base model, and cannot be sent the adapter in ${given}. To go on with a run, resume it.`,
    );
  }
  const server = new TinkerServer(trainer, { apiKey: process.env.TINKER_API_KEY, onProgress });
  const name = existsSync(given) ? resolve(given) : given;
  const served = await findServed(server, settings.trainerModel ? [settings.trainerModel] : [given, name]);
  const files = await findWithoutWeights(given, { onProgress, signal });
  const tokenizer = await loadTokenizer(files.folder);
  const config = await readJson(join(files.folder, 'config.json'));
  const positions = Number(fieldsOf(config?.text_config ?? config).max_position_embeddings);
  const contextTokens = Math.min(
    ...[settings.contextTokens, served.contextTokens, positions].map((limit) => limit || Infinity),
  );
  if (contextTokens === Infinity)
    throw new InputError(`Give --set contextTokens, as neither ${name} nor its server says.`);

  async function start(seed: number): Promise<Policy> {
    onProgress?.({ kind: 'note', message: `Starting ${served.name} on ${server.host}` });
    const session = await openSession(server, served.name, settings.loraRank);
    const onWarning = warnOnce(onProgress);
    const options = { seed: deriveSeed(seed, 'weights'), contextTokens, checkpoints: remoteCheckpoints, onWarning };
    const engine = await remoteEngine(session, options).catch((error) =>
      session.close().then(() => Promise.reject(error)),
    );
    const estimates = 'The server sets loraAlpha and dtype, and the entropy of free text is estimated from its tokens.';
    onProgress?.({ kind: 'note', message: estimates + REDUCTIONS[engine.reduction ?? 'unknown'] });
    const inStep = localTrainer({ engine, tokenizer, name: given, files, finetune, contextTokens, thinking });
    const trainer = staleness ? overlapping(inStep, staleness, engine.publish) : inStep;
    return {
      model: localModel({
        name,
        engine: { sample: engine.sample },
        tokenizer,
        thinking,
        contextTokens,
        cacheTokens: contextTokens,
      }),
      trainer,
      concurrency: settings.concurrency ?? 128,
      close: session.close,
    };
  }
  return { record: { name, fingerprint: files.fingerprint, trainer }, start };
}
