/**
 * EnvACE (arXiv 2608.06197). One model acts, by calling tools, and rehearses, by writing what they would return. Each
 * role is trained against a baseline of its own.
 *
 * `rehearsed` is the authors' training: no tool is run, and both roles get the task's reward. It departs from their
 * code in that calls are checked against their schemas and not by the model, the limit on calls is enforced, and an
 * unscored episode leaves its group. `lookahead` is ours: the tools are real, the actor sees an imagined result before
 * it commits, and the rehearser is rewarded for being right and taught the real results, with failures and successes
 * in equal parts. The prompts are our own.
 *
 *     seasoned train envace ./examples/refund-agent.ts
 */
import { z } from 'zod';
import { at, groupBy, mean, range, slices } from '../../core/arrays.js';
import { type Episode, isScored, type ModelCall, type Rehearsal, type ScoredEpisode } from '../../core/episode.js';
import { InputError } from '../../core/errors.js';
import type { Conversation } from '../../core/model.js';
import type { Random } from '../../core/random.js';
import { toOpenAiTools } from '../../models/tools.js';
import { writeResult } from '../../rollout/rehearsal.js';
import { countTools } from '../../rollout/rollout.js';
import { defineMethod, type MethodContext, type Preset, type TrainingRow } from '../../runs/method.js';
import { groupAdvantages, shareWithoutSignal } from '../../training/advantages.js';
import { BalancedBuffer, type Example } from '../../training/buffer.js';
import { isCompact, template, updateShapeWith } from '../lessons.js';
import { lookingAhead, type Options, standingIn, watching } from './rehearsers.js';
import { agreementOf, balancedAccuracy, hitsOf, observe, opensWithError, outcomeOf, predictionsOf } from './results.js';

const REHEARSER_FIELDS = ['tools', 'records', 'conversation', 'reply', 'call', 'outputSchema'];

export const envaceSettings = z.object({
  mode: z
    .enum(['lookahead', 'rehearsed'])
    .default('lookahead')
    .describe('lookahead imagines a result before each real call; rehearsed imagines them all, and runs no tool'),
  tasksPerStep: z.int().min(1).default(4).describe('Tasks in one step'),
  groupSize: z.int().min(1).default(4).describe('Attempts at each task'),
  temperature: z.number().positive().default(1).describe('Sampling temperature of both roles in training'),
  baseline: z.enum(['role', 'pooled']).default('role').describe("One for each of a task's roles, or one for both"),
  advantage: z.enum(['centred', 'sample-z']).default('centred').describe('sample-z also divides by the deviation'),
  imitationWeight: z
    .number()
    .min(0)
    .default(1)
    .describe('In lookahead mode, how strongly the rehearser is also taught real results'),
  replay: z
    .int()
    .min(0)
    .default(8)
    .describe(
      'Earlier real results that are taught beside the new, balanced by outcome; 0 teaches only those that it got wrong',
    ),
  callBaseline: z
    .boolean()
    .default(true)
    .describe('In lookahead mode, compare an imagined result only with others for the same call'),
  vetoes: z
    .int()
    .min(0)
    .optional()
    .describe('With choices: drop up to this many calls a turn that are imagined to fail, and show the actor nothing'),
  blankPenalty: z.number().min(0).default(0.1).describe('Taken from the reward of a blank reply or result'),
  callsPerReply: z.int().min(1).default(20).describe('The most calls in one reply that are imagined'),
  resultTokens: z.int().min(1).optional().describe("Longest imagined result; by default, the run's maxTokens"),
  evalTools: z
    .enum(['real', 'imagined'])
    .optional()
    .describe("In rehearsed mode's evaluation; by default real only where the environment's tools are simulated"),
  prompts: z.enum(['auto', 'full', 'compact']).default('auto').describe('auto is compact for local models under 1B'),
  quotedCharacters: z
    .int()
    .min(100)
    .optional()
    .describe("Room for the chat, and for the records, in the rehearser's prompt; 1,000 if compact, and else 24,000"),
  rehearserPrompt: template('for an imagined result', REHEARSER_FIELDS),
  ...updateShapeWith({ clipHigh: 0.2, dualClip: 3, aggregation: 'seq-mean-token-mean' }),
});

