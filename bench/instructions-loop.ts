/**
 * Instructions in the loop, with simulated ratings. docs/results/instructions.md has the method.
 * npm run bench -- instructions-loop --data DIR --server LLAMA_SERVER [--table served|soak] [--model M]
 */
import { join } from 'node:path';
import { InputError } from '../src/core/errors.js';
import { DEFAULT_MODEL } from '../src/runs/policy.js';
import { served } from './instructions/served.js';
import { soak } from './instructions/soak.js';
import { MACHINE } from './lib/figures.js';
import { flag, readFlags } from './lib/flags.js';
import { runBenchmark } from './lib/running.js';

const { data, server, table, model } = readFlags({
  ...{ data: flag.text, server: flag.text, model: flag.text },
  table: flag.oneOf(['served', 'soak']),
});
const INTENTS = { answer: 'family', ignore: ['answer'], corrections: true };

await runBenchmark(async () => {
  if (!data) throw new InputError('Give --data, a folder that holds snips/ and banking77/.');
  if (!server && table !== 'soak') throw new InputError('Give --server, the path of llama-server, or --table soak.');
  return {
    ...{ benchmark: 'instructions-loop', machine: MACHINE },
    served:
      server && table !== 'soak'
        ? await served(server, model ?? DEFAULT_MODEL, join(data, 'snips'), INTENTS)
        : undefined,
    soak: table === 'served' ? undefined : await soak(join(data, 'banking77')),
  };
});
