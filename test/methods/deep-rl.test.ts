import { truncateSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';
import { scoresOf } from '../../src/control/runner.js';
import { at, mean } from '../../src/core/arrays.js';
import * as seasoned from '../../src/index.js';
import { startsOf } from '../../src/worlds/define-simulator.js';
import { learnt } from '../control/support.js';
import { cli, cliJson, metricsOf } from '../support/cli.js';
import { temporaryTree } from '../support/temporary-tree.js';

const { a2c, cartpole, defineSimulator, dqn, driving, loadController, pendulum, ppo, sac, train } = seasoned;
const fresh = (): string => join(temporaryTree(), 'run');

/** The right action follows from the first of three observations, and is paid only at the end. */
function delayed(actions) {
  return defineSimulator({
    name: 'delayed',
    observations: 3,
    actions,
    maxSteps: 5,
    start(random) {
      const cue = random.pick([-0.6, 0.6]);
      let merit: number | undefined;
      return {
        observe: () => (merit === undefined ? [cue, 0, 0] : [0, 1, merit]),
        step(action) {
          if (merit !== undefined) return { reward: merit, ending: 'paid' };
          merit = actions.dials ? 1 - Math.abs(action[0] - cue) : Number(action === Number(cue > 0));
          return { reward: 0 };
        },
      };
    },
  });
}

describe('the standard learners', () => {
  it.each([
    ['dqn', 2, { choices: 2 }],
    ['ppo', 6, { choices: 2 }],
    ['ppo', 8, { dials: 1 }],
    ['a2c', 8, { choices: 2 }],
    ['sac', 3, { dials: 1 }],
  ])('%s learns a delayed reward in %i steps with %o', async (name, steps, actions) => {
    const method = { dqn, ppo, a2c, sac }[name]({ width: 16, learningRate: 0.005 });
    const { before, after } = await train({ method, environment: delayed(actions), steps, out: fresh() });
    expect(before.mean).toBeLessThan(0.7);
    expect(after.mean).toBeGreaterThan(0.88);
  });

  it('bootstrap past a time limit, and not past an ending', async () => {
    const value = async (ending?: string) => {
      const start = () => ({ observe: () => [1], step: () => ({ reward: 1, ending }) });
      const environment = defineSimulator({
        name: 'one',
        observations: 1,
        actions: { choices: 2 },
        maxSteps: 1,
        start,
      });
      const method = dqn({ width: 4, discount: 0.5, learningRate: 0.01, targetRate: 0.1 });
      const { run } = await train({ method, environment, steps: 2, out: fresh() });
      return metricsOf(run).findLast(({ kind }) => kind === 'train')?.values.value;
    };
    expect([await value(), await value('over')]).toEqual([expect.closeTo(2, 1), 1]);
  });

  it.each([
    ['dqn', dqn({ width: 8, stepLength: 330, replaySize: 700, learnAfter: 50 }), cartpole],
    ['ppo', ppo({ width: 8, stepLength: 330, rolloutBatches: 4 }), pendulum],
    ['sac', sac({ width: 8, stepLength: 330, learnAfter: 50 }), pendulum],
  ])('%s resumes bit for bit, in mid-episode', async (_, method, environment) => {
    const [whole, parts] = [fresh(), fresh()];
    const options = { method, environment, runSettings: { testTasks: 2 }, resume: true };
    await train({ ...options, steps: 4, out: whole });
    for (const steps of [1, 3, 4]) await train({ ...options, steps, out: parts });
    expect(await learnt(parts, 'controller.json')).toEqual(await learnt(whole, 'controller.json'));
    const [got, wanted] = [parts, whole].map((run) => metricsOf(run).map(({ values }) => values));
    expect(got).toEqual(wanted);

    truncateSync(join(parts, 'checkpoints', '000004', 'learnt', 'apprentice.bin'), 8);
    await expect(train({ ...options, steps: 5, out: parts })).rejects.toThrow(/apprentice.bin is damaged: it has 8 of/);
  });

  it('learn from copies of a simulator that answers later, and keep each copy in order', async () => {
    let [open, most] = [0, 0];
    const environment = defineSimulator({
      ...{ name: 'late', observations: 2, actions: { choices: 2 }, maxSteps: 9, repeats: false, copies: 5 },
      async start(random) {
        let [steps, first] = [0, 0];
        const pause = random.int(2) === 0 ? setImmediate : async () => {};
        most = Math.max(most, ++open);
        return {
          observe: () => [Number(steps === 0), steps / 3],
          async step(action) {
            await pause();
            if (steps++ === 0) first = action;
            // Only a return that stays within its episode can credit the first action.
            return steps === 3 ? { reward: first, ending: 'paid' } : { reward: 0 };
          },
          close: () => void open--,
        };
      },
    });
    const method = ppo({ width: 8, learningRate: 0.01, rolloutBatches: 4, epochs: 2, traceDecay: 1 });
    const { run } = await train({ method, environment, steps: 3, out: fresh(), runSettings: { validateEvery: 0 } });
    expect(metricsOf(run).findLast(({ kind }) => kind === 'train').values.reward).toBeGreaterThan(0.9);
    expect([open, most]).toEqual([0, 10]);
  });

  it.each([
    ['finishes', dqn({ stepLength: 4 }), /done/],
    ['has a driver', seasoned.iddqn({ stepLength: 4 }), /done/],
    ['is refused', seasoned.cloning({ takeoverSteps: 5 }), /at least a batch/],
  ])('close each episode once, in a run that %s', async (_, method, outcome) => {
    const closings: number[] = [];
    const environment = defineSimulator({
      name: 'own',
      observations: 1,
      actions: { choices: 2 },
      maxSteps: 3,
      start() {
        const place = closings.push(0) - 1;
        return {
          observe: () => [1],
          step: () => ({ reward: 0 }),
          advise: () => ({ action: 0, isUrgent: false }),
          close: () => void closings.splice(place, 1, at(closings, place) + 1),
        };
      },
    });
    const run = train({ method, environment, steps: 1, out: fresh() });
    expect(await run.then(() => 'done', String)).toMatch(outcome);
    expect(new Set(closings)).toEqual(new Set([1]));
  });

  it('leave a controller that a program can load, and that scores as the run did', async () => {
    const { run, after } = await train({ method: a2c(), environment: cartpole, steps: 2, out: fresh() });
    const act = await loadController(run);
    const scores = await scoresOf(cartpole.simulator, act, startsOf(cartpole.simulator, 'test'));
    expect(mean(scores)).toBe(after.mean);
    expect(() => act([1])).toThrow('takes 4 numbers, and was given 1');
  });

  it.each([
    [{ method: dqn(), environment: pendulum }, /needs discrete actions.*Try sac/],
    [{ method: sac(), environment: driving }, /needs continuous actions/],
    [{ method: ppo(), environment: seasoned.frozenLake }, /needs a simulator/],
    [{ method: ppo(), environment: cartpole, model: 'manual' }, /uses no language model/],
    [{ method: ppo(), environment: cartpole, tokens: 5 }, /With no model, tokens are not counted/],
    [{ method: seasoned.iddqn(), environment: cartpole }, /has no advise/],
    [{ method: seasoned.iddqn({ driver: 'keyboard' }), environment: cartpole }, /A person cannot drive/],
    [
      { method: seasoned.revolve(), environment: defineSimulator({ ...driving.simulator, maxSteps: 9 }) },
      /needs `file/,
    ],
    [{ method: dqn({ width: 2048, layers: 8 }), environment: cartpole }, /Its tensors need \d+ MB/],
    [{ method: seasoned.cloning({ takeoverSteps: 1e10 }), environment: driving }, /Its stored steps need \d+ MB/],
    [{ method: seasoned.cloning({ takeoverSteps: 5 }), environment: driving }, /at least a batch/],
    [{ method: seasoned.revolve(), environment: cartpole }, /needs `rewardDesign`/],
    [{ method: dqn({ learningRate: 1e30, learnAfter: 0 }), environment: cartpole }, /Learning diverged/],
  ])('say why they cannot: %#', async (options, message) => {
    await expect(train({ ...options, out: fresh() })).rejects.toThrow(message);
  });

  it.each([
    [{ observe: () => [1, 2] }, /observe\(\) must give 1 finite numbers, and gave \[1,2\]/],
    [{ step: () => 1 }, /step\(\) must return a finite `reward`/],
    [{ step: () => ({ reward: 0, done: true }) }, /has no `done`/],
    [{ step: () => ({ reward: Math.random() }) }, /does not repeat/],
    [{ score: () => Number.NaN }, /score\(\) must be a finite number/],
  ])("name the fault in a user's simulator: %#", async (fault, message) => {
    const start = () => ({ observe: () => [1], step: () => ({ reward: 0 }), ...fault });
    const environment = defineSimulator({ name: 'own', observations: 1, actions: { choices: 2 }, maxSteps: 3, start });
    await expect(train({ method: ppo(), environment, out: fresh() })).rejects.toThrow(message);
  });
});

it('trains, resumes and scores from the command line, with a score for each road', { tags: 'slow' }, async () => {
  const folder = temporaryTree();
  await cliJson(folder, 'train dqn driving --steps 1 --set width=8 --out run');
  const { after, parts } = await cliJson(folder, 'resume run --steps 2');
  expect([after.n, parts['training road'].after.n, parts['unseen road'].after.n]).toEqual([60, 30, 30]);
  expect(await cliJson(folder, 'eval --run run')).toMatchObject(after);
  expect(await cli(folder, 'eval cartpole --run run')).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/is for 7 observations/),
  });
  for (const command of ['eval cartpole', 'play cartpole --task test-0']) {
    expect(await cli(folder, command)).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/no language model acts/),
    });
  }
});
