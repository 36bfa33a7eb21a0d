import type { OnProgress } from '../core/progress.js';
import { resolveSettings } from '../core/settings.js';
import { type Checkpoint, restoreLearnt } from './folder.js';
import type { Learner, Method, MethodContext } from './method.js';
import type { OpenEnvironment } from './tasks.js';

interface Start
  extends Pick<MethodContext, 'model' | 'folder' | 'training' | 'seed' | 'inbox' | 'openPool' | 'signal'> {
  method: Method;
  opened: OpenEnvironment;
  checkpoint: Checkpoint | undefined;
  onProgress: OnProgress | undefined;
}

/** Starts a method afresh, or as it was at a checkpoint. Whatever `folder` held is replaced. */
export async function startLearner({ method, opened, checkpoint, onProgress, ...given }: Start): Promise<Learner> {
  const { definition } = method;
  const { environment, settings } = opened;
  const { gradesTranscript, simulated } = environment;
  await restoreLearnt(checkpoint, given.folder);
  return definition.start({
    ...given,
    settings: resolveSettings(definition.settings, method.settings, definition.name),
    domain: environment.domain,
    simulator: environment.simulator,
    suite: environment.suite,
    tasks: opened.splits.train,
    practice: opened.splits.practice,
    replaceable: environment.replaceable?.({ settings }),
    recorded: (task) => environment.recorded?.(task, { settings }) ?? [],
    tools: environment.tools && { gradesTranscript, simulated },
    state: checkpoint?.state.method,
    onProgress: onProgress ?? (() => {}),
  });
}
