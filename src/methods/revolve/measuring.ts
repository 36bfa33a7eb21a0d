// How a trained controller is judged: by the simulator's formula or opinion, by a clip for people, and on held-out starts.
import { controllerOf, type StoredController } from '../../control/controller.js';
import { Outing, type Start } from '../../control/outing.js';
import { at, mean, range } from '../../core/arrays.js';
import { InputError } from '../../core/errors.js';
import { deriveSeed } from '../../core/random.js';
import type { Facts } from '../../core/simulator.js';
import { startsOf } from '../../environments/simulators/define.js';
import { describeIssues } from '../../runs/checks.js';
import { resultSchema } from './archive.js';
import type { Workshop } from './training.js';

const figuresSchema = resultSchema.pick({ formula: true, opinion: true, validation: true });

export function measure({ simulator, settings, seed }: Workshop, controller: StoredController, beat: () => void) {
  const act = controllerOf(controller);
  const { fitness, opinion } = simulator.rewardDesign ?? {};
  function play(start: Start, isFilmed = false) {
    const outing = new Outing(simulator, start);
    const { trial } = outing;
    const scenery = isFilmed ? trial.scenery?.() : undefined;
    const picture = () => (scenery ? structuredClone(trial.draw?.() ?? []) : []);
    const [facts, frames] = [[] as Facts[], [picture()]];
    outing.finish(act, () => {
      facts.push({ ...trial.facts?.() });
      frames.push(picture());
    });
    beat();
    return { facts, score: outing.score, clip: scenery && { scenery, frames, ending: outing.ending } };
  }
  const episodes = range(settings.fitnessEpisodes).map((index) =>
    play({ seed: deriveSeed(seed, 'fitness', index) }, index === 0 && settings.fitness === 'people'),
  );
  const { facts, clip } = at(episodes, 0);
  const { data: figures, error } = figuresSchema.safeParse({
    formula: fitness && mean(episodes.map((episode) => fitness(episode.facts))),
    opinion: settings.fitness === 'simulated' ? (opinion?.(facts) ?? null) : undefined,
    validation: mean(startsOf(simulator, 'validation').map((start) => play(start).score)),
  });
  if (figures) return { figures, clip };
  throw new InputError(
    `The fitness() or opinion() of ${simulator.name} gave a wrong result (${describeIssues(error)}).`,
  );
}
