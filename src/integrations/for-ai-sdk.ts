/** An episode's model and tools in the AI SDK's shapes, so that an agent written for it is trained as it stands. */
import type { EpisodeTool, EpisodeTools } from '../core/environment.js';
import { InputError } from '../core/errors.js';
import { paragraphs } from '../core/instructions.js';
import { fieldsOf } from '../core/json.js';
import type { GenerateRequest, Model, Reply, ToolDescriptions } from '../core/model.js';
import { checkInput, describeTools, everyCall, toolNamed } from '../core/tools.js';
import { type PromptMessage, partsOf, toTranscript } from './prompt.js';

interface CallOptions {
  prompt: readonly PromptMessage[];
  tools?: readonly { type: string; name: string; description?: string; inputSchema?: object }[];
  toolChoice?: { type: string; toolName?: string };
  responseFormat?: { type: string; schema?: object };
  maxOutputTokens?: number;
  temperature?: number;
  topP?: number;
  topK?: number;
  stopSequences?: string[];
  abortSignal?: AbortSignal;
}

type Content =
  { type: 'text'; text: string } | { type: 'tool-call'; toolCallId: string; toolName: string; input: string };

interface Ending {
  finishReason: { unified: 'stop' | 'length' | 'tool-calls'; raw: undefined };
  usage: {
    inputTokens: { total: number; noCache: undefined; cacheRead: undefined; cacheWrite: undefined };
    outputTokens: { total: number; text: undefined; reasoning: undefined };
  };
}

type StreamPart =
  | Exclude<Content, { type: 'text' }>
  | { type: 'text-start' | 'text-end'; id: string }
  | { type: 'text-delta'; id: string; delta: string }
  | ({ type: 'finish' } & Ending);

/** A language model for AI SDK 6 and 7. */
export interface EpisodeLanguageModel {
  readonly specificationVersion: 'v3';
  readonly provider: string;
  readonly modelId: string;
  readonly supportedUrls: Record<string, RegExp[]>;
  doGenerate(options: CallOptions): Promise<Ending & { content: Content[]; warnings: [] }>;
  doStream(options: CallOptions): Promise<{ stream: ReadableStream<StreamPart> }>;
}

/** This marks the schema of each of our tools. Any other would be run for real, even during a rehearsal. */
const MARK = 'seasoned';

function offered({ tools = [], toolChoice }: CallOptions, own: ToolDescriptions): ToolDescriptions {
  const entries = tools.map(({ type, name, description, inputSchema: marked }) => {
    if (type !== 'function') throw new InputError(`The tool ${name} is run by a provider, so it cannot be trained on.`);
    const { $comment, ...inputSchema } = fieldsOf(marked);
    if ($comment !== MARK) {
      throw new InputError(
        `The agent's tool ${name} is not the episode's. Return it from tools(), and give the agent the \`tools\` of forAiSdk().`,
      );
    }
    return [name, { description, inputSchema, outputSchema: toolNamed(own, name)?.outputSchema }] as const;
  });
  return Object.fromEntries(
    entries.filter(([name]) => toolChoice?.type !== 'none' && name === (toolChoice?.toolName ?? name)),
  );
}

function requestOf(options: CallOptions, own: ToolDescriptions): GenerateRequest {
  const { prompt, responseFormat, toolChoice, temperature, topP, topK } = options;
  if (prompt.flatMap(partsOf).some(({ type }) => type === 'file')) {
    throw new InputError("The agent's prompt holds a file or an image, and only text can be trained on.");
  }
  const messages = toTranscript(prompt);
  if (responseFormat?.type === 'json') {
    const schema = responseFormat.schema ? ` It must fit this schema: ${JSON.stringify(responseFormat.schema)}` : '';
    const system = messages[0]?.role === 'system' ? messages.shift()?.content : undefined;
    messages.unshift({ role: 'system', content: paragraphs(system, `Give your answer as JSON alone.${schema}`) });
  }
  const tools = offered(options, own);
  const mustCall = ['required', 'tool'].includes(toolChoice?.type ?? '') && Object.keys(tools).length > 0;
  const limits = { maxTokens: options.maxOutputTokens, stop: options.stopSequences, signal: options.abortSignal };
  return { messages, tools, choices: mustCall ? everyCall(tools) : undefined, temperature, topP, topK, ...limits };
}

