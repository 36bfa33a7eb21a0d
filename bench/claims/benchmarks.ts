// One learning result for each of the other benchmarks: `sft` on its training tasks' demonstrations, on one seed.
import { join } from 'node:path';
import { bfcl, type Environment, hotpotqa, mind2web, sft, sql } from '../../src/index.js';
import { type Cells, worldOf } from './cells.js';
import { type Table, tableOf } from './table.js';

const BENCHMARKS = [
  { environment: hotpotqa, folder: 'hotpotqa', settings: { passages: 2, maxTurns: 3 }, maxTokens: 32, tokens: 80_000 },
  { environment: mind2web, folder: 'mind2web', settings: { compact: true }, maxTokens: 32, tokens: 30_000 },
  { environment: bfcl, folder: 'bfcl', settings: { categories: ['simple_python'] }, maxTokens: 80, tokens: 50_000 },
  { environment: sql, folder: 'lifelongagentbench', settings: { maxTurns: 1 }, maxTokens: 128, tokens: 60_000 },
];

export function benchmarkTables(cells: Cells, data: string): Promise<Table>[] {
  return BENCHMARKS.map(({ environment, folder, settings, maxTokens, tokens }) => {
    const world = worldOf({ environment: environment as Environment, data: join(data, folder), settings }, 100);
    const [name, shared] = [`benchmarks/${environment.name}`, { world, runSettings: { maxTokens } }];
    const method = sft({ tasksPerStep: 4, learningRate: 6e-4 });
    return tableOf(`${environment.name}`, 'sft', {
      sft: [cells.seedsOf({ ...shared, name: `${name}/sft`, method, budget: { tokens } }, 1)],
      untrained: [cells.seedsOf({ ...shared, name: `${name}/untrained` })],
    });
  });
}
