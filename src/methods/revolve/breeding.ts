import { createHash } from 'node:crypto';
import type { StoredController } from '../../control/controller.js';
import { fill } from '../../core/templates.js';
import { crossed } from '../../evolution/crossover.js';
import type { Fitness } from '../../evolution/islands.js';
import { editsOf, mutate } from '../../evolution/mutator.js';
import { failureOf } from '../../evolution/program.js';
import type { Proposer } from '../../evolution/proposers.js';
import { type Archive, feedbackOn, type Individual, individualOf } from './archive.js';
import { describeParent, prompts } from './prompts.js';
import type { SearchSettings } from './settings.js';
import type { Job, Trained } from './training.js';

/** With no parents, a child is written afresh. */
export interface Lineage {
  island: number;
  parents: string[];
}

interface Nursery {
  archive: Archive;
  fitness: Fitness;
  settings: SearchSettings;
  guide: string;
  /** What the mutator makes a fresh child from. A model gets none. */
  first: string;
  generation: number;
  ownReward: boolean | undefined;
  propose: Proposer;
  train(id: string, job: Job): Promise<Trained>;
}

export interface Birth {
  born?: { individual: Individual; controller: StoredController };
  errors: string[];
}

/** The mutator's. A fresh child should be far from the others. */
const MOST_EDITS = { fresh: 10, child: 3 };

/** Training is the program's check, so whatever goes wrong in it goes back to the writer. */
export async function breed(nursery: Nursery, { island, parents: ids }: Lineage, seed: number): Promise<Birth> {
  const { archive, fitness, settings, guide, generation } = nursery;
  async function raise(source: string | undefined): Promise<Birth['born']> {
    // It names the program and its training, so that no rating can pass to another child.
    const id = `g${generation}-${createHash('sha256').update(`${seed} ${source}`).digest('hex').slice(0, 8)}`;
    const { result, controller } = await nursery.train(id, { program: source, seed });
    return { individual: { id, generation, parents: ids, island, source, ...result }, controller };
  }
  if (nursery.ownReward)
    return raise(undefined).then(
      (born) => ({ born, errors: [] }),
      (error) => ({ errors: [failureOf(error).error] }),
    );

  const parents = ids.flatMap((id) => individualOf(archive, id) ?? []);
  const [parent, mate] = parents;
  const source = parent?.source ?? nursery.first;
  const kind = mate ? 'crossover' : parent ? 'mutation' : 'first';
  const described = parents.map((one) => describeParent(one, fitness(one.id), feedbackOn(archive, one.id)));
  const { made, errors } = await nursery.propose({
    entry: 'reward',
    parent: source,
    vary: mate
      ? (random) => mutate(crossed(source, mate.source ?? '', random), 1, random)
      : editsOf(source, parent ? MOST_EDITS.child : MOST_EDITS.fresh),
    prompt: fill(settings[`${kind}Prompt`] ?? prompts[kind], { guide, parents: described.join('\n\n') }),
    seed,
    check: raise,
  });
  return { born: made?.checked, errors };
}
