// Runs Stable-Baselines3, which is installed on first use.
import { execFile } from 'node:child_process';
import { availableParallelism } from 'node:os';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { ProgressView } from '../../src/cli/terminal.js';
import { ensureVenv, venvFor } from '../../src/engine/install.js';

export interface Sb3Job {
  method: string;
  /** Seasoned's, with their defaults filled in. */
  settings: unknown;
  id: string;
  copies: number;
  steps: number;
}

const fileOf = (name: string): string => fileURLToPath(new URL(`../control/${name}`, import.meta.url));

export async function runSb3<Figures>(job: Sb3Job, more: object): Promise<Figures> {
  const venv = venvFor('sb3-benchmark', fileOf('requirements.txt'));
  const python = process.env.SEASONED_PYTHON || (await ensureVenv(venv, { onProgress: new ProgressView().show }));
  const given = JSON.stringify({ seed: 0, threads: 1, ...job, ...more });
  const { stdout } = await promisify(execFile)(python, [fileOf('sb3.py'), given]);
  return JSON.parse(stdout.trim().split('\n').at(-1) ?? '');
}

/** Its steps a second by the wall clock, after `warmUp` steps: the better of one thread and one a core. */
export async function sb3Speed(job: Sb3Job, warmUp: number): Promise<number> {
  let best = 0;
  for (const threads of new Set([1, availableParallelism()])) {
    const { wallSeconds } = await runSb3<{ wallSeconds: number }>(job, { threads, warmUp });
    best = Math.max(best, job.steps / wallSeconds);
  }
  return best;
}
