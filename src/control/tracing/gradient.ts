// Derivatives are more nodes of the same graph, so they can be differentiated again.
import { ancestry, type Node, nodeAt, type Operation, type Size } from './graph.js';
import { append, Tensor } from './tensor.js';

interface Place {
  /** The loss's derivative by `result`. */
  slope: Tensor;
  result: Tensor;
  left: Tensor;
  right: Tensor;
  node: Node;
}

type Derivative = (place: Place) => Tensor;

const zeros = (nodes: Node[], { rows, columns }: Size): Tensor => append(nodes, 'constant', { rows, columns }, [], [0]);

function padded({ slope, left, node }: Place): Tensor {
  const before = node.values?.[0] ?? 0;
  const after = left.columns - before - slope.columns;
  const blank = (columns: number): Tensor => zeros(slope.nodes, { rows: slope.rows, columns });
  const started = before > 0 ? blank(before).concat(slope) : slope;
  return after > 0 ? started.concat(blank(after)) : started;
}

/** By each source in turn. An operation that is not here passes no gradient. */
const DERIVATIVES: Partial<Record<Operation, Derivative[]>> = {
  add: [({ slope }) => slope, ({ slope }) => slope],
  sub: [({ slope }) => slope, ({ slope }) => slope.neg()],
  mul: [({ slope, right }) => slope.mul(right), ({ slope, left }) => slope.mul(left)],
  div: [({ slope, right }) => slope.div(right), ({ slope, result, right }) => slope.mul(result).div(right).neg()],
  min: [
    ({ slope, left, right }) => slope.mul(left.lt(right)),
    ({ slope, left, right }) => slope.mul(left.lt(right).not()),
  ],
  max: [
    ({ slope, left, right }) => slope.mul(left.gt(right)),
    ({ slope, left, right }) => slope.mul(left.gt(right).not()),
  ],
  exp: [({ slope, result }) => slope.mul(result)],
  log: [({ slope, left }) => slope.div(left)],
  tanh: [({ slope, result }) => slope.mul(result.square().not())],
  sqrt: [({ slope, result }) => slope.div(result.mul(2))],
  abs: [({ slope, left }) => slope.mul(left.gt(0).sub(left.lt(0)))],
  sin: [({ slope, left }) => slope.mul(left.cos())],
  cos: [({ slope, left }) => slope.mul(left.sin()).neg()],
  matmul: [({ slope, right }) => slope.matmul(right.transpose()), ({ slope, left }) => left.transpose().matmul(slope)],
  sum: [({ slope, left }) => slope.spread(left)],
  reshape: [({ slope, left }) => slope.reshape(left.rows, left.columns)],
  transpose: [({ slope }) => slope.transpose()],
  slice: [padded],
  concat: [({ slope, left }) => slope.slice(0, left.columns), ({ slope, left }) => slope.slice(left.columns)],
  take: [({ slope, left, right }) => append(slope.nodes, 'scatter', left, [slope, right])],
  scatter: [({ slope, right }) => slope.take(right)],
};

/** Undoes the repeating of a row or a column. */
function shrunk(slope: Tensor, { rows, columns }: Size): Tensor {
  const shorter = slope.rows > rows ? slope.sum(0) : slope;
  return shorter.columns > columns ? shorter.sum(1) : shorter;
}

/** The derivatives of the sum of `loss` by each of `inputs`. */
export function gradient(loss: Tensor, inputs: readonly Tensor[]): Tensor[] {
  const { nodes } = loss;
  append(nodes, 'loss', loss, [loss]);
  const sourcesOf = (id: number): number[] => {
    const { op, from } = nodeAt(nodes, id);
    return from.slice(0, DERIVATIVES[op]?.length ?? 0);
  };
  const order = ancestry([loss.id], sourcesOf);
  const affected = new Set(inputs.map(({ id }) => id));
  for (const id of order) if (sourcesOf(id).some((source) => affected.has(source))) affected.add(id);

  const slopes = new Map([[loss.id, loss.lift(1).spread(loss)]]);
  for (const id of order.reverse()) {
    const [slope, node, result] = [slopes.get(id), nodeAt(nodes, id), new Tensor(nodes, id)];
    const [left, right = left] = node.from.map((source) => new Tensor(nodes, source));
    if (!slope || !left || !right) continue;
    for (const [side, derive] of (DERIVATIVES[node.op] ?? []).entries()) {
      const source = side === 0 ? left : right;
      if (!affected.has(source.id)) continue;
      const share = shrunk(derive({ slope, result, left, right, node }), source);
      slopes.set(source.id, slopes.get(source.id)?.add(share) ?? share);
    }
  }
  return inputs.map((input) => slopes.get(input.id) ?? zeros(nodes, input));
}
