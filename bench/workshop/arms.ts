import { erl, evolvingRl, grpo, type Method } from '../../src/index.js';
import { PAPER_RULES } from '../../src/methods/erl.js';
import { type SharedStart, scoredAs, startWith, type Ways } from '../lib/methods.js';
import type { Recipe } from './recipes.js';

export interface Table {
  name: 'erl' | 'evolving-rl';
  settings: { families: number; heldOut: 'tasks' | 'both' };
  /** The part of the evaluation that the table is about. */
  headline: string;
  testSkills: ('fresh' | 'irrelevant')[];
  /** The arm that the method must beat, or the better of several. */
  rivals: string[];
  arms: Record<string, Method>;
  ablations: Record<string, Method>;
  /** What `--tune` tries. */
  grid: Record<string, Method>;
}

export const WARM_START = 'warm start';
const IN_WEIGHTS = { keepLessons: false, check: false };
const BY_FAMILY = { ...IN_WEIGHTS, retrieval: 'family', rawSkill: false } as const;
/** The baseline of ERL's paper. */
const PUBLISHED = { tasksPerStep: 8, groupSize: 10, temperature: 0.7, klWeight: 0.001, dualClip: 3 };

/** The method, scored greedily and at temperature 1. In the table of skills, every arm is scored as Evolving-RL is. */
export function scoredBothWays(method: Method, { testSkills }: Table, shared: SharedStart): Method {
  return scoredAs(method, shared, async (context) => {
    const [own, irrelevant] = await Promise.all(
      testSkills.map((kind) => startWith(evolvingRl({ ...BY_FAMILY, testSkills: kind }), context)),
    );
    return async (attempts, tools) => {
      const ways: Ways = {};
      for (const [way, temperature] of Object.entries({ greedy: 0, sampled: 1 })) {
        const asked = attempts.map((attempt) => ({ ...attempt, sampling: { temperature } }));
        const scored = (await own?.evaluate?.(asked, tools)) ?? (await tools.rollout(asked));
        if (Array.isArray(scored)) ways[way] = scored;
        else for (const [name, episodes] of Object.entries(scored)) ways[`${way}, ${name}`] = episodes;
        const misled = await irrelevant?.evaluate?.(asked, tools);
        if (misled && !Array.isArray(misled)) ways[`${way}, with irrelevant skills`] = misled['with skills'] ?? [];
      }
      return ways;
    };
  });
}

function gridFor(name: string, method: (settings: { learningRate: number }) => Method, { learningRates }: Recipe) {
  const shapes = [
    [2, 64, 0.1],
    [8, 32, 0.1],
    [2, 64, 0],
  ] as const;
  const entries = learningRates.flatMap((learningRate): [string, Method][] => [
    [`${name} ${learningRate}`, method({ learningRate })],
    ...shapes.map(([tasksPerStep, groupSize, klWeight]): [string, Method] => [
      `GRPO ${learningRate} ${tasksPerStep}x${groupSize} KL ${klWeight}`,
      grpo({ learningRate, tasksPerStep, groupSize, klWeight }),
    ]),
  ]);
  return Object.fromEntries(entries);
}

export function tablesOf(recipe: Recipe): Table[] {
  const reflecting = (change = {}): Method => erl({ ...IN_WEIGHTS, ...PAPER_RULES, ...recipe.erl, ...change });
  const evolving = (change = {}): Method => evolvingRl({ ...BY_FAMILY, ...recipe.evolvingRl, ...change });
  const baselines = (table: Table['name']) => ({
    'GRPO, published': grpo({
      ...PUBLISHED,
      aggregation: 'seq-mean-token-sum',
      learningRate: recipe.grpo[table].learningRate,
    }),
    'GRPO, tuned': grpo(recipe.grpo[table]),
  });
  return [
    {
      name: 'erl',
      settings: { families: 8, heldOut: 'tasks' },
      headline: 'greedy',
      testSkills: [],
      rivals: Object.keys(baselines('erl')),
      arms: {
        ...baselines('erl'),
        ERL: reflecting(),
        ...(recipe.reshapedErl && { 'ERL, reshaped': reflecting(recipe.reshapedErl) }),
      },
      ablations: {
        'no distillation': reflecting({ distillation: false }),
        'no memory': reflecting({ memory: false }),
        'raw feedback, no reflection': reflecting({ reflection: false }),
        'reflections not trained': reflecting({ trainReflections: false }),
      },
      grid: gridFor('ERL', reflecting, recipe),
    },
    {
      name: 'evolving-rl',
      settings: { families: 64, heldOut: 'both' },
      headline: 'greedy, with skills, unseen families',
      testSkills: recipe.ablations ? ['fresh', 'irrelevant'] : ['fresh'],
      rivals: [WARM_START],
      arms: { ...baselines('evolving-rl'), 'Evolving-RL': evolving() },
      ablations: {
        'extractor only': evolving({ trainSolver: false }),
        'solver only': evolving({ trainExtractor: false }),
        'no entropy penalty': evolving({ extractorEntropyWeight: 0 }),
        'roles weighed alike': evolving({ extractorWeight: 4 }),
      },
      grid: gridFor('Evolving-RL', evolving, recipe),
    },
  ];
}
