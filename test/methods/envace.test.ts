import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { formatScore } from '../../src/cli/terminal.js';
import { at, groupBy, mean, range, sum } from '../../src/core/arrays.js';
import type { ModelCall, Rehearsal, ScoredEpisode } from '../../src/core/episode.js';
import { OverrunError } from '../../src/core/errors.js';
import { callText } from '../../src/core/tools.js';
import {
  defineEnvironment,
  type Episode,
  type EpisodeContext,
  envace,
  evaluate,
  type GenerateRequest,
  toolLoop,
  train,
} from '../../src/index.js';
import { envaceSettings, rowsOf } from '../../src/methods/envace/index.js';
import { agreementOf, balancedAccuracy, observe, opensWithError } from '../../src/methods/envace/results.js';
import { readResult } from '../../src/rollout/rehearsal.js';
import { exportChats } from '../../src/runs/export.js';
import { RunFolder } from '../../src/runs/folder/folder.js';
import { jsonLines, metricsOf } from '../support/cli.js';
import { scriptedModel } from '../support/scripted-model.js';
import { temporaryTree } from '../support/temporary-tree.js';
import { episodeWith, startMethod } from './support.js';

const said = (text: string): ModelCall => ({ text, messages: [], stop: 'end', usage: { input: 0, output: 0 } });
const imagined = (text: string, more: Partial<Rehearsal> = {}): Rehearsal => {
  return { ...said(text), role: 'result', imagined: true, afterCalls: 0, result: text, ...more };
};
const attempt = (reward: number, acts: number, results: number) =>
  episodeWith(reward, {
    calls: range(acts).map(() => said('act')),
    rehearsals: range(results).map(() => imagined('result')),
  }) as ScoredEpisode;
const rehearsed = envaceSettings.parse({ mode: 'rehearsed' });

describe('advantages', () => {
  const group = [attempt(1, 4, 2), attempt(0.85, 5, 3), attempt(0.35, 3, 1), attempt(0, 1, 0)];
  const advantagesOf = (role: string, settings = rehearsed) =>
    group.map(
      (episode) => rowsOf(group, settings).find((row) => row.role === role && row.episode === episode)?.advantage,
    );
  const near = (values: number[]) => values.map((value) => expect.closeTo(value, 4));

  it("are those of the authors' code, with a mean over each role's rows", () => {
    expect(advantagesOf('actor')).toEqual(near([0.2846, 0.1346, -0.3654, -0.7154]));
    expect(advantagesOf('rehearser')).toEqual([...near([0.1833, 0.0333, -0.4667]), undefined]);
  });

  it('share one mean if the baseline is pooled', () => {
    const pooled = { ...rehearsed, baseline: 'pooled' as const };
    expect([advantagesOf('actor', pooled)[0], advantagesOf('rehearser', pooled)[0]]).toEqual(
      near([4.8 / 19, 4.8 / 19]),
    );
  });

  it('give a lone rehearsal its reward, and take a tenth from a blank one', () => {
    const blank = { ...attempt(0.5, 1, 0), rehearsals: [imagined(' ')] };
    expect(rowsOf([blank, attempt(1, 1, 0)], rehearsed).at(-1)).toMatchObject({ role: 'rehearser', advantage: 0.4 });
  });

  it('in lookahead compare an imagined result only with others for the same call', () => {
    const guess = (call: string, text: string) =>
      imagined(text, { messages: [{ role: 'user', content: call }], observed: 'good' });
    const episode = { ...attempt(0, 0, 0), rehearsals: [guess('a', 'good'), guess('a', 'bad'), guess('b', 'good')] };
    const advantagesWith = (given: object) =>
      rowsOf([episode], envaceSettings.parse(given)).map((row) => row.advantage);
    expect(advantagesWith({})).toEqual([0.5, -0.5, 0]);
    expect(advantagesWith({ callBaseline: false })).toEqual(near([1 / 3, -2 / 3, 1 / 3]));
  });

  it('add up to nothing within each role', () => {
    const attempts = fc.array(fc.tuple(fc.double({ min: 0, max: 1, noNaN: true }), fc.nat(5), fc.nat(5)));
    const property = fc.property(attempts, (given) => {
      const roles = groupBy(
        rowsOf(
          given.map((each) => attempt(...each)),
          rehearsed,
        ),
        ({ role }) => role,
      );
      for (const rows of roles.values())
        if (rows.length > 1) expect(sum(rows.map((row) => row.advantage))).toBeCloseTo(0, 9);
    });
    fc.assert(property, { seed: 1 });
  });
});

