// The loop inside a server: it reads each busy scope's canary every second, and runs one round at a time as they fall due.
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../core/errors.js';
import type { OnProgress } from '../core/progress.js';
import type { Context } from '../memory/context.js';
import { DAY_MS } from '../memory/store/retention.js';
import type { StoredVersion } from '../memory/versions/store.js';
import { BASE, fingerprintOf } from '../memory/versions/types.js';
import type { Adapters } from './adapters.js';
import { describeVersion, examplesOf } from './describe.js';
import { sweepWeights } from './folders.js';
import { foreignCanary, newExamples, wasCutShort } from './improve.js';
import { isUnfinished, type Learning, liveIn } from './learning.js';
import { runRound } from './round.js';
import { budgetOf, type LoopSettings } from './settings.js';

const TICK_MS = 1000;
/** Every so often a scope is looked at without traffic here, as other processes reward, forget and die too. */
export const QUIET_MS = 15_000;
const RETRY_MS = { first: 60_000, longest: 3_600_000 };

/**
 * How many new outcomes the next round waits for. A canary can show only a large gain soon, and that takes several
 * times the data, so the log must grow about fourfold. Once it is as large as a round takes, half of it must be new.
 */
export function outcomesWanted(last: StoredVersion | undefined, now: number, settings: LoopSettings): number {
  const { firstRound, roundExamples } = settings;
  if (!last?.trainedOn || now - Date.parse(last.createdAt) > DAY_MS) return firstRound;
  return Math.max(firstRound, Math.min(3.5 * examplesOf(last), roundExamples / 2));
}

interface Watched {
  isStirred: boolean;
  seenAt: number;
  live: string;
  /** The last version's id and status, as they were last told of. */
  told?: string;
  /** After a round that found too little: the count that the next try waits for, and for how long. */
  wanted?: { count: number; until: number };
  /** After one that failed. */
  retryAt?: number;
  failures: number;
}

export class Schedule {
  private readonly scopes = new Map<string, Watched>();
  private readonly stop = new AbortController();
  private readonly ticking: Promise<void>;
  private round: { scope: string; done: Promise<void> } | undefined;
  /** The scopes whose round is due, in turn, each with the versions that it was found due by. */
  private readonly due = new Map<string, readonly StoredVersion[]>();
  private sweptAt = -Infinity;
  private looking: string | undefined;

  /** With no `learning` it runs no rounds, and only follows and decides what others have made. */
  constructor(
    private readonly context: Context,
    private readonly adapters: Adapters,
    /** That of the model that is served. Versions of any other are passed over. */
    private readonly fingerprint: string,
    private readonly learning: Learning | undefined,
    private readonly onProgress: OnProgress,
  ) {
    this.ticking = this.run();
  }

  /** Notes that something has happened in a scope, or with none named in any. */
  stir(scope?: string): void {
    if (scope !== undefined && !this.scopes.has(scope))
      this.scopes.set(scope, { isStirred: true, seenAt: 0, live: BASE, failures: 0 });
    for (const watched of scope === undefined ? this.scopes.values() : [this.scopes.get(scope) as Watched])
      watched.isStirred = true;
  }

  /** The live version as it was last seen, for a request whose recall has failed. */
  liveIn = (scope: string): string => this.scopes.get(scope)?.live ?? BASE;

  /** Whether a round is running or due in a scope, or its latest outcomes have yet to be looked at. */
  isBusy = (scope: string): boolean =>
    Boolean(this.scopes.get(scope)?.isStirred) ||
    this.due.has(scope) ||
    [this.looking, this.round?.scope].includes(scope);

  /** A round that is under way saves its checkpoint, and is resumed by whichever process comes next. */
  async close(): Promise<void> {
    this.stop.abort();
    await this.ticking;
    await this.round?.done;
  }

  private async run(): Promise<void> {
    const { signal } = this.stop;
    while (await sleep(TICK_MS, true, { signal }).catch(() => false)) {
      for (const [scope, watched] of this.scopes) {
        if (signal.aborted || (!watched.isStirred && performance.now() - watched.seenAt < QUIET_MS)) continue;
        this.looking = scope;
        await this.look(scope, watched).catch(this.context.report);
        this.looking = undefined;
      }
      if (!signal.aborted) this.startRound();
      await this.tidy().catch(this.context.report);
    }
  }

  /** The scope that has waited longest goes first, so one that is always due, or is another process's, starves no other. */
  private startRound(): void {
    const [next] = this.due;
    if (!next || !this.learning || this.round) return;
    const [scope, versions] = next;
    this.due.delete(scope);
    this.round = { scope, done: this.learn(this.learning, scope, versions) };
  }

