import type { Graph, Size } from './graph.js';
import { append, type Operand, Tensor } from './tensor.js';

/** State that lasts from one run of a routine to the next. */
export interface Variable {
  /** As it was last set in the routine that is being traced. */
  readonly value: Tensor;
  set(value: Operand): void;
}

/** Records tensor code as a graph. */
export class Tracer {
  readonly graph: Graph = { nodes: [], start: [], routines: {} };
  /** By the variable's node. */
  #changed: Map<number, Tensor> | undefined;

  constant(value: number, rows = 1, columns = 1): Tensor {
    return this.matrix([value], rows, columns);
  }

  /** From its cells, a row at a time. */
  matrix(values: readonly number[], rows = 1, columns = values.length / rows): Tensor {
    if (![1, rows * columns].includes(values.length) || !values.every(Number.isFinite)) {
      throw new RangeError(`A ${rows}x${columns} constant needs that many finite numbers.`);
    }
    return append(this.graph.nodes, 'constant', { rows, columns }, [], [...values]);
  }

  /** In [0, 1), and drawn afresh at each run. */
  uniform(rows: number, columns: number): Tensor {
    return append(this.graph.nodes, 'uniform', { rows, columns });
  }

  normal(rows: number, columns: number): Tensor {
    return append(this.graph.nodes, 'normal', { rows, columns });
  }

  variable(first: Tensor): Variable {
    if (this.#changed)
      throw new Error('Make variables, networks and optimisers once, outside the functions that use them.');
    const stored = append(this.graph.nodes, 'variable', first);
    this.graph.start.push([stored.id, first.id]);
    const current = (): Tensor => this.#changed?.get(stored.id) ?? stored;
    return {
      get value() {
        return current();
      },
      set: (value) => {
        if (!this.#changed) throw new Error('A variable can be set only inside a traced function.');
        this.#changed.set(
          stored.id,
          append(this.graph.nodes, 'assigned', stored, [stored.lift(value).spread(stored), stored]),
        );
      },
    };
  }

  /** Calls `body` once, and keeps what it computes and sets as the routine `name`. */
  trace<Inputs extends string, Outputs extends Record<string, Tensor>>(
    name: string,
    sizes: Record<Inputs, Size>,
    body: (inputs: Record<Inputs, Tensor>) => Outputs,
  ): Outputs {
    const { nodes, routines } = this.graph;
    const inputs = mapValues<Size, Tensor>(sizes, (size) => append(nodes, 'input', size));
    const changed = new Map<number, Tensor>();
    this.#changed = changed;
    const outputs = body(inputs);
    this.#changed = undefined;
    if (!outputs) throw new TypeError(`${name}() must return an object of tensors, such as { loss }.`);
    const stray = Object.entries(outputs).find(([, output]) => !(output instanceof Tensor));
    if (stray) throw new TypeError(`The ${stray[0]} that ${name}() returns is not a tensor.`);
    routines[name] = {
      inputs: mapValues(inputs, ({ id }) => id),
      // A copy, as an output that is just a variable's value would change when that variable is set.
      outputs: mapValues(outputs, (output) => (changed.size > 0 ? output.add(0) : output).id),
      updates: [...changed].map(([variable, value]) => [variable, append(nodes, 'settle', value, [value]).id]),
    };
    return outputs;
  }
}

export function mapValues<From, To>(record: Record<string, From>, change: (value: From) => To): Record<string, To> {
  return Object.fromEntries(Object.entries(record).map(([name, value]) => [name, change(value)]));
}