describe('agreement', () => {
  it.each([
    [{ a: 1, b: [2] }, '{"b": [2], "a": 1}', 1],
    ['on  the\ntable', 'on the table', 1],
    [3, '3', 1],
    ['', '', 1],
    ['a on b', 'b on a', 0.5],
    [{ stock: -5 }, '{"stock":5}', 0.25],
    ['good', 'ruined', 0],
    [undefined, undefined, 0],
    ['good', undefined, undefined],
  ])('of %j with %j is %j', (result, observed, expected) => {
    expect(agreementOf({ result, observed })).toBe(expected);
  });

  it('is whole for a result that was right until it was cut off, so that stopping early pays less', () => {
    const earned = (guess: object) => agreementOf({ observed: 'Now: (holding a)', ...guess });
    const cutOff = ['Now: (', 'Error: no', ''].map((text) => earned({ text, stop: 'length' }));
    expect([...cutOff, earned({ result: 'Now:' })]).toEqual([1, 0, 0, 0.25]);
  });

  it("uses another attempt's real result only after the same calls", () => {
    const use = (name: string, output: string, afterCalls: number) => ({ name, input: {}, output, afterCalls });
    const opening = (afterCalls: number) => imagined('?', { afterCalls, answers: [{ name: 'open', arguments: {} }] });
    const thinker = episodeWith(0, { rehearsals: [opening(0), opening(1)], toolUses: [use('knock', 'Nobody.', 1)] });
    const doers = [[use('open', 'Locked.', 1)], [use('unlock', 'Click.', 1), use('open', 'It opens.', 2)]];
    observe([thinker, ...doers.map((toolUses) => episodeWith(0, { toolUses }))]);
    expect(thinker.rehearsals?.map(({ observed }) => observed)).toEqual(['Locked.', undefined]);
  });
});

describe('balanced accuracy', () => {
  const balancedOf = (episodes: [guess: string, real: string][][]) => {
    const made = episodes.map((pairs) =>
      episodeWith(0, { rehearsals: pairs.map(([guess, observed]) => imagined(guess, { observed })) }),
    );
    return balancedAccuracy(made, opensWithError).map(({ reward }) => reward);
  };

  it('is the mean of the shares foreseen of each outcome, and a half for a constant guess', () => {
    const result = fc.constantFrom('fine', 'Error: no');
    const property = fc.property(fc.array(fc.array(fc.tuple(result, result))), (episodes) => {
      const recalls = [...groupBy(episodes.flat(), ([, real]) => real).values()].map((pairs) =>
        mean(pairs.map(([guess, real]) => Number(guess === real))),
      );
      if (recalls.length < 2) return void expect(balancedOf(episodes)).toEqual([]);
      expect(mean(balancedOf(episodes))).toBeCloseTo(mean(recalls), 9);
      expect(mean(balancedOf(episodes.map((pairs) => pairs.map(([, real]) => ['fine', real]))))).toBeCloseTo(0.5, 9);
    });
    fc.assert(property, { seed: 2 });
  });

  it('reads the outcome of a result that was cut off, and none from one that is unreadable', () => {
    const cut = imagined('<result>{"error": "no', {
      result: undefined,
      stop: 'length',
      observed: '{"error":"none left"}',
    });
    const broken = imagined('{"ok', { result: undefined, observed: '{"error":null}' });
    expect(balancedAccuracy([episodeWith(0, { rehearsals: [cut, broken] })], opensWithError)).toMatchObject([
      { reward: 0.5 },
    ]);
  });
});

