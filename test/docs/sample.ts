import { transform } from 'sucrase';
import { blocksOf } from './pages.js';

interface Setting {
  /** What the page leaves to the reader, by name. */
  given?: Record<string, unknown>;
  /** Text to replace, such as a server's address. Each must be there. */
  swap?: Record<string, string>;
  /** Modules that this project cannot import by their names. */
  modules?: Record<string, unknown>;
  /** The sample's variables to return. */
  take?: string[];
  /** Makes a program of a fragment. */
  wrap?(code: string): string;
}

const AsyncFunction = (async () => {}).constructor;
const built = {
  seasoned: () => import('../../dist/index.js'),
  'seasoned/memory': () => import('../../dist/memory/index.js'),
  'seasoned/ai-sdk': () => import('../../dist/integrations/ai-sdk.js'),
  'seasoned/mastra': () => import('../../dist/integrations/mastra.js'),
};

/** The text of a page's TypeScript or JavaScript sample, counted from 1. */
export const sampleText = (page: string, number: number): string => blocksOf(page, 'ts', 'js')[number - 1];

/** Runs a sample against the build, and returns its default export and the variables asked for. */
export async function sample(page: string, number: number, setting: Setting = {}) {
  const { given = {}, swap = {}, take = [], wrap = (code) => code } = setting;
  let text = wrap(sampleText(page, number));
  for (const [from, to] of Object.entries(swap)) {
    if (!text.includes(from)) throw new Error(`Sample ${number} of ${page} no longer has ${from}.`);
    text = text.replace(from, () => to);
  }
  const modules = { ...setting.modules };
  for (const [, name] of text.matchAll(/^import .* from '(.+)';$/gm)) {
    modules[name] ??= await (built[name]?.() ?? import(name));
  }
  const { code } = transform(text, { transforms: ['typescript', 'imports'] });
  const run = AsyncFunction('require', 'exports', ...Object.keys(given), `{${code}\nreturn { ...exports, ${take} };}`);
  return run((name: string) => ({ __esModule: true, ...(modules[name] as object) }), {}, ...Object.values(given));
}
