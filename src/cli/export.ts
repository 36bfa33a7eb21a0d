// `seasoned export`: writes one of a run's artifacts, or its training episodes, in a form that other tools read.
import { statSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { InputError } from '../core/errors.js';
import { counted } from '../core/text.js';
import type { GgufOptions } from '../models/gguf/index.js';
import { isPostgres } from '../platform/postgres.js';
import {
  exportChats,
  exportGguf,
  exportOnnx,
  exportSkills,
  exportText,
  exportWeights,
  exportWrapper,
} from '../runs/export.js';
import { RunFolder } from '../runs/folder/folder.js';
import type { CommandContext } from './context.js';
import { print, printJson } from './terminal.js';

interface ExportFlags {
  as: 'peft' | 'gguf' | 'skills' | 'instructions' | 'jsonl' | 'code' | 'onnx' | 'gymnasium';
  out?: string;
  scope?: string;
  minReward?: number;
  precision?: GgufOptions['precision'];
  json?: boolean;
}

const FILES: Partial<Record<ExportFlags['as'], string>> = {
  jsonl: 'episodes.jsonl',
  gguf: 'model.gguf',
  onnx: 'controller.onnx',
  gymnasium: 'evolved_reward.py',
};

export async function exportCommand(path: string, flags: ExportFlags, context: CommandContext): Promise<void> {
  const [{ as, out: given, minReward, precision, json }, { onProgress }] = [flags, context];
  if (minReward !== undefined && as !== 'jsonl' && as !== 'skills') {
    throw new InputError('--min-reward goes with --as jsonl or skills.');
  }
  if (precision !== undefined && as !== 'gguf') throw new InputError('--precision goes with --as gguf.');
  if (isPostgres(path) || /^file:/i.test(path) || statSync(path, { throwIfNoEntry: false })?.isFile())
    return (await import('./memory/export.js')).exportStore({ ...flags, memory: path }, context);
  if (flags.scope !== undefined) throw new InputError(`--scope is for a memory's file or URL, and ${path} is none.`);
  const run = new RunFolder(path);
  const outFor = (name: string): string => resolve(given ?? join(run.path, 'export', name));
  const out = outFor(FILES[as] ?? as);
  const step = as === 'jsonl' ? undefined : (await run.resultCheckpoint())?.state.spent.steps;
  const report = (result: object, text: string): void => (json ? printJson({ path: out, ...result }) : print(text));

  if (as === 'jsonl') {
    const chats = await exportChats(run, out, minReward);
    report({ chats }, `Wrote ${chats} chats to ${out}`);
  } else if (as === 'skills') {
    const skills = await exportSkills(run, out, minReward);
    report({ step, skills }, `Wrote ${counted(skills, 'skill')} to ${out}, from step ${step}`);
  } else if (as === 'peft') {
    const kind = await exportWeights(run, out, onProgress);
    const what =
      kind === 'adapter' ? 'a PEFT adapter' : 'a whole Transformers model, as this run trained every weight,';
    report({ step, kind }, `Wrote ${what} to ${out}, from step ${step}`);
  } else if (as === 'gguf') {
    await exportGguf(run, { out, precision, onProgress });
    report({ step }, `Wrote the whole model to ${out}, from step ${step}`);
  } else if (as === 'onnx') {
    await exportOnnx(run, out);
    report({ step }, `Wrote the controller to ${out}, from step ${step}`);
  } else if (as === 'gymnasium') {
    await exportWrapper(run, out);
    report({ step }, `Wrote the reward to ${out}, from step ${step}. It needs: pip install gymnasium quickjs-ng`);
  } else {
    const written = await exportText(run, as === 'code' ? 'program' : as, outFor);
    const advice = `Read it before you ${as === 'code' ? 'run' : 'use'} it.`;
    report({ step, ...written }, `Wrote ${written.path}, from step ${step}. ${advice}`);
  }
}
