// A run has no index. A search reads the steps' files in turn, and hands back its place when it has a page or has
// taken long enough, so no request's time or memory depends on the length of the run.
import { z } from 'zod';
import type { Reply } from '../../core/model.js';
import { clip, oneLine } from '../../core/text.js';
import type { EpisodeHead, EpisodePage, EpisodeRow, Phase } from './api.js';
import { episodeIn, episodesAt } from './episode-lines.js';
import type { FoundRun } from './run-finder.js';

const PAGE = 50;
const PATIENCE_MS = 400;
const PREVIEW_CHARACTERS = 160;
const LINES_FOR_ROLES = 2000;

const number = z.coerce.number().optional();
export const phase = z.enum(['train', 'validation', 'test']).default('train');
export const episodeFilter = z.object({
  phase,
  order: z.enum(['newest', 'oldest']).default('newest'),
  firstStep: number,
  lastStep: number,
  role: z.string().optional(),
  minReward: number,
  maxReward: number,
  text: z.string().optional(),
  /** From the `next` of the page before. */
  step: number,
  line: number,
});
type Filter = z.output<typeof episodeFilter>;

const isWithin = (value: number, low = -Infinity, high = Infinity): boolean => value >= low && value <= high;

function fits({ role, reward }: EpisodeHead, filter: Filter): boolean {
  if (filter.role !== undefined && role !== filter.role) return false;
  if (filter.minReward === undefined && filter.maxReward === undefined) return true;
  return reward !== null && isWithin(reward, filter.minReward, filter.maxReward);
}

function briefly({ text, toolCalls = [] }: Pick<Reply, 'text' | 'toolCalls'>): string {
  const calls = toolCalls.map((call) => `${call.name}(${JSON.stringify(call.arguments)})`);
  return [text, ...calls].join(' ');
}

function rowOf(head: EpisodeHead, text: string): EpisodeRow | undefined {
  const episode = episodeIn(text);
  if (!episode) return undefined;
  const preview = (said: string): string => clip(oneLine(said), PREVIEW_CHARACTERS);
  const prompt = episode.calls[0]?.messages.added.findLast(({ role }) => role === 'user')?.content ?? '';
  const replies = episode.calls.map(briefly);
  return { ...head, prompt: preview(prompt), reply: preview(replies.join(' → ')) };
}

async function stepsToSearch(run: FoundRun, filter: Filter): Promise<number[]> {
  await run.own(`episodes/${filter.phase}`);
  const all = await run.folder.episodeSteps(filter.phase);
  const steps = all.filter((step) => isWithin(step, filter.firstStep, filter.lastStep));
  return filter.order === 'oldest'
    ? steps.filter((step) => isWithin(step, filter.step))
    : steps.filter((step) => isWithin(step, undefined, filter.step)).reverse();
}

export async function searchEpisodes(run: FoundRun, filter: Filter, patienceMs = PATIENCE_MS): Promise<EpisodePage> {
  const steps = await stepsToSearch(run, filter);
  const deadline = performance.now() + patienceMs;
  // The words are looked for in the line as it is stored, so they are escaped as it is.
  const words = filter.text && JSON.stringify(filter.text).slice(1, -1).toLowerCase();
  const page: EpisodePage = { rows: [], damaged: 0 };
  let hasAdvanced = false;
  for (const step of steps) {
    const first = step === filter.step ? filter.line : 0;
    for await (const { line, text, head } of episodesAt(run, filter.phase, step, first)) {
      const isLate = hasAdvanced && performance.now() > deadline;
      if (page.rows.length === PAGE || isLate) return { ...page, next: { step, line } };
      hasAdvanced = true;
      if (head && (!fits(head, filter) || (words && !text.toLowerCase().includes(words)))) continue;
      const row = head && rowOf(head, text);
      if (row) page.rows.push(row);
      else page.damaged++;
    }
  }
  return page;
}

/** The roles in the first, middle and latest steps. */
export async function rolesIn(run: FoundRun, phase: Phase): Promise<string[]> {
  const steps = await stepsToSearch(run, { phase, order: 'oldest' });
  const roles = new Set<string>();
  for (const step of new Set([0, steps.length >> 1, -1].flatMap((place) => steps.at(place) ?? []))) {
    for await (const { head, line } of episodesAt(run, phase, step)) {
      if (head) roles.add(head.role);
      if (line >= LINES_FOR_ROLES) break;
    }
  }
  return [...roles];
}
