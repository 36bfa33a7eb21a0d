import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { describe, expect, it } from 'vitest';
import { ControlEpisode } from '../../src/control/runner.js';
import { mean, range } from '../../src/core/arrays.js';
import { ProgramError } from '../../src/evolution/program.js';
import { driving, revolve, revolveBestOfN, revolveFixedReward, revolveGreedy, train } from '../../src/index.js';
import { rematch } from '../../src/methods/revolve/rematch.js';
import { describeParent } from '../../src/methods/revolve/settings.js';
import { overall, spaced } from '../../src/methods/revolve/training.js';
import { RunFolder } from '../../src/runs/folder/folder.js';
import { rewardDesign, stepFitness } from '../../src/worlds/driving/course.js';
import { learnt } from '../control/support.js';
import { cliJson } from '../support/cli.js';
import { near } from '../support/numbers.js';
import { scriptedModel } from '../support/scripted-model.js';
import { temporaryTree } from '../support/temporary-tree.js';

const SMALL = { rematches: 0, children: 4, trainSteps: 300, learnAfter: 100, width: 8, fitnessEpisodes: 1, workers: 1 };
const runOf = (method, steps: number, more = {}) =>
  train({
    method,
    environment: driving,
    steps,
    out: join(temporaryTree(), 'run'),
    runSettings: { testTasks: 2, validateEvery: 0 },
    ...more,
  });
const block = (body: string): string => `\`\`\`js\nfunction reward(now) { ${body} }\n\`\`\``;

it('scores a step by its pace and its place, and counts what a crash cuts off as 0', () => {
  const steps = [
    [12, 0.2, 0],
    [6, -1.75, 0],
    [1.9, 0, 0],
    [10, 4.3, 0],
    [10, 0, 1],
    [12.5, 0, 0],
  ];
  const facts = steps.map(([speed, offset, crashed]) => ({ speed, offset, crashed }));
  expect(facts.map(stepFitness)).toEqual(near([1, 0.375, 0, 0, -1, 0.5], 9));
  expect(rewardDesign.fitness([...range(51).map(() => facts[0]), facts[4]])).toBe(0.25);
  expect(spaced(range(19), 10)).toEqual([0, 2, 4, 6, 8, 10, 12, 14, 16, 18]);
});

it('has a fitness that ranks good drivers as the score does', async () => {
  const drives = [8, 9.5, 11].map(async (cruise) => {
    const [episode, facts] = [await ControlEpisode.begin(driving.simulator, { seed: 0 }), []];
    const { trial } = episode;
    await episode.finish(
      () => 2 * Math.floor((trial.advise().action as number) / 2) + Number(trial.facts().speed < cruise),
      () => facts.push(trial.facts()),
    );
    return { ending: episode.ending, score: episode.score, fitness: rewardDesign.fitness(facts) };
  });
  const [slow, usual, brisk] = await Promise.all(drives);
  expect([slow, usual, brisk].map(({ ending }) => ending)).toEqual([undefined, undefined, undefined]);
  for (const by of ['score', 'fitness'])
    expect(Math.min(usual[by] - slow[by], brisk[by] - usual[by])).toBeGreaterThan(0.04);
});

it("shows the writer a rater's comment as one line of text", () => {
  const feedback = { good: [], bad: [], comments: ['Too slow."\n```js {guide}'] };
  expect(
    describeParent({ source: '', traces: {}, ceilingShare: 0 } as never, 1, feedback)
      .split('\n')
      .at(-1),
  ).toBe('A rater wrote: "Too slow.\\"\\n```js {guide}"');
});

