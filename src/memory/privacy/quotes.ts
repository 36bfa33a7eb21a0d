// Finds one unit's words in what other units left, so that forgetting it leaves no quotation behind.
import type { Message } from '../../core/model.js';
import { QUORUM } from './sharing.js';
import {
  isCapitalised,
  isNumber,
  isProper,
  PHRASE_WORDS,
  phraseOf,
  rarityOf,
  runsOf,
  type Word,
  wordsOf,
} from './words.js';

export const FORGOTTEN = '[forgotten]';

/** An entry or a recall, as far as its words go. */
export interface Passage {
  task: string;
  /** Without system messages, which are the operator's. */
  messages: Pick<Message, 'role' | 'content'>[];
}

/**
 * How surely a phrase is the unit's own. An `identifier` is, wherever it stands. What it `said` is, unless the other
 * unit's task says the same. What it was `told` is only if the other was shown it, as agents tell many people alike.
 */
type Kind = 'identifier' | 'said' | 'told';
const SURENESS: readonly Kind[] = ['told', 'said', 'identifier'];
const LENGTHS = [1, 2, PHRASE_WORDS];
const SHORTEST_NUMBER = 4;

/** What is to be taken out of one passage. */
export interface Quotation {
  phrases: string[];
  /** The pairs of neighbouring words that the unit has too, along which a quotation is followed to its ends. */
  pairs: string[];
}

const textsOf = ({ task, messages }: Passage): string[] => [task, ...messages.map(({ content }) => content)];

const gapIn = (text: string, [left, right]: readonly Word[]): string => text.slice(left?.end, right?.start);

/** One unit's particular words, and who else has each. */
export class Quotes {
  private readonly kinds = new Map<string, Kind>();
  /** The first word of each phrase, which spares most words of most texts a further look. */
  private readonly openings = new Set<string>();
  private readonly pairs = new Set<string>();
  private readonly holders = new Map<string, Set<string>>();
  private readonly operators = new Set<string>();

  /** Takes in a passage of the unit that is to be forgotten. */
  own({ task, messages }: Passage): void {
    for (const { role, content } of [{ role: 'user', content: task }, ...messages]) {
      const words = wordsOf(content);
      const isEnglish = words.filter((word) => rarityOf(word) === 'rare').length <= Math.max(words.length / 2, 1);
      for (const word of words) {
        const isName = rarityOf(word) === 'rare' && (isEnglish ? isCapitalised(word) : isProper(word, content));
        if (!isNumber(word)) this.mark([word], isName ? 'said' : undefined);
        else if (word.key.length >= SHORTEST_NUMBER && !/^(19|20)\d\d$/.test(word.key)) this.mark([word], 'identifier');
      }
      for (const pair of runsOf(words, 2)) {
        this.pairs.add(phraseOf(pair));
        const isName = pair.every(
          (word) => isProper(word, content) || (isCapitalised(word) && rarityOf(word) === 'rare'),
        );
        if (isName && gapIn(content, pair) === ' ') this.mark(pair, 'identifier');
      }
      for (const run of runsOf(words, PHRASE_WORDS)) this.mark(run, role === 'user' ? 'said' : 'told');
    }
  }

  /** Takes in a lesson of the operator's, whose words are nobody's own. */
  operator(passage: Passage): void {
    for (const phrase of this.phrasesIn(textsOf(passage))) this.operators.add(phrase);
  }

  /**
   * Takes in another unit's passage. `wasShown` says that it may have copied a note that held the unit's words.
   * What it returns is to be asked once every passage is in, since words that three units have are common.
   */
  other(passage: Passage, unit: string, wasShown: boolean): (() => Quotation | undefined) | undefined {
    const found = this.phrasesIn(textsOf(passage));
    if (found.size === 0) return undefined;
    const asked = this.phrasesIn([passage.task]);
    for (const phrase of wasShown ? asked : found) {
      const holders = this.holders.get(phrase) ?? new Set();
      if (holders.size < QUORUM) this.holders.set(phrase, holders.add(unit));
    }
    const suspects = [...found].filter((phrase) => {
      const kind = this.kinds.get(phrase);
      return kind === 'identifier' || (!asked.has(phrase) && (kind === 'said' || wasShown));
    });
    if (suspects.every((phrase) => this.isCommon(phrase))) return undefined;
    const all = textsOf(passage).flatMap((text) => runsOf(wordsOf(text), 2).map(phraseOf));
    const pairs = [...new Set(all)].filter((pair) => this.pairs.has(pair));
    return () => {
      const phrases = suspects.filter((phrase) => !this.isCommon(phrase));
      return phrases.length > 0 ? { phrases, pairs } : undefined;
    };
  }

  private isCommon(phrase: string): boolean {
    return this.operators.has(phrase) || (this.holders.get(phrase)?.size ?? 0) + 1 >= QUORUM;
  }

  private mark(words: readonly Word[], kind: Kind | undefined): void {
    const [phrase, [first]] = [phraseOf(words), words];
    const known = this.kinds.get(phrase);
    if (!kind || !first || (known && SURENESS.indexOf(known) > SURENESS.indexOf(kind))) return;
    this.kinds.set(phrase, kind);
    this.openings.add(first.key);
  }

  private phrasesIn(texts: readonly string[]): Set<string> {
    const found = new Set<string>();
    for (const words of texts.map(wordsOf)) {
      for (const [start, { key }] of words.entries()) {
        if (!this.openings.has(key)) continue;
        for (const length of LENGTHS) {
          const phrase = phraseOf(words.slice(start, start + length));
          if (this.kinds.has(phrase)) found.add(phrase);
        }
      }
    }
    return found;
  }
}

/** Replaces each quotation, and nothing else. It is not followed past a quote mark, a colon or a sentence's end. */
export function withoutQuotation(text: string, quotation: Quotation): string {
  const [words, phrases, pairs] = [wordsOf(text), new Set(quotation.phrases), new Set(quotation.pairs)];
  const gone = new Set<Word>();
  for (const length of LENGTHS) {
    for (const run of runsOf(words, length)) if (phrases.has(phraseOf(run))) for (const word of run) gone.add(word);
  }
  const isJoined = (pair: readonly Word[]): boolean => /^[ ,_#'’-]*$/.test(gapIn(text, pair));
  const links = runsOf(words, 2).filter((pair) => pairs.has(phraseOf(pair)) && isJoined(pair));
  for (const pair of [...links, ...links.toReversed()]) {
    if (pair.some((word) => gone.has(word))) for (const word of pair) gone.add(word);
  }

  let [result, last]: [string, Word | undefined] = ['', undefined];
  for (const word of words.filter((each) => gone.has(each))) {
    if (!(last && isJoined([last, word]))) result += text.slice(last?.end ?? 0, word.start) + FORGOTTEN;
    last = word;
  }
  return result + text.slice(last?.end ?? 0);
}
