import { callId, resultText } from '../core/call-text.js';
import { type EpisodeTools, type RecordedCall, Refusal } from '../core/environment.js';
import { replyOf } from '../core/episode.js';
import type { GenerateRequest, Message, Model } from '../core/model.js';
import { misdirection, toolNamed } from '../core/tools.js';

interface ToolLoopOptions extends Omit<GenerateRequest, 'tools' | 'choices'> {
  model: Model;
  tools: EpisodeTools;
  /** For every reply, or for the one that follows these calls. */
  choices?: readonly string[] | ((calls: readonly RecordedCall[]) => readonly string[]);
  /** The most replies. Default 20. */
  maxTurns?: number;
  /** Asked after each reply's calls have run. True ends the loop. */
  until?(calls: readonly RecordedCall[]): boolean;
}

interface ToolLoopResult {
  /** The whole chat, from the messages that were given. */
  messages: Message[];
  calls: RecordedCall[];
  /** The closing reply, which called no tool. Undefined if `maxTurns` or `until` ended the loop. */
  answer: string | undefined;
}

/** The usual agent: runs the model's calls in order, and shows it their results, until it replies without one. */
export async function toolLoop(options: ToolLoopOptions): Promise<ToolLoopResult> {
  const { model, tools, maxTurns = 20, until, choices, ...request } = options;
  const messages = [...request.messages];
  const calls: RecordedCall[] = [];
  for (let turn = 0; turn < maxTurns; turn++) {
    const allowed = typeof choices === 'function' ? choices(calls) : choices;
    const { text, toolCalls } = await model.generate({ ...request, messages, tools, choices: allowed });
    messages.push(replyOf({ text, toolCalls }));
    if (!toolCalls) return { messages, calls, answer: text };
    for (const call of toolCalls) {
      const { id: toolCallId, name } = call;
      const fault = misdirection(call, tools);
      const result = fault ? new Refusal(fault) : await toolNamed(tools, name)?.execute(call.arguments, { toolCallId });
      calls.push({ ...call, result });
      messages.push({ role: 'tool', content: resultText(result), toolCallId, name });
    }
    if (until?.(calls)) break;
  }
  return { messages, calls, answer: undefined };
}

/** The turns in which these calls are made one at a time, for a demonstration. */
export function turnsOf(calls: readonly RecordedCall[]): Message[] {
  return calls.flatMap(({ result, ...call }, index): Message[] => {
    const id = callId(index + 1);
    return [
      { role: 'assistant', content: '', toolCalls: [{ ...call, id }] },
      { role: 'tool', content: resultText(result), toolCallId: id, name: call.name },
    ];
  });
}
