// The live gate on simulated users, whose ratings come late or never. No model and no store takes part.
import { mean, range } from '../../src/core/arrays.js';
import { createRandom } from '../../src/core/random.js';
import { scoreOf } from '../../src/core/statistics.js';
import { PATIENCE } from '../../src/loop/plan.js';
import { type Draw, errorShareOf, NO_EVIDENCE, rulingOn, shareFor, withDraw } from '../../src/memory/versions/gate.js';
import { quantile } from '../lib/figures.js';

export interface Scenario {
  live: number;
  canary: number;
  margin?: number;
  /** The share of the canary's failures that go unrated, on top of those that are missing anyway. */
  hidden?: number;
}

const MISSING = 0.2;
/** In units that arrive meanwhile. Delays are exponential, and the wait is twice their 90th percentile, as in the loop. */
const MEAN_DELAY = 10;
const WAIT = Math.round(2 * Math.LN10 * MEAN_DELAY);

/** A scope's first canary, or a student's third, with the longest patience and read after every unit. `seen` counts the units that met it. */
function simulate({ live, canary, margin = 0, hidden = 0 }: Scenario, seed: number) {
  const random = createRandom('gate', seed);
  const [k, patience] = margin > 0 ? [3, PATIENCE.student] : [1, PATIENCE.most];
  const terms = { errorRate: 0.05 * errorShareOf(k), margin, patience, meanReward: live };
  const waiting: Draw[] = [];
  for (let [evidence, seen, units] = [NO_EVIDENCE, 0, 1]; ; units++) {
    const probability = shareFor(evidence, terms);
    const isCanary = random() < probability;
    const reward = Number(random() < (isCanary ? canary : live));
    const isLost = random() < MISSING || -MEAN_DELAY * Math.log(random()) > WAIT;
    const isHidden = isCanary && reward === 0 && random() < hidden;
    seen += Number(isCanary);
    if (waiting.push({ isCanary, probability, reward: isLost || isHidden ? undefined : reward }) <= WAIT) continue;
    evidence = withDraw(evidence, waiting.shift() as Draw, terms);
    const ruling = rulingOn(evidence, terms);
    if (ruling) return { ruling, seen, units };
  }
}

export function simulateMany(scenario: Scenario, count: number) {
  const runs = range(count).map((seed) => simulate(scenario, seed));
  return {
    promoted: scoreOf(runs.map(({ ruling }) => ({ value: Number(ruling === 'better') }))),
    rolledBack: mean(runs.map(({ ruling }) => Number(ruling === 'worse' || ruling === 'less-rated'))),
    medianSeen: quantile(
      runs.map(({ seen }) => seen),
      0.5,
    ),
    medianUnits: quantile(
      runs.map(({ units }) => units),
      0.5,
    ),
  };
}

export const SCENARIOS: Record<string, Scenario> = {
  'equal at 0.3': { live: 0.3, canary: 0.3 },
  'equal at 0.55': { live: 0.55, canary: 0.55 },
  'equal at 0.9': { live: 0.9, canary: 0.9 },
  'equal, and half of its failures go unrated': { live: 0.55, canary: 0.55, hidden: 0.5 },
  '0.32 to 0.17': { live: 0.32, canary: 0.17 },
  '0.55 to 0.40': { live: 0.55, canary: 0.4 },
  '0.90 to 0.75': { live: 0.9, canary: 0.75 },
  '0.55 to 0.70': { live: 0.55, canary: 0.7 },
  '0.55 to 0.60': { live: 0.55, canary: 0.6 },
  'a student at the margin': { live: 0.95, canary: 0.93, margin: 0.02 },
  'a student that is equal': { live: 0.95, canary: 0.95, margin: 0.02 },
};
