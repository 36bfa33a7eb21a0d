import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('../../', import.meta.url));
export const read = (path: string): string => readFileSync(join(root, path), 'utf8');

const markdownIn = (folder: string): string[] =>
  readdirSync(join(root, folder), { recursive: true, encoding: 'utf8' })
    .map((name) => `${folder}/${name.replaceAll('\\', '/')}`)
    .filter((path) => path.endsWith('.md') && !path.includes('node_modules'));

export const pages = ['README.md', ...markdownIn('docs'), ...markdownIn('examples')];

const FENCED = /^```(\w*)\n(.*?)^```$/gms;

export const blocksOf = (page: string, ...languages: string[]): string[] =>
  [...read(page).matchAll(FENCED)].filter(([, language]) => languages.includes(language)).map(([, , code]) => code);

export const proseOf = (page: string): string => read(page).replace(FENCED, '');
