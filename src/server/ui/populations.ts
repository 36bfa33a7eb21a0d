// The rewards or rules that a run has evolved, as of its latest checkpoint.
import { dirname } from 'node:path';
import type { Islands } from '../../evolution/islands.js';
import * as rules from '../../methods/discovery/archive.js';
import * as rewards from '../../methods/revolve/archive.js';
import type { Population } from './api.js';
import { authorOf, savedFile } from './evolution-files.js';
import type { FoundRun } from './run-finder.js';

type Found = Omit<Population, 'author'>;

const islandOf = (islands: Islands, id: string): number => islands.findIndex((members) => members.includes(id));

function ofRewards(archive: rewards.Archive): Found {
  const fitness = rewards.fitnessIn(archive);
  const members = archive.individuals.map((one) => ({
    ...one,
    fitness: fitness(one.id),
    heldOut: one.validation,
    feedback: rewards.feedbackOn(archive, one.id),
    livesOn: islandOf(archive.islands, one.id),
  }));
  return { members, failures: archive.failures.map(({ error }) => error) };
}

/** Those that had the full budget. */
function ofRules({ candidates, islands }: rules.Archive): Found {
  const members = candidates.flatMap(({ fitness, trainings = [], ...one }) => {
    const traces = Object.fromEntries(trainings.map(({ simulator, curves }) => [simulator, curves.score]));
    return fitness === undefined ? [] : { ...one, fitness, traces, livesOn: islandOf(islands, one.id) };
  });
  return { members, failures: candidates.flatMap(({ errors }) => errors) };
}

export async function populationOf(run: FoundRun): Promise<Population> {
  await run.own('run.json');
  const author = authorOf((await run.folder.readRecord()).model.name);
  const [rewardFile, ruleFile] = [await savedFile(run, rewards.REWARDS), await savedFile(run, rules.RULES)];
  const ofReward = rewardFile && (await rewards.archiveIn(dirname(rewardFile)));
  const ofRule = ruleFile && (await rules.archiveIn(dirname(ruleFile)));
  return { author, ...(ofReward ? ofRewards(ofReward) : ofRule ? ofRules(ofRule) : { members: [], failures: [] }) };
}
