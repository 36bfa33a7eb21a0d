import { z } from 'zod';
import { fieldsOf, tryJson } from '../core/json.js';
import type { Message } from '../core/model.js';
import { isTooDeep, MOST_JSON_DEPTH, shallowJson } from '../models/bounded.js';

type Clean = (text: string) => Promise<string>;

/** Logs often hold a list of parts, or null beside a tool call. Parts that are not text are noted by their type. */
const part = z.object({ type: z.string().optional(), text: z.string().optional() });
const content = z
  .union([z.string(), z.array(part)])
  .nullish()
  .transform((given) =>
    Array.isArray(given) ? given.map(({ type, text }) => text ?? `[${type ?? 'data'}]`).join('\n') : (given ?? ''),
  );

const parsed = (text: string): unknown => shallowJson(text) ?? text;

const input = z.unknown().refine((given) => !isTooDeep(given), `must be nested at most ${MOST_JSON_DEPTH} deep`);
const toolCall = z.object({ id: z.string().optional(), name: z.string(), arguments: input.default({}) });
const openAiCall = z
  .object({
    id: z.string().optional(),
    function: z.object({ name: z.string(), arguments: z.string().transform(parsed) }),
  })
  .transform(({ function: call, ...rest }) => ({ ...rest, ...call }));

const message = z
  .object({
    role: z.enum(['system', 'developer', 'user', 'assistant', 'tool']),
    content,
    name: z.string().nullish(),
    toolCalls: z.array(toolCall).optional(),
    toolCallId: z.string().optional(),
    tool_calls: z.array(openAiCall).nullish(),
    tool_call_id: z.string().nullish(),
  })
  .transform(({ role, content, name, ...tools }): Message => {
    const [toolCalls, toolCallId] = [tools.toolCalls ?? tools.tool_calls, tools.toolCallId ?? tools.tool_call_id];
    return {
      role: role === 'developer' ? 'system' : role,
      content,
      ...(toolCalls?.length ? { toolCalls } : {}),
      ...(toolCallId ? { toolCallId } : {}),
      // On other messages a name is a person's.
      ...(name && role === 'tool' ? { name } : {}),
    };
  });

/** Our messages or OpenAI's, or a string that is the agent's answer. */
export const transcriptSchema = z.preprocess(
  (given) => (typeof given === 'string' ? [{ role: 'assistant', content: given }] : given),
  z.array(message, 'must be a list of { role, content } messages, or the answer as text'),
);

async function cleanValue(value: unknown, clean: Clean): Promise<unknown> {
  if (typeof value === 'string') return clean(value);
  if (Array.isArray(value)) return Promise.all(value.map((item) => cleanValue(item, clean)));
  if (typeof value === 'number') {
    const cleaned = await clean(String(value));
    return cleaned === String(value) ? value : cleaned;
  }
  if (typeof value !== 'object' || value === null) return value;
  return Object.fromEntries(
    await Promise.all(Object.entries(value).map(([key, item]) => cleanField(key, item, clean))),
  );
}

/** A password or a bare phone number is known only by its label, so a field is also cleaned with its name. */
async function cleanField(key: string, given: unknown, clean: Clean): Promise<[string, unknown]> {
  const [name, value] = [await clean(key), await cleanValue(given, clean)];
  if (typeof value !== 'string' && typeof value !== 'number') return [name, value];
  const cleaned = await clean(JSON.stringify({ [name]: value }));
  // A caller's own redactor may not leave JSON whole.
  return Object.entries(fieldsOf(tryJson(cleaned)))[0] ?? [name, cleaned];
}

const asJson = (value: unknown): unknown =>
  JSON.parse(JSON.stringify(value, (_, item) => (typeof item === 'bigint' ? String(item) : item)) ?? 'null');

/** Passes every piece of text through `clean`, that in tool calls too. */
export function cleanTranscript(transcript: readonly Message[], clean: Clean): Promise<Message[]> {
  return Promise.all(
    transcript.map(async ({ toolCalls, ...message }) => {
      const calls = toolCalls?.map(async (call) => ({
        ...call,
        arguments: await cleanValue(asJson(call.arguments), clean),
      }));
      const [content, cleanCalls] = await Promise.all([clean(message.content), calls && Promise.all(calls)]);
      return { ...message, content, ...(cleanCalls && { toolCalls: cleanCalls }) };
    }),
  );
}

/** Shorter system prompts may be ordinary words, which other messages can hold without quoting them. */
const SHORTEST_QUOTE = 20;

/** Without the system messages, and without any quotation of them. */
export function withoutSystem(transcript: readonly Message[]): Message[] {
  const prompts = transcript.filter(({ role }) => role === 'system').map(({ content }) => content.trim());
  const quotes = prompts.filter((prompt) => prompt.length >= SHORTEST_QUOTE);
  return transcript
    .filter(({ role }) => role !== 'system')
    .map((message) => ({
      ...message,
      content: quotes.reduce((text, quote) => text.replaceAll(quote, ''), message.content),
    }));
}

/** Where the work on a task begins in a chat that may hold earlier tasks too. 0 if no user's message is the task. */
export function startOfTask(transcript: readonly Message[], task: string): number {
  const asked = transcript.findLastIndex(({ role, content }) => role === 'user' && content.trim() === task.trim());
  return Math.max(asked, 0);
}
