// A thread of a `Pool`. It loads the pool's worlds, and does each job with a fresh sandbox.
import { fileURLToPath } from 'node:url';
import { parentPort, workerData } from 'node:worker_threads';
import type { WorldParts } from '../core/environment.js';
import { InputError, messageOf, RunError } from '../core/errors.js';
import { isSource } from '../core/simulator.js';
import { type Answer, builtFile, failureAs, ownModule, type PoolOptions } from './pool.js';
import { ProgramError } from './program.js';
import { Sandbox } from './sandbox.js';

/** What a module's `doJob(job, thread)` is given. A job's `world` is the place of its world, by default 0. */
export interface Thread<World, Settings = unknown> {
  worlds: World[];
  settings: Settings;
  sandbox: Sandbox;
  /** Tells the watchdog that the job has moved on, as to its next episode. */
  beat(): void;
}

/** A user's file gets this very library as `seasoned`, as it does from the command line. */
async function importEnvironment(file: string, name: string): Promise<Partial<WorldParts> | undefined> {
  const own = ownModule(file);
  if (own) {
    // One of the library's own files may export several worlds, or make any from its name.
    const module = await import(builtFile(own));
    return module.worldNamed?.(name) ?? Object.values<{ name: string }>(module).find((one) => one.name === name);
  }
  const { importUserFile } = await import('../platform/user-file.js');
  const provided = { seasoned: await import(builtFile('index')) };
  return (await importUserFile<{ default?: Partial<WorldParts> }>(fileURLToPath(file), provided)).default;
}

async function loadWorld({ kind, name, file, settings }: PoolOptions['worlds'][number]): Promise<unknown> {
  const path = fileURLToPath(file);
  const loaded = await importEnvironment(file, name).catch((error) => {
    throw new InputError(`A worker cannot load the ${kind} ${name} from ${path}: ${messageOf(error)}`);
  });
  const world = loaded?.[kind];
  // What a source starts ends with this thread.
  if (world?.name === name) return isSource(world) ? world.open({ settings }) : world;
  throw new InputError(`${path} must \`export default\` the ${kind} ${name}, as worker threads load it.`);
}

const send = (answer: Answer): void => parentPort?.postMessage(answer);

async function serve({ entry, worlds, settings }: PoolOptions): Promise<void> {
  const { doJob } = await import(builtFile(entry));
  const thread: Thread<unknown> = { worlds: [], settings, sandbox: new Sandbox(settings), beat: () => send('beat') };
  // TypeScript files that are loaded at once would see each other's shared imports half made.
  for (const world of worlds) thread.worlds.push(await loadWorld(world));
  parentPort?.on('message', async (job: { world?: number }) => {
    thread.sandbox.renew();
    try {
      send({ result: await doJob(job, thread) });
    } catch (error) {
      const world = worlds[job.world ?? 0];
      const isKnown = !world || error instanceof ProgramError || error instanceof InputError;
      send(failureAs(isKnown ? error : new RunError(`The ${world.kind} ${world.name} failed: ${messageOf(error)}`)));
    }
  });
  send({ result: 'ready' });
}

serve(workerData.pooled).catch((error) => send(failureAs(error)));
