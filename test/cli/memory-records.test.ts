import { existsSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, it, vi } from 'vitest';
import { type RecordOptions, readImport } from '../../src/cli/memory/records.js';
import { InputError } from '../../src/core/errors.js';
import { temporaryTree } from '../support/temporary-tree.js';

const messages = [
  { role: 'user', content: 'Hi' },
  { role: 'assistant', content: 'Hello' },
];
const lines = (...records: unknown[]): string => records.map((record) => JSON.stringify(record)).join('\n');

function read(text: string, options: Partial<RecordOptions> = {}, name = 'log.jsonl') {
  return readImport(join(temporaryTree({ [name]: text }), name), { warn: () => {}, ...options });
}

it('reads lessons from a spreadsheet', async () => {
  expect(await read('Notes\n\nIntent;Lesson;Scope\nRefunds; Ask why ;shop\n404;Retry;\n', {}, 'a.csv')).toEqual([
    { intent: 'Refunds', lesson: 'Ask why', scope: 'shop' },
    { intent: '404', lesson: 'Retry', scope: 'default' },
  ]);
});

it.each([
  [{ messages, reward: 0 }, 0],
  [{ traj: messages, reward: '0,25' }, 0.25],
  [{ dialogue: messages, Score: '80%' }, 0.8],
  [{ conversation: 17, messages: JSON.stringify(messages), success: true }, 1],
  [{ messages, intent: 'greeting', reward: 1, score: 0 }, 1],
])('reads the chat and outcome in %j', async (record, reward) => {
  expect(await read(lines(record))).toEqual([{ messages, reward, scope: 'default' }]);
});

it('reads any reward exactly', async () => {
  const rewards = fc.sample(fc.double({ min: 0, max: 1, noNaN: true }), { seed: 1, numRuns: 300 });
  const records = await read(lines(...rewards.map((reward) => ({ messages, reward }))));
  expect(records).toMatchObject(rewards.map((reward) => ({ reward })));
});

it("takes a named outcome, and leaves alone another log's id and task", async () => {
  const record = { id: 1, task: 'airline', messages, reward: 9, review: { liked: 'yes' }, unit: 7 };
  expect(await read(lines(record), { rewardField: 'review.liked' })).toEqual([
    { messages, reward: 1, scope: 'default', unit: '7' },
  ]);
});

const call = { name: 'track', arguments: { id: 7 } };
const openAiCall = { type: 'function', function: { name: 'track', arguments: '{"id":7}' } };

it.each([
  [{ reward: 0.2, Correction: ' Bye ' }, 0.2, 'Bye'],
  [{ correct: 'Bye' }, 0, 'Bye'],
  [{ correction: 'hello.' }, 1, undefined],
  [{ correct_answer: 42 }, 0, '42'],
  [{ correction: { name: 'Ann' } }, 0, '{"name":"Ann"}'],
  [{ correction: JSON.stringify(call) }, 0, call],
  [{ correction: openAiCall }, 0, call],
  [{ correctedOutput: { role: 'assistant', tool_calls: [openAiCall] } }, 0, call],
  [{ correction: { role: 'assistant', content: 'Bye' } }, 0, 'Bye'],
  [{ correction: [openAiCall] }, 0, call],
  [{ correction: { tool_calls: [openAiCall] } }, 0, call],
  [{ correction: { name: 'track', args: { id: 7 } } }, 0, call],
  [
    {
      correction: [
        { type: 'text', text: 'Wait.' },
        { type: 'tool_use', name: 'track', input: { id: 7 } },
      ],
    },
    0,
    call,
  ],
  [{ correction: '[{"type":"text","text":"Bye"}]' }, 0, 'Bye'],
  [{ correction: { type: 'text', rows: 2 } }, 0, '{"type":"text","rows":2}'],
  [{ correction: { urgent: false } }, 0, '{"urgent":false}'],
  [{ correction: true, corrected_output: 'Bye' }, 0, 'Bye'],
  [{ correct: 'no' }, 0, undefined],
  [{ reward: 1, correct: true, correction: false }, 1, undefined],
])('reads the correction in %j', async (fields, reward, correct) => {
  expect(await read(lines({ messages, ...fields }))).toEqual([{ messages, reward, correct, scope: 'default' }]);
});

