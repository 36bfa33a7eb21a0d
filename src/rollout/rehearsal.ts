/**
 * Rehearsal at test time. Before its first call with tools, the model imagines whole attempts from that call's context,
 * and the real attempt is shown what it concluded. The environment is not run, so no tool, grader or later user turn
 * can take part.
 */

import { at, range } from '../core/arrays.js';
import type { RecordedCall } from '../core/environment.js';
import type { ModelCall, Rehearsal } from '../core/episode.js';
import { unlessOverrun } from '../core/errors.js';
import { shallowJson } from '../core/json.js';
import { addToPrompt, type GenerateRequest, type Message, type Sampling, type ToolCall } from '../core/model.js';
import { withoutReasoning } from '../core/reasoning.js';
import { abridge, fill } from '../core/text.js';
import { callKey, callText, faultOfCall, fitsSchema, listedValues, resultText, toolNamed } from '../core/tools.js';
import { withCallsAsText } from '../models/tools.js';
import type { MiddlewareContext, MiddlewareFactory } from './attempt.js';

const prompts = {
  rehearserSystem: `You stand in for a software tool. Write only what the tool would return for the call that you are given.
If a recorded call is the same or nearly so, reuse its result. Otherwise make up a result that agrees with the records and with the conversation.
A real tool fails when it is asked for something impossible, so yours should too. It never advises, explains or hints.
Put the result inside <result></result>.`,
  rehearser: `Tools:
{tools}

Recorded calls and their results:
{records}

Conversation:
{conversation}

The agent's latest reply:
{reply}

The call to answer:
{call}
Schema of its result: {outputSchema}`,
  compactRehearser: 'Known: {records}\nImagine the result.',
  assessment: `An agent rehearsed a task. No tool was really run: each result below was imagined, and may be wrong.

{conversation}

In a few lines, say what went well, what went wrong or was risky, and what the agent should do differently.`,
  summary: `An agent rehearsed a task, with imagined tool results, and each attempt was assessed.

{attempts}

Write short advice for its one real attempt: the plan to follow and the mistakes to avoid. Leave out any id, number or other fact that came only from an imagined result.`,
  earlier: 'Your earlier rehearsals of this task. Their results were imagined.\n{attempts}',
  notes: 'Notes from rehearsals of this task. They were imagined: nothing has been done yet.\n{notes}',
  compactNotes: 'Imagined, not real:\n{notes}',
};

export interface RehearserOptions extends Sampling {
  /** Goes on from the actor's own chat, which costs a small model few tokens and asks little of it. */
  compact: boolean;
  /** The most that the conversation, and the records, may each take up. */
  characters: number;
  records?: readonly RecordedCall[];
  ofWholeAttempt?: true;
  /** In place of the user's message. */
  prompt?: string;
}

/** A chat as text, without its system message. */
function showChat(messages: readonly Message[]): string {
  const said = messages.filter(({ role }) => role !== 'system').map(withCallsAsText);
  return said.map(({ role, content }) => `${role}: ${content}`).join('\n');
}

/** Whole records only, and those most like the call first, since the rest may not fit. */
function showRecords(call: ToolCall, { records = [], characters }: RehearserOptions): string {
  const likeness = (record: RecordedCall): number =>
    Number(record.name === call.name) + Number(callKey(record) === callKey(call));
  const lineOf = (record: RecordedCall): string =>
    abridge(`${callText(record)} gave ${resultText(record.result)}`, characters);
  let room = characters;
  const fitting = new Set(
    records
      .toSorted((left, right) => likeness(right) - likeness(left))
      .filter((record) => {
        const { length } = lineOf(record);
        if (length > room) return false;
        room -= length;
        return true;
      }),
  );
  return records
    .filter((record) => fitting.has(record))
    .map(lineOf)
    .join('\n');
}

export const writeResult = (text: string): string => `<result>${text}</result>`;

/** The value that a rehearsal stands for, or undefined if it is blank outside tags, cut off, broken JSON or against its schema. */
export function readResult({ text, stop }: Pick<ModelCall, 'text' | 'stop'>, outputSchema?: object): unknown {
  const said = withoutReasoning(text);
  const opened = said.indexOf('<result>');
  const tagged = opened < 0 ? undefined : /^<result>(.*?)<\/result>/s.exec(said.slice(opened))?.[1];
  if (tagged === undefined && (stop === 'length' || opened >= 0)) return undefined;
  const body = (tagged ?? said).trim().replace(/^```\w*\n(.*?)\n?```$/s, '$1');
  if (body === '' && tagged === undefined) return undefined;
  if (outputSchema)
    return [shallowJson(body), body].find((value) => value !== undefined && fitsSchema(outputSchema, value));
  // Text often opens with a bracket, as a citation does, and seldom with a brace.
  return body.startsWith('{') ? shallowJson(body) : ((body.startsWith('[') ? shallowJson(body) : undefined) ?? body);
}

