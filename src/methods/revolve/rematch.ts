// One training can be lucky, and selection would then breed from the luck. So the fittest rewards are trained again.
import { mean } from '../../core/arrays.js';
import type { RewardMember } from '../../evolution/archive.js';
import { ranked } from '../../evolution/islands.js';
import { failureOf } from '../../evolution/program.js';
import type { Trained } from './training.js';

/** A leader that has held its place for so many trainings leaves further rematches to its challengers. */
const ENOUGH_TRAININGS = 4;

const trainingsOf = ({ trainings, formula = 0 }: RewardMember): number[] => trainings ?? [formula];

/**
 * Trains the fittest of the contenders again, and makes its fitness the mean of all its trainings. One in which the program
 * fails counts as 0. It returns the new controller, if that is the member's best.
 */
export async function rematch(
  contenders: readonly RewardMember[],
  train: (member: RewardMember, past: number) => Promise<Trained>,
) {
  const fromFittest = ranked(contenders, ({ formula = 0 }) => formula);
  const member = fromFittest.find((one) => trainingsOf(one).length < ENOUGH_TRAININGS) ?? fromFittest[0];
  if (!member) return undefined;
  const past = trainingsOf(member);
  const trained = await train(member, past.length).catch(failureOf);
  const formula = 'error' in trained ? 0 : (trained.result.formula ?? 0);
  member.trainings = [...past, formula];
  member.formula = mean(member.trainings);
  if ('error' in trained) member.errors.push(trained.error);
  if ('error' in trained || formula <= Math.max(...past)) return undefined;
  member.validation = trained.result.validation;
  return { id: member.id, controller: trained.controller };
}

/** A member whose best controller now earns another fitness was judged by another formula, and so were its other trainings. */
export function rejudge(member: RewardMember, formula: number | undefined): void {
  if (formula === undefined || formula === Math.max(...trainingsOf(member))) return;
  member.formula = formula;
  member.trainings &&= member.trainings.map(() => formula);
}
