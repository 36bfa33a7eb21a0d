// A model behind any server that speaks OpenAI's protocol: its address, its key, its errors and the fields it refuses.
import { isDeepStrictEqual } from 'node:util';
import { InputError, OverrunError } from '../../core/errors.js';
import type { JsonObject } from '../../core/json.js';
import type { GenerateRequest, Model, Reply } from '../../core/model.js';
import { oneLine } from '../../core/text.js';
import {
  checkedKey,
  isTransient,
  type RetryOptions,
  request,
  retryAfterOf,
  TransientError,
  withRetries,
} from '../http.js';
import { chatBody, readChat } from './protocol.js';
import {
  completionInError,
  type Dialect,
  errorText,
  knownFailure,
  learnFrom,
  REASONING_FIELDS,
  refusesTools,
  retryAfterIn,
  statusOf,
} from './refusals.js';
import { type Completion, hostedModel } from './reply.js';
import { forResponses, readResponse, responsesBody } from './responses.js';
import { type GivenHostedSettings, hostedSettings } from './settings.js';

export interface EndpointOptions extends Omit<RetryOptions, 'signal'> {
  /** The model's name on the server. */
  name: string;
  /** What comes before the route, such as `http://localhost:8000/v1`. */
  baseUrl: string;
  apiKey?: string;
  /** The time allowed for one attempt. Default two minutes. */
  timeoutMs?: number;
}

type Route = 'chat/completions' | 'responses' | 'embeddings';

const LONGEST_QUOTE = 400;

function urlOf(baseUrl: string, route: Route): URL {
  const url = URL.parse(baseUrl);
  // Neither message repeats the URL, which may hold a secret.
  if (!url || !['http:', 'https:'].includes(url.protocol)) {
    throw new InputError('The base URL must be a whole http:// or https:// address, such as http://localhost:8000/v1.');
  }
  if (url.username || url.password) {
    throw new InputError('The base URL must not hold a user name or password. Give the secret as the API key.');
  }
  url.pathname = `${url.pathname.replace(/\/+$/, '').replace(/\/(chat\/completions|responses|embeddings)$/, '')}/${route}`;
  return url;
}

/** One route of a server that speaks OpenAI's protocol. The key appears in none of its errors. */
export function openAiEndpoint(route: Route, options: EndpointOptions) {
  const { name, timeoutMs: limitMs = 120_000 } = options;
  if (name.trim() === '') throw new InputError('Name the model as the server does, as in openai:gpt-4.1-mini.');
  const url = urlOf(options.baseUrl, route);
  const apiKey = checkedKey('The API key', options.apiKey);
  const headers = { 'content-type': 'application/json', ...(apiKey && { authorization: `Bearer ${apiKey}` }) };

  /** One attempt. */
  const post = (body: JsonObject, signal?: AbortSignal) =>
    request(url, { method: 'POST', headers, body: JSON.stringify(body), limitMs, signal });

  /** The error for a response that holds no result, where the server said `error`. */
  function failure(response: Response, error: string, status = response.status): Error {
    const quote = oneLine(apiKey ? error.replaceAll(apiKey, '[key]') : error).slice(0, LONGEST_QUOTE);
    const answered = `${url.origin}${url.pathname} answered ${status}${status < 300 ? ' with no reply' : ''}${quote && `: ${quote}`}`;
    const retryAfterMs = retryAfterOf(response.headers) ?? retryAfterIn(error);
    const known = knownFailure({ status, error, message: answered, name, hasKey: Boolean(apiKey), retryAfterMs });
    if (known) return known;
    return status < 300 || isTransient(status) ? new TransientError(answered, { retryAfterMs }) : new Error(answered);
  }

  return { url, apiKey, post, failure };
}

/** Refusals of these are made up for, or cost the user nothing that they chose. */
const QUIETLY_LEFT_OUT = ['max_tokens', 'stop', ...REASONING_FIELDS];

/** `fields` are added to the body of this one request. */
type OpenAiRequest = GenerateRequest & { fields?: JsonObject };

interface OpenAiModel extends Model {
  generate(request: OpenAiRequest): Promise<Reply>;
}

export function openAiModel(options: Omit<EndpointOptions, 'timeoutMs'> & GivenHostedSettings): OpenAiModel {
  const { name, onProgress } = options;
  const { reasoningTokens, requestSeconds, extraBody, textTools } = hostedSettings.parse(options);
  const server = { ...options, timeoutMs: requestSeconds * 1000 };
  const chat = { ...openAiEndpoint('chat/completions', server), read: readChat, extra: extraBody };
  const responses = { ...openAiEndpoint('responses', server), read: readResponse, extra: forResponses(extraBody) };
  const dialect: Dialect = { refused: new Set(), demanded: new Set() };

  function prepare(request: OpenAiRequest) {
    const route = request.tools && dialect.toolsNeedResponses ? responses : chat;
    const own = route === chat ? chatBody(name, request, dialect, textTools) : responsesBody(name, request, dialect);
    const fields = Object.entries({ ...own, ...route.extra, ...request.fields });
    const body = Object.fromEntries(fields.filter(([, value]) => value !== null));
    return { ...route, body };
  }

  /** Learns what an error has to teach, and says so where that changes how the model is used. */
  function adapt(error: string, body: JsonObject): void {
    const { toolsNeedResponses } = dialect;
    const field = learnFrom(
      error,
      Object.keys(body).filter((key) => !(key in extraBody)),
      dialect,
    );
    if (field && !QUIETLY_LEFT_OUT.includes(field)) {
      const message = `The server refuses "${field}" for ${name}, so its own default applies.`;
      onProgress?.({ kind: 'warning', message });
    }
    if (dialect.toolsNeedResponses !== toolsNeedResponses) {
      onProgress?.({ kind: 'note', message: `${name} is given its tools through the server's Responses API.` });
    }
  }

  /** What the user must change, where no request like this one can succeed. */
  function adviceOn(error: string, status: number, body: JsonObject): string | undefined {
    if ('input' in body && [404, 405].includes(status)) {
      return `${name} takes tools only there, or without reasoning: set extraBody={"reasoning_effort":"none"}.`;
    }
    if ('tools' in body && refusesTools(error)) {
      return 'Use a model and server that take tools, or set textTools=true to describe them in the prompt.';
    }
    const isOurs = [400, 422].includes(status) && error.split(/\W/).some((word) => Object.hasOwn(extraBody, word));
    return isOurs ? 'Check extraBody.' : undefined;
  }

  async function attempt(request: GenerateRequest): Promise<Completion> {
    const { post, failure, read, body } = prepare(request);
    const { response, text } = await post(body, request.signal);
    const completion = (response.ok ? read(text) : undefined) ?? completionInError(text);
    if (completion) return completion;

    const [error, status] = [errorText(text), statusOf(response, text)];
    const failed = failure(response, error, status);
    if (failed instanceof OverrunError || status === 429) throw failed;
    if ([400, 422].includes(status)) {
      adapt(error, body);
      if (!isDeepStrictEqual(prepare(request).body, body)) return attempt(request);
    }
    const advice = adviceOn(error, status, body);
    throw advice ? new InputError(`${failed.message.split('\n')[0]}\n${advice}`) : failed;
  }

  const complete = (request: GenerateRequest): Promise<Completion> =>
    withRetries(() => attempt(request), { ...options, limitName: 'requestSeconds', signal: request.signal });
  return hostedModel(`openai:${name}`, complete, { reasoningTokens, onProgress });
}
