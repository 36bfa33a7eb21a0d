// One round: plans a candidate, or takes over one that was left unfinished, and has it made and tested under a lease.
import { randomUUID } from 'node:crypto';
import { processName } from '../memory/store/sql/lessons.js';
import type { RoundPlan, RoundResult, StoredVersion } from '../memory/versions/store.js';
import { BASE } from '../memory/versions/types.js';
import { pruneRounds, sweepWeights } from './folders.js';
import { isUnfinished, type Learning, liveIn } from './learning.js';
import { planRound } from './plan.js';

/** A worker that has been silent for this long has lost its round. */
const LEASE_MS = 120_000;

/** Each kind's code is loaded only now, as most servers run no round. */
async function make(
  learning: Learning,
  candidate: StoredVersion,
  plan: RoundPlan,
  save: () => Promise<unknown>,
): Promise<RoundResult | undefined> {
  const result = learning.hosted
    ? await (await import('./instructions/round.js')).makeInstructions(learning, candidate, plan, save)
    : await (await import('./weights.js')).makeWeights(learning, candidate, plan);
  return result && { ...result, needsApproval: learning.settings.approval };
}

/** `usable` says that the log had too few examples, and `isBusy` that another process has the round. */
type RoundEnd = { id: string } | { usable: number } | { isBusy: true };

/** `before` are the versions that called for a round. If another process has added one since, none is begun. */
export async function runRound(learning: Learning, scope: string, before: readonly StoredVersion[]): Promise<RoundEnd> {
  const { context, memory, settings, model, teacher, out } = learning;
  const [{ store, now }, worker] = [context, processName(randomUUID())];
  const lease = (ms = LEASE_MS) => ({ scope, worker, now: now(), until: now() + ms });

  async function begin(versions: readonly StoredVersion[]): Promise<RoundEnd> {
    const live = liveIn(versions);
    const draft = await planRound({
      ...{ memory, context, scope, settings, fingerprint: model.fingerprint, signal: learning.signal },
      isStudent: teacher !== undefined,
      kind: learning.hosted ? 'instructions' : 'weights',
      trainTo: live?.needsReplacing ? live.trainedTo : undefined,
    });
    if ('usable' in draft) return draft;
    const id = await store.beginRound({ ...lease(), latest: versions.at(-1)?.id ?? BASE, draft });
    return id === undefined ? { isBusy: true } : { id };
  }

  async function work(id: string): Promise<RoundEnd> {
    const plan = await store.holdRound({ ...lease(), id });
    const candidate = (await store.versions({ scope })).find((version) => version.id === id);
    if (!plan || !candidate) return { isBusy: true };
    const lost = new AbortController();
    const hold = (ms?: number) => store.holdRound({ ...lease(ms), id, writerTokens: plan.writerTokens });
    const renew = () => hold().then((held) => held ?? lost.abort(), context.report);
    const renewing = setInterval(renew, LEASE_MS / 12);
    try {
      const signal = AbortSignal.any([lost.signal, ...(learning.signal ? [learning.signal] : [])]);
      await store.finishRound({ ...lease(), id, result: await make({ ...learning, signal }, candidate, plan, hold) });
    } catch (error) {
      if (lost.signal.aborted) return { id };
      clearInterval(renewing);
      await hold(0).catch(context.report);
      throw error;
    } finally {
      clearInterval(renewing);
    }
    return { id };
  }

  const begun = before.find(isUnfinished) ?? (await begin(before));
  const end =
    'id' in begun ? await work(begun.id).finally(() => sweepWeights(context, out).catch(context.report)) : begun;
  const after = await store.versions({ scope });
  // Only a version that was marked before the round began has had its chance of a replacement.
  const made = after.find(({ id }) => 'id' in end && id === end.id);
  const hasTried = 'usable' in end || made?.offline || made?.fate === 'no-edit';
  if (hasTried && liveIn(before)?.needsReplacing && liveIn(before)?.id === liveIn(after)?.id)
    await store.withdrawLive({ scope, now: now() });
  await pruneRounds(out, after);
  return end;
}
