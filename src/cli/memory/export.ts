// `seasoned export` for a memory in production: its live instructions, and as skills the lessons that anybody may read.
import { resolve } from 'node:path';
import { InputError } from '../../core/errors.js';
import { counted } from '../../core/text.js';
import { instructionsFileOf } from '../../loop/describe.js';
import { DEFAULT_SCOPE } from '../../memory/input.js';
import { instructionsSkill } from '../../memory/instructions/files.js';
import { pooled } from '../../memory/lessons/skill-folders.js';
import { contextOf } from '../../memory/memory.js';
import { writeNew, writeSkills } from '../../runs/export.js';
import type { CommandContext } from '../context.js';
import { print, printJson } from '../terminal.js';
import { type MemoryFlags, withMemory } from './store.js';

type StoreFlags = MemoryFlags & { as: string; out?: string; minReward?: number };

export async function exportStore(flags: StoreFlags, context: CommandContext): Promise<void> {
  const { as, scope = DEFAULT_SCOPE, minReward = 0, json } = flags;
  if (as !== 'instructions' && as !== 'skills') {
    const others = '`seasoned versions export` writes its weights, and `seasoned memory export` its entries and chats';
    throw new InputError(`A memory is exported --as instructions or skills. ${others}.`);
  }
  const out = resolve(flags.out ?? (as === 'skills' ? as : 'instructions.md'));
  const [versions, entries] = await withMemory(flags, context, {}, async (memory) => {
    const { store, settings } = contextOf(memory);
    const seen = as === 'skills' ? await store.ownersView({ scope, successReward: settings.successReward }) : [];
    return [await memory.versions({ scope }), seen] as const;
  });
  const live = versions.find(({ status }) => status === 'live');
  const how = 'A hosted model learns them with `seasoned improve` or `serve --learn`';

  if (as === 'instructions') {
    const file = live && instructionsFileOf(live, versions);
    if (!file) throw new InputError(`The scope "${scope}" has no live instructions. ${how}.`);
    await writeNew(out, file);
    return json ? printJson({ path: out, version: live.id }) : print(`Wrote the instructions of ${live.id} to ${out}`);
  }
  const skills = [
    ...(live?.instructions ? [instructionsSkill(live.instructions.rules, scope)] : []),
    ...pooled(entries).filter(({ utility }) => utility >= minReward),
  ];
  if (skills.length === 0) {
    const lessons = `no lesson that is not a unit's own${minReward > 0 ? `, with a utility of ${minReward} or more` : ''}`;
    throw new InputError(`The scope "${scope}" has ${lessons}, and no live instructions. ${how}.`);
  }
  await writeSkills(out, skills);
  if (json) printJson({ path: out, skills: skills.length });
  else
    print(
      `Wrote ${counted(skills.length, 'skill')} to ${out}. The owner's own lessons are among them, so read them first.`,
    );
}
