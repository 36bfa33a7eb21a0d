import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterAll, describe, expect, it, vi } from 'vitest';
import { environments, findEnvironment } from '../../src/cli/catalog.js';
import { range } from '../../src/core/arrays.js';
import type { Domain } from '../../src/core/domain.js';
import { shapesOf } from '../../src/core/settings.js';
import type { Engine } from '../../src/engine/engine.js';
import { type Environment, InputError, type Metrics, train } from '../../src/index.js';
import { methods } from '../../src/methods/registry.js';
import { official } from '../benchmarks/mind2web-records.js';
import { kitchen } from '../benchmarks/tiny-kitchen.js';
import { scriptedModel } from '../support/scripted-model.js';
import { temporaryTree } from '../support/temporary-tree.js';
import { tinyModel } from '../support/tiny-models.js';
import { useWordEmbedder } from './support.js';

// An engine takes longer to start than a pair does to run, so all share one.
const shared = vi.hoisted(() => ({ engine: undefined as Promise<Engine> | undefined }));
// Its weights change from pair to pair, so its replies are not the start's.
vi.mock('../../src/engine/reply-cache.js', () => ({ cachedSampling: (sample) => sample }));
vi.mock('../../src/engine/engine.js', async (original) => {
  const real = await original<typeof import('../../src/engine/engine.js')>();
  const startEngine: typeof real.startEngine = async (options) => {
    shared.engine ??= real.startEngine({ ...options, trainable: true });
    const engine = await shared.engine;
    const member = (_: Engine, key: keyof Engine) => {
      const value = key === 'close' ? async () => {} : engine[key];
      return typeof value === 'function' ? value.bind(engine) : value;
    };
    return new Proxy(engine, { get: member });
  };
  return { ...real, startEngine };
});
afterAll(async () => (await shared.engine)?.close());

const embedder = useWordEmbedder();
const lines = (record: (n: number) => object): string =>
  range(6)
    .map((n) => JSON.stringify(record(n)))
    .join('\n');
const each = (file: (n: number) => [string, string]) => Object.fromEntries(range(6).map(file));
const look = { id: 'c', type: 'function', function: { name: 'look', arguments: '{}' } };

/** Small model-written files, and settings that keep episodes short. */
const setUps: Record<string, { files?: Record<string, string>; settings?: object }> = {
  dataset: { files: { 'a.jsonl': lines((n) => ({ prompt: `Is ${n} even?`, answer: n % 2 ? 'no' : 'yes' })) } },
  'frozen-lake': { settings: { minSize: 2, maxSize: 2, trainMaps: 2, validationMaps: 0, testMaps: 1 } },
  sokoban: { settings: { minSize: 6, maxSize: 6, trainMaps: 4, validationMaps: 0, testMaps: 1 } },
  hotpotqa: {
    files: {
      'a.jsonl': lines((n) => ({ _id: `${n}`, question: `Who is ${n}?`, answer: 'Bo', context: [['Bo', ['A cat.']]] })),
    },
    settings: { maxTurns: 2 },
  },
  alfworld: {
    files: each((n) => [`${n < 4 ? 'train' : 'valid_unseen'}/clean/${n}/game.tw-pddl`, kitchen()]),
    settings: { compact: true, maxSteps: 2 },
  },
  planbench: {
    files: {
      'domain.pddl': '(define (domain d) (:predicates (lit ?x)) (:action light :parameters (?x) :effect (lit ?x)))',
      ...each((n) => [`p${n}.pddl`, `(define (problem p) (:domain d) (:objects a b${n}) (:init) (:goal (lit a)))`]),
    },
    settings: { maxSteps: 2 },
  },
  mind2web: { files: { 'a.jsonl': lines((n) => official(`trip${n}`, { confirmed_task: `Book trip ${n}` })) } },
  bfcl: {
    files: {
      'BFCL_v4_simple_python.json': lines((n) => ({
        id: `simple_python_${n}`,
        question: [[{ role: 'user', content: `Look ${n}.` }]],
        function: [{ name: 'look', description: 'Looks.', parameters: { type: 'dict', properties: {} } }],
      })),
      'possible_answer/BFCL_v4_simple_python.json': lines((n) => ({
        id: `simple_python_${n}`,
        ground_truth: [{ look: {} }],
      })),
    },
  },
  dialogues: {
    files: {
      'a.jsonl': lines((n) => ({
        messages: [
          { role: 'user', content: `Look ${n}.` },
          { role: 'assistant', tool_calls: [look] },
          { role: 'tool', tool_call_id: 'c', content: 'Rain.' },
          { role: 'assistant', content: 'It rains.' },
        ],
      })),
    },
  },
  sql: {
    files: {
      'a.jsonl': lines((n) => ({
        instruction: `List pet ${n}.`,
        table_info: { name: 'pets', column_info_list: [{ name: 'name', type: 'TEXT' }], row_list: [['Bo']] },
        answer_info: { direct: [['Bo']], sql: 'SELECT name FROM pets' },
      })),
    },
    settings: { maxTurns: 2 },
  },
  workshop: { settings: { heldOut: 'tasks', families: 2 } },
};

