import { fileURLToPath } from 'node:url';
import { onTestFinished, vi } from 'vitest';
import { ensureVenv, venvFor } from '../../../src/engine/install.js';
import { gymnasium } from '../../../src/index.js';

export const beside = (name: string): string => fileURLToPath(new URL(name, import.meta.url));

/** A user's own Python, which has Gymnasium and what the exports need. */
export const usersPython = (): Promise<string> => ensureVenv(venvFor('gymnasium-exports', beside('requirements.txt')));

/** The environment of toys.py. */
export function toy(kwargs = {}, options = {}) {
  vi.stubEnv('PYTHONPATH', beside('.'));
  onTestFinished(() => void vi.unstubAllEnvs());
  return gymnasium('toys:Toy-v0', { kwargs, ...options });
}

export async function opened(world: ReturnType<typeof gymnasium>) {
  const simulator = await world.simulator.open({ settings: {}, needsRange: true });
  onTestFinished(async () => void (await simulator.close()));
  return simulator;
}
