import { z } from 'zod';
import { dqnSettings } from '../control/dqn.js';
import { count, networkSettings, share } from '../control/settings.js';

const whole = z.int().min(0);

const driverSettings = z.object({
  driver: z
    .enum(['simulated', 'keyboard'])
    .default('simulated')
    .describe('A simulated driver, or a person in the dashboard'),
  takeoverSteps: whole.default(1000).describe('Simulator steps that the driver takes in the whole run'),
  driverDelay: whole.max(100).default(0).describe('Steps by which the simulated driver is late'),
  driverErrors: share.default(0).describe("The share of the simulated driver's actions that are random"),
});

const windowSettings = z.object({
  windowEvery: count.default(500).describe('Simulator steps between the openings of windows for takeovers'),
  windowLength: count.default(200).describe('Simulator steps for which one is open'),
});

export const iddqnSettings = dqnSettings.extend({
  ...driverSettings.shape,
  ...windowSettings.shape,
  blendSteps: count.default(40_000).describe("Simulator steps over which the weight of the driver's action falls to 0"),
  blend: share.optional().describe('A constant weight, in place of that fall'),
  horizon: whole.max(100).default(4).describe('Steps over which each takeover is judged; 0 for no judging'),
});

export const dqfdSettings = dqnSettings.extend({
  ...driverSettings.shape,
  margin: z.number().min(0).default(0.8).describe("By which the driver's action should lead all others"),
  pretraining: whole.default(2000).describe('Updates on the demonstration, before the agent drives'),
});

export const cloningSettings = networkSettings({ learningRate: 1e-3, batch: 32, settleSteps: 50_000 }).extend(
  driverSettings.shape,
);
export const hgDaggerSettings = cloningSettings.extend(windowSettings.shape);

export type DriverSettings = z.output<typeof driverSettings>;
export type WindowSettings = z.output<typeof windowSettings>;
export type IddqnSettings = z.output<typeof iddqnSettings>;
export type DqfdSettings = z.output<typeof dqfdSettings>;
export type CloningSettings = z.output<typeof cloningSettings>;
