import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished, vi } from 'vitest';
import { readGrid } from '../../bench/covolve/minigrid.js';
import { archiveOf } from '../../bench/covolve/searches.js';
import { dealt } from '../../bench/covolve/worst-case.js';
import { cached, openGrid } from '../../bench/lib/cells.js';
import { compareArms } from '../../bench/lib/table.js';
import { strongWriter } from '../../bench/lib/writer.js';
import { covolve, maze } from '../../src/index.js';
import { temporaryTree } from '../support/temporary-tree.js';

it('measures a cell once, only where it is asked for, and never passes it off for other settings', async () => {
  const [out, measure] = [temporaryTree(), vi.fn(async () => ({ score: 1 }))];
  expect(await cached({ out, only: /^b/ }, 'a/seed-0', { steps: 1 }, measure)).toBeUndefined();
  expect(await cached({ out }, 'a/seed-0', { steps: 1 }, measure)).toMatchObject({ score: 1 });
  expect(await cached({ out, only: /^b/ }, 'a/seed-0', { steps: 1 }, measure)).toMatchObject({ score: 1 });
  await expect(cached({ out }, 'a/seed-0', { steps: 2 }, measure)).rejects.toThrow('other settings');
  expect(measure).toHaveBeenCalledOnce();
});

it('pairs a lead by seed, over the seeds that both arms have', () => {
  const log = vi.spyOn(console, 'log').mockImplementation(() => {});
  onTestFinished(() => log.mockRestore());
  const { rows } = compareArms('', 'a', { a: [10, 50, 90, undefined], b: [8, undefined, 86, 5], c: [] });
  expect(rows.map(({ score }) => score?.mean)).toEqual([50, 33, undefined]);
  expect(rows[1].lead).toEqual({ mean: 3, low: expect.closeTo(-9.706, 2), high: expect.closeTo(15.706, 2), n: 2 });
});

it("deals episodes to a mixture's policies by their weights", () => {
  expect(dealt([0.25, 0, 0.75], 8)).toEqual([0, 0, 2, 2, 2, 2, 2, 2]);
});

it("reads MiniGrid's columns as the maze's rows, and remembers the cell under the agent", () => {
  const columns = [
    [
      [2, 5, 0],
      [5, 4, 0],
      [8, 1, 0],
    ],
    [
      [4, 4, 2],
      [10, 0, 3],
      [4, 0, 0],
    ],
    [
      [4, 1, 1],
      [1, 0, 0],
      [1, 0, 0],
    ],
  ];
  expect(readGrid(columns.flat(2), '..../....')).toEqual({ width: 3, grid: '#E+e/.G/.', x: 1, y: 1, facing: 3 });
});

it('asks a strong writer only when told to, records it, and from then on replays it', async () => {
  const [recordings, asked] = [temporaryTree(), [] as string[]];
  const log = vi.spyOn(console, 'error').mockImplementation((message) => {
    const [, prompt] = /^Waiting\. Answer (.*\.prompt\.md) in/.exec(message) ?? [];
    if (!prompt) return;
    asked.push(prompt);
    writeFileSync(
      prompt.replace(/prompt\.md$/, 'reply.md'),
      maze.domain.first.builder.replace('ROOMS = 2', 'ROOMS = 5'),
    );
  });
  onTestFinished(() => log.mockRestore());
  const method = covolve({ candidates: 1, builderCandidates: 1, repairs: 0, episodes: 4, workers: 1 });
  const options = { method, environment: maze, steps: 1, runSettings: { testTasks: 1 } };
  const write = (out: string, isAsked: boolean) =>
    strongWriter(openGrid('', { seeds: 1, out }), isAsked, recordings)('arm', 'maze', options, archiveOf);
  const out = temporaryTree();
  expect(await write(out, false)).toBeUndefined();
  const written = await write(out, true);
  expect(readdirSync(recordings)).toEqual(['maze.model-written.jsonl']);
  expect(written.history).toMatchObject([{ proposals: 1, validRate: 1 }]);
  expect(await write(temporaryTree(), true)).toEqual(written);
  expect(asked).toEqual([expect.stringContaining(join(out, 'inbox'))]);
});
