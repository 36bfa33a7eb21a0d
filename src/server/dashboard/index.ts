// Starts the dashboard's server: its routes, and the built web app.
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Hono } from 'hono';
import { getMimeType } from 'hono/utils/mime';
import { RunError } from '../../core/errors.js';
import { namesIn } from '../../platform/files.js';
import { type Listening, type ListenOptions, listen } from '../listen.js';
import { controlRoutes } from './control-routes.js';
import { evolutionRoutes } from './evolution-routes.js';
import { liveRoutes } from './live-routes.js';
import { Memories, memoryRoutes } from './memory-routes.js';
import { runRoutes } from './run-routes.js';
import { checkFolder, RunFinder } from './runs.js';

/** This path is the same from src/ and from dist/. */
const BUILT = fileURLToPath(new URL('../../../dist/web/', import.meta.url));

/** A route for each of the built app's files, so that no request is ever turned into a path. */
async function appFiles(): Promise<Hono> {
  const names = await namesIn(BUILT);
  if (!names.includes('index.html')) throw new RunError('The dashboard has not been built. Run `npm run build`.');
  const routes = new Hono();
  for (const name of names) {
    const bytes = new Uint8Array(await readFile(join(BUILT, name)));
    const headers = { 'Content-Type': getMimeType(name) ?? 'text/plain; charset=utf-8' };
    routes.get(name === 'index.html' ? '/' : `/${name}`, (context) => context.body(bytes, 200, headers));
  }
  return routes;
}

export interface DashboardOptions extends Omit<ListenOptions, 'maxBodyBytes' | 'makeToken'> {
  /** Runs, or folders with runs in them. With none it watches `runs`, which need not exist yet. */
  folders?: readonly string[];
  /** The URLs of memories that may be read and changed. */
  memories?: readonly string[];
}

/** The largest bodies are edited lessons, and replies. */
const MOST_BODY_BYTES = 1 << 20;

export async function startDashboard(options: DashboardOptions): Promise<Listening> {
  const { folders = [], memories: urls = [], ...listening } = options;
  for (const folder of folders) await checkFolder(folder);
  const finder = new RunFinder(folders.length > 0 ? folders : ['runs']);
  const memories = new Memories(finder);
  try {
    for (const url of urls) await memories.add(url, options.onError);
    const routes = new Hono()
      .use((context, next) => {
        // A forgotten lesson must not live on in a browser's cache.
        context.header('Cache-Control', 'no-store');
        return next();
      })
      .route('/api', runRoutes(finder, memories))
      .route('/api/evolution', evolutionRoutes(finder))
      .route('/api/control', controlRoutes(finder))
      .route('/api/memory', memoryRoutes(memories))
      .route('/api/live', liveRoutes(memories))
      .route('/', await appFiles());
    // Even with no memory named: a run that has one may appear at any time.
    const server = await listen(routes, { ...listening, makeToken: true, maxBodyBytes: MOST_BODY_BYTES });
    return { ...server, close: () => server.close().finally(() => memories.close()) };
  } catch (error) {
    await memories.close();
    throw error;
  }
}
