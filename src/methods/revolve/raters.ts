// Where REvolve's ratings come from: people in the dashboard, or a simulated rater.
import { existsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { storedController } from '../../control/stored.js';
import { warnOnce } from '../../core/progress.js';
import type { Random } from '../../core/random.js';
import { type Archives, membersOf, rewardResult } from '../../evolution/archive.js';
import { logistic, nextPair, type Rating, type Tags } from '../../evolution/preferences.js';
import type { Inbox } from '../../human/inbox.js';
import {
  RATING_FILES,
  type Round,
  readForRating,
  readRatings,
  stillWanted,
  writeForRating,
} from '../../human/ratings.js';
import type { MethodContext } from '../../runs/method.js';
import type { Trained } from './training.js';

const POLL_MS = 500;
/** The simulated rater calls a perceived gap within the first a tie, and leaves a tag unticked as often as the second. */
const [TIE_GAP, TAG_SLIPS] = [0.2, 0.25];

const clipFile = (inbox: Inbox, id: string): string => join(inbox.folder, RATING_FILES.clips, `${id}.json`);

/** A noisy rater who follows the simulator's `opinion`, and is asked the pairs that people would be. */
export function simulatedRatings(archive: Archives['rewards'], round: Round, random: Random): Rating[] {
  const ratings = [...archive.ratings];
  const opinionOf = (id: string) =>
    membersOf(archive.individuals, [id])[0]?.opinion ?? { appeal: 0, good: [], bad: [] };
  const ticked = (id: string): Tags => {
    const noticed = (tags: string[]): string[] => tags.filter(() => random() >= TAG_SLIPS);
    return { good: noticed(opinionOf(id).good), bad: noticed(opinionOf(id).bad) };
  };
  for (let asked = 0; asked < round.wanted; asked++) {
    const [left, right] = nextPair(round.newcomers, round.others, ratings) ?? [];
    if (left === undefined || right === undefined) break;
    const [gap, draw] = [opinionOf(left).appeal - opinionOf(right).appeal, random()];
    const winner = draw < logistic(gap - TIE_GAP) ? 'left' : draw < logistic(gap + TIE_GAP) ? 'tie' : 'right';
    const tags = { left: ticked(left), right: ticked(right) };
    ratings.push({ id: `simulated-${ratings.length}`, left, right, winner, tags, simulated: true });
  }
  return ratings;
}

/**
 * The archive's ratings and all newer ones, once the round has enough. If the run stops, the round stays open.
 * A member whose clip is gone cannot be shown.
 */
export async function peoplesRatings(
  archive: Archives['rewards'],
  asked: Round,
  inbox: Inbox,
  { onProgress, signal }: Pick<MethodContext, 'onProgress' | 'signal'>,
) {
  const round = { ...asked, others: asked.others.filter((id) => existsSync(clipFile(inbox, id))) };
  const warn = warnOnce(onProgress);
  const read = (): Promise<Rating[]> =>
    readRatings(join(inbox.folder, RATING_FILES.ratings), (message) => warn(`${message} It is left out.`));
  let ratings = await read();
  if (stillWanted(round, ratings) > 0) {
    await writeForRating(join(inbox.folder, RATING_FILES.round), round);
    await inbox.onWaiting?.(true);
    onProgress({
      kind: 'note',
      message: `Waiting for ${stillWanted(round, ratings)} ratings. Run \`seasoned ui\`, and open Rewards.`,
    });
    while (stillWanted(round, ratings) > 0) {
      await sleep(POLL_MS, undefined, { signal }).catch(() => signal?.throwIfAborted());
      ratings = await read();
    }
    await inbox.onWaiting?.(false);
  }
  await rm(join(inbox.folder, RATING_FILES.round), { force: true });
  const known = new Set(archive.ratings.map(({ id }) => id));
  return [...archive.ratings, ...ratings.filter(({ id }) => !known.has(id))];
}

const keptSchema = z.object({ result: rewardResult, controller: storedController });

/** What people may have rated is never trained again, so their ratings stay true of it. */
export async function keptForRating(inbox: Inbox, id: string, train: () => Promise<Trained>): Promise<Trained> {
  const path = clipFile(inbox, id);
  if (existsSync(path)) return readForRating(path, keptSchema);
  const trained = await train();
  await writeForRating(path, trained);
  return trained;
}
