// Gives a category's questions their answers.
import { z } from 'zod';
import { at, groupBy } from '../../core/arrays.js';
import { InputError } from '../../core/errors.js';
import { canonicalJson } from '../../core/json.js';
import { toolNamed } from '../../core/tools.js';
import { type DataRecord, errorAt, quote, type ReadOptions } from '../data/table.js';
import { slotsOf } from './accepted.js';
import { CATEGORIES } from './categories.js';
import { type CategoryFile, findAnswerFile, readLines } from './files.js';
import { ANSWER, type BfclTask, type Question, type WantedCall } from './task.js';

const callShape = z.record(z.string(), z.record(z.string(), z.array(z.unknown())));
const callsShape = z.array(callShape.refine((call) => Object.keys(call).length === 1)).min(1);

/** A live id ends in two more numbers, and version 3 mistypes one of them in one file. */
const stemOf = (id: unknown): string => String(id).replace(/^(live_\w+)-\d+-\d+$/, '$1');

function callsOf({ fields, line }: DataRecord, { id, tools }: Question, file: string): WantedCall[] {
  const calls = callsShape.safeParse(fields.ground_truth).data;
  if (!calls) {
    const layout = '[{"function": {"argument": [accepted values]}}, …]';
    throw errorAt(file, line, `${quote(id)} has a wrong "ground_truth". Write it as ${layout}.`);
  }
  return calls.flatMap(Object.entries).map(([name, accepted]) => {
    const tool = toolNamed(tools, name);
    if (tool) return { name, slots: slotsOf(accepted, tool.inputSchema) };
    const fix = 'Take the questions and the answers from one release.';
    throw errorAt(file, line, `${quote(id)} calls ${quote(name)}, which its question does not offer. ${fix}`);
  });
}

export async function withAnswers(
  questions: readonly Question[],
  source: CategoryFile,
  options: ReadOptions,
): Promise<BfclTask[]> {
  const expectation = CATEGORIES.get(source.category);
  if (expectation !== 'listed') {
    return questions.map((question) => ({ ...question, [ANSWER]: expectation === 'any' ? 'any' : [] }));
  }
  const file = await findAnswerFile(source);
  const records = groupBy(await readLines(file, options), ({ fields }) => stemOf(fields.id));
  return questions.map((question) => {
    const id = quote(question.id);
    const found = records.get(stemOf(question.id));
    if (!found) throw new InputError(`${file} has no answer with the id ${id}. Add it, or remove the question.`);
    const record = at(found, 0);
    const rival = found.find(({ fields }) => canonicalJson(fields) !== canonicalJson(record.fields));
    if (rival) throw errorAt(file, rival.line, `${id} has another answer on line ${record.line}. Remove one.`);
    return { ...question, [ANSWER]: callsOf(record, question, file) };
  });
}
