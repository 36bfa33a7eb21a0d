// Each side's best response: propose rewrites, score them on the same levels, and archive one that beats its parent.
import { at, mean, range } from '../../core/arrays.js';
import type { Domain } from '../../core/domain.js';
import { deriveSeed } from '../../core/random.js';
import { fill } from '../../core/templates.js';
import type { Arena, Built, Round } from '../../evolution/arena.js';
import { expected } from '../../evolution/equilibrium.js';
import { builderGuide, fenced, policyGuide } from '../../evolution/guides.js';
import { editsOf } from '../../evolution/mutator.js';
import type { Play } from '../../evolution/playing.js';
import { failureOf, ProgramError } from '../../evolution/program.js';
import type { Brief, Proposal, Proposer } from '../../evolution/proposers.js';
import type { Candidate, Program } from './archive.js';
import { type Game, successOf } from './game.js';
import { prompts, summaryOf } from './prompts.js';
import type { CovolveSettings, PROPOSER_DEFAULTS } from './settings.js';

export interface Turn {
  game: Game;
  arena: Arena;
  domain: Domain;
  propose: Proposer;
  settings: CovolveSettings & typeof PROPOSER_DEFAULTS.model;
  generation: number;
  /** Names this turn's draws. */
  seed: number;
}

export const MOST_EDITS = 4;
/** Few of a builder's constants bear on a given weakness, and it is hard to break. */
const MOST_BUILDER_EDITS = 12;
const LONGEST_LEVEL_SHOWN = 4000;
const MOST_POLICIES_SHOWN = 3;

function proposeAll<Checked>(
  { propose, seed }: Turn,
  role: string,
  count: number,
  brief: Omit<Brief<Checked>, 'seed'>,
) {
  return Promise.all(range(count).map((index) => propose({ ...brief, seed: deriveSeed(seed, role, index) })));
}

function candidateOf(
  { made, errors }: Proposal<unknown>,
  about: Pick<Candidate, 'generation' | 'role' | 'parent'>,
): Candidate {
  return { ...about, errors, source: made?.program };
}

/** Wins decide, then how near the losses came, and then speed. */
function meritOf(plays: readonly Play[]): number {
  const steps = mean(plays.filter(({ won }) => won).map((play) => play.steps));
  return successOf(plays) + (mean(plays.map(({ progress }) => progress)) + 0.01 / (1 + steps)) / (2 * plays.length);
}

/** Rewrites `parent` for the newest builder. The best is archived if it beats `holder` there. */
export async function improvePolicy(
  turn: Turn,
  parent: Program,
  holder = parent,
  mostEdits = MOST_EDITS,
): Promise<Candidate[]> {
  const { game, arena, domain, settings, generation } = turn;
  const builder = game.newestBuilder.source;
  const rounds = await game.drawNewest('policies', turn.seed);
  const held = await arena.play(holder.source, rounds);
  // With nothing to mend, a rewrite could only trade safety for speed.
  if (successOf(held) === 1) return [];
  const shown = parent === holder ? held : await arena.play(parent.source, rounds);
  // The first heat is mostly of levels that were lost, as those tell candidates apart.
  const ordered = [false, true].flatMap((won) => rounds.filter((_, index) => at(held, index).won === won));
  const heat = Math.ceil(rounds.length / 3);
  const lost = JSON.stringify(rounds[shown.findIndex(({ won }) => !won)]?.level) ?? '';

  const proposals = await proposeAll(turn, 'policy', settings.candidates, {
    entry: 'act',
    parent: parent.source,
    vary: editsOf(parent.source, mostEdits),
    prompt: fill(settings.policyPrompt ?? prompts.policy, {
      guide: policyGuide(domain, settings),
      builder: fenced(builder),
      policy: fenced(parent.source),
      results: `Its episodes on those levels ended so: ${summaryOf(shown)}.`,
      level: lost.length <= LONGEST_LEVEL_SHOWN ? lost : undefined,
    }),
    check: (program) => arena.smoke(program, ordered.slice(0, heat)),
  });

  const candidates = proposals.map((one) => candidateOf(one, { generation, role: 'policy', parent: parent.id }));
  const finalists = proposals
    .flatMap(({ made }, index) => (made ? { ...made, candidate: at(candidates, index) } : []))
    .sort((a, b) => meritOf(b.checked) - meritOf(a.checked))
    .slice(0, settings.finalists);
  const scored = await Promise.all(
    finalists.map(async ({ program, checked, candidate }) => {
      const plays = [...checked, ...(await arena.play(program, ordered.slice(heat)))];
      candidate.success = successOf(plays);
      return { program, candidate, merit: meritOf(plays) };
    }),
  );
  const [best] = scored.sort((a, b) => b.merit - a.merit);
  if (best && best.merit > meritOf(held) && !game.archive.policies.some(({ source }) => source === best.program)) {
    best.candidate.id = (await game.addPolicy({ generation, parent: parent.id, source: best.program })).id;
  }
  return candidates;
}

