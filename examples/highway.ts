// highway-env's fast highway, with less traffic so that a step takes half as long. Fitness is the episode's own return.
//   seasoned train revolve examples/highway.ts --model openai:NAME --base-url URL
import { gymnasium } from 'seasoned';

export default gymnasium('highway-fast-v0', {
  file: import.meta.url,
  kwargs: { config: { vehicles_count: 8 } },
  scoreRange: [0, 30],
  rewardDesign: {
    task: `A car has 30 steps on a highway of three lanes, and must drive fast without hitting the slower cars.
Its actions are 0 to change lane to the left, 1 to hold on, 2 to change to the right, 3 to speed up and 4 to slow down.`,
    facts: {
      speed: 'in metres a second, mostly from 20 to 30',
      crashed: '1 after a collision, which ends the episode',
    },
    first: `const SPEED_WEIGHT = 0.5;
const CRASH_COST = 0.5;
const LANE_CHANGE_COST = 0.1;
const STEP_BONUS = 0.1;

function reward({ speed, crashed, action }) {
  const pace = SPEED_WEIGHT * (speed - 20) / 10;
  const crash = -CRASH_COST * crashed;
  const weaving = -LANE_CHANGE_COST * (action === 0 || action === 2);
  return { total: STEP_BONUS + pace + crash + weaving, components: { pace, crash, weaving } };
}
`,
  },
});
