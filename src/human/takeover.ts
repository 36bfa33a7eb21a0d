// How the dashboard reaches a run while a person takes over: a local socket, which the run's inbox names.
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { createServer, type IncomingMessage, request } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { z } from 'zod';
import type { Scenery, Shape } from '../core/domain.js';
import { writeWhole } from '../platform/files.js';
import { readVersioned } from '../platform/versioned.js';

export const TAKEOVER_ADDRESS = 'wheel.json';
const ADDRESS_FORMAT = 1;
const ANSWER_MS = 30_000;

/** `go` starts or goes on with a window, and `leave` ends the person's part. `episode` names the scenery that the page already has. */
export const keyStateSchema = z.object({
  held: z.array(z.string().max(40)).max(20),
  go: z.boolean().optional(),
  leave: z.boolean().optional(),
  episode: z.number().optional(),
});
export type KeyState = z.output<typeof keyStateSchema>;

export interface TakeoverView {
  /** While it is `training`, the agent is alone and runs at full speed. Once it is `over`, it stays alone. */
  phase: 'training' | 'ready' | 'watching' | 'taken over' | 'over';
  keys: Record<string, string>;
  episode?: number;
  scenery?: Scenery;
  shapes?: Shape[];
  left?: { window: number; budget: number };
}

/** A run folder may come from anywhere, so it can name only a socket that a run would have made. */
const address = z.object({ socket: z.string().regex(/[\\/]seasoned-wheel-\w+[\\/]socket$/) });

/** Answers each key state with a view, until the returned function is called. Only this user can reach the socket. */
export async function serveTakeover(
  inbox: string,
  answer: (keyState: KeyState) => TakeoverView,
): Promise<() => Promise<void>> {
  const folder = await mkdtemp(join(tmpdir(), 'seasoned-wheel-'));
  const socket = join(process.platform === 'win32' ? '\\\\?\\pipe' : '', folder, 'socket');
  const server = createServer((asked, response) =>
    json(asked)
      .then((keyState) => response.end(JSON.stringify(answer(keyStateSchema.parse(keyState)))))
      .catch(() => response.destroy()),
  );
  await once(server.listen(socket), 'listening');
  const file = join(inbox, TAKEOVER_ADDRESS);
  await writeWhole(file, `${JSON.stringify({ format: ADDRESS_FORMAT, socket })}\n`);
  return async () => {
    server.close().closeAllConnections();
    await Promise.all([file, folder].map((path) => rm(path, { recursive: true, force: true })));
  };
}

export async function sendKeys(file: string, keyState: KeyState): Promise<TakeoverView> {
  const { socket: socketPath } = await readVersioned(file, address, ADDRESS_FORMAT);
  const asking = request({ socketPath, method: 'POST', signal: AbortSignal.timeout(ANSWER_MS) });
  asking.end(JSON.stringify(keyState));
  const [response] = (await once(asking, 'response')) as [IncomingMessage];
  return json(response) as Promise<TakeoverView>;
}
