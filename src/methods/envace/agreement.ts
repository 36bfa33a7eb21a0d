// How well imagined results agree with real ones.

import { callKey, resultText } from '../../core/call-text.js';
import type { Episode, Rehearsal, ToolUse } from '../../core/episode.js';
import { canonicalJson } from '../../core/json.js';
import type { ToolCall } from '../../core/model.js';
import { oneLine } from '../../core/text.js';
import { overlapF1 } from '../../environments/dataset/f1.js';
import { shallowJson } from '../../models/bounded.js';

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

/** 1 for the real result, and up to a half for sharing its words. Undefined where nothing is known. */
export function agreementOf({ result, observed }: Pick<Rehearsal, 'result' | 'observed'>): number | undefined {
  if (result === undefined) return 0;
  if (observed === undefined) return undefined;
  const [imagined, real] = [plain(resultText(result)), plain(observed)];
  return imagined === real ? 1 : MOST_IF_INEXACT * overlapF1(wordsOf(imagined), wordsOf(real));
}

/** Whether each imagined result was exactly right, of those whose real one was seen. */
export function hitsOf(episode: Episode): number[] {
  const checked = predictionsOf(episode).filter(({ observed }) => observed !== undefined);
  return checked.map((rehearsal) => Number(agreementOf(rehearsal) === 1));
}
