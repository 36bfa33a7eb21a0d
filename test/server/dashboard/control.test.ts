// A person's part in a run, played by Chromium: a takeover, a rating and a reply.
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Locator } from 'playwright-core';
import { describe, expect, it, onTestFinished } from 'vitest';
import { findChromium } from '../../../scripts/lib/chromium.js';
import { defineSimulator, driving, iddqn, revolve, train } from '../../../src/index.js';
import { readAgent } from '../../../src/methods/deep-rl/learner.js';
import { learnt } from '../../control/support.js';
import { scriptedModel } from '../../support/scripted-model.js';
import { temporaryTree } from '../../support/temporary-tree.js';
import { toy } from '../../worlds/gymnasium/support.js';
import { eventually, having, textsOf, useBrowser } from './browser.js';
import { MARKUP, startUi } from './runs.js';

const runSettings = { testTasks: 1, validateEvery: 0 };

/** A run that can be stopped, and started again. */
function stoppable(options) {
  const stop = new AbortController();
  const result = train({ ...options, runSettings, resume: true, signal: stop.signal });
  const ended = result.catch(() => 'stopped');
  const end = () => {
    stop.abort();
    return ended;
  };
  onTestFinished(async () => void (await end()));
  const record = join(options.out, 'run.json');
  const waiting = () =>
    eventually(() => existsSync(record) && JSON.parse(readFileSync(record, 'utf8')).status).toBe('waiting');
  return { result, end, waiting };
}

