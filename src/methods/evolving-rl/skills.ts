// Evolving-RL's skills: reading one from a reply, auditing its text, and finding the tasks to try it on.
import { at, groupBy } from '../../core/arrays.js';
import type { Task } from '../../core/environment.js';
import type { Episode } from '../../core/episode.js';
import { isObject, type JsonObject, tryJson } from '../../core/json.js';
import type { Embedder } from '../../core/model.js';
import { createRandom } from '../../core/random.js';
import { withoutAskedReasoning } from '../../core/reasoning.js';
import { oneLine } from '../../core/text.js';
import { dot } from '../../memory/evidence.js';
import { carriedOver } from '../../memory/lessons/work.js';
import { replyText } from '../lessons.js';

// The full prompt asks for a skill as one JSON object, which the solver is shown as Markdown.

const SECTIONS = {
  metadata: 'About',
  overview: 'Overview',
  when_to_use: 'When to use',
  when_not_to_use: 'When not to use',
  inputs: 'Inputs to identify',
  workflow: 'Workflow',
  decision_rules: 'Decision rules',
  errors: 'Errors',
  output_requirements: 'Output requirements',
};
const FIELDS = ['name', 'description', ...Object.keys(SECTIONS)];
const MAX_DEPTH = 4;

function objectIn(text: string): JsonObject[] {
  const value = tryJson(text);
  return isObject(value) ? [value] : [];
}

/** The outermost balanced braces. One that never closes, as prose may have, hides nothing after it. */
function bracedSpans(text: string): string[] {
  const open: number[] = [];
  const spans: [start: number, end: number][] = [];
  // An escaped quote opens nothing, or each one in a string that never closes would be read to the line's end.
  const token = /[{}]|(?<!\\)"(?:[^"\\\n]|\\.)*"/g;
  for (let match = token.exec(text); match; match = token.exec(text)) {
    if (match[0] === '{') open.push(match.index);
    // Outside braces a quotation mark is prose, and opens no string.
    else if (open.length === 0) token.lastIndex = match.index + 1;
    else if (match[0] === '}') {
      const start = open.pop() ?? 0;
      while ((spans.at(-1)?.[0] ?? -1) > start) spans.pop();
      spans.push([start, token.lastIndex]);
    }
  }
  return spans.map(([start, end]) => text.slice(start, end));
}

/** Of the objects in a reply, the one with the most known fields, then the longest, then the last. */
function bestObject(reply: string): JsonObject | undefined {
  const fenced = [...reply.matchAll(/```(?:json)?(.*?)```/gis)].map(([, block = '']) => block.trim());
  const candidates = [...fenced, ...bracedSpans(reply)].flatMap((text) =>
    objectIn(text).map((fields) => ({
      fields,
      known: FIELDS.filter((name) => name in fields).length,
      size: text.length,
    })),
  );
  return objectIn(reply)[0] ?? candidates.sort((a, b) => a.known - b.known || a.size - b.size).at(-1)?.fields;
}

function inline(value: unknown, depth = 0): string {
  if (typeof value !== 'object') return oneLine(String(value ?? ''));
  if (value === null || depth === MAX_DEPTH) return '';
  const parts = Object.entries(value).flatMap(([key, item]) => {
    const text = inline(item, depth + 1);
    if (text === '') return [];
    return Array.isArray(value) ? text : `${oneLine(key.replaceAll('_', ' '))}: ${text}`;
  });
  return parts.join('; ');
}

/** The skill in a reply, as Markdown, if it has a name and a description. */
export function renderSkill(reply: string): string | undefined {
  const fields = bestObject(reply) ?? {};
  const [name, description] = [fields.name, fields.description].map((text) =>
    typeof text === 'string' ? oneLine(text) : '',
  );
  if (!name || !description) return undefined;
  const sections = Object.entries(SECTIONS).flatMap(([key, heading]) => {
    const items = [fields[key]]
      .flat()
      .map((item) => inline(item))
      .filter(Boolean);
    const lines = items.map((item, index) => `${key === 'workflow' ? `${index + 1}.` : '-'} ${item}`);
    return lines.length > 0 ? `## ${heading}\n\n${lines.join('\n')}` : [];
  });
  return [`# ${name}`, description, ...sections].join('\n\n');
}

/** A skill with no extractor: the feedback on a failure, and of a success as much of its replies as carries over. */
export function rawSkillOf({ calls, feedback }: Pick<Episode, 'calls' | 'feedback'>, won: boolean): string | undefined {
  if (!won) return feedback;
  const replies = calls.map((call) => withoutAskedReasoning(replyText(call)).trim());
  return (replies.length > 1 ? carriedOver(replies) : replies).join(', ');
}

// The audit catches the broken text that an extractor drifts into when its skills are rewarded whatever they say.

