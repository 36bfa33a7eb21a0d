import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { publicApi } from './api.js';

function namesIn(api: string): string[] {
  return api.split('\n').flatMap((line) => {
    const [owner, names = ''] = line.split(/: ?(.*)/);
    return [String(owner), ...(names.match(/\S+/g) ?? []).map((name) => `${owner} ${name}`)];
  });
}

it('keeps every public name, and has each new one on record', async () => {
  const api = await publicApi();
  const kept = new Set(namesIn(api));
  const recorded = namesIn(readFileSync(new URL('api.txt', import.meta.url), 'utf8'));
  // Checked first, so that `npm test -- --update` can add names and cannot drop one.
  expect(recorded.filter((name) => !kept.has(name))).toEqual([]);
  await expect(api).toMatchFileSnapshot('api.txt');
});
