// Logged chats as tasks, in the form that EnvACE (arXiv 2608.06197) trains on: the user's turns are replayed, and each is
// graded from the chat alone. Grading without a judge, and checklists derived from the log, are our own.

import { z } from 'zod';
import { at, groupBy, sum } from '../../core/arrays.js';
import {
  defineEnvironment,
  type EpisodeContext,
  type Outcome,
  type RecordedCall,
  Refusal,
  type SplitName,
  type Splits,
  type Task,
  type TaskSource,
  type Tools,
} from '../../core/environment.js';
import { InputError, messageOf, OverrunError } from '../../core/errors.js';
import type { Conversation, Message, Model, ToolDescriptions } from '../../core/model.js';
import { counted } from '../../core/text.js';
import { callId, callKey, faultOfCall, resultText } from '../../core/tools.js';
import { benchmarkSplits, describeSizes } from '../../data/splits.js';
import { encodingSetting } from '../../data/table.js';
import { toOpenAiTools } from '../../models/tools.js';
import { type ChecklistItem, checklistJudge, type Judge } from '../judge.js';
import { toolLoop } from '../loops.js';
import { compareWithLog, derivedChecklist, type Grade } from './grade.js';
import { inferTools, loggedCalls, type NamedLog, readLogs, type Step, type Turn } from './records.js';

const share = z.number().min(0).lt(1);
export const schema = z
  .object({
    judge: z
      .string()
      .startsWith('openai:', 'write openai:<name>')
      .optional()
      .describe('A model, as openai:<name>, that grades by checklist. Without one, turns are compared with the log'),
    judgeUrl: z.string().optional().describe("The judge's server. Default OPENAI_BASE_URL"),
    maxTurns: z.int().min(1).default(30).describe('The user turns of a chat that are played'),
    maxCallsPerTurn: z.int().min(1).default(20).describe('The most tool calls in answer to one user turn'),
    systemLength: z.int().min(0).optional().describe('The characters of the system prompt that are kept. Default all'),
    minReward: z.number().default(1).describe('Chats logged with a lower reward are left out'),
    testShare: share.default(0.2).describe('The share held out for test, where the data has no such file'),
    validationShare: share.default(0.1).describe('The share of training chats held out for validation'),
    splitSeed: z.int().default(0).describe("Picks the held-out chats, whatever the run's seed"),
    encoding: encodingSetting,
  })
  .refine((given) => given.testShare + given.validationShare < 1, 'testShare plus validationShare must be less than 1')
  .refine((given) => given.judge || !given.judgeUrl, 'judgeUrl needs judge=openai:<name> beside it');
type Settings = z.output<typeof schema>;

export interface DialogueTask extends Task {
  system: string;
  tools: ToolDescriptions;
  /** The turns that are played. */
  turns: Turn[];
  /** The answered calls of the whole log, in order. */
  recorded: RecordedCall[];
  /** A checklist for the whole chat, in place of the turns' own. */
  checklist?: ChecklistItem[];
}

/** A run has one judge, since a model remembers which fields its server refuses. */
const judges = new WeakMap<Settings, Judge>();

/** The key comes from the process's environment, because settings are written to the run's folder. */
function judgeOf(settings: Settings): Judge | undefined {
  const { judge: model, judgeUrl: baseUrl = process.env.OPENAI_BASE_URL } = settings;
  if (!model) return undefined;
  if (!baseUrl) {
    throw new InputError(`The judge ${model} needs a server. Add --set judgeUrl=URL, or set OPENAI_BASE_URL.`);
  }
  const judge = judges.get(settings) ?? checklistJudge({ model, baseUrl, apiKey: process.env.SEASONED_JUDGE_API_KEY });
  judges.set(settings, judge);
  return judge;
}

/** Why a log is not a reference. Logs with the same `reason` are reported together. */
interface Flaw {
  reason: string;
  place: string;
  detail?: string;
  isExpected?: true;
}

/** A turn with more calls than are allowed could never be matched, so the chat ends before it. */
function playedTurns({ turns }: NamedLog, { maxTurns, maxCallsPerTurn }: Settings): Turn[] {
  const tooLong = turns.findIndex((turn) => loggedCalls(turn).length > maxCallsPerTurn);
  return turns.slice(0, Math.min(maxTurns, tooLong === -1 ? turns.length : tooLong));
}

