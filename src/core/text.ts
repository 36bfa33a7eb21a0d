export const oneLine = (text: string): string => text.replace(/\s+/g, ' ').trim();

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
