// What a method gives to `learn` and `score`: checked, since it is users' code, and turned into tokens.
import { z } from 'zod';
import { at, mean, sum } from '../core/arrays.js';
import { isScored } from '../core/episode.js';
import { InputError, RunError, suggest } from '../core/errors.js';
import type { Conversation, Generation } from '../core/model.js';
import type { Warn } from '../core/progress.js';
import { resolveSettings } from '../core/settings.js';
import { counted } from '../core/text.js';
import { fromOpenAiTools } from '../models/tools.js';
import { guide } from '../rollout/recording.js';
import { lossSettings } from '../training/loss.js';
import type { Trainer } from '../training/trainer.js';
import { type Row, turnsOf, type UpdateSettings, updateSettings } from '../training/update.js';
import type { AnyAdvantage, Replies, TrainingRow } from './method.js';

const SETTINGS = Object.keys(updateSettings.shape);
const FIELDS = {
  episode: ['episode', 'call', 'unguided', 'guidance', 'context'],
  conversation: ['conversation', 'choices'],
};
const rowOptions = lossSettings.pick({ klWeight: true, entropyWeight: true }).extend({
  behaviourLogprob: z.number().max(0, 'it is the logarithm of a probability').optional(),
});
const TRAINING_FIELDS = ['advantage', 'softTargets', ...Object.keys(rowOptions.shape)];
const softTargetsSchema = z.array(z.array(z.object({ token: z.int().min(0), probability: z.number().min(0) })));

export const scoreOptions = z.object({
  weights: z.enum(['current', 'initial']).optional(),
  likeliest: z.int().min(0).optional(),
});

/** The update's setting that a name is another spelling of, as `learning_rate` and `lr` are of `learningRate`. */
function respelt(name: string): string | undefined {
  const letters = name.replace(/[_-]/g, '').toLowerCase();
  return letters === 'lr' ? 'learningRate' : SETTINGS.find((setting) => setting.toLowerCase() === letters);
}

/**
 * A misspelt name in a user's method would train at a default without a word, so it is refused. `own` names the method's
 * settings, which usually hold more than the update's and may be passed whole.
 */
export function updateSettingsOf(given: object, own: readonly string[]): UpdateSettings {
  const entries = Object.entries(given).filter(([name]) => {
    if (SETTINGS.includes(name)) return true;
    const meant = respelt(name);
    if (meant !== undefined && !(meant in given)) {
      throw new InputError(`learn() has no setting "${name}". Did you mean "${meant}"?`);
    }
    return !own.includes(name);
  });
  return resolveSettings(updateSettings, Object.fromEntries(entries), 'learn()');
}

function checkFields(row: Replies, caller: 'learn()' | 'score()'): void {
  const fields = Object.keys(row ?? {});
  const known = [...(fields.includes('conversation') ? FIELDS.conversation : FIELDS.episode), ...TRAINING_FIELDS];
  if (!fields.includes(at(known, 0))) {
    const more = caller === 'learn()' ? ', advantage' : '';
    throw new InputError(`A row of ${caller} must be { episode${more} } or { conversation${more} }.`);
  }
  const stray = fields.find((field) => !known.includes(field));
  if (stray !== undefined) throw new InputError(`A row of ${caller} has no field "${stray}". ${suggest(stray, known)}`);
}

function checkNumbers({
  advantage,
  softTargets,
  klWeight,
  entropyWeight,
  behaviourLogprob,
}: TrainingRow<AnyAdvantage>): void {
  for (const value of [advantage].flat()) {
    if (!Number.isFinite(value)) throw new RunError(`learn() was given the advantage ${value}.`);
  }
  const options = { klWeight, entropyWeight, behaviourLogprob };
  if (!rowOptions.safeParse(options).success) resolveSettings(rowOptions, options, 'a row of learn()');
  if (softTargets !== undefined && !softTargetsSchema.safeParse(softTargets).success) {
    throw new InputError("A row's softTargets must have a list of { token, probability } for each token.");
  }
}

