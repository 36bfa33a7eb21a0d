// The prompts that a `manual` run has left in its inbox, and their replies.
import { stat } from 'node:fs/promises';
import { HTTPException } from 'hono/http-exception';
import { InputError } from '../../core/errors.js';
import { readText } from '../../data/text.js';
import { PROMPT, REPLY } from '../../human/inbox.js';
import { namesIn, writeWhole } from '../../platform/files.js';
import type { Prompt } from './api.js';
import type { FoundRun } from './runs.js';

const statOf = (path: string) => stat(path).catch(() => undefined);

/** The names of the prompts with no reply, oldest first. An empty file is no reply. */
export async function unanswered(run: FoundRun): Promise<string[]> {
  const found: { name: string; askedAt: number }[] = [];
  for (const file of await namesIn(await run.inInbox())) {
    if (!file.endsWith(PROMPT)) continue;
    const name = file.slice(0, -PROMPT.length);
    const [prompt, given] = [await statOf(await run.inInbox(file)), await statOf(await run.inInbox(name + REPLY))];
    if (prompt?.isFile() && !given?.size) found.push({ name, askedAt: prompt.mtimeMs });
  }
  return found.sort((left, right) => left.askedAt - right.askedAt).map(({ name }) => name);
}

export async function promptsOf(run: FoundRun): Promise<Prompt[]> {
  const prompts: Prompt[] = [];
  for (const name of await unanswered(run)) {
    const path = await run.inInbox(name + PROMPT);
    // The run moves a prompt away once it has a reply, which may be at any moment.
    const text = await readText(path).catch(async (error) =>
      (await statOf(path)) ? Promise.reject(error) : undefined,
    );
    if (text !== undefined) prompts.push({ name, text });
  }
  return prompts;
}

/** Only a name that was found in the inbox becomes a path. */
export async function reply(run: FoundRun, name: string, text: string): Promise<void> {
  if (text.trim() === '') throw new InputError('A reply cannot be blank.');
  if (!(await unanswered(run)).includes(name)) {
    throw new HTTPException(409, { message: 'That prompt is not waiting for a reply, so yours was not sent.' });
  }
  const path = await run.inInbox(name + REPLY);
  await run.own(`${path}.partial`);
  await writeWhole(path, text);
}
