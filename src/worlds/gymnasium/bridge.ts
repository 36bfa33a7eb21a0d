// The Python process that holds an environment's copies. python/gym/bridge.py is the other side.
import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { join } from 'node:path';
import { RunError } from '../../core/errors.js';
import { pythonFolder } from '../../platform/paths.js';

/** Python raised an exception. `isMissing` tells that a package is not installed. */
export class PythonError extends RunError {
  constructor(
    readonly reason: string,
    readonly isMissing: boolean,
    name: string,
  ) {
    super(`The simulator ${name} failed: ${reason}`);
  }
}

interface Waiter {
  call: unknown[];
  resolve(result: never): void;
  reject(error: Error): void;
}

const pythonEnvironment = {
  PYTHONDONTWRITEBYTECODE: '1',
  PYGAME_HIDE_SUPPORT_PROMPT: '1',
  // Frames are drawn with no display.
  SDL_VIDEODRIVER: 'offscreen',
  SDL_AUDIODRIVER: 'dummy',
  // A step is too small to share out, and idle threads would spin.
  OMP_NUM_THREADS: '1',
};

const ANSWER_MARK = '=';
const LOG_CHARACTERS = 2000;

/** Calls that are made in one turn of the event loop go as one batch. Python ends by itself when this thread does. */
export class Bridge {
  readonly #child: ChildProcessWithoutNullStreams;
  readonly #closed: Promise<void>;
  readonly #sent: Waiter[][] = [];
  #batch: Waiter[] = [];
  #unread = '';
  #log = '';
  #failure: Error | undefined;

  constructor(
    python: string,
    private readonly name: string,
  ) {
    this.#child = spawn(python, [join(pythonFolder, 'gym/bridge.py')], {
      env: { ...pythonEnvironment, ...process.env },
      // In a process group of its own it is spared a terminal's Ctrl-C, and can end whatever it has started.
      detached: process.platform !== 'win32',
      windowsHide: true,
    });
    this.#child.stdout.setEncoding('utf8').on('data', (text: string) => {
      const lines = (this.#unread + text).split('\n');
      this.#unread = lines.pop() ?? '';
      for (const line of lines) if (line.startsWith(ANSWER_MARK)) this.#receive(line.slice(1));
    });
    this.#child.stderr.setEncoding('utf8').on('data', (text: string) => {
      this.#log = (this.#log + text).slice(-LOG_CHARACTERS);
    });
    // A write to a dead process fails too, but its exit says more.
    this.#child.stdin.on('error', () => {});
    // Whatever it started would hold its pipes open.
    this.#child.on('exit', () => this.#kill());
    this.#closed = new Promise((resolve) => {
      const end = (message: string): void => resolve(this.#fail(new RunError(`The simulator ${name} ${message}`)));
      this.#child.on('error', (error) => end(`could not start: ${error.message}`));
      this.#child.on('close', (code, signal) => {
        const lastWords = this.#log.trim().split('\n').slice(-3).join('\n');
        end(`died (${signal ? `killed by ${signal}` : `exit code ${code}`}).${lastWords && `\n${lastWords}`}`);
      });
    });
  }

  call<Result>(...call: [name: string, ...given: unknown[]]): Promise<Result> {
    if (this.#failure) return Promise.reject(this.#failure);
    return new Promise((resolve, reject) => {
      // A tick comes after all the promises that are ready, and so after every episode that can move has asked to.
      if (this.#batch.push({ call, resolve, reject }) === 1) process.nextTick(() => this.#send());
    });
  }

  /** Ends Python at once, even within a step. */
  close(): Promise<void> {
    this.#fail(new RunError(`The simulator ${this.name} was closed.`));
    if (this.#child.exitCode === null && this.#child.signalCode === null) this.#kill();
    return this.#closed;
  }

  #kill(): void {
    const { pid } = this.#child;
    try {
      if (process.platform === 'win32') this.#child.kill();
      else if (pid !== undefined) process.kill(-pid, 'SIGKILL');
    } catch {
      // The group is already empty.
    }
  }

  #send(): void {
    const batch = this.#batch;
    if (batch.length === 0) return;
    this.#batch = [];
    this.#sent.push(batch);
    this.#child.stdin.write(`${JSON.stringify(batch.map(({ call }) => call))}\n`);
  }

  #receive(json: string): void {
    let answer: never[] | { error: string; missing: boolean };
    try {
      answer = JSON.parse(json);
    } catch {
      return; // A start-up hook printed it.
    }
    for (const [place, { resolve, reject }] of (this.#sent.shift() ?? []).entries()) {
      if (Array.isArray(answer)) resolve(answer[place] as never);
      else reject(new PythonError(answer.error, answer.missing, this.name));
    }
  }

  #fail(error: Error): void {
    this.#failure ??= error;
    for (const { reject } of [...this.#sent.splice(0).flat(), ...this.#batch.splice(0)]) reject(this.#failure);
  }
}
