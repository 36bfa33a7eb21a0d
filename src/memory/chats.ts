// The chat that a logged episode teaches: as it went, or as its correction says that it should have gone.
import type { Conversation, Message } from '../core/model.js';
import { startOfTask, withoutClosing } from './lessons/work.js';
import { callCorrected, correctReply } from './transcript.js';
import type { ChatRecord, Correction } from './types.js';
import { digestOf } from './units.js';

/** OpenAI's form ties a result to its call by an id, which some logs lack. */
function withCallIds(messages: readonly Message[]): Message[] {
  let unanswered: string[] = [];
  return messages.map((message, index) => {
    if (message.role === 'tool') return { ...message, toolCallId: message.toolCallId ?? unanswered.shift() };
    const toolCalls = message.toolCalls?.map((call, order) => ({ ...call, id: call.id ?? `call_${index}_${order}` }));
    unanswered = toolCalls?.map(({ id }) => id) ?? [];
    return { ...message, toolCalls };
  });
}

/** The right call takes the place of the step that it corrects, and the right answer that of the last reply. */
function withCorrection(messages: readonly Message[], start: number, correct: Correction): Message[] {
  const replies = messages.slice(start).filter(({ role }) => role === 'assistant');
  const calls = replies.flatMap(({ toolCalls = [] }) => toolCalls);
  const call = typeof correct === 'string' ? undefined : callCorrected(calls, correct);
  const wrong = call ? replies.find(({ toolCalls }) => toolCalls?.includes(call)) : replies.at(-1);
  return [...messages.slice(0, wrong && messages.lastIndexOf(wrong)), correctReply(correct)];
}

/** Gives the copies of a chat the last one's correction. Else each import of their log would swap it back and forth. */
export function withLastCorrections<C extends ChatRecord>(chats: readonly C[]): C[] {
  const keys = chats.map(({ correct, scope, id, task, messages, reward, feedback, unit }) =>
    correct === undefined ? undefined : digestOf(scope, id ?? [task, messages, reward, feedback, unit]),
  );
  const last = new Map(chats.map(({ correct }, index) => [keys[index], correct]));
  return chats.map((chat, index) => (chat.correct === undefined ? chat : { ...chat, correct: last.get(keys[index]) }));
}

/** Opens with the task where only the agent's side was recorded. Undefined where there is no answer to learn. */
export function chatToImitate(
  record: Pick<ChatRecord, 'messages' | 'task' | 'correct'>,
): Conversation['messages'] | undefined {
  const { messages: recorded, task = '', correct } = record;
  const start = startOfTask(recorded, task);
  const messages = correct === undefined ? recorded : withCorrection(withoutClosing(recorded, start), start, correct);
  const answerAt = messages.findLastIndex(
    ({ role, content, toolCalls }) => role === 'assistant' && (content.trim() || toolCalls),
  );
  if (answerAt < start) return undefined;
  const chat = withCallIds(messages).map((message, index) => ({
    ...message,
    // The reward says nothing of the answers to earlier tasks, so they are context alone.
    ...(index < start && message.role === 'assistant' && { weight: 0 as const }),
  }));
  if (!task || messages.slice(0, answerAt).some(({ role }) => role === 'user')) return chat;
  const opening = messages.findIndex(({ role }) => role !== 'system');
  return [...chat.slice(0, opening), { role: 'user', content: task }, ...chat.slice(opening)];
}
