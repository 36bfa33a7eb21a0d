// The rehearser's three places in an episode: before the real tools, beside them, and instead of them.
import { at } from '../../core/arrays.js';
import { callKey, resultText } from '../../core/call-text.js';
import type { Task } from '../../core/environment.js';
import type { ModelCall } from '../../core/episode.js';
import { messageOf, OverrunError, unlessOverrun } from '../../core/errors.js';
import type { GenerateRequest, ToolCall } from '../../core/model.js';
import { fill } from '../../core/templates.js';
import { faultOfCall } from '../../core/tools.js';
import type { Backstage, Understudy } from '../../runs/attempt.js';
import { imaginedTurns, type RehearserOptions, rehearse } from '../../runs/rehearsal/rehearser.js';
import { prompts } from './prompts.js';

export type Options = RehearserOptions & { callsPerReply: number };
type Casting = (backstage: Backstage) => Understudy;

interface Asking {
  key: string;
  request: GenerateRequest;
  reply: ModelCall;
  position: number;
}

const keysOf = ({ toolCalls = [] }: ModelCall): string => toolCalls.map(callKey).join();

/** What each of a reply's calls is expected to return, as text. The rehearser's overrun gives undefined. */
async function predict(backstage: Backstage, request: GenerateRequest, reply: ModelCall, options: Options) {
  const { text, toolCalls = [] } = reply;
  if (toolCalls.length > options.callsPerReply) return undefined;
  const faults = await Promise.all(toolCalls.map((call) => faultOfCall(call, request.tools ?? {})));
  const sound = toolCalls.filter((_, position) => !faults[position]);
  const results = toolCalls.map(async (call, position) => {
    const error = faults[position];
    if (error) return resultText({ error });
    const { result } = await rehearse(backstage, request, { text, toolCalls: sound }, sound.indexOf(call), options);
    return result === undefined ? prompts.unreadable : resultText(result);
  });
  return Promise.all(results).catch(unlessOverrun);
}

/** Tries a reply out, shows the actor what it expects to come of it, and asks again for the reply that counts. */
export function lookingAhead(options: Options): Casting {
  const frame = options.compact ? prompts.compactImagined : prompts.imagined;
  return (backstage) => ({
    async reply(request, next) {
      const candidate = await next(request);
      const results = candidate.toolCalls && (await predict(backstage, request, candidate, options));
      if (!results) return candidate;
      const shown = results.map((result) => fill(frame, { result: result || '""' }));
      const messages = [...request.messages, ...imaginedTurns(candidate, shown)];
      const committed = (await next({ ...request, messages }).catch(unlessOverrun)) ?? candidate;
      // Only a call that is made has a real result to learn from.
      if (keysOf(committed) !== keysOf(candidate)) await predict(backstage, request, committed, options);
      return committed;
    },
  });
}

/** Predicts each real result and tells nobody, so that the rehearser can be scored. */
export function watching(options: Options): Casting {
  return (backstage) => ({
    async reply(request, next) {
      const reply = await next(request);
      await predict(backstage, request, reply, options);
      return reply;
    },
  });
}

/** Writes every result. A bad call or an unreadable result ends the episode, and both roles share the loss. */
export function standingIn(task: Task, options: Options): Casting {
  return (backstage) => {
    let latest: GenerateRequest = { messages: [{ role: 'user', content: task.prompt }] };
    /** Of all chats, since an agent may hold several at once. */
    const unanswered: Asking[] = [];

    async function resultOf(call: ToolCall): Promise<unknown> {
      const place = unanswered.findIndex(({ key }) => key === callKey(call));
      // An environment may also call a tool of its own accord.
      const unasked = { request: latest, reply: { text: '', toolCalls: [call] }, position: 0 };
      const { request, reply, position } = place === -1 ? unasked : at(unanswered.splice(place, 1), 0);
      const { result } = await rehearse(backstage, request, reply, position, options);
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
        for (const fault of faults) if (fault) backstage.abandon(fault);
        return answered;
      },
      imagine: (call) =>
        resultOf(call).catch((error) => {
          // An agent's loop may swallow what a tool throws.
          if (error instanceof OverrunError) backstage.abandon(messageOf(error));
          throw error;
        }),
    };
  };
}
