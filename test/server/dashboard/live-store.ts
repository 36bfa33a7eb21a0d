// A store that has served for some hours, with versions of its instructions. No model takes part.
import { range } from '../../../src/core/arrays.js';
import { createRandom } from '../../../src/core/random.js';
import { openMemory } from '../../../src/memory/index.js';
import { contextOf } from '../../../src/memory/memory.js';
import type { Memory } from '../../../src/memory/types.js';
import { draftOf } from '../../memory/rounds.js';
import { wordEmbedder } from '../../memory/word-embedder.js';
import { MARKUP } from './runs.js';

export const CHOICES = ['billing', 'delivery', 'disputes'];
const MINUTE_MS = 60_000;

/** Leaves a candidate with these rules waiting for approval. */
export async function propose(memory: Memory, ...texts: string[]): Promise<void> {
  const context = contextOf(memory);
  const round = await draftOf(context);
  const id = (await context.store.beginRound({ ...round, draft: { ...round.draft, kind: 'instructions' } })) ?? '';
  const result = {
    instructions: { model: 'openai:m', fingerprint: 'hosted:m', rules: texts.map((text) => ({ text, effects: [] })) },
    offline: { candidate: 0.75, live: 0.5, gain: { mean: 0.25, low: 0.1, high: 0.4, n: 40 } },
    needsApproval: true,
    terms: { ...round.draft.plan.terms, errorRate: 0.05, margin: 0 },
  };
  await context.store.finishRound({ ...round, id, result });
}

/** v1 is promoted half way, and v2 waits for approval. A student gives the last ten replies, and the very last fails. */
export async function writeLiveStore(url: string, replies = 40): Promise<void> {
  let now = Date.now() - (replies + 1) * MINUTE_MS;
  const memory = await openMemory({ url, redact: false, embedder: wordEmbedder(), now: () => now });
  const random = createRandom('live');
  for (const index of range(replies)) {
    now += MINUTE_MS;
    if (index === replies / 2) {
      await propose(memory, 'Answer with one team.', 'Late parcels go to billing.');
      await memory.promote('v1');
    }
    const isLast = index === replies - 1;
    const isRight = !isLast && random() < (index < replies / 2 ? 0.5 : 0.9);
    const task = isLast ? `I was charged twice ${MARKUP}` : `Where is parcel ${index}?`;
    const { id } = await memory.recall(task, {
      id: `reply-${index}`,
      unit: `user-${index}`,
      choices: isLast ? undefined : CHOICES,
    });
    await memory.record(id, {
      transcript: isRight ? 'delivery' : 'billing',
      savedTokens: index < replies - 10 ? undefined : 150,
    });
    await memory.reward(id, Number(isRight), { feedback: isLast ? 'Wrong team: help@example.com' : undefined });
  }
  await propose(memory, 'Answer with one team.', `Late parcels go to delivery. ${MARKUP}`);
  await memory.close();
}
