// Tries a trained candidate on the held-out examples, as it would be served, and gives the offline gate's verdict.
import pLimit from 'p-limit';
import { at, groupBy, mean } from '../core/arrays.js';
import { addToPrompt, type Generation, type Message } from '../core/model.js';
import { createRandom } from '../core/random.js';
import type { Memory, SearchResult } from '../memory/types.js';
import type { RoundResult } from '../memory/versions/store.js';
import type { VersionWeights } from '../memory/versions/types.js';
import type { LocalModel } from '../models/local/model.js';
import type { Loaded } from './adapters.js';
import { canJudge, classOf, type Example, judge, setupOf } from './examples.js';
import { filledIn, type Judged, offlineVerdict, thresholdFor } from './offline.js';
import { recitalOf } from './privacy.js';
import { maxTokensFor, messageOf, requestFor, unlessUnreadable } from './training.js';

const PROBES = 32;
const AT_ONCE = 128;
/** A student takes requests only under a system prompt that it has met this often. */
const FEWEST_OF_A_SETUP = 10;

interface Trying extends Record<'train' | 'test', readonly Example[]> {
  memory: Memory;
  scope: string;
  model: LocalModel;
  /** The candidate's adapter in the engine. */
  adapter: string;
  live: Loaded & { id: string };
  /** Whether it is to go live with no canary. */
  isReplacement: boolean;
  /** With a teacher, the candidate is its student. */
  teacher: string | undefined;
  margin: number;
  signal: AbortSignal | undefined;
}

type Verdict = Pick<RoundResult, 'offline' | 'fate'> & Pick<VersionWeights, 'sharedNotes' | 'student'>;
type Notes = Partial<Pick<SearchResult, 'text' | 'prior'>>;
type Answered = Judged & { reply: Message; generation?: Generation };

function answerer({ model, signal, train, test }: Trying) {
  const [maxTokens, inTurn] = [
    maxTokensFor([...train, ...test.filter(({ source }) => source !== 'failure')]),
    pLimit(AT_ONCE),
  ];
  async function answer(example: Example, adapter: string | undefined, { text, prior }: Notes = {}): Promise<Answered> {
    const { messages, ...request } = requestFor(example);
    const reply = await model
      .generate({
        ...request,
        messages: text ? addToPrompt(messages, text, 'last', 'before') : messages,
        ...{ prior: example.choices && prior, adapter, maxTokens, temperature: 0, signal },
        isScored: true,
      })
      .catch(unlessUnreadable);
    if (!reply) return { reply: { role: 'assistant', content: '' }, score: 0 };
    const message = messageOf(reply, example);
    const isCut = reply.stop === 'length';
    return {
      reply: message,
      score: isCut ? 0 : judge(example, message),
      logprob: isCut ? undefined : reply.logprob,
      generation: reply.generation,
    };
  }
  return { maxTokens, answer: (...given: Parameters<typeof answer>) => inTurn(() => answer(...given)) };
}
type Answerer = ReturnType<typeof answerer>;

const scoresOf = (replies: readonly Judged[], test: readonly Example[]): number[] =>
  filledIn(
    replies,
    test.map(({ source }) => source !== 'failure'),
  );

function verdictOn(test: readonly Example[], candidate: number[], live: number[], margin: number, taken?: number) {
  const pairs = test.flatMap((example, index) => {
    const pair = {
      unit: example.unit,
      label: classOf(example),
      candidate: at(candidate, index),
      live: at(live, index),
    };
    return canJudge(example) || pair.candidate === 0 ? pair : [];
  });
  return offlineVerdict(pairs, margin, taken);
}

const asServed = (example: Example): Judged => ({ score: example.served && (judge(example, example.served) ?? 0) });

