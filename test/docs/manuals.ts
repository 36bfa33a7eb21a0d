// The manuals that today's code must honour: its own, and the last release's, which test/releases keeps in an archive.
import { mkdirSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { gunzipSync } from 'node:zlib';
import { unpackTar } from 'modern-tar';
import { temporaryTree } from '../support/temporary-tree.js';

export const root = fileURLToPath(new URL('../../', import.meta.url));
export const read = (path: string): string => readFileSync(join(root, path), 'utf8');

export interface Manual {
  name: string;
  /** The text of its pages and examples, by path. */
  files: Record<string, string>;
}

const textsIn = (folder: string): string[] =>
  readdirSync(join(root, folder), { recursive: true, encoding: 'utf8' })
    .map((name) => `${folder}/${name.replaceAll('\\', '/')}`)
    .filter((path) => /\.(md|[jt]s)$/.test(path) && !/node_modules|\.next/.test(path));

export const today: Manual = {
  name: 'today',
  files: Object.fromEntries(
    ['README.md', ...textsIn('docs'), ...textsIn('examples')].map((path) => [path, read(path)]),
  ),
};

const archived = await unpackTar(gunzipSync(readFileSync(join(root, 'test/releases/manual.tar.gz'))));

export const lastRelease: Manual = {
  name: 'the last release',
  files: Object.fromEntries(
    archived
      .filter(({ header }) => header.type === 'file')
      .map(({ header, data }) => [header.name, new TextDecoder().decode(data)]),
  ),
};

export const manuals = [today, lastRelease];

export const pagesOf = ({ files }: Manual): [page: string, text: string][] =>
  Object.entries(files).filter(([path]) => path.endsWith('.md'));

const FENCED = /^```(\w*)\n(.*?)^```$/gms;

export const blocksOf = (text: string, ...languages: string[]): string[] =>
  [...text.matchAll(FENCED)].filter(([, language]) => languages.includes(language)).map(([, , code]) => code);

/** What follows `seasoned` in each command of a page's shell samples. */
export const commandsIn = (text: string): string[] =>
  blocksOf(text, 'sh').flatMap(
    (block) => block.replaceAll('\\\n', '').match(/(?<=^(?:\S+ )?seasoned )[^#\n]+/gm) ?? [],
  );

export const wordsOf = (line: string): string[] =>
  [...line.matchAll(/"([^"]*)"|\S+/g)].map(([word, quoted]) => quoted ?? word);

export const proseOf = (text: string): string => text.replace(FENCED, '');

/** A user's project that holds a manual's files, with today's build installed as `seasoned`. */
export function projectOf({ files }: Manual, more: Record<string, string> = {}): string {
  const folder = temporaryTree({ 'package.json': '{"type":"module"}', ...files, ...more });
  for (const name of ['seasoned', 'zod', 'ai', '@mastra/core', '@types/node']) {
    const link = join(folder, 'node_modules', name);
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(name === 'seasoned' ? root : join(root, 'node_modules', name), link, 'junction');
  }
  return folder;
}
