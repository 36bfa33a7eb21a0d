// Checks graphs and schedules that come from a file or from the sandbox, and estimates what they cost to run.
import { z } from 'zod';
import { at, sum } from '../core/arrays.js';
import { ancestry, cellCount, fitsItsSources, type Graph, isLasting, type Node, nodeAt } from './autodiff/graph.js';
import { columnsOf, type Rule, type Spaces, type TracedRule } from './rule.js';

/** The cost of one cell of an operation, in the multiply-adds of a product that take about as long. */
const CELL_COSTS: Partial<Record<Node['op'], number>> = {
  tanh: 30,
  exp: 200,
  log: 200,
  sin: 200,
  cos: 200,
  uniform: 100,
  normal: 600,
  top: 200,
};
const [USUAL_CELL_COST, NODE_COST] = [5, 500];

function routineCost({ nodes, routines }: Graph, name: string): number {
  const { outputs = {}, updates = [] } = routines[name] ?? {};
  const results = [...Object.values(outputs), ...updates.map(([, value]) => value)];
  const used = ancestry(results, (id) => nodeAt(nodes, id).from);
  const costs = used.map((id) => {
    const node = nodeAt(nodes, id);
    const sources = node.from.map((source) => nodeAt(nodes, source));
    if (isLasting(node)) return 0;
    if (node.op === 'matmul') return NODE_COST + cellCount(node) * at(sources, 0).columns;
    return NODE_COST + Math.max(...[node, ...sources].map(cellCount)) * (CELL_COSTS[node.op] ?? USUAL_CELL_COST);
  });
  // Even an empty routine takes time to call.
  return Math.max(sum(costs), NODE_COST);
}

/** What a rule needs for one simulator step, on average, and for the steps that it stores. Both are known before it runs. */
export function costOf({ graph, schedule, spaces }: TracedRule): { operations: number; storedBytes: number } {
  const learning =
    schedule.kind === 'replay'
      ? (routineCost(graph, 'learn') * schedule.updates) / schedule.every
      : (routineCost(graph, 'learn') * schedule.epochs) / schedule.batch + routineCost(graph, 'review') / schedule.size;
  return {
    operations: Math.max(routineCost(graph, 'explore'), routineCost(graph, 'act')) + learning,
    storedBytes: 4 * schedule.size * sum(Object.values(columnsOf(spaces))),
  };
}

const count = z.int().min(1);
const index = z.int().min(0);
const indices = z.record(z.string(), index);
const updates = z.array(z.tuple([index, index]));
const node = z.object({
  op: z.string(),
  rows: count,
  columns: count,
  from: z.array(index),
  values: z.array(z.number()).optional(),
});

function isSound({ nodes, start, routines }: Graph): boolean {
  const all = Object.values(routines);
  const sourcesOf = ({ from }: Node, own: number): (Node | undefined)[] =>
    from.map((source) => (source < own ? nodes[source] : undefined));
  const isSettable = ([variable, value]: [number, number]): boolean =>
    nodes[variable]?.op === 'variable' &&
    nodes[value]?.rows === nodes[variable].rows &&
    nodes[value].columns === nodes[variable].columns;
  return (
    nodes.every((one, own) => fitsItsSources(one, sourcesOf(one, own))) &&
    [...start, ...all.flatMap((routine) => routine.updates)].every(isSettable) &&
    all.every(
      ({ inputs, outputs }) =>
        Object.values(inputs).every((id) => nodes[id]?.op === 'input') &&
        Object.values(outputs).every((id) => nodes[id]),
    )
  );
}

/** The machine trusts a graph's sizes, so they are checked here. */
export const graphSchema = (
  z.object({
    nodes: z.array(node),
    start: updates,
    routines: z.record(z.string(), z.object({ inputs: indices, outputs: indices, updates })),
  }) as z.ZodType<Graph>
).refine(isSound, 'its nodes do not fit together');

export const spacesSchema: z.ZodType<Spaces> = z.object({
  observations: count,
  actions: count,
  isDiscrete: z.boolean(),
  ownActions: z.object({ low: z.array(z.number()), high: z.array(z.number()) }).optional(),
});

const share = z.number().min(0).max(1);
export const scheduleSchema: z.ZodType<Rule['schedule']> = z
  .discriminatedUnion('kind', [
    z.object({
      kind: z.literal('replay'),
      size: count,
      batch: count,
      after: z.number().min(0),
      every: count,
      updates: count,
      priorities: z.object({ exponent: share, correction: share, offset: z.number().positive() }).optional(),
      takeovers: z.enum(['only', 'first']).optional(),
      nStep: z.object({ steps: count.max(100), discount: share }).optional(),
    }),
    z.object({ kind: z.literal('rollout'), size: count, batch: count, epochs: count }),
  ])
  .refine(({ size, batch }) => batch <= size, 'the batch must be no larger than the size');
