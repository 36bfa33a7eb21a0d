import { readFileSync } from 'node:fs';
import { sum } from '../../src/core/arrays.js';

/** Empty for a process that has just ended. */
function factsOf(pid: number, file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, 'utf8');
  } catch {
    return '';
  }
}

/** The most memory that a process has held, added to the same for each of its children. It reads Linux's /proc. */
export function peakMegabytes(pid = process.pid): number {
  const kilobytes = Number(/VmHWM:\s*(\d+)/.exec(factsOf(pid, 'status'))?.[1] ?? 0);
  const children = factsOf(pid, `task/${pid}/children`).split(' ').filter(Boolean);
  return Math.round(kilobytes / 1024 + sum(children.map((child) => peakMegabytes(Number(child)))));
}