/** Cutting the red wire cannot be undone. */
function bomb(more: object = {}) {
  const cut: string[] = [];
  const inputSchema = { type: 'object', properties: { wire: { enum: ['red', 'blue'] } }, required: ['wire'] };
  const execute = ({ wire }: { wire: string }) => (cut.push(wire) && wire === 'blue' ? 'safe' : 'boom');
  const environment = defineEnvironment({
    tasks: { train: [{ id: 'a', prompt: 'Defuse it.' }], test: [{ id: 'b', prompt: 'Defuse this.' }] },
    tools: () => ({ cut: { inputSchema, execute } }),
    gradesTranscript: true,
    recorded: () => [{ name: 'cut', arguments: { wire: 'blue' }, result: 'on record' }],
    async run({ prompt }, { model, tools }) {
      const { calls } = await toolLoop({ model, tools, messages: [{ role: 'user', content: prompt }], maxTurns: 2 });
      const success = JSON.stringify(calls[0]?.arguments) === '{"wire":"blue"}';
      return { reward: Number(success), success };
    },
    ...more,
  });
  return { environment, cut };
}

const cuts = (wire: string): string => callText({ name: 'cut', arguments: { wire } });
const lastOf = ({ messages }: Pick<GenerateRequest, 'messages'>): string => messages.at(-1)?.content ?? '';
const isRehearsing = (request: GenerateRequest): boolean =>
  /Imagine the result|The call to answer/.test(lastOf(request));

/** It reaches for the red wire, expects the worst of any wire, and takes a warning. */
function wary(request: GenerateRequest): string {
  if (isRehearsing(request)) return 'boom';
  if (/imagined.*boom/is.test(lastOf(request))) return cuts('blue');
  return request.messages.at(-1)?.role === 'tool' ? 'Done.' : cuts('red');
}

const ONE = { tasksPerStep: 1, groupSize: 1 };
async function stepOnce(settings: object, answer: typeof wary, more?: object) {
  const { environment, cut } = bomb(more);
  const model = scriptedModel(answer);
  const started = await startMethod(envace({ ...ONE, ...settings }), environment, model);
  const result = await started.step();
  const score = () => started.learner.evaluate?.([{ task: at(started.splits.test, 0) }], started);
  return { ...started, ...result, episode: at(result.episodes, 0), cut, model, score };
}

it.each([
  ['<think>Hm</think><result>{"n": 1}</result>', undefined, { n: 1 }],
  ['[1] Paris', undefined, '[1] Paris'],
  ['[1]', undefined, [1]],
  ['<result></result>', undefined, ''],
  [' ', undefined, undefined],
  ['<result>cut', undefined, undefined],
  ['7', { type: 'string' }, '7'],
  ['7', { type: 'integer' }, 7],
  ['hello', { type: 'object' }, undefined],
  ['{}', { required: ['n'], type: 'object' }, undefined],
])('reads the rehearsal %j with the schema %j as %j', (text, schema, result) => {
  expect(readResult({ text, stop: 'end' }, schema)).toEqual(result);
});

