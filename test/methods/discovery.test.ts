import { readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { describe, expect, it, onTestFinished } from 'vitest';
import { spacesOf, traceRule } from '../../src/control/rule.js';
import { range } from '../../src/core/arrays.js';
import { createRandom } from '../../src/core/random.js';
import { fill } from '../../src/core/text.js';
import { chooseParents, distanceBetween } from '../../src/evolution/islands.js';
import { constantsOf, grafted, withConstantsDrawn } from '../../src/evolution/mutator.js';
import { ProgramError, toProgram } from '../../src/evolution/program.js';
import { proposerFor } from '../../src/evolution/proposers.js';
import { Sandbox } from '../../src/evolution/sandbox.js';
import { cartpole, classicControl, discovery, pendulum, train } from '../../src/index.js';
import { a2cSettings, actorCriticRule, ppoSettings } from '../../src/methods/deep-rl/actor-critic.js';
import { dqnRule, dqnSettings } from '../../src/methods/deep-rl/dqn.js';
import { sacRule, sacSettings } from '../../src/methods/deep-rl/sac.js';
import { bannedIn } from '../../src/methods/discovery/ban.js';
import { RuleEvaluator } from '../../src/methods/discovery/evaluator.js';
import { breed, rematch } from '../../src/methods/discovery/index.js';
import { FRAME, MECHANISMS } from '../../src/methods/discovery/mechanisms.js';
import { describeParent, describeSuite, prompts, rangesIn, ruleGuide } from '../../src/methods/discovery/prompts.js';
import { discoverySettings } from '../../src/methods/discovery/settings.js';
import { traceProgram } from '../../src/methods/discovery/tracing.js';
import { trainRule } from '../../src/methods/discovery/training.js';
import { learnt } from '../control/support.js';
import { cli, cliJson } from '../support/cli.js';
import { near } from '../support/numbers.js';
import { scriptedModel } from '../support/scripted-model.js';
import { temporaryTree } from '../support/temporary-tree.js';
import { bySeed, recording } from './recording.js';

const settings = discoverySettings.parse({});
const sandbox = new Sandbox(settings);
const trace = (source: string, { simulator } = cartpole, limits = {}) =>
  traceProgram(sandbox, source, { ...spacesOf(simulator), steps: 400, width: 8 }, { ...settings, ...limits });

/** A rule whose loss is `loss`, with any of its parts replaced. */
const ruleWith = (loss: string, parts = '') => `const RATE = 0.01;
function rule(kit) {
  const { policy } = kit, value = kit.network([kit.observations, 1]), step = kit.adam(policy.variables);
  return {
    schedule: { kind: 'rollout', size: 20, batch: 20, epochs: 1 },
    explore: () => kit.randomAction(1),
    learn({ observation, action, reward, next, extra }) {
      const loss = (${loss}).mean();
      return { loss, gradNorm: step(loss, RATE) };
    }, ${parts}
  };
}`;
const PLAIN = 'policy(observation).square()';
const block = (source: string): string => `\`\`\`js\n${source}\n\`\`\``;

describe('a rule from the sandbox', () => {
  it.each([
    [ruleWith('observation.matmul(next)'), /matmul needs.*20x4 and 20x4.*\(line 8\)/],
    [
      ruleWith(PLAIN, 'explore: (observation) => policy(observation)'),
      /explore\(\) must return one action, which is 1x1 here, and returned 1x2/,
    ],
    [ruleWith(PLAIN, 'learn: () => ({ loss: 1 })'), /The loss that learn\(\) returns is not a tensor/],
    [ruleWith('kit.uniform(30000, 30000).sum().mul(policy(observation))'), /times as much for each simulator step/],
    [
      ruleWith(PLAIN, "schedule: { kind: 'replay', size: 1e9, batch: 4, after: 0, every: 1, updates: 1 }"),
      /more than 256 MB/,
    ],
    [
      ruleWith(PLAIN, "schedule: { kind: 'replay', size: 9, batch: 4, after: 0, every: 0, updates: 1 }"),
      /schedule.every/,
    ],
    [ruleWith('(() => { for (;;); })()'), /ran past 10000000 operations/],
    [ruleWith(`(reward.nodes[reward.exp().id].rows = 9999, ${PLAIN})`), /nodes do not fit together/],
    ['', /must define function rule\(kit\)/],
    [ruleWith(PLAIN, 'learn() {}'), /learn\(\) must return an object/],
    [
      ruleWith(
        PLAIN,
        "learn: () => ({}), schedule: { kind: 'replay', size: 9, batch: 4, after: 0, every: 1, updates: 1e12 }",
      ),
      /times as much/,
    ],
    ['function rule() { return process.env; }', /process.* is not defined/],
    ['function rule() { return { fitness: 1 }; }', /must return \{ schedule, explore, learn \}/],
  ])('is refused with its reason: %#', (source, reason) => expect(trace(source)).rejects.toThrow(reason));

  const assembled = range(4).map((version) =>
    Object.values(MECHANISMS).reduce((source, ways) => grafted(source, ways[version % ways.length]), FRAME),
  );
  const examples = ['cg-fpd', 'df-cwp-cp'].map((name) =>
    toProgram(readFileSync(new URL(`../../examples/rules/${name}.ts`, import.meta.url), 'utf8')),
  );
  it.each([...assembled, ...examples])(
    'keeps to the ban, and moves its policy with choices and with dials: %#',
    async (source) => {
      for (const environment of [cartpole, pendulum]) {
        const { curves } = await trainRule(environment.simulator, await trace(source, environment), {
          steps: 400,
          seed: 0,
          checkpoints: 2,
        });
        expect(curves.weightNorm[1]).not.toBe(curves.weightNorm[0]);
      }
    },
  );
});

describe('the ban', () => {
  it.each([
    ['dqn', dqnRule, dqnSettings, cartpole, [/temporal-difference/]],
    ['sac', sacRule, sacSettings, pendulum, [/temporal-difference/]],
    [
      'ppo',
      actorCriticRule,
      ppoSettings,
      cartpole,
      [/temporal-difference/, /discounted returns/, /policy gradient/, /entropy/],
    ],
    ['a2c', actorCriticRule, a2cSettings, pendulum, [/temporal-difference/, /discounted returns/, /policy gradient/]],
  ])('finds what %s is made of', (_, rule, schema, { simulator }, mechanisms) => {
    const { graph } = traceRule((tracer, spaces) => rule(tracer, spaces, schema.parse({})), spacesOf(simulator));
    expect(bannedIn(graph)).toEqual(expect.arrayContaining(mechanisms.map((text) => expect.stringMatching(text))));
  });

  it('refuses REINFORCE unless it is off, and lets a model of the reward be', async () => {
    const reinforce = ruleWith(
      'policy(observation).logSoftmax().pick(action).mul(extra).neg()',
      'review: ({ reward }) => ({ extra: reward.discounted(0.9) })',
    );
    await expect(trace(reinforce)).rejects.toThrow(/breaks the ban, with discounted returns.*and a policy gradient/);
    await expect(trace(reinforce, cartpole, { ban: false })).resolves.toBeDefined();
    await expect(
      trace(ruleWith('value(next).sub(reward).square().add(value(observation).square())')),
    ).resolves.toBeDefined();
  });
});

describe('the arithmetic of a search', () => {
  it('holds a rule to ruleOperations', async () => {
    await expect(trace(ruleWith(PLAIN))).resolves.toHaveProperty('graph');
    await expect(trace(ruleWith(PLAIN), cartpole, { ruleOperations: 10 })).rejects.toThrow(/times as much/);
  });

  it("averages returns that are brought into each simulator's range", async () => {
    const ranges = [
      [0, 500],
      [-200, -70],
      [-500, 0],
      [0, 300],
      [0, 7000],
    ];
    const simulators = ranges.map((scoreRange, place) => ({ name: `${place}`, file: 'file:///unused', scoreRange }));
    const trainings = [500, -109, -80, 240, 2100].map((best, place) => ({ simulator: `${place}`, best, final: -1000 }));
    const fitnessBy = (measure: string) =>
      new RuleEvaluator(simulators as never, { ...settings, measure } as never, 0).fitnessOf(trainings as never);
    expect([fitnessBy('best'), fitnessBy('final')]).toEqual(near([0.728, 0], 9));
  });

  it('draws a second parent by fitness and distance, and never the first again', () => {
    const [fitness, distances, random] = [{ A: 0.728, B: 0.7, C: 0.55 }, { B: 0.05, C: 0.8 }, createRandom(0)];
    const breeding = {
      crossover: 1,
      temperature: 1,
      mating: { diversity: 0.5, distance: (_, id) => distances[id] ?? 0 },
    };
    const pairs = range(30_000).map(
      () => chooseParents([['A', 'B', 'C']], (id) => fitness[id], breeding, random).parents,
    );
    const mates = pairs.filter(([first]) => first === 'A').map(([, second]) => second);
    expect(['A', 'B', 'C'].map((id) => mates.filter((mate) => mate === id).length / mates.length)).toEqual(
      near([0, 0.4256, 0.5744], 1.6),
    );
  });

  it('measures distance in tokens, whatever things are called', () => {
    expect(distanceBetween('const a = b.mul(2); // one', 'const  x=y.mul(2);')).toBe(0);
    expect(distanceBetween('const a = b.mul(2);', 'const a = b.add(3);')).toBe(0.2);
  });

  it('draws constants within their ranges, whole ones whole and scales by their logarithm', () => {
    const source = 'const RATE = 1e-3, COUNT = 4;\nconst KEPT = -2.5;\nfunction f() { const inner = 1; }';
    const ranges = rangesIn('Not {"RATE": 1}, but {"RATE": [0.1, 0.00001], "COUNT": [2, 6], "inner": [5, 9]}', source);
    expect(ranges).toEqual({ RATE: [0.00001, 0.1], COUNT: [2, 6] });
    const draws = range(400).map((seed) =>
      constantsOf(withConstantsDrawn(source, ranges, createRandom(seed))).map(({ value }) => value),
    );
    expect(draws.filter(([rate]) => rate < 0.001).length / 400).toBeCloseTo(0.5, 0.8);
    expect(new Set(draws.flatMap(([, ...rest]) => rest))).toEqual(new Set([2, 3, 4, 5, 6, -2.5]));
  });
});

it('lets bad rules fail alone, feeds curves and errors back, and refines the best at the end', async () => {
  const replies = [
    ...['policy(observation).div(0)', PLAIN].map((loss) => block(ruleWith(loss))),
    block('function rule() { /^(a+)+$/.test("a".repeat(60) + "b"); }'),
    block(ruleWith('policy(next).square()')),
    '{ "RATE": [0.1, 0.2] }',
  ];
  const model = scriptedModel(() => replies[model.requests.length - 1]);
  const small = {
    children: 2,
    survivors: 1,
    trainings: 1,
    ruleSteps: 100,
    width: 4,
    repairs: 0,
    refinements: 2,
    workers: 1,
  };
  const { run, report, parts } = await train({
    method: discovery({ ...small, programSeconds: 5 }),
    environment: cartpole,
    model,
    steps: 2,
    out: join(temporaryTree(), 'run'),
  });
  const { candidates } = await learnt(run, 'rules.json');
  expect(candidates.map(({ kind }) => kind)).toEqual([
    'first',
    'first',
    'mutation',
    'mutation',
    'refinement',
    'refinement',
  ]);
  expect([candidates[0].errors[0], candidates[2].errors[0]]).toEqual([
    expect.stringMatching(/On cartpole: Learning diverged/),
    expect.stringMatching(/ran (past|for more)/),
  ]);
  expect(model.requests[2].messages[0].content).toMatch(
    /cartpole: final score [\d.]+\n {2}score: .*\n {2}loss: .*\n {2}gradNorm: .*\n {2}weightNorm: /,
  );
  const refined = candidates.slice(4);
  expect(refined.map(({ source }) => constantsOf(source)[0].value)).toEqual(near([0.15, 0.15], 1));
  expect(
    refined.map(({ promise, fitness }) => [promise, fitness].filter((value) => value !== undefined).length).sort(),
  ).toEqual([1, 2]);
  expect(report.map((row) => 'refinedFitness' in row)).toEqual([false, true]);
  expect(parts["first generation's best"].after.n).toBe(20);
});

it("has a model write a crossover from both parents' sources and curves, and races what it wrote", async () => {
  const sources = [1, 2, 3, 4].map((scale) => ruleWith(`${PLAIN}.mul(${scale})`));
  const model = scriptedModel(() => block(sources[model.requests.length - 1]));
  const sizes = { children: 2, survivors: 2, islands: 1, trainings: 1, ruleSteps: 100, width: 4, workers: 1 };
  const { run } = await train({
    method: discovery({ ...sizes, crossover: 1, rematches: 0, refinements: 0 }),
    environment: cartpole,
    model,
    steps: 2,
    runSettings: { testTasks: 1 },
    out: join(temporaryTree(), 'run'),
  });
  const { candidates } = await learnt(run, 'rules.json');
  const [founders, children] = [candidates.slice(0, 2), candidates.slice(2)];
  expect(children).toMatchObject(
    sources.slice(2).map((source) => ({ kind: 'crossover', source: toProgram(source), fitness: expect.any(Number) })),
  );
  for (const [index, { parents }] of children.entries()) {
    expect([...parents].sort()).toEqual(['g1-1', 'g1-2']);
    const asked = model.requests[2 + index].messages[0].content;
    expect(asked).toContain('make of that one rule whose parts work together');
    expect(asked.match(/cartpole: final score .*\n {2}score: .*\n {2}loss: /g)).toHaveLength(2);
    for (const { source, fitness } of founders) {
      expect(asked).toContain(`${source}\`\`\`\nFitness, from 0 to 1: ${fitness.toFixed(3)}\n`);
    }
  }
});

// The whole replay takes many minutes, nearly all of them in training.
it('replays the first rules of the recorded example, and gets curves that its later prompts quote', {
  tags: 'slow',
}, async () => {
  const { exchanges, model: replay } = await recording('classic-control-rules');
  const model = scriptedModel((request) => replay.generate(request));
  const evaluator = new RuleEvaluator([cartpole.simulator], { ...settings, workers: 1 }, 0);
  onTestFinished(() => evaluator.close());
  const guide = ruleGuide(classicControl.suite, settings);
  const propose = proposerFor(model.generate, { ...settings, repairPrompt: prompts.repair });
  const breeder = { candidates: [], evaluator, settings, guide, propose, seed: 0 };
  const founders = await Promise.all(
    [1, 2, 3].map((place) => breed(breeder, { id: `g1-${place}`, generation: 1, island: 0, parents: [] })),
  );
  expect(bySeed(model.requests)).toEqual(bySeed(exchanges.slice(0, 6)));

  const later = exchanges.slice(6).map(({ messages }) => messages[0].content);
  const parent = founders.find(({ source }) => later[0].includes(source));
  const trainings = await evaluator.run(parent.source, 'full');
  const [, curves] = describeParent({ ...parent, trainings }, []).split(/Fitness, from 0 to 1: .*/);
  expect(curves).toContain('weightNorm');
  expect(later[0]).toContain(curves);

  const suite = describeSuite(classicControl.suite, settings);
  const isWorded = (template: string) => (asked: string) =>
    fill(template, { guide, suite, parents: '\0', rule: '\0', names: '\0' })
      .split('\0')
      .every((part) => asked.includes(part));
  const { mutation, crossover, refinement } = prompts;
  expect([mutation, crossover, refinement].map((template) => later.filter(isWorded(template)).length)).toEqual([
    6, 3, 1,
  ]);
});

it('trains the leader on further seeds until a rule holds its lead', async () => {
  const finals = { lucky: [0.9, 0.1, 0.1], steady: [0.6, 0.6, 0.6], fragile: [0.8], poor: [0.2, 1, 1] };
  const evaluator = {
    simulators: [cartpole.simulator],
    run: async (source, _, done) =>
      done in finals[source] ? [{ final: finals[source][done] }] : Promise.reject(new ProgramError('Diverged.')),
    fitnessOf: (trainings) => trainings.reduce((total, { final }) => total + final, 0) / trainings.length,
  };
  const candidates = Object.entries(finals).map(([id, [final]]) => ({
    id,
    source: id,
    errors: [],
    fitness: final,
    trainings: [{ final }],
  }));
  await rematch(evaluator, { candidates }, { trainings: 1, rematches: 2 });
  expect(candidates.map(({ trainings }) => trainings.length)).toEqual([2, 3, 1, 1]);
  expect(candidates.map(({ fitness }) => fitness)).toEqual([0.5, 0.6, undefined, 0.2]);
});

it('tells a smoke run the real budget, runs it until it learns, and finds weights that diverged unreported', async () => {
  const evaluator = new RuleEvaluator([cartpole.simulator], { ...settings, width: 4, workers: 1 }, 0);
  onTestFinished(() => evaluator.close());
  const smoke = (loss: string, parts: string) => evaluator.run(ruleWith(loss, parts), 'smoke');
  const large = "schedule: { kind: 'rollout', size: kit.steps / 4, batch: 1000, epochs: 1 }";
  expect((await smoke(PLAIN, large))[0].curves.loss).toHaveLength(1);
  await expect(smoke('policy(observation).div(0)', large)).rejects.toThrow(/Learning diverged/);
  const unreported = 'learn: ({ observation }) => (step(policy(observation).div(0).mean(), RATE), {})';
  await expect(smoke(PLAIN, unreported)).rejects.toThrow(/its weight was NaN/);
});

it.each([
  [{ width: 4 }, /No rule of this search worked. The last error/],
  [{ width: 2048 }, /Even an untrained policy fails/],
])('fails a search that has nothing to show: %j', async (sizes, reason) => {
  const method = discovery({ ...sizes, children: 1, repairs: 0, workers: 1 });
  const out = join(temporaryTree(), 'run');
  await expect(
    train({ method, environment: cartpole, model: scriptedModel(() => 'No.'), steps: 1, out }),
  ).rejects.toThrow(reason);
});

it('loads the simulators of a suite that share their TypeScript imports', async () => {
  const sizes = {
    children: 1,
    survivors: 1,
    trainings: 1,
    ruleSteps: 240,
    width: 8,
    refinements: 0,
    rematches: 0,
    workers: 1,
  };
  const { after } = await train({
    method: discovery(sizes),
    environment: classicControl,
    steps: 1,
    runSettings: { testTasks: 4 },
    out: join(temporaryTree(), 'run'),
  });
  expect(after.n).toBe(4);
});

it("searches a user's suite with no model, and the exported rule trains on another simulator", {
  tags: 'slow',
}, async () => {
  const folder = temporaryTree({
    'suite.ts': `import { cartpole, defineSuite, pendulum } from 'seasoned';
      export default defineSuite({ name: 'pair', simulators: [cartpole, pendulum] });`,
  });
  const sets =
    'children=2 survivors=2 trainings=1 ruleSteps=240 width=8 refinements=0 rematches=1 workers=1 testTasks=2'.replace(
      /\S+/g,
      '--set $&',
    );
  await cliJson(folder, `train discovery suite.ts --steps 1 --out run ${sets}`);
  const { after } = await cliJson(folder, 'resume run --steps 2');
  expect(await cliJson(folder, 'eval --run run')).toMatchObject(after);
  const { path } = await cliJson(folder, 'export run --as code');
  expect(readFileSync(resolve(folder, path), 'utf8')).toContain('--set width=8 --set ruleSteps=240');
  const corridor = fileURLToPath(new URL('../../examples/corridor.ts', import.meta.url));
  const { gain } = await cliJson(folder, 'train rule', [corridor], '--steps 1 --set', [`file=${path}`]);
  expect(gain.mean).not.toBe(0);
  expect(await cli(folder, 'train rule cartpole --set file=suite.ts')).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/suite.ts fails. Its default export has no name/),
  });
});