describe.skipIf(!findChromium())('a person in the dashboard', () => {
  const browser = useBrowser();

  async function open(folder: string, tab: string) {
    const { page, server } = await browser.open({ folders: [folder] }, 'runs');
    await page.getByRole('link', { name: tab, exact: true }).click();
    const post = (path: string, body: object) =>
      server.ask(`control/${path}`, { method: 'POST', body: JSON.stringify(body) });
    return { page, post };
  }

  it('takes the wheel, and the learner has those steps, across a restart', { tags: 'slow' }, async () => {
    const folder = temporaryTree();
    const out = join(folder, 'run');
    const environment = defineSimulator({
      ...driving.simulator,
      keyboard: { ...driving.simulator.keyboard, stepSeconds: 0.05 },
    });
    const windows = { windowLength: 2000, windowEvery: 2000, takeoverSteps: 100 };
    const method = iddqn({ driver: 'keyboard', width: 8, stepLength: 2000, horizon: 0, updateEvery: 50, ...windows });
    const options = { method, environment, steps: 1, out };
    const first = stoppable(options);
    await first.waiting();
    const { page, post } = await open(folder, 'Drive');
    const phase = () => page.getByRole('region', { name: 'Takeover' }).getByRole('status').textContent();
    const watched = () =>
      readFileSync(join(out, 'inbox', 'takeovers.jsonl'), 'utf8')
        .split('\n')
        .filter(Boolean)
        .map((line) => JSON.parse(line));

    await eventually(phase).toBe('Waiting for you');
    await page.getByRole('button', { name: 'Start' }).click();
    await eventually(phase).toBe('The agent is driving');
    await page.keyboard.down('ArrowLeft');
    await eventually(phase).toBe('You are driving');
    await page.keyboard.up('ArrowLeft');
    await eventually(phase).toBe('The agent is driving');
    expect(await first.end()).toBe('stopped');
    expect((await post('takeover', { run: 'run', held: [] })).status).toBe(409);
    const beforeRestart = watched();

    const second = stoppable(options);
    await second.waiting();
    await eventually(phase).toBe('Waiting for you');
    await page.keyboard.down('ArrowRight');
    await page.keyboard.down('ArrowDown');
    await page.keyboard.press('Enter');
    expect((await second.result).report).toEqual([{ takeoverSteps: 100 }]);

    const { columns } = (await readAgent(join(out, 'checkpoints', '000001', 'learnt', 'apprentice'))).buffer;
    const stored = [...columns.takenOver.keys()]
      .filter((step) => columns.takenOver[step])
      .map((step) => ({ step, action: columns.action[step] }));
    expect(watched().filter(({ action }) => action !== null)).toMatchObject(stored);
    expect(watched().map(({ step }) => step)).toEqual([...watched().keys()]);
    expect(beforeRestart.some(({ action }) => action !== null)).toBe(true);
    // Full lock to the right, with the throttle off.
    expect(stored.slice(-12).some(({ action }) => action === 0)).toBe(true);
  });

  it('keeps the arrow keys for driving, lets the driver leave, and shows the score', { tags: 'slow' }, async () => {
    const folder = temporaryTree();
    const method = iddqn({ driver: 'keyboard', width: 8, stepLength: 200, horizon: 0, updateEvery: 50 });
    const [one, two] = ['one', 'two'].map((name) =>
      stoppable({ method, environment: driving, steps: 1, out: join(folder, name) }),
    );
    await Promise.all([one.waiting(), two.waiting()]);
    const { page, go } = await browser.open({ folders: [folder] }, 'drive?run=one');
    const list = page.getByLabel('Run', { exact: true });
    await list.focus();
    await list.selectOption('two');
    await page.getByText('Waiting for you').waitFor();
    await list.focus();
    for (const key of ['ArrowUp', 'ArrowDown']) {
      await page.keyboard.press(key);
      expect(await list.inputValue()).toBe('two');
    }
    await page.getByRole('button', { name: 'Finish without me' }).click();
    await page.getByRole('button', { name: 'Let it finish' }).click();
    const { after, report } = await two.result;
    expect(report).toEqual([{ takeoverSteps: 0 }]);
    await textsOf(page.locator('.notice')).toContain('This run has finished, and your part is over.');
    await textsOf(page.locator('.scores td').nth(1)).toEqual(having(Math.abs(after.mean).toFixed(2)));

    await one.end();
    await go('drive?run=one');
    await textsOf(page.locator('.notice code')).toEqual(['resume: true', `seasoned resume '${join(folder, 'one')}'`]);
  });

  it('rates one pair for a double click, and takes a verdict back while its round is open', async () => {
    const out = join(temporaryTree(), 'run');
    const small = { children: 2, trainSteps: 60, learnAfter: 50, width: 4, fitnessEpisodes: 1, workers: 1 };
    const run = stoppable({
      method: revolve({ ...small, fitness: 'people', pairs: 2 }),
      environment: driving,
      steps: 1,
      out,
    });
    await run.waiting();
    const { page, server } = await browser.open({ folders: [out] }, 'rewards', {
      viewport: { width: 1366, height: 650 },
    });
    const rating = page.getByRole('region', { name: 'Rating' });
    const left = rating.getByRole('button', { name: 'Left is better' });
    const given = () => readdirSync(join(out, 'inbox', 'ratings')).map((name) => name.replace('.json', ''));
    await eventually(() => left.isEnabled()).toBe(true);
    const { y, height } = await left.boundingBox();
    expect(y + height).toBeLessThanOrEqual(650);

    // The page's own clock stands still, so the second click comes as soon as the next pair does, on any machine.
    await page.clock.install();
    await page.clock.pauseAt(Date.now() + 60_000);
    await left.click();
    await eventually(async () => {
      await page.clock.runFor(1);
      return [await rating.getByText('1 of 2 rated').count(), await rating.getByRole('img').count()];
    }).toEqual([1, 2]);
    await page.clock.runFor(300);
    await left.click({ force: true });
    await page.clock.resume();
    await eventually(() => left.isEnabled()).toBe(true);
    expect(given()).toHaveLength(1);

    await rating.getByRole('button', { name: 'Undo' }).click();
    await eventually(given).toEqual([]);
    await rating.getByText('0 of 2 rated').waitFor();
    await rating.getByRole('button', { name: 'About the same' }).click();
    await rating.getByText('1 of 2 rated').waitFor();
    await rating.getByRole('button', { name: 'Right is better' }).click();
    const { ratings } = await learnt((await run.result).run, 'rewards.json');
    expect(ratings.map(({ winner }) => winner)).toEqual(['tie', 'right']);
    const late = await server.ask('control/rating', {
      method: 'DELETE',
      body: JSON.stringify({ run: 'run', id: given()[0] }),
    });
    expect([late.status, given().length]).toEqual([409, 2]);
    await textsOf(page.locator('tbody .badge')).toEqual(['winner']);
  });

  it("leads from Rewards to a manual run's prompt, and sends the reply once", async () => {
    const out = join(temporaryTree(), 'run');
    const method = revolve({
      children: 1,
      islands: 1,
      rematches: 0,
      trainSteps: 60,
      learnAfter: 50,
      width: 4,
      fitnessEpisodes: 1,
      workers: 1,
    });
    const run = stoppable({ method, environment: driving, model: 'manual', steps: 1, out });
    await run.waiting();
    const { page, server } = await browser.open({ folders: [out] }, 'rewards');
    await page.getByRole('link', { name: 'Answer in the inbox' }).click();
    const file = readdirSync(join(out, 'inbox')).find((name) => name.endsWith('.prompt.md'));
    await eventually(() => page.locator('pre').textContent()).toBe(readFileSync(join(out, 'inbox', file), 'utf8'));

    const name = file.replace('.prompt.md', '');
    const post = async (body: object, init = {}) =>
      (
        await server.ask('control/reply', {
          method: 'POST',
          body: JSON.stringify({ run: 'run', name, text: 'x', ...body }),
          ...init,
        })
      ).status;
    const refused = [await post({ name: '../run' }), await post({ text: ' ' }), await post({}, { headers: {} })];
    expect(refused).toEqual([409, 400, 401]);
    const source = `/* ${MARKUP} */ function reward(now) { return { total: now.speed, components: {} }; }`;
    await page.getByLabel('Reply').fill(`\`\`\`js\n${source}\n\`\`\``);
    await page.getByRole('button', { name: 'Send the reply' }).click();
    const { individuals } = await learnt((await run.result).run, 'rewards.json');
    expect([individuals[0].source.trim(), await post({})]).toEqual([source, 409]);
    await textsOf(page.locator('.nothing')).toEqual(having('needs no more replies'));
  });

  it("sees a Gymnasium environment's frames, to drive it and to rate it", { tags: 'slow' }, async () => {
    const folder = temporaryTree();
    const colourOf = (canvas: Locator) => () =>
      canvas.evaluate((element: HTMLCanvasElement) => [
        ...element.getContext('2d').getImageData(9, 9, 1, 1).data.slice(0, 2),
      ]);
    const method = iddqn({ driver: 'keyboard', width: 8, stepLength: 200, takeoverSteps: 3, horizon: 0 });
    const driven = stoppable({ method, environment: toy(), steps: 1, out: join(folder, 'driven') });
    await driven.waiting();
    const { page } = await open(folder, 'Drive');
    await eventually(colourOf(page.getByRole('img', { name: 'The simulator' }))).toEqual([200, 100]);
    await page.keyboard.down('Digit3');
    await page.keyboard.press('Enter');
    await driven.result;
    expect(readFileSync(join(folder, 'driven/inbox/takeovers.jsonl'), 'utf8').match(/"action":2/g)).toHaveLength(3);

    const small = { children: 2, islands: 1, trainSteps: 20, learnAfter: 10, width: 8, workers: 1 };
    const rating = revolve({ ...small, fitness: 'people', pairs: 1 });
    const rated = stoppable({ method: rating, environment: toy(), steps: 1, out: join(folder, 'rated') });
    await rated.waiting();
    const { page: rater } = await open(join(folder, 'rated'), 'Rewards');
    await eventually(colourOf(rater.getByRole('img', { name: 'Start 1, left' }))).toEqual([200, 100]);
    await rater.getByRole('button', { name: 'Left is better' }).click();
    expect((await learnt((await rated.result).run, 'rewards.json')).ratings).toHaveLength(1);
  });

  it('rates pairs, one while the run is down, and they decide fitness and reach the prompt', {
    tags: 'slow',
  }, async () => {
    const folder = temporaryTree();
    const out = join(folder, 'run');
    const model = scriptedModel(
      () =>
        `\`\`\`js\n/* ${MARKUP} */ function reward(now) { return { total: ${model.requests.length} * now.speed, components: {} }; }\n\`\`\``,
    );
    const small = {
      children: 2,
      islands: 1,
      trainSteps: 100,
      learnAfter: 50,
      width: 8,
      fitnessEpisodes: 4,
      workers: 1,
    };
    const options = {
      method: revolve({ ...small, fitness: 'people', pairs: 2, crossover: 1 }),
      environment: driving,
      model,
      out,
    };
    const first = stoppable({ ...options, steps: 2 });
    await first.waiting();
    const { page, post } = await open(folder, 'Rewards');
    const rating = page.getByRole('region', { name: 'Rating' });
    await eventually(() => rating.textContent()).toContain('0 of 2 rated');
    await eventually(() => rating.getByRole('img').count()).toBe(6);
    await rating.getByRole('group', { name: 'speed, right' }).getByText('Good').click();
    await rating.getByRole('group', { name: 'smooth steering, left' }).getByText('Bad').click();
    await rating.getByRole('textbox', { name: 'Comment, left' }).fill(`It weaves.\n${MARKUP}`);
    await rating.getByRole('button', { name: 'Right is better' }).click();
    await eventually(() => rating.textContent()).toContain('1 of 2 rated');
    expect(await first.end()).toBe('stopped');

    const ratings = join(out, 'inbox', 'ratings');
    const given = { run: 'run', ...JSON.parse(readFileSync(join(ratings, readdirSync(ratings)[0]), 'utf8')) };
    const statuses = [
      given,
      { ...given, id: '../x' },
      { ...given, id: 'b', left: 'nobody' },
      { ...given, id: 'c', left: given.right },
      { ...given, id: 'd', comments: { left: 'x'.repeat(501) } },
    ];
    expect(await Promise.all(statuses.map(async (body) => (await post('rating', body)).status))).toEqual([
      200, 400, 404, 400, 400,
    ]);
    // The sides have changed places.
    await rating.getByRole('button', { name: 'Left is better' }).click();
    await page.getByText('has all its ratings').waitFor();
    writeFileSync(join(ratings, 'torn.json'), '{"format":');

    const second = stoppable({ ...options, steps: 2 });
    await eventually(() => rating.textContent()).toContain('Generation 2: 0 of 2');
    await second.end();
    const archive = await learnt(out, 'rewards.json');
    expect(archive.ratings.map((one) => one[one.winner])).toEqual([given.right, given.right]);
    expect(model.requests).toHaveLength(4);
    const prompt = model.requests[2].messages[0].content;
    expect(prompt).toContain('1.00\nRaters liked: speed.');
    expect(prompt).toContain('0.00\nRaters found fault with: smooth steering.');
    expect(prompt).toContain(`smooth steering.\nA rater wrote: ${JSON.stringify(`It weaves. ${MARKUP}`)}`);
    await eventually(() => page.getByRole('region', { name: 'Program', exact: true }).textContent()).toContain(MARKUP);
    await page.getByRole('button', { name: given.left }).click();
    await eventually(() => page.locator('q').textContent()).toBe(`It weaves. ${MARKUP}`);
  });
});

