/** A Mastra processor. It changes only the prompt that goes to the model, so no recalled text is saved in a thread. */

import { fieldsOf } from '../core/json.js';
import type { ToolDescription } from '../core/model.js';
import { describeTools } from '../core/tools.js';
import type { Memory } from '../memory/types.js';
import { beforeTask, instructedPrompt, type Part, type PromptMessage, taskText } from './prompt.js';
import { type StreamPart, watchStream } from './stream.js';
import { type DropInOptions, type Offer, type Task, type TaskOptions, type TaskRecall, Tasks } from './task.js';

export type { DropInOptions, TaskOptions, TaskRecall };

const OPTIONS_KEY = 'seasoned';
const RECALL_KEY = 'seasoned.recall';
/** Where Mastra puts a run's thread. */
const THREAD_KEY = 'MastraMemory';

interface RequestContext {
  get(key: string): unknown;
  set(key: string, value: unknown): void;
}

interface Chunk {
  type: string;
  payload: unknown;
}

/** Mastra makes it afresh for each run of an agent. */
interface RunState {
  started?: boolean;
  task?: Task;
  /** The user's message that the lessons go with. Others may arrive during the run. */
  asked?: string;
  prompt?: readonly PromptMessage[];
  offer?: Offer;
}

interface InputStep<Model> {
  model: Model;
  state: Record<string, unknown>;
  tools?: Record<string, unknown>;
  activeTools?: string[];
  structuredOutput?: { schema?: { '~standard': { jsonSchema: { input(options: { target: string }): unknown } } } };
}

/** A tool's schema may be of a kind that has no JSON form, which must not stop the agent. */
function describe(name: string, tool: unknown): NonNullable<Offer['tools']>[number] {
  const { description, parameters, inputSchema = parameters } = fieldsOf(tool);
  try {
    return { name, ...describeTools({ [name]: { description, inputSchema } as ToolDescription })[name] };
  } catch {
    return { name };
  }
}

function offerIn({ model, tools = {}, activeTools = Object.keys(tools), structuredOutput }: InputStep<object>): Offer {
  const schema = structuredOutput?.schema?.['~standard'].jsonSchema.input({ target: 'draft-07' });
  const { modelId } = model as Pick<Offer, 'modelId'>;
  return {
    responseFormat: { type: 'json', schema },
    tools: activeTools.map((name) => describe(name, tools[name])),
    modelId,
  };
}

export interface MemoryProcessor {
  readonly id: 'seasoned-memory';
  processInputStep<Model extends object>(step: InputStep<Model>): { model: Model };
  processLLMRequest<M extends PromptMessage>(step: {
    prompt: M[];
    state: Record<string, unknown>;
    requestContext?: RequestContext;
  }): Promise<{ prompt: M[] }>;
  processLLMResponse(step: { chunks: readonly Chunk[]; state: Record<string, unknown> }): void;
}

function toParts({ type, payload }: Chunk): Part[] {
  const { text, toolCallId, toolName, args, result, providerExecuted }: Partial<Part> & Record<string, unknown> =
    fieldsOf(payload);
  if (type === 'text-delta') return [{ type: 'text', text }];
  if (type === 'tool-call') return [{ type, toolCallId, toolName, input: args }];
  // The results of the agent's own tools come in the next step's prompt.
  return type === 'tool-result' && providerExecuted ? [{ type, toolCallId, toolName, result }] : [];
}

interface StreamingModel {
  doStream(call: { abortSignal?: AbortSignal }): PromiseLike<{ stream: ReadableStream<StreamPart> }>;
}

/**
 * Mastra tells an input processor nothing of a stream that is aborted or breaks, so the model itself is watched until
 * Mastra has `reported` the step. A proxy keeps the model's class, which Mastra goes by.
 */
function watched<Model extends object>(
  model: Model,
  reported: AbortSignal,
  onCut: (reply: readonly Part[]) => void,
): Model {
  const doStream: StreamingModel['doStream'] = async (call) => {
    const signal = call.abortSignal;
    let reply: readonly Part[] = [];
    const cut = (): void => onCut(reply);
    try {
      const result = await (model as StreamingModel).doStream(call);
      const stream = watchStream(result.stream, { signal, onReply: (content) => (reply = content), onFailure: cut });
      signal?.addEventListener('abort', cut, { signal: reported });
      return Object.assign(result, { stream });
    } catch (error) {
      cut();
      throw error;
    }
  };
  return new Proxy(model, {
    get(target, key) {
      const value: unknown = key === 'doStream' ? doStream : Reflect.get(target, key);
      return typeof value === 'function' && key !== 'constructor' ? value.bind(target) : value;
    },
  });
}

/** The thread tells strangers apart, and not the resource, which many apps and Mastra's delegation share among users. */
function threadIn(requestContext: RequestContext | undefined): string | undefined {
  const { id } = fieldsOf(fieldsOf(requestContext?.get(THREAD_KEY)).thread);
  return typeof id === 'string' ? id : undefined;
}

/**
 * Gives the agent lessons and any live instructions from `memory`, and records what it does. List it last in the agent's `inputProcessors`.
 * @example
 * const agent = new Agent({ ...yourConfig, inputProcessors: [memoryProcessor(memory)] });
 */
export function memoryProcessor(memory: Memory, options: DropInOptions = {}): MemoryProcessor {
  const tasks = new Tasks(memory, options);
  const steps = new WeakMap<RunState, AbortController>();

  function record({ task, prompt }: RunState, content: readonly Part[]): void {
    if (task && prompt) tasks.record(task, prompt, content);
  }

  return {
    id: 'seasoned-memory',

    processInputStep(input) {
      const { model, state } = input;
      state.offer ??= offerIn(input);
      const step = new AbortController();
      steps.get(state)?.abort();
      steps.set(state, step);
      return { model: watched(model, step.signal, (reply) => record(state, reply)) };
    },

    async processLLMRequest({ prompt, state, requestContext }) {
      const run: RunState = state;
      if (!run.started) {
        const given = tasks.optionsOf(requestContext?.get(OPTIONS_KEY), `requestContext's "${OPTIONS_KEY}"`);
        const task = await tasks.start(prompt, { conversation: threadIn(requestContext), ...given }, run.offer ?? {});
        Object.assign(run, { started: true, asked: taskText(prompt), task });
      }
      // It is set at each step, since an agent that this one calls may share its context.
      requestContext?.set(RECALL_KEY, run.task?.recall);
      run.prompt = prompt;
      return { prompt: instructedPrompt(beforeTask(prompt, run.task?.text ?? '', run.asked), run.task?.instructions) };
    },

    processLLMResponse({ chunks, state }) {
      steps.get(state)?.abort();
      // These have been through the output processors, which may have redacted the reply.
      record(state, chunks.flatMap(toParts));
    },
  };
}

/**
 * The recall of the run that was given this context. It is undefined if the prompt had no text to recall by.
 * @example
 * await agent.generate(prompt, { requestContext });
 * const recall = recallOf(requestContext);
 */
export function recallOf(requestContext: Pick<RequestContext, 'get'>): TaskRecall | undefined {
  return requestContext.get(RECALL_KEY) as TaskRecall | undefined;
}
