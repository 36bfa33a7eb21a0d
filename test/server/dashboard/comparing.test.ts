// The Runs page must not misstate a result, and no link may open another run than its own.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { findChromium } from '../../../scripts/lib/chromium.js';
import { range } from '../../../src/core/arrays.js';
import { compare, defineEnvironment, grpo, train } from '../../../src/index.js';
import { signed } from '../../../web/lib/words.js';
import { scriptedModel } from '../../support/scripted-model.js';
import { temporaryTree } from '../../support/temporary-tree.js';
import { eventually, having, textsOf, useBrowser } from './browser.js';
import { withoutEngine } from './runs.js';

const numbers = (split: string, count: number) =>
  range(count).map((index) => ({ id: `${split}-${index}`, prompt: `${index}` }));

/** A run whose model is right on the first `right` of its test tasks. Any beyond the twentieth cannot be scored. */
function writeRun(out: string, right: number, { tests = 20, groupSize = 2, ...more }: Record<string, number> = {}) {
  const environment = defineEnvironment({
    name: 'numbers',
    tasks: { train: numbers('ask', 2), test: numbers('held', tests) },
    async run({ prompt }, { model }) {
      const { text } = await model.generate({ messages: [{ role: 'user', content: prompt }] });
      if (Number(prompt) >= 20) throw new Error('The grader is down.');
      return { reward: Number(text === 'yes') };
    },
  });
  const model = scriptedModel(({ messages }) => (Number(messages[0]?.content) < right ? 'yes' : 'no'));
  const method = withoutEngine(grpo({ tasksPerStep: 1, groupSize }));
  return train({ method, environment, model, steps: 2, out, resume: true, ...more });
}

describe.skipIf(!findChromium())('runs side by side', () => {
  const { open } = useBrowser();

  it('have the paired difference that compare gives, or say that their tasks differ', async () => {
    const folder = temporaryTree();
    await writeRun(join(folder, 'weak'), 10);
    await writeRun(join(folder, 'strong'), 17, { groupSize: 3 });
    await writeRun(join(folder, 'other'), 17, { tests: 21 });
    const [weak, strong] = await compare(['weak', 'strong'].map((name) => join(folder, name)));
    expect(strong.after.low).toBeLessThan(weak.after.high);
    const { mean, low, high } = strong.versusFirst;

    const { page } = await open({ folders: [folder] }, 'runs?show=weak&show=strong&show=other');
    await textsOf(page.getByLabel('Paired differences').locator('dd')).toEqual([
      `${signed(mean)} ${signed(low)} to ${signed(high)} Better, on 20 tasks.`,
      expect.stringContaining('test tasks differ'),
    ]);
    await textsOf(page.locator('.notice')).toContainEqual(
      expect.stringContaining('other 2 test episodes could not be scored'),
    );
    await page.getByRole('link', { name: 'See why' }).click();
    await textsOf(page.locator('.episodes tbody tr')).toEqual(having('The grader is down', 'The grader is down'));
  });

  it('say how to go on after a stop, which for a round of the loop is not `resume`', async () => {
    const folder = temporaryTree();
    for (const [method, environment] of [
      ['grpo', 'numbers'],
      ['improve', 'log'],
    ]) {
      const file = join((await writeRun(join(folder, method), 10)).run, 'run.json');
      const record = JSON.parse(readFileSync(file, 'utf8'));
      [record.status, record.method.name, record.environment.name] = ['stopped', method, environment];
      writeFileSync(file, JSON.stringify(record));
    }
    const { page } = await open({ folders: [folder] }, 'runs?show=grpo&show=improve');
    await textsOf(page.locator('.notice', { hasText: 'To go on' })).toEqual([
      expect.stringMatching(/call train\(\) again.*seasoned resume/),
      expect.stringMatching(/repeat the seasoned improve or seasoned serve --learn that began it\.\s*$/),
    ]);
  });

  it('are pooled only at equal budgets, under the names of their members, each with its own score', async () => {
    const folder = temporaryTree();
    await writeRun(join(folder, 'try-a'), 10);
    await writeRun(join(folder, 'try-b'), 16, { seed: 1 });
    for (const seed of range(3)) await writeRun(join(folder, `seeds/seed-${seed}`), 10, { seed });
    await writeRun(join(folder, 'seeds/seed-0'), 10, { steps: 3 });

    const { page, go } = await open({ folders: [folder] }, 'runs?show=try-b');
    const table = page.getByLabel('Test scores');
    await textsOf(table.locator('tbody th')).toEqual([expect.stringMatching(/^try-a \+ try-b/), 'try-a', 'try-b']);
    await textsOf(table.locator('td:nth-child(3) strong')).toEqual(['0.65', '0.50', '0.80']);

    await go('runs?show=seeds/seed-1&show=seeds/seed-0');
    await textsOf(page.locator('.run-list label:has(:checked) strong')).toEqual([
      'seeds/seed-1 + seed-2',
      'seeds/seed-0',
    ]);
    await textsOf(table.locator('.spent span:first-child')).toEqual([
      '2 steps ·',
      '2 steps ·',
      '2 steps ·',
      '3 steps ·',
    ]);
    await textsOf(page.getByLabel('Paired differences').locator('dd')).toEqual(having('a seed that the first lacks'));
    // At 1280 pixels, the links of the last column are in view.
    expect(await table.evaluate((node) => node.scrollWidth - node.clientWidth)).toBe(0);
  });

  it('never stand in for one that a link names and that is not there', async () => {
    const folder = temporaryTree();
    await writeRun(join(folder, 'kept'), 10);
    const { page, go } = await open({ folders: [folder] }, 'episodes');
    await eventually(() => page.url()).toContain('#/episodes?run=kept');
    for (const view of [
      'runs?show=',
      ...['episodes', 'evolution', 'rewards', 'rules', 'drive', 'inbox'].map((name) => `${name}?run=`),
    ]) {
      const name = `gone-${view.slice(0, 4)}`;
      await go(view + name);
      await textsOf(page.getByRole('alert')).toEqual(having(`There is no run ${name}`));
      expect(await page.locator('table').count()).toBe(0);
    }
  });
});