describe('lookahead', () => {
  it.each(['compact', 'full'])('runs only the call that the actor commits to (%s prompts)', async (prompts) => {
    const { episode, cut, model, learner } = await stepOnce({ prompts }, wary);
    expect([episode.reward, cut, episode.imagined]).toEqual([1, ['blue'], undefined]);
    expect(episode.calls[0]?.sent?.at(-1)).toMatchObject({
      imagined: true,
      content: expect.stringMatching(/^imagined/i),
    });
    expect(episode.rehearsals?.map(({ role, observed }) => [role, observed])).toEqual([
      ['candidate', undefined],
      ['result', undefined],
      ['result', 'safe'],
    ]);
    // The next turn starts from what really happened, and the records, which hold the answer, are never shown.
    expect(model.requests.at(-1)?.messages.map(({ content }) => content)).toEqual(['Defuse it.', '', 'safe']);
    expect(JSON.stringify(model.requests)).not.toMatch('on record');
    expect(learner.report?.()).toMatchObject([{ episodes: 1, successRate: 1, rehearsals: 2, realToolCalls: 1 }]);
  });

  it('rewards the actor for the outcome, and the rehearser for the truth, which it is then taught', async () => {
    const { given, episodes, metrics } = await stepOnce({}, wary);
    const rows = rowsOf(episodes, { ...rehearsed, mode: 'lookahead' });
    expect(rows).toMatchObject([
      ...range(3).map(() => ({ role: 'actor', reward: 1 })),
      { role: 'rehearser', reward: 0 },
    ]);
    expect(given).toMatchObject([
      ...rows.map(({ call, advantage }) => ({ call, advantage })),
      { advantage: 1, conversation: { messages: [{ weight: 0 }, { weight: 0 }, { weight: 0 }, { content: 'safe' }] } },
    ]);
    expect(metrics).toMatchObject({ rehearsalAccuracy: 0, actorUpdates: 0, rehearserUpdates: 1 });
    expect((await stepOnce({ imitationWeight: 0 }, wary)).given).toHaveLength(4);
  });

  it.each([
    [{}, 'Error: the\nwire is live'],
    [{ resultTokens: 3 }, 'Error: the\nwire'],
    [{ resultTokens: 1, prompts: 'full' }, '<result>Error:</result>'],
  ])('with %j teaches no more of a result than may be imagined', async (settings, taught) => {
    const tools = () => ({ cut: { inputSchema: { type: 'object' }, execute: () => 'Error: the\nwire is live' } });
    const { given } = await stepOnce({ prompts: 'compact', ...settings }, wary, { tools });
    expect(given.at(-1).conversation.messages.at(-1).content).toBe(taught);
  });

  it('leaves the KL term to the actor alone', async () => {
    const { given } = await stepOnce({ klWeight: 1 }, wary);
    expect(given.map(({ klWeight }) => klWeight)).toEqual([undefined, undefined, undefined, 0, 0]);
  });

  it('goes on teaching a failure after the actor has stopped making it, with half of the weight', async () => {
    let wire = 'red';
    const answer = (request: GenerateRequest) =>
      isRehearsing(request)
        ? 'safe'
        : request.messages.some(({ content }) => /^(safe|boom)$/.test(content))
          ? 'Done.'
          : cuts(wire);
    const { step } = await stepOnce({ replay: 2 }, answer, { isFailure: (result: string) => result === 'boom' });
    wire = 'blue';
    await step(2);
    const taught = (await step(3)).given.flatMap((row) =>
      'conversation' in row ? [[row.conversation.messages.at(-1).content, row.advantage]] : [],
    );
    expect(taught.toSorted()).toEqual([
      ['boom', 1.5],
      ['safe', 0.75],
      ['safe', 0.75],
    ]);
  });

  it('resumes with the real results that it saved, and from a checkpoint that has none', async () => {
    const saved = JSON.parse(JSON.stringify(await (await stepOnce({}, wary)).learner.save?.('')));
    for (const [state, taught] of [
      [saved, 2],
      [{ ...saved, results: undefined }, 1],
    ]) {
      const { step, learner } = await startMethod(
        envace(ONE),
        bomb().environment,
        scriptedModel(wary),
        undefined,
        state,
      );
      expect((await step(2)).given.filter((row) => 'conversation' in row)).toHaveLength(taught);
      expect(Object.keys(learner.report?.()[0])).not.toContain('results');
    }
  });

  it.each([
    [0, /red/, 'red', 1],
    [1, /red/, 'blue', 2],
    [5, /red/, 'blue', 2],
    [1, /red|blue/, 'red', 2],
    [5, /red|blue/, 'red', 2],
  ])(
    'with vetoes=%i and a fear of %s cuts the %s wire, and shows the actor nothing',
    async (vetoes, feared, wire, asked) => {
      const run = async (_: unknown, { model, tools }: EpisodeContext) => {
        await toolLoop({
          model,
          tools,
          messages: [{ role: 'user', content: 'Go.' }],
          maxTurns: 1,
          choices: ['red', 'blue'].map(cuts),
        });
        return { reward: 0 };
      };
      const gloomy = ({ choices, messages }: GenerateRequest) =>
        choices?.[0] ?? (feared.test(messages.at(-2).content) ? 'Error: boom' : 'safe');
      const { cut, model, episode } = await stepOnce({ vetoes, prompts: 'compact' }, gloomy, { run });
      expect([cut, episode.calls[0].choices.length]).toEqual([[wire], 2]);
      expect(model.requests.filter(({ choices }) => choices).map(({ messages }) => messages.length)).toEqual(
        range(asked).map(() => 1),
      );
    },
  );

  it('shows a bad candidate its fault without asking the rehearser', async () => {
    const careless = (request: GenerateRequest) =>
      lastOf(request).includes('Wrong arguments') ? cuts('blue') : wary(request).replace('red', 'green');
    const { episode, cut } = await stepOnce({}, careless);
    expect([cut, episode.rehearsals?.map(({ role }) => role)]).toEqual([['blue'], ['candidate', 'result']]);
  });

  it('goes with the candidate where the rehearsal does not fit the context', async () => {
    const { episode, cut } = await stepOnce({}, (request) => {
      if (isRehearsing(request)) throw new OverrunError('context', 'Too long.');
      return wary(request);
    });
    expect([episode.stop, cut]).toEqual(['done', ['red']]);
  });

  it('is scored on real reward and on accuracy', async () => {
    const { score } = await stepOnce({}, wary);
    expect(await score()).toMatchObject({ 'real reward': [{ reward: 1 }], 'rehearsal accuracy': [{ reward: 0 }] });
  });
});

