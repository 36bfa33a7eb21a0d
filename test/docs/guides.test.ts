// Follows a job guide's commands in order, in a project of a user's, so that each finds what the ones before it left.
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { range } from '../../src/core/arrays.js';
import { startCli } from '../support/cli.js';
import { startOpenAiServer } from '../support/openai-server.js';
import { tinyModel } from '../support/tiny-models.js';
import { followsPrompt, isForWriter, SYSTEM, topicTicket, writesRules } from '../support/topics.js';
import { blocksOf, commandsIn, projectOf, read, wordsOf } from './manuals.js';

/** `more` has words for the end of each command that starts with a key. Returns what each printed, but for the servers. */
async function follow(page: string, folder: string, more: Record<string, string>, env: NodeJS.ProcessEnv = {}) {
  const printed: string[] = [];
  for (const line of commandsIn(page).filter((one) => !/^(serve|ui)\b/.test(one))) {
    const added = Object.entries(more).flatMap(([start, words]) => (line.startsWith(start) ? words : []));
    const { child, ended } = startCli(folder, [wordsOf(line), ...added], env);
    child.stdin.end(line.startsWith('play') ? 'Yes\n' : undefined);
    const { code, stdout, stderr } = await ended;
    expect(code, `seasoned ${line}\n${stderr}`).toBe(0);
    printed.push(stdout);
  }
  return printed.join('\n');
}

const projectWith = (files: Record<string, string>) => projectOf({ name: 'a user', files });
const briefly = async () => `--model ${await tinyModel('llama')} --steps 1 --set testTasks=2 --set validateEvery=0`;

it("goes from a log's corrections to a canary", async () => {
  const page = read('docs/guides/logs.md');
  const shown = JSON.parse(blocksOf(page, 'json')[0]);
  const chats = range(60).map((index) => {
    const { id, prompt, answer } = topicTicket(index);
    const messages = [SYSTEM, prompt, 'nobody'].map((content, place) => ({ ...shown.messages[place], content }));
    return { ...shown, user_id: id, messages, correction: answer };
  });
  const folder = projectWith({ 'chats.jsonl': [shown, ...chats].map((chat) => JSON.stringify(chat)).join('\n') });
  const model = await startOpenAiServer(({ body }) => (isForWriter(body) ? writesRules : followsPrompt)(body));
  onTestFinished(model.close);
  const printed = await follow(
    page,
    folder,
    { improve: '--set roundSteps=2 --set threshold=1' },
    { SEASONED_MEMORY: 'agent.db', OPENAI_BASE_URL: model.baseUrl },
  );
  expect(printed).toMatch(
    /Imported 61 chats.*61 corrections.*shipping.*v1 waits for approval.*Send every parcel to red/s,
  );
  expect(printed).toMatch(/v1 +instructions +rejected.*\nv2 +instructions +canary/);
});

it('goes from a task to two runs side by side', { tags: 'slow' }, async () => {
  const page = read('docs/guides/environments.md');
  const folder = projectWith({ 'my-env.ts': blocksOf(page, 'ts')[0] });
  const more = { eval: `--model ${await tinyModel('llama')}`, train: await briefly(), resume: '--steps 2' };
  expect(await follow(page, folder, more)).toMatch(/runs\/refunds +grpo +2 .*\nruns\/memory +memrl +1 /);
});

it("goes from an example's method to a comparison with GRPO", { tags: 'slow' }, async () => {
  const [page, folder] = [read('docs/guides/own-method.md').split('## `defineMethod`')[0], projectWith({})];
  cpSync(join(folder, page.match(/^cp -r (\S+) \.$/m)[1]), join(folder, 'examples'), { recursive: true });
  const printed = await follow(page, folder, { train: `${await briefly()} --seeds 1` });
  expect(printed).toMatch(/runs\/grpo\S* +grpo .*\nruns\/mine\S* +expert-iteration /);
});
