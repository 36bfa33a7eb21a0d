// The routes that list runs, grouped by seed, and give their curves and episodes.
import { readFile } from 'node:fs/promises';
import { basename, dirname, posix, resolve, sep } from 'node:path';
import { Hono } from 'hono';
import { z } from 'zod';
import { at, groupBy } from '../../core/arrays.js';
import { messageOf } from '../../core/errors.js';
import { overSeeds } from '../../core/statistics.js';
import { isRound } from '../../loop/folders.js';
import { holderOf } from '../../platform/files.js';
import { pairedDifference } from '../../runs/compare.js';
import type { RunFolder } from '../../runs/folder/folder.js';
import { overRuns, partsOver } from '../../runs/folder/scores.js';
import { warningsOf } from '../../runs/health.js';
import { fixedSettingsOf } from '../../runs/settings.js';
import type { Curves, EpisodeView, Overview, Run, RunGroup } from './api.js';
import { episodeFilter, phase, rolesIn, searchEpisodes, viewEpisode } from './episodes.js';
import { unanswered } from './inbox.js';
import type { Memories } from './memory-routes.js';
import { MetricsReader } from './metrics.js';
import { recalledBy } from './recalled.js';
import { checked, type FoundRun, named, queryOf, type RunFinder } from './runs.js';

async function summaryOf(run: FoundRun, reader: MetricsReader): Promise<Run> {
  // The lock is read first: a run writes its last record before it lets go.
  const lock = await readFile(await run.own('lock'), 'utf8').catch(() => '');
  const isHeld = holderOf(lock) !== undefined;
  await run.own('run.json');
  const record = await run.folder.readRecord();
  const { spent, version, trends, unscored, damagedLine } = await reader.read(await run.own('metrics.jsonl'));
  const status = ['running', 'waiting'].includes(record.status) && !isHeld ? 'interrupted' : record.status;
  const imagined = { training: trends.imagined, heldOut: trends.test?.first.values.imagined === 1 };
  const warnings = warningsOf(trends, Object.keys(record.method.settings));
  const prompts = status === 'finished' ? 0 : (await unanswered(run).catch(() => [])).length;
  const { id, givenPath: path } = run;
  const about = { id, path, record, isRound: isRound(record) };
  return { ...about, status, spent, version, warnings, imagined, unscored, prompts, damagedLine };
}

const isSeedFolder = ({ id }: Run): boolean => /^seed-\d+$/.test(posix.basename(id));

/** Seeds that share a folder may each start from a warm start of their own, so their models need not match. */
function recipeOf(run: Run, parent: string | undefined): string {
  const { method, environment, model, budget } = run.record;
  const what = [environment.name, environment.settings, environment.fingerprints, environment.contents];
  const start = isSeedFolder(run) ? [] : [model];
  return JSON.stringify([parent, method.name, method.source, what, fixedSettingsOf(run.record), budget, start]);
}

function scoresOf(runs: readonly Run[]): Pick<RunGroup, 'before' | 'after' | 'gain' | 'parts'> {
  const finished = runs.flatMap(({ record: { before, after, gain, parts } }) =>
    before && after && gain ? { before, after, gain, parts } : [],
  );
  if (finished.length > 0) return { ...overRuns(finished), parts: partsOver(finished) };
  const before = runs.flatMap(({ record }) => record.before ?? []);
  return before.length > 0 ? { before: overSeeds(before, 'before') } : {};
}

const startedAt = ({ runs }: RunGroup): string => at(runs, 0).record.createdAt;

/** A folder of seeds gives its name to a group that has them all. Any other group names its members. */
function nameOf(members: readonly Run[], all: readonly Run[], folderName: string): string {
  const { id } = at(members, 0);
  const folder = posix.dirname(id);
  const parent = folder === '.' ? folderName : folder;
  const seeds = all.filter((run) => isSeedFolder(run) && posix.dirname(run.id) === folder);
  const isWhole = members.every(isSeedFolder) && members.length === seeds.length;
  if (isWhole && !all.some((run) => run.id === parent)) return parent;
  return [id, ...members.slice(1).map((run) => posix.basename(run.id))].join(' + ');
}