type EnvaceSettings = z.output<typeof envaceSettings>;

const model = 'Qwen/Qwen3-8B';
const paper = { mode: 'rehearsed', prompts: 'full', groupSize: 4 } as const;
const evaluation = { evalTemperature: 0.6, evalTopP: 0.95, evalSamples: 4 };
const limits = { thinking: true, contextTokens: 20_000, maxTokens: 8000, maxCalls: 200 };

const presets: Record<string, Preset<z.input<typeof envaceSettings>>> = {
  paper: {
    description: "The paper's settings, which train every weight of an 8B model. Not run at that scale",
    model,
    settings: { ...paper, tasksPerStep: 16, learningRate: 1e-6 },
    runSettings: { ...evaluation, ...limits, finetune: 'full' },
    budget: { steps: 470 },
  },
  'single-gpu': {
    description: "The paper's model with LoRA and smaller steps. Not run at that scale",
    model,
    settings: { ...paper, tasksPerStep: 4, learningRate: 2e-5 },
    runSettings: { ...evaluation, ...limits, loraRank: 32, loraAlpha: 32 },
  },
};

// Every generation of either role is one row, and is compared with the other rows of its role on the same task.

type Settings = Pick<EnvaceSettings, 'mode' | 'baseline' | 'advantage' | 'blankPenalty' | 'callBaseline'>;

interface RoleRow {
  role: 'actor' | 'rehearser';
  episode: ScoredEpisode;
  call: number | Rehearsal;
  reward: number;
  advantage: number;
}

function rewardsOf(episode: ScoredEpisode, { mode, blankPenalty }: Settings): Omit<RoleRow, 'advantage'>[] {
  const penalty = ({ text, toolCalls }: ModelCall): number => (text.trim() || toolCalls ? 0 : blankPenalty);
  const candidates = (episode.rehearsals ?? []).filter(({ role }) => role === 'candidate');
  const acts = [...episode.calls.keys(), ...candidates].map((call) => {
    const reward = episode.reward - penalty(typeof call === 'number' ? at(episode.calls, call) : call);
    return { role: 'actor' as const, episode, call, reward };
  });
  const results = predictionsOf(episode).flatMap((call) => {
    const earned = mode === 'rehearsed' ? episode.reward : agreementOf(call);
    return earned === undefined ? [] : { role: 'rehearser' as const, episode, call, reward: earned - penalty(call) };
  });
  return [...acts, ...results];
}

/** Equal for rehearsals that were asked the same. */
const questionOf = ({ messages }: Rehearsal): string => JSON.stringify(messages);

/** The rows of one task's attempts. A baseline is a mean over rows, so a longer attempt counts for more in it. */
export function rowsOf(group: readonly ScoredEpisode[], settings: Settings): RoleRow[] {
  const rows = group.flatMap((episode) => rewardsOf(episode, settings));
  // Against other calls, a result that is easy to guess would be pushed up whatever the call.
  const isByCall = ({ role }: Pick<RoleRow, 'role'>): boolean =>
    role === 'rehearser' && settings.callBaseline && settings.mode === 'lookahead' && settings.baseline === 'role';
  const rivals = groupBy(rows, (row) =>
    isByCall(row) ? questionOf(row.call as Rehearsal) : settings.baseline === 'pooled' || row.role,
  );
  return [...rivals.values()].flatMap((members) => {
    const groupOfOne = members.some(isByCall) ? 'zero' : 'raw';
    const rewards = members.map(({ reward }) => reward);
    const advantages = groupAdvantages(rewards, { advantage: settings.advantage, groupOfOne });
    return members.map((row, index) => ({ ...row, advantage: at(advantages, index) }));
  });
}

/**
 * The chat in which a rehearsal gives the real result, as far as it will ever be imagined. The rest would outweigh the
 * first tokens, which say how the call went. A word is a token at least, so the end of a shortened result is never sampled.
 */
