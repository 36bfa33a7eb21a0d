/**
 * Runs untrusted JavaScript in QuickJS, compiled to WebAssembly. A program is given no host function at all, so it has
 * no files, network, environment or clock. JSON text goes in and comes out.
 *
 * A built-in, such as a regular expression, can run long between two counts of operations. So use this in a `Pool`,
 * whose watchdog ends the thread.
 */
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import {
  DefaultIntrinsics,
  newQuickJSWASMModuleFromVariant,
  newVariant,
  type QuickJSContext,
  type QuickJSHandle,
  type QuickJSSyncVariant,
  type QuickJSWASMModule,
} from 'quickjs-emscripten-core';
import { messageOf } from '../core/errors.js';
import { Wasm, type WasmMemory } from '../platform/wasm.js';
import { factoryOf, ProgramError, type SandboxSettings } from './program.js';

const require = createRequire(import.meta.url);
const BUILD = '@jitl/quickjs-wasmfile-release-sync';
const variant: QuickJSSyncVariant = require(BUILD).default;
const wasmModule = new Wasm.Module(readFileSync(require.resolve(`${BUILD}/wasm`)));

const PAGES_A_MEGABYTE = 16;
const FIRST_MEGABYTES = 16;
const OPERATIONS_A_POLL = 10_000;
const STACK_BYTES = 2 ** 20;

/** Runs inside. It answers "=" and JSON, or "!" and a reason, and holds on to what a program could overwrite. */
const HARNESS = `(factory, entry, seed, fixed, most, ownLines) => {
  const { parse, stringify } = JSON, { imul } = Math, text = String;
  Math.random = () => {
    let bits = imul((seed = (seed + 0x9e3779b9) | 0) ^ (seed >>> 16), 0x85ebca6b);
    bits = imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return ((bits ^ (bits >>> 16)) >>> 0) / 4294967296;
  };
  let call;
  return (json) => {
    try {
      if (!call) [fixed, call] = [parse(fixed), factory()];
      if (!call) return '!It defines no function named ' + entry + '.';
      const value = call(parse(json), fixed);
      if (typeof value?.then === 'function') return '!' + entry + '() returned a promise, and must answer at once.';
      const result = stringify(value) ?? 'null';
      return result.length > most ? '!Its result is longer than ' + most + ' characters.' : '=' + result;
    } catch (error) {
      const line = text(error?.stack).match(/(?<=program:)\\d+/g)?.find((place) => !ownLines || place <= ownLines);
      return '!' + text(error).slice(0, 300) + (line ? ' (line ' + line + ')' : '');
    }
  };
}`;

interface Session {
  program: string;
  /** The function to call. */
  entry: string;
  /** It seeds `Math.random`. */
  seed: number;
  /** The second argument of every call. */
  fixed?: unknown;
  /** Where a library follows the program, an error names the program's line that called it. */
  ownLines?: number;
}

/** A capped instance, which runs one program at a time. */
export class Sandbox {
  #instance: QuickJSWASMModule | undefined;
  #memory: WasmMemory | undefined;

  constructor(private readonly limits: SandboxSettings) {}

  /** Call this between evaluations. The next run gets a new instance, with nothing left of the last. */
  renew(): void {
    this.#instance = undefined;
  }

  /** Calls `use` with the program's entry point, in a runtime of its own. A call that fails throws a `ProgramError`. */
  async run<T>(session: Session, use: (call: (argument?: unknown) => unknown) => T | Promise<T>): Promise<T> {
    const instance = this.#instance ?? (await this.#instantiate());
    // It is kept only if all goes well: a failure may leave its memory full, or its stack half unwound.
    this.#instance = undefined;
    let polls = Math.ceil(this.limits.programOperations / OPERATIONS_A_POLL);
    const runtime = instance.newRuntime({ maxStackSizeBytes: STACK_BYTES, interruptHandler: () => polls-- < 0 });
    const context = runtime.newContext({ intrinsics: { ...DefaultIntrinsics, Date: false } });
    const guarded = <R>(work: () => R): R => {
      try {
        return work();
      } catch (error) {
        throw new ProgramError(this.#reasonFor(messageOf(error), polls < 0));
      }
    };
    const answer = guarded(() => this.#load(context, session));
    const result = await use((argument) => {
      const json = JSON.stringify(argument ?? null);
      return guarded(() => this.#call(context, answer, json));
    });
    guarded(() => [answer, context, runtime].map((held) => held.dispose()));
    this.#instance = instance;
    return result;
  }

  /** QuickJS's own memory limit misses typed arrays, so the cap is that of the WebAssembly memory. */
  async #instantiate(): Promise<QuickJSWASMModule> {
    const wasmMemory = this.#takeBlankMemory();
    const emscriptenModule = { wasmMemory, print() {}, printErr() {} };
    const instance = await newQuickJSWASMModuleFromVariant(
      newVariant(variant, { wasmModule, wasmMemory, emscriptenModule }),
    );
    this.#memory = wasmMemory;
    return instance;
  }

  /** Each new memory sets off a full garbage collection, so one that never grew is wiped and used again. */
  #takeBlankMemory(): WasmMemory {
    const used = this.#memory;
    this.#memory = undefined;
    if (used?.buffer.byteLength === FIRST_MEGABYTES * 2 ** 20) {
      new Uint8Array(used.buffer).fill(0);
      return used;
    }
    const maximum = this.limits.programMegabytes * PAGES_A_MEGABYTE;
    return new Wasm.Memory({ initial: FIRST_MEGABYTES * PAGES_A_MEGABYTE, maximum });
  }

  #load(context: QuickJSContext, { program, entry, seed, fixed, ownLines = 0 }: Session): QuickJSHandle {
    const evaluate = (code: string, file: string): QuickJSHandle =>
      context.unwrapResult(context.evalCode(`(${code})`, file, { type: 'global' }));
    const harness = evaluate(HARNESS, 'harness');
    const given = [
      evaluate(factoryOf(program, entry), 'program'),
      context.newString(entry),
      context.newNumber(seed),
      context.newString(JSON.stringify(fixed ?? null)),
      context.newNumber(this.limits.resultCharacters),
      context.newNumber(ownLines),
    ];
    const answer = context.unwrapResult(context.callFunction(harness, context.undefined, given));
    for (const handle of [harness, ...given]) handle.dispose();
    return answer;
  }

  #call(context: QuickJSContext, answer: QuickJSHandle, json: string): unknown {
    const argument = context.newString(json);
    const result = context.callFunction(answer, context.undefined, argument);
    // Only what no `catch` can hold gets past the harness.
    if (result.error) throw new Error('out of memory, or it threw something that has no text');
    const text = context.getString(result.value);
    argument.dispose();
    result.value.dispose();
    if (text[0] !== '=') throw new Error(text.slice(1, 400));
    return JSON.parse(text.slice(1));
  }

  #reasonFor(message: string, interrupted: boolean): string {
    const { programOperations, programMegabytes } = this.limits;
    if (interrupted)
      return `It ran past ${programOperations} operations, which is the cap on all of its calls together.`;
    // With no room left even for an error, QuickJS throws null.
    const isFull = (this.#memory?.buffer.byteLength ?? 0) > (programMegabytes / 2) * 2 ** 20;
    if (/^(InternalError: )?out of memory/.test(message) || (isFull && /^(null)?$/.test(message)))
      return `It needed more than ${programMegabytes} MB of memory.`;
    if (/^(null|undefined)?$/.test(message)) return `It threw ${message || 'an empty text'}.`;
    return /^(InternalError: stack overflow|Maximum call stack)/.test(message) ? 'It recursed too deeply.' : message;
  }
}