const UNPRINTABLE = /[^\P{Cc}\t\r\n]|[\p{Cf}\p{Cs}\p{Co}\p{Cn}\uFFFD]/u;
/** Modifier and combining marks, then small, full-width, half-width and mathematical forms. */
const LOOK_ALIKE =
  /[\u02B0-\u036F]|[\u1AB0-\u1AFF]|[\u1D2C-\u1D6A\u1D9B-\u1DBF]|[\u1DC0-\u1DFF]|[\u20D0-\u20FF]|[\uFE20-\uFE2F]|[\uFE50-\uFE6F\uFF00-\uFFEF\u{1D400}-\u{1D7FF}]/u;
const FOREIGN = /[^\p{ASCII}\p{S}\p{P}\p{Z}]/u;
/** Chinese and Japanese are punctuated with full-width forms. */
const WIDE_PUNCTUATION = /(?=\p{P})[\uFF00-\uFFEF]/gu;

/** Whether `times` copies in a row of some phrase of `length` words make a run, where the phrase is long enough. */
function repeats(words: readonly string[], length: number, times: number, characters: number): boolean {
  let run = 0;
  return words.some((word, index) => {
    run = word === words[index - length] ? run + 1 : 0;
    return run >= length * (times - 1) && words.slice(index + 1 - length, index + 1).join(' ').length >= characters;
  });
}

function hasDominantLine(text: string): boolean {
  const lines = text
    .split('\n')
    .map((line) => line.trim())
    .filter(Boolean);
  return [...groupBy(lines, (line) => line)].some(
    ([line, copies]) => line.length >= 12 && copies.length >= 3 && copies.length * 2 >= lines.length,
  );
}

/** What is wrong with a skill's text, or nothing. */
export function faultOf(skill: string, asciiOnly: boolean): string | undefined {
  // Composed first, so that an accent is judged alike however it was encoded.
  const composed = skill.normalize('NFC');
  const text = asciiOnly ? composed : composed.replace(WIDE_PUNCTUATION, '.');
  const collapsed = oneLine(text);
  const words = collapsed.toLowerCase().split(' ');
  if (collapsed === '') return 'It is empty.';
  if (UNPRINTABLE.test(text) || LOOK_ALIKE.test(text)) return 'It has an invisible or look-alike character.';
  if (asciiOnly && FOREIGN.test(text)) return 'It has a letter outside ASCII.';
  if (/(.)\1{7}/u.test(collapsed)) return 'It repeats a character.';
  if (repeats(words, 1, 8, 1)) return 'It repeats a word.';
  if ([2, 3, 4].some((length) => repeats(words, length, 4, 8))) return 'It repeats a phrase.';
  return hasDominantLine(text) ? 'It repeats a line.' : undefined;
}

/** Whether a skill is only the episode's next move, which is what a model writes that has been taught nothing but to play. */
export function isMove(skill: string, { calls }: Pick<Episode, 'calls'>): boolean {
  // Things are numbered, and a move with another number is no more of a skill.
  const formOf = (text: string): string => oneLine(text).toLowerCase().replace(/\d+/g, '0').replace(/\.$/, '');
  const moves = calls.length > 1 ? calls.flatMap(({ text, choices = [] }) => [text, ...choices]) : [];
  return moves.map(formOf).includes(formOf(skill));
}

/** The tasks of a pool that are like a task, the nearest first, and the one that is least like it. */
interface Relatives {
  near: Task[];
  farthest: Task | undefined;
}

type Retriever = (tasks: readonly Task[], pool: readonly Task[]) => Promise<Relatives[]>;

/** Ids are unique only within a split, so a task of another split is the same one only if its prompt is too. */
const othersIn = (pool: readonly Task[], task: Task): Task[] =>
  pool.filter(({ id, prompt }) => id !== task.id || prompt !== task.prompt);

export const byFamily: Retriever = async (tasks, pool) =>
  tasks.map((task) => {
    const random = createRandom('relatives', task.id);
    const others = othersIn(pool, task);
    const strangers = others.filter(({ family }) => family !== task.family);
    return {
      near: random.shuffle(others.filter(({ family }) => family === task.family)),
      farthest: strangers[random.int(strangers.length)],
    };
  });

/** An embedder's vectors have length 1, so their product is their cosine. A blank prompt has no vector. */
const cosine = (left?: Float32Array, right?: Float32Array): number => (left && right ? dot(left, right) : 0);

/** Each prompt is embedded once, when it is first needed. */
export function bySimilarity(embedder: Embedder): Retriever {
  const vectors = new Map<string, Float32Array>();
  return async (tasks, pool) => {
    const prompts = new Set([...pool, ...tasks].map(({ prompt }) => prompt));
    const fresh = [...prompts].filter((prompt) => prompt.trim() && !vectors.has(prompt));
    const embedded = fresh.length > 0 ? await embedder.embed(fresh) : [];
    for (const [index, prompt] of fresh.entries()) vectors.set(prompt, at(embedded, index));
    const vectorOf = ({ prompt }: Task): Float32Array | undefined => vectors.get(prompt);
    return tasks.map((task) => {
      const near = othersIn(pool, task)
        .map((other) => ({ other, similarity: cosine(vectorOf(task), vectorOf(other)) }))
        .sort((left, right) => right.similarity - left.similarity)
        .map(({ other }) => other);
      return { near, farthest: near.at(-1) };
    });
  };
}
