import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { addInstructions } from '../../dist/index.js';
import { range } from '../../src/core/arrays.js';
import { seededMemory, serveEmbedder, TASK, TRANSCRIPT } from '../integrations/support.js';
import { cli, cliJson, jsonLines, startCli } from '../support/cli.js';
import { startOpenAiServer } from '../support/openai-server.js';
import { temporaryTree } from '../support/temporary-tree.js';

const STORE = '--memory agent.db';

async function seededFolder(options?: Parameters<typeof seededMemory>[0]) {
  const folder = temporaryTree();
  return { folder, memory: await seededMemory({ url: join(folder, 'agent.db'), ...options }) };
}

it('adds, lists, searches and forgets, and prints stored text inertly', async () => {
  const [folder, { flags }] = [temporaryTree(), await serveEmbedder()];
  const lesson = 'Track it\n\x1b[2Jfirst';
  const added = await cliJson(folder, 'memory add', ['Where is my order?', lesson], STORE, flags);
  expect(added).toMatchObject({ lesson, scope: 'default' });

  const [listed, found, elsewhere, mismatch] = await Promise.all([
    startCli(folder, ['memory list'], { SEASONED_MEMORY: 'file:agent.db' }).ended,
    cliJson(folder, 'memory search', [TASK], STORE, flags),
    cli(folder, 'memory search', [TASK], '--scope defualt', STORE, flags),
    cli(folder, 'memory search', [TASK], STORE),
  ]);
  expect(listed.stdout).toMatch(/^id .*\n.* Track it .*first\n$/);
  expect(listed.stdout).not.toContain('\x1b');
  expect(found).toEqual({ ...added, similarity: expect.closeTo(0.75) });
  expect(elsewhere.stderr).toContain('Did you mean "default"?');
  expect(mismatch).toMatchObject({ code: 2, stderr: expect.stringMatching(/openai:words.*--embedder/) });

  expect(await cliJson(folder, 'memory forget', added.id, STORE)).toEqual({ entries: 1, recalls: 0 });
  expect(await cli(folder, 'memory forget', added.id, STORE)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('There is no entry'),
  });
});

it('creates no store where a command needs one that exists', async () => {
  const folder = temporaryTree({ 'notes.txt': 'Not a database' });
  const commands = ['list', 'search x', 'export', 'report', 'forget x', 'calibrate', 'reembed'];
  for (const result of await Promise.all(commands.map((command) => cli(folder, 'memory', command, STORE)))) {
    expect(result).toMatchObject({ code: 2, stdout: '', stderr: expect.stringContaining('There is no memory at') });
  }
  expect(await cli(folder, 'memory list --memory notes.txt')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('is not a memory'),
  });
  expect(await cli(folder, 'memory list --memory notes.txt/agent.db')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('There is no memory at'),
  });
  const unnamed = await startCli(folder, ['memory list'], { SEASONED_MEMORY: '' }).ended;
  expect(unnamed).toMatchObject({ code: 2, stderr: expect.stringContaining('SEASONED_MEMORY') });
  expect(readdirSync(folder)).toEqual(['notes.txt']);
});

it('erases a scope or a unit only when told so plainly', async () => {
  const { folder, memory } = await seededFolder();
  await memory.recall(TASK, { scope: 'bob', unit: 'u' });
  const unclear = [['--scope', 'ann'], ['--all'], ['--scope', 'ann', '--unit', ''], ['--scope', 'ann', '--all', 'x']];
  const results = await Promise.all(unclear.map((words) => cli(folder, 'memory forget', words, STORE)));
  expect(results.map(({ code }) => code)).toEqual([2, 2, 2, 2]);
  expect(await cliJson(folder, 'memory forget --unit u', STORE)).toEqual({ entries: 0, recalls: 1 });
  expect(await cliJson(folder, 'memory forget --scope ann --all', STORE)).toEqual({ entries: 1, recalls: 0 });
  expect(await memory.scopes()).toEqual([{ scope: 'bob', entries: 1 }]);
});

it('moves entries to another store exactly, once, and never over a file', async () => {
  const [{ folder, memory }, { flags }] = [await seededFolder(), await serveEmbedder()];
  await memory.add({ intent: ' Ünïcode\u2028😀 ', lesson: 'a\0b\r\n"c"' });
  await memory.reward((await memory.recall(TASK, { scope: 'ann' })).id, 1, { scope: 'ann' });
  expect(await cliJson(folder, 'memory export --out all.jsonl', STORE)).toMatchObject({ entries: 3 });
  expect(await cli(folder, 'memory export --out agent.db', STORE)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('already exists'),
  });

  const move = () => cliJson(folder, 'memory import all.jsonl --memory copy.db', flags);
  expect(await move()).toMatchObject({ entries: 3, duplicates: 0 });
  expect(await move()).toMatchObject({ entries: 0, duplicates: 3 });
  const { stdout } = await cli(folder, 'memory export --memory copy.db');
  expect(stdout).toBe(readFileSync(join(folder, 'all.jsonl'), 'utf8'));
});

