// Instructions are shown to everybody, and are obeyed. So a rule may take nothing from the failures that its writer read
// unless three units have it in common, and an example is only a phrase that three units used for the same answer.
import { at, groupBy, range } from '../../core/arrays.js';
import type { Message } from '../../core/model.js';
import { withoutReasoning } from '../../core/reasoning.js';
import { foldAnswer } from '../../environments/graders/reply.js';
import { hasPlaceholder } from '../../memory/lessons/text.js';
import { QUORUM } from '../../memory/privacy/sharing.js';
import { isNumber, isProper, PHRASE_WORDS, rarityOf, runsOf, type Word, wordsOf } from '../../memory/privacy/words.js';
import { withCallsAsText } from '../../models/tools.js';
import type { Example } from '../examples.js';
import { spaced, witnessOf } from '../privacy.js';

/** A longer number is an identifier, however its digits were grouped where the writer read it. */
const LONGEST_PLAIN_NUMBER = 2;
/** An example's phrase is looked for in the first so many words of its task. */
const SEARCHED_WORDS = 200;
/** Of the tasks that have an example's phrase, at least this share must have its answer. */
const LEAST_AGREEMENT = 2 / 3;
const ADDRESS = /[\p{L}\p{N}-]{2,}(?:(?:[.@]|:\/\/)[\p{L}\p{N}/-]{2,})+/gu;

/** All of a reply, as that is what an example shows: the same JSON may come with anybody's prose around it. */
const wholeReplyOf = ({ chat, turn }: Example): string =>
  foldAnswer(withoutReasoning(withCallsAsText(at(chat, turn)).content));

interface Said {
  witness: string | undefined;
  wording: string;
}

function hasQuorum(all: readonly Said[], phrase: string): boolean {
  const witnesses = new Set<string | undefined>();
  return all.some(({ witness, wording }) => wording.includes(phrase) && witnesses.add(witness).size >= QUORUM);
}

/** What the units of a log have in common. */
export class CommonWording {
  private readonly whole: Map<Example, Said>;
  private readonly tasks: (Said & { answer: string })[];
  private readonly byAnswer: Map<string, Said[]>;
  /** The choices and tools that were offered to three units, or to all where there are fewer. They are the operator's. */
  private readonly closed: string;
  readonly units: number;

  constructor(examples: readonly Example[]) {
    const said = (example: Example, texts: readonly (string | undefined)[]): Said => ({
      witness: witnessOf(example),
      wording: spaced(wordsOf(texts.join('\n'))),
    });
    const textOf = (message: Message): string => withCallsAsText(message).content;
    this.whole = new Map(
      examples.map((one) => [one, said(one, [...one.chat.map(textOf), one.feedback, JSON.stringify(one.tools)])]),
    );
    this.tasks = examples.map((one) => ({ ...said(one, [one.task]), answer: wholeReplyOf(one) }));
    this.byAnswer = groupBy(this.tasks, ({ answer }) => answer);
    this.units = new Set(examples.map(witnessOf)).size;
    const offers = examples.flatMap((one) =>
      [...(one.offered ?? []), ...Object.keys(one.tools ?? {})].map((name) => ({ name, witness: witnessOf(one) })),
    );
    this.closed = [...groupBy(offers, ({ name }) => name)]
      .filter(([, to]) => new Set(to.map(({ witness }) => witness)).size >= Math.min(QUORUM, this.units))
      .map(([name]) => spaced(wordsOf(name)))
      .join('|');
  }

  /** Whether a rule repeats nothing that is particular to the examples and replies that its writer read, or to anybody. */
  admits(rule: string, read: readonly { example: Example; reply: string }[]): boolean {
    const [words, all] = [wordsOf(rule), [...this.whole.values()]];
    const isOwnIn =
      (said: readonly Said[]) =>
      (run: readonly Word[]): boolean =>
        !this.closed.includes(spaced(run)) && !hasQuorum(said, spaced(run));
    const isOwn = isOwnIn(all);
    const isName = (word: Word): boolean => isNumber(word) || rarityOf(word) !== 'common' || isProper(word, rule);
    const isIdentifier = (word: Word): boolean =>
      isNumber(word) ? word.key.length > LONGEST_PLAIN_NUMBER : rarityOf(word) === 'rare';
    const identifiers = [
      ...words.filter(isIdentifier).map((word) => [word]),
      ...(rule.match(ADDRESS) ?? []).map(wordsOf),
    ];
    if (hasPlaceholder(rule) || identifiers.some(isOwn)) return false;

    const particulars = [
      ...[1, 2].flatMap((length) => runsOf(words, length).filter((run) => run.every(isName))),
      ...runsOf(words, PHRASE_WORDS),
    ];
    const distinct = [...new Map(words.map((word) => [word.key, [word]])).values()];
    // A planted instruction may be in everyday words, but they are not those of the other units' tasks. With fewer than
    // three units every word is somebody's own, and there the other tasks stand in for them.
    const byTask = [...this.whole].map(([{ task }, said]) => ({ ...said, witness: task }));
    const isPlanted = this.units < QUORUM ? isOwnIn(byTask) : isOwn;
    return read.every(({ example, reply }) => {
      // The reply was asked for again with its unit's own notes, and may repeat what no logged chat has.
      const shown = `${this.whole.get(example)?.wording}|${spaced(wordsOf(reply))}`;
      const taken = (runs: readonly Word[][]): Word[][] => runs.filter((run) => shown.includes(spaced(run)));
      return !taken(particulars).some(isOwn) && taken(distinct).filter(isPlanted).length < 2;
    });
  }

  /** The longest phrase of a task that three units used for its answer, and that few used for another. */
  exampleOf(example: Example): { text: string; reply: string } | undefined {
    const [{ task }, right] = [example, at(example.chat, example.turn)];
    const reply = withoutReasoning(right.content);
    if (right.toolCalls?.length || !reply || hasPlaceholder(reply)) return undefined;

    const [answer, words] = [wholeReplyOf(example), wordsOf(task).slice(0, SEARCHED_WORDS)];
    const textOf = (run: readonly Word[]): string => task.slice(at(run, 0).start, at(run, run.length - 1).end);
    // Whatever else stands between two words has not been compared.
    const isCommon = (run: readonly Word[]): boolean =>
      /^[\p{L}\p{M}\p{N} ,'’-]+$/u.test(textOf(run)) && hasQuorum(this.byAnswer.get(answer) ?? [], spaced(run));
    const runs = range(words.length).map((start) => {
      let end = start;
      while (end < words.length && isCommon(words.slice(start, end + 1))) end++;
      return words.slice(start, end);
    });
    const isTelling = (run: readonly Word[]): boolean => {
      const holders = this.tasks.filter(({ wording }) => wording.includes(spaced(run)));
      return holders.filter((holder) => holder.answer === answer).length >= LEAST_AGREEMENT * holders.length;
    };
    const longest = runs
      .sort((left, right) => right.length - left.length)
      .find((run) => run.length > 1 && isTelling(run));
    return longest && { text: textOf(longest), reply };
  }
}
