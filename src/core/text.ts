// Small helpers for templates and for the text of messages.
const PLACEHOLDER = /\{(\w+)\}/g;

/** The longest comment on a clip, which the dashboard's field and the stored rating both keep to. */
export const COMMENT_CHARACTERS = 500;

export function placeholdersOf(template: string): string[] {
  return [...template.matchAll(PLACEHOLDER)].map(([, name = '']) => name);
}

/** Fills each `{name}` in one pass, so that values stay text. A line that has no value for one of them is left out. */
export function fill(template: string, values: Readonly<Record<string, string | undefined>>): string {
  return template
    .split('\n')
    .filter((line) => placeholdersOf(line).every((name) => values[name]))
    .map((line) => line.replace(PLACEHOLDER, (_, name: string) => values[name] ?? ''))
    .join('\n')
    .trim();
}

export const percent = (share: number): string => `${Math.round(100 * share)}%`;

export const oneLine = (text: string): string => text.replace(/\s+/g, ' ').trim();

/** For a search in either case. A sigma is the same letter wherever it stands in a word. */
export const folded = (text: string): string => text.toLowerCase().replaceAll('ς', 'σ');

/** Never cuts a surrogate pair in two. */
export function clip(text: string, length: number): string {
  return text.length <= length ? text : `${text.slice(0, Math.max(length - 1, 0)).replace(/[\ud800-\udbff]$/, '')}…`;
}

/** Keeps both ends, since a long task often opens with its setting and closes with its question. */
export function abridge(text: string, length: number): string {
  if (text.length <= length) return text;
  const half = Math.floor(length / 2);
  return clip(text, length - half) + text.slice(-half).replace(/^[\udc00-\udfff]/, '');
}

export function counted(count: number, one: string, many = `${one}s`): string {
  return `${count.toLocaleString('en-US')} ${count === 1 ? one : many}`;
}
