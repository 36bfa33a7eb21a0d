// ERL's claim: a model that learns from feedback beats one that learns from reward, with nothing added at test time.
import { join } from 'node:path';
import selfDistillation from '../../examples/self-distillation.js';
import { dataset, type Environment, erl, sft, sokoban } from '../../src/index.js';
import { type ErlSettings, PAPER_RULES } from '../../src/methods/erl.js';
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

function withCorrections(
  cells: Cells,
  name: string,
  shared: Omit<Arm, 'name'>,
  shape: Partial<ErlSettings>,
  grid: ReturnType<typeof gridOf>,
  hasAblations: boolean,
): Promise<Table> {
  const { tasksPerStep } = shape;
  const armOf = (label: string, method?: Arm['method']): Arm => ({ ...shared, name: `erl/${name}/${label}`, method });
  const run = (label: string, method: Arm['method']) => cells.seedsOf(armOf(label, method));
  return tableOf(`ERL on ${name}`, 'erl', {
    erl: [run('erl', erl({ ...ERL, ...shape }))],
    grpo: [cells.tuned(armOf('grpo'), grid)],
    'a retry with the raw feedback': [run('raw-feedback', erl({ ...ERL, ...shape, reflection: false }))],
    // A right answer is its own correction, so this is every task's label.
    'sft on the corrections': [run('sft', sft({ tasksPerStep, learningRate: ERL.learningRate }))],
    ...(hasAblations && {
      "erl with the paper's step": [cells.seedsOf(armOf('paper', erl({ ...ERL, ...shape, ...PAPER_RULES })), 1)],
      'self-distillation': [cells.seedsOf(armOf('self-distillation', selfDistillation({ tasksPerStep })), 1)],
    }),
    untrained: [cells.seedsOf({ ...armOf('untrained'), budget: undefined })],
  });
}

function onSokoban(cells: Cells): Promise<Table> {
  const world = worldOf({ environment: sokoban as Environment, settings: {} }, 100);
  const from = {
    name: 'erl/sokoban/warm-start',
    world,
    method: sft({ learningRate: 1e-3 }),
    budget: { tokens: 100_000 },
  };
  const armOf = (label: string, method?: Arm['method']): Arm => ({
    name: `erl/sokoban/${label}`,
    world,
    from,
    method,
    budget: method && { tokens: 80_000 },
  });
  const shape = { ...ERL, tasksPerStep: 1, groupSize: 4, replay: 2, learningRate: 2e-4 };
  return tableOf('ERL on sokoban', 'erl', {
    erl: [cells.seedsOf(armOf('erl', erl(shape)))],
    grpo: [cells.tuned({ ...armOf('grpo'), budget: { tokens: 80_000 } }, gridOf([1e-4, 2, 8], [3e-4, 2, 8]))],
    'warm start': [cells.seedsOf(armOf('warm-start'))],
  });
}

export function erlTables(cells: Cells, data: string): Promise<Table>[] {
  const corrected = (folder: string) => ({
    environment: dataset as Environment,
    data: join(data, folder),
    settings: { corrections: true },
  });
  const banking = { world: worldOf(corrected('banking77'), 770), budget: { tokens: 30_000 } };
  const snips = {
    world: worldOf(corrected('snips'), 200, ({ family = '' }) => SNIPS_INTENTS.includes(family)),
    budget: { tokens: 50_000 },
    runSettings: { maxTokens: 80 },
  };
  return [
    withCorrections(
      cells,
      'banking77',
      banking,
      { tasksPerStep: 16, groupSize: 2, replay: 16, lessonTokens: 24 },
      gridOf([1e-3, 16, 32], [1e-3, 16, 128], [3e-3, 16, 32]),
      true,
    ),
    withCorrections(
      cells,
      'snips',
      snips,
      { tasksPerStep: 4, groupSize: 2, replay: 8, lessonTokens: 64, ...SNIPS_PROMPTS },
      gridOf([2e-4, 4, 8], [1e-3, 4, 8]),
      false,
    ),
    onSokoban(cells),
  ];
}