describe('rehearsed', () => {
  const mode = 'rehearsed';

  it('marks every result as imagined, and shows the records to the rehearser alone', async () => {
    const { episode, cut, model, learner } = await stepOnce({ mode }, wary);
    expect(cut).toEqual([]);
    expect(episode).toMatchObject({ imagined: true, reward: 0, toolUses: [{ output: 'boom', imagined: true }] });
    expect(episode.calls[1]?.messages.at(-1)).toMatchObject({ content: 'boom', imagined: true });
    expect(model.requests.map((request) => JSON.stringify(request).includes('on record'))).toEqual([
      false,
      true,
      false,
    ]);
    expect(learner.report?.()).toMatchObject([{ imaginedSuccessRate: 0, rehearsals: 1, realToolCalls: 0 }]);
  });

  it.each([
    ['a call that breaks its schema', cuts('green'), 'safe', /Wrong arguments/],
    ['a call to no tool', '{"name":"run","arguments":{}}', 'safe', /no tool "run"/],
    [
      'too many calls',
      range(21)
        .map(() => cuts('blue'))
        .join('\n'),
      'safe',
      /more than 20 calls/,
    ],
    ['a broken result', cuts('blue'), '{"safe": ', /could not be read/],
  ])('ends as a failure on %s', async (_, act, result, why) => {
    const { episode, cut } = await stepOnce({ mode }, (request) => (isRehearsing(request) ? result : act));
    expect([episode.reward, episode.stop, episode.error, cut]).toEqual([
      0,
      'rehearsal',
      expect.stringMatching(why),
      [],
    ]);
  });

  it.each([
    [{}, {}, 'imagined reward', []],
    [{ evalTools: 'real' }, {}, 'real reward', ['red']],
    [{}, { simulated: true }, 'real reward', ['red']],
    [{ evalTools: 'imagined' }, { simulated: true }, 'imagined reward', []],
  ])('with %j, on tools that are %j, is scored on %s', async (settings, more, first, expected) => {
    const { score, cut, model } = await stepOnce({ mode, ...settings }, wary, more);
    model.requests.length = 0;
    expect([Object.keys((await score()) ?? {})[0], cut]).toEqual([first, expected]);
    expect(JSON.stringify(model.requests)).not.toMatch('on record');
  });

  it('answers and marks each of several chats by itself', async () => {
    const run = async (_: unknown, { model, tools }: EpisodeContext) => {
      await Promise.all(
        [['blue', 'a', 'b', 'c'], ['red']].map((said) =>
          toolLoop({ model, tools, messages: said.map((content) => ({ role: 'user', content })) }),
        ),
      );
      return { reward: 1 };
    };
    const echo = (request: GenerateRequest): string => {
      const wire = at(request.messages, 0).content;
      return isRehearsing(request) ? `${wire} is cut` : request.messages.at(-1)?.role === 'tool' ? 'Done.' : cuts(wire);
    };
    const { episode } = await stepOnce({ mode }, echo, { run });
    expect(episode.calls.slice(2).map(({ messages }) => [messages[0]?.content, messages.at(-1)])).toMatchObject([
      ['blue', { content: 'blue is cut', imagined: true }],
      ['red', { content: 'red is cut', imagined: true }],
    ]);
  });

  it('refuses a grader that needs the tools to have run', async () => {
    await expect(stepOnce({ mode }, wary, { gradesTranscript: false })).rejects.toThrow(/gradesTranscript: true/);
  });

  it('is marked as imagined in the run folder and in an export', async () => {
    const { definition, settings } = envace({ ...ONE, mode });
    const start: typeof definition.start = async (context) => {
      const learner = await definition.start(context);
      return {
        step: (step) => learner.step({ ...step, learn: async () => ({ updates: 0 }) }),
        evaluate: learner.evaluate?.bind(learner),
      };
    };
    const method = { settings, definition: { ...definition, needs: [], start } };
    const folder = temporaryTree();
    const options = { method, model: scriptedModel(wary), steps: 1, out: join(folder, 'run') };
    const run = new RunFolder((await train({ ...options, environment: bomb().environment })).run);
    const { before, after, gain } = await run.readRecord();
    expect([before, after, gain].map((score) => formatScore(score))).toEqual(
      range(3).map(() => expect.stringMatching(/imagined$/)),
    );
    expect(metricsOf(run.path).map(({ values }) => values.imagined)).toEqual([1, 1, 1]);
    const stored: Episode[] = [];
    for await (const episode of run.readEpisodes('train')) stored.push(episode);
    expect(stored).toMatchObject([{ imagined: true, rehearsals: [{ imagined: true, result: 'boom' }] }]);
    await exportChats(run, join(folder, 'chats.jsonl'));
    const [chat] = jsonLines(readFileSync(join(folder, 'chats.jsonl'), 'utf8'));
    expect([chat.imagined, chat.messages[2].content]).toEqual([true, '[imagined] boom']);
  });
});

