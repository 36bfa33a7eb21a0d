import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { at } from '../../src/core/arrays.js';
import { resolveSettings } from '../../src/core/settings.js';
import { alfworld, defineEnvironment, type Episode, evolvingRl, mind2web, train, workshop } from '../../src/index.js';
import { callAdvantages, evolvingSettings, rowsOf, transferRewards } from '../../src/methods/evolving-rl/index.js';
import {
  byFamily,
  bySimilarity,
  faultOf,
  isMove,
  rawSkillOf,
  renderSkill,
} from '../../src/methods/evolving-rl/skills.js';
import { withPreset } from '../../src/runs/options.js';
import { wordEmbedder } from '../memory/word-embedder.js';
import { near } from '../support/numbers.js';
import { scriptedModel } from '../support/scripted-model.js';
import { temporaryTree } from '../support/temporary-tree.js';
import { episodeWith, followsNotes, sentBy, startMethod, useWordEmbedder } from './support.js';

const embedder = useWordEmbedder();
const seeded = { seed: 1, numRuns: 300 };

describe('rewards and rows', () => {
  const tried = (valid: boolean, episodes: Episode[], credit: 'episode' | 'call' = 'episode') => {
    const skill = { text: '', valid, episodes };
    return { ...skill, extraction: episodeWith(at(transferRewards([skill], credit), 0)) };
  };

  it("give the authors' advantages", () => {
    const skills = [
      [1, 1],
      [1, 0],
      [0, 0],
      [1, 1],
    ].map((wins, index) =>
      tried(
        index < 3,
        wins.map((won) => episodeWith(won)),
      ),
    );
    expect(skills.map(({ extraction }) => extraction.reward)).toEqual([1, 0.5, 0, 0]);
    const rows = rowsOf(skills, evolvingSettings.parse({}));
    const [extractor, solver] = [
      [0.3015, 0.0603, -0.1809, -0.1809],
      [0.5774, 0.5774, -1.7321, 0.5774, 1, -1, -1, 1],
    ];
    expect(rows.map((row) => row.advantage)).toEqual(near([...extractor, ...solver], 3));
    expect(rows.map((row) => row.entropyWeight)).toEqual([
      ...extractor.map(() => -0.03),
      ...solver.map(() => undefined),
    ]);
  });

  it("give the authors' advantages for each call", () => {
    const expected = [[Math.SQRT1_2, 1, 1, -1], [Math.SQRT1_2, -1], [-Math.SQRT2]];
    expect(callAdvantages([[1, 1, 1, 0], [1, 0], [0]])).toEqual(expected.map((row) => near(row, 3)));
    expect(callAdvantages([[1, 1]])).toEqual([[1, 1]]);
  });

  it('count right calls, and need a reward for each', () => {
    const calls = [{}, {}, {}] as Episode['calls'];
    const skill = tried(true, [episodeWith(0, { calls, callRewards: [1, 1, 0] })], 'call');
    expect(skill.extraction.reward).toBe(2);
    const rows = rowsOf([skill], evolvingSettings.parse({ solverCredit: 'call', trainExtractor: false }));
    expect(rows).toMatchObject([
      { call: 0, advantage: 1 },
      { call: 1, advantage: 1 },
      { call: 2, advantage: -1 },
    ]);
    expect(() => tried(true, [episodeWith(0, { calls })], 'call')).toThrow(/callRewards/);
  });

  it('never favour an invalid skill where rewards are negative', () => {
    const skills = [-1, -3, -2].map((reward, index) => ({ valid: index < 2, episodes: [episodeWith(reward)] }));
    expect(transferRewards(skills, 'episode')).toEqual([-1, -3, -3]);
  });

  it('do not take an outage for a failure', () => {
    const rewardOf = (...rewards: (number | null)[]) =>
      tried(
        true,
        rewards.map((reward) => episodeWith(reward)),
      ).extraction.reward;
    expect([rewardOf(1, null), rewardOf(null, null), rewardOf()]).toEqual([1, null, 0]);
  });
});

