// The commands and their flags. It imports little, so that `--help` is quick.
import { Command, Option } from 'commander';
import { splitNames } from '../core/environment.js';
import { type CommandContext, version } from './context.js';
import { count, filled, numeric, positive, precisionOption, repeated, repeatedFilled, whole } from './flags.js';
import { addLoopCommands, addMemoryCommands } from './memory/program.js';

const SERVE_PORT = 8787;

const options = {
  data: () => new Option('--data <path>', 'the file or folder that the environment reads'),
  set: () => new Option('--set <key=value>', 'change a setting; may be repeated').argParser(repeated),
  model: () =>
    new Option(
      '--model <model>',
      'a Hugging Face id, a model, adapter or run folder, openai:<name>, manual or replay:<run>',
    ),
  proposer: () => new Option('--proposer <model>', 'the model that writes programs, or mutator (default: --model)'),
  writer: () => new Option('--writer <model>', 'the model that writes rules for the prompt (default: --model)'),
  baseUrl: () => new Option('--base-url <url>', 'the server of an openai: model'),
  trainer: () => new Option('--trainer <url>', 'a Tinker server, such as SkyRL, that holds and trains the weights'),
  queue: () => new Option('--queue <url>', 'a PostgreSQL database, through which workers run evolved programs'),
  device: () => new Option('--device <device>', 'auto, cpu, cuda, cuda:N or mps'),
  steps: () =>
    new Option(
      '--steps <n>',
      "stop after this many steps (a new run with no limit takes 100, or its method's default)",
    ).argParser(count),
  minutes: () => new Option('--minutes <n>', 'stop after this much training, evaluation aside').argParser(positive),
  tokens: () => new Option('--tokens <n>', 'stop after this many distinct tokens').argParser(count),
  seed: () => new Option('--seed <n>', 'the random seed (default 0)').argParser(whole),
  split: () => new Option('--split <split>', 'which tasks').choices(splitNames),
  json: () => new Option('--json', 'print JSON alone on standard output'),
};

function withListenOptions(command: Command, usualPort: number): Command {
  const port = numeric('a port from 0 to 65535', (value) => Number.isInteger(value) && value >= 0 && value < 2 ** 16);
  return command
    .option('--port <n>', 'the port; 0 takes any that is free', port, usualPort)
    .option('--host <address>', 'where to listen; anywhere but loopback needs --token', '127.0.0.1')
    .addOption(new Option('--token <secret>', 'require this of every request').env('SEASONED_TOKEN'))
    .option('--allow-host <name>', 'also answer to this name; may be repeated', repeated)
    .option('--json', 'print { url } alone on standard output');
}

