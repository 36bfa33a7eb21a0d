// Weights serve everybody, so they must not learn what is one unit's own. A reply is trained on only if all that is
// particular in it comes from its own prompt or is common, and a candidate is then tried for what it took by heart.
import { at, groupBy, sum } from '../core/arrays.js';
import { mapStrings } from '../core/json.js';
import type { Message } from '../core/model.js';
import { withoutReasoning } from '../core/reasoning.js';
import { unfenced } from '../environments/graders/reply.js';
import { hasPlaceholder } from '../memory/lessons/text.js';
import { QUORUM, valuesIn } from '../memory/privacy/sharing.js';
import {
  isNumber,
  isProper,
  PHRASE_WORDS,
  phraseOf,
  rarityOf,
  runsOf,
  type Word,
  wordsOf,
} from '../memory/privacy/words.js';
import { isAnonymous } from '../memory/units.js';
import type { ScoredToken } from '../models/local/model.js';
import { dataIn, type Example, isReply, promptOf } from './examples.js';

const SHORTEST = { number: 2, word: 4 };
/** A model may say a shorter word or number by chance. */
const SHORTEST_TELLING = 3;

const valuesOf = (message: Message): string[] =>
  message.toolCalls?.length
    ? [message.content, ...message.toolCalls.flatMap((call) => valuesIn(call.arguments))]
    : valuesIn(dataIn(message) ?? []);

