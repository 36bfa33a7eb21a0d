// What a run exports, run by the real Python packages.
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { beforeAll, describe, expect, it } from 'vitest';
import { ControlEpisode } from '../../src/control/runner.js';
import { range } from '../../src/core/arrays.js';
import { createRandom } from '../../src/core/random.js';
import { sandboxSettings } from '../../src/evolution/program.js';
import { Sandbox } from '../../src/evolution/sandbox.js';
import {
  cartpole,
  dqn,
  driving,
  gymnasium,
  loadController,
  pendulum,
  ppo,
  revolve,
  rule,
  sac,
  train,
} from '../../src/index.js';
import { exportOnnx, exportWrapper } from '../../src/runs/export.js';
import { RunFolder } from '../../src/runs/folder/folder.js';
import { resetSeedOf } from '../../src/worlds/gymnasium/simulator.js';
import { wrapperModule } from '../../src/worlds/gymnasium/wrapper.js';
import { blocksOf, read, root } from '../docs/manuals.js';
import { cli, cliJson } from '../support/cli.js';
import { scriptedModel } from '../support/scripted-model.js';
import { temporaryTree } from '../support/temporary-tree.js';
import { opened, toy, usersPython } from './gymnasium/support.js';

let python: string;
beforeAll(async () => {
  python = await usersPython();
});

/** Runs lines of Python in a folder, which read `given` and set `result`. */
function inPython(cwd: string, code: string, given?: unknown) {
  const program = `import json, sys\ngiven = json.load(sys.stdin)\n${code}\nprint(json.dumps(result))`;
  const input = JSON.stringify(given ?? null);
  const printed = execFileSync(python, ['-B', '-c', program], { cwd, input, encoding: 'utf8' });
  return JSON.parse(printed.trim().split('\n').at(-1));
}

const briefly = () => ({
  steps: 1,
  out: join(temporaryTree(), 'run'),
  runSettings: { testTasks: 1, validateEvery: 0 },
});
const SMALL = { width: 8, stepLength: 10 };
const ONE_REWARD = {
  children: 1,
  islands: 1,
  trainSteps: 20,
  learnAfter: 10,
  width: 8,
  fitnessEpisodes: 1,
  workers: 1,
};
const writing = (source: string) => scriptedModel(() => `\`\`\`js\n${source}\n\`\`\``);
const guide = (phrase: string): string =>
  blocksOf(read('docs/guides/gymnasium.md'), 'python').find((block) => block.includes(phrase));

describe('a controller as ONNX', () => {
  const same = (action) => action;
  const stretched = ([first, second]) => [5 + 5 * first, -3 + second];

  it.each([
    ['dqn', dqn(SMALL), () => cartpole, 4, same],
    ['ppo', ppo(SMALL), () => pendulum, 3, same],
    ['a rule', rule({ ...SMALL, file: join(root, 'examples/rules/cg-fpd.ts') }), () => cartpole, 4, same],
    ['ppo, where actions start at -1', ppo(SMALL), () => toy(), 3, (action) => action - 1],
    ['sac, within other bounds', sac(SMALL), () => toy({ actions: 'box' }), 3, stretched],
  ])('acts as it does in Node: %s', async (_, method, world, width, toOwn) => {
    const { run } = await train({ method, environment: world(), ...briefly() });
    await exportOnnx(new RunFolder(run), join(run, 'controller.onnx'));
    const random = createRandom('observations');
    const observations = range(200).map(() => range(width).map(() => 20 * random() - 10));
    const theirs = inPython(
      run,
      `import numpy, onnx, onnxruntime
onnx.checker.check_model("controller.onnx", full_check=True)
session = onnxruntime.InferenceSession("controller.onnx")
result = session.run(["action"], {"observation": numpy.float32(given)})[0].tolist()`,
      observations,
    );
    const ours = observations.map(await loadController(run)).map(toOwn);
    expect(new Set(ours.map(String)).size).toBeGreaterThan(1);
    expect(theirs).toEqual(
      ours.map((action) => (Array.isArray(action) ? action.map((part) => expect.closeTo(part, 4)) : action)),
    );
  });

  it("plays Gymnasium as the guide shows, for the run's own score", async () => {
    const environment = gymnasium('CartPole-v1');
    const { run } = await train({ method: ppo(SMALL), environment, ...briefly() });
    await cliJson(run, 'export . --as onnx --out controller.onnx');
    const seed = resetSeedOf(createRandom(0));
    const sample = guide('onnxruntime').replace('seed=0', `seed=${seed}`);
    const episode = await ControlEpisode.begin(await opened(environment), { seed: 0 });
    expect(inPython(run, `${sample}\nresult = total`)).toBe((await episode.finish(await loadController(run))).total);
  });
});

