/** What the AI SDK's middleware and Mastra's processor share: a task's recall and its record, neither of which may stop the agent. */

import { z } from 'zod';
import { InputError, messageOf, toError } from '../core/errors.js';
import type { Instructions } from '../core/instructions.js';
import { isObject } from '../core/json.js';
import type { ToolDescription, ToolDescriptions } from '../core/model.js';
import { resolveSettings } from '../core/settings.js';
import { choicesIn } from '../memory/choices.js';
import { check, DEFAULT_SCOPE, inputs } from '../memory/input.js';
import type { Memory } from '../memory/types.js';
import { anonymousUnit } from '../memory/units.js';
import { hostedFingerprint } from '../memory/versions/types.js';
import { earlierTasks, type Part, type PromptMessage, taskIndex, taskText, toTranscript } from './prompt.js';

export interface DropInOptions {
  /** The scope for calls that name none. */
  scope?: string;
  /** Further scopes to read, for calls that name none. */
  alsoRead?: readonly string[];
  /** The answers that the agent picks from, for calls that name none. */
  choices?: readonly string[];
  /** How long a task waits for its recall, in place of the memory's own deadline. */
  deadlineMs?: number;
  /** Hears of each recall or record that failed. Default: the memory's own `onError`, or a process warning. */
  onError?: (error: Error) => void;
}

// These two are aliases, since an interface does not count as the JSON that the AI SDK's options must be.

/** What one call may say about its task. */
export type TaskOptions = {
  /** Your own id for the task, such as its message's. Default: a new one. */
  id?: string;
  scope?: string;
  alsoRead?: string[];
  /** The person, who alone is shown what they said and were told. Default: a stranger. */
  unit?: string;
  /** Names the chat, so that one reward can be given for all its turns. With Mastra it defaults to the thread. */
  conversation?: string;
  /** The answers that the agent picks from. Default: the enum of the output, or else the tools. */
  choices?: string[];
  /** The text to recall by. Default: the last user message. */
  task?: string;
};

/** What the caller is told afterwards. */
export type TaskRecall = {
  /** The id to give to `memory.reward`. */
  id: string;
  /** The ids of the entries that were shown. */
  entries: string[];
  control: boolean;
  /** The version whose instructions it had, or `base`. A drop-in runs no adapters. Absent if the store failed. */
  version?: string;
  /** With choices: the one that the memory suggests, and each one's estimated reward. */
  suggestion?: string;
  scores?: Record<string, number>;
  /** Why the task went without memory, if that failed. */
  error?: string;
};

/** This is plain data, since a framework may store it between steps. */
export interface Task {
  scope?: string;
  unit: string;
  recall: TaskRecall;
  text: string;
  instructions?: Instructions;
  /** They are logged, so that instructions are tried on the request as it was. */
  tools?: ToolDescriptions;
  /** The memory refused the recall, so there is nothing to record against. */
  refused?: true;
}

/** What a model call offers, as AI SDK providers are told it. */
export interface Offer {
  responseFormat?: { type: string; schema?: unknown };
  tools?: readonly ({ name: string } & ToolDescription)[];
  /** The model's name at its provider. */
  modelId?: string;
}

function describedIn({ tools = [] }: Offer): ToolDescriptions | undefined {
  const described = tools.map(({ name, description, inputSchema }) => [name, { description, inputSchema }]);
  return described.length > 0 ? Object.fromEntries(described) : undefined;
}

const name = z.string().min(1);
const taskOptions = z.object({
  id: name.optional(),
  scope: name.optional(),
  alsoRead: z.array(name).optional(),
  unit: name.optional(),
  conversation: name.optional(),
  choices: z.array(z.string()).optional(),
  task: z.string().optional(),
});

const dropInOptions = taskOptions.pick({ scope: true, alsoRead: true, choices: true }).extend({
  deadlineMs: inputs.deadline.optional(),
  onError: inputs.callback.optional(),
});

export class Tasks {
  constructor(
    private readonly memory: Memory,
    private readonly options: DropInOptions,
  ) {
    if (typeof memory?.recall !== 'function') throw new InputError('Give a memory, as from `await openMemory(…)`.');
    check(dropInOptions.strict(), options, 'The options after the memory');
  }

  /** A mistake here throws, since a misspelt scope would share one user's lessons with all. */
  optionsOf(given: unknown, place: string): TaskOptions {
    if (given !== undefined && !isObject(given)) throw new InputError(`${place} must be like { id, scope, unit }.`);
    const options = resolveSettings(taskOptions, given, place);
    return { ...options, scope: options.scope ?? this.options.scope };
  }

  /** A prompt with no text starts no task. A stranger is known by their conversation, or else for this task alone. */
  async start(prompt: readonly PromptMessage[], options: TaskOptions, offer: Offer): Promise<Task | undefined> {
    const {
      id = crypto.randomUUID(),
      scope,
      conversation,
      unit = anonymousUnit(scope ?? DEFAULT_SCOPE, id, conversation),
      task = taskText(prompt),
      alsoRead = this.options.alsoRead,
      choices = this.options.choices,
    } = options;
    if (task.trim() === '') return undefined;
    const { deadlineMs, onError } = this.options;
    try {
      const tools = offer.tools?.map(({ name }) => name) ?? [];
      const choosing = choices ? { choices } : choicesIn(offer.responseFormat?.schema, tools);
      const asked = { id, scope, unit, conversation, alsoRead, deadlineMs, ...choosing };
      const versioned = offer.modelId && {
        model: hostedFingerprint(`:${offer.modelId}`),
        follows: earlierTasks(prompt),
      };
      const recalled = await this.memory.recall(task, { ...asked, ...versioned });
      const { entries, control, version, text, instructions, suggestion, scores, error } = recalled;
      // The memory has told its own `onError` already.
      if (error && onError) this.#report(error);
      const recall: TaskRecall = { id, entries: entries.map((entry) => entry.id), control };
      if (version !== undefined) recall.version = version;
      if (scores) recall.scores = scores;
      if (suggestion !== undefined) recall.suggestion = suggestion;
      if (error) recall.error = error.message;
      return { scope, unit, text, instructions, tools: describedIn(offer), recall };
    } catch (error) {
      this.#report(error);
      const recall = { id, entries: [], control: false, error: messageOf(error) };
      return { scope, unit, text: '', recall, refused: true };
    }
  }

  /** Follows every step, since no step knows that it is the last. It does not hold up the reply. */
  record(
    { recall, scope, unit, tools, refused }: Task,
    prompt: readonly PromptMessage[],
    reply: readonly Part[],
  ): void {
    // A try in which the agent did nothing must not replace an earlier try's answer.
    if (refused || (reply.length === 0 && taskIndex(prompt) === prompt.length - 1)) return;
    const chat = [...prompt, { role: 'assistant' as const, content: reply }];
    const write = async (): Promise<void> =>
      this.memory.record(recall.id, { scope, unit, tools, transcript: toTranscript(chat) });
    write().catch((error) => this.#report(error));
  }

  #report(thrown: unknown): void {
    const error = toError(thrown);
    try {
      (this.options.onError ?? warn)(error);
    } catch {
      warn(error);
    }
  }
}

function warn(error: Error): void {
  process.emitWarning(`The agent went on without its memory. ${error.message}`, 'SeasonedMemoryWarning');
}
