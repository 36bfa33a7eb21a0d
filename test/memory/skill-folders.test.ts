import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, it, vi } from 'vitest';
import { parse } from 'yaml';
import { parseSkill, pooled, skillFiles } from '../../src/memory/lessons/skill-folders.js';
import { openSkills, readSkills } from '../../src/runs/skills.js';
import { temporaryTree } from '../support/temporary-tree.js';
import { wordEmbedder } from './word-embedder.js';

const foreign =
  '---\nname: pdf\ndescription: >\n  Reads PDF\n  files.\nmetadata:\n  utility: high\n---\n\n# PDF\n\n---\nCafé.\n';
const asRead = { intent: 'Reads PDF files.', lesson: '# PDF\n\n---\nCafé.' };

it('writes valid Agent Skills for any text, and reads them back', () => {
  const awkward = fc.constantFrom('\n---\n', ': ', '"', '../', 'CON', '# T\n\nx', '\\', '\u2028', 'x'.repeat(1200));
  const text = fc
    .array(fc.oneof(fc.string({ unit: 'grapheme' }), awkward))
    .map((parts) => parts.join('').trim())
    .filter(Boolean);
  const skills = fc.array(
    fc.record({ intent: text, lesson: text, utility: fc.constantFrom(0, 0.75, 1), outcomes: fc.nat(99) }),
  );
  const property = fc.property(skills, (given) => {
    const files = [...skillFiles([...given, ...given])];
    expect(files.map(([, file]) => parseSkill(file, 'SKILL.md'))).toEqual([...given, ...given]);
    for (const [folder, file] of files) {
      const { name, description, metadata } = parse(file.split('---')[1] ?? '');
      expect(name).toBe(folder);
      expect(name).toMatch(/^(?=.{1,64}$)(?!con$)[a-z\d]+(-[a-z\d]+)*$/);
      expect([...description].length).toBeLessThanOrEqual(1024);
      for (const value of Object.values(metadata)) expect(value).toBeTypeOf('string');
    }
  });
  fc.assert(property, { seed: 1, numRuns: 100 });
});

it("pools a text's outcomes over its tasks", () => {
  const entry = (intent: string, lesson: string, utility: number, outcomes: number) => ({
    intent,
    lesson,
    utility,
    outcomes,
  });
  expect(pooled([entry('a', 'x', 0.5, 3), entry('b', 'x', 1, 1), entry('c', 'y', 1, 2)])).toEqual([
    { ...entry('c', 'y', 1, 2), tasks: ['c'] },
    { ...entry('b', 'x', 0.625, 4), tasks: ['b', 'a'] },
  ]);
});

it("reads another author's skill from its file, its folder or the folder above, however it was saved", async () => {
  const root = temporaryTree({ 'pdf/SKILL.md': foreign, 'README.md': 'Not a skill', 'empty/notes.txt': '' });
  const file = join(root, 'pdf/SKILL.md');
  for (const path of [root, join(root, 'pdf'), file]) expect(await readSkills(path)).toEqual([asRead]);
  const windows = `\uFEFF${foreign.replaceAll('\n', '\r\n')}`;
  for (const bytes of [Buffer.from(windows), Buffer.from(windows, 'utf16le')]) {
    writeFileSync(file, bytes);
    expect(await readSkills(root)).toEqual([asRead]);
  }
  writeFileSync(file, Buffer.from(foreign, 'latin1'));
  await expect(readSkills(root)).rejects.toThrow('SEASONED_ENCODING=');
  vi.stubEnv('SEASONED_ENCODING', 'windows-1252');
  expect(await readSkills(root).finally(vi.unstubAllEnvs)).toEqual([asRead]);
});

it.each([
  ['# No front matter', /must open with YAML/],
  ['---\nname: x\n---\nBody', /needs a description/],
  ['---\ndescription: [a\n---\nBody', /is not YAML/],
  ['---\ndescription: x\nmetadata:\n  seasoned-format: "2"\n---', /newer Seasoned/],
])('names the file and the cause for %j', (text, cause) => {
  expect(() => parseSkill(text, 'a/SKILL.md')).toThrow(cause);
  expect(() => parseSkill(text, 'a/SKILL.md')).toThrow('a/SKILL.md');
});

it('shows a skill as it was written', async () => {
  const lesson = 'Send refunds to billing@example.com, or call 202-555-0143.';
  const root = temporaryTree({ 'SKILL.md': `---\ndescription: refund my order\n---\n${lesson}` });
  const skills = await openSkills(root, wordEmbedder(), () => {});
  expect((await skills.search('refund my order').finally(skills.close)).text).toContain(lesson);
});

it('finds skills that are sorted into folders, and none among packages or resources', async () => {
  const skill = (name: string) => `---\ndescription: ${name}\n---`;
  const root = temporaryTree({
    'skills/office/pdf/SKILL.md': skill('pdf'),
    'skills/office/pdf/examples/SKILL.md': skill('resource'),
    'node_modules/other/SKILL.md': skill('package'),
    'template/SKILL.md': skill('template'),
  });
  expect((await readSkills(root)).map(({ intent }) => intent)).toEqual(['pdf', 'template']);
});
