import { callId } from '../core/call-text.js';
import type { ModelCall, Rehearsal } from '../core/episode.js';
import type { GenerateRequest, Message, Reply, ToolCall } from '../core/model.js';
import { deriveSeed } from '../core/random.js';
import { readCalls } from '../models/read-calls.js';
import type { Attempt, Stage, Understudy } from './attempt.js';
import { checkRequest } from './checks.js';
import { guide } from './guidance.js';

interface ModelWatcher {
  /** Sends a finished request to the model. */
  send(request: GenerateRequest): Promise<Reply>;
  /** How many of the environment's calls have been answered. */
  answered(): number;
  abandon(why: string): void;
}

/** Turns an environment's requests into recorded calls: with the method's guidance, seeds and understudies. */
export class RecordedModel {
  readonly rehearsals: Rehearsal[] = [];
  readonly imagine: Understudy['imagine'];
  readonly #understudies: Understudy[];
  readonly #ids = new Set<string>();
  #asked = 0;
  /** The tool messages of the first request. Any others are this episode's own. */
  #given: Set<string> | undefined;

  constructor(
    private readonly stage: Stage,
    private readonly attempt: Attempt,
    /** Names the episode within its step. */
    private readonly name: readonly (string | number)[],
    private readonly watcher: ModelWatcher,
  ) {
    const backstage = { ask: this.#rehearse.bind(this), abandon: watcher.abandon };
    this.#understudies = (attempt.understudies ?? []).map((create) => create(backstage));
    this.imagine = this.#understudies.find(({ imagine }) => imagine)?.imagine;
  }

  async answer(given: GenerateRequest, index: number): Promise<ModelCall> {
    const request = checkRequest(given);
    const { guidance, replace } = this.attempt;
    const { environment, settings } = this.stage;
    const messages = this.#marked(request.messages);
    const replaced = replace ? environment.replaceable?.({ settings }) : undefined;
    const asked = { ...request, messages: guidance ? guide(messages, guidance, replaced) : messages };
    const call = await (this.#understudies.length > 0 ? this.#understudied(asked) : this.#sample(asked, [index]));
    return { ...call, messages, sent: call.sent ?? (call.messages === messages ? undefined : call.messages) };
  }

  #marked(messages: readonly Message[]): readonly Message[] {
    if (!this.imagine) return messages;
    const keyOf = ({ toolCallId, content }: Message): string => JSON.stringify([toolCallId, content]);
    const given = this.#given ?? new Set(messages.filter(({ role }) => role === 'tool').map(keyOf));
    this.#given = given;
    const isOwn = (message: Message): boolean => message.role === 'tool' && !given.has(keyOf(message));
    return messages.map((message) => (isOwn(message) ? { ...message, imagined: true } : message));
  }

  async #understudied(request: GenerateRequest): Promise<ModelCall> {
    const through = (depth: number, passed: GenerateRequest): Promise<ModelCall> =>
      this.#understudies[depth]?.reply(passed, (next) => through(depth + 1, next)) ??
      this.#rehearse('candidate', passed);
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
      temperature: request.temperature ?? sampling?.temperature,
      topP: request.topP ?? sampling?.topP,
      topK: request.topK ?? sampling?.topK,
      maxTokens: request.maxTokens ?? sampling?.maxTokens ?? this.stage.limits.maxTokens,
      seed: request.seed ?? deriveSeed(...this.stage.seed, ...this.name, ...seed),
    });
    const { text, toolCalls } = tools && mayCall && !reply.toolCalls?.length ? readCalls(reply.text, tools) : reply;
    const calls = toolCalls?.length ? { toolCalls: toolCalls.map((call) => this.#withId(call)) } : {};
    return { messages, choices, ...(tools && { tools }), ...reply, text, ...calls };
  }

  #withId(call: ToolCall): ToolCall {
    const id = call.id && !this.#ids.has(call.id) ? call.id : callId(this.#ids.size + 1);
    this.#ids.add(id);
    return { ...call, id };
  }
}