const chatOf = (...texts: string[]) =>
  texts.map((content, index) => ({ role: index % 2 ? 'assistant' : 'user', content }));
const placeholders = ['N/A', 'NULL', '-', '—', {}, '[]', { text: null }, { role: 'assistant', content: 'none' }];

it.each([
  ...[...placeholders, false, 'TRUE', 'yes', 'partial', 0].map(
    (correction) => [{ correction }, 'placeholder'] as const,
  ),
  [{ correction: { role: 'assistant', tool_calls: [openAiCall, openAiCall] } }, 'one call'],
  [{ correction: { role: 'user', content: 'Wrong!' } }, 'one answer'],
  [{ reward: 1, messages: chatOf('Capital?', 'It is Paris.'), correction: 'Paris' }, 'succeeded'],
  [{ messages: chatOf('Card?', 'Sent.', 'Are you sure?'), correction: 'Lost.' }, 'no reply'],
  [{ messages: chatOf('Card?', 'Sent.', 'Fee?', 'Free.'), correction: 'Sent.' }, 'earlier request'],
])('does not learn %j, says why, and keeps the real correction beside it', async (fields, cause) => {
  const [warn, row] = [vi.fn(), { messages, reward: 0, ...fields }];
  const records = await read(lines(row, row, { messages, reward: 0, correction: 'Bye' }), { warn });
  expect(records.map((record) => 'messages' in record && record.correct)).toEqual([undefined, undefined, 'Bye']);
  expect(warn).toHaveBeenCalledExactlyOnceWith(expect.stringMatching(`2 chats, .*line 1: .*${cause}`));
});

it.each([
  ['True.', { correction: false }, {}, 0, 'false'],
  ['Yes, it is.', { correction: 'No' }, {}, 0, 'No'],
  ['7', { correct_answer: 1 }, {}, 0, '1'],
  ['billing', { correction: 'None' }, { choices: ['billing', 'none'] }, 0, 'None'],
  ['{"team":"billing"}', { correct_answer: 'Billing' }, { choices: ['billing', 'post'] }, 1, undefined],
  ['{"a":"post","b":1}', { correction: '{"a":"post","b":2}' }, { choices: ['post'] }, 0, '{"a":"post","b":2}'],
  ['billing', { reward: 1, correction: 'post' }, { correctionField: 'correction' }, 1, 'post'],
  ['billing', { reward: 0, correction: false }, { correctionField: 'correction' }, 0, undefined],
])('weighs the reply %s against %j', async (reply, fields, options, reward, correct) => {
  const [record] = await read(lines({ messages: chatOf('Which?', reply), ...fields }), options);
  expect(record).toMatchObject({ reward, correct });
});

it('takes no answers from a `correct` that holds true or false', async () => {
  const [warn, cells] = [vi.fn(), [true, 'nearly there', 'needs work']];
  const records = await read(lines(...cells.map((correct) => ({ messages, reward: 0, correct }))), { warn });
  expect(records).toMatchObject(cells.map(() => ({ correct: undefined })));
  expect(warn).toHaveBeenCalledExactlyOnceWith(expect.stringContaining('holds verdicts'));
});

it('makes an outcome from the reply to the last request, and none from a reply that holds the answer', async () => {
  const log = lines(
    { messages: chatOf('Card?', 'post', 'Thanks!', 'You are welcome.'), correct_answer: 'post' },
    { messages: chatOf('Card?', 'Sent.', 'Fee?', 'Free.'), correct_answer: 'Free' },
    { messages: chatOf('Capital?', 'It is Paris.'), correct_answer: 'Paris' },
  );
  expect(await read(log)).toMatchObject([
    { reward: 1, task: undefined },
    { reward: 1, task: 'Fee?' },
  ]);
});

it('keeps the last of two corrections of one chat, and says so', async () => {
  const warn = vi.fn();
  const records = await read(lines(...['Later', 'Bye'].map((correction) => ({ messages, correction }))), { warn });
  expect(records).toMatchObject([{ correct: 'Bye' }, { correct: 'Bye' }]);
  expect(warn).toHaveBeenCalledExactlyOnceWith(expect.stringContaining('a later one'));
});

