import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it, onTestFinished } from 'vitest';
import { Agent } from '../../src/control/agent.js';
import { traceRule } from '../../src/control/rule.js';
import { ControlEpisode } from '../../src/control/runner.js';
import { range } from '../../src/core/arrays.js';
import { createRandom } from '../../src/core/random.js';
import { sendKeys, TAKEOVER_ADDRESS } from '../../src/human/takeover.js';
import { cloning, defineSimulator, dqfd, dqn, driving, hgDagger, iddqn, train } from '../../src/index.js';
import { keyboardDriver, simulatedDriver } from '../../src/methods/iddqn/drivers.js';
import { dqfdRule, dqfdSettings, iddqnRule, iddqnSettings } from '../../src/methods/iddqn/index.js';
import { returnOf, summaryOf } from '../../src/methods/iddqn/judging.js';
import { learnt } from '../control/support.js';
import { cli } from '../support/cli.js';
import { temporaryTree } from '../support/temporary-tree.js';

const SMALL = { width: 8, stepLength: 300, learnAfter: 50 };
const runOf = (method, steps: number, out = join(temporaryTree(), 'run'), environment = driving) =>
  train({ method, environment, steps, out, resume: true, runSettings: { testTasks: 2, validateEvery: 0 } });

/** The loss of one update on one step, where each network gives these values to the driver's action and the agent's. */
function lossOf(rule, schema, given: object, values: number[][], clock = 10_000, nextReward?: number): number {
  const settings = { ...schema.parse({ width: 1, layers: 1, discount: 0.99, twins: true, ...given }), batch: 1 };
  const spaces = { observations: 1, actions: 2, isDiscrete: true };
  const agent = new Agent(
    traceRule((tracer) => rule(tracer, spaces, settings), spaces),
    createRandom(),
  );
  for (const [index, [taken, proposed]] of values.entries()) {
    agent.arrays[4 * index + 2].fill(0);
    agent.arrays[4 * index + 3].set([(taken + proposed) / 2, taken, proposed]);
  }
  const step = { observation: [0], next: [0], reward: [0.5], ended: [0], last: [0] };
  agent.buffer.add({ ...step, action: [0], proposed: [1], takenOver: [1] });
  if (nextReward !== undefined)
    agent.buffer.add({ ...step, reward: [nextReward], action: [0], proposed: [0], takenOver: [0] });
  agent.buffer.draw = () => ({ rows: [0] });
  agent.steps = clock;
  agent.replay(1, createRandom());
  return agent.takeMetrics().loss;
}

describe('the update', () => {
  // Two networks, and then their targets. The first network's best next action is the second.
  const values = [
    [1.2, 2.1],
    [1, 2.3],
    [9, 2],
    [9, 1.8],
  ];
  const target = 0.5 + 0.99 * 1.8;
  const blend = (weight: number) =>
    values
      .slice(0, 2)
      .reduce((loss, [driver, agent]) => loss + (target - weight * driver - (1 - weight) * agent) ** 2, 0);

  it("blends each network's values by the weight at the time of replay, against the lower target", () => {
    const lossAt = (clock: number, given = {}) =>
      lossOf(iddqnRule, iddqnSettings, { blendSteps: 40_000, ...given }, values, clock);
    expect(lossAt(10_000)).toBeCloseTo((2.282 - 1.425) ** 2 + (2.282 - 1.325) ** 2, 4);
    expect(lossAt(90_000)).toBeCloseTo(blend(0), 4);
    expect(lossAt(10_000, { blend: 0.5 })).toBeCloseTo(blend(0.5), 4);
  });

  it("adds DQfD's margin where the driver's action does not lead", () => {
    const margins = 2.1 + 0.8 - 1.2 + (2.3 + 0.8 - 1);
    expect(lossOf(dqfdRule, dqfdSettings, { nStep: 0 }, values)).toBeCloseTo(blend(1) + margins, 4);
  });

  it("adds DQfD's error against the n-step return", () => {
    // The second stored step is never drawn, and pays 3.
    const nStepTarget = 0.5 + 0.99 * 3 + 0.99 ** 2 * 1.8;
    const [plain, both] = [0, 10].map((nStep) => lossOf(dqfdRule, dqfdSettings, { nStep }, values, 0, 3));
    expect(both - plain).toBeCloseTo((nStepTarget - 1.2) ** 2 + (nStepTarget - 1) ** 2, 3);
  });

  it('is exactly the base learner with no takeovers, watched or not, and differs with them', async () => {
    const { simulator } = driving;
    const calm = defineSimulator({
      ...simulator,
      start: (random, scene) =>
        Object.assign(simulator.start(random, scene), { advise: () => ({ action: 0, isUrgent: false }) }),
    });
    const weights = async (method, environment?) =>
      learnt((await runOf(method, 3, undefined, environment)).run, 'controller.json');
    const base = await weights(dqn(SMALL));
    expect(await weights(iddqn({ ...SMALL, takeoverSteps: 0 }))).toEqual(base);
    expect(await weights(iddqn(SMALL), calm)).toEqual(base);
    expect(await weights(iddqn({ ...SMALL, horizon: 0 }))).not.toEqual(base);
  });
});