  private async tidy(): Promise<void> {
    await this.adapters.tidy();
    if (!this.learning || performance.now() - this.sweptAt < QUIET_MS) return;
    this.sweptAt = performance.now();
    await sweepWeights(this.context, this.learning.out);
  }

  private async look(scope: string, watched: Watched): Promise<void> {
    const [{ store, now }, { isStirred }] = [this.context, watched];
    Object.assign(watched, { isStirred: false, seenAt: performance.now() });
    await store.advanceCanary({ scope, now: now() });
    const versions = await store.versions({ scope });
    const [last, live] = [versions.at(-1), liveIn(versions)];
    const state = `${last?.id} ${last?.status} ${last?.awaitsApproval}`;
    if (last && watched.told !== undefined && watched.told !== state)
      this.onProgress({ kind: 'note', message: describeVersion(last) });
    const foreign = last && this.learning && watched.told !== state && foreignCanary(last, this.learning);
    if (foreign) this.onProgress({ kind: 'warning', message: foreign });
    if (watched.told !== state && watched.told !== undefined) this.sweptAt = -Infinity;
    Object.assign(watched, { told: state, live: live && fingerprintOf(live) === this.fingerprint ? live.id : BASE });
    await this.adapters.tidy(scope, versions);

    if (this.round?.scope !== scope && (await this.isDue(scope, watched, versions))) this.due.set(scope, versions);
    else this.due.delete(scope);
    // Clients may name any number of scopes, and one with nothing to watch is met again at its next request.
    const isWaiting = this.due.has(scope) || this.round?.scope === scope || watched.wanted || this.adapters.has(scope);
    if (!isStirred && !last && !isWaiting && !watched.isStirred) this.scopes.delete(scope);
  }

  private async isDue(scope: string, watched: Watched, versions: readonly StoredVersion[]): Promise<boolean> {
    const last = versions.at(-1);
    if (watched.wanted && this.context.now() > watched.wanted.until) watched.wanted = undefined;
    if (!this.learning || performance.now() < (watched.retryAt ?? 0)) return false;
    if (isUnfinished(last) || liveIn(versions)?.needsReplacing) return true;
    if (last?.status === 'canary' || last?.awaitsApproval) return false;
    const usual = wasCutShort(versions) ? 0 : outcomesWanted(last, this.context.now(), this.learning.settings);
    const wanted = Math.ceil(Math.max(usual, watched.wanted?.count ?? 0));
    if (wanted === Infinity) return false;
    return wanted === 0 || (await newExamples(this.learning, scope, last?.readTo ?? 0, wanted)) >= wanted;
  }

  private async learn(learning: Learning, scope: string, versions: readonly StoredVersion[]): Promise<void> {
    const [{ signal }, started, watched] = [this.stop, performance.now(), this.scopes.get(scope) as Watched];
    // A server's log is no place for a run's bars and notes.
    // A writer that is a person must still be told where the request is.
    const onProgress: OnProgress = (event) => void (learning.hosted && event.kind !== 'work' && this.onProgress(event));
    try {
      const end = await runRound({ ...learning, onProgress, signal }, scope, versions);
      watched.failures = 0;
      watched.wanted = undefined;
      if ('usable' in end) {
        const { firstRound, roundExamples } = learning.settings;
        const seen = await newExamples(learning, scope, versions.at(-1)?.readTo ?? 0, roundExamples);
        // Past a round's size the count tells nothing, and it stops growing once old text is wiped, so the clock counts too.
        const count = seen < roundExamples ? seen + Math.max(seen, firstRound) / 2 : Infinity;
        watched.wanted = { count, until: this.context.now() + RETRY_MS.longest };
      }
    } catch (error) {
      const waitMs = Math.min(RETRY_MS.first * 2 ** watched.failures++, RETRY_MS.longest);
      watched.retryAt = performance.now() + waitMs;
      const message = `A round failed, and will be resumed in ${Math.round(waitMs / 60_000)} min. ${messageOf(error)}`;
      if (!signal.aborted) this.onProgress({ kind: 'warning', message });
    }
    watched.isStirred = true;
    const rest = learning.hosted ? 0 : budgetOf(learning.settings).rest;
    await sleep(rest * (performance.now() - started), undefined, { signal }).catch(() => {});
    this.round = undefined;
    watched.isStirred = true;
  }
}
