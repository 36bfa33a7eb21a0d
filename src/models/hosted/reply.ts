// What every hosted model does, whatever its protocol: it gets room to reason, and what it wrote becomes a `Reply`.
import { sum } from '../../core/arrays.js';
import { InputError, messageOf, OverrunError } from '../../core/errors.js';
import type { GenerateRequest, Message, Model, Reply } from '../../core/model.js';
import type { OnProgress } from '../../core/progress.js';
import { partsOf, withoutReasoning } from '../../core/reasoning.js';
import { askWithChoices } from '../choices.js';
import { stopInAnswer } from '../markup.js';
import { aliasesOf, withCallsAsText } from '../tools.js';

/** What a hosted model wrote, why it finished, and the token counts that it gave, if any. */
export interface Completion extends Pick<Reply, 'text' | 'toolCalls' | 'refused' | 'opaque'> {
  isCutOff: boolean;
  /** The server said that the model reasoned, or showed how. */
  hasReasoned: boolean;
  input?: unknown;
  output?: unknown;
  /** The part of the prompt that Claude's cache held, which some gateways leave out of `input`. */
  cached?: number;
}

const CHARACTERS_PER_TOKEN = 4;

const wholeTextOf = ({ text, toolCalls }: Pick<Reply, 'text' | 'toolCalls'>): string =>
  withCallsAsText({ role: 'assistant', content: text, toolCalls }).content;

function replyTo(request: GenerateRequest, completion: Completion): Reply {
  const { isCutOff, hasReasoned, refused, opaque, input, output, cached = 0 } = completion;
  // vLLM takes the reasoning out, and leaves the blank line that followed it.
  const text = hasReasoned ? completion.text.replace(/^\s*\n/, '') : completion.text;
  const { back } = aliasesOf(request.tools);
  const toolCalls = (completion.toolCalls ?? []).map((call) => ({ ...call, name: back(call.name) }));
  const whole = wholeTextOf({ text, toolCalls });
  const written = request.tools ? text : whole;
  const end = stopInAnswer(written, request.stop);

  // Where a server gives no counts they are estimated from the text, so that a token budget still ends a run.
  const count = (given: unknown, text: string): number =>
    typeof given === 'number' && given >= 0 ? given : Math.ceil(text.length / CHARACTERS_PER_TOKEN);
  const read = count(input, request.messages.map(({ content }) => content).join('\n'));
  return {
    text: written.slice(0, end),
    ...(request.tools && toolCalls.length > 0 && { toolCalls }),
    stop: isCutOff && end === undefined ? 'length' : 'end',
    ...(refused && { refused }),
    // Servers want reasoning back only in a chat with tools.
    ...(request.tools && opaque && { opaque }),
    usage: {
      input: cached > read ? read + cached : read,
      output: count(output, whole),
    },
  };
}