async function flawOf(log: NamedLog, tools: ToolDescriptions, settings: Settings): Promise<Flaw | undefined> {
  const { place, reward } = log;
  if (reward !== undefined && reward < settings.minReward) {
    return { place, reason: `a reward below ${settings.minReward} (to keep them, lower minReward)`, isExpected: true };
  }
  if (log.turns.length === 0) return { place, reason: 'no user message that the assistant answers' };
  const turns = playedTurns(log, settings);
  if (turns.length === 0) return { place, reason: 'more calls in the first turn than maxCallsPerTurn allows' };
  for (const call of turns.flatMap(loggedCalls)) {
    const detail = await faultOfCall(call, tools).catch((error) => {
      throw new InputError(`${place}: ${messageOf(error)}`);
    });
    if (detail) return { place, reason: 'a call that does not fit the tools', detail };
  }
  return undefined;
}

function describe(flaws: readonly Flaw[]): string {
  const { reason, place, detail, isExpected } = at(flaws, 0);
  const example = isExpected ? '' : ` See ${place}${detail ? `: ${detail}` : '.'}`;
  return `Left out ${counted(flaws.length, 'chat')} with ${reason}.${example}`;
}

function taskOf(log: NamedLog, tools: ToolDescriptions, settings: Settings): DialogueTask {
  const { id, taskId: family, checklist } = log;
  const turns = playedTurns(log, settings);
  const system = [...log.system].slice(0, settings.systemLength).join('');
  const recorded = log.turns
    .flatMap(loggedCalls)
    .flatMap(({ id: _, ...call }) => (call.result === undefined ? [] : call));
  return { id, prompt: at(turns, 0).user, family, system, tools, turns, recorded, checklist };
}

export async function loadTasks(source: TaskSource<Settings>): Promise<Splits<DialogueTask>> {
  const { data: path, settings, onProgress } = source;
  if (!path) throw new InputError('dialogues needs --data PATH: a file of chats, or a folder of them.');
  // Made here only so that a wrong setting stops the run before its first episode.
  judgeOf(settings);
  const warn = (message: string): void => onProgress({ kind: 'warning', message });
  const logs = await readLogs(path, { warn, encoding: settings.encoding });
  // Over every split, or the test chats would lack their tools. A schema is not an answer.
  const inferred = inferTools(logs.flatMap(({ turns, tools }) => (tools ? [] : turns.flatMap(loggedCalls))));

  const given: Record<SplitName, DialogueTask[]> = { train: [], validation: [], test: [] };
  const flaws: Flaw[] = [];
  for (const log of logs) {
    const tools = log.tools ?? inferred;
    const flaw = await flawOf(log, tools, settings);
    if (flaw) flaws.push(flaw);
    else given[log.split].push(taskOf(log, tools, settings));
  }
  const kinds = [...groupBy(flaws, ({ reason }) => reason).values()];
  if (flaws.length === logs.length)
    throw new InputError(`${path} has no usable chat. ${kinds.map(describe).join(' ')}`);
  for (const kind of kinds) onProgress({ kind: kind[0]?.isExpected ? 'note' : 'warning', message: describe(kind) });
  if (!settings.judge && logs.some((log) => [log, ...log.turns].some(({ checklist }) => checklist))) {
    warn(`The checklists in ${path} are not used without a judge. Name one with --set judge=openai:<name>.`);
  }

  const questionOf = ({ family, prompt }: DialogueTask): string => family ?? prompt;
  const splits = benchmarkSplits(given, { ...settings, seed: settings.splitSeed, questionOf });
  const count = Object.keys(inferred).length;
  const tools = count > 0 ? ` Tools inferred from the logged calls: ${count}.` : '';
  onProgress({ kind: 'note', message: `Tasks: ${describeSizes(splits)}.${tools}` });
  return splits;
}

/** The turn's messages, from the user's on, or what the policy did that ends the episode. */
type Played = { messages: Message[] } | { fault: string };

/** Counts a reply's calls before any is run, since each may cost a rehearsal. */
function limited(model: Model, most: number): Model {
  let calls = 0;
  return {
    name: model.name,
    async generate(request) {
      const reply = await model.generate(request);
      calls += reply.toolCalls?.length ?? 0;
      if (calls > most) throw new OverrunError('calls', `There were more than ${most} tool calls (maxCallsPerTurn).`);
      return reply;
    },
  };
}

/** A logged turn may end on a call, such as a transfer to a person. The model's turn then ends on that tool too. */
function isHandedOver(turn: Turn, calls: readonly RecordedCall[]): boolean {
  const closing = turn.steps.at(-1)?.calls.at(-1)?.name;
  const uses = (some: readonly RecordedCall[]): number => some.filter(({ name }) => name === closing).length;
  return closing !== undefined && uses(calls) >= uses(loggedCalls(turn));
}

function refusalIn(calls: readonly RecordedCall[]): Refusal | undefined {
  return calls.map(({ result }) => result).find((result) => result instanceof Refusal);
}

