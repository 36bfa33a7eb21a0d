import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import fc from 'fast-check';
import { afterAll, describe, expect, test, vi } from 'vitest';
import { orderedColumns } from '../../src/benchmarks/sql/dialect.js';
import { parseAction, parseRows, sql, tableHash } from '../../src/benchmarks/sql/index.js';
import { execute } from '../../src/benchmarks/sql/sandbox.js';
import type { SqlTable, SqlTask } from '../../src/benchmarks/sql/task.js';
import { InputError, OverrunError } from '../../src/core/errors.js';
import type { Message } from '../../src/core/model.js';
import { openEnvironment } from '../../src/runs/tasks.js';
import { scriptedContext } from '../environments/scripted-context.js';

const folder = mkdtempSync(join(tmpdir(), 'seasoned-sql-'));
afterAll(() => rmSync(folder, { recursive: true, force: true }));

const table: SqlTable = {
  name: 'pets',
  columns: [
    { name: 'name', type: 'TEXT' },
    { name: 'age', type: 'INT' },
  ],
  rows: [
    ['Ada', 3],
    ['Bo', 15],
    ['Cy', 3],
  ],
};
const question: SqlTask = {
  id: 'q',
  prompt: 'List the pets, oldest first.',
  table,
  expected: {
    rows: [
      ['Bo', 15],
      ['Ada', 3],
      ['Cy', 3],
    ],
  },
  reference: 'SELECT name, age FROM pets ORDER BY age DESC',
  skills: [],
};
const change: SqlTask = {
  ...question,
  prompt: 'Remove Bo.',
  expected: { md5: tableHash({ rows: table.rows.filter(([name]) => name !== 'Bo') }) },
};
const ENDLESS = 'WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)';

/** Plays as `seasoned play --replies` does. */
async function play(task: SqlTask, replies: string[], statementSeconds = 30) {
  const context = scriptedContext({ maxTurns: 3, statementSeconds, validationShare: 0 }, replies);
  let seen: readonly Message[] = [];
  const generate: typeof context.model.generate = async (request) => {
    seen = request.messages;
    if (context.requests.length === replies.length) throw new OverrunError('calls', 'No more replies.');
    return context.model.generate(request);
  };
  return { ...(await sql.run(task, { ...context, model: { name: 'player', generate } })), seen };
}

const run = (statement: string) => execute({ table, sql: statement, seconds: 30 }, new AbortController().signal);

describe('an episode', () => {
  test.each([
    [1, ['SELECT name, age FROM pets ORDER BY age DESC;']],
    [1, ['SELECT * FROM pets ORDER BY age DESC, name DESC']],
    [1, ['Here:\n```sql\nSELECT * FROM pets ORDER BY 2 DESC\n```', 'Done.']],
    [1, ['SELECT nope', '<sql>SELECT * FROM pets ORDER BY age DESC</sql>', '<answer>done</answer>']],
    [1, ['<answer>SELECT * FROM pets ORDER BY age DESC</answer>', 'never read']],
    [1, ['SELECT * FROM pets', '<answer>[["Bo", 15], ["Cy", 3], ["Ada", 3]]</answer>']],
    [1, ["Action: Answer\nFinal Answer: [('Bo', Decimal('15.0')), ('Ada', 3), ('Cy', 3)]"]],
    [1, ['Bo, 15\nAda, 3\nCy, 3']],
    [0, ['SELECT * FROM pets']],
    [0, ['SELECT age, name FROM pets ORDER BY age DESC']],
    [0, ['SELECT * FROM pets ORDER BY age DESC', '[["Bo", 15], ["Ada", 3], ["Ada", 3]]']],
    [0, ['SELECT * FROM pets ORDER BY age DESC', 'SELECT 1']],
    [0, ['']],
    [0, ['<answer>done</answer>']],
  ])('scores a question %d for %j', async (reward, replies) => {
    expect(await play(question, replies)).toMatchObject({ reward, success: reward === 1 });
  });

  test.each([
    [1, ['DELETE FROM pets WHERE name = "bo"']],
    [1, ['UPDATE pets SET age = 99 WHERE age = 15', 'DELETE FROM pets WHERE age = 99', 'done']],
    [1, ['DELETE FROM pets AS p ORDER BY p.age DESC LIMIT 1;']],
    [0, ['DELETE FROM pets']],
    [0, ['done']],
  ])('scores a change %d for %j', async (reward, replies) => {
    expect((await play(change, replies)).reward).toBe(reward);
  });

  test('shows results and errors, and nothing of the answer', async () => {
    const { seen, feedback } = await play(question, ['SELECT COUNT(*) AS n FROM pets', 'SELECT nope']);
    expect(seen[3]?.content).toBe('Columns: n\nRows (1): [[3]]');
    expect(seen[5]?.content).toMatch(/^Error: .*no such column: nope/);
    expect(JSON.stringify([seen, feedback])).not.toMatch(/Bo\b|15|ORDER BY/);
  });

  test.each([
    [`${ENDLESS} SELECT COUNT(*) FROM n`, 0.2, /more than 0.2 s/],
    [`${ENDLESS} SELECT i FROM n`, 60, /1000000 characters/],
    [`${ENDLESS} SELECT hex(zeroblob(500000)) || i AS x FROM n ORDER BY x`, 60, /256 MB/],
  ])('fails on %s, and the next one runs', async (statement, seconds, feedback) => {
    const outcome = await play(question, [statement, question.reference ?? ''], seconds);
    expect(outcome).toMatchObject({ reward: 0, feedback: expect.stringMatching(feedback) });
    expect(await run('SELECT 1 AS n')).toEqual({ columns: ['n'], rows: [[1]] });
  });
});

