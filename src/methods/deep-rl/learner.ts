// What the methods that train a controller share: storing an agent, scoring its controller, and the training loop.
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { z } from 'zod';
import { Agent, type Controller, controllerOf, type StoredController } from '../../control/agent.js';
import type { Tracer } from '../../control/autodiff/tracer.js';
import { graphSchema as graph, scheduleSchema, spacesSchema as spaces } from '../../control/checks.js';
import { type Rule, type Spaces, spacesOf, type TracedRule, traceRule } from '../../control/rule.js';
import { checkRepeats, type Position, Runner, withEpisodes } from '../../control/runner.js';
import { CONTROL_FORMAT, readController, writeControlFile } from '../../control/stored.js';
import { at, groupBy, sum } from '../../core/arrays.js';
import type { Episode } from '../../core/episode.js';
import { InputError, messageOf } from '../../core/errors.js';
import { createRandom } from '../../core/random.js';
import type { Actions, Simulator } from '../../core/simulator.js';
import { readVersioned } from '../../platform/versioned.js';
import type { Attempt } from '../../rollout/attempt.js';
import { RunFolder } from '../../runs/folder/folder.js';
import type { Learner, MethodContext } from '../../runs/method.js';
import type { StartTask } from '../../worlds/define-simulator.js';

export const CONTROLLER = { kind: 'controller', file: 'controller.json' } as const;

const fill = z.object({ rows: z.int(), cursor: z.int(), pinned: z.int(), highestPriority: z.number() });
const storedAgent = z.object({
  rule: z.object({ spaces, graph, schedule: scheduleSchema }),
  state: z.object({ steps: z.int(), updates: z.int(), fill }),
});

/**
 * Loads the policy that is a run's result, as a function from an observation to an action. It needs Node alone.
 * @example const action = (await loadController('runs/ppo-cartpole'))([0, 0, 0.02, 0]);
 */
export async function loadController(run: string): Promise<Controller> {
  return controllerOf(await readController((await new RunFolder(run).required('controller')).path));
}

/** `STEM.json` has an agent's rule, and `STEM.bin` its variables and replay buffer, as little-endian 32-bit floats. */
const AGENT_STEM = 'apprentice';

async function writeAgent(stem: string, { rule, state, arrays }: Agent): Promise<void> {
  await writeControlFile(`${stem}.json`, { rule, state });
  await writeFile(`${stem}.bin`, arrays.map(bytesOf));
}

export async function readAgent(stem: string): Promise<Agent> {
  const { rule, state } = await readVersioned(`${stem}.json`, storedAgent, CONTROL_FORMAT);
  const agent = new Agent(rule, createRandom('overwritten'));
  let rest = await readFile(`${stem}.bin`).catch((error) => {
    throw new InputError(`Cannot read ${stem}.bin: ${messageOf(error)}`);
  });
  agent.restore(state, (arrays) => {
    const expected = sum(arrays.map(({ byteLength }) => byteLength));
    if (rest.length !== expected)
      throw new InputError(`${stem}.bin is damaged: it has ${rest.length} of ${expected} bytes.`);
    for (const bytes of arrays.map(bytesOf)) rest = rest.subarray(rest.copy(bytes));
  });
  return agent;
}

const bytesOf = ({ buffer, byteOffset, byteLength }: Float32Array): Uint8Array =>
  new Uint8Array(buffer, byteOffset, byteLength);

const described = ({ observations, actions, isDiscrete }: Spaces): string =>
  `${observations} observations and ${actions} ${isDiscrete ? 'discrete' : 'continuous'} actions`;

/** Plays each attempt's start. It returns all the episodes, and then each scene's if there are several. */
export async function scoreController(
  simulator: Simulator,
  stored: StoredController,
  attempts: readonly Attempt[],
): Promise<Record<string, Episode[]>> {
  const [had, has] = [described(stored.spaces), described(spacesOf(simulator))];
  if (had !== has) throw new InputError(`This run's controller is for ${had}, and ${simulator.name} has ${has}.`);
  const controller = controllerOf(stored);
  const tasks = attempts.map(({ task }) => task as StartTask);
  const episodes = await withEpisodes(simulator, tasks, async (episode, index): Promise<Episode> => {
    const [task, { score, total, actions }] = [at(tasks, index), await episode.finish(controller)];
    const [sample, metrics] = [index - tasks.indexOf(task), { return: total, episodeLength: actions.length }];
    return { task: task.id, sample, role: 'agent', reward: score, stop: 'done', metrics, calls: [], toolUses: [] };
  });
  const scenes = groupBy(episodes, ({ task }) => tasks.find(({ id }) => id === task)?.scene);
  return { '': episodes, ...(scenes.size > 1 && Object.fromEntries(scenes)) };
}

