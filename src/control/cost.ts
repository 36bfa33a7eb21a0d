import { at, sum } from '../core/arrays.js';
import { columnsOf, type TracedRule } from './rule.js';
import { ancestry, cellCount, type Graph, isLasting, nodeAt, type Operation } from './tracing/graph.js';

/** In multiply-adds of a product, which take about as long. */
const FOR_A_CELL: Partial<Record<Operation, number>> = {
  tanh: 30,
  exp: 200,
  log: 200,
  sin: 200,
  cos: 200,
  uniform: 100,
  normal: 600,
  top: 200,
};
const [USUAL_CELL, FOR_A_NODE] = [5, 500];

function routineCost({ nodes, routines }: Graph, name: string): number {
  const { outputs = {}, updates = [] } = routines[name] ?? {};
  const used = ancestry(
    [...Object.values(outputs), ...updates.map(([, value]) => value)],
    (id) => nodeAt(nodes, id).from,
  );
  const costs = used.map((id) => {
    const node = nodeAt(nodes, id);
    const sources = node.from.map((source) => nodeAt(nodes, source));
    if (isLasting(node)) return 0;
    if (node.op === 'matmul') return FOR_A_NODE + cellCount(node) * at(sources, 0).columns;
    return FOR_A_NODE + Math.max(...[node, ...sources].map(cellCount)) * (FOR_A_CELL[node.op] ?? USUAL_CELL);
  });
  // Even an empty routine takes time to call.
  return Math.max(sum(costs), FOR_A_NODE);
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
