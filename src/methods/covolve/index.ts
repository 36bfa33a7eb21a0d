/**
 * COvolve (arXiv 2603.28386): one designer rewrites policies and another rewrites level builders, each against the
 * other. All that they keep is cross-evaluated, and the agent is the equilibrium mixture of the policies.
 *
 * This follows the paper's abstract and its authors' repository, which has no search code; the prompts are our own.
 * Departures: the host owns physics, success and solvability, and a builder only lays levels out. A rewrite is kept only
 * if it beats its parent, and its payoffs are then measured on fresh seeds. Levels that the agent almost never wins are
 * a last choice, and are not hardened further (`leastSuccess`). Without a model, rewrites are random edits, which is a
 * baseline and not this method.
 *
 * Run it with `seasoned train covolve maze --model openai:NAME`.
 */

import { appendFile, cp } from 'node:fs/promises';
import { join } from 'node:path';
import { at, mean, range } from '../../core/arrays.js';
import type { Domain } from '../../core/domain.js';
import { InputError } from '../../core/errors.js';
import { deriveSeed } from '../../core/random.js';
import { fill, percent } from '../../core/text.js';
import { type Candidate, FILES, type Program, readArchive, writeArchive } from '../../evolution/archive.js';
import { Arena, type Built, type Play, type Round } from '../../evolution/arena.js';
import { expected } from '../../evolution/equilibrium.js';
import { editsOf } from '../../evolution/mutator.js';
import { builderGuide, failureOf, fenced, ProgramError, policyGuide, toProgram } from '../../evolution/program.js';
import type { Brief, Proposer } from '../../evolution/proposers.js';
import { runsAt } from '../../runs/compare.js';
import type { Curve } from '../../runs/folder/artifacts.js';
import { LEARNT } from '../../runs/folder/folder.js';
import { defineMethod, type Learner, type MethodContext } from '../../runs/method.js';
import { resumedArchive, searchLearner, validRate, warnOfFailedGeneration } from '../program-search.js';
import { type AgentKind, Game, scorer, successOf, weightsOf } from './game.js';
import { aimedSettings, type CovolveSettings, covolveSettings, prompts, settingsFor, summaryOf } from './settings.js';

/** What one side needs for its best response. */
interface Turn {
  game: Game;
  arena: Arena;
  domain: Domain;
  propose: Proposer;
  settings: ReturnType<typeof settingsFor>;
  generation: number;
  /** This names the turn's random draws. */
  seed: number;
}

const MOST_EDITS = 4;
/** Few of a builder's constants bear on a given weakness, and it is hard to break. */
const MOST_BUILDER_EDITS = 12;
const LONGEST_LEVEL_SHOWN = 4000;
const MOST_POLICIES_SHOWN = 3;

/** Asks for `count` rewrites of `parent`. Each gets a line in the log of candidates, and `valid` has those that ran. */
async function rewrite<Checked>(
  { propose, seed, generation }: Turn,
  { role, parent, count }: { role: Candidate['role']; parent: Program; count: number },
  brief: Pick<Brief<Checked>, 'entry' | 'vary' | 'prompt' | 'check'>,
) {
  const proposals = await Promise.all(
    range(count).map((index) => propose({ ...brief, parent: parent.source, seed: deriveSeed(seed, role, index) })),
  );
  const candidates = proposals.map(
    ({ made, errors }): Candidate => ({ generation, role, parent: parent.id, errors, source: made?.program }),
  );
  const valid = proposals.flatMap(({ made }, index) => (made ? { ...made, candidate: at(candidates, index) } : []));
  return { candidates, valid };
}

/** Wins decide, then how near the losses came, and then speed. */
function meritOf(plays: readonly Play[]): number {
  const steps = mean(plays.filter(({ won }) => won).map((play) => play.steps));
  return successOf(plays) + (mean(plays.map(({ progress }) => progress)) + 0.01 / (1 + steps)) / (2 * plays.length);
}

