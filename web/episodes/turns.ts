// Lays an episode out in the order in which things happened.
import {
  chatOf,
  type Episode,
  guidanceIn,
  type ModelCall,
  type Rehearsal,
  replyOf,
  sharedMessages,
  type ToolUse,
} from '../../src/core/episode.js';
import type { Message } from '../../src/core/model.js';

export type Turn =
  | { kind: 'message'; message: Message; isCutOff?: boolean }
  | { kind: 'guidance'; text: string }
  | { kind: 'rehearsals'; rehearsals: Rehearsal[] }
  | { kind: 'tool'; use: ToolUse };

export function turnsOf({ calls, toolUses, rehearsals = [], imagined }: Episode): Turn[] {
  const told = new Set<string>();
  function before(index: number, call?: ModelCall): Turn[] {
    const previous = calls[index - 1];
    const messages = call?.messages.slice(previous ? sharedMessages(chatOf(previous), call.messages) : 0) ?? [];
    const isDue = ({ afterCalls }: { afterCalls: number }): boolean =>
      call ? afterCalls === index : afterCalls >= index;
    // A result that the model was shown is among the messages already.
    const unseen = previous && messages.some(({ role }) => role === 'tool') ? [] : toolUses.filter(isDue);
    const guidance = (call ? guidanceIn(call) : []).filter((text) => !told.has(text) && told.add(text));
    // So is one that stood in for a tool's.
    const rehearsed = rehearsals.filter(
      (rehearsal) => isDue(rehearsal) && !(imagined && rehearsal.result !== undefined),
    );
    return [
      ...unseen.map((use): Turn => ({ kind: 'tool', use })),
      ...messages.map((message): Turn => ({ kind: 'message', message })),
      ...guidance.map((text): Turn => ({ kind: 'guidance', text })),
      ...(rehearsed.length > 0 ? [{ kind: 'rehearsals', rehearsals: rehearsed } as const] : []),
    ];
  }
  const answered = calls.flatMap((call, index): Turn[] => [
    ...before(index, call),
    { kind: 'message', message: replyOf(call), isCutOff: call.stop === 'length' },
  ]);
  return [...answered, ...before(calls.length)];
}