/** Newest first. A second run of one seed is a repeat and not a new sample, so it goes in a group of its own. */
function groupSeeds(
  runs: readonly Run[],
  folderName: string,
  parentOf: (id: string) => string | undefined,
): RunGroup[] {
  const inOrder = runs.toSorted((left, right) => left.record.createdAt.localeCompare(right.record.createdAt));
  const groups = [...groupBy(inOrder, (run) => recipeOf(run, parentOf(run.id))).values()].flatMap((alike) => {
    const bySeed = groupBy(alike, ({ record }) => record.seed);
    return [...groupBy(alike, (run) => bySeed.get(run.record.seed)?.indexOf(run)).values()];
  });
  return groups
    .map((members) => ({
      id: at(members, 0).id,
      name: nameOf(members, runs, folderName),
      runs: members,
      ...scoresOf(members),
    }))
    .sort((left, right) => startedAt(right).localeCompare(startedAt(left)));
}

const whole = z.coerce.number().int().min(0);

async function overviewOf(finder: RunFinder, reader: MetricsReader, memories: Memories): Promise<Overview> {
  const found = await finder.all();
  const runs: Run[] = [];
  const unreadable: Overview['unreadable'] = [];
  for (const run of found) {
    try {
      runs.push(await summaryOf(run, reader));
    } catch (error) {
      unreadable.push({ id: run.id, reason: messageOf(error).replaceAll(run.folder.path + sep, '') });
    }
  }
  const parents = new Map(found.map(({ id, folder }) => [id, dirname(folder.path)]));
  const groups = groupSeeds(runs, basename(resolve(finder.folders[0] ?? '.')), (id) => parents.get(id));
  return { folders: [...finder.folders], groups, unreadable, memories: await memories.list(found) };
}

const someRuns = z.array(z.string()).min(1);

async function scoredFolders(finder: RunFinder, ids: readonly string[]): Promise<RunFolder[]> {
  const runs = await Promise.all(ids.map((id) => finder.named(id)));
  await Promise.all(runs.flatMap((run) => [run.own('run.json'), run.own('scores/after.json')]));
  return runs.map(({ folder }) => folder);
}

export function runRoutes(finder: RunFinder, memories: Memories): Hono {
  const reader = new MetricsReader();
  return new Hono()
    .get('/overview', async (context) => context.json(await overviewOf(finder, reader, memories)))
    .get('/curves', async (context) => {
      const run = await finder.askedFor(context);
      const { train, validation, test } = (await reader.read(await run.own('metrics.jsonl'))).curves;
      return context.json({
        train: train.means(),
        validation: validation.means(),
        test: test.means(),
      } satisfies Curves);
    })
    .get('/difference', async (context) => {
      const { run, first } = checked(z.object({ run: someRuns, first: someRuns }), context.req.queries());
      return context.json(await pairedDifference(await scoredFolders(finder, run), await scoredFolders(finder, first)));
    })
    .get('/roles', async (context) => {
      const query = queryOf(named.extend({ phase }), context);
      return context.json(await rolesIn(await finder.named(query.run), query.phase));
    })
    .get('/episodes', async (context) => {
      const { run, ...filter } = queryOf(named.extend(episodeFilter.shape), context);
      return context.json(await searchEpisodes(await finder.named(run), filter));
    })
    .get('/episode', async (context) => {
      const query = queryOf(named.extend({ phase, step: whole, line: whole }), context);
      const run = await finder.named(query.run);
      const view = await viewEpisode(run, query.phase, query.step, query.line);
      return context.json({ ...view, recalled: await recalledBy(run, query, view, memories) } satisfies EpisodeView);
    });
}