describe('rehearsal at test time', () => {
  function reflective(request: GenerateRequest): string {
    const asked = lastOf(request);
    if (asked.includes('Write short advice')) return 'Cut blue.';
    if (asked.includes('what went well')) return 'Red was fatal.';
    return asked.includes('Cut blue.') ? cuts('blue') : wary({ ...request, messages: request.messages.slice(-1) });
  }

  it('makes the real attempt without its notes where they do not fit', async () => {
    const model = scriptedModel((request) => {
      if (request.messages[0]?.content.includes('Notes from')) throw new OverrunError('context', 'Too long.');
      return reflective(request).replace('red', 'blue');
    });
    expect((await evaluate({ environment: bomb().environment, model, runSettings: { rehearsals: 1 } })).mean).toBe(1);
  });

  it.each([
    ['parallel', 0],
    ['sequential', 1],
  ] as const)('imagines whole attempts in %s, and runs one real one', async (rehearsalOrder, shownEarlier) => {
    const { environment, cut } = bomb();
    const model = scriptedModel(reflective);
    const { mean, tools, episodes } = await evaluate({
      environment,
      model,
      runSettings: { rehearsals: 2, rehearsalOrder },
    });
    expect([mean, cut, tools]).toEqual([1, ['blue'], { realToolCalls: 1, badToolCalls: 0, imaginedResults: 2 }]);
    expect(episodes[0]?.calls[0]?.sent?.[0]?.content).toMatch(/imagined.*\nCut blue\./);
    const openings = model.requests.filter((request) => request.tools && request.messages.length === 1);
    expect(openings.filter((request) => lastOf(request).includes('Red was fatal.'))).toHaveLength(shownEarlier);
    expect(JSON.stringify(model.requests)).not.toMatch('on record');
  });
});