describe('a rematch', () => {
  const memberOf = (id: string, formula: number) => ({ id, formula, validation: formula, errors: [] }) as never;

  it('unseats a lucky leader, keeps the best controller of each, and moves on from a proven one', async () => {
    const [members, worth] = [[memberOf('lucky', 0.9), memberOf('sound', 0.6)], { lucky: 0.1, sound: 0.7 }];
    const train = async ({ id }, past: number) =>
      ({ result: { formula: worth[id], validation: past }, controller: `${id} ${past}` }) as never;
    const kept = [];
    for (const _ of range(5)) kept.push((await rematch(members, train))?.controller);
    expect(kept).toEqual([undefined, 'sound 1', undefined, undefined, undefined]);
    expect(members).toMatchObject([
      { trainings: [0.9, 0.1, 0.1], formula: expect.closeTo(1.1 / 3), validation: 0.9 },
      { trainings: [0.6, 0.7, 0.7, 0.7], formula: expect.closeTo(0.675), validation: 1 },
    ]);
  });

  it('counts a failed program as 0, and stops for any other error', async () => {
    const members = [memberOf('fragile', 0.8)];
    await rematch(members, () => Promise.reject(new ProgramError('It threw.')));
    expect(members).toMatchObject([{ formula: 0.4, errors: ['It threw.'] }]);
    await expect(rematch(members, () => Promise.reject(new Error('Dead.')))).rejects.toThrow('Dead.');
  });

  it("costs a search as many steps as the simulator's own reward is given, and resumes exactly", async () => {
    const settings = { ...SMALL, children: 2, rematches: 2 };
    async function stepsOf({ run }): Promise<number> {
      for await (const { kind, values } of new RunFolder(run).readMetrics())
        if (kind === 'train') return values.simulatorSteps;
    }
    const [whole, first] = [await runOf(revolve(settings), 2), await runOf(revolve(settings), 1)];
    expect([await stepsOf(first), await stepsOf(await runOf(revolveFixedReward(settings), 1))]).toEqual([1200, 1200]);
    await runOf(revolve(settings), 2, { out: first.run, resume: true });
    const archive = await learnt(whole.run, 'rewards.json');
    expect(await learnt(first.run, 'rewards.json')).toEqual(archive);
    const rematched = archive.individuals.filter(({ trainings }) => trainings);
    expect(rematched.flatMap(({ trainings }) => trainings.slice(1))).toHaveLength(4);
    expect(rematched.map(({ formula }) => formula)).toEqual(rematched.map(({ trainings }) => mean(trainings)));
  });

  it('judges the members of a resumed run again, so that a fitness on an older scale cannot hold the lead', async () => {
    const method = revolve({ ...SMALL, children: 2 });
    const [whole, first] = [await runOf(method, 2), await runOf(method, 1)];
    const { path } = await new RunFolder(first.run).required('population');
    const stored = JSON.parse(readFileSync(path, 'utf8'));
    for (const member of stored.individuals) member.formula = 0.99;
    writeFileSync(path, JSON.stringify(stored));
    await runOf(method, 2, { out: first.run, resume: true });
    const { islands, individuals } = await learnt(whole.run, 'rewards.json');
    expect(await learnt(first.run, 'rewards.json')).toMatchObject({ islands, individuals });
  });
});