it('takes a named correction, and refuses a name that no record has', async () => {
  const log = lines({ messages, reward: 0, review: { team: 'billing' } });
  expect(await read(log, { correctionField: 'review.team' })).toMatchObject([{ correct: 'billing' }]);
  await expect(read(log, { correctionField: 'review.tean' })).rejects.toThrow('review.team');
  await expect(read(log, { correctionField: 'review.team', rewardField: 'rewrd' })).rejects.toThrow('"reward"');
});

const schema = { type: 'object' };
const tools = { track: { inputSchema: schema }, refund: { description: 'Pays.' } };
const refund = { name: 'refund', description: 'Pays.' };
const choices = ['track', 'refund'];

it.each([
  [
    { tools: [{ function: { name: 'track', parameters: schema } }, refund, { type: 'web_search' }] },
    { tools, choices },
  ],
  [{ input: { messages, tools: [{ name: 'track', input_schema: schema }, refund] } }, { tools, choices }],
  [{ functions: JSON.stringify([{ name: 'track', parameters: JSON.stringify(schema) }, refund]) }, { tools, choices }],
  [{ response_format: { json_schema: { schema: { enum: choices } } } }, { choices }],
  [{ choices }, { choices }],
  [{ choices: [{ message: messages[1] }], tools: 'none' }, {}],
])('keeps the tools and choices of %j', async (fields, kept) => {
  expect(await read(lines({ messages, reward: 1, ...fields }))).toEqual([
    { messages, reward: 1, scope: 'default', ...kept },
  ]);
});

it('does not take a metric called recall for an id, which would make different chats one', async () => {
  expect(await read(lines({ messages, reward: 1, task: 'airline', precision: 1, recall: 1 }))).toEqual([
    { messages, reward: 1, scope: 'default' },
  ]);
});

it('takes a folder for its only data file, and does not choose among several', async () => {
  const [log, options] = [lines({ messages, reward: 1 }), { warn: () => {} }];
  expect(await readImport(temporaryTree({ 'log.jsonl': log, 'LICENSE.txt': 'MIT' }), options)).toHaveLength(1);
  const several = temporaryTree({ 'log.jsonl': log, 'train.jsonl': log });
  await expect(readImport(several, options)).rejects.toThrow('Name a file in it');
});

it('leaves out chats that were never scored, and says so', async () => {
  const warn = vi.fn();
  expect(await read(lines({ messages, reward: 1 }, { messages, reward: null }), { warn })).toHaveLength(1);
  expect(warn).toHaveBeenCalledExactlyOnceWith(expect.stringContaining('line 2'));
  await expect(read(lines({ messages, reward: null }))).rejects.toThrow('no chat has a reward');
});

it.each([
  [{ messages, reward: 5 }, 'from 0 to 1'],
  [{ messages, reward: -1 }, 'from 0 to 1'],
  [{ messages, reward: { value: 1 } }, 'from 0 to 1'],
  [{ messages }, '--reward-field'],
  [{ messages: 'Hi', reward: 1 }, 'not a list'],
  [{ messages: messages.slice(1), reward: 1 }, 'no user message'],
  [{ messages, reward: 1, scope: 'a\tb' }, 'control characters'],
  [{ intent: 'Refunds', lesson: ' ' }, 'no lesson'],
  [{ name: 'Ann' }, 'A lesson needs'],
  [{ format: 'seasoned-memory', version: 2 }, 'Upgrade'],
  [{ format: 'seasoned-memory', version: 1, intent: 'a', lesson: 'b', utility: 7 }, 'utility'],
])('names the line of %j', async (record, cause) => {
  const error = await read(lines({ messages, reward: 1 }, record)).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(InputError);
  expect(error.message).toContain('log.jsonl, line 2');
  expect(error.message).toContain(cause);
});

it("reads tau-bench's trajectories", async ({ skip }) => {
  const file = join(process.env.SEASONED_TEST_DATA ?? '', 'tau-trajectories');
  if (!existsSync(file)) skip('SEASONED_TEST_DATA holds no tau-trajectories.');
  const records = await readImport(file, { warn: expect.unreachable });
  expect(records).toHaveLength(168);
  expect(records.filter((record) => 'reward' in record && record.reward === 1)).toHaveLength(70);
});
