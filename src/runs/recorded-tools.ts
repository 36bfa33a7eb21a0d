import { type EpisodeTools, Refusal, type Tool, type Tools } from '../core/environment.js';
import type { ToolUse } from '../core/episode.js';
import { InputError, messageOf } from '../core/errors.js';
import { checkInput } from '../core/tools.js';
import type { Understudy } from './attempt.js';

interface ToolWatcher {
  /** Records a call as it begins. It rejects if the episode allows no more. */
  begin(use: Omit<ToolUse, 'afterCalls'>): ToolUse | Promise<never>;
  /** The tool itself, or its schema, is at fault. */
  failed(name: string, error: unknown): void;
  imagine: Understudy['imagine'];
}

/** A value as it is now and as JSON can hold it. */
function snapshot(value: unknown): unknown {
  try {
    return JSON.parse(JSON.stringify(value));
  } catch {
    return value === undefined ? undefined : String(value);
  }
}

async function run(name: string, tool: Tool, input: unknown, options: unknown): Promise<unknown> {
  if (!tool.execute) throw new InputError(`The tool ${name} was called, and has no execute() function.`);
  const output = await tool.execute(input as never, options as never);
  if (typeof output !== 'object' || output === null || !(Symbol.asyncIterator in output)) return output;
  // A tool of the AI SDK may report its progress, and the last report is its result.
  let last: unknown;
  for await (last of output as AsyncIterable<unknown>);
  return last;
}

/** The tools as the environment gets them: each call is checked against its schema, and recorded. */
export function recordedTools(tools: Tools, { begin, failed, imagine }: ToolWatcher): EpisodeTools<Tools> {
  const entries = Object.entries(tools).map(([name, tool]) => {
    async function execute(input: unknown, options: unknown = {}): Promise<unknown> {
      const use = await begin({ name, input: snapshot(input) });
      const fail = (error: unknown): never => {
        use.error = messageOf(error);
        failed(name, error);
        throw error;
      };
      const checked = await checkInput(name, tool, input).catch(fail);
      let output: unknown;
      if ('fault' in checked) {
        use.refused = true;
        output = new Refusal(checked.fault);
      } else if (imagine) {
        use.imagined = true;
        output = await imagine({ name, arguments: use.input });
      } else output = await run(name, tool, checked.value, options).catch(fail);
      use.output = snapshot(output);
      return output;
    }
    return [
      name,
      { ...tool, execute, ...(imagine && { imagined: true }), ...(!tool.execute && { declaredOnly: true }) },
    ];
  });
  return Object.fromEntries(entries);
}
