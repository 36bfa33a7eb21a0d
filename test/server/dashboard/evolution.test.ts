// Drives the dashboard's view of a small run of COvolve, in Chromium.
// @module-tag slow
import { appendFileSync, cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Browser, Page } from 'playwright-core';
import { afterAll, afterEach, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { findChromium, launchChromium } from '../../../scripts/lib/chromium.js';
import { type Candidate, FILES, type StoredReplay } from '../../../src/evolution/archive.js';
import { covolve, grpo, maze, train } from '../../../src/index.js';
import { lockFolder } from '../../../src/platform/files.js';
import { RunFolder } from '../../../src/runs/folder/folder.js';
import { scriptedModel } from '../../support/scripted-model.js';
import { eventually, having, textsOf } from './browser.js';
import { MARKUP, sayingYes, startUi, type Ui, withoutEngine } from './runs.js';

/** Its programs have only `parent`, as in the first release. */
const archive = {
  format: 1,
  domain: 'maze',
  policies: [
    { id: 'P0', generation: 0, source: 'same();\nbefore();' },
    { id: 'P1', generation: 1, parent: 'P0', source: `same();\n// ${MARKUP}` },
  ],
  builders: [
    { id: 'L0', generation: 0, source: 'easy();', difficulty: 12 },
    { id: 'L1', generation: 1, parent: 'L0', source: 'hard();', difficulty: 40 },
  ],
  payoffs: [
    [1, 0.25],
    [0.5, 0.75],
  ],
  mixture: [0.25, 0.75],
  builderMixture: [0.5, 0.5],
  history: [{ generation: 1 }],
};
const failed: Candidate = { generation: 1, role: 'policy', parent: 'P0', errors: [MARKUP] };
const lost: StoredReplay = {
  ...{ policy: 'P1', builder: 'L0', won: false, broke: true, ending: MARKUP, progress: 0, steps: 1 },
  scenery: { width: 2, height: 1, shapes: [{ kind: 'circle', x: 1, y: 0, radius: 1, colour: 'url(/colour)' }] },
  frames: [0.5, 1.5].map((x) => [{ kind: 'rect', x, y: 0.5, width: 1, height: 1, colour: 'red' }]),
};
const jsonLines = (...values: unknown[]): string => values.map((value) => `${JSON.stringify(value)}\n`).join('');

describe.skipIf(!findChromium())("the dashboard's evolution page", () => {
  const faults: string[] = [];
  const requests: string[] = [];
  let folder: string;
  let server: Ui;
  let browser: Browser;
  let page: Page;

  beforeAll(async () => {
    folder = mkdtempSync(join(tmpdir(), 'seasoned test é '));
    const method = covolve({ candidates: 1, builderCandidates: 1, episodes: 4, workers: 1 });
    const runSettings = { testTasks: 1, validateEvery: 0 };
    await train({ method, environment: maze, steps: 1, runSettings, out: join(folder, 'real') });
    server = await startUi({ folders: [folder] });
    browser = await launchChromium();
    page = await browser.newPage({ reducedMotion: 'reduce' });
    page.on('pageerror', ({ message }) => faults.push(message));
    page.on('request', (request) => requests.push(new URL(request.url()).pathname));
  });
  afterEach(() => expect(faults.splice(0)).toEqual([]));
  afterAll(async () => {
    await browser?.close();
    await server?.close();
    rmSync(folder, { recursive: true, force: true });
  });

  async function open(view: string, { url, signIn } = server): Promise<void> {
    await signIn(page);
    await page.goto('about:blank');
    requests.length = 0;
    await page.goto(`${url}/#/${view}`);
  }
  const picture = () =>
    page.locator('canvas').evaluate((node) => (node as unknown as { toDataURL(): string }).toDataURL());

  /** A copy of the real run with the programs above, and the folder that holds them. */
  async function rewritten(name: string, model: string) {
    const run = new RunFolder(join(folder, name));
    cpSync(join(folder, 'real'), run.path, { recursive: true });
    await run.writeRecord({ ...(await run.readRecord()), model: { name: model } });
    const learnt = join((await run.latestCheckpoint())?.folder ?? '', 'learnt');
    writeFileSync(join(learnt, FILES.policies), JSON.stringify(archive));
    writeFileSync(join(learnt, FILES.candidates), jsonLines(failed, { ...failed, generation: 2 }));
    writeFileSync(
      join(learnt, FILES.replays),
      jsonLines(lost, { ...lost, builder: 'L1', broke: undefined, ending: 'fell' }),
    );
    return { run, learnt };
  }

  it("draws a real run's curves, and leads from them and from its episodes to its replay", async () => {
    await open('runs?show=real');
    await textsOf(page.locator('.chart h3')).toEqual(
      expect.arrayContaining(["Agent's success", 'Worst case', 'Difficulty']),
    );
    expect(await page.getByRole('link', { name: 'Evolution of real' }).getAttribute('href')).toBe(
      '#/evolution?run=real',
    );
    await page.getByRole('link', { name: 'Episodes' }).click();
    await page.getByRole('link', { name: 'See its programs and replays' }).click();
    await textsOf(page.locator('.ending')).toEqual([expect.stringMatching(/^(Won|Lost) after \d+ steps/)]);
    await textsOf(page.getByRole('note')).toContainEqual(expect.stringContaining("not the paper's method"));
    await eventually(() => page.locator('.candidates details').count()).toBeGreaterThan(0);
    const unplayable = await page.locator('.payoff:not(:has(button))').allInnerTexts();
    expect(unplayable.filter((share) => share !== '100%')).toEqual([]);
    await open('evolution');
    await eventually(() => page.url()).toContain('#/evolution?run=real');
  });

  it('shows payoffs, changes, errors and replays by keyboard, and reads none as markup', async () => {
    await rewritten('written', 'some-model');
    await open('evolution?run=written');
    await textsOf(page.locator('.payoffs tr')).toEqual([
      "Policy L0 L1 Agent's mixture",
      'P0 100% 25% 25%',
      'P1 50% 75% 75%',
      'Agent wins 63% 63%',
      "Builders' mixture 50% 50%",
      'Difficulty 12 40',
    ]);
    await textsOf(page.getByRole('note')).toContainEqual(expect.stringContaining('written by some-model'));
    await textsOf(page.locator('del, ins')).toEqual(['-before();', `+// ${MARKUP}`]);
    await page.locator('.candidates summary').press('Enter');
    await textsOf(page.locator('.candidates details')).toEqual([`failed Policy from P0 · 1 error ${MARKUP}`]);

    await textsOf(page.locator('.ending')).toEqual(['Lost after 1 step: fell']);
    expect(requests.filter((path) => path.endsWith('/replay'))).toHaveLength(1);
    expect(await page.locator('.payoffs button').count()).toBe(2);
    await page.getByRole('button', { name: 'replay P1 on L0' }).press('Enter');
    await textsOf(page.locator('.ending')).toEqual([`Lost after 1 step, when the policy failed: ${MARKUP}`]);
    await textsOf(page.locator('.replay .stepper')).toEqual(['Play 0 / 1']);
    const first = await picture();
    await page.getByRole('button', { name: 'Play', exact: true }).press('Enter');
    await textsOf(page.locator('.replay .stepper')).toEqual(['Play 1 / 1']);
    expect(await picture()).not.toBe(first);
    await page.getByLabel('Frame').press('Home');
    await eventually(picture).toBe(first);
    expect(await page.locator('main img, main b').count()).toBe(0);
    expect(requests).not.toContain('/colour');

    await page.getByRole('button', { name: 'L1 from L0, generation 1' }).press('Enter');
    await page.getByLabel('Whole source').check();
    await textsOf(page.locator('pre')).toEqual(['hard();']);

    await page.emulateMedia({ reducedMotion: 'no-preference' });
    onTestFinished(() => page.emulateMedia({ reducedMotion: 'reduce' }));
    await page.getByRole('button', { name: 'replay P1 on L1' }).click();
    await textsOf(page.locator('.replay .stepper')).toEqual(['Play 1 / 1']);
  });

  it('says that a run is waiting, and follows it to its next checkpoint', async () => {
    const { run, learnt } = await rewritten('live', 'manual');
    const record = await run.readRecord();
    onTestFinished(lockFolder(run.path));
    await run.writeRecord({ ...record, status: 'waiting' });
    await open('runs?show=live');
    await textsOf(page.locator('.run-list .badge')).toContain('waiting');
    await page.getByRole('link', { name: 'Evolution of live' }).click();
    await textsOf(page.getByRole('note')).toEqual(having('waiting for a reply', 'Given through the inbox'));

    writeFileSync(join(learnt, FILES.policies), JSON.stringify({ ...archive, mixture: [0, 1] }));
    await run.writeRecord({ ...record, status: 'running', spent: { ...record.spent, steps: 2 } });
    await textsOf(page.locator('.payoffs tbody tr')).toEqual(['P0 100% 25% 0%', 'P1 50% 75% 100%']);
    await textsOf(page.getByRole('note')).toEqual(having('Given through the inbox'));
  });

  it('shows what it can of damaged files, and follows no link out of the run', async () => {
    const { learnt } = await rewritten('damaged', 'replay:old');
    appendFileSync(join(learnt, FILES.candidates), '{"generation":1}\n');
    writeFileSync(join(learnt, FILES.replays), `{\n${jsonLines({ ...lost, frames: [[{ kind: 'star' }]] })}`);
    await open('evolution?run=damaged');
    await textsOf(page.locator('.notice:visible')).toEqual(
      having(
        'recorded in old',
        'replays.jsonl as damaged: 1 line',
        'P1 on L0 is damaged',
        'candidates.jsonl as damaged',
      ),
    );

    const file = join(learnt, FILES.policies);
    const answer = async () => (await server.ask('evolution/archive?run=damaged')).text();
    writeFileSync(join(folder, 'outside.json'), readFileSync(file));
    writeFileSync(file, '{"format":99}');
    await page.reload();
    await textsOf(page.getByRole('alert')).toEqual(having('from a newer Seasoned'));
    writeFileSync(file, JSON.stringify({ ...archive, payoffs: [] }));
    expect(await answer()).toContain('archive.json is damaged');
    rmSync(file);
    expect(await answer()).toContain('archive.json is missing');
    symlinkSync(join(folder, 'outside.json'), file);
    expect(await answer()).toContain("a link out of the run's folder");
  });

  it('is not offered for other runs', async () => {
    const out = join(folder, 'other');
    const method = withoutEngine(grpo({ tasksPerStep: 1, groupSize: 2 }));
    await train({ method, environment: sayingYes('Well?'), model: scriptedModel(() => 'yes'), steps: 1, out });
    const other = await startUi({ folders: [out] });
    onTestFinished(other.close);
    await open('runs', other);
    await page.getByRole('link', { name: 'Episodes of other' }).waitFor();
    expect(await page.getByRole('link', { name: 'Evolution' }).count()).toBe(0);
  });
});