function choiceIn({ messages, tools }: Conversation, choices: readonly string[], trainer: Trainer): Generation {
  const reply = messages.at(-1);
  if (reply?.role !== 'assistant' || !choices.includes(reply.content)) {
    throw new InputError("A conversation that has choices must end in an assistant's message that is one of them.");
  }
  return trainer.renderChoice(reply.content, {
    messages: messages.slice(0, -1),
    tools: tools && fromOpenAiTools(tools),
    choices,
  });
}

const isAsSampled = ({ unguided, guidance, context }: Extract<Replies, { episode: unknown }>): boolean =>
  !unguided && guidance === undefined && !context;

function generationsOf(row: Replies, trainer: Trainer): Generation[] {
  if ('conversation' in row) {
    return row.choices ? [choiceIn(row.conversation, row.choices, trainer)] : trainer.render(row.conversation);
  }
  const { episode, call, guidance, context = (messages) => messages } = row;
  const calls = call === undefined ? episode.calls : [typeof call === 'object' ? call : at(episode.calls, call)];
  return calls.flatMap(({ generation, messages, tools, choices }) => {
    if (!generation || isAsSampled(row)) return generation ?? [];
    const guided = guidance ? guide(messages, guidance) : messages;
    return trainer.rerender(generation, { messages: context(guided), tools, choices });
  });
}

const fits = ({ context, tokens }: Generation, { contextTokens }: Trainer): boolean =>
  context.length + tokens.length <= contextTokens;

/** The row as tokens, or undefined if any turn is too long, since the scores of the rest would not line up. */
export function scoredRowOf(row: Replies, trainer: Trainer, warn?: Warn): Generation[] | undefined {
  checkFields(row, 'score()');
  const generations = generationsOf(row, trainer);
  if (generations.every((generation) => fits(generation, trainer))) return generations;
  warn?.(`Rows with a turn beyond ${trainer.contextTokens} tokens are not scored.`);
  return undefined;
}

/** Notes the advantage in the record of what was sampled. */
function record(row: TrainingRow<AnyAdvantage>): void {
  if ('conversation' in row) return;
  const { episode, call, advantage } = row;
  if (!isScored(episode)) throw new RunError(`An unscored episode of task ${episode.task} was given to learn().`);
  if (isAsSampled(row)) (typeof call === 'object' ? call : episode).advantage = mean([advantage].flat());
}

/** The row as tokens, less any turn that is too long for the trainer. */
export function trainerRowOf(row: TrainingRow<AnyAdvantage>, trainer: Trainer, warn?: Warn): Row {
  checkFields(row, 'learn()');
  checkNumbers(row);
  record(row);
  const whole = { ...row, generations: generationsOf(row, trainer) };
  const length = sum(whole.generations.map(({ tokens }) => tokens.length));
  for (const [name, list] of Object.entries({ advantage: row.advantage, softTargets: row.softTargets })) {
    if (typeof list !== 'object' || list.length === length) continue;
    const sizes = `${counted(list.length, 'item')}, and its replies have ${counted(length, 'token')}`;
    throw new InputError(`A row's ${name} has ${sizes}. Give one for each token that score() lists.`);
  }
  if (whole.generations.every((generation) => fits(generation, trainer))) return whole;

  warn?.(`Turns beyond ${trainer.contextTokens} tokens are not trained on.`);
  // A behaviour probability is that of all the turns, and says nothing of some.
  const turns =
    row.behaviourLogprob === undefined ? turnsOf(whole).filter(({ generation }) => fits(generation, trainer)) : [];
  return {
    ...whole,
    generations: turns.map(({ generation }) => generation),
    advantage: typeof row.advantage === 'number' ? row.advantage : turns.flatMap(({ advantages }) => advantages),
    softTargets: row.softTargets && turns.flatMap(({ softTargets = [] }) => softTargets),
  };
}
