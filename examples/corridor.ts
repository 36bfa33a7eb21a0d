// A simulator of your own: slide a puck to the middle of a corridor, and stop it there.
// npx seasoned train sac examples/corridor.ts --steps 5
import { defineSimulator } from 'seasoned';

export default defineSimulator<number[]>({
  name: 'corridor',
  observations: 2,
  actions: { dials: 1 },
  maxSteps: 50,
  // These two are needed only to search for learning rules in it, or to score them.
  file: import.meta.url,
  scoreRange: [0, 50],
  start(random) {
    let [place, speed] = [2 * random() - 1, 0];
    return {
      observe: () => [place, 5 * speed],
      step([push = 0]) {
        speed += 0.02 * push;
        place += speed;
        return Math.abs(place) > 2 ? { reward: -1, ending: 'hit the wall' } : { reward: Math.exp(-10 * place ** 2) };
      },
    };
  },
});
