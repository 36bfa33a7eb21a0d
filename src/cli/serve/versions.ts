// Has a server follow its memory's versions, and with --learn make them too.
import type { OnProgress } from '../../core/progress.js';
import { counted } from '../../core/text.js';
import { Adapters, fingerprintFor } from '../../loop/adapters.js';
import { prepareLearning } from '../../loop/improve.js';
import { Schedule } from '../../loop/schedule.js';
import { budgetOf } from '../../loop/settings.js';
import { DEFAULT_SCOPE } from '../../memory/input.js';
import { contextOf } from '../../memory/memory.js';
import type { Memory } from '../../memory/types.js';
import { hostedFingerprint } from '../../memory/versions/types.js';
import type { Policy } from '../../runs/policy.js';
import type { ServedVersions } from '../../server/api/memory-routes.js';
import type { Student } from '../../server/api/relay.js';
import { modelSettings, type ServeFlags, type ServePlan } from './plan.js';

/** A local model that is running, and that versions may be trained for. */
export interface Trainable extends Pick<Policy, 'setAdapter'> {
  name: string;
  /** The fingerprint of its files. */
  files: string | undefined;
  settings: object;
  chat: Student;
}

/** With both, the local one is the hosted one's student. */
interface Models {
  local?: Trainable;
  hosted?: ServePlan['model'];
}

interface Following {
  flags: ServeFlags;
  settings: object;
  onProgress: OnProgress;
}

export async function followVersions(
  memory: Memory,
  { local, hosted }: Models,
  following: Following,
): Promise<ServedVersions> {
  const [{ flags, settings, onProgress }, context] = [following, contextOf(memory)];
  const { student, writer, trainer, out, seed, device } = flags;
  const [model, teacher] = [(hosted ?? local)?.name ?? '', local && hosted?.name];
  const options = { memory, model, baseUrl: hosted?.baseUrl, student, writer, trainer, out, seed, device, settings };
  // A run's other settings, such as its rehearsals, were for its own method.
  const runSettings = Object.fromEntries(
    Object.entries(local?.settings ?? {}).filter(([key]) => key in modelSettings.shape),
  );
  const learning = flags.learn ? await prepareLearning({ ...options, runSettings }) : undefined;
  if (learning) {
    const { firstRound, writerTokens } = learning.settings;
    const budget = local
      ? `run on ${counted(budgetOf(learning.settings).threads, 'thread')}, in ${learning.out}`
      : `edit the instructions, with at most ${counted(writerTokens, 'token')} each for ${writer ?? model} as their writer`;
    onProgress({ kind: 'note', message: `Rounds start after ${firstRound} outcomes, and ${budget}` });
  }
  const known = [...(await memory.scopes()), ...(await context.store.versions({ scope: flags.scope }))];
  const adapters = new Adapters(context, local ?? {});
  const fingerprint = local ? fingerprintFor(local.files, teacher) : hostedFingerprint(model);
  const schedule = new Schedule(context, adapters, fingerprint, learning, onProgress);
  const scopes = flags.scope === undefined ? [DEFAULT_SCOPE, ...known.map(({ scope }) => scope)] : [flags.scope];
  for (const scope of scopes) schedule.stir(scope);
  return { fingerprint, adapters, schedule, student: teacher === undefined ? undefined : local?.chat };
}
