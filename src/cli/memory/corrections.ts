// The right answer that a log gives beside a chat: which field holds it, and whether it finds fault with the reply.
import { InputError, suggest } from '../../core/errors.js';
import { fieldsOf } from '../../core/json.js';
import type { Message } from '../../core/model.js';
import { callKey } from '../../core/tools.js';
import { toMessages, unstringify } from '../../data/chat.js';
import { messagesIn, rewardOf } from '../../data/logs.js';
import type { Fields } from '../../data/table.js';
import { cellOf } from '../../environments/dataset/columns.js';
import { answerOf } from '../../loop/examples.js';
import { choiceIn } from '../../memory/choices.js';
import { correctReply } from '../../memory/transcript.js';
import type { Correction } from '../../memory/types.js';

/** In order of preference. */
const CORRECTION_COLUMNS = ['correction', 'correct', 'correct_answer', 'corrected_output'];

const isFilled = (cell: unknown): boolean => (typeof cell === 'string' ? cell.trim() : (cell ?? '')) !== '';

function isVerdict(cell: unknown): boolean {
  const reward = rewardOf(cell) ?? Number.NaN;
  return reward >= 0 && reward <= 1;
}

/** `records` are flattened. Many logs keep a verdict under `correct`, and that is no answer. */
export function correctionColumn(records: readonly Fields[], named: string | undefined): string | undefined {
  if (named !== undefined) {
    if (records.some((fields) => cellOf(fields, named) !== undefined)) return named;
    const known = [...new Set(records.flatMap((fields) => Object.keys(fields)))];
    throw new InputError(`No record has the field "${named}" of --correction-field. ${suggest(named, known)}`);
  }
  return CORRECTION_COLUMNS.find((name) => {
    const cells = records.map((fields) => cellOf(fields, name)).filter(isFilled);
    const verdicts = cells.filter((cell) => typeof cell === 'boolean' || (name === 'correct' && isVerdict(cell)));
    return verdicts.length < cells.length / 2;
  });
}

/** Text, a tool call in any provider's form, or the assistant's message. Other JSON is the answer as it stands. */
export function correctionIn(cell: unknown, place: string): Correction | undefined {
  if (!isFilled(cell)) return undefined;
  const fields = fieldsOf(unstringify(cell));
  const call = fieldsOf(fields.function ?? fields);
  const isCall = typeof call.name === 'string' && ('arguments' in call || call.type === 'tool_use');
  const said = isCall ? [{ role: 'assistant', tool_calls: [fields] }] : messagesIn(cell);
  if (!said) return typeof cell === 'object' ? JSON.stringify(cell) : String(cell).trim();
  const { content = '', toolCalls: [right] = [] } = toMessages(said, place).at(-1) ?? {};
  return right ? { name: right.name, arguments: right.arguments } : content.trim() || undefined;
}

/** Some logs have the right answer beside every chat, also where the agent gave it. */
export function wasGiven(correct: Correction, replies: readonly Message[], choices: readonly string[] = []): boolean {
  const [last, calls] = [replies.at(-1), replies.flatMap(({ toolCalls = [] }) => toolCalls)];
  if (last && answerOf(last) === answerOf(correctReply(correct))) return true;
  if (typeof correct !== 'string') return calls.some((call) => callKey(call) === callKey(correct));
  return choices.includes(correct) && choiceIn({ content: last?.content ?? '', toolCalls: calls }, choices) === correct;
}
