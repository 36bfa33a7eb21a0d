import { serveOnLoopback } from './openai-server.js';

/** For a server that cannot pick a port and tell it. */
export async function freePort(): Promise<number> {
  const server = await serveOnLoopback(() => {});
  await server.close();
  return Number(new URL(server.url).port);
}
