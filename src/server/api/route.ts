// A route is declared once. Its schemas check its requests, type its answers and make its description.
import { z } from 'zod';
import { InputError, messageOf, OverrunError, suggest } from '../../core/errors.js';
import { isTooDeep, MOST_JSON_DEPTH } from '../../core/json.js';
import type { Visit } from './monitor.js';
import type { Recent } from './recent.js';

export const errorBody = z.object({
  type: z.literal('error').optional(),
  error: z.object({
    message: z.string(),
    type: z.enum(['invalid_request_error', 'server_error']).optional(),
    param: z.string().nullish().describe('The field that is at fault'),
    code: z.string().nullish().describe('Such as context_length_exceeded'),
  }),
});

/** A failure in the form that OpenAI's and Anthropic's clients read. */
export class ApiError extends Error {
  override readonly name = 'ApiError';

  constructor(
    readonly status: number,
    message: string,
    readonly details: { param?: string; code?: string } = {},
  ) {
    super(message);
  }

  get body(): z.output<typeof errorBody> {
    const { param = null, code = null } = this.details;
    const type = this.status < 500 ? 'invalid_request_error' : 'server_error';
    return { type: 'error', error: { message: this.message, type, param, code } };
  }

  get response(): Response {
    return Response.json(this.body, { status: this.status });
  }
}

export function toApiError(error: unknown): ApiError {
  if (error instanceof ApiError) return error;
  if (error instanceof OverrunError) {
    return new ApiError(400, error.message, { param: 'messages', code: 'context_length_exceeded' });
  }
  return new ApiError(error instanceof InputError ? 400 : 500, messageOf(error));
}

/** A request as it came. */
interface Incoming extends Visit {
  method: string;
  headers: Record<string, string>;
  query: URLSearchParams;
  params: Record<string, string>;
  recent: Recent;
  /** Aborts when the client hangs up. */
  signal: AbortSignal;
  /** What to tell the client of an error. It also logs those that were not the client's fault. */
  explain(error: unknown): ApiError;
}

export interface Exchange extends Incoming {
  /** The body's text, and its value before any schema has touched it. */
  text: string;
  given: unknown;
}

export const seconds = (): number => Math.floor(Date.now() / 1000);

interface Description<Body, Result> {
  path: string;
  operationId: string;
  summary: string;
  /** By default a route with a body is a POST, and any other a GET. */
  method?: 'get' | 'post' | 'delete';
  body?: Body;
  /** In place of a body. */
  query?: Body;
  result: Result;
  /** One server-sent event, if it can stream. */
  event?: z.ZodType;
}

export interface Route extends Description<z.ZodType, z.ZodType> {
  method: 'get' | 'post' | 'delete';
  handle(text: string, incoming: Incoming): Promise<Response>;
}

/** Clients that are generated for other languages send null for what is not set. */
export const optional = <Type extends z.ZodType>(type: Type) => type.nullish().transform((given) => given ?? undefined);

const LONGEST_QUOTED_KEY = 100;

type Issue = z.core.$ZodIssue;

/** A union says only "Invalid input". The alternative that was read furthest is the one that was meant. */
function deepest(issue: Issue): Issue {
  const inner = issue.code === 'invalid_union' ? issue.errors.flat().map(deepest) : [];
  const [best] = inner.filter(({ path }) => path.length > 0).sort((a, b) => b.path.length - a.path.length);
  return best ? { ...best, path: [...issue.path, ...best.path] } : issue;
}

function refusal(issue: Issue, schema: z.ZodType): ApiError {
  if (issue.code === 'unrecognized_keys') {
    const key = issue.keys[0]?.slice(0, LONGEST_QUOTED_KEY) ?? '';
    const param = [...issue.path, key].join('.');
    const known = issue.path.length === 0 && schema instanceof z.ZodObject ? Object.keys(schema.shape) : undefined;
    const message = `This server does not take "${param}". ${known ? suggest(key, known) : 'See /openapi.json.'}`;
    return new ApiError(400, message, { param, code: 'unknown_parameter' });
  }
  const param = issue.path.join('.') || undefined;
  const cause = issue.message.replace(/^Invalid input: /, '');
  return new ApiError(400, `${param ? `"${param}"` : 'The body'}: ${cause}.`, { param, code: 'invalid_value' });
}

function jsonIn(text: string): unknown {
  let given: unknown;
  try {
    given = JSON.parse(text);
  } catch (error) {
    throw new ApiError(400, `The body must be JSON. ${messageOf(error)}`);
  }
  if (isTooDeep(given)) throw new ApiError(400, `The body is nested more than ${MOST_JSON_DEPTH} deep.`);
  return given;
}

/** The value as its schema reads it, or a 400 that names the field at fault. */
export function read<Body>(schema: z.ZodType<Body>, given: unknown): Body {
  const result = schema.safeParse(given);
  if (result.success) return result.data;
  const { issues } = result.error;
  // A misspelt field is also a missing one, and the spelling is the better hint.
  throw refusal(deepest(issues.find(({ code }) => code === 'unrecognized_keys') ?? (issues[0] as Issue)), schema);
}

export function route<Result, Body = undefined>(
  description: Description<z.ZodType<Body>, z.ZodType<Result>>,
  answer: (body: Body, exchange: Exchange) => Promise<NoInfer<Result> | Response>,
): Route {
  const { body, query, result, method = body ? 'post' : 'get' } = description;
  const schema = body ?? query;
  return {
    ...description,
    method,
    async handle(text, incoming) {
      const given = body ? jsonIn(text) : Object.fromEntries(incoming.query);
      const answered = await answer((schema && read(schema, given)) as Body, { ...incoming, text, given });
      // Parsing drops every field that the description does not promise.
      return answered instanceof Response ? answered : Response.json(result.parse(answered));
    },
  };
}
