// Tables of one figure for each arm and seed, with 95% intervals over seeds, and leads that are paired by seed.
import { formatScore, table } from '../../src/cli/terminal.js';
import { gainOf, scoreOf } from '../../src/core/statistics.js';

/** A cell that has not been run leaves a gap. */
export type BySeed = readonly (number | undefined)[];

/** Prints the arms beside the lead of `leader` over each, and returns the same figures. */
export function compareArms(title: string, leader: string, arms: Record<string, BySeed>) {
  const rows = Object.entries(arms).map(([arm, bySeed]) => {
    const values = bySeed.flatMap((value) => (value === undefined ? [] : { value }));
    const leads = bySeed.flatMap((value, seed) => {
      const ahead = arms[leader]?.[seed];
      return arm === leader || value === undefined || ahead === undefined ? [] : { value: ahead - value };
    });
    const score = values.length > 0 ? scoreOf(values) : undefined;
    return { arm, score, lead: leads.length > 0 ? gainOf(leads) : undefined, bySeed };
  });
  const lines = rows.map(({ arm, score, lead, bySeed }) => [
    arm,
    score ? formatScore(score) : 'not run',
    formatScore(lead, true),
    bySeed.map((value) => value?.toPrecision(3) ?? '-').join(' '),
  ]);
  console.log(`${table([[title, '95% interval', `lead of ${leader}`, 'by seed'], ...lines])}\n`);
  return { title, leader, rows };
}
