/**
 * Each method's claim on public data, beside a tuned GRPO and its simplest rivals. bench/claims/ fixes every arm and budget.
 * npm run bench -- claims --table erl|evolving-rl|envace|alfworld|benchmarks --data DIR [--model ID] [--device auto]
 *   [--seeds 3] [--jobs N] [--only PATTERN] [--list] [--small] [--out DIR]
 * A cell has one thread. Finished cells in --out are reused, and unfinished ones are resumed.
 */
import { basename, join } from 'node:path';
import { InputError } from '../src/core/errors.js';
import { DEFAULT_MODEL } from '../src/runs/policy.js';
import { alfworldTables } from './claims/alfworld.js';
import { benchmarkTables } from './claims/benchmarks.js';
import { openCells } from './claims/cells.js';
import { envaceTables } from './claims/envace.js';
import { erlTables } from './claims/erl.js';
import { evolvingTables } from './claims/evolving-rl.js';
import { figuresOf, printed } from './claims/table.js';
import { cellFlags, patternOf } from './lib/cells.js';
import { flag, readFlags } from './lib/flags.js';
import { runBenchmark } from './lib/running.js';

const TABLES = {
  erl: erlTables,
  'evolving-rl': evolvingTables,
  envace: envaceTables,
  alfworld: alfworldTables,
  benchmarks: benchmarkTables,
};
const NAMES = Object.keys(TABLES) as (keyof typeof TABLES)[];

await runBenchmark(async () => {
  const { table, data, only, ...flags } = readFlags({
    table: flag.oneOf(NAMES),
    data: flag.text,
    model: flag.text,
    device: flag.text,
    small: flag.switch,
    ...cellFlags(3),
  });
  if (!table) throw new InputError(`Give --table, one of ${NAMES.join(', ')}.`);
  if (!data)
    throw new InputError("Give --data, a folder with a folder for each benchmark's files, such as banking77/.");
  const { model = DEFAULT_MODEL, out = join('runs', 'claims', basename(model)), small } = flags;
  const cells = openCells({
    ...flags,
    model,
    out: small ? join(out, 'small') : out,
    only: patternOf(only),
  });
  const tables = await Promise.all(TABLES[table](cells, data));
  for (const one of tables) console.log(`${printed(one)}\n`);
  return {
    benchmark: 'claims',
    small,
    tables: tables.map((one) => ({ title: one.title, leader: one.leader, rows: figuresOf(one) })),
  };
});
