import { ProgramError } from './program.js';

interface Block {
  label: string;
  code: string;
}

const OPENING = /^(.*?)(`{3,}|~{3,})[ \t]*([^\s`]*)[^`]*$/;
const LABELS = ['', 'js', 'javascript', 'ts', 'typescript', 'mjs', 'cjs', 'jsx', 'tsx', 'node'];
const EDIT = /^<{5,} ?SEARCH[ \t]*\n([\s\S]*?)^={5,}[ \t]*\n([\s\S]*?)^>{5,} ?REPLACE[ \t]*$/gm;
const EDIT_START = /^<{5,} ?SEARCH/gm;

/** A fence closes only at the end of a line, and not within a template string that the code has opened. */
function blocksIn(text: string): Block[] {
  const blocks: Block[] = [];
  let open: { fence: string; label: string; lines: string[]; indent: string } | undefined;
  const close = (): void => {
    if (open) blocks.push({ label: open.label, code: open.lines.join('\n') });
    open = undefined;
  };
  for (const line of text.split('\n')) {
    if (!open) {
      const [, before = '', fence, label = ''] = OPENING.exec(line) ?? [];
      const indent = before.trim() === '' ? before : '';
      if (fence && !before.includes('`')) open = { fence, label: label.toLowerCase(), lines: [], indent };
    } else if (line.trim().startsWith(open.fence) && /^(`+|~+)$/.test(line.trim())) close();
    else if (/[;}]$/.test(line.trimEnd().slice(0, -open.fence.length)) && line.trimEnd().endsWith(open.fence)) {
      open.lines.push(line.trimEnd().slice(0, -open.fence.length));
      close();
    } else open.lines.push(line.startsWith(open.indent) ? line.slice(open.indent.length) : line);
  }
  close();
  return blocks;
}

/** Each search is whole lines, and must fit one place in the program as the edits before it have left it. */
function edited(parent: string, reply: string): string {
  const edits = [...reply.matchAll(EDIT)];
  if (edits.length !== reply.match(EDIT_START)?.length) {
    throw new ProgramError('An edit lacks its ======= line or its >>>>>>> REPLACE line.');
  }
  return edits.reduce((program, [, search = '', replacement = ''], index) => {
    const text = `\n${program.trimEnd()}\n`;
    const place = text.indexOf(`\n${search}`);
    if (search.trim() === '' || place === -1)
      throw new ProgramError(`Edit ${index + 1} matches no lines of the program.`);
    if (text.includes(`\n${search}`, place + 1)) throw new ProgramError(`Edit ${index + 1} matches several places.`);
    return text.slice(1, place + 1) + replacement + text.slice(place + 1 + search.length);
  }, parent);
}

/** The program in a model's reply: edits to its parent, or else the last block that defines `entry`, or bare code. */
export function programIn(reply: string, entry: string, parent?: string): string {
  const text = reply.replace(/\r\n?/g, '\n').replace(/^\s*<think>[\s\S]*?<\/think>/, '');
  if (parent !== undefined && text.match(EDIT_START)) return edited(parent, text);
  const defines = new RegExp(`\\b(function\\s+${entry}\\s*[(<]|(const|let|var)\\s+${entry}\\s*[=:])`);
  const blocks = blocksIn(text);
  if (blocks.length === 0 && defines.test(text)) return text.trim();
  if (blocks.length === 0) throw new ProgramError('The reply has no code block.');
  const scripts = blocks.filter(({ label }) => LABELS.includes(label));
  if (scripts.length === 0) throw new ProgramError(`The code is labelled ${blocks[0]?.label}, and must be JavaScript.`);
  const program = scripts.findLast(({ code }) => defines.test(code));
  if (!program) throw new ProgramError(`No code block defines a function named ${entry}.`);
  return program.code.trim();
}
