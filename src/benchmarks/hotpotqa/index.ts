// HotpotQA (Yang et al., 2018) with a search tool, as in Experiential Reinforcement Learning (arXiv 2602.13949). Unlike
// the authors, we search the file's own paragraphs by their words, take calls as text, and grade a reply with no box
// whole instead of guessing at its answer. The prompts are our own.

import { z } from 'zod';
import { at } from '../../core/arrays.js';
import { defineEnvironment, type EpisodeContext, type Outcome, type Tool } from '../../core/environment.js';
import { isObject } from '../../core/json.js';
import type { Conversation, Message } from '../../core/model.js';
import { withoutReasoning } from '../../core/reasoning.js';
import { oneLine } from '../../core/text.js';
import { resultText } from '../../core/tools.js';
import { unstringify } from '../../data/chat.js';
import { answerF1 } from '../../environments/graders/f1.js';
import { boxIn } from '../../environments/graders/reply.js';
import type { Paragraph } from './corpus.js';
import { CORPUS, type HotpotTask, loadTasks, type Settings, schema } from './load.js';

/** The search tool's input, not yet checked; a call that cannot be made; or the final answer. */
type SearchAction = { search: unknown } | { mistake: string } | { answer: string; boxed: boolean };

const SEARCH = /<search>(.*?)(?:<\/search>|$)/is;
const TAGGED_CALL = /<tool_call>(.*?)(?:<\/tool_call>|$)/is;
const BARE_CALL = /^(?:```\w*\s*)?(\{\s*["'](?:name|arguments|parameters)["'].*?)(?:```)?$/s;

function parseCall(json: string): SearchAction {
  const call = unstringify(json);
  if (!isObject(call)) return { mistake: 'That call is not one JSON object.' };
  if (call.name !== 'search') return { mistake: 'The only tool is search.' };
  return { search: unstringify(call.arguments ?? call.parameters) };
}

/** Of a search and an answer, the first counts: an answer after a search could only be a guess at its result. */
export function parseAction(reply: string): SearchAction {
  const visible = withoutReasoning(reply);
  const box = boxIn(visible, 0);
  const calls = [BARE_CALL, TAGGED_CALL, SEARCH].flatMap((pattern) => {
    const match = pattern.exec(visible);
    return match ? { pattern, index: match.index, content: (match[1] ?? '').trim() } : [];
  });
  const [call] = calls.sort((left, right) => left.index - right.index);
  if (call && !(box && box.index < call.index)) {
    return call.pattern === SEARCH ? { search: { query: call.content } } : parseCall(call.content);
  }
  return { answer: (box?.content ?? visible).trim(), boxed: box !== undefined };
}

