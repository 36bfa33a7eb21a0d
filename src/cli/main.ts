#!/usr/bin/env node
// The `seasoned` command: runs the program, handles Ctrl-C, and turns errors into messages and exit codes.
import { type Command, CommanderError } from 'commander';
import { codeOf, InputError, messageOf, RunError } from '../core/errors.js';
import { createProgram } from './program.js';
import { flushOutput, ProgressView, plain, print, reserveOutput } from './terminal.js';

/** npm passes Ctrl-C on to a process that the terminal has already sent it to. */
const ECHO_MS = 500;
const COMMANDS_WITH_SETTINGS = ['train', 'eval', 'tasks', 'play', 'replay'];

const view = new ProgressView();
const stop = new AbortController();
let stoppedAt = 0;
let advise = (): string | undefined => undefined;

function interrupt(): void {
  if (!stop.signal.aborted) {
    stoppedAt = performance.now();
    view.show({ kind: 'note', message: 'Stopping. Press Ctrl-C again to quit at once, and lose what is under way.' });
    stop.abort(new RunError('Stopped.'));
  } else if (performance.now() - stoppedAt > ECHO_MS) process.exit(1);
}

function interruptible(): AbortSignal {
  for (const signal of ['SIGINT', 'SIGTERM']) process.off(signal, interrupt).on(signal, interrupt);
  return stop.signal;
}

/** Commander's help cannot wait for a user's file to load, so the settings follow it. */
async function showSettings(program: Command): Promise<void> {
  const command = program.commands.find((candidate) => candidate.name() === program.args[0]);
  if (!command || !COMMANDS_WITH_SETTINGS.includes(command.name())) return;
  const operands = command.args.filter((word) => !word.startsWith('-'));
  print(await (await import('./help.js')).helpAfter(command.name(), operands));
}

async function run(): Promise<void> {
  const program = createProgram({ onProgress: view.show, interruptible, adviseOnError: (given) => (advise = given) });
  program.hook('preAction', (_, command) => {
    if (command.opts().json) reserveOutput();
  });
  try {
    await program.parseAsync();
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    if (error.code === 'commander.helpDisplayed') await showSettings(program);
    if (error.exitCode !== 0) process.exitCode = 2;
  }
}

function explain(error: unknown): void {
  const foreseen = error instanceof InputError || error instanceof RunError || codeOf(error) === 'ENOSPC';
  const text = !foreseen && error instanceof Error ? (error.stack ?? error.message) : messageOf(error);
  const advice = error instanceof InputError ? undefined : advise();
  view.clear();
  process.stderr.write(`${plain(text)}\n${advice ? `${advice}\n` : ''}`);
  process.exitCode = error instanceof InputError ? 2 : 1;
}

// A reader such as `head` may close the pipe early.
process.stdout.on('error', (error) => process.exit(codeOf(error) === 'EPIPE' ? 0 : 1));
await run().catch(explain);
await flushOutput();
// An environment may have left timers or sockets open.
process.exit();
