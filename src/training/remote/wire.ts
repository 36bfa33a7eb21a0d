import protobuf from 'protobufjs';
import { at, range } from '../../core/arrays.js';
import { RunError } from '../../core/errors.js';
import type { Sample } from '../../engine/engine.js';

/** The parts of Tinker's messages that are used. Byte fields are little-endian arrays. */
const { root } = protobuf.parse(`
  syntax = "proto3";
  message PassRequest { string modelId = 1; int32 seqId = 2; repeated Datum data = 3; string lossFn = 4; bool forwardOnly = 6; }
  message Datum { repeated Chunk modelInput = 1; map<string, Tensor> lossFnInputs = 2; }
  message Chunk { Text encodedText = 1; }
  message Text { bytes tokens = 1; }
  message Tensor { bytes dense = 1; int32 dtype = 3; repeated int64 shape = 4; }
  message PassResult { repeated Outputs outputs = 2; }
  message Outputs { map<string, Batch> fields = 2; }
  message Batch { bytes data = 1; bytes offsets = 2; int32 dtype = 3; }
  message SampleResult { repeated Sequence sequences = 1; }
  message Sequence { int32 stopReason = 1; bytes tokens = 2; bytes logprobs = 3; }
`);
const [FLOAT32, INT64, BFLOAT16] = [1, 2, 4];

/** A sequence of tokens. The other arrays have a value for each token after the first. */
export interface Datum {
  tokens: readonly number[];
  /** The gradient is of the sum of `advantages` times the ratio of each token's probability to `logprobs`. */
  push?: { logprobs: readonly number[]; advantages: readonly number[] };
}

const bytesOf = (values: ArrayBufferView): Uint8Array => new Uint8Array(values.buffer);
/** A copy, as a field inside a message need not be aligned. */
const bufferOf = (bytes: Uint8Array): ArrayBuffer => Uint8Array.from(bytes).buffer;

function encodeDatum({ tokens, push }: Datum): object {
  const shape = [tokens.length - 1];
  const floats = (values: readonly number[]) => ({ dense: bytesOf(Float32Array.from(values)), dtype: FLOAT32, shape });
  const inputs = push
    ? { logprobs: floats(push.logprobs), advantages: floats(push.advantages) }
    : { weights: floats(tokens.slice(1).map(() => 1)) };
  const targets = { dense: bytesOf(BigInt64Array.from(tokens.slice(1), BigInt)), dtype: INT64, shape };
  return {
    modelInput: [{ encodedText: { tokens: bytesOf(Int32Array.from(tokens.slice(0, -1))) } }],
    lossFnInputs: { target_tokens: targets, ...inputs },
  };
}

/** A pass that only scores, unless its data push. */
export function encodePass(modelId: string, seqId: number, data: readonly Datum[]): Uint8Array {
  const forwardOnly = data.every(({ push }) => !push);
  const lossFn = forwardOnly ? 'cross_entropy' : 'importance_sampling';
  const request = { modelId, seqId, lossFn, forwardOnly, data: data.map(encodeDatum) };
  return root.lookupType('PassRequest').encode(request).finish();
}

function decode<T>(type: string, bytes: unknown): T {
  try {
    if (bytes instanceof Uint8Array) return root.lookupType(type).decode(bytes) as T;
  } catch {
    // Reported below.
  }
  throw new RunError("The trainer's result is not in Tinker's protobuf form. SkyRL needs version 0.5 or later.");
}

interface Batch {
  data: Uint8Array;
  offsets: Uint8Array;
  dtype: number;
}

function rowsOf({ data, offsets, dtype }: Batch): number[][] {
  const bounds = Array.from(new BigInt64Array(bufferOf(offsets)), Number);
  return range(Math.max(bounds.length - 1, 0)).map((row) => {
    const bytes = bufferOf(data.subarray(at(bounds, row), at(bounds, row + 1)));
    const widened = dtype === BFLOAT16 ? Uint32Array.from(new Uint16Array(bytes), (half) => half << 16).buffer : bytes;
    return [...new Float32Array(widened)];
  });
}

/** For each datum, the log-probability of each token after the first. */
export function decodePass(bytes: unknown): number[][] {
  const { outputs } = decode<{ outputs: { fields: { logprobs?: Batch } }[] }>('PassResult', bytes);
  return outputs.flatMap(({ fields }) => (fields.logprobs ? rowsOf(fields.logprobs) : []));
}

export function decodeSamples(bytes: unknown): Sample[] {
  type Sequence = { stopReason: number; tokens: Uint8Array; logprobs: Uint8Array };
  return decode<{ sequences: Sequence[] }>('SampleResult', bytes).sequences.map(({ stopReason, tokens, logprobs }) => ({
    tokens: [...new Int32Array(bufferOf(tokens))],
    logprobs: [...new Float32Array(bufferOf(logprobs))],
    stop: stopReason === 0 ? 'end' : 'length',
  }));
}
