// A model that samples from an engine: its prompts, choices and stop strings as tokens, and its calls in batches.
import { isDeepStrictEqual } from 'node:util';
import { at, range, sharedLength, sum } from '../../core/arrays.js';
import { InputError, OverrunError } from '../../core/errors.js';
import {
  firstStop,
  type GenerateRequest,
  type Generation,
  type Message,
  type Model,
  type Reply,
  type ToolDescriptions,
} from '../../core/model.js';
import { callText } from '../../core/tools.js';
import type { Engine, Sample, SampleRequest } from '../../engine/engine.js';
import { stopInAnswer } from '../markup.js';
import { readCalls } from '../read-calls.js';
import { toOpenAiTools } from '../tools.js';
import { batcher, fitting } from './batching.js';
import type { ChatTokenizer } from './tokenizer.js';

type Encoded = (readonly number[])[];

const MOST_CACHED_CHOICES = 10_000;
const MOST_CACHED_SETS = 100;
/** Which tools there are does not change how a call is written, and a short list is quicker to encode. */
const ANY_TOOLS = toOpenAiTools({ tool: {} });

/**
 * Encodes each choice as the template writes that reply, and so as supervised training teaches it: with any leading
 * space, and a call in the model's own format. The closing token keeps one choice from being a prefix of another.
 * Equal lists become one object, which the engine is then sent once.
 */
export function choiceEncoder(tokenizer: ChatTokenizer, thinking: boolean | undefined) {
  const replies = new Map<string, readonly number[]>();
  const sets = new Map<string, Encoded>();
  const frozen = new WeakMap<object, { names: string; encoded: Encoded }>();

  function encodeReply(choice: string, tools: ToolDescriptions | undefined): readonly number[] {
    if (replies.size > MOST_CACHED_CHOICES) replies.clear();
    const { text: content, toolCalls } = tools ? readCalls(choice, tools) : { text: choice };
    const key = `${toolCalls ? 'call' : tools ? 'text beside tools' : 'text'}: ${choice}`;
    const messages: Message[] = [
      { role: 'user', content: 'Hello' },
      { role: 'assistant', content, toolCalls: toolCalls?.map((call) => ({ id: 'call00000', ...call })) },
    ];
    const chat = { messages, tools: tools && ANY_TOOLS };
    const tokens = replies.get(key) ?? at(tokenizer.demonstrated(chat, { thinking }), 0).tokens;
    replies.set(key, tokens);
    return tokens;
  }

  return (choices: readonly string[], tools?: ToolDescriptions): Encoded => {
    const names = JSON.stringify(tools ? Object.keys(tools) : null);
    const known = frozen.get(choices);
    if (known?.names === names) return known.encoded;
    if (sets.size > MOST_CACHED_SETS) sets.clear();
    const key = names + JSON.stringify(choices);
    const encoded = sets.get(key) ?? choices.map((choice) => encodeReply(choice, tools));
    sets.set(key, encoded);
    if (Object.isFrozen(choices)) frozen.set(choices, { names, encoded });
    return encoded;
  };
}

interface LocalModelOptions {
  name: string;
  engine: Pick<Engine, 'sample'> & Partial<Pick<Engine, 'info' | 'forward'>>;
  tokenizer: ChatTokenizer;
  /** The most tokens that a prompt and its reply may have together. */
  contextTokens: number;
  /** The most that the sampler's memory allows. */
  cacheTokens: number;
  thinking?: boolean;
  /** Whether the run changes its weights. */
  isTrained?: boolean;
  /** Whether people wait for its replies, so that no call is put off for the sake of the cache. */
  serves?: boolean;
}

/** What only a local model can do, for a server. */
export interface LocalRequest extends GenerateRequest {
  /** Hears the reply's text so far, less an end that may yet change. The signal is then heeded in mid-reply too. */
  onText?(text: string): void;
  /** Starts the reply as a call of one of `tools`. Such a reply has no `generation`, as it is not for training. */
  mustCall?: boolean;
  /** The name of an adapter that the engine was given. */
  adapter?: string;
  /** Asks for the reply's `logprob`. */
  isScored?: boolean;
}

export interface LocalReply extends Reply {
  /** That of the whole reply, which says how sure of it the model was. */
  logprob?: number;
}

export interface ScoredToken {
  text: string;
  logprob: number;
}

export interface LocalModel extends Model {
  /** The most tokens that a prompt and its reply may have together. */
  readonly contextTokens: number;
  generate(request: LocalRequest): Promise<LocalReply>;
  /** A reply's tokens under the model as it was loaded, whichever adapter sampled them. */
  score(generation: Pick<Generation, 'context' | 'tokens'>): Promise<ScoredToken[]>;
  /** A request's prompt, or an `OverrunError` where it is too long. Nothing is sampled. */
  promptOf(request: LocalRequest): Promise<number[]>;
}

/** The engine knows no text, so stop strings are looked for between slices, which double from this length. */
const FIRST_SLICE = 16;
/** For a reply that is watched. Where the engine cannot keep the context, each slice pays to read it again. */
const WATCHED_SLICE = { cached: 4, uncached: 64 };

