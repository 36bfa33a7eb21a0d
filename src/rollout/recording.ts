// The model and the tools as an environment is given them: every call is checked, seeded and recorded.
import { type EpisodeTools, Refusal, type Tool, type Tools } from '../core/environment.js';
import type { ModelCall, Rehearsal, ToolUse } from '../core/episode.js';
import { InputError, messageOf } from '../core/errors.js';
import { addToPrompt, type GenerateRequest, type Message, type Reply, type ToolCall } from '../core/model.js';
import { deriveSeed } from '../core/random.js';
import { callId, checkInput } from '../core/tools.js';
import { readCalls } from '../models/read-calls.js';
import type { Attempt, Middleware, Notes, RolloutContext } from './attempt.js';
import { checkRequest } from './checks.js';
import { OpaqueFields, withoutOpaque } from './hosted.js';

/** The messages with guidance in place of `replaced` if a system message holds it, and else after the first question. */
export function guide(messages: readonly Message[], guidance: string, replaced?: string): Message[] {
  const target = messages.find(({ role, content }) => role === 'system' && replaced && content.includes(replaced));
  if (!target || !replaced) return addToPrompt(messages, guidance, 'first');
  // A function, so that a $ in the guidance stays text.
  const content = target.content.replace(replaced, () => guidance);
  return messages.map((message) => (message === target ? { ...message, content } : message));
}

interface ModelWatcher {
  /** Sends a finished request to the model. */
  send(request: GenerateRequest): Promise<Reply>;
  /** How many of the environment's calls have been answered. */
  answered(): number;
  abandon(why: string): void;
  /** Waits for something that the episode's time limit must not count. */
  untimed<T>(wait: () => Promise<T>): Promise<T>;
}

/** Turns an environment's requests into recorded calls: with the method's guidance, seeds and middleware. */
export class RecordedModel {
  readonly rehearsals: Rehearsal[] = [];
  readonly imagine: Middleware['imagine'];
  readonly #middleware: Middleware[];
  readonly #ids = new Set<string>();
  readonly #opaque = new OpaqueFields();
  #asked = 0;
  #notes: Promise<Notes> | undefined;
  /** The tool messages of the first request. Any others are this episode's own. */
  #given: Set<string> | undefined;

  constructor(
    private readonly context: RolloutContext,
    private readonly attempt: Attempt,
    /** Names the episode within its step. */
    private readonly name: readonly (string | number)[],
    private readonly watcher: ModelWatcher,
  ) {
    const hooks = { ask: this.#rehearse.bind(this), abandon: watcher.abandon };
    this.#middleware = (attempt.middleware ?? []).map((create) => create(hooks));
    this.imagine = this.#middleware.find(({ imagine }) => imagine)?.imagine;
  }

  async answer(given: GenerateRequest, index: number): Promise<ModelCall> {
    const offered = checkRequest(given);
    const request = this.#withOwnChoices(offered, index);
    const { guidance, replace } = this.attempt;
    const { environment, settings } = this.context;
    const messages = this.#marked(request.messages);
    const replaced = replace ? environment.replaceable?.({ settings }) : undefined;
    const guided = guidance ? guide(messages, guidance, replaced) : messages;
    const [isFirst, { recall }] = [!this.#notes, this.attempt];
    this.#notes ??= recall && this.watcher.untimed(() => recall(request.choices));
    const { text, prior }: Partial<Notes> = this.#notes ? await this.#notes : {};
    const noted = text ? addToPrompt(guided, text, 'first', 'before') : guided;
    const asked = { ...request, messages: noted, ...(isFirst && prior && { prior }) };
    const call = await (this.#middleware.length > 0 ? this.#throughMiddleware(asked) : this.#sample(asked, [index]));
    const sent = call.sent ?? (call.messages === messages ? undefined : call.messages);
    return { ...call, messages, choices: offered.choices, sent };
  }

  #withOwnChoices(request: GenerateRequest, index: number): GenerateRequest {
    if (!this.attempt.choices) return request;
    try {
      return checkRequest({ ...request, choices: this.attempt.choices(request.choices, index) });
    } catch (error) {
      // It is the method's fault, and so must not pass for an episode that could not be scored.
      throw new InputError(`An attempt's choices() must return one string or more, or undefined: ${messageOf(error)}`);
    }
  }

  #marked(messages: readonly Message[]): readonly Message[] {
    if (!this.imagine) return messages;
    const keyOf = ({ toolCallId, content }: Message): string => JSON.stringify([toolCallId, content]);
    const given = this.#given ?? new Set(messages.filter(({ role }) => role === 'tool').map(keyOf));
    this.#given = given;
    const isOwn = (message: Message): boolean => message.role === 'tool' && !given.has(keyOf(message));
    return messages.map((message) => (isOwn(message) ? { ...message, imagined: true } : message));
  }

  async #throughMiddleware(request: GenerateRequest): Promise<ModelCall> {
    const through = (depth: number, passed: GenerateRequest): Promise<ModelCall> =>
      this.#middleware[depth]?.reply(passed, (next) => through(depth + 1, next)) ?? this.#rehearse('candidate', passed);
    const chosen = (await through(0, request)) as Rehearsal;
    if (this.rehearsals.includes(chosen)) this.rehearsals.splice(this.rehearsals.indexOf(chosen), 1);
    const { role: _, afterCalls: __, imagined: ___, ...call } = chosen;
    return call;
  }