describe('a reward as a wrapper', () => {
  const source = `// "Quotes", ''' and \\ stay text: é 🚗 PROGRAM = "" $& \${1}
let steps = 0;
function reward(now) {
  const seen = Object.entries(now).filter(([name]) => name !== 'pid').sort();
  return { total: ++steps + Math.tanh(now.reward), components: Object.fromEntries(seen) };
}`;

  it.each([
    ['discrete', [2, 0, 1], [1, -1, 0]],
    [
      'box',
      [
        [-1, 1],
        [0.5, 0],
        [0, -0.5],
      ],
      [
        [0, -2],
        [7.5, -3],
        [5, -3.5],
      ],
    ],
  ])('pays what the sandbox does, and starts afresh in each episode: %s', async (actions, ours, theirs) => {
    const environment = toy({ actions, ends: 3 }, { wrappers: ['toys:Doubled'], scoreRange: [0, 1] });
    const { run } = await train({ method: revolve(ONE_REWARD), model: writing(source), environment, ...briefly() });
    await cliJson(run, 'export . --as gymnasium --out evolved_reward.py');
    const paid = inPython(
      run,
      `import evolved_reward, numpy
env, result = evolved_reward.make(), []
for action in 2 * given:
    if len(result) % 3 == 0:
        env.reset(seed=1)
    _, total, _, _, info = env.step(numpy.array(action, env.action_space.dtype))
    result.append({"total": total, "components": info["reward_components"]})`,
      theirs,
    );
    const episode = await ControlEpisode.begin(await opened(environment), { seed: 0 });
    const expected = await new Sandbox(sandboxSettings.parse({})).run(
      { program: source, entry: 'reward', seed: 0 },
      async (call) => {
        const payments = [];
        for (const action of ours) {
          await episode.step(action);
          const { total, components } = call(episode.trial.facts()) as never;
          payments.push({ total: expect.closeTo(total, 12), components });
        }
        return payments;
      },
    );
    expect(paid).toEqual([...expected, ...expected]);
  });

  async function moduleWith(body: string, id = 'CartPole-v1'): Promise<string> {
    const reward = {
      source: `function reward(now) { ${body} }`,
      id,
      settings: { copies: 1 },
      facts: [],
      megabytes: 16,
    };
    return temporaryTree({ 'evolved_reward.py': await wrapperModule(reward) });
  }

  it.each([
    ['return { total: [typeof require, typeof std, typeof os, typeof print, typeof Date] }', '"undefined",'.repeat(4)],
    ['for (;;);', 'interrupted'],
    ['for (const kept = []; ; ) kept.push(new Array(1e5).fill(1));', /out of memory|null/],
    ['return reward(now) + 1;', /stack/],
    ['return { total: NaN, components: {} };', '"total":null'],
  ])('holds a program that does this: %s', async (body, reason) => {
    const code = `import evolved_reward
evolved_reward.SECONDS_A_CALL = 0.3
env = evolved_reward.make()
env.reset()
try:
    env.step(0)
except evolved_reward.RewardError as error:
    result = str(error)`;
    expect(inPython(await moduleWith(body), code)).toMatch(reason);
  });

  it("is used as the guide shows, and passes Gymnasium's own checks", async () => {
    const folder = await moduleWith('return { total: Math.random(), components: { one: 1 } };', 'MountainCar-v0');
    const checks = `from gymnasium.utils.env_checker import check_env
check_env(env, skip_render_check=True)
result = info`;
    expect(inPython(folder, `${guide('evolved_reward')}\n${checks}`)).toEqual({
      reward_components: { one: 1 },
      original_reward: -1,
    });
  });

  it('is refused for a run that has none to give', async () => {
    const model = writing('function reward() { return { total: 0, components: {} }; }');
    const evolved = await train({ method: revolve(ONE_REWARD), model, environment: driving, ...briefly() });
    await expect(exportWrapper(new RunFolder(evolved.run), 'unwritten.py')).rejects.toThrow('Try --as code');
    const { run } = await train({ method: ppo(SMALL), environment: cartpole, ...briefly() });
    expect(await cli(run, 'export . --as gymnasium')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('evolved no rewards'),
    });
  });
});
