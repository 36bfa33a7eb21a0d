// Asks a model or the mutator for a new program, and tries again until one passes its smoke run.
import { OverrunError } from '../core/errors.js';
import type { GenerateRequest, Message, OnRefusal, Reply } from '../core/model.js';
import { createRandom, deriveSeed, type Random } from '../core/random.js';
import { fill } from '../core/text.js';
import { failureOf, ProgramError, toProgram } from './program.js';
import { programIn } from './replies.js';

/** A request for a new program. */
export interface Brief<Checked> {
  /** The function that it must define. */
  entry: string;
  parent: string;
  /** What a model is asked. */
  prompt: string;
  /** What the mutator does instead, to make a program that differs at random. */
  vary(random: Random): string;
  /** Names the request within its run. */
  seed: number;
  /** The smoke run. It throws a `ProgramError` for a program that is not fit to be scored. */
  check(program: string): Promise<Checked>;
}

/** `errors` are those of the tries that failed. If all did, there is no `made`. */
export interface Proposal<Checked> {
  made?: { program: string; checked: Checked };
  errors: string[];
}

export type Proposer = <Checked>(brief: Brief<Checked>) => Promise<Proposal<Checked>>;

type Generate = (request: GenerateRequest) => Promise<Reply>;

export interface ProposerSettings {
  repairs: number;
  temperature: number;
  programTokens: number;
}

type Options = ProposerSettings & { repairPrompt: string; onRefusal?: OnRefusal };

/** Writes each try at a brief. After a failure, the model is shown its latest reply and the error. */
function modelWriter(generate: Generate, { repairPrompt, temperature, programTokens }: Options, brief: Brief<unknown>) {
  let [reply, latest] = ['', brief.parent];
  return async (seed: number, error: string | undefined): Promise<string> => {
    const messages: Message[] = [{ role: 'user', content: brief.prompt }];
    if (error !== undefined) {
      messages.push({ role: 'assistant', content: reply }, { role: 'user', content: fill(repairPrompt, { error }) });
    }
    const { text, stop } = await generate({ messages, seed, temperature, maxTokens: programTokens });
    reply = text;
    try {
      latest = toProgram(programIn(text, brief.entry, latest));
      return latest;
    } catch (cause) {
      throw stop === 'length' ? new ProgramError(`The reply was cut off. ${failureOf(cause).error}`) : cause;
    }
  };
}

/** The model writes the programs. Without one the mutator does, and draws again where a mutant fails. */
export function proposerFor(generate: Generate | undefined, options: Options): Proposer {
  return async (brief) => {
    let asked: GenerateRequest | undefined;
    const ask: Generate | undefined =
      generate &&
      ((request) => {
        asked = request;
        return generate(request);
      });
    const write = ask ? modelWriter(ask, options, brief) : (seed: number) => brief.vary(createRandom(seed));
    const errors: string[] = [];
    while (errors.length <= options.repairs) {
      try {
        const program = toProgram(await write(deriveSeed(brief.seed, errors.length), errors.at(-1)));
        if (program === brief.parent) throw new ProgramError('It is the same as the program that was given.');
        return { made: { program, checked: await brief.check(program) }, errors };
      } catch (error) {
        // A longer chat would not fit either.
        if (error instanceof OverrunError) return { errors: [...errors, error.message] };
        const { error: reason } = failureOf(error);
        errors.push(reason);
        options.onRefusal?.(reason, asked);
      }
    }
    return { errors };
  };
}
