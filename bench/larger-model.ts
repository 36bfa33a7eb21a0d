/**
 * SmolLM2-1.7B with LoRA on a CPU: the memory of a GRPO step, and what `sft` gains on SNIPS. docs/results/grpo.md has the method.
 * npm run bench -- larger-model --data PATH [--minutes 6] [--part step|gain]   (PATH holds the folders snips and banking77)
 */
import { join } from 'node:path';
import { InputError } from '../src/core/errors.js';
import { findPython } from '../src/engine/install.js';
import { findModel } from '../src/models/local/files.js';
import { RunFolder } from '../src/runs/folder/folder.js';
import { MACHINE } from './lib/figures.js';
import { flag, readFlags } from './lib/flags.js';
import { inTemporaryFolder, runBenchmark } from './lib/running.js';
import { MAIN } from './lib/serving.js';
import { timedTraining } from './lib/timed-run.js';

const MODEL = 'HuggingFaceTB/SmolLM2-1.7B-Instruct';
const MOST_SECONDS = 30 * 60;
const MOST_MEGABYTES = 8e9 / 2 ** 20;

await runBenchmark(async () => {
  const flags = { data: flag.text, minutes: flag.minutes.default(6), part: flag.oneOf(['step', 'gain']) };
  const { data, minutes, part } = readFlags(flags);
  if (!data) throw new InputError('Give --data, a folder that holds snips and banking77.');
  const { folder: model } = await findModel(MODEL);
  const parts = {
    step: `grpo dataset --steps 1 --set firstLabels=10 --set tasksPerStep=32 --set testTasks=1`,
    gain: `sft dataset --minutes ${minutes} --set testTasks=64 --set maxTokens=96 --set tasksPerStep=4 --set learningRate=0.001`,
  };

  const results = [];
  for (const [name, command] of Object.entries(parts).filter(([name]) => name === (part ?? name))) {
    const files = ['--data', join(data, name === 'step' ? 'banking77' : 'snips'), '--model', model];
    const args = [...command.split(' '), '--set', 'validateEvery=0', ...files];
    const result = await inTemporaryFolder(async (folder) => {
      const timed = await timedTraining(MAIN, args, join(folder, 'run'), {
        SEASONED_CACHE: join(folder, 'cache'),
        SEASONED_PYTHON: await findPython({}),
      });
      const run = new RunFolder(join(folder, 'run'));
      let updates = 0;
      for await (const { values } of run.readMetrics()) updates += values.updates ?? 0;
      if (updates === 0) throw new Error('The run made no update, so its memory is not that of training.');
      const { spent } = await run.readRecord();
      // No peer runs beside it, so a ratio is of what a laptop's user can spare to what was used. No gain makes it 0.
      const ofTime = timed.gain.low > 0 ? MOST_SECONDS / timed.seconds : 0;
      return { ratio: name === 'step' ? MOST_MEGABYTES / timed.peakMegabytes : ofTime, ...timed, spent };
    });
    results.push([name, result]);
  }
  return { benchmark: 'larger-model', machine: MACHINE, ...Object.fromEntries(results) };
});
