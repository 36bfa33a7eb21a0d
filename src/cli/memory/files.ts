// The commands that move a memory's entries and chats to and from files.

import { existsSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { Readable } from 'node:stream';
import { sum } from '../../core/arrays.js';
import { codeOf, InputError, messageOf } from '../../core/errors.js';
import { counted } from '../../core/text.js';
import { chatToImitate } from '../../memory/chats.js';
import { isSuccess } from '../../memory/evidence.js';
import type { ChatRecord, Memory } from '../../memory/types.js';
import { toOpenAiMessage } from '../../models/hosted/protocol.js';
import { toOpenAiTools } from '../../models/tools.js';
import { makeFolder, PRIVATE_FILE, writeAtomically } from '../../platform/files.js';
import type { CommandContext } from '../context.js';
import { print, printJson } from '../terminal.js';
import { type RecordOptions, readImport, SUCCESS_REWARD } from './records.js';
import { embedderOf, entries, type MemoryFlags, modelOf, urlOf, withMemory } from './store.js';

const ENCODING = 'encoding=';

interface ExportFlags extends MemoryFlags {
  as: 'entries' | 'chat';
  out?: string;
  minReward?: number;
  allScopes?: boolean;
}

export async function importCommand(
  file: string,
  flags: MemoryFlags & Pick<RecordOptions, 'rewardField' | 'correctionField'>,
  context: CommandContext,
): Promise<void> {
  const warn = (message: string): void => context.onProgress({ kind: 'warning', message });
  urlOf(flags);
  const encoding = flags.set?.findLast((given) => given.startsWith(ENCODING))?.slice(ENCODING.length);
  const set = flags.set?.filter((given) => !given.startsWith(ENCODING));
  const records = await readImport(file, { ...flags, choices: flags.choice, encoding, warn });
  const chats = records.filter((record) => 'messages' in record);
  const ownerless = chats.filter(({ unit }) => unit === undefined).length;
  if (ownerless > 0) {
    warn(
      `Chats with no "unit" or "user_id" (${ownerless}) count as the scope's owner's, ` +
        'so users with a `unit` get only their tool steps.',
    );
  }
  const embedder = embedderOf(flags, context);
  // Chats are stored before their lessons are written, which is too late to find that either of these is out of reach.
  await modelOf(flags, context)?.generate({ messages: [{ role: 'user', content: 'Say "ready".' }], maxTokens: 16 });
  await embedder.embed(['ready']);
  const [result, scopes] = await withMemory(
    { ...flags, set },
    context,
    { create: true, embedder },
    async (memory) => [await memory.import(records, { scope: flags.scope }), await memory.scopes()] as const,
  );
  const held = sum(scopes.map((scope) => scope.entries));
  if (held === 0)
    throw new InputError(`Nothing was learnt from ${file}: no chat gave a lesson. Each needs a reply to its task.`);
  if (result.evicted > 0) warn(`To stay within maxEntries, ${entries(result.evicted)} had to go.`);
  if (flags.json) return printJson(result);
  const corrected = chats.filter(({ correct }) => correct !== undefined).length;
  const known = result.duplicates > 0 ? ` Already there: ${result.duplicates}.` : '';
  const added = [
    ...(chats.length < records.length ? [entries(result.entries)] : []),
    ...(chats.length > 0 ? [counted(result.chats, 'chat')] : []),
  ];
  print(`Imported ${added.join(' and ')}.${known} The memory holds ${entries(held)}.`);
  if (corrected > 0) print(`The file has ${counted(corrected, 'correction')}.`);
  else if (chats.some(({ reward }) => !isSuccess(reward, SUCCESS_REWARD)))
    print('No failure has its right answer. If the log has those, import it again with --correction-field NAME.');
}

const isWanted = ({ reward, correct }: ChatRecord, { minReward }: ExportFlags): boolean =>
  correct !== undefined || (minReward === undefined ? isSuccess(reward, SUCCESS_REWARD) : reward >= minReward);

/** A model repeats what it was trained on to anyone, so scopes are pooled only on request. */
async function checkChats(memory: Memory, flags: ExportFlags, { onProgress }: CommandContext): Promise<void> {
  const scopes = new Set<string | undefined>();
  let failures = 0;
  for await (const chat of memory.exportChats({ scope: flags.scope })) {
    if (isWanted(chat, flags)) scopes.add(chat.scope);
    else failures++;
  }
  if (scopes.size > 1 && !flags.allScopes) {
    const problem = `The chats are from ${scopes.size} scopes, such as "${[...scopes].slice(0, 2).join('" and "')}"`;
    const fix = 'Name one with --scope, or pool them with --all-scopes.';
    throw new InputError(`${problem}, and a model trained on them may repeat one's words to another. ${fix}`);
  }
  const message = `Left out ${counted(failures, 'chat')} with a reward of ${SUCCESS_REWARD} or less. --min-reward 0 keeps all.`;
  if (failures > 0 && flags.minReward === undefined) onProgress({ kind: 'note', message });
}

async function* chatLines(memory: Memory, flags: ExportFlags): AsyncGenerator<object> {
  for await (const chat of memory.exportChats({ scope: flags.scope })) {
    const { messages: _, id, correct, tools = {}, ...about } = chat;
    const offered = Object.keys(tools).length > 0 && { tools: toOpenAiTools(tools) };
    const messages = chatToImitate(chat)?.map(({ weight, ...message }) => ({ ...toOpenAiMessage(message), weight }));
    if (messages && isWanted(chat, flags))
      yield {
        messages,
        ...offered,
        ...about,
        ...(correct !== undefined && { reward: 1, corrected: true }),
        recall: id,
      };
  }
}

/** Writes the whole file or none of it. Only its owner may read it, as it holds users' words. */
async function writeLines(out: string, records: Readable): Promise<void> {
  const lines = records.map((record) => `${JSON.stringify(record)}\n`);
  await makeFolder(dirname(out));
  await writeAtomically(out, (draft) => writeFile(draft, lines, PRIVATE_FILE)).catch((error) => {
    const isRefused = ['EACCES', 'EPERM', 'EROFS', 'ENAMETOOLONG'].includes(codeOf(error) ?? '');
    throw isRefused ? new InputError(`Cannot write ${out}: ${messageOf(error)}`) : error;
  });
}

export async function exportCommand(flags: ExportFlags, context: CommandContext): Promise<void> {
  const isChat = flags.as === 'chat';
  if (flags.minReward !== undefined && !isChat) throw new InputError('--min-reward goes with --as chat.');
  if (flags.allScopes && flags.scope !== undefined) throw new InputError('Give either --scope or --all-scopes.');
  const out = flags.out === undefined ? undefined : resolve(flags.out);
  if (out && existsSync(out)) throw new InputError(`${out} already exists. Choose a new file for --out.`);

  let count = 0;
  await withMemory(flags, context, {}, async (memory) => {
    if (isChat) await checkChats(memory, flags, context);
    const records = isChat ? chatLines(memory, flags) : memory.export({ scope: flags.scope });
    const counting = Readable.from(records).filter(() => ++count > 0);
    await (out ? writeLines(out, counting) : counting.forEach(printJson));
  });
  if (count === 0) {
    const least = flags.minReward === undefined ? ` above ${SUCCESS_REWARD}` : ` of ${flags.minReward} or more`;
    const message = isChat ? `No transcript with a reward${least} is still kept.` : 'There are no entries to export.';
    context.onProgress({ kind: 'warning', message });
  }
  if (!out) return;
  if (flags.json) printJson({ path: out, [isChat ? 'chats' : 'entries']: count });
  else print(`Wrote ${isChat ? counted(count, 'chat') : entries(count)} to ${out}`);
}
