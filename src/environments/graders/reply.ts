// Finds the answer in a reply, without its reasoning, its code fence or what it runs on into.

import { withoutReasoning } from '../../core/reasoning.js';
import { oneLine } from '../../core/text.js';
import { unstringify } from '../../data/chat.js';

interface Box {
  /** Where `\boxed` stands in the text, and where its brace closes. */
  index: number;
  end: number;
  latex: string;
  /** The same without LaTeX's `\text{}`. */
  content: string;
}

export const withoutTextCommands = (latex: string): string => latex.replace(/\\text(?:bf)?\{([^{}]*)\}/g, '$1');

/** The first (0) or last (-1) `\boxed{}` of a text, unless its braces never close. */
export function boxIn(text: string, which: 0 | -1): Box | undefined {
  const opening = [...text.matchAll(/\\boxed\s*\{/g)].at(which);
  if (!opening) return undefined;
  const start = opening.index + opening[0].length;
  for (let end = start, depth = 1; end < text.length; end++) {
    if (text[end] === '{') depth++;
    if (text[end] === '}' && --depth === 0) {
      const latex = text.slice(start, end);
      return { index: opening.index, end, latex, content: withoutTextCommands(latex) };
    }
  }
  return undefined;
}

/** Text without the differences that nobody means: case, spacing, and Unicode's twin characters. */
export function fold(text: string): string {
  return oneLine(text.normalize('NFKC').toLowerCase());
}

/** Folding alone would make 10³ into 103, and 1½ into 11⁄2. */
export function foldAnswer(text: string): string {
  return fold(text.replace(/(?<=\d)(?=[⁻⁰¹²³⁴-⁹])/g, '^').replace(/(?<=\d)(?=[¼-¾⅐-⅞])/g, ' ')).replaceAll('⁄', '/');
}

export function lastTagged(text: string, tag: string): string | undefined {
  const [, ...opened] = text.split(new RegExp(`<${tag}>`, 'i'));
  return opened.at(-1)?.split(new RegExp(`</${tag}>`, 'i'))[0];
}

/** GSM8K's mark, on the last line only: elsewhere it is a Markdown heading. */
function afterHashes(text: string): string | undefined {
  const trimmed = text.trimEnd();
  const lastLine = Math.max(trimmed.lastIndexOf('\n'), trimmed.lastIndexOf('\r')) + 1;
  for (const { 0: mark, index } of trimmed.matchAll(/(?<!#)####(?!#)\s*(?=[^\s#])/g)) {
    if (index + mark.length >= lastLine) return trimmed.slice(index + mark.length);
  }
  return undefined;
}

const FENCE = /^[ \t]*(```+|~~~+)[\w+-]*[ \t]*\r?\n(.*?)\r?\n?[ \t]*\1[ \t]*$/ms;

/** What is in the code fence that is all of a text, or with `amidProse` in its only one. Otherwise the text. */
export function unfenced(text: string, amidProse = false): string {
  const trimmed = text.trim();
  if (trimmed.split(/```+|~~~+/, 4).length !== 3) return trimmed;
  const fence = FENCE.exec(trimmed) ?? /^(```)(?:json\b)?(.*)```$/s.exec(trimmed);
  return fence && (amidProse || fence[0] === trimmed) ? (fence[2] ?? '').trim() : trimmed;
}

const END_OF_TURN = /<\|(?:im_end|im_start|endoftext|end_of_text|eot_id|user)\|>|<end_of_turn>/;
const NEXT_TURN =
  /^[ \t#*[]{0,8}(question|q|user|human|problem|exercise|task|instruction|input)( \d+)?(?:\]|\*{0,2}[:：]|(?<=\d)[.)]|[ \r]*$)/gim;
const NUMBER_LINE = /^#### ?-?\p{Sc}?\d(?:[\d,./]*\d)?[ \r]*$/mu;
const MARKED_ANSWER = new RegExp(
  String.raw`\\boxed\{[^}]|</answer>|\banswer is:? +\S|\bfinal answer\W{0,2}:|${NUMBER_LINE.source}`,
  'imu',
);

/** A base model does not stop at its answer: it makes up the next question, and answers that too. */
function beforeRunOn(reply: string, wantsNumber: boolean): string {
  const text = reply.split(END_OF_TURN, 1)[0] || reply;
  const answered = MARKED_ANSWER.exec(text)?.index ?? text.length;
  const turns = [...text.matchAll(NEXT_TURN)];
  // A reply may also restate its question, or ask itself smaller ones, on the way to an answer.
  const [first] = turns;
  const before = text.slice(0, first?.index).trim();
  const isPlainMark = /^(?:question|q|user|human):$/i.test(first?.[0] ?? '');
  const hasAnswered = isPlainMark
    ? (wantsNumber ? /\d/ : /\S/).test(before)
    : wantsNumber && /\d\.$/.test(before) && first?.[2] !== ' 1';
  const isNewQuestion = hasAnswered && !/:$|\b(?:given|known|facts)\b\W{0,2}:/i.test(before);
  const own = text.slice(0, (isNewQuestion ? first : turns.find(({ index }) => index > answered))?.index);

  const line = NUMBER_LINE.exec(own);
  const end = line ? line.index + line[0].length : own.length;
  const rest = own.slice(end);
  const isCorrected = MARKED_ANSWER.test(rest) && !rest.includes('?');
  return isCorrected ? own : own.slice(0, end);
}

const BETWEEN_BOXES = /^(?:[\s$,*]|\\[()[\] ,;]|\\q?quad|\\text\{|\}|\b(?:or|and)\b|\b[a-z](?:_\w)? ?=)*$/;

/** The last box, with those that only a comma, "and" or "or" sets apart from it. */
function lastBoxes(text: string): { latex: string; content: string }[] {
  const boxes = [];
  for (let box = boxIn(text, -1); box && boxes.length < 20; ) {
    boxes.unshift(box);
    const earlier = boxIn(text.slice(0, box.index), -1);
    const between = earlier ? text.slice(earlier.end + 1, box.index) : '';
    box = between.length < 40 && /,|or|and/.test(between) && BETWEEN_BOXES.test(between) ? earlier : undefined;
  }
  return boxes;
}

export interface Answer {
  text: string;
  /** The answer as it was written in `\boxed{}`, if it was. */
  latex?: string;
}

/**
 * The answer in a reply: the last `<answer>` tags, `\boxed{}` or `####` line, or else all of it.
 * Where the wanted answer itself holds questions, so may the reply.
 */
export function answerIn(reply: string, wanted = '', wantsNumber = false): Answer {
  const said = unfenced(withoutReasoning(reply));
  // A mark inside a JSON string is data.
  if ([said, wanted].every((text) => typeof unstringify(text) !== 'string')) return { text: said };
  const own =
    beforeRunOn(wanted, false) === wanted && wanted.search(NEXT_TURN) < 0 ? beforeRunOn(said, wantsNumber) : said;
  const tagged = lastTagged(own, 'answer') ?? own;
  const boxes = lastBoxes(tagged);
  if (boxes.length === 0) return { text: unfenced(afterHashes(tagged) ?? tagged) };
  const joined = (part: 'content' | 'latex'): string => [...new Set(boxes.map((box) => box[part].trim()))].join(', ');
  return { text: joined('content'), latex: joined('latex') };
}

/** The answer in a worked solution from a data file. A fence around all of it is no working, so it stays. */
export function finalAnswer(solution: string): string {
  const { text } = answerIn(solution, solution);
  return text === unfenced(solution) ? solution.trim() : text;
}
