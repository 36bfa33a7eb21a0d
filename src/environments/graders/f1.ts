// Token F1: partial credit for an answer in words.

import { groupBy } from '../../core/arrays.js';
import { fold, foldAnswer } from './reply.js';

const PUNCTUATION = /[\p{P}$+<=>^`|~]/gu;
/** Scripts written without spaces, where each character counts as a token. */
const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}]\p{M}*/gu;
const ARTICLES = new Set(['a', 'an', 'the']);
const ALL_OR_NOTHING = new Set(['yes', 'no', 'noanswer']);

/** Marks that change a meaning: those in 2.5, 3/4 and 1-2, the sign of -40, and the ends of C++, C# and AB-. */
const MEANINGFUL =
  /(?<=\d)[.,/:^*+-](?=\d)|(?<=\^|^|[ ([$€£])-(?=\p{Sc}?\d)|(?:(?<=[\p{L}\d])[+#]|(?<=(?:^| )\p{L}{1,2})-)(?=[ .,;)]|$)|\+\+/u;
/** These count as words of their own. */
const SYMBOL = /[<>]=?|[=%≤≥≠±\p{Sc}]|(?<= )\+(?= )/gu;
const MARK = new RegExp(`(${MEANINGFUL.source}|${SYMBOL.source})|${PUNCTUATION.source}`, 'gu');

const wordsOf = (text: string): string[] => text.replace(UNSPACED, ' $& ').split(' ').filter(Boolean);

export function isOneWord(text: string): boolean {
  return wordsOf(fold(text).replace(PUNCTUATION, '')).filter((word) => !ARTICLES.has(word)).length <= 1;
}

function answerTokens(text: string): string[] {
  const plain = foldAnswer(text)
    .replace(/[−–‐]/g, '-')
    .replace(/(?<![\d.,])[1-9]\d{0,2}(?:,\d{3}){1,6}(?![\d])/g, (number) => number.replaceAll(',', ''))
    .replace(/(?<=^|[ (-])\.(?=\d)/g, '0.')
    .replace(/-(\p{Sc})(?=\d)/gu, '$1 -')
    .replace(MARK, '$1')
    .replace(SYMBOL, ' $& ');
  // The last word of "vitamin A" is no article.
  return wordsOf(plain).filter((word, index, words) => !ARTICLES.has(word) || index === words.length - 1);
}

/** HotpotQA's answer F1 (Yang et al. 2018), but for any script, and without losing the marks in numbers and names. */
export function tokenF1(reply: string, answer: string): number {
  const [given, wanted] = [answerTokens(reply), answerTokens(answer)];
  // An answer such as "+" has no tokens, and must not be matched by every reply that has none.
  if (wanted.length === 0) return Number(fold(reply).replace(/\.$/, '') === fold(answer).replace(/\.$/, ''));
  return answerF1(given.join(' '), wanted.join(' '));
}

/** The F1 of two normalised answers, in which a yes or a no gets no partial credit. */
export function answerF1(given: string, wanted: string): number {
  if (given === wanted) return 1;
  if (ALL_OR_NOTHING.has(given) || ALL_OR_NOTHING.has(wanted)) return 0;
  return overlapF1(given.split(' '), wanted.split(' '));
}

/** The F1 of two bags of tokens. */
export function overlapF1(given: readonly string[], wanted: readonly string[]): number {
  const unmatched = groupBy(wanted, String);
  const shared = given.filter((token) => unmatched.get(token)?.pop() !== undefined).length;
  return shared && (2 * shared) / (given.length + wanted.length);
}
