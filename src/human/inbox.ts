// The folder in which a run waits for a person, and the model whose replies a person writes there.
import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir, rename, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { InputError } from '../core/errors.js';
import type { GenerateRequest, Message, Model, OnRefusal } from '../core/model.js';
import type { OnProgress } from '../core/progress.js';
import { readText } from '../data/text.js';
import { matchChoice, withChoicesListed } from '../models/choices.js';
import { withCallsAsText } from '../models/tools.js';
import { PRIVATE_FOLDER, writeWhole } from '../platform/files.js';

export const MANUAL = 'manual';

export const [PROMPT, REPLY] = ['.prompt.md', '.reply.md'];

export interface Inbox {
  folder: string;
  /** Told when the first reply is awaited, and when the last has come. */
  onWaiting?(waiting: boolean): Promise<void>;
}

/** Milliseconds that stand still while any model or method waits for a person through `pausing`. */
export function trainingClock(inbox: Inbox): { now(): number; pausing: Inbox } {
  let [waited, waiters, pausedAt] = [0, 0, undefined as number | undefined];
  async function onWaiting(waiting: boolean): Promise<void> {
    waiters += waiting ? 1 : -1;
    waited += pausedAt === undefined ? 0 : performance.now() - pausedAt;
    pausedAt = waiters > 0 ? performance.now() : undefined;
    await inbox.onWaiting?.(waiters > 0);
  }
  return { now: () => (pausedAt ?? performance.now()) - waited, pausing: { ...inbox, onWaiting } };
}

interface ManualOptions extends Inbox {
  onProgress?: OnProgress;
  signal?: AbortSignal;
  /** A reply is read once it has stayed the same for this long, so that one being saved is not cut short. */
  pollMs?: number;
}

/** A chat as one text, to paste into a new conversation. */
function pasteable(messages: readonly Message[]): string {
  const turns = messages.map(withCallsAsText);
  if (turns.length === 1) return `${turns[0]?.content}\n`;
  const chat = turns.map(({ role, content }) => `[${role}]\n${content}\n`).join('\n');
  return `Write the assistant's next turn in this chat.\n\n${chat}`;
}

/** A request as a person sees it, and the name of its files. */
function promptFor({ messages, choices = [], seed }: GenerateRequest) {
  const sent = withChoicesListed(messages, choices);
  const prompt = pasteable(sent ?? messages);
  return { sent, prompt, name: createHash('sha256').update(`${seed} ${prompt}`).digest('hex').slice(0, 12) };
}

/** A person who carries replies is told of each refusal. A model's are too many to show, so it gets no listener. */
export function refusalWarner(writer: string | undefined, onProgress: OnProgress | undefined): OnRefusal | undefined {
  if (writer !== MANUAL) return undefined;
  return (reason, request) => {
    const reply = request ? `The reply ${promptFor(request).name}${REPLY}` : 'The last reply, or a line of it,';
    onProgress?.({ kind: 'warning', message: `${reply} was refused. ${reason}` });
  };
}

/**
 * A person in the model's place. Each prompt is a file, and so is its reply. Both are named for the request, so a
 * resumed run finds what was written while it was down.
 */
export function manualModel({ folder, onWaiting, onProgress, signal, pollMs = 500 }: ManualOptions): Model {
  const answered = join(folder, 'answered');
  const asked = new Map<string, Promise<string>>();
  let announced = Promise.resolve();
  let waiting = 0;
  const count = (change: 1 | -1): Promise<void> => {
    waiting += change;
    const isWaiting = waiting > 0;
    if (waiting === Math.max(change, 0)) announced = announced.then(() => onWaiting?.(isWaiting));
    return announced;
  };

  async function settledText(path: string): Promise<string> {
    for (let [before, read] = ['', '']; ; ) {
      const found = await stat(path).catch(() => undefined);
      const version = found ? `${found.size} ${found.mtimeMs}` : '';
      if (version === before && version !== read) {
        read = version;
        const text = await readText(path).catch((error) => {
          if (!(error instanceof InputError)) throw error;
          onProgress?.({ kind: 'warning', message: `${error.message} Still waiting for a reply in plain text.` });
          return '';
        });
        if (text.trim() !== '') return text;
      }
      before = version;
      await sleep(pollMs, undefined, { signal }).catch(() => signal?.throwIfAborted());
    }
  }

  async function ask(name: string, prompt: string): Promise<string> {
    const files = [name + REPLY, name + PROMPT] as const;
    if (existsSync(join(answered, files[0]))) return readText(join(answered, files[0]));
    const [replyFile, promptFile] = [join(folder, files[0]), join(folder, files[1])];
    await writeWhole(promptFile, prompt);
    try {
      await count(1);
      onProgress?.({
        kind: 'note',
        message: `Waiting. Answer ${promptFile} in ${files[0]}, beside it, or in \`seasoned ui\`.`,
      });
      const text = await settledText(replyFile);
      await mkdir(answered, PRIVATE_FOLDER);
      for (const file of files.toReversed()) {
        if (existsSync(join(folder, file))) await rename(join(folder, file), join(answered, file));
      }
      return text;
    } finally {
      await count(-1);
    }
  }

  return {
    name: MANUAL,
    async generate(request) {
      const { choices = [], tools } = request;
      if (tools) throw new InputError('--model manual cannot call tools. Use `seasoned play` to make calls by hand.');
      const { sent, prompt, name } = promptFor(request);
      const reply = asked.get(name) ?? ask(name, prompt);
      asked.set(name, reply);
      const text = matchChoice((await reply.finally(() => asked.delete(name))).trim(), choices);
      return { text, stop: 'end', usage: { input: 0, output: 0 }, ...(sent && { sent }) };
    },
  };
}
