// Trains a traced rule from nothing. The simulator, the count of steps and all scoring are the host's.

import { Agent, controllerOf, DivergedError, type StoredController } from '../../control/agent.js';
import type { Assignment } from '../../control/autodiff/kit.js';
import { type Rule, spacesOf, type TracedRule } from '../../control/rule.js';
import { Runner, scoresOf } from '../../control/runner.js';
import { at, mean, range, sum } from '../../core/arrays.js';
import { messageOf } from '../../core/errors.js';
import { createRandom, deriveSeed } from '../../core/random.js';
import type { Simulator } from '../../core/simulator.js';
import type { Training } from '../../evolution/archive.js';
import { ProgramError } from '../../evolution/program.js';
import type { Thread } from '../../evolution/thread.js';
import type { RuleLimits } from './settings.js';
import { traceProgram } from './tracing.js';

interface TrainingPlan {
  steps: number;
  seed: number;
  checkpoints: number;
  /** A smoke run takes only the first steps of this budget, which is what the rule is told of. */
  planned?: number;
}

const EPISODES = { checkpoint: 3, final: 10 };
const STEPS_A_BEAT = 500;
/** Several episodes are scored side by side. */
const SCORED_STEPS_A_BEAT = 20;

const normOf = ({ graph }: StoredController): number =>
  Math.sqrt(
    sum(graph.nodes.map(({ op, values = [] }) => (op === 'constant' ? sum(values.map((cell) => cell ** 2)) : 0))),
  );

export async function trainRule(
  simulator: Simulator,
  rule: TracedRule,
  { steps, seed, checkpoints }: TrainingPlan,
  beat = () => {},
): Promise<Training> {
  const agent = new Agent(rule, createRandom(seed, 'weights'));
  const [runner, random] = [await Runner.open(simulator, agent, seed), createRandom(seed, 'training')];
  async function scoreOf(stored: StoredController, kind: keyof typeof EPISODES): Promise<number> {
    const starts = range(EPISODES[kind]).map((index) => ({ seed: deriveSeed(seed, kind, index) }));
    return mean(
      await scoresOf(
        simulator,
        controllerOf(stored),
        starts,
        ({ actions }) => actions.length % SCORED_STEPS_A_BEAT || beat(),
      ),
    );
  }
  const curves: Training['curves'] = { score: [], weightNorm: [], loss: [], gradNorm: [] };
  try {
    for (const checkpoint of range(checkpoints)) {
      const until = Math.round((steps * (checkpoint + 1)) / checkpoints);
      for (; agent.steps < until; beat()) await runner.run(Math.min(STEPS_A_BEAT, until - agent.steps), random);
      const [stored, metrics] = [agent.freeze(), runner.takeMetrics()];
      curves.score.push(await scoreOf(stored, 'checkpoint'));
      curves.weightNorm.push(normOf(stored));
      for (const name of ['loss', 'gradNorm'] as const)
        if (metrics[name] !== undefined) curves[name].push(metrics[name]);
    }
  } finally {
    runner.close();
  }
  return {
    simulator: simulator.name,
    final: await scoreOf(agent.freeze(), 'final'),
    best: Math.max(...curves.score),
    curves,
  };
}

/** A job traces a rule and does no more, or trains it in one of the pool's simulators. */
export type Job = { source: string } & ({ assignment: Assignment } | { world: number; plan: TrainingPlan });

/** A graph that asks for too much, or is not one that tracing would make, fails in the machine. */
const isRulesFault = (error: unknown): boolean =>
  error instanceof ProgramError ||
  error instanceof DivergedError ||
  error instanceof RangeError ||
  (error instanceof Error && error.name === 'RuntimeError');

const firstUpdateOf = (schedule: Rule['schedule']): number =>
  schedule.kind === 'rollout' ? schedule.size : Math.max(schedule.after, schedule.batch) + schedule.every;

/** This runs in a thread. */
export async function doJob(job: Job, { worlds, settings, sandbox, beat }: Thread<Simulator, RuleLimits>) {
  if ('assignment' in job) return traceProgram(sandbox, job.source, job.assignment, settings);
  const simulator = at(worlds, job.world);
  const { steps, planned = steps } = job.plan;
  try {
    const assignment = { ...spacesOf(simulator), steps: planned, width: settings.width };
    const rule = await traceProgram(sandbox, job.source, assignment, settings);
    // A smoke run goes on until the rule has learnt once, or it would show nothing.
    const enough = Math.min(Math.max(steps, firstUpdateOf(rule.schedule)), planned);
    return await trainRule(simulator, rule, { ...job.plan, steps: enough }, beat);
  } catch (error) {
    throw isRulesFault(error) ? new ProgramError(`On ${simulator.name}: ${messageOf(error)}`) : error;
  }
}
