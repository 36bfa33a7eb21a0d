import compile from 'watr/compile';
import { Wasm, type WasmMemory } from '../../core/wasm.js';

/** How many numbers the inner loop takes at once. A query is padded with zeros to a multiple of this. */
export const LANES = 32;

/** Adds to `$sum` the products of eight bytes of the code and eight 16-bit numbers of the query. */
const accumulate = (sum: string, eighth: number): string => `
  (local.set ${sum} (i32x4.add (local.get ${sum})
    (i32x4.dot_i16x8_s
      (v128.load8x8_s offset=${4 + 8 * eighth} (local.get $code))
      (v128.load offset=${16 * eighth} (local.get $query)))))`;

/**
 * The query lies at address 0. Each 32-bit cell from `$cell` up to `$end` holds the address of a code, and is
 * overwritten with that code's score as a float. Bytes read past a code's end meet the query's padding, and add 0.
 */
const SOURCE = `
(module
  (memory (export "memory") 1)
  (func (export "score") (param $cell i32) (param $end i32) (param $queryEnd i32)
    (local $code i32) (local $query i32) (local $step f32) (local $even v128) (local $odd v128)
    (loop $eachCode
      (local.set $code (i32.load (local.get $cell)))
      (local.set $step (f32.load (local.get $code)))
      (local.set $query (i32.const 0))
      (local.set $even (v128.const i32x4 0 0 0 0))
      (local.set $odd (v128.const i32x4 0 0 0 0))
      (loop $eachBlock
        ${accumulate('$even', 0)} ${accumulate('$odd', 1)} ${accumulate('$even', 2)} ${accumulate('$odd', 3)}
        (local.set $code (i32.add (local.get $code) (i32.const ${LANES})))
        (local.set $query (i32.add (local.get $query) (i32.const ${2 * LANES})))
        (br_if $eachBlock (i32.lt_u (local.get $query) (local.get $queryEnd))))
      (local.set $even (i32x4.add (local.get $even) (local.get $odd)))
      (f32.store (local.get $cell)
        (f32.mul (local.get $step)
          (f32.convert_i32_s
            (i32.add
              (i32.add (i32x4.extract_lane 0 (local.get $even)) (i32x4.extract_lane 1 (local.get $even)))
              (i32.add (i32x4.extract_lane 2 (local.get $even)) (i32x4.extract_lane 3 (local.get $even)))))))
      (local.set $cell (i32.add (local.get $cell) (i32.const 4)))
      (br_if $eachCode (i32.lt_u (local.get $cell) (local.get $end))))))`;

interface Kernel {
  memory: WasmMemory;
  /** Needs at least one cell. */
  score(cell: number, end: number, queryEnd: number): void;
}

let compiled: object | undefined;

/** The scan, with a memory of its own. */
export function createKernel(): Kernel {
  compiled ??= new Wasm.Module(compile(SOURCE));
  return new Wasm.Instance(compiled).exports as Kernel;
}
