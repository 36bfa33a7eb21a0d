// Gymnasium's MountainCar-v0, whose own reward is the same at every step until the car has found the flag by chance.
//   seasoned train revolve examples/mountain-car.ts --model openai:NAME --base-url URL
import { gymnasium } from 'seasoned';

const [MAX_STEPS, FEWEST_STEPS] = [200, 80];
/** Places, as they are rescaled. */
const [VALLEY, FLAG] = [-0.25, 0.89];

export default gymnasium('MountainCar-v0', {
  file: import.meta.url,
  // Its speeds are within 0.07, which a network can barely tell apart.
  wrappers: [['RescaleObservation', { min_obs: -1, max_obs: 1 }]],
  rewardDesign: {
    task: `A car starts at rest in a valley, and must reach the flag on the right hill in as few of its ${MAX_STEPS} steps as it can.
Its actions are 0 to push left, 1 to coast and 2 to push right. Its engine is too weak to climb the hill from rest.
The observation is its place and its velocity.`,
    facts: {
      observation0: `the place, from -1 (a wall on the left) to 1. The valley's floor is at ${VALLEY}, and the flag at ${FLAG}`,
      observation1: 'the velocity, from -1 to 1, and positive to the right',
    },
    first: `const OWN_WEIGHT = 1;
const PLACE_WEIGHT = 0.1;
const SPEED_WEIGHT = 0.1;
const FLAG_BONUS = 1;

function reward({ reward: paid, observation0: place, observation1: velocity, terminated }) {
  const own = OWN_WEIGHT * paid;
  const progress = PLACE_WEIGHT * place;
  const speed = SPEED_WEIGHT * Math.abs(velocity);
  const flag = FLAG_BONUS * terminated;
  return { total: own + progress + speed + flag, components: { own, progress, speed, flag } };
}
`,
    // The return is -200 for every failure. This ranks failures by how far they climbed, and successes by their time.
    fitness(steps) {
      if (steps.at(-1)?.terminated) return 0.5 + (0.5 * (MAX_STEPS - steps.length)) / (MAX_STEPS - FEWEST_STEPS);
      const furthest = Math.max(VALLEY, ...steps.map(({ observation0 = VALLEY }) => observation0));
      return (0.5 * (furthest - VALLEY)) / (FLAG - VALLEY);
    },
  },
});