describe('statements', () => {
  test.each([
    ['SELECT age / 2 FROM pets LIMIT 1', 1.5],
    [String.raw`SELECT 'it\'s a/b; -- no' # comment`, "it's a/b; -- no"],
    ['SELECT VAR_POP(age) FROM pets', 32],
    ["SELECT CONCAT(YEAR('2024-03-01'), ':', DATEDIFF('2024-03-01', '2024-02-01'))", '2024:29'],
    ['SELECT 9007199254740993', '9007199254740993'],
  ])('reads %s as MySQL does', async (statement, value) => {
    expect(await run(statement)).toMatchObject({ rows: [[value]] });
  });

  test('round what is stored in a whole-number column', async () => {
    expect(await run('UPDATE pets SET age = age * 4.1 WHERE age = 15')).toEqual({
      changed: 1,
      table: table.rows.with(1, ['Bo', 62]),
    });
  });

  test('cannot touch files', async () => {
    const empty = mkdtempSync(join(folder, 'files-'));
    const file = `'${join(empty, 'out.db').replaceAll('\\', '/')}'`;
    for (const statement of [
      `ATTACH ${file} AS other`,
      `/* SELECT */ VACUUM INTO ${file}`,
      `SELECT 1; VACUUM INTO ${file}`,
      `SELECT load_extension(${file})`,
      `SELECT writefile(${file}, 'x')`,
      `SELECT * FROM pets INTO OUTFILE ${file}`,
      'PRAGMA temp_store = FILE',
    ]) {
      expect(await run(statement), statement).toHaveProperty('error');
    }
    expect(readdirSync(empty)).toEqual([]);
  });

  test('stop when their episode does', async () => {
    const job = { table, sql: `${ENDLESS} SELECT COUNT(*) FROM n`, seconds: 600 };
    await expect(execute(job, AbortSignal.timeout(200))).rejects.toThrow(/timeout/);
  });

  test.skipIf(process.platform !== 'linux')('do not outlive a parent that is killed', async () => {
    const sandbox = fileURLToPath(new URL('../../src/benchmarks/sql/sandbox.ts', import.meta.url));
    const script = `const { createJiti } = await import('jiti');
      const { execute } = await createJiti(import.meta.url).import(${JSON.stringify(sandbox)});
      const run = (sql) => execute({ table: ${JSON.stringify(table)}, sql, seconds: 600 }, new AbortController().signal);
      await run('SELECT 1');
      run('${ENDLESS} SELECT COUNT(*) FROM n');
      setTimeout(console.log, 200);`;
    const parent = spawn(process.execPath, ['--input-type=module', '-e', script]);
    await once(parent.stdout, 'data');
    const processes = readdirSync('/proc').filter((name) => /^\d+$/.test(name));
    const statusOf = (pid: string): string => {
      try {
        return readFileSync(`/proc/${pid}/status`, 'utf8');
      } catch {
        return '';
      }
    };
    const children = processes.filter((pid) => statusOf(pid).includes(`PPid:\t${parent.pid}\n`));
    parent.kill('SIGKILL');
    expect(children).toHaveLength(1);
    await vi.waitFor(() => expect(children.map(statusOf).join()).not.toMatch(/State:\t[^Z]/), { timeout: 30_000 });
  });
});

