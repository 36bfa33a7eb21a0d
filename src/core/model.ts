// Models and embedders, and the messages, requests and replies that pass to and from them.
/** Turns texts into vectors that lie close together when the texts mean much the same. */
export interface Embedder {
  /** Kept with a store's vectors, since those of two models cannot be compared. */
  readonly name: string;
  /** One unit vector for each text, in order, all of one dimension. */
  embed(texts: readonly string[], options?: EmbedOptions): Promise<Float32Array[]>;
}

export interface EmbedOptions {
  signal?: AbortSignal;
  /** When the caller stops waiting, on the clock of `performance.now()`. Work without one can wait. */
  deadline?: number;
}

/**
 * What a server attached to a reply or a call and wants back with it, such as reasoning or its signature. An episode
 * sends it back by itself, and keeps it from the environment and from every record.
 */
export type Opaque = Record<string, unknown>;

export interface ToolCall {
  id?: string;
  name: string;
  /** An object, or the text of a call that could not be read. */
  arguments: unknown;
  opaque?: Opaque;
}

/** A schema is JSON Schema, one of Zod's, or the AI SDK's. A `Model` is always given JSON Schema. */
export interface ToolDescription {
  description?: string | ((context: never) => unknown);
  inputSchema?: object;
  /** Guides a model that imagines the result. */
  outputSchema?: object;
}

export type ToolDescriptions = Readonly<Record<string, ToolDescription>>;

export interface Message {
  role: 'system' | 'user' | 'assistant' | 'tool';
  content: string;
  /** On an assistant message: the tools it calls. */
  toolCalls?: ToolCall[];
  /** On a tool message: the call it answers. */
  toolCallId?: string;
  /** On a tool message: the tool's name. */
  name?: string;
  /** On a tool message in a record: a model made this result up. Models are not shown the mark. */
  imagined?: true;
  /** On an assistant message: that of its reply. */
  opaque?: Opaque;
}

/** A finished chat to imitate. An assistant message with `weight: 0` is context only. */
export interface Conversation {
  messages: (Message & { weight?: 0 | 1 })[];
  /** Function descriptions in OpenAI's form, for the chat template. */
  tools?: object[];
}

export interface Sampling {
  /** 0 is greedy. Default 1. */
  temperature?: number;
  topP?: number;
  topK?: number;
  maxTokens?: number;
}

export interface GenerateRequest extends Sampling {
  messages: readonly Message[];
  /** Limits the reply to one of these strings. A model that cannot be constrained is shown the list instead. */
  choices?: readonly string[];
  /**
   * A probability for each of the `choices`, by which a local model's own are multiplied, token by token: a token that
   * starts several choices takes the largest of theirs. Such a reply is not for training.
   */
  prior?: readonly number[];
  /** A JSON Schema that the reply is held to; `{ type: 'object' }` is JSON mode. Such a reply is not for training. */
  schema?: object;
  /** What it may call, by name. With these, a choice may be a call, written as `{"name":…,"arguments":{…}}`. */
  tools?: ToolDescriptions;
  /** The reply ends before the first of these strings. */
  stop?: readonly string[];
  seed?: number;
  signal?: AbortSignal;
}

/** More choices than this are too many to list in a prompt, on a screen or in a record. */
export const MOST_LISTED_CHOICES = 1000;

/** Tokens read and written. */
export interface Usage {
  input: number;
  output: number;
}

/** The token ids behind a reply, exactly as they were sampled. */
export interface Generation {
  context: readonly number[];
  tokens: readonly number[];
  temperature: number;
  /** The token sequences that sampling was limited to. */
  choices?: readonly (readonly number[])[];
  /** The sampler's log-probability of each token. Absent where the text was not sampled in this context. */
  logprobs?: readonly number[];
}

export interface Reply {
  text: string;
  /** Only if the request had tools. Nothing has been run or checked, and `text` is what was said besides. */
  toolCalls?: ToolCall[];
  /** `length` means that the reply was cut off. */
  stop: 'end' | 'length';
  /** The server says that the model declined, or that a filter stopped it. */
  refused?: true;
  opaque?: Opaque;
  usage: Usage;
  /** The messages that the model really read, where they differ from the request's. */
  sent?: readonly Message[];
  /** From local models only. */
  generation?: Generation;
}

export interface Model {
  readonly name: string;
  generate(request: GenerateRequest): Promise<Reply>;
}

/** Adds a paragraph to the first or last user message, or adds a user message where there is none. */
export function addToPrompt(
  messages: readonly Message[],
  text: string,
  which: 'first' | 'last',
  place: 'before' | 'after' = 'after',
): Message[] {
  const isUser = (message: Message): boolean => message.role === 'user';
  const target = which === 'first' ? messages.findIndex(isUser) : messages.findLastIndex(isUser);
  if (target === -1) return [...messages, { role: 'user', content: text }];
  const joined = (content: string): string => (place === 'before' ? `${text}\n\n${content}` : `${content}\n\n${text}`);
  return messages.map((message, index) =>
    index === target ? { ...message, content: joined(message.content) } : message,
  );
}

/** Where the earliest of the stop strings starts, if any is in the text. */
export function firstStop(text: string, stops: readonly string[] = []): number | undefined {
  const found = stops.filter((stop) => stop !== '' && text.includes(stop)).map((stop) => text.indexOf(stop));
  return found.length > 0 ? Math.min(...found) : undefined;
}

/** Is told why a writer's reply to a request could not be used or, with no request, a part of its last reply. */
export type OnRefusal = (reason: string, request?: GenerateRequest) => void;