function lessonOf({ messages, tools, choices }: Rehearsal, observed: string, options: Options): Conversation {
  const words = observed.split(/(?<=\S)(?=\s)/).slice(0, choices ? undefined : options.maxTokens);
  const content = options.compact || choices ? words.join('') : writeResult(words.join(''));
  return {
    messages: [...messages.map((message) => ({ ...message, weight: 0 as const })), { role: 'assistant', content }],
    tools: tools && toOpenAiTools(tools),
  };
}

/** A KL term keeps the teaching of the rehearser from undoing the actor, and on the rehearser it would only resist that teaching. */
const UNHELD = { klWeight: 0 };

const NOTHING = { episodes: 0, successes: 0, rehearsals: 0, actorUpdates: 0, rehearserUpdates: 0, realToolCalls: 0 };
type Totals = typeof NOTHING;
type Context = MethodContext<EnvaceSettings, Totals & { results?: Example<Conversation>[] }>;

/** Enough episodes to tell, early on, that an environment never offers its tools. */
const FIRST_LOOK = 8;

function checkOffered(episodes: readonly Episode[]): void {
  const asked = episodes.flatMap(({ calls }) => calls);
  if (asked.length === 0 || asked.some(({ tools }) => tools) || episodes.some(({ rehearsals }) => rehearsals)) return;
  throw new InputError(
    'envace has nothing to rehearse, as this environment does not offer the model its tools. ' +
      'Give them to model.generate({ messages, tools }), or use --set mode=tools where there is one.',
  );
}

function isScoredForReal({ settings: { mode, evalTools }, tools }: Context): boolean {
  return mode === 'lookahead' || !tools || (evalTools ?? (tools.simulated && 'real')) === 'real';
}

function checkTools(context: Context): void {
  const { tools, settings, training } = context;
  if (training && !tools) {
    throw new InputError('envace imagines the results of tools, and this environment has none to run.');
  }
  if (settings.mode === 'rehearsed' && !tools?.gradesTranscript && (training || !isScoredForReal(context))) {
    throw new InputError(
      'In rehearsed mode no tool runs, so the reward must depend on the chat alone. If it does, set ' +
        `\`gradesTranscript: true\` in the environment. If not, use ${training ? 'mode=lookahead' : 'evalTools=real'}.`,
    );
  }
}

/**
 * Trains one model to call tools, and to imagine what they will return.
 * @example await train({ method: envace({ mode: 'rehearsed' }), environment: dialogues, data: 'logs.jsonl' });
 */
