// Runs `seasoned train` as a user does, and measures the whole command from outside.
import { spawn } from 'node:child_process';
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Change } from '../../src/runs/folder/scores.js';
import { peakMegabytes } from './memory.js';

const POLL_MS = 200;

/** `firstTestSeconds` is the time until the start has been scored, which is all that `seasoned eval` does. */
export async function timedTraining(main: string, args: readonly string[], out: string, env: NodeJS.ProcessEnv = {}) {
  const started = performance.now();
  const elapsed = (): number => (performance.now() - started) / 1000;
  const child = spawn(process.execPath, [main, 'train', ...args, '--out', out, '--json'], {
    env: { ...process.env, ...env },
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  const printed = json(child.stdout).catch(() => undefined);
  const measured = { firstTestSeconds: 0, peakMegabytes: 0 };
  while ((child.exitCode ?? child.signalCode) === null) {
    if (!statSync(join(out, 'metrics.jsonl'), { throwIfNoEntry: false })?.size) measured.firstTestSeconds = elapsed();
    measured.peakMegabytes = Math.max(measured.peakMegabytes, peakMegabytes(child.pid));
    await sleep(POLL_MS);
  }
  if (child.exitCode !== 0) throw new Error(`seasoned train ${args.join(' ')} failed.`);
  const { before, after, gain } = (await printed) as Change;
  return { seconds: elapsed(), ...measured, before, after, gain };
}