/** Has the model write the result of one of a reply's calls. Calls of one reply do not see each other's results. */
export async function rehearse(
  { ask }: MiddlewareContext,
  { messages, tools = {}, signal }: GenerateRequest,
  { text, toolCalls = [] }: Pick<ModelCall, 'text' | 'toolCalls'>,
  position: number,
  options: RehearserOptions,
): Promise<Rehearsal> {
  const { compact, characters, prompt, temperature, maxTokens, ofWholeAttempt } = options;
  const call = at(toolCalls, position);
  const outputSchema = toolNamed(tools, call.name)?.outputSchema;
  const answers = toolCalls.slice(0, position + 1);
  const reply = withCallsAsText({ role: 'assistant', content: text, toolCalls: answers });
  const records = showRecords(call, options);
  const fields = {
    tools: JSON.stringify(tools),
    records: compact ? records : records || 'There are none.',
    conversation: abridge(showChat(messages), characters),
    reply: abridge(reply.content, characters),
    call: callText(call),
    outputSchema: outputSchema && JSON.stringify(outputSchema),
  };
  const content = fill(prompt ?? (compact ? prompts.compactRehearser : prompts.rehearser), fields);
  const chat: Message[] = compact ? [...messages, reply] : [{ role: 'system', content: prompts.rehearserSystem }];
  const rehearsal = await ask('result', {
    messages: [...chat, { role: 'user', content }],
    tools: compact ? tools : undefined,
    choices: listedValues(outputSchema)?.map(resultText),
    temperature,
    maxTokens,
    signal,
  });
  return Object.assign(rehearsal, { answers, ofWholeAttempt, result: readResult(rehearsal, outputSchema) });
}

/** A reply's calls with a result imagined for each, as the turns of a chat. */
export function imaginedTurns(
  { text, toolCalls = [] }: Pick<ModelCall, 'text' | 'toolCalls'>,
  results: readonly string[],
): Message[] {
  const answers = toolCalls.map(({ id, name }, place): Message => {
    return { role: 'tool', content: at(results, place), toolCallId: id, name, imagined: true };
  });
  return [{ role: 'assistant', content: text, toolCalls }, ...answers];
}

type WholeAttemptSettings = {
  rehearsals: number;
  rehearsalOrder: 'parallel' | 'sequential';
  rehearsalTurns: number;
  /** A small model cannot assess or sum up, so it is shown its attempts as they were. */
  compact: boolean;
};

const CHARACTERS = 24_000;
const COMPACT_CHARACTERS = 1000;
const NOTE_TOKENS = 512;
const TEMPERATURE = 1;

const numbered = (attempts: readonly string[]): string =>
  attempts
    .map((attempt, index) => `Attempt ${index + 1}\n${abridge(attempt, CHARACTERS / attempts.length)}`)
    .join('\n\n');

export function wholeAttempts(settings: WholeAttemptSettings): MiddlewareFactory {
  const { rehearsals, rehearsalOrder, rehearsalTurns, compact } = settings;

  return (context) => {
    /** Adds the attempt's turns to `turns` as they come, so that an overrun keeps those before it. */
    async function imagineAttempt(opening: GenerateRequest, turns: Message[]): Promise<void> {
      const options = { compact, characters: CHARACTERS, temperature: TEMPERATURE, ofWholeAttempt: true as const };
      for (let turn = 0; turn < rehearsalTurns; turn++) {
        const request = { ...opening, messages: [...opening.messages, ...turns], temperature: TEMPERATURE };
        const reply = await context.ask('candidate', request);
        if (!reply.toolCalls) return void turns.push({ role: 'assistant', content: reply.text });
        const results: string[] = [];
        for (const [position, call] of reply.toolCalls.entries()) {
          const error = await faultOfCall(call, opening.tools ?? {});
          const result = error ? { error } : (await rehearse(context, request, reply, position, options)).result;
          if (result === undefined) return;
          results.push(resultText(result));
        }
        turns.push(...imaginedTurns(reply, results));
      }
    }

    async function write(role: 'assessment' | 'summary', content: string): Promise<string | undefined> {
      const request = { messages: [{ role: 'user' as const, content }], maxTokens: NOTE_TOKENS };
      const reply = await context.ask(role, request).catch(unlessOverrun);
      return reply && withoutReasoning(reply.text);
    }

    async function assessedAttempt(request: GenerateRequest, earlier: readonly string[]): Promise<string> {
      const shown = earlier.length > 0 && fill(prompts.earlier, { attempts: numbered(earlier) });
      const turns: Message[] = [];
      const messages = shown ? addToPrompt(request.messages, shown, 'last') : request.messages;
      await imagineAttempt({ ...request, messages }, turns).catch(unlessOverrun);
      if (compact) return abridge(showChat(turns), COMPACT_CHARACTERS);
      const conversation = abridge(showChat([...request.messages, ...turns]), CHARACTERS);
      const assessment = await write('assessment', fill(prompts.assessment, { conversation }));
      return `${showChat(turns)}\nAssessment: ${assessment ?? 'none'}`;
    }

    async function notesFor(request: GenerateRequest): Promise<string | undefined> {
      const attempts: string[] = [];
      if (rehearsalOrder === 'parallel') {
        attempts.push(...(await Promise.all(range(rehearsals).map(() => assessedAttempt(request, [])))));
      } else while (attempts.length < rehearsals) attempts.push(await assessedAttempt(request, attempts));
      const task = abridge(showChat(request.messages), CHARACTERS);
      const notes = compact
        ? attempts.filter(Boolean).join('\n\n')
        : await write('summary', fill(prompts.summary, { attempts: `${task}\n\n${numbered(attempts)}` }));
      return notes && fill(compact ? prompts.compactNotes : prompts.notes, { notes });
    }

    let written: Promise<string | undefined> | undefined;
    return {
      async reply(request, next) {
        if (!request.tools) return next(request);
        written ??= notesFor(request);
        const notes = await written;
        if (!notes) return next(request);
        // Notes that outgrow the context must not cost the real attempt its chance.
        const messages = addToPrompt(request.messages, notes, 'first');
        return (await next({ ...request, messages }).catch(unlessOverrun)) ?? next(request);
      },
    };
  };
}
