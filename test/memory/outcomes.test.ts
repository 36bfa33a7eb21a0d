import { describe, expect, test } from 'vitest';
import { range } from '../../src/core/arrays.js';
import { exampleOf } from '../../src/loop/examples.js';
import type { Correction, Memory, RecallOptions } from '../../src/memory/index.js';
import { contextOf } from '../../src/memory/memory.js';
import { anonymousUnit } from '../../src/memory/units.js';
import { collect, ENTRY, episode, modelThat, open, stores, TASK } from './support.js';

const DAY = 86_400_000;
const choices = ['north', 'south', 'east', 'west'];

/** Gives the suggestion, and is told only whether it was right. */
async function follow(memory: Memory, task: string, right: string, options: RecallOptions = {}) {
  const { id, suggestion = '' } = await memory.recall(task, { choices, ...options });
  await memory.record(id, { transcript: suggestion });
  await memory.reward(id, Number(suggestion === right));
  await memory.flush();
  return suggestion;
}

const calling = (...names: string[]) =>
  names.map((name) => ({ role: 'assistant' as const, content: '', toolCalls: [{ name, arguments: {} }] }));

describe('an imported correction', () => {
  const chatOf = (...texts: string[]) => ({
    messages: texts.map((content, index) => ({
      role: index % 2 ? ('assistant' as const) : ('user' as const),
      content,
    })),
    reward: 0,
    unit: 'ann',
  });
  const lessonsIn = async (memory: Memory) =>
    (await memory.list()).flatMap(({ intent, lesson, retiredAt }) => (retiredAt ? [] : `${intent} ${lesson}`));

  test.each([
    [['Card?', 'Sent.', 'Fee?', 'Free.'], 'Fee?', 4],
    [['Card?', 'north', 'Thanks!', 'You are welcome.', 'Bye'], 'Card?', 2],
    [['Card?', 'Which card?', 'The blue one', 'north', 'ok', 'Anything else?'], 'Card?', 4],
    [['Card?', 'Shall I look?', 'Yes, thanks', 'north'], 'Card?', 4],
  ])('of %j is for the last request, also in a second import', async (texts, task, length) => {
    const memory = await open();
    await memory.import([chatOf(...texts)]);
    await memory.import([{ ...chatOf(...texts), correct: 'east' }]);
    expect(await lessonsIn(memory)).toEqual([`${task} Correct answer: east`]);
    const query = { scope: 'default', now: Date.now(), unrated: false, before: 99, limit: 9 };
    const examples = (await contextOf(memory).store.loggedPage(query)).map((logged) => exampleOf(logged, 0.5));
    const chat = [...texts.slice(0, length - 1), 'east'].map((content) => ({ content }));
    expect(examples).toMatchObject([{ chat, served: { content: texts[length - 1] } }]);
  });

  test('gives way to a later one, and never overrules one that `reward` gave', async () => {
    const memory = await open();
    const chats = (...answers: string[]) => answers.map((correct) => ({ ...chatOf(TASK, 'north'), id: 'a', correct }));
    await memory.import(chats('south'));
    for (const added of [1, 0]) expect((await memory.import(chats('west', 'east'))).chats).toBe(added);
    expect(await lessonsIn(memory)).toEqual([`${TASK} Correct answer: east`]);
    await memory.reward('a', 0, { correct: 'west' });
    await memory.import(chats('south'));
    expect(await lessonsIn(memory)).toEqual([`${TASK} Correct answer: west`]);
  });

  test('stays retired or edited when its chat gains choices, as a written lesson keeps its words', async () => {
    const url = await stores.shared();
    const [writing, memory] = [await open({ url, model: modelThat(() => 'Go by the map.') }), await open({ url })];
    const corrected = [TASK, 'Fee?'].map((task) => ({ ...chatOf(task, 'north'), correct: 'south' }));
    const log = [...corrected, { ...chatOf('Which way?', 'I would go west.'), reward: 1 }];
    await writing.import(log);
    await memory.reward((await memory.recall(TASK, { unit: 'ann' })).id, 0, { correct: 'east' });
    await memory.edit((await memory.list({ containing: 'Fee?' }))[0]?.id ?? '', { lesson: 'Ask.' });
    const before = await lessonsIn(memory);
    expect(before.toSorted()).toEqual(['Fee? Ask.', 'Which way? Go by the map.', `${TASK} Correct answer: east`]);
    expect((await memory.import(log.map((chat) => ({ ...chat, choices })))).chats).toBe(3);
    expect(await lessonsIn(memory)).toEqual(before);
    expect((await memory.search('Which way?', { choices, unit: 'bob' })).suggestion).toBe('west');
  });
});

