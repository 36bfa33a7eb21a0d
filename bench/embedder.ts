/**
 * How well the default embedder finds a like task in other languages and inside long templates, beside
 * all-MiniLM-L6-v2 reading each text in one go. docs/results/embedder.md has the method.
 * npm run bench -- embedder [--data PATH]
 */
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parse } from 'csv-parse/sync';
import { table } from '../src/cli/terminal.js';
import { at, groupBy, mean } from '../src/core/arrays.js';
import { InputError } from '../src/core/errors.js';
import type { Embedder } from '../src/core/model.js';
import { createRandom } from '../src/core/random.js';
import { dot } from '../src/memory/evidence.js';
import { DEFAULT_THRESHOLD } from '../src/memory/store/store.js';
import { isPlainEnglish } from '../src/models/embedders/passages.js';
import { MODELS, openThread } from '../src/models/embedders/thread.js';
import { toEmbedder } from '../src/models/open.js';
import { PAIRS } from './embedder/languages.js';
import { LAYOUTS, TEMPLATES } from './embedder/templates.js';
import { flag, readFlags } from './lib/flags.js';
import { runBenchmark } from './lib/running.js';

const [INTENTS_IN_TEMPLATES, TEXTS_PER_INTENT] = [25, 4];

interface Labelled {
  text: string;
  label: string;
}

const ours = toEmbedder();
const inOneGo = toEmbedder({
  name: 'in one go',
  embed: async (texts) => (await openThread(MODELS.english)).embed(texts.map((text) => ({ text, length: 1 }))),
});

/** Each asked text against every stored one but itself. */
async function score(embedder: Embedder, asked: Labelled[], stored = asked) {
  const vectorsOf = (items: Labelled[]) => embedder.embed(items.map(({ text }) => text));
  const [queries, entries] = [await vectorsOf(asked), await vectorsOf(stored)];
  const rows = asked.map((query, row) =>
    stored
      .map((entry, column) => ({ entry, similarity: dot(at(queries, row), at(entries, column)) }))
      .filter(({ entry }) => entry !== query)
      .map(({ entry, similarity }) => ({ similarity, alike: entry.label === query.label }))
      .sort((left, right) => right.similarity - left.similarity),
  );
  const similarities = (alike: boolean) => rows.flat().flatMap((pair) => (pair.alike === alike ? pair.similarity : []));
  const passing = (values: number[]) => mean(values.map((value) => Number(value >= DEFAULT_THRESHOLD)));
  return {
    n: asked.length,
    nearestRight: mean(rows.map((row) => Number(at(row, 0).alike))),
    alike: mean(similarities(true)),
    unrelated: mean(similarities(false)),
    alikePassing: passing(similarities(true)),
    unrelatedPassing: passing(similarities(false)),
  };
}

const scores: Record<string, Awaited<ReturnType<typeof score>>> = {};

async function measure(name: string, embedder: Embedder, asked: Labelled[], stored?: Labelled[]): Promise<void> {
  console.error(name);
  scores[name] = await score(embedder, asked, stored);
}

async function measureLanguages(): Promise<void> {
  const side = (language: string, index: 0 | 1): Labelled[] =>
    (PAIRS[language] ?? []).map((pair, request) => ({ text: pair[index], label: String(request) }));
  for (const language of Object.keys(PAIRS)) {
    await measure(language, ours, side(language, 1), side(language, 0));
    if (language === 'English') continue;
    await measure(`${language}, in one go`, inOneGo, side(language, 1), side(language, 0));
    await measure(`${language} to English`, ours, side(language, 1), side('English', 0));
  }
}

async function measureBanking77(folder: string) {
  const file = join(folder, 'test.csv');
  const csv = await readFile(file).catch(() => {
    throw new InputError(`Cannot read ${file}. Give --data a folder with Banking77's test.csv.`);
  });
  const all = parse(csv, { columns: ['text', 'label'], from: 2 }) as Labelled[];
  const random = createRandom('embedder');
  const intents = random.shuffle([...groupBy(random.shuffle(all), ({ label }) => label).values()]);
  const sample = intents.flatMap((texts) => texts.slice(0, TEXTS_PER_INTENT));
  await measure('Banking77', ours, sample);
  await measure('Banking77, in one go', inOneGo, sample);

  const few = sample.slice(0, INTENTS_IN_TEMPLATES * TEXTS_PER_INTENT);
  await measure('no template', ours, few);
  for (const [name, paragraphs] of Object.entries(TEMPLATES)) {
    for (const [place, layout] of Object.entries(LAYOUTS)) {
      const tasks = few.map(({ text, label }) => ({ text: layout(paragraphs, text), label }));
      await measure(`${name}, ${place}`, ours, tasks);
      if (place === 'last') await measure(`${name}, ${place}, in one go`, inOneGo, tasks);
    }
  }
  return { texts: all.length, plainEnglish: all.filter(({ text }) => isPlainEnglish(text)).length };
}

async function main(): Promise<object> {
  const { data } = readFlags({ data: flag.text });
  const banking77 = data === undefined ? undefined : await measureBanking77(data);
  await measureLanguages();
  const rows = Object.entries(scores).map(([name, { n, ...figures }]) => [
    name,
    String(n),
    ...Object.values(figures).map((figure) => figure.toFixed(2)),
  ]);
  console.log(table([['', 'n', 'nearest right', 'alike', 'unrelated', 'alike passing', 'unrelated passing'], ...rows]));
  return { benchmark: 'embedder', languagesAndTemplates: 'model-written', banking77, scores };
}

await runBenchmark(main);