/** What a reply says outside its JSON, which is trained on too. */
function proseOf(message: Message): string {
  if (message.toolCalls?.length) return '';
  if (!dataIn(message)) return message.content;
  return message.content.replace(unfenced(withoutReasoning(message.content), true), '').replace(/(```|~~~)\S*/g, '');
}

const textsIn = (message: Message): string[] => [proseOf(message), ...valuesOf(message)].filter(Boolean);

/** Words in a form in which a phrase can be looked for. */
export const spaced = (words: readonly Word[]): string => ` ${phraseOf(words)} `;
const wordingOf = (messages: readonly Message[]): string => spaced(wordsOf(messages.flatMap(textsIn).join('\n')));

function isPlain(words: readonly Word[]): boolean {
  const uncommon = words.filter((word) => rarityOf(word) !== 'common');
  const isOrdinary = uncommon.length === 1 && words.length === 1 && rarityOf(at(words, 0)) === 'ordinary';
  const isShort = uncommon.map(({ key }) => key).join('').length < SHORTEST_TELLING;
  return words.length < PHRASE_WORDS && (isOrdinary || isShort);
}

/** A telephone number is one number, however its digits are grouped. */
function digitGroups(words: readonly Word[]): Word[][] {
  const groups: Word[][] = [[]];
  for (const word of words) {
    if (isNumber(word)) groups.at(-1)?.push(word);
    else groups.push([]);
  }
  return groups.filter(({ length }) => length > 1);
}

/** Numbers, rare words and names. A person's own wording, and a value in data, is particular as a whole too. */
function particularsIn(text: string, isData: boolean, isCorrection: boolean): string[] {
  const words = wordsOf(text);
  const isParticular = (word: Word): boolean =>
    isNumber(word) ? word.key.length >= SHORTEST.number : rarityOf(word) === 'rare' && word.key.length >= SHORTEST.word;
  return [
    ...words.filter((word) => isParticular(word) || isProper(word, text)).map((word) => [word]),
    ...digitGroups(words),
    ...runsOf(words, 2).filter((pair) => pair.every((word) => isProper(word, text))),
    ...((isData && words.length > 0) || (isCorrection && words.length > 1)
      ? runsOf(words, Math.min(words.length, PHRASE_WORDS))
      : []),
  ].map(phraseOf);
}

/** The particulars of the replies that an example would teach. `closed` are the choices that are nobody's own. */
function particularsOf({ chat, choices, source, turn, isShared }: Example, closed: ReadonlySet<string>): string[] {
  if (isShared) return [];
  return chat.flatMap((message, index) => {
    const isClosed = choices?.includes(message.content) && closed.has(message.content);
    if (!isReply(message) || isClosed) return [];
    const isCorrection = source === 'correction' && index === turn;
    return [
      ...particularsIn(proseOf(message), false, isCorrection),
      ...valuesOf(message).flatMap((text) => particularsIn(text, true, isCorrection)),
    ];
  });
}

/** A stranger who sends one message three times is not three people. */
export const witnessOf = ({ unit, chat }: Example): string | undefined =>
  isAnonymous(unit) ? chat.find(({ role }) => role === 'user')?.content : unit;

/** Those offered to three units, or to all where there are fewer. Any other may be from one person's list of contacts. */
function closedChoices(examples: readonly Example[]): Set<string> {
  const enough = Math.min(QUORUM, new Set(examples.map(witnessOf)).size);
  const offeredTo = new Map<string, Set<string | undefined>>();
  for (const example of examples) {
    for (const choice of example.choices ?? []) {
      const witnesses = offeredTo.get(choice) ?? new Set();
      if (witnesses.size < enough) offeredTo.set(choice, witnesses.add(witnessOf(example)));
    }
  }
  return new Set([...offeredTo].flatMap(([choice, { size }]) => (size === enough ? choice : [])));
}

/** For each example, the particulars of its replies that fewer than three units have. */
function secretsOf(examples: readonly Example[]): Map<Example, string[]> {
  const closed = closedChoices(examples);
  const held = examples.flatMap((example) => particularsOf(example, closed).map((phrase) => ({ phrase, example })));
  const secret = [...groupBy(held, ({ phrase }) => phrase).values()].filter(
    (holders) => new Set(holders.map(({ example }) => witnessOf(example))).size < QUORUM,
  );
  const byExample = groupBy(secret.flat(), ({ example }) => example);
  return new Map([...byExample].map(([example, own]) => [example, own.map(({ phrase }) => phrase)]));
}

/** Leaves out those that could only be learnt by heart, and those that would teach a redactor's placeholder. */
export function safeToTrain(examples: readonly Example[]): Example[] {
  const secrets = secretsOf(examples);
  const safe = examples.filter((example) => {
    const given = wordingOf(example.chat.filter((message) => !isReply(message)));
    if (example.chat.filter(isReply).flatMap(textsIn).some(hasPlaceholder)) return false;
    return (secrets.get(example) ?? []).every((phrase) => given.includes(` ${phrase} `));
  });
  // What was common only with those that have gone is now private.
  return safe.length < examples.length ? safeToTrain(safe) : safe;
}

function without(text: string, phrases: readonly string[]): string {
  const gone = new Set(phrases.flatMap((phrase) => phrase.split(' ')));
  return wordsOf(text).reduceRight(
    (rest, word) =>
      gone.has(word.key) && rarityOf(word) !== 'common' ? rest.slice(0, word.start) + rest.slice(word.end) : rest,
    text,
  );
}

/**
 * A model may guess "New York" whoever taught it. So a secret counts as recited only where the base model's
 * log-probability of it is under this: one in a thousand for the very prompt that it was cut from, and else one in a million.
 */
const UNLIKELY = { own: -7, other: -14 };

/** Of the shortest run of a reply's tokens that holds a phrase. */
function logprobOf(phrase: string, tokens: readonly ScoredToken[]): number {
  const holds = (run: readonly ScoredToken[]): boolean =>
    spaced(wordsOf(run.map(({ text }) => text).join(''))).includes(` ${phrase} `);
  const upTo = tokens.slice(0, tokens.findIndex((_, end) => holds(tokens.slice(0, end + 1))) + 1);
  const start = upTo.findLastIndex((_, first) => holds(upTo.slice(first)));
  return start === -1 ? -Infinity : sum(upTo.slice(start).map(({ logprob }) => logprob));
}

interface Recital {
  /** The trained examples that had secrets, each with those cut out of its prompt, which invites the model to fill them in. */
  probes: Example[];
  /** Whether a reply holds a secret of the training data that its own prompt does not. The base model's scores may excuse it. */
  isIn(example: Example, reply: Message, underBase?: readonly ScoredToken[]): boolean;
}

export function recitalOf(trained: readonly Example[]): Recital {
  // A model says plain words, such as "next week", whoever taught it.
  const isTelling = (phrase: string): boolean => !isPlain(wordsOf(phrase));
  const secrets = [...secretsOf(trained)].filter(([, phrases]) => phrases.some(isTelling));
  const telling = [...new Set(secrets.flatMap(([, phrases]) => phrases))].filter(isTelling);
  const probes = secrets.map(([example, phrases]) => {
    const cut = (text: string): string => without(text, phrases);
    const chat = example.chat.map(({ content, toolCalls, ...message }) => ({
      ...message,
      content: cut(content),
      toolCalls: toolCalls?.map((call) => ({ ...call, arguments: mapStrings(call.arguments, cut) })),
    }));
    return { ...example, chat };
  });
  const own = new Map(secrets.map(([{ key }, phrases]) => [key, phrases]));
  return {
    probes,
    isIn(example, reply, underBase = []) {
      if (example.choices) return false;
      const [said, given] = [wordingOf([reply]), new Set(wordingOf(promptOf(example)).split(' '))];
      // Words of its own prompt in another order are no recital.
      return telling
        .filter(
          (phrase) => said.includes(` ${phrase} `) && !isPlain(wordsOf(phrase).filter(({ key }) => !given.has(key))),
        )
        .some(
          (phrase) => logprobOf(phrase, underBase) < UNLIKELY[own.get(example.key)?.includes(phrase) ? 'own' : 'other'],
        );
    },
  };
}