const SMALL = {
  ...{ tasksPerStep: 1, groupSize: 2, transferTasks: 1, lessonTokens: 4, poolTasks: 8, embedder },
  ...{ candidates: 1, builderCandidates: 1, repairs: 0, episodes: 4, programTokens: 4, hardenings: 1, workers: 1 },
};
const WITHOUT_TOOLS = ['dataset', 'frozen-lake', 'sokoban', 'alfworld', 'mind2web', 'bfcl', 'sql', 'maze'];
const refusals = new Map<string, RegExp>([
  ...WITHOUT_TOOLS.map((name): [string, RegExp] => [`envace ${name}`, /has none to run/]),
  ['sft maze', /no demonstrate/],
  ['envace hotpotqa', /does not offer the model its tools/],
]);

/** A domain's guide is longer than the tiny model's context, so a script writes the programs. */
const writerFor = ({ first }: Domain) =>
  scriptedModel(() =>
    [first.policy, first.builder].map((source) => `\`\`\`js\n${source}\nconst rewritten = true;\n\`\`\``).join('\n'),
  );

/** A domain allows a program thousands of tokens, and a model with random weights would use them all. */
const withShortReplies = (environment: Environment): Environment => ({
  ...environment,
  run(task, context) {
    const generate: typeof context.model.generate = (request) => context.model.generate({ ...request, maxTokens: 4 });
    return environment.run(task, { ...context, model: { name: context.model.name, generate } });
  },
});

async function oneStep(name: string, environment: Environment, { files, settings }: (typeof setUps)[string] = {}) {
  const method = methods.get(name);
  if (!method) throw new Error(`No method ${name}`);
  const known = shapesOf(method.definition.settings);
  const steps: Metrics[] = [];
  await train({
    method: method(Object.fromEntries(Object.entries(SMALL).filter(([key]) => key in known)) as never),
    environment,
    data: files && join(temporaryTree(files), 'a.jsonl' in files ? 'a.jsonl' : ''),
    settings,
    model:
      method.definition.needs?.includes('domain') && environment.domain
        ? writerFor(environment.domain)
        : await tinyModel('llama'),
    runSettings: { maxTokens: 4, testTasks: 1, validateEvery: 0, threads: 1 },
    steps: 1,
    out: join(temporaryTree(), 'run'),
    onMetrics: (metrics) => metrics.kind === 'train' && steps.push(metrics),
  });
  return steps;
}

const isForSimulators = (method: string) =>
  methods.get(method)?.definition.needs?.some((need) => need === 'simulator' || need === 'suite');

describe.each([...methods.keys()].filter((method) => !isForSimulators(method)))('%s', (method) => {
  const evolves = methods.get(method)?.definition.needs?.includes('domain');
  // Domains differ only in what their programs meet, and each takes seconds to open.
  // openenv needs a server, and has its own tests.
  const pairs = [...environments].filter(
    ([name, { domain }]) => name !== 'openenv' && (!domain || name === 'maze' || method === 'covolve'),
  );
  // The quick tests take each method in one environment, and GRPO in all.
  const usual = evolves ? 'maze' : method === 'envace' ? 'dialogues' : 'dataset';
  const isQuick = ([name]: [string, unknown]) => method === 'grpo' || name === usual;
  const title = 'takes a step on %s, or says why not';
  it.each(pairs.filter(isQuick))(title, takesStep);
  it.each(pairs.filter((pair) => !isQuick(pair)))(title, { tags: 'slow' }, takesStep);

  async function takesStep(name: string, environment: Environment) {
    const stepping = oneStep(method, environment.domain ? withShortReplies(environment) : environment, setUps[name]);
    const misfit = evolves
      ? /needs a domain/
      : (environment.simulator ?? environment.suite) && /no language model acts/;
    const reason = (!environment.domain && misfit) || refusals.get(`${method} ${name}`);
    if (reason) {
      await expect(stepping).rejects.toThrow(InputError);
      return expect(stepping).rejects.toThrow(reason);
    }
    const [step, ...more] = await stepping;
    expect([step?.step, step?.values.unscored ?? 0, more]).toEqual([1, 0, []]);
    expect(step?.tokens).toBeGreaterThan(0);
    if (evolves) expect([step?.values.proposals > 0, step?.values.validRate]).toEqual([true, 1]);
  }
});

it.each(['memrl', 'grpo', 'erl', 'evolving-rl', 'envace'])(
  "trains the example's AI SDK agent with %s",
  async (method) => {
    const { value } = await findEnvironment(fileURLToPath(new URL('../../examples/refund-agent.ts', import.meta.url)));
    const [step] = await oneStep(method, value);
    expect(step?.values).toMatchObject({ unscored: 0, overruns: 0, badToolCalls: 0 });
    expect(step?.values.realToolCalls).toBeGreaterThan(0);
  },
);
