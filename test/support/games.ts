import { columnsOf, expected } from '../../src/evolution/equilibrium.js';

/** What the two players together could gain by leaving their mixtures. It is 0 at an equilibrium. */
export function exploitability(payoffs: number[][], { rows, columns }: { rows: number[]; columns: number[] }): number {
  const best = Math.max(...payoffs.map((row) => expected(columns, row)));
  return best - Math.min(...columnsOf(payoffs).map((column) => expected(rows, column)));
}