export const envace = defineMethod({
  name: 'envace',
  description: 'Learn to call tools, and to imagine what they will return',
  settings: envaceSettings,
  presets,
  curves: [
    {
      name: 'rehearsalAccuracy',
      title: 'Rehearsal accuracy',
      note: 'How often a prediction came true',
      covers: [0, 1],
    },
  ],
  environments: { planbench: { mode: 'tools', maxSteps: 12 }, workshop: { mode: 'tools', heldOut: 'tasks' } },

  start(context: Context) {
    checkTools(context);
    const { settings } = context;
    const { mode, groupSize, temperature, rehearserPrompt: prompt, resultTokens: maxTokens, callsPerReply } = settings;
    const compact = isCompact(context);
    const characters = settings.quotedCharacters ?? (compact ? 1000 : 24_000);
    const [{ vetoes, replay, imitationWeight }, isFailure] = [settings, context.tools?.isFailure ?? opensWithError];
    const options: Options = { compact, characters, prompt, maxTokens, callsPerReply, temperature, vetoes, isFailure };
    const { results: saved, ...totals } = { ...NOTHING, ...context.state };
    const results = new BalancedBuffer(saved);
    let hasLooked = !context.training;

    /** A reward can only favour a result that was sampled, and a rehearser that is sure and wrong never samples the real one. */
    function taught(episodes: readonly Episode[], random: Random): TrainingRow[] {
      const seen = episodes.flatMap(predictionsOf).flatMap((rehearsal) => {
        const { observed } = rehearsal;
        if (observed === undefined || imitationWeight === 0) return [];
        return {
          rehearsal,
          kind: outcomeOf(observed, rehearsal, isFailure),
          item: lessonOf(rehearsal, observed, options),
        };
      });
      if (replay === 0) {
        const missed = seen.filter(({ rehearsal }) => agreementOf(rehearsal) !== 1);
        return missed.map(({ item }) => ({ conversation: item, advantage: imitationWeight, ...UNHELD }));
      }
      // As the actor improves, its calls stop failing, and the rehearser would learn that none does.
      const different = new Map(seen.map(({ kind, item }) => [JSON.stringify(item), { kind, item }]));
      const batch = results.batch([...different.values()], replay, random);
      return batch.map(({ item, weight }) => ({ conversation: item, advantage: weight * imitationWeight, ...UNHELD }));
    }

    return {
      async step({ random, nextTasks, rollout, learn }) {
        const attempts = nextTasks(settings.tasksPerStep).flatMap((task) => {
          const rehearser =
            mode === 'lookahead'
              ? lookingAhead(options)
              : standingIn(task, { ...options, records: context.recorded(task) });
          return range(groupSize).map(() => ({ task, sampling: { temperature }, middleware: [rehearser] }));
        });
        const episodes = await rollout(attempts);
        const groups = slices(episodes, groupSize).map((group) => {
          observe(group);
          return rowsOf(group.filter(isScored), settings);
        });
        const scored = episodes.filter(isScored);
        const corrections = taught(scored, random);
        const rows = groups.flat().map(({ role, episode, call, advantage }) => {
          return { episode, call, advantage, ...(role === 'rehearser' && mode === 'lookahead' && UNHELD) };
        });
        await learn([...rows, ...corrections], settings);

        const updates = groups.flat().filter(({ advantage }) => advantage !== 0);
        const actorUpdates = updates.filter(({ role }) => role === 'actor').length;
        const rehearserUpdates = updates.length - actorUpdates + corrections.length;
        totals.episodes += scored.length;
        totals.successes += scored.filter(({ success, reward }) => success ?? reward >= 1).length;
        totals.rehearsals += episodes.flatMap(predictionsOf).length;
        totals.actorUpdates += actorUpdates;
        totals.rehearserUpdates += rehearserUpdates;
        totals.realToolCalls += countTools(episodes)?.realToolCalls ?? 0;
        const hits = episodes.flatMap(hitsOf);
        return {
          actorUpdates,
          rehearserUpdates,
          groupsWithoutSignal: shareWithoutSignal(groups.map((rows) => rows.filter(({ role }) => role === 'actor'))),
          ...(hits.length > 0 && { rehearsalAccuracy: mean(hits) }),
        };
      },

      /** No records are shown here, since a held-out task's would give its answer away. */
      async evaluate(attempts, { rollout }): Promise<Record<string, Episode[]>> {
        const isReal = isScoredForReal(context);
        const withRealTools = mode === 'lookahead' ? lookingAhead : watching;
        const rehearsed = attempts.map((attempt) => {
          const own = { ...options, temperature: attempt.sampling?.temperature };
          const rehearser = isReal ? withRealTools(own) : standingIn(attempt.task, own);
          return { ...attempt, middleware: [...(attempt.middleware ?? []), rehearser] };
        });
        const first = hasLooked ? [] : await rollout(rehearsed.slice(0, FIRST_LOOK));
        checkOffered(first);
        hasLooked = true;
        const episodes = [...first, ...(await rollout(rehearsed.slice(first.length)))];
        if (!isReal) return { 'imagined reward': episodes };

        const accuracy = episodes.filter(isScored).flatMap((episode) => {
          observe([episode]);
          const hits = hitsOf(episode);
          return hits.length > 0 ? { ...episode, reward: mean(hits) } : [];
        });
        const balanced = balancedAccuracy(episodes.filter(isScored), isFailure);
        return { 'real reward': episodes, 'rehearsal accuracy': accuracy, 'balanced accuracy': balanced };
      },

      save: () => ({ ...totals, results: context.confidential ? [] : results.save() }),

      report() {
        const { episodes, successes, ...counts } = totals;
        const rate = mode === 'rehearsed' ? 'imaginedSuccessRate' : 'successRate';
        return [{ episodes, [rate]: episodes > 0 ? successes / episodes : null, ...counts }];
      },
    };
  },
});
