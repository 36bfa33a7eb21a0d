// The gepa package, in a process of its own. Its task model and its writer are ours, so both optimisers meet the same.
import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { RunError } from '../../src/core/errors.js';
import { deriveSeed } from '../../src/core/random.js';
import { ensureVenv, venvFor } from '../../src/engine/install.js';
import type { Writer } from '../../src/memory/instructions/writer.js';

export interface GepaJob extends Record<'train' | 'validation', string[]> {
  prompt: string;
  minibatch: number;
  calls: number;
  seed: number;
}

interface GepaModels {
  attempt(ids: string[], prompt: string): Promise<{ task: string; reply: string; feedback: string; reward: number }[]>;
  writer: Writer;
  replyTokens: number;
}

type Request =
  | { kind: 'start' }
  | { kind: 'attempt'; ids: string[]; prompt: string }
  | { kind: 'write'; prompt: string }
  | { kind: 'end'; prompt: string; scores: number[] };

const beside = (name: string): string => fileURLToPath(new URL(name, import.meta.url));
let python: Promise<string> | undefined;

/** Its best system prompt, and the validation score of each one that it accepted. */
export async function runGepa(job: GepaJob, { attempt, writer, replyTokens }: GepaModels) {
  python ??= ensureVenv(venvFor('gepa-benchmark', beside('requirements.txt')));
  const child = spawn(await python, [beside('run_gepa.py')], { stdio: ['pipe', 'pipe', 'inherit'] });
  const answer = (value: unknown): boolean => child.stdin.write(`${JSON.stringify(value)}\n`);
  let asked = 0;
  try {
    for await (const line of createInterface({ input: child.stdout })) {
      const request = JSON.parse(line) as Request;
      if (request.kind === 'end') return request;
      if (request.kind === 'start') answer(job);
      else if (request.kind === 'attempt') answer(await attempt(request.ids, request.prompt));
      else {
        const messages = [{ role: 'user' as const, content: request.prompt }];
        const seed = deriveSeed('gepa', job.seed, asked++);
        answer((await writer.ask({ messages, seed, temperature: 0.7, maxTokens: replyTokens }))?.text ?? null);
      }
    }
    throw new RunError('gepa stopped: see the messages above.');
  } finally {
    child.kill();
  }
}
