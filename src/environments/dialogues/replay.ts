// The log, given back as tools and as a demonstration.
import { groupBy } from '../../core/arrays.js';
import { callId, callKey, resultText } from '../../core/call-text.js';
import type { RecordedCall, Tools } from '../../core/environment.js';
import type { Conversation, Message } from '../../core/model.js';
import { toOpenAiTools } from '../../models/plain-tools.js';
import { NO_RECORD } from './prompts.js';
import type { DialogueTask, Step } from './task.js';

const resultOf = (call: RecordedCall | undefined): unknown => call?.result ?? { error: NO_RECORD };

/** A call that the log repeats gets its results in order, since the world may have changed between them. */
export function replayTools({ tools, recorded }: DialogueTask): Tools {
  const waiting = groupBy(recorded, callKey);
  const entries = Object.entries(tools).map(([name, description]) => {
    const execute = (input: unknown): unknown => {
      const calls = waiting.get(callKey({ name, arguments: input })) ?? [];
      return resultOf(calls.length > 1 ? calls.shift() : calls[0]);
    };
    return [name, { ...description, execute }];
  });
  return Object.fromEntries(entries);
}

export function openingOf({ system }: DialogueTask): Message[] {
  return system ? [{ role: 'system', content: system }] : [];
}

export function demonstrate(task: DialogueTask): Conversation {
  let count = 0;
  function messagesOf({ text, calls, weight }: Step): Conversation['messages'] {
    // The ids that an episode would give them. The log's own may be missing, repeated or refused by a chat template.
    const numbered = calls.map((call) => ({ ...call, id: callId(++count) }));
    const toolCalls = numbered.map(({ result: _, ...call }) => call);
    return [
      { role: 'assistant', content: text, ...(calls.length > 0 && { toolCalls }), ...(weight === 0 && { weight }) },
      ...numbered.map((call): Message => {
        return { role: 'tool', content: resultText(resultOf(call)), toolCallId: call.id, name: call.name };
      }),
    ];
  }
  const turns = task.turns.flatMap(({ user, steps }): Conversation['messages'] => {
    return [{ role: 'user', content: user }, ...steps.flatMap(messagesOf)];
  });
  const tools = toOpenAiTools(task.tools);
  return { messages: [...openingOf(task), ...turns], ...(tools.length > 0 && { tools }) };
}
