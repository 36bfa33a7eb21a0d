// What a logged recall says of the right answer, and how another reply to it is judged. It is all pure.
import { at } from '../core/arrays.js';
import { canonicalJson, fieldsOf, isObject, shallowJson } from '../core/json.js';
import type { Conversation, Message, ToolDescriptions } from '../core/model.js';
import { withoutReasoning } from '../core/reasoning.js';
import { tokenF1 } from '../environments/graders/f1.js';
import { foldAnswer, unfenced } from '../environments/graders/reply.js';
import { chatToImitate } from '../memory/chats.js';
import { choiceIn } from '../memory/choices.js';
import { verdictOf } from '../memory/lessons/text.js';
import { startOfTask, withoutClosing } from '../memory/lessons/work.js';
import type { Correction } from '../memory/types.js';
import { digestOf } from '../memory/units.js';
import type { Logged } from '../memory/versions/store.js';

/** Whose word a chat is. Nothing is imitated of a `failure`, and an `unrated` one only by a student. */
export type Source = 'correction' | 'reward' | 'memory' | 'unrated' | 'failure';

export interface Example
  extends Pick<Logged, 'key' | 'unit' | 'task' | 'version' | 'byStudent' | 'isShared' | 'feedback'> {
  source: Source;
  /** Its assistant's turns are the right ones, unless it is a failure. */
  chat: Conversation['messages'];
  tools: ToolDescriptions | undefined;
  /** Those of its recall, and the same again where the reply was nothing but one of them. */
  offered: string[] | undefined;
  choices: string[] | undefined;
  /** The place in the chat of the turn that is judged: the corrected one, or else the first. */
  turn: number;
  /** What was really replied there, if that was recorded. */
  served: Message | undefined;
}

/** Whether a turn is the assistant's, and not only context. */
export const isReply = (message: Message & { weight?: number }): boolean =>
  message.role === 'assistant' && message.weight !== 0;

const namedIn = (correction: Correction | undefined, choices: string[] = []): string | undefined =>
  typeof correction === 'string' ? choices.find((one) => foldAnswer(one) === foldAnswer(correction)) : undefined;

/** A correction that only names a choice, put in the form of the reply. Undefined where that form is unknown. */
function inFormOf(reply: Message | undefined, correction: Correction, choices: string[] = []): Correction | undefined {
  const right = namedIn(correction, choices);
  if (right === undefined || !reply) return right ?? correction;
  if (reply.toolCalls?.length) return undefined;
  const fields = Object.entries(fieldsOf(shallowJson(reply.content)));
  if (fields.length === 0 || choices.includes(reply.content)) return right;
  // Any other field may argue for the wrong choice.
  return fields.length === 1 ? JSON.stringify({ [at(fields, 0)[0]]: right }) : undefined;
}

/** `inferred` is the memory's answer to a task that has no known one. */
export function exampleOf(logged: Logged, successReward: number, inferred?: string): Example | undefined {
  const { key, unit, task, transcript, tools, choices: offered, reward, version, byStudent, isShared } = logged;
  const [given, start] = [logged.correction ?? inferred, startOfTask(transcript, task)];
  const replies = (given === undefined ? transcript : withoutClosing(transcript, start)).slice(start).filter(isReply);
  const last = replies.at(-1);
  const correct = given === undefined ? undefined : inFormOf(last, given, offered);
  // One that names the very tool or choice of the reply finds no fault with it.
  const isAgreed = correct === undefined && last && namedIn(given, offered) === choiceIn(last, offered ?? []);
  const told = isAgreed ? undefined : given;
  const verdict = reward === undefined ? undefined : verdictOf(reward, successReward, logged.feedback);
  const hasFailed = told !== undefined || verdict === 'wrong';
  // A middling reward makes a reply neither right nor wrong, and a failure of several steps blames none of them.
  if (correct === undefined && (hasFailed ? replies.length !== 1 : typeof verdict === 'number')) return undefined;
  const chat = chatToImitate({ messages: transcript, task, correct });
  if (!chat) return undefined;

  const turn = correct === undefined ? chat.findIndex(isReply) : chat.length - 1;
  const served = replies[chat.slice(0, turn).filter(isReply).length];
  const uncorrected = hasFailed ? 'failure' : verdict ? 'reward' : 'unrated';
  const source = correct === undefined ? uncorrected : logged.correction === undefined ? 'memory' : 'correction';
  const choices = offered?.includes(at(chat, turn).content) ? offered : undefined;
  const { feedback } = logged;
  return {
    key,
    unit,
    task,
    version,
    byStudent,
    isShared,
    feedback,
    source,
    chat,
    tools,
    offered,
    choices,
    turn,
    served,
  };
}

/** What the model reads before the turn that is judged. */
export const promptOf = ({ chat, turn }: Example): Message[] =>
  chat.slice(0, turn).map(({ weight: _, ...rest }) => rest);

/** A reply's calls, or the JSON that it holds. */
export function dataIn({ content, toolCalls = [] }: Message): object | undefined {
  const calls = toolCalls.map(({ name, arguments: input }) => ({ name, arguments: input ?? {} }));
  const data = calls.length > 1 ? calls : (calls[0] ?? shallowJson(unfenced(withoutReasoning(content), true)));
  return isObject(data) || Array.isArray(data) ? data : undefined;
}

/** Equal for replies that differ only in case, spacing, a last full stop or the order of keys. */
export function answerOf(reply: Message): string {
  const data = dataIn(reply);
  return data ? canonicalJson(data) : foldAnswer(withoutReasoning(reply.content)).replace(/\.$/, '');
}

/** Past this, a text can be right in other words. */
const SHORT_ANSWER_WORDS = 6;
export const isProse = (reply: Message): boolean =>
  !dataIn(reply) && answerOf(reply).split(' ').length > SHORT_ANSWER_WORDS;

/** Whether any reply but an empty one could be found wanting. */
export const canJudge = (example: Example): boolean =>
  example.source === 'correction' || example.choices !== undefined || !isProse(at(example.chat, example.turn));

/** From 0 to 1, or undefined where the log cannot tell: another wording of a good reply, or a new try at a failed task. */
export function judge(example: Example, reply: Message): number | undefined {
  const known = at(example.chat, example.turn);
  const isSame = answerOf(reply) === answerOf(known);
  if (answerOf(reply) === '') return 0;
  if (example.source === 'failure') return isSame ? 0 : undefined;
  if (isSame || example.choices || !isProse(known)) return Number(isSame);
  return example.source === 'correction' ? tokenF1(withoutReasoning(reply.content), known.content) : undefined;
}

/** The choice or the tool that the right answer is, or else that answer itself, unless it is prose. */
export function classOf({ chat, turn, offered, source }: Example): string | undefined {
  if (source === 'failure') return undefined;
  const right = at(chat, turn);
  const { name } = fieldsOf(dataIn(right));
  const own = typeof name === 'string' ? name : isProse(right) ? undefined : answerOf(right);
  return choiceIn(right, offered ?? []) ?? own;
}

/** Stands for all that an app says to a model besides its user's words. Digits are left out, as a date would be. */
export function setupOf(messages: readonly Message[], tools: object = {}, choices: readonly string[] = []): string {
  const system = messages.flatMap(({ role, content }) => (role === 'system' ? content.replace(/\d+/g, '') : []));
  return digestOf(system, Object.keys(tools).sort(), choices.toSorted());
}
