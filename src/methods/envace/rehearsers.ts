// The rehearser is middleware in one of three places: before the real tools, beside them, and instead of them.
import { at } from '../../core/arrays.js';
import type { Task } from '../../core/environment.js';
import type { ModelCall } from '../../core/episode.js';
import { messageOf, OverrunError, unlessOverrun } from '../../core/errors.js';
import type { GenerateRequest, ToolCall } from '../../core/model.js';
import { fill } from '../../core/text.js';
import { callKey, faultOfCall, resultText } from '../../core/tools.js';
import { readCalls } from '../../models/read-calls.js';
import type { Middleware, MiddlewareContext, MiddlewareFactory } from '../../rollout/attempt.js';
import { imaginedTurns, type RehearserOptions, rehearse } from '../../rollout/rehearsal.js';
import { type IsFailure, imaginedText } from './results.js';

/** How the actor is shown a result that it has only imagined. */
const prompts = {
  imagined:
    'IMAGINED, not real. Nothing has been run, and you expect: {result}\nMake the call again to run it, or do something else.',
  compactImagined: 'Imagined: {result}',
  unreadable: 'nothing that could be read',
};

export type Options = RehearserOptions & { callsPerReply: number; vetoes: number | undefined; isFailure: IsFailure };

/** A call that the actor has made, and whose result is still to be imagined. */
interface PendingCall {
  key: string;
  request: GenerateRequest;
  reply: ModelCall;
  position: number;
}

const keysOf = ({ toolCalls = [] }: Pick<ModelCall, 'toolCalls'>): string => toolCalls.map(callKey).join();

/** What each of a reply's calls is expected to return, as text, and whether that is a failure. The rehearser's overrun gives undefined. */
async function predict(context: MiddlewareContext, request: GenerateRequest, reply: ModelCall, options: Options) {
  const { text, toolCalls = [] } = reply;
  if (toolCalls.length > options.callsPerReply) return undefined;
  const faults = await Promise.all(toolCalls.map((call) => faultOfCall(call, request.tools ?? {})));
  const sound = toolCalls.filter((_, position) => !faults[position]);
  const results = toolCalls.map(async (call, position) => {
    const error = faults[position];
    if (error) return { shown: resultText({ error }), fails: true };
    const rehearsal = await rehearse(context, request, { text, toolCalls: sound }, sound.indexOf(call), options);
    const [{ result }, said] = [rehearsal, imaginedText(rehearsal)];
    const shown = result === undefined ? prompts.unreadable : resultText(result);
    return { shown, fails: said !== undefined && options.isFailure(said) };
  });
  return Promise.all(results).catch(unlessOverrun);
}

/**
 * Takes a call that is expected to fail out of the choices, and asks again. The actor need not read anything. Where every
 * candidate is expected to fail, nothing speaks for a later one, so the actor's first is made.
 */
async function vetoing(
  context: MiddlewareContext,
  options: Options,
  ...[request, next]: Parameters<Middleware['reply']>
) {
  const { vetoes = 0 } = options;
  let choices = request.choices ?? [];
  const vetoed: ModelCall[] = [];
  do {
    const candidate = await next({ ...request, choices });
    const results = candidate.toolCalls && (await predict(context, request, candidate, options));
    if (!results?.some(({ fails }) => fails)) return candidate;
    vetoed.push(candidate);
    choices = choices.filter((choice) => keysOf(readCalls(choice, request.tools ?? {})) !== keysOf(candidate));
  } while (vetoed.length <= vetoes && choices.length > 0);
  return at(vetoed, 0);
}

/** Tries a reply out, shows the actor what it expects to come of it, and asks again for the reply that counts. */
export function lookingAhead(options: Options): MiddlewareFactory {
  const frame = options.compact ? prompts.compactImagined : prompts.imagined;
  return (context) => ({
    async reply(request, next) {
      if (options.vetoes !== undefined && request.choices) return vetoing(context, options, request, next);
      const candidate = await next(request);
      const results = candidate.toolCalls && (await predict(context, request, candidate, options));
      if (!results) return candidate;
      const shown = results.map(({ shown }) => fill(frame, { result: shown || '""' }));
      const messages = [...request.messages, ...imaginedTurns(candidate, shown)];
      const committed = (await next({ ...request, messages }).catch(unlessOverrun)) ?? candidate;
      // Only a call that is made has a real result to learn from.
      if (keysOf(committed) !== keysOf(candidate)) await predict(context, request, committed, options);
      return committed;
    },
  });
}

/** Predicts each real result and tells nobody, so that the rehearser can be scored. */
export function watching(options: Options): MiddlewareFactory {
  return (context) => ({
    async reply(request, next) {
      const reply = await next(request);
      await predict(context, request, reply, options);
      return reply;
    },
  });
}

/** Writes every result. A bad call or an unreadable result ends the episode, and both roles share the loss. */
export function standingIn(task: Task, options: Options): MiddlewareFactory {
  return (context) => {
    let latest: GenerateRequest = { messages: [{ role: 'user', content: task.prompt }] };
    // These come from all chats, since an agent may hold several at once.
    const unanswered: PendingCall[] = [];

    async function resultOf(call: ToolCall): Promise<unknown> {
      const place = unanswered.findIndex(({ key }) => key === callKey(call));
      // An environment may also call a tool of its own accord.
      const unasked = { request: latest, reply: { text: '', toolCalls: [call] }, position: 0 };
      const { request, reply, position } = place === -1 ? unasked : at(unanswered.splice(place, 1), 0);
      const { result } = await rehearse(context, request, reply, position, options);
      if (result !== undefined) return result;
      throw new OverrunError('rehearsal', `The imagined result of ${call.name} could not be read.`);
    }

    return {
      async reply(asked, next) {
        const answered = await next(asked);
        const { toolCalls = [] } = answered;
        latest = asked;
        unanswered.push(
          ...toolCalls.map((call, position) => ({ key: callKey(call), request: asked, reply: answered, position })),
        );
        const faults = await Promise.all(toolCalls.map((call) => faultOfCall(call, asked.tools ?? {})));
        if (toolCalls.length > options.callsPerReply) {
          faults.push(`A reply made more than ${options.callsPerReply} calls (callsPerReply).`);
        }
        for (const fault of faults) if (fault) context.abandon(fault);
        return answered;
      },
      imagine: (call) =>
        resultOf(call).catch((error) => {
          // An agent's loop may swallow what a tool throws.
          if (error instanceof OverrunError) context.abandon(messageOf(error));
          throw error;
        }),
    };
  };
}
