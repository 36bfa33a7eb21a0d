// Finds the entries that an episode was shown, and what its task earned without them.
import { mean } from '../../core/arrays.js';
import { guidanceIn } from '../../core/episode.js';
import { showsEntry } from '../../memory/render.js';
import { restoreEpisode } from '../../runs/folder/episodes.js';
import type { EpisodeHead, EpisodeView, Phase, Recalled } from './api.js';
import { episodesAt } from './episodes.js';
import type { Memories } from './memory-routes.js';
import type { FoundRun } from './runs.js';

/** The mean reward of a task's plain attempts at a step. */
async function plainReward(run: FoundRun, phase: Phase, step: number, task: string): Promise<number | undefined> {
  const rewards: number[] = [];
  for await (const { head } of episodesAt(run, phase, step)) {
    if (head?.task === task && head.role === 'attempt' && head.reward !== null) rewards.push(head.reward);
  }
  return rewards.length > 0 ? mean(rewards) : undefined;
}

/** Held-out tasks are all tried before training too, which training tasks are not. */
async function baselineOf(
  run: FoundRun,
  phase: Phase,
  { step, task, role }: EpisodeHead,
): Promise<Recalled['baseline']> {
  const beside = role === 'attempt' ? undefined : await plainReward(run, phase, step, task);
  if (beside !== undefined) return { reward: beside, from: 'the same task without it' };
  const before = phase === 'train' || step === 0 ? undefined : await plainReward(run, phase, 0, task);
  return before === undefined ? undefined : { reward: before, from: 'the same task before training' };
}

/** An episode records only the text that it was shown, so the entries are found by their words. */
export async function recalledBy(
  run: FoundRun,
  { phase, line }: { phase: Phase; line: number },
  { story, episodes }: EpisodeView,
  memories: Memories,
): Promise<Recalled | undefined> {
  const [episode, stored] = [story.find((head) => head.line === line), episodes[line]];
  if (!episode || !stored || episode.from || episode.aside) return undefined;
  const guidance = [...new Set(restoreEpisode(stored).calls.flatMap(guidanceIn))].join('\n');
  if (guidance === '') return undefined;
  const memory = (await memories.list([run])).find((source) => source.run);
  const kept = memory ? await (await memories.toRead(memory.id)).list({ order: 'most-useful' }) : [];
  const entries = kept.filter((entry) => showsEntry(guidance, entry));
  // What else is added to a plain attempt, such as its list of choices, is no lesson.
  if (entries.length === 0 && episode.role === 'attempt') return undefined;
  return { episode, baseline: await baselineOf(run, phase, episode), memory, entries };
}