it('imports nothing from a file that is bad at its very end, or when the embedder fails', async () => {
  const good = range(2000)
    .map((n) => `{"intent":"Task ${n}","lesson":"Do it"}\n`)
    .join('');
  const folder = temporaryTree({ 'good.jsonl': good, 'bad.jsonl': `${good}{"intent":"Last"}` });
  const embedder = await serveEmbedder();
  const bad = await cli(folder, 'memory import bad.jsonl', STORE, embedder.flags);
  expect(bad).toMatchObject({ code: 2, stderr: expect.stringContaining('bad.jsonl, line 2001') });
  embedder.refuse = true;
  expect((await cli(folder, 'memory import good.jsonl', STORE, embedder.flags)).stderr).toContain('quota');
  expect(readdirSync(folder).sort()).toEqual(['bad.jsonl', 'good.jsonl']);
});

it('imports nothing when the model that is to write the lessons is refused', async () => {
  const chat = { messages: TRANSCRIPT, reward: 1 };
  const folder = temporaryTree({ 'log.jsonl': JSON.stringify(chat) });
  const server = await startOpenAiServer(() => ({ status: 404, body: { error: 'No such model.' } }));
  onTestFinished(server.close);
  const flags = `--model openai:typo --embedder openai:words --base-url ${server.baseUrl}`;
  const result = await cli(folder, 'memory import log.jsonl', STORE, flags);
  expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining('No such model') });
  expect(readdirSync(folder)).toEqual(['log.jsonl']);
});

it('learns from logged chats, and exports the good ones as a dataset that is read whole', async () => {
  const [{ folder, memory }, { flags }] = [await seededFolder(), await serveEmbedder()];
  const { id } = await memory.recall(TASK);
  await memory.record(id, { transcript: TRANSCRIPT as never });
  await memory.reward(id, 1);
  await memory.record((await memory.recall('Only an answer', { id: 'bare' })).id, { transcript: 'Done' });
  await memory.reward('bare', 0.9);
  await memory.flush();
  const logged = ['red', 'green', 'blue', 'pink'].map((colour, n) => ({
    reward: n % 2,
    traj: [
      { role: 'user', content: `Paint it ${colour}` },
      { role: 'assistant', content: `It is ${colour} now.` },
    ],
  }));
  writeFileSync(join(folder, 'log.json'), JSON.stringify(logged));
  expect(await cliJson(folder, 'memory import log.json --scope log', STORE, flags)).toMatchObject({ chats: 4 });
  expect(await memory.list({ scope: 'log' })).toHaveLength(4);

  const pooled = await cli(folder, 'memory export --as chat', STORE);
  expect(pooled).toMatchObject({ code: 2, stdout: '', stderr: expect.stringContaining('--all-scopes') });
  const exported = await cliJson(folder, 'memory export --as chat --all-scopes --out sft.jsonl', STORE);
  expect(exported.chats).toBe(4);
  const { stdout, stderr } = await cli(folder, 'tasks dataset --data sft.jsonl --json');
  const tasks = jsonLines(stdout);
  expect(stderr).not.toContain('Warning');
  expect(tasks.map(({ prompt }) => prompt).sort()).toEqual(['Only an answer', 'Paint it green', 'Paint it pink', TASK]);
  const withoutNames = TRANSCRIPT.map((message) => ({ ...message, name: undefined }));
  expect(tasks.find(({ prompt }) => prompt === TASK).chat.messages).toEqual(withoutNames);
  expect(await cliJson(folder, 'memory import sft.jsonl', STORE, flags)).toMatchObject({ chats: 0, duplicates: 4 });

  await cliJson(folder, 'memory export --as chat --scope log --min-reward 0 --out all.jsonl', STORE);
  const filtered = await cli(folder, 'tasks dataset --data all.jsonl --json');
  const answers = jsonLines(filtered.stdout).map(({ answer }) => answer);
  expect(answers.sort()).toEqual(['It is green now.', 'It is pink now.']);
  expect(filtered.stderr).toContain('Skipped 2 rows whose "reward"');
});

it("imports a log in a named encoding, warns of chats with no unit, and exports ShareGPT's calls as calls", async () => {
  const [{ folder }, { flags }] = [await seededFolder(), await serveEmbedder()];
  const turns = { human: 'Café?', function_call: '{"name": "find"}', observation: 'Open', gpt: 'It is open.' };
  const conversations = Object.entries(turns).map(([from, value]) => ({ from, value }));
  writeFileSync(
    join(folder, 'log.jsonl'),
    JSON.stringify({ conversations, reward: 1, tools: [{ name: 'find' }] }),
    'latin1',
  );
  const refused = await cli(folder, 'memory import log.jsonl', STORE, flags);
  expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining('--set encoding=') });
  const { stderr } = await cli(folder, 'memory import log.jsonl --set encoding=windows-1252', STORE, flags);
  expect(stderr).toContain("count as the scope's owner's");
  const { messages, tools } = await cliJson(folder, 'memory export --as chat', STORE);
  expect(tools).toMatchObject([{ type: 'function', function: { name: 'find' } }]);
  expect(messages).toMatchObject([
    { role: 'user', content: 'Café?' },
    { tool_calls: [{ id: 'call_1_0', function: { name: 'find' } }] },
    { role: 'tool', tool_call_id: 'call_1_0', content: 'Open' },
    { role: 'assistant', content: 'It is open.' },
  ]);
});

