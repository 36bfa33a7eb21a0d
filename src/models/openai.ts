import type { GenerateRequest, Model, Reply } from '../core/model.js';
import type { OnProgress } from '../core/progress.js';
import { askWithChoices } from './listed-choices.js';
import { type EndpointOptions, openAiEndpoint } from './openai-endpoint.js';
import { errorText, overrunsContext, readReply, refusedField, requestBody } from './openai-protocol.js';
import { withRetries } from './retry.js';

export interface OpenAiOptions extends EndpointOptions {
  /** Hears a warning when the server refuses a sampling setting, which is then left out. */
  onProgress?: OnProgress;
}

/** A model behind any server that speaks OpenAI's chat completions protocol. */
export function openAiModel(options: OpenAiOptions): Model {
  const { name } = options;
  const { post, failure } = openAiEndpoint('chat/completions', options);
  /** Learned from the server's errors, and kept so that each is paid for once. */
  const refused = new Set<string>();

  function leaveOut(field: string): void {
    // The other two are made up for: `max_tokens` has a newer name, and `stop` is applied to the reply.
    if (!refused.has(field) && field !== 'max_tokens' && field !== 'stop') {
      const instead = field === 'tools' ? 'they are described in the prompt' : 'its own default applies';
      const message = `The server refuses "${field}" for ${name}, so ${instead}.`;
      options.onProgress?.({ kind: 'warning', message });
    }
    refused.add(field);
  }

  async function attempt(request: GenerateRequest): Promise<Reply> {
    const body = requestBody(name, request, refused);
    const { response, text } = await post(body, request.signal);
    const reply = response.ok ? readReply(text, request) : undefined;
    if (reply) return reply;

    const error = errorText(text);
    const field = [400, 422].includes(response.status) && !overrunsContext(error) && refusedField(error, body);
    if (!field) throw failure(response, error);
    leaveOut(field);
    return attempt(request);
  }

  return {
    name: `openai:${name}`,
    generate: (request) =>
      askWithChoices(request, (listed) => withRetries(() => attempt(listed), { ...options, signal: request.signal })),
  };
}
