import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { inflateSync } from 'node:zlib';
import { describe, expect, it, vi } from 'vitest';
import { ControlEpisode, scoresOf } from '../../src/control/runner.js';
import { range } from '../../src/core/arrays.js';
import { ordersFor, poolOptionsOf } from '../../src/evolution/queue/orders.js';
import { discovery, gymnasium, InputError, iddqn, ppo, revolve, sac, train } from '../../src/index.js';
import { RunFolder } from '../../src/runs/folder/folder.js';
import { Bridge } from '../../src/worlds/gymnasium/bridge.js';
import { pythonWith } from '../../src/worlds/gymnasium/simulator.js';
import { learnt } from '../control/support.js';
import { cli, cliJson, startCli } from '../support/cli.js';
import { scriptedModel } from '../support/scripted-model.js';
import { temporaryTree } from '../support/temporary-tree.js';
import { beside, opened, toy } from './gymnasium/support.js';

const fresh = (): string => join(temporaryTree(), 'run');
const runSettings = { testTasks: 4, validateEvery: 0 };
const begin = async (world) => ControlEpisode.begin(await opened(world), { seed: 0 });

/** A process that has ended may wait a while to be reaped. */
function isRunning(pid: number): boolean {
  try {
    process.kill(pid, 0);
    return !existsSync(`/proc/${pid}/stat`) || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}
const eventually = <T>(read: () => T) => expect.poll(read, { timeout: 60_000, interval: 50 });

describe('a Gymnasium environment', () => {
  it('has its observation flattened, its actions counted from 0, and the numbers of its info as facts', async () => {
    const episode = await begin(toy({}, { wrappers: ['toys:Doubled', ['ClipReward', { min_reward: -1.5 }]] }));
    expect([(await episode.step(2)).reward, episode.observation]).toEqual([2, [1, 0, 1]]);
    expect(episode.trial.facts()).toMatchObject({ first: 7, parts_odd: 1 });
    await episode.step(0);
    expect(episode.trial.facts()).toEqual({
      ...{ observation0: 2, observation1: 1, observation2: 0, action: 0, reward: -1.5, terminated: 0, truncated: 0 },
      ...{ pid: expect.any(Number), first: 0, parts_odd: 0, parts_pair_0: 0, parts_pair_1: 1 },
    });
  });

  it('has continuous actions stretched to its own bounds', async () => {
    const episode = await begin(toy({ actions: 'box' }));
    expect([(await episode.step([-1, 1])).reward, (await episode.step([0.5, 0])).reward]).toEqual([-2, 4.5]);
  });

  it('is truncated at 1,000 steps where it has no limit, and its facts say so', async () => {
    const episode = await (await begin(gymnasium('CliffWalking-v1'))).finish(() => 0);
    expect([episode.actions.length, episode.trial.facts().truncated]).toEqual([1000, 1]);
  });

  it('ends when it is terminated, and is only cut short when it is truncated', async () => {
    const simulator = await opened(toy({ ends: 3 }));
    const cut = await opened(toy({}, { wrappers: [['TimeLimit', { max_episode_steps: 2 }]], maxSteps: 4 }));
    const played = [simulator, cut].map(async (one) => (await ControlEpisode.begin(one, { seed: 0 })).finish(() => 1));
    const ends = (await Promise.all(played)).map(({ ending, actions }) => [ending, actions.length]);
    expect(ends).toEqual([
      ['terminated', 3],
      [undefined, 2],
    ]);
  });

  it('steps its copies in one message, and starts as its seed says', async () => {
    const simulator = await opened(gymnasium('CartPole-v1', { copies: 4, maxSteps: 5 }));
    const seen = new Set<string>();
    const calls = vi.spyOn(Bridge.prototype, 'call');
    const ticks = vi.spyOn(process, 'nextTick');
    const act = (observation: readonly number[]) => seen.add(String(observation)) && 0;
    await scoresOf(simulator, act, [{ seed: 1 }, { seed: 1 }, { seed: 2 }, { seed: 3 }]);
    const messages = ticks.mock.calls.filter(([work]) => String(work).includes('#send'));
    expect([calls.mock.calls.length, messages.length, seen.size]).toEqual([4 * 6, 6, 3 * 5]);
    vi.restoreAllMocks();
  });

  it('renders a frame as a PNG', async () => {
    const episode = await begin(toy());
    await episode.step(0);
    const [[frame], scenery] = [await episode.trial.draw(), await episode.trial.scenery()];
    const png = Buffer.from(frame.png, 'base64');
    const rows = inflateSync(png.subarray(png.indexOf('IDAT') + 4));
    expect([scenery.width, scenery.height, rows.length, ...rows.subarray(1, 4)]).toEqual([
      30,
      20,
      20 * 91,
      200,
      100,
      1,
    ]);
  });

  it('ranges from a random policy to its threshold, and has a fitness that rises beyond it', async () => {
    const { scoreRange, rewardDesign } = await opened(gymnasium('MountainCar-v0'));
    const fitness = [200, 110, 90].map((steps) => rewardDesign.fitness(range(steps).map(() => ({ reward: -1 }))));
    expect([scoreRange, fitness.map((value) => value.toFixed(2))]).toEqual([
      [-200, -110],
      ['0.12', '0.88', '0.95'],
    ]);
    expect(rewardDesign.task).toMatch(/Observation Space.*Episode End/s);
  });

  it.each([
    [() => gymnasium('CartPol-v1'), 'Did you mean: `CartPole`?'],
    [() => gymnasium('absent:Maze-v0'), /No module named 'absent'.*set `python` to an interpreter/],
    [() => gymnasium('LunarLander-v3', { extra: 'classic' }), /Box2D is not installed.*set `python`/],
    [() => gymnasium('CartPole-v1', { python: 'no-such-python' }), 'Check that "no-such-python" is a Python program'],
    [() => gymnasium('CartPole-v1', { wrappers: ['Absent'] }), "has no attribute 'Absent'"],
    [() => gymnasium('CartPole-v1', { wrappers: ['NormalizeObservation'] }), 'keeps running statistics'],
    [() => toy({ colour: 1 }), "unexpected keyword argument 'colour'"],
    [() => toy({ actions: 'several' }), 'Its actions are MultiDiscrete'],
    [() => toy({ actions: 'unbounded' }), 'with finite bounds'],
    [() => toy({ observations: 'image' }), 'takes up to 4096 numbers'],
    [() => toy({ observations: 'list' }), 'Its observation is Sequence'],
  ])('says why it cannot open: %#', async (world, reason) => {
    const opening = opened(world());
    await expect(opening).rejects.toThrow(reason);
    await expect(opening).rejects.toBeInstanceOf(InputError);
  });

  it('refuses a wrong id or setting before Python starts', () => {
    expect(() => gymnasium('')).toThrow('is no Gymnasium id');
    expect(() => gymnasium('CartPole-v1', { copis: 2 } as never)).toThrow('Did you mean "copies"?');
  });

  it.each([
    ['raise', /failed: ValueError: the wheel came off \(.*toys.py, line \d+\)/],
    ['exit', /died \(exit code 1\).*SystemExit: no more/s],
    ['nan', 'gave an observation or a reward that is not a finite number'],
  ])('fails with its reason when a step goes wrong: %s', async (fault, reason) => {
    await expect((await begin(toy({ fault, at: 3 }, { scoreRange: [0, 1] }))).finish(() => 0)).rejects.toThrow(reason);
  });

  it('reaches a queue worker only where it names no code to run', () => {
    const file = new URL('../../src/worlds/gymnasium/index.ts', import.meta.url).href;
    const received = (name: string, settings: object) => () => {
      const worlds = [{ kind: 'simulator' as const, name, file, settings }];
      return poolOptionsOf(
        ordersFor({ entry: 'methods/revolve/training', worlds, settings: {} as never })({}),
        new Map(),
      );
    };
    expect(received('gym:CartPole-v1', { copies: 2 })().worlds[0].settings).toEqual({ copies: 2 });
    expect(received('gym:CartPole-v1', { python: 'other' })).toThrow('takes no python');
    expect(received('gym:toys:Toy-v0', {})).toThrow('takes no python');
  });
});

describe('a run', () => {
  const TOY = 'train a2c gym:toys:Toy-v0 --out run --set width=8 --set stepLength=10 --set copies=1 --set testTasks=1';
  const startToy = (folder: string, fault: string, words: string) =>
    startCli(folder, [words, ...(fault ? [['--set', `kwargs={"fault":"${fault}","at":25}`]] : [])], {
      PYTHONPATH: beside('.'),
      TOY_MARK: join(folder, 'mark'),
    });

  it('fails clearly when its simulator dies, and resumes', async () => {
    const folder = temporaryTree();
    const died = await startToy(folder, 'die', `${TOY} --steps 4 --set checkpointEvery=1 --set validateEvery=0`).ended;
    expect(died).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/gym:toys:Toy-v0 died \(exit code 3\).*out of fuel/s),
    });
    const run = new RunFolder(join(folder, 'run'));
    expect((await run.latestCheckpoint()).state.spent.steps).toBe(2);
    expect((await startToy(folder, '', 'resume run').ended).code).toBe(0);
    expect(await run.readRecord()).toMatchObject({ status: 'finished', spent: { steps: 4 } });
  });

  it.skipIf(process.platform === 'win32')('leaves no process when it is killed within a step', async () => {
    const folder = temporaryTree();
    const { child } = startToy(folder, 'hang', TOY);
    const mark = (): string => (existsSync(join(folder, 'mark')) ? readFileSync(join(folder, 'mark'), 'utf8') : '');
    await eventually(mark).toContain(']');
    expect(JSON.parse(mark()).map(isRunning)).toEqual([true, true]);
    child.kill('SIGKILL');
    await eventually(() => JSON.parse(mark()).map(isRunning)).toEqual([false, false]);
  });

  it("finds a module in the working folder, in the user's own Python, and is scored again", async () => {
    const folder = temporaryTree({ 'toys.py': readFileSync(beside('toys.py')) });
    const { after } = await cliJson(folder, TOY, '--steps 1', ['--set', `python=${await pythonWith('classic')}`]);
    expect((await cliJson(folder, 'eval --run run --set testTasks=1')).mean).toBe(after.mean);
    expect(await cli(folder, 'eval gym:CartPole-v1 --run run')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('is for 3 observations and 3 discrete actions'),
    });
  });
});