describe('choices', () => {
  test('keep ten outcomes each for a task that is repeated, which shut out no lesson', async () => {
    const memory = await open({ settings: { controlShare: 0 } });
    for (const _ of range(16)) await follow(memory, TASK, 'east', { unit: 'ann' });
    await memory.add({ ...ENTRY, intent: `${TASK} today` });
    expect(await memory.list({ containing: 'east' })).toHaveLength(10);
    expect((await memory.search(TASK, { choices, unit: 'ann' })).text).toContain(ENTRY.lesson);
  });

  test('that redaction makes the same get no suggestion, and the app hears why', async () => {
    const errors: Error[] = [];
    const memory = await open({ onError: (error) => errors.push(error) });
    for (const _ of range(2))
      expect((await memory.recall(TASK, { choices: ['a@shop.example', 'b@shop.example'] })).scores).toBeUndefined();
    expect(errors).toMatchObject([{ message: expect.stringContaining('"[email]" once redacted') }]);
  });

  test('come with an imported chat, as its tools and correction do, also in a second import', async () => {
    const memory = await open();
    const messages = [{ role: 'user' as const, content: TASK }, ...calling('north')];
    const chat = { messages, reward: 0, unit: 'ann' };
    const correct = { name: 'east', arguments: {} };
    const whole = {
      ...chat,
      choices,
      correct,
      tools: [{ name: 'east', description: 'Mail ann@shop.example' }],
    } as never;
    const added = [];
    for (const record of [chat, whole, whole, chat]) added.push((await memory.import([record])).chats);
    expect(added).toEqual([1, 1, 0, 0]);
    const query = { scope: 'default', now: Date.now(), unrated: false, before: 99, limit: 9 };
    expect(await contextOf(memory).store.loggedPage(query)).toMatchObject([
      { choices, correction: correct, tools: { east: { description: 'Mail [email]' } } },
    ]);
    expect(await memory.list()).toMatchObject([{ source: { choice: 'east' } }]);
    expect((await memory.search(TASK, { choices, unit: 'bob' })).suggestion).toBe('east');
  });

  test("lose a forgotten unit's name", async () => {
    const memory = await open();
    await episode(memory, 'Hello, I am Marta Kowalczyk', 'Welcome', 1, { unit: 'marta' });
    const [options, task] = [{ unit: 'bob', choices: ['Marta Kowalczyk', 'Jon Smith'] }, 'who gets the transfer'];
    const [first, waiting] = [await memory.recall(task, options), await memory.recall('and the rest', options)];
    await memory.record(first.id, { transcript: 'Marta Kowalczyk' });
    await memory.reward(first.id, 1);
    await memory.flush();
    expect(await memory.forget({ unit: 'marta' })).toMatchObject({ quoting: 3 });
    await memory.record(waiting.id, { transcript: 'Jon Smith' });
    await memory.reward(waiting.id, 1);
    await memory.flush();
    expect((await memory.list()).map(({ source }) => source.choice)).toEqual(['[forgotten]', 'Jon Smith']);
  });

  test('follow a pin over any record, whether it was added or edited', async () => {
    const memory = await open();
    for (const unit of range(12).map(String)) await follow(memory, TASK, 'east', { unit });
    const { id } = await memory.add({ intent: `${TASK} today`, lesson: 'west', pinned: true });
    expect((await memory.recall(TASK, { choices })).suggestion).toBe('west');
    await memory.forget({ id });
    const [learnt] = await memory.list({ containing: 'east' });
    await memory.edit(learnt.id, { lesson: 'Correct answer: south', pinned: true });
    expect((await memory.recall(TASK, { choices })).suggestion).toBe('south');
  });

  test('leave room for a long pinned lesson, which the control group is shown too', async () => {
    const memory = await open({ settings: { controlShare: 0.5 } });
    await follow(memory, TASK, 'east');
    await memory.add({ intent: TASK, lesson: 'Never refund without a check. '.repeat(90), pinned: true });
    const recalls = await Promise.all(range(8).map((unit) => memory.recall(TASK, { choices, unit: `${unit}` })));
    expect(new Set(recalls.map(({ control }) => control)).size).toBe(2);
    expect(recalls.filter(({ text }) => !text.includes('Never refund'))).toEqual([]);
  });

  test('that are tools are not warned against for one failed episode', async () => {
    const [memory, options] = [await open(), { choices: ['find_order', 'refund'], explore: false }];
    const { id } = await memory.recall(TASK, options);
    await memory.record(id, { transcript: calling('find_order', 'refund') });
    await memory.reward(id, 0);
    await memory.flush();
    expect((await memory.recall(TASK, options)).text).toBe('');
  });

  test.each(choices)(
    'are each tried at most once until %s works, by strangers who see none of each other',
    async (right) => {
      const [memory, tried] = [await open(), [] as string[]];
      for (const unit of range(6).map(String)) tried.push(await follow(memory, `${TASK} for${unit}`, right, { unit }));
      const wrong = tried.slice(0, tried.indexOf(right));
      expect(tried).toEqual([...new Set(wrong), ...range(6 - wrong.length).map(() => right)]);

      const found = await memory.search(TASK, { choices, unit: 'new' });
      expect(found).toMatchObject({ suggestion: right, text: expect.stringContaining(`similar tasks: ${right}`) });
      expect(found.scores?.[right]).toBeGreaterThan(0.9);
      expect(JSON.stringify(found)).not.toMatch(/for\d/);
      for (const choice of wrong) expect(found.text).not.toContain(choice);
    },
  );

  test('are learnt for each kind of task, and within their scope', async () => {
    const memory = await open();
    for (const _ of range(5)) {
      await follow(memory, TASK, 'east');
      await follow(memory, 'open new savings account', 'west');
    }
    const suggested = async (task: string, scope?: string) => memory.search(task, { choices, scope });
    expect((await suggested(`please ${TASK}`)).suggestion).toBe('east');
    expect((await suggested('open new account')).suggestion).toBe('west');
    expect((await suggested(TASK, 'other')).prior).toBeUndefined();
  });

  test('count a changed reward once, and a forgotten unit not at all', async () => {
    const memory = await open();
    const { id } = await memory.recall(TASK, { choices, unit: 'ann' });
    await memory.record(id, { transcript: 'west' });
    const scoreAfter = async (work: Promise<unknown>) => {
      await work.then(memory.flush);
      return (await memory.search(TASK, { choices })).scores?.west;
    };
    const untried = await scoreAfter(Promise.resolve());
    expect(await scoreAfter(memory.reward(id, 1))).toBeGreaterThan(0.9);
    expect(await scoreAfter(memory.reward(id, 0))).toBeLessThan(0.1);
    expect(await scoreAfter(memory.forget({ unit: 'ann' }))).toBe(untried);
  });

  test('that are tools are suggested only once one has worked', async () => {
    const [memory, options] = [await open(), { choices: ['find_order', 'refund'], explore: false }];
    const { id, suggestion } = await memory.recall(TASK, options);
    expect(suggestion).toBeUndefined();
    const toolCalls = options.choices.map((name) => ({ name, arguments: {} }));
    await memory.record(id, { transcript: [{ role: 'assistant', content: '', toolCalls }] });
    await memory.reward(id, 1);
    await memory.flush();
    expect((await memory.recall(TASK, options)).suggestion).toBe('find_order');
  });

  test("get no suggestion from the paper's method", async () => {
    const memory = await open({ preset: 'paper' });
    await episode(memory, TASK, 'west', 1);
    expect(Object.keys(await memory.search(TASK, { choices }))).toEqual(['entries', 'text']);
  });
});

