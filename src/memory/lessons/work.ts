// Finds a task in a transcript, and the agent's work on it: its tool calls and its answer.
import { at } from '../../core/arrays.js';
import type { Message, ToolCall } from '../../core/model.js';
import { withoutReasoning } from '../../core/reasoning.js';
import { callKey } from '../../core/tools.js';

export interface Work {
  calls: ToolCall[];
  /** Those that got no error, each once. Dead ends teach nothing about the next task. */
  usefulCalls: ToolCall[];
  /** Without reasoning. Empty if the agent said nothing. */
  answer: string;
  /** The index of the first message after it. */
  end: number;
  hasLaterTask: boolean;
}

const COURTESY = `hi|hello|hey|good (?:morning|afternoon|evening|day|night)|thanks?|thank you|thx|cheers|(?:good)?bye`;
const COURTESY_ABROAD = 'gracias|merci|danke|grazie|obrigad[oa]|спасибо|谢谢|ありがとう|hola|bonjour|hallo|привет|你好';
const FILLER = `ok|okay|great|perfect|no|nope|there|so|very|much|a|lot|many|again|for|your|the|helps?|that|s|is|all|have|nice|\
yes|yeah|yep|sure|alright|fine|good|cool|awesome|excellent|helpful|ton|got|it|understood|please|i|see|appreciate`;
const HAS_COURTESY = new RegExp(`(?<![a-z])(?:${COURTESY}|${COURTESY_ABROAD})(?![a-z])`, 'i');
const ONLY_COURTESY = new RegExp(
  `(?<![a-z])(?:${COURTESY}|${COURTESY_ABROAD}|${FILLER})(?![a-z])|[^\\p{L}\\p{N}]`,
  'giu',
);
/** A greeting or thanks, and nothing else. */
const isCourtesy = (text: string): boolean =>
  text.length < 200 && HAS_COURTESY.test(text) && text.replace(ONLY_COURTESY, '') === '';

/** A turn that only greets, agrees or thanks, and to which no tool was called, did none of a chat's work. */
export function isIdle(task: string, transcript: readonly Message[]): boolean {
  const { calls, answer } = workOn(task, transcript);
  if (calls.length > 0 || task.length >= 200) return false;
  return (
    task.replace(ONLY_COURTESY, '') === '' || (WELCOME.test(answer) && HAS_COURTESY.test(task) && !QUESTION.test(task))
  );
}

