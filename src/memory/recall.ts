// A recall and a search: find the similar entries that the caller may see, rank them, fit the best in a block, and
// advise on the task's choices.
import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type { z } from 'zod';
import { at } from '../core/arrays.js';
import { InputError, toError } from '../core/errors.js';
import { type EmbedOptions, MOST_LISTED_CHOICES } from '../core/model.js';
import { createRandom } from '../core/random.js';
import { abridge } from '../core/text.js';
import { adviceOn, neighboursFor } from './choices.js';
import { type Context, checkRedactor, cleanText } from './context.js';
import { dot, poolOf, rank, withoutLaggards } from './evidence.js';
import type { inputs } from './input.js';
import { isControl, trustOf, withheldShare } from './lift.js';
import { adviceText, estimateTokens, fit, renderBlock } from './render.js';
import {
  type Arm,
  type Candidacy,
  type Choosing,
  type Embedding,
  type Found,
  INTENT_CHARACTERS,
  type RecallDraft,
  type RecallName,
  type SavedRecall,
  type Survey,
} from './store/store.js';
import { within } from './timing.js';
import type { Recall, RecalledEntry, SearchResult } from './types.js';
import { digestOf, isAnonymous } from './units.js';
import type { Assignment, Visitor } from './versions/store.js';
import { BASE } from './versions/types.js';

type Search = Omit<z.output<typeof inputs.search>, 'exceptOwn' | 'sharedNotes'>;
type Request = z.output<typeof inputs.recall>;

/** The shares of a deadline that may go to work that a recall can do without, and to embedding. The rest is the store's. */
const [SPARE_SHARE, EMBEDDING_SHARE] = [0.5, 0.9];

const scopesOf = ({ scope, alsoRead }: Search): string[] => [...new Set([scope, ...alsoRead])];

/** The work's result, or undefined if it fails or is not done by a time on the clock of `performance.now()`. */
const ifDoneBy = <T>(time: number, work: Promise<T>): Promise<T | undefined> =>
  within(Math.max(time - performance.now(), 0), 'Work', () => work).catch(() => undefined);

/** The choices as they are stored, if there are any to advise on. */
export async function choicesOf(
  { settings, names }: Context,
  { choices = [] }: Pick<Search, 'choices'>,
): Promise<string[] | undefined> {
  const isListed = choices.length > 0 && choices.length <= MOST_LISTED_CHOICES;
  return settings.suggest && isListed ? names.clean(choices) : undefined;
}

interface Finding {
  embedding: Embedding;
  choices: string[] | undefined;
  survey: Survey;
  except?: string;
}

/** The first phase: the entries that are similar enough, and the outcomes of the nearest choices. */
async function find({ settings, store }: Context, search: Search, { embedding, choices, survey, except }: Finding) {
  const { threshold, candidates, hideHarmful, show, successReward } = settings;
  const size = Math.max(candidates, search.limit ?? show);
  const { found, ...rest } = await store.nearest({
    embedding,
    scopes: scopesOf(search),
    pinnedIn: survey.pinned,
    count: hideHarmful ? 2 * size : size,
    threshold,
    reader: { unit: search.unit, choices: search.choices, successReward },
    choosing: choices && { choices, neighbours: neighboursFor(choices.length) },
    except,
  });
  return { pool: poolOf(found, size, hideHarmful), ...rest };
}

/** The second phase: the best of them first. */
function bestOf({ settings }: Context, pool: Found[], limit = settings.show): Found[] {
  return withoutLaggards(rank(pool, settings).slice(0, limit), settings.maxShortfall);
}

const recalled = ({ entry, similarity }: Found): RecalledEntry => ({ ...entry, similarity });

/** What the caller is given. The control group's block has no advice, but its suggestion is an answer that an app may act on. */
export function resultOf(
  { settings, render }: Context,
  { entries, choosing, control }: Pick<SavedRecall, 'entries' | 'choosing' | 'control'>,
  given = choosing?.choices ?? [],
): SearchResult {
  const { advice, explore = true, isUntold } = (given.length === choosing?.choices.length && choosing) || {};
  const line = advice && render === renderBlock && !control && !isUntold ? adviceText(advice, given, explore) : '';
  const block = fit(entries, settings.maxTokens, render, line);
  if (!advice) return block;
  const scores = Object.fromEntries(given.map((choice, index) => [choice, at(advice.values, index)]));
  const isOffered = explore || advice.hasWorked;
  const prior = isOffered && advice.prior;
  return { ...block, ...(isOffered && { suggestion: at(given, advice.suggested) }), scores, ...(prior && { prior }) };
}

