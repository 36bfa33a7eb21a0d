// EnvACE's claim: a model that is trained to imagine its tools' results foresees them, and so makes fewer bad real calls.
import { join } from 'node:path';
import type { PlanTask, Settings } from '../../src/benchmarks/planbench/load.js';
import { at, range } from '../../src/core/arrays.js';
import { InputError } from '../../src/core/errors.js';
import { createRandom } from '../../src/core/random.js';
import { callText, everyCall } from '../../src/core/tools.js';
import { turnsOf } from '../../src/environments/loops.js';
import {
  type Environment,
  type Episode,
  type EpisodeContext,
  envace,
  type Method,
  planbench,
  sft,
  type Task,
  type ToolCall,
} from '../../src/index.js';
import type { Attempt, MiddlewareFactory } from '../../src/rollout/attempt.js';
import { wholeAttempts } from '../../src/rollout/rehearsal.js';
import { startWith, TUNING_SEED, type Ways } from '../lib/methods.js';
import { type Arm, type Cells, gridOf, type Scores, type Scoring, scoresOf, worldOf } from './cells.js';
import { type Table, tableOf } from './table.js';

const WORLD = { mode: 'tools', maxSteps: 6 };
const SHORT = { ...WORLD, maxSteps: 2 };
const BUDGET = { tokens: 50_000 };
/** A result's first tokens say whether the call was refused. */
const BRIEF = { resultTokens: 3 };
/** Without the KL term, teaching the rehearser undid the warm start on validation problems. */
const ENVACE = { ...BRIEF, tasksPerStep: 1, groupSize: 3, vetoes: 0, replay: 2, learningRate: 4e-4, klWeight: 3 };
const GRID = gridOf([2e-4, 1, 8], [6e-4, 1, 8]);
const PROBES = 2;

const isRefused = (result: unknown): boolean => planbench.isFailure?.(String(result)) ?? false;

const solvedWithin = (settings: typeof WORLD) => (task: Task) =>
  (planbench.recorded?.(task as PlanTask, { settings } as EpisodeContext<Settings>).length ?? 0) <= settings.maxSteps;

type Probed = PlanTask & { probe?: { draw: number; isRefused: boolean } };

/** A step of a plan with a refused call to the same tool, which some steps lack: with every block on the table, any can be picked up. */
async function pairOf(task: PlanTask, draw: number, context: EpisodeContext<Settings>) {
  const random = createRandom('probe', task.id, draw);
  const plan = planbench.recorded?.(task, context).slice(0, context.settings.maxSteps) ?? [];
  const calls = random.shuffle(everyCall(context.tools) ?? []).map((text): ToolCall => JSON.parse(text));
  for (const step of random.shuffle(range(plan.length))) {
    const [before, right] = [plan.slice(0, step), at(plan, step)];
    for (const wrong of calls.filter(({ name }) => name === right.name)) {
      const scratch = (await planbench.tools?.(task, context)) ?? {};
      const results = [...before, wrong].map((call) =>
        scratch[call.name]?.execute?.(call.arguments as never, {} as never),
      );
      if (isRefused(results.at(-1))) return { before, right, wrong };
    }
  }
  throw new InputError(`The problem ${task.id} has no plan with a step that could be refused.`);
}

/**
 * Puts one call in the actor's mouth, part of the way along a plan: the plan's next, or a refused one to the same tool.
 * Every arm meets the same probes, and neither the tool's name nor a fixed answer beats a half on them.
 */
async function probe(
  task: Probed,
  { draw, isRefused: wantsRefused }: NonNullable<Probed['probe']>,
  context: EpisodeContext<Settings>,
) {
  const { model, tools } = context;
  const { before, right, wrong } = await pairOf(task, draw, context);
  const call = wantsRefused ? wrong : right;
  const opening = (await planbench.demonstrate?.(task, context))?.messages.slice(0, 2) ?? [];
  for (const { name, arguments: input } of before) await tools[name]?.execute(input);
  await model.generate({ messages: [...opening, ...turnsOf(before)], tools, choices: [callText(call)] });
  await tools[call.name]?.execute(call.arguments);
  return { reward: 0 };
}

export const probedPlanbench = {
  ...planbench,
  run: (task: Probed, context: EpisodeContext<Settings>) =>
    task.probe ? probe(task, task.probe, context) : planbench.run(task, context),
} as Environment;

export const probesOf = (attempts: readonly Attempt[]): Attempt[] =>
  attempts.flatMap((attempt) =>
    range(2 * PROBES).map((index) => ({
      ...attempt,
      task: { ...attempt.task, probe: { draw: index >> 1, isRefused: index % 2 === 1 } },
    })),
  );

/** The simplest rival, which imagines nothing: a call that has been refused is not offered again until the state changes. */
const noRepeats: MiddlewareFactory = () => ({
  reply(request, next) {
    const { messages, choices } = request;
    const since = messages.findLastIndex(({ role, content }) => role === 'tool' && !isRefused(content));
    const refused = messages.slice(since + 1).flatMap(({ toolCalls = [] }) => toolCalls.map(callText));
    return next({ ...request, choices: choices?.filter((choice) => !refused.includes(choice)) });
  },
});

