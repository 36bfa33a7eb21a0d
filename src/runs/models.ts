// The models of one run: the policy, which acts and may be trained, and the proposer, which writes programs or rules.
import { join } from 'node:path';
import { type Defer, InputError } from '../core/errors.js';
import type { Model } from '../core/model.js';
import type { Inbox } from '../human/inbox.js';
import { isHosted } from '../models/open.js';
import type { Budget, RunRecord } from './folder/format.js';
import { JOURNAL, journalled } from './folder/journal.js';
import { type AnyDefinition, hasPolicy } from './method.js';
import type { TrainOptions } from './options.js';
import { DEFAULT_MODEL, findPolicy, isLocal, type Policy, type PolicySource } from './policy.js';
import { isProposerName, MUTATOR, NO_MODEL } from './proposers.js';
import type { RunSettings } from './settings.js';

export interface Models {
  /** It is absent where no language model takes part. */
  policy?: Policy;
  proposer?: Model;
}

/** Models that have been found and checked. Nothing slow to start has been started. */
interface ModelSources {
  record: Pick<RunRecord, 'model' | 'proposer'>;
  start(seed: number, runFolder: string, defer: Defer): Promise<Models>;
}

type Options = TrainOptions & { inbox: Inbox; budget: Budget };

/** A run in which no policy acts has one model at most, which either option may name. */
function namedModels(method: AnyDefinition, options: Options): Pick<Options, 'model' | 'proposer'> {
  const [{ name, needs }, { model, proposer, writer }] = [method, options];
  if (needs?.includes('writer')) {
    // A resumed run names its writer as its record does.
    if ((writer ?? proposer) === MUTATOR)
      throw new InputError('The mutator writes no rules. Name a model as --writer.');
    return { model, proposer: writer ?? proposer };
  }
  if (writer !== undefined) throw new InputError(`${name} has no writer of rules. Leave out --writer.`);
  const writes = needs?.includes('programs');
  if (proposer !== undefined && !writes) throw new InputError(`${name} evolves no programs. Leave out --proposer.`);
  if (hasPolicy(method)) return { model, proposer };
  if (proposer !== undefined && model !== undefined) {
    throw new InputError(`In ${name} a model only writes programs. Give either --proposer or --model.`);
  }
  if (writes) return { model: proposer ?? model ?? MUTATOR };
  if ((model ?? NO_MODEL) !== NO_MODEL) throw new InputError(`${name} uses no language model. Leave out --model.`);
  return { model: NO_MODEL };
}

/** Whether the run changes the model's weights. */
function trainsWeights(
  { name, needs = ['weights'] }: AnyDefinition,
  model: Options['model'],
  frozen: boolean,
): boolean {
  if (!needs.includes('weights')) return needs.includes('optional-weights') && !frozen && isLocal(model);
  if (frozen) throw new InputError(`${name} learns only in the weights, so it cannot leave them frozen.`);
  return true;
}

/** Returns nothing where the run has no language model. */
async function findRunPolicy(options: Options, settings: RunSettings): Promise<PolicySource | undefined> {
  const { method, model = DEFAULT_MODEL, trainer, baseUrl } = options;
  const trainedBy = trainsWeights(method.definition, model, settings.frozen) ? method.definition.name : undefined;
  if (trainer !== undefined && !trainedBy) {
    throw new InputError('A trainer is for changing weights, which this run does not do. Leave out --trainer.');
  }
  if (trainedBy && settings.staleness && trainer === undefined) {
    throw new InputError('staleness needs --trainer, as the local engine cannot sample while it trains.');
  }
  if (!hasPolicy(method.definition) && isProposerName(model) && (model === MUTATOR || model === NO_MODEL)) return;
  if (trainer === undefined || !isLocal(model) || baseUrl !== undefined)
    return findPolicy(options, settings, trainedBy);
  return (await import('./tinker-policy.js')).findRemotePolicy(String(model), trainer, settings, options);
}

export async function findModels(options: Options, settings: RunSettings): Promise<ModelSources> {
  const { method, budget, baseUrl } = options;
  const { model, proposer } = namedModels(method.definition, options);
  if (isProposerName(model) && (budget.steps ?? budget.minutes) === undefined) {
    const name = model === NO_MODEL ? 'no model' : model;
    throw new InputError(`With ${name}, tokens are not counted. Give --steps or --minutes.`);
  }
  // The server is that of whichever model is hosted.
  const policyUrl = isHosted(proposer) && !isHosted(model) ? undefined : baseUrl;
  const source = await findRunPolicy({ ...options, model, baseUrl: policyUrl }, settings);
  const writing = { ...options, model: proposer, baseUrl: isHosted(proposer) ? baseUrl : undefined };
  const writer = proposer === undefined || proposer === MUTATOR ? undefined : await findPolicy(writing, settings);
  return {
    record: {
      model: source?.record ?? { name: String(model) },
      proposer: proposer === MUTATOR ? { name: MUTATOR } : writer?.record,
    },
    async start(seed, runFolder, defer) {
      const policy = await source?.start(seed);
      defer(() => policy?.close());
      const writes = method.definition.needs?.some((need) => need === 'programs' || need === 'writer');
      if (!policy || !writes || proposer === MUTATOR) return { policy };
      const second = await writer?.start(seed);
      defer(() => second?.close());
      const kept = await journalled((second ?? policy).model, join(runFolder, JOURNAL));
      // The journal drops sampled tokens, so a policy that is trained must not answer through it.
      return {
        policy: hasPolicy(method.definition) ? policy : { ...policy, model: kept, cached: undefined },
        proposer: kept,
      };
    },
  };
}
