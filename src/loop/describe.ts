// Versions as people name and read them, in a server's log, the commands and the dashboard.
import { InputError, suggest } from '../core/errors.js';
import { counted, percent } from '../core/text.js';
import { DEFAULT_SCOPE } from '../memory/input.js';
import { instructionsFile } from '../memory/instructions/files.js';
import { FATES, type Version } from '../memory/versions/types.js';

export function examplesOf({ trainedOn }: Version): number {
  const { corrections = 0, rewarded = 0, inferred = 0, unrated = 0 } = trainedOn ?? {};
  return corrections + rewarded + inferred + unrated;
}

/** The figures behind its status: those of its canary, or else those from before it. */
function figuresOf({ offline, canary }: Version): string {
  const [own, live] = [canary?.canary.meanReward ?? null, canary?.live.meanReward ?? null];
  if (canary && own !== null && live !== null) {
    const rated = counted(canary.canary.rated + canary.live.rated, 'rated unit');
    return ` It earned ${own.toFixed(2)} to ${live.toFixed(2)}, over ${rated}.`;
  }
  const taken = offline?.taken === undefined ? '' : ` It was sure of ${percent(offline.taken)} of them.`;
  if (!offline?.gain) return '';
  const scores = `${offline.candidate.toFixed(2)} to ${offline.live.toFixed(2)}`;
  return ` Offline it scored ${scores}, on ${counted(offline.gain.n, 'later example')}.${taken}`;
}

export function describeVersion(version: Version): string {
  const { id, scope, status, share, fate } = version;
  const why = fate ? `: ${FATES[fate]}` : '';
  const states = {
    candidate: version.awaitsApproval
      ? `waits for approval. \`seasoned versions show ${id}\` shows it, and \`seasoned versions approve ${id}\` starts its canary`
      : `is being trained on ${counted(examplesOf(version), 'example')}`,
    canary: `is in its canary, with ${percent(share)} of the traffic`,
    live: `is live${why}`,
    retired: 'has retired',
    rejected: `was rejected${why}`,
  };
  return `${id}${scope === DEFAULT_SCOPE ? '' : ` of the scope ${JSON.stringify(scope)}`} ${states[status]}.${figuresOf(version)}`;
}

/** Its instructions as Markdown, with their changes from its parent's. */
export function instructionsFileOf(
  { instructions, parent }: Version,
  versions: readonly Version[],
): string | undefined {
  const before = versions.find(({ id }) => id === parent)?.instructions?.rules;
  return instructions && instructionsFile(instructions.rules, { before, since: before && parent });
}

export function versionNamed(versions: readonly Version[], id: string, scope: string): Version {
  const [found, known] = [versions.find((version) => version.id === id), versions.map((version) => version.id)];
  if (!found) throw new InputError(`The scope "${scope}" has no version "${id}". ${suggest(id, known)}`);
  return found;
}
