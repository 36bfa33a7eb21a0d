import type { Outing } from '../../control/outing.js';
import type { Random } from '../../core/random.js';
import type { Advice } from '../../core/simulator.js';
import type { DriverSettings } from './settings.js';

/** What a driver is shown before a step. */
export interface Turn {
  /** Simulator steps so far. */
  step: number;
  outing: Outing;
  proposed: number;
  /** The driver must drive, and not only step in. */
  isDemonstration: boolean;
  /** Steps until the window closes, and takeover steps until the budget is spent. */
  left: { window: number; budget: number };
  random: Random;
}

export interface Driver {
  /** Its action, if it takes over. */
  watch(turn: Turn): number | undefined | Promise<number | undefined>;
  /** The window has closed. */
  rest(): void;
  close?(): unknown;
}

export interface Attention {
  /** The advice of the latest steps, from the oldest. */
  seen: Advice<number>[];
  /** Steps for which it will still keep the wheel. */
  holding: number;
}

/** It keeps the wheel this long after the danger has passed. */
const HOLD_STEPS = 4;

/** A simulated driver, who follows the simulator's advice late and with slips. All its state is in `attention`. */
export function simulatedDriver(
  choices: number,
  { driverDelay, driverErrors }: DriverSettings,
  attention: Attention,
): Driver {
  const rest = (): void => void Object.assign(attention, { seen: [], holding: 0 });
  return {
    rest,
    watch({ outing, isDemonstration, random }) {
      if (outing.actions.length === 0) rest();
      const given = outing.trial.advise?.();
      const advice = { action: outing.choice(given?.action, 'advise'), isUrgent: Boolean(given?.isUrgent) };
      attention.seen = [...attention.seen, advice].slice(-driverDelay - 1);
      const [{ action, isUrgent } = advice] = attention.seen;
      attention.holding = isUrgent ? HOLD_STEPS + 1 : Math.max(attention.holding - 1, 0);
      if (attention.holding === 0 && !isDemonstration) return undefined;
      return random() < driverErrors ? random.int(choices) : action;
    },
  };
}
