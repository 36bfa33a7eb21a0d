// A controller as an ONNX model, from `observation` to `action`, for a batch of any size.
import protobuf from 'protobufjs';
import { at } from '../core/arrays.js';
import { InputError } from '../core/errors.js';
import type { StoredController } from './agent.js';
import { cellCount, type Node, type Operation } from './autodiff/graph.js';

/** The parts of ONNX's messages that are written. */
const SCHEMA = `
  syntax = "proto2";
  message Model { optional int64 version = 1; optional string producer = 2; optional Graph graph = 7; repeated Opset opsets = 8; }
  message Opset { optional int64 version = 2; }
  message Graph {
    repeated Node nodes = 1; optional string name = 2; repeated Tensor constants = 5;
    repeated Value inputs = 11; repeated Value outputs = 12;
  }
  message Node { repeated string inputs = 1; repeated string outputs = 2; optional string op = 4; repeated Attribute attributes = 5; }
  message Attribute { optional string name = 1; optional int64 value = 3; optional int32 kind = 20; }
  message Tensor {
    repeated int64 sides = 1; optional int32 element = 2; optional string name = 8;
    repeated float floats = 4 [packed = true]; repeated int64 integers = 7 [packed = true];
  }
  message Value { optional string name = 1; optional Type type = 2; }
  message Type { optional TensorType tensor = 1; }
  message TensorType { optional int32 element = 1; optional Shape shape = 2; }
  message Shape { repeated Side sides = 1; }
  message Side { optional int64 size = 1; optional string name = 2; }`;

const [FILE_VERSION, OPSET] = [8, 17];
const [FLOAT, INT64] = [1, 7];
const WHOLE_NUMBER = 2;

/** Those that mean the same in ONNX, and treat each row alone. */
const OPERATORS: Partial<Record<Operation, string>> = { matmul: 'MatMul', add: 'Add', max: 'Max', tanh: 'Tanh' };

function batchOf(name: string, element: number, ...sizes: number[]) {
  const sides = [{ name: 'batch' }, ...sizes.map((size) => ({ size }))];
  return { name, type: { tensor: { element, shape: { sides } } } };
}

/** Actions come out as the simulator's own, where those differ from a controller's. */
export function toOnnx({ spaces, graph }: StoredController): Uint8Array {
  const [nodes, constants] = [[] as object[], [] as object[]];
  function apply(op: string, inputs: string[], whole: Record<string, number> = {}, name = `${op}${nodes.length}`) {
    const attributes = Object.entries(whole).map(([key, value]) => ({ name: key, value, kind: WHOLE_NUMBER }));
    nodes.push({ op, inputs, outputs: [name], attributes });
    return name;
  }
  function constant(tensor: object): string {
    const name = `constant${constants.length}`;
    constants.push({ ...tensor, name });
    return name;
  }
  const floats = (values: number[], sides = [values.length]) => constant({ element: FLOAT, sides, floats: values });
  const integer = (value: number) => constant({ element: INT64, sides: [1], integers: [value] });

  function translate(node: Node, sources: string[]): string {
    const { op, rows, columns, values = [] } = node;
    const [first = 0] = values;
    const same = OPERATORS[op];
    if (same) return apply(same, sources);
    if (op === 'input') return 'observation';
    if (op === 'constant')
      return floats(values.length > 1 ? values : Array(cellCount(node)).fill(first), [rows, columns]);
    if (op === 'slice') return apply('Slice', [...sources, integer(first), integer(first + columns), integer(1)]);
    if (op === 'top' && columns === 1) return apply('ArgMax', sources, { axis: 1, keepdims: 0 });
    throw new InputError(`This controller uses "${op}", which is not written as ONNX.`);
  }
  const names: string[] = [];
  for (const node of graph.nodes)
    names.push(
      translate(
        node,
        node.from.map((source) => at(names, source)),
      ),
    );
  const chosen = at(names, graph.routines.act?.outputs.action ?? -1);

  const { observations, actions, isDiscrete, ownActions: { low = [], high = [] } = {} } = spaces;
  if (isDiscrete) apply('Add', [chosen, integer(low[0] ?? 0)], {}, 'action');
  else {
    const ends = Array.from({ length: actions }, (_, place) => [low[place] ?? -1, high[place] ?? 1] as const);
    const clipped = apply('Clip', [chosen, floats([-1], []), floats([1], [])]);
    const scaled = apply('Mul', [clipped, floats(ends.map(([least, most]) => (most - least) / 2))]);
    apply('Add', [scaled, floats(ends.map(([least, most]) => (most + least) / 2))], {}, 'action');
  }
  const inputs = [batchOf('observation', FLOAT, observations)];
  const outputs = [isDiscrete ? batchOf('action', INT64) : batchOf('action', FLOAT, actions)];
  const model = { version: FILE_VERSION, producer: 'seasoned', opsets: [{ version: OPSET }] };
  const type = protobuf.parse(SCHEMA).root.lookupType('Model');
  return type.encode({ ...model, graph: { name: 'controller', nodes, constants, inputs, outputs } }).finish();
}
