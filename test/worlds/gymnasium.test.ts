import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { discovery, gymnasium, iddqn, ppo, revolve, sac, train } from '../../src/index.js';
import { temporaryTree } from '../support/temporary-tree.js';

const fresh = (): string => join(temporaryTree(), 'run');
const runSettings = { testTasks: 4, validateEvery: 0 };

describe('on real Gymnasium', () => {
  it('PPO learns CartPole from batched copies', async () => {
    const environment = gymnasium('CartPole-v1');
    const { before, after } = await train({ method: ppo(), environment, steps: 12, out: fresh(), runSettings });
    expect(after.mean).toBeGreaterThan(Math.max(before.mean, 150));
  });

  it('SAC acts in Pendulum', async () => {
    const [method, environment] = [sac({ width: 8, stepLength: 600 }), gymnasium('Pendulum-v1', { maxSteps: 20 })];
    const { before, after } = await train({ method, environment, steps: 1, out: fresh(), runSettings });
    expect(after.mean).not.toBe(before.mean);
  });

  it('iDDQN follows advice, and judges its takeovers', async () => {
    const advise = ([, speed = 0]: readonly number[]) => ({ action: speed < 0 ? 0 : 2, isUrgent: true });
    const [method, environment] = [iddqn({ width: 8, stepLength: 300 }), gymnasium('MountainCar-v0', { advise })];
    const { report } = await train({ method, environment, steps: 1, out: fresh(), runSettings });
    expect(report?.[0]).toMatchObject({ simulatedTakeoverSteps: 200, takeovers: expect.any(Number) });
  });

  it('REvolve trains on evolved rewards in worker threads', async () => {
    const method = revolve({ children: 2, trainSteps: 600, width: 8, workers: 1 });
    const environment = gymnasium('CartPole-v1', { maxSteps: 30 });
    const { after } = await train({ method, environment, steps: 1, out: fresh(), runSettings });
    expect(after.mean).toBeLessThanOrEqual(30);
  });

  it('discovery scores rules in worker threads', async () => {
    const small = { children: 1, survivors: 1, islands: 1, trainings: 1, rematches: 0, refinements: 0 };
    const method = discovery({ ...small, ruleSteps: 400, width: 8, workers: 1 });
    const environment = gymnasium('CartPole-v1', { maxSteps: 30, scoreRange: [0, 30] });
    const { after } = await train({ method, environment, steps: 1, out: fresh(), runSettings: { testTasks: 2 } });
    expect(after.mean).toBeGreaterThan(0.2);
  });
});
