// Every generation of either role is one row, and is compared with the other rows of its role on the same task.
import { at, groupBy } from '../../core/arrays.js';
import type { ModelCall, Rehearsal, ScoredEpisode } from '../../core/episode.js';
import { toOpenAiTools } from '../../models/plain-tools.js';
import type { TrainingRow } from '../../runs/method.js';
import { writeResult } from '../../runs/rehearsal/rehearser.js';
import { groupAdvantages } from '../../training/advantages.js';
import { agreementOf, predictionsOf } from './agreement.js';
import type { EnvaceSettings } from './settings.js';

type Settings = Pick<EnvaceSettings, 'mode' | 'baseline' | 'advantage' | 'blankPenalty'>;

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

/** The rows of one task's attempts. A baseline is a mean over rows, so a longer attempt counts for more in it. */
export function rowsOf(group: readonly ScoredEpisode[], settings: Settings): RoleRow[] {
  const rows = group.flatMap((episode) => rewardsOf(episode, settings));
  const rivals = groupBy(rows, ({ role }) => settings.baseline === 'pooled' || role);
  return [...rivals.values()].flatMap((members) => {
    const rewards = members.map(({ reward }) => reward);
    const advantages = groupAdvantages(rewards, { advantage: settings.advantage, groupOfOne: 'raw' });
    return members.map((row, index) => ({ ...row, advantage: at(advantages, index) }));
  });
}

/** A reward can only favour a result that was sampled, and a rehearser that is sure and wrong never samples the real one. */
export function correctionsOf(episode: ScoredEpisode, weight: number, compact: boolean): TrainingRow[] {
  return predictionsOf(episode).flatMap((rehearsal) => {
    const { messages, tools, choices, observed } = rehearsal;
    if (observed === undefined || agreementOf(rehearsal) === 1 || weight === 0) return [];
    const content = compact || choices ? observed : writeResult(observed);
    const chat = [
      ...messages.map((message) => ({ ...message, weight: 0 as const })),
      { role: 'assistant' as const, content },
    ];
    return { conversation: { messages: chat, tools: tools && toOpenAiTools(tools) }, advantage: weight };
  });
}
