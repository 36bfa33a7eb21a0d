import { existsSync, rmSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'csv-parse/sync';
import { expect, it } from 'vitest';
import { removeOutputsWithoutSource, webIsStale } from '../../../scripts/lib/setup.js';
import { evaluate, frozenLake, type Picture, sokoban } from '../../../src/index.js';
import { storeEpisode } from '../../../src/runs/folder/episodes.js';
import { withFormat1Pictures } from '../../../src/runs/folder/migration.js';
import { relationsOf } from '../../../src/server/dashboard/episodes.js';
import { MetricsReader } from '../../../src/server/dashboard/metrics.js';
import { csvOf } from '../../../web/charts/csv.js';
import { acrossSeeds, colourAt, smoothed } from '../../../web/charts/series.js';
import { scriptedModel } from '../../support/scripted-model.js';
import { temporaryTree } from '../../support/temporary-tree.js';

const curve = (...pairs: [number, number][]) => pairs.map(([x, y]) => ({ x, y }));

it.each([
  ['=1+1', "'=1+1"],
  ['+1', "'+1"],
  ['-1', "'-1"],
  ['@SUM(A1)', "'@SUM(A1)"],
  [' =1', "' =1"],
  ['a;=1', "a;'=1"],
  ['a\n=1', "a\n'=1"],
  ['seed-1, "x"', 'seed-1, "x"'],
])('writes the name %j in CSV as %j, and a negative number as a number', (name, cell) => {
  const series = [{ name, colour: '', shape: 'line' as const, points: curve([1, -0.5]) }];
  expect(parse(csvOf({ title: name, xLabel: 'Step', series }))).toEqual([
    ['series', 'Step', cell, 'smoothed', 'low', 'high', 'band'],
    [cell, '1', '-0.5', '', '', '', ''],
  ]);
});

it('pools seeds between their points, and not past their ends', () => {
  expect(acrossSeeds([curve([0, 0], [20, 2]), curve([0, 0], [10, 3], [30, 5])])).toEqual([
    { x: 0, y: 0, low: 0, high: 0, seeds: 2 },
    { x: 10, y: 2, low: 1, high: 3, seeds: 2 },
    { x: 30, y: 5, low: 5, high: 5, seeds: 1 },
  ]);
  const finished = acrossSeeds([curve([0, 0], [20, 2]), curve([0, 0], [10, 3], [30, 5])], [true, true]);
  expect(finished.at(-1)).toEqual({ x: 20, y: 3, low: 2, high: 4, seeds: 2 });
});

it('writes a measured value with its measured band, however it is smoothed', () => {
  const points = acrossSeeds([curve([1, 0], [2, 4]), curve([1, 2], [2, 6])].map((seed) => smoothed(seed, 1)));
  const csv = csvOf({ title: 'y', xLabel: 'x', series: [{ name: 'a', colour: '', shape: 'line', points }] });
  expect(parse(csv)[1]).toEqual(['a', '1', '1', '3', '0', '2', 'range of 2 seeds']);
});

it('follows metrics as they are appended, half written, and rewritten by a resume', async () => {
  const file = join(temporaryTree(), 'metrics.jsonl');
  const reader = new MetricsReader();
  const line = (step: number, reward: number) =>
    `${JSON.stringify({ kind: 'train', step, seconds: 0, tokens: 0, values: { reward } })}\n`;
  async function rewardsIn(text: string) {
    writeFileSync(file, text);
    const { curves, damagedLine } = await reader.read(file);
    return [curves.train.means().map(({ values }) => values.reward), damagedLine];
  }
  expect(await rewardsIn(line(1, 1) + line(2, 2).slice(0, -2))).toEqual([[1], undefined]);
  expect(await rewardsIn(line(1, 1) + line(2, 2).trim())).toEqual([[1, 2], undefined]);
  expect(await rewardsIn(line(1, 1) + line(2, 2))).toEqual([[1, 2], undefined]);
  expect(await rewardsIn(`${line(1, 1) + line(2, 5)}?\n${line(3, 6)}`)).toEqual([[1, 5, 6], 3]);
  expect(await rewardsIn(`${line(1, 7)} \r\n${line(2, 8)}\n`)).toEqual([[7, 8], undefined]);
});

it('sets a retry against the other first attempts, and credits no reflection that held no lesson', () => {
  const head = (role: string, sample: number, reward: number, more = {}) => ({
    task: 't',
    role,
    sample,
    reward,
    step: 1,
    line: 0,
    ...more,
  });
  const attempts = [0, 1, 0].map((reward, sample) => head('attempt', sample, reward));
  const lessonOf = (more: object) => {
    const reflection = head('reflection', 0, 0, { aside: true, from: attempts[0], ...more });
    return relationsOf(reflection, [...attempts, reflection, head('retry', 0, 0, { from: reflection })]).lesson;
  };
  expect([lessonOf({})?.guided[0]?.baseline?.reward, lessonOf({ error: 'No lesson.' })]).toEqual([0.5, undefined]);
});

it('gives each of forty runs a colour of its own', () => {
  expect(new Set(Array.from({ length: 40 }, (_, place) => colourAt(place))).size).toBe(40);
});

it('smooths without shifting a curve, and keeps what was measured', () => {
  const points = smoothed(curve([1, 0], [2, 0], [3, 3], [4, 0], [5, 0]), 1);
  expect([points.map(({ y }) => y), points[2]?.raw?.y]).toEqual([[0, 1, 1, 1, 0], 3]);
});

it('builds the app again only when a source has changed or gone, and does not sweep it away', () => {
  const folder = temporaryTree({ 'web/a.ts': '', 'web/b.ts': '', 'dist/web/index.html': '', 'dist/web/app.js': '' });
  const date = (seconds: number, ...paths: string[]) => {
    for (const path of paths) utimesSync(join(folder, path), seconds, seconds);
    return webIsStale(folder);
  };
  date(200, 'dist/web/index.html');
  expect([date(100, 'web', 'web/a.ts', 'web/b.ts'), date(300, 'web/a.ts'), date(100, 'web/a.ts')]).toEqual([
    false,
    true,
    false,
  ]);
  rmSync(join(folder, 'web/b.ts'));
  expect([webIsStale(folder), webIsStale(temporaryTree())]).toEqual([true, true]);
  removeOutputsWithoutSource(folder);
  expect(existsSync(join(folder, 'dist/web/app.js'))).toBe(true);
});

/** The pieces on each cell of each picture. */
function piecesIn(pictures: readonly Picture[] = []) {
  const legend: NonNullable<Picture['legend']> = {};
  return pictures.map((picture) => {
    Object.assign(legend, picture.legend);
    return picture.rows.map((row) => [...row].map((letter) => legend[letter]?.join(' ')));
  });
}

it.each([
  ['frozen-lake', frozenLake, { maxSize: 4 }, ['player', 'goal player', 'hole player']],
  ['sokoban', sokoban, { maxSize: 6 }, ['player', 'goal player', 'box', 'wall']],
])(
  'reads back from a %s episode of format 1 the boards that the game now draws',
  async (name, environment, size, some) => {
    let turn = 0;
    const model = scriptedModel(() => String(((turn++ % 7) % 4) + 1));
    const settings = { ...size, trainMaps: 1, validationMaps: 0, testMaps: 40 };
    const { episodes } = await evaluate({ environment, model, settings });
    expect(episodes.flatMap(({ pictures }) => piecesIn(pictures)).flat(2)).toEqual(expect.arrayContaining(some));
    for (const { pictures, ...old } of episodes) {
      expect(pictures?.map(({ afterCalls }) => afterCalls)).toEqual([...old.calls.keys(), old.calls.length]);
      expect(piecesIn(withFormat1Pictures(storeEpisode(old), name).pictures)).toEqual(piecesIn(pictures));
    }
  },
);
