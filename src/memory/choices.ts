// Which of a closed set of answers to give: a contextual bandit over the attempts nearest a task. A failure counts
// against its choice, a choice that is untried there gets a bonus, and evidence from before a change fades. It is all pure.
import { at, clamp, softmax, sum } from '../core/arrays.js';
import { fieldsOf, itemsOf, tryJson } from '../core/json.js';
import type { Message } from '../core/model.js';
import { callText } from '../core/tools.js';

/** One choice that was made for a task near this one, with its reward. A correction gives two. */
export interface ChoiceOutcome {
  /** Its place among the choices. */
  choice: number;
  reward: number;
  similarity: number;
  /** Rises with time. */
  order: number;
  isPinned?: boolean;
  isCorrection?: boolean;
}

/** What the memory makes of a task's choices. Each list follows their order. */
export interface Advice {
  suggested: number;
  /** Estimated rewards. */
  values: number[];
  /** A distribution for a model's logits. There is none before any of the choices has an outcome. */
  prior?: number[];
  /** Whether the suggestion has worked on similar tasks, and which others have failed there. */
  hasWorked: boolean;
  failed: number[];
}

// These were tuned on Banking77's intents 11 to 40. docs/results/stream.md has the method.
/** An outcome at `pivot`, or midway from there to the nearest, weighs 1. One `width` less similar weighs 1/e of that. */
const KERNEL = { pivot: 0.6, width: 0.06 };
const NAME_SHARPNESS = 10;
/** How far one choice's success counts against the others. */
const RIVALRY = 0.03;
const EXPLORATION = 0.3;
/**
 * The prior odds of a change before an outcome, and the width of the kernel by which one is looked for. A correction is
 * less often noise than a bare verdict is.
 */
const CHANGE = { odds: 0.003, oddsAtCorrection: 0.1, width: 1 };
/** Where only failures are reported, no try could be seen to succeed. So below this mean reward the bonus shrinks. */
const HOPEFUL_REWARD = 0.1;
/** A pinned choice is the suggestion from this similarity up, and further off it counts as so many outcomes. */
const PIN = { decidesFrom: 0.7, weight: 10 };
/** Less weight than this is too little to tell a model of. */
const TELLING_WEIGHT = 0.3;
const MOST_FAILED = 5;

/** How many of the nearest entries to read. More choices need a longer record of which have failed. */
export const neighboursFor = (choices: number): number => clamp(2 * choices, 30, 100);

/** A choice's name as an embedder reads it best: `card_arrival` and `cardArrival` become "card arrival". */
export const asWords = (choice: string): string =>
  choice
    .replace(/(\p{Ll})(\p{Lu})/gu, '$1 $2')
    .replaceAll('_', ' ')
    .trim()
    .toLowerCase() || choice;