it('writes no rating through a link, and calls no socket but a run’s own', async () => {
  const folder = temporaryTree({ 'run/run.json': '{}', 'run/inbox/clips/a.json': '', 'run/inbox/clips/b.json': '' });
  mkdirSync(join(folder, 'outside'));
  symlinkSync(join(folder, 'outside'), join(folder, 'run', 'inbox', 'ratings'), 'junction');
  const socket = join(folder, 'outside', 'socket');
  let calls = 0;
  const other = (await import('node:net')).createServer((call) => call.destroy(void calls++));
  if (process.platform !== 'win32') other.listen(socket);
  writeFileSync(join(folder, 'run', 'inbox', 'wheel.json'), JSON.stringify({ format: 1, socket }));
  const server = await startUi({ folders: [folder] });
  onTestFinished(() => server.close().finally(() => other.close()));
  const post = async (path: string, body: object) =>
    (
      await server.ask(`control/${path}`, {
        method: 'POST',
        body: JSON.stringify({ run: 'run', ...body }),
      })
    ).status;
  const none = { good: [], bad: [] };
  expect(
    await post('rating', { id: 'r', left: 'a', right: 'b', winner: 'tie', tags: { left: none, right: none } }),
  ).toBe(400);
  expect([await post('takeover', { held: [] }), calls]).toEqual([409, 0]);
  expect(readdirSync(join(folder, 'outside')).filter((name) => name !== 'socket')).toEqual([]);
});

