/** A Mastra processor. It changes only the prompt that goes to the model, so no recalled text is saved in a thread. */

import { fieldsOf } from '../core/json.js';
import type { Memory } from '../memory/types.js';
import { appendToTask, type Part, type PromptMessage, taskText } from './prompt.js';
import { type DropInOptions, type Task, type TaskOptions, type TaskRecall, Tasks } from './task.js';

export type { DropInOptions, TaskOptions, TaskRecall };

const OPTIONS_KEY = 'seasoned';
const RECALL_KEY = 'seasoned.recall';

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
  /** The user's message that the lessons follow. Others may arrive during the run. */
  asked?: string;
  prompt?: readonly PromptMessage[];
}

export interface MemoryProcessor {
  readonly id: 'seasoned-memory';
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

/** Gives the agent lessons from `memory`, and records what it does. List it last in the agent's `inputProcessors`. */
export function memoryProcessor(memory: Memory, options: DropInOptions = {}): MemoryProcessor {
  const tasks = new Tasks(memory, options);
  return {
    id: 'seasoned-memory',

    async processLLMRequest({ prompt, state, requestContext }) {
      const run: RunState = state;
      if (!run.started) {
        const given = tasks.optionsOf(requestContext?.get(OPTIONS_KEY), `requestContext's "${OPTIONS_KEY}"`);
        Object.assign(run, { started: true, asked: taskText(prompt), task: await tasks.start(prompt, given) });
      }
      // At each step, since an agent that this one calls may share its context.
      requestContext?.set(RECALL_KEY, run.task?.recall);
      run.prompt = prompt;
      return { prompt: appendToTask(prompt, run.task?.text ?? '', run.asked) };
    },

    processLLMResponse({ chunks, state }) {
      const { task, prompt }: RunState = state;
      if (task && prompt) tasks.record(task, [...prompt, { role: 'assistant', content: chunks.flatMap(toParts) }]);
    },
  };
}

/** The recall of the run that was given this context. Undefined if its prompt had no text to recall by. */
export function recallOf(requestContext: Pick<RequestContext, 'get'>): TaskRecall | undefined {
  return requestContext.get(RECALL_KEY) as TaskRecall | undefined;
}
