// Self-distillation from feedback. The teacher is the run's starting model, shown the feedback on a failed attempt. The
// student is the model in training, which is not shown it. Both score the attempt's own tokens, so nothing is tried twice.
//   seasoned train ./examples/self-distillation.ts dataset --data examples/tickets --set answer=team --set corrections=true
import { defineMethod, type TrainingRow } from 'seasoned';
import { z } from 'zod';

export default defineMethod({
  name: 'self-distillation',
  settings: z.object({
    tasksPerStep: z.int().min(1).default(8).describe('Tasks in one step, each tried once'),
    soft: z.boolean().default(true).describe("Learn the teacher's likeliest tokens, and not only from those sampled"),
    learningRate: z.number().positive().default(5e-4),
  }),

  start: ({ settings }) => ({
    async step({ nextTasks, rollout, score, learn }) {
      const episodes = await rollout(nextTasks(settings.tasksPerStep).map((task) => ({ task })));
      const failures = episodes.filter(({ reward, feedback }) => reward !== null && reward < 1 && feedback);
      const taught = failures.map((episode) => ({ episode, guidance: episode.feedback }));
      const teacher = await score(taught, { weights: 'initial', likeliest: settings.soft ? 16 : 0 });
      const student = settings.soft ? [] : await score(failures.map((episode) => ({ episode })));

      const rows = failures.flatMap((episode, row): TrainingRow<number | number[]>[] => {
        const tokens = teacher[row];
        if (!tokens) return []; // With the feedback, it overran the context.
        if (settings.soft) return [{ episode, advantage: 1, softTargets: tokens.map(({ likeliest }) => likeliest) }];
        // A token's advantage is how much likelier the feedback makes it.
        const advantage = tokens.map(({ logprob }, place) => logprob - (student[row]?.[place]?.logprob ?? logprob));
        return [{ episode, advantage }];
      });
      // A success has no feedback to learn from, and is its own teacher.
      const wins = episodes.filter(({ reward }) => reward === 1).map((episode) => ({ episode, advantage: 1 }));
      await learn([...rows, ...wins], settings);
      return { taught: rows.length };
    },
  }),
});