describe('a correction', () => {
  const lessonsFor = async (memory: Memory, task: string, unit?: string) =>
    (await memory.search(task, { unit })).entries.map(({ lesson }) => lesson);
  async function correct(memory: Memory, task: string, unit?: string, options: RecallOptions = {}) {
    const { id } = await memory.recall(task, { unit, ...options });
    await memory.record(id, { transcript: 'billing' });
    await memory.reward(id, 0, { correct: 'disputes' });
    return id;
  }
  const retiredIn = async (memory: Memory) => (await memory.list()).filter(({ retiredAt }) => retiredAt).length;

  test.each([
    ['a run of them retires the old answer for everybody', {}, false, 6],
    ['none is retired while the old answer still serves others', {}, true, 0],
    ['none is retired among choices, where it is evidence', { choices: ['billing', 'disputes'] }, false, 0],
  ])('by several users: %s', async (_, options, hasServed, retired) => {
    const memory = await open();
    for (const unit of range(6).map(String)) await episode(memory, TASK, 'billing', 1, { unit });
    await correct(memory, `${TASK} by post`, 'ann', options);
    if (hasServed) await memory.recall(TASK, { unit: 'content' });
    await correct(memory, TASK, 'bob', options);
    expect(await retiredIn(memory)).toBe(retired);
  });

  test("retires an operator's lesson only for the owner, when the agent repeated it", async () => {
    const memory = await open();
    await memory.add({ intent: TASK, lesson: 'billing' });
    await memory.reward((await memory.recall(TASK)).id, 0, { correct: 'to billing, please' });
    for (const unit of ['ann', 'bob', 'cy']) await correct(memory, TASK, unit);
    expect((await memory.list())[0].retiredAt).toBeUndefined();
    const other = await open();
    await other.add({ intent: TASK, lesson: 'billing' });
    await correct(other, TASK);
    expect(await retiredIn(other)).toBe(1);
  });

  test('leaves what it retired the first to be evicted, even after a reward that was still owed', async () => {
    const memory = await open({ settings: { maxEntries: 3, controlShare: 0 } });
    await episode(memory, 'Reset password', 'delivery', 0);
    await memory.add({ intent: TASK, lesson: 'billing' });
    const owed = await memory.recall(TASK);
    await correct(memory, TASK);
    await memory.reward(owed.id, 1);
    expect(await retiredIn(memory)).toBe(1);
    await memory.add({ intent: 'Where is my parcel?', lesson: 'delivery' });
    expect(await retiredIn(memory)).toBe(0);
  });

  test('retires a written lesson too, and brings it back when it is taken back', async () => {
    const lesson = 'Send such requests to the team that bills.';
    const memory = await open({ model: modelThat(() => lesson) });
    await episode(memory, TASK, 'billing', 1, { unit: 'ann' });
    const id = await correct(memory, TASK, 'ann');
    expect(await lessonsFor(memory, TASK, 'ann')).toEqual(['Correct answer: disputes']);
    await memory.reward(id, 1);
    await memory.flush();
    expect([await retiredIn(memory), (await lessonsFor(memory, TASK, 'ann'))[0]]).toEqual([0, lesson]);
  });

  test("reaches an app's own writer as the episode that should have been", async () => {
    const memory = await open({
      writeLesson: ({ success, transcript }) => (success ? `Say ${transcript.at(-1)?.content}` : undefined),
    });
    await correct(memory, TASK);
    expect(await lessonsFor(memory, TASK)).toEqual(['Say disputes']);
  });

  test.each<[Correction, string]>([
    [{ name: 'refund', arguments: { sum: 5 } }, 'find_order(), refund(sum)'],
    [{ name: 'escalate', arguments: {} }, 'find_order(), refund(), escalate()'],
  ])('of a later call keeps the steps before it: %j', async (right, steps) => {
    const [memory, options] = [await open(), { choices: ['find_order', 'refund', 'escalate'], explore: false }];
    const { id } = await memory.recall(TASK, { ...options, unit: 'ann' });
    await memory.record(id, { transcript: calling('find_order', 'refund', 'close') });
    await memory.reward(id, 0, { correct: right });
    expect(await memory.recall(TASK, { ...options, unit: 'bob' })).toMatchObject({
      suggestion: 'find_order',
      entries: [{ lesson: `Steps that worked: ${steps}` }],
    });
  });

  test('is shown at once in place of what it contradicts, and is kept as a label', async () => {
    const memory = await open();
    for (const _ of range(5)) await episode(memory, TASK, 'billing', 1);
    const id = await correct(memory, TASK);
    expect(await lessonsFor(memory, TASK)).toEqual(['Correct answer: disputes']);
    expect(await memory.list({ containing: 'billing' })).toMatchObject([{ retiredAt: expect.any(String) }]);
    expect((await collect(memory.exportChats())).at(-1)).toMatchObject({ id, reward: 0, correct: 'disputes' });
    expect(await collect(memory.exportChats({ minReward: 0.9 }))).toHaveLength(5);
  });

  test('may be a call, needs no transcript, and settles a choice', async () => {
    const memory = await open();
    const { id } = await memory.recall(TASK, { choices });
    await memory.reward(id, 0, { correct: { name: 'west', arguments: { miles: 3 } } });
    expect(await memory.search(TASK, { choices })).toMatchObject({
      suggestion: 'west',
      entries: [{ lesson: expect.stringMatching(/west.*miles.*3/) }],
    });
  });

  test("by one user retires nothing of another's, and its words stay their own", async () => {
    const memory = await open();
    await episode(memory, TASK, 'billing', 1, { unit: 'ann' });
    for (const _ of range(4)) await correct(memory, TASK, 'bob');
    expect(await lessonsFor(memory, TASK, 'ann')).toEqual(['Correct answer: billing']);
    expect(await lessonsFor(memory, TASK, 'bob')).toEqual(['Correct answer: disputes']);
  });

  test('is kept when its reward is too late to count', async () => {
    let time = 0;
    const memory = await open({ now: () => time });
    await memory.add(ENTRY);
    const { id } = await memory.recall(TASK);
    time = 8 * DAY;
    await memory.flush();
    await expect(memory.reward(id, 0)).rejects.toThrow('has expired');
    await memory.reward(id, 0, { correct: 'disputes' });
    expect(await lessonsFor(memory, TASK)).toContain('Correct answer: disputes');
    expect(await memory.report()).toMatchObject({ rewarded: 0, mostUseful: [] });
  });

  test('does not move a pinned lesson, which no failure hides or evicts', async () => {
    const memory = await open({ settings: { maxEntries: 3 } });
    const { id } = await memory.add({ intent: `${TASK} by post`, lesson: 'Correct answer: billing', pinned: true });
    for (const index of range(12)) await correct(memory, `${TASK} ${index}`);
    for (const _ of range(60)) {
      const recall = await memory.recall(TASK);
      expect(recall.entries[0]?.id).toBe(id);
      await memory.reward(recall.id, 0);
    }
    await memory.edit(id, { pinned: false });
    expect(await lessonsFor(memory, TASK)).not.toContain('Correct answer: billing');
  });
});

