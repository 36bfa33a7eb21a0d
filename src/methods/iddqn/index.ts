/**
 * iDDQN (arXiv 2505.01440): a person steps in while a double DQN learns to drive, and its update blends their action
 * with the agent's own.
 *
 * This is a reconstruction. Only the paper's abstract and opening were at hand, and it has no public code, so the
 * blend, its schedule, the windows and the judging are our reading, and are not confirmed. Known departures: the car is
 * 2D and senses numbers, it also chooses its throttle, and each of the two networks takes the blend for itself.
 *
 *   seasoned train iddqn driving
 */
import { z } from 'zod';
import { adam, network } from '../../control/autodiff/networks.js';
import type { Tensor } from '../../control/autodiff/tensor.js';
import type { Tracer } from '../../control/autodiff/tracer.js';
import type { Rule, Spaces } from '../../control/rule.js';
import { at } from '../../core/arrays.js';
import { InputError } from '../../core/errors.js';
import { createRandom, type Random } from '../../core/random.js';
import { defineMethod, type Learner } from '../../runs/method.js';
import { dqnRule, dqnSettings } from '../deep-rl/dqn.js';
import {
  type ControlContext,
  controlMethod,
  openRunner,
  type RuleOf,
  scoredOnly,
  simulatorFor,
  tracing,
} from '../deep-rl/learner.js';
import { count, falling, networkSettings, rateAt, replayScheduleOf, share, widthsOf } from '../deep-rl/settings.js';
import { type Attention, type DriverSettings, driverFor, driverSettings, LEFT } from './drivers.js';
import { judge, summaryOf, type Takeover, type Verdict } from './judging.js';

const windowSettings = {
  windowEvery: count.default(500).describe('Simulator steps between the openings of windows for takeovers'),
  windowLength: count.default(200).describe('Simulator steps for which one is open'),
};

export const iddqnSettings = dqnSettings.extend({
  ...driverSettings.shape,
  ...windowSettings,
  blendSteps: count.default(40_000).describe("Simulator steps over which the weight of the driver's action falls to 0"),
  blend: share.optional().describe('A constant weight, in place of that fall'),
  horizon: z.int().min(0).max(100).default(4).describe('Steps over which each takeover is judged; 0 for no judging'),
});

/**
 * DQN's update, which predicts with λ · Q(the action taken) + (1 − λ) · Q(the agent's proposal). Without a takeover the
 * two are the same, and so is the update. λ is that of the time of replay, and not of the time of the takeover.
 */
export function iddqnRule(tracer: Tracer, spaces: Spaces, settings: z.output<typeof iddqnSettings>) {
  return dqnRule(tracer, spaces, settings, {
    credit({ action, proposed }, clock) {
      const weight = settings.blend ?? falling(clock, settings.blendSteps, 0);
      return proposed.oneHot(spaces.actions).toward(action.oneHot(spaces.actions), weight);
    },
  });
}

/** What checkpoints keep of the driver's part in a run, under the key `lessons`. */
interface DriverState {
  /** The takeover steps so far. */
  spent: number;
  /** The driver gave up the rest of the budget. */
  hasLeft?: boolean;
  /** The driver is in control, and has already done what the agent would not have. */
  isOverruling: boolean;
  attention: Attention;
  /** These are not yet judged. The latest may still be gathering what followed. */
  takeovers: Takeover[];
  verdicts: Verdict[];
}

/** A method without windows has its driver spend the whole budget on a demonstration at the start. */
type LoopSettings = DriverSettings & Partial<Record<keyof typeof windowSettings | 'horizon' | 'pretraining', number>>;
type DriverContext<Settings> = ControlContext<Settings, { lessons: DriverState }>;

