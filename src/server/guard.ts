// Who may talk to a server. Any web page can send requests to a port on the visitor's own machine.
import { createHash, randomUUID, timingSafeEqual } from 'node:crypto';
import { isIP } from 'node:net';
import { hostname } from 'node:os';
import { unescape as decoded } from 'node:querystring';
import type { Context, MiddlewareHandler } from 'hono';
import { getCookie, setCookie } from 'hono/cookie';
import { HTTPException } from 'hono/http-exception';
import { InputError } from '../core/errors.js';
import { unbracketed } from '../models/proxy.js';

export interface Access {
  /** The address that is listened on. */
  host: string;
  token?: string;
  /** Further names under which the server is reached, as through a proxy. Each may have a port. */
  allowHost?: readonly string[];
}

function isLoopback(host: string): boolean {
  const name = unbracketed(host);
  return name === 'localhost' || name === '::1' || (isIP(name) === 4 && name.startsWith('127.'));
}

/** The name, and any port, of one of `allowHost`. */
function placeOf(given: string): { name: string; port?: string } {
  const [, name, port] =
    /^([\w.-]+|\[[\da-f:.]+\])(?::(\d{1,5}))?$/i.exec(isIP(given) === 6 ? `[${given}]` : given) ?? [];
  if (name) return { name: unbracketed(name), port };
  throw new InputError(
    `--allow-host takes a name or name:port, such as example.com:8443, and not ${JSON.stringify(given)}.`,
  );
}

const SHORTEST_TOKEN = 16;

/** Refuses to listen where others could reach the server without a good token. */
export function checkAccess({ host, token, allowHost = [] }: Access): void {
  if (host.trim() === '') throw new InputError('--host cannot be empty.');
  const open = [host, ...allowHost.map((given) => placeOf(given).name)].find((name) => !isLoopback(name));
  if (token === undefined && open !== undefined) {
    throw new InputError(`Other machines can reach ${open}, so it needs a token. Set SEASONED_TOKEN to a long secret.`);
  }
  if (token !== undefined && !(token.length >= SHORTEST_TOKEN && /^[\x21-\x7e]+$/.test(token))) {
    throw new InputError(`The token needs at least ${SHORTEST_TOKEN} ASCII characters, and no spaces.`);
  }
}

/** A name that someone else controls could be pointed at this machine, and its pages would then be of our origin. */
function isOurName(name: string, { host, allowHost = [] }: Access): boolean {
  if (isLoopback(name) || allowHost.some((given) => placeOf(given).name === name)) return true;
  return !isLoopback(host) && (isIP(name) !== 0 || [host, hostname()].map(unbracketed).includes(name));
}

/** A page on another port of an allowed name may be somebody else's. */
function isAllowedOrigin({ hostname: name, port, protocol }: URL, { allowHost = [] }: Access): boolean {
  const usual = protocol === 'https:' ? '443' : '80';
  return allowHost
    .map(placeOf)
    .some((place) => place.name === unbracketed(name) && (place.port ?? usual) === (port || usual));
}

function checkPlace({ req }: Context, access: Access): void {
  const host = req.header('host') ?? '';
  const name = /^[\w.:[\]-]+$/.test(host) ? URL.parse(`http://${host}`)?.hostname : undefined;
  if (name === undefined || !isOurName(unbracketed(name), access)) {
    const message = `This server does not answer to ${JSON.stringify(host)}. If that name is yours, give --allow-host.`;
    throw new HTTPException(403, { message });
  }
  const origin = req.header('origin');
  const from = URL.parse(origin ?? '');
  const isOwnPage = from && (from.host === host.toLowerCase() || isAllowedOrigin(from, access));
  // An image or a script sends no Origin. A link that the user follows is let in.
  const isEmbedded = /-site$/.test(req.header('sec-fetch-site') ?? '') && req.header('sec-fetch-dest') !== 'document';
  if ((origin !== undefined && !isOwnPage) || isEmbedded) {
    throw new HTTPException(403, { message: 'Pages of other origins may not use this server.' });
  }
}

const digest = (text: string): Buffer => createHash('sha256').update(text).digest();

/** A token that is pasted into an address keeps its `+`, `&` and `%`, where one that a form sends is encoded. */
function tokensIn({ req }: Context): (string | undefined)[] {
  const pasted = /\?token=(.*)/.exec(req.url)?.[1];
  return [req.query('token'), pasted, pasted && decoded(pasted)];
}

export function guard(access: Access): MiddlewareHandler {
  const { token } = access;
  // A browser sends a cookie to every port of its host, so it does not hold the token itself.
  const session = randomUUID();
  const matches = (given: string | undefined, secret: string): boolean =>
    given !== undefined && timingSafeEqual(digest(given), digest(secret));

  return async (context, next) => {
    checkPlace(context, access);
    if (token === undefined) return next();
    const { req } = context;
    const cookie = `seasoned-${new URL(req.url).port}`;
    if (req.method === 'GET' && req.path === '/' && tokensIn(context).some((given) => matches(given, token))) {
      // A browser trades it for a cookie, which takes it out of the address bar.
      const secure = req.header('x-forwarded-proto') === 'https';
      setCookie(context, cookie, session, { httpOnly: true, secure, sameSite: 'Lax', path: '/' });
      return context.redirect('./');
    }
    const bearer = /^Bearer +(.+)$/i.exec(req.header('authorization') ?? '')?.[1];
    // Anthropic's clients send their key in a header of its own.
    const hasToken = matches(bearer, token) || matches(req.header('x-api-key'), token);
    if (hasToken || matches(getCookie(context, cookie), session)) return next();
    context.header('WWW-Authenticate', 'Bearer');
    throw new HTTPException(401, {
      message: 'Send the token as "Authorization: Bearer …". In a browser, open the link with /?token=… again.',
    });
  };
}
