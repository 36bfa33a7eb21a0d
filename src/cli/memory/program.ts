// The usage and flags of the commands that work on a memory. Each command is imported when it runs.
import { type Command, Option } from 'commander';
import type { CommandContext } from '../context.js';
import { count, filled, numeric, precisionOption, repeatedFilled, whole } from '../flags.js';

const share = numeric('a number from 0 to 1', (value) => value >= 0 && value <= 1);

const options = {
  scope: () => new Option('--scope <scope>', 'whose memory (default: "default")').argParser(filled),
  onlyScope: () => new Option('--scope <scope>', 'only this scope (default: all)').argParser(filled),
  unit: () => new Option('--unit <unit>', "the person that it is for (default: the scope's owner)").argParser(filled),
  alsoRead: () => new Option('--also-read <scope>', 'read this scope too; may be repeated').argParser(repeatedFilled),
  embedder: () => new Option('--embedder <embedder>', 'all-MiniLM-L6-v2 (the default), or openai:<name>'),
  model: () => new Option('--model <model>', 'openai:<name>, to write lessons (default: a compact record)'),
  baseUrl: () => new Option('--base-url <url>', 'the server of an openai: embedder or model'),
  limit: () => new Option('--limit <n>', 'at most this many').argParser(count),
  set: () => new Option('--set <key=value>', 'change a memory setting; may be repeated').argParser(repeatedFilled),
  json: () => new Option('--json', 'print JSON alone on standard output'),
};

const embedding = ['embedder', 'baseUrl'] as const;

function addCommand(
  parent: Command,
  usage: string,
  description: string,
  shared: (keyof typeof options)[],
  isDefault = false,
): Command {
  const added = parent.command(usage, { isDefault }).description(description);
  added.addOption(new Option('--memory <url>', 'the store: a path, or a postgres:// URL').env('SEASONED_MEMORY'));
  for (const option of shared) added.addOption(options[option]());
  return added;
}

export function addMemoryCommands(program: Command, context: CommandContext): void {
  const memory = program.command('memory').description("look into, change, move and measure an agent's memory");
  const command = (usage: string, description: string, shared: (keyof typeof options)[]): Command =>
    addCommand(memory, usage, description, [...shared, 'json']);
  const commands = () => import('./commands.js');
  const files = () => import('./files.js');

  command('list', 'list entries', ['onlyScope', 'limit'])
    .addOption(
      new Option('--order <order>', 'which come first (default: oldest)').choices([
        'oldest',
        'newest',
        'most-useful',
        'least-useful',
      ]),
    )
    .option('--offset <n>', 'skip this many', whole)
    .action(async (flags) => (await commands()).listCommand(flags, context));

  const searching = ['scope', 'unit', 'alsoRead', ...embedding, 'set', 'limit'] as const;
  command('search <task>', 'show what a recall would, and change nothing', [...searching])
    .option('--choice <answer>', 'one of the answers to suggest from; repeat it for each', repeatedFilled)
    .action(async (task, flags) => (await commands()).searchCommand(task, flags, context));

  command('add <intent> <lesson>', 'add a lesson, with the task that it is for', ['scope', ...embedding, 'set'])
    .option('--unit <unit>', 'show it to this person alone (default: everybody in the scope)', filled)
    .option('--pin', 'pin it as well')
    .action(async (intent, lesson, flags) => (await commands()).addCommand(intent, lesson, flags, context));

  command('pin <id>', 'show an entry first, whatever its outcomes, and never withhold it', ['scope']).action(
    async (id, flags) => (await commands()).pinCommand(id, true, flags, context),
  );

  command('unpin <id>', 'let outcomes decide on an entry again', ['scope']).action(async (id, flags) =>
    (await commands()).pinCommand(id, false, flags, context),
  );

  command('share [id]', 'show an entry whole to everybody in its scope', ['scope'])
    .option('--all', 'every entry that has no unit')
    .action(async (id, flags) => (await commands()).shareCommand(id, flags, context));

  command('forget [id]', 'erase an entry, a unit or a scope for good', [])
    .option('--scope <scope>', 'where (default: "default" for an entry, all scopes for a unit)', filled)
    .option('--unit <unit>', 'everything from this person', filled)
    .option('--all', 'everything in --scope')
    .action(async (id, flags) => (await commands()).forgetCommand(id, flags, context));

  command('rewind <date>', 'take back what a scope has learnt since a date, as in 2026-03-01', ['scope']).action(
    async (date, flags) => (await commands()).rewindCommand(date, flags, context),
  );

  command('export', 'write entries, or rewarded chats, as JSONL', ['onlyScope'])
    .addOption(new Option('--as <format>', 'what to write').choices(['entries', 'chat']).default('entries'))
    .option('--min-reward <r>', 'for chat: leave out those below this (default: keep those above 0.5)', share)
    .option('--all-scopes', 'for chat: pool the chats of several scopes')
    .option('--out <file>', 'where to write (default: standard output)', filled)
    .action(async (flags) => (await files()).exportCommand(flags, context));

  command('import <file>', 'read an export, lessons, or logged chats with outcomes', [...embedding, 'model', 'set'])
    .option('--scope <scope>', 'put everything here (default: where each record says)', filled)
    .option('--reward-field <name>', "the field with a chat's outcome (default: reward, score or success)", filled)
    .option('--correction-field <name>', 'the field with its right answer (default: correction or correct)', filled)
    .option('--choice <answer>', 'one of the answers that the agent picked from; repeat it for each', repeatedFilled)
    .action(async (file, flags) => (await files()).importCommand(file, flags, context));

  command('report', 'show the lift over the control group, and the most and least useful entries', ['onlyScope'])
    .option('--limit <n>', 'entries in each list (default 5)', count)
    .option('--since <date>', 'leave out earlier recalls, as in 2026-03-01', filled)
    .action(async (flags) => (await commands()).reportCommand(flags, context));

  command('calibrate', "set a scope's similarity threshold from its entries", ['scope', ...embedding]).action(
    async (flags) => (await commands()).calibrateCommand(flags, context),
  );

  command('reembed', 'embed every entry again, to change embedder', [...embedding]).action(async (flags) =>
    (await commands()).reembedCommand(flags, context),
  );

  command('copy <destination>', 'copy the whole store to a postgres:// URL or a new file, to move it', []).action(
    async (destination, flags) => (await commands()).copyCommand(destination, flags, context),
  );

  addCommand(program, 'mcp', 'serve a memory over MCP on stdio', ['alsoRead', ...embedding, 'model', 'set'])
    .option('--scope <scope>', 'keep every tool within this scope (default: each call may name one)', filled)
    .action(async (flags) => (await import('./mcp.js')).mcpCommand(flags, context));
}

