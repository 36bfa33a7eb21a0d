import { expect, it, onTestFinished } from 'vitest';
import { followVersions } from '../../src/cli/serve/versions.js';
import { instructionsOf } from '../../src/core/instructions.js';
import { addInstructions } from '../../src/index.js';
import { instructionsFile } from '../../src/memory/instructions/files.js';
import { emptyMemory } from './serve-support.js';
import { asking, PATHS, PROTOCOL_NAMES, startProxy } from './upstream.js';

const rules = [
  { text: 'Be brief.', effects: [] },
  { text: 'Hi', reply: 'Hello', effects: [] },
];
const { system, examples } = instructionsOf(rules);

/** A server that does not learn, on a store whose live version has those rules. */
async function instructedProxy() {
  const memory = await emptyMemory();
  await addInstructions({ memory, model: 'openai:big', text: instructionsFile(rules) });
  await memory.promote('v1');
  const following = { flags: { port: 0, host: '127.0.0.1' }, settings: {}, onProgress() {} };
  const versions = await followVersions(memory, { hosted: { name: 'openai:big' } }, following);
  onTestFinished(() => versions.schedule.close());
  return { memory, ...(await startProxy(() => 'Fine.', { memory, versions })) };
}

it.each(PROTOCOL_NAMES)(
  'opens every request of %s with the same bytes, and keeps them out of the log',
  async (protocol) => {
    const { memory, post, requests } = await instructedProxy();
    await memory.add({ intent: 'Where is my parcel?', lesson: 'Look it up.' });
    const send = async (task: string) => {
      const own = {
        chat: {
          messages: [
            { role: 'system', content: 'Help.' },
            { role: 'user', content: task },
          ],
        },
        responses: { instructions: 'Help.' },
        messages: { system: 'Help.' },
      };
      return post(PATHS[protocol], asking(protocol, task, { ...own[protocol], seasoned: { id: task } }));
    };
    expect((await send('Where is my parcel?')).seasoned).toMatchObject({ version: 'v1' });
    await send('Zebras!');
    const [noted, plain] = requests.map(({ body }) => {
      const items = body.messages ?? body.input;
      return {
        opening: [
          ...(protocol === 'chat' ? [] : [{ role: 'system', content: body.system ?? body.instructions }]),
          ...items.slice(0, -1),
        ],
        last: items.at(-1),
      };
    });
    expect(noted.opening).toEqual([{ role: 'system', content: `Help.\n\n${system}` }, ...examples]);
    expect(JSON.stringify(plain.opening)).toBe(JSON.stringify(noted.opening));
    expect(noted.last.content).toContain('Look it up.');

    await memory.reward('Zebras!', 1);
    const logged = [];
    for await (const { messages } of memory.exportChats()) logged.push(messages.map(({ content }) => content));
    expect(logged).toEqual([['Help.', 'Zebras!', 'Fine.']]);
    await memory.rollBack();
    await send('Zebras again!');
    expect(requests[2].text).not.toContain('Be brief.');
  },
);

it('leaves a system prompt that is marked for the cache as it is, and adds to it behind the mark', async () => {
  const { post, requests } = await instructedProxy();
  const marked = { type: 'text', text: 'Help.', cache_control: { type: 'ephemeral' } };
  await post(PATHS.messages, asking('messages', 'Zebras!', { system: [marked] }));
  expect(requests[0].body.system).toEqual([marked, { type: 'text', text: `\n\n${system}` }]);
});

it('gives a chat that the upstream keeps its rules each time, and its examples once', async () => {
  const { post, requests } = await instructedProxy();
  const { id } = await post(PATHS.responses, { model: 'any', input: 'Zebras!' });
  await post(PATHS.responses, { model: 'any', input: 'More!', previous_response_id: id });
  await post(PATHS.responses, { model: 'any', input: 'Zebras!', conversation: 'conv_1' });
  expect(requests.map(({ body }) => [body.instructions, body.input])).toEqual([
    [system, [...examples, { role: 'user', content: 'Zebras!' }]],
    [system, 'More!'],
    [`${system}\n\nuser: Hi\nassistant: Hello`, 'Zebras!'],
  ]);
});

it('hands them to a caller of /v1/recall that names the model', async () => {
  const { post } = await instructedProxy();
  expect(await post('/recall', { task: 'Zebras!', model: 'big' })).toMatchObject({
    version: 'v1',
    instructions: { system, examples },
  });
  expect(await post('/recall', { task: 'Zebras!' })).not.toHaveProperty('instructions');
});