/** Trains an agent from which a driver may take over, for as long as the budget of takeover steps lasts. */
async function trainWithDriver<Settings extends LoopSettings>(
  context: DriverContext<Settings>,
  name: string,
  rule: RuleOf<Settings>,
): Promise<Learner> {
  const { settings, seed } = context;
  const { takeoverSteps, windowEvery, windowLength = 0, horizon = 0, pretraining = 0 } = settings;
  const simulator = await simulatorFor(context, name, 'choices');
  if (!context.training) return scoredOnly(simulator, context.folder);
  const { runner, save, ...scoring } = await openRunner(context, tracing(rule, context));
  const { agent } = runner;
  const fresh = { spent: 0, isOverruling: false, attention: { seen: [], holding: 0 }, takeovers: [], verdicts: [] };
  const state: DriverState = context.state?.lessons ?? fresh;
  async function openDriver() {
    const { schedule } = agent.rule;
    if (schedule.kind === 'replay' && schedule.takeovers === 'only' && takeoverSteps < schedule.batch) {
      throw new InputError(
        `${name} learns only from the driver, so takeoverSteps must be at least a batch, ${schedule.batch}.`,
      );
    }
    return driverFor(context, runner, state.attention);
  }
  const driver = await openDriver().catch((error) => {
    runner.close();
    throw error;
  });
  const spentBy = settings.driver === 'simulated' ? 'simulatedTakeoverSteps' : 'takeoverSteps';
  const isGathering = ({ followed, before }: Takeover): boolean =>
    followed.length < Math.min(horizon, simulator.maxSteps - before.length) &&
    !followed.some(({ crashed, isOver }) => crashed || isOver);

  /** Takes one simulator step. The driver has draws of its own, so that watching does not change what the agent does. */
  async function move(random: Random, driverRandom: Random): Promise<void> {
    const { episode } = runner;
    const proposal = runner.propose(random);
    const proposed = at(proposal, 0);
    const budget = state.hasLeft ? 0 : takeoverSteps - state.spent;
    const window = windowEvery ? windowLength - (agent.steps % windowEvery) : budget;
    const turn = { step: agent.steps, episode, proposed, isDemonstration: !windowEvery, left: { window, budget } };
    const response =
      Math.min(window, budget) > 0
        ? await driver.watch({ ...turn, random: driverRandom })
        : void driver.rest(budget === 0);
    const takeover = response === LEFT ? undefined : response;
    if (response === LEFT) state.hasLeft = true;

    const isTakenOver = takeover !== undefined;
    const overrules = isTakenOver && takeover !== proposed;
    if (overrules && !state.isOverruling && horizon > 0) {
      const { start, actions, observation } = episode;
      state.takeovers.push({ start, before: [...actions], observation, proposed, agent: agent.freeze(), followed: [] });
    }
    const { reward, ending } = await runner.take({ proposed: proposal, takeover }, random);
    const outcome = { reward, crashed: ending !== undefined, isOver: episode.isOver };
    for (const { followed } of state.takeovers.filter(isGathering)) followed.push(outcome);
    state.isOverruling = isTakenOver && (overrules || state.isOverruling) && !episode.isOver;
    const isLastTurn = isTakenOver ? ++state.spent === takeoverSteps : response === LEFT && state.spent > 0;
    if (isLastTurn) agent.replay(pretraining, random);
  }

  return {
    ...scoring,
    asks: settings.driver === 'keyboard' ? 'takeovers' : undefined,
    async step({ index, random }) {
      const driverRandom = createRandom(seed, index, 'driver');
      for (let taken = 0; taken < settings.stepLength; taken++) await move(random, driverRandom);
      const complete = state.takeovers.filter((takeover) => !isGathering(takeover));
      state.takeovers = state.takeovers.filter(isGathering);
      state.verdicts.push(...(await judge(simulator, agent, complete, createRandom(seed, index, 'judge'))));
      return { ...runner.takeMetrics(), [spentBy]: state.spent };
    },
    save: async (checkpoint) => ({ ...(await save(checkpoint)), lessons: state }),
    report: () => [{ [spentBy]: state.spent, ...(state.verdicts.length > 0 && summaryOf(state.verdicts)) }],
    async close() {
      await driver.close?.();
      runner.close();
    },
  };
}

