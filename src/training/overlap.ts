import type { Trainer } from './trainer.js';
import type { UpdateMetrics } from './update.js';

/** Stale samples come from other weights than the trainer's, and so need their weights corrected. */
const IMPORTANCE_CAP = 2;

/**
 * Lets sampling go on while up to `staleness` updates are unfinished. An update returns the metrics of the one that it
 * had to wait for. `publish` hands each update's weights to the sampler.
 */
export function overlapping(trainer: Trainer, staleness: number, publish: () => Promise<unknown>): Trainer {
  const unfinished: Promise<UpdateMetrics>[] = [];
  async function settle(): Promise<void> {
    await unfinished.at(-1);
  }
  return {
    ...trainer,
    settle,
    async update(rows, { importanceCap = IMPORTANCE_CAP, ...settings }) {
      const work = settle().then(async () => {
        const metrics = await trainer.update(rows, { ...settings, importanceCap });
        await publish();
        return metrics;
      });
      // A failure is thrown by whichever call next waits for it.
      work.catch(() => {});
      unfinished.push(work);
      return (unfinished.length > staleness && (await unfinished.shift())) || { updates: 0 };
    },
    save: (folder) => settle().then(() => trainer.save(folder)),
    restore: (folder) => settle().then(() => trainer.restore(folder)),
  };
}
