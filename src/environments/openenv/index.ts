// The `openenv` environment: plays any OpenEnv server. A task is a seed, and an action is a reply or a tool call.

import { z } from 'zod';
import { range, sum } from '../../core/arrays.js';
import {
  defineEnvironment,
  type EpisodeContext,
  type EpisodeScope,
  type Outcome,
  Refusal,
  type SplitName,
  type Splits,
  splitNames,
  type Task,
  type TaskSource,
  type Tools,
} from '../../core/environment.js';
import { InputError, messageOf } from '../../core/errors.js';
import { paragraphs } from '../../core/instructions.js';
import { fieldsOf, itemsOf, type JsonObject, shallowJson } from '../../core/json.js';
import type { Message } from '../../core/model.js';
import { withoutReasoning } from '../../core/reasoning.js';
import { request, watchdog } from '../../models/http.js';
import { toolLoop } from '../loops.js';
import { Connection, OpenEnvError } from './connection.js';

export const openEnvSettings = z.object({
  url: z.string().optional().describe("The server's address, such as http://localhost:8000"),
  instruction: z.string().optional().describe("The system prompt; by default, the server's description"),
  actions: z
    .enum(['auto', 'tools'])
    .default('auto')
    .describe('auto takes a reply as the action if that is one value, and otherwise offers tools'),
  show: z
    .array(z.string())
    .optional()
    .describe("The observation's fields that the model sees; by default, all but metadata"),
  reward: z.enum(['sum', 'last']).default('sum').describe("An episode's reward, from those of its steps"),
  reset: z.record(z.string(), z.unknown()).default({}).describe('Arguments of each reset besides the seed, as JSON'),
  maxTurns: z.int().min(1).default(20).describe('Replies in an episode'),
  trainSeeds: z.int().min(0).default(200).describe('Training tasks, each a seed'),
  validationSeeds: z.int().min(0).default(16).describe('Validation tasks'),
  testSeeds: z.int().min(1).default(50).describe('Test tasks'),
});

type OpenEnvSettings = z.output<typeof openEnvSettings>;

/** An action that is one value, which a reply can be as it stands. */
interface TextAction {
  choices?: string[];
  instruction: string;
  read(reply: string): JsonObject;
}

/** Every OpenEnv action has `metadata`, which is not the agent's business. */
function withoutMetadata(schema: JsonObject): JsonObject {
  const { metadata: _, ...properties } = fieldsOf(schema.properties);
  return { ...schema, properties };
}

/** It is undefined unless the action has one field to fill in, and that is text, a number or one of a list. */
export function textAction(schema: JsonObject): TextAction | undefined {
  const fields = Object.entries(fieldsOf(withoutMetadata(schema).properties));
  const needed = fields.length === 1 ? fields : fields.filter(([name]) => itemsOf(schema.required).includes(name));
  const [only] = needed;
  if (!only || needed.length > 1) return undefined;
  const [name, given] = [only[0], fieldsOf(only[1])];
  const field = { ...fieldsOf(fieldsOf(schema.$defs)[String(given.$ref).replace('#/$defs/', '')]), ...given };
  const instruction = `Reply with your ${name}, and nothing else.${given.description ? ` ${given.description}` : ''}`;
  const values = field.type === 'boolean' ? [true, false] : itemsOf(field.enum);
  if (values.length > 0) {
    const choices = values.map(String);
    return { choices, instruction, read: (reply) => ({ [name]: values[choices.indexOf(reply)] ?? reply }) };
  }
  if (field.type === 'string') return { instruction, read: (reply) => ({ [name]: withoutReasoning(reply) }) };
  if (field.type !== 'integer' && field.type !== 'number') return undefined;
  return { instruction, read: (reply) => ({ [name]: shallowJson(withoutReasoning(reply)) ?? reply }) };
}

/** Metadata may hold an answer, so it is shown only if it is named. */
function observationText(observation: JsonObject, show: readonly string[] | undefined): string {
  const shown = Object.entries(observation).filter(
    ([name, value]) => value !== null && (show ? show.includes(name) : name !== 'metadata'),
  );
  const written = (value: unknown): string => (typeof value === 'string' ? value : JSON.stringify(value));
  return shown.map(([name, value]) => (shown.length === 1 ? written(value) : `${name}: ${written(value)}`)).join('\n');
}

