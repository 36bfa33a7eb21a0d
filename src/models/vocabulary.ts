import { join } from 'node:path';
import { Tokenizer } from '@huggingface/tokenizers';
import { InputError, messageOf } from '../core/errors.js';
import { fieldsOf, isObject, itemsOf, type JsonObject } from '../core/json.js';
import { readJson } from './json-files.js';
import { literally } from './patterns.js';

/** Text to ids and back, as a model's tokenizer.json lays down. */
export interface Vocabulary {
  encode(text: string): number[];
  /** Marks the special tokens in a text, so that `encode` spells them out as ordinary characters. */
  asText(text: string): string;
  /** Leaves out special tokens, and ids that stand for nothing. */
  decode(ids: readonly number[]): string;
  idOf(token: string): number | undefined;
  tokenOf(id: number): string | undefined;
  /** Whether a token is matched whole, as markup is, and not built by merges. */
  isAdded(id: number): boolean;
  /** Tokens by their names in chat templates, such as `eos_token`. */
  named: Record<string, string>;
  /** What the tokenizer puts before any text: a BOS token, or nothing. */
  prefix: number[];
}

/** The part of the library that we use. Its own declarations do not resolve under Node's module rules. */
interface Backend {
  encode(text: string, options: { add_special_tokens: boolean }): { ids: number[] };
  decode(ids: number[], options: { clean_up_tokenization_spaces: boolean }): string;
  token_to_id(token: string): number | undefined;
  id_to_token(id: number): string | undefined;
}

/** No token reaches across this. Unicode keeps these two code points for a program's own use. */
const SEAM = '\uFDD0\uFDD1';

const BYTE_LEVEL_WORDS = String.raw`'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`;

const splitOn = (Regex: string) => ({ type: 'Split', pattern: { Regex }, behavior: 'Isolated', invert: false });

/**
 * The library's Digits and ByteLevel steps use JavaScript's `\d` and `\s`, which differ from the original's on
 * characters such as ², U+0085 and U+FEFF. Its Split step translates patterns faithfully, so that does their splitting.
 */
function withExactSplits(step: unknown): unknown {
  if (!isObject(step)) return step;
  if (step.type === 'Sequence') return { ...step, pretokenizers: itemsOf(step.pretokenizers).map(withExactSplits) };
  if (step.type === 'Digits') return splitOn(step.individual_digits ? '\\p{N}' : '\\p{N}+');
  if (step.type !== 'ByteLevel' || step.use_regex === false || step.add_prefix_space) return step;
  return { type: 'Sequence', pretokenizers: [splitOn(BYTE_LEVEL_WORDS), { ...step, use_regex: false }] };
}

/** A token is saved either as its text or as an object with `content`. */
function textOf(token: unknown): string | undefined {
  const text = isObject(token) ? token.content : token;
  return typeof text === 'string' ? text : undefined;
}

function namedTokens(settings: JsonObject): Record<string, string> {
  const entries = Object.entries({ ...settings, ...fieldsOf(settings.extra_special_tokens) });
  return Object.fromEntries(
    entries.flatMap(([name, token]) => {
      const text = name.endsWith('_token') ? textOf(token) : undefined;
      return text ? [[name, text]] : [];
    }),
  );
}

/** `settings` is the folder's tokenizer_config.json, which may add tokens to those of tokenizer.json. */
export async function loadVocabulary(folder: string, settings: JsonObject): Promise<Vocabulary> {
  const path = join(folder, 'tokenizer.json');
  const saved = await readJson(path);
  if (!saved) throw new InputError(`There is no ${path}. Write it with the tokenizer's save_pretrained.`);

  const added = new Map(itemsOf(saved.added_tokens).map((token) => [Number(fieldsOf(token).id), fieldsOf(token)]));
  for (const [id, token] of Object.entries(fieldsOf(settings.added_tokens_decoder))) {
    added.set(Number(id), { ...fieldsOf(token), id: Number(id) });
  }
  let backend: Backend;
  try {
    const changes = { added_tokens: [...added.values()], pre_tokenizer: withExactSplits(saved.pre_tokenizer) };
    backend = new Tokenizer({ ...saved, ...changes }, {});
  } catch (error) {
    throw new InputError(
      `Cannot use ${path}: ${messageOf(error)}. Write it again with the tokenizer's save_pretrained.`,
    );
  }

  const named = namedTokens(settings);
  const listed = [...itemsOf(settings.additional_special_tokens), ...itemsOf(settings.extra_special_tokens)];
  const flagged = [...added.values()].filter((token) => token.special);
  const special = new Set([...Object.values(named), ...listed, ...flagged].map(textOf));
  const isText = (id: number): boolean => {
    const token = backend.id_to_token(id);
    return token !== undefined && !special.has(token);
  };
  const encode = (text: string): number[] =>
    text.split(SEAM).flatMap((part) => backend.encode(part, { add_special_tokens: false }).ids);
  const markup = [...special].flatMap((token) => (token ? [literally(token)] : []));
  const startOfMarkup = new RegExp(`(?=${markup.join('|') || '(?!)'}).`, 'gsu');
  const framed = backend.encode('a', { add_special_tokens: true }).ids;

  return {
    encode,
    asText: (text) => text.replace(startOfMarkup, `$&${SEAM}`),
    decode(ids) {
      const kept = ids.filter(isText);
      return kept.length === 0 ? '' : backend.decode(kept, { clean_up_tokenization_spaces: false });
    },
    idOf: (token) => backend.token_to_id(token),
    tokenOf: (id) => backend.id_to_token(id),
    isAdded: (id) => added.has(id),
    named,
    prefix: framed.slice(0, Math.max(framed.indexOf(encode('a')[0] ?? -1), 0)),
  };
}
