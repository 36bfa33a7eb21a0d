// A domain of your own, for COvolve:   seasoned train covolve examples/lander.ts
import { defineDomain, type Simulation } from 'seasoned';
import { z } from 'zod';

const [THRUST, SOFT, STEP] = [5, 2, 0.25];

const level = z.object({
  height: z.number().min(10).max(300),
  gravity: z.number().min(0.5).max(4),
  fuel: z.number().min(0).max(100),
});
type Level = z.output<typeof level>;

function start({ height, gravity, fuel }: Level) {
  const now = { height, speed: 0, fuel };
  return {
    map: { gravity },
    maxSteps: 200,
    observe: () => ({ ...now }),
    step(burns: boolean) {
      const thrust = burns && now.fuel >= STEP ? THRUST : 0;
      if (thrust) now.fuel -= STEP;
      now.speed += (gravity - thrust) * STEP;
      now.height -= now.speed * STEP;
      if (now.height > 0) return undefined;
      return now.speed <= SOFT ? 'won' : `crashed with ${now.fuel < STEP ? 'no fuel' : 'fuel to spare'}`;
    },
    progress: () => SOFT / Math.max(now.speed, SOFT),
    scenery: () => ({ width: height, height, shapes: [] }),
    draw: () => [{ kind: 'circle', x: height / 2, y: height - now.height, radius: height / 40, colour: '#1c7ed6' }],
  } satisfies Simulation<boolean>;
}

/** Falls freely, and burns only where one more step of falling would be too many. */
function solve(given: Level): boolean[] {
  const lander = start(given);
  const actions: boolean[] = [];
  while (actions.length < lander.maxSteps) {
    const { height, speed } = lander.observe();
    const next = speed + given.gravity * STEP;
    const burns = next > SOFT && (next ** 2 - 1) / (2 * (THRUST - given.gravity)) > height - next * STEP;
    actions.push(burns);
    if (lander.step(burns)) break;
  }
  return actions;
}

export default defineDomain({
  name: 'lander',
  file: import.meta.url,
  guide: {
    rules: `A lander falls from rest, and wins by touching down at ${SOFT} m/s or less within 200 steps of ${STEP} s.
Its engine is on or off. On, it gives ${THRUST} m/s² upwards and uses a unit of fuel a second.`,
    policy: 'now = { height, speed, fuel }, with speed downwards. map = { gravity }. Return true to burn.',
    level: 'Return { height: 10..300, gravity: 0.5..4, fuel: 0..100 }.',
  },
  first: {
    policy: `const GLIDE = 0.2;
const TOUCHDOWN = 1;
function act({ height, speed }) { return speed > TOUCHDOWN + GLIDE * height; }`,
    builder: `const HEIGHT = 40;
const GRAVITY = 1.5;
const FUEL = 6;
function build() {
  const about = (value, low, high) => Math.max(low, Math.min(value * (0.7 + 0.6 * Math.random()), high));
  return { height: about(HEIGHT, 10, 300), gravity: about(GRAVITY, 0.5, 4), fuel: about(FUEL, 0, 100) };
}`,
  },
  level,
  action: z.boolean(),
  start,
  solve,
  unseen: {
    moon: (random) => ({ height: 50 + 100 * random(), gravity: 1.6, fuel: 5 + 2 * random() }),
    mars: (random) => ({ height: 20 + 40 * random(), gravity: 3.7, fuel: 6 + 6 * random() }),
  },
});