describe('a skill', () => {
  const skill = { name: 'Heat it', description: 'Use a {hot} oven.' };
  const rendered = '# Heat it\n\nUse a {hot} oven.';

  it('is rendered with a section for each field that has text', () => {
    const workflow = [{ goal: 'Find', done_when: 'seen' }, { goal: 'Take\nit' }];
    expect(renderSkill(JSON.stringify({ ...skill, overview: [''], when_to_use: 'Cold', workflow, other: 'x' }))).toBe(
      `${rendered}\n\n## When to use\n\n- Cold\n\n## Workflow\n\n1. goal: Find; done when: seen\n2. goal: Take it`,
    );
  });

  it.each([
    `An open { brace, then\n\`\`\`json\n${JSON.stringify(skill)}\n\`\`\``,
    `A 5" pipe and {"a long object that has no known field": 1, "at": "all, however long it gets"} ${JSON.stringify(skill)}`,
    `{ never closed ${JSON.stringify(skill)} {"name": "Fewer fields"}`,
    `${JSON.stringify({ ...skill, name: 'Earlier' })} ${JSON.stringify(skill)}`,
  ])('is found in %j', (reply) => expect(renderSkill(reply)).toBe(rendered));

  it.each(['', '[]', '{"name": "x"}', '{"name": " ", "description": "y"}', '{"name": "x", "description": "cut'])(
    'is not found in %j',
    (reply) => expect(renderSkill(reply)).toBeUndefined(),
  );

  it('is found after any line of analysis', () => {
    const analysis = fc.string({ unit: fc.constantFrom(...'{}"\\:, ab`') });
    fc.assert(
      fc.property(analysis, (text) => renderSkill(`${text}\n${JSON.stringify(skill)}`) === rendered),
      seeded,
    );
  });

  it.each([
    ['a\u200Bb', /invisible/],
    ['a\u0007', /invisible/],
    ['ｗｉｄｅ', /look-alike/],
    ['𝐛old', /look-alike/],
    ['No!!!!!!!!', /character/],
    ['go '.repeat(8), /word/],
    ['open  the door\n'.repeat(4), /phrase/],
    ['first look at the room again\nx\n'.repeat(3), /line/],
    [' \n', /empty/],
  ])('fails the audit as %j', (text, fault) => expect(faultOf(text, false)).toMatch(fault));

  it.each(['go '.repeat(7), 'open the door '.repeat(3), 'a b '.repeat(4), 'Heat → cool:\t“done”', 'x          y'])(
    'passes the audit as %j',
    (text) => expect(faultOf(text, true)).toBeUndefined(),
  );

  it('may be in any language, unless asciiOnly is set', () => {
    for (const text of ['Café', 'Cafe\u0301', 'पानी गरम करें', '先加热，再冷却：完成！']) {
      expect([faultOf(text, false), faultOf(text, true) !== undefined]).toEqual([undefined, true]);
    }
  });
});

describe('retrieval', () => {
  it('ranks by similarity', async () => {
    const pool = ['x y z', 'a b c', 'a y z', 'a b z'].map((prompt) => ({ id: prompt, prompt }));
    const [relatives] = await bySimilarity(wordEmbedder())([at(pool, 1)], pool);
    expect(relatives?.near.map(({ id }) => id)).toEqual(['a b z', 'a y z', 'x y z']);
    expect(relatives?.farthest?.id).toBe('x y z');
  });

  it('never gives a task itself, or a copy of it', async () => {
    const pools = fc.array(fc.record({ prompt: fc.constantFrom('a', 'a b', ''), family: fc.constantFrom('f', 'g') }), {
      minLength: 1,
    });
    const property = fc.asyncProperty(pools, async (records) => {
      const pool = records.map((record, index) => ({ ...record, id: `${index}` }));
      for (const retrieve of [byFamily, bySimilarity(wordEmbedder())]) {
        const [relatives] = await retrieve([{ ...at(pool, 0) }], pool);
        expect([...(relatives?.near ?? []), relatives?.farthest].map((task) => task?.id)).not.toContain('0');
      }
    });
    await fc.assert(property, { ...seeded, numRuns: 50 });
  });
});

