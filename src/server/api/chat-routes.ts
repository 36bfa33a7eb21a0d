// The routes of a model. A chat gets its notes on the way there, and its id and record on the way back.
import { z } from 'zod';
import { at } from '../../core/arrays.js';
import type { Instructions } from '../../core/instructions.js';
import { fieldsOf, type JsonObject } from '../../core/json.js';
import type { Warn } from '../../core/progress.js';
import type { Loaded } from '../../loop/adapters.js';
import { matchChoice, withChoicesListed } from '../../models/choices.js';
import { Chat, instructedBody, unmarked } from './chat.js';
import { anyChat, startTask, type Task, type TaskOptions } from './chat-task.js';
import { update } from './json-edits.js';
import { type ServedMemory, scopesFor } from './memory-routes.js';
import { Heard, isCutOff, messages, PROTOCOLS, type Protocol, responses } from './protocols.js';
import { type Editor, relay, type Shapes, type Upstream } from './relay.js';
import { type Exchange, type Route, route, seconds } from './route.js';
import { studentsReply, withVersion } from './versions.js';

function editorFor(
  protocol: Protocol,
  task: Task | undefined,
  choices: readonly string[] | undefined,
  savedTokens?: number,
): Editor {
  const heard = new Heard();
  const matched = (text: unknown): unknown => (choices && typeof text === 'string' ? matchChoice(text, choices) : text);
  return {
    edit(given, isEvent) {
      // A reply that was cut off may be the start of a longer choice.
      const data = isEvent || isCutOff(given) ? given : update(given, protocol.texts, matched);
      if (task) protocol.hear(data, heard);
      return task?.stamp(data, isEvent) ?? data;
    },
    end: () => task?.record(heard.messages, savedTokens),
  };
}

const modelsRoute = {
  path: '/v1/models',
  operationId: 'listModels',
  summary: 'Name the model that is served',
  result: z.object({
    object: z.literal('list'),
    data: z.array(z.object({ id: z.string(), object: z.literal('model'), created: z.int(), owned_by: z.string() })),
  }),
};

const anything = z.looseObject({});
const stored = `${responses.path}/{id}`;

/** A hosted model's further routes, in which the memory has no part. An embedding's model is the client's to name. */
const PASSED = [
  { path: '/v1/embeddings', operationId: 'createEmbedding', body: anything },
  { path: `${messages.path}/count_tokens`, operationId: 'countMessageTokens', body: anything, isOurModel: true },
  { path: `${responses.path}/input_tokens`, operationId: 'countInputTokens', body: anything, isOurModel: true },
  { path: `${responses.path}/compact`, operationId: 'compactResponse', body: anything, isOurModel: true },
  { path: stored, operationId: 'getResponse' },
  { path: stored, operationId: 'deleteResponse', method: 'delete' as const },
  { path: `${stored}/cancel`, operationId: 'cancelResponse', method: 'post' as const },
  { path: '/v1/conversations', operationId: 'createConversation', body: anything },
];

export const modelPaths = [modelsRoute, ...PROTOCOLS, ...PASSED].map(({ path }) => path);

function passedRoutes({ name, pass }: Upstream): Route[] {
  if (!pass) return [];
  return PASSED.map(({ isOurModel, ...description }) =>
    route({ ...description, summary: 'Passed on to the hosted model', result: anything }, async (_, exchange) => {
      const [asked, own] = [exchange.params.id, unmarked(exchange.params.id)];
      const path = description.path.replace('{id}', () => String(own));
      const given = description.body && fieldsOf(exchange.given);
      const protocol = path.startsWith(messages.path) ? messages : responses;
      const body = given && isOurModel ? { ...new Chat(protocol, given).body, model: name } : given;
      // A response that is fetched again, as one in the background is, keeps the id that can be rewarded.
      const edit: Editor['edit'] = (data, isEvent) =>
        update(data, isEvent ? 'response.id' : 'id', (id) => (id === own ? asked : id));
      return relay(await pass(path, body, exchange), exchange, { edit });
    }),
  );
}

export interface ChatOptions {
  memory?: ServedMemory;
  /** A run's. Text follows the first user message, where a run puts its guidance. A version's replace any others. */
  instructions?: string | Instructions;
  warn: Warn;
}

export function modelRoutes(model: Upstream, { memory, instructions, warn }: ChatOptions): Route[] {
  async function answer(protocol: Protocol, options: TaskOptions, exchange: Exchange): Promise<Response> {
    const chat = new Chat(protocol, fieldsOf(exchange.given));
    // What is refused anyway must not be embedded and stored first.
    if (memory) await model.check?.({ protocol, body: chat.body }, exchange);
    const { body: asGiven } = chat;
    const task = memory && (await startTask(chat, options, exchange, { served: memory, warn }));
    const { choices } = options;
    // A chat that the upstream keeps got them with its first request.
    if (typeof instructions === 'string' && instructions.trim() && !chat.body.previous_response_id)
      chat.add(chat.turns[0], instructions, 'after');
    // A hosted model cannot be held to the choices, so it is shown them.
    if (choices && model.pass && withChoicesListed(chat.messages, choices))
      chat.add(chat.turns.at(-1), at(withChoicesListed([], choices) ?? [], 0).content, 'after');

    async function answerWith(version: Loaded): Promise<Response> {
      const outgoing = { protocol, body: asGiven, choices };
      const sure = memory && !task?.isInstructed && (await studentsReply(memory, version, chat, outgoing, exchange));
      if (sure) return relay(sure.reply, exchange, editorFor(protocol, task, choices, sure.tokens));

      exchange.callModel(model.name, protocol === messages ? 'anthropic' : 'openai');
      const editor = task || choices ? editorFor(protocol, task, choices) : undefined;
      const { adapter, hold } = version;
      const shown = version.instructions ?? (typeof instructions === 'string' ? undefined : instructions);
      const send = (body: JsonObject) =>
        model.answer(
          { protocol, body: instructedBody(protocol, body, shown), prior: task?.prior, adapter, hold },
          exchange,
        );
      try {
        const reply = await send(chat.body);
        const isRefused = (memory || choices) && reply.status === 400 && 'text' in reply;
        const mended = isRefused && protocol.mend?.(chat.body, chat.turns.at(-1) ?? 0, reply.text);
        return relay(mended ? await send(mended) : reply, exchange, editor);
      } catch (error) {
        editor?.end?.();
        throw error;
      }
    }
    const versions = memory?.versions;
    if (!versions) return answerWith({});
    // A chat with no task has no recall to draw by.
    const { scope } = scopesFor(options, memory);
    return withVersion(
      versions,
      task?.serving ?? { scope, version: versions.schedule.liveIn(scope) },
      warn,
      answerWith,
    );
  }

  const chatRoute = ([protocol, shapes]: [Protocol, Shapes]): Route => {
    const { path, operationId, summary } = protocol;
    const described = { path, operationId, summary, ...shapes };
    const served = route({ ...described, body: anyChat }, ({ seasoned = {} }, exchange) =>
      answer(protocol, seasoned, exchange),
    );
    return { ...served, ...described };
  };
  const listed = { id: model.name, object: 'model' as const, created: seconds(), owned_by: 'seasoned' };
  return [
    ...[...model.speaks].map(chatRoute),
    ...passedRoutes(model),
    route(modelsRoute, async () => ({ object: 'list' as const, data: [listed] })),
  ];
}
