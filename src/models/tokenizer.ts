import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { InputError } from '../core/errors.js';
import { fieldsOf, type JsonObject, mapStrings } from '../core/json.js';
import type { Conversation, Message } from '../core/model.js';
import { frameOfReply, turnText } from './assistant-turn.js';
import { type ChatOptions, type ChatTemplate, loadChatTemplate, MARKER } from './chat-template.js';
import { readJson } from './json-files.js';
import { toOpenAiTools, withToolsAsText } from './plain-tools.js';
import { readCalls } from './read-calls.js';
import { loadVocabulary, type Vocabulary } from './vocabulary.js';

/** One assistant turn to imitate: the prompt it follows, and its own tokens. */
interface Demonstration {
  context: number[];
  tokens: number[];
}

export interface Tokenizer {
  /** Adds no special tokens. */
  encode(text: string): number[];
  /** The text of a reply, without stop tokens or special tokens. */
  decode(ids: readonly number[]): string;
  /** The context in which the assistant's next reply is sampled. */
  prompt(messages: readonly Message[], options?: ChatOptions): number[];
  /** Every token that ends a reply. */
  readonly stopTokens: number[];
  /** The stop token that the chat template puts after a reply. */
  readonly endOfTurn: number;
  /** One for each assistant message whose weight is not 0. Its tokens end with `endOfTurn`. */
  demonstrated(conversation: Conversation, options?: Pick<ChatOptions, 'thinking'>): Demonstration[];
}

const isId = (value: unknown): value is number => Number.isInteger(value) && Number(value) >= 0;

/** The ids that the model's configurations give under a key, where each may give one or a list. */
function configuredIds(configs: readonly JsonObject[], key: string): number[] {
  return configs.flatMap((config) => config[key]).filter(isId);
}

/** Older tokenizers, such as GPT-2's, leave it to the model's configuration to name these. */
function namedTokensOf(vocabulary: Vocabulary, configs: readonly JsonObject[]): Record<string, string> {
  const tokens = { ...vocabulary.named };
  for (const name of ['bos_token', 'eos_token']) {
    const [id] = configuredIds(configs, `${name}_id`);
    const token = id === undefined ? undefined : vocabulary.tokenOf(id);
    if (token !== undefined) tokens[name] ??= token;
  }
  return tokens;
}

function closingText(template: ChatTemplate): string {
  return frameOfReply(template, [{ role: 'user', content: 'Hello' }]).tail;
}

/** Whether a template shows the model its tools, and writes a call so that it can be read back from the tokens. */
function speaksTools(template: ChatTemplate, throughTokens: (text: string) => string): boolean {
  const inputSchema = { type: 'object', properties: { city: { type: 'string' }, days: { type: 'integer' } } };
  const described = { forecast: { description: MARKER, inputSchema } };
  const call = { name: 'forecast', arguments: { city: 'Oslo', days: 2 } };
  const question: Message[] = [{ role: 'user', content: 'Hello' }];
  const reply: Message = { role: 'assistant', content: '', toolCalls: [{ id: 'call00001', ...call }] };
  const tools = toOpenAiTools(described);
  try {
    if (!template(question, { tools, open: true }).includes(MARKER)) return false;
    const { toolCalls } = readCalls(throughTokens(turnText(template, question, reply, { tools })), described);
    return isDeepStrictEqual(toolCalls, [call]);
  } catch {
    return false;
  }
}

export async function loadTokenizer(folder: string): Promise<Tokenizer> {
  const read = async (name: string): Promise<JsonObject> => (await readJson(join(folder, name))) ?? {};
  const settings = { ...(await read('special_tokens_map.json')), ...(await read('tokenizer_config.json')) };
  const config = await read('config.json');
  const configs = [await read('generation_config.json'), config, fieldsOf(config.text_config)];

  const vocabulary = await loadVocabulary(folder, settings);
  const { encode } = vocabulary;
  const tokens = namedTokensOf(vocabulary, configs);
  const prefix = vocabulary.prefix.map(vocabulary.tokenOf).join('');
  const own = await loadChatTemplate(folder, settings, { tokens, prefix });
  let hasToolFormat: boolean | undefined;
  const template: ChatTemplate = (messages, options) => {
    if (!options.tools) return own(messages, options);
    hasToolFormat ??= speaksTools(own, (text) => vocabulary.decode(encode(text)));
    if (hasToolFormat) return own(messages, options);
    return own(withToolsAsText(messages, options.tools), { ...options, tools: undefined });
  };

  const closing = closingText(template);
  const closer = encode(closing.trimStart()).slice(0, 1).filter(vocabulary.isAdded);
  const eos = [vocabulary.idOf(tokens.eos_token ?? '')].filter(isId);
  const stopTokens = [...new Set([...closer, ...eos, ...configuredIds(configs, 'eos_token_id')])];
  const [endOfTurn] = stopTokens;
  if (endOfTurn === undefined) {
    throw new InputError(`Nothing ends a reply of ${folder}. Set eos_token in its tokenizer_config.json.`);
  }

  const promptText = (messages: readonly Message[], options: ChatOptions): string => {
    const text = template(messages, { ...options, open: true });
    if (text === '') throw new InputError(`The chat template of ${folder} made an empty prompt. Send a user message.`);
    return text;
  };

  const demonstrate = (before: readonly Message[], reply: Message, options: ChatOptions): Demonstration => {
    const prompt = promptText(before, options);
    const context = encode(prompt);
    const turn = turnText(template, before, reply, options);
    const text = closer.length === 0 && turn.endsWith(closing) ? turn.slice(0, turn.length - closing.length) : turn;
    // Encoded after its prompt where possible, since some tokenizers put a space before text that stands alone.
    const joined = encode(prompt + text);
    const ids = context.every((id, index) => joined[index] === id) ? joined.slice(context.length) : encode(text);
    const end = ids.findIndex((id) => stopTokens.includes(id));
    return { context, tokens: [...(end === -1 ? ids : ids.slice(0, end)), endOfTurn] };
  };

  // Only the template writes markup. Otherwise a message or a tool's result could end its turn and forge the next.
  const asText = <T>(given: T): T => mapStrings(given, vocabulary.asText);

  return {
    encode,
    decode: (ids) => vocabulary.decode(ids.filter((id) => !stopTokens.includes(id))),
    prompt: (messages, options = {}) => encode(promptText(asText(messages), asText(options))),
    stopTokens,
    endOfTurn,
    demonstrated(conversation, { thinking } = {}) {
      const { messages, tools } = asText(conversation);
      return messages.flatMap((message, index) =>
        message.role === 'assistant' && message.weight !== 0
          ? [demonstrate(messages.slice(0, index), message, { tools, thinking })]
          : [],
      );
    },
  };
}
