// How a GRPO step's time and memory grow with the batch and with the episodes' length, and over a long run.
// npm run bench -- grpo-growth [--part batch|length|long-run]
import { mkdtemp, readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import type { Metrics } from 'seasoned';
import { at, sum } from '../src/core/arrays.js';
import { findPython } from '../src/engine/install.js';
import { jobOf, makeModel, runJob, secondsOf, type Workload, workloads } from './grpo-step/job.js';
import { flag, readFlags } from './lib/flags.js';
import { inTemporaryFolder, runBenchmark } from './lib/running.js';

const EPISODES = { ...workloads['multi-turn'], tasks: 1, groupSize: 4, shared: 0, own: 8 };
const FOLDER_MEGABYTES = 6;

const flags = readFlags({ part: flag.oneOf(['batch', 'length', 'long-run']) });

async function measureIn(folder: string): Promise<object> {
  const python = await findPython();
  const placeFor = async (layers: number, steps: number) => {
    const scratch = await mkdtemp(join(folder, 'job-'));
    return { scratch, steps, device: 'cpu', model: await makeModel(python, join(scratch, 'model'), layers) };
  };

  /** The first step warms up. */
  async function secondStep(workload: Workload) {
    const steps = await runJob(jobOf(workload, await placeFor(30, 2)));
    const tokens = at(steps, 1).tokens - at(steps, 0).tokens;
    return { tokens, seconds: at(secondsOf(steps), 1), engineMegabytes: at(steps, 1).values.peakMegabytes };
  }

  /** Prompts of many lengths, as a cache of kernels for each shape would otherwise stay small. */
  async function longRun() {
    const job = jobOf({ ...workloads.agent, tasks: 2, groupSize: 4, shared: 0, sampled: 4 }, await placeFor(2, 1000));
    const prompts = job.prompts.map((prompt, index) => prompt.split(' ', 1 + ((index * index) % 59)).join(' '));
    const marks: object[] = [];
    async function onMetrics({ step, values }: Metrics): Promise<void> {
      if (step % 200 !== 0) return;
      const run = join(job.scratch, 'run');
      const files = await Promise.all((await readdir(run, { recursive: true })).map((name) => stat(join(run, name))));
      const folderMegabytes = sum(files.map((file) => (file.isFile() ? file.size / 1e6 : 0)));
      const nodeMegabytes = process.memoryUsage.rss() / 2 ** 20;
      marks.push({ step, engineMegabytes: values.peakMegabytes, nodeMegabytes, folderMegabytes });
    }
    await runJob({ ...job, prompts }, { runSettings: { folderMegabytes: FOLDER_MEGABYTES }, onMetrics });
    return marks;
  }

  const parts = {
    batch: async () => [await secondStep(workloads.agent), await secondStep({ ...workloads.agent, tasks: 40 })],
    length: async () => [await secondStep(EPISODES), await secondStep({ ...EPISODES, turns: 80 })],
    'long-run': longRun,
  };
  const figures: Record<string, object[]> = {};
  for (const [name, measure] of Object.entries(parts))
    if (name === (flags.part ?? name)) figures[name] = await measure();
  return { benchmark: 'grpo-growth', ...figures };
}

await runBenchmark(() => inTemporaryFolder(measureIn));
