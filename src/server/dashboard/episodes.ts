// Searches a run's episodes, and works out how those of one step belong together.
import { HTTPException } from 'hono/http-exception';
import { z } from 'zod';
import { at, clamp, groupBy, mean } from '../../core/arrays.js';
import type { EpisodeKey } from '../../core/episode.js';
import { tryJson } from '../../core/json.js';
import type { Reply } from '../../core/model.js';
import { clip, folded, oneLine } from '../../core/text.js';
import { linesOf } from '../../platform/files.js';
import type { StoredEpisode } from '../../runs/folder/episodes.js';
import { withFormat1Pictures } from '../../runs/folder/migration.js';
import type { EpisodeHead, EpisodePage, EpisodeRow, EpisodeView, GuidedEpisode, Phase, Relations } from './api.js';
import { type FoundRun, termsOf } from './runs.js';

interface EpisodeLine {
  line: number;
  text: string;
  /** Absent where the line is damaged. */
  head: EpisodeHead | undefined;
}

const key = z.object({ task: z.string(), role: z.string(), sample: z.int() });
const head = key.extend({
  way: z.string().optional(),
  reward: z.number().nullable(),
  advantage: z.number().optional(),
  from: key.optional(),
  error: z.string().optional(),
  aside: z.literal(true).optional(),
  imagined: z.literal(true).optional(),
});
const messages = z.object({ kept: z.int(), added: z.array(z.object({ role: z.string(), content: z.string() })) });
const calls = z.array(z.object({ messages, sent: messages.optional(), text: z.string() }));
const whole = z.object({
  calls,
  rehearsals: calls.optional(),
  toolUses: z.array(z.object({ name: z.string() })),
  pictures: z.array(z.object({ rows: z.array(z.string()).min(1) })).optional(),
});

/** The calls are nearly all of a line, and come last. If a tool's result has the same key, the short parse fails. */
function headIn(text: string): z.output<typeof head> | undefined {
  const opening = tryJson(`${text.slice(0, text.indexOf(',"calls":['))}}`);
  return head.safeParse(opening).data ?? head.safeParse(tryJson(text)).data;
}

/** Undefined where the line is damaged. */
function episodeIn(text: string): StoredEpisode | undefined {
  const value = tryJson(text);
  return whole.safeParse(value).success ? (value as StoredEpisode) : undefined;
}

/** A step's episodes from line `first` on, counting from 0. */
export async function* episodesAt(run: FoundRun, phase: Phase, step: number, first = 0): AsyncGenerator<EpisodeLine> {
  let line = -1;
  for await (const text of linesOf(await run.own(run.folder.episodeFile(phase, step)))) {
    if (++line < first || text.trim() === '') continue;
    const found = headIn(text);
    yield { line, text, head: found && { ...found, step, line } };
  }
}

// A run has no index. A search reads the steps' files in turn, and hands back its place when it has a page or has
// taken long enough, so no request's time or memory depends on the length of the run.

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
  outcome: z.enum(['scored', 'unscored']).optional(),
  text: z.string().optional(),
  /** From the `next` of the page before. */
  step: number,
  line: number,
});
type Filter = z.output<typeof episodeFilter>;

const isWithin = (value: number, low = -Infinity, high = Infinity): boolean => value >= low && value <= high;

function fits({ role, reward, aside }: EpisodeHead, filter: Filter): boolean {
  if (filter.role !== undefined && role !== filter.role) return false;
  // An aside is given a reward only where the method has a use for one.
  if (filter.outcome === 'unscored') return reward === null && !aside;
  if (filter.outcome === undefined && filter.minReward === undefined && filter.maxReward === undefined) return true;
  return reward !== null && isWithin(reward, filter.minReward, filter.maxReward);
}

function briefly({ text, toolCalls = [] }: Pick<Reply, 'text' | 'toolCalls'>): string {
  const calls = toolCalls.map((call) => `${call.name}(${JSON.stringify(call.arguments)})`);
  return [text, ...calls].join(' ');
}

/** What a person can read of an episode, without the names that its record gives to the parts. */
function wordsOf({ task, feedback, error, calls, rehearsals = [], toolUses }: StoredEpisode): string {
  const said = [...calls, ...rehearsals].flatMap((call) => [
    ...[...call.messages.added, ...(call.sent?.added ?? [])].map(({ content, toolCalls }) =>
      briefly({ text: content, toolCalls }),
    ),
    briefly(call),
  ]);
  const used = toolUses.flatMap(({ name, input, output, error }) => [name, input, output, error]);
  const values = used.map((value) => (typeof value === 'string' ? value : JSON.stringify(value)));
  return folded([task, feedback, error, ...said, ...values].join('\n'));
}

/** The line as it is stored rules out most episodes before they are parsed. Its punctuation may be escaped. */
function mayHold(line: string, terms: readonly string[]): boolean {
  const text = terms.length > 0 ? folded(line) : '';
  return terms.every((term) => (term.match(/[\p{L}\p{N}]+/gu) ?? []).every((word) => text.includes(word)));
}