interface OpenEnvTask extends Task {
  seed: number;
  /** What the server says of itself. */
  about: string;
  /** The JSON Schema of an action, unless the server lists tools. */
  action: JsonObject;
  tools?: { name: string; description?: string; input_schema: JsonObject }[];
}

/** These are far apart, so that more tasks in one split change none in another. */
const FIRST_SEED = { train: 0, validation: 1_000_000, test: 2_000_000 };
const ANSWER_MS = 60_000;
const object = z.record(z.string(), z.unknown());
const listedTools = z.array(z.object({ name: z.string(), description: z.string().optional(), input_schema: object }));

function addressOf({ url }: OpenEnvSettings): string {
  const { protocol = '', username, password, search } = URL.parse(url ?? '') ?? {};
  if (username || password || search)
    throw new InputError("openenv's address is stored with the run, so it may hold no password or query.");
  if (url && /^(http|ws)s?:$/.test(protocol)) return url.replace(/^ws/, 'http').replace(/(\/ws)?\/*$/, '');
  throw new InputError("openenv needs its server's address, as in --set url=http://localhost:8000.");
}

async function describe(url: string, route: string): Promise<JsonObject> {
  const { response, text } = await request(new URL(`${url}/${route}`), { limitMs: ANSWER_MS }).catch((error) => {
    throw new InputError(messageOf(error));
  });
  const body = response.ok && shallowJson(text);
  if (!body)
    throw new InputError(
      `${url} is not an OpenEnv server: /${route} gave status ${response.status}, and no description.`,
    );
  return fieldsOf(body);
}

/** A task is a seed, and its prompt is the first observation, by which a memory finds tasks that are alike. */
export async function loadTasks(source: TaskSource<OpenEnvSettings>): Promise<Splits<OpenEnvTask>> {
  const { data, settings, onProgress } = source;
  if (data !== undefined) throw new InputError('openenv takes its tasks from its server. Leave out --data.');
  const url = addressOf(settings);
  const schemas = await describe(url, 'schema');
  const action = withoutMetadata(fieldsOf(schemas.action));
  const about = String((await describe(url, 'metadata')).description ?? '');
  const silence = watchdog(ANSWER_MS);
  try {
    const { connection, first } = await Connection.start(url, { ...settings.reset, seed: 0 }, silence);
    const fields = Object.keys({ ...fieldsOf(fieldsOf(schemas.observation).properties), ...first.observation });
    const unknown = settings.show?.find((name) => !fields.includes(name));
    if (unknown !== undefined)
      throw new Error(`show names "${unknown}", but an observation has: ${fields.join(', ')}.`);
    const textOf = ({ observation }: typeof first): string => observationText(observation, settings.show);
    const opening = async (seed: number): Promise<string> => {
      silence.feed();
      return textOf(await connection.send('reset', { ...settings.reset, seed }));
    };
    const listing =
      'tool_name' in fieldsOf(action.properties) && (await connection.send('step', { type: 'list_tools' }));
    const tools = listing ? listedTools.parse(listing.observation.tools) : undefined;
    const isSeeded = (await opening(0)) === textOf(first);
    if (!isSeeded) {
      const message =
        'The same seed gave two first observations. If the server ignores seeds, no task is held out, and rival attempts meet different ones.';
      onProgress({ kind: 'warning', message });
    }
    const splits: Record<SplitName, OpenEnvTask[]> = { train: [], validation: [], test: [] };
    for (const split of splitNames) {
      for (const seed of range(settings[`${split}Seeds`]).map((index) => FIRST_SEED[split] + index)) {
        const prompt = (isSeeded && (await opening(seed))) || (settings.instruction ?? about);
        splits[split].push({ id: `seed-${seed}`, prompt, seed, about, action, tools });
      }
    }
    return splits;
  } catch (error) {
    throw new InputError(
      silence.signal.aborted ? `${url} is full, or has been silent for a minute.` : messageOf(error),
    );
  } finally {
    silence.stop();
  }
}

/** An episode on the server. */
class Session {
  readonly rewards: number[] = [];
  isDone = false;
  latest = '';
  #connection: Connection | undefined;

  constructor(private readonly scope: EpisodeScope<OpenEnvSettings>) {}

  async start(seed: number): Promise<void> {
    const { settings } = this.scope;
    const { connection, first } = await Connection.start(addressOf(settings), { ...settings.reset, seed }, this.scope);
    this.#connection = connection;
    this.isDone = first.done;
    this.latest = observationText(first.observation, settings.show);
  }

  /** The next observation, or why the action was not taken. */
  async act(action: unknown): Promise<string | Refusal> {
    if (this.isDone || !this.#connection) return new Refusal('The episode is over.');
    try {
      const { observation, reward, done } = await this.#connection.send('step', action);
      this.rewards.push(Number(reward ?? 0));
      this.isDone = done;
      // An MCP result comes in several forms at once, of which the text is for a model.
      const parts = fieldsOf(observation.result).content;
      const isToolResult = 'tool_name' in observation && Array.isArray(parts);
      this.latest = isToolResult
        ? parts.map((part) => fieldsOf(part).text ?? '').join('\n')
        : observationText(observation, this.scope.settings.show);
      return this.latest;
    } catch (error) {
      if (error instanceof OpenEnvError && error.code === 'VALIDATION_ERROR') return new Refusal(error.message);
      throw error;
    }
  }
}

/** `tools` and `run` are given the same signal for one episode. */
const sessions = new WeakMap<AbortSignal, Session>();

const asText = ({ action, tools }: OpenEnvTask, { actions }: OpenEnvSettings): TextAction | undefined =>
  actions === 'auto' && !tools ? textAction(action) : undefined;

function toolsOf(task: OpenEnvTask, scope: EpisodeScope<OpenEnvSettings>): Tools {
  const session = new Session(scope);
  sessions.set(scope.signal, session);
  if (asText(task, scope.settings)) return {};
  if (!task.tools)
    return {
      act: { description: 'Takes one action.', inputSchema: task.action, execute: (input) => session.act(input) },
    };
  const listed = task.tools.map(({ name, description, input_schema: inputSchema }) => {
    const execute = (input: unknown) => session.act({ type: 'call_tool', tool_name: name, arguments: input });
    return [name, { description, inputSchema, execute }];
  });
  return Object.fromEntries(listed);
}

async function run(task: OpenEnvTask, context: EpisodeContext<OpenEnvSettings>): Promise<Outcome> {
  const { model, tools, settings, signal } = context;
  const session = sessions.get(signal) as Session;
  await session.start(task.seed);
  const text = asText(task, settings);
  const messages: Message[] = [
    { role: 'system', content: paragraphs(settings.instruction ?? task.about, text?.instruction) },
    { role: 'user', content: session.latest || 'Begin.' },
  ];
  if (text) {
    for (let turn = 0; turn < settings.maxTurns && !session.isDone; turn++) {
      const { text: reply } = await model.generate({ messages, choices: text.choices });
      const next = await session.act(text.read(reply));
      messages.push(
        { role: 'assistant', content: reply },
        { role: 'user', content: next instanceof Refusal ? next.error : next },
      );
    }
  } else await toolLoop({ model, tools, messages, maxTurns: settings.maxTurns, until: () => session.isDone });
  const { rewards, latest, isDone } = session;
  return {
    reward: settings.reward === 'last' ? (rewards.at(-1) ?? 0) : sum(rewards),
    feedback: rewards.length > 0 ? `The last observation was: ${latest}` : 'No action was taken.',
    metrics: { steps: rewards.length, done: Number(isDone) },
  };
}

/**
 * Any environment on an OpenEnv server.
 * @example
 * await train({ method: grpo(), environment: openenv, settings: { url: 'http://localhost:8000' } });
 */
export const openenv = defineEnvironment({
  name: 'openenv',
  description: 'Any environment on an OpenEnv server',
  settings: openEnvSettings,
  tasks: loadTasks,
  tools: toolsOf,
  run,
  failureMetrics: () => ({ done: 0 }),
});
