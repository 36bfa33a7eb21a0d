import { isSource, type Simulator, type SimulatorSource } from '../../src/core/simulator.js';

/** Gives `use` a world's simulator, which is started and ended if it needs that. */
export async function withSimulator<Result>(
  world: { simulator: Simulator | SimulatorSource },
  use: (simulator: Simulator) => Promise<Result>,
): Promise<Result> {
  if (!isSource(world.simulator)) return use(world.simulator);
  const simulator = await world.simulator.open({ settings: {} });
  return use(simulator).finally(() => simulator.close?.());
}
