import { join } from 'node:path';
import type { Conversation, GenerateRequest, Generation } from '../core/model.js';
import type { ModelFiles } from '../models/model-files.js';
import { toOpenAiTools } from '../models/plain-tools.js';
import { completeWeights } from '../models/saved-weights.js';
import type { Tokenizer } from '../models/tokenizer.js';
import { type Row, type TrainingEngine, type UpdateMetrics, type UpdateSettings, update } from './update.js';

/** What a run needs of whatever holds the weights. */
export interface Trainer {
  readonly contextTokens: number;
  /** A conversation's assistant turns, as if the model had generated them. */
  render(conversation: Conversation): Generation[];
  /** The same reply after other messages. */
  transplant(generation: Generation, request: Pick<GenerateRequest, 'messages' | 'tools'>): Generation;
  update(rows: readonly Row[], settings: UpdateSettings): Promise<UpdateMetrics>;
  /** Waits for updates that are still going on. */
  settle?(): Promise<void>;
  /** Drops what sampling has cached, so that a step computes the same whether or not the run was just resumed. */
  forget(willTrain?: boolean): Promise<void>;
  /** Writes `weights/`, which Transformers or PEFT can load, and the optimiser's state. */
  save(folder: string): Promise<void>;
  restore(folder: string): Promise<void>;
}

interface LocalTrainerOptions {
  engine: TrainingEngine;
  tokenizer: Tokenizer;
  name: string;
  files: ModelFiles;
  finetune: 'lora' | 'full';
  contextTokens: number;
  thinking: boolean;
}

const LEARNING_RATES = { lora: 2e-4, full: 1e-5 };

export function localTrainer(options: LocalTrainerOptions): Trainer {
  const { engine, tokenizer, thinking, contextTokens } = options;
  return {
    contextTokens,
    render: (conversation) =>
      tokenizer.demonstrated(conversation, { thinking }).map((turn) => ({ ...turn, temperature: 1 })),
    transplant: ({ logprobs: _, ...reply }, { messages, tools }) => ({
      ...reply,
      context: tokenizer.prompt(messages, { thinking, tools: tools && toOpenAiTools(tools) }),
    }),
    async update(rows, settings) {
      const learningRate = settings.learningRate ?? LEARNING_RATES[options.finetune];
      return { ...(await update(engine, rows, { ...settings, learningRate })), learningRate };
    },
    forget: (willTrain) => engine.forget(willTrain),
    async save(folder) {
      await engine.save(folder);
      await completeWeights(join(folder, 'weights'), options.name, options.files);
    },
    restore: (folder) => engine.restore(folder),
  };
}
