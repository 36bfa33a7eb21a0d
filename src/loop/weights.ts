// A round for a local model: trains an adapter on the log's examples, and puts it through the offline gate.
import { join } from 'node:path';
import { withCleanUp } from '../core/errors.js';
import type { RoundPlan, RoundResult, StoredVersion } from '../memory/versions/store.js';
import { BASE, HARMFUL } from '../memory/versions/types.js';
import type { LocalModel } from '../models/local/model.js';
import { findPolicy } from '../runs/policy.js';
import { resolveRunSettings } from '../runs/settings.js';
import { Adapters, loadAdapter } from './adapters.js';
import { type Learning, liveIn } from './learning.js';
import { examplesIn } from './plan.js';
import { budgetOf, type LoopSettings } from './settings.js';
import { trainAdapter } from './training.js';
import { tryCandidate } from './trial.js';

/** What the students that are live have lost so far comes off the next one's margin. */
function marginLeft({ margin }: LoopSettings, versions: readonly StoredVersion[]): number {
  const byId = new Map(versions.map((version) => [version.id, version]));
  const liftOf = (version?: StoredVersion): number =>
    version ? (version.lift?.mean ?? 0) + liftOf(byId.get(version.parent ?? '')) : 0;
  return Math.max(margin + Math.min(liftOf(liveIn(versions)), 0), 0);
}

export async function makeWeights(
  learning: Learning,
  candidate: StoredVersion,
  plan: RoundPlan,
): Promise<RoundResult | undefined> {
  const { memory, context, model, teacher, settings, device, onProgress, signal } = learning;
  const [{ scope }, { loraRank, loraAlpha, trainerModel, learningRate, errorRate }] = [candidate, settings];
  const examples = await examplesIn(context, scope, plan);
  if (plan.fingerprint !== model.fingerprint || examples.train.length < plan.train.length / 2) return undefined;
  const runSettings = { ...learning.runSettings, threads: budgetOf(settings).threads };
  const options = { model: model.source, device, onProgress, signal };
  // Only exact weights can be trained. The trial is of those that are served.
  const dtype = runSettings.dtype === 'int8' ? 'auto' : runSettings.dtype;
  const files = await trainAdapter(examples, {
    ...{ ...options, trainer: learning.trainer, seed: learning.seed, learningRate, passes: settings.passes },
    runSettings: { ...runSettings, dtype, finetune: 'lora', loraRank, loraAlpha, trainerModel },
    out: join(learning.out, candidate.trainedOn?.run ?? candidate.id),
  });

  const versions = await context.store.versions({ scope });
  const live = liveIn(versions);
  const id = live?.weights?.fingerprint === model.fingerprint ? live.id : BASE;
  // Erasure cannot wait for a canary, so a replacement may learn only from what has passed one before.
  const isReplacement = Boolean(live?.needsReplacing && candidate.trainedTo <= live.trainedTo);
  const { offline, fate, ...use } = await withCleanUp(async (defer) => {
    const policy = await (await findPolicy({ ...options, serves: true }, resolveRunSettings(runSettings))).start(
      learning.seed,
    );
    defer(policy.close);
    await loadAdapter(policy, 'candidate', files);
    const trying = {
      ...examples,
      memory,
      scope,
      teacher,
      signal,
      adapter: 'candidate',
      model: policy.model as LocalModel,
    };
    return new Adapters(context, policy).with(scope, id, (loaded) =>
      tryCandidate({ ...trying, live: { ...loaded, id }, isReplacement, margin: settings.margin }),
    );
  });
  const replaces = isReplacement && !(fate && [...HARMFUL, 'unsure'].includes(fate));
  const margin = teacher === undefined ? 0 : marginLeft(settings, versions);
  return {
    weights: { model: model.name, fingerprint: model.fingerprint, ...use },
    ...{ files, offline, fate: replaces ? 'replacement' : fate, terms: { ...plan.terms, errorRate, margin } },
  };
}
