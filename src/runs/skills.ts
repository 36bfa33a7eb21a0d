// Skills: the store that finds the one for a task, and folders of Agent Skills read into it.
import { existsSync } from 'node:fs';
import { basename, join } from 'node:path';
import { InputError } from '../core/errors.js';
import type { OnProgress } from '../core/progress.js';
import { counted, fill } from '../core/text.js';
import { readText } from '../data/text.js';
import { compactPrompts } from '../environments/compact-prompts.js';
import { parseSkill, SKILL_FILE, type Skill } from '../memory/lessons/skill-folders.js';
import { openMemory } from '../memory/open.js';
import { redact } from '../memory/privacy/redact.js';
import type { Memory, SearchResult } from '../memory/types.js';
import { digestOf } from '../memory/units.js';
import { type EmbedderSource, toEmbedder } from '../models/open.js';
import { namesIn } from '../platform/files.js';
import type { OpenSearchable } from './memory.js';

/** Every lesson here did well somewhere, so fitting the task counts for more than a higher utility. */
export const SKILL_RANKING = { show: 1, utilityWeight: 0.2, maxTokens: 100_000 };

/** Lessons that have proved useful, in a Seasoned memory. */
export class SkillStore {
  private constructor(private readonly memory: Memory) {}

  /** With no path it stores nothing, and so has nothing to redact. */
  static async open(
    path: string | undefined,
    embedder: EmbedderSource | undefined,
    onProgress?: OnProgress,
  ): Promise<SkillStore> {
    const memory = await openMemory({
      ...(path === undefined ? { url: ':memory:', redact: false } : { url: path }),
      embedder: toEmbedder(embedder, { onProgress }),
      settings: SKILL_RANKING,
      deadlineMs: Number.POSITIVE_INFINITY,
    });
    return new SkillStore(memory);
  }

  async keep(skills: readonly Skill[]): Promise<void> {
    const usable = skills.filter(({ intent, lesson }) => intent.trim() && lesson.trim());
    if (usable.length === 0) return;
    const source = { kind: 'episode' };
    await this.memory.import(usable.map((skill) => ({ ...skill, id: digestOf(skill.intent, skill.lesson), source })));
  }

  /** `text` is the bare lesson that fits best, or empty. */
  async search(prompt: string, exceptOwn = false): Promise<SearchResult> {
    const found = prompt.trim() ? await this.memory.search(prompt, { exceptOwn }) : { entries: [] };
    return { ...found, text: found.entries[0]?.lesson ?? '' };
  }

  copyTo(path: string): Promise<void> {
    return this.memory.copyTo(path);
  }

  close(): Promise<void> {
    return this.memory.close();
  }
}

/** How many folders down a skill may be. It also ends a loop of links. */
const MOST_DEPTH = 4;
const NOT_SEARCHED = ['.git', 'node_modules'];

const isSkillFile = (name: string): boolean => name.toLowerCase() === SKILL_FILE.toLowerCase();

/** A skill's own folders are not searched, as they hold its resources. */
async function skillFilesIn(folder: string, depth = 0): Promise<string[]> {
  const names = (await namesIn(folder).catch(() => [])).filter((name) => !NOT_SEARCHED.includes(name)).sort();
  const own = names.filter(isSkillFile);
  if (own.length > 0 || depth === MOST_DEPTH) return own.map((name) => join(folder, name));
  return (await Promise.all(names.map((name) => skillFilesIn(join(folder, name), depth + 1)))).flat();
}

/** Of one skill's file or folder, or of a folder above any number of those. */
async function skillFilesAt(path: string): Promise<string[]> {
  if (!existsSync(path)) throw new InputError(`There is no skills folder ${path}. Check the path.`);
  const files = isSkillFile(basename(path)) ? [path] : await skillFilesIn(path);
  if (files.length > 0) return files;
  throw new InputError(`${path} holds no folder with a ${SKILL_FILE}. Make some with \`seasoned export --as skills\`.`);
}

export async function readSkills(path: string): Promise<Skill[]> {
  const skills: Skill[] = [];
  for (const file of await skillFilesAt(path)) skills.push(parseSkill(await readText(file), file));
  return skills;
}

/** A single line is shown as the compact prompts show it, which is what a model trained on those expects. */
const asGuidance = (lesson: string): string =>
  fill(lesson.includes('\n') ? 'This skill may help:\n<skill>\n{lesson}\n</skill>' : compactPrompts.guidance, {
    lesson,
  });

/** Finds the skill that best fits each task. */
export async function openSkills(
  path: string,
  embedder: EmbedderSource | undefined,
  onProgress: OnProgress,
): Promise<OpenSearchable> {
  const skills = await readSkills(path);
  const store = await SkillStore.open(undefined, embedder, onProgress);
  // An exported skill's task is usually redacted, and a task must still be known as its own.
  await store.keep(skills.map((skill) => ({ ...skill, intent: redact(skill.intent) }))).catch(async (error) => {
    await store.close();
    throw error;
  });
  onProgress({ kind: 'note', message: `Read ${counted(skills.length, 'skill')} from ${path}` });
  return {
    async search(task, options) {
      const found = await store.search(redact(task), options?.exceptOwn);
      return { ...found, text: found.text && asGuidance(found.text) };
    },
    close: () => store.close(),
  };
}