/** Rewrites `parent` for the newest builder. The best is archived if it beats `holder` there. */
async function improvePolicy(
  turn: Turn,
  parent: Program,
  holder = parent,
  mostEdits = MOST_EDITS,
): Promise<Candidate[]> {
  const { game, arena, domain, settings } = turn;
  const builder = game.newestBuilder.source;
  const rounds = await game.drawNewest('policies', turn.seed);
  const held = await arena.play(holder.source, rounds);
  // With nothing to mend, a rewrite could only trade safety for speed.
  if (successOf(held) === 1) return [];
  const shown = parent === holder ? held : await arena.play(parent.source, rounds);
  // The first rounds are mostly levels that were lost, as those tell candidates apart.
  const ordered = [false, true].flatMap((won) => rounds.filter((_, index) => at(held, index).won === won));
  const firstRounds = Math.ceil(rounds.length / 3);
  const lost = JSON.stringify(rounds[shown.findIndex(({ won }) => !won)]?.level) ?? '';

  const wanted = { role: 'policy', parent, count: settings.candidates } as const;
  const { candidates, valid } = await rewrite(turn, wanted, {
    entry: 'act',
    vary: editsOf(parent.source, mostEdits),
    prompt: fill(settings.policyPrompt ?? prompts.policy, {
      guide: policyGuide(domain, settings),
      builder: fenced(builder),
      policy: fenced(parent.source),
      results: `Its episodes on those levels ended so: ${summaryOf(shown)}.`,
      level: lost.length <= LONGEST_LEVEL_SHOWN ? lost : undefined,
    }),
    check: (program) => arena.smoke(program, ordered.slice(0, firstRounds)),
  });

  const finalists = valid.sort((a, b) => meritOf(b.checked) - meritOf(a.checked)).slice(0, settings.finalists);
  const scored = await Promise.all(
    finalists.map(async ({ program, checked, candidate }) => {
      const plays = [...checked, ...(await arena.play(program, ordered.slice(firstRounds)))];
      candidate.success = successOf(plays);
      return { program, candidate, merit: meritOf(plays) };
    }),
  );
  const [best] = scored.sort((a, b) => b.merit - a.merit);
  if (best && best.merit > meritOf(held) && !game.archive.policies.some(({ source }) => source === best.program)) {
    best.candidate.id = (await game.addPolicy(best.program, best.candidate)).id;
  }
  return candidates;
}

interface AgentResult {
  success: number;
  /** The agent's steps over the solver's. Among levels that it always wins, those that delay it most are nearest to beating it. */
  delay: number;
  /** These are the episodes of the policy with the most weight. */
  plays: Play[];
}

/** Policies with no weight are not run. */
async function agentOn({ game, arena }: Turn, rounds: readonly (Built & Round)[]): Promise<AgentResult> {
  const { policies, mixture } = game.archive;
  const all = await Promise.all(
    policies.map(({ source }, index) => (mixture[index] ? arena.play(source, rounds) : [])),
  );
  return {
    success: expected(mixture, all.map(successOf)),
    delay: expected(
      mixture,
      all.map((plays) => mean(plays.map(({ steps }, index) => steps / at(rounds, index).solution))),
    ),
    plays: at(all, mixture.indexOf(Math.max(...mixture))),
  };
}

/** The hardest for the agent comes first. Those under `leastSuccess` come after all others, the mildest first. */
export function byHardness(leastSuccess: number) {
  const rank = (success: number): number => (success >= leastSuccess ? success : 2 - success);
  return (a: Omit<AgentResult, 'plays'>, b: Omit<AgentResult, 'plays'>): number =>
    rank(a.success) - rank(b.success) || b.delay - a.delay;
}

/** Rewrites the newest builder against the agent. The hardest is archived if it is harder than its parent. */
async function hardenLevels(turn: Turn): Promise<Candidate[]> {
  const { game, domain, settings } = turn;
  const { policies, mixture } = game.archive;
  const parent = game.newestBuilder;
  const held = await agentOn(turn, await game.drawNewest('builders', turn.seed));
  // An agent that already wins too little of the parent's levels needs time, and not harder ones.
  if (held.success < settings.leastSuccess) return [];
  const members = policies
    .map(({ source }, index) => ({ source, weight: at(mixture, index) }))
    .filter(({ weight }) => weight > 0)
    .sort((a, b) => b.weight - a.weight)
    .slice(0, MOST_POLICIES_SHOWN);

  const wanted = { role: 'builder', parent, count: settings.builderCandidates } as const;
  const { candidates, valid } = await rewrite(turn, wanted, {
    entry: 'build',
    vary: editsOf(parent.source, MOST_BUILDER_EDITS),
    prompt: fill(settings.builderPrompt ?? prompts.builder, {
      guide: builderGuide(domain, settings),
      builder: fenced(parent.source),
      agent: members
        .map(({ source, weight }) => `With probability ${weight.toFixed(2)}:\n${fenced(source)}`)
        .join('\n'),
      results: `The agent wins ${percent(held.success)} of this builder's levels. The first policy's episodes ended so: ${summaryOf(held.plays)}.`,
    }),
    async check(program) {
      const rounds = await game.draw(program, 'builders', turn.seed);
      const kinds = new Set(rounds.map(({ level }) => JSON.stringify(level))).size;
      if (kinds < rounds.length / 2) throw new ProgramError(`Only ${kinds} of ${rounds.length} of its levels differ.`);
      return agentOn(turn, rounds);
    },
  });

  for (const { candidate, checked } of valid) candidate.success = checked.success;
  const isNew = (program: string): boolean => !game.archive.builders.some(({ source }) => source === program);
  const harder = valid
    .filter(({ checked, program }) => byHardness(0)(checked, held) < 0 && isNew(program))
    .sort((a, b) => byHardness(settings.leastSuccess)(a.checked, b.checked));
  for (const { program, candidate } of harder) {
    const added = await game.addBuilder(program, candidate).catch(failureOf);
    if ('id' in added) {
      candidate.id = added.id;
      break;
    }
    candidate.errors.push(added.error);
  }
  return candidates;
}