const ASCII_PUNCTUATION = /[!-/:-@[-`{-~]/g;
const ARTICLE = /(?<![\p{L}\p{N}])(?:a|an|the)(?![\p{L}\p{N}])/gu;
const LEAST_REWARDED = 0.3;

/** HotpotQA's own script deletes ASCII punctuation alone, and so does this, so that scores match published ones. */
function normalise(text: string): string {
  const lower = text.normalize().toLowerCase();
  return oneLine(lower.replace(ASCII_PUNCTUATION, '').replace(ARTICLE, ' '));
}

/** The reward of Experiential Reinforcement Learning, against the gold answer that suits the answer best. */
export function scoreAnswer(answer: string, golds: readonly string[]) {
  const wanted = golds.map(normalise);
  const given = normalise(answer);
  const f1 = Math.max(0, ...wanted.map((gold) => answerF1(given, gold)));
  return { reward: f1 >= LEAST_REWARDED ? f1 : 0, f1, exact: wanted.includes(given) };
}

const REPLACEABLE = 'Answer the question in as few words as you can.';
const HOW_TO_SEARCH = 'To search, reply <search>query</search>.';

const inputSchema = z.object({
  query: z.string().trim().min(1).max(1000).describe('The words to look for'),
  count: z.int().min(1).optional().describe('How many passages to return'),
});
type SearchTools = { search: Tool & { execute(input: z.output<typeof inputSchema>): Promise<string> } };

/** A passage is one line, and is cut between characters. */
function passageOf({ title, text }: Paragraph, length: number): string {
  return [...`${title}: ${text}`.normalize().replace(/\s+/g, ' ')].slice(0, length).join('');
}

function tools(task: HotpotTask, { settings }: { settings: Settings }): SearchTools {
  const execute = async ({ query, count = settings.passages }: z.output<typeof inputSchema>): Promise<string> => {
    const found = await task[CORPUS].search(query, Math.min(count, settings.passages));
    const passages = found.map((paragraph) => passageOf(paragraph, settings.passageLength));
    return passages.join('\n') || 'Nothing was found.';
  };
  return { search: { description: 'Finds Wikipedia passages by their words', inputSchema, execute } };
}

function openingOf({ prompt }: HotpotTask, { maxTurns }: Settings): Message[] {
  const answering = 'To answer, reply \\boxed{answer}.';
  const fixed = maxTurns === 1 ? answering : `${HOW_TO_SEARCH} ${answering} You have ${maxTurns} replies.`;
  return [
    { role: 'system', content: `${REPLACEABLE}\n${fixed}` },
    { role: 'user', content: prompt },
  ];
}

/** The verdict does not quote the answer, which may be the gold one. The transcript has it. */
function grade(last: SearchAction, { answers }: HotpotTask, { boxedOnly }: Settings) {
  const nothing = (verdict: string) => ({ reward: 0, f1: 0, exact: false, verdict });
  if (!('answer' in last)) return nothing('You ran out of replies before answering.');
  if (last.answer === '') return nothing('Your answer was empty.');
  if (boxedOnly && !last.boxed) return nothing('Your answer was not in \\boxed{}.');
  const score = scoreAnswer(last.answer, answers);
  const word = score.reward === 0 ? 'wrong' : score.reward === 1 ? 'right' : 'partly right';
  const unboxed = last.boxed ? '' : ' It was not in \\boxed{}, so the whole reply was graded.';
  return { ...score, verdict: `Your answer was ${word}.${unboxed}` };
}

async function run(task: HotpotTask, context: EpisodeContext<Settings, SearchTools>): Promise<Outcome> {
  const { model, tools, settings } = context;
  let messages = openingOf(task, settings);
  let searches = 0;
  for (let turns = 1; ; turns++) {
    const { text } = await model.generate({ messages });
    const action = parseAction(text);
    if ('answer' in action || turns === settings.maxTurns) {
      const { reward, f1, exact, verdict } = grade(action, task, settings);
      const feedback = `${verdict} Replies: ${turns}. Searches: ${searches}.`;
      return { reward, success: reward === 1, feedback, metrics: { exactMatch: Number(exact), f1, searches } };
    }
    searches += Number('search' in action);
    const result =
      'search' in action
        ? resultText(await tools.search.execute(action.search))
        : `Error: ${action.mistake} ${HOW_TO_SEARCH}`;
    messages = [...messages, { role: 'assistant', content: text }, { role: 'user', content: result }];
  }
}

/** Searches for each supporting paragraph by its title, while replies last, and then answers. */
async function demonstrate(task: HotpotTask, { settings }: { settings: Settings }): Promise<Conversation> {
  const { search } = tools(task, { settings });
  const messages = openingOf(task, settings);
  for (const query of task.evidence.slice(0, settings.maxTurns - 1)) {
    const content = await search.execute({ query });
    messages.push({ role: 'assistant', content: `<search>${query}</search>` }, { role: 'user', content });
  }
  return { messages: [...messages, { role: 'assistant', content: `\\boxed{${at(task.answers, 0)}}` }] };
}

/**
 * HotpotQA's multi-hop questions, with a search tool. The reward is the answer's token F1.
 * @example
 * await train({ method: erl(), environment: hotpotqa, data: 'hotpot', model });
 */
export const hotpotqa = defineEnvironment({
  name: 'hotpotqa',
  description: "Answer HotpotQA's multi-hop questions by searching its paragraphs",
  settings: schema,
  tasks: loadTasks,
  tools,
  run,
  demonstrate,
  failureMetrics: () => ({ exactMatch: 0, f1: 0 }),
  contents: (task) => [task[CORPUS].paragraphs],
  replaceable: () => REPLACEABLE,
});
