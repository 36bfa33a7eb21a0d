import { z } from 'zod';
import { tryJson } from '../../core/json.js';
import { linesOf } from '../../runs/lines.js';
import type { StoredEpisode } from '../../runs/stored-episodes.js';
import type { EpisodeHead, Phase } from './api.js';
import type { FoundRun } from './run-finder.js';

interface EpisodeLine {
  line: number;
  text: string;
  /** Absent where the line is damaged. */
  head: EpisodeHead | undefined;
}

const key = z.object({ task: z.string(), role: z.string(), sample: z.int() });
const head = key.extend({
  reward: z.number().nullable(),
  advantage: z.number().optional(),
  from: key.optional(),
  error: z.string().optional(),
  aside: z.literal(true).optional(),
  imagined: z.literal(true).optional(),
});
const messages = z.object({ kept: z.int(), added: z.array(z.object({ role: z.string(), content: z.string() })) });
const calls = z.array(z.object({ messages, sent: messages.optional(), text: z.string() }));
const whole = z.object({ calls, rehearsals: calls.optional(), toolUses: z.array(z.object({ name: z.string() })) });

/** The calls are nearly all of a line, and come last. If a tool's result has the same key, the short parse fails. */
function headIn(text: string): z.output<typeof head> | undefined {
  const opening = tryJson(`${text.slice(0, text.indexOf(',"calls":['))}}`);
  return head.safeParse(opening).data ?? head.safeParse(tryJson(text)).data;
}

/** Undefined where the line is damaged. */
export function episodeIn(text: string): StoredEpisode | undefined {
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
