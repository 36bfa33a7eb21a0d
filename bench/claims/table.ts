// From cells to a table: each row over its seeds, and leads that are paired by seed and task.
import { formatDuration, formatScore, table } from '../../src/cli/terminal.js';
import { mean } from '../../src/core/arrays.js';
import { overSeeds, type Score, scoreOf } from '../../src/core/statistics.js';
import { pairedGain } from '../../src/runs/folder/scores.js';
import type { Cell } from './cells.js';

/** An arm's cells, and which of their scores is meant. By default, `plain`. */
export type Row = [cells: readonly (Cell | undefined)[], way?: string];

export interface Table {
  title: string;
  rows: Record<string, Row>;
  /** The row whose lead over each of the others is given. */
  leader: string;
  /** Whether the last row of each run's own report is printed too. */
  hasReports?: boolean;
}

/** Rows whose cells are still being run. */
export async function tableOf(
  title: string,
  leader: string,
  rows: Record<string, [Promise<Row[0]>, string?]>,
): Promise<Table> {
  const entries = Object.entries(rows).map(async ([label, [cells, way]]) => [label, [await cells, way]]);
  return { title, leader, rows: Object.fromEntries(await Promise.all(entries)) };
}

const tasksBySeed = ([cells, way = 'plain']: Row) =>
  cells.map((cell) => (cell?.scores[way]?.length ? cell.scores[way] : undefined));

/** A row of one seed, such as an untrained model's, is set beside every seed of the other. */
function leadOf(ahead: Row, behind: Row): Score | undefined {
  const [own, other] = [tasksBySeed(ahead), tasksBySeed(behind)];
  const leads = own.flatMap((tasks, seed) => {
    const rival = other[other.length === 1 ? 0 : seed];
    return tasks && rival ? pairedGain(rival, tasks) : [];
  });
  return leads.length > 0 ? overSeeds(leads, 'gain') : undefined;
}

export function figuresOf({ rows, leader }: Table) {
  return Object.entries(rows).map(([label, row]) => {
    const scores = tasksBySeed(row).flatMap((tasks) => (tasks ? scoreOf(tasks) : []));
    const cells = row[0].filter((cell) => cell !== undefined);
    const ahead = label === leader ? undefined : rows[leader];
    return {
      label,
      score: scores.length > 0 ? overSeeds(scores, 'after') : undefined,
      bySeed: scores.map((score) => score.mean),
      lead: ahead && leadOf(ahead, row),
      tokens: mean(cells.map(({ spent }) => spent.tokens)),
      episodes: mean(cells.map(({ episodes }) => episodes)),
      seconds: mean(cells.map(({ spent }) => spent.seconds)),
      reports: cells.flatMap(({ report }) => report?.slice(-1) ?? []),
      machines: [...new Set(cells.map(({ model, machine }) => `${model} on ${machine}`))],
    };
  });
}

export function printed(given: Table): string {
  const lines = figuresOf(given).map(({ label, score, bySeed, lead, tokens, episodes, seconds, machines }) => {
    if (!score) return [label, machines.length > 0 ? 'nothing to score' : 'not run'];
    const costs = [tokens.toFixed(0), episodes.toFixed(0), formatDuration(seconds)];
    return [
      label,
      formatScore(score),
      bySeed.map((one) => one.toFixed(2)).join(' '),
      formatScore(lead, true),
      ...costs,
    ];
  });
  const reports = figuresOf(given).flatMap(({ label, reports }) =>
    given.hasReports ? reports.map((row) => `${label}: ${JSON.stringify(row)}`) : [],
  );
  const figures = table([
    [given.title, '95% interval', 'by seed', `lead of ${given.leader}`, 'tokens', 'episodes', 'training'],
    ...lines,
  ]);
  return [figures, ...reports].join('\n');
}
