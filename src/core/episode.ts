// The record of an episode, and the chats and means that are read from it.
import { groupBy, mean } from './arrays.js';
import type { Outcome, Picture } from './environment.js';
import type { Message, Reply, ToolCall, ToolDescriptions } from './model.js';

export interface ModelCall extends Reply {
  /** As the environment wrote them; `sent` holds them with any guidance. */
  messages: readonly Message[];
  choices?: readonly string[];
  tools?: ToolDescriptions;
}

/** A model call that the environment never saw. Nothing that it describes has happened. */
export interface Rehearsal extends ModelCall {
  /** A reply that was tried out, a tool's result, or what the model made of whole imagined attempts. */
  role: 'candidate' | 'result' | 'assessment' | 'summary';
  imagined: true;
  /** How many of the environment's model calls had been answered. */
  afterCalls: number;
  /** Of a result: the calls of a reply, up to the one that it answers. */
  answers?: ToolCall[];
  /** Of a result: the calls before it were imagined too, so no real one can be set beside it. */
  ofWholeAttempt?: true;
  /** Of a result: its value, unless it could not be read. */
  result?: unknown;
  /** Of a result: the real one as text, where that was seen. */
  observed?: string;
  advantage?: number;
}

export interface ToolUse {
  name: string;
  input: unknown;
  output?: unknown;
  error?: string;
  /** The input broke the schema, so the tool was not run. */
  refused?: true;
  /** The model wrote the output, and the tool was not run. */
  imagined?: true;
  /** How many model calls came before it. */
  afterCalls: number;
}

/**
 * Why an episode ended. `context`, `calls` and `rehearsal` are the policy's own doing, and are scored as failures.
 * `timeout` and `error` are not its fault, and leave the episode unscored.
 */
type StopReason = 'done' | 'context' | 'calls' | 'rehearsal' | 'timeout' | 'error';

/** Names an episode within its step or evaluation. */
export type EpisodeKey = Pick<Episode, 'task' | 'role' | 'sample'>;

/** The record of one attempt at a task, or of an aside about it. */
export interface Episode extends Omit<Outcome, 'reward'> {
  task: string;
  family?: string;
  /** Which of the task's attempts this is. */
  sample: number;
  /** What the method ran it for. */
  role: string;
  /** In an evaluation that scores a method in several ways, which of them it is for. */
  way?: string;
  /** One call that the method made itself, such as for a reflection. Its reward is whatever the method gave it. */
  aside?: true;
  /** The episode that led to it: a reflection's attempt, or a retry's reflection. */
  from?: EpisodeKey;
  /** Null when unscored, which is not the same as 0. */
  reward: number | null;
  stop: StopReason;
  error?: string;
  /** Set once the episode has been trained on. */
  advantage?: number;
  calls: ModelCall[];
  toolUses: ToolUse[];
  /** No real tool took part: the model wrote every result, so the reward is for events that never happened. */
  imagined?: true;
  rehearsals?: Rehearsal[];
  /** What the environment drew, each with the number of model calls that came before it. */
  pictures?: (Picture & { afterCalls: number })[];
}

export type ScoredEpisode = Episode & { reward: number };

export function isScored(episode: Episode): episode is ScoredEpisode {
  return episode.reward !== null;
}

/** Of those that were scored. With none it is NaN, which metrics leave out. */
export function meanReward(episodes: readonly Episode[]): number {
  const rewards = episodes.filter(isScored).map(({ reward }) => reward);
  return rewards.length > 0 ? mean(rewards) : Number.NaN;
}

/** The mean of each of the environment's own metrics, over the scored episodes that have it. */
export function meanMetrics(episodes: readonly Episode[]): Record<string, number> {
  const series = groupBy(
    episodes.filter(isScored).flatMap(({ metrics = {} }) => Object.entries(metrics)),
    ([name]) => name,
  );
  return Object.fromEntries([...series].map(([name, values]) => [name, mean(values.map(([, value]) => value))]));
}

/** All that the model was asked, rehearsals included. */
export function everyCallOf({ calls, rehearsals = [] }: Episode): ModelCall[] {
  return [...calls, ...rehearsals];
}

type Exchange = Pick<ModelCall, 'messages' | 'text' | 'toolCalls'>;

export function replyOf({ text, toolCalls }: Omit<Exchange, 'messages'>): Message {
  return { role: 'assistant', content: text, ...(toolCalls && { toolCalls }) };
}

/** A call's messages followed by its reply. */
export function chatOf(call: Exchange): Message[] {
  return [...call.messages, replyOf(call)];
}

const callsOf = ({ toolCalls = [] }: Message): string =>
  JSON.stringify(toolCalls.map((call) => [call.id, call.name, call.arguments]));

/** How many leading messages two chats have in common. */
export function sharedMessages(left: readonly Message[], right: readonly Message[]): number {
  const differs = left.findIndex((message, index) => {
    const other = right[index];
    return (
      other?.role !== message.role ||
      other.content !== message.content ||
      other.name !== message.name ||
      other.toolCallId !== message.toolCallId ||
      other.imagined !== message.imagined ||
      callsOf(other) !== callsOf(message)
    );
  });
  return differs === -1 ? left.length : differs;
}

/** An episode's chats as the environment wrote them. A call that continues the one before it replaces it. */
export function chatsOf(calls: readonly Exchange[]): Message[][] {
  const chats: Message[][] = [];
  for (const call of calls) {
    const previous = chats.at(-1);
    if (previous && sharedMessages(previous, call.messages) === previous.length) chats.pop();
    chats.push(chatOf(call));
  }
  return chats;
}

/** What the model read besides the environment's words. Guidance goes in the system message, or the first or last user's. */
export function guidanceIn({ messages, sent = messages }: ModelCall): string[] {
  const isUser = ({ role }: Message): boolean => role === 'user';
  const isSystem = ({ role }: Message): boolean => role === 'system';
  const placesIn = (chat: readonly Message[]) => [chat.find(isSystem), chat.find(isUser), chat.findLast(isUser)];
  const written = placesIn(messages);
  const additions = placesIn(sent).flatMap((read, place) => {
    const content = written[place]?.content ?? '';
    // A note may quote the very task that follows it.
    const start = read?.content.startsWith(content) ? 0 : (read?.content.lastIndexOf(content) ?? -1);
    if (!read || start === -1) return read && isSystem(read) ? [read.content] : [];
    return [read.content.slice(0, start).trim(), read.content.slice(start + content.length).trim()];
  });
  return [...new Set(additions)].filter((text) => text !== '');
}
