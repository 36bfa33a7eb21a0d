// Drives the built dashboard in Chromium.
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parse } from 'csv-parse/sync';
import type { Browser, Locator, Page } from 'playwright-core';
import { afterAll, afterEach, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { findChromium, launchChromium, NO_CHROMIUM } from '../../../scripts/lib/chromium.js';
import { at, mean } from '../../../src/core/arrays.js';
import { grpo, train } from '../../../src/index.js';
import { openMemory } from '../../../src/memory/index.js';
import type { MemoryPage } from '../../../src/server/dashboard/api.js';
import { useWordEmbedder } from '../../methods/support.js';
import { metricsOf } from '../../support/cli.js';
import { scriptedModel } from '../../support/scripted-model.js';
import { temporaryTree } from '../../support/temporary-tree.js';
import { eventually, having, textsOf } from './browser.js';
import { MARKUP, sayingYes, startUi, type Ui, withoutEngine, writeMemory, writeRuns } from './runs.js';

if (!findChromium()) console.warn(`The dashboard's pages are not tested. ${NO_CHROMIUM}`);

describe.skipIf(!findChromium())('the dashboard', () => {
  const embedder = useWordEmbedder();
  const faults: string[] = [];
  let folder: string;
  let server: Ui;
  let browser: Browser;
  let page: Page;

  beforeAll(async () => {
    folder = mkdtempSync(join(tmpdir(), 'seasoned test é '));
    await writeRuns(join(folder, 'runs'), embedder);
    await writeMemory(join(folder, 'agent.db'));
    mkdirSync(join(folder, 'runs/future'));
    writeFileSync(join(folder, 'runs/future/run.json'), '{"format":99}');
    server = await startUi({ folders: [join(folder, 'runs')], memories: [join(folder, 'agent.db')] });
    browser = await launchChromium();
    page = await browser.newPage({ reducedMotion: 'reduce' });
    await server.signIn(page);
    page.on('pageerror', ({ message }) => faults.push(message));
    page.on('console', (message) => /Content Security/.test(message.text()) && faults.push(message.text()));
    page.on('request', (request) => /^(http:\/\/127|data:|blob:)/.test(request.url()) || faults.push(request.url()));
  });
  afterEach(() => expect(faults.splice(0)).toEqual([]));
  afterAll(async () => {
    await browser?.close();
    await server?.close();
    rmSync(folder, { recursive: true, force: true });
  });

  const open = (view: string) => page.goto(`${server.url}/#/${view}`);
  const column = (place: number) => page.locator(`.episodes tbody tr > :nth-child(${place})`);

  async function saved(chart: string, format: string): Promise<string> {
    const download = page.waitForEvent('download');
    await page.getByLabel(`Save ${chart} as ${format}`).click();
    return readFileSync(await (await download).path(), 'utf8');
  }
  const savedRows = async (chart: string): Promise<Record<string, string>[]> =>
    parse(await saved(chart, 'CSV'), { columns: true });

  async function tabTo(target: Locator): Promise<void> {
    const element = await target.elementHandle();
    for (let presses = 0; presses < 60; presses++) {
      if (await element?.evaluate((node) => node.matches(':focus'))) return;
      await page.keyboard.press('Tab');
    }
    throw new Error(`Tab does not reach ${target}.`);
  }

  it('draws seeds as a band and runs side by side, and saves what it draws', { tags: 'slow' }, async () => {
    await open('runs');
    await textsOf(page.locator('.run-list label:has(:checked)')).toEqual(
      having('lake/grpo grpo on frozen-lake · 2 seeds', 'erl'),
    );
    await textsOf(page.locator('.unreadable')).toEqual(having('from a newer Seasoned'));
    await textsOf(page.locator('.chart h3')).toEqual(
      expect.arrayContaining([
        'Training reward',
        'Held-out reward',
        'Reward: retry',
        'Entropy',
        'KL',
        'Groups without signal',
      ]),
    );
    expect(await page.getByRole('figure', { name: 'Training reward' }).locator('.band path').count()).toBe(1);

    const seeds = [0, 1].map((seed) => metricsOf(join(folder, `runs/lake/grpo/seed-${seed}`)));
    const firsts = seeds.map((lines) => lines.find(({ kind }) => kind === 'train')?.values.reward ?? Number.NaN);
    const rows = await savedRows('Training reward');
    expect(rows.map(({ series }) => series)).toEqual([...Array(12).fill('lake/grpo'), 'erl']);
    const [middle, low, high] = [mean(firsts), Math.min(...firsts), Math.max(...firsts)].map(String);
    expect(rows[0]).toMatchObject({ Step: '1', 'Training reward': middle, low, high });

    await page.getByLabel('Tokens').check();
    const least = Math.min(...seeds.map((lines) => lines.at(-1)?.tokens ?? 0));
    expect((await savedRows('Training reward')).at(-2)).toMatchObject({ Tokens: String(least) });
    expect(await saved('Held-out reward', 'SVG')).toMatch(/^<svg [^>]*xmlns=.*lake\/grpo: validation.*<\/svg>$/s);

    await page.getByRole('checkbox', { name: 'lake/grpo' }).press('Space');
    await textsOf(page.locator('.scores tbody th')).toEqual(['erl']);
  });

  it('is helpful when empty, then follows a run as it trains and warns as the terminal does', {
    tags: 'slow',
  }, async () => {
    const runs = temporaryTree();
    const own = await startUi({ folders: [runs] });
    onTestFinished(own.close);
    await page.goto(`${own.link}#/memory`);
    await textsOf(page.locator('h1')).toEqual(['No memory to show']);
    await page.getByRole('link', { name: 'Runs' }).click();
    await textsOf(page.locator('h1')).toEqual(['No runs yet']);

    const warnings: string[] = [];
    const seenLive: string[] = [];
    await train({
      method: withoutEngine(grpo({ tasksPerStep: 1, groupSize: 2 })),
      environment: sayingYes('Well?'),
      model: scriptedModel(() => 'no'),
      steps: 6,
      out: join(runs, 'stuck'),
      onProgress: (progress) => void (progress.kind === 'warning' && warnings.push(progress.message)),
      async onMetrics({ kind, step }) {
        if (kind !== 'train' || step !== 2) return;
        await page.getByText('2 steps').waitFor();
        seenLive.push(...(await page.locator('.run-list .badge').allInnerTexts()));
      },
    });
    expect([seenLive, warnings]).toEqual([['running'], having('No learning signal')]);
    await textsOf(page.locator('.notice')).toEqual([`stuck ${warnings[0]?.replaceAll('`', '')}`]);
    await eventually(() => page.getByRole('figure', { name: 'Training reward' }).locator('circle').count()).toBe(6);
  });

  it('filters episodes by step, role and reward, and shows more on demand', { tags: 'slow' }, async () => {
    await open('episodes?run=lake/grpo/seed-0');
    await eventually(() => column(1).count()).toBe(50);
    await page.getByRole('button', { name: 'Show more' }).click();
    await eventually(() => column(1).count()).toBe(96);
    await page.getByLabel('From step').fill('12');
    await textsOf(column(1)).toEqual(Array(8).fill('12'));

    await open('episodes?run=skills');
    await page.getByLabel('Role').selectOption('solver');
    await textsOf(column(4)).toEqual(['1.00', '1.00', '1.00', '0.00', '0.00', '0.00']);
    await page.getByLabel('Max reward').fill('0.5');
    await textsOf(column(7)).toEqual(['no', 'no', 'no']);
  });

  it('sets a group side by side with its advantages', async () => {
    await open('episodes?run=lake/grpo/seed-0&order=oldest');
    await page.locator('.episodes tr:has(.difference.good) a').first().click();
    const cards = page.getByLabel('The group, side by side').locator('article');
    await eventually(() => cards.count()).toBe(4);
    const headers = await cards.locator('header dl').allTextContents();
    expect(headers[0]).toMatch(/^Reward1.00Advantage\+/);
    expect(headers).toContainEqual(expect.stringMatching(/^Reward0.00Advantage−/));
  });

  it('shows attempt, reflection and retry together, and steps through a game by keyboard alone', async () => {
    await open('episodes?run=erl&role=retry');
    await page.reload();
    await tabTo(page.locator('.episodes a').first());
    await page.keyboard.press('Enter');
    const story = page.getByLabel('What led to what').locator('article');
    await textsOf(story).toEqual([
      expect.stringMatching(/^Attempt #1 \S+ Reward 0.00/),
      expect.stringMatching(/^Reflection #1.*Walk to B/),
      expect.stringMatching(/^Retry #1 \S+ Reward 1.00 Added to the prompt Tip: Walk to B/),
    ]);

    const retry = story.last();
    const playerOnGoal = retry.locator('.board .cell:has(.goal):has(.player)');
    expect([await retry.locator('.board .cell').count(), await playerOnGoal.count()]).toEqual([16, 0]);
    await tabTo(retry.getByLabel('Move', { exact: true }));
    await page.keyboard.press('End');
    await eventually(() => playerOnGoal.count()).toBe(1);
    await page.goBack();
    await textsOf(column(3)).toEqual(Array(4).fill('retry'));
  });

  it('shows a skill with the episodes that it helped or hurt', async () => {
    await open('episodes?run=skills&role=skill');
    await page.getByRole('link', { name: '#1' }).click();
    await textsOf(page.locator('.effects .badge')).toEqual(Array(3).fill('helped'));
    await page.getByRole('link', { name: 'Skill #2' }).click();
    await textsOf(page.locator('.effects .badge')).toEqual(Array(3).fill('hurt'));
    await page.locator('.effects a').first().click();
    await textsOf(page.locator('h2').first()).toEqual(['Source → skill → solver']);
  });

  it('leads from an episode to the lesson that it recalled, and sets a test against its task without one', async () => {
    await open('episodes?run=skills&phase=test');
    await textsOf(column(3)).toEqual(expect.arrayContaining(['attempt without skills', 'solver with skills']));
    await page.locator('.episodes tr', { hasText: 'with skills' }).first().getByRole('link').click();
    const shown = page.getByRole('region', { name: 'What it was shown' });
    await textsOf(shown).toEqual(having('helped It earned 1.00, against 0.00 for the same task without it'));

    await open('episodes?run=erl&phase=test');
    await page.locator('.episodes a').first().click();
    await textsOf(shown).toEqual([expect.stringMatching(/before training.*Walk to B.*utility was/)]);

    await open('episodes?run=%3Dmemrl&text=%22earlier task%22');
    await page.locator('.episodes a').first().click();
    await textsOf(shown).toEqual([expect.stringMatching(/utility was \d\.\d\d after \d outcome/)]);
    const lesson = await shown.locator('.words').innerText();
    await textsOf(page.locator('.episode .said.guidance')).toEqual(having('Earlier task'));
    await shown.getByRole('link').click();
    await eventually(() => page.getByRole('region', { name: 'Entry' }).locator('.guidance .words').innerText()).toBe(
      lesson,
    );
  });

  it('keeps the ticked runs and the place in a list', { tags: 'slow' }, async () => {
    await open('runs?show=erl&show=skills');
    await page.getByRole('link', { name: 'Episodes of erl' }).click();
    await page.getByLabel('Run', { exact: true }).selectOption('lake/grpo/seed-0');
    await page.getByRole('button', { name: 'Show more' }).click();
    const link = page.locator('.episodes a').nth(80);
    await link.scrollIntoViewIfNeeded();
    const height = () => page.evaluate('scrollY');
    const before = await height();
    await link.click();
    await page.getByRole('link', { name: '← Episodes' }).waitFor();
    await eventually(height).toBe(0);
    await page.goBack();
    await eventually(height).toBe(before);
    await page.getByRole('link', { name: 'Runs' }).click();
    await textsOf(page.getByLabel('Test scores').locator('tbody th')).toEqual(['erl', 'skills']);
  });

  it('marks all that was imagined, and nothing that was real', async () => {
    await open('episode?run=lookahead&step=1&line=0');
    await textsOf(page.locator('.said.imagined')).toEqual([
      expect.stringMatching(/^imagined.*red.*boom.*really was safe$/),
    ]);
    await textsOf(page.locator('.said.tool:not(.imagined)')).toEqual(['Result of cut safe']);

    await open('episodes?run=rehearsed');
    await textsOf(column(4)).toEqual(Array(2).fill('imagined 0.00'));
    await page.locator('.episodes a').first().click();
    await textsOf(page.locator('.said.tool.imagined')).toEqual(['Result of cut imagined boom']);
    await textsOf(page.locator('.notice.imagined')).toEqual(having('never happened'));

    await open('runs?show=rehearsed&show=lookahead');
    await textsOf(page.getByLabel('Test scores').locator('tbody th')).toEqual(['rehearsed imagined', 'lookahead']);
    await page.locator('.run-details summary').first().click();
    await textsOf(page.locator('.run-details th:has(.imagined)')).toEqual(['imagined Reward', 'imagined Success rate']);
    const series = (await savedRows('Training reward')).map((row) => row.series);
    expect(new Set(series)).toEqual(new Set(['rehearsed (imagined)', 'lookahead']));
  });

  it("reads a run's memory without touching its folder, and refuses to change it", async () => {
    const run = join(folder, 'runs/=memrl');
    const stamps = () =>
      readdirSync(run, { recursive: true, encoding: 'utf8' }).map((file) => [file, statSync(join(run, file)).mtimeMs]);
    const before = stamps();
    const listed = await server.ask('memory/entries?memory=run:%3Dmemrl');
    const { id, scope } = at(((await listed.json()) as MemoryPage).entries, 0);
    const body = JSON.stringify({ memory: 'run:=memrl', scope, id, lesson: 'Changed.' });
    for (const method of ['PATCH', 'DELETE']) {
      expect((await server.ask('memory/entry', { method, body })).status).toBe(403);
    }
    expect(stamps()).toEqual(before);
  });

  it('keeps markup as text and a name out of formulas, and links a lesson to its episode', async () => {
    const expectText = async (within: string): Promise<void> => {
      await textsOf(page.locator(within).first()).toEqual(having(MARKUP));
      expect(await page.locator('main :is(img, b)').count()).toBe(0);
    };
    await open('episodes?run=%3Dmemrl');
    await expectText('.episodes');
    await open('memory?memory=run:%3Dmemrl');
    await expectText('.said.guidance');
    expect(await page.getByRole('button', { name: 'Forget' }).count()).toBe(0);
    const task = await page.locator('.said.user .words').first().innerText();
    await page.getByRole('link', { name: 'Open that episode' }).click();
    await textsOf(page.locator('.episode .said.user .words')).toEqual([task]);
    await expectText('.episode .said.assistant');

    await open('runs?show=%3Dmemrl');
    await textsOf(page.locator('.scores tbody th')).toEqual(['=memrl']);
    expect(at(await savedRows('Training reward'), 0).series).toBe("'=memrl");
  });

  it("shows a memory's lift, utilities and origins, and edits and forgets by keyboard alone", async () => {
    const memory = await openMemory({ url: join(folder, 'agent.db') });
    onTestFinished(memory.close);
    const { lift, mostUseful } = await memory.report();
    await open('memory');
    await textsOf(page.locator('.tiles dd').first()).toEqual([
      expect.stringMatching(`^.${lift?.mean.toFixed(2)} .*Memory helps`),
    ]);
    const drawn = (await savedRows('Utility over time')).filter(({ series }) => series === 'utility');
    const history = await memory.history(at(mostUseful, 0).id);
    expect(drawn.map((row) => Number(row['Utility over time']))).toEqual(history.map(({ utility }) => utility));

    await page.reload();
    await tabTo(page.getByLabel('Search'));
    await page.keyboard.type('RECEIPT');
    await textsOf(page.locator('.entries label')).toEqual(having('Ask for the receipt.'));
    await textsOf(page.getByLabel('Where it came from')).toEqual([
      expect.stringMatching(/earned 1.00.*chat-7.*May I see/),
    ]);

    const lessons = async () => (await memory.list({ containing: 'refund' })).map(({ lesson }) => lesson);
    await tabTo(page.getByRole('button', { name: 'Edit' }));
    await page.keyboard.press('Enter');
    await page.locator('textarea:focus').fill('Receipt first.');
    await tabTo(page.getByRole('button', { name: 'Save', exact: true }));
    await page.keyboard.press('Enter');
    await textsOf(page.locator('.entries label')).toEqual(having('Receipt first.'));
    expect(await lessons()).toEqual(['Receipt first.']);

    await tabTo(page.getByRole('button', { name: 'Forget' }));
    await page.keyboard.press('Enter');
    await tabTo(page.getByRole('button', { name: 'Forget for good' }));
    await page.keyboard.press('Enter');
    await textsOf(page.locator('.nothing')).toEqual(['No entries match.']);
    expect(await lessons()).toEqual([]);
  });

  it('fits a phone without scrolling sideways', async () => {
    await page.setViewportSize({ width: 360, height: 700 });
    const views = {
      runs: '.chart svg',
      episodes: '.episodes',
      'episode?run=erl&step=1&line=0': '.board',
      memory: '.chart svg',
    };
    for (const [view, ready] of Object.entries(views)) {
      await open(view);
      await page.locator(ready).first().waitFor();
      expect([view, await page.locator('html').evaluate((root) => root.scrollWidth)]).toEqual([view, 360]);
    }
  });
});