/** Tokenizers merge nothing across a word's edge. Chinese and Japanese have no edges, and are cut as coarsely as any does. */
const PIECE =
  /\p{sc=Han}{1,3}|[\p{sc=Hira}\p{sc=Kana}]{1,6}|[^\n\p{L}\p{N}]?(?:(?![\p{sc=Han}\p{sc=Hira}\p{sc=Kana}])[\p{L}\p{M}])+(?:['’]\p{Ll}+)?|\p{N}{1,3}|[^\s\p{L}\p{N}]+/gu;
/** Gemma and Gemini have a token for each common HTML tag, and many models have some of their own. */
const TAG = /<\/?\w+>/g;
/** Ollama's smallest context is 2,048 tokens, of which it keeps half. A lower count is a server's poor bookkeeping. */
const FEWEST_KEPT = 1000;
const MARGIN = 0.9;

/** Fewer tokens than any model makes of these messages. Templates may leave out earlier reasoning. */
function fewestTokens(messages: readonly Message[]): number {
  const texts = messages.map(({ role, content }) => (role === 'assistant' ? withoutReasoning(content) : content));
  return Math.floor(MARGIN * sum(texts.map((text) => text.replace(TAG, ' ').match(PIECE)?.length ?? 0)));
}

/** The server read only a part of the prompt. */
export class CutPromptError extends Error {}

/** Ollama drops what does not fit its context, and answers as if nothing had happened. */
function checkWholePrompt(name: string, { messages }: GenerateRequest, { input, cached = 0 }: Completion): void {
  if (typeof input !== 'number' || input < FEWEST_KEPT) return;
  if (input + cached >= fewestTokens(messages)) return;
  throw new CutPromptError(
    `The server of ${name} cut the prompt short: it counted fewer tokens than the text must have. ` +
      'Give the model a longer context; for Ollama, start it with a higher OLLAMA_CONTEXT_LENGTH.',
  );
}

/** Tokens that frame a reply and each of its calls, and have no text. */
const FRAMING = { reply: 16, call: 64 };

/** More tokens than a model spends on this. A digit, a mark or a rare byte may be a token, but letters go in pairs. */
function mostTokens(completion: Completion): number {
  const pieces = Buffer.byteLength(wholeTextOf(completion).replace(/ ?[a-z]{2}/gi, '.'));
  return pieces + FRAMING.reply + FRAMING.call * (completion.toolCalls?.length ?? 0);
}

/** Some servers, such as Anthropic's, say nothing of reasoning but count more tokens than the text can have. */
function showsReasoning(completion: Completion): boolean {
  const { text, hasReasoned, isCutOff, output } = completion;
  // A long run of white space is a reply that rambles.
  const isHidden = Number(output) > mostTokens(completion) || (isCutOff && /^\s{0,4}$/.test(wholeTextOf(completion)));
  return hasReasoned || isHidden || partsOf(text).some(({ isReasoning }) => isReasoning);
}

const LEAST_ROOM = 256;
const ASKS_TOO_MUCH = /max_?(completion_|output_?|new_)?tokens|too large/i;

const asksTooMuch = (error: unknown): boolean =>
  error instanceof OverrunError || (!(error instanceof InputError) && ASKS_TOO_MUCH.test(messageOf(error)));

/**
 * A `Model` from the means to complete one request. Servers count reasoning within `maxTokens`, which callers choose
 * for the answer alone. So a model that is seen to reason gets `reasoningTokens` more, and any other keeps its limit.
 */
export function hostedModel(
  name: string,
  complete: (request: GenerateRequest) => Promise<Completion>,
  { reasoningTokens, onProgress }: { reasoningTokens: number; onProgress?: OnProgress },
): Model {
  let reasons = false;

  /** A server whose context or replies are shorter refuses before it does any work, so less is tried. */
  async function completeWith(room: number, request: GenerateRequest): Promise<Completion> {
    const maxTokens = request.maxTokens && request.maxTokens + room;
    // A server would look for stop strings in the reasoning too.
    return complete({ ...request, maxTokens, stop: undefined }).catch((error) => {
      if (room === 0 || !maxTokens || !asksTooMuch(error)) throw error;
      return completeWith(room > LEAST_ROOM ? Math.floor(room / 2) : 0, request);
    });
  }

  async function answer(request: GenerateRequest): Promise<Reply> {
    const hadRoom = reasons;
    const completion = await (hadRoom ? completeWith(reasoningTokens, request) : complete(request));
    checkWholePrompt(name, request, completion);
    const reply = replyTo(request, completion);
    if (hadRoom || reasoningTokens === 0 || !(reasons || showsReasoning(completion))) return reply;

    const message = `${name} reasons, so each reply may take ${reasoningTokens} more tokens (reasoningTokens).`;
    if (!reasons) onProgress?.({ kind: 'note', message });
    reasons = true;
    const mayHaveStoppedEarly = request.stop?.length && !withoutReasoning(wholeTextOf(reply));
    if (reply.stop === 'end' && !mayHaveStoppedEarly) return reply;
    const { usage, ...again } = await answer(request);
    return { ...again, usage: { input: usage.input + reply.usage.input, output: usage.output + reply.usage.output } };
  }

  return { name, generate: (request) => askWithChoices(request, answer) };
}
