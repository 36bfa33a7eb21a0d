// The database tasks of LifelongAgentBench (Zheng et al., 2025), on SQLite in place of MySQL. The prompts and the reply
// format are our own, and rows that tie in a sort may come in any order.

import { createHash } from 'node:crypto';
import { z } from 'zod';
import { sameInAnyOrder } from '../../core/arrays.js';
import { defineEnvironment, type EpisodeContext, type Outcome, type Tools } from '../../core/environment.js';
import { InputError, OverrunError } from '../../core/errors.js';
import { tryJson } from '../../core/json.js';
import type { Conversation, Message } from '../../core/model.js';
import { withoutReasoning } from '../../core/reasoning.js';
import { counted } from '../../core/text.js';
import { encodingSetting } from '../../data/table.js';
import { lastTagged } from '../../environments/graders/reply.js';
import { orderedColumns, unescaped } from './dialect.js';
import { type Execution, execute } from './sandbox.js';
import { type Cell, loadTasks, type Row, type SqlTable, type SqlTask } from './task.js';

/** A statement to run, an answer that ends the episode, or both. An answer of `done` has neither statement nor text. */
type SqlAction = { statement: string; final: boolean } | { answer?: string; final: true };

const STATEMENT =
  /^(?:\s|--.*\n|\/\*[^*]*\*\/)*(?:select|with|values|insert|replace|update|delete|create|drop|alter|truncate|show|describe|explain|attach|detach|vacuum|pragma|begin|commit)\b(?!\W*$)/i;
const FENCED = /```(?:\w*\n|(?:my)?sql\s)?(.*?)(?:```|$)/is;
const LITERAL = /'(?:[^'\\]|\\.|'')*'|"(?:[^"\\]|\\.)*"|Decimal\([^()]*\)|[()[\]\n]|[^\s,()[\]][^\n,()[\]]*/gs;

/** A statement comes before an answer in the same reply, which could only be a guess at its result. */
export function parseAction(reply: string): SqlAction {
  const visible = withoutReasoning(reply);
  const sql = lastTagged(visible, 'sql');
  const marked = lastTagged(visible, 'answer') ?? /^(?:(?!$)\W)*final answer\W*?:\**(.*)/ims.exec(visible)?.[1];
  const body = sql ?? marked ?? visible;
  const text = ((STATEMENT.test(body) ? undefined : FENCED.exec(body)?.[1]) ?? body).trim();
  if (sql !== undefined || STATEMENT.test(text)) return { statement: text, final: marked?.includes(text) ?? false };
  return /^(done\W*)?$/i.test(text) ? { final: true } : { answer: text, final: true };
}

