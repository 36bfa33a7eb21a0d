import { randomUUID } from 'node:crypto';
import type { z } from 'zod';
import { toError } from '../core/errors.js';
import { type Context, cleanText, daysFrom } from './context.js';
import { within } from './deadline.js';
import type { inputs } from './input.js';
import { explainLength } from './length.js';
import { isControl } from './lift.js';
import { poolOf, rank, withoutLaggards } from './ranking.js';
import { fit } from './render.js';
import type { Candidacy, Found, RecallDraft, RecallName, SavedRecall } from './store.js';
import type { Recall, SearchResult } from './types.js';

type Search = z.output<typeof inputs.search>;
type Request = z.output<typeof inputs.recall>;

/** Suits the default embedder. */
const DEFAULT_THRESHOLD = 0.3;

/** The first phase: the entries that are similar enough. */
async function findPool(context: Context, task: string, search: Search, signal?: AbortSignal): Promise<Found[]> {
  const { threshold, candidates, hideHarmful, show } = context.settings;
  const size = Math.max(candidates, search.limit ?? show);
  const nearest = await context.store.nearest({
    embedding: await context.embeddings.one(task, signal),
    scopes: [search.scope, ...search.alsoRead],
    count: hideHarmful ? 2 * size : size,
    threshold,
    defaultThreshold: DEFAULT_THRESHOLD,
  });
  return poolOf(nearest, size, hideHarmful);
}

/** The second phase: the best of them that fit the budget. */
function choose(
  { settings, render }: Context,
  pool: Found[],
  limit = settings.show,
): SearchResult & { shown: Found[] } {
  const best = withoutLaggards(rank(pool, settings).slice(0, limit), settings.maxShortfall);
  const entries = best.map(({ entry, similarity }) => ({ ...entry, similarity }));
  const result = fit(entries, settings.maxTokens, render);
  return { ...result, shown: best.slice(0, result.entries.length) };
}

function candidacies(pool: Found[], shown: Found[]): Candidacy[] {
  return [...new Set([...shown, ...pool])].map((found) => {
    const { utility, outcomes, baseline } = found.standing;
    return { key: found.key, shown: shown.includes(found), similarity: found.similarity, utility, outcomes, baseline };
  });
}

export async function search(context: Context, task: string, options: Search): Promise<SearchResult> {
  const pool = await findPool(context, await cleanText(context, task), options);
  const { entries, text } = choose(context, pool, options.limit);
  return { entries, text };
}

export function replay({ settings, render }: Context, id: string, { control, entries }: SavedRecall): Recall {
  return { id, control, ...fit(entries, settings.maxTokens, render) };
}

/** One recall. However it ends, the store comes to hold exactly what the caller was given. */
export class Attempt {
  readonly name: RecallName;
  private readonly control: boolean;
  private task: string | undefined;
  private saving: Promise<SavedRecall | undefined> | undefined;

  constructor(
    private readonly context: Context,
    private readonly request: Request,
  ) {
    this.name = { scope: request.scope, id: request.id ?? randomUUID() };
    this.control = isControl(request.unit ?? this.name.id, context.settings.controlShare);
  }

  /** `onRepair` is given the write that follows a failure, which a record or reward must wait for. */
  async run(task: string, onRepair: (repair: Promise<void>) => void): Promise<Recall> {
    try {
      const deadlineMs = this.request.deadlineMs ?? this.context.deadlineMs;
      return await within(deadlineMs, 'A recall', (signal) => this.recall(task, signal));
    } catch (cause) {
      // An expired key or a damaged file is an InputError, and must no more stop the agent than any other failure.
      const error = toError(explainLength(cause));
      this.context.report(error);
      onRepair(this.saveAsEmpty());
      return { id: this.name.id, control: this.control, entries: [], text: '', error };
    }
  }

  private async recall(given: string, signal: AbortSignal): Promise<Recall> {
    const { context, request, name, control } = this;
    this.task = await cleanText(context, given);
    const known = request.id !== undefined && (await context.store.findRecall({ ...name, now: context.now() }));
    if (known) return this.again(known);

    // The control group has a pool too: its rewards are the best evidence of how tasks go without these entries.
    const pool = await findPool(context, this.task, request, signal);
    const { shown, ...result } = choose(context, control ? [] : pool, request.limit);
    signal.throwIfAborted();
    this.saving = this.save(this.task, candidacies(pool, shown));
    const earlier = await this.saving;
    return earlier ? this.again(earlier) : { id: name.id, control, ...result };
  }

  /** Knowing a recall's id gives no right to the other scopes that it read. */
  private again(saved: SavedRecall): Recall {
    const readable = [this.request.scope, ...this.request.alsoRead];
    const entries = saved.entries.filter(({ scope }) => readable.includes(scope));
    return replay(this.context, this.name.id, { ...saved, entries });
  }

  /** It stays in its group, so the lift counts the memory's failures against it, and it can still teach a lesson. */
  private async saveAsEmpty(): Promise<void> {
    const created = await this.saving?.then(
      (earlier) => !earlier,
      () => false,
    );
    if (created) await this.context.store.withdrawRecall(this.name);
    else if (this.task !== undefined) await this.save(this.task, []);
  }

  private save(task: string, candidates: Candidacy[]): Promise<SavedRecall | undefined> {
    const { controlShare, expiryDays, transcriptDays } = this.context.settings;
    const now = this.context.now();
    const times = { expiresAt: daysFrom(now, expiryDays), wipeAt: daysFrom(now, transcriptDays) };
    const group = { unit: this.request.unit, control: this.control, controlShare };
    const draft: RecallDraft = { ...this.name, task, candidates, ...group, ...times };
    return this.context.store.saveRecall({ draft, now });
  }
}