const QUESTION = /[?？؟]/;
const PREFERENCE = /\blet me know (?:which|what|how|your|if you(?:'d| would) like)\b/i;
const REQUEST =
  /\b(?:please|kindly|(?:could|can) you) (?:provide|confirm|tell|give|share|send|specify|choose|enter)\b|\bI(?:'ll| will)? need\b/i;
const CLOSING_OFFER =
  /\b(?:any(?:thing)? (?:else|other|more|further)|(?:further|additional) (?:help|assistance|questions))\b/i;
const WELCOME =
  /^\W*(?:you(?:['’]re| are) (?:\w+ )?welcome|my pleasure|no problem|de nada|de rien|gern geschehen|不客气)/i;
/** How logs give a tool's result where they have no role for it. */
const OBSERVATION = /^\W*(?:observation|tool[ _](?:response|result|output)|function[ _]response|result|output)\b/i;

const sentencesOf = (text: string): string[] => text.split(/(?<=[.!?。！？؟])\s+|\n/).filter((part) => part.trim());

/** Whether a reply waits for the user, rather than closing with an offer of more help. */
const asks = (reply: string): boolean =>
  sentencesOf(reply).some(
    (sentence) => [QUESTION, REQUEST, PREFERENCE].some((cue) => cue.test(sentence)) && !CLOSING_OFFER.test(sentence),
  );

const isRequest = (reply: string): boolean =>
  sentencesOf(reply).some((sentence) => REQUEST.test(sentence) && !CLOSING_OFFER.test(sentence));

const said = ({ role, content }: Message): string => (role === 'assistant' ? withoutReasoning(content) : '');
const lastSaid = (messages: readonly Message[]): string => messages.map(said).findLast(Boolean) ?? '';

/** The task of a logged chat: its first user message that is more than a greeting. */
export function taskOf(messages: readonly Message[]): string | undefined {
  const asked = messages.filter(({ role, content }) => role === 'user' && content.trim());
  return (asked.find(({ content }) => !isCourtesy(content)) ?? asked[0])?.content;
}

const indexOfTask = (transcript: readonly Message[], task: string): number =>
  transcript.findLastIndex(({ role, content }) => role === 'user' && content.trim() === task.trim());

/** Where the work on a task begins in a chat that may hold earlier tasks too. 0 if no user's message is the task. */
export const startOfTask = (transcript: readonly Message[], task: string): number =>
  Math.max(indexOfTask(transcript, task), 0);

/** Each user's message from `start` on, with the messages that follow it. */
function turnsOf(transcript: readonly Message[], start: number): { from: number; messages: Message[] }[] {
  const turns = [{ from: start, messages: [] as Message[] }];
  for (const [offset, message] of transcript.slice(start).entries()) {
    const isNew = message.role === 'user' && turns.at(-1)?.messages.some(({ role }) => role === 'assistant');
    if (isNew) turns.push({ from: start + offset, messages: [] });
    turns.at(-1)?.messages.push(message);
  }
  return turns;
}

/** Without the thanks and farewells that follow the last real reply from `start` on. */
export function withoutClosing<M extends Message>(transcript: readonly M[], start: number): M[] {
  const turns = turnsOf(transcript, start);
  const last = turns.findLastIndex(({ messages }, index) => {
    const [text, reply] = [messages[0]?.content ?? '', lastSaid(messages)];
    if (index === 0 || !isIdle(text, messages)) return true;
    if (!reply || WELCOME.test(reply)) return false;
    // A "yes, thanks" to the agent's question is followed by the real reply.
    return asks(lastSaid(at(turns, index - 1).messages)) || !(isCourtesy(text) || CLOSING_OFFER.test(reply));
  });
  return transcript.slice(0, turns[last + 1]?.from);
}

/** The last request of a logged chat that opens with `task`. An answer to the agent's question is no new request. */
export function lastTaskOf(task: string, transcript: readonly Message[]): string {
  const start = indexOfTask(transcript, task);
  const turns = start === -1 ? [] : turnsOf(withoutClosing(transcript, start), start);
  const last = turns.findLast(({ messages }, index) => {
    const text = messages[0]?.content ?? '';
    if (index === 0 || !text.trim() || OBSERVATION.test(text) || isIdle(text, messages.slice(0, 1))) return false;
    return QUESTION.test(text) || !asks(lastSaid(at(turns, index - 1).messages));
  });
  return last?.messages[0]?.content ?? task;
}

const FAILED_RESULT = /^\W*(?:error|exception)\b/i;

function usefulCallsIn(messages: readonly Message[]): ToolCall[] {
  const failures = messages.filter(({ role, content }) => role === 'tool' && FAILED_RESULT.test(content));
  const calls = messages.flatMap(({ toolCalls = [] }) => toolCalls);
  const answered = calls.filter(({ id }) => id === undefined || !failures.some(({ toolCallId }) => toolCallId === id));
  return [...new Map(answered.map((call) => [callKey(call), call])).values()];
}

/**
 * What carries over of an agent's commands to another task of the kind. The number of a thing is this room's own, and
 * of several commands in a row with one verb, such as "go", only the last got anywhere.
 */
export function carriedOver(commands: readonly string[]): string[] {
  const general = commands.map((command) => command.trim().replace(/(?<=\p{L}) \d{1,2}(?= \p{L}|$)/gu, ''));
  const verbOf = (command = ''): string | undefined => /^(\p{L}+) [\p{L} /]+$/u.exec(command)?.[1];
  // A reply that is no plain command, such as a move or a query, is kept as it is.
  return general.flatMap((command, index) => {
    if (verbOf(command) === undefined) return at(commands, index);
    return verbOf(command) === verbOf(general[index + 1]) ? [] : command;
  });
}

/**
 * The work goes on through a user's message that answers the agent, and ends at thanks or at a new question.
 * A transcript that was recorded for this task may also have an environment speak as the user. A `logged` chat was
 * not cut to one task by anybody, so there any message that the agent did not ask for begins another.
 */
export function workOn(task: string, transcript: readonly Message[], logged = false): Work {
  const found = indexOfTask(transcript, task);
  const [first, ...later] = turnsOf(transcript, Math.max(found, 0));
  const kept = [...(first?.messages ?? [])];
  let [answer, end, hasLaterTask, isAnswered] = [lastSaid(kept), transcript.length, false, false];
  for (const { from, messages } of later) {
    const [text, reply] = [messages[0]?.content ?? '', lastSaid(messages)];
    const hasCalls = messages.some(({ toolCalls }) => toolCalls?.length);
    const isClosing = !hasCalls && (!reply || isCourtesy(text) || WELCOME.test(reply));
    const isResult = OBSERVATION.test(text) || found === -1;
    const isQuestion = QUESTION.test(sentencesOf(text)[0] ?? '');
    const isNewTask = !isResult && (isQuestion || (logged && !asks(lastSaid(kept))));
    if (isClosing) continue;
    // A request for details that the user has answered was a step on the way, and no answer to the task.
    if (logged && isRequest(answer)) answer = '';
    if (isNewTask) {
      [end, hasLaterTask] = [from, true];
      break;
    }
    kept.push(...messages);
    // Once the user has slipped in another question, a reply may be the answer to that.
    isAnswered ||= logged && !isResult && QUESTION.test(text);
    if (!isAnswered) answer = reply || answer;
  }
  const calls = kept.flatMap(({ toolCalls = [] }) => toolCalls);
  return { calls, usefulCalls: usefulCallsIn(kept), answer, end, hasLaterTask };
}

/** Shorter system prompts may be ordinary words, which other messages can hold without quoting them. */
const SHORTEST_QUOTE = 20;

/** Without the system messages, and without any quotation of them. */
export function withoutSystem(transcript: readonly Message[]): Message[] {
  const prompts = transcript.filter(({ role }) => role === 'system').map(({ content }) => content.trim());
  const quotes = prompts.filter((prompt) => prompt.length >= SHORTEST_QUOTE);
  return transcript
    .filter(({ role }) => role !== 'system')
    .map((message) => ({
      ...message,
      content: quotes.reduce((text, quote) => text.replaceAll(quote, ''), message.content),
    }));
}
