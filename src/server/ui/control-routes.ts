// A person's part in a run: the wheel, and ratings. A rating is the one thing that the dashboard writes in a run folder.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { type Context, Hono } from 'hono';
import { HTTPException } from 'hono/http-exception';
import { z } from 'zod';
import { InputError } from '../../core/errors.js';
import { nextPair } from '../../evolution/preferences.js';
import { feedbackOn, fitnessIn, REWARDS, readArchive } from '../../methods/revolve/archive.js';
import {
  countFor,
  plainId,
  RATING_FILES,
  ratingSchema,
  readForRating,
  readRatings,
  readRound,
  writeForRating,
} from '../../runs/ratings.js';
import { handsSchema, turnWheel, WHEEL } from '../../runs/wheel.js';
import type { Question, Rewards } from './api.js';
import { authorOf, savedFile } from './evolution-files.js';
import { pictures } from './pictures.js';
import { bodyOf, queryOf } from './requests.js';
import type { FoundRun, RunFinder } from './run-finder.js';

const named = z.object({ run: z.string() });
const clipFile = z.object({ clip: z.object({ ...pictures, ending: z.string().optional() }) });
const givenRating = ratingSchema.omit({ at: true, simulated: true }).extend(named.shape);

async function inInbox(run: FoundRun, ...parts: string[]): Promise<string> {
  // A file that is not there yet would hide a link above it.
  for (const depth of parts.keys()) await run.own(join('inbox', ...parts.slice(0, depth)));
  return run.own(join('inbox', ...parts));
}

async function clipOf(run: FoundRun, id: string): Promise<string> {
  const path = await inInbox(run, RATING_FILES.clips, `${id}.json`);
  if (existsSync(path)) return path;
  throw new HTTPException(404, { message: `This run has no clip ${id}.` });
}

async function rewardsOf(run: FoundRun): Promise<Rewards> {
  await run.own('run.json');
  const author = authorOf((await run.folder.readRecord()).model.name);
  const file = await savedFile(run, REWARDS);
  if (!file) return { author, individuals: [], failures: [] };
  const archive = await readArchive(file);
  const fitness = fitnessIn(archive);
  const individuals = archive.individuals.map((one) => ({
    ...one,
    fitness: fitness(one.id),
    feedback: feedbackOn(archive, one.id),
    livesOn: archive.islands.findIndex((members) => members.includes(one.id)),
  }));
  return { author, individuals, failures: archive.failures };
}

async function questionOf(run: FoundRun): Promise<Question> {
  const file = await inInbox(run, RATING_FILES.round);
  // The run takes the file away when it has its ratings, which may be at any moment.
  const round = await readRound(file).catch((error) => (existsSync(file) ? Promise.reject(error) : undefined));
  if (!round) return { done: 0 };
  const ratings = await readRatings(await inInbox(run, RATING_FILES.ratings), () => {});
  const done = countFor(round, ratings);
  const pair = done < round.wanted ? nextPair(round.newcomers, round.others, ratings) : undefined;
  // Otherwise the newcomer would always be on the left.
  if (done % 2 === 1) pair?.reverse();
  return { round, done, pair };
}

/** One that comes after its round has closed counts in the next. The same `id` twice counts once. */
async function rate(run: FoundRun, rating: Omit<z.output<typeof givenRating>, 'run'>): Promise<void> {
  if (rating.left === rating.right) throw new InputError('A clip cannot be compared with itself.');
  for (const id of [rating.left, rating.right]) await clipOf(run, id);
  const path = await inInbox(run, RATING_FILES.ratings, `${rating.id}.json`);
  await run.own(`${path}.partial`);
  if (!existsSync(path)) await writeForRating(path, { ...rating, at: new Date().toISOString() });
}

export function controlRoutes(finder: RunFinder): Hono {
  const runOf = (context: Context) => finder.named(queryOf(named, context).run);
  return new Hono()
    .get('/rewards', async (context) => context.json(await rewardsOf(await runOf(context))))
    .get('/question', async (context) => context.json(await questionOf(await runOf(context))))
    .get('/clip', async (context) => {
      const path = await clipOf(await runOf(context), queryOf(z.object({ id: plainId }), context).id);
      return context.json((await readForRating(path, clipFile)).clip);
    })
    .post('/rating', async (context) => {
      const { run, ...rating } = await bodyOf(givenRating, context);
      await rate(await finder.named(run), rating);
      return context.json({ id: rating.id });
    })
    .post('/wheel', async (context) => {
      const { run, ...hands } = await bodyOf(handsSchema.extend(named.shape), context);
      const view = await turnWheel(await inInbox(await finder.named(run), WHEEL), hands).catch(() => {
        throw new HTTPException(409, { message: 'This run is not driving now. If it has stopped, resume it.' });
      });
      return context.json(view);
    });
}