  async #rehearse(role: Rehearsal['role'], request: GenerateRequest): Promise<Rehearsal> {
    const afterCalls = this.watcher.answered();
    // The environment's own seed is for its own call, and would make every rehearsal the same.
    const unseeded = { ...request, seed: undefined };
    const call = await this.#sample(unseeded, ['rehearsal', this.#asked++], role === 'candidate');
    const rehearsal: Rehearsal = { role, afterCalls, imagined: true, ...call };
    this.rehearsals.push(rehearsal);
    return rehearsal;
  }

  async #sample(request: GenerateRequest, seed: (string | number)[], mayCall = true): Promise<ModelCall> {
    const { sampling } = this.attempt;
    const { messages, choices, tools } = request;
    const reply = await this.watcher.send({
      ...request,
      messages: this.#opaque.restore(messages),
      temperature: request.temperature ?? sampling?.temperature,
      topP: request.topP ?? sampling?.topP,
      topK: request.topK ?? sampling?.topK,
      maxTokens: request.maxTokens ?? sampling?.maxTokens ?? this.context.limits.maxTokens,
      seed: request.seed ?? deriveSeed(...this.context.seed, ...this.name, ...seed),
    });
    const { text, toolCalls } = tools && mayCall && !reply.toolCalls?.length ? readCalls(reply.text, tools) : reply;
    const calls = toolCalls?.length ? { toolCalls: toolCalls.map((call) => this.#withId(call)) } : {};
    const sent = reply.sent && { sent: reply.sent.map(withoutOpaque) };
    const bare = this.#opaque.keep(messages.length, { ...reply, text, ...calls });
    return { messages, choices, ...(tools && { tools }), ...bare, ...sent };
  }

  #withId(call: ToolCall): ToolCall {
    const id = call.id && !this.#ids.has(call.id) ? call.id : callId(this.#ids.size + 1);
    this.#ids.add(id);
    return { ...call, id };
  }
}

interface ToolWatcher {
  /** Records a call as it begins. It rejects if the episode allows no more. */
  begin(use: Omit<ToolUse, 'afterCalls'>): ToolUse | Promise<never>;
  /** The tool itself, or its schema, is at fault. */
  failed(name: string, error: unknown): void;
  imagine: Middleware['imagine'];
}

/** A value as it is now and as JSON can hold it. */
function snapshot(value: unknown): unknown {
  try {
    return JSON.parse(JSON.stringify(value));
  } catch {
    return value === undefined ? undefined : String(value);
  }
}

async function run(name: string, tool: Tool, input: unknown, options: unknown): Promise<unknown> {
  if (!tool.execute) throw new InputError(`The tool ${name} was called, and has no execute() function.`);
  const output = await tool.execute(input as never, options as never);
  if (typeof output !== 'object' || output === null || !(Symbol.asyncIterator in output)) return output;
  // A tool of the AI SDK may report its progress, and the last report is its result.
  let last: unknown;
  for await (last of output as AsyncIterable<unknown>);
  return last;
}

/** The tools as the environment gets them: each call is checked against its schema, and recorded. */
export function recordedTools(tools: Tools, { begin, failed, imagine }: ToolWatcher): EpisodeTools<Tools> {
  const entries = Object.entries(tools).map(([name, tool]) => {
    async function execute(input: unknown, options: unknown = {}): Promise<unknown> {
      const use = await begin({ name, input: snapshot(input) });
      const fail = (error: unknown): never => {
        use.error = messageOf(error);
        failed(name, error);
        throw error;
      };
      const checked = await checkInput(name, tool, input).catch(fail);
      let output: unknown;
      if ('fault' in checked) {
        use.refused = true;
        output = new Refusal(checked.fault);
      } else if (imagine) {
        use.imagined = true;
        output = await imagine({ name, arguments: use.input });
      } else output = await run(name, tool, checked.value, options).catch(fail);
      use.output = snapshot(output);
      return output;
    }
    return [
      name,
      { ...tool, execute, ...(imagine && { imagined: true }), ...(!tool.execute && { declaredOnly: true }) },
    ];
  });
  return Object.fromEntries(entries);
}