it('gives raters different pairs, waits for every child, and keeps ratings that have left the inbox', async () => {
  const folder = temporaryTree();
  const small = { children: 4, trainSteps: 60, learnAfter: 50, width: 4, fitnessEpisodes: 1, workers: 1 };
  const options = {
    method: revolve({ ...small, fitness: 'people', pairs: 4 }),
    environment: driving,
    out: join(folder, 'run'),
  };
  const server = await startUi({ folders: [folder] });
  onTestFinished(() => server.close());
  const ask = async (ticket: string) =>
    (await (await server.ask(`control/question?run=run&ticket=${ticket}`)).json()).pair;
  const none = { good: [], bad: [] };
  const rate = async (id: string, [left, right]: string[]) => {
    const body = JSON.stringify({ run: 'run', id, left, right, winner: 'left', tags: { left: none, right: none } });
    return (await server.ask('control/rating', { method: 'POST', body })).status;
  };

  const first = stoppable({ ...options, steps: 1 });
  await first.waiting();
  const pairs = [await ask('a'), await ask('b'), await ask('a')];
  expect([new Set(pairs.flat()).size, pairs[2]]).toEqual([4, pairs[0]]);
  expect(await Promise.all(['a', 'a', 'c', 'd', 'e'].map((id) => rate(id, pairs[0])))).toEqual([
    200, 200, 200, 200, 200,
  ]);
  await rate('b', await ask('b'));
  expect((await first.result).report[0].ratings).toBe(5);

  rmSync(join(options.out, 'inbox'), { recursive: true });
  const second = stoppable({ ...options, steps: 2 });
  await second.waiting();
  for (const id of ['f', 'g', 'h', 'i']) expect(await rate(id, await ask(id))).toBe(200);
  expect((await second.result).report[1].ratings).toBe(9);
});
