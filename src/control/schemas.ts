// For graphs and rules that come from a file or from the sandbox.
import { z } from 'zod';
import type { Rule, Spaces } from './rule.js';
import type { Graph, Node } from './tracing/graph.js';
import { fitsItsSources } from './tracing/shapes.js';

const count = z.int().min(1);
const place = z.int().min(0);
const places = z.record(z.string(), place);
const updates = z.array(z.tuple([place, place]));
const node = z.object({
  op: z.string(),
  rows: count,
  columns: count,
  from: z.array(place),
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
    routines: z.record(z.string(), z.object({ inputs: places, outputs: places, updates })),
  }) as z.ZodType<Graph>
).refine(isSound, 'its nodes do not fit together');

export const spacesSchema: z.ZodType<Spaces> = z.object({
  observations: count,
  actions: count,
  isDiscrete: z.boolean(),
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
    }),
    z.object({ kind: z.literal('rollout'), size: count, batch: count, epochs: count }),
  ])
  .refine(({ size, batch }) => batch <= size, 'the batch must be no larger than the size');
