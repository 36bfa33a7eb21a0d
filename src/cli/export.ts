import { join, resolve } from 'node:path';
import { InputError } from '../core/errors.js';
import { exportAgent } from '../methods/covolve/export.js';
import { exportChats, exportWeights } from '../runs/export.js';
import { RunFolder } from '../runs/folder.js';
import { exportSkills } from '../runs/skills.js';
import { print, printJson } from './terminal.js';

export interface ExportFlags {
  as: 'peft' | 'skills' | 'jsonl' | 'code';
  out?: string;
  minReward?: number;
  json?: boolean;
}

const NAMES = { peft: 'peft', skills: 'skills', jsonl: 'episodes.jsonl', code: 'agent.mjs' };

export async function exportCommand(path: string, flags: ExportFlags): Promise<void> {
  const run = new RunFolder(path);
  const out = resolve(flags.out ?? join(run.path, 'export', NAMES[flags.as]));
  if (flags.as === 'jsonl') {
    const chats = await exportChats(run, out, flags.minReward);
    return flags.json ? printJson({ path: out, chats }) : print(`Wrote ${chats} chats to ${out}`);
  }
  if (flags.as === 'skills') {
    const skills = await exportSkills(run, out, flags.minReward);
    return flags.json
      ? printJson({ path: out, skills })
      : print(`Wrote ${skills} ${skills === 1 ? 'skill' : 'skills'} to ${out}`);
  }
  if (flags.minReward !== undefined) throw new InputError('--min-reward goes with --as jsonl or skills.');
  if (flags.as === 'code') {
    const policies = await exportAgent(run, out);
    return flags.json
      ? printJson({ path: out, policies })
      : print(`Wrote the agent to ${out}. Read it before you run it.`);
  }
  const kind = await exportWeights(run, out);
  const what = kind === 'adapter' ? 'a PEFT adapter' : 'a whole Transformers model, as this run trained every weight,';
  return flags.json ? printJson({ path: out, kind }) : print(`Wrote ${what} to ${out}`);
}