const outcomesOf = (way: string, episodes: readonly Episode[] | undefined): Scores => ({
  [`success, ${way}`]: scoresOf(episodes),
  [`refused, ${way}`]: scoresOf(episodes, ({ metrics }) => metrics?.refused ?? WORLD.maxSteps),
});

const under = (middleware: MiddlewareFactory, attempts: readonly Attempt[]): Attempt[] =>
  attempts.map((attempt) => ({ ...attempt, middleware: [middleware] }));

async function asActor({ attempts, rollout, seed }: Scoring): Promise<Scores> {
  const alone = await rollout(attempts);
  if (seed === TUNING_SEED) return { plain: scoresOf(alone) };
  return { ...outcomesOf('alone', alone), ...outcomesOf('no repeats', await rollout(under(noRepeats, attempts))) };
}

async function asRehearser({ attempts, rollout, context, seed }: Scoring, isTrained: boolean): Promise<Scores> {
  const vetoing = async (vetoes: number, given: Attempt[]) => {
    const learner = await startWith(envace({ ...BRIEF, vetoes }), { ...context, state: undefined, training: false });
    return (await learner.evaluate?.(given, { rollout })) as Ways;
  };
  const watched = await vetoing(0, attempts);
  const twice = wholeAttempts({ rehearsals: 2, rehearsalOrder: 'parallel', rehearsalTurns: 4, compact: true });
  return {
    ...outcomesOf('alone', watched['real reward']),
    ...(isTrained && outcomesOf('vetoes', (await vetoing(2, attempts))['real reward'])),
    ...(isTrained && outcomesOf('no repeats', await rollout(under(noRepeats, attempts)))),
    // It costs as much as all the rest, so it has one seed.
    ...(isTrained && seed === 0 && outcomesOf('whole attempts', await rollout(under(twice, attempts)))),
    'own calls': scoresOf(watched['balanced accuracy']),
    probes: scoresOf((await vetoing(0, probesOf(attempts)))['balanced accuracy']),
  };
}

export function envaceTables(cells: Cells, data: string): Promise<Table>[] {
  const problems = { environment: probedPlanbench, data: join(data, 'planbench') };
  const world = worldOf({ ...problems, settings: WORLD }, 40, solvedWithin(WORLD));
  const from = {
    name: 'envace/warm-start',
    world: worldOf({ ...problems, settings: { ...WORLD, maxSteps: 10 } }, 40),
    method: sft({ tasksPerStep: 4, learningRate: 1e-3 }),
    budget: { tokens: 130_000 },
  };
  const armOf = (label: string, method?: Method): Arm => {
    return {
      name: `envace/${label}`,
      world,
      from,
      method,
      budget: BUDGET,
      fixed: { ...WORLD, ...BRIEF },
      score: (scoring) => (label === 'grpo' ? asActor(scoring) : asRehearser(scoring, label === 'envace')),
    };
  };
  const own = cells.seedsOf(armOf('envace', envace(ENVACE)));
  const rival = cells.tuned(armOf('grpo'), GRID);
  const warm = cells.seedsOf({ ...armOf('warm-start'), budget: undefined });
  // 120 episodes of two steps for their report, on the problems that two calls can solve.
  const inTwoSteps = { world: worldOf({ ...problems, settings: SHORT }, 60, solvedWithin(SHORT)), from };
  const shortRun = (label: string, settings: Partial<typeof ENVACE>) => {
    const method = envace({ ...settings, tasksPerStep: 1, groupSize: 12 });
    return cells.seedsOf({ ...inTwoSteps, name: `envace/${label}`, method, budget: { steps: 10 } }, 1);
  };

  const accuracy = (way: string) =>
    tableOf(`Balanced accuracy on ${way}`, 'envace', {
      envace: [own, way],
      'warm start': [warm, way],
    });
  const outcome = (what: string, title: string) =>
    tableOf(title, 'envace, 2 vetoes', {
      'envace, 2 vetoes': [own, `${what}, vetoes`],
      'envace, alone': [own, `${what}, alone`],
      'envace, 2 whole attempts imagined': [own, `${what}, whole attempts`],
      'envace, never repeating a refused call': [own, `${what}, no repeats`],
      'grpo, alone': [rival, `${what}, alone`],
      'grpo, never repeating a refused call': [rival, `${what}, no repeats`],
      'warm start, alone': [warm, `${what}, alone`],
    });
  return [
    accuracy('own calls'),
    accuracy('probes'),
    outcome('refused', 'Refused real calls a problem'),
    outcome('success', 'Success on PlanBench'),
    tableOf('Success in two steps, after 120 episodes', 'as tuned', {
      'as tuned': [shortRun('120-episodes-tuned', ENVACE)],
      'by default': [shortRun('120-episodes', {})],
    }).then((table) => ({ ...table, hasReports: true })),
  ];
}
