/**
 * What `seasoned serve` with no memory adds to a request and to its first token, beside direct calls to the same
 * stand-in, and its memory while it holds many streams. The client, the gateway and the stand-in are a process each.
 * npm run bench -- gateway [--requests 1000] [--streams 200] [--seconds 40]
 */
import { once } from 'node:events';
import { Agent, type IncomingMessage, request } from 'node:http';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { range, sum } from '../src/core/arrays.js';
import { type Defer, withCleanUp } from '../src/core/errors.js';
import { temporaryFolder } from '../src/platform/files.js';
import { MACHINE, quantile } from './lib/figures.js';
import { flag, readFlags } from './lib/flags.js';
import { runBenchmark } from './lib/running.js';
import { startServer } from './lib/serving.js';

const { requests, streams, seconds } = readFlags({
  requests: flag.count.default(1000),
  streams: flag.count.default(200),
  seconds: flag.count.default(40),
});

/** Node compiles a server's hot code only after this many requests or so. */
const WARM_UP = 1000;
const EVENTS_PER_SECOND = 25;
const agent = new Agent({ keepAlive: true });
const messages = range(9).map((turn) => ({ role: turn % 2 ? 'assistant' : 'user', content: 'word '.repeat(100) }));

async function start(script: string, args: string[], defer: Defer): Promise<string> {
  const path = fileURLToPath(new URL(script, import.meta.url));
  const server = await startServer(path, args, { OPENAI_API_KEY: 'k'.repeat(48) });
  defer(server.stop);
  return server.url;
}

/** The milliseconds to the first and the last byte of an answer's body, and its length. */
async function call(url: string, fields: object): Promise<{ first: number; last: number; bytes: number }> {
  const body = JSON.stringify({ model: 'stand-in', messages, ...fields });
  const started = performance.now();
  const sent = request(`${url}/v1/chat/completions`, { method: 'POST', agent }).end(body);
  const [response] = (await once(sent, 'response')) as [IncomingMessage];
  let [first, bytes] = [0, 0];
  response.on('data', (chunk: Buffer) => {
    first ||= performance.now() - started;
    bytes += chunk.length;
  });
  await once(response, 'end');
  if (response.statusCode !== 200) throw new Error(`${url} answered ${response.statusCode}.`);
  return { first, last: performance.now() - started, bytes };
}

/** The two take turns, so that whatever else the machine does falls on both. */
async function compare(urls: Record<'direct' | 'gateway', string>, time: (url: string) => Promise<number>) {
  const pairs: [number, number][] = [];
  for (const _ of range(WARM_UP + requests)) pairs.push([await time(urls.direct), await time(urls.gateway)]);
  const figuresOf = (times: number[]) => ({ median: quantile(times, 0.5), p95: quantile(times, 0.95) });
  const direct = figuresOf(pairs.slice(WARM_UP).map(([one]) => one));
  const gateway = figuresOf(pairs.slice(WARM_UP).map(([, other]) => other));
  return { direct, gateway, added: gateway.median - direct.median };
}

async function gaugesOf(url: string) {
  const text = await (await fetch(`${url}/metrics`)).text();
  const gauge = (name: string): number => Number(new RegExp(`^${name} (.+)$`, 'm').exec(text)?.[1]);
  return {
    // The request for the metrics is one of those that are open.
    open: gauge('seasoned_open_requests') - 1,
    residentMb: gauge('process_resident_memory_bytes') / 1e6,
  };
}

/** The gateway's memory in each quarter of the streams' length. */
async function hold(urls: Record<'direct' | 'gateway', string>) {
  const events = seconds * EVENTS_PER_SECOND;
  const fields = { stream: true, max_tokens: events, metadata: { gapMs: 1000 / EVENTS_PER_SECOND } };
  const before = await gaugesOf(urls.gateway);
  const ended = Promise.all([
    call(urls.direct, fields),
    Promise.all(range(streams).map(() => call(urls.gateway, fields))),
  ]);
  const quarters = [];
  for (const _ of range(4)) {
    const samples = [];
    for (const until = performance.now() + (seconds * 1000) / 4; performance.now() < until - 250; ) {
      await sleep(250);
      samples.push(await gaugesOf(urls.gateway));
    }
    quarters.push({
      open: quantile(
        samples.map(({ open }) => open),
        0.5,
      ),
      mostResidentMb: Math.max(...samples.map(({ residentMb }) => residentMb)),
    });
  }
  const [direct, held] = await ended;
  return {
    streams,
    whole: held.filter(({ bytes }) => bytes === direct.bytes).length,
    events: streams * events,
    megabytes: sum(held.map(({ bytes }) => bytes)) / 1e6,
    seconds: { direct: direct.last / 1000, slowest: Math.max(...held.map(({ last }) => last)) / 1000 },
    before,
    quarters,
  };
}

await runBenchmark(() =>
  withCleanUp(async (defer) => {
    const folder = await temporaryFolder(defer);
    const direct = await start('gateway/upstream.js', [], defer);
    const flags = ['--model', 'openai:stand-in', '--base-url', `${direct}/v1`, '--log', join(folder, 'log.jsonl')];
    const gateway = await start('../dist/cli/main.js', ['serve', '--port', '0', '--json', ...flags], defer);
    defer(() => agent.destroy());
    const streamed = { stream: true, max_tokens: 1, metadata: { gapMs: 1 } };
    return {
      benchmark: 'gateway',
      machine: MACHINE,
      node: process.versions.node,
      requestMs: await compare({ direct, gateway }, async (url) => (await call(url, {})).last),
      firstTokenMs: await compare({ direct, gateway }, async (url) => (await call(url, streamed)).first),
      held: await hold({ direct, gateway }),
    };
  }),
);
