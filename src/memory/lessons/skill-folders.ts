// The Agent Skills format: one folder a skill, holding a SKILL.md of YAML front matter and Markdown.
import { parse, stringify } from 'yaml';
import { z } from 'zod';
import { groupBy, sum } from '../../core/arrays.js';
import { InputError, messageOf } from '../../core/errors.js';
import { abridge, clip, oneLine } from '../../core/text.js';
import type { Entry } from '../types.js';
import { parseRecord } from './text.js';

export const SKILL_FILE = 'SKILL.md';
const VERSION = '1';
/** Short of the format's 64, to leave room for a number. */
const NAME_LENGTH = 56;
const DESCRIPTION_LENGTH = 1024;

/** A lesson with what is known of its worth. */
export type Skill = Pick<Entry, 'intent' | 'lesson'> & Partial<Pick<Entry, 'utility' | 'outcomes'>>;
type Measured = Required<Skill>;
/** With the tasks that it was written for, the most useful first. */
export type Exported = Skill & { tasks?: string[] };

/** A record such as "Correct answer: refund" says nothing without its tasks, so its skill opens with a few of them. */
const CASES = { opening: 'This is how tasks like these went:', most: 8, characters: 300 };
const LISTED_CASES = new RegExp(String.raw`^${CASES.opening}\n\n(?:- ".*"\n)+\n`);

function bodyOf({ intent, lesson, tasks = [intent] }: Exported): string {
  if (!parseRecord(lesson)) return lesson;
  const lines = tasks
    .slice(0, CASES.most)
    .map((task) => `- ${JSON.stringify(abridge(oneLine(task), CASES.characters))}`);
  return `${CASES.opening}\n\n${lines.join('\n')}\n\n${lesson}`;
}

/** One skill for each text, most useful first, with the outcomes of all the tasks that it was written for. */
export function pooled(entries: readonly Measured[]): (Measured & Exported)[] {
  const weightOf = ({ outcomes }: Measured): number => Math.max(outcomes, 1);
  const skills = [...groupBy(entries, ({ lesson }) => lesson)].map(([lesson, copies]) => ({
    lesson,
    intent: copies.reduce((best, copy) => (copy.utility > best.utility ? copy : best)).intent,
    tasks: [...new Set(copies.toSorted((left, right) => right.utility - left.utility).map(({ intent }) => intent))],
    utility: sum(copies.map((copy) => copy.utility * weightOf(copy))) / sum(copies.map(weightOf)),
    outcomes: sum(copies.map(({ outcomes }) => outcomes)),
  }));
  return skills.sort((left, right) => right.utility - left.utility || right.outcomes - left.outcomes);
}

function slugOf(text: string): string {
  const words = text
    .normalize('NFKD')
    .replace(/\p{M}/gu, '')
    .toLowerCase()
    .match(/[a-z\d]+/g) ?? ['skill'];
  const slug = words.join('-').slice(0, NAME_LENGTH).replace(/-$/, '');
  // Windows cannot make folders of these names.
  return /^(con|prn|aux|nul|com\d|lpt\d)$/.test(slug) ? `${slug}-skill` : slug;
}

/** Each skill's folder name and the text of its file. A lesson that opens with a heading is named by it. */
export function skillFiles(skills: readonly Exported[]): Map<string, string> {
  const files = new Map<string, string>();
  for (const skill of skills) {
    const { intent, lesson, utility, outcomes } = skill;
    const [, title, summary] = /^# (.+)\n\n([^#\s].*)/.exec(lesson) ?? [];
    const slug = slugOf(title ?? intent);
    let name = slug;
    for (let copy = 2; files.has(name); copy++) name = `${slug}-${copy}`;
    const description = clip(oneLine(summary ?? `Use for tasks like this one: ${intent}`), DESCRIPTION_LENGTH);
    const metadata = {
      'seasoned-format': VERSION,
      task: intent,
      utility: utility?.toFixed(3),
      outcomes: outcomes?.toString(),
    };
    // Quoted on one line each, so that every YAML reader takes them as text. Some split the file at any "---".
    const style = { defaultStringType: 'QUOTE_DOUBLE', defaultKeyType: 'PLAIN', doubleQuotedAsJSON: true } as const;
    const header = stringify({ name, description, metadata }, style).replaceAll('---', '--\\x2d');
    files.set(name, `---\n${header}---\n\n${bodyOf(skill)}\n`);
  }
  return files;
}

const optional = <T extends z.ZodType>(schema: T) => schema.optional().catch(undefined);
const filled = z.string().trim().min(1);
/** Other authors' metadata may use these keys for something else, and is then passed over. */
const frontMatter = z.object({
  description: filled,
  metadata: optional(
    z.object({
      'seasoned-format': optional(filled),
      task: optional(filled),
      utility: optional(filled.transform(Number).pipe(z.number().min(0).max(1))),
      outcomes: optional(filled.transform(Number).pipe(z.int().min(0))),
    }),
  ),
});

/** Reads anyone's skill. It is found by the task that it was written for, or else by its description. */
export function parseSkill(text: string, file: string): Skill {
  const [, header, body = ''] = /^\s*---[ \t]*\n(.*?)\n---[ \t]*(?:\n(.*))?$/s.exec(text.replace(/\r\n?/g, '\n')) ?? [];
  if (header === undefined) throw new InputError(`${file} must open with YAML front matter between two lines of ---.`);
  let fields: unknown;
  try {
    fields = parse(header, { schema: 'failsafe', logLevel: 'error' });
  } catch (error) {
    const cause = messageOf(error).split(':\n')[0];
    throw new InputError(`The front matter of ${file} is not YAML: ${cause}. Put text that has a colon in quotes.`);
  }
  const { data } = frontMatter.safeParse(fields);
  if (!data) throw new InputError(`The front matter of ${file} needs a description, which says when to use it.`);
  const { 'seasoned-format': version, task, ...worth } = data.metadata ?? {};
  const lesson = body.trim() || data.description;
  if (version === undefined) return { intent: data.description, lesson };
  if (version !== VERSION)
    throw new InputError(`${file} has format ${version}, from a newer Seasoned. Upgrade to read it.`);
  return { intent: task ?? data.description, lesson: lesson.replace(LISTED_CASES, ''), ...worth };
}
