// A person's part in a run: takeovers, ratings and replies. The dashboard writes nothing else in a run folder.

import { existsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { Hono } from 'hono';
import { HTTPException } from 'hono/http-exception';
import pLimit from 'p-limit';
import { z } from 'zod';
import { InputError } from '../../core/errors.js';
import { nextPair, plainId, ratingSchema } from '../../evolution/preferences.js';
import {
  clipSchema,
  countFor,
  RATING_FILES,
  readForRating,
  readRatings,
  readRound,
  stillWanted,
  writeForRating,
} from '../../human/ratings.js';
import { keyStateSchema, sendKeys, TAKEOVER_ADDRESS } from '../../human/takeover.js';
import type { Question, Rating, Round } from './api.js';
import { populationOf } from './evolution-routes.js';
import { promptsOf, reply } from './inbox.js';
import { bodyOf, type FoundRun, named, queryOf, type RunFinder } from './runs.js';

const clipFile = z.object({ clips: z.array(clipSchema) });
const givenRating = ratingSchema.omit({ at: true, simulated: true }).extend(named.shape);

async function clipOf(run: FoundRun, id: string): Promise<string> {
  const path = await run.inInbox(RATING_FILES.clips, `${id}.json`);
  if (existsSync(path)) return path;
  throw new HTTPException(404, { message: `This run has no clip ${id}.` });
}

/** The pairs that raters are watching, by the id that each rating will have. */
type Lent = Map<string, { pair: [string, string]; askedAt: number }>;

/** A page that has not asked for this long has been closed. */
const LENT_MS = 30_000;

async function roundOf(run: FoundRun): Promise<{ round?: Round; ratings: Rating[] }> {
  const file = await run.inInbox(RATING_FILES.round);
  // The run takes the file away when it has its ratings, which may be at any moment.
  const round = await readRound(file).catch((error) => (existsSync(file) ? Promise.reject(error) : undefined));
  return { round, ratings: round ? await readRatings(await run.inInbox(RATING_FILES.ratings), () => {}) : [] };
}

/** Pairs that others are watching count as ties, so that each rater is given a different one. */
async function questionOf(run: FoundRun, ticket: string, lent: Lent): Promise<Question> {
  const { round, ratings } = await roundOf(run);
  if (!round) return { done: 0 };
  const done = countFor(round, ratings);
  if (stillWanted(round, ratings) <= 0) return { round, done };
  for (const [id, { askedAt }] of lent) {
    if (Date.now() - askedAt > LENT_MS || ratings.some((rating) => rating.id === id)) lent.delete(id);
  }
  const watched = [...lent.values()].map(({ pair: [left, right] }) => ({ left, right, winner: 'tie' as const }));
  const fresh = nextPair(round.newcomers, round.others, [...ratings, ...watched]);
  // Otherwise the newcomer would always be on the left.
  if ((done + watched.length) % 2 === 1) fresh?.reverse();
  const pair = lent.get(ticket)?.pair ?? fresh;
  if (pair) lent.set(ticket, { pair, askedAt: Date.now() });
  return { round, done, pair };
}

/** One that comes after its round has closed counts in the next. The same `id` twice counts once. */
async function rate(run: FoundRun, rating: Omit<z.output<typeof givenRating>, 'run'>): Promise<void> {
  if (rating.left === rating.right) throw new InputError('A clip cannot be compared with itself.');
  for (const id of [rating.left, rating.right]) await clipOf(run, id);
  const path = await run.inInbox(RATING_FILES.ratings, `${rating.id}.json`);
  await run.own(`${path}.partial`);
  if (!existsSync(path)) await writeForRating(path, { ...rating, at: new Date().toISOString() });
}

/** The run takes a round's ratings as soon as it has enough, and until then any of them can be taken back. */
async function takeBack(run: FoundRun, id: string): Promise<void> {
  const { round, ratings } = await roundOf(run);
  const own = ratings.filter((rating) => rating.id === id);
  if (!round || stillWanted(round, ratings) <= 0 || countFor(round, own) === 0) {
    throw new HTTPException(409, { message: "That rating's round has closed, so it cannot be taken back." });
  }
  await rm(await run.inInbox(RATING_FILES.ratings, `${id}.json`), { force: true });
}

export function controlRoutes(finder: RunFinder): Hono {
  const lentByRun = new Map<string, Lent>();
  // In turn, so that a double click finds its first rating or reply written.
  const inTurn = pLimit(1);
  return new Hono()
    .get('/population', async (context) => context.json(await populationOf(await finder.askedFor(context))))
    .get('/question', async (context) => {
      const [run, { ticket }] = [await finder.askedFor(context), queryOf(z.object({ ticket: plainId }), context)];
      const lent = lentByRun.get(run.id) ?? new Map();
      lentByRun.set(run.id, lent);
      return context.json(await questionOf(run, ticket, lent));
    })
    .get('/clips', async (context) => {
      const path = await clipOf(await finder.askedFor(context), queryOf(z.object({ id: plainId }), context).id);
      return context.json((await readForRating(path, clipFile)).clips);
    })
    .post('/rating', async (context) => {
      const { run, ...rating } = await bodyOf(givenRating, context);
      await inTurn(async () => rate(await finder.named(run), rating));
      return context.json({ id: rating.id });
    })
    .delete('/rating', async (context) => {
      const { run, id } = await bodyOf(named.extend({ id: plainId }), context);
      await inTurn(async () => takeBack(await finder.named(run), id));
      return context.json({ id });
    })
    .get('/prompts', async (context) => context.json(await promptsOf(await finder.askedFor(context))))
    .post('/reply', async (context) => {
      const { run, name, text } = await bodyOf(named.extend({ name: z.string(), text: z.string() }), context);
      await inTurn(async () => reply(await finder.named(run), name, text));
      return context.json({ name });
    })
    .post('/takeover', async (context) => {
      const { run, ...keyState } = await bodyOf(keyStateSchema.extend(named.shape), context);
      const view = await sendKeys(await (await finder.named(run)).inInbox(TAKEOVER_ADDRESS), keyState).catch(() => {
        throw new HTTPException(409, { message: 'The run is not driving just now.' });
      });
      return context.json(view);
    });
}