const plain = (text: string): string => text.toLowerCase().replace(/^[\s"'`*]+|[\s"'`*.!]+$/g, '');
const spaced = (text: string): string =>
  ` ${plain(text)
    .split(/[^\p{L}\p{N}_]+/u)
    .join(' ')} `;
/** A longer reply may well name a choice only to reject it. */
const LONGEST_SENTENCE = 120;

/** The choice that a reply made: its first call, or its answer, alone, as one field of JSON or in a short sentence. */
export function choiceIn(
  { content, toolCalls = [] }: Omit<Message, 'role'>,
  choices: readonly string[],
): string | undefined {
  const fields = Object.values(fieldsOf(tryJson(content))).filter((value) => typeof value === 'string');
  const [call] = toolCalls;
  const forms = [...(call ? [callText(call), call.name] : []), content, ...fields];
  for (const form of forms) {
    const found = choices.includes(form) ? form : choices.find((choice) => plain(choice) === plain(form));
    if (found !== undefined) return found;
  }
  if (content.length > LONGEST_SENTENCE || /\n|\b(?:not|no|never)\b|n['’]t\b/i.test(content.trim())) return undefined;
  // "A" or "I" in a sentence is a word, and no option's letter.
  const named = choices.filter((choice) => choice.length > 2 && spaced(content).includes(spaced(choice)));
  return named.length === 1 ? named[0] : undefined;
}

/**
 * The choices that a request implies: the one enum of its output's JSON Schema, or else which tool to call first.
 * A tool may have effects, so none is suggested merely because it is untried.
 */
export function choicesIn(schema: unknown, tools: readonly string[]): { choices?: string[]; explore?: boolean } {
  const enums = [schema, ...Object.values(fieldsOf(fieldsOf(schema).properties))]
    .map((part) => itemsOf(fieldsOf(part).enum).filter((value) => typeof value === 'string'))
    .filter((values) => values.length > 1);
  if (enums.length === 1) return { choices: enums[0] };
  return tools.length > 1 ? { choices: [...tools], explore: false } : {};
}

/** Stirling's series, shifted so that it is accurate from 0.5 on. */
function logGamma(x: number): number {
  const y = x + 4;
  return (y - 0.5) * Math.log(y) - y + 1 / (12 * y) - Math.log(x * (x + 1) * (x + 2) * (x + 3));
}

type Counts = { wins: number; losses: number };

/** Under Jeffreys's prior on a rate of success, and up to a constant. */
const logEvidence = (wins: number, losses: number): number =>
  logGamma(wins + 0.5) + logGamma(losses + 0.5) - logGamma(wins + losses + 1);

function add(counts: Map<number, Counts>, { choice, reward }: ChoiceOutcome, weight: number): Counts {
  const { wins = 0, losses = 0 } = counts.get(choice) ?? {};
  const next = { wins: wins + weight * reward, losses: losses + weight * (1 - reward) };
  counts.set(choice, next);
  return next;
}

/**
 * For each outcome, newest first, the chance that nothing has changed since: Bayesian detection of one change point,
 * at which every choice's rate of success is drawn anew. Scattered noise explains no better than a steady rate does.
 */
export function survivalOf(newestFirst: readonly ChoiceOutcome[]): number[] {
  const nearest = Math.max(...newestFirst.map(({ similarity }) => similarity));
  const weightOf = ({ similarity }: ChoiceOutcome): number => Math.exp((similarity - nearest) / CHANGE.width);
  const [all, since, gains] = [new Map<number, Counts>(), new Map<number, Counts>(), new Map<number, number>()];
  for (const outcome of newestFirst) add(all, outcome, weightOf(outcome));

  let [logRatio, odds] = [0, 0];
  const oddsOfLaterChange = newestFirst.map((outcome, index) => {
    const before = odds;
    const { wins, losses } = add(since, outcome, weightOf(outcome));
    const total = all.get(outcome.choice) as Counts;
    const apart = logEvidence(wins, losses) + logEvidence(total.wins - wins, total.losses - losses);
    const gain = apart - logEvidence(total.wins, total.losses) - logEvidence(0, 0);
    logRatio += gain - (gains.get(outcome.choice) ?? 0);
    gains.set(outcome.choice, gain);
    if ((newestFirst[index + 1]?.order ?? outcome.order) < outcome.order)
      odds += (outcome.isCorrection ? CHANGE.oddsAtCorrection : CHANGE.odds) * Math.exp(logRatio);
    return before;
  });
  return oddsOfLaterChange.map((later) => (1 + (odds - later)) / (1 + odds));
}

interface Asking {
  /** The similarity of the task to each choice's name. */
  names: readonly number[];
  /** From 0 to 1: how far a model's own opinion has earned the right to overrule the suggestion. */
  trust: number;
  /** Turns the bonus for untried choices on. It has the scope's recent rewards, and what breaks ties. */
  exploring?: { meanReward: number; random(): number };
}

export function adviceOn(outcomes: readonly ChoiceOutcome[], { names, trust, exploring }: Asking): Advice {
  const newestFirst = outcomes.toSorted((left, right) => right.order - left.order);
  const survival = survivalOf(newestFirst);
  const pivot = (KERNEL.pivot + Math.max(...outcomes.map(({ similarity }) => similarity))) / 2;
  const counts = new Map<number, Counts>();
  for (const [index, outcome] of newestFirst.entries()) {
    const nearness = Math.exp((outcome.similarity - pivot) / KERNEL.width);
    add(counts, outcome, nearness * (outcome.isPinned ? PIN.weight : at(survival, index)));
  }

  const [pin] = newestFirst
    .filter(({ isPinned, reward, similarity }) => isPinned && reward === 1 && similarity >= PIN.decidesFrom)
    .sort((left, right) => right.similarity - left.similarity);
  const hope = Math.min((exploring?.meanReward ?? 0) / HOPEFUL_REWARD, 1);
  const allWins = sum([...counts.values()].map(({ wins }) => wins));
  const arms = softmax(names, 1 / NAME_SHARPNESS).map((byName, choice) => {
    const { wins = 0, losses = 0 } = counts.get(choice) ?? {};
    const value = (wins + byName) / (wins + losses + RIVALRY * (allWins - wins) + 1);
    const bonus = exploring ? (hope * EXPLORATION) / Math.sqrt(wins + losses + 1) + exploring.random() * 1e-6 : 0;
    const isPinned = choice === pin?.choice;
    return { choice, wins, losses, value: isPinned ? 1 : value, score: isPinned ? 2 : value + bonus };
  });
  const best = arms.reduce((leader, arm) => (arm.score > leader.score ? arm : leader));
  const failed = arms.filter((arm) => arm !== best && arm.losses > Math.max(2 * arm.wins, TELLING_WEIGHT));
  const scores = arms.map(({ score }) => score);
  return {
    suggested: best.choice,
    values: arms.map(({ value }) => value),
    prior: outcomes.length > 0 ? softmax(scores, Math.max(0.3 * trust ** 2, 0.002)) : undefined,
    hasWorked: pin !== undefined || best.wins > Math.max(best.losses, TELLING_WEIGHT),
    failed: failed
      .sort((left, right) => right.losses - left.losses)
      .slice(0, MOST_FAILED)
      .map(({ choice }) => choice),
  };
}
