// Instructions as Markdown, which a person reviews and may edit, and which is read back for serving.
import { z } from 'zod';
import { sum } from '../../core/arrays.js';
import { InputError } from '../../core/errors.js';
import { instructionsOf, isExample, paragraphs, type Rule } from '../../core/instructions.js';
import { tryJson } from '../../core/json.js';
import { gainOf } from '../../core/statistics.js';
import { oneLine } from '../../core/text.js';
import type { Skill } from '../lessons/skill-folders.js';
import { estimateTokens } from '../render.js';

/** What a chat template adds to each message. */
const MESSAGE_TOKENS = 4;

/** An estimate, on the high side, of what the rules add to a prompt. */
export function tokensOf(rules: readonly Rule[]): number {
  const { system, examples } = instructionsOf(rules);
  return estimateTokens(system) + sum(examples.map(({ content }) => estimateTokens(content) + MESSAGE_TOKENS));
}

/** A fence that no line of the text can close. */
function fenced(language: string, lines: readonly string[]): string {
  const fence = '`'.repeat(Math.max(2, ...lines.map((line) => /^[\s+-]*(`*)/.exec(line)?.[1]?.length ?? 0)) + 1);
  return [fence + language, ...lines, fence].join('\n');
}

const lineOf = (rule: Rule): string =>
  isExample(rule) ? JSON.stringify({ user: rule.text, assistant: rule.reply }) : rule.text;

const inOrder = (rules: readonly Rule[]): Rule[] => [
  ...rules.filter((one) => !isExample(one)),
  ...rules.filter(isExample),
];

/** The rules and the examples, under a heading each. */
function listOf(rules: readonly Rule[]): string {
  const [written, examples] = [rules.filter((rule) => !isExample(rule)), rules.filter(isExample)];
  return paragraphs(
    written.length > 0 ? `## Rules\n\n${written.map(({ text }, index) => `${index + 1}. ${text}`).join('\n')}` : '',
    examples.length > 0 ? `## Examples\n\n${fenced('jsonl', examples.map(lineOf))}` : '',
  );
}

function effectsTable(rules: readonly Rule[]): string {
  const signed = (value: number): string => `${value < 0 ? '' : '+'}${value.toFixed(2)}`;
  const rows = inOrder(rules).map((rule, _, all) => {
    const { effects } = rule;
    const number = all.filter((other) => isExample(other) === isExample(rule)).indexOf(rule) + 1;
    const gain = effects.length > 1 && gainOf(effects.map((value) => ({ value })));
    const cells = [
      `${isExample(rule) ? 'Example' : 'Rule'} ${number}`,
      ...[effects, effects.filter((value) => value > 0), effects.filter((value) => value < 0)].map(
        ({ length }) => length,
      ),
      gain ? `${signed(gain.mean)} (${signed(gain.low)} to ${signed(gain.high)})` : 'not measured',
    ];
    return `| ${cells.join(' | ')} |`;
  });
  return ['| | Tasks | Better | Worse | Gain in reward (95% interval) |', '| - | - | - | - | - |', ...rows].join('\n');
}

/** What the instructions are compared with: the prompt that they add to, and any rules that it had already. */
interface Start {
  start?: string;
  before?: readonly Rule[];
  /** The version that had them. */
  since?: string;
}

function diffOf(rules: readonly Rule[], { start, before = [] }: Start): string {
  const [old, now] = [inOrder(before).map(lineOf), inOrder(rules).map(lineOf)];
  return fenced('diff', [
    ...(start ? start.split(/\r\n?|\n/) : []).map((line) => `  ${line}`),
    ...old.map((line) => `${now.includes(line) ? ' ' : '-'} ${line}`),
    ...now.filter((line) => !old.includes(line)).map((line) => `+ ${line}`),
  ]);
}

const TITLE = '# Instructions';

export function instructionsFile(rules: readonly Rule[], start: Start = {}): string {
  if (rules.length === 0) return `${TITLE}\n\n> No rule or example has been kept.\n`;
  const text = paragraphs(
    TITLE,
    `> The rules go at the end of the system prompt, and the examples after it, as turns of the chat. They take about ${tokensOf(rules)} tokens.`,
    listOf(rules),
    '## Measured effects',
    'Each was tried, with it and without it, on the other tasks that were most like it. Those include the tasks on which it was chosen, so the gains are on the high side.',
    effectsTable(rules),
    `## Changes from ${start.since ?? 'the start'}`,
    diffOf(rules, start),
  );
  return `${text}\n`;
}

/** All of them as one skill, for the tasks that `name` stands for. */
export function instructionsSkill(rules: readonly Rule[], name: string): Skill {
  const intent = `Rules and examples that were learnt from the outcomes of tasks in ${JSON.stringify(name)}. Use them for such tasks.`;
  return { intent, lesson: paragraphs(`# Instructions for ${oneLine(name)}`, `> ${intent}`, listOf(rules)) };
}

const example = z.strictObject({ user: z.string().min(1), assistant: z.string().min(1) });
const BULLET = /^\s*(?:[-*+]|\d+[.)])(?:\s+|$)/;
const FENCE = /^\s*(?:```|~~~)/;
/** Front matter, and a comment that opens a line or an item. */
const HIDDEN = /^(?<!\n)---\n[\s\S]*?\n---$|^[ \t]*(?:(?:[-*+]|\d+[.)]) +)?<!--[\s\S]*?-->/gm;
/** A blank line, a quotation or a horizontal line. */
const NOTE = /^\s*(?:$|>|[-*_=]{3,}\s*$)/;

function sectionOf(heading: string): 'examples' | 'report' | 'rules' {
  if (/^examples\b/i.test(heading)) return 'examples';
  return /^(?:measured effects|changes from)\b/i.test(heading) ? 'report' : 'rules';
}

/** Reads the rules and examples of such a file, as a person may have edited it, or of plain text with a rule on each line. */
export function parseInstructions(text: string, file: string): Rule[] {
  const plain = text.replace(/^\uFEFF/, '').replace(/\r\n?/g, '\n');
  const lines = plain.replace(HIDDEN, (hidden) => hidden.replace(/[^\n]/g, '')).split('\n');
  const rules: Rule[] = [];
  let [section, item] = [sectionOf(''), undefined as Rule | undefined];
  for (const [index, line] of lines.entries()) {
    const [open, heading] = [item, /^#+\s+(.*)/.exec(line)?.[1]];
    item = undefined;
    if (heading !== undefined) section = sectionOf(heading);
    if (heading !== undefined || section === 'report' || NOTE.test(line)) continue;
    const where = `Line ${index + 1} of ${file}`;
    const { data } = example.safeParse(tryJson(line));
    if (data) rules.push({ text: data.user, reply: data.assistant, effects: [] });
    else if (section === 'examples') {
      if (!FENCE.test(line)) throw new InputError(`${where} must be an example: {"user": "…", "assistant": "…"}.`);
    } else if (FENCE.test(line) || /^\s*\|/.test(line)) {
      throw new InputError(`${where} is part of a table or a code block. Delete it, or write it as rules in a list.`);
    } else if (open && !BULLET.test(line)) {
      item = Object.assign(open, { text: oneLine(`${open.text} ${line}`) });
    } else {
      rules.push({ text: oneLine(line.replace(BULLET, '')), effects: [] });
      if (BULLET.test(line)) item = rules.at(-1);
    }
  }
  return rules.filter((rule) => rule.text);
}

/** For a file that a person names, which would otherwise do nothing without a word. */
export function requireInstructions(text: string, file: string): Rule[] {
  const rules = parseInstructions(text, file);
  if (rules.length === 0) throw new InputError(`There is no rule in ${file}. Put one on each line.`);
  return rules;
}