/** All of a method's definition that follows from its name and its rule. */
const withDriver = <Settings extends LoopSettings>(name: string, rule: RuleOf<Settings>) => ({
  ...controlMethod(50),
  name,
  simulates: ({ driver }: DriverSettings) => (driver === 'simulated' ? 'driver' : undefined),
  start: (context: DriverContext<Settings>) => trainWithDriver(context, name, rule),
});

/**
 * Trains a controller from its rewards and a driver's takeovers. Its baselines below are called in the same way.
 * @example await train({ method: iddqn({ driver: 'keyboard' }), environment: driving });
 */
export const iddqn = defineMethod({
  ...withDriver('iddqn', iddqnRule),
  description: "DQN that learns from a driver's takeovers; a reconstruction of the paper",
  settings: iddqnSettings,
  presets: {
    paper: {
      description:
        "The learner of the first author's driving agent in REvolve's code. The paper's own settings are not known, and takeoverSteps and windowEvery are our choice",
      settings: {
        learningRate: 2.5e-4,
        settleSteps: 0,
        discount: 0.99,
        updateEvery: 1,
        targetRate: 0.0075,
        priorityExponent: 0.9,
        exploreSteps: 1500,
        leastExploring: 0.01,
        windowEvery: 2000,
        takeoverSteps: 4000,
      },
    },
  },
});

export const dqfdSettings = dqnSettings.extend({
  ...driverSettings.shape,
  margin: z.number().min(0).default(0.8).describe("The margin by which the driver's action should lead all others"),
  nStep: z.int().min(0).max(100).default(10).describe('Steps in the return of the n-step loss; 0 for no such loss'),
  pretraining: z.int().min(0).default(2000).describe('Updates on the demonstration, before the agent drives'),
});

export function dqfdRule(tracer: Tracer, spaces: Spaces, settings: z.output<typeof dqfdSettings>) {
  return dqnRule(tracer, spaces, settings, {
    takeovers: 'first',
    nStep: settings.nStep,
    penalty(values, { action, takenOver }) {
      const rivals = values.add(action.oneHot(spaces.actions).not().mul(settings.margin));
      return rivals.pick(rivals.argmax()).sub(values.pick(action)).mul(takenOver);
    },
    bonus: ({ takenOver }) => takenOver,
  });
}

/** DQfD (Hester et al., 2018), without its weight decay. */
export const dqfd = defineMethod({
  ...withDriver('dqfd', dqfdRule),
  description: 'A baseline: DQN that keeps a demonstration in its replay buffer, and ranks its actions first',
  settings: dqfdSettings,
});

const cloningSettings = networkSettings({ learningRate: 1e-3, batch: 32, settleSteps: 50_000 }).extend(
  driverSettings.shape,
);

/** Cross-entropy on the driver's actions, with no use of the reward. */
function cloningRule(tracer: Tracer, spaces: Spaces, settings: z.output<typeof cloningSettings>): Rule {
  const policy = network(tracer, widthsOf(settings, spaces.observations, spaces.actions));
  const optimise = adam(tracer, policy.variables);
  const act = (observation: Tensor): Tensor => policy(observation).argmax();
  const { batch, takeoverSteps: replaySize } = settings;
  return {
    schedule: { ...replayScheduleOf({ replaySize, batch, learnAfter: 0, updateEvery: 1 }), takeovers: 'only' },
    act,
    explore: act,
    learn({ observation, action }, clock) {
      const loss = policy(observation).logSoftmax().pick(action).mean().neg();
      return { loss, gradNorm: optimise(loss, rateAt(clock, settings)) };
    },
  };
}

/** Behavioural cloning of one demonstration at the start. */
export const cloning = defineMethod({
  ...withDriver('cloning', cloningRule),
  description: 'A baseline: behavioural cloning of a demonstration',
  settings: cloningSettings,
});

/** HG-DAgger, which clones the driver's takeovers as they come. */
export const hgDagger = defineMethod({
  ...withDriver('hg-dagger', cloningRule),
  description: "A baseline: cloning of a driver's takeovers",
  settings: cloningSettings.extend(windowSettings),
});
