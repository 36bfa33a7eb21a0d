// One question, in the official layout or in Hugging Face's.
import { z } from 'zod';
import { at } from '../../core/arrays.js';
import { isObject } from '../../core/json.js';
import { unstringify } from '../data/chat.js';
import { type DataRecord, errorAt, quote } from '../data/table.js';
import type { Paragraph } from './corpus.js';

const text = z.union([z.string(), z.number()]).transform((value) => String(value).trim());
const sentences = z.union([z.array(z.string()), z.string().transform((sentence) => [sentence])]);
const pairs = z.array(z.tuple([text, sentences]));
const columns = z
  .object({ title: z.array(text), sentences: z.array(sentences) })
  .refine(({ title, sentences }) => title.length === sentences.length)
  .transform(({ title, sentences }) => title.map((name, index) => [name, at(sentences, index)] as const));
const answers = z.union([z.array(text), text.transform((answer) => [answer])]);
const factTitles = z.union([
  z.array(z.tuple([text], z.unknown())).transform((facts) => facts.map(([title]) => title)),
  z.object({ title: z.array(text) }).transform(({ title }) => title),
]);

interface Question {
  id: string | undefined;
  prompt: string;
  /** Empty in the official test file. */
  answers: string[];
  evidence: string[];
  paragraphs: Paragraph[];
}

/** `number` counts from 1. It names a record with no id, since the official files are all on one line. */
export function questionOf({ fields, key, line }: DataRecord, number: number, file: string): Question {
  const id = text.safeParse(fields._id ?? fields.id ?? key).data || undefined;
  const wrong = (problem: string) => errorAt(file, line, `question ${id ? quote(id) : number} ${problem}`);

  const prompt = text.safeParse(fields.question).data;
  if (!prompt) throw wrong('has no "question" text. Give HotpotQA records, with question, answer and context.');
  const golds = answers.safeParse(fields.answer ?? []).data;
  if (!golds) throw wrong('has an "answer" that is not text. Give a string, or a list of accepted strings.');
  const given = unstringify(fields.context);
  const context = (isObject(given) ? columns : pairs).safeParse(given).data;
  if (!context) {
    const layouts = '[[title, [sentences]], …], or as {"title": […], "sentences": [[…], …]} with lists of one length';
    throw wrong(`has ${given === undefined ? 'no' : 'a wrong'} "context". Write it as ${layouts}.`);
  }
  const titles = factTitles.safeParse(unstringify(fields.supporting_facts || [])).data;
  if (!titles)
    throw wrong('has wrong "supporting_facts". Write them as [[title, sentence number], …], or leave them out.');
  // The official sentences carry their own spaces, and other people's often do not.
  const paragraphs = context.map(([title, parts]) => ({ title, text: parts.map((part) => part.trim()).join(' ') }));
  return { id, prompt, answers: golds.filter((answer) => answer !== ''), evidence: [...new Set(titles)], paragraphs };
}