export function addLoopCommands(program: Command, context: CommandContext): void {
  const loop = () => import('../serve/loop.js');
  addCommand(program, 'improve', "learn a new version from a memory's log, or judge the one that is on trial", [
    'scope',
    ...embedding,
    'json',
  ])
    .requiredOption(
      '--model <model>',
      'the model that is served: a Hugging Face id or a folder, or openai:<name>',
      filled,
    )
    .option('--student <model>', 'with a hosted model: the local one that learns from it', filled)
    .option('--writer <model>', 'with a hosted model: the one that writes its instructions (default: --model)', filled)
    .option('--trainer <url>', 'a Tinker server to train on', filled)
    .option('--device <device>', 'auto, cpu, cuda, cuda:N or mps')
    .option('--out <dir>', "the folder for the round's run (default: runs)", filled)
    .option('--seed <n>', 'the random seed (default 0)', whole)
    .option(
      '--set <key=value>',
      'change a setting of the loop, the memory or the model; may be repeated',
      repeatedFilled,
    )
    .action(async (flags) => (await loop()).improveCommand(flags, context));

  const versions = program.command('versions').description("list, promote and roll back a scope's versions");
  const command = (usage: string, description: string) => addCommand(versions, usage, description, ['scope', 'json']);
  addCommand(versions, 'list', 'list the versions, oldest first (the default)', ['scope', 'json'], true).action(
    async (flags) => (await loop()).versionsCommand(flags, context),
  );
  command('show <id>', 'show what a version was trained on, and its evidence').action(async (id, flags) =>
    (await loop()).showCommand(id, flags, context),
  );
  command('add <file>', 'start the canary of instructions that you wrote or edited')
    .requiredOption('--model <model>', 'the hosted model that they are for, as in openai:<name>', filled)
    .option('--set <key=value>', 'change a setting of the loop; may be repeated', repeatedFilled)
    .action(async (file, flags) => (await loop()).addCommand(file, flags, context));
  command('approve <id>', 'start the canary of a candidate that waits for approval').action(async (id, flags) =>
    (await loop()).versionsCommand(flags, context, { action: 'approve', id }),
  );
  command('promote <id>', 'make a version live, whatever the gate said').action(async (id, flags) =>
    (await loop()).versionsCommand(flags, context, { action: 'promote', id }),
  );
  command('rollback [id]', 'undo the canary or the live version, or go back to a retired one').action(
    async (id, flags) => (await loop()).versionsCommand(flags, context, { action: 'rollBack', id }),
  );
  command('export <id>', "write a version's adapter, a whole model for llama.cpp, or its instructions")
    .addOption(
      new Option('--as <format>', 'the format (default: peft, or instructions)').choices([
        'peft',
        'gguf',
        'instructions',
        'skills',
      ]),
    )
    .requiredOption('--out <path>', 'where to write', filled)
    .addOption(precisionOption())
    .option('--thinking', 'with --as gguf: it was served with thinking, so leave that on')
    .action(async (id, flags) => (await loop()).exportVersionCommand(id, flags, context));
}
