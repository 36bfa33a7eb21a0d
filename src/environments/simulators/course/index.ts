// The car and road of the `driving` domain, as a simulator for a small network.
import type { Simulator } from '../../../core/simulator.js';
import { STEP_SECONDS } from '../../domains/driving/car.js';
import { CHOICES, Drive, MAX_STEPS } from './drive.js';
import { rewardDesign } from './rewards.js';
import { levelOf, ROADS } from './roads.js';

export const course: Simulator<number> = {
  name: 'driving',
  observations: 7,
  actions: { choices: CHOICES },
  maxSteps: MAX_STEPS,
  discount: 0.95,
  scenes: Object.keys(ROADS),
  scoreRange: [0, 0.8],
  start: (random, scene) => new Drive(levelOf(scene as keyof typeof ROADS, random)),
  keyboard: {
    keys: {
      ArrowLeft: 'Turn the wheel further left',
      ArrowRight: 'Turn the wheel further right',
      Space: 'Straighten the wheel',
      ArrowUp: 'Throttle',
      ArrowDown: 'Slow down',
    },
    stepSeconds: STEP_SECONDS,
  },
  rewardDesign,
};