/** It embeds even for an empty scope, so that it can load the embedder at start-up. */
export async function search(
  context: Context,
  given: string,
  { exceptOwn, sharedNotes, ...options }: z.output<typeof inputs.search>,
): Promise<SearchResult> {
  const survey = await context.store.survey({ scopes: scopesOf(options) });
  await Promise.all(survey.stale.map((scope) => context.refresher.refresh(scope).done));
  const [task, choices] = [await cleanText(context, given), await choicesOf(context, options)];
  const except = exceptOwn ? abridge(task, INTENT_CHARACTERS) : undefined;
  const embedding = await context.embeddings.one(task);
  const { pool, outcomes, excluded } = await find(context, options, { embedding, choices, survey, except });
  const names = choices && (await context.names.vectorsOf(choices)).map((name) => dot(name, embedding.vector));
  const choosing = choices &&
    names && {
      choices,
      explore: true,
      ...(!sharedNotes && { isUntold: true as const }),
      advice: adviceOn(outcomes, { names, trust: trustOf(survey.record) }),
    };
  const entries = bestOf(context, sharedNotes ? pool : pool.filter(({ view }) => !view), options.limit).map(recalled);
  return {
    ...resultOf(context, { entries, choosing, control: false }, options.choices),
    ...(exceptOwn && { excluded }),
  };
}

function candidacies(pool: Found[], shown: Found[]): Candidacy[] {
  return [...new Set([...shown, ...pool])].map((found) => {
    const { key, similarity, view, standing } = found;
    const { utility, outcomes, baseline } = standing;
    return { key, shown: shown.includes(found), similarity, utility, outcomes, baseline, ...(view && { view }) };
  });
}

/** A person's word is not put to the test before it has been shown. */
const isNewCorrection = ({ entry, isCorrection }: Found): boolean => isCorrection && entry.outcomes === 0;

/** A wrong argument, and so the one failure of a recall that its caller must hear of. */
class ReusedId extends InputError {}

/** One recall. However it ends, the store comes to hold exactly what the caller was given. */
export class PendingRecall {
  readonly name: RecallName;
  private arm: Arm;
  private task: string | undefined;
  private version: string | undefined;
  private assignment: Assignment | undefined;
  private thread: string | undefined;
  private embedding: Embedding | undefined;
  private choosing: Choosing | undefined;
  private saving: Promise<SavedRecall | undefined> | undefined;

  constructor(
    private readonly context: Context,
    private readonly request: Request,
  ) {
    this.name = { scope: request.scope, id: request.id ?? randomUUID() };
    const { controlShare: share = 0 } = context.settings;
    this.arm = { share, control: isControl(request.unit ?? this.name.id, share) };
  }

  /** `onRepair` is given the write that follows a failure, which a record or reward must wait for. */
  async run(task: string, onRepair: (repair: Promise<void>) => void): Promise<Recall> {
    try {
      const ms = this.request.deadlineMs ?? this.context.deadlineMs;
      const deadline = Number.isFinite(ms) ? performance.now() + EMBEDDING_SHARE * ms : undefined;
      const work = (signal: AbortSignal) => this.recall(task, SPARE_SHARE * ms, { signal, deadline });
      return this.instructed(await within(ms, 'A recall', work));
    } catch (cause) {
      if (cause instanceof ReusedId) throw cause;
      // An expired key or a damaged file is an InputError, and must no more stop the agent than any other failure.
      const error = toError(cause);
      this.context.report(error);
      onRepair(this.saveAsEmpty());
      const { name, arm, version } = this;
      return this.instructed({ id: name.id, control: arm.control, version, entries: [], text: '', error });
    }
  }

  private instructed(recall: Recall): Recall {
    const { version, instructions } = this.assignment ?? {};
    return instructions && version === recall.version ? { ...recall, instructions } : recall;
  }