describe('parsing', () => {
  test('reads back any rows written as JSON', () => {
    const row = fc.array(fc.oneof(fc.string({ unit: 'grapheme' }), fc.constant(null)), { minLength: 2, maxLength: 2 });
    const property = fc.property(fc.array(row), fc.nat(2), (rows, indent) => {
      expect(parseRows(JSON.stringify(rows, null, indent), 2)).toEqual(rows);
    });
    fc.assert(property, { seed: 1 });
  });

  test('takes a flat list as a column where one is wanted', () => {
    expect(parseRows('[1, 2]', 1)).toEqual([['1'], ['2']]);
    expect(parseRows('[1, 2]', 2)).toEqual([['1', '2']]);
  });

  test('ignores thinking, and a guess beside a statement', () => {
    const reply = '<think><sql>DELETE FROM pets</sql></think><sql>SELECT 1</sql><answer>done</answer>';
    expect(parseAction(reply)).toEqual({ statement: 'SELECT 1', final: false });
  });

  test.each([
    ['SELECT a FROM (SELECT a FROM t ORDER BY a) s', []],
    ['SELECT t.a, SUM(t.b) AS total FROM t GROUP BY a ORDER BY total DESC, t.a LIMIT 3', [1, 0]],
    ['SELECT a, MAX(b) - MIN(b) AS gap FROM t ORDER BY MAX(b) - MIN(b)', [1]],
    ['SELECT * FROM t ORDER BY b', [1]],
    ['SELECT a FROM t ORDER BY b', 'all'],
  ])('finds the sorted columns of %s', (query, columns) => {
    expect(orderedColumns(query, ['a', 'b'])).toEqual(columns);
  });
});

describe('the data', () => {
  test('is refused with the task and the cause', async () => {
    const data = join(folder, 'tasks.json');
    writeFileSync(data, JSON.stringify({ 7: { instruction: 'Count.', answer_info: {} } }));
    const opening = openEnvironment({ environment: sql, data });
    await expect(opening).rejects.toThrow(InputError);
    await expect(opening).rejects.toThrow(/task "7": "table_info" is missing/);
  });

  const root = process.env.SEASONED_TEST_DATA;
  test.skipIf(!root)(
    "scores LifelongAgentBench's references (needs SEASONED_TEST_DATA)",
    { tags: 'slow' },
    async () => {
      const { splits } = await openEnvironment({ environment: sql, data: join(root ?? '', 'lifelongagentbench') });
      expect([splits.train.length, splits.test.length]).toEqual([286, 139]);
      const tasks = [...splits.train, ...splits.test] as SqlTask[];
      const solvedBy = async (reply: (task: SqlTask) => string): Promise<string[]> => {
        const outcomes = await Promise.all(tasks.map((task) => play(task, [reply(task)])));
        return tasks.filter((_, index) => outcomes[index]?.success).map(({ id }) => id);
      };
      const solved = await solvedBy(({ reference = '' }) => reference);
      const unsolved = tasks.map(({ id }) => id).filter((id) => !solved.includes(id));
      expect(unsolved.map(Number).sort((left, right) => left - right)).toEqual([
        6, 213, 270, 295, 302, 392, 400, 424, 449,
      ]);
      expect(await solvedBy(() => '')).toEqual([]);
      expect(await solvedBy(({ table }) => `SELECT * FROM ${table.name} WHERE 0`)).toEqual([]);
      expect(await solvedBy(({ table }) => `SELECT * FROM ${table.name}`)).toEqual([]);
      expect(await solvedBy(({ table }) => `DELETE FROM ${table.name}`)).toEqual([]);
    },
  );
});

test('a demonstration wins, and a task with no statement has none', async () => {
  const scope = { settings: { maxTurns: 3, statementSeconds: 30 } };
  const { messages } = await sql.demonstrate(question, scope);
  const replies = messages.flatMap(({ role, content }) => (role === 'assistant' ? content : []));
  expect([replies.length, messages[3].content]).toEqual([2, expect.stringContaining('["Bo",15]')]);
  expect(await sql.run(question, scriptedContext(scope.settings, replies))).toMatchObject({ reward: 1 });
  await expect(sql.demonstrate({ ...question, reference: undefined }, scope)).rejects.toThrow(/no "sql"/);
});
