/**
 * `seasoned serve` beside llama.cpp's server at 8 bits, on the same streamed requests. docs/results/serving.md has the method.
 * npm run bench -- serve --server LLAMA_SERVER
 */
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import OpenAI from 'openai';
import { at, range, sum } from '../src/core/arrays.js';
import { type Defer, InputError, withCleanUp } from '../src/core/errors.js';
import { writeGguf } from '../src/models/gguf/index.js';
import { temporaryFolder } from '../src/platform/files.js';
import { DEFAULT_MODEL } from '../src/runs/policy.js';
import { startLlama } from '../test/support/llama-server.js';
import { MACHINE } from './lib/figures.js';
import { flag, readFlags } from './lib/flags.js';
import { peakMegabytes } from './lib/memory.js';
import { runBenchmark } from './lib/running.js';
import { MAIN, startServer } from './lib/serving.js';

const SUBJECTS = ['bridges', 'bees', 'tides', 'glass', 'maps', 'bread', 'clocks', 'rivers'];
const ANGLES = ['history', 'science', 'uses', 'dangers', 'costs', 'future', 'myths', 'rules', 'kinds', 'limits'];
const HOUSE_RULES = SUBJECTS.flatMap((subject) =>
  ANGLES.slice(0, 3).map((angle) => `When you write on the ${angle} of ${subject}, give one dated example.`),
).join(' ');

interface Workload {
  streams: number;
  rounds: number;
  maxTokens: number;
  temperature: number;
  system: string;
  /** In place of a request for an article. */
  question?: string;
}

/** The streams ask together, for so many rounds. No server has met the system prompt before. */
const WORKLOADS = {
  'one stream': { streams: 1, rounds: 6, maxTokens: 128, temperature: 0, system: 'You write for an encyclopaedia.' },
  // A drawn reply repeats itself less than a greedy one, so fewer of its tokens are guessed.
  'one drawn stream': { streams: 1, rounds: 6, maxTokens: 128, temperature: 0.8, system: 'You write for a magazine.' },
  'one stream that copies': {
    streams: 1,
    rounds: 3,
    maxTokens: 128,
    temperature: 0,
    system: 'You are a typist.',
    question: `Repeat this text word for word:\n\n${HOUSE_RULES.slice(0, 450)}`,
  },
  'eight streams': { streams: 8, rounds: 3, maxTokens: 64, temperature: 0, system: HOUSE_RULES },
};

/** What was fastest with eight streams, and the same with speculation such as ours. Each workload meets the better. */
const LLAMA_FLAGS = ['-fa off -ctk f32 -ctv f32', '-fa off -ctk f32 -ctv f32 --spec-type ngram-simple'];

async function measure(url: string, { streams, rounds, maxTokens, temperature, system, question }: Workload) {
  const client = new OpenAI({ baseURL: new URL('/v1', url).href, apiKey: 'none' });
  async function ask(index: number) {
    const content = `Write a long article on the ${at(ANGLES, Math.floor(index / 8) % 10)} of ${at(SUBJECTS, index % 8)}.`;
    const events = await client.chat.completions.create({
      messages: [
        { role: 'system', content: system },
        { role: 'user', content: question ?? content },
      ],
      ...{ model: DEFAULT_MODEL, max_tokens: maxTokens, temperature, seed: index },
      ...{ stream: true, stream_options: { include_usage: true } },
    });
    let tokens = 0;
    for await (const { usage } of events) tokens = usage?.completion_tokens ?? tokens;
    return tokens;
  }
  const timed: { tokens: number; seconds: number }[] = [];
  for (const round of range(rounds)) {
    const started = performance.now();
    const tokens = sum(await Promise.all(range(streams).map((stream) => ask(round * streams + stream))));
    timed.push({ tokens, seconds: (performance.now() - started) / 1000 });
  }
  const rateOf = (some: typeof timed): number =>
    sum(some.map(({ tokens }) => tokens)) / sum(some.map(({ seconds }) => seconds));
  return { tokensPerSecond: rateOf(timed), onceCached: rateOf(timed.slice(1)) };
}

async function run(start: (defer: Defer) => Promise<{ url: string; pid?: number }>, workloads: readonly Workload[]) {
  return withCleanUp(async (defer) => {
    const { url, pid } = await start(defer);
    await measure(url, { streams: 1, rounds: 1, maxTokens: 8, temperature: 0, system: 'Warm up.' });
    const results = [];
    for (const workload of workloads)
      results.push({ ...(await measure(url, workload)), peakMegabytes: peakMegabytes(pid) });
    return results;
  });
}

await runBenchmark(() =>
  withCleanUp(async (defer) => {
    const { server } = readFlags({ server: flag.text });
    if (!server) throw new InputError("Give --server, the path of llama.cpp's llama-server.");
    const file = join(await temporaryFolder(defer), 'model.gguf');
    await writeGguf({ model: DEFAULT_MODEL, out: file, precision: 'q8_0' });
    const usual = Object.values(WORKLOADS);
    const tenfold = { ...WORKLOADS['eight streams'], streams: 80, rounds: 1 };
    const serving = (dtype: string) => async (defer: Defer) => {
      const args = ['serve', '--model', DEFAULT_MODEL, '--set', `dtype=${dtype}`, '--port', '0', '--json'];
      const started = await startServer(MAIN, args);
      defer(started.stop);
      return started;
    };
    const ours = await run(serving('auto'), [...usual, tenfold]);
    const [exact] = await run(serving('fp32'), [WORKLOADS['one stream']]);
    const theirs: Awaited<ReturnType<typeof run>>[] = [];
    for (const flags of LLAMA_FLAGS) {
      const sizes = `-t ${availableParallelism()} -np 8 -c 8192 ${flags}`;
      theirs.push(await run((defer) => startLlama(server, file, defer, sizes), usual));
    }
    const rows = Object.keys(WORKLOADS).map((name, index) => {
      const tried = theirs.map((results, way) => ({ ...at(results, index), flags: at(LLAMA_FLAGS, way) }));
      const llamaCpp = at(
        tried.sort((left, right) => right.tokensPerSecond - left.tokensPerSecond),
        0,
      );
      const seasoned = at(ours, index);
      return [name, { ratio: seasoned.tokensPerSecond / llamaCpp.tokensPerSecond, seasoned, llamaCpp }];
    });
    const { tokensPerSecond, peakMegabytes } = at(ours, usual.length);
    return {
      benchmark: 'serve',
      machine: MACHINE,
      ...Object.fromEntries(rows),
      'one stream in fp32': exact,
      'eighty streams': { tokensPerSecond, peakMegabytes },
    };
  }),
);