it("exports the answers to a chat's earlier tasks as context, not as something to learn", async () => {
  const { folder, memory } = await seededFolder();
  const transcript = ['What is 2 + 2?', '5', TASK, 'It comes today.'].map((content, index) => ({
    role: index % 2 === 0 ? ('user' as const) : ('assistant' as const),
    content,
  }));
  const { id } = await memory.recall(TASK);
  await memory.record(id, { transcript });
  await memory.reward(id, 1);
  const { messages } = await cliJson(folder, 'memory export --as chat', STORE);
  expect(messages).toEqual(transcript.map((message, index) => (index === 1 ? { ...message, weight: 0 } : message)));
});

it('reports the lift and the entries behind it', async () => {
  const { folder, memory } = await seededFolder({ settings: { controlShare: 0.5 } });
  expect((await cli(folder, 'memory report', STORE)).stdout).toContain('No lift can be measured yet');
  for (const n of range(60)) {
    const recall = await memory.recall(TASK, { scope: 'ann', unit: `user-${n}` });
    await memory.reward(recall.id, recall.control ? 0 : 1, { scope: 'ann' });
  }
  const [json, { stdout }] = await Promise.all([
    cliJson(folder, 'memory report', STORE),
    cli(folder, 'memory report', STORE),
  ]);
  expect(json).toEqual(await memory.report());
  expect(stdout).toMatch(/\+1\.000 \(.*\)\. Memory helps\..*Most useful.*Lesson of ann/s);
  expect(stdout.match(/Lesson of ann/g)).toHaveLength(1);
});

it('moves to another embedder, and calibrates with it', async () => {
  const other = { name: 'old', embed: async (texts: readonly string[]) => texts.map(() => Float32Array.of(1, 0)) };
  const [{ folder, memory }, { flags }] = [await seededFolder({ embedder: other }), await serveEmbedder()];
  await memory.add({ scope: 'ann', intent: TASK, lesson: 'Track it' });
  const before = await memory.list();
  expect(await cliJson(folder, 'memory reembed', STORE, flags)).toEqual({ entries: 3 });
  expect(await memory.list()).toEqual(before);
  expect((await cliJson(folder, 'memory calibrate --scope ann', STORE, flags)).threshold).toBeCloseTo(0.75, 1);
  expect(await cli(folder, 'memory calibrate --scope bob', STORE, flags)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('at least two entries'),
  });
});

it('pins, suggests, reports since a date, and exports a correction as the answer', async () => {
  const [{ folder, memory }, { flags }] = [await seededFolder(), await serveEmbedder()];
  const { id } = await memory.recall(TASK, { scope: 'ann', choices: ['billing', 'post'] });
  await memory.record(id, { transcript: 'billing' });
  await memory.reward(id, 0, { correct: 'post' });
  const [first] = await memory.list({ scope: 'ann' });
  const ann = `${STORE} --scope ann`;

  const [pinned, found, report, exported] = await Promise.all([
    cliJson(folder, 'memory pin', first.id, ann),
    cli(folder, 'memory search', [TASK], '--choice billing --choice post', ann, flags),
    cliJson(folder, 'memory report --since 2999-01-01', ann),
    cli(folder, 'memory export --as chat', ann),
  ]);
  expect(pinned).toMatchObject({ id: first.id, pinned: true });
  expect(found.stdout).toContain('Suggestion: post');
  expect([report.rewarded, (await memory.report()).rewarded]).toEqual([0, 1]);
  const messages = [{ content: TASK }, { role: 'assistant', content: 'post' }];
  expect(JSON.parse(exported.stdout)).toMatchObject({ messages, reward: 1, corrected: true });
});

it('says that another scope has versions, where the default one has none', async () => {
  const { folder, memory } = await seededFolder();
  await addInstructions({ memory, scope: 'ann', model: 'openai:big', text: 'Be brief.' });
  expect((await cli(folder, 'versions', STORE)).stderr).toContain('--scope "ann"');
});

it('does not pool scopes unasked where a correction is all that passes --min-reward', async () => {
  const { folder, memory } = await seededFolder();
  for (const scope of ['ann', 'bob']) {
    const { id } = await memory.recall(TASK, { scope });
    await memory.record(id, { scope, transcript: 'It is lost.' });
    await memory.reward(id, 0, { scope, correct: `It is with ${scope}'s neighbour.` });
  }
  await memory.flush();
  const pooled = await cli(folder, 'memory export --as chat --min-reward 0.8', STORE);
  expect(pooled).toMatchObject({ code: 2, stdout: '', stderr: expect.stringContaining('--all-scopes') });
});