const longest = (lists: readonly (readonly number[])[]): number =>
  lists.reduce((most, list) => Math.max(most, list.length), 0);

/** Without a last character that lacks some of its bytes, or an end that may grow into a stop string. */
function settled(text: string, stops: readonly string[]): string {
  const whole = text.replace(/\uFFFD+$/, '');
  let end = Math.max(whole.length - Math.max(0, ...stops.map((stop) => stop.length)), 0);
  while (end < whole.length && !stops.some((stop) => stop.startsWith(whole.slice(end)))) end++;
  return whole.slice(0, end);
}

/** A choice with less than this share of the likeliest's prior is left out, which often saves the model's pass. */
const NEGLIGIBLE = 1e-6;

function likelyChoices({ choices, prior }: GenerateRequest): Pick<GenerateRequest, 'choices' | 'prior'> {
  if (!choices || !prior) return { choices };
  const least = NEGLIGIBLE * prior.reduce((most, weight) => Math.max(most, weight), 0);
  if (prior.length !== choices.length || !(least > 0 && least < Infinity) || prior.some((weight) => weight < 0)) {
    throw new InputError('prior needs a weight of 0 or more for each of the choices, and one above 0.');
  }
  return {
    choices: choices.filter((_, index) => at(prior, index) > least),
    prior: prior.filter((weight) => weight > least),
  };
}

/** Zod says of every record that its keys are strings, with a keyword that the engine would refuse. */
function withoutIdleKeyword(this: { type?: unknown }, key: string, value: unknown): unknown {
  const isIdle = this.type === 'object' && key === 'propertyNames' && isDeepStrictEqual(value, { type: 'string' });
  return isIdle ? undefined : value;
}

