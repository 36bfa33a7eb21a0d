/**
 * iDDQN (arXiv 2505.01440): a person steps in while a double DQN learns to drive, and its update blends their action
 * with the agent's own.
 *
 * This is a reconstruction. Only the paper's abstract and opening were at hand, and it has no public code, so the
 * blend, its schedule, the windows and the judging are our reading, and are not confirmed. Known departures: the car is
 * 2D and senses numbers, it also chooses its throttle, and each of the two networks takes the blend for itself.
 */
import { defineMethod } from '../../runs/method.js';
import { controlMethod } from '../control/learner.js';
import { startTuition, type TaughtContext } from './learner.js';
import { cloningRule, dqfdRule, iddqnRule } from './rules.js';
import {
  type CloningSettings,
  cloningSettings,
  type DqfdSettings,
  type DriverSettings,
  dqfdSettings,
  hgDaggerSettings,
  type IddqnSettings,
  iddqnSettings,
  type WindowSettings,
} from './settings.js';

const shared = {
  ...controlMethod(50),
  simulates: ({ driver }: DriverSettings) => (driver === 'simulated' ? 'driver' : undefined),
};

export const iddqn = defineMethod({
  ...shared,
  name: 'iddqn',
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
  start(context: TaughtContext<IddqnSettings>) {
    const { settings } = context;
    return startTuition(context, {
      name: 'iddqn',
      rule: (tracer, spaces) => iddqnRule(tracer, spaces, settings),
      windows: settings,
      horizon: settings.horizon,
    });
  },
});

export const dqfd = defineMethod({
  ...shared,
  name: 'dqfd',
  description: 'A baseline: DQN that keeps a demonstration in its replay, and ranks its actions first',
  settings: dqfdSettings,
  start(context: TaughtContext<DqfdSettings>) {
    const { settings } = context;
    return startTuition(context, {
      name: 'dqfd',
      rule: (tracer, spaces) => dqfdRule(tracer, spaces, settings),
      pretraining: settings.pretraining,
    });
  },
});

export const cloning = defineMethod({
  ...shared,
  name: 'cloning',
  description: 'A baseline: behavioural cloning of a demonstration',
  settings: cloningSettings,
  start: (context: TaughtContext<CloningSettings>) =>
    startTuition(context, { name: 'cloning', rule: (tracer, spaces) => cloningRule(tracer, spaces, context.settings) }),
});

export const hgDagger = defineMethod({
  ...shared,
  name: 'hg-dagger',
  description: "A baseline: cloning of a driver's takeovers",
  settings: hgDaggerSettings,
  start: (context: TaughtContext<CloningSettings & WindowSettings>) =>
    startTuition(context, {
      name: 'hg-dagger',
      rule: (tracer, spaces) => cloningRule(tracer, spaces, context.settings),
      windows: context.settings,
    }),
});
