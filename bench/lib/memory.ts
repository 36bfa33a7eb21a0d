import { readFileSync } from 'node:fs';
import { sum } from '../../src/core/arrays.js';
import { InputError } from '../../src/core/errors.js';

/** Empty for a process that has just ended. */
function factsOf(pid: number, file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, 'utf8');
  } catch {
    return '';
  }
}

const childrenOf = (pid: number): number[] =>
  factsOf(pid, `task/${pid}/children`).split(' ').filter(Boolean).map(Number);

/** The most memory that a process has held, added to the same for each of its children. It reads Linux's /proc. */
export function peakMegabytes(pid = process.pid): number {
  const kilobytes = Number(/VmHWM:\s*(\d+)/.exec(factsOf(pid, 'status'))?.[1] ?? 0);
  return Math.round(kilobytes / 1024 + sum(childrenOf(pid).map((child) => peakMegabytes(child))));
}

const TICKS_A_SECOND = 100;

/** The seconds that this process and its living children have computed, so a simulator's Python counts too. */
export function processorSeconds(): number {
  if (process.platform !== 'linux') throw new InputError("This benchmark reads processor time from Linux's /proc.");
  const ticks = childrenOf(process.pid).flatMap(
    (pid) => factsOf(pid, 'stat').split(') ')[1]?.split(' ').slice(11, 13) ?? [],
  );
  const { user, system } = process.cpuUsage();
  return (user + system) / 1e6 + sum(ticks.map(Number)) / TICKS_A_SECOND;
}