describe('a reward', () => {
  test('finds its recall by id alone, and tells a wrong scope from an unknown id', async () => {
    const memory = await open();
    for (const [id, scope] of [
      ['once', 'a'],
      ['twice', 'a'],
      ['twice', 'b'],
    ])
      await memory.recall(TASK, { id, scope });
    await memory.reward('once', 1);
    expect((await memory.report({ scope: 'a' })).rewarded).toBe(1);
    await expect(memory.reward('once', 1, { scope: 'b' })).rejects.toThrow('made in another scope');
    await expect(memory.reward('twice', 1)).rejects.toThrow('Several scopes');
    await expect(memory.reward('never', 1)).rejects.toThrow('never made');
  });

  test('for a conversation goes to the turns that did the work, and not over their own', async () => {
    const memory = await open();
    const turns = { Hi: 'Hello', [TASK]: 'credit', 'close my account': 'closed', 'Thanks!': "You're welcome" };
    for (const [task, transcript] of Object.entries(turns)) {
      await memory.recall(task, { id: task, conversation: 'chat' });
      await memory.record(task, { transcript });
    }
    await memory.reward('close my account', 0);
    for (const reward of [0.6, 0.9, 0.9]) await memory.reward({ conversation: 'chat' }, reward);
    await memory.flush();
    const learnt = (await memory.list()).map(({ intent, source }) => [intent, source.reward]);
    expect(Object.fromEntries(learnt)).toEqual({ [TASK]: 0.9, 'close my account': 0 });
    expect((await memory.report()).rewarded).toBe(2);
  });
});

