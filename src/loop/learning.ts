// What every round is given, whichever kind of version it makes.
import type { Model } from '../core/model.js';
import type { Context } from '../memory/context.js';
import type { Memory } from '../memory/types.js';
import type { StoredVersion } from '../memory/versions/store.js';
import type { Version } from '../memory/versions/types.js';
import type { ModelOptions } from '../runs/policy.js';
import type { GivenRunSettings } from '../runs/settings.js';
import type { LoopSettings } from './settings.js';

/** All that rounds need, whichever scope they are in. */
export interface Learning extends Pick<ModelOptions, 'device' | 'onProgress' | 'signal'> {
  memory: Memory;
  context: Context;
  /** The model that versions are made for, as it is found and as they name it. */
  model: { source: string; name: string; fingerprint: string };
  /** Set where that model is hosted, and so gets instructions. With no `writer`, it writes its own. */
  hosted?: { model: Model; writer?: Pick<ModelOptions, 'model' | 'baseUrl'> };
  /** The hosted model whose student it is. */
  teacher?: string;
  trainer?: string;
  /** The folder of the rounds' runs. */
  out: string;
  seed: number;
  settings: LoopSettings;
  /** Those that the model is served with. */
  runSettings?: GivenRunSettings;
}

export const liveIn = (versions: readonly StoredVersion[]) => versions.find(({ status }) => status === 'live');

/** Whether its round has yet to be finished. */
export const isUnfinished = (version: Version | undefined): boolean =>
  version?.status === 'candidate' && !version.awaitsApproval;