function cellOf(literal: string): Cell {
  if (/^'.*'$/s.test(literal)) return unescaped(literal.slice(1, -1).replaceAll("''", "'"));
  if (/^".*"$/s.test(literal)) return String(tryJson(literal) ?? unescaped(literal.slice(1, -1)));
  const text = literal.replace(/^Decimal\(['"]?(.*?)['"]?\)$/, '$1').trim();
  return /^(null|none)$/i.test(text) ? null : text;
}

/**
 * Rows written as JSON arrays, as Python tuples, or one a line with commas between values. `width` is the number of
 * columns wanted, which decides whether `[1, 2]` is one row or two.
 */
export function parseRows(answer: string, width: number): Row[] {
  const bracketed = /^[[(]/.test(answer);
  const rows: Row[] = [[]];
  for (const literal of answer.match(LITERAL) ?? []) {
    if (!/^[()[\]\n]$/.test(literal)) rows.at(-1)?.push(cellOf(literal));
    else if (literal !== '\n' || !bracketed) rows.push([]);
  }
  const filled = rows.filter((row) => row.length > 0);
  return width === 1 && filled.length === 1 ? filled.flat().map((cell) => [cell]) : filled;
}

/** MySQL gives an average to four decimal places. */
const TOLERANCE = 1e-4;
const NUMBER = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i;

const md5 = (text: string): string => createHash('md5').update(text).digest('hex');

/** The benchmark's hash: five digits of `MD5(CONCAT_WS(',', …))` for each row, sorted, joined and hashed again. */
export function tableHash({ rows }: Pick<SqlTable, 'rows'>): string {
  const digits = rows.map((row) => md5(row.filter((cell) => cell !== null).join(',')).slice(0, 5));
  return md5(digits.sort().join(','));
}

function sameCell(given: Cell | undefined, expected: Cell | undefined): boolean {
  if (given === expected) return true;
  if (typeof given !== 'number' && typeof expected !== 'number') return false;
  if (!NUMBER.test(String(given)) || !NUMBER.test(String(expected))) return false;
  return Math.abs(Number(given) - Number(expected)) < TOLERANCE;
}

function sameRow(given: Row, expected: Row): boolean {
  return given.length === expected.length && given.every((cell, index) => sameCell(cell, expected[index]));
}

/** The same rows, in the order that the task's reference asks for, if it asks for one. */
export function isRightAnswer(given: readonly Row[], expected: readonly Row[], task: SqlTask): boolean {
  if (!sameInAnyOrder(given, expected, sameRow)) return false;
  const names = task.table.columns.map(({ name }) => name);
  const columns = orderedColumns(task.reference ?? '', names);
  const keyOf = (row: Row = []): Row => (columns === 'all' ? row : columns.map((column) => row[column] ?? null));
  return given.every((row, index) => sameRow(keyOf(row), keyOf(expected[index])));
}

const SHOWN_CHARACTERS = 4000;

const schema = z.object({
  maxTurns: z.int().min(1).default(3).describe('Replies in an episode'),
  statementSeconds: z.number().positive().max(60).default(2).describe('A statement that runs longer fails the task'),
  validationShare: z.number().min(0).lt(1).default(0).describe('The share of training tasks held out for validation'),
  encoding: encodingSetting,
});
type Settings = z.output<typeof schema>;

function openingOf({ prompt, table }: SqlTask, { maxTurns }: Settings): Message[] {
  const system = `You work on one table of a database that takes MySQL syntax, apart from JOIN in UPDATE and DELETE. \
You have ${counted(maxTurns, 'reply', 'replies')}.
To run one statement and see its result, reply <sql>the statement</sql>.
When the last result is the answer, or the table has been changed as asked, reply <answer>done</answer>. \
You may also write the rows out, as in <answer>[[1, "a"], [2, "b"]]</answer>.`;
  const columns = table.columns.map(({ name, type }) => `${name} ${type}`).join(', ');
  return [
    { role: 'system', content: system },
    { role: 'user', content: `Table: ${table.name} (${columns})\n\n${prompt}` },
  ];
}

function describe(result: Execution): string {
  if ('error' in result) return `Error: ${result.error}`;
  if ('changed' in result) return `Rows changed: ${result.changed}`;
  const rows = JSON.stringify(result.rows);
  const shown = rows.length > SHOWN_CHARACTERS ? `${rows.slice(0, SHOWN_CHARACTERS)}… (cut short)` : rows;
  return `Columns: ${result.columns.join(', ').slice(0, SHOWN_CHARACTERS)}\nRows (${result.rows.length}): ${shown}`;
}

/** Feedback tells only of the model's own work, so it cannot give the answer away. */
function grade(task: SqlTask, table: SqlTable, last?: Execution, answer?: string): Outcome {
  const { expected } = task;
  const failure = (feedback: string): Outcome => ({ reward: 0, success: false, feedback });
  const success = { reward: 1, success: true, feedback: 'Correct.' };
  const error = last && 'error' in last ? ` The last statement failed: ${last.error}` : '';
  if (last && 'limit' in last) return failure(last.error);
  if ('md5' in expected) {
    return tableHash(table) === expected.md5 ? success : failure(`The table is not as it should be.${error}`);
  }
  const returned = last && 'rows' in last ? last.rows : undefined;
  const rows = answer === undefined ? returned : parseRows(answer, expected.rows[0]?.length ?? 0);
  if (!rows) return failure(`No answer was given.${error}`);
  return isRightAnswer(rows, expected.rows, task) ? success : failure(`Wrong answer.${error}`);
}

async function run(task: SqlTask, { model, settings, signal }: EpisodeContext<Settings>): Promise<Outcome> {
  let messages = openingOf(task, settings);
  let { table } = task;
  let last: Execution | undefined;
  for (let turn = 0; turn < settings.maxTurns; turn++) {
    // A model with no calls left is graded on its work so far, as one that is out of turns is.
    const reply = await model.generate({ messages }).catch((error) => {
      if (turn === 0 || !(error instanceof OverrunError && error.limit === 'calls')) throw error;
    });
    if (!reply) break;
    const action = parseAction(reply.text);
    if (!('statement' in action)) return grade(task, table, last, action.answer);

    last = await execute({ table, sql: action.statement, seconds: settings.statementSeconds }, signal);
    if ('table' in last) table = { ...table, rows: last.table };
    if (action.final || 'limit' in last) break;
    messages = [...messages, { role: 'assistant', content: reply.text }, { role: 'user', content: describe(last) }];
  }
  return grade(task, table, last);
}

/** The reference statement, and where there is a reply left, its result and the word that ends the episode. */
async function demonstrate(
  task: SqlTask,
  { settings }: Pick<EpisodeContext<Settings>, 'settings'>,
): Promise<Conversation> {
  const { id, table, reference } = task;
  if (!reference) throw new InputError(`The task ${id} cannot be demonstrated: its answer_info has no "sql".`);
  const messages: Message[] = [...openingOf(task, settings), { role: 'assistant', content: `<sql>${reference}</sql>` }];
  if (settings.maxTurns === 1) return { messages };
  const result = await execute(
    { table, sql: reference, seconds: settings.statementSeconds },
    new AbortController().signal,
  );
  // To stop after an error is nothing to imitate.
  if ('error' in result) return { messages };
  return {
    messages: [
      ...messages,
      { role: 'user', content: describe(result) },
      { role: 'assistant', content: '<answer>done</answer>' },
    ],
  };
}

/**
 * LifelongAgentBench's DB tasks: the model queries or changes one table, and scores 1 or 0.
 * @example
 * await train({ method: memrl(), environment: sql, data: 'lifelongagentbench', model });
 */
export const sql = defineEnvironment<SqlTask, Settings, Tools, z.input<typeof schema>>({
  name: 'sql',
  description: "Query or change a table, in LifelongAgentBench's DB tasks",
  settings: schema,
  tasks: loadTasks,
  run,
  demonstrate,
});