/** A model in the engine. Concurrent calls are sampled as one batch. */
export function localModel(options: LocalModelOptions): LocalModel {
  const { name, engine, tokenizer, thinking } = options;
  const contextTokens = Math.min(options.contextTokens, options.cacheTokens);
  const limit = contextTokens < options.contextTokens ? 'that samplingMegabytes allows' : 'of the context';
  const noRoom = (): OverrunError =>
    new OverrunError('context', `The prompt leaves no room for a reply in the ${contextTokens} tokens ${limit}.`);
  const inBatch = batcher<SampleRequest, Sample>(
    (requests) => engine.sample(requests),
    (left, right) => left.seed - right.seed,
    (requests) => (engine.info?.treeDepth && !options.serves ? fitting(requests, options.cacheTokens) : requests),
  );
  async function sample(request: SampleRequest, signal: AbortSignal | undefined, isUrgent = false): Promise<Sample> {
    const result = await inBatch(request, signal, isUrgent);
    if (result.fault) throw new InputError(`The reply cannot be held to its schema: ${result.fault}`);
    return result;
  }
  const encodeChoices = choiceEncoder(tokenizer, thinking);
  const repliesOpenWithSpace = tokenizer.decode(at(encodeChoices(['Hello']), 0)).startsWith(' ');

  const asReply = (text: string): string => (repliesOpenWithSpace ? text.replace(/^ /, '') : text);
  const cachedTokens = Math.min(engine.info?.treeDepth ?? 0, options.cacheTokens / 2);

  /** A model that neither was asked to reason nor starts in a thought may write `<think>` as any other text. */
  const stopFinder = (context: readonly number[]): typeof firstStop =>
    thinking || tokenizer.decode([], context) !== '' ? stopInAnswer : firstStop;

  /** For each tool, the tokens that all its calls start with in this model's own format. */
  function openingsOf(tools: ToolDescriptions): number[][] {
    const forms = Object.keys(tools).map((name) => {
      const calls = [{}, { a: 1 }].map((input) => callText({ name, arguments: input }));
      const [bare = [], filled = []] = encodeChoices(calls, tools);
      return { bare, filled, shared: sharedLength(bare, filled) };
    });
    return forms.flatMap(({ bare, filled, shared }) => {
      // GLM puts nothing fixed after a name, so `get` could not be told from the start of `get_all`.
      const startsAnother = forms.some((other) => other.shared > shared && sharedLength(other.bare, bare) >= shared);
      return startsAnother ? [bare.slice(0, shared + 1), filled.slice(0, shared + 1)] : [bare.slice(0, shared)];
    });
  }

  async function sampleUntil(
    request: SampleRequest,
    stops: readonly string[],
    { signal, onText }: LocalRequest,
    openings?: number[][],
  ): Promise<Sample> {
    const opening = openings && (await sample({ ...request, choices: openings, maxTokens: longest(openings) }, signal));
    const decode = (ids: readonly number[]): string => tokenizer.decode(ids, request.context);
    const stopIn = stopFinder(request.context);
    const tokens = opening?.tokens.slice(0, request.maxTokens - 1) ?? [];
    const logprobs = opening?.logprobs.slice(0, tokens.length) ?? [];
    for (let slice = FIRST_SLICE; ; slice *= 2) {
      const context = [...request.context, ...tokens];
      const watched = WATCHED_SLICE[context.length < cachedTokens ? 'cached' : 'uncached'];
      const maxTokens = Math.min(slice, onText ? watched : slice, request.maxTokens - tokens.length);
      const part = await sample({ ...request, context, maxTokens }, signal, onText && tokens.length > 0);
      let length = tokens.length;
      tokens.push(...part.tokens);
      logprobs.push(...part.logprobs);
      const text = decode(tokens);
      if (stopIn(text, stops) !== undefined) {
        while (stopIn(decode(tokens.slice(0, length)), stops) === undefined) length++;
        return { tokens: tokens.slice(0, length), logprobs: logprobs.slice(0, length), stop: 'end' };
      }
      if (part.stop === 'end' || tokens.length >= request.maxTokens) return { tokens, logprobs, stop: part.stop };
      onText?.(asReply(settled(text, stops)));
    }
  }

  async function promptOf({ messages, tools, schema, choices, mustCall }: LocalRequest): Promise<number[]> {
    const context = await tokenizer.promptWithin(contextTokens - 1, messages, {
      thinking,
      tools: tools && toOpenAiTools(tools),
      heldTo: schema ? 'json' : choices || (mustCall && tools) ? 'choice' : undefined,
    });
    if (!context) throw noRoom();
    return context;
  }

  async function reply(request: LocalRequest): Promise<LocalReply> {
    const { temperature = 1, topP = 1, topK = 0, seed = 0, maxTokens = contextTokens, signal } = request;
    const { choices: offered, prior } = likelyChoices(request);
    const forcesCall = Boolean(request.mustCall && request.tools && !offered);
    // Length is checked first, as all that follows takes time in proportion.
    const context = await promptOf(request);
    for (const content of offered?.filter((choice) => choice.length > contextTokens) ?? []) {
      if (!(await tokenizer.promptWithin(contextTokens, [{ role: 'user', content }]))) throw noRoom();
    }
    const choices = offered && encodeChoices(offered, request.tools);
    const openings = forcesCall ? openingsOf(request.tools ?? {}) : undefined;
    const needed = choices && longest(choices);
    if (context.length + (needed ?? longest(openings ?? []) + 1) > contextTokens) throw noRoom();

    const schema = request.schema && {
      json: JSON.stringify(request.schema, withoutIdleKeyword),
      start: context.length,
    };
    const stops = choices || schema ? [] : (request.stop ?? []).filter((stop) => stop !== '');
    const room = Math.min(maxTokens, contextTokens - context.length);
    const limits = { maxTokens: needed ?? room, stopTokens: tokenizer.stopTokens, choices, prior, schema };
    const asked = { context, temperature, topP, topK, seed, adapter: request.adapter, ...limits };
    const inSlices = !choices && (stops.length > 0 || request.onText || openings);
    const { tokens, logprobs, stop } = await (inSlices
      ? sampleUntil(asked, stops, request, openings)
      : sample(asked, signal));

    // A choice is returned as it was given, since a tokenizer need not decode what it encoded.
    const chosen = choices?.findIndex((choice) => choice.every((token, index) => token === tokens[index])) ?? -1;
    const decoded = tokenizer.decode(tokens, context);
    const text = decoded.slice(0, stopFinder(context)(decoded, stops));
    return {
      text: offered?.[chosen] ?? asReply(text),
      stop,
      ...(request.isScored && { logprob: sum(logprobs) }),
      usage: { input: context.length, output: tokens.length },
      generation: openings || prior || schema ? undefined : { context, tokens, logprobs, temperature, choices },
    };
  }

  async function generate(request: LocalRequest): Promise<LocalReply> {
    const { schema, tools } = request;
    if (!schema) return reply(request);
    if (options.isTrained) {
      throw new InputError('A reply that is held to a schema cannot be trained on. Use choices, or leave out schema.');
    }
    if (request.choices) throw new InputError('A reply cannot be held to both a schema and choices. Give one.');
    if (!tools) return reply(request);

    // The schema is for an answer. Whether the model would rather call a tool shows only in a reply that is free.
    const free = await reply({ ...request, schema: undefined, stop: undefined, onText: undefined });
    if (request.mustCall || readCalls(free.text, tools).toolCalls) return free;
    const held = await reply(request);
    return { ...held, usage: { ...held.usage, output: free.usage.output + held.usage.output } };
  }

  async function score({ context, tokens }: Pick<Generation, 'context' | 'tokens'>): Promise<ScoredToken[]> {
    if (!engine.forward) throw new InputError(`${name} only samples here, and cannot score a reply.`);
    const path = [...context, ...tokens.slice(0, -1)];
    const targets = tokens.map((token, place) => ({ node: context.length + place - 1, token, temperature: 1 }));
    const { logprobs } = await engine.forward(
      { tokens: path, parents: path.map((_, node) => node - 1), targets },
      'current',
    );
    const starts = range(tokens.length + 1).map((end) => tokenizer.decode(tokens.slice(0, end), context));
    return logprobs.map((logprob, place) => ({ text: at(starts, place + 1).slice(at(starts, place).length), logprob }));
  }

  return { name, generate, contextTokens, promptOf, score };
}