describe('on real Gymnasium', () => {
  it('PPO learns CartPole from batched copies', async () => {
    const environment = gymnasium('CartPole-v1');
    const { before, after } = await train({ method: ppo(), environment, steps: 12, out: fresh(), runSettings });
    expect(after.mean).toBeGreaterThan(Math.max(before.mean, 150));
  });

  it('SAC learns continuous actions', async () => {
    const method = sac({ width: 16, learnAfter: 100, learningRate: 0.01, stepLength: 600 });
    const { after } = await train({
      method,
      environment: toy({ actions: 'box' }),
      steps: 1,
      out: fresh(),
      runSettings,
    });
    // The most is 40, and the middle of the bounds gets 10.
    expect(after.mean).toBeGreaterThan(25);
  });

  it('iDDQN follows advice, and judges its takeovers', async () => {
    const advise = ([, speed = 0]: readonly number[]) => ({ action: speed < 0 ? 0 : 2, isUrgent: true });
    const [method, environment] = [iddqn({ width: 8, stepLength: 300 }), gymnasium('MountainCar-v0', { advise })];
    const { report } = await train({ method, environment, steps: 1, out: fresh(), runSettings });
    expect(report?.[0]).toMatchObject({ simulatedTakeoverSteps: 200, takeovers: expect.any(Number) });
  });

  it("REvolve shows a reward the info, and ends its threads' processes", async () => {
    const source =
      'function reward(now) { return { total: -now.reward, components: { pid: now.first ? now.pid : 0 } }; }';
    const model = scriptedModel(() => `\`\`\`js\n${source}\n\`\`\``);
    const method = revolve({ children: 1, islands: 1, trainSteps: 400, learnAfter: 50, width: 8, workers: 1 });
    const { run, after } = await train({ method, model, environment: toy(), steps: 1, out: fresh(), runSettings });
    expect([model.requests[0].messages[0].content, after.mean]).toEqual([expect.stringContaining('- parts_odd: '), -5]);
    const [pid] = (await learnt(run, 'rewards.json')).individuals[0].traces.pid;
    expect(pid).toBeGreaterThan(1);
    await eventually(() => isRunning(pid)).toBe(false);
  });

  it('discovery scores rules in worker threads', async () => {
    const small = { children: 1, survivors: 1, islands: 1, trainings: 1, rematches: 0, refinements: 0 };
    const method = discovery({ ...small, ruleSteps: 400, width: 8, workers: 1 });
    const environment = gymnasium('CartPole-v1', { maxSteps: 30, scoreRange: [0, 30] });
    const { after } = await train({ method, environment, steps: 1, out: fresh(), runSettings: { testTasks: 2 } });
    expect(after.mean).toBeGreaterThan(0.2);
  });

  it.each([
    ['LunarLander-v3', 8, { choices: 4 }, true],
    ['InvertedPendulum-v5', 4, { dials: 1 }, false],
    ['MiniGrid-DoorKey-5x5-v0', 147, { choices: 7 }, true],
    ['highway-fast-v0', 25, { choices: 5 }, true],
  ])('%s is installed and played', { tags: 'slow', timeout: 600_000 }, async (id, observations, actions, isDrawn) => {
    const simulator = await opened(gymnasium(id, { maxSteps: 3, scoreRange: [0, 1] }));
    expect(simulator).toMatchObject({ observations, actions });
    const episode = await ControlEpisode.begin(simulator, { seed: 0 });
    await episode.finish(() => (simulator.actions.dials ? [0] : 1));
    expect(episode.actions).toHaveLength(3);
    // MuJoCo draws with OpenGL, which a server may lack.
    if (isDrawn) expect((await episode.trial.draw())[0].png.length).toBeGreaterThan(600);
  });
});