function rowOf(head: EpisodeHead, episode: StoredEpisode): EpisodeRow {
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
  const terms = termsOf(filter.text).map(folded);
  const page: EpisodePage = { rows: [], damaged: 0 };
  let hasAdvanced = false;
  for (const step of steps) {
    const first = step === filter.step ? filter.line : 0;
    for await (const { line, text, head } of episodesAt(run, filter.phase, step, first)) {
      const isLate = hasAdvanced && performance.now() > deadline;
      if (page.rows.length === PAGE || isLate) return { ...page, next: { step, line } };
      hasAdvanced = true;
      if (head && (!fits(head, filter) || !mayHold(text, terms))) continue;
      const episode = head && episodeIn(text);
      const words = episode && terms.length > 0 ? wordsOf(episode) : '';
      if (!episode) page.damaged++;
      else if (terms.every((term) => words.includes(term))) page.rows.push(rowOf(head, episode));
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

const LARGEST_GROUP = 32;

const nameOf = (key: EpisodeKey | undefined): string | undefined =>
  key && JSON.stringify([key.task, key.role, key.sample]);
const areRivals = (one: EpisodeHead, other: EpisodeHead): boolean => one.task === other.task && one.role === other.role;

/**
 * A retry is set against its task's other first attempts, since its own was picked for having failed. A skill is tried
 * on other tasks, where only its rivals were tried too.
 */
function withBaseline(
  episode: EpisodeHead,
  source: EpisodeHead | undefined,
  all: readonly EpisodeHead[],
): GuidedEpisode {
  const isRetry = source?.task === episode.task;
  const rivals = all.filter((other) =>
    isRetry
      ? areRivals(other, source) && other !== source
      : areRivals(other, episode) && nameOf(other.from) !== nameOf(episode.from),
  );
  const rewards = rivals.flatMap(({ reward }) => reward ?? []);
  if (rewards.length === 0) return { episode };
  return { episode, baseline: { reward: mean(rewards), from: isRetry ? 'other first attempts' : 'rival lessons' } };
}

/** It goes by the episodes' `from` links, so it serves any method. */
export function relationsOf(chosen: EpisodeHead, all: readonly EpisodeHead[]): Relations {
  const byName = new Map(all.map((episode) => [nameOf(episode), episode]));
  const bySource = groupBy(all, ({ from }) => nameOf(from));
  const sourceOf = ({ from }: EpisodeHead): EpisodeHead | undefined => byName.get(nameOf(from));
  const followersOf = (episode: EpisodeHead): EpisodeHead[] => bySource.get(nameOf(episode)) ?? [];

  const story = [chosen];
  for (let source = sourceOf(chosen); source && !story.includes(source); source = sourceOf(source)) {
    story.unshift(source);
  }
  let branches = followersOf(chosen);
  while (branches.length === 1 && !story.includes(at(branches, 0))) {
    story.push(at(branches, 0));
    branches = followersOf(at(branches, 0));
  }

  const aside = story.findLast((episode) => episode.aside);
  // One with an error held no lesson that could be used.
  const guided =
    aside && !aside.error ? followersOf(aside).map((episode) => withBaseline(episode, sourceOf(aside), all)) : [];
  const group = all.filter((other) => areRivals(other, chosen));
  const start = clamp(group.indexOf(chosen) - LARGEST_GROUP / 2, 0, Math.max(group.length - LARGEST_GROUP, 0));
  return {
    story,
    branches: story.at(-1) === aside && guided.length > 0 ? [] : branches,
    lesson: aside && guided.length > 0 ? { episode: aside, guided } : undefined,
    group: group.slice(start, start + LARGEST_GROUP),
    groupSize: group.length,
  };
}

/** Reads the step twice, so as to hold the calls of only those episodes that are shown. */
export async function viewEpisode(run: FoundRun, phase: Phase, step: number, line: number): Promise<EpisodeView> {
  const heads: EpisodeHead[] = [];
  for await (const { head } of episodesAt(run, phase, step)) if (head) heads.push(head);
  const chosen = heads.find((head) => head.line === line);
  if (!chosen) throw new HTTPException(404, { message: `Step ${step} has no such episode, or its line is damaged.` });

  const relations = relationsOf(chosen, heads);
  const wanted = new Set([...relations.story, ...relations.group].map((head) => head.line));
  await run.own('run.json');
  const { environment } = await run.folder.readRecord();
  const episodes: EpisodeView['episodes'] = {};
  for await (const found of episodesAt(run, phase, step, Math.min(...wanted))) {
    const episode = wanted.delete(found.line) && episodeIn(found.text);
    if (episode) episodes[found.line] = withFormat1Pictures(episode, environment.name);
    if (wanted.size === 0) break;
  }
  return { ...relations, episodes };
}