/** Each command's own code is imported only when it runs. */
export function createProgram(context: CommandContext): Command {
  const program = new Command('seasoned')
    .description('Make agents better from their own experience.')
    .version(version)
    .exitOverride();
  const command = (usage: string, description: string, shared: readonly (keyof typeof options)[]): Command => {
    const added = program.command(usage).description(description);
    for (const name of [...shared, 'json' as const]) added.addOption(options[name]());
    return added;
  };
  const environment = ['data', 'set'] as const;
  const model = [...environment, 'model', 'baseUrl', 'device'] as const;
  const training = [...model, 'proposer', 'writer', 'trainer', 'queue', 'steps', 'minutes', 'tokens'] as const;

  program.commandsGroup("Learn from an agent's traffic:");
  const serve = program
    .command('serve')
    .description("serve a memory, a model or a run over HTTP, in OpenAI's and Anthropic's protocols")
    .option('--run <dir>', "a run's model, and the memory that it was scored with", filled)
    .option('--model <model>', 'a Hugging Face id, a model or adapter folder, or openai:<name>', filled)
    .option('--no-model', "serve only the run's memory")
    .option('--memory <url>', "the store, made if need be; with --run, a new one is a copy of the run's", filled)
    .option('--no-memory', 'serve only the model')
    .option('--base-url <url>', 'the server of an openai: model or embedder', filled)
    .addOption(options.device())
    .option('--scope <scope>', 'keep every request within this scope (default: each may name one)', filled)
    .option('--also-read <scope>', 'read this scope too; may be repeated', repeatedFilled)
    .option('--embedder <embedder>', "all-MiniLM-L6-v2, or openai:<name> (default: the run's, or MiniLM)", filled)
    .option('--lesson-model <model>', 'openai:<name>, to write lessons (default: a compact record)', filled)
    .option('--learn', "learn weights, or a hosted model's instructions, and promote those that pass the gate")
    .addOption(options.writer())
    .option('--student <model>', "a local model that answers in a hosted one's place when it is sure", filled)
    .addOption(options.trainer())
    .option('--out <dir>', 'the folder for the runs of --learn (default: runs)', filled)
    .addOption(options.seed())
    .option('--log <file>', "add a JSON line for each request, with no user's text; - is standard output", filled)
    .option(
      '--set <key=value>',
      'change a setting of the memory, a local model or --learn; may be repeated',
      repeatedFilled,
    );
  withListenOptions(serve, SERVE_PORT).action(async (flags) =>
    (await import('./serve/command.js')).serveCommand(flags, context),
  );

  command('replay <env>', "play an environment's training tasks as a server's live traffic", [...environment, 'seed'])
    .option(
      '--url <url>',
      'a running `seasoned serve` with a model and a memory',
      filled,
      `http://127.0.0.1:${SERVE_PORT}`,
    )
    .addOption(new Option('--token <secret>', "the server's token").env('SEASONED_TOKEN'))
    .action(async (env, flags) => (await import('./serve/replay.js')).replayCommand(env, flags, context));

  addMemoryCommands(program, context);
  addLoopCommands(program, context);

  program.commandsGroup('Train and score on tasks:');
  command('train <method> [env]', 'train, and score on held-out tasks before and after', [...training, 'seed'])
    .option('--preset <name>', "one of the method's named sets of settings")
    .option('--memory <url>', 'start from the lessons in this memory, and leave it unchanged')
    .addOption(new Option('--skills <dir>', 'start from these Agent Skills').conflicts('memory'))
    .option('--seeds <n>', 'repeat with this many seeds', count)
    .option('--out <dir>', 'the run folder (default: a new one under runs/)')
    .action(async (method, env, flags) => (await import('./train.js')).trainCommand(method, env, flags, context));

  command('resume <run>', 'continue a run from its latest checkpoint, or extend its budget', training).action(
    async (run, flags) => (await import('./train.js')).resumeCommand(run, flags, context),
  );

  command('eval [env]', 'score a model or a trained run', [...model, 'seed', 'split'])
    .addOption(new Option('--run <dir>', "a run's result, by default on its own tasks").conflicts('model'))
    .option('--memory <url>', 'recall from this memory, and leave it unchanged')
    .addOption(new Option('--skills <dir>', 'show each task the Agent Skill that fits it best').conflicts('memory'))
    .addOption(new Option('--instructions <file>', 'give the model these rules and examples').conflicts('run'))
    .action(async (env, flags) => (await import('./eval.js')).evalCommand(env, flags, context));

  command('compare <what...>', 'set runs side by side, or with --env score versions, runs and models', [
    ...environment,
    'baseUrl',
    'device',
    'seed',
    'split',
  ])
    .option('--env <env>', "score each on this environment's tasks", filled)
    .option('--memory <url>', 'the memory whose versions are named, as in base and v2; it is left unchanged', filled)
    .option('--scope <scope>', 'their scope (default: default)', filled)
    .option('--model <model>', 'the model for base (default: the one that the versions were trained for)', filled)
    .action(async (operands, flags) => (await import('./compare.js')).compareCommand(operands, flags, context));

  command('export <run>', "write what a run has learnt, or a memory's instructions and skills", [])
    .addOption(
      new Option(
        '--as <format>',
        'weights, a whole model for llama.cpp, Agent Skills, instructions, chat JSONL, a JavaScript module, a controller, or a reward as a Python wrapper',
      )
        .choices(['peft', 'gguf', 'skills', 'instructions', 'jsonl', 'code', 'onnx', 'gymnasium'])
        .makeOptionMandatory(),
    )
    .option('--out <path>', 'where to write (default: export/ in the run folder, or for a memory the working folder)')
    .option('--scope <scope>', "with a memory's file or URL in place of a run: its scope (default: default)", filled)
    .addOption(precisionOption())
    .option(
      '--min-reward <r>',
      'leave out episodes below this reward, or skills below this utility',
      numeric('a number', Number.isFinite),
    )
    .action(async (run, flags) => (await import('./export.js')).exportCommand(run, flags, context));

  command('tasks <env>', 'list the tasks as they were read', [...environment, 'split']).action(async (env, flags) =>
    (await import('./tasks.js')).tasksCommand(env, flags, context),
  );

  command('play <env>', "take the model's place for one episode", [...environment, 'seed'])
    .requiredOption('--task <id>', 'the task to play')
    .option('--replies <file>', 'a JSON array of strings to reply with, in place of typing')
    .action(async (env, flags) => (await import('./tasks.js')).playCommand(env, flags, context));

  program.commandsGroup('Other commands:').helpCommand(true);
  const memories = new Option('--memory <url>', 'a memory to look into and edit; may be repeated');
  const ui = program
    .command('ui')
    .description('show runs, episodes and memories in a browser')
    .argument('[folder...]', 'runs, or folders with runs in them (default: runs)')
    .addOption(memories.env('SEASONED_MEMORY').argParser(repeated));
  withListenOptions(ui, 7327).action(async (paths, flags) =>
    (await import('./ui.js')).uiCommand(paths, flags, context),
  );

  command('worker [files...]', "run other machines' evolved programs, in built-in worlds and those of the files", [
    'queue',
  ])
    .option('--threads <n>', 'jobs at a time; by default, one a core', count)
    .action(async (files, flags) => (await import('./worker.js')).workerCommand(files, flags, context));

  command('doctor', 'check this machine or a trainer, and explain what is missing', ['device', 'trainer']).action(
    async (flags) => (await import('./doctor.js')).doctorCommand(flags),
  );

  return program;
}
