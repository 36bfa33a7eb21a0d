// ERL's claim: a model that learns from feedback beats one that learns from reward, with nothing added at test time.
import { join } from 'node:path';
import { dataset, type Environment, erl, grpo, sft, sokoban } from '../../src/index.js';
import type { ErlSettings } from '../../src/methods/erl.js';
import { type Arm, type Cells, gridOf, worldOf } from './cells.js';
import { type Table, tableOf } from './table.js';

const SNIPS_INTENTS = ['get_weather', 'play_music', 'rate_book'];
/** No arm has a KL term, which would cost a pass that the budget does not count. */
const ERL = { keepLessons: false, klWeight: 0, learningRate: 1e-3 };

/** Of 16 training requests, the untrained model copied 7 corrections with these words after them, and none without. */
const COPY = '\nReply with that JSON alone.';
const SNIPS_PROMPTS = {
  retryPrompt: `{feedback}${COPY}`,
  lessonPrompt: `{feedback}${COPY}`,
  guidancePrompt: `{lesson}${COPY}`,
};

type ArmOf = (label: string, method?: Arm['method']) => Arm;

/** The arms that are corrected, each for the same steps, and so on the same tasks. */
function correctedArms(cells: Cells, armOf: ArmOf, shape: Partial<ErlSettings>): Parameters<typeof tableOf>[2] {
  const run = (label: string, method: Arm['method']) => cells.seedsOf(armOf(label, method));
  return {
    erl: [run('erl', erl({ ...ERL, ...shape }))],
    'a retry with the raw feedback': [run('raw-feedback', erl({ ...ERL, ...shape, reflection: false }))],
    // A right answer is its own correction, so this is every task's label.
    'sft on the corrections': [run('sft', sft({ tasksPerStep: shape.tasksPerStep, learningRate: ERL.learningRate }))],
    untrained: [cells.seedsOf({ ...armOf('untrained'), budget: undefined })],
  };
}

const withCorrections = (data: string) => ({
  environment: dataset as Environment,
  data,
  settings: { corrections: true },
});

function onBanking(cells: Cells, data: string): Promise<Table> {
  const world = worldOf(withCorrections(data), 385);
  const armOf: ArmOf = (label, method) => ({ name: `erl/banking77/${label}`, world, method, budget: { steps: 20 } });
  const best = cells.bestOf(armOf('grpo'), gridOf([1e-3, 16, 32], [3e-4, 16, 32], [5e-4, 16, 128]));
  return tableOf('ERL on banking77', 'erl', {
    ...correctedArms(cells, armOf, { tasksPerStep: 16, groupSize: 2, replay: 16, lessonTokens: 16 }),
    'grpo, on the same messages': [cells.seedsWith(armOf('grpo'), best)],
    'grpo, for as many tokens': [cells.seedsWith({ ...armOf('grpo-longer'), budget: { tokens: 60_000 } }, best)],
  });
}

function onSnips(cells: Cells, data: string): Promise<Table> {
  const world = worldOf(withCorrections(data), 100, ({ family = '' }) => SNIPS_INTENTS.includes(family));
  const shared = { world, budget: { steps: 40 }, runSettings: { maxTokens: 80 } };
  const armOf: ArmOf = (label, method) => ({ ...shared, name: `erl/snips/${label}`, method });
  // GRPO has nothing to tune here: with no reward it never makes an update.
  const rival = armOf('grpo', grpo({ tasksPerStep: 8, groupSize: 3, learningRate: 1e-3 }));
  return tableOf('ERL on snips', 'erl', {
    ...correctedArms(cells, armOf, { tasksPerStep: 8, groupSize: 1, replay: 8, lessonTokens: 64, ...SNIPS_PROMPTS }),
    grpo: [cells.seedsOf(rival)],
  });
}

function onSokoban(cells: Cells): Promise<Table> {
  const world = worldOf({ environment: sokoban as Environment, settings: {} }, 60);
  const from = {
    name: 'erl/sokoban/warm-start',
    world,
    method: sft({ learningRate: 1e-3 }),
    budget: { tokens: 60_000 },
  };
  const armOf: ArmOf = (label, method) => ({
    name: `erl/sokoban/${label}`,
    world,
    from,
    method,
    budget: method && { tokens: 30_000 },
  });
  const shape = { ...ERL, tasksPerStep: 1, groupSize: 4, replay: 2, learningRate: 2e-4 };
  return tableOf('ERL on sokoban', 'erl', {
    erl: [cells.seedsOf(armOf('erl', erl(shape)))],
    grpo: [cells.tuned({ ...armOf('grpo'), budget: { tokens: 30_000 } }, gridOf([1e-4, 2, 8], [3e-4, 2, 8]))],
    'warm start': [cells.seedsOf(armOf('warm-start'))],
  });
}

export const erlTables = (cells: Cells, data: string): Promise<Table>[] => [
  onBanking(cells, join(data, 'banking77')),
  onSnips(cells, join(data, 'snips')),
  onSokoban(cells),
];
