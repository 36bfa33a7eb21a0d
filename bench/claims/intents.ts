// Banking77 with names that say nothing, so that an intent which was never trained on can be learnt only from a skill.
import { join } from 'node:path';
import { at } from '../../src/core/arrays.js';
import { createRandom } from '../../src/core/random.js';
import { dataset, loadTasks } from '../../src/environments/dataset/index.js';
import { type DatasetTask, datasetSettings } from '../../src/environments/dataset/task.js';
import { fixedSample } from '../../src/runs/tasks.js';
import type { World } from './cells.js';

const NAMES = `ant apple badger bat bean bear bee berry bird boat bread brick cat cherry cloud corn cow crab crow deer
dog dove duck eagle egg elm fern fish fox frog goat grape grass hawk hill honey horse ice lake lamb leaf lemon lion maple
milk moon moss mouse oak olive onion owl peach pear pig pine plum rabbit rain rice river rose salt sand seal shark sheep
snake snow star stone sun tiger wheat whale wolf worm`.split(/\s+/);

const HELD_OUT = 20;
/** Of the 57 that are trained on, so that tuning never meets a held-out intent. */
const HELD_OUT_IN_TUNING = 14;
/** Messages for each intent from which skills are drawn at test time. */
const POOL = 25;
const SCORED = 240;

/** Training offers only the trained intents' names, so that no model is taught to avoid the others. */
export async function namelessIntents(data: string, isTuning: boolean): Promise<World> {
  const settings = datasetSettings.parse({ corrections: true });
  const given = await loadTasks({ data: join(data, 'banking77'), settings, onProgress() {} });
  const intents = createRandom('intents').shuffle([...new Set(given.train?.map(({ answer }) => answer))].sort());
  const names = createRandom('names').shuffle(NAMES);
  const kept = names.slice(isTuning ? HELD_OUT : 0, intents.length);
  const unseen = kept.slice(0, isTuning ? HELD_OUT_IN_TUNING : HELD_OUT);
  const seen = kept.slice(unseen.length);

  function renamed(tasks: readonly DatasetTask[] = [], wanted: readonly string[], offered: readonly string[]) {
    const choices = offered.toSorted();
    return tasks.flatMap(({ id, prompt, grader, answer: intent }): DatasetTask[] => {
      const answer = at(names, intents.indexOf(intent));
      return wanted.includes(answer) ? [{ id, prompt, grader, answer, family: answer, choices }] : [];
    });
  }
  const scored = isTuning ? given.validation : given.test;
  const train = fixedSample(renamed(given.train, seen, seen), POOL * seen.length);
  const practice = fixedSample(renamed(given.train, unseen, kept), POOL * unseen.length);
  const test = [
    ...fixedSample(renamed(scored, unseen, kept), SCORED),
    ...fixedSample(renamed(scored, seen, kept), SCORED / 3),
  ];
  return { environment: { ...dataset, tasks: { train, practice, test } } as World['environment'], settings };
}