async function playTurn(turn: Turn, history: readonly Message[], context: EpisodeContext<Settings>): Promise<Played> {
  const { model, tools, settings } = context;
  try {
    const { messages, calls } = await toolLoop({
      model: limited(model, settings.maxCallsPerTurn),
      tools,
      messages: [...history, { role: 'user', content: turn.user }],
      maxTurns: settings.maxCallsPerTurn + 1,
      until: (calls) => refusalIn(calls) !== undefined || isHandedOver(turn, calls),
    });
    const refusal = refusalIn(calls);
    return refusal ? { fault: refusal.error } : { messages: messages.slice(history.length) };
  } catch (error) {
    if (error instanceof OverrunError) return { fault: error.message };
    throw error;
  }
}

const NO_RECORD = 'There is no record of this call, so it has no result.';
const resultOf = (call: RecordedCall | undefined): unknown => call?.result ?? { error: NO_RECORD };

/** A call that the log repeats gets its results in order, since the world may have changed between them. */
function replayTools({ tools, recorded }: DialogueTask): Tools {
  const waiting = groupBy(recorded, callKey);
  const entries = Object.entries(tools).map(([name, description]) => {
    const execute = (input: unknown): unknown => {
      const calls = waiting.get(callKey({ name, arguments: input })) ?? [];
      return resultOf(calls.length > 1 ? calls.shift() : calls[0]);
    };
    return [name, { ...description, execute }];
  });
  return Object.fromEntries(entries);
}

function openingOf({ system }: DialogueTask): Message[] {
  return system ? [{ role: 'system', content: system }] : [];
}

export function demonstrate(task: DialogueTask): Conversation {
  let count = 0;
  function messagesOf({ text, calls, weight }: Step): Conversation['messages'] {
    // The ids that an episode would give them. The log's own may be missing, repeated or refused by a chat template.
    const numbered = calls.map((call) => ({ ...call, id: callId(++count) }));
    const toolCalls = numbered.map(({ result: _, ...call }) => call);
    return [
      { role: 'assistant', content: text, ...(calls.length > 0 && { toolCalls }), ...(weight === 0 && { weight }) },
      ...numbered.map((call): Message => {
        return { role: 'tool', content: resultText(resultOf(call)), toolCallId: call.id, name: call.name };
      }),
    ];
  }
  const turns = task.turns.flatMap(({ user, steps }): Conversation['messages'] => {
    return [{ role: 'user', content: user }, ...steps.flatMap(messagesOf)];
  });
  const tools = toOpenAiTools(task.tools);
  return { messages: [...openingOf(task), ...turns], ...(tools.length > 0 && { tools }) };
}

async function run(task: DialogueTask, context: EpisodeContext<Settings>): Promise<Outcome> {
  const { settings, signal } = context;
  const judge = judgeOf(settings);
  const whole = judge && task.checklist;
  const history = openingOf(task);
  const scores: number[] = [];
  const faults: string[] = [];
  let finished = 0;

  for (const turn of task.turns) {
    const played = await playTurn(turn, history, context);
    if ('fault' in played) {
      faults.push(`Turn ${finished + 1} ended the chat. ${played.fault}`);
      break;
    }
    const { messages } = played;
    const before = [...history];
    history.push(...messages);
    finished++;
    if (whole) continue;
    const grade: Grade = judge
      ? await judge({ history: before, messages, checklist: turn.checklist ?? derivedChecklist(turn), signal })
      : compareWithLog(turn, messages);
    scores.push(grade.reward);
    if (!grade.success) faults.push(`Turn ${finished}. ${grade.feedback}`);
    if (grade.missedRequired) break;
  }

  if (whole && finished > 0) {
    // Each finished turn gets the chat's score, so that breaking off still costs the rest.
    const { reward, success, feedback } = await judge({ messages: history, checklist: whole, signal });
    scores.push(...Array<number>(finished).fill(reward));
    if (!success) faults.push(feedback);
  }
  return {
    // The turns that were not finished count as 0.
    reward: sum(scores) / task.turns.length,
    success: faults.length === 0,
    feedback: faults.join('\n') || 'No turn had a fault.',
    metrics: { finishedShare: finished / task.turns.length },
  };
}

/**
 * Tasks from logged chats with tool calls. Each turn is graded against the log, or by a judge.
 * @example
 * await train({ method: sft(), environment: dialogues, data: 'chats.jsonl', settings: { maxTurns: 3 } });
 */
export const dialogues = defineEnvironment({
  name: 'dialogues',
  description: 'Answer the users of logged chats with tool calls, graded against the log or by a judge',
  settings: schema,
  tasks: loadTasks,
  tools: replayTools,
  run,
  demonstrate,
  failureMetrics: () => ({ finishedShare: 0 }),
  recorded: (task) => task.recorded,
  gradesTranscript: true,
  scoresAbandoned: true,
  simulated: true,
});
