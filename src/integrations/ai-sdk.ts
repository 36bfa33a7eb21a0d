/**
 * Middleware for the AI SDK, 6 and 7. It sees single model calls, so it marks each tool call with its task's recall.
 * The SDK hands that mark back in the next step's prompt, which tells tasks apart however alike their text is.
 */

import { fieldsOf } from '../core/json.js';
import type { Memory } from '../memory/types.js';
import { beforeTask, instructedPrompt, type Part, type PromptMessage, partsOf, taskIndex, taskText } from './prompt.js';
import { type StreamPart, watchStream } from './stream.js';
import { type DropInOptions, type Offer, type Task, type TaskOptions, type TaskRecall, Tasks } from './task.js';

export { type EpisodeLanguageModel, forAiSdk } from './for-ai-sdk.js';
export type { DropInOptions, TaskOptions, TaskRecall };

interface Params extends Offer {
  prompt: readonly PromptMessage[];
  providerOptions?: Record<string, unknown>;
  abortSignal?: AbortSignal;
}

interface Marked {
  providerMetadata?: Record<string, unknown>;
}

type ReplyPart = StreamPart & Marked;

export interface MemoryMiddleware {
  /** AI SDK 6 asks for this, and 7 takes any. */
  readonly specificationVersion: 'v3';
  wrapGenerate<P extends Params, R extends Marked & { content: readonly ReplyPart[] }>(call: {
    params: P;
    model: { modelId?: string; doGenerate(params: P): PromiseLike<R> };
  }): Promise<R>;
  wrapStream<P extends Params, R extends { stream: object }>(call: {
    params: P;
    model: { modelId?: string; doStream(params: P): PromiseLike<R> };
  }): Promise<R>;
}

/** Tasks between two steps. One that is pushed out is recalled again by its id. */
const MOST_OPEN_TASKS = 1000;

function mark<T extends Marked>(target: T, seasoned: object): T {
  return { ...target, providerMetadata: { ...target.providerMetadata, seasoned } };
}

/** A gateway would pass ids, scopes and units on to the provider. */
function unmark<T extends { providerOptions?: Record<string, unknown> }>(target: T): T {
  if (!target.providerOptions || !('seasoned' in target.providerOptions)) return target;
  const { seasoned: _, ...others } = target.providerOptions;
  return { ...target, providerOptions: Object.keys(others).length > 0 ? others : undefined };
}

function withMemory<P extends Params>(params: P, { text = '', instructions }: Partial<Task> = {}): P {
  const prompt = params.prompt.map((message) =>
    typeof message.content === 'string' ? message : { ...message, content: message.content.map(unmark) },
  );
  return unmark({ ...params, prompt: instructedPrompt(beforeTask(prompt, text), instructions) });
}

/** The recall's id, where an earlier step of this task left it. */
function markIn(prompt: readonly PromptMessage[]): string | undefined {
  const work = prompt.slice(taskIndex(prompt) + 1).flatMap(partsOf);
  const { id } = fieldsOf(work.findLast((part) => part.providerOptions?.seasoned)?.providerOptions?.seasoned);
  return typeof id === 'string' ? id : undefined;
}

function markCall<T extends ReplyPart>(part: T, { recall }: Task): T {
  return part.type === 'tool-call' ? mark(part, { id: recall.id }) : part;
}

/**
 * Gives the agent lessons and any live instructions from `memory`, and records what it does.
 * @example
 * const model = wrapLanguageModel({ model: yourModel, middleware: memoryMiddleware(memory) });
 * await generateText({ model, prompt, providerOptions: { seasoned: { id: messageId, unit: userId } } });
 */
export function memoryMiddleware(memory: Memory, options: DropInOptions = {}): MemoryMiddleware {
  const tasks = new Tasks(memory, options);
  const open = new Map<string, { task: Task; asked: string }>();

  /** A step goes on with an open task only if it asks just the same. Anything else is for the memory to judge. */
  async function startStep({ prompt, providerOptions, ...offer }: Params) {
    const given = tasks.optionsOf(providerOptions?.seasoned, 'providerOptions.seasoned');
    const id = given.id ?? markIn(prompt) ?? crypto.randomUUID();
    const key = JSON.stringify([given.scope, id, given.unit, given.conversation, given.alsoRead, given.choices]);
    const start = taskIndex(prompt);
    const known = start < prompt.length - 1 ? open.get(key) : undefined;
    // A long loop may have been trimmed of the user's message.
    const asked = given.task ?? (known && start === -1 ? known.asked : taskText(prompt));
    const task = known?.asked === asked ? known.task : await tasks.start(prompt, { ...given, id }, offer);
    if (!task) return undefined;
    return {
      task,
      end(content: readonly Part[]): void {
        tasks.record(task, prompt, content);
        // A step that failed before it said anything may be tried again.
        if (content.length === 0) return;
        open.delete(key);
        if (content.some(({ type }) => type === 'tool-call')) open.set(key, { task, asked });
        const [oldest] = open.keys();
        if (oldest !== undefined && open.size > MOST_OPEN_TASKS) open.delete(oldest);
      },
    };
  }

  /** Calls the model with the task's lessons. A call that fails still records the results of the tools before it. */
  async function call<P extends Params, R>(
    params: P,
    modelId: string | undefined,
    send: (params: P) => PromiseLike<R>,
  ) {
    const step = await startStep({ ...params, modelId });
    try {
      return { step, result: await send(withMemory(params, step?.task)) };
    } catch (error) {
      step?.end([]);
      throw error;
    }
  }

  return {
    specificationVersion: 'v3',

    async wrapGenerate({ params, model }) {
      const { step, result } = await call(params, model.modelId, (asked) => model.doGenerate(asked));
      if (!step) return result;
      step.end(result.content);
      return mark({ ...result, content: result.content.map((part) => markCall(part, step.task)) }, step.task.recall);
    },

    async wrapStream({ params, model }) {
      const { step, result } = await call(params, model.modelId, (asked) => model.doStream(asked));
      if (!step) return result;
      const stream = watchStream(result.stream as ReadableStream<ReplyPart>, {
        signal: params.abortSignal,
        onReply: step.end,
        pass: (part) => (part.type === 'finish' ? mark(part, step.task.recall) : markCall(part, step.task)),
      });
      return { ...result, stream };
    },
  };
}

/**
 * The recall behind a reply. It is undefined if the prompt had no text to recall by.
 * @example
 * const recall = recallOf(await result.providerMetadata);
 */
export function recallOf(providerMetadata: Record<string, unknown> | undefined): TaskRecall | undefined {
  return providerMetadata?.seasoned as TaskRecall | undefined;
}
