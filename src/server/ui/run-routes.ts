import { basename, dirname, resolve, sep } from 'node:path';
import { Hono } from 'hono';
import { z } from 'zod';
import { messageOf } from '../../core/errors.js';
import type { Overview, Run } from './api.js';
import { episodeFilter, phase, rolesIn, searchEpisodes } from './episode-search.js';
import { viewEpisode } from './episode-view.js';
import type { Memories } from './memories.js';
import { MetricsReader } from './metrics-reader.js';
import { named, queryOf } from './requests.js';
import type { RunFinder } from './run-finder.js';
import { groupSeeds } from './run-groups.js';
import { curvesOf, summaryOf } from './run-summary.js';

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

export function runRoutes(finder: RunFinder, memories: Memories): Hono {
  const reader = new MetricsReader();
  return new Hono()
    .get('/overview', async (context) => context.json(await overviewOf(finder, reader, memories)))
    .get('/curves', async (context) =>
      context.json(await curvesOf(await finder.named(queryOf(named, context).run), reader)),
    )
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
      return context.json(await viewEpisode(await finder.named(query.run), query.phase, query.step, query.line));
    });
}
