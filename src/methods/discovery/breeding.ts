import { at } from '../../core/arrays.js';
import { deriveSeed, type Random } from '../../core/random.js';
import { fill } from '../../core/templates.js';
import { withConstantsDrawn } from '../../evolution/constants.js';
import { crossed, grafted } from '../../evolution/crossover.js';
import { failureOf } from '../../evolution/program.js';
import type { Proposer } from '../../evolution/proposers.js';
import { type Archive, type Candidate, candidateOf, fittest } from './archive.js';
import type { Laboratory } from './laboratory.js';
import { FRAME, MECHANISMS } from './mechanisms.js';
import { describeParent, prompts } from './prompts.js';
import { rangesAround } from './refining.js';
import type { SearchSettings } from './settings.js';

interface Nursery {
  archive: Archive;
  laboratory: Laboratory;
  settings: SearchSettings;
  guide: string;
  propose: Proposer;
  seed: number;
}

export type Lineage = Pick<Candidate, 'id' | 'generation' | 'island' | 'parents'>;

const MOST_ERRORS_SHOWN = 3;
const REDRAWN_CONSTANTS = 4;

/** What the mutator does in a model's place: assemble a rule, change one mechanism or some constants of it, or cross two. */
function withoutModel([parent, mate]: readonly Candidate[], random: Random): string {
  const versions = Object.values(MECHANISMS);
  if (!parent?.source) {
    const assembled = versions.reduce((source, ways) => grafted(source, random.pick(ways)), FRAME);
    return withConstantsDrawn(assembled, rangesAround(assembled), random);
  }
  let child = parent.source;
  if (mate?.source) child = crossed(child, mate.source, random);
  else if (random() < 0.5) child = grafted(child, random.pick(random.pick(versions)));
  if (child !== parent.source && child !== mate?.source) return child;
  const ranges = random.shuffle(Object.entries(rangesAround(child))).slice(0, REDRAWN_CONSTANTS);
  return withConstantsDrawn(child, Object.fromEntries(ranges), random);
}

/** A child that has passed its smoke run, or one with no source. */
export async function breed(
  { archive, laboratory, settings, guide, propose, seed }: Nursery,
  lineage: Lineage,
): Promise<Candidate> {
  const parents = lineage.parents.flatMap((id) => candidateOf(archive, id) ?? []);
  const kind = at(['first', 'mutation', 'crossover'] as const, parents.length);
  const failuresOf = ({ id }: Candidate): string[] =>
    [...new Set(archive.candidates.flatMap((child) => (child.parents.includes(id) ? child.errors : [])))].slice(
      -MOST_ERRORS_SHOWN,
    );
  const described = parents.map((parent) => describeParent(parent, failuresOf(parent))).join('\n\n');
  const { made, errors } = await propose({
    entry: 'rule',
    parent: parents[0]?.source ?? '',
    vary: (random) => withoutModel(parents, random),
    prompt: fill(settings[`${kind}Prompt`] ?? prompts[kind], { guide, parents: described }),
    seed: deriveSeed(seed, lineage.id),
    check: (source) => laboratory.run(source, 'smoke'),
  });
  return { ...lineage, kind, source: made?.program, errors };
}

/** All get the short budget, and the most promising the full one. What comes of each, or fails, is written on it. */
export async function race(laboratory: Laboratory, entrants: readonly Candidate[], survivors: number): Promise<void> {
  async function run(candidate: Candidate, stage: 'short' | 'full'): Promise<void> {
    if (candidate.source === undefined) return;
    const trainings = await laboratory.run(candidate.source, stage).catch(failureOf);
    if ('error' in trainings) candidate.errors.push(trainings.error);
    else if (stage === 'short') candidate.promise = laboratory.fitnessOf(trainings);
    else Object.assign(candidate, { fitness: laboratory.fitnessOf(trainings), trainings });
  }
  await Promise.all(entrants.map((candidate) => run(candidate, 'short')));
  const ranked = entrants
    .filter(({ promise }) => promise !== undefined)
    .sort((a, b) => (b.promise ?? 0) - (a.promise ?? 0));
  await Promise.all(ranked.slice(0, survivors).map((candidate) => run(candidate, 'full')));
}

/** The best of many noisy scores is mostly luck. So whichever rule leads is trained on more seeds, until one holds its lead. */
export async function rematch(
  laboratory: Laboratory,
  archive: Archive,
  { trainings: seeds, rematches }: SearchSettings,
): Promise<void> {
  for (let leader = fittest(archive); leader; leader = fittest(archive)) {
    const { source = '', trainings: past = [] } = leader;
    const done = past.length / laboratory.simulators.length;
    if (done > rematches * seeds) return;
    const more = await laboratory.run(source, 'full', done).catch(failureOf);
    if ('error' in more) Object.assign(leader, { fitness: undefined, errors: [...leader.errors, more.error] });
    else Object.assign(leader, { fitness: laboratory.fitnessOf([...past, ...more]), trainings: [...past, ...more] });
  }
}
