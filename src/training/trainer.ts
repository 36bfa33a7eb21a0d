// What a run needs of whatever holds the weights, over the local engine or a server.
import { join } from 'node:path';
import { at, sharedLength } from '../core/arrays.js';
import type { Conversation, GenerateRequest, Generation } from '../core/model.js';
import { completeWeights, type ModelFiles } from '../models/local/files.js';
import { choiceEncoder } from '../models/local/model.js';
import type { ChatTokenizer } from '../models/local/tokenizer.js';
import { toOpenAiTools } from '../models/tools.js';
import { type ScoreOptions, scoreTokens, type TokenScore } from './scoring.js';
import {
  IMPORTANCE_CAP,
  type Row,
  type TrainingEngine,
  type UpdateMetrics,
  type UpdateSettings,
  update,
} from './update.js';

type Prompt = Pick<GenerateRequest, 'messages' | 'tools' | 'choices'>;

export interface Trainer {
  readonly contextTokens: number;
  /** A conversation's assistant turns, as if the model had generated them. */
  render(conversation: Conversation): Generation[];
  /** One of a request's choices, as if the model had made it. */
  renderChoice(choice: string, request: Prompt & { choices: readonly string[] }): Generation;
  /** The same reply to another request. It is held to that request's choices, if it is one of them. */
  rerender(generation: Generation, request: Prompt): Generation;
  score(rows: readonly (readonly Generation[])[], options?: ScoreOptions): Promise<TokenScore[][]>;
  update(rows: readonly Row[], settings: UpdateSettings): Promise<UpdateMetrics>;
  /** Waits for updates that are still going on. */
  settle?(): Promise<void>;
  /** Drops what sampling has cached, so that a step computes the same whether or not the run was just resumed. */
  clearCache(willTrain?: boolean): Promise<void>;
  /** Writes `weights/`, which Transformers or PEFT can load, and the optimiser's state. */
  save(folder: string): Promise<void>;
  restore(folder: string): Promise<void>;
}

interface LocalTrainerOptions {
  engine: TrainingEngine;
  tokenizer: ChatTokenizer;
  name: string;
  files: ModelFiles;
  finetune: 'lora' | 'full';
  contextTokens: number;
  thinking: boolean;
}

const LEARNING_RATES = { lora: 2e-4, full: 1e-5 };

export function localTrainer(options: LocalTrainerOptions): Trainer {
  const { engine, tokenizer, thinking, contextTokens } = options;
  const encodeChoices = choiceEncoder(tokenizer, thinking);
  const contextOf = ({ messages, tools, choices }: Prompt): number[] =>
    tokenizer.prompt(messages, { thinking, tools: tools && toOpenAiTools(tools), heldTo: choices && 'choice' });
  return {
    contextTokens,
    render: (conversation) =>
      tokenizer.demonstrated(conversation, { thinking }).map((turn) => ({ ...turn, temperature: 1 })),
    renderChoice(choice, request) {
      const choices = encodeChoices(request.choices, request.tools);
      const tokens = at(choices, request.choices.indexOf(choice));
      return { context: contextOf(request), tokens, temperature: 1, choices };
    },
    rerender({ tokens, temperature }, request) {
      const offered = request.choices && encodeChoices(request.choices, request.tools);
      const isOffered = offered?.some((choice) => sharedLength(choice, tokens) === tokens.length);
      return { context: contextOf(request), tokens, temperature, choices: isOffered ? offered : undefined };
    },
    score: (rows, how) => scoreTokens(engine, rows, how),
    async update(rows, settings) {
      const learningRate = settings.learningRate ?? LEARNING_RATES[options.finetune];
      return { ...(await update(engine, rows, { ...settings, learningRate })), learningRate };
    },
    clearCache: (willTrain) => engine.clearCache(willTrain),
    async save(folder) {
      await engine.save(folder);
      await completeWeights(join(folder, 'weights'), options.name, options.files);
    },
    restore: (folder) => engine.restore(folder),
  };
}

/**
 * Lets sampling go on while up to `staleness` updates are unfinished. An update returns the metrics of the one that it
 * had to wait for. `publish` hands each update's weights to the sampler.
 */
export function overlapping(trainer: Trainer, staleness: number, publish: () => Promise<unknown>): Trainer {
  const unfinished: Promise<UpdateMetrics>[] = [];
  async function settle(): Promise<void> {
    await unfinished.at(-1);
  }
  return {
    ...trainer,
    settle,
    score: (rows, how) => settle().then(() => trainer.score(rows, how)),
    // Stale samples come from other weights than the trainer's, and so need their weights corrected.
    async update(rows, { importanceCap = IMPORTANCE_CAP, ...settings }) {
      const work = settle().then(async () => {
        const metrics = await trainer.update(rows, { ...settings, importanceCap });
        await publish();
        return metrics;
      });
      // A failure is thrown by whichever call next waits for it.
      work.catch(() => {});
      unfinished.push(work);
      return (unfinished.length > staleness && (await unfinished.shift())) || { updates: 0 };
    },
    save: (folder) => settle().then(() => trainer.save(folder)),
    restore: (folder) => settle().then(() => trainer.restore(folder)),
  };
}