function resultOf({ text, toolCalls = [], stop, usage }: Reply): Ending & { content: Content[] } {
  const calls = toolCalls.map(({ id = '', name, arguments: input }): Content => {
    const written = typeof input === 'string' ? input : JSON.stringify(input);
    return { type: 'tool-call', toolCallId: id, toolName: name, input: written };
  });
  return {
    content: [...(text ? [{ type: 'text' as const, text }] : []), ...calls],
    finishReason: { unified: calls.length > 0 ? 'tool-calls' : stop === 'end' ? 'stop' : 'length', raw: undefined },
    usage: {
      inputTokens: { total: usage.input, noCache: undefined, cacheRead: undefined, cacheWrite: undefined },
      outputTokens: { total: usage.output, text: undefined, reasoning: undefined },
    },
  };
}

function languageModel(model: Model, own: ToolDescriptions): EpisodeLanguageModel {
  const generate = async (options: CallOptions) => resultOf(await model.generate(requestOf(options, own)));
  return {
    specificationVersion: 'v3',
    provider: 'seasoned',
    modelId: model.name,
    supportedUrls: {},
    doGenerate: async (options) => ({ ...(await generate(options)), warnings: [] }),
    async doStream(options) {
      const { content, ...ending } = await generate(options);
      const id = 'text';
      const parts = content.flatMap((part): StreamPart[] => {
        if (part.type !== 'text') return [part];
        const delta = { type: 'text-delta', id, delta: part.text } as const;
        return [{ type: 'text-start', id }, delta, { type: 'text-end', id }];
      });
      const stream = new ReadableStream<StreamPart>({
        start(controller) {
          for (const part of [...parts, { type: 'finish' as const, ...ending }]) controller.enqueue(part);
          controller.close();
        },
      });
      return { stream };
    },
  };
}

function sdkTool(name: string, tool: EpisodeTool, schema: object = { type: 'object', properties: {} }): object {
  /** The SDK passes on an input as its schema has transformed it, and the episode records it as it was written. */
  const written = new Map<unknown, unknown>();
  async function validate(input: unknown): Promise<object> {
    const checked = await checkInput(name, tool, input);
    if ('value' in checked) return written.set(checked.value, input) && checked;
    // The episode refuses it too, and so counts it.
    await tool.execute(input).catch(() => {});
    return { issues: [{ message: checked.fault }] };
  }
  const describe = (): object => ({ ...structuredClone(schema), $comment: MARK });
  const inputSchema = {
    '~standard': { version: 1, vendor: MARK, validate, jsonSchema: { input: describe, output: describe } },
  };
  // The SDK ends its loop at a call to such a tool, which is how many agents give their answer.
  if (tool.declaredOnly) return { ...tool, inputSchema, execute: undefined };

  const execute = (input: unknown, options: unknown) => tool.execute(written.get(input) ?? input, options);
  const { toModelOutput } = tool as { toModelOutput?(call: { output: unknown }): unknown };
  const showing = toModelOutput && {
    async toModelOutput(call: { output: unknown }): Promise<unknown> {
      try {
        return await toModelOutput(call);
      } catch (error) {
        // An imagined result need not have the shape that this function expects.
        if (!tool.imagined) throw error;
        return { type: 'json', value: call.output };
      }
    },
  };
  return { ...tool, inputSchema, execute, ...showing };
}

/**
 * Takes what `run` is given, and returns the `model` and `tools` for `generateText`, `streamText` or an agent.
 * @example
 * const { text } = await generateText({ ...forAiSdk(context), prompt: task.prompt });
 */
export function forAiSdk<T>(episode: { model: Model; tools: EpisodeTools<T> }): {
  model: EpisodeLanguageModel;
  tools: T;
} {
  const given: Record<string, EpisodeTool> = episode.tools ?? {};
  const described = describeTools(given);
  const tools = Object.entries(given).map(([name, tool]) => [name, sdkTool(name, tool, described[name]?.inputSchema)]);
  return { model: languageModel(episode.model, described), tools: Object.fromEntries(tools) };
}