describe('a search', () => {
  it('founds islands in rotation, and is the same resumed and on any number of workers', { tags: 'slow' }, async () => {
    const settings = { ...SMALL, islands: 2, migration: 1, fitness: 'simulated', pairs: 6 } as const;
    const whole = await runOf(revolve(settings), 3);
    const first = await runOf(revolve(settings), 1);
    await runOf(revolve({ ...settings, workers: 2 }), 3, { out: first.run, resume: true });
    const archive = await learnt(whole.run, 'rewards.json');
    expect(await learnt(first.run, 'rewards.json')).toEqual(archive);
    expect(archive.individuals.slice(0, 4).map(({ island }) => island)).toEqual([0, 1, 0, 1]);
    expect(new Set(archive.individuals.slice(4).map(({ parents }) => parents.length))).toEqual(new Set([1, 2]));
    expect(archive.ratings.map(({ simulated }) => simulated)).toEqual(range(18).map(() => true));
    expect(whole.report.at(-1)).toMatchObject({ generation: 3, simulatedRatings: 18 });
  });

  it('has a simulated rater weigh every episode that it sees', () => {
    const opinions = [
      { appeal: 9, good: ['pace', 'lane'], bad: [] },
      { appeal: 1, good: ['pace'], bad: ['lane'] },
      { appeal: 2, good: [], bad: ['lane', 'pace'] },
    ];
    expect(overall(opinions)).toEqual({ appeal: 4, good: ['pace'], bad: ['lane'] });
  });

  it('shows a model errors, traces, saturation and feedback, and never the held-out score', async () => {
    const replies = [
      block('return { total: now.velocity, components: {} };'),
      block('while (true);'),
      block('return { total: 1, components: { flat: 1, process: typeof process === "undefined" ? 0 : 1 } };'),
      block('return { total: now.speed, components: { speed: now.speed } };'),
    ];
    const model = scriptedModel(() => replies[model.requests.length - 1]);
    const { run, report } = await runOf(revolve({ ...SMALL, children: 1, programOperations: 100_000 }), 2, { model });
    const asked = model.requests.map(({ messages }) => messages.at(-1).content);
    expect(asked[0]).not.toContain('function pace');
    expect(asked[1]).toMatch(/wrong reward.*total.*received undefined/);
    expect(asked[2]).toMatch(/past 100000 operations/);
    expect(asked[3]).toMatch(
      /Trace of flat: \d+.*\nTrace of process: 0[, 0]*\nThe total stood at its very highest in 100%/,
    );
    expect(asked.join()).not.toMatch(/score/i);
    expect(report.map(({ validRate }) => validRate)).toEqual([1 / 3, 1]);
    const { failures, individuals } = await learnt(run, 'rewards.json');
    expect(failures).toHaveLength(2);
    expect(individuals.map(({ errors }) => errors.length)).toEqual([2, 0]);

    const rated = scriptedModel(() => block(`return { total: now.speed * ${rated.requests.length}, components: {} };`));
    await runOf(revolve({ ...SMALL, children: 2, islands: 1, crossover: 1, fitness: 'simulated', pairs: 4 }), 2, {
      model: rated,
    });
    expect(rated.requests[2].messages[0].content).toMatch(/two rewards[\s\S]*Raters found fault with: /);
  });

  it("has a model write a crossover from both parents' sources and traces, and trains what it wrote", async () => {
    const bodies = ['speed', 'offset', 'speed - now.offset', 'speed * now.offset'].map(
      (fact, index) => `return { total: now.${fact}, components: { part${index}: now.${fact} } };`,
    );
    const model = scriptedModel(() => block(bodies[model.requests.length - 1]));
    const { run } = await runOf(revolve({ ...SMALL, children: 2, islands: 1, crossover: 1 }), 2, { model });
    const { individuals } = await learnt(run, 'rewards.json');
    const [founders, children] = [individuals.slice(0, 2), individuals.slice(2)];
    expect(children).toMatchObject(
      [2, 3].map((index) => ({
        source: expect.stringContaining(bodies[index]),
        traces: { [`part${index}`]: expect.any(Array) },
      })),
    );
    for (const [index, { parents }] of children.entries()) {
      expect([...parents].sort()).toEqual(founders.map(({ id }) => id).sort());
      const asked = model.requests[2 + index].messages[0].content;
      expect(asked).toContain('Write one reward from the components that worked in each.');
      for (const [place, { source, formula }] of founders.entries()) {
        expect(asked).toContain(
          `${source}\`\`\`\nFitness, from 0 to 1: ${formula.toFixed(2)}\nTrace of part${place}: `,
        );
      }
    }
  });

  it('goes on after a generation in which nothing worked', async () => {
    const model = scriptedModel(() =>
      model.requests.length === 1 ? 'No.' : block('return { total: 0, components: {} };'),
    );
    const { report } = await runOf(revolve({ ...SMALL, children: 1, repairs: 0 }), 2, { model });
    expect(report.map(({ validRate }) => validRate)).toEqual([0, 1]);
  });

  it('has baselines that mutate the best, start afresh, or keep the given reward', { tags: 'slow' }, async () => {
    const individualsOf = async (method) =>
      (await learnt((await runOf(method({ ...SMALL, children: 3 }), 2)).run, 'rewards.json')).individuals;
    const greedy = await individualsOf(revolveGreedy);
    const [best] = greedy.slice(0, 3).sort((a, b) => b.formula - a.formula);
    expect(greedy.slice(3).map(({ parents }) => parents)).toEqual(range(3).map(() => [best.id]));
    const fresh = await individualsOf(revolveBestOfN);
    expect([fresh.slice(0, 3), fresh.flatMap(({ parents }) => parents)]).toEqual([greedy.slice(0, 3), []]);
    expect((await individualsOf(revolveFixedReward)).map(({ source }) => source)).toEqual(
      range(6).map(() => undefined),
    );
  });
});

it("evolves a reward for a user's simulator with dials, then scores and exports it", { tags: 'slow' }, async () => {
  const folder = temporaryTree({
    'slider.ts': `import { defineSimulator } from 'seasoned';
      export default defineSimulator<number[]>({
        name: 'slider', file: import.meta.url, observations: 1, actions: { dials: 1 }, maxSteps: 10,
        start() {
          let x = 0;
          return { observe: () => [x], step: ([push]) => ({ reward: (x += push / 10) }), facts: () => ({ x }) };
        },
        rewardDesign: {
          task: 'Go right.', facts: { x: 'the place' }, aspects: [], fitness: (steps) => (steps.at(-1).x + 1) / 2,
          first: 'const A = 1; function reward({ x }) { return { total: A * x, components: { x } }; }',
        },
      });`,
  });
  const sets =
    '--set children=2 --set trainSteps=100 --set learnAfter=70 --set width=8 --set workers=1 --set repairs=9';
  const { after } = await cliJson(folder, `train revolve slider.ts --steps 1 --out run ${sets}`);
  expect(await cliJson(folder, 'eval --run run')).toMatchObject(after);
  const { path } = await cliJson(folder, 'export run --as code');
  const start = (await import(pathToFileURL(path).href)).default;
  expect(start()({ x: 0.5 })).toEqual({ total: expect.any(Number), components: { x: 0.5 } });
});
