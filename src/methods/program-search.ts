// What COvolve, REvolve and discovery share: the settings of a proposer, and a learner whose step is a generation.
import { z } from 'zod';
import { at } from '../core/arrays.js';
import { InputError } from '../core/errors.js';
import type { OnProgress } from '../core/progress.js';
import { fill } from '../core/text.js';
import { type Archives, FILES, type Kind, readArchive, writeArchive } from '../evolution/archive.js';
import { type Proposer, type ProposerSettings, proposerFor } from '../evolution/proposers.js';
import { refusalWarner } from '../human/inbox.js';
import type { Artifact, Curve } from '../runs/folder/artifacts.js';
import type { Learner, ProgramContext, RunContext, Step } from '../runs/method.js';
import { RANDOM_EDITS } from '../runs/proposers.js';
import { template } from './lessons.js';

export const proposerSettings = (programTokens: number) => ({
  repairs: z.int().min(0).default(3).describe('Further tries after a program fails'),
  temperature: z.number().min(0).default(1).describe('Sampling temperature of the model that writes programs'),
  programTokens: z.int().min(1).default(programTokens).describe('Longest reply of that model'),
});

export const breedingPromptSettings = {
  firstPrompt: template('for a first program', ['guide']),
  mutationPrompt: template('for a mutation', ['guide', 'parents']),
  crossoverPrompt: template('for a crossover', ['guide', 'parents']),
};

/** A child's kind goes by how many parents it has. */
export const BREEDING_KINDS = ['first', 'mutation', 'crossover'] as const;
type BreedingKind = (typeof BREEDING_KINDS)[number];

/** `parents` has a description of each. The user's template goes before the method's own. */
export function breedingPrompt(
  settings: { [K in BreedingKind as `${K}Prompt`]?: string },
  prompts: Record<BreedingKind, string>,
  guide: string,
  parents: readonly string[],
): string {
  const kind = at(BREEDING_KINDS, parents.length);
  return fill(settings[`${kind}Prompt`] ?? prompts[kind], { guide, parents: parents.join('\n\n') });
}

/** The share of tries that gave a program which ran. */
export function validRate(valid: number, errors: readonly string[]): number {
  return errors.length === 0 ? 1 : valid / (valid + errors.length);
}

export function warnOfFailedGeneration(onProgress: OnProgress, { index }: Step, errors: readonly string[]): void {
  onProgress({
    kind: 'warning',
    message: `No program of generation ${index} worked. The last error: ${errors.at(-1)}`,
  });
}

export const CHILD_FITNESS: Curve = {
  name: 'childFitness',
  title: "Children's fitness",
  note: 'The mean of each generation',
  covers: [0, 1],
};

/** The archive that a resumed run goes on with. A new run has none. */
export async function resumedArchive<K extends Kind>(kind: K, { folder, state }: RunContext) {
  const archive = await readArchive(kind, folder);
  if (!archive && state !== undefined) throw new InputError(`The run's latest checkpoint has lost its ${FILES[kind]}.`);
  return archive;
}

interface Search<K extends Kind> extends Pick<Learner, 'evaluate' | 'asks' | 'close'> {
  kind: K;
  archive: Archives[K];
  /** What the archive's programs need in order to run. */
  programSettings?: Record<string, unknown>;
  /** It has `{error}`. A search that writes no programs has none. */
  repairPrompt: string | undefined;
  /** Returns the generation's metrics. */
  generation(step: Step, propose: Proposer): Promise<Record<string, number>>;
  /** These two are for whatever it keeps beside the archive. */
  save?(checkpoint: string): Promise<void>;
  artifacts?: Artifact[];
}

/** Runs a generation at each step, and keeps the archive and its history. */
export function searchLearner<K extends Kind>(
  { settings, proposer, training, onProgress }: RunContext<ProposerSettings> & ProgramContext,
  { kind, archive, programSettings, repairPrompt = '', generation, save, artifacts = [], ...rest }: Search<K>,
): Learner {
  if (training && repairPrompt && proposer === undefined) onProgress({ kind: 'note', message: RANDOM_EDITS });
  const onRefusal = refusalWarner(proposer, onProgress);
  return {
    ...rest,
    artifacts: [{ kind: 'population', file: FILES[kind], of: kind, settings: programSettings }, ...artifacts],
    async step(step) {
      const metrics = await generation(step, proposerFor(step.propose, { ...settings, repairPrompt, onRefusal }));
      archive.history.push({ generation: step.index, ...metrics });
      return metrics;
    },
    async save(checkpoint) {
      await save?.(checkpoint);
      await writeArchive(kind, checkpoint, archive);
      return { generations: archive.history.length };
    },
    report: () => archive.history,
  };
}