type Context = MethodContext<CovolveSettings, unknown, 'programs' | 'domain'>;

/** What sets COvolve and its baselines apart. */
interface Variant {
  agent: AgentKind;
  /** Another run's builder, to start from in place of the domain's. */
  inherit?(domain: Domain): Promise<string>;
  generation(turn: Turn): Promise<Candidate[]>;
}

/** The game of a resumed run, or a new one with the domain's first policy and builder. */
async function openGame(context: Context, arena: Arena, variant: Variant): Promise<Game> {
  const { domain, folder, seed, settings } = context;
  const inherited = variant.inherit !== undefined;
  const stored = await resumedArchive('policies', context);
  if (stored && stored.domain !== domain.name) {
    throw new InputError(`This run's programs were evolved for ${stored.domain}, and cannot act in ${domain.name}.`);
  }
  const empty = { policies: [], builders: [], payoffs: [], mixture: [], builderMixture: [], history: [] };
  const parts = { arena, agent: variant.agent, episodes: settings.episodes, seed, folder, inherited };
  const game = new Game(stored ?? { domain: domain.name, ...empty }, parts);
  if (stored) return game;

  const builder = (await variant.inherit?.(domain)) ?? domain.first.builder;
  let role = 'policy';
  try {
    const policy = await game.addPolicy(toProgram(domain.first.policy));
    role = 'builder';
    await game.addBuilder(toProgram(builder));
    role = 'policy';
    await arena.smoke(policy.source, (await game.drawNewest('first')).slice(0, 2));
  } catch (error) {
    const which = inherited && role === 'builder' ? "target's last builder" : `first ${role} of ${domain.name}`;
    throw new InputError(`The ${which} fails. ${failureOf(error).error}`);
  }
  return game;
}

async function startEvolution(context: Context, variant: Variant): Promise<Learner> {
  const { domain, folder, seed, onProgress } = context;
  const settings = settingsFor(context.settings, context.proposer);
  const arena = new Arena(domain, settings, context.openPool);
  const game = await openGame(context, arena, variant).catch(async (error) => {
    await arena.close();
    throw error;
  });
  const { archive } = game;
  const { policies, builders, payoffs } = archive;
  const score = scorer(arena, seed);

  return searchLearner(context, {
    kind: 'policies',
    archive,
    repairPrompt: prompts.repair,
    async generation(step, propose) {
      const turn = { game, arena, domain, settings, propose, generation: step.index, seed: step.random.int(2 ** 31) };
      const candidates = await variant.generation(turn);
      await appendFile(join(folder, FILES.candidates), candidates.map((one) => `${JSON.stringify(one)}\n`).join(''));
      const valid = candidates.filter(({ source }) => source !== undefined);
      const errors = candidates.flatMap((one) => one.errors);
      if (candidates.length > 0 && valid.length === 0) warnOfFailedGeneration(onProgress, step, errors);
      return {
        policies: policies.length,
        builders: builders.length,
        difficulty: game.newestBuilder.difficulty,
        firstPolicyRate: at(at(payoffs, 0), builders.length - 1),
        agentRate: at(game.successes(), builders.length - 1),
        worstCaseRate: Math.min(...game.successes()),
        proposals: candidates.length,
        validRate: validRate(valid.length, errors),
      };
    },
    async evaluate(attempts) {
      const episodesOf = (weights: number[]) => score(policies, weights, attempts);
      if (variant.agent !== 'equilibrium') return episodesOf(archive.mixture);
      return {
        equilibrium: await episodesOf(archive.mixture),
        'newest policy': await episodesOf(weightsOf('newest', policies.length)),
        'uniform mixture': await episodesOf(weightsOf('uniform', policies.length)),
      };
    },
    async save(checkpoint) {
      await writeArchive('policies', folder, archive);
      await cp(folder, checkpoint, { recursive: true });
    },
    close: () => arena.close(),
  });
}

