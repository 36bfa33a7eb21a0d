import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { ProgramError, toProgram } from '../../src/evolution/program.js';
import { programIn } from '../../src/evolution/replies.js';

const CODE = 'function act(now) {\n  return now;\n}';
const FENCE = '```';
const block = (label: string, code = CODE, fence = FENCE): string => `${fence}${label}\n${code}\n${fence}`;
const edit = (search: string, replacement: string): string =>
  `<<<<<<< SEARCH\n${search}\n=======\n${replacement}\n>>>>>>> REPLACE\n`;
const WITH_BACKTICKS = `function act() {\n  // as in ${FENCE}js\n  return \`a\`;\n}`;

describe('the program in a reply', () => {
  it.each([
    ['a js label', `Here it is.\n\n${block('js')}\n\nIt works.`, CODE],
    ['CRLF', `Here.\n${block('javascript')}\n`.replaceAll('\n', '\r\n'), CODE],
    ['a ts label', block('ts'), CODE],
    ['a TypeScript label', block('TypeScript'), CODE],
    ['no label', block(''), CODE],
    ['a title after the label', block('js title="policy.js"'), CODE],
    ['tildes', block('js', CODE, '~~~'), CODE],
    ['a use after the program', `${block('js')}\nUse it so:\n${block('js', 'act(1);')}`, CODE],
    ['a draft before the program', `${block('js', 'function act() {}')}\nBetter:\n${block('js')}`, CODE],
    ['another language first', `${block('text', 'a picture')}\n${block('js')}`, CODE],
    ['inner backticks', block('js', WITH_BACKTICKS), WITH_BACKTICKS],
    ['no closing fence', `${FENCE}js\n${CODE}`, CODE],
    ['a fence glued to the last line', `${FENCE}js\n${CODE}${FENCE}`, CODE],
    ['a fence after prose', `Here: ${block('js')}`, CODE],
    ['an indented block', `1. This:\n${block('js').replace(/^/gm, '   ')}`, CODE],
    ['thinking', `<think>${block('js', 'function act() {}')}</think>\n${CODE}`, CODE],
    ['thinking with no opening tag', `${edit('a', 'b')}No.</think>\n${block('js')}`, CODE],
    ['an excerpt after the program', `${block('js')}\nThe change:\n${block('js', 'function act() {…')}`, CODE],
    [
      'a require after the program',
      `${block('js')}\n${block('js', "const act = require('./a-long-name').act;")}`,
      CODE,
    ],
    ['a local line explained', `${block('js')}\n${block('js', 'const other = now;')}`, CODE],
    ['helpers in their own block', `${block('js', 'let now;')}\nThen:\n${block('js')}`, `let now;\n${CODE}`],
    ['edits that it took back', `${edit('a', 'b')}No, all of it:\n${block('js')}`, CODE],
    ['a fence named in prose', `In one ${FENCE}js block:\n\n${block('js')}`, CODE],
    ['prose after the closing fence', `${block('js')} It plans.`, CODE],
    ['a file in the label', block('javascript:policy.js'), CODE],
    ['what a chat page copies', `Here it is.\n\njavascript\nCopy code\n${CODE}\n\nIt plans.`, CODE],
    ['tildes in a comment', `// ~~~~ planner ~~~~\n${CODE}`, `// ~~~~ planner ~~~~\n${CODE}`],
    ['no fence', CODE, CODE],
    ['an arrow function', block('js', 'const act = (now) => now;'), 'const act = (now) => now;'],
  ])('is found with %s', (_, reply, code) => {
    expect(programIn(reply, 'act', 'a\n')).toBe(code);
  });

  it.each([
    ['I cannot help with that.', 'The reply has no code block.'],
    [block('python', 'def act(now): pass'), 'The code is labelled python, and must be JavaScript.'],
    [block('c++'), 'The code is labelled c++, and must be JavaScript.'],
    [block('js', 'function react() {}'), 'No code block defines a function named act.'],
  ])('is refused by name in %j', (reply, error) => {
    expect(() => programIn(reply, 'act')).toThrow(new ProgramError(error));
  });

  it('is either read or refused, whatever the text', () => {
    const pieces = [
      FENCE,
      '~~~',
      'js',
      '\n',
      '\r\n',
      ' ',
      '`',
      CODE,
      '<think>',
      '</think>',
      ...edit('a', 'b').split('\n'),
    ];
    const reply = fc.array(fc.oneof(fc.constantFrom(...pieces), fc.string()), { maxLength: 30 });
    const property = fc.property(reply, (parts) => {
      try {
        expect(toProgram(programIn(parts.join(''), 'act', 'a\n'))).toMatch(/\n$/);
      } catch (error) {
        expect(error).toBeInstanceOf(ProgramError);
      }
    });
    fc.assert(property, { seed: 1, numRuns: 500 });
  });
});

describe('edits', () => {
  const parent = 'const a = 1;\nconst aa = 1;\nfunction act() {\n  tick();\n  tick();\n}\n';

  it('make two insertions in a row, each on lines of its own', () => {
    const reply = edit('const a = 1;', 'const a = 1;\nconst b = "$&";') + edit('}', '}\nconst c = 3;');
    expect(toProgram(programIn(block('', reply), 'act', parent))).toBe(
      'const a = 1;\nconst b = "$&";\nconst aa = 1;\nfunction act() {\n  tick();\n  tick();\n}\nconst c = 3;\n',
    );
  });

  it('may be indented in a list, quote the parent first, and miss its indentation', () => {
    const reply = `${block('js', parent)}\n1. Then:\n${block('', edit('tick();\n}', '}')).replace(/^/gm, '   ')}`;
    expect(programIn(reply, 'act', parent)).toBe('const a = 1;\nconst aa = 1;\nfunction act() {\n  tick();\n}');
  });

  it.each([
    [edit('a = 1;', ''), 'Edit 1 matches no lines'],
    [edit('', 'const b = 2;'), 'Edit 1 matches no lines'],
    [edit('const a = 1;', '') + edit('  tick();', ''), 'Edit 2 matches several places'],
    ['<<<<<<< SEARCH\nconst a = 1;\n=======\n', 'An edit lacks'],
  ])('are refused in %j', (reply, error) => {
    expect(() => programIn(reply, 'act', parent)).toThrow(error);
  });
});

describe('a program', () => {
  it.each([
    ['export function act() {}', 'function act() {}\n'],
    ['export default function act() {}', 'function act() {}\n'],
    ['const act = () => 1;\nexport default act;', 'const act = () => 1;\n'],
    ['const act = () => 1;\nexport default { act };', 'const act = () => 1;\n'],
    ['const act = () => 1;\nexport { act };', 'const act = () => 1;\n'],
    ['type N = number;\nfunction act(n: N): N { return n!; }', '\nfunction act(n) { return n; }\n'],
  ])('loses its types and exports: %j', (source, plain) => {
    expect(toProgram(source)).toBe(plain);
  });

  it.each([
    ['import fs from "node:fs";\nfs.x;', /imports a module/],
    ['export * from "other";', /imports a module/],
    ['export default () => 1;', /has no name/],
    ['function act( {', /Syntax error/],
    ['} function act() {', /Syntax error/],
    [' '.repeat(100_001), /longer than 100000/],
  ])('is refused by name (%#)', (source, error) => {
    expect(() => toProgram(source)).toThrow(error);
  });
});
