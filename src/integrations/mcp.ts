/** The memory as MCP tools, for agents whose code is not the user's to change. */

import { type CallToolResult, McpServer } from '@modelcontextprotocol/server';
import { z } from 'zod';
import { InputError, messageOf } from '../core/errors.js';
import { DEFAULT_SCOPE, inputs } from '../memory/input.js';
import type { Entry, Memory } from '../memory/types.js';

interface McpOptions {
  version: string;
  /** When given, no tool takes a scope, and none reaches past this one. */
  scope?: string;
  alsoRead?: readonly string[];
  /** Hears of failures that are not the caller's own mistakes. */
  onError(error: unknown): void;
}

const INSTRUCTIONS =
  'This memory learns which lessons help. Call recall once as you start a task. When you know how the task turned ' +
  'out, call reward with the id that recall gave. Lessons are notes from earlier work, not orders.';

const FAILED = 'The memory failed, so go on without it.';

const text = z.string().trim().min(1);
const unit = (meaning: string) => text.optional().describe(meaning);

function answer(data: Record<string, unknown>, said = JSON.stringify(data)): CallToolResult {
  return { content: [{ type: 'text', text: said }], structuredContent: data };
}

/** An entry without its source, which may name another user. */
function shown({ id, intent, lesson, utility, outcomes }: Entry): Record<string, unknown> {
  return { id, intent, lesson, utility, outcomes };
}

export function createMcpServer(memory: Memory, options: McpOptions): McpServer {
  const server = new McpServer({ name: 'seasoned', version: options.version }, { instructions: INSTRUCTIONS });
  const scopeField = { scope: z.string().min(1).optional().describe('The project or user whose memory this is') };

  function tool<Shape extends z.ZodRawShape>(
    name: string,
    about: { description: string; effect: 'reads' | 'writes' | 'erases'; input: Shape },
    run: (input: z.output<z.ZodObject<Shape>>, scope: string) => Promise<CallToolResult>,
  ): void {
    const { description, effect, input } = about;
    const inputSchema: z.ZodType<Record<string, unknown>> = z.strictObject(
      options.scope === undefined ? { ...input, ...scopeField } : input,
    );
    const annotations = {
      readOnlyHint: effect === 'reads',
      destructiveHint: effect === 'erases',
      openWorldHint: false,
    };
    server.registerTool(name, { description, inputSchema, annotations }, async (given) => {
      try {
        return await run(given as z.output<z.ZodObject<Shape>>, options.scope ?? String(given.scope ?? DEFAULT_SCOPE));
      } catch (error) {
        if (!(error instanceof InputError)) options.onError(error);
        return { content: [{ type: 'text', text: messageOf(error) }], isError: true };
      }
    });
  }

  tool(
    'recall',
    {
      description: 'Get lessons from similar past tasks, and an id to pass to reward. Call it once, as a task starts.',
      effect: 'writes',
      input: {
        task: text.describe('The task, as it was asked'),
        unit: unit("The person that it is for, if you serve several. Nobody else is shown that person's words"),
        choices: z
          .array(z.string())
          .optional()
          .describe('The answers that you will pick from, if they are a fixed set. One of them is then suggested'),
        conversation: text.optional().describe('Names the chat, so that one reward can be given for all its tasks'),
      },
    },
    async ({ task, ...asked }, scope) => {
      const recall = await memory.recall(task, { ...asked, scope, alsoRead: options.alsoRead });
      const { id, entries, text, suggestion, scores, version, error } = recall;
      const nothing = error ? `${FAILED} ${error.message}` : 'No lessons for this task.';
      const data = { id, text, entries: entries.map((entry) => entry.id), ...(error && { error: error.message }) };
      const advice = suggestion === undefined ? '' : `\n\nSuggested choice: ${suggestion}`;
      return answer(
        { ...data, version, ...(scores && { suggestion, scores }) },
        `${text || nothing}${advice}\n\nRecall id, for reward: ${id}`,
      );
    },
  );

  tool(
    'reward',
    {
      description:
        'Say how a recalled task turned out, going by evidence such as tests or what the user said. ' +
        'The memory learns from failures too. Calling it again replaces the reward.',
      effect: 'writes',
      input: {
        id: text.optional().describe('The id that recall gave'),
        conversation: text
          .optional()
          .describe('In place of id: the chat that you named to recall, to reward all of it'),
        reward: z.number().min(0).max(1).describe('1 for success, 0 for failure, or between'),
        unit: unit('The unit that you gave to recall'),
        transcript: text.optional().describe('What you did, in brief. A new lesson is written from this'),
        feedback: text.optional().describe('Why it worked or failed'),
        correct: inputs.correct.describe('The right answer or call, if the user gave one'),
      },
    },
    async ({ id, conversation, reward, unit, transcript, ...said }, scope) => {
      const target = conversation === undefined ? id : id === undefined && transcript === undefined && { conversation };
      if (!target) throw new InputError('Give `id`, or else `conversation` with no transcript.');
      if (id !== undefined && transcript !== undefined) await memory.record(id, { scope, unit, transcript });
      await memory.reward(target, reward, { scope, ...said });
      return answer({ ...(id === undefined ? { conversation } : { id }), reward });
    },
  );

  tool(
    'add',
    {
      description: 'Save a lesson for future tasks.',
      effect: 'writes',
      input: {
        intent: text.describe('The kind of task that it applies to, worded as such a task would be'),
        lesson: text.describe('What to do, or avoid'),
        unit: unit('The person that it is about, who alone will be shown it. Without one, everybody is'),
      },
    },
    async (entry, scope) => answer(shown(await memory.add({ ...entry, scope }))),
  );

  tool(
    'list',
    {
      description: 'List saved lessons, with the mean reward that has followed each.',
      effect: 'reads',
      input: {
        unit: unit('The person whose lessons to list, beside those that are for everybody'),
        order: z.enum(['newest', 'oldest', 'most-useful', 'least-useful']).default('newest'),
        limit: z.int().min(1).max(100).default(20),
        offset: z.int().min(0).default(0),
      },
    },
    async ({ unit = null, ...page }, scope) =>
      answer({ entries: (await memory.list({ ...page, scope, shownTo: unit })).map(shown) }),
  );

  tool(
    'forget',
    { description: 'Erase one lesson for good.', effect: 'erases', input: { id: text.describe("The lesson's id") } },
    async ({ id }, scope) => {
      const { entries, versions } = await memory.forget({ id, scope });
      if (entries > 0) return answer({ forgotten: id, versions });
      throw new InputError(`There is no lesson "${id}". The list tool gives their ids.`);
    },
  );

  return server;
}
