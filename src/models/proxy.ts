// `fetch` through the proxy that the environment names, which Node's own ignores. undici does the proxying.
// Which hosts go direct is decided here: undici and `proxy-from-env` read no address range in NO_PROXY, and would send
// a model on this machine to the proxy.
import { BlockList, isIP } from 'node:net';
import type { Dispatcher } from 'undici';
import { InputError } from '../core/errors.js';

const THIS_MACHINE = 'localhost,127.0.0.0/8,0.0.0.0,::1,::,::ffff:127.0.0.0/104';
/** Where undici, Node's own copy included, keeps the dispatcher that an app may have replaced. */
const APP_DISPATCHER = Symbol.for('undici.globalDispatcher.1');

const variable = (name: string): string => (process.env[name.toLowerCase()] || process.env[name] || '').trim();

/** A host as it is compared: in lower case, and without the brackets of an IPv6 address. */
export const unbracketed = (host: string): string => host.replace(/^\[(.*)\]$/, '$1').toLowerCase();

/** Whether an entry of NO_PROXY names the URL: a domain with all under it, an address or a range, with any port. */
function covers(entry: string, url: URL): boolean {
  const [, name = entry, port] = /^([^:]*|\[.*\]):(\d+)$/.exec(entry) ?? [];
  if (port && port !== (url.port || (url.protocol === 'https:' ? '443' : '80'))) return false;
  if (name === '*') return true;
  const host = unbracketed(url.hostname).replace(/\.$/, '');
  if (!isIP(host)) return `.${host}`.endsWith(name.replace(/^\*?\.?/, '.'));
  const [family, most] = isIP(host) === 4 ? (['ipv4', 32] as const) : (['ipv6', 128] as const);
  const [, address = '', bits = most] = /^([^/]*)(?:\/(\d+))?$/.exec(unbracketed(name)) ?? [];
  if (isIP(address) !== isIP(host) || Number(bits) > most) return false;
  const range = new BlockList();
  range.addSubnet(address, Number(bits), family);
  return range.check(host, family);
}

/** The proxy for a URL, from `HTTPS_PROXY` or `HTTP_PROXY`. There is none for this machine, or for a host in `NO_PROXY`. */
export function proxyFor(url: URL): string | undefined {
  const name = url.protocol === 'https:' ? 'HTTPS_PROXY' : 'HTTP_PROXY';
  const given = variable(name);
  if (!given) return undefined;
  const direct = `${THIS_MACHINE},${variable('NO_PROXY')}`.toLowerCase().split(/[,\s]+/);
  if (direct.some((entry) => entry !== '' && covers(entry, url))) return undefined;
  const proxy = URL.parse(given.includes('://') ? given : `http://${given}`);
  if (proxy && /^https?:$/.test(proxy.protocol)) return proxy.href;
  // The value may hold a password, so it is not repeated.
  throw new InputError(
    `${name} must be an address such as http://proxy:3128. Mend it, or add ${url.hostname} to NO_PROXY.`,
  );
}

const agents = new Map<string, Dispatcher>();

/**
 * `fetch`, through the proxy for each host that it is led to. It has no time limit but the caller's `signal`.
 * The app's own dispatcher is never changed, and carries whatever goes direct.
 */
export async function proxiedFetch(url: URL | string, init: RequestInit = {}): Promise<Response> {
  // A wrong variable is reported as such, and not as a failed connection.
  proxyFor(new URL(url));
  // This makes Node set its own dispatcher, as undici would put one of its own in an empty place.
  const headers = new Headers(init.headers);
  const undici = variable('HTTPS_PROXY') || variable('HTTP_PROXY') ? await import('undici') : undefined;

  function dispatcherFor(origin: URL): Dispatcher {
    const uri = proxyFor(origin);
    if (!uri || !undici) return Reflect.get(globalThis, APP_DISPATCHER);
    // Many proxies allow a tunnel only for TLS.
    const agent = agents.get(uri) ?? new undici.ProxyAgent({ uri, proxyTunnel: false });
    agents.set(uri, agent);
    return agent;
  }
  // `fetch` would give up after five minutes of silence, and a model may reason for longer.
  const dispatch: Dispatcher['dispatch'] = (options, handler) =>
    dispatcherFor(new URL(options.origin ?? url)).dispatch({ ...options, headersTimeout: 0, bodyTimeout: 0 }, handler);
  return fetch(url, { ...init, headers, dispatcher: { dispatch } } as RequestInit);
}
