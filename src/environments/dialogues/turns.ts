// Divides a logged chat into user turns.
import { InputError } from '../../core/errors.js';
import type { Conversation, Message } from '../../core/model.js';
import { readCalls } from '../../models/read-calls.js';
import type { ChecklistItem } from '../judge/index.js';
import type { Step, Turn } from './task.js';

type LoggedMessage = Conversation['messages'][number] & { checklist?: ChecklistItem[] };

const joined = (first: string, second: string): string => [first, second].filter(Boolean).join('\n\n');

function stepOf({ content, toolCalls, weight }: LoggedMessage): Step {
  const read = !toolCalls && content.includes('<tool_call>') ? readCalls(content, {}) : { text: content, toolCalls };
  return { text: read.text, calls: (read.toolCalls ?? []).map((call) => ({ ...call, result: undefined })), weight };
}

/** Logs reuse ids or have none, so a result is looked for among the latest calls only: by id, by name, then in order. */
function answer(step: Step | undefined, { toolCallId, name, content }: Message, place: string): void {
  const open = step?.calls.filter(({ result }) => result === undefined) ?? [];
  const call = open.find(({ id }) => id && id === toolCallId) ?? open.find((each) => each.name === name) ?? open[0];
  if (!call) throw new InputError(`${place} is a tool result that answers no call. Add the call, or remove it.`);
  call.result = content;
}

/** A reply without calls would end the turn, so one that the assistant follows up opens its next message. */
function addStep({ steps }: Turn, step: Step): void {
  if (steps.at(-1)?.calls.length === 0) step.text = joined(steps.pop()?.text ?? '', step.text);
  steps.push(step);
}

/** The last turn has no steps if the user had the last word. What the assistant said before any user is left out. */
export function splitTurns(messages: readonly LoggedMessage[], place: string): { system: string; turns: Turn[] } {
  const turns: Turn[] = [];
  let system = '';
  let latest: Step | undefined;
  for (const [index, message] of messages.entries()) {
    const { role, content, checklist } = message;
    const current = turns.at(-1);
    if (role === 'tool') answer(latest, message, `${place}: message ${index + 1}`);
    else if (role === 'assistant') {
      latest = stepOf(message);
      if (current) addStep(current, latest);
    } else if (role === 'system' && !current) system = joined(system, content);
    else if (current?.steps.length === 0) current.user = joined(current.user, content);
    else turns.push({ user: content, steps: [] });

    const turn = turns.at(-1);
    if (turn && checklist) turn.checklist = [...(turn.checklist ?? []), ...checklist];
  }
  return { system, turns };
}
