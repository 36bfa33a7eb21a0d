// A method of your own: try each task several times, retry the failures with their feedback, and imitate every win.
//   seasoned train ./examples/expert-iteration.ts --data examples/tickets --set answer=team --set corrections=true
import { defineMethod } from 'seasoned';
import { z } from 'zod';

export default defineMethod({
  name: 'expert-iteration',
  settings: z.object({ attempts: z.int().min(1).default(8).describe('First attempts at each task') }),

  start: ({ settings }) => ({
    async step({ nextTasks, rollout, learn }) {
      const attempts = nextTasks(2).flatMap((task) => Array.from({ length: settings.attempts }, () => ({ task })));
      const first = await rollout(attempts);
      const retries = await rollout(
        attempts.flatMap(({ task }, index) => {
          const from = first[index];
          return from?.reward === 0 ? { task, role: 'retry', from, guidance: from.feedback } : [];
        }),
      );
      const wins = [...first, ...retries].filter(({ reward }) => reward === 1);
      // Trained as if there had been no feedback, so that the model comes to need none.
      await learn(wins.map((episode) => ({ episode, unguided: true, advantage: 1 })));
      return { wins: wins.length };
    },
  }),
});