describe('a step', () => {
  const start = (settings: Parameters<typeof evolvingRl>[0], answer = followsNotes) => {
    const method = evolvingRl({
      keepLessons: false,
      retrieval: 'family',
      tasksPerStep: 1,
      groupSize: 3,
      transferTasks: 2,
      rawSkill: false,
      ...settings,
    });
    return startMethod(method, workshop, scriptedModel(answer));
  };
  const count = (rows: { episode: Episode }[], role: string) =>
    rows.filter(({ episode }) => episode.role === role).length;

  it.each([
    [{}, 3, 6],
    [{ trainSolver: false }, 3, 0],
    [{ trainExtractor: false }, 0, 6],
  ])('with %o trains %i skills and %i episodes, and never the source', async (settings, skills, solvers) => {
    const { rows, episodes } = await (await start(settings)).step();
    expect([count(rows, 'source'), count(rows, 'skill'), count(rows, 'solver')]).toEqual([0, skills, solvers]);
    const tried = episodes.filter(({ role }) => role === 'solver');
    expect(new Set(tried.map(({ task }) => task)).size).toBe(2);
    for (const episode of tried) expect(episode).toMatchObject({ family: episodes[0]?.family, reward: 1 });
    expect(tried.map(({ task }) => task)).not.toContain(episodes[0]?.task);
  });

  it('gives a skill that fails the audit nothing, and still tries it', async () => {
    const { episodes, metrics } = await (await start({}, (request) => `${followsNotes(request)} !!!!!!!!`)).step();
    expect(episodes[1]).toMatchObject({ role: 'skill', reward: 0, error: 'It repeats a character.' });
    expect(episodes.at(-1)?.reward).toBe(1);
    expect(sentBy(episodes.at(-1))).toContain('!!!!!!!!');
    expect(metrics).toEqual({ validSkills: 0, groupsWithoutSignal: 1 });
  });

  it('tries the raw feedback beside the written skills, and imitates it only where it leads', async () => {
    const useless = (request) => (request.messages.at(-1).content.endsWith('one tip.') ? 'Hm.' : reader(request));
    const reader = ({ messages }) => followsNotes({ messages });
    const { given, episodes } = await (await start({ rawSkill: true }, useless)).step();
    const [imitated, ...more] = given.filter((row) => 'conversation' in row);
    expect(imitated.conversation.messages.filter(({ weight }) => weight !== 0)).toEqual([
      { role: 'assistant', content: episodes[0].feedback },
    ]);
    expect([imitated.advantage, more, episodes[0].reward]).toEqual([expect.closeTo(0.2 * Math.sqrt(3), 4), [], 0]);

    const misled = (request) =>
      request.messages.at(-1).content.includes('Tip: Hm. ')
        ? reader(request)
        : request.messages.at(-1).content.endsWith('one tip.')
          ? `Hm. ${reader(request)}`
          : 'saw';
    const behind = await (await start({ rawSkill: true }, misled)).step();
    expect(behind.given.filter((row) => 'conversation' in row)).toMatchObject([{ advantage: 0 }]);
  });

  it('takes a move of a game for no skill, and what carries over of a win for a raw one', () => {
    const calls = ['go to shelf 2', 'go to desk 1', 'take pen 3 from desk 1'].map((text) => ({
      text,
      choices: ['go to sinkbasin 1'],
    }));
    expect(
      ['Go to sinkbasin 2.', 'go to desk 1', 'go to desk, take pen'].map((skill) => isMove(skill, { calls })),
    ).toEqual([true, true, false]);
    expect(isMove('go to shelf 2', { calls: calls.slice(0, 1) })).toBe(false);
    expect(rawSkillOf({ calls, feedback: 'Done.' }, true)).toBe('go to desk, take pen from desk');
  });

  it('refuses at the start what it cannot do', async () => {
    await expect(start({ trainExtractor: false, trainSolver: false })).rejects.toThrow(/frozen=true/);
    await expect(start({ testSkills: 'kept' })).rejects.toThrow(/keepLessons/);
    const environment = defineEnvironment({
      tasks: {
        train: [
          { id: 'a', prompt: 'a' },
          { id: 'b', prompt: 'b' },
        ],
      },
      run: () => ({ reward: 0 }),
    });
    await expect(startMethod(evolvingRl({ retrieval: 'family' }), environment, scriptedModel(String))).rejects.toThrow(
      /"a" has none/,
    );
  });
});

describe('evaluation', () => {
  const run = async (settings: Parameters<typeof evolvingRl>[0]) => {
    const method = evolvingRl({ embedder, prompts: 'compact', retrieval: 'family', groupSize: 2, ...settings });
    const options = { environment: workshop, settings: { families: 2 }, runSettings: { validateEvery: 0 } };
    const { parts = {} } = await train({
      ...options,
      method,
      model: scriptedModel(followsNotes),
      steps: 2,
      out: temporaryTree(),
    });
    return Object.fromEntries(
      Object.entries(parts).map(([name, { before, after }]) => [name, [before.mean, after.mean]]),
    );
  };

  it('reports with and without skills, on seen and unseen families', async () => {
    expect(await run({ testSkills: 'fresh' })).toEqual({
      'with skills, seen families': [1, 1],
      'with skills, unseen families': [1, 1],
      'without skills, seen families': [0, 0],
      'without skills, unseen families': [0, 0],
    });
  });

  it("gains nothing from another family's skills", async () => {
    expect(Object.values(await run({ testSkills: 'irrelevant' })).flat()).toEqual(Array(8).fill(0));
  });

  it('shows a frozen model the skills that it kept', async () => {
    const parts = await run({});
    expect(parts['with skills, seen families']?.[0]).toBe(0);
    expect(parts['with skills, seen families']?.[1]).toBeGreaterThan(0.3);
    expect(parts['with skills, unseen families']).toEqual([0, 0]);
  });
});

const fourTypes = { reasoning: true, heldOutTypes: ['look_at_obj_in_light', 'pick_two_obj_and_place'] };

it.each([
  ['paper', alfworld, fourTypes],
  ['single-gpu', alfworld, fourTypes],
  ['paper-mind2web', mind2web, { view: 'page', stopAtError: true }],
])('the preset %s sets up its environment as the paper does', (preset, environment, expected) => {
  const { settings } = withPreset({ method: evolvingRl(), environment, preset });
  expect(resolveSettings<unknown>(environment.settings, settings, preset)).toMatchObject(expected);
});