  private async recall(given: string, spareMs: number, options: EmbedOptions): Promise<Recall> {
    const { context, request, name } = this;
    const spareUntil = performance.now() + spareMs;
    this.task = await cleanText(context, given);
    const [choices, { explore, conversation }] = [await choicesOf(context, request), request];
    this.choosing = choices && { choices, explore };
    const recall = request.id === undefined ? undefined : this.lookUp();
    const chat = conversation === undefined ? undefined : { conversation, unit: request.unit, now: context.now() };
    const survey = await context.store.survey({
      scopes: scopesOf(request),
      recall,
      chat,
      visitor: await this.visitor(this.task),
    });
    [this.assignment, this.version] = [survey.assignment, survey.assignment?.version ?? BASE];
    const isAlone = survey.assignment?.sharedNotes === false;
    if (isAlone && this.choosing) this.choosing.isUntold = true;
    await checkRedactor(context, survey.guards);
    // Its version may have been rolled back since.
    if (survey.saved) return this.again({ ...survey.saved, version: this.version });

    // A long refresh holds up only the recalls of its first moments. Later ones make do with the old vectors.
    const refreshes = survey.stale.map((scope) => context.refresher.refresh(scope));
    await Promise.all(refreshes.map(({ since, done }) => ifDoneBy(since + spareMs, done)));
    const naming = choices && explore ? ifDoneBy(spareUntil, context.names.vectorsOf(choices)) : undefined;
    // With nothing stored, the task's vector is of use only beside the names'.
    if (!survey.isEmpty || (await naming)) this.embedding = await context.embeddings.one(this.task, options);
    const { embedding } = this;
    // The control group has a pool too: its rewards are the best evidence of how tasks go without these entries.
    const { pool = [], outcomes = [] } = embedding ? await find(context, request, { embedding, choices, survey }) : {};
    if (this.choosing) {
      const names =
        (await naming)?.map((vector) => (embedding ? dot(vector, embedding.vector) : 0)) ??
        this.choosing.choices.map(() => 0);
      const { meanReward } = survey.record;
      const exploring = explore ? { meanReward, random: createRandom('ties', name.id) } : undefined;
      this.choosing.advice = adviceOn(outcomes, { names, trust: trustOf(survey.record), exploring });
    }

    const best = bestOf(context, isAlone ? pool.filter(({ view }) => !view) : pool, request.limit);
    // A pinned lesson is the operator's policy, which holds in the control group too.
    const present = (control: boolean): SearchResult => {
      const entries = best.filter(({ entry }) => !control || entry.pinned).map(recalled);
      return resultOf(context, { entries, choosing: this.choosing, control }, request.choices);
    };
    const [offered, withheld] = [present(false), present(true)];
    const isTested = offered.text !== withheld.text && !best.slice(0, offered.entries.length).some(isNewCorrection);
    if (isTested && context.settings.controlShare === undefined) {
      // A conversation keeps its group, since its one reward could not be shared out between two.
      const [draw, share] = [`${name.scope} ${name.id}`, withheldShare(survey.record)];
      this.arm = survey.arm ?? { share, control: isControl(draw, share), draw };
    }
    const result = this.arm.control ? withheld : offered;
    options.signal?.throwIfAborted();
    this.saving = this.save(this.task, candidacies(pool, best.slice(0, result.entries.length)), result.text);
    const earlier = await this.saving;
    return earlier ? this.again(earlier) : { id: name.id, control: this.arm.control, version: this.version, ...result };
  }

  private async visitor(task: string): Promise<Visitor> {
    const { unit, model, conversation, follows } = this.request;
    const [previous, earlier] = typeof follows === 'string' ? [follows] : [undefined, follows];
    // A digest of raw text would let what was redacted be guessed. The two ends are enough to know a chat by.
    const ends = earlier?.length ? [at(earlier, 0), at(earlier, earlier.length - 1)] : [];
    const [first = task, last] = await Promise.all(ends.map((text) => cleanText(this.context, text)));
    const threadOf = (length: number, end: string): string =>
      digestOf(isAnonymous(unit) ? '' : unit, length, first, end);
    this.thread = earlier && threadOf(earlier.length + 1, task);
    const earlierThread = earlier && last !== undefined ? threadOf(earlier.length, last) : undefined;
    return { ...this.name, now: this.context.now(), unit, model, conversation, previous, earlierThread };
  }

  private lookUp() {
    return { ...this.name, now: this.context.now(), successReward: this.context.settings.successReward };
  }

  /** Knowing a recall's id gives no right to another's recall, nor to the other scopes that it read. */
  private again(saved: SavedRecall): Recall {
    const isOtherTask = saved.task !== undefined && saved.task.trim() !== this.task?.trim();
    if (isOtherTask || saved.unit !== this.request.unit) {
      throw new ReusedId(
        `The id "${this.name.id}" is already that of another ${saved.unit === this.request.unit ? 'task' : 'unit'}'s ` +
          `recall in the scope "${this.name.scope}". Give each task an id of its own.`,
      );
    }
    const entries = saved.entries.filter(({ scope }) => scopesOf(this.request).includes(scope));
    const choosing = isDeepStrictEqual(saved.choosing?.choices, this.choosing?.choices) ? saved.choosing : undefined;
    const result = resultOf(this.context, { ...saved, entries, choosing }, this.request.choices);
    return { id: this.name.id, control: saved.control, version: saved.version ?? this.version, ...result };
  }

  /** It stays in its group, so the lift counts the memory's failures against it, and it can still teach a lesson. */
  private async saveAsEmpty(): Promise<void> {
    const { store, own } = this.context;
    const created = await this.saving?.then(
      (earlier) => !earlier,
      () => false,
    );
    const choosing = this.choosing && { ...this.choosing, advice: undefined };
    if (created) return store.withdrawRecall({ ...this.name, choosing });
    this.choosing = choosing;
    if (this.task !== undefined && (own.redactor || !(await store.guards()).ownRedactor))
      await this.save(this.task, [], '');
  }

  private save(task: string, candidates: Candidacy[], text: string): Promise<SavedRecall | undefined> {
    const { embedding, choosing, arm, assignment, thread, request } = this;
    const about = { unit: request.unit, conversation: request.conversation, tokens: estimateTokens(text) };
    const draft: RecallDraft = { task, candidates, embedding, choosing, arm, assignment, thread, ...about };
    return this.context.store.saveRecall({ ...this.lookUp(), draft });
  }
}