describe('the simulated driver', () => {
  function actionsOf(given: object, urgentAt: number[], steps = 12) {
    const driver = simulatedDriver(1000, iddqnSettings.parse(given), { seen: [], holding: 0 });
    const random = createRandom();
    return range(steps).map((step) => {
      const episode = {
        actions: range(step),
        choice: (action) => action,
        trial: { advise: () => ({ action: step, isUrgent: urgentAt.includes(step) }) },
      };
      return driver.watch({ episode, random } as never) ?? -1;
    });
  }

  it('steps in at danger and holds on a little, as late and as wrongly as it is told to', () => {
    expect(actionsOf({}, [2])).toEqual([-1, -1, 2, 3, 4, 5, 6, -1, -1, -1, -1, -1]);
    expect(actionsOf({ driverDelay: 3 }, [2])).toEqual([-1, -1, -1, -1, -1, 2, 3, 4, 5, 6, -1, -1]);
    const slips = actionsOf({ driverErrors: 0.3 }, range(1000), 1000).filter((action, step) => action !== step);
    expect(slips.length / 1000).toBeCloseTo(0.3, 1);
  });

  it('slips at the same steps however late it is, and is as late however it slips', () => {
    const [slipping, late, both] = [
      { driverErrors: 0.3 },
      { driverDelay: 3 },
      { driverErrors: 0.3, driverDelay: 3 },
    ].map((given) => actionsOf(given, range(200), 200));
    expect(both).toEqual(slipping.map((action, step) => (action === step ? late[step] : action)));
  });

  it.each(driving.simulator.scenes)('has advice that gets along the %s', async (scene) => {
    for (const seed of range(5)) {
      const episode = await ControlEpisode.begin(driving.simulator, { seed, scene });
      await episode.finish(() => episode.trial.advise().action);
      expect([episode.ending, episode.score > 0.55]).toEqual([undefined, true]);
    }
  });

  it.each([
    ['iddqn', iddqn({ ...SMALL, takeoverSteps: 250, horizon: 0 })],
    ['dqfd', dqfd({ ...SMALL, takeoverSteps: 250, pretraining: 5 })],
    ['cloning', cloning({ width: 8, stepLength: 300, takeoverSteps: 250 })],
    ['hg-dagger', hgDagger({ width: 8, stepLength: 300, takeoverSteps: 250 })],
  ])('gives %s its budget and no more', async (_, method) => {
    expect((await runOf(method, 6)).report).toEqual([{ simulatedTakeoverSteps: 250 }]);
  });
});