interface Trial {
  success: number;
  /** The agent's steps over the solver's. Among levels that it always wins, those that delay it most are nearest to beating it. */
  delay: number;
  /** Of the policy with the most weight. */
  plays: Play[];
}

/** Policies with no weight are not run. */
async function agentOn({ game, arena }: Turn, rounds: readonly (Built & Round)[]): Promise<Trial> {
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

/** The hardest for the agent first, but those under `leastSuccess` after all others, and the mildest of them first. */
export function byHardness(leastSuccess: number) {
  const rank = (success: number): number => (success >= leastSuccess ? success : 2 - success);
  return (a: Omit<Trial, 'plays'>, b: Omit<Trial, 'plays'>): number =>
    rank(a.success) - rank(b.success) || b.delay - a.delay;
}

/** Rewrites the newest builder against the agent. The hardest is archived if it is harder than its parent. */
export async function hardenLevels(turn: Turn): Promise<Candidate[]> {
  const { game, domain, settings, generation } = turn;
  const { policies, mixture } = game.archive;
  const parent = game.newestBuilder;
  const held = await agentOn(turn, await game.drawNewest('builders', turn.seed));
  // An agent that already wins too little of the parent's levels needs time, and not harder ones.
  if (held.success < settings.leastSuccess) return [];
  const percent = Math.round(100 * held.success);
  const members = policies
    .map(({ source }, index) => ({ source, weight: at(mixture, index) }))
    .filter(({ weight }) => weight > 0)
    .sort((a, b) => b.weight - a.weight)
    .slice(0, MOST_POLICIES_SHOWN);

  const proposals = await proposeAll(turn, 'builder', settings.builderCandidates, {
    entry: 'build',
    parent: parent.source,
    vary: editsOf(parent.source, MOST_BUILDER_EDITS),
    prompt: fill(settings.builderPrompt ?? prompts.builder, {
      guide: builderGuide(domain, settings),
      builder: fenced(parent.source),
      agent: members
        .map(({ source, weight }) => `With probability ${weight.toFixed(2)}:\n${fenced(source)}`)
        .join('\n'),
      results: `The agent wins ${percent}% of this builder's levels. The first policy's episodes ended so: ${summaryOf(held.plays)}.`,
    }),
    async check(program) {
      const rounds = await game.draw(program, 'builders', turn.seed);
      const kinds = new Set(rounds.map(({ level }) => JSON.stringify(level))).size;
      if (kinds < rounds.length / 2) throw new ProgramError(`Only ${kinds} of ${rounds.length} of its levels differ.`);
      return agentOn(turn, rounds);
    },
  });

  const candidates = proposals.map((one) => ({
    ...candidateOf(one, { generation, role: 'builder', parent: parent.id }),
    success: one.made?.checked.success,
  }));
  const harder = proposals
    .flatMap(({ made }, index) =>
      made ? { ...made.checked, source: made.program, candidate: at(candidates, index) } : [],
    )
    .filter((one) => byHardness(0)(one, held) < 0 && !game.archive.builders.some(({ source }) => source === one.source))
    .sort(byHardness(settings.leastSuccess));
  for (const { source, candidate } of harder) {
    const added = await game.addBuilder({ generation, parent: parent.id, source }).catch(failureOf);
    if ('id' in added) {
      candidate.id = added.id;
      break;
    }
    candidate.errors.push(added.error);
  }
  return candidates;
}
