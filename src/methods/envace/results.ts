// Imagined results are scored by how well they agree with real ones.
import { groupBy, mean, sum } from '../../core/arrays.js';
import type { Episode, Rehearsal, ToolUse } from '../../core/episode.js';
import { canonicalJson, shallowJson } from '../../core/json.js';
import type { ToolCall } from '../../core/model.js';
import { withoutReasoning } from '../../core/reasoning.js';
import { oneLine } from '../../core/text.js';
import { callKey, resultText } from '../../core/tools.js';
import { overlapF1 } from '../../environments/graders/f1.js';

const callOf = ({ name, input }: ToolUse): ToolCall => ({ name, arguments: input });
const keyOf = (calls: readonly ToolCall[]): string => calls.map(callKey).join('\n');
const realUses = ({ toolUses }: Episode): ToolUse[] =>
  toolUses.filter(({ refused, imagined, error }) => !refused && !imagined && error === undefined);

/** Each real result, by the calls that led up to it. */
function resultsOf(episode: Episode): [history: string, result: string][] {
  const uses = realUses(episode);
  return uses.map(({ output }, index) => [keyOf(uses.slice(0, index + 1).map(callOf)), resultText(output)]);
}

export const predictionsOf = ({ rehearsals = [] }: Episode): Rehearsal[] =>
  rehearsals.filter(({ role, ofWholeAttempt }) => role === 'result' && !ofWholeAttempt);

/**
 * Gives each imagined result the real one, where that was seen. The attempts of a group face the same world, so a
 * call that one of them only thought of may have been made by another, after the same calls.
 */
export function observe(group: readonly Episode[]): void {
  const seen = group.flatMap(resultsOf);
  for (const episode of group) {
    const results = new Map([...seen, ...resultsOf(episode)]);
    for (const rehearsal of predictionsOf(episode)) {
      const made = realUses(episode).filter(({ afterCalls }) => afterCalls <= rehearsal.afterCalls);
      const observed = results.get(keyOf([...made.map(callOf), ...(rehearsal.answers ?? [])]));
      if (observed !== undefined) rehearsal.observed = observed;
    }
  }
}

function plain(text: string): string {
  const value = shallowJson(text);
  return typeof value === 'object' ? canonicalJson(value) : oneLine(text);
}

const wordsOf = (text: string): string[] => text.toLowerCase().match(/-?[\p{L}\p{N}_]+(?:\.\d+)?/gu) ?? [];

/** A result that has the right words and is still not the same must earn less than one that is. */
const MOST_IF_INEXACT = 0.5;

type Guess = Pick<Rehearsal, 'result' | 'observed'> & Partial<Pick<Rehearsal, 'text' | 'stop'>>;

/**
 * 1 for the real result, and up to a half for sharing its words. One that `resultTokens` cut off is compared with as much
 * of the real one, or else stopping early would pay more than being right. Undefined where nothing is known.
 */
export function agreementOf(guess: Guess): number | undefined {
  const [said, isCut] = [imaginedText(guess), guess.result === undefined];
  if (said === undefined || (isCut && said === '')) return 0;
  if (guess.observed === undefined) return undefined;
  const imagined = plain(said);
  const real = isCut ? oneLine(guess.observed).slice(0, imagined.length) : plain(guess.observed);
  return imagined === real ? 1 : MOST_IF_INEXACT * overlapF1(wordsOf(imagined), wordsOf(real));
}

/** Whether each imagined result was exactly right, of those whose real one was seen. */
export function hitsOf(episode: Episode): number[] {
  const checked = predictionsOf(episode).filter(({ observed }) => observed !== undefined);
  return checked.map((rehearsal) => Number(agreementOf(rehearsal) === 1));
}

export type IsFailure = (result: string) => boolean;

/** As in `Error: no such order` and `{"error": …}`, but not `{"error": null}`. */
export const opensWithError: IsFailure = (result) => /^\W*error\b(?!"\s*:\s*(?:null|false|""))/i.test(result);

/** What a rehearsal says, even if it was cut off, since its first words tell how the call went. */
export function imaginedText({ result, text = '', stop }: Guess): string | undefined {
  if (result !== undefined) return resultText(result);
  return stop === 'length'
    ? withoutReasoning(text)
        .replace(/^.*?<result>/s, '')
        .trim()
    : undefined;
}

/** A result's outcome is its value where the tool lists its values, and otherwise whether the call failed. */
export const outcomeOf = (result: string, { choices }: Pick<Rehearsal, 'choices'>, isFailure: IsFailure): string =>
  choices ? result : isFailure(result) ? 'failed' : 'worked';

/**
 * The mean over real outcomes of the share that was foreseen, in which a constant guess gets a half at most. Each episode
 * gets a value such that these have that figure as their mean, and its variance to first order. One outcome gives none.
 */
export function balancedAccuracy(episodes: readonly Episode[], isFailure: IsFailure): Episode[] {
  const guesses = episodes.flatMap((episode) =>
    predictionsOf(episode).flatMap((rehearsal) => {
      if (rehearsal.observed === undefined) return [];
      const [real, imagined] = [outcomeOf(rehearsal.observed, rehearsal, isFailure), imaginedText(rehearsal)];
      return {
        episode,
        real,
        hit: Number(imagined !== undefined && outcomeOf(imagined, rehearsal, isFailure) === real),
      };
    }),
  );
  const outcomes = [...groupBy(guesses, ({ real }) => real).values()];
  if (outcomes.length < 2) return [];
  const recallOf = (members: typeof guesses): number => mean(members.map(({ hit }) => hit));
  const pulls = outcomes.flatMap((members) => {
    const recall = recallOf(members);
    return members.map(({ episode, hit }) => ({ episode, pull: (hit - recall) / members.length / outcomes.length }));
  });
  const [balanced, byEpisode] = [mean(outcomes.map(recallOf)), groupBy(pulls, ({ episode }) => episode)];
  return [...byEpisode].map(([episode, own]) => ({
    ...episode,
    reward: balanced + byEpisode.size * sum(own.map(({ pull }) => pull)),
  }));
}
