import { isDeepStrictEqual } from 'node:util';
import type { Outcome } from '../../core/environment.js';
import { unstringify } from '../data/chat.js';
import { tokenF1 } from './f1.js';
import { lastNumberIn, parseNumber, sameNumber } from './numbers.js';
import { finalAnswer, fold } from './reply.js';
import type { GraderName } from './settings.js';
import type { AnswerKey } from './task.js';

/** Scores a reply's final answer. Feedback depends on the score and the reply alone, so it cannot give the answer away. */
type Grader = (given: string, accepted: readonly string[], key: AnswerKey) => Outcome;

function outcome(reward: number, feedback = 'Wrong answer.'): Outcome {
  return { reward, success: reward === 1, feedback: reward === 1 ? 'Correct.' : feedback };
}

/** Without the quotes, bold marks and full stop that a model puts around a short answer. */
function undecorated(text: string): string {
  const folded = fold(text);
  return (
    folded
      .replace(/^["'`*“‘]+/, '')
      .replace(/(?<!["'`*”’.。])["'`*”’.。]+$/, '')
      .trim() || folded
  );
}

/** The label that a text names. Looser spellings count only where they fit one label alone. */
export function labelNamed(text: string, labels: readonly string[]): string | undefined {
  const spaceless = (label: string): string => undecorated(label).replace(/(?<=.)[ _-]+(?=.)/g, '');
  for (const spell of [(label: string) => label, fold, undecorated, spaceless]) {
    const spelling = spell(text);
    const matches = labels.filter((label) => spell(label) === spelling);
    if (matches.length === 1) return matches[0];
  }
  return undefined;
}

function isSameAnswer(given: string, answer: string): boolean {
  const json = unstringify(answer);
  if (typeof json !== 'string' && isDeepStrictEqual(unstringify(given), json)) return true;
  return undecorated(given) === undecorated(answer);
}

const graders: Record<GraderName, Grader> = {
  label(given, accepted, { choices = accepted }) {
    const label = labelNamed(given, choices);
    if (label === undefined) return outcome(0, 'The reply is not one of the labels.');
    return outcome(Number(accepted.includes(label)));
  },

  exact: (given, accepted) => outcome(Number(accepted.some((answer) => isSameAnswer(given, answer)))),

  number(given, accepted, { decimalComma }) {
    const written = lastNumberIn(given) ?? '';
    const [point, comma] = [parseNumber(written, 'point'), parseNumber(written, 'comma')];
    const readings = (decimalComma ? [point, comma] : [point ?? comma]).filter((value) => value !== undefined);
    if (readings.length === 0) return outcome(0, 'The reply has no number.');
    return outcome(Number(readings.some((value) => accepted.some((answer) => sameNumber(value, answer)))));
  },

  f1(given, accepted) {
    const best = Math.max(...accepted.map((answer) => tokenF1(given, answer)));
    return outcome(best, best > 0 ? 'Partly correct.' : undefined);
  },
};

export function grade(reply: string, key: AnswerKey): Outcome {
  return graders[key.grader](finalAnswer(reply), [key.answer, ...(key.alternatives ?? [])], key);
}