describe('in a conversation', () => {
  async function say(memory: Memory, turns: Record<string, string>, unit = 'ann') {
    for (const [task, transcript] of Object.entries(turns)) {
      await memory.recall(task, { id: task, unit, conversation: 'chat' });
      await memory.record(task, { transcript });
    }
  }

  test.each(['Thanks, that helps!', 'ok', 'Yes', 'Thanks for sorting it out'])(
    'a correction passes over "%s"',
    async (last) => {
      const memory = await open();
      await say(memory, { 'when do you open': 'At nine', [TASK]: 'No', [last]: 'You are welcome!' });
      await memory.reward(TASK, 0);
      await memory.reward({ conversation: 'chat' }, 0.5, { correct: 'Yes' });
      expect(await memory.list({ containing: 'Correct answer' })).toMatchObject([{ intent: TASK }]);
      expect((await collect(memory.exportChats())).map(({ reward }) => reward)).toEqual([0.5, 0]);
    },
  );

  test("a stranger's turns are one person's, though each is recorded without the others", async () => {
    const memory = await open();
    const turns = ['what is my code', 'say my code again', 'my code once more'].map((task) => [task, 'It is 4417']);
    await say(memory, Object.fromEntries(turns), anonymousUnit('default', '', 'chat'));
    await memory.reward({ conversation: 'chat' }, 1);
    await memory.flush();
    expect(await memory.list()).toHaveLength(3);
    expect((await memory.search('what is my code', { unit: 'bob' })).text).toBe('');
  });

  test('a reward is refused where two units have one name for their chats', async () => {
    const memory = await open();
    await say(memory, { [TASK]: 'No' });
    await say(memory, { 'where is my parcel': 'Gone' }, 'bob');
    await expect(memory.reward({ conversation: 'chat' }, 0, { correct: 'Elm Road' })).rejects.toThrow('Several units');
    expect(await memory.list()).toEqual([]);
  });
});

