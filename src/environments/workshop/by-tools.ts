// The workshop through tools: a thing is made a step at a time, and one wrong tool ruins it for good.
import { z } from 'zod';
import { callText } from '../../core/call-text.js';
import type { EpisodeContext, Outcome, RecordedCall, Tools } from '../../core/environment.js';
import { fieldsOf } from '../../core/json.js';
import type { Conversation, Message, ToolCall } from '../../core/model.js';
import type { Random } from '../../core/random.js';
import { describeTools, everyCall } from '../../core/tools.js';
import { toOpenAiTools } from '../../models/plain-tools.js';
import { toolLoop, turnsOf } from '../tool-loop.js';
import { feedbackOf, notesOn, ordersFor, proceduresOf, REPLACEABLE, STEPS, THINGS, TOOLS } from './world.js';

const [GOOD, RUINED] = ['good', 'ruined'] as const;

export const opening = (order: string): Message[] => [
  { role: 'system', content: `${REPLACEABLE} Use three different tools, in the right order.` },
  { role: 'user', content: order },
];

const schemas = (rack: number) => ({
  inputSchema: { type: 'object', properties: { tool: { enum: TOOLS.slice(0, rack) } }, required: ['tool'] },
  outputSchema: z.enum([GOOD, RUINED]),
});

/** The results of using these tools in turn. */
function work(used: readonly unknown[], procedure: string): RecordedCall[] {
  const right = stepsRight(used, procedure);
  return used.map((tool, step) => ({ name: 'use', arguments: { tool }, result: step < right ? GOOD : RUINED }));
}

function stepsRight(used: readonly unknown[], procedure: string): number {
  const wrong = procedure.split(' ').findIndex((tool, step) => used[step] !== tool);
  return wrong === -1 ? STEPS : wrong;
}

export const rightCalls = (procedure: string): RecordedCall[] => work(procedure.split(' '), procedure);

export function benchFor(procedure: string, rack: number): Tools {
  const used: string[] = [];
  function execute({ tool }: { tool: string }): string {
    used.push(tool);
    return stepsRight(used, procedure) === used.length ? GOOD : RUINED;
  }
  return { use: { ...schemas(rack), execute } };
}

export async function makeByTools(
  { prompt, procedure }: { prompt: string; procedure: string },
  { model, tools, settings, random }: EpisodeContext<{ rack: number }>,
): Promise<Outcome> {
  const everyUse = everyCall(tools) ?? [];
  const { calls } = await toolLoop({
    model,
    tools,
    messages: opening(prompt),
    choices: (made) => everyUse.filter((choice) => !made.some((call) => callText(call) === choice)),
    maxTurns: STEPS,
    until: (made) => made.length >= STEPS || made.some(({ result }) => result === RUINED),
  });
  const toolOf = (call: ToolCall): unknown => call.name === 'use' && fieldsOf(call.arguments).tool;
  const right = stepsRight(calls.map(toolOf), procedure);
  const success = right === STEPS;
  const notes = notesOn(procedure, proceduresOf(settings.rack), random);
  return { reward: right / STEPS, success, feedback: feedbackOf(success, notes) };
}

/** Teaches the form of a call and nothing else: both the guesses and the procedure are drawn afresh. */
export function guessingChat(rack: number, random: Random): Conversation {
  const procedures = proceduresOf(rack);
  const calls = work(random.pick(procedures).split(' '), random.pick(procedures));
  const made = calls.slice(0, calls.findIndex(({ result }) => result === RUINED) + 1 || STEPS);
  return {
    messages: [...opening(random.pick(ordersFor(random.pick(THINGS)))), ...turnsOf(made).slice(0, -1)],
    tools: toOpenAiTools(describeTools({ use: schemas(rack) })),
  };
}