/** It is shown other units' notes unless it does better without them, as weights that were trained with none often do. */
async function tryWeights(trying: Trying, { answer }: Answerer, hear: (all: Answered[]) => void): Promise<Verdict> {
  const { test, memory, scope, adapter, live, isReplacement, signal } = trying;
  const notes: Record<'shared' | 'own', Notes>[] = [];
  for (const { task, unit, offered: choices } of test) {
    signal?.throwIfAborted();
    const search = (sharedNotes: boolean) =>
      memory.search(task, { scope, unit, choices, exceptOwn: true, sharedNotes });
    notes.push({ shared: await search(true), own: await search(false) });
  }
  const bare = await Promise.all(
    test.map((example, index) => answer(example, adapter, { prior: at(notes, index).shared.prior })),
  );
  hear(bare);
  const all = (name: string | undefined, isShared: boolean, unless?: (example: Example) => Judged | undefined) =>
    Promise.all(
      test.map((example, index) => {
        const shown = at(notes, index)[isShared ? 'shared' : 'own'];
        return unless?.(example) ?? (name === adapter && !shown.text ? at(bare, index) : answer(example, name, shown));
      }),
    );
  const [alone, noted] = [await all(adapter, false), await all(adapter, true)];
  // What the live version really replied saves asking it again. That may have been sampled, and the candidate's reply is
  // greedy, which is too kind where no canary follows.
  const before = await all(live.adapter, live.weights?.sharedNotes ?? true, (example) =>
    !isReplacement && example.version === live.id && example.served ? asServed(example) : undefined,
  );
  const [withNotes, without] = [scoresOf(noted, test), scoresOf(alone, test)];
  const sharedNotes = mean(withNotes) >= mean(without);
  return { ...verdictOn(test, sharedNotes ? withNotes : without, scoresOf(before, test), 0), sharedNotes };
}

const setupIn = ({ chat, tools, choices }: Example): string => setupOf(chat, tools, choices);

/** A student is set beside its teacher, and not beside an earlier student, so that losses cannot add up. */
async function tryStudent(
  trying: Trying,
  { answer, maxTokens }: Answerer,
  hear: (all: Answered[]) => void,
): Promise<Verdict> {
  const { train, test, adapter, margin, teacher = '' } = trying;
  const setups = [...groupBy(train, setupIn)].flatMap(([setup, met]) => (met.length >= FEWEST_OF_A_SETUP ? setup : []));
  const replies = await Promise.all(test.map((example) => answer(example, adapter)));
  hear(replies);
  // An earlier student took the easy requests, on which the teacher would have done at least as well as on the rest.
  const teachers = test.map((example) => (example.byStudent ? undefined : asServed(example).score));
  const usual = mean(teachers.flatMap((score) => score ?? []));
  const own = scoresOf(replies, test);
  const rows = test.map((example, index) => ({
    logprob:
      (canJudge(example) && setups.includes(setupIn(example)) ? at(replies, index).logprob : undefined) ?? -Infinity,
    student: at(own, index),
    teacher: teachers[index] ?? usual,
  }));
  const threshold = thresholdFor(rows, margin);
  const cascade = rows.map((row) => (row.logprob >= threshold ? row.student : row.teacher));
  const taken = mean(rows.map(({ logprob }) => Number(logprob >= threshold)));
  const verdict = verdictOn(
    test,
    cascade,
    rows.map((row) => row.teacher),
    margin,
    taken,
  );
  return { ...verdict, sharedNotes: true, student: { teacher, threshold, maxTokens, setups } };
}

export async function tryCandidate(trying: Trying): Promise<Verdict> {
  const { train, test, adapter, teacher } = trying;
  const [asking, recital] = [answerer(trying), recitalOf(train)];
  const heard: [Example, Answered][] = [];
  const hear = (examples: readonly Example[]) => (replies: Answered[]) =>
    void heard.push(...replies.map((answered, index): [Example, Answered] => [at(examples, index), answered]));
  const verdict = await (teacher === undefined ? tryWeights : tryStudent)(trying, asking, hear(test));
  const probes = createRandom('probes').shuffle(recital.probes).slice(0, PROBES);
  hear(probes)(await Promise.all(probes.map((probe) => asking.answer(probe, adapter))));
  for (const [example, { reply, generation }] of heard.filter(([example, { reply }]) => recital.isIn(example, reply))) {
    if (recital.isIn(example, reply, generation && (await trying.model.score(generation))))
      return { ...verdict, fate: 'recites' };
  }
  return verdict;
}