describe('withholding', () => {
  test("counts a conversation's turns as one outcome, and draws for a long one again each hour", async () => {
    async function play(turns: number) {
      const clock = { time: 0 };
      const memory = await open({ now: () => clock.time, settings: { hideHarmful: false } });
      await memory.add(ENTRY);
      for (const _ of range(50)) await memory.reward((await memory.recall(TASK)).id, 0.5);
      for (const conversation of range(6).map(String)) {
        for (const turn of range(turns)) await memory.recall(TASK, { id: `${conversation} ${turn}`, conversation });
        await memory.reward({ conversation }, 0);
      }
      return { memory, clock, share: (await memory.report({ scope: 'default' })).withholding };
    }
    const [{ share, memory, clock }, many] = [await play(1), await play(4)];
    expect(many.share).toBeCloseTo(share, 9);
    const groups = new Set<boolean>();
    for (const hour of range(30)) {
      clock.time += 3_600_001;
      groups.add((await memory.recall(TASK, { id: `hour ${hour}`, conversation: 'long' })).control);
    }
    expect(groups.size).toBe(2);
  });

  test('starts after fifty rewards, takes over where notes harm, and is reported', async () => {
    let time = Date.parse('2026-03-01');
    const memory = await open({ now: () => time, settings: { hideHarmful: false } });
    await memory.add(ENTRY);
    const shown: boolean[] = [];
    for (const id of range(220).map(String)) {
      const { text, control } = await memory.recall(TASK, { id });
      expect(control).toBe(text === '');
      shown.push(!control);
      await memory.reward(id, Number(control));
    }
    expect(shown.slice(0, 50)).not.toContain(false);
    expect(shown.slice(-50).filter(Boolean).length).toBeLessThan(8);

    const report = await memory.report({ scope: 'default' });
    const tokensEach = Math.ceil((await memory.search(TASK)).text.length / 3);
    expect(report).toMatchObject({ withholding: 0.95, tokens: tokensEach * shown.filter(Boolean).length });
    expect(report.lift).toMatchObject({ mean: -1, n: 170 });
    expect(report.lift?.high).toBeLessThan(0);

    time += DAY;
    await memory.reward((await memory.recall(TASK)).id, 1);
    expect(await memory.report({ since: '2026-03-02' })).toMatchObject({ rewarded: 1, lift: null });

    // All turns of a conversation fall in one group, though the share may move between them.
    for (const conversation of range(10).map(String)) {
      const turns = [await memory.recall(TASK, { conversation }), await memory.recall(TASK, { conversation })];
      expect(turns[0].control).toBe(turns[1].control);
    }
    // The evidence is its own scope's.
    expect((await memory.recall(TASK, { scope: 'other', alsoRead: ['default'] })).control).toBe(false);
  });
});
