// The dashboard's routes for a run that evolves programs: its population, candidates and replays.
import { dirname, join, relative } from 'node:path';
import { Hono } from 'hono';
import { HTTPException } from 'hono/http-exception';
import { z } from 'zod';
import { describeIssues, InputError, messageOf } from '../../core/errors.js';
import { tryJson } from '../../core/json.js';
import {
  type Archives,
  candidateSchema,
  FILES,
  fittestReward,
  fittestRule,
  type Kind,
  readArchive,
  replaySchema,
  rewardFitness,
  type StoredReplay,
} from '../../evolution/archive.js';
import { feedbackOn } from '../../evolution/preferences.js';
import { MANUAL } from '../../human/inbox.js';
import { linesOf, namesIn } from '../../platform/files.js';
import { LEARNT } from '../../runs/folder/folder.js';
import { REPLAY } from '../../runs/folder/journal.js';
import { MUTATOR } from '../../runs/proposers.js';
import type { Author, Candidates, Evolution, Pairing, Population, ReplayList } from './api.js';
import { type FoundRun, queryOf, type RunFinder } from './runs.js';

/** There is no file before the first checkpoint. */
async function savedFile(run: FoundRun, name: string): Promise<string | undefined> {
  for (const saved of await namesIn(await run.own('checkpoints'))) {
    await run.own(join('checkpoints', saved, 'state.json'));
  }
  const checkpoint = await run.folder.latestCheckpoint();
  return checkpoint && run.own(join(checkpoint.folder, LEARNT, name));
}

async function* savedLines(run: FoundRun, name: string): AsyncGenerator<string> {
  const file = await savedFile(run, name);
  if (file) for await (const text of linesOf(file)) if (text.trim() !== '') yield text;
}

async function authorOf(run: FoundRun): Promise<Author> {
  await run.own('run.json');
  const { name } = (await run.folder.readRecord()).model;
  if (name.startsWith(REPLAY)) return { kind: 'replay', name: name.slice(REPLAY.length) };
  return { kind: name === MUTATOR || name === MANUAL ? name : 'model', name };
}

async function archiveOf<K extends Kind>(run: FoundRun, kind: K): Promise<Archives[K] | undefined> {
  const file = await savedFile(run, FILES[kind]);
  if (!file) return undefined;
  return readArchive(kind, dirname(file)).catch((error) => {
    // The page is not shown where the run's folder is.
    throw new InputError(messageOf(error).replaceAll(file, relative(run.folder.path, file)));
  });
}

async function evolutionOf(run: FoundRun): Promise<Evolution> {
  const [author, archive] = [await authorOf(run), await archiveOf(run, 'policies')];
  if (archive || !(await run.folder.latestCheckpoint())) return { author, archive };
  throw new HTTPException(404, { message: `The latest checkpoint's ${FILES.policies} is missing.` });
}

async function candidatesOf(run: FoundRun, generation: number): Promise<Candidates> {
  const found: Candidates = { candidates: [], damaged: 0 };
  for await (const text of savedLines(run, FILES.candidates)) {
    const { data } = candidateSchema.safeParse(tryJson(text));
    if (!data) found.damaged++;
    else if (data.generation === generation) found.candidates.push(data);
  }
  return found;
}

// A run's replays come to megabytes, so they are listed without their pictures and sent one at a time.

const pairing = replaySchema.pick({ policy: true, builder: true });

/** The pictures are nearly all of a line, and come last. */
function pairingIn(text: string): Pairing | undefined {
  const opening = tryJson(`${text.slice(0, text.indexOf(',"scenery":{'))}}`);
  return pairing.safeParse(opening).data ?? pairing.safeParse(tryJson(text)).data;
}

async function replaysOf(run: FoundRun): Promise<ReplayList> {
  const list: ReplayList = { pairings: [], damaged: 0 };
  for await (const text of savedLines(run, FILES.replays)) {
    const found = pairingIn(text);
    if (found) list.pairings.push(found);
    else list.damaged++;
  }
  return list;
}

async function replayOf(run: FoundRun, { policy, builder }: Pairing): Promise<StoredReplay> {
  for await (const text of savedLines(run, FILES.replays)) {
    const found = pairingIn(text);
    if (found?.policy !== policy || found.builder !== builder) continue;
    const { data, error } = replaySchema.safeParse(tryJson(text));
    if (!data) throw new InputError(`The replay of ${policy} on ${builder} is damaged (${describeIssues(error)}).`);
    return data;
  }
  throw new HTTPException(404, { message: `There is no replay of ${policy} on ${builder}.` });
}

const islandOf = (islands: string[][], id: string): number => islands.findIndex((members) => members.includes(id));

/** A run's rewards, or those of its rules that had the full budget. */
export async function populationOf(run: FoundRun): Promise<Population> {
  const [author, rewards] = [await authorOf(run), await archiveOf(run, 'rewards')];
  if (rewards) {
    const fitness = rewardFitness(rewards);
    const members = rewards.individuals.map((one) => ({
      ...one,
      fitness: fitness(one.id),
      heldOut: one.validation,
      feedback: feedbackOn(rewards.ratings, one.id),
      livesOn: islandOf(rewards.islands, one.id),
    }));
    return {
      author,
      members,
      winner: fittestReward(rewards)?.id,
      failures: rewards.failures.map(({ error }) => error),
    };
  }
  const { candidates = [], islands = [] } = (await archiveOf(run, 'rules')) ?? {};
  const members = candidates.flatMap(({ fitness, trainings = [], ...one }) => {
    const traces = Object.fromEntries(trainings.map(({ simulator, curves }) => [simulator, curves.score]));
    return fitness === undefined ? [] : { ...one, fitness, traces, livesOn: islandOf(islands, one.id) };
  });
  return { author, members, winner: fittestRule(candidates)?.id, failures: candidates.flatMap(({ errors }) => errors) };
}

const dated = z.object({ generation: z.coerce.number().int() });

/** Each file has its own route, so that one which is damaged does not hide the others. */
export function evolutionRoutes(finder: RunFinder): Hono {
  return new Hono()
    .get('/archive', async (context) => context.json(await evolutionOf(await finder.askedFor(context))))
    .get('/candidates', async (context) =>
      context.json(await candidatesOf(await finder.askedFor(context), queryOf(dated, context).generation)),
    )
    .get('/replays', async (context) => context.json(await replaysOf(await finder.askedFor(context))))
    .get('/replay', async (context) =>
      context.json(await replayOf(await finder.askedFor(context), queryOf(pairing, context))),
    );
}
