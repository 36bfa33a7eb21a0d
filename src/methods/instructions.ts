/**
 * Learns instructions for a frozen model: a list of rules that a person can read, and examples. A writer model proposes
 * small edits from failures, as in ERL. Each is scored by its transfer to other tasks, as Evolving-RL scores a skill, and
 * is kept only if it holds on tasks that the search has not met. docs/methods/instructions.md has the details.
 *
 *     seasoned train instructions dataset --data tickets.csv --set corrections=true --writer openai:NAME
 */
import { join } from 'node:path';
import type { Task } from '../core/environment.js';
import { isScored, type ScoredEpisode } from '../core/episode.js';
import { withoutReasoning } from '../core/reasoning.js';
import { callText } from '../core/tools.js';
import { refusalWarner } from '../human/inbox.js';
import { instructionsFile } from '../memory/instructions/files.js';
import type { Result } from '../memory/instructions/results.js';
import { improveRules, type Search, searchFrom, searchSettings } from '../memory/instructions/search.js';
import { Writer } from '../memory/instructions/writer.js';
import { writeWhole } from '../platform/files.js';
import { instructed } from '../runs/memory.js';
import { defineMethod, type Learner } from '../runs/method.js';
import { replyText } from './lessons.js';

const FILE = 'instructions.md';

interface State extends Search {
  writerTokens: number;
}

function resultOf({ id, prompt, family }: Task, episode: ScoredEpisode): Result {
  const { calls, reward, success = reward >= 1, feedback, correction } = episode;
  const reply = calls.map((call) => withoutReasoning(replyText(call))).join('\n');
  const corrected = typeof correction === 'object' ? callText(correction) : correction;
  const answer = success ? reply : corrected;
  const [only] = calls.length === 1 ? calls : [];
  const [asked, ...more] = only?.messages.filter(({ role }) => role !== 'system') ?? [];
  // A call would need its tool's result to follow it, and a longer chat all of its turns.
  const isText = success ? !only?.toolCalls : typeof correction === 'string';
  return {
    ...{ id, task: prompt, reply, answer, feedback, reward, hasFailed: !success, label: family ?? answer },
    start: calls[0]?.messages.find(({ role }) => role === 'system')?.content ?? '',
    ...(asked && more.length === 0 && isText && answer && { example: { text: asked.content, reply: answer } }),
  };
}

/**
 * Learns rules and examples for the prompt, and leaves the model as it is.
 * @example await train({ method: instructions(), environment: dataset, data: 'tickets.csv', writer: 'openai:gpt-5' });
 */
export const instructions = defineMethod({
  name: 'instructions',
  description: 'Rules and examples for the prompt, each kept only if it helps on other tasks',
  needs: ['writer'],
  settings: searchSettings,
  defaults: { budget: { steps: 12 }, runSettings: { validateEvery: 4 } },
  curves: [
    { name: 'validationGain', title: "Gain of each step's edits", note: 'On new tasks. They are kept at 0 or more' },
    { name: 'instructionTokens', title: 'Tokens in the instructions' },
  ],

  start({ settings, tasks, state, proposer, onProgress }): Learner<State> {
    const search = (state as State | undefined) ?? { ...searchFrom(), writerTokens: 0 };
    const byId = new Map(tasks.map((task) => [task.id, task]));
    return {
      artifacts: [{ kind: 'instructions', file: FILE, rules: true }],
      step({ random, nextTasks, rollout, propose, generate }) {
        const writer = new Writer(
          propose ?? generate,
          settings.writerTokens,
          search,
          refusalWarner(proposer, onProgress),
        );
        return improveRules(search, {
          ...{ settings, random, writer },
          next: (count) => nextTasks(count).map(({ id }) => id),
          async attempt(ids, rules, role) {
            // Greedy, so that a difference between two attempts is the edit's doing.
            const attempts = ids.map((id) => ({ task: byId.get(id) as Task, role, sampling: { temperature: 0 } }));
            const episodes = await rollout(attempts.map((attempt) => instructed(attempt, rules)));
            return episodes.filter(isScored).map((episode) => resultOf(byId.get(episode.task) as Task, episode));
          },
        });
      },
      evaluate: (attempts, { rollout }) => rollout(attempts.map((attempt) => instructed(attempt, search.rules))),
      async save(folder) {
        await writeWhole(join(folder, FILE), instructionsFile(search.rules, { start: search.results[0]?.start }));
        return search;
      },
    };
  },
});