export type ControlContext<Settings, State = object> = MethodContext<
  Settings & { stepLength: number },
  State & { position: Position },
  'simulator'
>;

/** The needs and the default budget of a method that trains a controller. */
export const controlMethod = (steps: number) =>
  ({
    needs: ['simulator'],
    defaults: { budget: { steps }, runSettings: { validateEvery: Math.ceil(steps / 20) } },
  }) as const;

/** The context's simulator, once it is known to repeat if it should, and to have the `kind` of actions that a method needs. */
export async function simulatorFor({ simulator }: { simulator: Simulator }, name: string, kind?: keyof Actions) {
  await checkRepeats(simulator);
  if (kind === undefined || simulator.actions[kind] !== undefined) return simulator;
  const [needed, other, method] =
    kind === 'choices' ? ['discrete', 'continuous', 'sac'] : ['continuous', 'discrete', 'dqn'];
  throw new InputError(
    `${name} needs ${needed} actions, and ${simulator.name} has ${other} ones. Try ${method} or ppo.`,
  );
}

/** The learner of a finished run that is only being scored. */
export async function scoredOnly(simulator: Simulator, folder: string): Promise<Learner<never>> {
  const stored = await readController(join(folder, CONTROLLER.file));
  return { step: async () => {}, evaluate: async (attempts) => scoreController(simulator, stored, attempts) };
}

/** A rule that is too large is the fault of the settings that made it. */
export function newAgent(rule: TracedRule, seed: number): Agent {
  try {
    return new Agent(rule, createRandom(seed, 'weights'));
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
    const advice = error.message.includes(' MB') ? ' Lower its width, layers, batch or stored steps.' : '';
    throw new InputError(`This learner cannot start. ${error.message}${advice}`);
  }
}

type Tracing = () => TracedRule | Promise<TracedRule>;

/** A runner, new or as the latest checkpoint left it, with a learner's means to score, save and close it. */
export async function openRunner({ seed, state, folder, simulator }: ControlContext<unknown>, trace: Tracing) {
  const agent = state ? await readAgent(join(folder, AGENT_STEM)) : newAgent(await trace(), seed);
  const runner = await Runner.open(simulator, agent, seed, state?.position);
  const evaluate: Learner['evaluate'] = async (attempts) => scoreController(simulator, agent.freeze(), attempts);
  async function save(checkpoint: string): Promise<{ position: Position }> {
    await writeControlFile(join(checkpoint, CONTROLLER.file), agent.freeze());
    await writeAgent(join(checkpoint, AGENT_STEM), agent);
    return { position: runner.position };
  }
  return { runner, evaluate, save, close: () => runner.close(), artifacts: [CONTROLLER] };
}

/** Trains an agent with no driver, for `stepLength` simulator steps in each step of the run. */
export async function trainAlone(context: ControlContext<unknown>, trace: Tracing): Promise<Learner> {
  if (!context.training) return scoredOnly(context.simulator, context.folder);
  const { runner, ...storing } = await openRunner(context, trace);
  return {
    ...storing,
    async step({ random }) {
      await runner.run(context.settings.stepLength, random);
      return runner.takeMetrics();
    },
  };
}

/** A rule that is written in TypeScript, and depends on its method's settings. */
export type RuleOf<Settings> = (tracer: Tracer, spaces: Spaces, settings: Settings) => Rule<string>;

export const tracing =
  <Settings>(rule: RuleOf<Settings>, { settings, simulator }: ControlContext<Settings>): Tracing =>
  () =>
    traceRule((tracer, spaces) => rule(tracer, spaces, settings), spacesOf(simulator));

/** The `start` of a method that is nothing but its rule. */
export function startRule<Settings>(name: string, rule: RuleOf<Settings>, kind?: keyof Actions) {
  return async (context: ControlContext<Settings>) => {
    await simulatorFor(context, name, kind);
    return trainAlone(context, tracing(rule, context));
  };
}
