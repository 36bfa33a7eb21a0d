import { afterEach, expect, it, vi } from 'vitest';
import { flag, readFlags } from '../../bench/lib/flags.js';

afterEach(() => void vi.restoreAllMocks());

function read(...args: string[]) {
  vi.spyOn(process, 'argv', 'get').mockReturnValue(['node', 'bench', ...args]);
  const printed = vi.spyOn(console, 'error').mockImplementation(() => {});
  vi.spyOn(process, 'exit').mockImplementation((code) => {
    throw new Error(`${code}: ${printed.mock.lastCall}`);
  });
  const { count, seed, minutes, dtype, oneOf } = flag;
  return readFlags({
    seeds: count.default(5),
    seed: seed.optional(),
    minutes: minutes.optional(),
    dtype,
    arm: oneOf(['a', 'b']),
    tune: flag.switch,
  });
}

it("reads a benchmark's flags, and fills in their defaults", () => {
  expect(read('--seed', '0', '--minutes', '0.5', '--tune')).toEqual({
    seeds: 5,
    seed: 0,
    minutes: 0.5,
    dtype: 'auto',
    tune: true,
  });
});

it.each([
  ['--seeds many', '2: --seeds takes a whole number above 0.'],
  ['--seeds 0', '2: --seeds takes a whole number above 0.'],
  ['--seed 1.5', '2: --seed takes a whole number from 0.'],
  ['--minutes 0', '2: --minutes takes a number above 0.'],
  ['--dtype fp8', '2: --dtype is one of auto, fp32, bf16.'],
  ['--arm c', '2: --arm is one of a, b.'],
  ['--absent', "2: Unknown option '--absent'"],
])('ends with one message at %s', (args, message) => {
  expect(() => read(...args.split(' '))).toThrow(message);
});