describe('the judging of takeovers', () => {
  it('counts an ending as its own reward, whatever came before', () => {
    const steps = [0.5, 0.25].map((reward) => ({ reward, crashed: false }));
    const ended = [-1, 100].map((reward) => returnOf([...steps, { reward, crashed: true }]));
    expect([returnOf(steps), ...ended]).toEqual([0.75, -1, 100]);
  });

  it('sets agreement beside that of a constant guess', () => {
    const verdicts = [
      [1, 1],
      [1, 0],
      [0, 0],
      [0, 0],
    ].map(([predicted, real]) => ({ predicted: !!predicted, real: !!real }));
    expect(summaryOf(verdicts)).toEqual({
      takeovers: 4,
      predictedHelpedRate: 0.5,
      helpedRate: 0.25,
      agreementRate: 0.75,
      guessRate: 0.75,
    });
  });

  it.each([{ maxSteps: 1 }, { maxSteps: 1, ending: 'over' }, { maxSteps: 50, truncated: true }])(
    'finds that a driver helps on one side of a world and harms on the other, with %j',
    async ({ maxSteps, ...ending }) => {
      const environment = defineSimulator({
        name: 'sides',
        observations: 1,
        actions: { choices: 2 },
        maxSteps,
        start(random) {
          const side = random.pick([-1, 1]);
          const step = (action: number) => ({ reward: action * side, ...ending });
          return { observe: () => [side], step, advise: () => ({ action: 1, isUrgent: true }) };
        },
      });
      const method = iddqn({ width: 4, stepLength: 200, windowLength: 100, leastExploring: 1 });
      const { report } = await runOf(method, 1, undefined, environment);
      // The agent acts at random, so half of the takeovers overrule it, and half of those are on the driver's side.
      expect(report[0]).toMatchObject({
        takeovers: expect.closeTo(50, -1.5),
        helpedRate: expect.closeTo(0.5, 0.4),
        agreementRate: 1,
      });
    },
  );

  it('resumes exactly, in the midst of a late driver’s takeover', async () => {
    const method = iddqn({ ...SMALL, stepLength: 70, driverDelay: 2, driverErrors: 0.2 });
    const whole = await runOf(method, 2);
    const parts = await runOf(method, 2, (await runOf(method, 1)).run);
    expect(parts.report).toEqual(whole.report);
    expect(await learnt(parts.run, 'controller.json')).toEqual(await learnt(whole.run, 'controller.json'));
  });
});

it('is labelled simulated wherever its result is shown', async () => {
  const { run, simulated } = await runOf(iddqn({ ...SMALL, horizon: 0 }), 1);
  const shown = await Promise.all(['compare .', 'eval --run .', 'resume .'].map((command) => cli(run, command)));
  expect([simulated, ...shown.map(({ stdout }) => /simulated driver|driver was simulated/.test(stdout))]).toEqual([
    'driver',
    true,
    true,
    true,
  ]);
});

it('takes one step for a tap of a key, and none for a page that has gone quiet', async () => {
  const inbox = { folder: temporaryTree() };
  const driver = await keyboardDriver({ keys: { ArrowLeft: 'Left' }, stepSeconds: 0.01 }, inbox, { onProgress() {} });
  onTestFinished(async () => void (await driver.close()));
  const hold = (...held: string[]) => sendKeys(join(inbox.folder, TAKEOVER_ADDRESS), { held, go: true });
  let step = 0;
  const isTakenOver = async () =>
    (await driver.watch({
      step: step++,
      episode: await ControlEpisode.begin(driving.simulator, { seed: 0 }),
      proposed: 0,
    } as never)) !== undefined;
  const seen = [(await Promise.all([isTakenOver(), hold()]))[0]];
  await hold('ArrowLeft');
  seen.push(await isTakenOver());
  await hold();
  seen.push(await isTakenOver());
  await hold('ArrowLeft');
  seen.push(await isTakenOver());
  await sleep(450);
  expect([...seen, await isTakenOver()]).toEqual([false, true, false, true, false]);
});