const CURVES: Curve[] = [
  { name: 'agentRate', title: "Agent's success", note: "On the newest builder's levels", covers: [0, 1] },
  { name: 'worstCaseRate', title: 'Worst case', note: "The agent's success on its hardest builder", covers: [0, 1] },
  { name: 'firstPolicyRate', title: "First policy's success", note: "On the newest builder's levels", covers: [0, 1] },
  { name: 'difficulty', title: 'Difficulty', note: "Mean steps to solve the newest builder's levels" },
];

const shared = {
  needs: ['programs', 'domain'],
  curves: CURVES,
  defaults: { budget: { steps: 10 }, runSettings: { checkpointEvery: 1, validateEvery: 1 } },
  presets: {
    paper: {
      description:
        "The paper's 100 episodes a payoff, and the hardest builder whatever the agent's success. Give a --model",
      settings: { episodes: 100, leastSuccess: 0 },
    },
  },
} as const;

function coevolving(name: string, description: string, agent: AgentKind) {
  const generation = async (turn: Turn): Promise<Candidate[]> => [
    ...(await improvePolicy(turn, turn.game.bestOnNewest())),
    ...(await hardenLevels(turn)),
  ];
  return defineMethod({
    ...shared,
    name,
    description,
    settings: covolveSettings,
    start: (context) => startEvolution(context, { agent, generation }),
  });
}

/**
 * Evolves policies and level builders against each other, in a domain.
 *
 * @example
 * await train({ method: covolve({ episodes: 32 }), environment: maze, steps: 10 });
 */
export const covolve = coevolving(
  'covolve',
  'Policies and levels, as programs that evolve against each other',
  'equilibrium',
);
/** A baseline for {@link covolve}, whose agent is the newest policy. */
export const covolveNewest = coevolving('covolve-newest', 'A baseline: the agent is the newest policy', 'newest');
/** A baseline for {@link covolve}, whose agent draws its policies evenly. */
export const covolveUniform = coevolving(
  'covolve-uniform',
  'A baseline: the agent draws its policies evenly',
  'uniform',
);

/** `path` is a run, or a folder of seeds that has one with this seed. */
async function lastBuilderOf(path: string, seed: number, { name }: Domain): Promise<string> {
  const runs = await runsAt(path);
  const seeds = await Promise.all(runs.map(async (run) => (await run.readRecord()).seed));
  const run = runs[runs.length === 1 ? 0 : seeds.indexOf(seed)];
  if (!run) throw new InputError(`The target ${path} has no run with seed ${seed}.`);
  // The latest checkpoint has the hardest levels, whichever is the run's result.
  const checkpoint = await run.latestCheckpoint();
  const archive = checkpoint && (await readArchive('policies', join(checkpoint.folder, LEARNT)));
  if (!archive) throw new InputError(`The target ${path} has saved no evolved programs.`);
  const { domain, builders } = archive;
  if (domain !== name) throw new InputError(`The target ${path} has levels for ${domain}, and not for ${name}.`);
  return at(builders, builders.length - 1).source;
}

/** All of its rewrites are aimed at one hard builder, and its agent is the best so far. */
function aimed(name: string, description: string, improve: (turn: Turn) => Promise<Candidate[]>) {
  return defineMethod({
    ...shared,
    name,
    description,
    settings: aimedSettings,
    start(context) {
      const { target, hardenings } = context.settings;
      return startEvolution(context, {
        agent: 'newest',
        inherit: target === undefined ? undefined : (domain) => lastBuilderOf(target, context.seed, domain),
        async generation(turn) {
          const builders: Candidate[] = [];
          const rounds = turn.generation === 1 && target === undefined ? hardenings : 0;
          for (let round = 0; round < rounds; round++) {
            builders.push(...(await hardenLevels({ ...turn, seed: deriveSeed(turn.seed, round) })));
          }
          return [...builders, ...(await improve(turn))];
        },
      });
    },
  });
}

const newestPolicy = ({ game: { archive } }: Turn) => at(archive.policies, archive.policies.length - 1);

/**
 * A baseline for {@link covolve}, whose policies evolve on one hard builder from the start.
 *
 * @example
 * await train({ method: covolveNoCurriculum({ target: 'runs/covolve' }), environment: maze });
 */
export const covolveNoCurriculum = aimed(
  'covolve-no-curriculum',
  'A baseline: policies evolve on hard levels from the start',
  (turn) => improvePolicy(turn, newestPolicy(turn)),
);

/** A baseline that rewrites only the first policy. The mutator may make more edits, as it cannot build on others. */
export const covolveBestOfN = aimed(
  'covolve-best-of-n',
  'A baseline: the best of independent rewrites of the first policy',
  (turn) => improvePolicy(turn, at(turn.game.archive.policies, 0), newestPolicy(turn), 3 * MOST_EDITS),
);
