// A simulation of a long life: 5,000 real messages in 77 intents, which is more than the budget has room for. The model is
// a script that follows whichever rule or example shares the most words with a message, and its writer always has more to add.
import { at, mean, slices } from '../../src/core/arrays.js';
import { withInstructions } from '../../src/core/instructions.js';
import type { Message, Model } from '../../src/core/model.js';
import { createRandom } from '../../src/core/random.js';
import { improve } from '../../src/loop/improve.js';
import { loopSettings } from '../../src/loop/settings.js';
import { openMemory } from '../../src/memory/index.js';
import { tokensOf } from '../../src/memory/instructions/files.js';
import { wordEmbedder } from '../../test/memory/word-embedder.js';
import { readCorpus } from '../stream/traffic.js';

const [OUTCOMES, BETWEEN_TURNS] = [5000, 250];

const wordsIn = (text: string): string[] => text.toLowerCase().match(/[a-z]{4,}/g) ?? [];

function follow(messages: readonly Message[]): string {
  const asked = new Set(wordsIn(messages.at(-1)?.content ?? ''));
  const known = [
    ...[...at(messages, 0).content.matchAll(/^- For (.+), reply (\S+)$/gm)].map(([, text = '', reply = '']) => ({
      text,
      reply,
    })),
    ...messages.flatMap(({ role, content: reply }, index) =>
      role === 'assistant' ? { text: at(messages, index - 1).content, reply } : [],
    ),
  ];
  const scores = known.map(({ text }) => wordsIn(text).filter((word) => asked.has(word)).length);
  return known[scores.lastIndexOf(Math.max(1, ...scores))]?.reply ?? 'unknown';
}

function write(messages: readonly Message[]): string {
  const labels = [...(messages.at(-1)?.content ?? '').matchAll(/"right": "(\w+)"/g)].map(([, label = '']) => label);
  if (messages.at(-1)?.content.includes('KEEP')) return 'KEEP';
  return labels.map((label) => `ADD: For ${label.replaceAll('_', ' ')}, reply ${label}`).join('\n');
}

const scripted = (name: string, reply: (messages: readonly Message[]) => string): Model => ({
  name,
  generate: async ({ messages }) => ({ text: reply(messages), stop: 'end', usage: { input: 0, output: 0 } }),
});

export async function soak(data: string) {
  const { train } = await readCorpus(data, 'text', 'category');
  const [model, writer] = [scripted('script:model', follow), scripted('script:writer', write)];
  let clock = Date.parse('2026-01-01');
  const settings = { threshold: 1, suggest: false };
  const memory = await openMemory({
    url: ':memory:',
    embedder: wordEmbedder(),
    settings,
    deadlineMs: Infinity,
    now: () => clock,
  });
  const [rows, tokens] = [[] as object[], new Map<string, number>()];
  try {
    let unit = 0;
    for (const messages of slices(createRandom('soak').shuffle(train).slice(0, OUTCOMES), BETWEEN_TURNS)) {
      const rewards: number[] = [];
      for (const { text, label } of messages) {
        clock += 60_000;
        const { id, instructions } = await memory.recall(text, { unit: `${++unit}`, model: model.name });
        const chat: Message[] = [
          { role: 'system', content: 'Classify the message.' },
          { role: 'user', content: text },
        ];
        const content = follow(withInstructions(chat, instructions));
        await memory.record(id, { transcript: [...chat, { role: 'assistant', content }] });
        await memory.reward(id, Number(content === label), content === label ? {} : { correct: label });
        rewards.push(Number(content === label));
      }
      await improve({ memory, model, writer });
      const versions = await memory.versions();
      for (const { id, instructions } of versions) if (instructions) tokens.set(id, tokensOf(instructions.rules));
      const live = versions.find(({ status }) => status === 'live')?.id ?? '';
      rows.push({ outcomes: unit, reward: mean(rewards), live, tokens: tokens.get(live) ?? 0 });
    }
    const versions = (await memory.versions()).slice(1).map(({ id, fate }) => ({ id, fate, tokens: tokens.get(id) }));
    return {
      budget: loopSettings.parse({}).instructionTokens,
      mostTokens: Math.max(...tokens.values()),
      versions,
      rows,
    };
  } finally {
    await memory.close();
  }
}
