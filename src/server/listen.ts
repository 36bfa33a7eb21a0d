// Starts an HTTP server behind the guard, for `serve` and the dashboard.

import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo, Socket } from 'node:net';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { promisify } from 'node:util';
import { unzip } from 'node:zlib';
import { getRequestListener } from '@hono/node-server';
import { type Context, Hono, type MiddlewareHandler } from 'hono';
import { bodyLimit } from 'hono/body-limit';
import { html } from 'hono/html';
import { HTTPException } from 'hono/http-exception';
import { secureHeaders } from 'hono/secure-headers';
import { codeOf, InputError, messageOf } from '../core/errors.js';
import { type Access, checkAccess, guard } from './guard.js';

export interface ListenOptions extends Partial<Access> {
  /** Port 0 takes any that is free. */
  port: number;
  maxBodyBytes: number;
  /** Makes a token where none is given, which keeps out the other users of this machine. */
  makeToken?: boolean;
  /** Sees every request first, those that are refused too. */
  watch?: MiddlewareHandler;
  /** Hears of errors that were not the caller's. */
  onError?(error: unknown): void;
}

export interface Listening {
  url: string;
  /** What a person opens. It holds the token if that was made here, and never one that the user chose. */
  link: string;
  /** Lets requests under way finish, for a few seconds. */
  close(): Promise<void>;
}

const GRACE_MS = 5000;
/** A load balancer reuses an idle connection for up to ten minutes, and answers 502 if we close it just then. */
const KEEP_ALIVE_MS = 620_000;
const OWN_FILES_ONLY = {
  defaultSrc: ["'self'"],
  styleSrc: ["'self'", "'unsafe-inline'"],
  imgSrc: ["'self'", 'data:', 'blob:'],
  baseUri: ["'none'"],
  frameAncestors: ["'none'"],
};

function whyNot(error: unknown, host: string, port: number): unknown {
  const code = codeOf(error);
  if (code === 'EADDRINUSE') return new InputError(`Port ${port} is in use. Choose another with --port.`);
  if (code === 'EACCES') return new InputError(`You may not listen on port ${port}. Choose another with --port.`);
  const isForeign = ['EADDRNOTAVAIL', 'ENOTFOUND', 'EAI_AGAIN'].includes(code ?? '');
  return isForeign ? new InputError(`${host} is not an address of this machine. Correct --host.`) : error;
}

/** An error as a person sees it, who has opened an address. */
function errorPage(status: number, message: string, path: string) {
  // Only the root trades a token for a cookie, and a proxy may have put it under a prefix.
  const root = `./${'../'.repeat(path.split('/').length - 2)}`;
  const signIn = html`<p>Open the link that the server printed when it started, or give its token here.</p>
    <form action="${root}"><input name="token" type="password" aria-label="Token" required autofocus> <button>Open</button></form>`;
  return html`<!doctype html><html lang="en"><title>Seasoned</title>
    <meta name="viewport" content="width=device-width, initial-scale=1"><meta name="color-scheme" content="light dark">
    <body style="font: 1rem/1.5 system-ui, sans-serif; max-width: 30rem; margin: 15vh auto; padding: 1rem">
    <h1>${status === 401 ? 'Seasoned needs its token' : 'This cannot be shown'}</h1>
    ${status === 401 ? signIn : html`<p>${message}</p>`}</body></html>`;
}

/** Serves `routes` behind the guard. A program gets each error as `{ error: { message } }`, as OpenAI's clients expect. */
export async function listen(routes: Hono, options: ListenOptions): Promise<Listening> {
  const { host = '127.0.0.1', port, maxBodyBytes, watch, onError } = options;
  checkAccess({ ...options, host });
  const made = options.makeToken && options.token === undefined ? randomBytes(24).toString('hex') : undefined;
  const access = { ...options, host, token: options.token ?? made };

  function answer(error: unknown, context: Context): Response | Promise<Response> {
    const status = error instanceof HTTPException ? error.status : error instanceof InputError ? 400 : 500;
    if (status === 500) onError?.(error);
    // Some HTTP libraries ask for HTML too, but only a browser asks for XHTML next.
    const isPerson =
      context.req.method === 'GET' && context.req.header('accept')?.startsWith('text/html,application/xhtml');
    if (isPerson) return context.html(errorPage(status, messageOf(error), context.req.path), status);
    return context.json({ error: { message: messageOf(error) } }, status);
  }
  const tooLarge = (): never => {
    throw new HTTPException(413, { message: `The body may have at most ${maxBodyBytes} bytes.` });
  };
  const counted = bodyLimit({ maxSize: maxBodyBytes, onError: tooLarge });
  // Node holds a body to its stated length. Hono would still make a web stream of it, which slows every request.
  const limited: MiddlewareHandler = (context, next) =>
    Number(context.req.header('content-length')) <= maxBodyBytes ? next() : counted(context, next);
  const inflated: MiddlewareHandler = async ({ req }, next) => {
    const coding = req.header('content-encoding')?.toLowerCase() || 'identity';
    if (coding === 'identity') return next();
    if (coding !== 'gzip' && coding !== 'deflate') {
      throw new HTTPException(415, { message: 'A body may be compressed only with gzip or deflate.' });
    }
    const body = await promisify(unzip)(await req.raw.arrayBuffer(), { maxOutputLength: maxBodyBytes }).catch(
      (error) => {
        if (codeOf(error) === 'ERR_BUFFER_TOO_LARGE') tooLarge();
        throw new InputError(`The body is not valid ${coding}: ${messageOf(error)}.`);
      },
    );
    req.raw = new Request(req.url, { method: req.method, headers: req.raw.headers, body });
    return next();
  };
  const app = new Hono()
    .use(
      ...(watch ? [watch] : []),
      secureHeaders({ contentSecurityPolicy: OWN_FILES_ONLY, strictTransportSecurity: false }),
    )
    .use(guard(access), limited, inflated)
    .route('/', routes)
    .notFound((context) =>
      answer(new HTTPException(404, { message: `There is no ${context.req.method} ${context.req.path}.` }), context),
    )
    .onError(answer);

  const sockets = new Set<Socket>();
  const server = createServer({ keepAliveTimeout: KEEP_ALIVE_MS }, getRequestListener(app.fetch));
  server.on('connection', (socket) => sockets.add(socket.once('close', () => sockets.delete(socket))));
  await once(server.listen(port, host.replace(/^\[|\]$/g, '')), 'listening').catch((error) => {
    throw whyNot(error, host, port);
  });
  const { address, family, port: taken } = server.address() as AddressInfo;
  const shown = ['0.0.0.0', '::'].includes(address) ? 'localhost' : family === 'IPv6' ? `[${address}]` : address;
  const url = `http://${shown}:${taken}`;
  return {
    url,
    link: made ? `${url}/?token=${made}` : url,
    async close() {
      const overdue = setTimeout(() => server.closeAllConnections(), GRACE_MS);
      await once(server.close(), 'close');
      clearTimeout(overdue);
      // The requests that were cut off hear of it only later, and have yet to be recorded and logged.
      await Promise.allSettled([...sockets].map((socket) => once(socket, 'close')));
      await nextTurn();
    },
  };
}
